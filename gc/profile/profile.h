/* A heap's recordings, and the observer that makes them for each of its mutators.
 *
 * The recordings have a lock of their own, which is taken after the heap's, and hold no address of
 * the heap's. So they can be written at exit, whatever the mutators are doing. */
#ifndef GC_PROFILE_PROFILE_H
#define GC_PROFILE_PROFILE_H

#include "gc/check/process.h"
#include "gc/profile/graph.h"
#include "gc/profile/recordings.h"

#include <sys/types.h>

/* The reports that options ask for. */
struct outputs {
    FILE *files[NEAP_REPORT_COUNT];
    bool is_device[NEAP_REPORT_COUNT];
    pid_t process; /* a forked child writes none of them */
    struct duty duty;
    /* For finding the peak of live data: the most that has been reported, and the most that was in
     * use, was stable or had survived a full collection, at any look. */
    uint64_t peak;
    size_t in_use;
    size_t stable;
    size_t live;
    bool has_looked;
};

struct profile {
    pthread_mutex_t mutex;
    /* These change only while every mutator is stopped. */
    size_t recording[NEAP_REPORT_LIVE]; /* zero while it is off; for allocations, the interval */
    bool seeks_peak;
    bool was_started[NEAP_REPORT_LIVE];
    struct stacks stacks;
    struct ledger ledger;
    struct timeline timeline;
    struct outputs outputs;
};

/* Starts what the options ask for. It must come before the pacer starts. */
neap_status profile_start(struct mutator *m);
/* Observes a further mutator, if there is a profile and the memory for that. */
void profile_attach(struct mutator *m);
/* Writes the files and frees the profile, after EVENT_DESTROYING. */
void profile_end(neap_heap *heap);

/* Writes one of the recordings. Returns false without the memory. */
bool profile_write(struct profile *profile, neap_report report, FILE *file);

neap_status outputs_open(struct profile *profile, struct mutator *m);
/* Whether the heap may hold much more live data than was last reported. It needs the heap's lock.
 */
bool outputs_want_look(const struct outputs *outputs, const struct mutator *m);
/* A safepoint: reports the live data if it has never been larger. */
void outputs_look(struct profile *profile, struct mutator *m, neap_slots handed);
void outputs_close(struct profile *profile, const neap_heap *heap);

#endif
