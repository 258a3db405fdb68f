// The driver's command line.

#include "tests/bench/driver/driver.h"

#include <argp.h>
#include <stdlib.h>
#include <string.h>

#define WORKLOAD_ENTRY(name, group) {#name, group},
const Workload workloads[WORKLOAD_COUNT] = {ALL_WORKLOADS(WORKLOAD_ENTRY)};

static const char *const group_names[GROUP_COUNT] = {"typical", "unkind", "runtimes", "features",
                                                     "marking"};
static const char *const backend_names[FIRST_OTHER] = {"step1", "step2",    "step3", "twins",
                                                       "libgc", "mimalloc", "floor"};

enum {
    MAX_NAME = 20
};

typedef struct Parse {
    Options options;
    bool has_workloads;
    bool has_backends;
    Backend next_other;
} Parse;

static double parse_number(struct argp_state *state, const char *text, double least) {
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end != '\0' || !(number >= least && number <= 1000)) {
        argp_error(state, "'%s' is not a number from %g to 1000", text, least);
    }
    return number;
}

static void add_workloads(struct argp_state *state, Options *options, const char *name) {
    bool found = false;
    for (size_t i = 0; i < WORKLOAD_COUNT; i++) {
        Group group = workloads[i].group;
        if (strcasecmp(name, workloads[i].name) == 0 || strcasecmp(name, group_names[group]) == 0 ||
            (strcasecmp(name, "nine") == 0 && (THE_NINE >> group & 1) != 0) ||
            strcasecmp(name, "all") == 0) {
            options->workloads[i] = found = true;
        }
    }
    if (!found) {
        argp_error(state, "no workload or group is named '%s'", name);
    }
}

static void add_backends(struct argp_state *state, Options *options, const char *name) {
    bool found = false;
    for (Backend backend = 0; backend < FIRST_OTHER; backend++) {
        if (strcasecmp(name, backend_names[backend]) == 0 ||
            (strcasecmp(name, "neap") == 0 && backend <= STEP3)) {
            options->runners[backend].name = backend_names[backend];
            found = true;
        }
    }
    if (!found) {
        argp_error(state, "no backend is named '%s'", name);
    }
}

static void add_limit(struct argp_state *state, Options *options, const char *word) {
    if (options->factor_count == MAX_LIMITS) {
        argp_error(state, "more than %d limits", MAX_LIMITS);
        return;
    }
    options->factors[options->factor_count++] =
        strcasecmp(word, "none") == 0 ? 0 : parse_number(state, word, 1);
}

static void add_markers(struct argp_state *state, Options *options, const char *word) {
    if (strcmp(word, "1") != 0 && strcmp(word, "2") != 0) {
        argp_error(state, "markers must be 1 or 2, not '%s'", word);
        return;
    }
    options->markers |= 1U << (word[0] - '0');
}

typedef void Adder(struct argp_state *state, Options *options, const char *word);

static void add_each(struct argp_state *state, char *list, Adder *add) {
    for (char *word; (word = strsep(&list, ", ")) != NULL;) {
        add(state, &((Parse *)state->input)->options, word);
    }
}

// The name heads columns, so it holds nothing that a table would read as its own.
static void add_other(struct argp_state *state, Parse *parse, char *argument) {
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-";
    size_t length = strspn(argument, letters);
    if (length == 0 || length > MAX_NAME || argument[length] != '=' ||
        argument[length + 1] == '\0') {
        argp_error(state, "'%s' is not NAME=PATH, with a name of up to %d letters, digits, . and -",
                   argument, MAX_NAME);
        return;
    }
    if (parse->next_other == MAX_BACKENDS) {
        argp_error(state, "more than %d other runners", MAX_BACKENDS - FIRST_OTHER);
        return;
    }
    argument[length] = '\0';
    for (Backend backend = 0; backend < parse->next_other; backend++) {
        if (strcasecmp(argument, backend < FIRST_OTHER
                                     ? backend_names[backend]
                                     : parse->options.runners[backend].name) == 0) {
            argp_error(state, "a backend is already named '%s'", argument);
        }
    }
    parse->options.runners[parse->next_other++] =
        (Runner){.name = argument, .path = argument + length + 1};
}

static void fill_defaults(struct argp_state *state, Parse *parse) {
    Options *options = &parse->options;
    if (!parse->has_workloads) {
        add_workloads(state, options, options->quick ? "nine" : "all");
    }
    if (!parse->has_backends) {
        add_each(state, (char[]){"neap,libgc,floor"}, add_backends);
        if (!options->quick) {
            add_backends(state, options, "mimalloc");
        }
    }
    if (options->factor_count == 0) {
        add_each(state, (char[]){"none,2,4"}, add_limit);
    }
    if (options->markers == 0) {
        add_each(state, (char[]){"1,2"}, add_markers);
    }
    if (options->repetitions == 0) {
        options->repetitions = options->quick ? 1 : 2;
    }
}

static error_t parse_option(int key, char *argument, struct argp_state *state) {
    Parse *parse = state->input;
    Options *options = &parse->options;
    switch (key) {
    case ARGP_KEY_ARG:
        parse->has_workloads = true;
        add_each(state, argument, add_workloads);
        return 0;
    case 'b':
        parse->has_backends = true;
        add_each(state, argument, add_backends);
        return 0;
    case 'a':
        add_other(state, parse, argument);
        return 0;
    case 'l':
        add_each(state, argument, add_limit);
        return 0;
    case 'k':
        add_each(state, argument, add_markers);
        return 0;
    case 's':
        options->scale = parse_number(state, argument, 0.001);
        return 0;
    case 'z':
        options->size = parse_number(state, argument, 0.001);
        return 0;
    case 'r':
        options->repetitions = (int)parse_number(state, argument, 1);
        return 0;
    case 'q':
        options->quick = true;
        return 0;
    case 'm':
        options->markdown = true;
        return 0;
    case 'c':
        options->chart = argument;
        return 0;
    case 'v':
        options->verbose = true;
        return 0;
    case ARGP_KEY_END:
        fill_defaults(state, parse);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

Options options_parse(int argc, char **argv) {
#define WORKLOAD_WORD(name, group) " " #name
    static const struct argp_option known[] = {
        {"backends", 'b', "LIST", 0,
         "Of step1, step2, step3, neap (all three), libgc, mimalloc, floor, and twins, which runs "
         "only if it is named",
         0},
        {"also", 'a', "NAME=PATH", 0, "Compare with a runner that was built elsewhere", 0},
        {"limits", 'l', "LIST", 0,
         "Multiples of the live data, and none for default options (default none,2,4)", 0},
        {"markers", 'k', "LIST", 0, "Threads that mark (default 1,2)", 0},
        {"scale", 's', "X", 0, "Do X times the work", 0},
        {"size", 'z', "X", 0, "Keep X times the data", 0},
        {"repetitions", 'r', "N", 0, "Take the best time of N (default 2)", 0},
        {"quick", 'q', NULL, 0,
         "Default to the nine workloads, one repetition and no mimalloc, and choose libgc's "
         "settings once for both numbers of markers",
         0},
        {"markdown", 'm', NULL, 0, "Print the tables as Markdown", 0},
        {"chart", 'c', "FILE", 0, "Draw the speeds over libgc, as SVG", 0},
        {"verbose", 'v', NULL, 0, "Print each run's command line, to profile it by", 0},
        {0},
    };
    static const struct argp parser = {
        .options = known,
        .parser = parse_option,
        .args_doc = "[WORKLOAD...]",
        .doc = "Time Neap beside libgc and mimalloc.\v"
               "Groups: typical unkind nine (those two) runtimes features marking all\n"
               "Workloads:" ALL_WORKLOADS(WORKLOAD_WORD),
    };
    Parse parse = {.options = {.scale = 1, .size = 1}, .next_other = FIRST_OTHER};
    argp_parse(&parser, argc, argv, 0, NULL, &parse);
    return parse.options;
}
