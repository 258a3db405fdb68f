/* Weak tables that a sliced cycle marks and clears in pieces, while the program reads them. */
#include "tests/unit/support.h"

enum {
    ENTRIES = 50000
};

#define IN_SLICES .loads_weak_slots = true, .text = "slice=256"

struct entry {
    struct cell *key;
    struct cell *value;
};

static size_t entries_reported;
static size_t notices;

static void count_notice(neap_object *holder, neap_word *slot) {
    (void)holder;
    notices += *slot == 0;
}

static const neap_weakness early = {.repr = NEAP_REPR_REF, .cleared = count_notice};
static const neap_weakness late = {.repr = NEAP_REPR_REF, .after_finalizers = true};

static void trace_table(neap_object *object, neap_tracer *tracer) {
    neap_word *const words = object;
    const neap_range range = neap_trace_range(tracer, neap_object_len(object));
    for (size_t i = range.first; i < range.end; i++) {
        neap_trace_ephemeron(tracer, &words[2 * i], &early, &words[2 * i + 1], NEAP_REPR_REF);
    }
    __atomic_fetch_add(&entries_reported, range.end - range.first, __ATOMIC_RELAXED);
}

static struct cell *load(neap_mutator *mutator, struct cell *const *slot,
                         const neap_weakness *weakness) {
    return (struct cell *)neap_weak_load(mutator, (const neap_word *)slot, weakness);
}

/* Entry i maps a cell of value i to one of value -i. Only every `kept`th key is in `keys`. */
static struct entry *new_table(neap_mutator *mutator, struct cell **keys, size_t kept) {
    neap_layout_spec spec = neap_layout_object("Table", NEAP_SHAPE_ELEMENTS);
    spec.element = registered(mutator, neap_layout_inline("Entry", NEAP_SHAPE_STRUCT, NULL, 2));
    spec.operations.trace = trace_table;
    struct entry *const table = new_object(mutator, registered(mutator, spec), ENTRIES);
    for (int64_t i = 0; i < ENTRIES; i++) {
        table[i] = (struct entry){new_stable_cell(mutator, i), new_stable_cell(mutator, -i)};
        NEAP_STORE(mutator, keys[i], i % kept == 0 ? table[i].key : NULL);
    }
    return table;
}

static void expect_entry(neap_mutator *mutator, const struct entry *table, struct cell **keys,
                         int64_t i) {
    const struct cell *const key = load(mutator, &table[i].key, &early);
    expect(keys[i] == NULL || key == keys[i]);
    expect(key == NULL || (key->value == i && table[i].value->value == -i));
}

TestMoving(clearing, no_slice_takes_more_than_a_piece_of_a_large_table, IN_SLICES) {
    neap_heap_pause(mutator, true);
    struct cell **keys = new_array(mutator, ENTRIES);
    struct entry *table = new_table(mutator, keys, 4);
    NEAP_ROOTS(mutator, &keys, &table);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    size_t guarded_slices = 0;
    for (bool ended = false; !ended;) {
        entries_reported = 0;
        ended = neap_collect_step(mutator, 0);
        expect_le(entries_reported, ENTRIES / 10);
        guarded_slices += mutator->weak_guard != 0;
    }
    expect_le(10, guarded_slices);
    expect_eq(notices, ENTRIES / 4 * 3);
    for (int64_t i = 0; i < ENTRIES; i++) {
        expect_eq(table[i].key, keys[i]);
        expect_eq(table[i].value == NULL, keys[i] == NULL);
        expect_entry(mutator, table, keys, i);
    }
}

TestMoving(clearing, a_load_never_revives_the_dead_nor_hides_the_living, IN_SLICES) {
    neap_heap_pause(mutator, true);
    struct cell **keys = new_array(mutator, ENTRIES);
    struct entry *table = new_table(mutator, keys, 4);
    NEAP_ROOTS(mutator, &keys, &table);
    size_t refused = 0;
    for (int cycles = 0; cycles < 3; cycles += neap_collect_step(mutator, 0)) {
        for (int turn = 0; turn < 20; turn++) {
            const int64_t i = next_random() % ENTRIES;
            expect_entry(mutator, table, keys, i);
            struct cell *key = load(mutator, &table[i].key, &early);
            refused += key == NULL && table[i].key != NULL;
            if (key == NULL) {
                key = turn % 2 ? new_cell(mutator, NULL, i) : new_stable_cell(mutator, i);
                NEAP_STORE(mutator, table[i].value, new_stable_cell(mutator, -i));
                NEAP_STORE(mutator, table[i].key, key);
            }
            NEAP_STORE(mutator, keys[i], turn % 3 ? key : NULL);
        }
    }
    expect_le(1, refused);
    shake(mutator);
    for (int64_t i = 0; i < ENTRIES; i++) {
        expect_eq(table[i].key, keys[i]);
        expect_entry(mutator, table, keys, i);
    }
}

static void count_run(neap_mutator *mutator, neap_object *object, void *runs) {
    (void)mutator;
    *(int64_t *)runs += ((struct cell *)object)->value;
}

TestMoving(clearing, a_resurrected_target_is_hidden_from_early_slots_alone, IN_SLICES) {
    neap_heap_pause(mutator, true);
    struct cell **keys = new_array(mutator, ENTRIES);
    struct entry *table = new_table(mutator, keys, 4);
    struct entry *const last = &table[ENTRIES - 1];
    neap_weak *weak = neap_weak_new(mutator, last->key);
    neap_ephemeron *ephemeron = neap_ephemeron_new(mutator, last->key, new_cell(mutator, NULL, 7));
    NEAP_ROOTS(mutator, &keys, &table, &weak, &ephemeron);
    int64_t finalized = 0;
    expect_ok(neap_finalizer_attach(mutator, last->key, count_run, &finalized));
    while (mutator->weak_guard == 0) {
        expect(!neap_collect_step(mutator, 0));
    }
    expect(last->key != NULL && load(mutator, &last->key, &early) == NULL);
    expect_eq(load(mutator, &last->key, &late), last->key);
    expect_eq(neap_weak_target(mutator, weak), NULL);
    expect_eq(((struct cell *)neap_ephemeron_load(mutator, ephemeron).value)->value, 7);
    expect_eq(neap_finalizers_pending(mutator), 0);
    while (!neap_collect_step(mutator, 0)) {
    }
    expect(last->key == NULL && weak->target == NULL && ephemeron->key != NULL);
    expect_eq(neap_finalizers_run(mutator, SIZE_MAX), 1);
    expect_eq(finalized, ENTRIES - 1);
}

TestMoving(clearing, a_holder_that_is_stored_whole_is_cleared_at_once, IN_SLICES) {
    neap_heap_pause(mutator, true);
    struct cell **keys = new_array(mutator, ENTRIES);
    struct entry *table = new_table(mutator, keys, 2);
    NEAP_ROOTS(mutator, &keys, &table);
    while (mutator->weak_guard == 0) {
        expect(!neap_collect_step(mutator, 0));
    }
    expect(table[ENTRIES - 1].key != NULL);
    neap_store_whole(mutator, table);
    for (int64_t i = 0; i < ENTRIES; i++) {
        expect_eq(table[i].key, keys[i]);
    }
}

TestMoving(clearing, a_full_collection_may_interrupt_it, IN_SLICES) {
    neap_heap_pause(mutator, true);
    struct cell **keys = new_array(mutator, ENTRIES);
    struct entry *table = new_table(mutator, keys, 2);
    NEAP_ROOTS(mutator, &keys, &table);
    while (mutator->weak_guard == 0) {
        expect(!neap_collect_step(mutator, 0));
    }
    neap_collect(mutator, NEAP_COLLECT_FULL);
    expect_eq(mutator->weak_guard, 0);
    expect_eq(notices, ENTRIES / 2);
    expect_eq(survivors(mutator, cell_layout(mutator)), ENTRIES);
}

TestEachStep(clearing, markers_share_a_large_table, .markers = 2) {
    neap_heap_pause(mutator, true);
    struct cell **keys = new_array(mutator, ENTRIES);
    struct entry *table = new_table(mutator, keys, 2);
    NEAP_ROOTS(mutator, &keys, &table);
    expect_eq(survivors(mutator, cell_layout(mutator)), ENTRIES);
    for (int64_t i = 0; i < ENTRIES; i++) {
        expect_eq(table[i].key, keys[i]);
        expect_entry(mutator, table, keys, i);
    }
}
