/* Making and ending the heap, the operations that collect or steer it, and running out of room. */
#include <stdio.h>
#include <stdlib.h>

#include "places.h"

enum {
    /* A step makes a few requests, and a walk one more each time that its tables double. The
     * library ends each of them after eight tries, whoever refuses it. */
    MOST_RETRIES = 64,
};

static void choose_encodings(void) {
    static const neap_encoding tagged[] = {{7, 0, 7}, {1, 1, 1}, {3, 2, 7}, {1, 0, 7}};
    static const neap_encoding nanbox[] = {
        {0xfffc000000000000, 0xfffc000000000000, 0xfffc000000000000},
        {0xfff8000000000000, 0x7ff8000000000000, 0xffff000000000000},
        {0xffff000000000000, 0x0001000000000000, 0xffff000000000000},
        {0xffff000000000000, 0, 0xffff000000000000}};
    static const neap_encoding paired[] = {{1, 1, 0}, {0x40, 0x40, 0}, {0xf, 5, 0}, {3, 0, 0}};
    const uint32_t choice = trait_of(TRAIT_ENCODINGS);
    world.encodings[NEAP_REPR_TAGGED] = tagged[choice % 4];
    world.encodings[NEAP_REPR_NANBOX] = nanbox[choice / 4 % 4];
    world.encodings[NEAP_REPR_PAIRED] = paired[choice / 16 % 4];
#define SET_ENCODING(member, repr)                                                                 \
    PERFORM(options.member = world.encodings[repr],                                                \
            TEXT(world.encodings[repr],                                                            \
                 textf("(neap_encoding){%#lx, %#lx, %#lx}", world.encodings[repr].mask,            \
                       world.encodings[repr].value, world.encodings[repr].strip)))
    if (choice % 4 != 0) {
        SET_ENCODING(tagged, NEAP_REPR_TAGGED);
    }
    if (choice / 4 % 4 != 0) {
        SET_ENCODING(nanbox, NEAP_REPR_NANBOX);
    }
    if (choice / 16 % 4 != 0) {
        SET_ENCODING(paired, NEAP_REPR_PAIRED);
    }
}

#define SET_OPTION(member, which)                                                                  \
    if (trait_of(which) != 0) {                                                                    \
        PERFORM(options.member = trait_of(which), NUM(trait_of(which)));                           \
    }

/* Zeal at boundaries is the commonest, since feedback otherwise has most of them adopt. */
static void choose_checking(void) {
    static const char *const zeals[] = {"zeal_evacuate", "zeal_evacuate", "zeal_evacuate",
                                        "zeal_evacuate", "zeal_evacuate", "zeal_evacuate",
                                        "zeal_minor",    "zeal"};
    static const char *const checks[] = {"verify=16", "barrier=16", "quarantine=1M", "balance"};
    static char text[256];
    const uint32_t zeal = trait_of(TRAIT_ZEAL);
    const uint32_t failure = trait_of(TRAIT_FAILURE);
    int length = 0;
    if (zeal != 0) {
        const uint32_t kind = world.plan.step == NEAP_STEP_FRAMES ? zeal % 8 : 6 + zeal % 2;
        const uint32_t period = (1 + zeal / 8 % 4) * (kind < 6 ? 1 : 24);
        length += sprintf(text, "%s=%u,seed=%u,", zeals[kind], period, zeal);
    }
    for (size_t i = 0; i < sizeof checks / sizeof *checks; i++) {
        length += trait_of(TRAIT_CHECKS) >> i & 1 ? sprintf(text + length, "%s,", checks[i]) : 0;
    }
    if (failure != 0) {
        length += sprintf(text + length, "%s=%u,", failure % 2 ? "fail_map" : "fail", failure / 2);
    }
    if (trait_of(TRAIT_SLICE) != 0) {
        length += sprintf(text + length, "slice=%u,", trait_of(TRAIT_SLICE));
    }
    if (length > 0) {
        text[length - 1] = '\0';
        PERFORM(options.text = text, STRING(text));
    }
    cover("programs", "with zeal", zeal != 0);
    cover("programs", "with checking", trait_of(TRAIT_CHECKS) != 0);
    cover("programs", "with fault injection", failure != 0);
}

bool memory_is_unreliable(void) {
    return starved || trait_of(TRAIT_FAILURE) != 0 || getenv("NEAP_OPTIONS") != NULL;
}

static void choose_options(void) {
    static const char *const step_names[] = {"", "NEAP_STEP_STABLE", "NEAP_STEP_YOUNG",
                                             "NEAP_STEP_FRAMES"};
    options = (neap_options){0};
    PERFORM(options.step = world.plan.step, TEXT(world.plan.step, step_names[world.plan.step]));
    cover("programs", step_names[world.plan.step], 1);
    SET_OPTION(limit, TRAIT_LIMIT)
    SET_OPTION(young_budget, TRAIT_YOUNG_BUDGET)
    SET_OPTION(growth_percent, TRAIT_GROWTH)
    SET_OPTION(max_frames, TRAIT_MAX_FRAMES)
    SET_OPTION(max_stack_words, TRAIT_MAX_STACK_WORDS)
    SET_OPTION(loads_weak_slots, TRAIT_WEAK_LOADS)
    SET_OPTION(markers, TRAIT_MARKERS)
    choose_encodings();
    choose_checking();
    if (trait_of(TRAIT_HOOKS)) {
        PERFORM(options.hooks.reallocate = reallocate_hook);
        PERFORM(options.hooks.may_grow = may_grow_hook);
    }
    if (trait_of(TRAIT_HOOKS) > 1) {
        PERFORM(options.hooks.out_of_memory = out_of_memory_hook);
    }
    cover("programs", "with a limit", trait_of(TRAIT_LIMIT) != 0);
    cover("programs", "with marking threads", trait_of(TRAIT_MARKERS) != 0);
    cover("programs", "with hooks", trait_of(TRAIT_HOOKS) != 0);
}

static node *row_of(void *base, const char *name, uint32_t count) {
    node *const root = root_new(NODE_LOCALS, base, name, 0);
    root_fill(root, count, NEAP_REPR_REF, ROLE_DEAD);
    return root;
}

void heap_begin(void) {
    stamp = 0;
    pool_used = 0;
    starved = false;
    choose_options();
    world.limit = options.limit;
    PERFORM(heap_start());
    world.registers = row_of(r, "words(r)", REGISTER_COUNT);
    world.own = row_of(own, "own", 0);
    world.weak_roots = root_new(NODE_WEAK_ROOTS, weak_roots, "weak_roots", 0);
    world.handed = row_of(handed, "handed", 0);
    world.ballast = row_of(ballast, "ballast", 1);
    world.fibers = row_of(fibers, "words(fibers)", 0);
    world.pins = row_of(pins, "words(pins)", ROW_WORDS);
    world.statics = row_of(statics, "words(statics)", 0);
    world.landmarks = row_of(landmarks, "words(landmarks)", ROW_WORDS);
    world.immortals = row_of(NULL, "", 0);
    world.resurrected = row_of(NULL, "words(resurrected)", 0);
    fibers_start();
}

static void collect_and_verify(neap_collection collection) {
    /* A sliced cycle that is clearing weak slots may have finalizers that it is yet to queue. */
    const bool was_drained = neap_finalizers_pending(m) == 0 && m->weak_guard == 0;
    safepoint_begin();
    PERFORM(neap_collect(m, collection),
            TEXT(collection,
                 collection == NEAP_COLLECT_FULL ? "NEAP_COLLECT_FULL" : "NEAP_COLLECT_SHRINK"));
    safepoint_end();
    verify(was_drained ? AFTER_FIRST_COLLECTION : AFTER_COLLECTION);
    if (was_drained) {
        finalizers_expect_queue();
    }
}

static void check_footprint(void) {
    if (world.limit != 0) {
        CHECK(neap_heap_stats(m).footprint <= world.limit, "the heap outgrew its limit",
              NUM(world.limit));
    }
}

static void cover_work(void) {
    const neap_stats work = neap_heap_stats(m);
    cover("collector", "bytes allocated", work.bytes_allocated);
    cover("collector", "bytes reset", work.bytes_reset);
    cover("collector", "bytes copied", work.bytes_copied);
    cover("collector", "bytes promoted", work.bytes_promoted);
    cover("collector", "adoptions", work.adoptions);
    cover("collector", "evacuations", work.evacuations);
    cover("collector", "minor collections", work.minor_collections);
    cover("collector", "full collections", work.full_collections);
    cover("collector", "slices", work.slices);
    cover("collector", "log entries read", work.log_entries_read);
}

void heap_end(void) {
    current_dice = (dice){.muted = UINT32_MAX};
    verify(AFTER_ANYTHING);
    check_footprint();
    cover_work();
    if (world.is_held) {
        PERFORM(neap_heap_let_move(m));
        hold_forget();
    }
    if (starved) {
        PERFORM(starved = false);
    }
    if (world.limit != 0) {
        PERFORM(neap_heap_set_limit(m, NEAP_NO_LIMIT));
        world.limit = 0;
    }
    collect_and_verify(NEAP_COLLECT_FULL);
    scopes_close_to(0);
    if (world.stack->depth > 0) {
        PERFORM(neap_frame_unwind(m, (neap_checkpoint){0}, NEAP_NO_SLOTS));
    }
    PERFORM(neap_heap_destroy(heap));
    CHECK(tables_open == 0, "destroying the heap did not run every drop");
    CHECK(hook_bytes == 0, "the heap did not give back what it took through its hook");
}

/* Out of memory is a fault when little is alive and nothing else stands in the way. */
static void check_exhaustion(void) {
    cover("events", "out of memory", 1);
    if (world.limit == 0 && !memory_is_unreliable()) {
        CHECK(neap_last_error(m)->status != NEAP_OUT_OF_MEMORY, "out of memory with no limit");
    }
}

bool recover(uint32_t attempt) {
    if (neap_last_error(m)->status != NEAP_RETRY) {
        PERFORM(
            expect(neap_last_error(m)->status == NEAP_OUT_OF_MEMORY, neap_last_error(m)->message));
        if (!memory_is_unreliable() && world.plan.step != NEAP_STEP_STABLE) {
            CHECK(neap_heap_stats(m).full_collections != 0, "out of memory before any collection");
        }
        check_exhaustion();
        return false;
    }
    cover("events", "retries", 1);
    if (attempt >= MOST_RETRIES) {
        CHECK(neap_last_error(m)->status != NEAP_RETRY, "the retry loop does not end");
    }
    registers_lose();
    PERFORM(answer = neap_poll_room(m, 0));
    if (answer != NEAP_OK) {
        check_exhaustion();
    }
    return answer == NEAP_OK;
}

static outcome poll(void) {
    safepoint_begin();
    PERFORM(neap_poll(m));
    safepoint_end();
    return DONE;
}

static outcome poll_for_room(void) {
    const uint32_t bytes = 8 * magnitude(14);
    safepoint_begin();
    PERFORM(answer = neap_poll_room(m, bytes + NEAP_HEADER_BYTES), NUM(bytes));
    safepoint_end();
    if (answer != NEAP_OK) {
        check_exhaustion();
    } else if (!memory_is_unreliable() && world.plan.step != NEAP_STEP_STABLE) {
        PERFORM(cursor = neap_alloc(m, neap_layout_at(m, NEAP_BUILTIN_BYTES), bytes), NUM(bytes));
        CHECK(cursor != NULL, "the room that a poll made was not there");
    }
    return DONE;
}

static outcome collect_young(void) {
    safepoint_begin();
    PERFORM(neap_collect(m, NEAP_COLLECT_MINOR));
    safepoint_end();
    return DONE;
}

static outcome collect_all(void) {
    if (world.position < world.next_verification) {
        return SKIPPED;
    }
    collect_and_verify(one_in(4) ? NEAP_COLLECT_SHRINK : NEAP_COLLECT_FULL);
    return DONE;
}

/* With no walk after it, so that whatever a collection leaves for later is still to do. */
static outcome collect_unwatched(void) {
    safepoint_begin();
    PERFORM(neap_collect(m, NEAP_COLLECT_FULL));
    safepoint_end();
    return DONE;
}

static outcome collect_slice(void) {
    if (trait_of(TRAIT_SLICE) == 0 || (world.plan.step == NEAP_STEP_STABLE && !one_in(16))) {
        return SKIPPED;
    }
    safepoint_begin();
    PERFORM(neap_collect_step(m, 0));
    safepoint_end();
    return DONE;
}

static outcome set_pause(void) {
    const uint32_t microseconds = one_in(3) ? 0 : 1000;
    if (trait_of(TRAIT_SLICE) == 0) {
        return SKIPPED;
    }
    PERFORM(neap_heap_set_pause(m, microseconds), NUM(microseconds));
    return DONE;
}

static outcome verify_now(void) {
    if (world.position < world.next_verification) {
        return SKIPPED;
    }
    verify(AFTER_ANYTHING);
    check_footprint();
    return DONE;
}

/* Leaves the heap little more than it holds, or lets it go again. */
static outcome squeeze(void) {
    const size_t slack = magnitude(20);
    const size_t limit = neap_heap_stats(m).footprint + slack;
    if (trait_of(TRAIT_LIMIT) == 0) {
        return SKIPPED;
    }
    const size_t chosen =
        one_in(3) && limit < trait_of(TRAIT_LIMIT) ? trait_of(TRAIT_LIMIT) : limit;
    PERFORM(answer = neap_heap_set_limit(m, chosen), NUM(chosen));
    world.limit = answer == NEAP_OK ? chosen : world.limit;
    return DONE;
}

static outcome starve(void) {
    const bool refuses = one_in(3);
    if (!trait_of(TRAIT_HOOKS) || refuses == starved) {
        return SKIPPED;
    }
    PERFORM(starved = refuses, NUM(refuses));
    return DONE;
}

static outcome steer_pacer(void) {
    const uint32_t choice = below(4);
    const uint32_t amount = magnitude(26);
    if (choice == 0) {
        PERFORM(neap_heap_pause(m, amount % 4 == 0), NUM(amount % 4 == 0));
    } else if (choice == 1) {
        PERFORM(neap_heap_set_growth(m, 1 + amount % 300), NUM(1 + amount % 300));
    } else if (world.external_bytes == 0) {
        PERFORM(neap_external_charge(m, amount), NUM(amount));
        world.external_bytes = amount;
    } else {
        PERFORM(neap_external_charge(m, -(ptrdiff_t)world.external_bytes),
                NUM(world.external_bytes));
        world.external_bytes = 0;
    }
    return DONE;
}

const operation heap_operations[] = {
    {"poll", poll, 60, true},
    {"poll for room", poll_for_room, 5, false},
    {"minor collection", collect_young, 10, false},
    {"full collection", collect_all, 3, false},
    {"unwatched collection", collect_unwatched, 2, false},
    {"slice", collect_slice, 60, true},
    {"set the pause", set_pause, 5, false},
    {"verify", verify_now, 40, true},
    {"change the limit", squeeze, 4, false},
    {"starve the hooks", starve, 20, false},
    {"steer the pacer", steer_pacer, 5, false},
    {0},
};
