/* The compiled form of a pattern: a straight line of steps that ends in STEP_ACCEPT or STEP_FAULT.
 *
 * Patterns have no alternation and repeat only single characters. So which captures are open at a
 * step is known when compiling, and backtracking has nothing to restore but a position. */
#ifndef VM_LIB_PATTERN_PROGRAM_H
#define VM_LIB_PATTERN_PROGRAM_H

#include "vm/lib/pattern.h"

enum {
    BYTE_VALUES = 256
};

/* One entry for each byte value, 0 or 1. */
typedef const uint8_t *ByteSet;

typedef enum StepKind {
    STEP_ONE,      /* x */
    STEP_OPTIONAL, /* x? */
    STEP_GREEDY,   /* x*, and x+ after a STEP_ONE */
    STEP_RUN,      /* x* that never has to give anything back */
    STEP_LAZY,     /* x- */
    STEP_OPEN,
    STEP_CLOSE,
    STEP_BALANCED,
    STEP_FRONTIER,
    STEP_REPEAT_CAPTURE,
    STEP_AT_END,
    STEP_ACCEPT,
    STEP_FAULT,
} StepKind;

typedef struct Step {
    StepKind kind;
    uint8_t capture;
    uint8_t opener;
    uint8_t closer;
    ByteSet set;
    ByteSet follow; /* the byte that the later steps need next, or null if they need none */
} Step;

struct Pattern {
    const char *text;
    size_t length;
    ByteSet any;    /* the set that '.' compiles to */
    ByteSet first;  /* as `follow`, for the whole pattern */
    int first_byte; /* the only member of `first`, or -1 */
    unsigned capture_count;
    uint32_t position_captures;
    uint32_t unfinished_captures;
    char fault[48];
    Step steps[];
};

#endif
