/* Fibers, their stacks, and the functions that their frames run. */
#ifndef GC_FRAMES_FIBER_H
#define GC_FRAMES_FIBER_H

#include "gc/util/containers.h"

#include <neap/fiber.h>
#include <neap/frame.h>
#include <neap/payload.h>

struct mutator;

struct fiber {
    neap_fiber public;
    neap_heap *heap;
    struct fiber *next_ran;
    uint32_t frame_capacity;
    uint32_t stack_words;
    uint32_t watermark; /* the lowest frame that has run since the last minor collection */
    uint32_t id;
    uint32_t shrunk_from; /* the most frames that a return has shrunk it from */
    bool ran;             /* since the last minor collection, and so is in the mutator's list */
};

struct function {
    neap_function public;
    neap_heap *heap;
    neap_function_spec spec;
    /* Feedback. */
    size_t return_patience; /* bytes that a return must vacate before it evacuates */
    size_t loop_patience;
    uint32_t strikes;  /* of returns that adopted */
    uint32_t failures; /* of backing off, in a row */
    uint64_t wakes_at; /* the count of collections at which it tries again, or zero */
    uint64_t reset_at_first_strike;
    uint32_t profile_row; /* plus one */
};

/* Ids that are handed out again once they are given back. A free id's item links to the next. */
struct id_table {
    VECTOR(uintptr_t) items;
    size_t first_free; /* plus one */
};

bool id_take(neap_heap *heap, struct id_table *table, void *item, uint32_t *id);
void id_give(struct id_table *table, uint32_t id);

/* The item with an id, or null if the id is free. */
static inline void *id_item(const struct id_table *table, size_t id) {
    return table->items.items[id] & 1 ? NULL : (void *)table->items.items[id];
}

extern const neap_descriptor fiber_descriptor;

/* Gives a zeroed fiber its id and its base frame. */
bool fiber_start(neap_heap *heap, struct fiber *fiber);
void fiber_release(struct fiber *fiber);
void fiber_resume(struct mutator *m, struct fiber *fiber);
/* Points the mutator at its fiber's stacks again. */
void fiber_steer(struct mutator *m);
/* Makes room for frame number `depth`, and for `words` on the value stack. */
neap_status fiber_reserve(struct mutator *m, size_t depth, size_t words);
/* Gives back stacks that are mostly unused. `kept` may lie on the value stack. */
void fiber_shrink(struct mutator *m, struct fiber *fiber, neap_slots kept, bool kept_may_move);
/* Reports the locals of the frames from `first` to before `end`. The running fiber's `frame` must
 * be current. */
void fiber_trace(struct fiber *fiber, uint32_t first, uint32_t end, neap_tracer *tracer);
/* Reports every frame that has run since the last minor collection. */
void fibers_trace_ran(neap_heap *heap, neap_tracer *tracer);
/* Ends the list of fibers that ran, as a collection leaves nothing young in their stacks. */
void fibers_settle(neap_heap *heap);

void functions_free(neap_heap *heap);
/* Sets a function's inline fields from what feedback has learnt. */
void feedback_start(struct function *function);
void feedback_adopted(struct mutator *m, struct function *function, bool result_was_owned);
void feedback_returned(struct function *function, size_t vacated, size_t copied);
/* `work` is the slots and entries that were read, or that would have been had it paid. */
void feedback_looped(struct function *function, size_t vacated, size_t copied, size_t work);
/* Has the function's next boundary evacuate, however little that pays. */
void feedback_force(struct function *function);
/* After a collection: lets some of the functions that backed off try again. */
void feedback_wake(neap_heap *heap);

enum {
    FIRST_RETURN_PATIENCE = 2048,
    FIRST_LOOP_PATIENCE = 16384,
    BYTES_PER_ENTRY_READ = 16, /* what a boundary must vacate for each log entry that it reads */
};

static inline uint32_t fiber_depth(const struct fiber *fiber) {
    return (uint32_t)(fiber->public.frame - fiber->public.frames);
}

static inline struct function *function_of(const neap_frame *frame) {
    return (struct function *)frame->function;
}

static inline bool frame_has_locals(const neap_frame *frame) {
    const neap_function_spec *const spec = &function_of(frame)->spec;
    return spec->locals != NULL || spec->trace != NULL;
}

/* The first stack word that is the frame's or a callee's. A frame that holds only marks repeats
 * the window of the nearest one with locals. */
static inline uint32_t frame_base(const neap_frame *frame) {
    return frame_has_locals(frame) ? frame->bp : frame->bp + frame->local_count;
}

/* The frame that owns what `frame` allocates. */
static inline neap_frame *frame_lane(neap_frame *frame) {
    return frame - (frame->state & NEAP_FRAME_LANE_BITS) / NEAP_FRAME_LANE_ONE;
}

#endif
