/* Decides what the runs of a user's program show.
 *
 * A fault that the library reports names a cause, and ends the search. Anything else is only a
 * symptom: the first is kept, and is the diagnosis if no later mode does better. Output and exit
 * status are compared only while they have never been seen to vary by themselves. */
#include "diagnose.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "launch.h"

enum {
    PLAIN_SECONDS = 60,
    SLOWDOWN = 100, /* the most that a mode may be slower than the plain run */
    SECONDS_AFTER_HANG = 5,
    SHOWN_COLUMNS = 100,
    SHOWN_ERROR_LINES = 5,
};

typedef struct mode {
    const char *title;
    const char *options;
    bool is_seeded;
} mode;

/* From the modes that disturb the program least, whose reports lie closest to the cause. */
static const mode modes[] = {
    {"layout audit", "audit", false},
    {"barrier check", "barrier", false},
    {"verify", "verify,balance", false},
    {"quarantine", "quarantine,verify", false},
    {"zeal", "zeal,quarantine,verify", false},
    {"zeal at boundaries", "zeal_evacuate,quarantine,verify", false},
    {"zeal in slices", "zeal_slice,quarantine,verify", false},
    {"zeal at random", "zeal=7,quarantine,verify", true},
};

typedef struct inquiry {
    const examination *wanted;
    launcher launcher;
    char *given_options; /* NEAP_OPTIONS as the user set it */
    double timeout;
    observation plain;
    bool output_varies;
    bool status_varies;
    char *symptom;
    char *symptom_options;
} inquiry;

/* The line of a report that starts with `word`, or null. */
static const char *report_line(const observation *seen, const char *word) {
    for (const char *line = seen->report; *line != '\0'; line += *line == '\n') {
        if (strncmp(line, word, strlen(word)) == 0) {
            return line;
        }
        line += strcspn(line, "\n");
    }
    return NULL;
}

static bool has_crashed(const observation *seen) {
    return !seen->timed_out && WIFSIGNALED(seen->status);
}

static bool same_output(const observation *left, const observation *right) {
    return left->output.length == right->output.length &&
           left->output.digest == right->output.digest;
}

static char *ending_text(const observation *seen) {
    if (seen->timed_out) {
        return must_format("was still running after %.0f s", seen->seconds);
    }
    return has_crashed(seen) ? must_format("crashed (%s)", strsignal(WTERMSIG(seen->status)))
                             : must_format("exited with status %d", WEXITSTATUS(seen->status));
}

/* Shows one line of a program's text, with nothing in it that a terminal would act on. */
static void show_line(FILE *to, const char *label, const char *text, const char *end) {
    fprintf(to, "  %s", label);
    for (size_t i = 0; i < SHOWN_COLUMNS && text + i < end && text[i] != '\n'; i++) {
        const unsigned char byte = (unsigned char)text[i];
        fputc((byte < ' ' && byte != '\t') || byte == 0x7f ? '?' : byte, to);
    }
    fputs(text == end ? "(nothing)\n" : "\n", to);
}

static void show_difference(FILE *to, const capture *plain, const capture *checked) {
    size_t line = 1;
    size_t start = 0;
    size_t at = 0;
    for (; at < plain->kept && at < checked->kept && plain->text[at] == checked->text[at]; at++) {
        if (plain->text[at] == '\n') {
            line++;
            start = at + 1;
        }
    }
    if (at == plain->kept && at < plain->length) {
        fprintf(to, "Its output differs somewhere after line %zu.\n", line - 1);
        return;
    }
    start = at - start > SHOWN_COLUMNS / 2 ? at - SHOWN_COLUMNS / 2 : start;
    fprintf(to, "Its output differs at line %zu:\n", line);
    show_line(to, "plain:   ", plain->text + start, plain->text + plain->kept);
    show_line(to, "checked: ", checked->text + start, checked->text + checked->kept);
}

static void show_last_errors(FILE *to, const capture *errors) {
    const char *const end = errors->text + errors->kept;
    const char *line = end;
    for (int count = 0; count < SHOWN_ERROR_LINES && line > errors->text; count++) {
        const char *const previous = memrchr(errors->text, '\n', (size_t)(line - 1 - errors->text));
        line = previous != NULL ? previous + 1 : errors->text;
    }
    fputs(line < end ? "It wrote to standard error:\n" : "", to);
    while (line != NULL && line < end) {
        show_line(to, "", line, end);
        line = memchr(line, '\n', (size_t)(end - line));
        line = line != NULL ? line + 1 : NULL;
    }
}

static void print_shell_word(const char *word) {
    static const char safe[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,:@=";
    if (*word != '\0' && word[strspn(word, safe)] == '\0') {
        fputs(word, stdout);
        return;
    }
    putchar('\'');
    for (; *word != '\0'; word++) {
        if (*word == '\'') {
            fputs("'\\'", stdout);
        }
        putchar(*word);
    }
    putchar('\'');
}

static void print_command(const inquiry *state, const char *neap_options) {
    fputs("Reproduce it with:\n ", stdout);
    if (*neap_options != '\0') {
        fputs(" NEAP_OPTIONS=", stdout);
        print_shell_word(neap_options);
    }
    for (char *const *word = state->wanted->command; *word != NULL; word++) {
        putchar(' ');
        print_shell_word(*word);
    }
    char *const input = launcher_input_path(&state->launcher);
    if (input != NULL) {
        fputs(" < ", stdout);
        print_shell_word(input);
    }
    putchar('\n');
    free(input);
}

/* Gives the diagnosis, and returns true, if the library reported a fault. */
static bool conclude_from_fault(const inquiry *state, const observation *seen,
                                const char *neap_options) {
    const char *const fault = report_line(seen, "fault ");
    if (fault == NULL) {
        return false;
    }
    const char *end = fault;
    do {
        end += strcspn(end, "\n");
        end += *end == '\n';
    } while (*end == ' ');
    const char *const cause = fault + strlen("fault ");
    printf("\nDiagnosis: %.*s", (int)(end - cause), cause);
    print_command(state, neap_options);
    return true;
}

static observation observe(inquiry *state, const char *title, const char *neap_options) {
    progress_show("%-20s running", title);
    const observation seen = launch(&state->launcher, neap_options, state->timeout);
    progress_clear();
    return seen;
}

static void print_result(const char *title, const observation *seen, const char *remark) {
    char *const ending = ending_text(seen);
    if (report_line(seen, "fault ") != NULL) {
        printf("%-20s found a fault\n", title);
    } else if (remark == NULL) {
        printf("%-20s ok (%.2f s)\n", title, seen->seconds);
    } else {
        printf("%-20s %s%s\n", title, ending, remark);
    }
    free(ending);
}

/* Notes whatever two runs under the same options disagree on. */
static void note_variation(inquiry *state, const observation *first, const observation *second) {
    state->output_varies |= !same_output(first, second);
    state->status_varies |= first->status != second->status;
}

static bool differs(const inquiry *state, const observation *seen) {
    const observation *const plain = &state->plain;
    if (plain->timed_out || has_crashed(plain)) {
        return false;
    }
    return seen->timed_out || has_crashed(seen) ||
           (!state->status_varies && seen->status != plain->status) ||
           (!state->output_varies && !same_output(seen, plain));
}

static void keep_symptom(inquiry *state, const char *title, const observation *seen,
                         const char *neap_options) {
    size_t length = 0;
    FILE *const text = open_memstream(&state->symptom, &length);
    char *const ending = ending_text(seen);
    char *const plain_ending = ending_text(&state->plain);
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
        fprintf(text,
                "under %s the program %s, where a plain run %s. It may use a reference that "
                "the collector was not told of.\n",
                title, ending, plain_ending);
        show_last_errors(text, &seen->errors);
    } else {
        fprintf(text,
                "no fault was found, but under %s the program says something else. That is "
                "as it should be if it prints statistics, or what depends on when finalizers "
                "run or weak references clear.\n",
                title);
        show_difference(text, &state->plain.output, &seen->output);
    }
    fclose(text);
    free(ending);
    free(plain_ending);
    state->symptom_options = must_format("%s", neap_options);
}

/* A difference counts only if both the mode and the plain run say the same a second time. */
static void confirm_difference(inquiry *state, const char *title, const observation *seen,
                               const char *neap_options) {
    observation again = observe(state, title, neap_options);
    note_variation(state, seen, &again);
    observation_free(&again);
    again = observe(state, title, state->given_options);
    note_variation(state, &state->plain, &again);
    observation_free(&again);
}

static char *options_for(const inquiry *state, const char *added) {
    return must_format("%s%s%s,effort=20", state->given_options,
                       *state->given_options != '\0' ? "," : "", added);
}

static bool try_mode(inquiry *state, const mode *tried) {
    char *const added = tried->is_seeded
                            ? must_format("%s,seed=%" PRIu64, tried->options, state->wanted->seed)
                            : must_format("%s", tried->options);
    char *const neap_options = options_for(state, added);
    observation seen = observe(state, tried->title, neap_options);
    const bool is_first = state->symptom == NULL && report_line(&seen, "fault ") == NULL;
    if (is_first && differs(state, &seen) && !seen.timed_out && !has_crashed(&seen)) {
        confirm_difference(state, tried->title, &seen, neap_options);
    }
    const bool is_odd = differs(state, &seen);
    const bool has_failed = seen.timed_out || has_crashed(&seen);
    print_result(tried->title, &seen, is_odd ? ", unlike the plain run" : has_failed ? "" : NULL);
    if (is_first && is_odd) {
        keep_symptom(state, tried->title, &seen, neap_options);
    }
    const bool is_found = conclude_from_fault(state, &seen, neap_options);
    observation_free(&seen);
    free(neap_options);
    free(added);
    return is_found;
}

/* A program may rightly give up when memory is refused, so here only a reported fault counts. */
static bool try_failures(inquiry *state) {
    static const char title[] = "fault injection";
    static const unsigned positions[] = {1, 2, 3, 5, 8, 13, 50, 200, 1000, 10000};
    bool is_found = false;
    bool goes_on = true;
    for (size_t i = 0; goes_on; i++) {
        char *const added = must_format("fail=%u", positions[i]);
        char *const neap_options = options_for(state, added);
        observation seen = observe(state, title, neap_options);
        goes_on = i + 1 < sizeof positions / sizeof *positions && !seen.timed_out &&
                  report_line(&seen, "injected") != NULL && report_line(&seen, "fault ") == NULL;
        if (!goes_on) {
            print_result(title, &seen, seen.timed_out ? "" : NULL);
            is_found = conclude_from_fault(state, &seen, neap_options);
        }
        observation_free(&seen);
        free(neap_options);
        free(added);
    }
    return is_found;
}

/* Returns false if there is nothing to check. */
static bool run_plainly(inquiry *state) {
    static const char title[] = "plain";
    const bool is_timeout_given = state->wanted->timeout > 0;
    state->timeout = is_timeout_given ? state->wanted->timeout : PLAIN_SECONDS;
    state->plain = observe(state, title, state->given_options);
    const observation *const plain = &state->plain;
    print_result(title, plain, "");
    if (report_line(plain, "heap ") == NULL) {
        printf("\nNothing to check: %s made no Neap heap. It does not use Neap, it ended first, or "
               "NEAP_OPTIONS did not reach it (a setuid program ignores it).\n",
               state->wanted->command[0]);
        show_last_errors(stdout, &plain->errors);
        return false;
    }
    if (plain->timed_out || has_crashed(plain)) {
        keep_symptom(state, title, plain, state->given_options);
    } else {
        observation again = observe(state, title, state->given_options);
        note_variation(state, plain, &again);
        observation_free(&again);
    }
    if (!is_timeout_given) {
        state->timeout =
            plain->timed_out ? SECONDS_AFTER_HANG : PLAIN_SECONDS + SLOWDOWN * plain->seconds;
    }
    return true;
}

static exit_status investigate(inquiry *state) {
    if (!run_plainly(state)) {
        return EXIT_TROUBLE;
    }
    bool is_found = conclude_from_fault(state, &state->plain, state->given_options);
    for (size_t i = 0; i < sizeof modes / sizeof *modes && !is_found; i++) {
        is_found = try_mode(state, &modes[i]);
    }
    if (is_found || (state->symptom == NULL && try_failures(state))) {
        return EXIT_FAULT;
    }
    if (state->symptom != NULL) {
        printf("\nDiagnosis: %s", state->symptom);
        print_command(state, state->symptom_options);
        return EXIT_FAULT;
    }
    printf("\nNo fault was found.\n");
    if (state->output_varies || state->status_varies) {
        printf("The program is not deterministic, so its %s not compared.\n",
               !state->status_varies   ? "output was"
               : !state->output_varies ? "exit status was"
                                       : "output and exit status were");
    }
    return EXIT_HELD;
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
    free(state.symptom_options);
    return status;
}
