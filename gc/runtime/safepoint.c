/* Safepoints and pauses: what is due, stopping the mutators for it, and keeping its time. */
#include "gc/runtime/heap.h"

#include <inttypes.h>

enum {
    /* The share of the pause target that a slice plans to use. Its last steps may overrun that. */
    SLICE_NANOSECONDS_PER_MICROSECOND = 600,
    SPLIT_WORDS_PER_MICROSECOND = 64, /* a word may be the first of a page that is not resident */
};

struct pause {
    uint64_t start;
    size_t bytes_in_use;
};

/* Slices of so many steps are the same in every run, so for them no time passes. */
static uint64_t paced_time(const neap_heap *heap) {
    return heap->settings.slice == 0 && pacer_slices(&heap->pacer) ? os_nanoseconds() : 0;
}

static struct interval paced_interval(const neap_heap *heap, struct pause pause) {
    const uint64_t now = paced_time(heap);
    return (struct interval){size_min(pause.start, now), now};
}

static struct pause begin_pause(struct mutator *m, neap_slots handed) {
    OBSERVE(m, EVENT_COLLECTING, .slots = handed);
    m->local.fiber->public.frame = m->public.frame;
    return (struct pause){os_nanoseconds(), bytes_in_use(m)};
}

static void end_pause(struct mutator *m, neap_slots handed, struct pause pause, const char *what) {
    neap_heap *const heap = m->heap;
    EACH_AWAKE_MUTATOR(each, heap) {
        supply_account(stable_of(m), &each->local.supply);
    }
    const uint64_t length = os_nanoseconds() - pause.start;
    slicing_after_pause(&heap->pacer.slicing, paced_interval(heap, pause));
    m->local.stats.collection_nanoseconds += length;
    m->local.stats.longest_pause_nanoseconds =
        size_max(m->local.stats.longest_pause_nanoseconds, length);
    if (heap->options.hooks.log != NULL) {
        heap_log(heap, NEAP_LOG_INFO,
                 "%s collection: %zu bytes in use, from %zu; footprint %zu; %" PRIu64 " us", what,
                 bytes_in_use(m), pause.bytes_in_use, heap->memory.footprint, length / 1000);
    }
    OBSERVE(m, EVENT_COLLECTED, .slots = handed);
}

/* A collection that missed a root would free what it holds, so none takes place. */
static bool may_collect(struct mutator *m) {
    if (roots_can_be_found(&m->heap->roots, &m->error)) {
        return true;
    }
    OBSERVE(m, EVENT_ROOTS_LOST);
    heap_log(m->heap, NEAP_LOG_FAULT, "%s", m->error.message);
    return false;
}

bool collect_as(struct mutator *m, neap_collection collection, neap_slots handed, bool may_age) {
    STOPPED(m, handed);
    if (!may_collect(m)) {
        return false;
    }
    const bool is_minor = collection == NEAP_COLLECT_MINOR && collect_minor_is_possible(m);
    const struct usage usage = usage_of(m);
    if (is_minor && !m->heap->uses_arenas && !pacer_pretenuring_is_over(&m->heap->pacer, &usage) &&
        !too_many_fibers_ran(m)) {
        return true;
    }
    const struct pause pause = begin_pause(m, handed);
    if (!is_minor) {
        collect_full(m);
    } else if (!may_age || !collect_aging(m)) {
        collect_minor(m);
    }
    if (collection == NEAP_COLLECT_SHRINK) {
        heap_trim(m->heap, 0);
        heap_close_unused(m->heap);
    }
    end_pause(m, handed, pause, is_minor ? "minor" : "full");
    return true;
}

bool collect(struct mutator *m, neap_collection collection, neap_slots handed) {
    return collect_as(m, collection, handed, false);
}

void neap_collect(neap_mutator *mutator, neap_collection collection) {
    collect(inner(mutator), collection, NEAP_NO_SLOTS);
}

/* Does a slice of a full collection or, if the heap cannot, the whole of one. */
static bool collect_slice(struct mutator *m, neap_slots handed, uint64_t nanoseconds) {
    neap_heap *const heap = m->heap;
    STOPPED(m, handed);
    if (!may_collect(m)) {
        return true;
    }
    const struct pause pause = begin_pause(m, handed);
    const bool is_unbounded = nanoseconds > UINT64_MAX - pause.start;
    const bool is_sliced = heap->options.step != NEAP_STEP_STABLE && collect_minor_is_possible(m) &&
                           (heap->cycle.phase != PHASE_IDLE || (!is_unbounded && cycle_start(m)));
    if (!is_sliced) {
        collect_full(m);
        end_pause(m, handed, pause, "full");
        return true;
    }
    struct usage usage = usage_of(m);
    if (minor_is_due(m, &usage, NEAP_MAX_INLINE_BYTES)) {
        collect_minor(m);
    }
    const bool is_counted = is_unbounded || nanoseconds == 0 || heap->settings.slice != 0;
    const size_t steps = heap->settings.slice != 0 ? heap->settings.slice : LEAST_SLICE_STEPS;
    const struct allowance allowance = {pause.start, is_counted ? 0 : pause.start + nanoseconds,
                                        is_unbounded ? SIZE_MAX : steps};
    const bool ended = collect_minor_is_possible(m) && cycle_advance(m, allowance);
    m->local.stats.slices++;
    usage = usage_of(m);
    pacer_after_slice(&heap->pacer, &usage, paced_interval(heap, pause), cycle_marked_bytes(heap));
    heap_steer(m);
    end_pause(m, handed, pause, "sliced");
    return ended;
}

/* Only what is alive costs a step, so a few are enough if most of the heap has died. */
static void probe(struct mutator *m, neap_slots handed, size_t steps) {
    STOPPED(m, handed);
    pacer_after_probe(&m->heap->pacer);
    if (m->heap->cycle.phase != PHASE_IDLE || !collect_minor_is_possible(m) || !may_collect(m)) {
        return;
    }
    const struct pause pause = begin_pause(m, handed);
    if (cycle_start(m) && !cycle_advance(m, (struct allowance){.steps = steps}) &&
        m->heap->cycle.phase != PHASE_MARKING) {
        cycle_advance(m, (struct allowance){.steps = SIZE_MAX});
    }
    cycle_abandon(m);
    heap_steer(m);
    end_pause(m, handed, pause, "probing");
}

/* Long arrays may be logged faster than they are split, so collections wait only until the regions,
 * or the rest, have grown by as much as would have brought one on. */
static bool can_wait_for_split(struct mutator *m) {
    const struct pacer *const pacer = &m->heap->pacer;
    struct log *const log = &m->local.young.log;
    const struct usage usage = usage_of(m);
    const size_t held = usage.used + usage.tables + pacer_outside(pacer);
    if (log->waits_until == 0) {
        log->waits_until = held + pacer_growth(pacer);
    }
    return held <= log->waits_until && young_used(&m->local.young) <= 2 * m->local.young.budget &&
           !pacer_is_out_of_room(pacer, &usage);
}

/* Returns whether collections are to wait. Another mutator may be storing to the arrays. */
static bool split_arrays(struct mutator *m, neap_slots handed) {
    LOCKED(m);
    const size_t pause = m->heap->options.pause_microseconds;
    if (!m->local.young.log.has_long_arrays || pause == 0 || !can_wait_for_split(m)) {
        return false;
    }
    STOPPED(m, handed);
    return log_split_arrays(m, pause * SPLIT_WORDS_PER_MICROSECOND);
}

bool neap_collect_step(neap_mutator *mutator, uint64_t nanoseconds) {
    return !split_arrays(inner(mutator), NEAP_NO_SLOTS) &&
           collect_slice(inner(mutator), NEAP_NO_SLOTS, size_min(nanoseconds, UINT64_MAX / 2));
}

/* A cycle must also go on in a program whose stable space does not grow. */
static bool slice_is_welcome(const struct mutator *m) {
    const neap_heap *const heap = m->heap;
    const uint64_t pause = heap->options.pause_microseconds * (uint64_t)1000;
    return heap->cycle.phase != PHASE_IDLE && pause != 0 && !heap->pacer.paused &&
           (heap->settings.slice != 0 ||
            os_nanoseconds() >= heap->pacer.slicing.owed_until + 3 * pause / 2);
}

/* Slices that come back to back are one long pause. */
static bool slice_is_wanted(struct mutator *m, const struct usage *usage) {
    neap_heap *const heap = m->heap;
    const bool may_wait = pacer_slices(&heap->pacer) && !usage->is_frozen;
    return slice_is_welcome(m) ||
           (pacer_full_is_due(&heap->pacer, usage, 0) &&
            !(may_wait && pacer_puts_off_slice(&heap->pacer, usage, paced_time(heap))));
}

static void do_what_is_due(struct mutator *m, neap_slots handed) {
    LOCKED(m);
    world_yield(m, handed);
    m->work_wanted = false;
    if (split_arrays(m, handed)) {
        poll_request(m);
        return;
    }
    const struct usage usage = usage_of(m);
    const struct pacer *const pacer = &m->heap->pacer;
    const uint64_t pause = m->heap->options.pause_microseconds;
    const bool returns_to_arena = pacer_pretenuring_is_over(pacer, &usage) && !usage.is_frozen;
    if (slice_is_wanted(m, &usage)) {
        collect_slice(m, handed,
                      pause != 0 && !pacer_is_out_of_room(pacer, &usage)
                          ? pause * SLICE_NANOSECONDS_PER_MICROSECOND
                          : UINT64_MAX);
    } else if (pacer_probe_steps(pacer, &usage) != 0) {
        probe(m, handed, pacer_probe_steps(pacer, &usage));
    } else if (returns_to_arena || (minor_is_due(m, &usage, NEAP_MAX_INLINE_BYTES) &&
                                    !world_let_others_allocate(m, handed))) {
        pacer_spare_minors(&m->heap->pacer, &usage, paced_time(m->heap));
        collect_as(m, NEAP_COLLECT_MINOR, handed, pacer_lets_age(pacer));
    } else {
        /* A boundary or another's collection has given back what the poll was requested for. */
        heap_steer(m);
    }
}

void safepoint(struct mutator *m, neap_slots handed) {
    young_settle_floor(&m->local);
    /* A request to stop that this erases is seen by the load that follows. */
    __atomic_exchange_n(&m->public.interrupt, 0, __ATOMIC_SEQ_CST);
    if (m->work_wanted ||
        __atomic_load_n(&m->heap->memory.lock.stop, __ATOMIC_SEQ_CST) != STOP_NONE) {
        do_what_is_due(m, handed);
    }
    OBSERVE(m, EVENT_POLLED, .slots = handed);
}

void neap_poll_interrupt(neap_mutator *mutator) {
    __atomic_store_n(&mutator->interrupt, UINTPTR_MAX, __ATOMIC_SEQ_CST);
}

void neap_poll_slow(neap_mutator *mutator) {
    safepoint(inner(mutator), NEAP_NO_SLOTS);
}

bool host_wants_retry(struct mutator *m, size_t bytes) {
    const neap_hooks *const hooks = &m->heap->options.hooks;
    return hooks->out_of_memory != NULL && hooks->out_of_memory(hooks->context, &m->public, bytes);
}
