/* The memory of compiled code. One mapping holds the Machine and then the code, so that the code
 * reaches the Machine by relative addresses. No page is ever writable and executable at once.
 *
 * The pool mirrors the code at a smaller scale, so a trace's place in one gives its place in the
 * other, and both are given back to the system once no trace is left in a stretch. */
#include "vm/jit/target.h"

#include <string.h>
#include <sys/mman.h>

enum {
    NEAR_BYTES = 1 << 28
};

static size_t page_floor(size_t offset) {
    return offset & ~((size_t)TARGET_PAGE_BYTES - 1);
}

static size_t page_ceiling(size_t offset) {
    return page_floor(offset + TARGET_PAGE_BYTES - 1);
}

static size_t mapping_bytes(void) {
    return page_ceiling(sizeof(Machine)) + CODE_BYTES + MAX_TRACE_BYTES;
}

static bool protect(const Jit *jit, size_t offset, size_t bytes, int access) {
    size_t first = page_floor(offset);
    return mprotect(jit->code + first, page_ceiling(offset + bytes) - first, PROT_READ | access) ==
           0;
}

/* Copies the draft to the end of the code, which then moves on by `span`. */
static bool append(Jit *jit, size_t bytes, size_t span) {
    size_t offset = jit->code_used;
    jit->code_used += span;
    for (size_t at = offset / STRETCH_BYTES; at <= (offset + span - 1) / STRETCH_BYTES; at++) {
        jit->stretch_users[at]++;
    }
    if (!protect(jit, offset, bytes, PROT_WRITE)) {
        return false;
    }
    memcpy(jit->code + offset, jit->draft, bytes);
    return protect(jit, offset, bytes, PROT_EXEC);
}

static size_t span_of(size_t code_bytes, size_t pool_words) {
    size_t words = (code_bytes + CODE_PER_POOL_WORD - 1) / CODE_PER_POOL_WORD;
    return (words > pool_words ? words : pool_words) * CODE_PER_POOL_WORD;
}

bool code_open(Jit *jit) {
    /* Calls of helpers are shorter from near by. The system ignores a hint that it cannot follow.
     */
    const uintptr_t near = page_ceiling((uintptr_t)code_open - NEAR_BYTES);
    uint8_t *mapping = mmap((void *)near, mapping_bytes(), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) {
        return false;
    }
    jit->machine = (Machine *)(void *)mapping;
    jit->code = mapping + page_ceiling(sizeof(Machine));
    jit->draft = jit->code + CODE_BYTES;
    size_t bytes = target_generate_stubs(jit);
    if (!append(jit, bytes, span_of(bytes, 0))) {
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

bool code_generate(Jit *jit, Trace *draft) {
    const size_t first_word = jit->code_used / CODE_PER_POOL_WORD;
    jit->pool_used = first_word;
    draft->code = jit->code + jit->code_used;
    size_t bytes = target_generate(jit, draft, jit->ends);
    if (bytes > MAX_TRACE_BYTES) {
        return false;
    }
    draft->code_bytes = (uint32_t)bytes;
    draft->span = (uint32_t)span_of(bytes, jit->pool_used - first_word);
    return true;
}

bool code_commit(Jit *jit, const Trace *trace) {
    return append(jit, trace->code_bytes, trace->span);
}

bool code_aim(Jit *jit, const Trace *trace, const uint32_t *jumps, uint32_t count,
              const void *target) {
    const size_t offset = (size_t)(trace->code - jit->code);
    const size_t first = offset + jumps[0] - TARGET_JUMP_BYTES;
    const size_t bytes = offset + jumps[count - 1] - first;
    if (!protect(jit, first, bytes, PROT_WRITE)) {
        return false;
    }
    for (uint32_t i = 0; i < count; i++) {
        target_aim_jump(jit->code + offset + jumps[i], target);
    }
    return protect(jit, first, bytes, PROT_EXEC);
}

bool code_aim_exit(Jit *jit, const Trace *trace, const Exit *exit, const void *target) {
    *exit->cell = target;
    return code_aim(jit, trace, exit->jumps, exit->jump_count, target);
}

void code_release(Jit *jit, const Trace *trace) {
    const size_t offset = (size_t)(trace->code - jit->code);
    for (size_t at = offset / STRETCH_BYTES; at <= (offset + trace->span - 1) / STRETCH_BYTES;
         at++) {
        if (--jit->stretch_users[at] == 0) {
            const size_t words = STRETCH_BYTES / CODE_PER_POOL_WORD;
            madvise(jit->code + at * STRETCH_BYTES, STRETCH_BYTES, MADV_DONTNEED);
            madvise(&jit->machine->pool[at * words], words * sizeof(uint64_t), MADV_DONTNEED);
        }
    }
}
