/* One run of a user's program: its input, its output, its time limit and its end. */
#include "launch.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/system.h"

#define REPORT_OPTION " report=/proc/%d/fd/"

enum {
    MOST_RENEWED_SECONDS = 3600,
    KEPT_BYTES = 16 << 20,
    CHUNK_BYTES = 64 << 10,
    DRAINED_CHUNKS = 16, /* as much as the largest pipe holds */
};

typedef enum channel {
    CHANNEL_SIGNALS,
    CHANNEL_OUTPUT,
    CHANNEL_ERRORS,
    CHANNEL_FEED, /* the program's input, or ours while there is nothing to feed it */
    CHANNEL_COUNT,
} channel;

typedef struct child {
    pid_t id;
    int feed;
    int output;
    int errors;
    int report;
    off_t fed;
} child;

/* The program has a process group of its own, so we must pass on a request to stop. */
static sigset_t watched_signals(void) {
    static const int numbers[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        sigaddset(&set, numbers[i]);
    }
    return set;
}

launcher launcher_new(char *const *command) {
    launcher made = {.command = command};
    struct stat status;
    if (fstat(STDIN_FILENO, &status) != 0) {
        open("/dev/null", O_RDONLY);
    } else if (S_ISREG(status.st_mode)) {
        made.input = INPUT_FILE;
        made.input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    } else if (!isatty(STDIN_FILENO)) {
        made.input = INPUT_STREAM;
        made.recording = scratch_file();
    }
    const sigset_t watched = watched_signals();
    signal(SIGCHLD, SIG_DFL);
    made.signals = signalfd(-1, &watched, SFD_CLOEXEC);
    if (made.signals < 0) {
        err(EXIT_TROUBLE, "cannot watch for signals");
    }
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    return made;
}

/* Makes a pipe, and keeps the end `ours` of it, which never blocks. */
static int connect_pipe(posix_spawn_file_actions_t *actions, int target, int ours, int *theirs) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        err(EXIT_TROUBLE, "cannot make a pipe");
    }
    fcntl(ends[ours], F_SETFL, O_NONBLOCK);
    *theirs = ends[1 - ours];
    posix_spawn_file_actions_adddup2(actions, *theirs, target);
    return ends[ours];
}

static child start(const launcher *from, const sigset_t *mask) {
    child made = {.feed = -1};
    int theirs[3] = {-1, -1, -1};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (from->input == INPUT_STREAM) {
        made.feed = connect_pipe(&actions, STDIN_FILENO, 1, &theirs[0]);
    } else if (from->input == INPUT_FILE) {
        lseek(STDIN_FILENO, from->input_start, SEEK_SET);
    } else {
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    }
    made.output = connect_pipe(&actions, STDOUT_FILENO, 0, &theirs[1]);
    made.errors = connect_pipe(&actions, STDERR_FILENO, 0, &theirs[2]);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    errno = posix_spawnp(&made.id, from->command[0], &actions, &attributes, from->command, environ);
    if (errno != 0) {
        err(EXIT_TROUBLE, "cannot run %s", from->command[0]);
    }
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    for (int i = 0; i < 3; i++) {
        close(theirs[i]);
    }
    return made;
}

static void hang_up(int *descriptor) {
    close(*descriptor);
    *descriptor = -1;
}

static uint64_t digest_with(uint64_t digest, char byte) {
    return (digest ^ (unsigned char)byte) * 0x100000001b3;
}

/* Reads one chunk. Returns whether there may be another ready. */
static bool take_output(int *descriptor, capture *into) {
    char chunk[CHUNK_BYTES];
    const ssize_t got = read(*descriptor, chunk, sizeof chunk);
    if (got == 0) {
        hang_up(descriptor);
    }
    for (ssize_t i = 0; i < got; i++) {
        into->digest = digest_with(into->digest, chunk[i]);
        into->line_digest = digest_with(into->line_digest, chunk[i]);
        if (chunk[i] == '\n') {
            /* Mixed again, so that bytes which change lines do not cancel in the sum. */
            into->lines_digest += into->line_digest * (into->line_digest >> 32 | 1);
            into->line_digest = 0;
        }
        into->length++;
        if (into->kept < KEPT_BYTES) {
            into->text[into->kept++] = chunk[i];
        }
    }
    return got > 0;
}

static struct pollfd feed_interest(const launcher *from, child *running) {
    if (running->feed >= 0 && running->fed == from->recorded && from->input_ended) {
        hang_up(&running->feed);
    }
    return running->feed >= 0 && running->fed == from->recorded
               ? (struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}
               : (struct pollfd){.fd = running->feed, .events = POLLOUT};
}

static void feed(launcher *from, child *running) {
    char chunk[CHUNK_BYTES];
    if (running->fed == from->recorded) {
        const ssize_t got = read(STDIN_FILENO, chunk, sizeof chunk);
        from->input_ended = got == 0 || (got < 0 && errno != EAGAIN);
        if (got > 0 && write(from->recording, chunk, (size_t)got) != got) {
            err(EXIT_TROUBLE, "cannot record standard input");
        }
        from->recorded += got > 0 ? got : 0;
        return;
    }
    const ssize_t got = pread(from->recording, chunk, sizeof chunk, running->fed);
    const ssize_t put = got > 0 ? write(running->feed, chunk, (size_t)got) : 0;
    if (put > 0) {
        running->fed += put;
    } else if (errno != EAGAIN) {
        hang_up(&running->feed);
    }
}

/* Returns whether the program has ended. It is not reaped yet, so its group is still its own. */
static bool take_signal(const launcher *from, const child *running) {
    struct signalfd_siginfo received = {0};
    if (read(from->signals, &received, sizeof received) > 0 && received.ssi_signo != SIGCHLD &&
        received.ssi_signo != SIGPIPE) {
        kill(-running->id, SIGKILL);
        progress_clear();
        errx(128 + (int)received.ssi_signo, "stopped: %s", strsignal((int)received.ssi_signo));
    }
    siginfo_t ended = {0};
    return waitid(P_PID, running->id, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           ended.si_pid != 0;
}

/* A number that changes with each sign of progress. */
static uint64_t progress_of(const child *running, const observation *seen) {
    const off_t reported = lseek(running->report, 0, SEEK_END);
    return reported > 0 ? (uint64_t)reported : seen->output.length + seen->errors.length;
}

static void attend(launcher *from, child *running, observation *seen, patience allowed) {
    const double started = seconds_now();
    double deadline = allowed.seconds;
    uint64_t progress = 0;
    for (bool ended = false; !ended && !seen->timed_out;) {
        struct pollfd channels[CHANNEL_COUNT] = {
            [CHANNEL_SIGNALS] = {.fd = from->signals, .events = POLLIN},
            [CHANNEL_OUTPUT] = {.fd = running->output, .events = POLLIN},
            [CHANNEL_ERRORS] = {.fd = running->errors, .events = POLLIN},
            [CHANNEL_FEED] = feed_interest(from, running),
        };
        poll(channels, CHANNEL_COUNT, 50);
        if (channels[CHANNEL_OUTPUT].revents != 0) {
            take_output(&running->output, &seen->output);
        }
        if (channels[CHANNEL_ERRORS].revents != 0) {
            take_output(&running->errors, &seen->errors);
        }
        if (channels[CHANNEL_FEED].revents != 0) {
            feed(from, running);
        }
        ended = channels[CHANNEL_SIGNALS].revents != 0 && take_signal(from, running);
        seen->seconds = seconds_now() - started;
        if (allowed.is_renewed && seen->seconds < MOST_RENEWED_SECONDS &&
            progress != progress_of(running, seen)) {
            progress = progress_of(running, seen);
            deadline = seen->seconds + allowed.seconds;
        }
        seen->timed_out = !ended && seen->seconds > deadline;
    }
}

static void drain(int *descriptor, capture *into) {
    for (int i = 0; i < DRAINED_CHUNKS && *descriptor >= 0 && take_output(descriptor, into); i++) {
    }
    hang_up(descriptor);
}

observation launch(launcher *from, const char *neap_options, patience allowed) {
    const int report = scratch_file();
    char *const variable =
        must_format("%s" REPORT_OPTION "%d", neap_options, (int)getpid(), report);
    setenv("NEAP_OPTIONS", variable, 1);
    free(variable);
    observation seen = {.output.text = must_allocate(KEPT_BYTES + 1),
                        .errors.text = must_allocate(KEPT_BYTES + 1)};
    const sigset_t watched = watched_signals();
    sigset_t usual;
    fflush(NULL);
    sigprocmask(SIG_BLOCK, &watched, &usual);
    child running = start(from, &usual);
    running.report = report;
    seen.id = running.id;
    attend(from, &running, &seen, allowed);
    kill(-running.id, SIGKILL);
    kill(running.id, SIGKILL);
    waitpid(running.id, &seen.status, 0);
    drain(&running.output, &seen.output);
    drain(&running.errors, &seen.errors);
    hang_up(&running.feed);
    /* Discards a SIGPIPE from feeding a program that had closed its input. */
    signal(SIGPIPE, signal(SIGPIPE, SIG_IGN));
    sigprocmask(SIG_SETMASK, &usual, NULL);
    char *const records = file_contents(report);
    seen.reported = account_read(records);
    free(records);
    close(report);
    return seen;
}

char *process_options(const process *of) {
    const char *at = of->options;
    char *const options = record_next_value(&at);
    if (options == NULL) {
        return must_format("%s", "");
    }
    char *const ours = must_format(REPORT_OPTION, (int)getpid());
    char *const start = strstr(options, ours);
    if (start != NULL) {
        const char *rest = start + strlen(ours);
        rest += strspn(rest, "0123456789");
        memmove(start, rest, strlen(rest) + 1);
    }
    free(ours);
    return options;
}

void observation_free(observation *seen) {
    free(seen->output.text);
    free(seen->errors.text);
    account_free(&seen->reported);
    *seen = (observation){0};
}

char *launcher_input_path(const launcher *from) {
    if (from->input == INPUT_FILE) {
        return realpath("/dev/stdin", NULL);
    }
    if (from->recorded == 0) {
        return NULL;
    }
    const char *const folder = getenv("TMPDIR");
    char *const path = must_format("%s/neap-stress-input-XXXXXX", folder != NULL ? folder : "/tmp");
    const int file = mkstemp(path);
    off_t copied = 0;
    while (file >= 0 && sendfile(file, from->recording, &copied, CHUNK_BYTES) > 0) {
    }
    if (copied < from->recorded) {
        warn("cannot save the input as %s", path);
    }
    close(file);
    return path;
}
