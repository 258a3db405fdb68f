/* Puts the standard library's modules together. */
#include "vm/lib/arguments.h"

#include <stdlib.h>

/* A module may be filled by several parts. */
static const struct {
    const char *module;
    void (*open)(Vm *vm, Table *module);
} parts[] = {
    {"_G", base_open},       {"_G", load_open},
    {"_G", collector_open},  {"package", package_open},
    {"string", string_open}, {"string", search_open},
    {"string", format_open}, {"string", pack_open},
    {"utf8", utf8_open},     {"table", table_open},
    {"table", sort_open},    {"math", math_open},
    {"math", random_open},   {"io", io_open},
    {"os", os_open},         {"coroutine", coroutine_open},
    {"debug", debug_open},
};

void module_add(Vm *vm, Table *module, const NativeSpec *specs) {
    for (const NativeSpec *spec = specs; spec->name; spec++) {
        table_set_named(vm, module, spec->name, value_native(native_new(vm, spec, 0)));
    }
}

void library_open(Vm *vm, Library *library) {
    vm->library = library;
    if (neap_global_add(vm->mutator, value_slots(library->roots, LIBRARY_ROOT_COUNT)) != NEAP_OK) {
        vm_out_of_memory(vm);
    }
    Table *const globals = vm->roots[ROOT_GLOBALS].as.table;
    Table *const registry = vm->roots[ROOT_REGISTRY].as.table;
    Table *const loaded = table_new(vm);
    heap_store(vm, &library->roots[LIBRARY_LOADED], value_table(loaded));
    heap_store(vm, &library->roots[LIBRARY_PRELOAD], value_table(table_new(vm)));
    table_set_integer(vm, registry, 1, vm->roots[ROOT_MAIN_COROUTINE]);
    table_set_integer(vm, registry, 2, value_table(globals));
    table_set_named(vm, registry, "_LOADED", value_table(loaded));
    table_set_named(vm, registry, "_PRELOAD", library->roots[LIBRARY_PRELOAD]);
    table_set_named(vm, loaded, "_G", value_table(globals));
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        Value module = table_get_named(vm, loaded, parts[i].module);
        if (value_is_nil(module)) {
            module = value_table(table_new(vm));
            table_set_named(vm, loaded, parts[i].module, module);
        }
        table_set_named(vm, globals, parts[i].module, module);
        parts[i].open(vm, module.as.table);
    }
}

void library_close(Library *library) {
    pattern_cache_free(library->patterns);
    free(library->line.bytes);
}
