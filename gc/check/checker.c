/* Sends a mutator's inline paths out of line, and passes each event to the checks that want it.
 *
 * Each mutator has a checker of its own, which runs under the heap's lock. */
#include "gc/check/checker.h"

#include "gc/check/state.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    ZEAL_SLICE_STEPS = 8,
    LONGEST_WAIT_SECONDS = 2, /* for a mutator to stop */
};

static enum answer notify(struct observer *observer, struct mutator *m, const struct event *event);

struct checker *checker_of(const struct mutator *m) {
    return (struct checker *)observer_find(m, notify);
}

static void steer(const struct checker *checker, struct mutator *m) {
    m->public.limit = NULL;
    supply_publish(&m->local.supply, &m->public, false);
    if (checker->watches_points) {
        STORE(m->public.interrupt, UINTPTR_MAX);
    }
    if (checker->shadow.is_on) {
        m->public.lane_mask = 0;
        m->public.young_base = 0;
        m->public.young_span = UINTPTR_MAX;
    }
}

static bool refuses(struct checker *checker, struct mutator *m,
                    const struct allocation *allocation) {
    const bool was_promised = allocation->bytes <= checker->promised;
    checker->promised = size_less(checker->promised, allocation->bytes);
    if (was_promised || ++checker->allocations != checker->settings->fail) {
        return false;
    }
    const bool may_retry = m->heap->options.step != NEAP_STEP_STABLE;
    if (may_retry) {
        m->refusals.denial = (struct denial){.by = DENIED_BY_SYSTEM};
        fail_no_room(m, (struct request){allocation->layout, allocation->bytes}, "an object");
    }
    fail(m, may_retry ? NEAP_RETRY : NEAP_OUT_OF_MEMORY,
         "allocation %" PRIu64 ", of a '%.120s', was made to fail by the option 'fail'",
         checker->allocations, allocation->layout->spec.name);
    record_note(checker, "injected", m->error.message);
    return true;
}

static enum answer allocating(struct checker *checker, struct mutator *m,
                              const struct allocation *allocation) {
    checker->quarantine.request = size_max(allocation->bytes, checker->promised);
    struct held_value held;
    if (m->heap->options.step == NEAP_STEP_STABLE && checker->watches_points &&
        pending_hold(m, &held, allocation->value)) {
        checker_at_point(checker, m, NEAP_NO_SLOTS);
        pending_release(m, &held);
    } else {
        checker_earn(checker);
    }
    return refuses(checker, m, allocation)
               ? ANSWER_REFUSE
               : quarantine_allocating(&checker->quarantine, allocation, checker->is_tracking);
}

static void allocated(struct checker *checker, const struct allocation *allocation) {
    if (allocation->object == NULL) {
        checker->failed = allocation->layout;
        checker->failed_at = history_trace(&checker->history);
        return;
    }
    shadow_allocated(&checker->shadow, allocation->object);
    if (checker->compared_credit < FIRST_CREDIT) {
        checker->compared_credit += (int64_t)(allocation->bytes / 8 * COMPARING_PER_WORD);
    }
    checker->coverage.objects++;
    if (checker->is_tracking) {
        struct life life = {header_of(allocation->object), allocation->bytes,
                            history_trace(&checker->history), 0, 0};
        if (checker->quarantine.size != 0) {
            quarantine_allocated(&checker->quarantine, &life);
            checker->coverage.quarantined++;
        }
        history_follow(&checker->history, life);
        checker_spend(checker, &checker->tracking_credit, WORK_PER_TRACE);
    }
}

static enum answer growing(struct checker *checker, size_t bytes) {
    if (checker->promised != 0 || ++checker->mappings != checker->settings->fail_map) {
        return ANSWER_NONE;
    }
    record_note(
        checker, "injected",
        say("mapping %" PRIu64 ", of %zu bytes, was refused", checker->mappings, bytes).text);
    return ANSWER_REFUSE;
}

static void vacating(struct checker *checker, const struct mutator *m,
                     const struct vacated *vacated) {
    shadow_vacating(&checker->shadow, vacated);
    checker_stop_at_fault(checker);
    const size_t seen = quarantine_vacating(&checker->quarantine, &checker->history, vacated);
    checker_spend(checker, &checker->tracking_credit, seen != 0 ? WORK_PER_TRACE + seen : 0);
    checker->is_verified &= young_bytes_above(&m->local.young, &vacated->from) == 0;
}

/* Only the mutator that collects is told. */
static void marked(struct checker *checker, const neap_heap *heap) {
    size_t seen = 0;
    EACH_MUTATOR(each, heap) {
        struct checker *const other = checker_of(each);
        if (other != NULL) {
            seen += quarantine_marked(&other->quarantine, &other->history, &checker->fault);
        }
    }
    checker_spend(checker, &checker->credit, checker->is_zealous ? seen : 0);
}

static void held_up(struct checker *checker, const struct event *event) {
    if (checker->watches_points && event->held_up.seconds >= LONGEST_WAIT_SECONDS) {
        fault_set(&checker->fault, FAULT_BLOCKED_MUTATOR,
                  "mutator '%s' has not come to a safepoint for %ld s: it blocks without "
                  "neap_mutator_step_out, or loops without a poll",
                  event->held_up.by->name, event->held_up.seconds);
    }
}

static void check_balance(const struct mutator *m, struct fault *fault) {
    const uint32_t depth = neap_frame_depth(&m->public);
    if (depth != 0 && m->local.fiber == &m->local.first_fiber) {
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
    if (checker->settings->balance != 0 && m == first_mutator(m->heap)) {
        check_balance(m, &checker->fault);
    }
    if (checker->quarantine.size != 0) {
        quarantine_free(&checker->quarantine, &checker->fault);
    }
    checker_stop_at_fault(checker);
    record_end(checker);
    if (checker->listener.notify != NULL) {
        os_stop_listening(&checker->listener);
    }
    shadow_free(&checker->shadow);
    map_free(UNCHARGED, &checker->exempt_words);
    history_free(&checker->history);
    table_free(UNCHARGED, checker, sizeof *checker);
}

static enum answer notify(struct observer *observer, struct mutator *m, const struct event *event) {
    struct checker *const checker = (struct checker *)observer;
    LOCKED(m);
    checker->thread = pthread_self();
    switch (event->kind) {
    case EVENT_STEER:
        steer(checker, m);
        break;
    case EVENT_ALLOCATING:
        return allocating(checker, m, &event->allocation);
    case EVENT_ALLOCATED:
        allocated(checker, &event->allocation);
        break;
    case EVENT_GROWING:
        return growing(checker, event->bytes);
    case EVENT_ROOM_ASKED:
        checker->promised = event->bytes;
        checker->quarantine.request = size_max(checker->quarantine.request, event->bytes);
        checker->failed = NULL;
        break;
    case EVENT_STORED:
        shadow_stored(&checker->shadow, event->slots);
        break;
    case EVENT_STORED_WHOLE:
        shadow_stored_whole(&checker->shadow, event->holder);
        break;
    case EVENT_RETURNING:
    case EVENT_LOOPING:
        checker_before_boundary(checker, m, event);
        break;
    case EVENT_EVACUATING:
        if (checker->quarantine.size != 0) {
            quarantine_evacuating(&checker->quarantine, event->destination, checker->is_tracking);
            return ANSWER_APART;
        }
        break;
    case EVENT_VACATING:
        vacating(checker, m, &event->vacated);
        return ANSWER_APART;
    case EVENT_POLLED:
        quarantine_polled(&checker->quarantine);
        if (!checker->is_zealous) {
            checker_at_point(checker, m, event->slots);
        }
        steer(checker, m);
        break;
    case EVENT_COLLECTING:
        checker_before_collection(checker, m, event->slots);
        break;
    case EVENT_COLLECTED:
        checker_after_collection(checker, m, event->slots);
        break;
    case EVENT_DROPPING:
        shadow_dropping(&checker->shadow);
        break;
    case EVENT_MARKED:
        marked(checker, m->heap);
        break;
    case EVENT_HELD_UP:
        held_up(checker, event);
        break;
    case EVENT_ROOTS_LOST:
        fault_set(&checker->fault, FAULT_MISSING_STACK_MAP, "%s", m->error.message);
        break;
    case EVENT_REFILLED:
    case EVENT_DECIDING:
    case EVENT_DECIDED:
    case EVENT_CREDIT_SPENT:
        break;
    case EVENT_DESTROYING:
        destroying(checker, m);
        return ANSWER_NONE;
    }
    checker_stop_at_fault(checker);
    return ANSWER_NONE;
}

size_t checker_held_pages(const struct mutator *m) {
    size_t pages = 0;
    EACH_MUTATOR(each, m->heap) {
        const struct checker *const checker = checker_of(each);
        pages += checker != NULL ? checker->quarantine.held_pages : 0;
    }
    return pages;
}

/* Every element's word counts as the first element's. */
static uint64_t word_key(const neap_layout *layout, size_t index) {
    if (index >= layout->fixed_words) {
        index = layout->fixed_words + (index - layout->fixed_words) % (layout->stride_bytes / 8);
    }
    return (layout->id + (uint64_t)1) << 32 | index;
}

neap_status neap_audit_exempt(neap_mutator *mutator, const neap_layout *layout, size_t offset) {
    struct mutator *const m = inner(mutator);
    LOCKED(m);
    if (layout == NULL || neap_layout_at(mutator, layout->id) != layout) {
        return fail(m, NEAP_BAD_ARGUMENT, "the layout to exempt a word of is not of this heap");
    }
    if (offset % 8 != 0 || offset / 8 >= (size_t)layout->fixed_words + layout->stride_bytes / 8) {
        return fail(m, NEAP_BAD_ARGUMENT, "no word of layout '%.120s' starts at byte offset %zu",
                    layout->spec.name, offset);
    }
    struct checker *const checker = checker_of(first_mutator(m->heap));
    return checker == NULL ||
                   map_insert(UNCHARGED, &checker->exempt_words, word_key(layout, offset / 8))
               ? NEAP_OK
               : fail_uncharged(m, "a word that is exempt from the audit");
}

bool checker_exempts(const neap_heap *heap, const neap_layout *layout, size_t index) {
    return map_find(&checker_of(first_mutator(heap))->exempt_words, word_key(layout, index)) !=
           NULL;
}

static bool keeps_history(const struct settings *settings) {
    return (settings->verify | settings->barrier | settings->audit | settings->quarantine) != 0;
}

static bool watches_points(const struct settings *settings) {
    return keeps_history(settings) ||
           (settings->zeal_evacuate | settings->zeal_minor | settings->zeal_full |
            settings->zeal_slice | settings->balance) != 0;
}

static bool has_checks(const struct settings *settings) {
    return watches_points(settings) || (settings->fail | settings->fail_map) != 0;
}

/* With no check on, it only says when the heap has ended. It takes charge of `file`. */
static struct checker *add_checker(struct mutator *m, int file) {
    const neap_options *const options = &m->heap->options;
    const struct settings *const settings = &m->heap->settings;
    struct checker *const checker = table_new(UNCHARGED, sizeof *checker);
    if (checker == NULL) {
        close(file);
        return NULL;
    }
    *checker = (struct checker){
        .observer = {.notify = notify,
                     .ignored = has_checks(settings) ? 0 : ~(1U << EVENT_DESTROYING)},
        .settings = settings,
        .m = m,
        .file = file,
        .history.m = m,
        .quarantine = {.m = m, .size = settings->quarantine, .page = (size_t)getpagesize()},
        .shadow = {.m = m,
                   .fault = &checker->fault,
                   .is_on = settings->barrier != 0 && options->step != NEAP_STEP_STABLE &&
                            options->max_mutators == 1},
        .thread = pthread_self(),
        .stack = os_stack_bounds(),
        .watches_points = watches_points(settings),
        .keeps_history = keeps_history(settings),
        .is_tracking = keeps_history(settings),
        .compared_credit = FIRST_CREDIT,
        .credit = FIRST_CREDIT,
        .tracking_credit = FIRST_CREDIT,
    };
    observer_add(m, &checker->observer);
    if (has_checks(settings)) {
        checker->listener.notify = checker_on_trap;
        os_listen(&checker->listener);
    }
    record_start(checker);
    return checker;
}

void checker_attach(struct mutator *m) {
    const struct checker *const first = checker_of(first_mutator(m->heap));
    if (first != NULL) {
        add_checker(m, first->file >= 0 ? fcntl(first->file, F_DUPFD_CLOEXEC, 0) : -1);
    }
}

/* Fills in the options that a check depends on, and says what it cannot do on this heap. */
static void suit_heap(neap_heap *heap, const struct checker *checker) {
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
        record_note(checker, "note", note);
        heap_log(heap, NEAP_LOG_WARNING, "%s", note);
    }
}

neap_status checker_start(struct mutator *m) {
    const struct settings *const settings = &m->heap->settings;
    const struct option_text path = settings->report;
    const int file = path.start != NULL ? option_open(path) : -1;
    if (path.start != NULL && file < 0) {
        return fail(m, NEAP_BAD_OPTION, "option 'report': cannot open '%.*s': %m",
                    (int)size_min(path.length, 300), path.start);
    }
    if (file < 0 && !has_checks(settings)) {
        return NEAP_OK;
    }
    struct checker *const checker = add_checker(m, file);
    if (checker == NULL) {
        return fail_uncharged(m, "the checker");
    }
    record_heap(checker);
    suit_heap(m->heap, checker);
    return NEAP_OK;
}
