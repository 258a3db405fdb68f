/* Lua's standard library: its state, and what the host and the library's parts call. */
#ifndef VM_LIB_LIBRARY_H
#define VM_LIB_LIBRARY_H

#include "vm/lib/pattern.h"
#include "vm/vm.h"

#include <inttypes.h>

typedef enum LibraryRoot {
    LIBRARY_LOADED,  /* package.loaded, as it was first made */
    LIBRARY_PRELOAD, /* likewise */
    LIBRARY_PACKAGE,
    LIBRARY_FILE_METATABLE,
    LIBRARY_INPUT, /* the default files */
    LIBRARY_OUTPUT,
    LIBRARY_HOOKS,
    LIBRARY_ROOT_COUNT
} LibraryRoot;

/* It starts as zeros, and lasts until after vm_destroy. The host may set the first two members. */
typedef struct Library {
    void (*before_exit)(Vm *vm); /* by `os.exit` */
    bool warnings_on;

    bool warning_continues;
    bool locale_changed;
    Value roots[LIBRARY_ROOT_COUNT]; /* written with heap_store */
    PatternCache *patterns;          /* null until the first pattern */
    uint64_t random[4];
    struct {
        void **handles;
        size_t count;
    } loaded; /* shared libraries */
    struct {
        char *bytes;
        size_t capacity;
    } line; /* for getline */
    struct {
        bool stopped;
        bool incremental;
        int idle_steps;
        bool long_steps;             /* the program itself chose the generational mode */
        uint32_t other_pause_target; /* that of the mode which is not in force */
        int64_t pause;
        int64_t step_multiplier;
    } collector;
} Library;

/* Comes before any module is opened. */
void library_start(Vm *vm, Library *library);
/* Frees what the library holds outside the heap, after vm_destroy. */
void library_close(Library *library);

VM_INLINE Library *library_of(const Vm *vm) {
    return vm->library;
}

VM_INLINE Table *library_table(const Vm *vm, LibraryRoot root) {
    return library_of(vm)->roots[root].as.table;
}

/* How `tostring` and `%p` show a vm_identity. */
#define IDENTITY_FORMAT "0x%012" PRIxPTR

/* As `tostring`. May collect. */
String *library_to_string(Vm *vm, Value value);

/* As `error`. */
_Noreturn void library_throw(Vm *vm, Value error, int64_t level);

/* As vm_load, for a file or, if `path` is null, standard input. `mode` is as for `load`. Skips a
 * byte order mark and a first line that starts with '#'. May collect. */
Status library_load_file(Vm *vm, const char *path, const char *mode, Value *result);

/* `message`, which may be null, and then the calls of `coroutine` from `level` outwards. */
String *library_traceback(Vm *vm, const Coroutine *coroutine, const String *message, int64_t level);

/* The name, such as "print" or "string.rep", that a loaded module gives a function, or null. */
const String *library_function_name(Vm *vm, Value function);

/* The rest is for the library's parts. A list of specs ends with one that has no name. */
void module_add(Vm *vm, Table *module, const NativeSpec *specs);

void base_open(Vm *vm, Table *globals);
void load_open(Vm *vm, Table *globals);
void collector_start(Library *library);
void collector_open(Vm *vm, Table *globals);
void package_open(Vm *vm, Table *module);
void coroutine_open(Vm *vm, Table *module);
void string_open(Vm *vm, Table *module);
void search_open(Vm *vm, Table *module);
void format_open(Vm *vm, Table *module);
void pack_open(Vm *vm, Table *module);
void utf8_open(Vm *vm, Table *module);
void table_open(Vm *vm, Table *module);
void sort_open(Vm *vm, Table *module);
void math_open(Vm *vm, Table *module);
void random_open(Vm *vm, Table *module);
void io_open(Vm *vm, Table *module);
void os_open(Vm *vm, Table *module);
void debug_open(Vm *vm, Table *module);

#endif
