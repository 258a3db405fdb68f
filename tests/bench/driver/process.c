// Starts one runner and reads its result.

#include "tests/bench/driver/driver.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

// Returns the read end of the child's standard output.
static FILE *spawn(char *const argv[], pid_t *child) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        err(EXIT_FAILURE, "pipe");
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int error = posix_spawn(child, argv[0], &actions, NULL, argv, environ);
    if (error != 0) {
        errx(EXIT_FAILURE, "%s: %s", argv[0], strerror(error));
    }
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    if (output == NULL) {
        err(EXIT_FAILURE, "fdopen");
    }
    return output;
}

static bool read_result(FILE *output, Sample *sample) {
    char line[256];
    if (fgets(line, sizeof line, output) == NULL) {
        return false;
    }
    char *cursor = line;
    sample->checksum = strtoull(cursor, &cursor, 16);
    sample->seconds = strtod(cursor, &cursor);
    sample->resident = strtoull(cursor, &cursor, 10);
    sample->live = strtoull(cursor, &cursor, 10);
    if (*cursor != '\n') {
        sample->collecting = strtod(cursor, &cursor);
        sample->objects = strtoull(cursor, &cursor, 10);
        sample->step = (int)strtol(cursor, &cursor, 10);
        sample->most_markers = (int)strtol(cursor, &cursor, 10);
    }
    return *cursor == '\n' && sample->resident != 0;
}

static void find_runner(const Runner *runner, char path[PATH_MAX]) {
    if (runner->path != NULL) {
        snprintf(path, PATH_MAX, "%s", runner->path);
        return;
    }
    char self[PATH_MAX];
    if (realpath("/proc/self/exe", self) == NULL) {
        err(EXIT_FAILURE, "/proc/self/exe");
    }
    snprintf(path, PATH_MAX, "%s/run-%s", dirname(self), runner->name);
}

// A virtual machine hands memory that lies free to its host, and the first touch of that can cost
// thirty times as much. Pages that have just been freed are spared, and are the next to be used.
static void warm_memory(size_t bytes) {
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) {
        err(EXIT_FAILURE, "mapping %zu bytes", bytes);
    }
    madvise(start, bytes, MADV_HUGEPAGE);
    for (size_t at = 0; at < bytes; at += 4096) {
        ((volatile char *)start)[at] = 1;
    }
    munmap(start, bytes);
}

Sample run_job(const Runner *runner, Job job, bool verbose) {
    char path[PATH_MAX];
    find_runner(runner, path);
    char words[5][32];
    snprintf(words[0], sizeof words[0], "%s", job.workload);
    snprintf(words[1], sizeof words[1], "%zu", job.limit);
    snprintf(words[2], sizeof words[2], "%g", job.scale);
    snprintf(words[3], sizeof words[3], "%g", job.size);
    snprintf(words[4], sizeof words[4], "%u", job.settings);
    char *const argv[] = {path, words[0], words[1], words[2], words[3], words[4], NULL};
    setenv("MIMALLOC_LARGE_OS_PAGES", (job.settings & SETTING_HUGE_PAGES) != 0 ? "1" : "0", true);

    warm_memory(job.limit + (size_t)(job.scale < 1 ? 8 : 96) * 1024 * 1024);
    pid_t child;
    FILE *output = spawn(argv, &child);
    Sample sample = {.settings = job.settings};
    bool complete = read_result(output, &sample);
    fclose(output);
    int status;
    if (waitpid(child, &status, 0) != child) {
        err(EXIT_FAILURE, "waitpid");
    }
    sample.over_limit = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_OVER_LIMIT;
    sample.outcome = complete && (status == 0 || sample.over_limit) ? FINISHED : FAILED;
    if (runner->path != NULL && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NO_WORKLOAD) {
        return (Sample){.outcome = NOT_RUN};
    }

    if (verbose || sample.outcome == FAILED) {
        fprintf(stderr, "%s %s %s %s %s %s: ", path, words[0], words[1], words[2], words[3],
                words[4]);
        if (WIFSIGNALED(status)) {
            fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
        } else if (sample.outcome != FINISHED) {
            fprintf(stderr, "failed\n");
        } else {
            fprintf(stderr, "%.4f s, checksum %016" PRIx64 "%s\n", sample.seconds, sample.checksum,
                    sample.over_limit ? ", over the limit" : "");
        }
    }
    return sample;
}
