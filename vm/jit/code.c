/* The memory of compiled code. One mapping holds the Machine and then the code, so that the code
 * reaches the Machine by relative addresses. No page is ever writable and executable at once. */
#include "vm/jit/target.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t page_floor(size_t offset) {
    return offset & ~((size_t)getpagesize() - 1);
}

static size_t page_ceiling(size_t offset) {
    return page_floor(offset + (size_t)getpagesize() - 1);
}

static size_t mapping_bytes(void) {
    return page_ceiling(sizeof(Machine)) + CODE_BYTES + MAX_TRACE_BYTES;
}

bool code_open(Jit *jit) {
    uint8_t *mapping = mmap(NULL, mapping_bytes(), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) {
        return false;
    }
    jit->machine = (Machine *)(void *)mapping;
    jit->code = mapping + page_ceiling(sizeof(Machine));
    jit->draft = jit->code + CODE_BYTES;
    if (!code_commit(jit, target_generate_stubs(jit))) {
        return false;
    }
    jit->stub_bytes = jit->code_used;
    unwind_register(jit);
    return true;
}

void code_close(Jit *jit) {
    if (jit->machine) {
        unwind_deregister(jit);
        munmap(jit->machine, mapping_bytes());
    }
}

static bool protect(const Jit *jit, size_t offset, size_t bytes, int access) {
    size_t first = page_floor(offset);
    return mprotect(jit->code + first, page_ceiling(offset + bytes) - first, PROT_READ | access) ==
           0;
}

bool code_commit(Jit *jit, size_t bytes) {
    size_t offset = jit->code_used;
    if (!protect(jit, offset, bytes, PROT_WRITE)) {
        return false;
    }
    memcpy(jit->code + offset, jit->draft, bytes);
    jit->code_used += (bytes + 15) & ~(size_t)15;
    return protect(jit, offset, bytes, PROT_EXEC);
}

bool code_shortcut(Jit *jit, const Trace *trace, const Exit *exit) {
    size_t offset = (size_t)(trace->code - jit->code);
    if (!protect(jit, offset, trace->code_bytes, PROT_WRITE)) {
        return false;
    }
    for (int i = 0; i < MAX_SHORTCUTS && exit->jumps[i] != 0; i++) {
        target_aim_jump(jit->code + offset + exit->jumps[i], *exit->cell);
    }
    return protect(jit, offset, trace->code_bytes, PROT_EXEC);
}

void code_discard(Jit *jit) {
    size_t first = page_ceiling(jit->stub_bytes);
    madvise(jit->code + first, page_ceiling(jit->code_used) - first, MADV_DONTNEED);
    jit->code_used = jit->stub_bytes;
    jit->pool_used = 0;
}
