/* Random choices. Each step of a program has dice of its own, so that taking one step out leaves
 * the choices of the others as they were. */
#ifndef STRESS_DICE_H
#define STRESS_DICE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct dice {
    uint64_t state;
    uint32_t muted; /* a bit for each call of `extra` that must say no */
} dice;

extern dice current_dice;

/* The finaliser of SplitMix64. */
static inline uint64_t scramble(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline uint64_t roll(void) {
    return scramble(current_dice.state += 0x9e3779b97f4a7c15);
}

static inline uint32_t below(uint32_t bound) {
    return (uint32_t)((roll() >> 32) * bound >> 32);
}

static inline bool one_in(uint32_t odds) {
    return below(odds) == 0;
}

/* A number below 2 to the `bits`, of which each order of magnitude is as likely as another. */
static inline uint32_t magnitude(uint32_t bits) {
    return below((uint32_t)2 << below(bits));
}

/* Whether to do something that the step could do without. The shrinker mutes these. */
static inline bool extra(uint32_t percent) {
    const bool muted = current_dice.muted & 1;
    current_dice.muted >>= 1;
    return below(100) < percent && !muted;
}

/* Changes dice for a part of a step, and returns the ones to put back. */
static inline dice dice_borrow(uint64_t seed) {
    const dice previous = current_dice;
    current_dice = (dice){scramble(seed), 0};
    return previous;
}

/* The same, for a part whose number of rolls depends on the state of the heap. */
static inline dice dice_fork(void) {
    return dice_borrow(roll());
}

#endif
