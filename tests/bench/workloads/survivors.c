// Every allocation replaces a random entry of a 28 MB table, so nothing dies young. The frame
// round each batch of 64 can only get in the way, and is there to show what that costs.

#include "tests/bench/bench.h"

enum {
    BATCH = 64
};

typedef struct Entry {
    struct Entry *link; // always null, but the collector has to look
    uint64_t values[4];
} Entry;
TYPE(entry_type, Entry, link);

INLINE void replace(Heap *heap, Vector *table, size_t index, uint64_t value) {
    Entry *entry = NEW(heap, entry_type, (Entry){NULL, {value, index, value, index}});
    release(table->items[index]);
    STORE(heap, table->items[index], entry);
}

uint64_t run_survivors(Heap *heap, Parameters parameters) {
    size_t length = times(parameters.size, 500000);
    Vector *table = vector_new(heap, length);
    ROOTS(heap, &table);
    for (size_t i = 0; i < length; i++) {
        replace(heap, table, i, i);
        safepoint(heap);
    }

    Site *site = site_new(heap, "batch", false);
    Random random = {2};
    for (size_t left = times(parameters.scale, 8000000 / BATCH); left > 0; left--) {
        frame_enter(heap, site);
        for (int i = 0; i < BATCH; i++) {
            replace(heap, table, random_below(&random, length), left);
        }
        frame_leave(heap);
    }

    uint64_t checksum = 0;
    for (size_t i = 0; i < length; i++) {
        const Entry *entry = table->items[i];
        checksum = mix(checksum, entry->values[0] + entry->values[3]);
    }
    return checksum;
}
