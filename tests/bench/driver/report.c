// Prints the rows, their geometric means, and how they stand against the targets, as
// aligned text or as Markdown.
//
// A speed is always the other's time over Neap's, so more than 1 means that Neap is ahead.

#include "tests/bench/driver/driver.h"

#include <math.h>
#include <stdio.h>

// Sets of groups.
enum {
    TYPICAL = 1 << GROUP_TYPICAL,
    UNKIND = 1 << GROUP_UNKIND,
    FEATURES = 1 << GROUP_FEATURE,
    ALL_NINE = TYPICAL | UNKIND
};

static bool usable(const Sample *sample) {
    return sample->outcome == FINISHED;
}

// NAN unless both ran.
static double speed(const Row *row, Backend neap, Backend other) {
    const Sample *ours = &row->samples[neap];
    const Sample *theirs = &row->samples[other];
    return usable(ours) && usable(theirs) ? theirs->seconds / ours->seconds : NAN;
}

enum {
    NAME_WIDTH = 14,
    TITLE_WIDTH = 52,
    CELL_WIDTH = 8
};

// Each speed that a row shows, if both backends are run.
typedef struct Comparison {
    const char *title;
    Backend neap;
    Backend other;
} Comparison;

static const Comparison comparisons[] = {
    {"1/libgc", STEP1, LIBGC}, {"2/libgc", STEP2, LIBGC}, {"3/libgc", STEP3, LIBGC},
    {"3/mi", STEP3, MIMALLOC}, {"3/twins", STEP3, TWINS},
};
static const Comparison *const comparisons_end =
    comparisons + sizeof comparisons / sizeof comparisons[0];

static bool shown(const Table *table, Backend backend) {
    return (table->backends >> backend & 1) != 0;
}

static bool compared(const Table *table, const Comparison *pair) {
    return shown(table, pair->neap) && shown(table, pair->other);
}

// A negative width aligns to the left.
static void print_cell(const Table *table, int width, const char *text) {
    printf("%s%*s ", table->markdown ? "| " : "", width, text);
}

static void print_number(const Table *table, int decimals, double value) {
    char text[32];
    snprintf(text, sizeof text, "%.*f", decimals, value);
    print_cell(table, CELL_WIDTH, isnan(value) ? "-" : text);
}

static void print_amount(const Table *table, bool present, double value) {
    print_number(table, value < 1 ? 3 : value < 1000 ? 1 : 0, present ? value : NAN);
}

static void end_line(const Table *table) {
    puts(table->markdown ? "|" : "");
}

// Ends a heading that has one column of names and then `columns` of numbers.
static void end_heading(const Table *table, int columns) {
    end_line(table);
    if (table->markdown) {
        printf("|---|");
        for (int i = 0; i < columns; i++) {
            printf("--:|");
        }
        printf("\n");
    }
}

static int print_comparison_titles(const Table *table) {
    int columns = 0;
    for (const Comparison *pair = comparisons; pair < comparisons_end; pair++) {
        if (compared(table, pair)) {
            print_cell(table, CELL_WIDTH, pair->title);
            columns++;
        }
    }
    return columns;
}

static int print_backend_titles(const Table *table) {
    int columns = 0;
    for (Backend backend = 0; backend < BACKEND_COUNT; backend++) {
        if (shown(table, backend)) {
            print_cell(table, CELL_WIDTH, backend_names[backend]);
            columns++;
        }
    }
    return columns;
}

void report_heading(const Table *table) {
    printf("The heap in MiB; milliseconds; each step's speed over another; peak resident MiB.\n\n");
    print_cell(table, -NAME_WIDTH, "workload");
    print_cell(table, CELL_WIDTH, "live");
    print_cell(table, CELL_WIDTH, "limit");
    int columns = 2 + print_backend_titles(table);
    columns += print_comparison_titles(table);
    end_heading(table, columns + print_backend_titles(table));
}

void report_row(const Table *table, const Row *row) {
    char name[64];
    snprintf(name, sizeof name, "%s%s", row->workload->name,
             row->samples[LIBGC].over_limit ? " (libgc overran)" : "");
    print_cell(table, -NAME_WIDTH, name);
    print_amount(table, row->live != 0, (double)row->live / MIB);
    print_amount(table, row->limit != 0, (double)row->limit / MIB);
    for (Backend backend = 0; backend < BACKEND_COUNT; backend++) {
        const Sample *sample = &row->samples[backend];
        if (sample->outcome == FAILED) {
            print_cell(table, CELL_WIDTH, "FAILED");
        } else if (shown(table, backend)) {
            print_amount(table, usable(sample), sample->seconds * 1000);
        }
    }
    for (const Comparison *pair = comparisons; pair < comparisons_end; pair++) {
        if (compared(table, pair)) {
            print_number(table, 2, speed(row, pair->neap, pair->other));
        }
    }
    for (Backend backend = 0; backend < BACKEND_COUNT; backend++) {
        const Sample *sample = &row->samples[backend];
        if (shown(table, backend)) {
            print_amount(table, usable(sample), (double)sample->resident / MIB);
        }
    }
    end_line(table);
    fflush(stdout);
}

// Ratios of which more is better, one from each row that has one.
typedef struct Ratios {
    size_t count;
    double log_sum;
    double worst;
    const Row *worst_row;
    Backend worst_step;
} Ratios;

static void ratios_add(Ratios *ratios, double ratio, const Row *row, Backend step) {
    if (isnan(ratio)) {
        return;
    }
    if (ratios->count++ == 0 || ratio < ratios->worst) {
        ratios->worst = ratio;
        ratios->worst_row = row;
        ratios->worst_step = step;
    }
    ratios->log_sum += log(ratio);
}

static double ratios_mean(Ratios ratios) {
    return ratios.count != 0 ? exp(ratios.log_sum / (double)ratios.count) : NAN;
}

static bool row_is_in(const Row *row, unsigned groups) {
    return (groups >> row->workload->group & 1) != 0;
}

static Ratios speeds(const Table *table, unsigned groups, Backend neap, Backend other) {
    Ratios ratios = {0};
    for (const Row *row = table->rows; row < table->rows + table->row_count; row++) {
        if (row->limit != 0 && row_is_in(row, groups)) {
            ratios_add(&ratios, speed(row, neap, other), row, neap);
        }
    }
    return ratios;
}

double mean_speed(const Table *table, const Workload *workload, Backend neap, Backend other) {
    Ratios ratios = {0};
    for (const Row *row = table->rows; row < table->rows + table->row_count; row++) {
        if (row->limit != 0 &&
            (workload != NULL ? row->workload == workload : row_is_in(row, ALL_NINE))) {
            ratios_add(&ratios, speed(row, neap, other), row, neap);
        }
    }
    return ratios_mean(ratios);
}

// What each step may hold over what it held: the limit plus an empty process, or else libgc's.
static Ratios memory_margins(const Table *table, bool limited) {
    Ratios ratios = {0};
    for (const Row *row = table->rows; row < table->rows + table->row_count; row++) {
        if ((row->limit != 0) != limited || (!limited && !usable(&row->samples[LIBGC]))) {
            continue;
        }
        size_t bound = limited ? row->limit + table->empty_resident : row->samples[LIBGC].resident;
        for (Backend step = STEP1; step <= STEP3; step++) {
            if (usable(&row->samples[step])) {
                ratios_add(&ratios, (double)bound / (double)row->samples[step].resident, row, step);
            }
        }
    }
    return ratios;
}

static void print_means(const Table *table, const char *title, unsigned groups) {
    print_cell(table, -TITLE_WIDTH, title);
    for (const Comparison *pair = comparisons; pair < comparisons_end; pair++) {
        if (compared(table, pair)) {
            print_number(table, 2, ratios_mean(speeds(table, groups, pair->neap, pair->other)));
        }
    }
    end_line(table);
}

// Holds the mean of the ratios to the target, or else the worst of them.
static void print_target(const Table *table, const char *title, double target, Ratios ratios,
                         bool worst) {
    if (ratios.count == 0) {
        return;
    }
    double measured = worst ? ratios.worst : ratios_mean(ratios);
    print_cell(table, -TITLE_WIDTH, title);
    print_number(table, 2, target);
    print_number(table, 2, measured);
    print_number(table, 0, (double)ratios.count);
    print_cell(table, CELL_WIDTH, measured >= target ? "met" : "MISSED");
    char factor[32];
    char where[96];
    snprintf(factor, sizeof factor, ", %gx", ratios.worst_row->factor);
    snprintf(where, sizeof where, "%s, %s%s", ratios.worst_row->workload->name,
             backend_names[ratios.worst_step], ratios.worst_row->factor != 0 ? factor : "");
    print_cell(table, 0, where);
    end_line(table);
}

void report_summary(const Table *table) {
    printf("\n");
    print_cell(table, -TITLE_WIDTH, "geometric mean of the limited rows");
    end_heading(table, print_comparison_titles(table));
    print_means(table, "typical", TYPICAL);
    print_means(table, "unkind", UNKIND);
    print_means(table, "both", ALL_NINE);

    printf("\n");
    print_cell(table, -TITLE_WIDTH, "target");
    print_cell(table, CELL_WIDTH, "least");
    print_cell(table, CELL_WIDTH, "measured");
    print_cell(table, CELL_WIDTH, "cases");
    print_cell(table, CELL_WIDTH, "result");
    print_cell(table, 0, "worst case");
    end_heading(table, 5);
    print_target(table, "step 3 / libgc, typical, mean", 3.5, speeds(table, TYPICAL, STEP3, LIBGC),
                 false);
    print_target(table, "step 3 / mimalloc, typical, mean", 2,
                 speeds(table, TYPICAL, STEP3, MIMALLOC), false);
    print_target(table, "step 3 / libgc, worst row", 1.25, speeds(table, ALL_NINE, STEP3, LIBGC),
                 true);
    print_target(table, "step 3 / step 2, worst row", 0.95, speeds(table, ALL_NINE, STEP3, STEP2),
                 true);
    print_target(table, "step 1 / libgc, mean", 1.3, speeds(table, ALL_NINE, STEP1, LIBGC), false);
    print_target(table, "step 2 / libgc, mean", 2, speeds(table, ALL_NINE, STEP2, LIBGC), false);
    print_target(table, "step 3 / libgc, worst feature", 2, speeds(table, FEATURES, STEP3, LIBGC),
                 true);
    print_target(table, "(limit + empty process) / peak resident, worst", 1,
                 memory_margins(table, true), true);
    print_target(table, "libgc's peak resident / Neap's with no limit, worst", 1,
                 memory_margins(table, false), true);
    printf("\nAn empty process holds %.1f MiB.\n", (double)table->empty_resident / MIB);
}
