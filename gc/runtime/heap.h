/* The heap and its mutator: all the state that the library has. */
#ifndef GC_RUNTIME_HEAP_H
#define GC_RUNTIME_HEAP_H

#include "gc/base/error.h"
#include "gc/policy/feedback.h"
#include "gc/policy/pacer.h"
#include "gc/runtime/cycle.h"
#include "gc/runtime/observer.h"
#include "gc/runtime/options.h"
#include "gc/runtime/refusal.h"
#include "gc/runtime/world.h"
#include "gc/trace/copy.h"

#include <neap/neap.h>

struct mutator {
    union {
        neap_mutator public;
        struct local local;
    };
    neap_heap *heap;
    struct observer *observers;
    uint32_t observed;        /* a bit for each kind of event that any of them wants */
    intptr_t credit_withheld; /* from `reset_credit`, by an observer that wants to be told sooner */
    struct shades shades;
    bool work_wanted; /* a poll was requested for more than the floor or another's collection */
    uint64_t allocated_at_full;
    size_t stand_in_room; /* charged as a table, for the longest pending value so far */
    struct refusals refusals;
    uint32_t holds; /* calls of neap_heap_hold_still that are in force */
    bool finalizing;
    void *context;
    neap_error error;
    /* Under the lock, for the other mutators of a shared heap. */
    enum mutator_state state;
    uint32_t idle;   /* the collections since it last ran */
    uint64_t ticket; /* of its last turn, or zero */
    bool is_dormant;
    bool holds_supply; /* while it is dormant */
    neap_stats reported;
    char name[48];
};

struct neap_heap {
    struct memory memory;
    struct layout_table layouts;
    struct spaces spaces;
    struct roots roots;
    struct pacer pacer;
    size_t trigger;   /* the stable space's use at which the allocator must ask what is due */
    size_t unwatched; /* growth of tables and outside memory that has not been looked into */
    bool is_crowded;  /* among many heaps: it has no nursery while the starter tables serve */
    bool uses_arenas; /* new objects go there, but for a mutator that has frozen its regions */
    struct sliced_cycle cycle;
    struct world world;
    struct id_table functions;
    size_t next_to_wake;
    bool has_weak_slots; /* or may have: some layout has a trace function, or a root callback */
    bool logs_are_stale; /* on a shared heap: only a full collection can find the young objects */
    uint64_t collections;
    uint64_t full_collections;
    neap_options options; /* with its defaults filled in */
    struct settings settings;
    struct team team;
    struct profile *profile; /* null until one is asked for */
};

/* A function, with what has been learnt about it. */
struct tracked_function {
    struct function function;
    neap_heap *heap;
    struct feedback feedback;
    size_t return_patience; /* these two are its copies, for reading without the lock */
    size_t loop_patience;
    uint32_t profile_row; /* plus one */
};

static inline struct mutator *inner(const neap_mutator *mutator) {
    return (struct mutator *)mutator;
}

static inline struct mutator *first_mutator(const neap_heap *heap) {
    return (struct mutator *)heap->spaces.first;
}

static inline struct mutator *next_mutator(const struct mutator *m) {
    return (struct mutator *)m->local.next;
}

#define EACH_MUTATOR(each, heap)                                                                   \
    for (struct mutator *each = first_mutator(heap); (each) != NULL; (each) = next_mutator(each))

#define EACH_AWAKE_MUTATOR(each, heap)                                                             \
    for (struct mutator *each = (struct mutator *)(heap)->spaces.first_awake; (each) != NULL;      \
         (each) = (struct mutator *)(each)->local.next_awake)

static inline struct allocator *tables_of(const struct mutator *m) {
    return &m->heap->memory.tables;
}

static inline struct address_map *map_of(const struct mutator *m) {
    return &m->heap->memory.map;
}

static inline struct stable *stable_of(const struct mutator *m) {
    return &m->heap->spaces.stable;
}

static inline bool heap_is_shared(const neap_heap *heap) {
    return heap->memory.lock.is_shared;
}

static inline struct tracked_function *tracked(const neap_frame *frame) {
    return (struct tracked_function *)frame->function;
}

/* Sets the mutator's error, and returns its status. */
#define fail(m, ...) error_set(&(m)->error, __VA_ARGS__)
/* Tells the log hook, if there is one. */
__attribute__((format(printf, 3, 4))) void heap_log(const neap_heap *heap, neap_log_level level,
                                                    const char *format, ...);

/* A heap's life, in heap.c. Observers join between the first two steps. */

/* Returns null with the cause in `error`. */
neap_heap *heap_new(const neap_options *options, neap_error *error);
void heap_begin(neap_heap *heap);
/* Ends its threads, and tells its observers. */
void heap_stop(neap_heap *heap);
void heap_free(neap_heap *heap);
/* A further mutator, or null with the cause in `error`. It needs the lock. */
struct mutator *mutator_new(neap_heap *heap, neap_error *error);

/* Takes addresses, and sets the limit to suit them, in reserve.c. */
bool heap_reserve(neap_heap *heap);

/* Between the policy and the heap, in steer.c. All but the first two need the lock. */

/* Sets every field that steers an inline path, but for the interrupt, from the private state. */
void mutator_steer(struct mutator *m);

static inline void poll_request(struct mutator *m) {
    m->work_wanted = true;
    STORE(m->public.interrupt, UINTPTR_MAX);
}

struct usage usage_of(const struct mutator *m);
/* Works out the trigger, the budgets and the arena's limit again, after the plan or the room has
 * changed. */
void heap_steer(struct mutator *m);
/* Asks for a full collection if one is due. */
void heap_look(struct mutator *m);
/* Does so now and then, as what the trigger does not watch grows by `bytes`. */
void heap_watch(struct mutator *m, size_t bytes);
void heap_want_full(struct mutator *m);
bool minor_is_due(const struct mutator *m, const struct usage *usage, size_t bytes);

/* A minor collection reads each fiber that has run since the last, a few in a microsecond. */
static inline bool too_many_fibers_ran(const struct mutator *m) {
    return m->local.ran_count > size_max(m->heap->options.pause_microseconds, 64) &&
           pacer_slices(&m->heap->pacer);
}

/* Sends every mutator's new objects to the arenas or to the stable space. They must be stopped. */
void heap_place(neap_heap *heap, bool uses_arenas);
/* The same, as the pacer chooses. The regions must be empty. */
void heap_choose_placement(struct mutator *m);
/* Gives up on the arena and the log until the next full collection. */
void arena_freeze(struct mutator *m);
/* Makes `bytes` fit under the arena's limit, if the heap can afford that. */
bool arena_extend(struct mutator *m, size_t bytes);
/* Gives idle memory back until the footprint is at most `bytes`, or none is left. */
void heap_trim(neap_heap *heap, size_t bytes);
/* Lowers the commit charge to about the footprint. It needs the mutators stopped. */
void heap_close_unused(neap_heap *heap);
/* Gives back up to `most` bytes that the plan has no use for. Returns whether there are more. */
bool heap_trim_excess(struct mutator *m, size_t most);
/* Gives back what a burst left in the regions, above their budget. */
void heap_trim_regions(struct mutator *m);
/* After boundaries have given back `bytes`. */
void heap_count_resets(struct mutator *m, size_t bytes);
bool heap_on_pressure(struct memory *memory, enum pressure pressure, size_t bytes);

/* Allocation, in alloc.c. */

/* A first value, with room for the stand-in that a small one may need. */
struct held_value {
    struct pending_value value;
    neap_word stand_in[32];
};

/* Makes a value a root until it is released, at step 1. Fails with false. */
bool pending_hold(struct mutator *m, struct held_value *held, const struct pending_value *given);
void pending_release(struct mutator *m, const struct held_value *held);
/* The words of an object, for a length that a program chose. Fails with zero if it cannot exist. */
size_t object_checked_words(struct mutator *m, const neap_layout *layout, size_t len);
/* Room in the stable space for a copy of a young leaf. Fails with null. */
neap_word *stable_take(struct mutator *m, const neap_layout *layout, size_t bytes);
/* Whether an object of `bytes` can be placed in the stable space now, whatever its layout if that
 * is null. It needs the lock. */
bool stable_can_place(struct mutator *m, const neap_layout *layout, size_t bytes);

/* The barrier, in barrier.c and split.c. */

/* Its work for a young value. Without room for the entry, it freezes the regions. */
void log_add(struct mutator *m, uint64_t entry);
void log_add_whole(struct mutator *m, const neap_object *holder);
/* Does a pause's share of replacing the entries for long arrays. Returns false if none was left. */
bool log_split_arrays(struct mutator *m, size_t words);

/* Roots, in root_tables.c. */

/* It needs the lock. */
bool roots_add(struct mutator *m, struct root_callback callback);
/* The name that was given to a global or a handle, or null. */
const char *root_name(const struct roots *roots, const void *first);

/* Functions, in function.c. */

/* Keeps what has been learnt, and steers the function's frames by it. It needs the lock. */
void function_learn(struct tracked_function *function, struct feedback feedback);
/* After a collection: lets some of the functions that backed off try again. */
void functions_wake(neap_heap *heap);

/* In boundary.c. Returns false, with nothing changed, if there is no room for the worst case. It
 * needs the lock. */
bool evacuate(struct mutator *m, const struct evacuation *plan, struct evacuated *evacuated);

/* Safepoints, in safepoint.c, and collections, in collect.c. */

/* Does whatever is due at a safepoint. `handed` are roots too. */
void safepoint(struct mutator *m, neap_slots handed);
/* Returns false, with the error set, if some root cannot be found. */
bool collect(struct mutator *m, neap_collection collection, neap_slots handed);
/* The same, but a minor one may leave the newest survivors young. */
bool collect_as(struct mutator *m, neap_collection collection, neap_slots handed, bool may_age);
/* After a full collection that left no room for `bytes`: whether the host wants another try. */
bool host_wants_retry(struct mutator *m, size_t bytes);

/* These need the mutators stopped. */
/* Whether a minor collection can find the young survivors, and has room for them. */
bool collect_minor_is_possible(struct mutator *m);
void collect_minor(struct mutator *m);
/* A minor collection that keeps the arena's survivors young. Returns false, with nothing done, if
 * it cannot. */
bool collect_aging(struct mutator *m);
void collect_full(struct mutator *m);
/* After marking: drops the dead, and hands their memory to the sweep. */
void collect_dead(struct mutator *m);
/* Two of its steps. The second returns whether it is done. */
void collect_forget_supplies(struct mutator *m);
bool collect_drop(struct mutator *m, struct dropping *dropping, size_t steps);
/* After the sweep. */
void collect_end_full(struct mutator *m, struct marking marking, size_t live);

/* Statistics, in stats.c. */

/* Lets the other mutators see this one's. */
void stats_report(struct mutator *m);
uint64_t bytes_reset(const struct mutator *m);
/* These need the lock. */
size_t bytes_in_use(const struct mutator *m);
uint64_t bytes_allocated(const struct mutator *m);

#endif
