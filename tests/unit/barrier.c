/* The write barrier in each of its forms, and the log that it fills. */
#include "support.h"

#include <stdlib.h>

static size_t log_entries(neap_mutator *mutator) {
    return neap_heap_stats(mutator).log_entries;
}

/* A form of the barrier, which puts a list of three in a holder and later finds it there. */
struct form {
    const neap_layout *layout;
    uint32_t len;
    void (*store)(neap_mutator *mutator, neap_word *holder, struct cell *list);
    struct cell *(*load)(const neap_word *holder);
};

enum home {
    IN_ARENA,
    IN_HANDOFF,
    IN_YARD,
    IN_STABLE,
    HOME_COUNT
};

static neap_word *new_holder(neap_mutator *mutator, struct form form, enum home home) {
    if (home == IN_HANDOFF) {
        enter(mutator);
    }
    struct cell *holder = new_object(mutator, form.layout, form.len);
    if (home == IN_HANDOFF) {
        holder = return_littered(mutator, holder);
    } else if (home == IN_YARD) {
        holder = loop_littered(mutator, holder);
    } else if (home == IN_STABLE) {
        NEAP_ROOTS(mutator, &holder);
        neap_collect(mutator, NEAP_COLLECT_MINOR);
    }
    return (neap_word *)holder;
}

/* Wherever the holder lives, the store outlasts boundaries, or else a collection that comes first.
 */
static void expect_remembered(neap_mutator *mutator, struct form form) {
    for (int trial = 0; trial < 2 * HOME_COUNT; trial++) {
        enter(mutator);
        {
            neap_word *holder = new_holder(mutator, form, (enum home)(trial / 2));
            NEAP_ROOTS(mutator, &holder);
            enter(mutator);
            enter(mutator);
            form.store(mutator, holder, new_list(mutator, 3));
            if (trial % 2 == 1) {
                shake(mutator);
            }
            return_littered(mutator, NULL);
            expect_list(form.load(holder), 3);
            return_littered(mutator, NULL);
            expect_list(form.load(holder), 3);
            shake(mutator);
            expect_list(form.load(holder), 3);
        }
        neap_frame_leave(mutator);
    }
}

static struct cell *load_first(const neap_word *holder) {
    return (struct cell *)(holder[0] & ~(NANBOX_TAG | 7));
}

static void store_ref(neap_mutator *mutator, neap_word *holder, struct cell *list) {
    neap_store(mutator, holder, list);
}

static void store_foreign(neap_mutator *mutator, neap_word *holder, struct cell *list) {
    neap_store_word(mutator, holder, (neap_word)list, NEAP_REPR_FOREIGN);
}

static void store_tagged(neap_mutator *mutator, neap_word *holder, struct cell *list) {
    neap_store_word(mutator, holder, (neap_word)list + 5, NEAP_REPR_TAGGED);
}

static void store_nanbox(neap_mutator *mutator, neap_word *holder, struct cell *list) {
    neap_store_word(mutator, holder, (neap_word)list | NANBOX_TAG, NEAP_REPR_NANBOX);
}

static void store_paired(neap_mutator *mutator, neap_word *holder, struct cell *list) {
    neap_store_paired(mutator, holder, (neap_word)list, 1);
}

static void store_whole(neap_mutator *mutator, neap_word *holder, struct cell *list) {
    neap_store_whole(mutator, holder);
    holder[0] = (neap_word)list;
}

static void store_run(neap_mutator *mutator, neap_word *holder, struct cell *list) {
    const neap_word run[] = {(neap_word)list, 0, (neap_word)list};
    neap_store_run(mutator, neap_slots_of(holder, 3, NEAP_REPR_REF), run);
}

static void store_paired_run(neap_mutator *mutator, neap_word *holder, struct cell *list) {
    const neap_word run[] = {(neap_word)list, 1};
    neap_store_run(mutator, neap_slots_of(holder, 1, NEAP_REPR_PAIRED), run);
}

static struct form form_of(const neap_mutator *mutator, neap_builtin id,
                           void (*store)(neap_mutator *, neap_word *, struct cell *)) {
    return (struct form){builtin(mutator, id), id == NEAP_BUILTIN_REFS ? 3 : 0, store, load_first};
}

TestEachStep(barrier, a_store_of_each_representation, .tagged = {1, 1, 7}) {
    expect_remembered(mutator, form_of(mutator, NEAP_BUILTIN_REF, store_ref));
    expect_remembered(mutator, form_of(mutator, NEAP_BUILTIN_FOREIGN, store_foreign));
    expect_remembered(mutator, form_of(mutator, NEAP_BUILTIN_TAGGED, store_tagged));
    expect_remembered(mutator, form_of(mutator, NEAP_BUILTIN_NANBOX, store_nanbox));
    expect_remembered(mutator, form_of(mutator, NEAP_BUILTIN_PAIRED, store_paired));
}

TestEachStep(barrier, a_whole_holder) {
    expect_remembered(mutator, form_of(mutator, NEAP_BUILTIN_REFS, store_whole));
}

TestEachStep(barrier, a_run) {
    expect_remembered(mutator, form_of(mutator, NEAP_BUILTIN_REFS, store_run));
    expect_remembered(mutator, form_of(mutator, NEAP_BUILTIN_PAIRED, store_paired_run));
}

struct buffer {
    struct cell **items;
    size_t count;
};

static void trace_buffer(neap_object *object, neap_tracer *tracer) {
    const struct buffer *const buffer = object;
    neap_trace_slots(tracer, neap_slots_of(buffer->items, buffer->count, NEAP_REPR_REF));
}

static void drop_buffer(neap_object *object) {
    free(((struct buffer *)object)->items);
}

/* The buffer moves as it grows, so no entry may point into it. */
static void store_buffered(neap_mutator *mutator, neap_word *holder, struct cell *list) {
    struct buffer *const buffer = (struct buffer *)holder;
    neap_store_whole(mutator, buffer);
    for (; buffer->count < 200; buffer->count++) {
        buffer->items = reallocarray(buffer->items, buffer->count + 1, sizeof(struct cell *));
        buffer->items[buffer->count] = list;
    }
}

static struct cell *load_buffered(const neap_word *holder) {
    return ((const struct buffer *)holder)->items[199];
}

TestEachStep(barrier, a_holder_whose_buffer_is_outside_the_heap) {
    const neap_operations operations = {.trace = trace_buffer, .drop = drop_buffer};
    const neap_layout *const layout = layout_with(mutator, 2, operations);
    expect_remembered(mutator, (struct form){layout, 0, store_buffered, load_buffered});
}

TestEachStep(barrier, a_run_may_overlap_its_source) {
    struct cell **array = neap_alloc_stable(mutator, builtin(mutator, NEAP_BUILTIN_REFS), 6);
    NEAP_ROOTS(mutator, &array);
    enter(mutator);
    for (int i = 0; i < 4; i++) {
        NEAP_STORE(mutator, array[i], new_list(mutator, i + 1));
    }
    neap_store_run(mutator, neap_slots_of(array + 2, 4, NEAP_REPR_REF), (neap_word *)array);
    neap_store_run(mutator, neap_slots_of(array, 3, NEAP_REPR_REF), (neap_word *)array + 1);
    neap_store_run(mutator, neap_slots_of(array, 0, NEAP_REPR_REF), (neap_word *)array);
    return_littered(mutator, NULL);
    const int lengths[] = {2, 1, 2, 2, 3, 4};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        expect_list(array[i], lengths[i]);
    }
}

TestEachStep(barrier, an_outer_frames_slot_on_a_stack_that_moves) {
    enter_with_locals(mutator, 2);
    const uint32_t index = mutator->frame->bp + 1;
    enter_with_locals(mutator, 1);
    enter(mutator);
    neap_store_stack(mutator, neap_fiber_current(mutator), index, (neap_word)new_list(mutator, 3),
                     NEAP_REPR_REF);
    expect_ok(neap_stack_reserve(mutator, 100000));
    return_littered(mutator, NULL);
    return_littered(mutator, NULL);
    expect_list(local(mutator, 1), 3);
    shake(mutator);
    expect_list(local(mutator, 1), 3);
}

TestMoving(barrier, a_logged_pair_may_become_a_scalar) {
    neap_word *pair = neap_alloc_stable(mutator, builtin(mutator, NEAP_BUILTIN_PAIRED), 0);
    NEAP_ROOTS(mutator, &pair);
    enter(mutator);
    const neap_word address = (neap_word)new_list(mutator, 3);
    neap_store_paired(mutator, pair, address, 1);
    neap_store_paired(mutator, pair, address, 0);
    return_littered(mutator, NULL);
    expect_eq(survivors(mutator, cell_layout(mutator)), 0);
    expect_eq(pair[0], address);
}

TestMoving(barrier, forgotten_memory_is_never_touched_again) {
    struct cell *kept = new_stable_cell(mutator, 4);
    NEAP_ROOTS(mutator, &kept);
    neap_word *const block = calloc(4, sizeof *block);
    enter(mutator);
    const neap_word address = (neap_word)new_list(mutator, 1);
    neap_store(mutator, &block[3], (struct cell *)address);
    enter(mutator);
    NEAP_STORE(mutator, kept->next, new_list(mutator, 3));
    neap_store_forget(mutator, block, 4 * sizeof *block);
    return_littered(mutator, NULL);
    return_littered(mutator, NULL);
    expect_eq(survivors(mutator, cell_layout(mutator)), 4);
    expect_list(kept, 4);
    expect_eq(block[3], address);
    free(block);
}

TestMoving(barrier, only_a_young_value_leaving_the_lane_is_logged) {
    struct cell *old = new_stable_cell(mutator, 1);
    NEAP_ROOTS(mutator, &old);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    enter(mutator);
    struct cell *const young = new_list(mutator, 2);
    expect(neap_barrier_is_local(mutator, &young->other));
    expect(!neap_barrier_is_local(mutator, &old->other));
    expect(neap_barrier_watches(mutator, (neap_word)young, NEAP_REPR_REF));
    NEAP_STORE(mutator, young->other, young->next);
    NEAP_STORE(mutator, old->other, old);
    NEAP_STORE(mutator, old->other, NULL);
    neap_store_whole(mutator, young);
    expect_eq(log_entries(mutator), 0);
    NEAP_STORE(mutator, old->other, young);
    expect_eq(log_entries(mutator), 1);
}

TestAtStep(barrier, nothing_is_logged_where_nothing_moves, 1) {
    struct cell *list = new_list(mutator, 2);
    NEAP_STORE(mutator, list->other, list->next);
    neap_store_whole(mutator, list);
    expect_eq(list->other, list->next);
    expect_eq(log_entries(mutator), 0);
}

TestMoving(barrier, one_slot_overwritten_for_ever_keeps_the_log_small) {
    struct cell *old = new_stable_cell(mutator, 3);
    NEAP_ROOTS(mutator, &old);
    enter(mutator);
    struct cell *const young = new_list(mutator, 2);
    for (int i = 0; i < 2000000; i++) {
        NEAP_STORE(mutator, old->next, NULL);
        NEAP_STORE(mutator, old->next, young);
    }
    expect_le(log_entries(mutator), 20000);
    expect_le(neap_heap_stats(mutator).peak_footprint, 4 * MIB);
    return_littered(mutator, NULL);
    expect_list(old, 3);
}

TestFrames(barrier, squeezing_the_log_keeps_each_frames_newest_entry) {
    struct cell *old = new_stable_cell(mutator, 0);
    NEAP_ROOTS(mutator, &old);
    for (int depth = 1; depth <= 8; depth++) {
        enter(mutator);
        struct cell *const young = new_list(mutator, depth);
        NEAP_STORE(mutator, old->next, young);
        for (int i = 0; i < 30000; i++) {
            NEAP_STORE(mutator, old->other, young);
        }
    }
    for (int depth = 8; depth >= 1; depth--) {
        return_littered(mutator, NULL);
        expect_list(old->next, 8);
        expect_eq(old->other, old->next);
    }
}

static bool refusing;
static size_t refusals;

static bool grow_unless_refusing(void *context, size_t bytes) {
    (void)context;
    (void)bytes;
    refusals += refusing;
    return !refusing;
}

TestMoving(barrier, a_log_that_cannot_grow_loses_nothing,
           .hooks = {.may_grow = grow_unless_refusing}) {
    enum {
        SLOTS = 20000
    };
    struct cell **array = new_array(mutator, SLOTS);
    NEAP_ROOTS(mutator, &array);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    enter(mutator);
    struct cell *const list = new_list(mutator, 3);
    refusing = true;
    for (size_t i = 0; i < SLOTS; i++) {
        NEAP_STORE(mutator, array[i], list);
    }
    expect(refusals != 0);
    neap_frame_leave(mutator);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    refusing = false;
    shake(mutator);
    for (size_t i = 0; i < SLOTS; i++) {
        expect_list(array[i], 3);
    }
}

/* Promotion wants memory for the weak slot, and so has the arena's gaps trimmed, just when the
 * object that lies between them has been copied. */
TestMoving(barrier, gaps_are_not_walked_while_released_pins_move,
           .hooks = {.may_grow = grow_unless_refusing}) {
    new_stable_cell(mutator, 0);
    litter(mutator, KIB);
    struct cell *released = new_list(mutator, 1);
    neap_weak *weak = NULL;
    NEAP_ROOTS(mutator, &released, &weak);
    expect_ok(neap_pin(mutator, released));
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    expect_ok(neap_unpin(mutator, released));
    weak = neap_weak_new(mutator, released);
    refusing = true;
    neap_collect(mutator, NEAP_COLLECT_FULL);
    refusing = false;
    expect_eq(weak->target, released);
    expect_list(released, 1);
}
