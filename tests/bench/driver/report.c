// Prints the rows, their geometric means, and how they stand against the targets.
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

static void print_speed(double ratio) {
    if (isnan(ratio)) {
        printf(" %5s", "-");
    } else {
        printf(" %5.2f", ratio);
    }
}

void report_heading(void) {
    printf("%-10s %-12s | %-34s | %-17s %-5s | %s\n", "", "heap, MiB", "milliseconds",
           "speed / libgc", " / mi", "peak resident, MiB");
    printf("%-10s %5s %6s | %6s %6s %6s %6s %6s | %5s %5s %5s %5s | %5s %5s %5s %5s %5s\n",
           "workload", "live", "limit", "step1", "step2", "step3", "libgc", "mi", "step1", "step2",
           "step3", "step3", "step1", "step2", "step3", "libgc", "mi");
}

static void print_cell(int width, bool present, double value) {
    if (present) {
        printf(" %*.*f", width, value < 1 ? 3 : value < 1000 ? 1 : 0, value);
    } else {
        printf(" %*s", width, "-");
    }
}

void report_row(const Row *row) {
    printf("%-10s", row->workload->name);
    print_cell(5, row->live != 0, (double)row->live / MIB);
    print_cell(6, row->limit != 0, (double)row->limit / MIB);
    printf(" |");
    for (Backend backend = 0; backend < BACKEND_COUNT; backend++) {
        const Sample *sample = &row->samples[backend];
        if (sample->outcome == FAILED) {
            printf(" FAILED");
        } else {
            print_cell(6, usable(sample), sample->seconds * 1000);
        }
    }
    printf(" |");
    for (Backend step = STEP1; step <= STEP3; step++) {
        print_speed(speed(row, step, LIBGC));
    }
    print_speed(speed(row, STEP3, MIMALLOC));
    printf(" |");
    for (Backend backend = 0; backend < BACKEND_COUNT; backend++) {
        const Sample *sample = &row->samples[backend];
        print_cell(5, usable(sample), (double)sample->resident / MIB);
    }
    printf("%s\n", row->samples[LIBGC].over_limit ? "  libgc overran" : "");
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
    if (speeds(table, groups, STEP3, LIBGC).count < 2) {
        return;
    }
    printf("%-60s |", title);
    for (Backend step = STEP1; step <= STEP3; step++) {
        print_speed(ratios_mean(speeds(table, groups, step, LIBGC)));
    }
    print_speed(ratios_mean(speeds(table, groups, STEP3, MIMALLOC)));
    printf(" |\n");
}

static void print_target(const char *title, double target, double measured, size_t count) {
    printf("%-54s %6.2f %8.2f %5zu  %s", title, target, measured, count,
           measured >= target ? "met" : "MISSED");
}

static void print_mean_target(const char *title, double target, Ratios ratios) {
    if (ratios.count != 0) {
        print_target(title, target, ratios_mean(ratios), ratios.count);
        printf("\n");
    }
}

static void print_worst_target(const char *title, double target, Ratios ratios) {
    if (ratios.count != 0) {
        print_target(title, target, ratios.worst, ratios.count);
        printf(" (%s, %s", ratios.worst_row->workload->name, backend_names[ratios.worst_step]);
        if (ratios.worst_row->factor != 0) {
            printf(", %gx", ratios.worst_row->factor);
        }
        printf(")\n");
    }
}

void report_summary(const Table *table) {
    print_means(table, "geometric mean of the limited rows: typical", TYPICAL);
    print_means(table, "geometric mean of the limited rows: unkind", UNKIND);
    print_means(table, "geometric mean of the limited rows: both", ALL_NINE);

    printf("\n%-54s %6s %8s %5s\n", "target", "least", "measured", "cases");
    print_mean_target("step 3 / libgc, typical, mean", 3.5, speeds(table, TYPICAL, STEP3, LIBGC));
    print_mean_target("step 3 / mimalloc, typical, mean", 2,
                      speeds(table, TYPICAL, STEP3, MIMALLOC));
    print_worst_target("step 3 / libgc, worst row", 1.25, speeds(table, ALL_NINE, STEP3, LIBGC));
    print_worst_target("step 3 / step 2, worst row", 0.95, speeds(table, ALL_NINE, STEP3, STEP2));
    print_mean_target("step 1 / libgc, mean", 1.3, speeds(table, ALL_NINE, STEP1, LIBGC));
    print_mean_target("step 2 / libgc, mean", 2, speeds(table, ALL_NINE, STEP2, LIBGC));
    print_worst_target("step 3 / libgc, worst feature", 2, speeds(table, FEATURES, STEP3, LIBGC));
    print_worst_target("(limit + empty process) / peak resident, worst", 1,
                       memory_margins(table, true));
    print_worst_target("libgc's peak resident / Neap's with no limit, worst", 1,
                       memory_margins(table, false));
    printf("An empty process holds %.1f MiB.\n", (double)table->empty_resident / MIB);
}
