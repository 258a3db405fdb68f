/* Tells feedback and the pacer what frames have done, and asks what they may do. */
#include "gc/runtime/lessons.h"

enum {
    MOST_FRAMES_SEARCHED = 256,
    FEW_ESCAPES = 64,
    /* In bytes allocated. */
    PAUSE_PER_WASTED_BYTE = 128,
    LONGEST_PAUSE = 32 * MIB,
};

void lesson_learn(struct mutator *m, struct tracked_function *function, bool returned,
                  struct boundary_report report) {
    LOCKED(m);
    report.spared = pacer_copying_spared(&m->heap->pacer, report.vacated);
    const size_t wasted = boundary_waste(report);
    if (wasted != 0) {
        m->heap->pacer.trials_from[returned] =
            bytes_allocated(m) + size_min(PAUSE_PER_WASTED_BYTE * wasted, LONGEST_PAUSE);
    }
    function_learn(function, (returned ? feedback_returned : feedback_looped)(
                                 function->feedback, m->heap->collections, report));
}

bool lesson_allows(struct mutator *m, const struct tracked_function *function,
                   const struct evacuation *plan, bool may_wait, struct boundary_report *report) {
    LOCKED(m);
    const struct pacer *const pacer = &m->heap->pacer;
    const struct feedback *const known = &function->feedback;
    const bool returns = !plan->carries_frame;
    if ((returns ? known->return_is_proven : known->loop_is_proven) ||
        known->return_patience == 0) {
        return true;
    }
    if (may_wait && bytes_allocated(m) < pacer->trials_from[returns]) {
        report->outcome = BOUNDARY_HELD_BACK;
        return false;
    }
    if (!evacuation_is_within(&m->local, plan, pacer_copying_spared(pacer, report->vacated))) {
        report->outcome = BOUNDARY_DECLINED;
        return false;
    }
    return true;
}

struct tracked_function *lesson_owner(const struct mutator *m, const neap_frame *lane) {
    struct tracked_function *owner = tracked(lane);
    if (!(lane->state & FRAME_ON_FLOOR) && lane->owner_id != lane->function->fn_id) {
        LOCKED(m);
        const struct id_table *const functions = &m->heap->functions;
        owner = lane->owner_id < functions->items.count ? id_item(functions, lane->owner_id) : NULL;
    }
    return owner != NULL && !LOAD(owner->function.public.parent_thin) ? owner : NULL;
}

void lesson_charge_stores(struct mutator *m, struct part *part) {
    const neap_frame *const lane = frame_lane(m->public.frame);
    struct tracked_function *const owner = lesson_owner(m, lane);
    if (owner != NULL && !(lane->state & FRAME_ON_FLOOR)) {
        lesson_learn(
            m, owner, true,
            (struct boundary_report){.outcome = BOUNDARY_ADOPTED, .stores = part->young_stores});
    }
    part->young_stores = 0;
}

neap_frame *lesson_find_filler(const struct mutator *m) {
    const struct young *const young = &m->local.young;
    if (m->heap->options.step != NEAP_STEP_FRAMES || young_used(young) < young->budget / 2 ||
        young->log.count > FEW_ESCAPES) {
        return NULL;
    }
    neap_frame *frame = m->public.frame;
    const char *const arena = m->local.young.regions[REGION_ARENA].span.base;
    const char *const middle = arena + (m->public.top - arena) / 2;
    bool is_old = false;
    for (int left = MOST_FRAMES_SEARCHED; left != 0 && frame > m->local.fiber->public.frames;
         left--) {
        is_old |= (frame->state & FRAME_ON_FLOOR) != 0;
        if (!is_old && frame_lane(frame) != frame) {
            frame = frame_lane(frame);
        } else if ((is_old || frame->arena_mark <= middle) && !LOAD(frame->function->parent_thin)) {
            return frame;
        } else {
            frame--;
        }
    }
    return NULL;
}

/* If a back-edge comes soon after the collection, the iterations are short, and only the return
 * counts. */
bool lesson_ends_overflow(struct mutator *m, bool returns) {
    struct overflow *const overflow = &m->local.young.overflow;
    if (!(m->public.frame->state & FRAME_OVERFLOWED) || overflow->young == 0) {
        return false;
    }
    LOCKED(m);
    const struct usage usage = usage_of(m);
    const size_t since = (bytes_allocated(m) - overflow->allocated) / usage.mutators;
    overflow->awaits_return |= since < overflow->young / 16;
    if (overflow->awaits_return && !returns) {
        return false;
    }
    pacer_after_long_frame(&m->heap->pacer, &usage, overflow->young + since);
    m->public.frame->state &= ~FRAME_OVERFLOWED;
    *overflow = (struct overflow){0};
    poll_request(m);
    return true;
}

void lesson_put_off(struct mutator *m, const neap_frame *frame) {
    struct tracked_function *const function =
        frame->state & FRAME_ON_TRIAL ? lesson_owner(m, frame) : NULL;
    if (function != NULL) {
        LOCKED(m);
        function_learn(function, feedback_put_off(function->feedback, m->heap->collections));
    }
}
