/* Runs a compiled pattern. Backtracking uses a bounded array of choices, not the C stack. */
#include "vm/lib/pattern_program.h"

#include <string.h>

/* A repetition that could still end somewhere else. */
typedef struct Choice {
    const Step *step;
    const uint8_t *start; /* the earliest end that it may have */
    const uint8_t *at;    /* the end being tried */
} Choice;

typedef struct Subject {
    const uint8_t *begin;
    const uint8_t *end;
} Subject;

static const uint8_t *skip_run(const Pattern *compiled, ByteSet set, const uint8_t *at,
                               const uint8_t *end) {
    if (set == compiled->any) {
        return end;
    }
    while (at < end && set[*at]) {
        at++;
    }
    return at;
}

static bool can_follow(const Step *step, const uint8_t *at, const uint8_t *end) {
    return !step->follow || (at < end && step->follow[*at]);
}

/* The latest end of a greedy run, from `at` down to `start`, that can be followed. Null if none. */
static const uint8_t *retreat(const Step *step, const uint8_t *start, const uint8_t *at,
                              const uint8_t *end) {
    while (!can_follow(step, at, end)) {
        if (at-- == start) {
            return NULL;
        }
    }
    return at;
}

/* The earliest end of a lazy run, from `at` on, that can be followed. Null if none. */
static const uint8_t *advance(const Step *step, const uint8_t *at, const uint8_t *end) {
    const ByteSet follow = step->follow;
    if (!follow) {
        return at;
    }
    for (const ByteSet set = step->set; at < end; at++) {
        if (follow[*at]) {
            return at;
        }
        if (!set[*at]) {
            break;
        }
    }
    return NULL;
}

/* The next end that a repetition can try, or null. */
static const uint8_t *reconsider(const Choice *open, const uint8_t *end) {
    if (open->step->kind == STEP_LAZY) {
        const bool can_grow = open->at < end && open->step->set[*open->at];
        return can_grow ? advance(open->step, open->at + 1, end) : NULL;
    }
    return open->at > open->start ? retreat(open->step, open->start, open->at - 1, end) : NULL;
}

static const uint8_t *skip_balanced(const Step *step, const uint8_t *at, const uint8_t *end) {
    if (at == end || *at != step->opener) {
        return NULL;
    }
    size_t depth = 1;
    while (++at < end) {
        if (*at != step->closer) {
            depth += *at == step->opener;
        } else if (--depth == 0) {
            return at + 1;
        }
    }
    return NULL;
}

static bool at_frontier(ByteSet set, const uint8_t *at, Subject text) {
    return !set[at > text.begin ? at[-1] : 0] && set[at < text.end ? *at : 0];
}

static const uint8_t *skip_repeated(const Pattern *compiled, const Match *match, unsigned capture,
                                    const uint8_t *at, Subject text) {
    if ((compiled->position_captures >> capture) & 1) {
        return NULL;
    }
    const Span span = match->captures[capture];
    const size_t length = span.end - span.start;
    const bool same =
        length <= (size_t)(text.end - at) && memcmp(at, text.begin + span.start, length) == 0;
    return same ? at + length : NULL;
}

/* Tries the one starting position `at`. */
static inline PatternOutcome attempt(const Pattern *compiled, Subject text, const uint8_t *at,
                                     Match *match) {
    Choice choices[PATTERN_MAX_CHOICES];
    Choice *top = choices;
    for (const Step *step = compiled->steps;; step++) {
        const uint8_t *const start = at;
        switch (step->kind) {
        case STEP_ONE:
            if (at < text.end && step->set[*at]) {
                at++;
                continue;
            }
            at = NULL;
            break;
        case STEP_RUN:
            at = skip_run(compiled, step->set, at, text.end);
            continue;
        case STEP_OPEN:
            match->captures[step->capture].start = (size_t)(at - text.begin);
            continue;
        case STEP_CLOSE:
            match->captures[step->capture].end = (size_t)(at - text.begin);
            continue;
        case STEP_OPTIONAL:
            at += at < text.end && step->set[*at];
            break;
        case STEP_GREEDY:
            at = retreat(step, start, skip_run(compiled, step->set, at, text.end), text.end);
            break;
        case STEP_LAZY:
            at = advance(step, at, text.end);
            break;
        case STEP_BALANCED:
            at = skip_balanced(step, at, text.end);
            break;
        case STEP_FRONTIER:
            at = at_frontier(step->set, at, text) ? at : NULL;
            break;
        case STEP_REPEAT_CAPTURE:
            at = skip_repeated(compiled, match, step->capture, at, text);
            break;
        case STEP_AT_END:
            at = at == text.end ? at : NULL;
            break;
        case STEP_ACCEPT:
            match->whole.end = (size_t)(at - text.begin);
            return PATTERN_MATCHED;
        case STEP_FAULT:
            match->fault = compiled->fault;
            return PATTERN_FAULT;
        }
        if (at) {
            const bool can_shrink =
                at > start && (step->kind == STEP_GREEDY || step->kind == STEP_OPTIONAL);
            if (can_shrink || step->kind == STEP_LAZY) {
                if (top == choices + PATTERN_MAX_CHOICES) {
                    match->fault = "pattern too complex";
                    return PATTERN_FAULT;
                }
                *top++ = (Choice){step, start, at};
            }
            continue;
        }
        while (top > choices && !(at = reconsider(top - 1, text.end))) {
            top--;
        }
        if (!at) {
            return PATTERN_MISSED;
        }
        top[-1].at = at;
        step = top[-1].step;
    }
}

/* The first position from `at` on whose byte can start a match, or null. */
static const uint8_t *next_candidate(const Pattern *compiled, const uint8_t *at,
                                     const uint8_t *end) {
    if (compiled->first_byte >= 0) {
        return memchr(at, compiled->first_byte, (size_t)(end - at));
    }
    const ByteSet first = compiled->first;
    if (!first) {
        return at;
    }
    for (; at < end; at++) {
        if (first[*at]) {
            return at;
        }
    }
    return NULL;
}

PatternOutcome pattern_search(const Pattern *compiled, const char *subject, size_t length,
                              size_t from, bool anchored, Match *match) {
    const Subject text = {(const uint8_t *)subject, (const uint8_t *)subject + length};
    for (const uint8_t *at = text.begin + from;; at++) {
        if (!anchored && !(at = next_candidate(compiled, at, text.end))) {
            return PATTERN_MISSED;
        }
        const PatternOutcome outcome = attempt(compiled, text, at, match);
        if (outcome != PATTERN_MISSED) {
            match->whole.start = (size_t)(at - text.begin);
            match->capture_count = compiled->capture_count;
            match->position_captures = compiled->position_captures;
            match->unfinished_captures = compiled->unfinished_captures;
            return outcome;
        }
        if (anchored || at == text.end) {
            return PATTERN_MISSED;
        }
    }
}
