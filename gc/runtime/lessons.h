/* What boundaries learn from the policy, and it from them. */
#ifndef GC_RUNTIME_LESSONS_H
#define GC_RUNTIME_LESSONS_H

#include "gc/runtime/heap.h"

/* The function that answers for a lane, or null if that has lost its boundaries or is gone. A frame
 * on the floor has a lane whatever its function has earned. */
struct tracked_function *lesson_owner(const struct mutator *m, const neap_frame *lane);
/* Whether a boundary may evacuate. If not, the report's outcome says why.
 *
 * A function whose last evacuation paid always may. Any other has its survivors counted first.
 * What one frame could not free, its callers seldom can, so after a failure those that `may_wait`
 * are held back for a while. */
bool lesson_allows(struct mutator *m, const struct tracked_function *function,
                   const struct evacuation *plan, bool may_wait, struct boundary_report *report);
/* After a return, or else a back-edge. It fills in the report's `spared`. */
void lesson_learn(struct mutator *m, struct tracked_function *function, bool returned,
                  struct boundary_report report);
/* For the return of a frame that had no boundary to show. */
void lesson_put_off(struct mutator *m, const neap_frame *frame);
/* Tells feedback of the stores that the innermost lane has cost, whose boundary may be far off. */
void lesson_charge_stores(struct mutator *m, struct part *part);
/* The innermost frame with boundaries that owns most of a full arena from which little has escaped,
 * or null. */
neap_frame *lesson_find_filler(const struct mutator *m);
/* Whether this boundary ends a frame, or an iteration, that overflowed the nursery. */
bool lesson_ends_overflow(struct mutator *m, bool returns);

#endif
