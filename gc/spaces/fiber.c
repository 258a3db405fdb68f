/* Fibers: their two stacks, which grow and shrink, switching, and finding the locals of frames. */
#include "gc/layout/tracer.h"
#include "gc/spaces/local.h"

#include <string.h>

enum {
    FIRST_FRAMES = 4,
    SMALL_STACK_BYTES = FIRST_FRAMES * sizeof(neap_frame),
    FIRST_STACK_WORDS = 16,
    /* Stacks are shrunk only if larger than this, and by a return only if much larger. */
    KEPT_STACK_BYTES = 64 * KIB,
    DEEP_STACK_BYTES = 4 * MIB,
};

static void trace_fiber(neap_object *object, neap_tracer *tracer) {
    struct fiber *const fiber = object;
    if (fiber->public.frames == NULL || tracer->skips_stacks) {
        return;
    }
    if (tracer->class->stack != NULL) {
        tracer->class->stack(tracer, &fiber->public);
    } else {
        fiber_trace(fiber, 0, fiber_depth(fiber) + 1, tracer);
    }
}

/* A scope knows its frame by address, which no other frame may come to have. */
static void move_scopes(struct local *local, uintptr_t old, size_t old_bytes,
                        const neap_frame *frames, size_t capacity) {
    for (neap_scope *scope = local->public.scopes; scope != NULL; scope = scope->outer) {
        const size_t offset = (uintptr_t)scope->frame - old;
        if (offset < old_bytes) {
            const size_t depth = offset / sizeof(neap_frame);
            scope->frame = depth < capacity ? frames + depth : NULL;
        }
    }
}

static void drop_fiber(neap_object *object) {
    fiber_release(object);
}

static size_t owned_by_fiber(const neap_object *object) {
    return fiber_bytes(object);
}

static const neap_field fiber_fields[] = {NEAP_REF_FIELD(neap_fiber, owner), NEAP_END_FIELDS};

const neap_descriptor fiber_descriptor = {
    .name = "Fiber",
    .size = sizeof(struct fiber),
    .align = _Alignof(struct fiber),
    .fields = fiber_fields,
    .flags = NEAP_LAYOUT_OPAQUE,
    .operations = {.trace = trace_fiber, .drop = drop_fiber, .owned_bytes = owned_by_fiber},
};

/* As table_resize. Most stacks stay small, and a pool gives those back better than malloc does. */
static void *resize_block(struct spaces *spaces, void *block, size_t old_bytes, size_t new_bytes) {
    struct allocator *const tables = spaces_tables(spaces);
    if (old_bytes > SMALL_STACK_BYTES) {
        return table_resize(tables, block, old_bytes, new_bytes);
    }
    void *const resized = new_bytes == 0 ? NULL
                          : new_bytes <= SMALL_STACK_BYTES
                              ? pool_take(tables, &spaces->small_stacks, SMALL_STACK_BYTES)
                              : table_resize(tables, NULL, 0, new_bytes);
    if (block != NULL && resized != NULL) {
        memcpy(resized, block, old_bytes);
    }
    if (block != NULL && (resized != NULL || new_bytes == 0)) {
        pool_give(&spaces->small_stacks, block);
    }
    return resized;
}

bool fiber_start(struct spaces *spaces, struct fiber *fiber) {
    struct allocator *const tables = spaces_tables(spaces);
    neap_frame *const frames = resize_block(spaces, NULL, 0, SMALL_STACK_BYTES);
    if (frames == NULL || !id_take(tables, &spaces->fibers, fiber, &fiber->id)) {
        resize_block(spaces, frames, SMALL_STACK_BYTES, 0);
        return false;
    }
    *frames = (neap_frame){.function = spaces->base_function};
    fiber->spaces = spaces;
    fiber->public.frames = frames;
    fiber->public.frame = frames;
    fiber->frame_capacity = FIRST_FRAMES;
    return true;
}

void fiber_release(struct fiber *fiber) {
    if (fiber->public.frames != NULL) {
        EACH_LOCAL(each, fiber->spaces) {
            move_scopes(each, (uintptr_t)fiber->public.frames,
                        fiber->frame_capacity * sizeof(neap_frame), NULL, 0);
        }
        resize_block(fiber->spaces, fiber->public.frames,
                     fiber->frame_capacity * sizeof(neap_frame), 0);
        resize_block(fiber->spaces, fiber->public.stack, fiber->stack_words * sizeof(neap_word), 0);
        id_give(&fiber->spaces->fibers, fiber->id);
    }
}

void fiber_steer(struct local *local) {
    const struct fiber *const fiber = local->fiber;
    local->public.frame_limit =
        fiber->public.frames +
        size_min(fiber->frame_capacity, local->spaces->max_frames + (size_t)1);
    if (local->young.floor_requested) {
        local->public.frame_limit = NULL;
    }
    local->public.stack = fiber->public.stack;
    local->public.stack_words = fiber->stack_words;
}

void fiber_resume(struct local *local, struct fiber *fiber) {
    local->fiber = fiber;
    local->public.frame = fiber->public.frame;
    local_take_floor(local);
    fiber_steer(local);
    if (!fiber->ran) {
        fiber->ran = true;
        fiber->next_ran = local->ran;
        fiber->watermark = frame_depth(local, fiber->public.frame);
        local->ran = fiber;
        local->ran_count++;
    }
}

/* A fiber that has moved between mutators is in the list of the first that ran it. */
void fibers_settle(const struct spaces *spaces) {
    EACH_AWAKE(each, spaces) {
        for (; each->ran != NULL; each->ran = each->ran->next_ran) {
            each->ran->ran = false;
        }
        coroutines_forget(each);
        each->ran_count = 0;
    }
    EACH_AWAKE(each, spaces) {
        fiber_resume(each, each->fiber);
    }
}

static bool resize_frames(struct fiber *fiber, size_t capacity) {
    const uintptr_t old = (uintptr_t)fiber->public.frames;
    const size_t old_bytes = fiber->frame_capacity * sizeof(neap_frame);
    const size_t depth = fiber_depth(fiber);
    neap_frame *const frames =
        resize_block(fiber->spaces, fiber->public.frames, old_bytes, capacity * sizeof(neap_frame));
    if (frames == NULL) {
        return false;
    }
    EACH_LOCAL(each, fiber->spaces) {
        if (local_is_in_reach(each)) {
            move_scopes(each, old, old_bytes, frames, capacity);
            each->public.frame = each->fiber == fiber ? frames + depth : each->public.frame;
        }
    }
    fiber->public.frames = frames;
    fiber->public.frame = frames + depth;
    fiber->frame_capacity = (uint32_t)capacity;

    return true;
}

static bool resize_stack(struct fiber *fiber, size_t words) {
    neap_word *const stack =
        resize_block(fiber->spaces, fiber->public.stack, fiber->stack_words * sizeof *stack,
                     words * sizeof *stack);
    if (stack == NULL) {
        return false;
    }
    if (words > fiber->stack_words) {
        memset(stack + fiber->stack_words, 0, (words - fiber->stack_words) * sizeof *stack);
    }
    fiber->public.stack = stack;
    fiber->stack_words = (uint32_t)words;
    return true;
}

bool fiber_reserve(struct local *local, size_t depth, size_t words, size_t most) {
    struct fiber *const fiber = local->fiber;
    const size_t before = fiber_bytes(fiber);
    fiber->public.frame = local->public.frame;
    const size_t frames =
        size_min(2 * (size_t)fiber->frame_capacity, local->spaces->max_frames + (size_t)1);
    const size_t stack =
        size_max(size_max(2 * (size_t)fiber->stack_words, words), FIRST_STACK_WORDS);
    const bool grown = (depth < fiber->frame_capacity || resize_frames(fiber, frames)) &&
                       (words <= fiber->stack_words || resize_stack(fiber, size_min(stack, most)));
    fiber_steer(local);
    /* A program that goes as deep a second time keeps its stacks until a full collection. */
    if (fiber_bytes(fiber) > size_max(before, DEEP_STACK_BYTES) &&
        fiber->frame_capacity > fiber->shrunk_from) {
        fiber->public.frames[fiber_depth(fiber) / 64 + 1].state |= FRAME_DEEP;
    }
    return grown;
}

void fiber_shrink(struct fiber *fiber, bool handed_may_move) {
    const neap_frame *const top = fiber->public.frame;
    if (fiber_bytes(fiber) <= KEPT_STACK_BYTES ||
        (fiber->frame_capacity / 4 <= fiber_depth(fiber) &&
         fiber->stack_words / 4 <= top->bp + top->local_count)) {
        return;
    }
    const size_t frames = fiber_depth(fiber) + (size_t)1;
    size_t words = 0;
    bool holds_handed = false;
    for (size_t i = 0; i < frames; i++) {
        words = size_max(words,
                         (size_t)fiber->public.frames[i].bp + fiber->public.frames[i].local_count);
    }
    EACH_LOCAL(each, fiber->spaces) {
        const neap_slots handed = each->handed;
        const size_t index =
            ((uintptr_t)handed.words - (uintptr_t)fiber->public.stack) / sizeof(neap_word);
        if (index < fiber->stack_words) {
            words = size_max(words, index + handed.count * neap_repr_stride(handed.repr));
            holds_handed = true;
        }
    }
    const size_t spare_frames = KEPT_STACK_BYTES / 4 / sizeof(neap_frame);
    const size_t spare_words = KEPT_STACK_BYTES / 4 / sizeof(neap_word);
    if (fiber->frame_capacity > 4 * (frames + spare_frames)) {
        resize_frames(fiber, 2 * frames + spare_frames);
    }
    /* A safepoint may go on to read what it was handed, where that lies now. */
    if (fiber->stack_words > 4 * (words + spare_words) && (handed_may_move || !holds_handed)) {
        resize_stack(fiber, 2 * words + spare_words);
    }
    EACH_LOCAL(each, fiber->spaces) {
        if (local_is_in_reach(each)) {
            fiber_steer(each);
        }
    }
}

bool fibers_shrink(struct spaces *spaces, struct renumbering *renumbering, size_t count) {
    struct id_table *const fibers = &spaces->fibers;
    fibers->first_free = 0;
    for (; renumbering->next < fibers->items.count; renumbering->next++) {
        if (count-- == 0) {
            return false;
        }
        struct fiber *const fiber = id_item(fibers, renumbering->next);
        fibers->items.items[renumbering->next] = ID_UNUSED;
        if (fiber != NULL) {
            fiber_shrink(fiber, false);
            fiber->id = renumbering->kept;
            fibers->items.items[renumbering->kept++] = (uintptr_t)fiber;
        }
    }
    fibers->items.count = renumbering->next = renumbering->kept;
    VECTOR_SHRINK(spaces_tables(spaces), fibers->items);
    return pool_shrink(spaces_tables(spaces), &spaces->small_stacks, SMALL_STACK_BYTES, count);
}

static void trace_live_locals(const neap_frame *frame, neap_word *locals, uint32_t count,
                              neap_tracer *tracer) {
    const neap_function_spec *const spec = &function_of(frame)->spec;
    uint64_t live[NEAP_MAX_LIVENESS_WORDS / 64];
    const size_t mapped = size_min(frame->local_count, NEAP_MAX_LIVENESS_WORDS);
    memset(live, 0, round_up(mapped, 64) / 8);
    spec->liveness(frame, live);
    for (uint32_t i = 0; i < count; i++) {
        const neap_repr repr = layout_repr_at(spec->locals, i);
        if (neap_repr_may_be_ref(repr) && i + neap_repr_stride(repr) <= count &&
            (i >= mapped || bits_test(live, i))) {
            neap_trace_slots(tracer, neap_slots_of(locals + i, 1, repr));
        }
    }
}

void fiber_trace(struct fiber *fiber, uint32_t first, uint32_t end, neap_tracer *tracer) {
    tracer->frames += size_less(end, first);
    for (uint32_t depth = end; depth-- > first;) {
        const neap_frame *const frame = &fiber->public.frames[depth];
        if (!frame_has_locals(frame)) {
            continue;
        }
        const neap_function_spec *const spec = &function_of(frame)->spec;
        neap_word *const locals =
            fiber->public.stack != NULL ? fiber->public.stack + frame->bp : NULL;
        const bool meets_callee = frame < fiber->public.frame && frame_has_locals(frame + 1);
        const uint32_t window =
            meets_callee ? (uint32_t)size_less(frame[1].bp, frame->bp) : frame->local_count;
        const uint32_t count = (uint32_t)size_min(frame->local_count, window);
        if (spec->trace != NULL) {
            spec->trace(frame, locals, window, tracer);
        } else if (spec->liveness != NULL) {
            trace_live_locals(frame, locals, count, tracer);
        } else {
            trace_words(tracer, spec->locals, locals, count);
        }
    }
}

void fibers_trace_ran(const struct spaces *spaces, neap_tracer *tracer) {
    EACH_AWAKE(each, spaces) {
        for (struct fiber *fiber = each->ran; fiber != NULL; fiber = fiber->next_ran) {
            fiber_trace(fiber, fiber->watermark, fiber_depth(fiber) + 1, tracer);
        }
        coroutines_trace_ran(each, tracer);
    }
}
