/* The allocator for the library's own tables fails at each request in turn, and from then on.
 * Every call either works or reports it, nothing that was kept is lost, and nothing leaks. */
#include "support.h"

enum {
    KEPT = 300
};

static struct meter meter;
static struct cell *kept[KEPT];

static bool worked(neap_mutator *mutator, bool succeeded) {
    if (!succeeded) {
        const neap_status status = neap_last_error(mutator)->status;
        expect(meter.refusals != 0 && (status == NEAP_OUT_OF_MEMORY || status == NEAP_RETRY));
    }
    return succeeded;
}

static void do_nothing(neap_mutator *mutator, neap_object *object, void *context) {
    (void)mutator;
    (void)context;
    expect_eq(((struct cell *)object)->value, 1);
}

static void drop_nothing(neap_object *object) {
    (void)object;
}

static void trace_nothing(neap_tracer *tracer, void *context) {
    (void)tracer;
    (void)context;
}

/* Uses one feature on a new cell, which may be stored in `kept` with a weak reference to itself. */
static void use_feature(neap_mutator *mutator, size_t index) {
    struct cell *cell = NEAP_NEW(mutator, cell_type, (struct cell){NULL, NULL, 1});
    if (!worked(mutator, cell != NULL)) {
        return;
    }
    NEAP_ROOTS(mutator, &cell);
    NEAP_STORE(mutator, kept[index], cell);
    neap_layout_spec spec = neap_layout_object("Owner", NEAP_SHAPE_PACKED8);
    spec.operations.drop = drop_nothing;
    const neap_layout *layout = NULL;
    neap_object *made = NULL;
    switch (index % 8) {
    case 0:
        worked(mutator, neap_handle_new(mutator, cell) != NULL);
        worked(mutator, neap_roots_add(mutator, trace_nothing, NULL) == NEAP_OK);
        break;
    case 1:
        worked(mutator, neap_finalizer_attach(mutator, cell, do_nothing, NULL) == NEAP_OK);
        break;
    case 2:
        if (worked(mutator, neap_pin(mutator, cell) == NEAP_OK)) {
            expect_ok(neap_unpin(mutator, cell));
        }
        break;
    case 3:
        worked(mutator, neap_object_make_immortal(mutator, cell) == NEAP_OK);
        break;
    case 4:
        layout = neap_layout_register(mutator, &spec);
        if (worked(mutator, layout != NULL)) {
            worked(mutator, neap_alloc(mutator, layout, 200 * index) != NULL);
        }
        break;
    case 5:
        worked(mutator, neap_fiber_new(mutator) != NULL);
        break;
    default:
        made = index % 8 == 6 ? (neap_object *)neap_weak_new(mutator, cell)
                              : neap_ephemeron_new(mutator, cell, cell);
        worked(mutator, made != NULL);
        NEAP_STORE(mutator, cell->other, made);
    }
}

static void expect_kept(void) {
    for (size_t i = 0; i < KEPT; i++) {
        if (kept[i] != NULL) {
            expect_list(kept[i], 1);
            expect(kept[i]->other == NULL || *(struct cell **)kept[i]->other == kept[i]);
        }
    }
}

static void use_everything(neap_mutator *mutator) {
    const neap_function_spec spec = {"deep", .locals = builtin(mutator, NEAP_BUILTIN_REFS)};
    neap_function *const function = neap_function_register(mutator, &spec);
    if (!worked(mutator, function != NULL) ||
        !worked(mutator,
                neap_global_add(mutator, neap_slots_of(kept, KEPT, NEAP_REPR_REF)) == NEAP_OK)) {
        return;
    }
    for (size_t i = 0; i < KEPT; i++) {
        worked(mutator, neap_frame_call(mutator, function, 8, NULL, 0) == NEAP_OK);
        use_feature(mutator, i);
    }
    while (neap_frame_depth(mutator) != 0) {
        worked(mutator, neap_alloc(mutator, builtin(mutator, NEAP_BUILTIN_BYTES), 9000) != NULL);
        neap_frame_loop(mutator, NEAP_NO_SLOTS);
        neap_frame_leave(mutator);
    }
    expect_kept();
    neap_collect(mutator, NEAP_COLLECT_FULL);
    expect_kept();
    for (size_t i = 0; i < KEPT; i += 3) {
        NEAP_STORE(mutator, kept[i], NULL);
    }
    neap_collect(mutator, NEAP_COLLECT_FULL);
    neap_finalizers_run(mutator, SIZE_MAX);
}

static void fail_each_request(neap_step step) {
    size_t ration = 0;
    do {
        meter = (struct meter){.rationed = true, .ration = ration};
        ration += 1 + ration / 32;
        memset(kept, 0, sizeof kept);
        neap_error error;
        neap_heap *const heap =
            neap_heap_create(&(neap_options){.step = step, METERED(meter)}, &error);
        if (heap == NULL) {
            expect_error_at(__FILE__, __LINE__, &error, NEAP_OUT_OF_MEMORY, "");
        } else {
            use_everything(neap_heap_mutator(heap));
            meter.rationed = false;
            shake(neap_heap_mutator(heap));
            expect_kept();
            neap_heap_destroy(heap);
        }
        expect_eq(meter.bytes, 0);
    } while (meter.refusals != 0);
    expect_le(20, ration);
}

Test(failure, at_step_1, .timeout = TEST_SECONDS) {
    fail_each_request(NEAP_STEP_STABLE);
}

Test(failure, at_step_2, .timeout = TEST_SECONDS) {
    fail_each_request(NEAP_STEP_YOUNG);
}

Test(failure, at_step_3, .timeout = TEST_SECONDS) {
    fail_each_request(NEAP_STEP_FRAMES);
}
