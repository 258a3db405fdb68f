/* Fibers, entering frames out of line, tail calls, and describing a frame. */
#include "gc/runtime/heap.h"

#include <string.h>

static neap_status start_fiber(struct mutator *m, struct fiber *fiber) {
    LOCKED(m);
    const struct id_table *const fibers = &m->heap->spaces.fibers;
    if (fibers->items.count == MAX_FIBERS && fibers->first_free == 0) {
        return fail(m, NEAP_OUT_OF_MEMORY, "out of memory: a heap has at most %d fibers",
                    MAX_FIBERS);
    }
    return fiber_start(&m->heap->spaces, fiber) ? NEAP_OK : fail_no_table(m, "a stack");
}

neap_fiber *neap_fiber_new(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    struct fiber *fiber = neap_payload_new(mutator, &fiber_descriptor, 0, NULL);
    NEAP_ROOTS(mutator, &fiber);
    while (fiber != NULL && start_fiber(m, fiber) != NEAP_OK) {
        if (m->heap->options.step != NEAP_STEP_STABLE || !neap_poll_retry(mutator)) {
            return NULL;
        }
    }
    if (fiber != NULL) {
        neap_external_owned(mutator, fiber_bytes(fiber));
    }
    return (neap_fiber *)fiber;
}

/* For a fiber that has not run since the last collection. */
static __attribute__((noinline)) void resume_afresh(struct local *local, struct fiber *fiber) {
    struct mutator *const m = inner(&local->public);
    fiber_resume(local, fiber);
    if (too_many_fibers_ran(m)) {
        poll_request(m);
    }
}

void neap_fiber_switch(neap_mutator *mutator, neap_fiber *fiber) {
    local_of(mutator)->fiber->public.frame = mutator->frame;
    (((struct fiber *)fiber)->ran ? fiber_resume : resume_afresh)(local_of(mutator),
                                                                  (struct fiber *)fiber);
}

neap_status neap_coroutine_switch(neap_mutator *mutator, neap_object *coroutine) {
    struct mutator *const m = inner(mutator);
    neap_object *const left = m->local.coroutine;
    if (coroutine != NULL && !reference_is_stable(map_of(m), (uintptr_t)coroutine)) {
        return fail(m, NEAP_BAD_ARGUMENT,
                    "a coroutine must be a stable object: give its layout NEAP_LAYOUT_BORN_STABLE");
    }
    m->local.coroutine = coroutine;
    if (m->heap->options.step == NEAP_STEP_STABLE) {
        return NEAP_OK;
    }
    if (NEAP_UNLIKELY(!coroutine_note(&m->local, left))) {
        neap_store_whole_slow(mutator, left);
    }
    /* Until it rises, stores to what the coroutines have made so far need no log. */
    if (frame_lane(mutator->frame)->state & FRAME_ON_FLOOR && !heap_is_shared(m->heap)) {
        m->local.young.floor_is_owed = true;
    } else {
        young_raise_floor(&m->local);
    }
    if (NEAP_UNLIKELY(too_many_fibers_ran(m))) {
        poll_request(m);
    }
    return NEAP_OK;
}

neap_fiber *neap_fiber_current(const neap_mutator *mutator) {
    return &local_of(mutator)->fiber->public;
}

neap_word *neap_fiber_stack(const neap_mutator *mutator, const neap_fiber *fiber) {
    (void)mutator;
    return fiber->stack;
}

static neap_status reserve(struct mutator *m, size_t depth, size_t words) {
    LOCKED(m);
    const struct fiber *const fiber = m->local.fiber;
    const neap_options *const options = &m->heap->options;
    if (depth > options->max_frames) {
        return fail(m, NEAP_STACK_OVERFLOW, "stack overflow: more than %u frames",
                    options->max_frames);
    }
    if (words > options->max_stack_words) {
        return fail(m, NEAP_STACK_OVERFLOW, "stack overflow: more than %u words of locals",
                    options->max_stack_words);
    }
    const size_t before = fiber_bytes(fiber);
    const bool grown = fiber_reserve(&m->local, depth, words, options->max_stack_words);
    if (fiber != &m->local.first_fiber && fiber_bytes(fiber) != before) {
        neap_external_owned(&m->public, fiber_bytes(fiber) - before);
    }
    return grown ? NEAP_OK : fail_no_table(m, "a stack");
}

void neap_frame_raise_floor(neap_mutator *mutator) {
    young_request_floor(local_of(mutator));
}

uint32_t neap_frame_depth(const neap_mutator *mutator) {
    return frame_depth(local_of(mutator), mutator->frame);
}

neap_status neap_stack_reserve(neap_mutator *mutator, size_t words) {
    return words <= mutator->stack_words ? NEAP_OK : reserve(inner(mutator), 0, words);
}

neap_status neap_frame_push_slow(neap_mutator *mutator, neap_function *function, uint32_t bp,
                                 uint32_t local_count) {
    young_settle_floor(local_of(mutator));
    const neap_status status =
        reserve(inner(mutator), neap_frame_depth(mutator) + 1, (size_t)bp + local_count);
    if (status == NEAP_OK) {
        neap_frame_link(mutator, mutator->frame + 1, function, bp, local_count);
    }
    return status;
}

/* Makes room for the locals, which may move the arguments, and fills them in. */
static neap_status set_locals(neap_mutator *mutator, size_t bp, uint32_t local_count,
                              const neap_word *arguments, uint32_t argument_words) {
    if (argument_words > local_count) {
        return fail(inner(mutator), NEAP_BAD_ARGUMENT,
                    "%u words of arguments do not fit in %u locals", argument_words, local_count);
    }
    const size_t index = ((uintptr_t)arguments - (uintptr_t)mutator->stack) / sizeof *arguments;
    const bool on_stack = index < mutator->stack_words;
    const neap_status status = neap_stack_reserve(mutator, bp + local_count);
    if (status != NEAP_OK || local_count == 0) {
        return status;
    }
    neap_word *const locals = mutator->stack + bp;
    if (argument_words != 0) {
        memmove(locals, on_stack ? mutator->stack + index : arguments,
                argument_words * sizeof *locals);
    }
    memset(locals + argument_words, 0, (local_count - argument_words) * sizeof *locals);
    return NEAP_OK;
}

neap_status neap_frame_call(neap_mutator *mutator, neap_function *function, uint32_t local_count,
                            const neap_word *arguments, uint32_t argument_words) {
    const uint32_t bp = mutator->frame->bp + mutator->frame->local_count;
    neap_status status = set_locals(mutator, bp, local_count, arguments, argument_words);
    if (status == NEAP_OK) {
        status = neap_frame_push(mutator, function, bp, local_count);
    }
    if (status == NEAP_OK) {
        mutator->frame->wide_ip = 0;
        mutator->frame->client = 0;
    }
    return status;
}

neap_status neap_frame_tail_call(neap_mutator *mutator, neap_function *function,
                                 uint32_t local_count, const neap_word *arguments,
                                 uint32_t argument_words) {
    const uint32_t bp = frame_base(mutator->frame);
    const neap_status status = set_locals(mutator, bp, local_count, arguments, argument_words);
    if (status != NEAP_OK) {
        return status;
    }
    neap_frame *const frame = mutator->frame;
    frame->function = function;
    frame->wide_ip = 0;
    frame->bp = bp;
    frame->local_count = local_count;
    neap_frame_loop(mutator, NEAP_NO_SLOTS);
    return NEAP_OK;
}

neap_status neap_frame_inspect(neap_mutator *mutator, uint32_t depth, neap_call_frame *described) {
    const struct mutator *const m = inner(mutator);
    const struct young *const young = &m->local.young;
    if (depth > neap_frame_depth(mutator)) {
        return fail(inner(mutator), NEAP_BAD_ARGUMENT, "there is no frame %u: the depth is %u",
                    depth, neap_frame_depth(mutator));
    }
    neap_frame *const frame = m->local.fiber->public.frames + depth;
    bool stale = !young_is_active(young);
    for (const neap_frame *callee = frame + 1; callee <= mutator->frame; callee++) {
        stale |= (callee->state & FRAME_ON_FLOOR) != 0;
    }
    const neap_frame *const lane = stale ? frame : frame_lane(frame);
    struct part part = {.base = stale ? young->floor : young_tops(young)};
    part.current = part.base;
    for (size_t i = young->parts.count; !stale && i-- > 0;) {
        const struct part *const above = &young->parts.items[i];
        if (above->depth == frame_depth(&m->local, lane)) {
            part = *above;
        } else if (above->depth > frame_depth(&m->local, lane)) {
            part.base = above->base;
            part.current = above->base;
        }
    }
    const char *const arena = young->regions[REGION_ARENA].span.base;
    *described = (neap_call_frame){
        .fn_id = frame->function->fn_id,
        .ip = frame_has_locals(frame) ? frame->ip : 0,
        .bp = frame_base(frame),
        .local_count = frame_has_locals(frame) ? frame->local_count : 0,
        .arena_mark =
            stale ? young->floor.region[REGION_ARENA] : (uint32_t)(lane->arena_mark - arena),
        .yard_base = part.base.region[REGION_YARD],
        .yard_mark = part.current.region[REGION_YARD],
        .handoff_mark = part.base.region[REGION_HANDOFF],
        .log_base = part.base.log,
        .log_mark = part.current.log,
        .globals_dirty = part.fresh.outside || part.sealed.outside,
        .yard_dirty = !stale && lane->state & FRAME_YARD_DIRTY,
        .handoff_dirty = !stale && lane->state & FRAME_HANDOFF_DIRTY,
        .thin = lane == frame && function_of(frame)->spec.hint == NEAP_HINT_THIN,
        .parent_thin = lane != frame,
    };
    return NEAP_OK;
}
