/* Published offsets, frame materialisation, and stack maps over assembly code. */
#include "config.h"

#include "support.h"

#include <pthread.h>

Test(native, the_query_agrees_with_the_constants, .timeout = TEST_SECONDS) {
    size_t index = 0;
#define CHECK(name, value)                                                                         \
    expect_eq(strcmp(neap_abi_name(index++), #name), 0);                                           \
    expect_eq(neap_abi_value(#name), value);
    NEAP_PUBLISHED(CHECK)
    expect(neap_abi_name(index) == NULL);
    expect_eq(neap_abi_value("MUTATOR"), -1);
}

TestEachStep(native, materialised_frames_leave_inlined_objects_to_the_head) {
    enter_with_locals(mutator, 2);
    neap_function *const callee = new_function_with_locals(mutator, NEAP_HINT_NONE);
    const neap_inlined_frame chain[] = {
        {callee, 11, 2, 2, 101},
        {new_function(mutator, NEAP_HINT_NONE), 0, 0, 0, 102},
        {callee, 33, 4, 1, 103},
    };
    expect_ok(neap_stack_reserve(mutator, 5));
    /* The innermost call made a list, and stored it with no barrier in the head's cell. */
    set_local(mutator, 0, new_cell(mutator, NULL, 4));
    local(mutator, 0)->next = new_list(mutator, 3);
    set_local(mutator, 2, local(mutator, 0)->next->next);
    set_local(mutator, 4, local(mutator, 0)->next);
    expect_ok(neap_frames_materialize(mutator, 7, chain, COUNT_OF(chain)));

    expect_eq(neap_frame_depth(mutator), 4);
    expect_eq(innermost(mutator).ip, 33);
    expect_eq(innermost(mutator).bp, 4);
    expect_list(local(mutator, 0), 3);
    return_littered(mutator, NULL);
    expect_eq(mutator->frame->client, 102);
    return_littered(mutator, NULL);
    expect_eq(innermost(mutator).ip, 11);
    expect_list(local(mutator, 0), 2);
    return_littered(mutator, NULL);
    expect_eq(innermost(mutator).ip, 7);
    expect_list(local(mutator, 0), 4);
    if (step_of(mutator) == NEAP_STEP_FRAMES) {
        expect_le(3 * EVACUATION_BAIT, neap_heap_stats(mutator).bytes_reset);
    }
}

TestEachStep(native, a_chain_that_overflows_pushes_nothing, .max_frames = 20) {
    neap_inlined_frame chain[20];
    enter_with_locals(mutator, 1);
    for (uint32_t i = 0; i < COUNT_OF(chain); i++) {
        chain[i] = (neap_inlined_frame){mutator->frame->function, i, i + 1, 1, 0};
    }
    expect_eq(neap_frames_materialize(mutator, 7, chain, 20), NEAP_STACK_OVERFLOW);
    expect_eq(neap_frame_depth(mutator), 1);
    expect_eq(innermost(mutator).ip, 0);
    expect_ok(neap_frames_materialize(mutator, 7, chain, 19));
    expect_eq(innermost(mutator).ip, 18);
}

TestFrames(native, a_map_that_cannot_be_honoured_is_refused) {
    static const char code[16];
    static const struct {
        neap_native_slots slots;
        const char *reason;
    } faults[] = {
        {{NEAP_PLACE_FRAME, -4, 1, NEAP_REPR_REF}, "word boundary"},
        {{NEAP_PLACE_FRAME, -8, 1, NEAP_REPR_INT}, "never a reference"},
        {{NEAP_PLACE_REGISTER, 3, 1, NEAP_REPR_REF}, "cannot find"},
    };
    neap_stack_maps *const maps = neap_stack_maps_new(mutator, NEAP_WALK_FRAME_POINTER);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        neap_stack_maps_add(maps, &(neap_stack_map){code + 5, &faults[i].slots, 1, false});
        expect_error(mutator, NEAP_BAD_ARGUMENT, faults[i].reason);
    }
    const neap_stack_map map = {code + 5, NULL, 0, false};
    expect_ok(neap_stack_maps_add(maps, &map));
    neap_stack_maps_remove(maps, code + 5, 11);
    expect_eq(neap_stack_maps_add(maps, &map), NEAP_BAD_ARGUMENT);
    neap_stack_maps_remove(maps, code, 5);
    expect_ok(neap_stack_maps_add(maps, &map));
    neap_stack_maps_free(maps);
}

#ifdef __x86_64__

struct run {
    neap_mutator *mutator;
    neap_activation *activation;
    const neap_layout *layout;
    neap_function *function;
    neap_function *thin;
    size_t iterations;
    void (*at_bottom)(struct run *run);
    neap_stack_maps *maps;
    int nesting;
};

#define DEFINE_SYMBOL(name, value) __asm__ volatile(".set " #name ", %c0" ::"i"(value));

static __attribute__((used, noinline)) void define_symbols(void) {
    NEAP_PUBLISHED(DEFINE_SYMBOL)
    DEFINE_SYMBOL(REPR_REF, NEAP_REPR_REF)
    DEFINE_SYMBOL(TEST_MUTATOR, offsetof(struct run, mutator))
    DEFINE_SYMBOL(TEST_ACTIVATION, offsetof(struct run, activation))
    DEFINE_SYMBOL(TEST_LAYOUT, offsetof(struct run, layout))
    DEFINE_SYMBOL(TEST_FUNCTION, offsetof(struct run, function))
    DEFINE_SYMBOL(TEST_THIN, offsetof(struct run, thin))
    DEFINE_SYMBOL(TEST_ITERATIONS, offsetof(struct run, iterations))
    DEFINE_SYMBOL(TEST_AT_BOTTOM, offsetof(struct run, at_bottom))
}

__asm__(".include \"tests/unit/native-x86-64.s\"");

extern const char *const native_sites[];
extern const char native_hold_after_loop[];
extern const char native_hold_after_helper[];
struct cell *native_countdown(struct run *run, int64_t length);
struct cell *native_hold(struct run *run, struct cell *cell);

static struct cell *run_countdown(struct run run, int64_t length) {
    neap_activation activation;
    run.activation = &activation;
    neap_activation_open(run.mutator, &activation, run.maps);
    struct cell *const list = native_countdown(&run, length);
    neap_activation_close(&activation);
    expect_list(list, length);
    for (const struct cell *cell = list; cell != NULL; cell = cell->next) {
        expect_eq(cell->other->value, cell->value);
    }
    return list;
}

/* Calls back into compiled code, or at the last level moves everything. */
static void at_bottom(struct run *run) {
    NEAP_NATIVE_EXIT(run->activation);
    struct run nested = *run;
    if (nested.nesting-- > 0) {
        run_countdown(nested, 3);
    } else {
        shake(run->mutator);
    }
    neap_native_resume(run->activation);
}

static void mark_a_slice(struct run *run) {
    NEAP_NATIVE_EXIT(run->activation);
    neap_collect_step(run->mutator, 0);
    neap_native_resume(run->activation);
}

static struct run new_run(neap_mutator *mutator, neap_native_walk walk, size_t iterations) {
    const struct run run = {
        .mutator = mutator,
        .layout = cell_layout(mutator),
        .function = new_function(mutator, NEAP_HINT_NONE),
        .thin = new_function(mutator, NEAP_HINT_THIN),
        .iterations = iterations,
        .at_bottom = at_bottom,
        .maps = neap_stack_maps_new(mutator, walk),
    };
    const neap_native_slots slots =
        walk == NEAP_WALK_UNWIND ? (neap_native_slots){NEAP_PLACE_STACK, 0, 2, NEAP_REPR_REF}
                                 : (neap_native_slots){NEAP_PLACE_FRAME, -48, 2, NEAP_REPR_REF};
    for (const char *const *site = native_sites; *site != NULL; site++) {
        expect_ok(neap_stack_maps_add(run.maps, &(neap_stack_map){*site, &slots, 1, true}));
    }
    return run;
}

static void check_walk(neap_mutator *mutator, neap_native_walk walk) {
    struct run run = new_run(mutator, walk, 5000);
    run.nesting = 2;
    run_countdown(run, 100);
    const neap_stats stats = neap_heap_stats(mutator);
    if (step_of(mutator) == NEAP_STEP_FRAMES) {
        expect_le(100, stats.evacuations);
        expect_le(100 * 5000 * CELL_BYTES, stats.bytes_reset);
    } else {
        expect_le(5, stats.minor_collections + stats.full_collections);
    }
    neap_stack_maps_free(run.maps);
}

TestEachStep(native, frames_walked_by_frame_pointer_survive_moves, .young_budget = MIB) {
    check_walk(mutator, NEAP_WALK_FRAME_POINTER);
}

TestMoving(native, frames_survive_marking_in_slices, .young_budget = MIB,
           .pause_microseconds = 50) {
    struct run run = new_run(mutator, NEAP_WALK_FRAME_POINTER, 500);
    run.at_bottom = mark_a_slice;
    struct cell *ballast = new_list(mutator, 200000);
    NEAP_ROOTS(mutator, &ballast);
    do {
        expect_le(neap_heap_stats(mutator).slices, 100000);
        run_countdown(run, 5);
    } while (neap_heap_stats(mutator).full_collections < 2);
    expect_le(4, neap_heap_stats(mutator).slices);
    neap_stack_maps_free(run.maps);
}

static void *collect_in_a_thread(void *heap) {
    neap_mutator *const mutator = neap_mutator_attach(heap, "collector", NULL);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    neap_collect(mutator, NEAP_COLLECT_SHRINK);
    neap_mutator_detach(mutator);
    return NULL;
}

static void wait_for_a_thread(struct run *run) {
    NEAP_NATIVE_EXIT(run->activation);
    pthread_t thread;
    neap_mutator_step_out(run->mutator);
    expect_eq(pthread_create(&thread, NULL, collect_in_a_thread, neap_mutator_heap(run->mutator)),
              0);
    expect_eq(pthread_join(thread, NULL), 0);
    neap_mutator_step_in(run->mutator);
    litter(run->mutator, EVACUATION_BAIT);
    neap_native_resume(run->activation);
}

Test(native, another_thread_walks_a_stopped_mutator, .timeout = TEST_SECONDS) {
    for (neap_step step = NEAP_STEP_STABLE; step <= NEAP_STEP_FRAMES; step++) {
        neap_mutator *const mutator =
            open_heap((neap_options){.step = step, .max_mutators = 2, .markers = 2});
        expect(neap_stack_maps_new(mutator, NEAP_WALK_UNWIND) == NULL);
        struct run run = new_run(mutator, NEAP_WALK_FRAME_POINTER, 10);
        run.at_bottom = wait_for_a_thread;
        run_countdown(run, 20);
        neap_stack_maps_free(run.maps);
        close_heap(mutator);
    }
}

static uint64_t deep_loops(neap_mutator *mutator, size_t n) {
    const struct run run = new_run(mutator, NEAP_WALK_FRAME_POINTER, 1000);
    run_countdown(run, (int64_t)n);
    neap_stack_maps_free(run.maps);
    return neap_heap_stats(mutator).frames_scanned;
}

Test(native, a_back_edge_ignores_the_callers_of_its_frame, .timeout = TEST_SECONDS) {
    expect_linear((neap_options){.step = NEAP_STEP_FRAMES, .young_budget = 32 * MIB}, deep_loops,
                  250, 30);
}

static void count_faults(void *context, neap_log_level level, const char *message) {
    *(int *)context += level == NEAP_LOG_FAULT && strstr(message, "no stack map") != NULL;
}

static int faults;

static void collect_blindly(struct run *run) {
    NEAP_NATIVE_EXIT(run->activation);
    neap_collect(run->mutator, NEAP_COLLECT_FULL);
    expect(neap_collect_step(run->mutator, 0));
    expect_eq(neap_heap_verify(run->mutator), NEAP_CORRUPT);
    neap_native_resume(run->activation);
}

TestEachStep(native, a_call_with_no_map_stops_every_collection,
             .hooks = {.context = &faults, .log = count_faults}) {
    struct run run = new_run(mutator, NEAP_WALK_FRAME_POINTER, 1);
    run_countdown(run, 2);
    expect_eq(faults, 0);
    neap_activation activation;
    run.activation = &activation;
    neap_activation_open(mutator, &activation, run.maps);
    run.at_bottom = collect_blindly;
    struct cell *const list = new_list(mutator, 5);
    const neap_stats before = neap_heap_stats(mutator);
    expect_eq(native_hold(&run, list), list);
    neap_activation_close(&activation);
    expect_le(2, faults);
    expect_error(mutator, NEAP_CORRUPT, "has no stack map");
    expect_eq(neap_heap_stats(mutator).full_collections, before.full_collections);
    expect_eq(neap_heap_stats(mutator).minor_collections, before.minor_collections);
    litter(mutator, EVACUATION_BAIT);
    expect_list(list, 5);
    neap_stack_maps_free(run.maps);
}

#ifdef HAVE_LIBUNWIND
TestEachStep(native, frames_walked_by_libunwind_survive_moves, .young_budget = MIB) {
    check_walk(mutator, NEAP_WALK_UNWIND);
}

TestMoving(native, a_callee_saved_register_is_updated) {
    struct run run = new_run(mutator, NEAP_WALK_UNWIND, 1);
    const neap_native_slots r12 = {NEAP_PLACE_REGISTER, 12, 1, NEAP_REPR_REF};
    expect_ok(neap_stack_maps_add(run.maps, &(neap_stack_map){native_hold_after_loop, &r12, 1, 0}));
    expect_ok(
        neap_stack_maps_add(run.maps, &(neap_stack_map){native_hold_after_helper, &r12, 1, 0}));
    enter(mutator);
    struct cell *const list = new_list(mutator, 5);
    litter(mutator, EVACUATION_BAIT);
    neap_activation activation;
    run.activation = &activation;
    neap_activation_open(mutator, &activation, run.maps);
    const struct cell *const moved = native_hold(&run, list);
    neap_activation_close(&activation);
    expect(moved != list);
    expect_list(moved, 5);
    expect_eq(neap_heap_stats(mutator).evacuations, step_of(mutator) == NEAP_STEP_FRAMES);
    neap_stack_maps_free(run.maps);
}
#endif

#endif
