/* Call frames, whose boundaries give young memory back at step 3.
 *
 * A frame owns whatever is allocated while it runs. At a boundary (a return, a tail call or a
 * loop's back-edge) that memory is freed, but for what the boundary is handed, what was stored
 * outside the frame through the barrier, and what those reach. Survivors may move. A boundary is
 * also a poll, so any object may move and outer frames' references must be in roots. It cannot
 * fail. At steps 1 and 2 it is a poll and no more.
 *
 * A frame holds only what entry has to write. Its other marks are taken when a store or a
 * survivor first moves the log, the handoff or the yard: neap_frame_inspect shows them all. */
#ifndef NEAP_FRAME_H
#define NEAP_FRAME_H

#include <neap/roots.h>

NEAP_BEGIN_DECLS

/* A wrong hint costs time, never safety, and feedback corrects it. */
typedef enum neap_frame_hint {
    NEAP_HINT_NONE,
    NEAP_HINT_THIN,        /* expected to reset */
    NEAP_HINT_PARENT_THIN, /* builds its result in its caller's lane, and has no boundaries */
} neap_frame_hint;

/* Reports the live references among a frame's locals. `count` words from `locals` are the frame's:
 * up to the next frame's base if that has locals, and otherwise `local_count`. */
typedef void neap_frame_tracer(const neap_frame *frame, neap_word *locals, uint32_t count,
                               neap_tracer *tracer);

/* Sets bit i of `live`, which starts clear, if local word i is live at the frame's `ip`. */
typedef void neap_frame_liveness(const neap_frame *frame, uint64_t *live);

/* How a frame is shown in profiles. Zero or null is unknown. */
typedef struct neap_frame_place {
    const char *name;    /* starts as the function's; null leaves the frame out of stacks */
    const char *source;  /* such as a file's name */
    uint32_t first_line; /* of the function */
    uint32_t line;       /* at which the frame stands */
} neap_frame_place;

/* Called during an allocation, a boundary or a poll, when the frame's references are valid. It may
 * read objects, but not allocate, store or collect. What it points to is copied at once. */
typedef void neap_frame_describer(const neap_frame *frame, const neap_word *locals,
                                  neap_frame_place *place);

/* With neither `locals` nor `trace`, the function's frames hold only marks. */
typedef struct neap_function_spec {
    const char *name; /* copied */
    neap_frame_hint hint;
    /* The reference map: locals are laid out as this layout's payload, to `local_count` words. */
    const neap_layout *locals;
    neap_frame_liveness *liveness; /* optional, for up to NEAP_MAX_LIVENESS_WORDS locals */
    neap_frame_tracer *trace;      /* in place of `locals` */
    void *context;
    neap_frame_describer *describe; /* optional */
} neap_function_spec;

enum {
    NEAP_MAX_LIVENESS_WORDS = 65536
};

/* A function or loop, with what feedback has learnt about it. Clients only read it. */
typedef struct neap_function {
    uintptr_t patience; /* bytes that a loop gathers before a back-edge goes out of line */
    bool parent_thin;
    uint8_t entry_state; /* of a frame that owns its lane */
    uint32_t fn_id;
    void *context;
} neap_function;

/* Returns null with NEAP_BAD_ARGUMENT, or for room. Never collects. */
NEAP_API neap_function *neap_function_register(neap_mutator *mutator,
                                               const neap_function_spec *spec);
/* A function whose frames hold only marks. */
NEAP_API neap_function *neap_function_named(neap_mutator *mutator, const char *name,
                                            neap_frame_hint hint);
/* Frees a function that no live frame runs, and lets its id be reused. A drop may call it. */
NEAP_API void neap_function_release(neap_function *function);

/* Whether the function's frames are worth having just now. A runtime with a stack of its own may
 * leave out those that are not, and poll in place of their boundaries. */
NEAP_INLINE bool neap_frame_wanted(const neap_function *function) {
    return NEAP_UNLIKELY(!__atomic_load_n(&function->parent_thin, __ATOMIC_RELAXED));
}

enum {
    /* A frame's state is zero while it may reset inline. These bits count the frames between a
     * parent_thin frame and its lane's owner, and the others are the library's. */
    NEAP_FRAME_LANE_BITS = 0x7fffff00,
    NEAP_FRAME_LANE_ONE = 0x100,
};

struct neap_frame {
    char *arena_mark;
    neap_function *function;
    int32_t state;
    uint32_t owner_id;    /* the `fn_id` that gave it a lane of its own, which a tail call leaves */
    uint32_t bp;          /* the index in the value stack at which the locals start */
    uint32_t local_count; /* the client's to write, as are those below */
    union {
        uint32_t ip;      /* where the function is, in the client's own terms */
        uint64_t wide_ip; /* the same with room for an address; `ip` is its low half */
    };
    uint64_t client;
};

/* Everything known about a frame. Marks are byte offsets in their regions, or log indices. */
typedef struct neap_call_frame {
    uint32_t fn_id;
    uint32_t ip;
    uint32_t bp;
    uint32_t local_count;
    uint32_t arena_mark;
    uint32_t yard_base;
    uint32_t yard_mark;
    uint32_t handoff_mark;
    uint32_t log_base;
    uint32_t log_mark;
    bool globals_dirty; /* it stored a young value outside the regions and the stack */
    bool yard_dirty;    /* a callee left survivors in the yard for its next boundary to prune */
    bool handoff_dirty; /* the same, in the handoff */
    bool thin;
    bool parent_thin;
} neap_call_frame;

/* How many frames the running fiber has entered. Frame 0 is its base, which has no function of the
 * client's and never returns, so `mutator->frame` is frame number `depth`. */
NEAP_API uint32_t neap_frame_depth(const neap_mutator *mutator);
/* Describes frame number `depth`. Returns NEAP_BAD_ARGUMENT if there is none. */
NEAP_API neap_status neap_frame_inspect(neap_mutator *mutator, uint32_t depth,
                                        neap_call_frame *frame);

/* Makes the value stack at least `words` long; new words are zero. Returns NEAP_STACK_OVERFLOW,
 * or fails for room. Never collects. A collection may shrink the stack, down to the
 * highest end of any frame's locals, and may move the frames too. */
NEAP_API neap_status neap_stack_reserve(neap_mutator *mutator, size_t words);

NEAP_INLINE neap_word *neap_frame_locals(const neap_mutator *mutator) {
    /* The stack is null until a frame needs a word of it. */
    return (neap_word *)((uintptr_t)mutator->stack + sizeof(neap_word) * mutator->frame->bp);
}

/* The stores that every kind of entry makes. */
NEAP_INLINE void neap_frame_link(neap_mutator *mutator, neap_frame *frame, neap_function *function,
                                 uint32_t bp, uint32_t local_count) {
    frame->function = function;
    frame->bp = bp;
    frame->local_count = local_count;
    if (__atomic_load_n(&function->parent_thin, __ATOMIC_RELAXED)) {
        frame->arena_mark = frame[-1].arena_mark;
        frame->state = (frame[-1].state & NEAP_FRAME_LANE_BITS) + NEAP_FRAME_LANE_ONE;
    } else {
        frame->arena_mark = mutator->top;
        frame->state = __atomic_load_n(&function->entry_state, __ATOMIC_RELAXED);
        frame->owner_id = function->fn_id;
    }
    mutator->frame = frame;
}

NEAP_API neap_status neap_frame_push_slow(neap_mutator *mutator, neap_function *function,
                                          uint32_t bp, uint32_t local_count);

/* Enters a frame that holds only marks. Like every entry, it fails as neap_stack_reserve does,
 * never collects, and may move the frames. */
NEAP_INLINE neap_status neap_frame_enter(neap_mutator *mutator, neap_function *function) {
    neap_frame *const caller = mutator->frame;
    if (NEAP_UNLIKELY(caller + 1 >= mutator->frame_limit)) {
        return neap_frame_push_slow(mutator, function, caller->bp, caller->local_count);
    }
    neap_frame_link(mutator, caller + 1, function, caller->bp, caller->local_count);
    return NEAP_OK;
}

/* Enters a frame whose locals start at `bp`, which may lie among the caller's own, if it has any,
 * so that arguments stay in place. Neither they nor `ip` are written: the function's tracer or
 * liveness must pass over stale words, which may point at memory that was reset. */
NEAP_INLINE neap_status neap_frame_push(neap_mutator *mutator, neap_function *function, uint32_t bp,
                                        uint32_t local_count) {
    neap_frame *const frame = mutator->frame + 1;
    if (NEAP_UNLIKELY(frame >= mutator->frame_limit ||
                      (size_t)bp + local_count > mutator->stack_words)) {
        return neap_frame_push_slow(mutator, function, bp, local_count);
    }
    neap_frame_link(mutator, frame, function, bp, local_count);
    return NEAP_OK;
}

/* Enters a frame above its caller's locals, at `ip` zero. Its first `argument_words` locals are
 * copied from `arguments`, which may lie on the stack, and the rest are zero. */
NEAP_API neap_status neap_frame_call(neap_mutator *mutator, neap_function *function,
                                     uint32_t local_count, const neap_word *arguments,
                                     uint32_t argument_words);

/* Renews `reset_credit`, for code that has taken it below zero. Never collects. */
NEAP_API void neap_frame_count_resets(neap_mutator *mutator);

/* Returns inline if it can. Otherwise it changes nothing, and neap_frame_return_slow must follow.
 * `holds_result` says whether a result may lie in the frame's arena. */
NEAP_INLINE bool neap_frame_try_return(neap_mutator *mutator, bool holds_result) {
    neap_frame *const frame = mutator->frame;
    const uint32_t state =
        (uint32_t)frame->state | (uint32_t)__atomic_load_n(&mutator->interrupt, __ATOMIC_RELAXED);
    if (NEAP_UNLIKELY(mutator->scopes != NULL && mutator->scopes->frame == frame)) {
        return false;
    }
    if (state == 0) {
        char *const mark = frame->arena_mark;
        const intptr_t credit = mutator->reset_credit - (intptr_t)neap_lane_bytes(mutator, mark);
        if (NEAP_UNLIKELY(holds_result || credit < 0)) {
            return false;
        }
        mutator->reset_credit = credit;
        mutator->top = mark;
        mutator->frame = frame - 1;
        /* The same bytes are about to hold other types, which the compiler must not reorder. */
        __asm__ volatile("" ::: "memory");
        return true;
    }
    if ((state & ~(uint32_t)NEAP_FRAME_LANE_BITS) != 0) {
        return false;
    }
    mutator->frame = frame - 1;
    return true;
}

/* Whether `word` may refer to an object in the innermost lane. */
NEAP_INLINE bool neap_frame_may_own(const neap_mutator *mutator, neap_word word, neap_repr repr) {
    const char *const mark = mutator->frame->arena_mark;
    const uintptr_t tag_room = repr == NEAP_REPR_TAGGED ? 7 : 0;
    return neap_word_address(mutator, word, repr) - (uintptr_t)mark <=
           neap_lane_bytes(mutator, mark) + tag_room;
}

NEAP_API void neap_frame_return_slow(neap_mutator *mutator, neap_slots results);

/* Ends the frame. The results are updated where they lie, which may be on the value stack, and the
 * frame's locals and the root scopes opened in it are dead. */
NEAP_INLINE void neap_frame_return(neap_mutator *mutator, neap_slots results) {
    bool holds_result = false;
    for (size_t i = 0; i < results.count; i++) {
        holds_result |= neap_frame_may_own(
            mutator, results.words[i * neap_repr_stride(results.repr)], results.repr);
    }
    if (!neap_frame_try_return(mutator, holds_result)) {
        neap_frame_return_slow(mutator, results);
    }
}

/* Ends the frame with one reference as its result, and returns where that now is. */
NEAP_INLINE neap_object *neap_frame_return_ref(neap_mutator *mutator, neap_object *result) {
    if (neap_frame_try_return(mutator,
                              neap_frame_may_own(mutator, (neap_word)result, NEAP_REPR_REF))) {
        return result;
    }
    neap_word spilled = (neap_word)result;
    neap_frame_return_slow(mutator, neap_slots_of(&spilled, 1, NEAP_REPR_REF));
    return (neap_object *)spilled;
}

/* Ends a frame that returns no reference. */
NEAP_INLINE void neap_frame_leave(neap_mutator *mutator) {
    neap_frame_return(mutator, NEAP_NO_SLOTS);
}

/* Whether a back-edge has work to do. Lets a client skip spilling its registers. */
NEAP_INLINE bool neap_frame_loop_wanted(const neap_mutator *mutator) {
    const neap_frame *const frame = mutator->frame;
    const uintptr_t urge = neap_lane_bytes(mutator, frame->arena_mark) |
                           (uintptr_t)(intptr_t)frame->state |
                           __atomic_load_n(&mutator->interrupt, __ATOMIC_RELAXED);
    return NEAP_UNLIKELY(urge >= __atomic_load_n(&frame->function->patience, __ATOMIC_RELAXED));
}

NEAP_API void neap_frame_loop_slow(neap_mutator *mutator, neap_slots carried);

/* A back-edge. It carries, and updates, the frame's live locals, the root scopes opened in the
 * frame, and `carried`. Iterations are freed together once they have allocated 64 KiB or more. */
NEAP_INLINE void neap_frame_loop(neap_mutator *mutator, neap_slots carried) {
    if (neap_frame_loop_wanted(mutator)) {
        neap_frame_loop_slow(mutator, carried);
    }
}

/* A tail call: the frame becomes one of `function`, with locals set as by neap_frame_call, and
 * takes a back-edge. If the stack cannot grow it fails as neap_stack_reserve does, and changes
 * nothing. A client that moves its own arguments may instead write the frame's `function`, `ip`
 * and `local_count`, and call neap_frame_loop. */
NEAP_API neap_status neap_frame_tail_call(neap_mutator *mutator, neap_function *function,
                                          uint32_t local_count, const neap_word *arguments,
                                          uint32_t argument_words);

/* Where a handler stands: take it before setjmp. */
typedef struct neap_checkpoint {
    struct neap_scope *scopes;
    uint32_t depth;
    uint32_t holds;
    bool finalizing;
} neap_checkpoint;

NEAP_API neap_checkpoint neap_frame_checkpoint(const neap_mutator *mutator);

/* Drops the root scopes and holds begun since the checkpoint, and ends every frame of the running
 * fiber above it in one boundary, whose result is `error`. */
NEAP_API void neap_frame_unwind(neap_mutator *mutator, neap_checkpoint checkpoint,
                                neap_slots error);

/* Puts everything allocated so far beyond the reach of boundaries, in O(1): the way out when young
 * references were written where the barrier cannot follow, but a root callback can. */
NEAP_API void neap_frame_raise_floor(neap_mutator *mutator);

NEAP_END_DECLS

#endif
