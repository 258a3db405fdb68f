/* Profiles: where memory comes from, why frames do not reset, what is alive, and when the program
 * paused. NEAP_OPTIONS gives the same reports with no change to the program.
 *
 * Call each of these where a poll would be legal. None collects, but on a shared heap each stops
 * the other mutators, whose collection may come first. Their memory is not charged to the heap. */
#ifndef NEAP_PROFILE_H
#define NEAP_PROFILE_H

#include <neap/base.h>

#include <stdio.h>

NEAP_BEGIN_DECLS

enum {
    NEAP_SAMPLE_BYTES = 4 << 20, /* the usual distance between samples */
    NEAP_MAX_SAMPLE_BYTES = 1 << 30,
};

/* These three start or stop a recording, for every mutator. What was recorded is kept, and starting
 * again adds to it. They return NEAP_OUT_OF_MEMORY or NEAP_BAD_ARGUMENT on failure. */

/* Samples one allocation in about every `sample_bytes`: each one at 8 or less, and none at zero. */
NEAP_API neap_status neap_profile_allocations(neap_mutator *mutator, size_t sample_bytes);
/* Counts what each function's boundaries do, which takes all of them out of line. */
NEAP_API neap_status neap_profile_frames(neap_mutator *mutator, bool on);
/* Records each pause, and the heap's size. */
NEAP_API neap_status neap_profile_timeline(neap_mutator *mutator, bool on);

typedef enum neap_report {
    /* Of what has been recorded: */
    NEAP_REPORT_ALLOCATIONS, /* folded stacks, for a flame graph */
    NEAP_REPORT_FRAMES,      /* a table of functions, with escapes and advice */
    NEAP_REPORT_TIMELINE,    /* trace events in JSON, for Perfetto */
    /* Of what the roots reach now: */
    NEAP_REPORT_LIVE,     /* a table of bytes by layout, with a path from a root for the largest */
    NEAP_REPORT_SNAPSHOT, /* a .heapsnapshot, for Chrome DevTools */
    NEAP_REPORT_COUNT,
} neap_report;

/* Whether the recording behind `report` is on, by NEAP_OPTIONS or by a call. A compiler that elides
 * frames or allocations can ask, and keep them. It stops no other mutator. */
NEAP_API bool neap_profile_is_recording(const neap_mutator *mutator, neap_report report);

/* Writes a report, and flushes the file. Returns NEAP_OUT_OF_MEMORY, or NEAP_BAD_ARGUMENT if its
 * recording was never started or the file cannot be written. */
NEAP_API neap_status neap_profile_write(neap_mutator *mutator, neap_report report, FILE *file);

/* Writes a shortest path from a root to `object`, one step a line. A root of the caller's own is
 * such a path, so hold the object weakly or not at all. It fails as neap_profile_write does, and
 * with NEAP_BAD_ARGUMENT if no root reaches the object. */
NEAP_API neap_status neap_profile_path(neap_mutator *mutator, const neap_object *object,
                                       FILE *file);

NEAP_END_DECLS

#endif
