/* The files that options name: opened with the heap, and written when it ends or at exit.
 *
 * By then its roots may be gone, so the reports of live data are written while it runs, again each
 * time that there is a quarter more. */
#include "gc/profile/profile.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_HEAPS_PER_PATH = 1000
};

static const char *const option_names[NEAP_REPORT_COUNT] = {"allocations", "frames", "timeline",
                                                            "live", "snapshot"};

/* `heap` is null at exit. */
static void warn_unwritten(const neap_heap *heap, neap_report report, int cause) {
    const struct phrase warning =
        say("option '%s': cannot write the report: %s", option_names[report], strerror(cause));
    if (heap != NULL && heap->options.hooks.log != NULL) {
        heap_log(heap, NEAP_LOG_WARNING, "%s", warning.text);
    } else {
        fprintf(stderr, "neap: %s\n", warning.text);
    }
}

/* `graph` is for a report of live data, which replaces the last one. Without it, that one stays. */
static void write_report(struct profile *profile, const neap_heap *heap, neap_report report,
                         const struct graph *graph) {
    FILE *const file = profile->outputs.files[report];
    if (file == NULL || profile->outputs.process != getpid()) {
        return;
    }
    /* A device may be standard output, where a report must not split the program's own line. */
    if (profile->outputs.is_device[report]) {
        fflush(stdout);
    } else if (graph != NULL && ftruncate(fileno(file), 0) == 0) {
        rewind(file);
    }
    const bool is_whole = report < NEAP_REPORT_LIVE
                              ? profile_write(profile, report, file)
                              : graph != NULL && graph_write(graph, report, file);
    const bool has_failed = fflush(file) != 0 || ferror(file);
    if (has_failed || !is_whole) {
        warn_unwritten(heap, report, has_failed ? errno : ENOMEM);
        clearerr(file);
    }
}

static void write_recordings(struct profile *profile, const neap_heap *heap) {
    for (neap_report report = 0; report < NEAP_REPORT_LIVE; report++) {
        write_report(profile, heap, report, NULL);
    }
}

static void write_at_exit(void *profile) {
    write_recordings(profile, NULL);
}

/* A later heap's number goes before the extension of a path that an earlier one had. */
static FILE *open_numbered(const char *path, uint64_t number) {
    char numbered[PATH_MAX + 32];
    const char *const dot = strrchr(basename(path), '.');
    const size_t stem = dot != NULL ? (size_t)(dot - path) : strlen(path);
    snprintf(numbered, sizeof numbered, "%.*s.%u%s", (int)stem, path, (unsigned)number,
             path + stem);
    return fopen(number == 1 ? path : numbered, "we");
}

static FILE *open_device(struct option_text path) {
    const int descriptor = option_open(path);
    FILE *const file = descriptor >= 0 ? fdopen(descriptor, "w") : NULL;
    if (descriptor >= 0 && file == NULL) {
        close(descriptor);
    }
    return file;
}

static neap_status open_file(struct outputs *outputs, struct mutator *m, neap_report report) {
    const struct option_text text = m->heap->settings.profiles[report];
    char path[PATH_MAX];
    if (option_path(text, path)) {
        /* /dev/stderr may be the user's log, which must not be emptied. */
        const bool is_device = strncmp(path, "/dev/", 5) == 0 && strncmp(path, "/dev/shm/", 9) != 0;
        const uint64_t number = is_device ? 1 : process_count_path(path);
        if (number > MOST_HEAPS_PER_PATH) {
            heap_log(m->heap, NEAP_LOG_WARNING, "option '%s': only the first %d heaps are reported",
                     option_names[report], MOST_HEAPS_PER_PATH);
            return NEAP_OK;
        }
        outputs->is_device[report] = is_device;
        outputs->files[report] = is_device ? open_device(text) : open_numbered(path, number);
    }
    return outputs->files[report] != NULL
               ? NEAP_OK
               : fail(m, NEAP_BAD_OPTION, "option '%s': cannot open '%.*s': %m",
                      option_names[report], (int)size_min(text.length, 300), text.start);
}

neap_status outputs_open(struct profile *profile, struct mutator *m) {
    neap_status status = NEAP_OK;
    for (neap_report report = 0; report < NEAP_REPORT_COUNT && status == NEAP_OK; report++) {
        if (m->heap->settings.profiles[report].start != NULL) {
            status = open_file(&profile->outputs, m, report);
        }
    }
    profile->outputs.process = getpid();
    profile->outputs.duty = (struct duty){.context = profile, .at_exit = write_at_exit};
    duty_add(&profile->outputs.duty);
    return status;
}

void outputs_close(struct profile *profile, const neap_heap *heap) {
    if (duty_remove(&profile->outputs.duty)) {
        write_recordings(profile, heap);
    }
    for (neap_report report = 0; report < NEAP_REPORT_COUNT; report++) {
        if (profile->outputs.files[report] != NULL) {
            fclose(profile->outputs.files[report]);
        }
    }
}

static size_t quarter_more(size_t bytes) {
    return bytes + bytes / 4;
}

bool outputs_want_look(const struct outputs *outputs, const struct mutator *m) {
    return !outputs->has_looked || bytes_in_use(m) > quarter_more(outputs->in_use) ||
           m->heap->spaces.stable.used > quarter_more(outputs->stable) ||
           m->heap->pacer.live > quarter_more(size_max(outputs->live, outputs->peak));
}

void outputs_look(struct profile *profile, struct mutator *m, neap_slots handed) {
    struct outputs *const outputs = &profile->outputs;
    STOPPED(m, handed);
    if (!outputs_want_look(outputs, m)) {
        return;
    }
    const bool is_first = !outputs->has_looked;
    outputs->has_looked = true;
    outputs->in_use = size_max(outputs->in_use, bytes_in_use(m));
    outputs->stable = size_max(outputs->stable, m->heap->spaces.stable.used);
    outputs->live = size_max(outputs->live, m->heap->pacer.live);
    if (outputs->process != getpid()) {
        return;
    }
    struct graph graph;
    const bool is_whole = graph_make(&graph, m, handed);
    if (is_first || !is_whole || graph.bytes > outputs->peak) {
        outputs->peak = size_max(outputs->peak, graph.bytes);
        write_report(profile, m->heap, NEAP_REPORT_LIVE, is_whole ? &graph : NULL);
        write_report(profile, m->heap, NEAP_REPORT_SNAPSHOT, is_whole ? &graph : NULL);
    }
    graph_free(&graph);
}
