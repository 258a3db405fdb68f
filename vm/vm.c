/* Making and destroying a state. */
#include "vm/control.h"
#include "vm/debug.h"
#include "vm/error.h"
#include "vm/table.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_FRAMES = 8000000,
    FIRST_SCRATCH = 1024
};

static void add_roots(Vm *vm, void *first, uint32_t count, neap_repr repr) {
    if (neap_global_add(vm->mutator, neap_slots_of(first, count, repr)) != NEAP_OK) {
        vm_out_of_memory(vm);
    }
}

static void populate(Vm *vm, void *context) {
    (void)context;
    neap_function_spec native = {.name = "lua.native",
                                 .hint = NEAP_HINT_PARENT_THIN,
                                 .trace = frame_trace,
                                 .describe = debug_describe_frame};
    vm->native_function = neap_function_register(vm->mutator, &native);
    vm->scratch.bytes = malloc(FIRST_SCRATCH);
    vm->scratch.capacity = FIRST_SCRATCH;
    if (!vm->native_function || !vm->scratch.bytes || !heap_register_layouts(vm)) {
        vm_out_of_memory(vm);
    }
    if (neap_roots_add(vm->mutator, retry_trace, vm) != NEAP_OK) {
        vm_out_of_memory(vm);
    }
    add_roots(vm, vm->roots, ROOT_COUNT, NEAP_REPR_PAIRED);
    add_roots(vm, &vm->interned, 1, NEAP_REPR_REF);
    add_roots(vm, &vm->shared, 1, NEAP_REPR_REF);
    add_roots(vm, &vm->spare_fiber, 1, NEAP_REPR_REF);
    strings_create(vm);
    add_roots(vm, vm->events, EVENT_COUNT, NEAP_REPR_REF);
    add_roots(vm, vm->characters, 256, NEAP_REPR_REF);
    add_roots(vm, &vm->empty_string, 1, NEAP_REPR_REF);
    add_roots(vm, vm->names, CACHED_NAMES, NEAP_REPR_REF);
    add_roots(vm, vm->texts, CACHED_NAMES, NEAP_REPR_REF);
    /* Interned, so that it stays where it is while it is in flight. */
    static const char message[] = "not enough memory";
    heap_store(vm, &vm->roots[ROOT_MEMORY_MESSAGE],
               value_string(string_intern(vm, message, sizeof message - 1)));
    shapes_create(vm);
    heap_store(vm, &vm->roots[ROOT_GLOBALS], value_table(table_new(vm)));
    heap_store(vm, &vm->roots[ROOT_REGISTRY], value_table(table_new(vm)));
    heap_store(vm, &vm->roots[ROOT_C_FUNCTIONS], value_table(table_new(vm)));
    builtins_create(vm);

    Coroutine *coroutine = heap_allocate_stable(vm, LAYOUT_COROUTINE, 0);
    coroutine->fiber = neap_fiber_current(vm->mutator);
    coroutine->state = COROUTINE_RUNNING;
    coroutine->handle.vm = vm;
    vm->coroutine = coroutine;
    heap_store(vm, &vm->roots[ROOT_MAIN_COROUTINE], value_coroutine(coroutine));
    vm->top = (Value *)vm->mutator->stack;
    frame_push_for_host(vm, 0);
}

static void release(Vm *vm) {
    jit_close(vm->jit);
    neap_heap_destroy(vm->heap);
    jit_destroy(vm->jit);
    shapes_destroy(vm);
    free(vm->scratch.bytes);
    free(vm);
}

Vm *vm_create(const char *options, neap_hooks hooks, neap_error *error) {
    const neap_options settings = {
        .step = NEAP_STEP_FRAMES,
        .max_frames = MAX_FRAMES,
        .growth_percent = 100, /* the reference's default pause */
        .paired = {.mask = TAG_REFERENCE_BIT, .value = TAG_REFERENCE_BIT},
        .text = options,
        .hooks = hooks,
    };
    neap_heap *heap = neap_heap_create(&settings, error);
    if (!heap) {
        return NULL;
    }
    Vm *vm = calloc(1, sizeof *vm);
    if (vm) {
        vm->heap = heap;
        vm->mutator = neap_heap_mutator(heap);
        if (error_try(vm, populate, NULL) == STATUS_OK) {
            return vm;
        }
        release(vm);
    } else {
        neap_heap_destroy(heap);
    }
    *error = (neap_error){NEAP_OUT_OF_MEMORY, "not enough memory for a Lua state"};
    return NULL;
}

void vm_destroy(Vm *vm) {
    coroutine_go_home(vm);
    frame_materialise(vm);
    vm_push(vm, value_nil());
    closing_run_all(vm, vm->roots[ROOT_MAIN_COROUTINE].as.coroutine, 0);
    vm->closing = true;
    neap_finalizers_queue_all(vm->mutator);
    frame_keep_until(vm, vm->top);
    finalizers_run(vm, vm->top, 0);
    vm->coroutine = vm->roots[ROOT_MAIN_COROUTINE].as.coroutine;
    neap_fiber_switch(vm->mutator, vm->coroutine->fiber);
    frame_unwind(vm, 0, NEAP_NO_SLOTS);
    release(vm);
}
