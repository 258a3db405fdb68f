/* Runs a user's program again and again, with the same input each time. */
#ifndef RUN_LAUNCH_H
#define RUN_LAUNCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/wait.h>

#include "records.h"

typedef enum input_kind {
    INPUT_NONE,   /* a terminal, or closed: the program reads end of file */
    INPUT_FILE,   /* rewound for each run */
    INPUT_STREAM, /* recorded as far as some run has wanted it */
} input_kind;

typedef struct launcher {
    char *const *command;
    input_kind input;
    off_t input_start;
    int recording;
    off_t recorded;
    bool input_ended;
    int signals;
} launcher;

/* The start of a stream, and a digest of all of it. */
typedef struct capture {
    char *text;
    size_t kept;
    uint64_t length;
    uint64_t digest;
    uint64_t line_digest;  /* of the last line so far */
    uint64_t lines_digest; /* of the lines before it, whatever their order */
} capture;

typedef struct observation {
    bool timed_out;
    int status; /* as from waitpid */
    double seconds;
    capture output;
    capture errors;
    pid_t id;
    account reported; /* by the library */
} observation;

typedef struct patience {
    double seconds;
    /* If so, they start again whenever a heap is made or ends and, until the first is made,
     * whenever there is output: a test suite may build its programs, and then runs many. */
    bool is_renewed;
} patience;

launcher launcher_new(char *const *command);

/* Runs the program with `neap_options` in its environment, and ends every process that it leaves
 * in its group. If it cannot be started, that ends the tool. */
observation launch(launcher *from, const char *neap_options, patience allowed);

static inline bool has_crashed(const observation *seen) {
    return !seen->timed_out && WIFSIGNALED(seen->status);
}

/* NEAP_OPTIONS as one of the program's processes had it, but for the report file. Free it. */
char *process_options(const process *of);

void observation_free(observation *seen);

/* A file that holds the program's input, made if need be, or null if it had none. Free it. */
char *launcher_input_path(const launcher *from);

#endif
