// Single features that Neap and libgc both have.
//
// A conservative collector may keep a few dead objects. So how many weak references were cleared,
// or finalizers run, is no part of a checksum: the run fails unless nearly all were.

#include "tests/bench/bench.h"

#if !FREES_BY_HAND

enum {
    BATCH = 64,
    PAGE_BYTES = 4096
};

typedef struct Item {
    uint64_t serial;
    uint64_t spare;
} Item;
LEAF_TYPE(item_type, Item);

static void require_nearly_all(const char *what, size_t count, size_t expected) {
    if (count > expected || expected - count > 16 + expected / 100) {
        errx(EXIT_FAILURE, "%zu %s, of %zu", count, what, expected);
    }
}

// A cache of weak references to the last 65,536 items, of which the last 4,096 are alive.
uint64_t run_weak(Heap *heap, Parameters parameters) {
    Vector *strong = vector_new(heap, times(parameters.size, 4096));
    Vector *cache = NULL;
    ROOTS(heap, &strong, &cache);
    cache = vector_new(heap, 16 * strong->length);
    size_t count = cache->length + times(parameters.scale, 2000000);
    uint64_t checksum = 0;
    for (size_t i = 0; i < count; i++) {
        Item *item = NEW(heap, item_type, (Item){.serial = i});
        STORE(heap, strong->items[i % strong->length], item);
        Weak *weak = weak_new(heap, item);
        STORE(heap, cache->items[i % cache->length], weak);
        size_t age = i >= strong->length ? strong->length - 1 : 0;
        const Weak *recent = cache->items[(i - age) % cache->length];
        checksum = mix(checksum, ((const Item *)recent->target)->serial);
        safepoint(heap);
    }
    collect(heap);
    size_t cleared = 0;
    for (size_t i = 0; i < cache->length; i++) {
        cleared += ((const Weak *)cache->items[i])->target == NULL;
    }
    require_nearly_all("weak references cleared", cleared, cache->length - strong->length);
    return mix(checksum, ((const Item *)strong->items[0])->serial);
}

// Items with finalizers, of which the last 4,096 are alive. The queue is drained after each batch.
uint64_t run_finalizers(Heap *heap, Parameters parameters) {
    static size_t finalized;
    Vector *alive = vector_new(heap, times(parameters.size, 4096));
    ROOTS(heap, &alive);
    size_t dead = times(parameters.scale, 2000000);
    uint64_t checksum = 0;
    for (size_t i = 0; i < alive->length + dead; i++) {
        const Item *oldest = alive->items[i % alive->length];
        checksum = mix(checksum, oldest != NULL ? oldest->serial : 0);
        Item *item = NEW(heap, item_type, (Item){.serial = i});
        STORE(heap, alive->items[i % alive->length], item);
        finalizer_attach(heap, item, &finalized);
        if (i % BATCH == 0) {
            safepoint(heap);
            finalizers_run(heap);
        }
    }
    collect(heap);
    finalizers_run(heap);
    require_nearly_all("finalizers run", finalized, dead);
    return mix(checksum, ((const Item *)alive->items[0])->serial);
}

// Objects of 64 KiB to 1 MiB, of which the last 32 are alive. Vectors and buffers take turns, and
// one word in each of their pages is written.
uint64_t run_large(Heap *heap, Parameters parameters) {
    Vector *alive = vector_new(heap, 2 * times(parameters.size, 16));
    ROOTS(heap, &alive);
    Random random = {8};
    uint64_t checksum = 0;
    for (size_t i = 0; i < times(parameters.scale, 20000); i++) {
        size_t least = (size_t)65536 << random_below(&random, 4);
        size_t bytes = least + random_below(&random, least);
        reserve(heap, bytes + PAGE_BYTES);
        size_t index = i % alive->length;
        if (i % 2 == 0) {
            const Vector *old = alive->items[index];
            checksum = mix(checksum, old != NULL ? old->length + (old->items[1] == NULL) : 0);
            Vector *vector = vector_new(heap, bytes / sizeof(void *));
            for (size_t at = 0; at < vector->length; at += PAGE_BYTES / sizeof(void *)) {
                vector->items[at] = alive;
            }
            STORE(heap, alive->items[index], vector);
        } else {
            const Bytes *old = alive->items[index];
            checksum = mix(checksum, old != NULL ? old->length + old->data[PAGE_BYTES] : 0);
            Bytes *buffer = ALLOC_BYTES(heap, bytes_type, bytes);
            buffer->length = bytes;
            for (size_t at = 0; at < bytes; at += PAGE_BYTES) {
                buffer->data[at] = (uint8_t)i;
            }
            STORE(heap, alive->items[index], buffer);
        }
    }
    return checksum;
}

// The first heap of a process, up to its first object: libgc cannot make a second.
uint64_t run_creation(Heap *heap, Parameters parameters) {
    (void)parameters;
    const volatile Item *item = NEW(heap, item_type, (Item){.serial = 1});
    return item->serial;
}

#endif
