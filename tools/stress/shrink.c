/* Delta debugging over a program's steps, then over its plan and the extras of each step. */
#include "shrink.h"

#include <stdlib.h>
#include <string.h>

#include "../common/system.h"
#include "tally.h"

enum {
    MUTABLE_EXTRAS = 8,
    MAX_STEPS_TO_POLISH = 200,
};

typedef struct shrinker {
    program best;
    program candidate;
    verdict failure;
    double patience;
    double deadline;
    bool improved;
} shrinker;

static void program_copy(program *to, const program *from) {
    memcpy(to, from, offsetof(program, steps) + from->step_count * sizeof(step));
}

static program *begin_candidate(shrinker *state) {
    program_copy(&state->candidate, &state->best);
    return &state->candidate;
}

static bool is_out_of_time(const shrinker *state) {
    return seconds_now() > state->deadline;
}

/* Keeps the candidate if it fails, without the steps that it never reached. */
static bool try_candidate(shrinker *state) {
    const verdict result = trial_of(&state->candidate, state->patience);
    const bool is_hang = result.ending == ENDED_IN_HANG;
    if (result.ending == ENDED_WELL || is_hang != (state->failure.ending == ENDED_IN_HANG)) {
        return false;
    }
    state->candidate.step_count = totals->position;
    program_copy(&state->best, &state->candidate);
    state->failure = result;
    state->improved = true;
    progress_show("shrinking: %u steps", state->best.step_count);
    return true;
}

static bool try_without(shrinker *state, uint32_t first, uint32_t count) {
    program *const candidate = begin_candidate(state);
    memmove(&candidate->steps[first], &candidate->steps[first + count],
            (candidate->step_count - first - count) * sizeof(step));
    candidate->step_count -= count;
    return try_candidate(state);
}

static void remove_runs(shrinker *state) {
    for (uint32_t run = state->best.step_count; run > 0; run = run > 4 ? run / 2 : run - 1) {
        for (uint32_t first = 0; first + run <= state->best.step_count && !is_out_of_time(state);) {
            first += try_without(state, first, run) ? 0 : run > 4 ? run : 1;
        }
    }
}

static void remove_operations(shrinker *state) {
    const operation *all[MAX_OPERATIONS];
    for (uint32_t i = operations_list(all); i-- > 0 && !is_out_of_time(state);) {
        program *const candidate = begin_candidate(state);
        uint32_t kept = 0;
        for (uint32_t j = 0; j < candidate->step_count; j++) {
            candidate->steps[kept] = candidate->steps[j];
            kept += candidate->steps[j].operation != all[i];
        }
        if (kept < candidate->step_count) {
            candidate->step_count = kept;
            try_candidate(state);
        }
    }
}

static void simplify_plan(shrinker *state) {
    for (size_t i = 0; i < TRAIT_COUNT && !is_out_of_time(state); i++) {
        if (state->best.plan.traits[i] != 0) {
            begin_candidate(state)->plan.traits[i] = 0;
            try_candidate(state);
        }
    }
}

static void mute_extras(shrinker *state) {
    for (uint32_t i = 0; i < state->best.step_count; i++) {
        for (uint32_t bit = 0; bit < MUTABLE_EXTRAS && i < state->best.step_count; bit++) {
            if (state->best.steps[i].muted == UINT32_MAX || is_out_of_time(state)) {
                break;
            }
            /* All of a step's extras at once, and failing that one at a time. */
            const uint32_t muted = bit == 0 ? UINT32_MAX : (uint32_t)1 << (bit - 1);
            if ((state->best.steps[i].muted & muted) != muted) {
                begin_candidate(state)->steps[i].muted |= muted;
                try_candidate(state);
            }
        }
    }
}

verdict shrink(const program *failing, double seconds, double patience, transcript *recorded) {
    shrinker *const state = must_allocate(sizeof *state);
    program_copy(&state->best, failing);
    state->failure = trial_of(failing, patience);
    state->patience = patience / 5;
    state->deadline = seconds_now() + seconds;
    state->best.step_count = totals->position;
    for (state->improved = state->failure.ending != ENDED_WELL;
         state->improved && !is_out_of_time(state);) {
        state->improved = false;
        remove_operations(state);
        remove_runs(state);
        simplify_plan(state);
        if (state->best.step_count <= MAX_STEPS_TO_POLISH) {
            mute_extras(state);
        }
    }
    progress_clear();
    recording = recorded;
    recorded->length = 0;
    const verdict result = trial_of(&state->best, patience);
    recording = NULL;
    free(state);
    return result;
}
