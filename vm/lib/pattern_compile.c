/* Turns a pattern's text into steps, and keeps the most recently used results.
 *
 * A pattern is one block: its steps, then its bracketed sets, then a copy of its text. Every other
 * set belongs to the cache or is constant. */
#include "vm/lib/pattern_program.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    CACHE_BUCKET_BITS = 7,
    CACHE_WAYS = 2,
    CACHE_LONGEST_TEXT = 512,
};

static const char class_letters[] = "acdglpsuwxz";

enum {
    CLASS_COUNT = sizeof class_letters - 1
};

struct PatternCache {
    Pattern *buckets[1 << CACHE_BUCKET_BITS][CACHE_WAYS]; /* the more recently compiled first */
    Pattern *oversized;                                   /* the latest one too long for those */
    uint8_t any[BYTE_VALUES];
    bool class_ready[CLASS_COUNT];
    uint8_t classes[CLASS_COUNT][2][BYTE_VALUES]; /* each class, then its complement */
};

/* Every set of one byte is a window on this array. */
static const uint8_t lone_member[2 * BYTE_VALUES] = {[BYTE_VALUES] = 1};

typedef struct PatternCompiler {
    PatternCache *cache;
    Pattern *out;
    Step *next_step;
    uint8_t *next_set;
    const uint8_t *at;
    const uint8_t *end;
} PatternCompiler;

static ByteSet set_of_byte(uint8_t byte) {
    return lone_member + BYTE_VALUES - byte;
}

static bool class_holds(char letter, int byte) {
    switch (letter) {
    case 'a':
        return isalpha(byte);
    case 'c':
        return iscntrl(byte);
    case 'd':
        return isdigit(byte);
    case 'g':
        return isgraph(byte);
    case 'l':
        return islower(byte);
    case 'p':
        return ispunct(byte);
    case 's':
        return isspace(byte);
    case 'u':
        return isupper(byte);
    case 'w':
        return isalnum(byte);
    case 'x':
        return isxdigit(byte);
    default:
        return byte == 0;
    }
}

/* What '%' and `letter` stand for. */
static ByteSet set_of_escape(PatternCache *cache, uint8_t letter) {
    const bool complement = letter >= 'A' && letter <= 'Z';
    const char *const found =
        memchr(class_letters, complement ? letter - 'A' + 'a' : letter, CLASS_COUNT);
    if (!found) {
        return set_of_byte(letter);
    }
    const size_t index = (size_t)(found - class_letters);
    if (!cache->class_ready[index]) {
        for (int byte = 0; byte < BYTE_VALUES; byte++) {
            const bool member = class_holds(*found, byte);
            cache->classes[index][0][byte] = member;
            cache->classes[index][1][byte] = !member;
        }
        cache->class_ready[index] = true;
    }
    return cache->classes[index][complement];
}

static void set_include(uint8_t *restrict set, const uint8_t *restrict more) {
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        set[byte] |= more[byte];
    }
}

static bool sets_overlap(ByteSet a, ByteSet b) {
    uint8_t shared = 0;
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        shared |= a[byte] & b[byte];
    }
    return shared;
}

static Step *emit(PatternCompiler *c, StepKind kind, ByteSet set) {
    *c->next_step = (Step){.kind = kind, .set = set};
    return c->next_step++;
}

static bool fault(PatternCompiler *c, const char *message) {
    snprintf(c->out->fault, sizeof c->out->fault, "%s", message);
    return false;
}

/* The ']' that ends the set whose first member is at `first`, or null. */
static const uint8_t *find_set_end(const uint8_t *first, const uint8_t *end) {
    for (const uint8_t *at = first; at < end; at++) {
        if (*at == ']' && at > first) {
            return at;
        }
        at += *at == '%';
    }
    return NULL;
}

/* Reads what follows a '['. Returns null after a fault. */
static ByteSet read_bracketed(PatternCompiler *c) {
    const bool complement = c->at < c->end && *c->at == '^';
    const uint8_t *at = c->at + complement;
    const uint8_t *const close = find_set_end(at, c->end);
    if (!close) {
        fault(c, "malformed pattern (missing ']')");
        return NULL;
    }
    uint8_t *const set = memset(c->next_set, 0, BYTE_VALUES);
    c->next_set += BYTE_VALUES;
    while (at < close) {
        if (*at == '%') {
            set_include(set, set_of_escape(c->cache, at[1]));
            at += 2;
        } else if (at + 2 < close && at[1] == '-') {
            if (at[0] <= at[2]) {
                memset(set + at[0], 1, (size_t)(at[2] - at[0]) + 1);
            }
            at += 3;
        } else {
            set[*at++] = 1;
        }
    }
    if (complement) {
        for (int byte = 0; byte < BYTE_VALUES; byte++) {
            set[byte] ^= 1;
        }
    }
    c->at = close + 1;
    return set;
}

static bool accept(PatternCompiler *c, uint8_t wanted) {
    const bool found = c->at < c->end && *c->at == wanted;
    c->at += found;
    return found;
}

/* Emits one character of `set` under whatever repetition follows it. */
static bool compile_repetition(PatternCompiler *c, ByteSet set) {
    if (accept(c, '+')) {
        emit(c, STEP_ONE, set);
        emit(c, STEP_GREEDY, set);
    } else if (accept(c, '*')) {
        emit(c, STEP_GREEDY, set);
    } else if (accept(c, '-')) {
        emit(c, STEP_LAZY, set);
    } else {
        emit(c, accept(c, '?') ? STEP_OPTIONAL : STEP_ONE, set);
    }
    return true;
}

static bool compile_open(PatternCompiler *c) {
    Pattern *const out = c->out;
    if (out->capture_count == PATTERN_MAX_CAPTURES) {
        return fault(c, "too many captures");
    }
    const uint32_t bit = UINT32_C(1) << out->capture_count;
    if (accept(c, ')')) {
        out->position_captures |= bit;
    } else {
        out->unfinished_captures |= bit;
    }
    emit(c, STEP_OPEN, NULL)->capture = (uint8_t)out->capture_count++;
    return true;
}

static bool compile_close(PatternCompiler *c) {
    if (c->out->unfinished_captures == 0) {
        return fault(c, "invalid pattern capture");
    }
    const int innermost = 31 - __builtin_clz(c->out->unfinished_captures);
    c->out->unfinished_captures &= ~(UINT32_C(1) << innermost);
    emit(c, STEP_CLOSE, NULL)->capture = (uint8_t)innermost;
    return true;
}

static bool compile_back_reference(PatternCompiler *c, unsigned number) {
    Pattern *const out = c->out;
    if (number == 0 || number > out->capture_count ||
        ((out->unfinished_captures >> (number - 1)) & 1)) {
        snprintf(out->fault, sizeof out->fault, "invalid capture index %%%u", number);
        return false;
    }
    emit(c, STEP_REPEAT_CAPTURE, NULL)->capture = (uint8_t)(number - 1);
    return true;
}

static bool compile_escape(PatternCompiler *c) {
    if (c->at == c->end) {
        return fault(c, "malformed pattern (ends with '%')");
    }
    const uint8_t letter = *c->at++;
    if (letter == 'b') {
        if (c->end - c->at < 2) {
            return fault(c, "malformed pattern (missing arguments to '%b')");
        }
        Step *const step = emit(c, STEP_BALANCED, set_of_byte(c->at[0]));
        step->opener = *c->at++;
        step->closer = *c->at++;
        return true;
    }
    if (letter == 'f') {
        if (!accept(c, '[')) {
            return fault(c, "missing '[' after '%f' in pattern");
        }
        const ByteSet set = read_bracketed(c);
        return set && emit(c, STEP_FRONTIER, set);
    }
    if (letter >= '0' && letter <= '9') {
        return compile_back_reference(c, letter - '0');
    }
    return compile_repetition(c, set_of_escape(c->cache, letter));
}

/* Returns false after a fault. */
static bool compile_item(PatternCompiler *c) {
    const uint8_t byte = *c->at++;
    if (byte == '$' && c->at == c->end) {
        return emit(c, STEP_AT_END, NULL);
    }
    switch (byte) {
    case '(':
        return compile_open(c);
    case ')':
        return compile_close(c);
    case '%':
        return compile_escape(c);
    case '.':
        return compile_repetition(c, c->cache->any);
    case '[': {
        const ByteSet set = read_bracketed(c);
        return set && compile_repetition(c, set);
    }
    default:
        return compile_repetition(c, set_of_byte(byte));
    }
}

/* Walks backwards, noting which byte each step must be followed by. A greedy run keeps all that it
 * takes if the rest cannot fail, or cannot start on a byte that the run would give back. */
static void plan_lookahead(Pattern *out, Step *last) {
    ByteSet needed = NULL;
    bool settled =
        true; /* from here on, the rest succeeds wherever it starts, or only at the end */
    bool certain = true; /* the first of those two cases */
    for (Step *step = last; step-- > out->steps;) {
        step->follow = needed;
        switch (step->kind) {
        case STEP_OPEN:
        case STEP_CLOSE:
            break;
        case STEP_AT_END:
            certain = false;
            break;
        case STEP_GREEDY:
            if (settled || (needed && !sets_overlap(needed, step->set))) {
                step->kind = STEP_RUN;
            }
            __attribute__((fallthrough));
        case STEP_OPTIONAL:
        case STEP_LAZY:
            needed = NULL;
            settled = certain;
            break;
        default:
            needed = step->kind == STEP_ONE || step->kind == STEP_BALANCED ? step->set : NULL;
            settled = certain = false;
            break;
        }
    }
    const uintptr_t window = (uintptr_t)set_of_byte(0) - (uintptr_t)needed;
    out->first = needed;
    out->first_byte = window < BYTE_VALUES ? (int)window : -1;
}

static Pattern *compile(PatternCache *cache, const char *text, size_t length) {
    size_t brackets = 0;
    for (size_t i = 0; i < length; i++) {
        brackets += text[i] == '[';
    }
    const size_t step_bytes = (length + 1) * sizeof(Step);
    Pattern *const out = malloc(sizeof *out + step_bytes + brackets * BYTE_VALUES + length);
    if (!out) {
        return NULL;
    }
    uint8_t *const sets = (uint8_t *)out->steps + step_bytes;
    const uint8_t *const copy = memcpy(sets + brackets * BYTE_VALUES, text, length);
    *out = (Pattern){.text = (const char *)copy, .length = length, .any = cache->any};
    PatternCompiler c = {cache, out, out->steps, sets, copy, copy + length};
    bool whole = true;
    while (whole && c.at < c.end) {
        whole = compile_item(&c);
    }
    plan_lookahead(out, emit(&c, whole ? STEP_ACCEPT : STEP_FAULT, NULL));
    return out;
}

PatternCache *pattern_cache_new(void) {
    PatternCache *const cache = calloc(1, sizeof *cache);
    if (cache) {
        memset(cache->any, 1, sizeof cache->any);
    }
    return cache;
}

void pattern_cache_free(PatternCache *cache) {
    if (!cache) {
        return;
    }
    for (size_t bucket = 0; bucket < 1 << CACHE_BUCKET_BITS; bucket++) {
        for (size_t way = 0; way < CACHE_WAYS; way++) {
            free(cache->buckets[bucket][way]);
        }
    }
    free(cache->oversized);
    free(cache);
}

static bool is_compiled_from(const Pattern *compiled, const char *text, size_t length) {
    return compiled && compiled->length == length && memcmp(compiled->text, text, length) == 0;
}

const Pattern *pattern_compile(PatternCache *cache, const char *text, size_t length,
                               uint32_t hash) {
    if (length > CACHE_LONGEST_TEXT) {
        if (!is_compiled_from(cache->oversized, text, length)) {
            free(cache->oversized);
            cache->oversized = compile(cache, text, length);
        }
        return cache->oversized;
    }
    Pattern **const ways = cache->buckets[hash & ((1 << CACHE_BUCKET_BITS) - 1)];
    for (size_t way = 0; way < CACHE_WAYS; way++) {
        if (is_compiled_from(ways[way], text, length)) {
            return ways[way];
        }
    }
    free(ways[1]);
    ways[1] = ways[0];
    ways[0] = compile(cache, text, length);
    return ways[0];
}

bool pattern_is_plain(const char *text, size_t length) {
    static const bool special[BYTE_VALUES] = {
        ['^'] = true, ['$'] = true, ['*'] = true, ['+'] = true, ['?'] = true,
        ['.'] = true, ['('] = true, ['['] = true, ['%'] = true, ['-'] = true,
    };
    for (size_t i = 0; i < length; i++) {
        if (special[(uint8_t)text[i]]) {
            return false;
        }
    }
    return true;
}
