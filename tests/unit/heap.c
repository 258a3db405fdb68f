/* The heap as its host sees it: options, pacing, statistics, the walk and the verifier. */
#include "config.h"
#include "support.h"

#include <stdlib.h>

Test(heap, needs_no_options) {
    neap_heap *const heap = neap_heap_create(NULL, NULL);
    neap_mutator *const mutator = neap_heap_mutator(heap);
    expect_eq(neap_heap_step(heap), NEAP_STEP_STABLE);
    expect_eq(neap_mutator_heap(mutator), heap);
    expect_eq(neap_mutator_context(mutator), NULL);
    neap_mutator_set_context(mutator, heap);
    expect_eq(neap_mutator_context(mutator), heap);
    cr_assert_str_eq(neap_version(), PACKAGE_VERSION);
    neap_heap_destroy(heap);
    neap_heap_destroy(NULL);
}

Test(heap, another_releases_headers_are_refused) {
    neap_error error;
    expect_eq(neap_heap_create_for_abi(NEAP_ABI_VERSION + 1, NULL, &error), NULL);
    expect_error_at(__FILE__, __LINE__, &error, NEAP_BAD_VERSION, "");
    expect_eq(neap_heap_create_for_abi(NEAP_ABI_VERSION + 1, NULL, NULL), NULL);
}

Test(heap, a_bad_option_is_named) {
    const struct {
        neap_options options;
        const char *culprit;
    } cases[] = {
        {{.step = (neap_step)4}, "step"},
        {{.max_frames = 8000001}, "max_frames"},
        {{.tagged = {.mask = 0xff, .value = 1}}, "tagged"},
        {{.tagged = {.mask = 1, .value = 2}}, "tagged"},
        {{.nanbox = {.mask = 1, .value = 1}}, "nanbox"},
        {{.text = "colour=blue"}, "colour"},
        {{.text = "limit=plenty"}, "limit"},
        {{.text = "limit=-1"}, "limit"},
        {{.text = "limit=99999999999999G"}, "limit"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        neap_error error = {0};
        cr_assert_null(neap_heap_create(&cases[i].options, &error), "case %zu", i);
        expect_error_at(__FILE__, __LINE__, &error, NEAP_BAD_OPTION, cases[i].culprit);
    }
}

Test(heap, a_limit_too_small_for_an_empty_heap_is_named) {
    neap_error error;
    expect_eq(neap_heap_create(&(neap_options){.limit = 100}, &error), NULL);
    expect_error_at(__FILE__, __LINE__, &error, NEAP_OUT_OF_MEMORY, "100");
}

static size_t limit_from(const char *text) {
    neap_mutator *const mutator = open_heap((neap_options){.limit = 4 * MIB, .text = text});
    const size_t limit = neap_heap_stats(mutator).limit;
    close_heap(mutator);
    return limit;
}

Test(heap, text_overrides_fields_and_the_environment_overrides_both) {
    expect_eq(limit_from(""), 4 * MIB);
    expect_eq(limit_from("limit=8M"), 8 * MIB);
    expect_eq(limit_from(" LIMIT=8m\r\n"), 8 * MIB);
    setenv("NEAP_OPTIONS", "limit=16M", 1);
    expect_eq(limit_from("limit=8M"), 16 * MIB);
}

TestEachStep(heap, every_byte_is_accounted_for, .young_budget = MIB) {
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    for (int i = 0; i < 50; i++) {
        enter(mutator);
        list = return_littered(mutator, new_list(mutator, 10));
        enter(mutator);
        return_littered(mutator, NULL);
        new_array(mutator, 8 * KIB - 1);
    }
    neap_stats stats = neap_heap_stats(mutator);
    expect_eq(stats.bytes_allocated,
              50 * (10 * CELL_BYTES + 2 * (EVACUATION_BAIT + KIB) + 64 * KIB));
    expect_eq(stats.bytes_allocated, stats.bytes_reset + stats.bytes_evacuated +
                                         stats.bytes_collected + stats.bytes_in_use);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    stats = neap_heap_stats(mutator);
    expect_eq(stats.bytes_live, 10 * CELL_BYTES);
    expect_eq(stats.bytes_in_use, stats.bytes_live);
    expect_eq(stats.bytes_allocated, stats.bytes_reset + stats.bytes_evacuated +
                                         stats.bytes_collected + stats.bytes_in_use);
    expect(stats.bytes_young == 0 && stats.log_entries == 0 && stats.objects_marked >= 10);
    expect(stats.footprint >= stats.bytes_in_use && stats.peak_footprint >= stats.footprint);
    expect(stats.longest_pause_nanoseconds != 0);
    expect_le(stats.longest_pause_nanoseconds, stats.collection_nanoseconds);
}

TestMoving(heap, a_minor_collection_leaves_the_stable_space_alone) {
    struct cell *list = new_list(mutator, 10);
    NEAP_ROOTS(mutator, &list);
    litter(mutator, KIB);
    expect_eq(neap_heap_stats(mutator).bytes_young, 10 * CELL_BYTES + KIB);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    const neap_stats stats = neap_heap_stats(mutator);
    expect(stats.minor_collections == 1 && stats.full_collections == 0 && stats.bytes_young == 0);
    expect(stats.bytes_promoted == 10 * CELL_BYTES && stats.bytes_collected == KIB);
    expect_list(list, 10);
}

/* Full collections during a fixed amount of stable garbage. */
static uint64_t collections_in_churn(neap_mutator *mutator) {
    const uint64_t before = neap_heap_stats(mutator).full_collections;
    for (size_t bytes = 0; bytes < 64 * MIB; bytes += 4 * KIB) {
        expect(neap_alloc_stable(mutator, builtin(mutator, NEAP_BUILTIN_BYTES), 4 * KIB) != NULL);
        neap_poll(mutator);
    }
    return neap_heap_stats(mutator).full_collections - before;
}

TestEachStep(heap, forced_collections_do_not_upset_the_pacing) {
    struct cell *list = new_list(mutator, 1000);
    NEAP_ROOTS(mutator, &list);
    const uint64_t usual = collections_in_churn(mutator);
    expect(usual >= 2);
    for (int i = 0; i < 1000; i++) {
        neap_collect(mutator, NEAP_COLLECT_FULL);
    }
    const uint64_t after = collections_in_churn(mutator);
    expect_le(usual, after + after / 16 + 1);
    expect_le(after, usual + usual / 16 + 1);
}

TestEachStep(heap, growth_trades_memory_for_collections, .growth_percent = 50) {
    neap_object *ballast = new_object(mutator, builtin(mutator, NEAP_BUILTIN_BYTES), 16 * MIB);
    NEAP_ROOTS(mutator, &ballast);
    const uint64_t tight = collections_in_churn(mutator);
    expect_le(neap_heap_stats(mutator).peak_footprint, 32 * MIB);
    expect_eq(neap_heap_set_growth(mutator, 200), 50);
    expect_le(2 * collections_in_churn(mutator), tight);
}

TestEachStep(heap, a_paused_heap_waits_to_be_asked) {
    neap_heap_pause(mutator, true);
    expect_eq(collections_in_churn(mutator), 0);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    expect_eq(neap_heap_stats(mutator).bytes_in_use, 0);
    neap_heap_pause(mutator, false);
    expect(collections_in_churn(mutator) != 0);
}

TestEachStep(heap, a_paused_heap_still_collects_at_its_limit, .limit = 8 * MIB) {
    neap_heap_pause(mutator, true);
    churn(mutator, 24 * MIB);
    expect_le(neap_heap_stats(mutator).peak_footprint, 8 * MIB);
}

static void count_line(void *context, neap_log_level level, const char *message) {
    *(int *)context += level == NEAP_LOG_INFO && message[0] != '\0';
}

static int lines_logged;

TestEachStep(heap, each_collection_is_logged, .hooks = {&lines_logged, .log = count_line}) {
    neap_collect(mutator, NEAP_COLLECT_FULL);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    expect_eq(lines_logged, 2);
}

struct tally {
    neap_mutator *mutator;
    size_t visits;
    size_t most;
    size_t free_runs;
    size_t bytes;
    int64_t sum;
};

static bool tally_object(neap_object *object, void *context) {
    struct tally *const tally = context;
    const neap_layout *const layout = neap_object_layout(tally->mutator, object);
    if (layout->id == NEAP_BUILTIN_FREE) {
        tally->free_runs++;
    } else {
        tally->bytes +=
            NEAP_HEADER_BYTES + 8 * neap_layout_payload_words(layout, neap_object_len(object));
        tally->sum += layout->descriptor == &cell_descriptor ? ((struct cell *)object)->value : 0;
    }
    return ++tally->visits != tally->most;
}

static struct tally walk(neap_mutator *mutator, size_t most) {
    struct tally tally = {mutator, .most = most};
    neap_heap_walk(mutator, tally_object, &tally);
    return tally;
}

TestEachStep(heap, a_walk_finds_objects_in_every_space) {
    enter_with_locals(mutator, 5);
    set_local(mutator, 0, new_cell(mutator, NULL, 1));
    loop_littered(mutator, NULL);
    enter(mutator);
    struct cell *const returned = return_littered(mutator, new_cell(mutator, NULL, 20));
    set_local(mutator, 1, returned);
    set_local(mutator, 2, new_cell(mutator, NULL, 300));
    set_local(mutator, 3, new_stable_cell(mutator, 4000));
    set_local(mutator, 4, (struct cell *)new_array(mutator, 100000));
    new_cell(mutator, NULL, 50000);
    const struct tally all = walk(mutator, SIZE_MAX);
    expect_eq(all.sum, 54321);
    expect_eq(all.bytes, neap_heap_stats(mutator).bytes_in_use);
    expect_eq(walk(mutator, 2).visits, 2);
    expect_list(new_list(mutator, 3), 3);
}

TestEachStep(heap, the_sweeper_leaves_free_runs) {
    struct cell *list = NULL;
    NEAP_ROOTS(mutator, &list);
    for (int64_t i = 0; i < 1000; i++) {
        struct cell *const cell = new_stable_cell(mutator, 1);
        if (i % 10 == 0) {
            NEAP_STORE(mutator, cell->next, list);
            list = cell;
        }
    }
    neap_collect(mutator, NEAP_COLLECT_FULL);
    const struct tally tally = walk(mutator, SIZE_MAX);
    expect(tally.sum == 100 && tally.bytes == 100 * CELL_BYTES && tally.free_runs >= 99);
}

/* The verifier objects while the slot holds `word`, and names the layout and the field. */
static void expect_fault(neap_mutator *mutator, struct cell *holder, neap_word word) {
    holder->other = (struct cell *)word;
    expect_eq(neap_heap_verify(mutator), NEAP_CORRUPT);
    expect_error(mutator, NEAP_CORRUPT, "test.Cell");
    expect_error(mutator, NEAP_CORRUPT, "other");
    holder->other = NULL;
    expect_sound(mutator);
}

TestEachStep(heap, the_verifier_finds_bad_references) {
    struct cell *holder = new_stable_cell(mutator, 1);
    NEAP_ROOTS(mutator, &holder);
    const neap_word dead = (neap_word)new_stable_cell(mutator, 1);
    neap_collect(mutator, NEAP_COLLECT_FULL);
    expect_fault(mutator, holder, dead);
    expect_fault(mutator, holder, (neap_word)&holder->value);
    expect_fault(mutator, holder, (neap_word)&holder);
    if (step_of(mutator) != NEAP_STEP_STABLE) {
        expect_fault(mutator, holder, (neap_word)new_list(mutator, 1));
    }
}

TestFrames(heap, the_verifier_finds_a_missing_barrier_between_frames) {
    struct cell *holder = new_list(mutator, 1);
    NEAP_ROOTS(mutator, &holder);
    enter(mutator);
    expect_fault(mutator, holder, (neap_word)new_list(mutator, 1));
}
