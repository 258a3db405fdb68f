/* What the checks do at each legal point: a boundary, a poll or, at step 1, an allocation.
 *
 * Every decision follows from the options and from counts of work, so a run can be repeated. */
#include "gc/base/backtrace.h"
#include "gc/check/state.h"

#include <inttypes.h>

enum {
    NEAR_SCOPES = 4 /* that are checked at every point */
};

static bool is_due(const struct checker *checker, uint64_t stride) {
    const uint64_t seed = checker->settings->seed;
    const uint64_t point = checker->points + 1;
    return stride != 0 && checker->credit >= 0 &&
           (stride == 1 ||
            (seed != 0 ? bits_mix(bits_mix(seed) + point) >> 16 : point) % stride == 0);
}

void checker_earn(struct checker *checker) {
    record_adopt(checker);
    const int64_t effort = (int64_t)checker->settings->effort;
    checker->credit += checker->credit < FIRST_CREDIT ? effort : 0;
    checker->tracking_credit += checker->tracking_credit < FIRST_CREDIT ? effort / 4 : 0;
    checker_spend(checker, &checker->tracking_credit,
                  WORK_PER_SYSTEM_CALL * checker->quarantine.system_calls);
    checker->quarantine.system_calls = 0;
    checker->is_tracking = checker->keeps_history &&
                           checker->tracking_credit >= (checker->is_tracking ? 0 : BURST_CREDIT);
}

/* The lowest address of the C stack, or null if this is not the stack that the checker knows. */
static const char *stack_end(const struct checker *checker) {
    const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    return here - (uintptr_t)checker->stack.end < checker->stack.bytes ? checker->stack.end : NULL;
}

/* A collection would read and write a logged slot, though its function has returned. */
static void check_logged_locals(struct checker *checker, const struct mutator *m) {
    const uintptr_t end = (uintptr_t)stack_end(checker);
    uintptr_t live = 0;
    for (size_t at = 0; end != 0 && at < m->local.young.log.count; at++) {
        const uint64_t entry = m->local.young.log.entries[at];
        const uintptr_t slot = (uintptr_t)entry_address(entry);
        if (entry_kind(entry) == ENTRY_STACK || slot - end >= checker->stack.bytes) {
            continue;
        }
        live = live != 0 ? live : backtrace_caller_stack();
        if (slot < live) {
            fault_set(&checker->fault, FAULT_DEAD_SLOT,
                      "the barrier was used on %#" PRIxPTR
                      ", a C local whose function has returned: locals take plain stores, and a "
                      "root scope",
                      slot);
            checker_stop_at_fault(checker);
        }
    }
}

/* Returns the work that it took. */
static uint64_t compare_shadow(struct checker *checker) {
    const uint64_t before = checker->shadow.walker.work;
    shadow_compare(&checker->shadow);
    checker_stop_at_fault(checker);
    return checker->shadow.walker.work - before;
}

static void verify(struct checker *checker, struct mutator *m, enum moment moment,
                   neap_slots handed) {
    STOPPED(m, handed);
    struct verifier verifier = {.m = m,
                                .moment = moment,
                                .handed = handed,
                                .audits = is_due(checker, checker->settings->audit)};
    check_logged_locals(checker, m);
    checker->is_verified = verify_heap(&verifier);
    if (verifier.fault.kind > FAULT_NO_MEMORY) {
        checker->fault = verifier.fault;
        checker_stop_at_fault(checker);
    }
    checker->coverage.now[COVERED_BY_VERIFY] |= checker->is_verified;
    checker->coverage.now[COVERED_BY_AUDIT] |= checker->is_verified && verifier.audits;
    checker_spend(checker, &checker->credit,
                  WORK_PER_CHECK + verifier.work + compare_shadow(checker));
    mutator_steer(m);
}

static bool verification_is_due(const struct checker *checker) {
    const struct settings *const settings = checker->settings;
    return is_due(checker, settings->verify) || is_due(checker, settings->audit) ||
           is_due(checker, settings->barrier);
}

/* What every legal point begins with, whatever the effort. */
static void arrive(struct checker *checker, const struct mutator *m) {
    scopes_are_open(m, NEAR_SCOPES, stack_end(checker), &checker->fault);
    checker_stop_at_fault(checker);
    shadow_seal(&checker->shadow);
}

/* What the collector has done since the last call. */
static uint64_t collector_work(struct checker *checker, const struct mutator *m) {
    const neap_stats *const stats = &m->local.stats;
    const uint64_t before = checker->work_counted;
    checker->work_counted = stats->slots_scanned + stats->frames_scanned + stats->log_entries_read +
                            stats->bytes_copied / 8 + 2 * stats->mark_steps;
    return checker->work_counted - before;
}

void checker_before_boundary(struct checker *checker, struct mutator *m,
                             const struct event *event) {
    neap_frame *const frame = m->public.frame;
    const bool returns = event->kind == EVENT_RETURNING;
    if (returns && frame == m->local.fiber->public.frames) {
        fault_set(&checker->fault, FAULT_UNBALANCED_FRAME,
                  "a return has no frame to end: one was ended twice, or was never entered");
    }
    arrive(checker, m);
    young_pay_floor(&m->local);
    if (m->heap->options.step != NEAP_STEP_FRAMES || !young_is_active(&m->local.young)) {
        return;
    }
    if (is_due(checker, checker->settings->zeal_evacuate)) {
        struct feedback eager = tracked(frame)->feedback;
        eager.return_patience = eager.loop_patience = 0;
        eager.standing = FUNCTION_EARNING;
        function_learn(tracked(frame), eager);
        checker->coverage.now[COVERED_BY_ZEAL] = true;
    }
    /* This is no safepoint yet, so it cannot wait for another mutator's collection. */
    if (frame_lane(frame) == frame && m->heap->world.stopper == NULL &&
        verification_is_due(checker)) {
        verify(checker, m, returns ? MOMENT_RETURN : MOMENT_LOOP, event->slots);
    }
    collector_work(checker, m);
}

/* The safepoint takes a slice, since the heap has a pause target. */
static void collect_zealously(struct checker *checker, struct mutator *m, neap_slots handed) {
    const bool full = is_due(checker, checker->settings->zeal_full);
    checker->is_zealous = true;
    if (!full && is_due(checker, checker->settings->zeal_slice)) {
        m->heap->pacer.full_wanted = true;
        poll_request(m);
        safepoint(m, handed);
    } else {
        collect_as(m, full ? NEAP_COLLECT_FULL : NEAP_COLLECT_MINOR, handed,
                   m->heap->collections % 3 != 0);
    }
    checker->is_zealous = false;
    checker_spend(checker, &checker->credit,
                  WORK_PER_CHECK + collector_work(checker, m) +
                      (full ? stable_of(m)->pages.frontier / PAGES_PER_WORK : 0));
}

void checker_at_point(struct checker *checker, struct mutator *m, neap_slots handed) {
    const struct settings *const settings = checker->settings;
    const bool collects =
        is_due(checker, settings->zeal_full) || is_due(checker, settings->zeal_slice) ||
        (is_due(checker, settings->zeal_minor) && young_is_active(&m->local.young));
    const uint64_t evacuated = collector_work(checker, m);
    arrive(checker, m);
    if (verification_is_due(checker) && !checker->is_verified) {
        verify(checker, m, MOMENT_POLL, handed);
    }
    if (collects) {
        collect_zealously(checker, m, handed);
    }
    checker_spend(checker, &checker->credit, settings->zeal_evacuate != 0 ? evacuated : 0);
    struct coverage *const coverage = &checker->coverage;
    coverage->now[COVERED_OR_NOT] = true;
    coverage->now[COVERED_BY_ZEAL] |= collects;
    coverage->now[COVERED_BY_SHADOW] = checker->shadow.is_on;
    for (int kind = 0; kind < COVERINGS; kind++) {
        coverage->points[kind] += coverage->now[kind];
        coverage->now[kind] = false;
    }
    checker->is_verified = false;
    checker->points++;
    checker_earn(checker);
}

/* The collections that the program itself brings about are verified on both sides. */
static void verify_beside_collection(struct checker *checker, struct mutator *m,
                                     neap_slots handed) {
    const struct settings *const settings = checker->settings;
    if ((settings->verify | settings->audit | settings->barrier) != 0 && !checker->is_zealous &&
        checker->credit >= 0) {
        verify(checker, m, MOMENT_POLL, handed);
    }
}

/* Comparing everything names a missing barrier before it has done harm, and before a later store
 * hides it. A minor collection or a slice may be far smaller than the heap, so it is done only as
 * often as allocation pays for. */
void checker_before_collection(struct checker *checker, struct mutator *m, neap_slots handed) {
    checker->is_verified &= checker->is_zealous;
    shadow_open_coroutines(&checker->shadow);
    shadow_seal(&checker->shadow);
    verify_beside_collection(checker, m, handed);
    if (checker->compared_credit >= 0 && !checker->is_verified) {
        checker->compared_credit -= (int64_t)compare_shadow(checker);
    }
    checker->is_verified = false;
    checker->is_collecting = true;
}

void checker_after_collection(struct checker *checker, struct mutator *m, neap_slots handed) {
    checker->is_collecting = false;
    verify_beside_collection(checker, m, handed);
    checker->is_verified = false;
}
