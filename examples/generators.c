// Generators with stacks in malloc memory, and three things that go with them in most runtimes:
// upvalues, objects that point into themselves, and a table of symbols. docs/porting.md explains
// it.
//
// Each generator makes a list of symbols in a local variable, one at each turn. Its caller has a
// closure over that variable, through which it reverses the list while the generator is suspended.

#include <err.h>
#include <neap/neap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GENERATORS = 50,
    TURNS = 40,
    STACK_SLOTS = 16,
    BUCKETS = 256, // more than there are symbols
};

struct symbol {
    uint32_t length;
    char name[];
};
NEAP_DESCRIPTOR(symbol_type, struct symbol, "symbol", .flags = NEAP_LAYOUT_BORN_STABLE,
                NEAP_TAIL(struct symbol, name, NEAP_REPR_BITS));

struct pair {
    struct symbol *first;
    struct pair *rest;
};
NEAP_TYPE(pair_type, struct pair, first, rest);

struct generator {
    struct pair **stack;
    uint32_t depth; // of the slots that are in use
    uint32_t turns;
};

// While it is open, its variable is a slot of a generator's stack. Afterwards it is `closed`.
struct upvalue {
    struct generator *owner; // null once it is closed
    struct pair *closed;
    size_t index;
};
NEAP_TYPE(upvalue_type, struct upvalue, owner, closed);

struct vm {
    neap_mutator *mutator;
    struct generator *running;
    struct symbol **symbols;
    size_t stack_bytes;
};

static void trace_generator(neap_object *object, neap_tracer *tracer) {
    const struct generator *const generator = object;
    neap_trace_slots(tracer, neap_slots_of(generator->stack, generator->depth, NEAP_REPR_REF));
}

static size_t generator_bytes(const neap_object *object) {
    return ((const struct generator *)object)->stack != NULL ? STACK_SLOTS * sizeof(neap_word) : 0;
}

static void drop_generator(neap_object *object, void *context) {
    struct vm *const vm = context;
    vm->stack_bytes -= generator_bytes(object);
    free(((struct generator *)object)->stack);
}

NEAP_DESCRIPTOR(generator_type, struct generator, "generator",
                .operations = {.trace = trace_generator,
                               .drop_with = drop_generator,
                               .owned_bytes = generator_bytes});

static void trace_symbols(neap_tracer *tracer, void *context) {
    const struct vm *const vm = context;
    if (!neap_tracer_is_moving(tracer)) {
        neap_trace_slots(tracer, neap_slots_of(vm->symbols, BUCKETS, NEAP_REPR_REF));
    }
}

static void check(const struct vm *vm, bool succeeded) {
    if (!succeeded) {
        errx(EXIT_FAILURE, "%s", neap_last_error(vm->mutator)->message);
    }
}

static void *made(const struct vm *vm, void *object) {
    check(vm, object != NULL);
    return object;
}

static void *zeroed(size_t count) {
    void *const words = calloc(count, sizeof(neap_word));
    if (words == NULL) {
        err(EXIT_FAILURE, "calloc");
    }
    return words;
}

static struct symbol *intern(const struct vm *vm, const char *name) {
    const size_t length = strlen(name);
    size_t at = (length * 31 + (unsigned char)name[length - 1]) % BUCKETS;
    while (vm->symbols[at] != NULL && strcmp(vm->symbols[at]->name, name) != 0) {
        at = (at + 1) % BUCKETS;
    }
    if (vm->symbols[at] == NULL) {
        struct symbol *const symbol =
            made(vm, neap_payload_alloc(vm->mutator, &symbol_type, length + 1));
        symbol->length = (uint32_t)length;
        memcpy(symbol->name, name, length + 1);
        vm->symbols[at] = symbol;
    }
    return vm->symbols[at];
}

// Where its variable is just now. That may be inside it, so the address is not kept.
static struct pair **upvalue_place(struct upvalue *upvalue) {
    return upvalue->owner != NULL ? &upvalue->owner->stack[upvalue->index] : &upvalue->closed;
}

static void upvalue_set(const struct vm *vm, struct upvalue *upvalue, struct pair *value) {
    if (upvalue->owner == NULL) {
        NEAP_STORE(vm->mutator, upvalue->closed, value);
        return;
    }
    if (upvalue->owner != vm->running || neap_frame_depth(vm->mutator) != 0) {
        neap_store_whole(vm->mutator, upvalue->owner);
    }
    *upvalue_place(upvalue) = value;
}

static void upvalue_close(const struct vm *vm, struct upvalue *upvalue) {
    NEAP_STORE(vm->mutator, upvalue->closed, *upvalue_place(upvalue));
    NEAP_STORE(vm->mutator, upvalue->owner, NULL);
}

static void switch_to(struct vm *vm, struct generator *generator) {
    check(vm, neap_coroutine_switch(vm->mutator, generator) == NEAP_OK);
    vm->running = generator;
}

// Returns the closure over its variable.
static struct upvalue *start_generator(struct vm *vm) {
    struct generator *const generator =
        made(vm, neap_payload_alloc(vm->mutator, &generator_type, 0));
    generator->stack = zeroed(STACK_SLOTS);
    generator->depth = 1;
    vm->stack_bytes += generator_bytes(generator);
    neap_external_owned(vm->mutator, generator_bytes(generator));
    return made(vm, NEAP_NEW(vm->mutator, upvalue_type, (struct upvalue){generator, NULL, 0}));
}

// The running generator writes its stack with no barrier.
static void take_turn(struct vm *vm, struct generator *generator) {
    switch_to(vm, generator);
    char name[16];
    snprintf(name, sizeof name, "turn%u", generator->turns++);
    struct symbol *const symbol = intern(vm, name);
    generator->stack[0] =
        made(vm, NEAP_NEW(vm->mutator, pair_type, (struct pair){symbol, generator->stack[0]}));
    neap_poll(vm->mutator);
    switch_to(vm, NULL);
}

static struct pair *reversed(const struct vm *vm, const struct pair *list) {
    struct pair *result = NULL;
    for (; list != NULL; list = list->rest) {
        result = made(vm, NEAP_NEW(vm->mutator, pair_type, (struct pair){list->first, result}));
    }
    return result;
}

static void run(struct vm *vm) {
    neap_mutator *const m = vm->mutator;
    struct upvalue **closures =
        made(vm, neap_alloc(m, neap_layout_at(m, NEAP_BUILTIN_REFS), GENERATORS));
    NEAP_ROOTS(m, &closures);
    for (size_t i = 0; i < GENERATORS; i++) {
        NEAP_STORE(m, closures[i], start_generator(vm));
    }
    for (size_t turn = 0; turn < (size_t)TURNS * GENERATORS; turn++) {
        take_turn(vm, closures[turn % GENERATORS]->owner);
        struct upvalue *const closure = closures[turn % GENERATORS];
        upvalue_set(vm, closure, reversed(vm, *upvalue_place(closure)));
    }
    for (size_t i = 0; i < GENERATORS; i++) {
        upvalue_close(vm, closures[i]);
    }
    neap_collect(m, NEAP_COLLECT_FULL);
    const struct pair *const list = *upvalue_place(closures[GENERATORS - 1]);
    printf("%s %s ...; %zu bytes of stacks are left\n", list->first->name, list->rest->first->name,
           vm->stack_bytes);
}

int main(void) {
    struct vm vm = {.symbols = zeroed(BUCKETS)};
    neap_error error;
    neap_heap *const heap = neap_heap_create(
        &(neap_options){.step = NEAP_STEP_FRAMES, .hooks = {.context = &vm}}, &error);
    if (heap == NULL) {
        errx(EXIT_FAILURE, "%s", error.message);
    }
    vm.mutator = neap_heap_mutator(heap);
    check(&vm, neap_roots_add(vm.mutator, trace_symbols, &vm) == NEAP_OK);
    run(&vm);
    neap_heap_destroy(heap);
    free(vm.symbols);
}
