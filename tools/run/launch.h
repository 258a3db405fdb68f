/* Runs a user's program again and again, with the same input each time. */
#ifndef RUN_LAUNCH_H
#define RUN_LAUNCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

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
} capture;

typedef struct observation {
    bool timed_out;
    int status; /* as from waitpid */
    double seconds;
    capture output;
    capture errors;
    char *report; /* what the library wrote */
} observation;

launcher launcher_new(char *const *command);

/* Runs the program with `neap_options` in its environment, and ends every process that it leaves
 * in its group. If it cannot be started, that ends the tool. */
observation launch(launcher *from, const char *neap_options, double timeout);

void observation_free(observation *seen);

/* A file that holds the program's input, made if need be, or null if it had none. Free it. */
char *launcher_input_path(const launcher *from);

#endif
