/* Starts a child, and watches the tally for signs that it still advances. */
#include "trial.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../common/system.h"
#include "tally.h"

enum {
    TICK_MILLISECONDS = 100,
    /* A child that is blocked uses no processor time, and one on a busy machine gets little. */
    WALL_CLOCK_FACTOR = 20,
};

static double processor_seconds(pid_t child) {
    clockid_t clock;
    return clock_getcpuclockid(child, &clock) == 0 ? clock_seconds(clock) : 0;
}

/* Waits for the child to close `lifeline`. Returns false if it stops advancing first. */
static bool watch(const trial *wanted, pid_t child, int lifeline) {
    uint64_t seen = UINT64_MAX;
    double processor_then = 0;
    double wall_then = 0;
    struct pollfd end = {.fd = lifeline, .events = POLLIN};
    while (poll(&end, 1, TICK_MILLISECONDS) <= 0) {
        const volatile tally *const now = totals;
        const uint64_t progress = now->programs * MAX_STEPS + now->position;
        if (progress != seen) {
            seen = progress;
            processor_then = processor_seconds(child);
            wall_then = seconds_now();
        } else if (processor_seconds(child) - processor_then > wanted->patience ||
                   seconds_now() - wall_then > WALL_CLOCK_FACTOR * wanted->patience) {
            return false;
        }
        if (wanted->tick != NULL) {
            wanted->tick(wanted->context);
        }
    }
    return true;
}

static verdict judge(bool ended, int status, int errors) {
    verdict result = {ENDED_WELL, ""};
    char *const text = file_contents(errors);
    if (!ended) {
        result.ending = ENDED_IN_HANG;
        snprintf(result.message, sizeof result.message, "a call did not return\n%s", text);
    } else if (WIFSIGNALED(status)) {
        result.ending = ENDED_IN_CRASH;
        snprintf(result.message, sizeof result.message, "%.4000s%s\n", text,
                 strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status) == EXIT_TROUBLE) {
        fputs(text, stderr);
        exit(EXIT_TROUBLE);
    } else if (WEXITSTATUS(status) != 0) {
        result.ending = ENDED_IN_FAULT;
        snprintf(result.message, sizeof result.message, "%s", text);
    }
    free(text);
    return result;
}

verdict trial_run(const trial *wanted) {
    const int errors = scratch_file();
    int lifeline[2];
    fflush(NULL);
    const pid_t child = pipe2(lifeline, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        err(EXIT_TROUBLE, "cannot start a process");
    }
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(errors, STDERR_FILENO);
        wanted->work(wanted->context);
        _exit(EXIT_HELD);
    }
    close(lifeline[1]);
    const bool ended = watch(wanted, child, lifeline[0]);
    if (!ended) {
        kill(child, SIGKILL);
    }
    int status = 0;
    waitpid(child, &status, 0);
    close(lifeline[0]);
    const verdict result = judge(ended, status, errors);
    close(errors);
    return result;
}

static void execute(const void *subject) {
    program_execute(subject);
}

verdict trial_of(const program *subject, double patience) {
    return trial_run(&(trial){.work = execute, .context = subject, .patience = patience});
}
