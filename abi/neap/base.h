/* The vocabulary that every other header shares: words, references, representations, statuses. */
#ifndef NEAP_BASE_H
#define NEAP_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if UINTPTR_MAX != UINT64_MAX
#error "Neap needs a 64-bit target"
#endif

/* Changes whenever code compiled from these headers would misbehave on another release. */
#define NEAP_ABI_VERSION 2

#define NEAP_API __attribute__((visibility("default")))
#define NEAP_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define NEAP_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Tells the compiler how likely a new object is to be young. A runtime that is past step 1 defines
 * NEAP_EXPECT_YOUNG, which lays its allocations out for that case. It changes only their speed. */
#ifdef NEAP_EXPECT_YOUNG
#define NEAP_ODDS_OF_YOUNG(condition) NEAP_LIKELY(condition)
#elif __GNUC__ >= 9 || (defined(__clang__) && __clang_major__ >= 11)
#define NEAP_ODDS_OF_YOUNG(condition) __builtin_expect_with_probability(!!(condition), 1, 0.5)
#else
#define NEAP_ODDS_OF_YOUNG(condition) (condition)
#endif

/* An inline path. The library exports a twin of each under the same name. */
#ifndef NEAP_INLINE
#define NEAP_INLINE NEAP_API extern inline __attribute__((gnu_inline, always_inline))
#endif

#ifdef __cplusplus
#define NEAP_BEGIN_DECLS extern "C" {
#define NEAP_END_DECLS }
#else
#define NEAP_BEGIN_DECLS
#define NEAP_END_DECLS
#endif

NEAP_BEGIN_DECLS

typedef struct neap_heap neap_heap;
typedef struct neap_mutator neap_mutator;
typedef struct neap_layout neap_layout;
typedef struct neap_tracer neap_tracer;
typedef struct neap_frame neap_frame;
typedef struct neap_fiber neap_fiber;

/* A reference is the address of an object's payload, whose C type is the client's own. */
typedef void neap_object;

/* One word of a payload or a stack. A slot is a `neap_word *`; it may overlay any 8-byte field. */
typedef uint64_t __attribute__((may_alias)) neap_word;

/* What a word holds. Zero is a null or scalar value in every representation. */
typedef enum neap_repr {
    NEAP_REPR_BITS,    /* scalar with no stated meaning */
    NEAP_REPR_INT,     /* int64_t */
    NEAP_REPR_FLOAT,   /* double */
    NEAP_REPR_BOOL,    /* 0 or 1 */
    NEAP_REPR_TAG,     /* an enum's case index, or the second word of a paired value */
    NEAP_REPR_REF,     /* a reference, or null */
    NEAP_REPR_FOREIGN, /* a reference, or any pointer that leads outside the heap */
    NEAP_REPR_TAGGED,  /* a reference if its low bits say so: neap_options.tagged */
    NEAP_REPR_NANBOX,  /* a reference if its high bits say so: neap_options.nanbox */
    NEAP_REPR_PAIRED,  /* a reference if the next word says so: neap_options.paired */
} neap_repr;

/* A run of `count` values of one representation. A paired value takes two words. */
typedef struct neap_slots {
    neap_word *words;
    uint32_t count;
    neap_repr repr;
} neap_slots;

/* A call that "fails for room" could not get memory. If it may not collect, that is NEAP_RETRY, for
 * a bounded number of tries, and then NEAP_OUT_OF_MEMORY. */
typedef enum neap_status {
    NEAP_OK,
    NEAP_RETRY,          /* no room yet: call neap_poll_retry, then try again */
    NEAP_OUT_OF_MEMORY,  /* no room, even after a full collection */
    NEAP_STACK_OVERFLOW, /* too many frames, or too many words on the value stack */
    NEAP_TOO_LARGE,      /* a length that no object can have */
    NEAP_BAD_LAYOUT,     /* an inconsistent layout or descriptor */
    NEAP_BAD_ARGUMENT,
    NEAP_BAD_OPTION,
    NEAP_BAD_VERSION, /* the program was built from another release's headers */
    NEAP_CORRUPT,     /* the verifier found a fault, or a native frame has no stack map */
} neap_status;

enum {
    NEAP_MESSAGE_BYTES = 508
};

typedef struct neap_error {
    neap_status status;
    char message[NEAP_MESSAGE_BYTES];
} neap_error;

/* The mutator's latest failure. A call that succeeds leaves it unspecified. */
NEAP_API const neap_error *neap_last_error(const neap_mutator *mutator);

/* The library's release, such as "0.1.0". */
NEAP_API const char *neap_version(void);

NEAP_INLINE neap_slots neap_slots_of(void *first, uint32_t count, neap_repr repr) {
    const neap_slots slots = {(neap_word *)first, count, repr};
    return slots;
}

#define NEAP_NO_SLOTS neap_slots_of(NULL, 0, NEAP_REPR_REF)

/* How many words one value of a run takes. */
NEAP_INLINE size_t neap_repr_stride(neap_repr repr) {
    return repr == NEAP_REPR_PAIRED ? 2 : 1;
}

NEAP_INLINE bool neap_repr_may_be_ref(neap_repr repr) {
    return repr >= NEAP_REPR_REF;
}

NEAP_END_DECLS

#endif
