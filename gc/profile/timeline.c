/* Writes the JSON of the Trace Event Format: a complete event for each pause, on a track for the
 * mutator that made it, and a counter for the size. Times are those of CLOCK_MONOTONIC. */
#include "gc/profile/recordings.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    MOST_PERIODS = 1 << 18,
    NANOSECONDS_BETWEEN_SIZES = 100000,
};

static struct instant now(const struct mutator *m) {
    return (struct instant){os_nanoseconds(), bytes_in_use(m), m->heap->memory.footprint};
}

static void add_period(struct timeline *timeline, struct period period) {
    timeline->last = period.end;
    if (timeline->periods.count == MOST_PERIODS) {
        timeline->periods.items[timeline->count++ % MOST_PERIODS] = period;
    } else {
        timeline->count += VECTOR_PUSH(UNCHARGED, timeline->periods, period);
    }
}

static const char *pause_kind(const neap_stats *before, const neap_stats *after) {
    const bool ended = after->full_collections != before->full_collections;
    if (after->slices != before->slices) {
        return ended ? "last slice of marking" : "slice";
    }
    return ended ? "full collection" : "minor collection";
}

void timeline_note(struct timeline *timeline, const struct mutator *m, enum event_kind kind) {
    if (kind == EVENT_COLLECTING) {
        timeline->is_paused = true;
        timeline->before = m->local.stats;
        timeline->last = now(m);
    } else if (kind == EVENT_COLLECTED && timeline->is_paused) {
        const struct instant end = now(m);
        timeline->is_paused = false;
        add_period(timeline, (struct period){pause_kind(&timeline->before, &m->local.stats),
                                             names_add(&timeline->mutators, m->name),
                                             timeline->last, end, m->heap->pacer.live,
                                             m->local.stats.bytes_promoted -
                                                 timeline->before.bytes_promoted});
    } else if (!timeline->is_paused && m->heap->memory.footprint != timeline->last.footprint &&
               os_nanoseconds() - timeline->last.time >= NANOSECONDS_BETWEEN_SIZES) {
        add_period(timeline, (struct period){.end = now(m), .live = m->heap->pacer.live});
    }
}

/* The host's locale would choose the decimal point of a double. */
static void write_microseconds(FILE *file, const char *key, uint64_t nanoseconds) {
    fprintf(file, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, nanoseconds / 1000, nanoseconds % 1000);
}

/* A track's number is one more than its mutator's name's. */
static void open_event(FILE *file, int process, char phase, const char *name, uint32_t mutator) {
    fprintf(file, ",\n{\"ph\":\"%c\",\"cat\":\"neap\",\"name\":\"%s\",\"pid\":%d,\"tid\":%" PRIu32,
            phase, name, process, mutator + 1);
}

static void write_size(FILE *file, int process, struct instant instant, size_t live) {
    open_event(file, process, 'C', "heap bytes", 0);
    write_microseconds(file, "ts", instant.time);
    fprintf(file, ",\"args\":{\"footprint\":%zu,\"in use\":%zu,\"live\":%zu}}", instant.footprint,
            instant.in_use, live);
}

bool timeline_write(const struct timeline *timeline, FILE *file) {
    const int process = getpid();
    const size_t kept = timeline->periods.count;
    fprintf(file,
            "{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"tid\":0,"
            "\"args\":{\"name\":\"Neap heap\"}}",
            process);
    for (uint32_t i = 0; i < timeline->mutators.all.count; i++) {
        open_event(file, process, 'M', "thread_name", i);
        fputs(",\"args\":{\"name\":", file);
        text_write(file, names_text(&timeline->mutators, i), DIALECT_JSON);
        fputs("}}", file);
    }
    size_t live = 0;
    for (uint64_t i = timeline->count - kept; i < timeline->count; i++) {
        const struct period *const period = &timeline->periods.items[i % MOST_PERIODS];
        if (period->kind != NULL) {
            write_size(file, process, period->start, live);
            open_event(file, process, 'X', period->kind, period->mutator);
            write_microseconds(file, "ts", period->start.time);
            write_microseconds(file, "dur", period->end.time - period->start.time);
            fprintf(file,
                    ",\"args\":{\"bytes before\":%zu,\"bytes after\":%zu,"
                    "\"bytes promoted\":%" PRIu64 "}}",
                    period->start.in_use, period->end.in_use, period->promoted);
        }
        live = period->live;
        write_size(file, process, period->end, live);
    }
    fprintf(file, "\n],\"otherData\":{\"earlier records dropped\":\"%" PRIu64 "\"}}\n",
            timeline->count - kept);
    return true;
}

void timeline_free(struct timeline *timeline) {
    names_free(&timeline->mutators);
    VECTOR_FREE(UNCHARGED, timeline->periods);
}
