/* Weak references and ephemerons, as objects and as slots of a client's tables. */
#include "support.h"

TestEachStep(weak, a_reference_follows_its_target_until_that_dies) {
    enter(mutator);
    struct cell *target = new_list(mutator, 3);
    neap_weak *weak = neap_weak_new(mutator, target);
    NEAP_STORE(mutator, target->other, (struct cell *)weak);
    target = return_littered(mutator, target);
    weak = (neap_weak *)target->other;
    NEAP_ROOTS(mutator, &target, &weak);
    expect_eq(weak->target, target);
    shake(mutator);
    expect_eq(weak->target, target);
    target = NULL;
    expect_eq(survivors(mutator, cell_layout(mutator)), 0);
    expect_eq(weak->target, NULL);
}

TestEachStep(weak, a_target_left_behind_never_dangles) {
    neap_weak *weak = NULL;
    NEAP_ROOTS(mutator, &weak);
    enter(mutator);
    enter(mutator);
    struct cell *const made = (struct cell *)neap_weak_new(mutator, new_list(mutator, 3));
    weak = (neap_weak *)return_littered(mutator, return_littered(mutator, made));
    expect(weak->target == NULL || countdown_length(weak->target) == 3);
    shake(mutator);
    expect_eq(weak->target, NULL);
    expect_eq(neap_weak_new(mutator, NULL)->target, NULL);
}

enum {
    TABLE_SLOTS = 64
};

struct table {
    neap_word slots[TABLE_SLOTS];
    int64_t is_weak;
    int64_t cleared;
};

static struct table host_table;

static void note_cleared(neap_object *holder, neap_word *slot) {
    struct table *const table = holder != NULL ? holder : &host_table;
    expect(*slot == 0 && slot >= table->slots && slot < table->slots + TABLE_SLOTS);
    table->cleared++;
}

static const neap_weakness weakness = {NEAP_REPR_REF, false, note_cleared};

static void trace_table(neap_object *object, neap_tracer *tracer) {
    struct table *const table = object;
    for (size_t i = 0; i < TABLE_SLOTS; i++) {
        if (table->is_weak) {
            neap_trace_weak(tracer, &table->slots[i], &weakness);
        } else {
            neap_trace_ref(tracer, &table->slots[i]);
        }
    }
}

static void trace_host_table(neap_tracer *tracer, void *context) {
    trace_table(context, tracer);
}

static struct table *new_table(neap_mutator *mutator, bool is_weak) {
    const neap_layout *const layout =
        layout_with(mutator, sizeof(struct table) / 8, (neap_operations){.trace = trace_table});
    struct table *const table = new_object(mutator, layout, 0);
    table->is_weak = is_weak;
    return table;
}

TestEachStep(weak, a_table_decides_at_trace_time) {
    struct table *table = new_table(mutator, false);
    struct cell *kept = NULL;
    NEAP_ROOTS(mutator, &table, &kept);
    for (size_t i = 0; i < 10; i++) {
        kept = new_list(mutator, 1);
        neap_store(mutator, &table->slots[i], kept);
    }
    expect_eq(survivors(mutator, cell_layout(mutator)), 10);
    table->is_weak = true;
    expect_eq(survivors(mutator, cell_layout(mutator)), 1);
    shake(mutator);
    expect(table->cleared == 9 && table->slots[8] == 0 && table->slots[9] == (neap_word)kept);
}

/* Each call interns a string, and one in sixteen returns it. `*holder` is null for the host's. */
static void intern_in_frames(neap_mutator *mutator, struct table *const *holder) {
    struct cell *kept = NULL;
    NEAP_ROOTS(mutator, &kept);
    for (size_t i = 0; i < TABLE_SLOTS; i++) {
        enter(mutator);
        struct cell *const interned = new_list(mutator, 2);
        struct table *table = *holder != NULL ? *holder : &host_table;
        neap_store_weak(mutator, *holder, &table->slots[i], (neap_word)interned, &weakness);
        const uint64_t reset = neap_heap_stats(mutator).bytes_reset;
        if (i % 16 == 15) {
            kept = return_littered(mutator, interned);
            table = *holder != NULL ? *holder : &host_table;
            expect_eq(table->slots[i], kept);
        } else {
            neap_frame_leave(mutator);
            if (step_of(mutator) == NEAP_STEP_FRAMES) {
                expect_eq(neap_heap_stats(mutator).bytes_reset - reset, 2 * CELL_BYTES);
                expect_eq(table->slots[i], 0);
            }
        }
    }
    shake(mutator);
    const struct table *const table = *holder != NULL ? *holder : &host_table;
    expect_eq(table->cleared, TABLE_SLOTS - 1);
    expect_eq(table->slots[TABLE_SLOTS - 1], kept);
}

TestEachStep(weak, an_intern_table_lets_frames_reset) {
    struct table *table = new_table(mutator, true);
    NEAP_ROOTS(mutator, &table);
    intern_in_frames(mutator, &table);
    table = new_table(mutator, true);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    intern_in_frames(mutator, &table);
}

TestEachStep(weak, so_does_one_that_a_root_callback_reports) {
    host_table.is_weak = true;
    expect_ok(neap_roots_add(mutator, trace_host_table, &host_table));
    struct table *const none = NULL;
    intern_in_frames(mutator, &none);
}

TestFrames(weak, a_slot_outlasts_the_frame_that_stored_an_outer_object) {
    struct table *table = new_table(mutator, true);
    NEAP_ROOTS(mutator, &table);
    enter(mutator);
    struct cell *const outer = new_list(mutator, 2);
    enter(mutator);
    neap_store_weak(mutator, table, &table->slots[0], (neap_word)outer, &weakness);
    return_littered(mutator, NULL);
    expect_eq(table->slots[0], outer);
    return_littered(mutator, NULL);
    expect(table->slots[0] == 0 && table->cleared == 1);
}

TestEachStep(weak, an_ephemeron_holds_its_value_while_its_key_lives) {
    struct cell *key = new_list(mutator, 1);
    neap_ephemeron *ephemeron = NULL;
    NEAP_ROOTS(mutator, &key, &ephemeron);
    enter(mutator);
    struct cell *const value = new_cell(mutator, key, 2);
    struct cell *const made = (struct cell *)neap_ephemeron_new(mutator, key, value);
    ephemeron = (neap_ephemeron *)return_littered(mutator, made);
    shake(mutator);
    expect_eq(ephemeron->key, key);
    expect_list(ephemeron->value, 2);
    key = NULL;
    expect_eq(survivors(mutator, cell_layout(mutator)), 0);
    expect(ephemeron->key == NULL && ephemeron->value == NULL);
}

TestEachStep(weak, a_dead_ephemeron_holds_nothing) {
    struct cell *key = new_list(mutator, 1);
    NEAP_ROOTS(mutator, &key);
    struct cell *const value = new_list(mutator, 5);
    expect(neap_ephemeron_new(mutator, key, value) != NULL);
    expect_eq(survivors(mutator, cell_layout(mutator)), 1);
}

static void trace_tagged_entries(neap_tracer *tracer, void *context) {
    static const neap_weakness tagged = {NEAP_REPR_TAGGED, false, note_cleared};
    neap_word *const slots = context;
    neap_trace_ephemeron(tracer, &slots[0], &tagged, &slots[1], NEAP_REPR_TAGGED);
    neap_trace_ephemeron(tracer, &slots[2], &tagged, &slots[3], NEAP_REPR_TAGGED);
}

TestEachStep(weak, a_key_that_is_no_reference_never_dies) {
    neap_word *const slots = host_table.slots;
    expect_ok(neap_roots_add(mutator, trace_tagged_entries, slots));
    slots[0] = 43;
    slots[1] = (neap_word)new_list(mutator, 3);
    slots[3] = 45;
    slots[2] = (neap_word)new_list(mutator, 1);
    shake(mutator);
    expect_list((struct cell *)slots[1], 3);
    expect(slots[0] == 43 && slots[2] == 0 && slots[3] == 0 && host_table.cleared == 1);
}

static bool heap_is_full;
static struct meter meter;

/* Each value is the next key, and the links lie in the array in shuffled order. */
static uint64_t collect_a_chain(neap_mutator *mutator, size_t n) {
    neap_ephemeron **links = (neap_ephemeron **)new_array(mutator, n);
    struct cell *head = NULL;
    NEAP_ROOTS(mutator, &links, &head);
    neap_heap_pause(mutator, true);
    for (size_t i = 0; i < n; i++) {
        struct cell *const key = new_list(mutator, 1);
        neap_ephemeron *const link = neap_ephemeron_new(mutator, key, head);
        const size_t place = next_random() % (i + 1);
        NEAP_STORE(mutator, links[i], links[place]);
        NEAP_STORE(mutator, links[place], link);
        head = key;
    }
    if (heap_is_full) {
        const size_t footprint = neap_heap_stats(mutator).footprint;
        expect_ok(neap_heap_set_limit(mutator, footprint + footprint / 4));
    }
    meter.rationed = true;
    expect_eq(survivors(mutator, cell_layout(mutator)), n);
    head = NULL;
    expect_eq(survivors(mutator, cell_layout(mutator)), 0);
    for (size_t i = 0; i < n; i++) {
        expect(links[i]->key == NULL && links[i]->value == NULL);
    }
    meter.rationed = false;
    return neap_heap_stats(mutator).mark_steps + young_work(mutator);
}

Test(weak, a_shuffled_chain_of_ephemerons_takes_linear_work, .timeout = TEST_SECONDS) {
    expect_linear((neap_options){.step = NEAP_STEP_STABLE}, collect_a_chain, 10000, 30);
    expect_linear((neap_options){.step = NEAP_STEP_FRAMES}, collect_a_chain, 10000, 30);
}

Test(weak, so_does_one_that_fills_most_of_the_limit, .timeout = TEST_SECONDS) {
    heap_is_full = true;
    expect_linear((neap_options){.step = NEAP_STEP_STABLE}, collect_a_chain, 10000, 30);
}

Test(weak, and_one_for_which_the_allocator_has_no_table, .timeout = TEST_SECONDS) {
    expect_linear((neap_options){.step = NEAP_STEP_STABLE, METERED(meter)}, collect_a_chain, 10000,
                  60);
}
