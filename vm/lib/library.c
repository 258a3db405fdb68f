/* Puts the standard library's modules together. */
#include "vm/api/api.h"
#include "vm/include/lualib.h"
#include "vm/lib/arguments.h"

#include <dlfcn.h>
#include <stdlib.h>

enum {
    MOST_PARTS = 4
};

/* X(name of its luaopen_ function, its own name, the parts that fill it) */
#define MODULES(X)                                                                                 \
    X(base, LUA_GNAME, base_open, load_open, collector_open)                                       \
    X(package, LUA_LOADLIBNAME, package_open)                                                      \
    X(coroutine, LUA_COLIBNAME, coroutine_open)                                                    \
    X(table, LUA_TABLIBNAME, table_open, sort_open)                                                \
    X(io, LUA_IOLIBNAME, io_open)                                                                  \
    X(os, LUA_OSLIBNAME, os_open)                                                                  \
    X(string, LUA_STRLIBNAME, string_open, search_open, format_open, pack_open)                    \
    X(math, LUA_MATHLIBNAME, math_open, random_open)                                               \
    X(utf8, LUA_UTF8LIBNAME, utf8_open)                                                            \
    X(debug, LUA_DBLIBNAME, debug_open)

typedef struct Module {
    const char *name;
    void (*parts[MOST_PARTS])(Vm *vm, Table *module);
} Module;

void module_add(Vm *vm, Table *module, const NativeSpec *specs) {
    for (const NativeSpec *spec = specs; spec->name; spec++) {
        table_set_named(vm, module, spec->name, value_native(native_new_stable(vm, spec)));
    }
}

static void fill_module(Vm *vm, void *context) {
    const Module *const module = context;
    Table *const table =
        module->parts[0] == base_open ? vm->roots[ROOT_GLOBALS].as.table : table_new(vm);
    for (size_t i = 0; i < MOST_PARTS && module->parts[i]; i++) {
        module->parts[i](vm, table);
    }
    jit_learn_module(vm, module->name, table);
    vm_push(vm, value_table(table));
}

#define X(function, name, ...)                                                                     \
    int luaopen_##function(lua_State *L) {                                                         \
        retry_until_done(api_enter(L), fill_module, &(Module){name, {__VA_ARGS__}});               \
        return 1;                                                                                  \
    }
MODULES(X)
#undef X

void luaL_openlibs(lua_State *L) {
#define X(function, name, ...)                                                                     \
    luaL_requiref(L, name, luaopen_##function, true);                                              \
    lua_pop(L, 1);
    MODULES(X)
#undef X
}

void library_start(Vm *vm, Library *library) {
    vm->library = library;
    if (neap_global_add(vm->mutator, value_slots(library->roots, LIBRARY_ROOT_COUNT)) != NEAP_OK) {
        vm_out_of_memory(vm);
    }
    collector_start(library);
    Table *const registry = vm->roots[ROOT_REGISTRY].as.table;
    heap_store(vm, &library->roots[LIBRARY_LOADED], value_table(table_new(vm)));
    heap_store(vm, &library->roots[LIBRARY_PRELOAD], value_table(table_new(vm)));
    table_set_integer(vm, registry, LUA_RIDX_MAINTHREAD, vm->roots[ROOT_MAIN_COROUTINE]);
    table_set_integer(vm, registry, LUA_RIDX_GLOBALS, vm->roots[ROOT_GLOBALS]);
    table_set_named(vm, registry, LUA_LOADED_TABLE, library->roots[LIBRARY_LOADED]);
    table_set_named(vm, registry, LUA_PRELOAD_TABLE, library->roots[LIBRARY_PRELOAD]);
}

void library_close(Library *library) {
    pattern_cache_free(library->patterns);
    free(library->line.bytes);
    while (library->loaded.count > 0) {
        dlclose(library->loaded.handles[--library->loaded.count]);
    }
    free((void *)library->loaded.handles);
}
