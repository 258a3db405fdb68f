/* The parts of the neap-lua command. */
#ifndef VM_COMMAND_COMMAND_H
#define VM_COMMAND_COMMAND_H

#include "vm/jit/jit.h"

#include <stdio.h>

/* An option that takes effect in its turn: -e, -l or -W. */
typedef struct Action {
    char letter;
    char *argument;
} Action;

typedef struct Options {
    int argc;
    char **argv;
    int script; /* its index in argv, which is `argc` if there is none */
    Action *actions;
    size_t action_count;
    bool script_is_stdin;
    bool executes; /* there is an -e */
    bool interactive;
    bool version;
    bool ignore_environment;
    bool gc_stats;
    bool jit_stats;
    JitOptions jit;
} Options;

/* Ends the process after --help or a mistake. */
Options options_parse(int argc, char **argv);

/* The rest runs inside a native. */

/* Pushes a loaded function and returns true, or reports the message that came instead. A report
 * starts with `program`, unless that is null. */
bool command_accept(Vm *vm, const char *program, Status status, Value loaded);

/* As vm_pcall, but reports an error, with a traceback, and leaves nothing in its place. Ctrl-C
 * is such an error. */
bool command_call(Vm *vm, const char *program, int count, int wanted);

/* Reads, runs and prints until standard input ends. May collect. */
void prompt_run(Vm *vm);

/* What --gc-stats prints. */
void stats_report(Vm *vm, FILE *stream);

#endif
