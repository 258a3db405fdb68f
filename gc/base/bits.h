/* Arithmetic on sizes, and bitmaps held as arrays of words. */
#ifndef GC_BASE_BITS_H
#define GC_BASE_BITS_H

#include "gc/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE __attribute__((noinline))

static inline size_t size_min(size_t left, size_t right) {
    return left < right ? left : right;
}

static inline size_t size_max(size_t left, size_t right) {
    return left > right ? left : right;
}

/* `left - right`, or zero if that would be negative. */
static inline size_t size_less(size_t left, size_t right) {
    return left > right ? left - right : 0;
}

static inline size_t round_up(size_t size, size_t unit) {
    return (size + unit - 1) / unit * unit;
}

/* Copies 16 bytes or more. Overlapping moves of a constant size beat a call for the sizes that most
 * objects have. */
ALWAYS_INLINE void copy_short(char *copy, const char *original, size_t bytes) {
    if (__builtin_expect(bytes <= 64, 1)) {
        const size_t middle = size_min(bytes - 16, 16);
        const size_t late = size_min(bytes - 16, 32);
        __builtin_memcpy(copy, original, 16);
        __builtin_memcpy(copy + middle, original + middle, 16);
        __builtin_memcpy(copy + late, original + late, 16);
        __builtin_memcpy(copy + bytes - 16, original + bytes - 16, 16);
    } else if (bytes <= 128) {
        __builtin_memcpy(copy, original, 64);
        __builtin_memcpy(copy + bytes - 64, original + bytes - 64, 64);
    } else {
        __builtin_memcpy(copy, original, bytes);
    }
}

/* The square root, to within one. */
static inline size_t size_root(size_t size) {
    size_t root = (size_t)1 << (65 - __builtin_clzll(size | 1)) / 2;
    for (size_t next; (next = (root + size / root) / 2) < root && next != 0;) {
        root = next;
    }
    return root;
}

/* The lowest `count` bits, of up to 64. */
ALWAYS_INLINE uint64_t bits_below(size_t count) {
    return count < 64 ? ((uint64_t)1 << count) - 1 : ~(uint64_t)0;
}

ALWAYS_INLINE size_t bits_count(uint64_t bits) {
    return (size_t)__builtin_popcountll(bits);
}

/* The lowest `count` of the bits that are set. */
static inline uint64_t bits_lowest(uint64_t bits, size_t count) {
    uint64_t rest = bits;
    for (; count != 0 && rest != 0; count--) {
        rest &= rest - 1;
    }
    return bits ^ rest;
}

/* Spreads the differences between nearby values over the high half of the result. */
static inline uint64_t bits_mix(uint64_t value) {
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
    return (value ^ value >> 32) * 0xd6e8feb86659fd93;
}

static inline bool bits_test(const uint64_t *bits, size_t index) {
    return bits[index / 64] >> index % 64 & 1;
}

static inline void bits_set(uint64_t *bits, size_t index) {
    bits[index / 64] |= (uint64_t)1 << index % 64;
}

/* The first bit from `from` on that equals `value`, or `end` if there is none before it. */
ALWAYS_INLINE size_t bits_find(const uint64_t *bits, size_t from, size_t end, bool value) {
    while (from < end) {
        const uint64_t found = (value ? bits[from / 64] : ~bits[from / 64]) >> from % 64;
        if (found != 0) {
            return size_min(from + (size_t)__builtin_ctzll(found), end);
        }
        from = (from | 63) + 1;
    }
    return end;
}

/* Each bit that is set, from `first` to before `end`. */
#define EACH_BIT(index, bits, first, end)                                                          \
    for (size_t index = first; ((index) = bits_find(bits, index, end, true)) < (end); (index)++)

#endif
