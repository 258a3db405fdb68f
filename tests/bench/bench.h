// What a workload is written against. Each is compiled once for every backend, which defines:
//
//   Heap, heap_open(limit, settings), heap_account(heap)
//   TYPE(handle, type, reference members...)    LEAF_TYPE(handle, type)
//   VECTOR_TYPE(handle, type, tail)             BYTES_TYPE(handle, type, tail)
//   NEW(heap, handle, value)       an object that holds the value
//   ALLOC(heap, handle, length)    one with a tail: references are null, and scalars may be dirty
//   ALLOC_BYTES(heap, handle, length)    the same for a BYTES_TYPE, which no backend zeroes
//   STORE(heap, place, value)      a store to an object that is not new
//   HOLD(heap, &local...)          keeps locals across allocations, to the end of the block
//   ROOTS(heap, &local...)         keeps them across the four safepoints below as well
//   safepoint(heap)                reserve(heap, bytes)
//   frame_leave(heap)              frame_loop(heap)
//   frame_enter(heap, site)        site_new(heap, name, thin)
//   FREES_BY_HAND, release(object)    collect(heap)
//   WORKLOADS                      the list in catalogue.h of those that it can run
//
// Whatever a backend does not need compiles to nothing. A failure ends the process.

#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "tests/bench/catalogue.h"

#include "tests/bench/clock.h"

#include <err.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

// What an object counts for in live data and in a call to reserve: itself and a header word.
#define FOOTPRINT(bytes) (((size_t)(bytes) + 15) / 8 * 8)

// getrusage's figure would include the driver's memory, which it keeps across exec.
static inline size_t peak_resident(void) {
    FILE *status = fopen("/proc/self/status", "r");
    static const char key[] = "VmHWM:";
    char line[256];
    while (status != NULL && fgets(line, sizeof line, status) != NULL) {
        if (strncmp(line, key, strlen(key)) == 0) {
            fclose(status);
            return strtoull(line + strlen(key), NULL, 10) * 1024;
        }
    }
    errx(EXIT_FAILURE, "/proc/self/status has no %s", key);
}

// What a backend knows of a run so far.
typedef struct Account {
    uint64_t collecting; // nanoseconds
    size_t peak_live;
    bool over_limit;
} Account;

#if defined(BENCH_STEP)
#include "tests/bench/backends/neap.h"
#elif defined(BENCH_LIBGC)
#include "tests/bench/backends/libgc.h"
#elif defined(BENCH_FLOOR)
#include "tests/bench/backends/floor.h"
#else
#include "tests/bench/backends/by_hand.h"
#endif

// What a marking workload timed, which is reported in place of the whole run.
typedef struct Marking {
    uint64_t nanoseconds;
    size_t objects;
} Marking;

typedef struct Parameters {
    double scale; // of the work
    double size;  // of the data
    size_t limit; // zero for none
    Marking *marking;
} Parameters;

// Returns a checksum that depends on everything that it built.
typedef uint64_t WorkloadFunction(Heap *heap, Parameters parameters);

#define DECLARE_WORKLOAD(name, group) WorkloadFunction run_##name;
ALL_WORKLOADS(DECLARE_WORKLOAD)

INLINE size_t times(double factor, size_t count) {
    size_t product = (size_t)(factor * (double)count);
    return product != 0 ? product : 1;
}

// The depth of a tree that is about `size` times as large as one of `depth`.
INLINE int sized_depth(double size, int depth, int bits_per_level) {
    int bits = 63 - __builtin_clzll(times(size, (size_t)1 << (depth * bits_per_level)));
    return bits >= 2 * bits_per_level ? bits / bits_per_level : 2;
}

INLINE uint64_t mix(uint64_t checksum, uint64_t value) {
    return checksum * 31 + value;
}

// Knuth's 64-bit linear congruential generator, cheap enough not to be what is measured.
typedef struct Random {
    uint64_t state;
} Random;

INLINE uint32_t random_bits(Random *random) {
    random->state = random->state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random->state >> 32);
}

INLINE size_t random_below(Random *random, size_t bound) {
    return (size_t)((uint64_t)random_bits(random) * bound >> 32);
}

typedef struct Vector {
    size_t length;
    void *items[];
} Vector;
VECTOR_TYPE(vector_type, Vector, items);

typedef struct Bytes {
    size_t length;
    uint8_t data[];
} Bytes;
BYTES_TYPE(bytes_type, Bytes, data);

INLINE Vector *vector_new(Heap *heap, size_t length) {
    Vector *vector = ALLOC(heap, vector_type, length);
    vector->length = length;
    return vector;
}

INLINE Bytes *bytes_new(Heap *heap, size_t length, uint8_t fill) {
    Bytes *bytes = ALLOC_BYTES(heap, bytes_type, length);
    bytes->length = length;
    memset(bytes->data, fill, length);
    return bytes;
}

INLINE uint64_t bytes_digest(const Bytes *bytes) {
    return bytes->length + bytes->data[0] + bytes->data[bytes->length - 1];
}

#endif
