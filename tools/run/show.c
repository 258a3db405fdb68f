/* Endings, differences, commands and coverage. */
#include "show.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "../common/system.h"

enum {
    SHOWN_COLUMNS = 100,
    SHOWN_ERROR_LINES = 5,
};

char *ending_text(const observation *seen) {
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

void show_difference(FILE *to, const capture *plain, const capture *checked) {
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

void show_last_errors(FILE *to, const capture *errors) {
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

static void show_word(FILE *to, const char *word) {
    static const char safe[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,:@=";
    if (*word != '\0' && word[strspn(word, safe)] == '\0') {
        fputs(word, to);
        return;
    }
    fputc('\'', to);
    for (; *word != '\0'; word++) {
        if (*word == '\'') {
            fputs("'\\'", to);
        }
        fputc(*word, to);
    }
    fputc('\'', to);
}

static void show_options(FILE *to, const char *neap_options) {
    if (*neap_options != '\0') {
        fputs(" NEAP_OPTIONS=", to);
        show_word(to, neap_options);
    }
}

void show_command(FILE *to, const launcher *from, const char *neap_options) {
    fputc(' ', to);
    show_options(to, neap_options);
    for (char *const *word = from->command; *word != NULL; word++) {
        fputc(' ', to);
        show_word(to, *word);
    }
    char *const input = launcher_input_path(from);
    if (input != NULL) {
        fputs(" < ", to);
        show_word(to, input);
    }
    fputc('\n', to);
    free(input);
}

void show_process(FILE *to, const process *shown) {
    const char *at = shown->command;
    char *const options = process_options(shown);
    char *word = record_next_value(&at);
    fputs("  cd ", to);
    show_word(to, word != NULL ? word : "");
    fputs(" &&", to);
    show_options(to, options);
    for (free(word); (word = record_next_value(&at)) != NULL; free(word)) {
        fputc(' ', to);
        show_word(to, word);
    }
    fputc('\n', to);
    free(options);
}

count_kind whole_of(count_kind kind) {
    return kind == COUNT_WATCHED       ? COUNT_BARRIER_POINTS
           : kind == COUNT_QUARANTINED ? COUNT_OBJECTS
                                       : COUNT_POINTS;
}

void show_coverage(FILE *to, const uint64_t counts[COUNT_KINDS], count_kind kind) {
    static const char *const deeds[COUNT_KINDS] = {
        [COUNT_WATCHED] = "stores watched at", [COUNT_VERIFIED] = "verified at",
        [COUNT_AUDITED] = "audited at",        [COUNT_ZEALOUS] = "zeal at",
        [COUNT_QUARANTINED] = "quarantined",
    };
    if (kind == COUNT_WATCHED && counts[COUNT_BARRIER_POINTS] == 0 && counts[COUNT_POINTS] != 0) {
        fputs("no barrier is needed at step 1", to);
        return;
    }
    fprintf(to, "%s %" PRIu64 " of %" PRIu64 " %s", deeds[kind], counts[kind],
            counts[whole_of(kind)], kind == COUNT_QUARANTINED ? "objects" : "legal points");
    if (kind == COUNT_WATCHED && counts[COUNT_UNSEEN] != 0) {
        fprintf(to, " (%" PRIu64 " holders could not be compared as they ended)",
                counts[COUNT_UNSEEN]);
    }
}
