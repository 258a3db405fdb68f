// Prints the geometric means of the rows, and how they stand against the project's targets.

#include "tests/bench/driver/driver.h"

#include <math.h>
#include <stdio.h>

enum {
    NAME_WIDTH = 18,
    TITLE_WIDTH = 64
};

typedef enum Heaps {
    EVERY_HEAP,
    DEFAULT_OPTIONS,
    LIMITED
} Heaps;

// Some of the rows. A member that is zero excludes none.
typedef struct Selection {
    unsigned groups;
    const Workload *workload;
    Heaps heaps;
    int markers;
} Selection;

static bool selected(const Row *row, Selection rows) {
    return (rows.groups == 0 || row_is_in(row, rows.groups)) &&
           (rows.workload == NULL || row->workload == rows.workload) &&
           (rows.heaps == EVERY_HEAP || (row->limit != 0) == (rows.heaps == LIMITED)) &&
           (rows.markers == 0 || row->markers == rows.markers);
}

// Ratios of which more is better.
typedef struct Ratios {
    size_t count;
    size_t failures; // of runs that should have given one
    double log_sum;
    double worst;
    const Row *worst_row;
    Backend worst_step;
} Ratios;

static void ratios_add(Ratios *ratios, double ratio, const Row *row, Backend step,
                       const Sample *other) {
    if (isnan(ratio)) {
        Outcome ours = row->samples[step].outcome;
        ratios->failures += ours != NOT_RUN && other->outcome != NOT_RUN;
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

// Of each step from `first` to `last`, over `other` with as many markers.
static Ratios speeds(const Table *table, Selection rows, Backend first, Backend last,
                     Backend other) {
    Ratios ratios = {0};
    for (const Row *row = table->rows; row < rows_end(table); row++) {
        for (Backend step = first; step <= last && selected(row, rows); step++) {
            const Sample *theirs = &row->samples[other];
            ratios_add(&ratios, speed_over(&row->samples[step], theirs), row, step, theirs);
        }
    }
    return ratios;
}

double mean_speed(const Table *table, const Workload *workload, Backend neap) {
    Selection rows = {.groups = THE_NINE, .workload = workload, .markers = 1};
    return ratios_mean(speeds(table, rows, neap, neap, LIBGC));
}

// Step 1 with default options, and so one marker, beside libgc with two.
typedef struct Defaults {
    Ratios speeds;
    Ratios memory; // what Neap may hold over what it held
} Defaults;

static Defaults print_defaults(const Table *table, unsigned groups) {
    Defaults defaults = {0};
    for (const Row *row = table->rows; row < rows_end(table); row++) {
        if (!selected(row, (Selection){.groups = groups, .heaps = DEFAULT_OPTIONS}) ||
            row->with_two == NULL) {
            continue;
        }
        const Sample *neap = &row->samples[STEP1];
        const Sample *libgc = &row->with_two->samples[LIBGC];
        double speed = speed_over(neap, libgc);
        double allowed = 1.4 * (double)libgc->resident + 4 * MIB;
        double margin = isnan(speed) ? NAN : allowed / (double)neap->resident;
        ratios_add(&defaults.speeds, speed, row, STEP1, libgc);
        ratios_add(&defaults.memory, margin, row, STEP1, libgc);
        if (isnan(speed)) {
            continue;
        }
        if (defaults.speeds.count == 1) {
            cells_begin_table("Step 1 with default options, beside libgc with two markers. It is "
                              "allowed 1.4 times libgc's peak, plus 4 MiB.");
            cell_text(-NAME_WIDTH, "workload");
            static const char *const titles[] = {"step1 ms",     "libgc ms",  "speed",
                                                 "step1 MiB",    "libgc MiB", "allowed",
                                                 "allowed/step1"};
            for (size_t i = 0; i < sizeof titles / sizeof titles[0]; i++) {
                cell_title(titles[i]);
            }
            cells_end_line();
        }
        cell_text(-NAME_WIDTH, row->workload->name);
        cell_amount(neap->seconds * 1e3);
        cell_amount(libgc->seconds * 1e3);
        cell_number(2, speed);
        cell_amount((double)neap->resident / MIB);
        cell_amount((double)libgc->resident / MIB);
        cell_amount(allowed / MIB);
        cell_number(2, margin);
        cells_end_line();
    }
    return defaults;
}

// What each step may hold, the limit and an empty process, over what it held.
static Ratios limit_margins(const Table *table) {
    Ratios ratios = {0};
    Selection rows = {.groups = THE_NINE, .heaps = LIMITED};
    for (const Row *row = table->rows; row < rows_end(table); row++) {
        for (Backend step = STEP1; step <= STEP3 && selected(row, rows); step++) {
            const Sample *sample = &row->samples[step];
            double bound = (double)(row->limit + table->options.runners[step].empty.resident);
            ratios_add(&ratios,
                       sample->outcome == FINISHED ? bound / (double)sample->resident : NAN, row,
                       step, sample);
        }
    }
    return ratios;
}

static void print_mean(const Table *table, const char *name, Selection rows) {
    static const char *const heap_names[] = {"all", "none", "limited"};
    bool any = false;
    for (const Row *row = table->rows; row < rows_end(table); row++) {
        any |= selected(row, rows);
    }
    if (!any) {
        return;
    }
    cell_text(-NAME_WIDTH, name);
    cell_word(heap_names[rows.heaps]);
    cell_number(0, rows.markers);
    for (const Comparison *pair = table->comparisons; pair < comparisons_end(table); pair++) {
        cell_number(2, ratios_mean(speeds(table, rows, pair->neap, pair->neap, pair->other)));
    }
    cells_end_line();
}

static void print_means(const Table *table) {
    cells_begin_table("Geometric means of the speeds.");
    cell_text(-NAME_WIDTH, "workloads");
    cell_title("heap limit");
    cell_title("markers");
    for (const Comparison *pair = table->comparisons; pair < comparisons_end(table); pair++) {
        cell_title(pair->title);
    }
    cells_end_line();
    for (int markers = 1; markers <= MAX_MARKERS; markers++) {
        print_mean(table, "typical", (Selection){.groups = 1 << GROUP_TYPICAL, .markers = markers});
        print_mean(table, "unkind", (Selection){.groups = 1 << GROUP_UNKIND, .markers = markers});
        for (Heaps heaps = EVERY_HEAP; heaps <= LIMITED; heaps++) {
            print_mean(table, "the nine", (Selection){THE_NINE, NULL, heaps, markers});
        }
        for (Heaps heaps = EVERY_HEAP; heaps <= LIMITED; heaps++) {
            print_mean(table, "runtimes", (Selection){RUNTIMES, NULL, heaps, markers});
        }
        print_mean(table, "marking", (Selection){.groups = MARKING, .markers = markers});
    }
}

// What a measure must reach, and what it aims at. NAN where there is no such figure.
typedef struct Target {
    double must;
    double aim;
    bool of_worst; // and not of the mean
} Target;

static void print_target(const Table *table, const char *title, Target target, Ratios ratios) {
    if (ratios.count + ratios.failures == 0) {
        return;
    }
    double measured = target.of_worst && ratios.count != 0 ? ratios.worst : ratios_mean(ratios);
    cell_text(-TITLE_WIDTH, title);
    cell_number(2, measured);
    cell_number(2, target.must);
    cell_number(2, target.aim);
    cell_word(ratios.failures != 0      ? "FAILED"
              : isnan(target.must)      ? "-"
              : measured >= target.aim  ? "aim"
              : measured >= target.must ? "met"
                                        : "MISSED");
    cell_number(0, (double)ratios.count);
    char where[128] = "";
    if (ratios.count > 1) {
        const Row *row = ratios.worst_row;
        char limit[32] = "";
        if (row->factor != 0) {
            snprintf(limit, sizeof limit, ", limit %gx", row->factor);
        }
        snprintf(where, sizeof where, "%.2f: %s, %s%s, %s", ratios.worst, row->workload->name,
                 table->options.runners[ratios.worst_step].name,
                 row->limit != 0 ? limit : ", no limit",
                 row->markers == 1 ? "one marker" : "two markers");
    }
    cell_text(0, where);
    cells_end_line();
}

static void print_workload_target(const Table *table, WorkloadIndex index, int markers,
                                  const Comparison *pair, Target target) {
    const Runner *runners = table->options.runners;
    char title[128];
    snprintf(title, sizeof title, "%s: %s over %s, %s each", workloads[index].name,
             runners[pair->neap].name, runners[pair->other].name,
             markers == 1 ? "one marker" : "two markers");
    Selection rows = {.workload = &workloads[index], .markers = markers};
    print_target(table, title, target, speeds(table, rows, pair->neap, pair->neap, pair->other));
}

static void print_workload_targets(const Table *table) {
    static const struct {
        WorkloadIndex workload;
        int markers;
        bool over_libgc; // or else over each runner that was built elsewhere
        Target target;
    } targets[] = {
        {WORKLOAD_mark_plain, 1, false, {1.5, 2, false}},
        {WORKLOAD_mark_plain_cold, 1, false, {1.5, 2, false}},
        {WORKLOAD_mark_tailed, 1, false, {3, 4, false}},
        {WORKLOAD_mark_tailed_cold, 1, false, {3, 4, false}},
        {WORKLOAD_mark_gib, 1, true, {2, 3, false}},
        {WORKLOAD_mark_gib, 2, true, {2, 3, false}},
        {WORKLOAD_large, 1, true, {1.3, 2, false}},
        {WORKLOAD_finalizers, 1, true, {2, 3, false}},
    };
    for (size_t i = 0; i < sizeof targets / sizeof targets[0]; i++) {
        for (const Comparison *pair = table->comparisons; pair < comparisons_end(table); pair++) {
            if (targets[i].over_libgc ? pair->other == LIBGC : pair->other >= FIRST_OTHER) {
                print_workload_target(table, targets[i].workload, targets[i].markers, pair,
                                      targets[i].target);
            }
        }
    }
}

void summary_print(const Table *table) {
    Defaults nine = print_defaults(table, THE_NINE);
    Defaults runtimes = print_defaults(table, RUNTIMES);
    print_means(table);

    cells_begin_table("The targets, over the nine workloads unless they name others.");
    cell_text(-TITLE_WIDTH, "measure");
    cell_title("measured");
    cell_title("must");
    cell_title("aim");
    cell_title("result");
    cell_title("cases");
    cell_text(0, "worst case");
    cells_end_line();
    const Selection every = {.groups = THE_NINE};
    const Selection limited = {.groups = THE_NINE, .heaps = LIMITED, .markers = 1};
    print_target(table, "step 1, default options, over libgc with two markers",
                 (Target){1.5, 2, false}, nine.speeds);
    print_target(table, "the same: allowed memory over its peak, worst row", (Target){1, NAN, true},
                 nine.memory);
    print_target(table, "step 1, limited, over libgc, one marker each", (Target){1.5, 2, false},
                 speeds(table, limited, STEP1, STEP1, LIBGC));
    print_target(table, "step 3, limited, over libgc, one marker each", (Target){2, 2.5, false},
                 speeds(table, limited, STEP3, STEP3, LIBGC));
    print_target(table, "worst row, any step, over libgc with as many markers",
                 (Target){1, 1.3, true}, speeds(table, every, STEP1, STEP3, LIBGC));
    print_workload_targets(table);
    print_target(table, "step 3 over step 2, worst row", (Target){0.95, NAN, true},
                 speeds(table, every, STEP3, STEP3, STEP2));
    print_target(table, "the limit and an empty process over the peak, worst row",
                 (Target){1, NAN, true}, limit_margins(table));
    print_target(table, "runtimes: step 1, default options, over libgc with two markers",
                 (Target){NAN, NAN, false}, runtimes.speeds);
    print_target(table, "runtimes: worst row, any step, over libgc with as many markers",
                 (Target){NAN, NAN, true},
                 speeds(table, (Selection){.groups = RUNTIMES}, STEP1, STEP3, LIBGC));
}
