/* Failures: those that a caller is told of, and invariants that do not hold. */
#ifndef GC_BASE_ERROR_H
#define GC_BASE_ERROR_H

#include <neap/base.h>

/* Returns `status`. */
__attribute__((format(printf, 3, 4), cold)) neap_status
error_set(neap_error *error, neap_status status, const char *format, ...);

/* One reason to refuse what a client gave. */
struct rule {
    bool is_broken;
    const char *fault;
};

/* The fault of the first rule that is broken. The list ends with {true, NULL}. */
static inline const char *first_fault(const struct rule *rules) {
    while (!rules->is_broken) {
        rules++;
    }
    return rules->fault;
}

/* A build that is configured with --enable-assertions stops at an invariant that does not hold, and
 * any other compiles it and leaves it out. */
#ifdef NEAP_ASSERTIONS
#undef NDEBUG
#include <assert.h>
#define ASSERT(condition) assert(condition)
#else
#define ASSERT(condition) ((void)(0 && (condition)))
#endif

#endif
