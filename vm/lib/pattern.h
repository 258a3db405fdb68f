/* Lua's patterns, compiled once and kept in a small cache. Nothing here knows the interpreter.
 *
 * Positions are offsets, so a match stays valid when its subject moves. */
#ifndef VM_LIB_PATTERN_H
#define VM_LIB_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PATTERN_MAX_CAPTURES = 32,
    PATTERN_MAX_CHOICES = 256, /* repetitions that may wait for backtracking at one time */
};

typedef struct Pattern Pattern;
typedef struct PatternCache PatternCache;

typedef enum CaptureKind {
    CAPTURE_TEXT,
    CAPTURE_POSITION,
    CAPTURE_UNFINISHED,
} CaptureKind;

typedef struct Span {
    size_t start;
    size_t end;
} Span;

typedef struct Match {
    Span whole;
    unsigned capture_count;
    uint32_t position_captures;   /* one bit each */
    uint32_t unfinished_captures; /* likewise */
    Span captures[PATTERN_MAX_CAPTURES];
    const char *fault; /* the message for PATTERN_FAULT, valid as long as the pattern is */
} Match;

typedef enum PatternOutcome {
    PATTERN_MISSED,
    PATTERN_MATCHED,
    PATTERN_FAULT,
} PatternOutcome;

/* Returns null without memory. */
PatternCache *pattern_cache_new(void);
/* Accepts null. */
void pattern_cache_free(PatternCache *cache);

/* The compiled form of `text`, valid until the next call with this cache, or null without memory.
 * A malformed pattern compiles too, and reports its fault when a match gets that far. A leading
 * '^' is an ordinary character: the caller removes it and asks for an anchored search. `hash`
 * only chooses the place in the cache. */
const Pattern *pattern_compile(PatternCache *cache, const char *text, size_t length, uint32_t hash);

/* Finds the leftmost match that starts at `from`, or later unless `anchored`. */
PatternOutcome pattern_search(const Pattern *compiled, const char *subject, size_t length,
                              size_t from, bool anchored, Match *match);

/* Whether `text` has no character with a meaning in patterns. */
bool pattern_is_plain(const char *text, size_t length);

static inline CaptureKind pattern_capture_kind(const Match *match, unsigned index) {
    if ((match->position_captures >> index) & 1) {
        return CAPTURE_POSITION;
    }
    return (match->unfinished_captures >> index) & 1 ? CAPTURE_UNFINISHED : CAPTURE_TEXT;
}

#endif
