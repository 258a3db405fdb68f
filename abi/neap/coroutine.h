/* Coroutines whose stacks the client owns.
 *
 * A coroutine is any stable object whose layout or trace function reports its stack. The one that a
 * mutator is running is a root, and its slots are written with no barrier, as a root callback's
 * are. A collection reads each coroutine that has run since the last one once, and a minor
 * collection reads no other. */
#ifndef NEAP_COROUTINE_H
#define NEAP_COROUTINE_H

#include <neap/base.h>

NEAP_BEGIN_DECLS

/* Makes `coroutine`, or none if it is null, the running one, in O(1). Plain stores to it that came
 * since the last poll or boundary are covered too, so values may be passed before or after the
 * switch. What the open frames have allocated is left to the next minor collection, and they may go
 * on to end in any order or be dropped with neap_frame_unwind. Returns NEAP_BAD_ARGUMENT if the
 * object is not stable. Never collects. */
NEAP_API neap_status neap_coroutine_switch(neap_mutator *mutator, neap_object *coroutine);

NEAP_END_DECLS

#endif
