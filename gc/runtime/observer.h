/* Lets a checker, a profiler or a timeline watch a heap. With none, each site costs one test.
 *
 * An observer sees only what goes out of line, and chooses that when it is told to steer. Unless an
 * event says otherwise, it must not allocate in the heap or collect. */
#ifndef GC_RUNTIME_OBSERVER_H
#define GC_RUNTIME_OBSERVER_H

#include "gc/spaces/young.h"

#include <neap/heap.h>

struct evacuation;
struct mutator;
struct pending_value;

enum event_kind {
    /* The inline paths' fields have been set, and may now be tightened. */
    EVENT_STEER,
    /* At step 1 it may collect, with `value` as the mutator's pending one. */
    EVENT_ALLOCATING, /* allocation; answers REFUSE, with the error set, or APART */
    EVENT_ALLOCATED,  /* allocation */
    EVENT_REFILLED, /* class, whose cursor inline paths use; answers REFUSE to see the allocation */
    EVENT_GROWING,  /* bytes, of the footprint; answers REFUSE */
    EVENT_ROOM_ASKED,   /* bytes */
    EVENT_STORED,       /* slots */
    EVENT_STORED_WHOLE, /* holder */
    EVENT_RETURNING,    /* slots that are handed; the frame may be the base, which cannot return */
    EVENT_LOOPING,      /* slots that are handed */
    EVENT_DECIDING,     /* plan, of a boundary that will now reset, adopt or evacuate */
    EVENT_DECIDED,      /* the statistics tell which it did */
    EVENT_CREDIT_SPENT, /* resets have used up `reset_credit` */
    EVENT_EVACUATING,   /* destination; answers APART */
    EVENT_VACATING,     /* vacated; answers APART */
    EVENT_POLLED,       /* slots that are handed; it may collect */
    EVENT_COLLECTING,   /* slots that are handed */
    EVENT_DROPPING,     /* the marks are final, and the dead can still be traced */
    EVENT_MARKED,       /* the dead have been dropped, and nothing is swept yet */
    EVENT_COLLECTED,    /* slots that are handed */
    EVENT_ROOTS_LOST,   /* a collection was refused, for the reason in the mutator's error */
    EVENT_HELD_UP,      /* held_up: stopping the mutators is taking long */
    EVENT_DESTROYING,   /* the last event: the observer frees itself */
};

enum answer {
    ANSWER_NONE = 0,
    ANSWER_REFUSE = 1,
    /* A stable object gets pages of its own. Survivors go above all that their destination holds,
     * and the observer makes a Free run of what is vacated there. The arena goes on above the
     * objects that a collection leaves in it. */
    ANSWER_APART = 2,
};

struct allocation {
    const neap_layout *layout;
    size_t bytes;
    uint32_t flags; /* of neap_layout_flag */
    const struct pending_value *value;
    neap_object *object; /* afterwards; null if it failed */
};

enum vacating_cause {
    VACATED_BY_RESET,
    VACATED_BY_EVACUATION,
    VACATED_BY_COLLECTION,
};

/* Young memory that is about to be given up. Each survivor's header forwards to its copy, or is
 * pinned. A copy in the staging region will end `slide` bytes lower. */
struct vacated {
    enum vacating_cause cause;
    struct marks from;
    struct marks to;
    uintptr_t slide;
};

struct event {
    enum event_kind kind;
    union {
        struct allocation allocation;
        size_t bytes;
        size_t class;
        neap_slots slots;
        const neap_object *holder;
        const struct evacuation *plan;
        enum region_kind destination;
        struct vacated vacated;
        struct {
            const struct mutator *by;
            long seconds;
        } held_up;
    };
};

struct observer;

typedef enum answer notifier(struct observer *observer, struct mutator *m,
                             const struct event *event);

struct observer {
    notifier *notify;
    struct observer *next;
    uint32_t ignored; /* a bit for each kind of event that it is not told of */
};

void observer_add(struct mutator *m, struct observer *observer);
/* The observer that has this function, or null. */
struct observer *observer_find(const struct mutator *m, notifier *notify);
void observer_ignore(struct mutator *m, struct observer *observer, uint32_t kinds);
/* Returns all the answers together. */
__attribute__((cold)) enum answer observers_notify(struct mutator *m, struct event event);

#define IS_OBSERVED(m, kind) NEAP_UNLIKELY((m)->observed & 1U << (kind))

/* OBSERVE(m, EVENT_X, .member = ...) */
#define OBSERVE(m, what, ...)                                                                      \
    __extension__({                                                                                \
        IS_OBSERVED(m, what) ? observers_notify(m, (struct event){.kind = (what), __VA_ARGS__})    \
                             : ANSWER_NONE;                                                        \
    })

#endif
