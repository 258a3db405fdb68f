/* Invariants. A build that is configured with --enable-assertions stops at one that does not hold,
 * and any other compiles it and leaves it out. */
#ifndef GC_BASE_ASSERT_H
#define GC_BASE_ASSERT_H

#ifdef NEAP_ASSERTIONS
#undef NDEBUG
#include <assert.h>
#define ASSERT(condition) assert(condition)
#else
#define ASSERT(condition) ((void)(0 && (condition)))
#endif

#endif
