// The benchmark driver: chooses limits, runs every backend on every workload, checks that their
// checksums agree, and has the results printed. docs/benchmarks.md gives the method.

#include "tests/bench/driver/driver.h"

#include <argp.h>
#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define WORKLOAD_ENTRY(name, group) {#name, group},

static const Workload workloads[] = {ALLOCATION_WORKLOADS(WORKLOAD_ENTRY)
                                         FEATURE_WORKLOADS(WORKLOAD_ENTRY)};
static const char *const group_names[] = {"typical", "unkind", "features"};
const char *const backend_names[BACKEND_COUNT] = {"step1", "step2", "step3",
                                                  "twins", "libgc", "mimalloc"};
static const unsigned backend_tunings[BACKEND_COUNT] = {
    [LIBGC] = TUNING_PREGROW | TUNING_PARALLEL,
    [MIMALLOC] = TUNING_HUGE_PAGES,
};

static const size_t least_limit = (size_t)8 << 20;
static const size_t feature_limit = (size_t)64 << 20;
// A run that is this short is mostly noise, so it is repeated more.
static const double brief_seconds = 0.01;

typedef struct Options {
    unsigned workloads; // a bit for each
    unsigned backends;
    double factors[MAX_LIMITS];
    size_t factor_count;
    double scale;
    double size;
    int repetitions;
    bool verbose;
    bool markdown;
    const char *chart;
} Options;

static unsigned workloads_named(const char *name) {
    unsigned set = 0;
    for (size_t i = 0; i < LENGTH(workloads); i++) {
        if (strcasecmp(name, workloads[i].name) == 0 ||
            strcasecmp(name, group_names[workloads[i].group]) == 0) {
            set |= 1U << i;
        }
    }
    return set;
}

static unsigned backends_named(const char *name) {
    for (Backend backend = 0; backend < BACKEND_COUNT; backend++) {
        if (strcasecmp(name, backend_names[backend]) == 0) {
            return 1U << backend;
        }
    }
    return strcasecmp(name, "neap") == 0 ? 1U << STEP1 | 1U << STEP2 | 1U << STEP3 : 0;
}

static unsigned parse_names(struct argp_state *state, char *list, unsigned (*named)(const char *)) {
    unsigned set = 0;
    for (char *name; (name = strsep(&list, ", ")) != NULL; set |= named(name)) {
        if (named(name) == 0) {
            argp_error(state, "unknown name '%s'", name);
        }
    }
    return set;
}

static double parse_number(struct argp_state *state, const char *text, double least) {
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end != '\0' || !(number >= least && number <= 1000)) {
        argp_error(state, "'%s' is not a number from %g to 1000", text, least);
    }
    return number;
}

static void parse_limits(struct argp_state *state, char *list, Options *options) {
    options->factor_count = 0;
    for (char *word; (word = strsep(&list, ", ")) != NULL;) {
        if (options->factor_count == MAX_LIMITS) {
            argp_error(state, "more than %d limits", MAX_LIMITS);
            return;
        }
        options->factors[options->factor_count++] =
            strcasecmp(word, "none") == 0 ? 0 : parse_number(state, word, 1);
    }
}

static error_t parse_option(int key, char *argument, struct argp_state *state) {
    Options *options = state->input;
    switch (key) {
    case ARGP_KEY_ARG:
        options->workloads |= parse_names(state, argument, workloads_named);
        return 0;
    case 'b':
        options->backends |= parse_names(state, argument, backends_named);
        return 0;
    case 'l':
        parse_limits(state, argument, options);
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
    case 'm':
        options->markdown = true;
        return 0;
    case 'c':
        options->chart = argument;
        return 0;
    case 'v':
        options->verbose = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static Options parse_options(int argc, char **argv) {
#define WORKLOAD_WORD(name, group) " " #name
    static const struct argp_option known[] = {
        {"backends", 'b', "LIST", 0,
         "Of step1, step2, step3, neap (all three), libgc, mimalloc, and twins, which runs only if "
         "it is named",
         0},
        {"limits", 'l', "LIST", 0, "Multiples of the live data (default 2,4,none)", 0},
        {"scale", 's', "X", 0, "Do X times the work", 0},
        {"size", 'z', "X", 0, "Keep X times the data", 0},
        {"repetitions", 'r', "N", 0, "Take the best time of N (default 2)", 0},
        {"markdown", 'm', NULL, 0, "Print the tables as Markdown", 0},
        {"chart", 'c', "FILE", 0, "Draw the speeds over libgc, as SVG", 0},
        {"verbose", 'v', NULL, 0, "Print each run's command line, to profile it by", 0},
        {0},
    };
    static const struct argp parser = {
        .options = known,
        .parser = parse_option,
        .args_doc = "[WORKLOAD...]",
        .doc = "Time Neap beside libgc and mimalloc.\vGroups: typical unkind features\n"
               "Workloads:" ALLOCATION_WORKLOADS(WORKLOAD_WORD) FEATURE_WORKLOADS(WORKLOAD_WORD),
    };
    Options options = {
        .factors = {2, 4, 0}, .factor_count = 3, .scale = 1, .size = 1, .repetitions = 2};
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    options.workloads = options.workloads != 0 ? options.workloads : ~0U;
    options.backends = options.backends != 0 ? options.backends : ~(1U << TWINS);
    return options;
}

// `reference` is the first run of this workload that finished; every other has to agree with it.
static Sample run_checked(const Options *options, const Row *row, Backend backend, unsigned tunings,
                          Sample *reference) {
    Job job = {row->workload->name, row->limit, options->scale, options->size, tunings};
    Sample sample = run_job(backend_names[backend], job, options->verbose);
    if (sample.outcome != FINISHED) {
        return sample;
    }
    if (reference->outcome == NOT_RUN) {
        *reference = sample;
    }
    if (sample.checksum != reference->checksum) {
        warnx("%s on %s: checksum %016" PRIx64 ", but %016" PRIx64 " elsewhere", job.workload,
              backend_names[backend], sample.checksum, reference->checksum);
        sample.outcome = FAILED;
    }
    return sample;
}

// Starts with all of a peer's tunings on, and drops each one that it is faster without. With no
// limit, the row is about memory, so a peer runs as it comes.
static Sample run_first(const Options *options, const Row *row, Backend backend,
                        Sample *reference) {
    bool as_it_comes = row->limit == 0;
    unsigned tunings = backend_tunings[backend] & (as_it_comes ? TUNING_PARALLEL : ~0U);
    Sample best = run_checked(options, row, backend, tunings, reference);
    for (unsigned bit = 1; !as_it_comes && bit <= tunings && best.outcome != FAILED; bit <<= 1) {
        if ((tunings & bit) != 0) {
            Sample other = run_checked(options, row, backend, best.tunings & ~bit, reference);
            if (other.outcome == FAILED || other.seconds < best.seconds) {
                best = other;
            }
        }
    }
    return best;
}

static void run_again(const Options *options, Row *row, Backend backend, Sample *reference) {
    Sample *best = &row->samples[backend];
    int runs = best->seconds < brief_seconds ? 5 : 1;
    for (int i = 0; i < runs && best->outcome == FINISHED; i++) {
        Sample sample = run_checked(options, row, backend, best->tunings, reference);
        best->over_limit |= sample.over_limit;
        best->outcome = sample.outcome;
        best->seconds = fmin(best->seconds, sample.seconds);
        best->resident = sample.resident > best->resident ? sample.resident : best->resident;
    }
}

// The backends take turns, so that a slow spell of the machine falls on all of them.
static void measure_row(const Options *options, Row *row, unsigned backends, Sample *reference) {
    int repetitions = row->limit != 0 ? options->repetitions : 1;
    for (int round = 0; round < repetitions; round++) {
        for (Backend backend = 0; backend < BACKEND_COUNT; backend++) {
            if ((backends >> backend & 1) == 0) {
                continue;
            }
            if (round == 0) {
                row->samples[backend] = run_first(options, row, backend, reference);
            } else {
                run_again(options, row, backend, reference);
            }
        }
    }
}

static void measure_feature(const Options *options, const Workload *workload, Table *table) {
    Sample reference = {0};
    Row *row = &table->rows[table->row_count++];
    *row = (Row){.workload = workload, .limit = (size_t)(feature_limit * fmax(options->size, 1))};
    measure_row(options, row, options->backends & ~(1U << MIMALLOC), &reference);
    report_row(table, row);
}

static void measure_workload(const Options *options, const Workload *workload, Table *table) {
    Job job = {.workload = workload->name, .scale = options->scale, .size = options->size};
    Sample census = run_job("census", job, options->verbose);
    if (census.outcome != FINISHED) {
        errx(EXIT_FAILURE, "%s: the live data could not be measured", workload->name);
    }
    Sample by_hand = {0};
    for (size_t i = 0; i < options->factor_count; i++) {
        Row *row = &table->rows[table->row_count++];
        *row = (Row){.workload = workload, .factor = options->factors[i], .live = census.live};
        unsigned backends = options->backends;
        if (row->factor != 0) {
            row->limit = (size_t)fmax(row->factor * (double)census.live, (double)least_limit);
            // mimalloc has no limit, so one measurement serves every row that has one.
            row->samples[MIMALLOC] = by_hand;
        }
        if (row->factor == 0 || by_hand.outcome != NOT_RUN) {
            backends &= ~(1U << MIMALLOC);
        }
        measure_row(options, row, backends, &census);
        report_row(table, row);
        by_hand = row->factor != 0 ? row->samples[MIMALLOC] : by_hand;
    }
}

static bool any_failed(const Table *table) {
    for (size_t i = 0; i < table->row_count; i++) {
        for (Backend backend = 0; backend < BACKEND_COUNT; backend++) {
            if (table->rows[i].samples[backend].outcome == FAILED) {
                return true;
            }
        }
    }
    return false;
}

int main(int argc, char **argv) {
    _Static_assert(LENGTH(workloads) * MAX_LIMITS <= MAX_ROWS, "the table holds every row");
    static Table table;
    Options options = parse_options(argc, argv);
    Job empty = {.workload = EMPTY_WORKLOAD, .scale = 1, .size = 1};
    table.empty_resident = run_job(backend_names[STEP3], empty, options.verbose).resident;

    table.backends = options.backends;
    table.markdown = options.markdown;
    report_heading(&table);
    for (size_t i = 0; i < LENGTH(workloads); i++) {
        if ((options.workloads >> i & 1) == 0) {
            continue;
        }
        if (workloads[i].group == GROUP_FEATURE) {
            measure_feature(&options, &workloads[i], &table);
        } else {
            measure_workload(&options, &workloads[i], &table);
        }
    }
    report_summary(&table);
    if (options.chart != NULL) {
        chart_write(&table, options.chart);
    }
    return any_failed(&table) ? EXIT_FAILURE : EXIT_SUCCESS;
}
