/* Runs programs until the time is up, and reports what they covered or how one failed. */
#include "campaign.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "../threads/team.h"
#include "shrink.h"
#include "tally.h"

static const double patience = 5;

static program current;
static double started;

static void run_programs(const void *context) {
    const campaign *const wanted = context;
    uint64_t count = 0;
    do {
        if (wanted->has_threads) {
            team_execute(wanted->seed + count, NULL);
        } else {
            program_generate(&current, wanted->seed + count);
            program_execute(&current);
        }
    } while (++count < wanted->programs && seconds_now() - started < wanted->seconds);
}

static void show_progress(const void *context) {
    (void)context;
    progress_show("%.0f s, %" PRIu64 " programs, %" PRIu64 " operations", seconds_now() - started,
                  totals->programs, totals->steps);
}

static void report_success(const campaign *wanted) {
    const operation *all[MAX_OPERATIONS];
    for (uint32_t i = wanted->has_threads ? 0 : operations_list(all); i-- > 0;) {
        cover("operations", all[i]->name, 0);
    }
    tally_report();
    const double between = totals->running_seconds - totals->verifying_seconds;
    printf("All held: %" PRIu64 " programs, %" PRIu64 " operations and %" PRIu64
           " verifications in %.1f s.\n%.2f million operations a second of processor time between "
           "verifications.\n",
           totals->programs, totals->steps, totals->verifications, seconds_now() - started,
           (double)totals->steps / between / 1e6);
}

static void save_reproducer(const campaign *wanted, const transcript *statements,
                            const verdict *failure, uint64_t seed) {
    const char *const path =
        wanted->output != NULL ? wanted->output : textf("neap-stress-%" PRIu64 ".c", seed);
    FILE *const file = fopen(path, "w");
    const size_t line_count = file == NULL ? 0 : reproducer_write(file, statements, failure, seed);
    if (file == NULL || fclose(file) != 0) {
        warn("cannot write %s", path);
        return;
    }
    printf("Shrunk to %zu lines in %s: %.*s\n", line_count, path,
           (int)strcspn(failure->message, "\n"), failure->message);
}

static void report_failure(const campaign *wanted, const verdict *failure) {
    const uint64_t seed = totals->seed;
    printf("FAILED after %.1f s, at step %" PRIu32 " of the program with seed %" PRIu64 ":\n%s",
           seconds_now() - started, totals->position, seed, failure->message);
    printf("Replay it with: neap-stress%s --seed %" PRIu64 " --programs 1\n",
           wanted->has_threads ? " --threads" : "", seed);
    if (wanted->has_threads) {
        return;
    }
    program_generate(&current, seed);
    transcript *const statements = must_share(sizeof *statements);
    const verdict shrunk =
        shrink(&current, wanted->shrink_seconds,
               failure->ending == ENDED_IN_HANG ? patience / 5 : patience, statements);
    if (shrunk.ending == ENDED_WELL) {
        printf("It did not fail every time that it ran alone. Replay the whole run with: "
               "neap-stress --seed %" PRIu64 " --programs %" PRIu64 "\n",
               wanted->seed, seed - wanted->seed + 1);
    } else {
        save_reproducer(wanted, statements, &shrunk, seed);
    }
}

static exit_status print_program(uint64_t seed) {
    program_generate(&current, seed);
    transcript *const statements = must_share(sizeof *statements);
    recording = statements;
    verdict result = trial_of(&current, patience);
    recording = NULL;
    if (result.ending == ENDED_WELL) {
        strcpy(result.message, "all held");
    }
    reproducer_write(stdout, statements, &result, seed);
    return result.ending == ENDED_WELL ? EXIT_HELD : EXIT_FAULT;
}

exit_status campaign_run(const campaign *wanted) {
    totals = must_share(sizeof *totals);
    if (wanted->prints_program && wanted->has_threads) {
        setlinebuf(stdout);
        team_execute(wanted->seed, stdout);
        return EXIT_HELD;
    }
    if (wanted->prints_program) {
        return print_program(wanted->seed);
    }
    printf("Seed %" PRIu64 "\n", wanted->seed);
    started = seconds_now();
    const verdict result = trial_run(&(trial){run_programs, wanted, patience, show_progress});
    progress_clear();
    if (result.ending == ENDED_WELL) {
        report_success(wanted);
        return EXIT_HELD;
    }
    report_failure(wanted, &result);
    return EXIT_FAULT;
}
