// What the driver measures: a table of samples by workload, heap limit and backend.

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
    BACKEND_COUNT
} Backend;

enum {
    MAX_LIMITS = 8,
    MAX_ROWS = 128
};

typedef struct Workload {
    const char *name;
    Group group;
} Workload;

typedef enum Outcome {
    NOT_RUN,
    FINISHED,
    FAILED, // a crash, a wrong checksum, or out of memory
} Outcome;

// One run of one process, or the best time and the worst memory of several.
typedef struct Sample {
    Outcome outcome;
    bool over_limit;
    unsigned tunings;
    uint64_t checksum;
    double seconds;
    size_t resident;
    size_t live;
} Sample;

typedef struct Row {
    const Workload *workload;
    double factor; // the limit as a multiple of the live data; 0 is no limit
    size_t live;
    size_t limit;
    Sample samples[BACKEND_COUNT];
} Row;

typedef struct Table {
    Row rows[MAX_ROWS];
    size_t row_count;
    unsigned backends; // a bit for each that is run
    bool markdown;
    size_t empty_resident; // of a process that links Neap and makes no heap
} Table;

typedef struct Job {
    const char *workload;
    size_t limit;
    double scale;
    double size;
    unsigned tunings;
} Job;

extern const char *const backend_names[BACKEND_COUNT];

// Runs `job` in a new process, on the runner of that name beside this program.
Sample run_job(const char *runner, Job job, bool verbose);

// The geometric mean of the other's time over Neap's, in the limited rows of one workload or, if
// that is null, of all nine. NAN if there are none.
double mean_speed(const Table *table, const Workload *workload, Backend neap, Backend other);

void report_heading(const Table *table);
void report_row(const Table *table, const Row *row);
void report_summary(const Table *table);

// Draws each step's speed over libgc, as SVG.
void chart_write(const Table *table, const char *path);

#endif
