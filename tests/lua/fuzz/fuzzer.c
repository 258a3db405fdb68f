/* A libFuzzer target for the front end, patterns, format and pack. It hands each input to the
 * function that targets.lua returns. `make fuzz-lua` builds and runs it. */
#include "vm/lib/arguments.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static Library library;
static Vm *state;

/* The leak checker cannot see into the heap, so the state must be gone before it runs. */
static void destroy_state(void) {
    vm_destroy(state);
    library_close(&library);
}

static int start(Vm *vm, UNUSED Value *args, UNUSED int count) {
    library_open(vm, &library);
    Value loaded;
    if (library_load_file(vm, getenv("NEAP_LUA_FUZZ_TARGETS"), "t", &loaded) != STATUS_OK) {
        vm_throw(vm, loaded);
    }
    vm_push(vm, loaded);
    return vm_return_top(vm, vm_call(vm, 0, 1));
}

/* An error that reaches here is a broken promise, so it counts as a crash. */
static void call(Vm *vm, int count, int wanted) {
    if (!vm_pcall(vm, count, wanted, value_nil())) {
        fprintf(stderr, "%s\n", library_to_string(vm, vm_pop(vm))->bytes);
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const NativeSpec start_spec = {.name = "start", .function = start};
    if (!state) {
        state = vm_create("limit=256M", NULL);
        if (!state) {
            abort();
        }
        atexit(destroy_state);
        vm_push(state, value_native(native_new(state, &start_spec, 0)));
        call(state, 0, 1);
    }
    vm_push(state, state->top[-1]);
    vm_push(state, value_string(string_new(state, (const char *)data, size)));
    call(state, 1, 0);
    return 0;
}
