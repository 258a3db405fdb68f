/* Fibers, their stacks, and the functions that their frames run. */
#ifndef GC_SPACES_FIBER_H
#define GC_SPACES_FIBER_H

#include "gc/base/containers.h"

#include <neap/fiber.h>
#include <neap/frame.h>
#include <neap/payload.h>

struct local;
struct spaces;

struct fiber {
    neap_fiber public;
    struct spaces *spaces;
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
    neap_function_spec spec;
};

extern const neap_descriptor fiber_descriptor;

/* Gives a zeroed fiber its id and its base frame. */
bool fiber_start(struct spaces *spaces, struct fiber *fiber);
void fiber_release(struct fiber *fiber);
void fiber_resume(struct local *local, struct fiber *fiber);
/* Points the mutator at its fiber's stacks again. */
void fiber_steer(struct local *local);
/* Makes room for frame number `depth`, and for `words` on the value stack, but no more than `most`.
 */
bool fiber_reserve(struct local *local, size_t depth, size_t words, size_t most);
/* Gives back stacks that are mostly unused. What was handed to a safepoint may lie on them. */
void fiber_shrink(struct fiber *fiber, bool handed_may_move);
/* Reports the locals of the frames from `first` to before `end`. The running fiber's `frame` must
 * be current. */
void fiber_trace(struct fiber *fiber, uint32_t first, uint32_t end, neap_tracer *tracer);
/* Reports every frame that has run since the last minor collection. */
void fibers_trace_ran(const struct spaces *spaces, neap_tracer *tracer);
/* Ends the list of fibers that ran, as a collection leaves nothing young in their stacks. */
void fibers_settle(const struct spaces *spaces);

/* How far fibers_shrink has got, in ids. It starts as zero. */
struct renumbering {
    uint32_t next;
    uint32_t kept;
};

/* Shrinks the stacks of `count` more fibers, and numbers them anew. Returns whether all are done.
 * The logs must be empty. */
bool fibers_shrink(struct spaces *spaces, struct renumbering *renumbering, size_t count);

static inline size_t fiber_bytes(const struct fiber *fiber) {
    return fiber->frame_capacity * sizeof(neap_frame) + fiber->stack_words * sizeof(neap_word);
}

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
