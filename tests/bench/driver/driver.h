// What the driver measures: a table of samples by workload, heap limit, markers and backend.
//
// A speed is always the other's time over Neap's, so more than 1 means that Neap is ahead.

#ifndef BENCH_DRIVER_H
#define BENCH_DRIVER_H

#include "tests/bench/catalogue.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MIB ((double)(1 << 20))

typedef enum Backend {
    STEP1,
    STEP2,
    STEP3,
    TWINS, // step 3, with no inline path
    LIBGC,
    MIMALLOC,
    FLOOR,
    FIRST_OTHER, // of the runners that were built elsewhere
    MAX_BACKENDS = FIRST_OTHER + 8
} Backend;

#define WORKLOAD_INDEX(name, group) WORKLOAD_##name,
typedef enum WorkloadIndex {
    ALL_WORKLOADS(WORKLOAD_INDEX) WORKLOAD_COUNT
} WorkloadIndex;

enum {
    MAX_LIMITS = 8,
    MAX_MARKERS = 2,
    MAX_ROWS = WORKLOAD_COUNT * MAX_LIMITS * MAX_MARKERS,
    MAX_COMPARISONS = 3 * MAX_BACKENDS,
};

// Sets of groups.
enum {
    THE_NINE = 1 << GROUP_TYPICAL | 1 << GROUP_UNKIND,
    RUNTIMES = 1 << GROUP_RUNTIME,
    MARKING = 1 << GROUP_MARKING,
};

typedef struct Workload {
    const char *name;
    Group group;
} Workload;

extern const Workload workloads[WORKLOAD_COUNT];

typedef enum Outcome {
    NOT_RUN,
    FINISHED,
    FAILED, // a crash, a wrong checksum, or out of memory
} Outcome;

// One run of one process, or the quickest of several with the worst memory. See catalogue.h.
typedef struct Sample {
    Outcome outcome;
    bool over_limit;
    unsigned settings;
    uint64_t checksum;
    double seconds;
    size_t resident;
    size_t live;
    double collecting;
    size_t objects;
    int step;
    int most_markers;
} Sample;

typedef struct Runner {
    const char *name; // null if the backend is not run
    const char *path; // null for run-NAME, beside the driver
    Sample empty;     // a run that made no heap
} Runner;

typedef struct Options {
    bool workloads[WORKLOAD_COUNT];
    Runner runners[MAX_BACKENDS];
    double factors[MAX_LIMITS];
    size_t factor_count;
    unsigned markers; // bit N for N markers
    double scale;
    double size;
    int repetitions;
    bool quick;
    bool verbose;
    bool markdown;
    const char *chart;
} Options;

typedef struct Row {
    const Workload *workload;
    double factor; // the limit as a multiple of the live data, or 0
    size_t live;
    size_t limit; // 0 for default options
    int markers;
    const struct Row *with_two; // in a row with one marker, the same with two, if that is run
    Sample samples[MAX_BACKENDS];
} Row;

typedef struct Comparison {
    Backend neap;
    Backend other;
    char title[32];
} Comparison;

typedef struct Table {
    Options options;
    Comparison comparisons[MAX_COMPARISONS];
    size_t comparison_count;
    Row rows[MAX_ROWS];
    size_t row_count;
} Table;

static inline const Row *rows_end(const Table *table) {
    return table->rows + table->row_count;
}

static inline const Comparison *comparisons_end(const Table *table) {
    return table->comparisons + table->comparison_count;
}

static inline bool row_is_in(const Row *row, unsigned groups) {
    return (groups >> row->workload->group & 1) != 0;
}

// options.c

Options options_parse(int argc, char **argv);

// process.c

typedef struct Job {
    const char *workload;
    size_t limit;
    double scale;
    double size;
    unsigned settings;
} Job;

// Runs `job` in a new process.
Sample run_job(const Runner *runner, Job job, bool verbose);

// cells.c: tables as aligned text or as Markdown. A negative width aligns to the left.

void cells_use_markdown(bool markdown);
void cell_text(int width, const char *text);
// A column of numbers is as wide as its title needs. NAN is printed as a dash.
void cell_title(const char *title);
void cell_number(int decimals, double value);
void cell_amount(double value); // with as many decimals as its size calls for
void cell_word(const char *word);
void cells_begin_table(const char *caption);
void cells_end_line(void); // a table's first is its heading

// report.c

// NAN unless both finished.
double speed_over(const Sample *neap, const Sample *other);
void report_choose_comparisons(Table *table);
// Prints the row's times and speeds, under a heading if it is the first of its kind.
void report_row(const Table *table, const Row *row);
// Prints the collector's share and the memory of every row.
void report_details(const Table *table);

// summary.c

// The geometric mean speed over libgc, with one marker each, in the rows of one workload or, if
// that is null, of all nine. NAN if there are none.
double mean_speed(const Table *table, const Workload *workload, Backend neap);
void summary_print(const Table *table);

// chart.c

// Draws each step's speed over libgc, as SVG.
void chart_write(const Table *table, const char *path);

#endif
