/* The policy, on simulated programs and with no heap. */
#include "gc/policy/feedback.h"
#include "gc/policy/pacer.h"

#include <criterion/criterion.h>

enum {
    CHUNK = 16 * KIB, /* that is allocated between two polls */
    WORK_PER_BYTE = 2,
};

/* What a collection would find at any time. */
struct program {
    size_t live;
    size_t survival_percent; /* of the young bytes */
    size_t roots;            /* bytes outside the heap, which every collection reads */
};

struct simulation {
    neap_options options;
    struct pacer pacer;
    struct usage usage;
    uint64_t allocated;
    uint64_t pretenured;
    uint64_t marked;
    uint64_t copied;
    size_t peak;
    size_t fulls;
};

static void start(struct simulation *s, neap_options options) {
    *s = (struct simulation){.options = options};
    s->usage = (struct usage){.capacity = options.limit != 0 ? options.limit : 64 * GIB,
                              .region_bytes = GIB,
                              .mutators = 1};
    pacer_start(&s->pacer, &s->usage, &s->options);
    s->usage.uses_arena = pacer_choose_arenas(&s->pacer, &s->usage);
}

static void place(struct simulation *s, size_t bytes) {
    s->usage.placed += bytes;
    s->usage.occupied = s->usage.used += bytes;
    s->usage.resident = size_max(s->usage.resident, s->usage.used);
    s->peak = size_max(s->peak, s->usage.used + s->usage.young);
}

static void collect(struct simulation *s, struct program program, bool is_full) {
    const struct survival survival = {.young = s->usage.young,
                                      .promoted = s->usage.young / 100 * program.survival_percent,
                                      .reread = program.roots};
    place(s, survival.promoted);
    s->copied += survival.promoted;
    s->usage.young = s->usage.young_objects = 0;
    if (is_full) {
        const size_t live = size_min(program.live, s->usage.used);
        s->usage.occupied = s->usage.used = live;
        s->marked += live;
        s->fulls++;
        pacer_after_full(&s->pacer, &s->usage,
                         (struct outcome){.live = live, .work = live * WORK_PER_BYTE});
        s->usage.resident -= pacer_excess_pages(&s->pacer, &s->usage);
    }
    pacer_after_minor(&s->pacer, &s->usage, survival);
    s->usage.uses_arena = pacer_choose_arenas(&s->pacer, &s->usage);
}

static void run(struct simulation *s, struct program program, size_t bytes) {
    for (const uint64_t end = s->allocated + bytes; s->allocated < end; s->allocated += CHUNK) {
        s->usage.young_objects = s->usage.young += s->usage.uses_arena ? CHUNK : 0;
        s->usage.arena = size_max(s->usage.arena, s->usage.young);
        s->pretenured += s->usage.uses_arena ? 0 : CHUNK;
        place(s, s->usage.uses_arena ? 0 : CHUNK);
        const bool is_full = pacer_full_is_due(&s->pacer, &s->usage, CHUNK);
        if (is_full || pacer_minor_is_due(&s->pacer, &s->usage, CHUNK) ||
            pacer_pretenuring_is_over(&s->pacer, &s->usage)) {
            collect(s, program, is_full);
        }
    }
}

Test(policy, a_growing_heap_is_marked_in_linear_time) {
    for (neap_step step = NEAP_STEP_STABLE; step <= NEAP_STEP_FRAMES; step++) {
        struct simulation s;
        start(&s, (neap_options){.step = step});
        run(&s, (struct program){SIZE_MAX, 100, 0}, 16 * GIB);
        cr_expect_leq(s.marked, 5 * s.allocated, "step %d", step);
        cr_expect_geq(s.fulls, 8);
    }
}

Test(policy, with_no_limit_the_overhead_shrinks_as_the_heap_grows) {
    static const struct {
        size_t live;
        size_t most;
    } cases[] = {{0, 2 * MIB}, {MIB, 10 * MIB}, {16 * MIB, 50 * MIB}, {GIB, 9 * GIB / 4}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct simulation s;
        start(&s, (neap_options){.step = NEAP_STEP_STABLE});
        run(&s, (struct program){cases[i].live, 100, 0}, 32 * cases[i].most);
        cr_expect_leq(s.peak, cases[i].most, "%zu live", cases[i].live);
        cr_expect_geq(s.peak, cases[i].live / 2 * 3);
    }
}

Test(policy, no_program_passes_the_limit_and_none_collects_at_every_poll) {
    const size_t limit = 64 * MIB;
    for (neap_step step = NEAP_STEP_STABLE; step <= NEAP_STEP_FRAMES; step++) {
        for (size_t live = 0; live <= limit / 10 * 9; live += limit / 10) {
            for (size_t percent = 0; percent <= 100; percent += 25) {
                struct simulation s;
                start(&s, (neap_options){.step = step, .limit = limit});
                run(&s, (struct program){live, percent, 0}, GIB);
                cr_expect_leq(s.peak, limit, "step %d, %zu live, %zu%%", step, live, percent);
                cr_expect_leq(s.fulls, GIB / ((limit - live) / 4));
            }
        }
    }
}

Test(policy, memory_goes_back_after_a_spike) {
    struct simulation s;
    start(&s, (neap_options){.step = NEAP_STEP_STABLE});
    run(&s, (struct program){GIB, 100, 0}, 4 * GIB);
    run(&s, (struct program){MIB, 100, 0}, 4 * GIB);
    cr_expect_leq(s.usage.resident, 16 * MIB);
}

Test(policy, a_brief_rise_in_the_live_size_earns_less_growth_than_a_lasting_one) {
    struct simulation s;
    start(&s, (neap_options){.step = NEAP_STEP_STABLE});
    run(&s, (struct program){8 * MIB, 100, 0}, GIB);
    s.usage.resident = s.usage.used = 16 * MIB;
    collect(&s, (struct program){16 * MIB, 100, 0}, true);
    const size_t brief = pacer_growth(&s.pacer);
    for (int i = 0; i < 24; i++) {
        collect(&s, (struct program){16 * MIB, 100, 0}, true);
    }
    cr_expect_geq(pacer_growth(&s.pacer), brief + brief / 4);
}

Test(policy, the_nursery_grows_with_the_roots_that_each_collection_reads) {
    struct simulation s;
    start(&s, (neap_options){.step = NEAP_STEP_YOUNG});
    run(&s, (struct program){MIB, 0, 16 * MIB}, GIB);
    cr_expect_geq(s.pacer.nursery, 32 * MIB);
    run(&s, (struct program){MIB, 0, 0}, GIB);
    cr_expect_leq(s.pacer.nursery, 2 * MIB);
}

Test(policy, objects_are_pretenured_while_they_survive_and_no_longer) {
    struct simulation s;
    start(&s, (neap_options){.step = NEAP_STEP_YOUNG});
    run(&s, (struct program){32 * MIB, 100, 0}, 4 * GIB);
    cr_expect_leq(s.copied, s.allocated / 50);
    run(&s, (struct program){32 * MIB, 2, 0}, GIB);
    const uint64_t pretenured = s.pretenured;
    run(&s, (struct program){32 * MIB, 2, 0}, 4 * GIB);
    cr_expect_eq(s.pretenured, pretenured);
}

Test(policy, the_nursery_is_kept_for_more_survivors_where_marking_is_dear) {
    struct simulation roomy;
    struct simulation tight;
    start(&roomy, (neap_options){.step = NEAP_STEP_YOUNG, .limit = 256 * MIB});
    start(&tight, (neap_options){.step = NEAP_STEP_YOUNG, .limit = 48 * MIB});
    run(&roomy, (struct program){32 * MIB, 30, 0}, 8 * GIB);
    run(&tight, (struct program){32 * MIB, 30, 0}, 8 * GIB);
    cr_expect_geq(roomy.pretenured, roomy.allocated / 2);
    cr_expect_leq(tight.pretenured, tight.allocated / 10);
}

Test(policy, outside_memory_brings_a_collection_on_unless_they_are_paused) {
    struct simulation s;
    start(&s, (neap_options){.step = NEAP_STEP_STABLE});
    pacer_charge(&s.pacer, MIB);
    cr_expect_not(pacer_full_is_due(&s.pacer, &s.usage, 0));
    pacer_charge(&s.pacer, 64 * MIB);
    cr_expect(pacer_full_is_due(&s.pacer, &s.usage, 0));
    s.pacer.paused = true;
    run(&s, (struct program){0, 0, 0}, GIB);
    cr_expect_eq(s.fulls, 0);
}

Test(policy, a_cycle_that_gets_nowhere_is_ended_before_memory_runs_away) {
    struct simulation s;
    start(&s, (neap_options){.step = NEAP_STEP_YOUNG, .pause_microseconds = 500});
    s.usage.phase = PHASE_MARKING;
    size_t slices = 0;
    for (; slices < 1000 && !pacer_is_out_of_room(&s.pacer, &s.usage); slices++) {
        pacer_charge(&s.pacer, MIB);
        pacer_after_slice(&s.pacer, &s.usage, (struct interval){0, 0}, 0);
    }
    cr_expect_geq(slices, 32);
    cr_expect_leq(slices, 100);
}

/* Gives a function `calls` returns like this one, with a collection after each hundred. Returns how
 * many of the second half went out of line, or would have had a lane. */
static size_t wanted_returns(struct feedback known, struct boundary_report report, size_t calls) {
    size_t wanted = 0;
    for (uint64_t call = 0; call < calls; call++) {
        const uint64_t collections = call / 100;
        known = call % 100 == 0 ? feedback_collected(known, collections) : known;
        if (known.standing != FUNCTION_PARENT_THIN &&
            (report.outcome != BOUNDARY_EVACUATED || report.vacated >= known.return_patience)) {
            known = feedback_returned(known, collections, report);
            wanted += call >= calls / 2;
        }
    }
    return wanted;
}

Test(policy, a_function_keeps_its_boundary_only_if_that_pays) {
    static const struct {
        struct boundary_report report;
        bool pays;
    } cases[] = {
        {{.outcome = BOUNDARY_RESET, .vacated = 0}, false},
        {{.outcome = BOUNDARY_RESET, .vacated = 200}, false},
        {{.outcome = BOUNDARY_RESET, .vacated = 4 * KIB}, true},
        {{.outcome = BOUNDARY_RESET, .vacated = 4 * KIB, .stores = 20}, false},
        {{.outcome = BOUNDARY_ADOPTED, .vacated = 4 * KIB}, false},
        {{.outcome = BOUNDARY_EVACUATED, .vacated = MIB, .copied = KIB, .spared = 8 * KIB}, true},
        {{.outcome = BOUNDARY_EVACUATED, .vacated = MIB, .copied = MIB, .spared = 8 * KIB}, false},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const size_t wanted =
            wanted_returns(feedback_start(NEAP_HINT_NONE, 0), cases[i].report, 400000);
        cr_expect(cases[i].pays ? wanted == 200000 : wanted <= 100, "case %zu: %zu", i, wanted);
    }
}

Test(policy, a_hint_of_thin_is_believed_of_small_frames) {
    const struct boundary_report small = {.outcome = BOUNDARY_RESET, .vacated = 200};
    cr_expect_eq(wanted_returns(feedback_start(NEAP_HINT_THIN, 0), small, 2000), 1000);
}

/* A program that allocates at a steady pace, and whose objects all die old. */
struct timed_run {
    size_t bytes_per_microsecond;
    size_t live;
    size_t limit;
    /* What came of it. */
    size_t peak;
    uint64_t least_gap; /* between two slices */
    bool was_overtaken;
};

enum {
    SLICE_NANOSECONDS = 600000,
    MARKED_BY_SLICE = 4 * MIB,
};

static void slice(struct simulation *s, size_t live, uint64_t now) {
    if (s->usage.phase == PHASE_IDLE) {
        s->usage.phase = PHASE_MARKING;
        s->marked = 0;
        pacer_begin_cycle(&s->pacer);
    }
    s->marked += MARKED_BY_SLICE;
    if (s->marked >= live) {
        s->usage.phase = PHASE_IDLE;
        s->usage.occupied = s->usage.used = live;
        s->fulls++;
        pacer_after_full(&s->pacer, &s->usage,
                         (struct outcome){.live = live, .work = live * WORK_PER_BYTE});
    }
    const struct interval pause = {now, now + SLICE_NANOSECONDS};
    pacer_after_slice(&s->pacer, &s->usage, pause, s->marked);
    slicing_after_pause(&s->pacer.slicing, pause);
}

static struct timed_run run_timed(struct timed_run run) {
    struct simulation s;
    start(&s,
          (neap_options){.step = NEAP_STEP_YOUNG, .limit = run.limit, .pause_microseconds = 1000});
    s.usage.uses_arena = false;
    place(&s, run.live);
    s.marked = run.live;
    s.usage.phase = PHASE_MARKING;
    slice(&s, run.live, 0);
    s.pacer.slicing.marking_time = run.live / MARKED_BY_SLICE * SLICE_NANOSECONDS;
    run.least_gap = UINT64_MAX;
    for (uint64_t now = SLICE_NANOSECONDS, last = 0; s.fulls < 5;) {
        place(&s, CHUNK);
        now += 1000 * (size_t)CHUNK / run.bytes_per_microsecond;
        run.was_overtaken |= pacer_is_out_of_room(&s.pacer, &s.usage);
        if (pacer_full_is_due(&s.pacer, &s.usage, 0) &&
            !pacer_puts_off_slice(&s.pacer, &s.usage, now)) {
            run.least_gap = size_min(run.least_gap, now - last);
            slice(&s, run.live, now);
            last = now += SLICE_NANOSECONDS;
        }
    }
    run.peak = s.peak;
    return run;
}

Test(policy, the_program_runs_for_longer_than_a_slice_between_any_two) {
    for (size_t pace = 20; pace <= 2000; pace *= 10) {
        const struct timed_run run = run_timed(
            (struct timed_run){.bytes_per_microsecond = pace, .live = GIB, .limit = 2 * GIB});
        cr_expect_gt(run.least_gap, SLICE_NANOSECONDS, "%zu bytes a microsecond", pace);
        cr_expect_not(run.was_overtaken);
    }
}

Test(policy, slices_close_up_before_memory_runs_out) {
    const struct timed_run run = run_timed(
        (struct timed_run){.bytes_per_microsecond = 16000, .live = GIB, .limit = 3 * GIB / 2});
    cr_expect_lt(run.least_gap, SLICE_NANOSECONDS);
    cr_expect_not(run.was_overtaken);
    cr_expect_leq(run.peak, 3 * GIB / 2);
}
