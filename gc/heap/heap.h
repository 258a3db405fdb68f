/* The heap and its mutator: all the state that the library has. */
#ifndef GC_HEAP_HEAP_H
#define GC_HEAP_HEAP_H

#include "gc/frames/fiber.h"
#include "gc/frames/young.h"
#include "gc/heap/cycle.h"
#include "gc/heap/footprint.h"
#include "gc/heap/observer.h"
#include "gc/heap/options.h"
#include "gc/heap/pacer.h"
#include "gc/heap/refusal.h"
#include "gc/heap/space.h"
#include "gc/heap/stint.h"
#include "gc/layout/table.h"
#include "gc/stable/stable.h"
#include "gc/threads/crew.h"
#include "gc/threads/world.h"
#include "gc/trace/roots.h"

#include <neap/neap.h>

enum {
    RESET_CREDIT = 4 * MIB
};

/* A value on its way into an object, which is a root while its allocation collects. */
struct pending_value {
    const neap_layout *layout;
    size_t len;
    const neap_word *words;
    size_t bytes;
    const neap_layout *boxed; /* of the value, if the object is a box */
};

struct mutator {
    neap_mutator public;
    neap_heap *heap;
    struct observer *observers;
    uint32_t observed;        /* a bit for each kind of event that any of them wants */
    intptr_t credit_withheld; /* from `reset_credit`, by an observer that wants to be told sooner */
    struct runs runs;
    struct young young;
    struct fiber *fiber;
    struct fiber *ran;
    neap_stats stats; /* its totals; neap_heap_stats works out the rest */
    struct shades shades;
    bool work_wanted; /* a poll was requested for more than the floor or another's collection */
    uint64_t allocated_at_full;
    neap_word *pending; /* the header of a stand-in for an object whose allocation collects */
    struct refusals refusals;
    uint64_t next_hash;
    uint32_t holds; /* calls of neap_heap_hold_still that are in force */
    bool finalizing;
    void *context;
    neap_word first_fiber_header;
    struct fiber first_fiber;
    neap_error error;
    /* Under the lock, for the other mutators of a shared heap. */
    struct mutator *next;
    enum mutator_state state;
    neap_slots handed; /* to the safepoint at which it is stopped */
    neap_stats reported;
    char name[48];
};

struct neap_heap {
    struct space space;
    struct layout_table layouts;
    struct stable stable;
    struct footprint footprint;
    struct pacer pacer;
    struct stint stint;
    struct roots roots;
    struct sliced_cycle cycle;
    struct world world;
    struct span mark_stacks[MOST_MARKERS];
    struct id_table functions;
    struct id_table fibers;
    neap_function *base_function;
    size_t next_to_wake;
    bool has_weak_slots; /* or may have: some layout has a trace function, or a root callback */
    bool logs_are_stale; /* on a shared heap: only a full collection can find the young objects */
    uint64_t collections;
    uint64_t full_collections;
    struct mutator *first;
    neap_options options; /* with its defaults filled in */
    struct settings settings;
    struct crew crew;
    struct profile *profile; /* null until one is asked for */
};

static inline struct mutator *inner(const neap_mutator *mutator) {
    return (struct mutator *)mutator;
}

/* Sets the mutator's error, and returns its status. */
__attribute__((format(printf, 3, 4), cold)) neap_status fail(struct mutator *m, neap_status status,
                                                             const char *format, ...);
/* Tells the log hook, if there is one. */
__attribute__((format(printf, 3, 4))) void heap_log(const neap_heap *heap, neap_log_level level,
                                                    const char *format, ...);

/* Sets every field that steers an inline path, but for the interrupt, from the private state. */
void mutator_steer(struct mutator *m);

/* Gives a zeroed mutator its place in a heap. */
neap_status mutator_start(struct mutator *m, neap_heap *heap);
void mutator_free(struct mutator *m);
/* The mutator in whose regions `address` lies. */
struct mutator *young_owner(const neap_heap *heap, const void *address);

static inline void poll_request(struct mutator *m) {
    m->work_wanted = true;
    __atomic_store_n(&m->public.interrupt, UINTPTR_MAX, __ATOMIC_RELAXED);
}

/* Comes first in every frame entry, boundary and poll that is out of line. */
static inline void young_settle_floor(struct mutator *m) {
    if (NEAP_UNLIKELY(m->young.floor_requested)) {
        young_raise_floor(m);
    }
}

/* Does whatever is due at a safepoint. `handed` are roots too. */
void safepoint(struct mutator *m, neap_slots handed);
/* Returns false, with the error set, if some root cannot be found. */
bool collect(struct mutator *m, neap_collection collection, neap_slots handed);
/* After a full collection that left no room for `bytes`: whether the host wants another try. */
bool host_wants_retry(struct mutator *m, size_t bytes);
/* Makes a value a root until it is released, at step 1. Fails with false. */
bool pending_hold(struct mutator *m, const struct pending_value *value);
void pending_release(struct mutator *m);
/* The words of an object, for a length that a program chose. Fails with zero if it cannot exist. */
size_t object_checked_words(struct mutator *m, const neap_layout *layout, size_t len);
/* Whether an object of `bytes` can be placed in the stable space now. */
bool stable_can_place(struct mutator *m, size_t bytes);

/* The fault that brings a huge page in can take milliseconds. */
static inline bool may_use_huge_pages(const neap_heap *heap) {
    return heap->options.pause_microseconds == 0;
}

static inline size_t stable_used(const struct mutator *m) {
    return m->heap->stable.used + m->runs.taken - runs_left(&m->runs);
}

/* What the stable space must leave for `young` bytes in each mutator, and for their copies. */
static inline size_t young_reserve(const struct mutator *m, size_t young) {
    return 2 * young * m->heap->world.made + PROMOTION_SLACK_BYTES;
}

static inline size_t mark_stacks_charged(const neap_heap *heap) {
    size_t charged = 0;
    for (size_t seat = 0; seat < MOST_MARKERS; seat++) {
        charged += heap->mark_stacks[seat].charged;
    }
    return charged;
}

/* Lets the other mutators see this one's statistics. */
void stats_report(struct mutator *m);
/* These need the lock. */
size_t bytes_in_use(const struct mutator *m);
uint64_t bytes_reset(const struct mutator *m);
uint64_t bytes_allocated(const struct mutator *m);

static inline uint32_t frame_depth(const struct mutator *m, const neap_frame *frame) {
    return (uint32_t)(frame - m->fiber->public.frames);
}

/* Ends the running fiber's innermost frame, which must not be its base, and no more. */
static inline void frame_pop(struct mutator *m) {
    const neap_frame *const frame = m->public.frame--;
    if (frame->state & FRAME_ON_FLOOR) {
        neap_frame *const caller = m->public.frame;
        caller->arena_mark =
            m->young.regions[REGION_ARENA].span.base + m->young.floor.region[REGION_ARENA];
        caller->state = (caller->state & (FRAME_DEEP | FRAME_WATCHED)) | FRAME_ON_FLOOR;
        m->fiber->watermark = (uint32_t)size_min(m->fiber->watermark, frame_depth(m, caller));
    }
}

#endif
