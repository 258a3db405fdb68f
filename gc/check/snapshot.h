/* The barrier check. A snapshot of every reference is kept up to date by the barrier alone, so one
 * that differs later was stored without it, whatever the ages of its holder and its target.
 *
 * A snapshot is keyed by address, and is void once anything has moved or been freed. */
#ifndef GC_CHECK_SNAPSHOT_H
#define GC_CHECK_SNAPSHOT_H

#include "gc/check/verify.h"

struct snapshot {
    bool is_valid;
    /* From each slot to its word, and from each holder, plus one, to whether it is still exact. */
    struct map words;
    /* While the heap is being inspected. */
    const struct mutator *m;
    bool renews;
    struct map next;
};

/* Has an inspection compare with the snapshot, if any, and take the next if it `renews`. */
void snapshot_begin(struct snapshot *snapshot, const struct mutator *m,
                    struct inspection *inspection, bool renews);
/* Returns the work that it added. */
uint64_t snapshot_end(struct snapshot *snapshot);

void snapshot_stored(struct snapshot *snapshot, neap_slots slots);
void snapshot_stored_whole(struct snapshot *snapshot, const neap_object *holder);
void snapshot_drop(struct snapshot *snapshot);

#endif
