/* Decides which functions' frames have boundaries, and how eagerly those evacuate.
 *
 * A function earns its boundary. Its balance rises by the bytes that its frames free, and falls by
 * what they cost, counted in bytes that would have to be freed to pay for it. In debt, it becomes
 * parent_thin. Nothing more is seen of it then, so a collection, a sign that garbage is piling up,
 * gives it another trial, ever more rarely.
 *
 * A function's patience is the bytes that one of its boundaries must vacate before it evacuates.
 * One that finds too much alive makes the function more patient. */
#ifndef GC_POLICY_FEEDBACK_H
#define GC_POLICY_FEEDBACK_H

#include <neap/frame.h>

enum {
    FIRST_RETURN_PATIENCE = 32768,
    FIRST_LOOP_PATIENCE = 65536,
    BYTES_PER_ENTRY_READ = 64, /* what a boundary must vacate for each log entry that it reads */
};

enum standing_of_function {
    FUNCTION_ON_TRIAL, /* its returns go out of line, to be seen */
    FUNCTION_EARNING,
    FUNCTION_PARENT_THIN,
};

struct feedback {
    size_t return_patience;
    size_t loop_patience;
    enum standing_of_function standing;
    neap_frame_hint hint;
    bool return_is_proven; /* the last that evacuated copied little */
    bool loop_is_proven;
    int64_t balance;
    uint32_t trial_returns; /* that are yet to be seen */
    uint32_t failures;      /* of backing off, in a row */
    uint64_t wakes_at;      /* the count of collections at which it tries again, or zero */
};

/* What a boundary that went out of line did. */
struct boundary_report {
    enum {
        BOUNDARY_RESET,
        BOUNDARY_ADOPTED,
        BOUNDARY_HELD_BACK, /* it adopted, since others' evacuations have not been paying */
        BOUNDARY_DECLINED,  /* it adopted, having found more than `spared` bytes alive */
        BOUNDARY_EVACUATED
    } outcome;
    size_t vacated; /* or that it would have */
    size_t copied;
    size_t spared; /* the most that it pays to copy for as many vacated */
    size_t read;   /* slots and entries, or those that it would have */
    size_t stores; /* that were logged only because the frame has its own lane */
    size_t unseen; /* the bytes of inline resets that this one is a sample of */
};

/* The bytes that it traced to no purpose. */
size_t boundary_waste(struct boundary_report report);

/* Each returns what is known afterwards. `collections` is how many the heap has had. */

struct feedback feedback_start(neap_frame_hint hint, uint64_t collections);
struct feedback feedback_returned(struct feedback known, uint64_t collections,
                                  struct boundary_report report);
struct feedback feedback_looped(struct feedback known, uint64_t collections,
                                struct boundary_report report);
/* For a return while new objects are born stable, which shows nothing. */
struct feedback feedback_put_off(struct feedback known, uint64_t collections);
struct feedback feedback_collected(struct feedback known, uint64_t collections);

#endif
