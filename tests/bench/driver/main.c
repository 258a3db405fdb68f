// The benchmark driver: chooses limits, runs every backend on every workload, checks that their
// checksums agree, and has the results printed. docs/benchmarks.md gives the method.

#include "tests/bench/driver/driver.h"

#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const unsigned peer_settings[MAX_BACKENDS] = {
    [LIBGC] = SETTING_PREGROW | SETTING_HUGE_PAGES,
    [MIMALLOC] = SETTING_HUGE_PAGES,
    [FLOOR] = SETTING_HUGE_PAGES,
};

static const size_t least_limit = (size_t)8 << 20;
static const size_t feature_limit = (size_t)64 << 20;
// A run that is this short is mostly noise, so it is repeated more.
static const double brief_seconds = 0.01;

// The measurement of one workload.
typedef struct Trial {
    const Options *options;
    Sample reference; // the first run that finished, with which every other has to agree
} Trial;

static Sample run_checked(Trial *trial, const Row *row, Backend backend, unsigned settings) {
    const Options *options = trial->options;
    Job job = {row->workload->name, row->limit, options->scale, options->size,
               row->markers == 2 ? settings | SETTING_TWO_MARKERS : settings};
    Sample sample = run_job(&options->runners[backend], job, options->verbose);
    if (sample.outcome != FINISHED) {
        return sample;
    }
    if (trial->reference.outcome == NOT_RUN) {
        trial->reference = sample;
    }
    if (sample.checksum != trial->reference.checksum) {
        warnx("%s on %s: checksum %016" PRIx64 ", but %016" PRIx64 " elsewhere", job.workload,
              options->runners[backend].name, sample.checksum, trial->reference.checksum);
        sample.outcome = FAILED;
    }
    return sample;
}

// Starts with all of a peer's settings on, and drops each one that it is faster without.
static Sample run_search(Trial *trial, const Row *row, Backend backend) {
    unsigned settings = peer_settings[backend] & ~(row->limit != 0 ? 0U : SETTING_PREGROW);
    Sample best = run_checked(trial, row, backend, settings);
    for (unsigned bit = 1; bit <= settings && best.outcome == FINISHED; bit <<= 1) {
        if ((settings & bit) != 0) {
            Sample other = run_checked(trial, row, backend, best.settings & ~bit);
            if (other.outcome != FINISHED || other.seconds < best.seconds) {
                best = other;
            }
        }
    }
    return best;
}

static void run_again(Trial *trial, Row *row, Backend backend) {
    Sample *best = &row->samples[backend];
    int runs = best->seconds < brief_seconds ? 5 : 1;
    for (int i = 0; i < runs && best->outcome == FINISHED; i++) {
        Sample sample = run_checked(trial, row, backend, best->settings);
        bool over_limit = best->over_limit || sample.over_limit;
        size_t resident = sample.resident > best->resident ? sample.resident : best->resident;
        if (sample.outcome != FINISHED || sample.seconds < best->seconds) {
            *best = sample;
        }
        best->over_limit = over_limit;
        best->resident = resident;
    }
}

#define IS_LISTED(name, group) [WORKLOAD_##name] = true,

static bool takes_part(const Options *options, const Row *row, Backend backend) {
    static const bool has_floor[WORKLOAD_COUNT] = {FLOOR_WORKLOADS(IS_LISTED)};
    static const bool frees_by_hand[WORKLOAD_COUNT] = {ALLOCATION_WORKLOADS(IS_LISTED)};
    const Runner *runner = &options->runners[backend];
    return runner->name != NULL && (row->markers == 1 || runner->empty.most_markers >= 2) &&
           (backend != FLOOR || has_floor[row->workload - workloads]) &&
           (backend != MIMALLOC || frees_by_hand[row->workload - workloads]);
}

// The rows differ only in their markers. Their backends take turns, forwards and then backwards, so
// that a slow spell or a drift of the machine falls on all of them.
static void measure_rows(Trial *trial, Row *rows, size_t count) {
    const size_t turns = count * MAX_BACKENDS;
    for (int round = 0; round < trial->options->repetitions; round++) {
        for (size_t i = 0; i < turns; i++) {
            size_t turn = round % 2 == 0 ? i : turns - 1 - i;
            Row *row = &rows[turn / MAX_BACKENDS];
            Backend backend = (Backend)(turn % MAX_BACKENDS);
            if (!takes_part(trial->options, row, backend)) {
                continue;
            }
            if (round > 0) {
                run_again(trial, row, backend);
            } else if (trial->options->quick && row != rows) {
                row->samples[backend] =
                    run_checked(trial, row, backend, rows->samples[backend].settings);
            } else {
                row->samples[backend] = run_search(trial, row, backend);
            }
        }
    }
}

// Adds a row like `model` for each number of markers.
static void measure_heap(Table *table, Trial *trial, Row model) {
    Row *rows = &table->rows[table->row_count];
    size_t count = 0;
    for (model.markers = 1; model.markers <= MAX_MARKERS; model.markers++) {
        if ((table->options.markers >> model.markers & 1) != 0) {
            rows[count++] = model;
        }
    }
    rows->with_two = count == 2 ? &rows[1] : NULL;
    table->row_count += count;
    measure_rows(trial, rows, count);
    for (size_t i = 0; i < count; i++) {
        report_row(table, &rows[i]);
    }
}

static void measure_workload(Table *table, const Workload *workload) {
    const Options *options = &table->options;
    Trial trial = {.options = options};
    Row row = {.workload = workload};
    if (workload->group == GROUP_FEATURE) {
        row.limit = (size_t)((double)feature_limit * fmax(options->size, 1));
    }
    if (!row_is_in(&row, THE_NINE | RUNTIMES)) {
        measure_heap(table, &trial, row);
        return;
    }
    Job job = {.workload = workload->name, .scale = options->scale, .size = options->size};
    trial.reference = run_job(&(Runner){.name = "census"}, job, options->verbose);
    if (trial.reference.outcome != FINISHED) {
        errx(EXIT_FAILURE, "%s: the live data could not be measured", workload->name);
    }
    row.live = trial.reference.live;
    for (size_t i = 0; i < options->factor_count; i++) {
        row.factor = options->factors[i];
        row.limit =
            row.factor != 0 ? (size_t)fmax(row.factor * (double)row.live, (double)least_limit) : 0;
        measure_heap(table, &trial, row);
    }
}

static void meet_runners(Options *options) {
    Job empty = {.workload = EMPTY_WORKLOAD, .scale = 1, .size = 1};
    for (Runner *runner = options->runners; runner < options->runners + MAX_BACKENDS; runner++) {
        if (runner->name != NULL) {
            runner->empty = run_job(runner, empty, options->verbose);
            if (runner->empty.outcome != FINISHED) {
                errx(EXIT_FAILURE, "%s does not answer as a runner does", runner->name);
            }
        }
    }
}

static bool any_failed(const Table *table) {
    for (const Row *row = table->rows; row < rows_end(table); row++) {
        for (Backend backend = 0; backend < MAX_BACKENDS; backend++) {
            if (row->samples[backend].outcome == FAILED) {
                return true;
            }
        }
    }
    return false;
}

int main(int argc, char **argv) {
    static Table table;
    table.options = options_parse(argc, argv);
    meet_runners(&table.options);
    cells_use_markdown(table.options.markdown);
    report_choose_comparisons(&table);
    for (size_t i = 0; i < WORKLOAD_COUNT; i++) {
        if (table.options.workloads[i]) {
            measure_workload(&table, &workloads[i]);
        }
    }
    report_details(&table);
    summary_print(&table);
    if (table.options.chart != NULL) {
        chart_write(&table, table.options.chart);
    }
    if (any_failed(&table)) {
        errx(EXIT_FAILURE, "some runs failed, and the means leave them out");
    }
    return EXIT_SUCCESS;
}
