// Prints what each row measured: times and speeds, the collector's share, and memory.

#include "tests/bench/driver/driver.h"

#include <math.h>
#include <stdio.h>

enum {
    NAME_WIDTH = 18
};

double speed_over(const Sample *neap, const Sample *other) {
    return neap->outcome == FINISHED && other->outcome == FINISHED ? other->seconds / neap->seconds
                                                                   : NAN;
}

static void compare(Table *table, Backend neap, Backend other) {
    const Runner *runners = table->options.runners;
    if (runners[neap].name != NULL && runners[other].name != NULL) {
        Comparison *pair = &table->comparisons[table->comparison_count++];
        *pair = (Comparison){.neap = neap, .other = other};
        snprintf(pair->title, sizeof pair->title, "%d/%s", runners[neap].empty.step,
                 runners[other].name);
    }
}

// Another build of Neap is compared with the same step, and any other runner with every step.
void report_choose_comparisons(Table *table) {
    for (Backend step = STEP1; step <= STEP3; step++) {
        compare(table, step, LIBGC);
    }
    compare(table, STEP3, MIMALLOC);
    compare(table, STEP3, FLOOR);
    compare(table, STEP3, TWINS);
    for (Backend other = FIRST_OTHER; other < MAX_BACKENDS; other++) {
        int its_step = table->options.runners[other].empty.step;
        for (Backend step = STEP1; step <= STEP3; step++) {
            if (its_step == 0 || its_step == table->options.runners[step].empty.step) {
                compare(table, step, other);
            }
        }
    }
}

// Ends with a column for each backend.
static void begin_heading(const Table *table, const char *caption) {
    cells_begin_table(caption);
    cell_text(-NAME_WIDTH, "workload");
    cell_title("live");
    cell_title("limit");
    cell_title("markers");
    for (Backend backend = 0; backend < MAX_BACKENDS; backend++) {
        if (table->options.runners[backend].name != NULL) {
            cell_title(table->options.runners[backend].name);
        }
    }
}

typedef double Measure(const Sample *sample);

static void begin_row(const Table *table, const Row *row, Measure *measure) {
    char name[64];
    snprintf(name, sizeof name, "%s%s", row->workload->name,
             row->samples[LIBGC].over_limit ? " (libgc overran)" : "");
    cell_text(-NAME_WIDTH, name);
    cell_amount(row->live != 0 ? (double)row->live / MIB : NAN);
    if (row->limit != 0) {
        cell_amount((double)row->limit / MIB);
    } else {
        cell_word("none");
    }
    cell_number(0, row->markers);
    for (Backend backend = 0; backend < MAX_BACKENDS; backend++) {
        const Sample *sample = &row->samples[backend];
        if (sample->outcome == FAILED) {
            cell_word("FAILED");
        } else if (table->options.runners[backend].name != NULL) {
            cell_amount(sample->outcome == FINISHED ? measure(sample) : NAN);
        }
    }
}

static double time_taken(const Sample *sample) {
    return sample->objects != 0 ? sample->seconds * 1e9 / (double)sample->objects
                                : sample->seconds * 1e3;
}

void report_row(const Table *table, const Row *row) {
    bool marks = row_is_in(row, MARKING);
    if (row == table->rows || marks != row_is_in(row - 1, MARKING)) {
        begin_heading(table, marks ? "Nanoseconds for each object marked, and each step's speed "
                                     "over another backend."
                                   : "Milliseconds, and each step's speed over another backend. "
                                     "Sizes are in MiB.");
        for (const Comparison *pair = table->comparisons; pair < comparisons_end(table); pair++) {
            cell_title(pair->title);
        }
        cells_end_line();
    }
    begin_row(table, row, time_taken);
    for (const Comparison *pair = table->comparisons; pair < comparisons_end(table); pair++) {
        cell_number(2, speed_over(&row->samples[pair->neap], &row->samples[pair->other]));
    }
    cells_end_line();
}

static void print_measure(const Table *table, const char *caption, Measure *measure) {
    begin_heading(table, caption);
    cells_end_line();
    for (const Row *row = table->rows; row < rows_end(table); row++) {
        if (!row_is_in(row, MARKING)) {
            begin_row(table, row, measure);
            cells_end_line();
        }
    }
}

static double collector_percent(const Sample *sample) {
    return sample->most_markers != 0 ? 100 * sample->collecting / sample->seconds : NAN;
}

static double peak_mebibytes(const Sample *sample) {
    return (double)sample->resident / MIB;
}

void report_details(const Table *table) {
    // Marking comes last.
    if (!row_is_in(table->rows, MARKING)) {
        print_measure(table, "The collector's share of each time, in percent.", collector_percent);
        print_measure(table, "Peak resident MiB.", peak_mebibytes);
    }
}
