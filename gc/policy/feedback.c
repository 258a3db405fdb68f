/* What a function learns from its boundaries. */
#include "gc/policy/feedback.h"

#include "gc/base/bits.h"
#include "gc/base/os.h"

enum {
    STRIKES_ALLOWED = 128,
    CONSTRUCTOR_STRIKES = 8, /* for a return whose result was the frame's own */
    MOST_FAILURES = 10,
};

static struct feedback back_off(struct feedback known, uint64_t collections) {
    if (known.wakes_at == 0) {
        known.wakes_at = collections + ((uint64_t)2 << known.failures);
        known.failures = (uint32_t)size_min(known.failures + 1, MOST_FAILURES);
    }
    return known;
}

static struct feedback afresh(neap_frame_hint hint, uint32_t failures) {
    return (struct feedback){.return_patience = FIRST_RETURN_PATIENCE,
                             .loop_patience = FIRST_LOOP_PATIENCE,
                             .hint = hint,
                             .failures = failures};
}

struct feedback feedback_start(neap_frame_hint hint, uint64_t collections) {
    if (hint != NEAP_HINT_PARENT_THIN) {
        return afresh(hint, 0);
    }
    struct feedback known = afresh(hint, 2);
    known.parent_thin = true;
    return back_off(known, collections);
}

struct feedback feedback_adopted(struct feedback known, uint64_t collections, uint64_t reset,
                                 bool result_was_owned) {
    if (known.strikes == 0) {
        known.reset_at_first_strike = reset;
    }
    known.strikes += result_was_owned ? CONSTRUCTOR_STRIKES : 1;
    if (known.strikes < STRIKES_ALLOWED) {
        return known;
    }
    known.strikes = 0;
    /* Inline resets go unseen, so a thin function is believed while plenty are happening. */
    if (known.hint == NEAP_HINT_THIN &&
        reset - known.reset_at_first_strike >= STRIKES_ALLOWED * 64) {
        return known;
    }
    known.parent_thin = true;
    return back_off(known, collections);
}

struct feedback feedback_returned(struct feedback known, uint64_t collections, size_t vacated,
                                  size_t copied) {
    if (copied > vacated / 4) {
        known.return_patience = 4 * vacated;
        return back_off(known, collections);
    }
    known.strikes = 0;
    known.return_patience = size_max(known.return_patience / 2, FIRST_RETURN_PATIENCE);
    return known;
}

/* Objects get longer to die as patience grows, so it settles where few enough survive. */
struct feedback feedback_looped(struct feedback known, uint64_t collections, size_t vacated,
                                size_t copied, size_t work) {
    const size_t cost = size_max(copied, 8 * work);
    known.parent_thin = false;
    if (cost > vacated / 16) {
        known.loop_patience = size_min(2 * size_max(known.loop_patience, vacated), GIB);
        return back_off(known, collections);
    }
    known.strikes = 0;
    if (cost < vacated / 64) {
        known.loop_patience =
            size_max(known.loop_patience - known.loop_patience / 8, FIRST_LOOP_PATIENCE);
    }
    return known;
}

struct feedback feedback_collected(struct feedback known, uint64_t collections) {
    return known.wakes_at != 0 && known.wakes_at <= collections ? afresh(known.hint, known.failures)
                                                                : known;
}
