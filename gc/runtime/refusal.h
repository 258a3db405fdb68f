/* Requests for memory that were refused, and the count of tries that ends every retry loop.
 *
 * A poll makes room for the last request, but other allocations may take that room, and a call may
 * need more than the part of it that was refused. So a request stays open until one just like it is
 * granted, and is out of memory after a few full collections that did not get it through. */
#ifndef GC_RUNTIME_REFUSAL_H
#define GC_RUNTIME_REFUSAL_H

#include "gc/memory/memory.h"

struct mutator;

/* An object, or a table if `layout` is null. */
struct request {
    const neap_layout *layout;
    size_t bytes;
};

struct open_request {
    struct request request; /* of zero bytes if this entry is unused */
    uint32_t tries;
    uint64_t full_collections; /* at the last try */
    size_t patience;           /* bytes to be allocated before it counts as given up */
};

enum {
    OPEN_REQUESTS = 4,
    MOST_TRIES = 8,
};

struct refusals {
    struct open_request open[OPEN_REQUESTS]; /* the latest first */
    size_t count;
    bool awaits_poll;     /* the latest has had none */
    struct denial denial; /* of the latest */
};

struct cause {
    char text[120];
};

struct cause denial_cause(const neap_heap *heap, enum denier by);

/* Fails with NEAP_RETRY or, if the request has had its tries, with NEAP_OUT_OF_MEMORY. */
neap_status fail_no_room(struct mutator *m, struct request request, const char *what);
/* The same for the table that the heap's footprint last denied. */
neap_status fail_no_table(struct mutator *m, const char *what);
/* NEAP_OUT_OF_MEMORY, for memory that is no part of the heap. */
neap_status fail_uncharged(struct mutator *m, const char *what);
/* Ends the latest request, and names whoever denied it. */
neap_status fail_out_of_memory(struct mutator *m, size_t bytes);

/* Is told of each table, and each object that is allocated out of line. It needs the lock. */
void refusals_grant(struct mutator *m, struct request request);
/* Whether allocation must stay out of line, so that the grant of a small object is seen. */
bool refusals_watch_objects(const struct refusals *refusals);

#endif
