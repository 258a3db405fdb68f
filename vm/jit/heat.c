/* When a place is hot enough to record.
 *
 * Compiling pays only if the code goes on to run a great deal, which cannot be known. So the
 * compiler has an allowance, a small share of the time that passes, to spend on what is merely
 * warm. Past that, it takes only what has already run for far longer than compiling it would. */
#include "vm/jit/trace.h"

#include <time.h>

enum {
    MAX_ATTEMPTS = 8, /* at recording from one place, before it is blacklisted */
    MOST_DOUBLINGS = 12,
    ARRIVALS_PER_LOOK = 32, /* at the clock */
    TIME_PER_COST = 40,     /* the allowance is one part in so many */
    DEAR = 200,             /* times as many arrivals as are warm need no allowance */
    /* In nanoseconds. The costs are estimates, so that a small program is compiled alike on every
     * machine. */
    SAVINGS = 2000000, /* the most that is saved up, and what there is at the start */
    RECORDING_COST = 12000,
    INSTRUCTION_COST = 150,
};

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

void heat_charge(Jit *jit, uint32_t instructions) {
    const int64_t earliest = now() - (int64_t)SAVINGS * TIME_PER_COST;
    jit->paid_until = (jit->paid_until > earliest ? jit->paid_until : earliest) +
                      (RECORDING_COST + (int64_t)instructions * INSTRUCTION_COST) * TIME_PER_COST;
}

bool heat_is_blacklisted(const Heat *heat) {
    return heat->attempts > MAX_ATTEMPTS;
}

static bool has_waited(Jit *jit, Heat *heat, uint32_t arrivals, uint32_t warm) {
    const uint32_t doublings = heat->evictions < MOST_DOUBLINGS ? heat->evictions : MOST_DOUBLINGS;
    const uint32_t least = warm << doublings;
    const uint32_t before = heat->arrivals;
    heat->arrivals += arrivals;
    /* Each failure shifts the wait, so that the next attempt meets another path. */
    const uint32_t shift = (1U << heat->attempts) - 1;
    if (heat->arrivals < least + shift) {
        return false;
    }
    bool looks =
        before < least + shift || before / ARRIVALS_PER_LOOK != heat->arrivals / ARRIVALS_PER_LOOK;
    if (looks) {
        jit->is_overdrawn = now() < jit->paid_until;
    }
    return heat->arrivals >= least * DEAR + shift || (looks && !jit->is_overdrawn);
}

bool heat_is_due(Jit *jit, Heat *heat, uint32_t arrivals, uint32_t warm) {
    if (heat_is_blacklisted(heat) || jit->broken ||
        (!jit->options.eager && !has_waited(jit, heat, arrivals, warm)) || !traces_make_room(jit)) {
        return false;
    }
    heat->attempts++;
    /* A place that has had to wait for the allowance need not do so again for each attempt. */
    heat->arrivals -= heat->arrivals < warm ? heat->arrivals : warm;
    jit->statistics.blacklisted += heat_is_blacklisted(heat);
    return !heat_is_blacklisted(heat);
}
