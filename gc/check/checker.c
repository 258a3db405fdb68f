/* Sends every inline path out of line, and decides what to do at each legal point: a boundary, a
 * poll or, at step 1, an allocation.
 *
 * Each mutator has a checker of its own, which runs under the heap's lock. Every decision follows
 * from the options and from counts of work, so a run can be repeated. */
#include "gc/check/checker.h"

#include "gc/check/quarantine.h"
#include "gc/check/report.h"
#include "gc/check/snapshot.h"
#include "gc/os/backtrace.h"
#include "gc/os/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* Work is counted in words traced, which take a few nanoseconds each. */
enum {
    FIRST_CREDIT = 50000000,
    BURST_CREDIT = 1000000, /* that tracking waits for, so that it sees whole frames */
    WORK_PER_CHECK = 300,
    WORK_PER_UNIT = 8, /* of the stable space, in a full collection */
    WORK_PER_TRACE = 40,
    WORK_PER_SYSTEM_CALL = 400,
    ZEAL_SLICE_STEPS = 8,
    LONGEST_WAIT_SECONDS = 2, /* for a mutator to stop */
    NEAR_SCOPES = 4,          /* that are checked at every point */
    NEAR_NULL = 64 * KIB,     /* an address below this is a field of a null reference */
};

struct checker {
    struct observer observer;
    struct trap_listener listener;
    const struct settings *settings;
    struct reporter reporter;
    struct history history;
    struct quarantine quarantine;
    struct snapshot snapshot;
    struct stack_bounds stack;
    bool watches_points;
    bool keeps_history;
    bool is_tracking;
    bool is_zealous;  /* the collection under way is zeal's */
    bool is_verified; /* nothing has changed since the heap was verified at this point */
    /* What `effort` still allows to checks that trace, and to following objects. */
    int64_t credit;
    int64_t tracking_credit;
    uint64_t points;
    uint64_t allocations;
    uint64_t mappings;
    uint64_t work_counted;
    size_t promised; /* by neap_poll_room, and so not to be refused */
    /* An allocation that failed, if the program has not asked for room since. */
    const neap_layout *failed;
    trace_id failed_at;
};

static enum answer notify(struct observer *observer, struct mutator *m, const struct event *event);

static struct checker *checker_of(const struct mutator *m) {
    struct observer *observer = m->observers;
    while (observer != NULL && observer->notify != notify) {
        observer = observer->next;
    }
    return (struct checker *)observer;
}

static bool is_due(const struct checker *checker, uint64_t stride) {
    const uint64_t seed = checker->settings->seed;
    const uint64_t point = checker->points + 1;
    return stride != 0 && checker->credit >= 0 &&
           (stride == 1 ||
            (seed != 0 ? bits_mix(bits_mix(seed) + point) >> 16 : point) % stride == 0);
}

static void spend(const struct checker *checker, int64_t *credit, uint64_t work) {
    *credit -= checker->settings->effort != 0 ? (int64_t)work : 0;
}

static void earn(struct checker *checker) {
    const int64_t effort = (int64_t)checker->settings->effort;
    checker->credit += checker->credit < FIRST_CREDIT ? effort : 0;
    checker->tracking_credit += checker->tracking_credit < FIRST_CREDIT ? effort / 4 : 0;
    spend(checker, &checker->tracking_credit,
          WORK_PER_SYSTEM_CALL * checker->quarantine.system_calls);
    checker->quarantine.system_calls = 0;
    checker->is_tracking = checker->keeps_history &&
                           checker->tracking_credit >= (checker->is_tracking ? 0 : BURST_CREDIT);
}

/* The mutator that allocated an object is the one that knows its history. */
static void stop_on(const struct checker *checker, const struct fault *fault) {
    if (fault->kind <= FAULT_NO_MEMORY) {
        return;
    }
    struct reporter reporter = checker->reporter;
    EACH_MUTATOR(each, reporter.m->heap) {
        struct checker *const other = checker_of(each);
        if (other != NULL &&
            (history_grave(&other->history, fault->target) != NULL ||
             history_life(&other->history, (const neap_object *)fault->target) != NULL)) {
            reporter.history = &other->history;
        }
    }
    report_fault(&reporter, fault, 0);
}

static void steer(const struct checker *checker, struct mutator *m) {
    m->public.limit = NULL;
    runs_publish(m, false);
    if (checker->watches_points) {
        STORE(m->public.interrupt, UINTPTR_MAX);
    }
    if (checker->snapshot.is_valid) {
        m->public.lane_mask = 0;
        m->public.young_base = 0;
        m->public.young_span = UINTPTR_MAX;
    }
}

/* The lowest address of the C stack, or null if this is not the stack that the checker knows. */
static const char *stack_end(const struct checker *checker) {
    const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    return here - (uintptr_t)checker->stack.end < checker->stack.bytes ? checker->stack.end : NULL;
}

/* A collection would read and write a logged slot, though its function has returned. */
static void check_logged_locals(const struct checker *checker, const struct mutator *m,
                                struct fault *fault) {
    const uintptr_t end = (uintptr_t)stack_end(checker);
    uintptr_t live = 0;
    for (size_t at = 0; end != 0 && at < m->young.log.count; at++) {
        const uint64_t entry = m->young.log.entries[at];
        const uintptr_t slot = (uintptr_t)entry_address(entry);
        if (entry_kind(entry) == ENTRY_STACK || slot - end >= checker->stack.bytes) {
            continue;
        }
        live = live != 0 ? live : backtrace_caller_stack();
        if (slot < live) {
            fault_set(fault, FAULT_DEAD_SLOT,
                      "the barrier was used on %#" PRIxPTR
                      ", a C local whose function has returned: locals take plain stores, and a "
                      "root scope",
                      slot);
        }
    }
}

static void verify(struct checker *checker, struct mutator *m, enum moment moment,
                   neap_slots handed, bool takes_snapshot) {
    STOPPED(m, handed);
    struct inspection inspection = {.moment = moment,
                                    .handed = handed,
                                    .held_pages = checker_held_pages(m),
                                    .audits = is_due(checker, checker->settings->audit)};
    check_logged_locals(checker, m, &inspection.fault);
    snapshot_begin(&checker->snapshot, m, &inspection, takes_snapshot);
    checker->is_verified = inspect(m, &inspection);
    stop_on(checker, &inspection.fault);
    checker->snapshot.renews &= checker->is_verified;
    spend(checker, &checker->credit,
          WORK_PER_CHECK + inspection.work + snapshot_end(&checker->snapshot));
    mutator_steer(m);
}

static bool verification_is_due(const struct checker *checker) {
    const struct settings *const settings = checker->settings;
    return is_due(checker, settings->verify) || is_due(checker, settings->audit) ||
           is_due(checker, settings->barrier);
}

static void check_scopes(const struct checker *checker, const struct mutator *m) {
    struct fault fault;
    fault.kind = FAULT_NONE;
    if (!scopes_are_open(m, NEAR_SCOPES, stack_end(checker), &fault)) {
        fault.holder = NULL;
        fault.target = 0;
        stop_on(checker, &fault);
    }
}

/* What the collector has done since the last call. */
static uint64_t collector_work(struct checker *checker, const struct mutator *m) {
    const neap_stats *const stats = &m->stats;
    const uint64_t before = checker->work_counted;
    checker->work_counted = stats->slots_scanned + stats->frames_scanned + stats->log_entries_read +
                            stats->bytes_copied / 8 + 2 * stats->mark_steps;
    return checker->work_counted - before;
}

static void before_boundary(struct checker *checker, struct mutator *m, const struct event *event) {
    neap_frame *const frame = m->public.frame;
    const bool returns = event->kind == EVENT_RETURNING;
    if (returns && frame == m->fiber->public.frames) {
        struct fault fault = {0};
        fault_set(&fault, FAULT_UNBALANCED_FRAME,
                  "a return has no frame to end: one was ended twice, or was never entered");
        stop_on(checker, &fault);
    }
    check_scopes(checker, m);
    young_settle_floor(m);
    if (m->heap->options.step != NEAP_STEP_FRAMES || !m->young.active) {
        return;
    }
    if (is_due(checker, checker->settings->zeal_evacuate)) {
        feedback_force(function_of(frame));
    }
    /* This is no safepoint yet, so it cannot wait for another mutator's collection. */
    if (frame_lane(frame) == frame && m->heap->world.stopper == NULL &&
        (checker->snapshot.is_valid || verification_is_due(checker))) {
        verify(checker, m, returns ? MOMENT_RETURN : MOMENT_LOOP, event->slots, false);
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
        collect(m, full ? NEAP_COLLECT_FULL : NEAP_COLLECT_MINOR, handed);
    }
    checker->is_zealous = false;
    spend(checker, &checker->credit,
          WORK_PER_CHECK + collector_work(checker, m) +
              (full ? WORK_PER_UNIT * m->heap->stable.frontier : 0));
}

static void at_point(struct checker *checker, struct mutator *m, neap_slots handed) {
    const struct settings *const settings = checker->settings;
    const bool collects = is_due(checker, settings->zeal_full) ||
                          is_due(checker, settings->zeal_slice) ||
                          (is_due(checker, settings->zeal_minor) && m->young.active);
    const bool watches = is_due(checker, settings->barrier) &&
                         m->heap->options.step != NEAP_STEP_STABLE && !m->heap->world.shared;
    const uint64_t evacuated = collector_work(checker, m);
    check_scopes(checker, m);
    if (verification_is_due(checker) && (!checker->is_verified || (watches && !collects))) {
        verify(checker, m, MOMENT_POLL, handed, watches && !collects);
    }
    if (collects) {
        collect_zealously(checker, m, handed);
        if (watches) {
            verify(checker, m, MOMENT_POLL, handed, true);
        }
    }
    spend(checker, &checker->credit, settings->zeal_evacuate != 0 ? evacuated : 0);
    checker->is_verified = false;
    checker->points++;
    earn(checker);
}

/* The collections that the program itself brings about are verified on both sides. */
static void around_collection(struct checker *checker, struct mutator *m, neap_slots handed) {
    const struct settings *const settings = checker->settings;
    const bool verifies = (settings->verify | settings->audit | settings->barrier) != 0 &&
                          !checker->is_zealous && checker->credit >= 0;
    if (verifies || checker->snapshot.is_valid) {
        verify(checker, m, MOMENT_POLL, handed, false);
    }
    checker->is_verified = false;
}

static bool refuses(struct checker *checker, struct mutator *m,
                    const struct allocation *allocation) {
    const bool was_promised = allocation->bytes <= checker->promised;
    checker->promised = size_less(checker->promised, allocation->bytes);
    if (was_promised || ++checker->allocations != checker->settings->fail) {
        return false;
    }
    const bool may_retry = m->heap->options.step != NEAP_STEP_STABLE;
    m->wanted_object = may_retry ? allocation->bytes : 0;
    fail(m, may_retry ? NEAP_RETRY : NEAP_OUT_OF_MEMORY,
         "allocation %" PRIu64 ", of a '%.120s', was made to fail by the option 'fail'",
         checker->allocations, allocation->layout->spec.name);
    report_note(&checker->reporter, "injected: %s", m->error.message);
    return true;
}

static enum answer allocating(struct checker *checker, struct mutator *m,
                              const struct allocation *allocation) {
    checker->quarantine.request = size_max(allocation->bytes, checker->promised);
    if (m->heap->options.step == NEAP_STEP_STABLE && checker->watches_points &&
        pending_hold(m, allocation->value)) {
        at_point(checker, m, NEAP_NO_SLOTS);
        pending_release(m);
    } else {
        earn(checker);
    }
    if (refuses(checker, m, allocation)) {
        return ANSWER_REFUSE;
    }
    return checker->quarantine.size != 0
               ? quarantine_allocating(&checker->quarantine, allocation, checker->is_tracking)
               : ANSWER_NONE;
}

static void allocated(struct checker *checker, const struct mutator *m,
                      const struct allocation *allocation) {
    if (allocation->object == NULL) {
        checker->failed = allocation->layout;
        checker->failed_at = history_trace(&checker->history);
    } else if (checker->is_tracking) {
        const struct life life = {header_of(allocation->object), allocation->bytes,
                                  history_trace(&checker->history), 0};
        history_follow(&checker->history, m, life);
        quarantine_allocated(&checker->quarantine, &life);
        spend(checker, &checker->tracking_credit, WORK_PER_TRACE);
    }
}

static enum answer growing(struct checker *checker, size_t bytes) {
    if (checker->promised != 0 || ++checker->mappings != checker->settings->fail_map) {
        return ANSWER_NONE;
    }
    report_note(&checker->reporter, "injected: mapping %" PRIu64 ", of %zu bytes, was refused",
                checker->mappings, bytes);
    return ANSWER_REFUSE;
}

static void forget(void *context, const struct life *life) {
    (void)context;
    (void)life;
}

static void vacating(struct checker *checker, const struct mutator *m,
                     const struct vacated *vacated) {
    const size_t seen = checker->quarantine.size != 0
                            ? quarantine_vacating(&checker->quarantine, &checker->history, vacated)
                            : history_vacate(&checker->history, m, vacated, forget, NULL);
    spend(checker, &checker->tracking_credit, seen != 0 ? WORK_PER_TRACE + seen : 0);
    checker->is_verified &= young_bytes_above(&m->young, &vacated->from) == 0;
}

/* Only the mutator that collects is told. */
static void marked(struct checker *checker, const neap_heap *heap) {
    struct fault fault = {0};
    size_t seen = 0;
    EACH_MUTATOR(each, heap) {
        struct checker *const other = checker_of(each);
        if (other != NULL) {
            seen += other->quarantine.size != 0
                        ? quarantine_marked(&other->quarantine, &other->history, &fault)
                        : history_sweep(&other->history, each, forget, NULL);
        }
    }
    stop_on(checker, &fault);
    spend(checker, &checker->credit, checker->is_zealous ? seen : 0);
}

static void held_up(const struct checker *checker, const struct event *event) {
    struct fault fault = {0};
    if (checker->watches_points && event->held_up.seconds >= LONGEST_WAIT_SECONDS) {
        fault_set(&fault, FAULT_BLOCKED_MUTATOR,
                  "mutator '%s' has not come to a safepoint for %ld s: it blocks without "
                  "neap_mutator_step_out, or loops without a poll",
                  event->held_up.by->name, event->held_up.seconds);
    }
    stop_on(checker, &fault);
}

static void check_balance(const struct mutator *m, struct fault *fault) {
    const uint32_t depth = neap_frame_depth(&m->public);
    if (depth != 0 && m->fiber == &m->first_fiber) {
        fault_set(fault, FAULT_UNBALANCED_FRAME,
                  "the heap is being destroyed with %u frame%s open, the innermost of '%.80s': "
                  "some path entered a frame and did not end it",
                  depth, depth == 1 ? "" : "s", function_of(m->public.frame)->spec.name);
    }
    if (m->public.scopes != NULL) {
        fault_set(fault, FAULT_UNBALANCED_SCOPE,
                  "the heap is being destroyed with a root scope open: one was never closed, or "
                  "will write to the freed mutator when its block ends");
    }
}

static void destroying(struct checker *checker, const struct mutator *m) {
    struct fault fault = {0};
    if (checker->settings->balance != 0 && m == m->heap->first) {
        check_balance(m, &fault);
    }
    if (checker->quarantine.size != 0) {
        quarantine_free(&checker->quarantine, &fault);
    }
    stop_on(checker, &fault);
    report_note(&checker->reporter,
                "end points=%" PRIu64 " allocations=%" PRIu64 " mappings=%" PRIu64, checker->points,
                checker->allocations, checker->mappings);
    os_stop_listening(&checker->listener);
    if (checker->reporter.file >= 0) {
        close(checker->reporter.file);
    }
    snapshot_drop(&checker->snapshot);
    history_free(&checker->history);
    table_free(UNCHARGED, checker, sizeof *checker);
}

static enum answer notify(struct observer *observer, struct mutator *m, const struct event *event) {
    struct checker *const checker = (struct checker *)observer;
    LOCKED(m);
    switch (event->kind) {
    case EVENT_STEER:
        steer(checker, m);
        break;
    case EVENT_ALLOCATING:
        return allocating(checker, m, &event->allocation);
    case EVENT_ALLOCATED:
        allocated(checker, m, &event->allocation);
        break;
    case EVENT_GROWING:
        return growing(checker, event->bytes);
    case EVENT_ROOM_ASKED:
        checker->promised = event->bytes;
        checker->quarantine.request = size_max(checker->quarantine.request, event->bytes);
        checker->failed = NULL;
        break;
    case EVENT_STORED:
        snapshot_stored(&checker->snapshot, event->slots);
        break;
    case EVENT_STORED_WHOLE:
        snapshot_stored_whole(&checker->snapshot, event->holder);
        break;
    case EVENT_RETURNING:
    case EVENT_LOOPING:
        before_boundary(checker, m, event);
        break;
    case EVENT_EVACUATING:
        if (checker->quarantine.size != 0) {
            quarantine_evacuating(&checker->quarantine, event->destination, checker->is_tracking);
            return ANSWER_APART;
        }
        break;
    case EVENT_VACATING:
        vacating(checker, m, &event->vacated);
        break;
    case EVENT_POLLED:
        quarantine_polled(&checker->quarantine);
        if (!checker->is_zealous) {
            at_point(checker, m, event->slots);
        }
        steer(checker, m);
        break;
    case EVENT_COLLECTING:
    case EVENT_COLLECTED:
        around_collection(checker, m, event->slots);
        break;
    case EVENT_MARKED:
        marked(checker, m->heap);
        break;
    case EVENT_HELD_UP:
        held_up(checker, event);
        break;
    case EVENT_DESTROYING:
        destroying(checker, m);
        break;
    }
    return ANSWER_NONE;
}

/* The word of this heap whose poison the program has tried to follow, or zero. */
static uintptr_t followed_poison(const struct space *space, const struct trap *trap) {
    uintptr_t source = poison_source(trap->address);
    for (size_t i = 0; i < trap->register_count && !space_holds(space, (void *)source); i++) {
        source = poison_source(trap->registers[i]);
    }
    return space_holds(space, (void *)source) ? source : 0;
}

static void on_trap(struct trap_listener *listener, const struct trap *trap) {
    struct checker *const checker =
        (struct checker *)((char *)listener - offsetof(struct checker, listener));
    const struct space *const space = &checker->reporter.m->heap->space;
    struct fault fault = {.target = followed_poison(space, trap)};
    checker->reporter.trap_entry = trap->entry;
    if (space_holds(space, (void *)trap->address)) {
        fault.target = trap->address;
        fault_set(&fault, FAULT_STALE_USE, "the program is using");
    } else if (fault.target != 0) {
        fault_set(&fault, FAULT_STALE_USE, "the program is following what it read from");
    } else if (checker->failed != NULL && trap->address + NEAP_HEADER_BYTES < NEAR_NULL &&
               trap->register_count == 0) {
        fault_set(&fault, FAULT_IGNORED_FAILURE,
                  "the program is using a null pointer, after an allocation of a '%.80s' failed: "
                  "its result was not checked",
                  checker->failed->spec.name);
        report_fault(&checker->reporter, &fault, checker->failed_at);
    }
    stop_on(checker, &fault);
}

size_t checker_held_pages(const struct mutator *m) {
    size_t pages = 0;
    EACH_MUTATOR(each, m->heap) {
        const struct checker *const checker = checker_of(each);
        pages += checker != NULL ? checker->quarantine.held_pages : 0;
    }
    return pages;
}

static bool add_checker(struct mutator *m, int file, bool keeps_history, bool watches_points) {
    const struct settings *const settings = &m->heap->settings;
    struct checker *const checker = table_new(UNCHARGED, sizeof *checker);
    if (checker == NULL) {
        return false;
    }
    *checker = (struct checker){
        .observer.notify = notify,
        .listener.notify = on_trap,
        .settings = settings,
        .reporter = {.m = m, .history = &checker->history, .file = file},
        .history.frames = settings->backtrace,
        .quarantine = {.m = m, .size = settings->quarantine},
        .stack = os_stack_bounds(),
        .watches_points = watches_points,
        .keeps_history = keeps_history,
        .is_tracking = keeps_history,
        .credit = FIRST_CREDIT,
        .tracking_credit = FIRST_CREDIT,
    };
    observer_add(m, &checker->observer);
    os_listen(&checker->listener);
    return true;
}

void checker_attach(struct mutator *m) {
    const struct checker *const first = checker_of(m->heap->first);
    if (first == NULL) {
        return;
    }
    const int file =
        first->reporter.file >= 0 ? fcntl(first->reporter.file, F_DUPFD_CLOEXEC, 0) : -1;
    if (!add_checker(m, file, first->keeps_history, first->watches_points) && file >= 0) {
        close(file);
    }
}

/* Fills in the options that a check depends on, and says what it cannot do on this heap. */
static void suit_heap(neap_heap *heap, const struct reporter *reporter) {
    neap_options *const options = &heap->options;
    struct settings *const settings = &heap->settings;
    /* The young budget is how far a region's ring goes before it turns. */
    if (options->young_budget == 0 && options->step != NEAP_STEP_STABLE) {
        options->young_budget = settings->quarantine / 2;
    }
    if (settings->zeal_slice != 0) {
        options->pause_microseconds = (uint32_t)size_max(options->pause_microseconds, 1);
        settings->slice = settings->slice != 0 ? settings->slice : ZEAL_SLICE_STEPS;
    }
    if (settings->barrier != 0 && options->max_mutators > 1) {
        static const char note[] =
            "on a shared heap, the option 'barrier' does no more than 'verify'";
        report_note(reporter, "note: %s", note);
        heap_log(heap, NEAP_LOG_WARNING, "%s", note);
    }
}

neap_status checker_start(struct mutator *m) {
    const struct settings *const settings = &m->heap->settings;
    const struct option_text path = settings->report;
    const struct reporter reporter = {.file = path.start != NULL ? option_open(path) : -1};
    if (path.start != NULL && reporter.file < 0) {
        return fail(m, NEAP_BAD_OPTION, "option 'report': cannot open '%.*s': %m",
                    (int)size_min(path.length, 300), path.start);
    }
    report_note(&reporter, "heap step=%d", m->heap->options.step);
    suit_heap(m->heap, &reporter);
    const bool keeps_history =
        (settings->verify | settings->barrier | settings->audit | settings->quarantine) != 0;
    const bool watches_points =
        keeps_history || (settings->zeal_evacuate | settings->zeal_minor | settings->zeal_full |
                          settings->zeal_slice | settings->balance) != 0;
    const bool checks = watches_points || (settings->fail | settings->fail_map) != 0;
    if (checks && add_checker(m, reporter.file, keeps_history, watches_points)) {
        return NEAP_OK;
    }
    if (reporter.file >= 0) {
        close(reporter.file);
    }
    return checks ? fail_no_table(m, "the checker") : NEAP_OK;
}
