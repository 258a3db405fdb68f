/* A generated program: a plan for its heap, and a list of steps.
 *
 * Any list of steps is a correct client. A step makes what it needs and lacks, or does nothing, so
 * the shrinker may take out any of them. */
#ifndef STRESS_PROGRAM_H
#define STRESS_PROGRAM_H

#include <neap/neap.h>

typedef enum outcome {
    DONE,
    SKIPPED, /* there was nothing to do it to */
    REFUSED, /* the library had no room, and neap_last_error says so */
} outcome;

typedef struct operation {
    const char *name;
    outcome (*perform)(void);
    uint32_t weight;
    bool essential; /* every program has it; each program leaves out about half of the others */
} operation;

/* Each table ends at an operation with no name, and is listed in program.c. */
extern const operation object_operations[];
extern const operation root_operations[];
extern const operation stack_operations[];
extern const operation boundary_operations[];
extern const operation weak_operations[];
extern const operation address_operations[];
extern const operation buffer_operations[];
extern const operation value_operations[];
extern const operation native_operations[];
extern const operation heap_operations[];

/* The choices that hold for a whole program. Zero is the plainest value of each. */
typedef enum trait {
    TRAIT_LIMIT,
    TRAIT_YOUNG_BUDGET,
    TRAIT_GROWTH,
    TRAIT_MAX_FRAMES,
    TRAIT_MAX_STACK_WORDS,
    TRAIT_ENCODINGS,
    TRAIT_HOOKS,
    TRAIT_FINALIZERS,
    TRAIT_LIBRARY_VERIFIER,
    TRAIT_LARGE_OBJECTS,
    TRAIT_LITTER,  /* the percentage of boundaries that come after some garbage */
    TRAIT_ZEAL,    /* chooses among the kinds and periods of zeal */
    TRAIT_CHECKS,  /* a bit for each of the library's other checks */
    TRAIT_FAILURE, /* twice the number of the request that is made to fail, plus its kind */
    TRAIT_SLICE,   /* the steps in a slice of marking, which then needs no clock */
    TRAIT_MARKERS,
    TRAIT_ANCHOR,       /* some roots are never overwritten, and so keep a lasting graph */
    TRAIT_WHOLE_STORES, /* most stores to objects announce the whole holder */
    TRAIT_WEAK_LOADS,   /* it promises to read weak slots with neap_weak_load */
    TRAIT_COUNT,
} trait;

typedef struct plan {
    uint64_t seed;
    neap_step step;
    uint32_t register_count;
    uint32_t layout_count;
    uint32_t function_count;
    uint32_t root_kinds; /* a bit for each kind that it stores to */
    uint32_t traits[TRAIT_COUNT];
} plan;

typedef struct step {
    const operation *operation;
    uint64_t seed;
    uint32_t muted;
} step;

enum {
    MAX_STEPS = 1 << 16,
    MAX_OPERATIONS = 128,
};

typedef struct program {
    plan plan;
    uint32_t step_count;
    step steps[MAX_STEPS];
} program;

/* Lists every operation, and returns how many there are. */
uint32_t operations_list(const operation *all[MAX_OPERATIONS]);

void program_generate(program *made, uint64_t seed);

/* Returns if all held. Otherwise it ends the process, with the fault on standard error. */
void program_execute(const program *subject);

#endif
