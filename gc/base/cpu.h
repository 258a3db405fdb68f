/* What depends on the processor.
 *
 * A hot function is written once, as an inline body, and compiled twice on x86-64: for any such
 * processor, and for one that has AVX2 and BMI2. */
#ifndef GC_BASE_CPU_H
#define GC_BASE_CPU_H

#include "gc/base/bits.h"

enum instructions {
    INSTRUCTIONS_PLAIN,
    INSTRUCTIONS_AVX2,
};

#define CPU_UNWRAP(...) __VA_ARGS__

/* CPU_TUNED(linkage, type, name, (parameters), (arguments)) defines `name` as a call of
 * `name_body`, whose first parameter is the `enum instructions` that it may use. The C run-time
 * library finds out what the processor has when it is loaded. */
#if defined(__x86_64__) && !defined(NEAP_PLAIN_INSTRUCTIONS)
#define CPU_HAS_QUADS
#define TUNED __attribute__((target("popcnt,bmi,bmi2,avx2")))

static inline bool cpu_is_tuned(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

#define CPU_TUNED(linkage, type, name, parameters, arguments)                                      \
    static TUNED OUT_OF_LINE __attribute__((flatten, aligned(64))) type name##_avx2 parameters {   \
        return name##_body(INSTRUCTIONS_AVX2, CPU_UNWRAP arguments);                               \
    }                                                                                              \
    static OUT_OF_LINE type name##_plain parameters {                                              \
        return name##_body(INSTRUCTIONS_PLAIN, CPU_UNWRAP arguments);                              \
    }                                                                                              \
    linkage type name parameters {                                                                 \
        return cpu_is_tuned() ? name##_avx2 arguments : name##_plain arguments;                    \
    }
#else
#define CPU_TUNED(linkage, type, name, parameters, arguments)                                      \
    linkage type name parameters {                                                                 \
        return name##_body(INSTRUCTIONS_PLAIN, CPU_UNWRAP arguments);                              \
    }
#endif

/* Four words in one register. */
typedef uint64_t quad __attribute__((vector_size(32)));

#ifdef CPU_HAS_QUADS
typedef long long signed_quad __attribute__((vector_size(32)));
typedef int half_quad __attribute__((vector_size(32)));
typedef double real_quad __attribute__((vector_size(32)));

#define QUAD_INLINE static inline TUNED
#define EACH_SET(X)                                                                                \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define QUAD_MASK(set) {-((set)&1), -((set) >> 1 & 1), -((set) >> 2 & 1), -((set) >> 3)},
/* The halves of each word in the set, lowest first. */
#define LOWEST_HALVES(set) (2 * __builtin_ctz((set) | 8)), (2 * __builtin_ctz((set) | 8) + 1)
#define BUT_LOWEST(set) ((set) & ((set)-1))
#define QUAD_ORDER(set)                                                                            \
    {LOWEST_HALVES(set), LOWEST_HALVES(BUT_LOWEST(set)),                                           \
     LOWEST_HALVES(BUT_LOWEST(BUT_LOWEST(set))), 6, 7},

QUAD_INLINE quad quad_mask(size_t which) {
    static const signed_quad masks[] = {EACH_SET(QUAD_MASK)};
    return (quad)masks[which];
}

/* The first `count` of four words, or none if that is -1. The others are not read, and are zero. */
QUAD_INLINE quad quad_load(const uint64_t *words, ptrdiff_t count) {
    static const signed_quad masks[] = {{0}, {0}, {-1}, {-1, -1}, {-1, -1, -1}, {-1, -1, -1, -1}};
    return (quad)__builtin_ia32_maskloadq256((const signed_quad *)words, masks[count + 1]);
}

QUAD_INLINE quad quad_of(const uint64_t *words) {
    quad all;
    __builtin_memcpy(&all, words, sizeof all);
    return all;
}

QUAD_INLINE size_t quad_negative(quad values) {
    return (unsigned)__builtin_ia32_movmskpd256((real_quad)values);
}

/* Stores the values that `which` selects, and returns their end. */
QUAD_INLINE uint64_t *quad_store(uint64_t *to, quad values, size_t which) {
    static const half_quad orders[] = {EACH_SET(QUAD_ORDER)};
    const half_quad packed = __builtin_ia32_permvarsi256((half_quad)values, orders[which]);
    __builtin_memcpy(to, &packed, sizeof packed);
    return to + bits_count(which);
}
#endif

/* Packs together the bits of `word` that `grid` selects, which are `step` apart from bit `skip` on.
 * The word has no others. */
ALWAYS_INLINE uint64_t cpu_pack_bits(enum instructions instructions, uint64_t word, uint64_t grid,
                                     uint32_t step, size_t skip) {
    uint64_t packed = 0;
#ifdef __x86_64__
    /* AMD's family 17h takes up to 300 cycles for it. */
    if (instructions == INSTRUCTIONS_AVX2 && !__builtin_cpu_is("amdfam17h")) {
        __asm__("pext %2, %1, %0" : "=r"(packed) : "r"(word), "r"(grid));
        return packed;
    }
#endif
    (void)instructions;
    (void)grid;
    word >>= skip;
    for (const uint32_t inverse = 4096 / step + 1; word != 0; word &= word - 1) {
        packed |= (uint64_t)1 << ((uint32_t)__builtin_ctzll(word) * inverse >> 12);
    }
    return packed;
}

/* One turn of a spinning wait. */
static inline void cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

#endif
