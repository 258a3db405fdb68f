/* What happens to the dead: finalizers, drops, and memory that they own outside the heap. */
#include "support.h"

#include <setjmp.h>

/* The values of the cells that were finalized, as decimal digits. */
static int64_t finalized;

static void record(neap_mutator *mutator, neap_object *object, void *context) {
    (void)mutator;
    expect_eq(context, &finalized);
    finalized = 10 * finalized + ((struct cell *)object)->value;
}

static struct cell *new_finalized(neap_mutator *mutator, int64_t value, neap_finalizer *finalize) {
    struct cell *const cell = new_cell(mutator, NULL, value);
    expect_ok(neap_finalizer_attach(mutator, cell, finalize, &finalized));
    return cell;
}

TestEachStep(finalizer, they_run_once_newest_first_and_only_when_drained) {
    struct cell *kept = new_finalized(mutator, 9, record);
    NEAP_ROOTS(mutator, &kept);
    enter(mutator);
    new_finalized(mutator, 1, record);
    new_finalized(mutator, 2, record);
    return_littered(mutator, NULL);
    expect_eq(neap_finalizers_pending(mutator), 0);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    new_finalized(mutator, 3, record);
    new_finalized(mutator, 4, record);
    shake(mutator);
    expect(neap_finalizers_pending(mutator) == 4 && finalized == 0);
    expect_eq(neap_finalizers_run(mutator, 1), 1);
    expect_eq(neap_finalizers_run(mutator, SIZE_MAX), 3);
    expect_eq(finalized, 2143);
    expect_eq(survivors(mutator, cell_layout(mutator)), 1);
    expect_eq(neap_finalizers_run(mutator, SIZE_MAX), 0);
}

TestEachStep(finalizer, a_cycle_is_finalized_whole) {
    struct cell *first = new_finalized(mutator, 1, record);
    NEAP_ROOTS(mutator, &first);
    struct cell *const second = new_finalized(mutator, 2, record);
    NEAP_STORE(mutator, second->next, first);
    NEAP_STORE(mutator, first->next, second);
    expect_ok(neap_finalizer_attach(mutator, first, record, &finalized));
    first = NULL;
    expect_eq(survivors(mutator, cell_layout(mutator)), 2);
    neap_finalizers_run(mutator, SIZE_MAX);
    expect_eq(finalized, 121);
    expect_eq(survivors(mutator, cell_layout(mutator)), 0);
}

static neap_handle *revived;

static void do_everything(neap_mutator *mutator, neap_object *object, void *context) {
    NEAP_ROOTS(mutator, &object);
    const int64_t before = finalized;
    new_finalized(mutator, 7, record);
    shake(mutator);
    expect_eq(neap_finalizers_run(mutator, SIZE_MAX), 0);
    expect_eq(finalized, before);
    record(mutator, object, context);
    neap_handle_set(mutator, revived, object);
    expect_ok(neap_finalizer_attach(mutator, object, record, context));
}

TestEachStep(finalizer, one_may_allocate_collect_resurrect_and_attach) {
    revived = neap_handle_new(mutator, NULL);
    new_finalized(mutator, 5, record);
    neap_handle_set(mutator, revived, new_finalized(mutator, 3, do_everything));
    struct cell *const list = new_list(mutator, 2);
    NEAP_STORE(mutator, ((struct cell *)revived->object)->next, list);
    neap_handle_set(mutator, revived, NULL);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    expect_eq(neap_finalizers_run(mutator, SIZE_MAX), 3);
    expect_eq(finalized, 357);
    shake(mutator);
    expect_list(revived->object, 3);
    expect_eq(neap_finalizers_pending(mutator), 0);
    neap_handle_set(mutator, revived, NULL);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    neap_finalizers_run(mutator, SIZE_MAX);
    expect_eq(finalized, 3573);
}

static jmp_buf handler;

static void record_and_throw(neap_mutator *mutator, neap_object *object, void *context) {
    record(mutator, object, context);
    longjmp(handler, 1);
}

TestEachStep(finalizer, the_queue_survives_one_that_throws) {
    new_finalized(mutator, 1, record);
    new_finalized(mutator, 2, record_and_throw);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    const neap_checkpoint checkpoint = neap_frame_checkpoint(mutator);
    if (setjmp(handler) == 0) {
        neap_finalizers_run(mutator, SIZE_MAX);
    }
    neap_frame_unwind(mutator, checkpoint, NEAP_NO_SLOTS);
    expect_eq(neap_finalizers_run(mutator, SIZE_MAX), 1);
    expect_eq(finalized, 21);
}

TestEachStep(finalizer, shutting_down_queues_the_living) {
    struct cell *kept = new_finalized(mutator, 1, record);
    NEAP_ROOTS(mutator, &kept);
    enter(mutator);
    new_finalized(mutator, 2, record);
    neap_finalizers_queue_all(mutator);
    return_littered(mutator, NULL);
    shake(mutator);
    expect_eq(neap_finalizers_run(mutator, SIZE_MAX), 2);
    expect_eq(finalized, 21);
}

TestEachStep(finalizer, weak_references_clear_before_resurrection_and_ephemerons_after) {
    struct cell *doomed = new_finalized(mutator, 1, record);
    neap_weak *weak = NULL;
    neap_ephemeron *ephemeron = NULL;
    NEAP_ROOTS(mutator, &doomed, &weak, &ephemeron);
    weak = neap_weak_new(mutator, doomed);
    struct cell *const value = new_list(mutator, 3);
    ephemeron = neap_ephemeron_new(mutator, doomed, value);
    doomed = NULL;
    shake(mutator);
    expect_eq(weak->target, NULL);
    expect_list(ephemeron->key, 1);
    expect_list(ephemeron->value, 3);
    expect_eq(neap_finalizers_run(mutator, SIZE_MAX), 1);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    expect(ephemeron->key == NULL && ephemeron->value == NULL);
}

/* An owner is one word: how many bytes it holds outside the heap. */
static struct {
    size_t bytes;
    size_t peak;
    size_t drops;
} outside;

static void drop_owner(neap_object *object) {
    outside.bytes -= *(size_t *)object;
    outside.drops++;
}

static size_t owner_bytes(const neap_object *object) {
    return *(const size_t *)object;
}

static const neap_layout *owner_layout(neap_mutator *mutator) {
    return layout_with(mutator, 1,
                       (neap_operations){.drop = drop_owner, .owned_bytes = owner_bytes});
}

static size_t *new_owner(neap_mutator *mutator, const neap_layout *layout, size_t bytes) {
    size_t *const owner = new_object(mutator, layout, 0);
    *owner = bytes;
    outside.bytes += bytes;
    outside.peak = outside.bytes > outside.peak ? outside.bytes : outside.peak;
    neap_external_owned(mutator, bytes);
    return owner;
}

TestEachStep(drop, a_full_collection_finishes_them) {
    const neap_layout *const layout = owner_layout(mutator);
    size_t *kept = new_owner(mutator, layout, 100);
    NEAP_ROOTS(mutator, &kept);
    expect(!neap_object_is_young(mutator, kept));
    enter(mutator);
    for (int i = 0; i < 1000; i++) {
        new_owner(mutator, layout, 1);
    }
    neap_frame_leave(mutator);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    expect(outside.drops == 1000 && outside.bytes == 100);
    expect_eq(neap_heap_stats(mutator).bytes_external, 100);
    shake(mutator);
    expect_eq(outside.drops, 1000);
}

static void expect_undropped(neap_mutator *mutator, neap_object *object, void *context) {
    (void)mutator;
    (void)context;
    expect_eq(outside.bytes, *(size_t *)object);
}

TestEachStep(drop, it_waits_for_the_finalizer) {
    size_t *const owner = new_owner(mutator, owner_layout(mutator), 100);
    expect_ok(neap_finalizer_attach(mutator, owner, expect_undropped, NULL));
    shake(mutator);
    expect_eq(neap_finalizers_run(mutator, SIZE_MAX), 1);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    expect_eq(outside.drops, 1);
}

Test(drop, destroying_the_heap_runs_the_rest_and_no_finalizer) {
    neap_mutator *const mutator = open_heap((neap_options){.step = NEAP_STEP_FRAMES});
    const neap_layout *const layout = owner_layout(mutator);
    neap_handle_new(mutator, new_owner(mutator, layout, 1));
    new_owner(mutator, layout, 1);
    new_finalized(mutator, 1, record);
    close_heap(mutator);
    expect(outside.drops == 2 && finalized == 0);
}

static void release_function(neap_object *object) {
    neap_function_release(*(neap_function **)object);
}

TestEachStep(drop, it_may_release_a_function) {
    const neap_layout *const layout =
        layout_with(mutator, 1, (neap_operations){.drop = release_function});
    for (int i = 0; i < 1010; i++) {
        neap_function **const owner = new_object(mutator, layout, 0);
        *owner = new_function(mutator, NEAP_HINT_NONE);
        expect_le((*owner)->fn_id, 300);
        if (i % 100 == 0) {
            neap_collect(mutator, NEAP_COLLECT_FULL);
        }
    }
}

static void churn_owners(neap_mutator *mutator) {
    const neap_layout *const layout = owner_layout(mutator);
    for (int i = 0; i < 2000; i++) {
        new_owner(mutator, layout, MIB);
        neap_poll(mutator);
    }
    expect_le(outside.peak, 64 * MIB);
    expect_le(neap_heap_stats(mutator).full_collections, 1000);
}

TestEachStep(external, small_owners_of_much_memory_keep_it_flat) {
    churn_owners(mutator);
}

TestEachStep(external, the_same_holds_under_a_limit, .limit = 32 * MIB) {
    churn_owners(mutator);
}

TestEachStep(external, a_charge_stands_until_it_is_released) {
    neap_external_charge(mutator, 500 * MIB);
    expect_eq(neap_heap_stats(mutator).full_collections, 0);
    churn(mutator, MIB / 2);
    expect_eq(neap_heap_stats(mutator).full_collections, 1);
    expect_eq(neap_heap_stats(mutator).bytes_external, 500 * MIB);
    neap_external_charge(mutator, -(ptrdiff_t)(500 * MIB));
    expect_eq(neap_heap_stats(mutator).bytes_external, 0);
}

static void do_nothing(neap_mutator *mutator, neap_object *object, void *context) {
    (void)mutator;
    (void)object;
    (void)context;
}

TestEachStep(finalizer, what_only_finalizers_keep_does_not_raise_the_goal, .growth_percent = 100) {
    for (int i = 0; i < 1500000; i++) {
        expect_ok(neap_finalizer_attach(mutator, new_cell(mutator, NULL, i), do_nothing, NULL));
        neap_poll(mutator);
        neap_finalizers_run(mutator, SIZE_MAX);
    }
    expect_le(neap_heap_stats(mutator).peak_footprint, 24 * MIB);
}
