/* What a function learns from its boundaries. */
#include "gc/policy/feedback.h"

#include "gc/base/bits.h"
#include "gc/base/os.h"

enum {
    /* Costs, in bytes freed. Each of those spares a little of a minor collection and of the cache.
     */
    FRAME_COST = 1024,
    ADOPTION_COST = 2048,
    EVACUATION_COST = 8192,
    STORE_COST = 512,
    READ_COST = 64,
    COPY_COST = 32,
    TRIAL_BALANCE = 16 * FRAME_COST,
    /* Enough to last from one sample of its inline resets to the next. */
    EARNING_BALANCE = 128 * KIB,
    MOST_BALANCE = 4 * MIB,
    TRIAL_RETURNS = 32,
    MOST_FAILURES = 10,
};

static struct feedback back_off(struct feedback known, uint64_t collections) {
    if (known.wakes_at == 0) {
        known.wakes_at = collections + ((uint64_t)2 << known.failures);
        known.failures = (uint32_t)size_min(known.failures + 1, MOST_FAILURES);
    }
    return known;
}

static struct feedback on_trial(neap_frame_hint hint, uint32_t failures) {
    return (struct feedback){.return_patience = FIRST_RETURN_PATIENCE,
                             .loop_patience = FIRST_LOOP_PATIENCE,
                             .standing = FUNCTION_ON_TRIAL,
                             .hint = hint,
                             .balance = TRIAL_BALANCE,
                             .trial_returns = TRIAL_RETURNS,
                             .failures = failures};
}

struct feedback feedback_start(neap_frame_hint hint, uint64_t collections) {
    struct feedback known = on_trial(hint, hint == NEAP_HINT_PARENT_THIN ? 2 : 0);
    known.standing = hint == NEAP_HINT_THIN          ? FUNCTION_EARNING
                     : hint == NEAP_HINT_PARENT_THIN ? FUNCTION_PARENT_THIN
                                                     : FUNCTION_ON_TRIAL;
    return hint == NEAP_HINT_PARENT_THIN ? back_off(known, collections) : known;
}

size_t boundary_waste(struct boundary_report report) {
    return report.outcome == BOUNDARY_DECLINED ? report.spared
                                               : size_less(report.copied, report.spared);
}

static bool has_paid(struct boundary_report report) {
    return report.outcome == BOUNDARY_EVACUATED && report.copied <= report.spared;
}

/* A client that says `thin` wants the frame, however little it frees. */
static int64_t gain(const struct feedback *known, struct boundary_report report) {
    const int64_t vacated = (int64_t)report.vacated;
    const int64_t logging = (int64_t)(STORE_COST * report.stores);
    if (report.outcome == BOUNDARY_ADOPTED || report.outcome == BOUNDARY_HELD_BACK) {
        return -ADOPTION_COST - logging;
    }
    if (report.outcome != BOUNDARY_RESET) {
        /* One bad evacuation may be chance, so it leaves some of a large balance. */
        const size_t copying = size_min(COPY_COST * boundary_waste(report), MOST_BALANCE / 3 * 2);
        const size_t freed = report.outcome == BOUNDARY_EVACUATED ? report.vacated : 0;
        return (int64_t)size_less(freed, report.copied + READ_COST * report.read) -
               (int64_t)copying - EVACUATION_COST - logging;
    }
    const int64_t each = vacated - (known->hint == NEAP_HINT_THIN ? 0 : FRAME_COST);
    return each - logging - (report.stores != 0 ? ADOPTION_COST : 0) +
           each * (int64_t)(report.unseen / size_max(report.vacated, FRAME_COST / 2));
}

static struct feedback settle(struct feedback known, uint64_t collections, int64_t gained) {
    known.balance = known.balance + gained < MOST_BALANCE ? known.balance + gained : MOST_BALANCE;
    if (known.balance < 0) {
        known.standing = FUNCTION_PARENT_THIN;
        return back_off(known, collections);
    }
    if (known.standing == FUNCTION_ON_TRIAL && known.balance >= EARNING_BALANCE) {
        known.standing = FUNCTION_EARNING;
    }
    return known;
}

struct feedback feedback_returned(struct feedback known, uint64_t collections,
                                  struct boundary_report report) {
    if (report.outcome == BOUNDARY_HELD_BACK) {
        return known;
    }
    known = settle(known, collections, gain(&known, report));
    if (known.standing == FUNCTION_ON_TRIAL && --known.trial_returns == 0) {
        known = settle(known, collections,
                       known.balance >= TRIAL_BALANCE ? EARNING_BALANCE : -MOST_BALANCE);
    }
    if (report.outcome == BOUNDARY_RESET || report.outcome == BOUNDARY_ADOPTED) {
        return known;
    }
    known.return_is_proven = has_paid(report);
    if (!known.return_is_proven) {
        known.return_patience = 4 * report.vacated;
        return back_off(known, collections);
    }
    known.return_patience =
        size_max(known.return_patience - known.return_patience / 4, FIRST_RETURN_PATIENCE);
    return known;
}

/* Objects get longer to die as patience grows, so it settles where few enough survive. A loop that
 * keeps what it makes does not cost the function its returns, which may free it all. */
struct feedback feedback_looped(struct feedback known, uint64_t collections,
                                struct boundary_report report) {
    const int64_t gained = gain(&known, report);
    known =
        settle(known, collections, gained > 0 ? gained : -(int64_t)(STORE_COST * report.stores));
    known.loop_is_proven = has_paid(report);
    const size_t reading = READ_COST * report.read;
    if (!known.loop_is_proven || reading > report.vacated / 2) {
        const size_t factor = report.copied > report.vacated / 2 ? 64 : 4;
        known.loop_patience = size_min(factor * size_max(known.loop_patience, report.vacated), GIB);
        return back_off(known, collections);
    }
    if (report.copied <= report.spared / 4 && reading < report.vacated / 8) {
        known.loop_patience =
            size_max(known.loop_patience - known.loop_patience / 8, FIRST_LOOP_PATIENCE);
    }
    return known;
}

struct feedback feedback_put_off(struct feedback known, uint64_t collections) {
    known.standing = FUNCTION_PARENT_THIN;
    known.wakes_at = collections + 1;
    return known;
}

struct feedback feedback_collected(struct feedback known, uint64_t collections) {
    return known.wakes_at != 0 && known.wakes_at <= collections
               ? on_trial(known.hint, known.failures)
               : known;
}
