/* Decides what the runs of a user's program show. It may have any number of processes.
 *
 * A fault that the library reports names a cause, and ends the search in the process that has it.
 * Anything else is only a symptom: the first is kept, and is the diagnosis if no later mode does
 * better. Output and exit status are compared unless plain runs disagree on them. */
#include "diagnose.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "show.h"

enum {
    PLAIN_SECONDS = 60,
    SLOWDOWN = 100, /* the most that a mode may be slower than the plain run */
    SECONDS_AFTER_HANG = 5,
    CONFIRMING_RUNS = 8, /* plain ones that must agree, before a difference is blamed on a mode */
};

typedef struct mode {
    const char *title;
    const char *options;
    count_kind covers;
    bool is_seeded;
} mode;

/* From the modes that disturb the program least, whose reports lie closest to the cause. */
static const mode modes[] = {
    {"layout audit", "audit", COUNT_AUDITED, false},
    {"barrier check", "barrier", COUNT_WATCHED, false},
    {"verify", "verify,balance", COUNT_VERIFIED, false},
    {"quarantine", "quarantine,verify", COUNT_QUARANTINED, false},
    {"zeal", "zeal,quarantine,verify", COUNT_ZEALOUS, false},
    {"zeal at boundaries", "zeal_evacuate,quarantine,verify", COUNT_ZEALOUS, false},
    {"zeal in slices", "zeal_slice,quarantine,verify", COUNT_ZEALOUS, false},
    {"zeal at random", "zeal=7,quarantine,verify", COUNT_ZEALOUS, true},
};

/* A fault in one process. */
typedef struct finding {
    char *signature;
    char *command;
    char *diagnosis; /* or null, if an earlier finding has the same signature */
} finding;

typedef struct inquiry {
    const examination *wanted;
    launcher launcher;
    char *given_options; /* NEAP_OPTIONS as the user set it */
    patience allowed;
    observation plain;
    bool output_varies;
    bool status_varies;
    bool endings_vary; /* whether a process's heaps last until it is killed */
    char *symptom;
    finding *findings;
    size_t finding_count;
    size_t distinct_count;
    uint64_t best[COUNT_KINDS][COUNT_KINDS]; /* the counts of the run that did most of each */
    uint64_t most_open_heaps;
} inquiry;

/* Processes that run side by side write their lines in any order. */
static bool same_output(const observation *left, const observation *right) {
    return left->output.length == right->output.length &&
           (left->reported.process_count > 1
                ? left->output.lines_digest == right->output.lines_digest &&
                      left->output.line_digest == right->output.line_digest
                : left->output.digest == right->output.digest);
}

/* A process that ended with no account of its heaps, unlike its like in the plain run. A harness
 * may hide that it crashed. The children of a fork are known only to runs that have a check on. */
static const process *find_casualty(const inquiry *state, const observation *seen) {
    const account *const plain = &state->plain.reported;
    for (size_t at = 0; at < seen->reported.process_count; at++) {
        const process *const each = &seen->reported.processes[at];
        const process *like = NULL;
        if (each->open_heaps != 0 && !each->is_forked &&
            (plain->open_heaps == 0 ||
             (account_find(plain, each->command, &like) == 1 && like->open_heaps == 0))) {
            return each;
        }
    }
    return NULL;
}

/* `culprit` may be null. */
static void show_reproduction(const inquiry *state, FILE *to, const observation *seen,
                              const process *culprit, const char *neap_options) {
    fputs("Reproduce it with:\n", to);
    if (culprit != NULL && culprit->id != seen->id && *culprit->command != '\0') {
        show_process(to, culprit);
        fputs("or, if it needs the environment or the input that it was given, with:\n", to);
    }
    show_command(to, &state->launcher, neap_options);
}

static bool has_faulted(const inquiry *state, const char *command) {
    bool found = false;
    for (size_t at = 0; at < state->finding_count; at++) {
        found |= strcmp(state->findings[at].command, command) == 0;
    }
    return found;
}

/* A process dies of its first fault, so under another mode it only shows the same mistake anew. */
static void note_fault(inquiry *state, const observation *seen, const fault *found,
                       const char *neap_options) {
    const process *const culprit = &seen->reported.processes[found->process];
    if (has_faulted(state, culprit->command) &&
        account_find(&seen->reported, culprit->command, NULL) == 1) {
        return;
    }
    bool is_new = true;
    for (size_t at = 0; at < state->finding_count; at++) {
        is_new &= strcmp(state->findings[at].signature, found->signature) != 0;
    }
    finding added = {must_format("%s", found->signature), must_format("%s", culprit->command),
                     NULL};
    if (is_new) {
        size_t length = 0;
        FILE *const text = open_memstream(&added.diagnosis, &length);
        fputs(found->text, text);
        show_reproduction(state, text, seen, culprit, neap_options);
        fclose(text);
        state->distinct_count++;
    }
    state->findings = must_extend(state->findings, state->finding_count, sizeof added);
    state->findings[state->finding_count++] = added;
}

/* Whether no process is left that could have a fault of its own. */
static bool is_settled(const inquiry *state) {
    const account *const plain = &state->plain.reported;
    bool settled = state->finding_count != 0;
    for (size_t at = 0; settled && plain->process_count > 1 && at < plain->process_count; at++) {
        const char *const command = plain->processes[at].command;
        settled = has_faulted(state, command) && account_find(plain, command, NULL) == 1;
    }
    return settled;
}

static observation observe(inquiry *state, const char *title, const char *neap_options) {
    progress_show("%-20s running", title);
    const observation seen = launch(&state->launcher, neap_options, state->allowed);
    progress_clear();
    for (size_t at = 0; at < seen.reported.fault_count; at++) {
        note_fault(state, &seen, &seen.reported.faults[at], neap_options);
    }
    return seen;
}

/* Leaves the line open. */
static void print_result(const char *title, const observation *seen, const char *remark) {
    const account *const reported = &seen->reported;
    char *const ending = ending_text(seen);
    if (reported->fault_count != 0 && reported->process_count == 1) {
        printf("%-20s found a fault", title);
    } else if (reported->fault_count != 0) {
        printf("%-20s found a fault in %zu of %zu processes", title, reported->fault_count,
               reported->process_count);
    } else if (remark == NULL) {
        printf("%-20s ok (%.2f s)", title, seen->seconds);
    } else {
        printf("%-20s %s%s", title, ending, remark);
    }
    free(ending);
}

static void print_coverage(inquiry *state, const account *reported, count_kind kind) {
    if (reported->fault_count < reported->process_count) {
        fputs("; ", stdout);
        show_coverage(stdout, reported->counts, kind);
    }
    if (reported->open_heaps > reported->fault_count) {
        printf("; %" PRIu64 " heaps gave no account", reported->open_heaps - reported->fault_count);
    }
    putchar('\n');
    if (reported->counts[kind] >= state->best[kind][kind]) {
        memcpy(state->best[kind], reported->counts, sizeof reported->counts);
    }
    if (reported->open_heaps > state->most_open_heaps) {
        state->most_open_heaps = reported->open_heaps;
    }
}

static bool differs(const inquiry *state, const observation *seen) {
    const observation *const plain = &state->plain;
    if (plain->timed_out || has_crashed(plain)) {
        return false;
    }
    return seen->timed_out || has_crashed(seen) ||
           (!state->status_varies && seen->status != plain->status) ||
           (!state->output_varies && !same_output(seen, plain)) ||
           (!state->endings_vary && find_casualty(state, seen) != NULL);
}

static void keep_symptom(inquiry *state, const char *title, const observation *seen,
                         const char *neap_options) {
    static const char suspicion[] = "It may use a reference that the collector was not told of.";
    size_t length = 0;
    FILE *const text = open_memstream(&state->symptom, &length);
    char *const ending = ending_text(seen);
    char *const plain_ending = ending_text(&state->plain);
    const process *const casualty = state->endings_vary ? NULL : find_casualty(state, seen);
    if (seen == &state->plain) {
        fprintf(text,
                "the program %s with no checking at all, and no mode found a misuse of Neap "
                "that explains it.\n",
                ending);
        show_last_errors(text, &seen->errors);
    } else if (seen->timed_out) {
        fprintf(text,
                "under %s the program %s, though a plain run takes %.2f s. It may hang, or "
                "need a longer --timeout.\n",
                title, ending, state->plain.seconds);
    } else if (has_crashed(seen) ||
               (!state->status_varies && seen->status != state->plain.status)) {
        fprintf(text, "under %s the program %s, where a plain run %s. %s\n", title, ending,
                plain_ending, suspicion);
        show_last_errors(text, &seen->errors);
    } else if (casualty != NULL) {
        fprintf(text,
                "under %s a process crashed or was cut short, which it was not in a plain run. "
                "%s\n",
                title, suspicion);
    } else {
        fprintf(text,
                "plain runs agree on their output, but under %s the program says something else. "
                "%s Or it prints statistics, or what depends on when finalizers run or weak "
                "references clear.\n",
                title, suspicion);
        show_difference(text, &state->plain.output, &seen->output);
    }
    show_reproduction(state, text, seen, casualty, neap_options);
    fclose(text);
    free(ending);
    free(plain_ending);
}

/* Only plain runs can show that the program varies by itself. */
static void note_variation(inquiry *state, const char *title) {
    observation again = observe(state, title, state->given_options);
    state->output_varies |= !same_output(&state->plain, &again);
    state->status_varies |= state->plain.status != again.status;
    state->endings_vary |= find_casualty(state, &again) != NULL;
    observation_free(&again);
}

static char *options_for(const inquiry *state, const char *added) {
    return must_format("%s%s%s,effort=20", state->given_options,
                       *state->given_options != '\0' ? "," : "", added);
}

static void try_mode(inquiry *state, const mode *tried) {
    char *const added = tried->is_seeded
                            ? must_format("%s,seed=%" PRIu64, tried->options, state->wanted->seed)
                            : must_format("%s", tried->options);
    char *const neap_options = options_for(state, added);
    observation seen = observe(state, tried->title, neap_options);
    const bool is_first = state->symptom == NULL && state->finding_count == 0;
    const bool has_failed = seen.timed_out || has_crashed(&seen);
    for (int i = 0; i < CONFIRMING_RUNS && is_first && !has_failed && differs(state, &seen); i++) {
        note_variation(state, tried->title);
    }
    const bool is_odd = differs(state, &seen);
    print_result(tried->title, &seen, is_odd ? ", unlike the plain run" : has_failed ? "" : NULL);
    print_coverage(state, &seen.reported, tried->covers);
    if (is_first && is_odd) {
        keep_symptom(state, tried->title, &seen, neap_options);
    }
    observation_free(&seen);
    free(neap_options);
    free(added);
}

/* A program may rightly give up when memory is refused, so here only a reported fault counts. */
static void try_failures(inquiry *state) {
    static const char title[] = "fault injection";
    static const unsigned positions[] = {1, 2, 3, 5, 8, 13, 50, 200, 1000, 10000};
    const size_t known = state->distinct_count;
    uint64_t injections = 0;
    bool goes_on = true;
    for (size_t i = 0; goes_on; i++) {
        char *const added = must_format("fail=%u", positions[i]);
        char *const neap_options = options_for(state, added);
        observation seen = observe(state, title, neap_options);
        injections += seen.reported.injections;
        goes_on = i + 1 < sizeof positions / sizeof *positions && !seen.timed_out &&
                  seen.reported.injections != 0 && state->distinct_count == known;
        if (!goes_on) {
            print_result(title, &seen, seen.timed_out ? "" : NULL);
            printf("; allocations refused: %" PRIu64 "\n", injections);
        }
        observation_free(&seen);
        free(neap_options);
        free(added);
    }
}

/* Returns false if there is nothing to check. */
static bool run_plainly(inquiry *state) {
    static const char title[] = "plain";
    const bool is_timeout_given = state->wanted->timeout > 0;
    state->allowed =
        (patience){is_timeout_given ? state->wanted->timeout : PLAIN_SECONDS, !is_timeout_given};
    state->plain = observe(state, title, state->given_options);
    observation *const plain = &state->plain;
    print_result(title, plain, "");
    putchar('\n');
    if (plain->reported.process_count == 0) {
        printf("\nNothing to check: %s made no Neap heap. It does not use Neap, it ended first, or "
               "NEAP_OPTIONS did not reach it (a setuid program ignores it).\n",
               state->wanted->command[0]);
        show_last_errors(stdout, &plain->errors);
        return false;
    }
    if (!plain->timed_out && !has_crashed(plain)) {
        /* The first run may have built something, so it is the later ones that must agree. */
        observation_free(plain);
        *plain = observe(state, title, state->given_options);
    }
    if (plain->timed_out || has_crashed(plain)) {
        keep_symptom(state, title, plain, state->given_options);
    } else {
        note_variation(state, title);
    }
    if (!is_timeout_given) {
        state->allowed = (patience){plain->timed_out ? SECONDS_AFTER_HANG
                                                     : PLAIN_SECONDS + SLOWDOWN * plain->seconds,
                                    false};
    }
    return true;
}

static void print_findings(const inquiry *state) {
    if (state->plain.reported.process_count > 1) {
        printf("\nFound %zu distinct fault%s in a run of %zu processes.\n", state->distinct_count,
               state->distinct_count == 1 ? "" : "s", state->plain.reported.process_count);
    }
    for (size_t at = 0; at < state->finding_count; at++) {
        if (state->findings[at].diagnosis != NULL) {
            printf("\nDiagnosis: %s", state->findings[at].diagnosis);
        }
    }
}

static void print_all_clear(const inquiry *state) {
    const size_t processes = state->plain.reported.process_count;
    printf("\nNo fault was found in %zu process%s. The most that any run covered:\n", processes,
           processes == 1 ? "" : "es");
    for (count_kind kind = COUNT_WATCHED; kind <= COUNT_QUARANTINED; kind++) {
        fputs("  ", stdout);
        show_coverage(stdout, state->best[kind], kind);
        putchar('\n');
    }
    if (state->most_open_heaps != 0) {
        printf("That leaves out %" PRIu64 " heaps whose processes were killed, or left by _exit or "
               "exec. They missed the last comparison of the barrier check.\n",
               state->most_open_heaps);
    }
    if (state->output_varies || state->status_varies) {
        printf("The program is not deterministic, so its %s not compared.\n",
               !state->status_varies   ? "output was"
               : !state->output_varies ? "exit status was"
                                       : "output and exit status were");
    }
}

static exit_status investigate(inquiry *state) {
    if (!run_plainly(state)) {
        return EXIT_TROUBLE;
    }
    for (size_t i = 0; i < sizeof modes / sizeof *modes && !is_settled(state); i++) {
        try_mode(state, &modes[i]);
    }
    if (state->symptom == NULL && !is_settled(state)) {
        try_failures(state);
    }
    if (state->finding_count != 0) {
        print_findings(state);
    } else if (state->symptom != NULL) {
        printf("\nDiagnosis: %s", state->symptom);
    } else {
        print_all_clear(state);
        return EXIT_HELD;
    }
    return EXIT_FAULT;
}

exit_status diagnose(const examination *wanted) {
    const char *const given = getenv("NEAP_OPTIONS");
    inquiry state = {
        .wanted = wanted,
        .launcher = launcher_new(wanted->command),
        .given_options = must_format("%s", given != NULL ? given : ""),
    };
    const exit_status status = investigate(&state);
    observation_free(&state.plain);
    free(state.given_options);
    free(state.symptom);
    for (size_t at = 0; at < state.finding_count; at++) {
        free(state.findings[at].signature);
        free(state.findings[at].command);
        free(state.findings[at].diagnosis);
    }
    free(state.findings);
    return status;
}
