/* Returns, back-edges and unwinding: whether to reset, adopt or evacuate, and what that leaves to
 * the caller or to the next iteration. */
#include "gc/runtime/lessons.h"

static bool has_boundaries(const struct mutator *m) {
    return young_is_active(&m->local.young) && m->heap->options.step == NEAP_STEP_FRAMES;
}

static struct part *top_part(const struct mutator *m) {
    return &m->local.young.parts.items[m->local.young.parts.count - 1];
}

static struct marks with_arena_mark(const struct mutator *m, struct marks marks,
                                    const neap_frame *frame) {
    marks.region[REGION_ARENA] =
        (uint32_t)(frame->arena_mark - m->local.young.regions[REGION_ARENA].span.base);
    return marks;
}

static void merge(struct summary *into, const struct summary *from) {
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        into->lowest[kind] = (uint32_t)size_min(into->lowest[kind], from->lowest[kind]);
    }
    into->lowest_stack = (uint32_t)size_min(into->lowest_stack, from->lowest_stack);
    into->outside |= from->outside;
    into->whole_words += from->whole_words;
}

static bool escaped(const struct summary *summary, const struct marks *marks, uint32_t bp) {
    bool below = summary->outside || summary->lowest_stack < bp;
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        below |= summary->lowest[kind] < marks->region[kind];
    }
    return below;
}

static bool owns_any(const struct mutator *m, neap_slots slots, const struct marks *marks) {
    for (size_t i = 0; neap_repr_may_be_ref(slots.repr) && i < slots.count; i++) {
        const uintptr_t target = slot_target(
            &m->heap->layouts, slots.words + i * neap_repr_stride(slots.repr), slots.repr);
        if (young_is_above(&m->local.young, (const void *)(target - NEAP_HEADER_BYTES), marks)) {
            return true;
        }
    }
    return false;
}

/* The entries that a boundary would have to read. */
static size_t entries_above(const struct mutator *m, const struct marks *marks,
                            const struct summary *summary, bool reads_log) {
    return (reads_log ? m->local.young.log.count - marks->log + summary->whole_words : 0) +
           (m->local.young.weak.count - marks->weak);
}

/* Keeps the entries that an evacuation left, unless their holders lie above `owned`. */
static void keep_entries(struct mutator *m, uint32_t first, const struct marks *owned, uint32_t bp,
                         struct summary *summary) {
    struct log *const log = &m->local.young.log;
    uint32_t kept = first;
    for (uint32_t at = first; at < log->count; at++) {
        if (!log_holder_is_above(&m->local, log->entries[at], owned, bp)) {
            log->entries[kept++] = log->entries[at];
            log_note(&m->local, summary, log->entries[at]);
        }
    }
    log->count = kept;
    /* Any thread may come to reach a promoted object, and so what that still holds. */
    if (heap_is_shared(m->heap) && summary->outside) {
        young_request_floor(&m->local);
    }
}

/* Ends the innermost frame, and leaves all that it owns to its caller's lane. */
static void adopt(struct mutator *m) {
    const bool had_part = m->public.frame->state & FRAME_HAS_PART;
    frame_pop(&m->local);
    if (!had_part) {
        return;
    }
    struct part *part = top_part(m);
    neap_frame *const lane = frame_lane(m->public.frame);
    const struct marks base = part->base;
    merge(&part->fresh, &part->sealed);
    if (lane->state & FRAME_HAS_PART) {
        m->local.young.parts.count--;
        merge(&part[-1].fresh, &part->fresh);
    } else {
        *part = (struct part){
            frame_depth(&m->local, lane), base, base, part->fresh, CLEAN_SUMMARY, 0, 0};
        lane->state |= FRAME_HAS_PART;
    }
    if (region_height(&m->local.young, REGION_HANDOFF) > base.region[REGION_HANDOFF]) {
        lane->state |= FRAME_HANDOFF_DIRTY | FRAME_PRUNE;
    }
    if (region_height(&m->local.young, REGION_YARD) > base.region[REGION_YARD]) {
        lane->state |= FRAME_YARD_DIRTY | FRAME_PRUNE;
    }
}

void neap_frame_count_resets(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    mutator->reset_credit += m->credit_withheld;
    m->credit_withheld = 0;
    if (mutator->reset_credit < 0) {
        LOCKED(m);
        const size_t bytes = (size_t)(RESET_CREDIT - mutator->reset_credit);
        m->local.stats.bytes_reset += bytes;
        mutator->reset_credit = RESET_CREDIT;
        heap_count_resets(m, bytes);
    }
    OBSERVE(m, EVENT_CREDIT_SPENT);
}

static void count_reset(struct mutator *m, size_t bytes) {
    m->public.reset_credit -= (intptr_t)bytes;
    if (m->public.reset_credit < 0) {
        neap_frame_count_resets(&m->public);
    }
}

/* What the limit leaves, with what this mutator can take back from the heap. */
static size_t memory_at_hand(const struct mutator *m, const struct usage *usage) {
    const struct young *const young = &m->local.young;
    return size_less(m->heap->memory.limit, m->heap->memory.footprint) +
           (usage->resident - usage->occupied) +
           size_less(young->regions[REGION_ARENA].span.charged, region_extent(young, REGION_ARENA));
}

bool evacuate(struct mutator *m, const struct evacuation *plan, struct evacuated *evacuated) {
    struct young *const young = &m->local.young;
    const bool is_apart =
        OBSERVE(m, EVENT_EVACUATING, .destination = plan->destination) & ANSWER_APART;
    const struct marks tops = young_tops(young);
    const size_t mark = (is_apart ? &tops : &plan->from)->region[plan->destination];
    const struct usage usage = usage_of(m);
    const size_t worst = evacuation_worst_case(young, plan);
    if (usage.young_objects + worst + PROMOTION_SLACK_BYTES / 2 > pacer_room(&usage) ||
        evacuation_most_memory(worst) + PROMOTION_SLACK_BYTES > memory_at_hand(m, &usage) ||
        !evacuation_copy(&m->local, m->heap->cycle.marker, plan, mark, evacuated)) {
        return false;
    }
    const char *const destination = young->regions[plan->destination].span.base + mark;
    OBSERVE(m, EVENT_VACATING,
            .vacated = {VACATED_BY_EVACUATION, plan->from, tops,
                        (uintptr_t)(evacuated->copies - destination)});
    evacuation_finish(&m->local, plan, evacuated);
    return true;
}

/* Returns false, with nothing changed, if there is no room for the worst case. */
static bool try_evacuate(struct mutator *m, const struct evacuation *plan, size_t *copied) {
    LOCKED(m);
    const size_t vacated = young_bytes_above(&m->local.young, &plan->from);
    const size_t stable_before = stable_of(m)->used;
    struct evacuated evacuated;
    if (!evacuate(m, plan, &evacuated)) {
        return false;
    }
    *copied = evacuated.copied;
    const size_t freed = size_less(vacated, *copied);
    if (*copied == 0) {
        count_reset(m, freed);
        return true;
    }
    m->local.stats.evacuations++;
    m->heap->pacer.evacuated += *copied;
    m->local.stats.bytes_evacuated += freed;
    heap_count_resets(m, freed);
    const struct usage usage = usage_of(m);
    if (minor_is_due(m, &usage, 0) ||
        (stable_of(m)->used != stable_before && pacer_full_is_due(&m->heap->pacer, &usage, 0))) {
        poll_request(m);
    }
    heap_steer(m);
    return true;
}

static bool return_by_evacuation(struct mutator *m, const struct evacuation *plan,
                                 struct boundary_report *report) {
    if (part_make(&m->local) == NULL || !try_evacuate(m, plan, &report->copied)) {
        return false;
    }
    report->outcome = BOUNDARY_EVACUATED;
    top_part(m)->fresh = CLEAN_SUMMARY;
    top_part(m)->sealed = CLEAN_SUMMARY;
    adopt(m);
    /* The caller's own slots need no entries, but its lane's may lie lower and do. */
    struct part *const part = top_part(m);
    const struct marks owned = with_arena_mark(m, part->current, m->public.frame);
    keep_entries(m, plan->from.log, &owned, frame_base(m->public.frame), &part->fresh);
    return true;
}

/* What was promoted from a frame that `overflowed` looks like the holder of an escape, so its
 * boundary teaches nothing. */
static void return_from_owner(struct mutator *m, neap_slots results, bool overflowed) {
    struct young *const young = &m->local.young;
    const neap_frame *const frame = m->public.frame;
    struct tracked_function *const function = lesson_owner(m, frame);
    const bool has_part = frame->state & FRAME_HAS_PART;
    struct evacuation plan = {
        .from = with_arena_mark(m, has_part ? top_part(m)->base : young_tops(young), frame),
        .destination = REGION_HANDOFF,
        .bp = frame_base(frame),
        .handed = results,
    };
    struct summary summary = CLEAN_SUMMARY;
    if (has_part) {
        summary = top_part(m)->fresh;
        merge(&summary, &top_part(m)->sealed);
        plan.reads_log = escaped(&summary, &plan.from, plan.bp);
    }
    const size_t vacated = young_bytes_above(young, &plan.from);
    const size_t entries = entries_above(m, &plan.from, &summary, plan.reads_log);
    const bool may_survive = plan.reads_log || owns_any(m, results, &plan.from);
    struct boundary_report report = {.outcome = BOUNDARY_ADOPTED,
                                     .vacated = vacated,
                                     .read = entries,
                                     .stores = has_part ? top_part(m)->young_stores : 0};
    OBSERVE(m, EVENT_DECIDING, .plan = &plan);
    if (!may_survive && entries == 0) {
        OBSERVE(m, EVENT_VACATING, .vacated = {VACATED_BY_RESET, plan.from, young_tops(young), 0});
        young_lower(young, &plan.from);
        young->parts.count -= has_part;
        frame_pop(&m->local);
        report.outcome = BOUNDARY_RESET;
        report.unseen =
            (intptr_t)vacated > m->public.reset_credit + m->credit_withheld ? RESET_CREDIT : 0;
        count_reset(m, vacated);
    } else {
        const bool pays = function != NULL && vacated >= entries * BYTES_PER_ENTRY_READ &&
                          (!may_survive || vacated >= LOAD(function->return_patience));
        if (!pays || (may_survive && !lesson_allows(m, function, &plan, true, &report)) ||
            !return_by_evacuation(m, &plan, &report)) {
            m->local.stats.adoptions++;
            adopt(m);
        }
    }
    if (function != NULL && !overflowed) {
        lesson_learn(m, function, true, report);
    }
}

void neap_frame_return_slow(neap_mutator *mutator, neap_slots results) {
    struct mutator *const m = inner(mutator);
    neap_frame *const frame = mutator->frame;
    OBSERVE(m, EVENT_RETURNING, .slots = results);
    if (frame == m->local.fiber->public.frames) {
        fail(m, NEAP_BAD_ARGUMENT, "a return has no frame to end");
        heap_log(m->heap, NEAP_LOG_WARNING, "%s", m->error.message);
        return;
    }
    for (neap_scope *scope = mutator->scopes; scope != NULL && scope->frame == frame;
         scope = scope->outer) {
        /* It passes to the caller, so as not to hide the caller's own. */
        scope->count = 0;
        scope->frame = frame - 1;
    }
    young_pay_floor(&m->local);
    const bool overflowed = lesson_ends_overflow(m, true);
    const bool was_deep = frame->state & FRAME_DEEP;
    /* A fiber that has just been resumed has often allocated nothing. */
    const bool owns_nothing =
        !(frame->state & (FRAME_HAS_PART | FRAME_ON_TRIAL)) && frame->arena_mark == mutator->top;
    if (!owns_nothing && has_boundaries(m) && frame_lane(frame) == frame) {
        return_from_owner(m, results, overflowed);
        OBSERVE(m, EVENT_DECIDED);
    } else {
        lesson_put_off(m, frame);
        frame_pop(&m->local);
    }
    if (neap_poll_wanted(mutator)) {
        safepoint(m, results);
    } else if (was_deep) {
        LOCKED(m);
        m->local.fiber->public.frame = mutator->frame;
        m->local.fiber->shrunk_from =
            (uint32_t)size_max(m->local.fiber->shrunk_from, m->local.fiber->frame_capacity);
        m->local.handed = results;
        fiber_shrink(m->local.fiber, true);
        m->local.handed = NEAP_NO_SLOTS;
    }
}

static void loop_in_owner(struct mutator *m, struct part *part, neap_slots carried,
                          bool overflowed) {
    struct young *const young = &m->local.young;
    neap_frame *const frame = m->public.frame;
    struct tracked_function *const function = tracked(frame);
    const struct marks base = with_arena_mark(m, part->base, frame);
    const uint32_t sealed_yard = part->current.region[REGION_YARD] - base.region[REGION_YARD];
    const size_t sealed_entries =
        part->current.log - base.log + part->sealed.whole_words + (part->current.weak - base.weak);
    const bool compacts = sealed_yard > 2 * (size_t)part->compacted_yard +
                                            BYTES_PER_ENTRY_READ * sealed_entries +
                                            FIRST_LOOP_PATIENCE;
    struct summary summary = part->fresh;
    if (compacts) {
        merge(&summary, &part->sealed);
    }
    struct evacuation plan = {
        .from = compacts ? base : with_arena_mark(m, part->current, frame),
        .destination = REGION_YARD,
        .yard_mark = part->current.region[REGION_YARD],
        .bp = frame_base(frame),
        .handed = carried,
        .carries_frame = true,
    };
    plan.reads_log = escaped(&summary, &plan.from, plan.bp);
    const size_t vacated = young_bytes_above(young, &plan.from);
    const size_t entries = entries_above(m, &plan.from, &summary, plan.reads_log);
    const uint64_t scanned = m->local.stats.slots_scanned;
    OBSERVE(m, EVENT_DECIDING, .plan = &plan);
    struct boundary_report report = {.outcome = BOUNDARY_ADOPTED,
                                     .vacated = vacated,
                                     .read = entries,
                                     .stores = part->young_stores};
    part->young_stores = 0;
    if (vacated < entries * BYTES_PER_ENTRY_READ ||
        !lesson_allows(m, function, &plan, !overflowed, &report) ||
        !try_evacuate(m, &plan, &report.copied)) {
        m->local.stats.adoptions++;
        lesson_learn(m, function, false, report);
        return;
    }
    report.outcome = BOUNDARY_EVACUATED;
    report.read += m->local.stats.slots_scanned - scanned;
    if (!overflowed) {
        lesson_learn(m, function, false, report);
    }
    part->fresh = CLEAN_SUMMARY;
    if (compacts) {
        part->sealed = CLEAN_SUMMARY;
        part->compacted_yard = region_height(young, REGION_YARD) - base.region[REGION_YARD];
    }
    keep_entries(m, plan.from.log, &base, plan.bp, &part->sealed);
    part->current = young_tops(young);
}

void neap_frame_loop_slow(neap_mutator *mutator, neap_slots carried) {
    struct mutator *const m = inner(mutator);
    neap_frame *const frame = mutator->frame;
    const struct tracked_function *const function = tracked(frame);
    young_pay_floor(&m->local);
    OBSERVE(m, EVENT_LOOPING, .slots = carried);
    const bool overflowed = lesson_ends_overflow(m, false);
    const bool prunes = overflowed || (frame->state & (FRAME_HANDOFF_DIRTY | FRAME_YARD_DIRTY) &&
                                       LOAD(function->loop_patience) <= FIRST_LOOP_PATIENCE);
    frame->state &= ~FRAME_DIRTY;
    if (has_boundaries(m) && !LOAD(frame->function->parent_thin)) {
        if (frame_lane(frame) != frame) {
            /* Feedback has changed its mind since the frame was entered. */
            frame->state &= ~NEAP_FRAME_LANE_BITS;
            frame->arena_mark = mutator->top;
            frame->owner_id = frame->function->fn_id;
        } else if (prunes ||
                   (size_t)(mutator->top - frame->arena_mark) >= LOAD(function->loop_patience)) {
            struct part *const part = part_make(&m->local);
            if (part != NULL) {
                loop_in_owner(m, part, carried, overflowed);
                OBSERVE(m, EVENT_DECIDED);
            }
        }
    }
    if (neap_poll_wanted(mutator)) {
        safepoint(m, carried);
    }
}

neap_checkpoint neap_frame_checkpoint(const neap_mutator *mutator) {
    return (neap_checkpoint){mutator->scopes, neap_frame_depth(mutator), inner(mutator)->holds,
                             inner(mutator)->finalizing};
}

void neap_frame_unwind(neap_mutator *mutator, neap_checkpoint checkpoint, neap_slots error) {
    struct mutator *const m = inner(mutator);
    mutator->scopes = checkpoint.scopes;
    m->finalizing = checkpoint.finalizing;
    m->holds = checkpoint.holds;
    if (neap_frame_depth(mutator) <= checkpoint.depth) {
        return;
    }
    young_settle_floor(&m->local);
    int32_t deep = 0;
    while (neap_frame_depth(mutator) > checkpoint.depth + 1) {
        deep |= mutator->frame->state & FRAME_DEEP;
        adopt(m);
    }
    mutator->frame->state |= deep;
    neap_frame_return_slow(mutator, error);
}
