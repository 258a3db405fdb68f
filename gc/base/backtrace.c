/* Captures with unw_backtrace, which caches what it learns of each frame, and names afterwards. */
#include "config.h"

#include "gc/base/backtrace.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#ifdef HAVE_LIBUNWIND
#define UNW_LOCAL_ONLY
#include <libunwind.h>

enum {
    LIBRARY_FRAMES = 16 /* more than the library ever has above its caller */
};

/* The code of the shared library. It stays empty if that is the program's code too. */
static uintptr_t library_start;
static size_t library_bytes;

/* The linker puts this at the end of each module's code. */
extern const char _etext[] __attribute__((visibility("hidden")));

__attribute__((constructor)) static void find_library(void) {
    Dl_info info;
    struct link_map *module = NULL;
    if (dladdr1(&library_start, &info, (void **)&module, RTLD_DL_LINKMAP) != 0 &&
        strstr(module->l_name, "libneap") != NULL) {
        library_start = (uintptr_t)info.dli_fbase;
        library_bytes = (uintptr_t)_etext - library_start;
    }
}

static bool is_library_code(uintptr_t address) {
    return address - library_start < library_bytes;
}

uintptr_t backtrace_caller_stack(void) {
    unw_context_t context;
    unw_cursor_t cursor;
    unw_word_t code = 0;
    unw_word_t stack = 0;
    bool going = unw_getcontext(&context) == 0 && unw_init_local(&cursor, &context) == 0;
    while (going && unw_get_reg(&cursor, UNW_REG_IP, &code) == 0 &&
           unw_get_reg(&cursor, UNW_REG_SP, &stack) == 0) {
        going = is_library_code(code) && unw_step(&cursor) > 0;
    }
    return stack;
}

size_t backtrace_capture(void **frames, size_t most) {
    void *all[LIBRARY_FRAMES + BACKTRACE_MOST_FRAMES];
    const size_t count = (size_t)unw_backtrace(all, (int)(LIBRARY_FRAMES + most));
    size_t first = 0;
    while (first < count && is_library_code((uintptr_t)all[first])) {
        first++;
    }
    const size_t kept = count - first < most ? count - first : most;
    memcpy(frames, all + first, kept * sizeof *frames);
    return kept;
}

static void name_function(uintptr_t address, char *name, size_t capacity) {
    unw_word_t offset = 0;
    const int result =
        unw_get_accessors(unw_local_addr_space)
            ->get_proc_name(unw_local_addr_space, address, name, capacity, &offset, NULL);
    /* A name that is too long is cut short, and that is reported as a lack of memory. */
    const bool is_found = result == 0 || result == -UNW_ENOMEM;
    /* In a stripped module, the nearest symbol is often an earlier function's. */
    unw_proc_info_t function;
    if (!is_found ||
        (unw_get_proc_info_by_ip(unw_local_addr_space, address, &function, NULL) == 0 &&
         address - offset < function.start_ip)) {
        name[0] = '\0';
    }
}

#else

uintptr_t backtrace_caller_stack(void) {
    return (uintptr_t)__builtin_frame_address(0);
}

size_t backtrace_capture(void **frames, size_t most) {
    (void)frames;
    (void)most;
    return 0;
}

static void name_function(uintptr_t address, char *name, size_t capacity) {
    (void)address;
    (void)capacity;
    name[0] = '\0';
}

#endif

struct code_place backtrace_locate(const void *frame) {
    const char *const call = (const char *)frame - 1;
    struct code_place place = {.in_module = (uintptr_t)call};
    name_function((uintptr_t)call, place.function, sizeof place.function);
    Dl_info info;
    struct link_map *module = NULL;
    if (dladdr1(call, &info, (void **)&module, RTLD_DL_LINKMAP) != 0) {
        place.module = info.dli_fname;
        place.in_module -= module->l_addr;
    }
    return place;
}
