/* The files that options name: opened with the heap, and written when it ends or at exit.
 *
 * By then its roots may be gone, so the reports of live data are written while it runs, again each
 * time that there is a quarter more. */
#include "gc/profile/graph.h"
#include "gc/profile/profile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_HEAPS_PER_PATH = 1000
};

/* The library's only state outside a heap. It is used once a file has been asked for. */
static struct {
    pthread_mutex_t mutex;
    struct profile *unwritten;
    struct names paths; /* each has the count of heaps that were given it */
    bool writes_at_exit;
} process = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static const char *const option_names[NEAP_REPORT_COUNT] = {"allocations", "frames", "timeline",
                                                            "live", "snapshot"};

/* `heap` is null at exit. */
static void check_written(const neap_heap *heap, neap_report report, FILE *file, bool is_whole) {
    const int cause = fflush(file) != 0 || ferror(file) ? errno : is_whole ? 0 : ENOMEM;
    if (cause == 0) {
        return;
    }
    if (heap != NULL && heap->options.hooks.log != NULL) {
        heap_log(heap, NEAP_LOG_WARNING, "option '%s': cannot write the report: %s",
                 option_names[report], strerror(cause));
    } else {
        fprintf(stderr, "neap: option '%s': cannot write the report: %s\n", option_names[report],
                strerror(cause));
    }
    clearerr(file);
}

/* A device may be standard output, where a report must not land inside the program's own line. */
static void begin_report(const struct outputs *outputs, neap_report report) {
    if (outputs->is_device[report]) {
        fflush(stdout);
    }
}

static void write_recordings(struct profile *profile, const neap_heap *heap) {
    for (neap_report report = 0; report < NEAP_REPORT_LIVE; report++) {
        FILE *const file = profile->outputs.files[report];
        if (file != NULL && profile->outputs.process == getpid()) {
            begin_report(&profile->outputs, report);
            check_written(heap, report, file, profile_write(profile, report, file));
        }
    }
}

static void write_at_exit(void) {
    pthread_mutex_lock(&process.mutex);
    for (; process.unwritten != NULL; process.unwritten = process.unwritten->outputs.next) {
        write_recordings(process.unwritten, NULL);
    }
    pthread_mutex_unlock(&process.mutex);
}

static void lock_process(void) {
    pthread_mutex_lock(&process.mutex);
}

static void unlock_process(void) {
    pthread_mutex_unlock(&process.mutex);
}

/* If an earlier heap had the path, puts this one's number before the extension. Returns that
 * number. */
static uint64_t choose_path(const char *path, bool is_device, char *chosen, size_t capacity) {
    const uint32_t name = is_device ? NO_NAME : names_add_bytes(&process.paths, path, strlen(path));
    const uint64_t number = name != NO_NAME ? ++process.paths.all.items[name].value : 1;
    const char *const dot = strrchr(basename(path), '.');
    const size_t stem = dot != NULL ? (size_t)(dot - path) : strlen(path);
    if (number == 1) {
        snprintf(chosen, capacity, "%s", path);
    } else {
        snprintf(chosen, capacity, "%.*s.%u%s", (int)stem, path, (unsigned)number, path + stem);
    }
    return number;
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
    char given[PATH_MAX];
    char path[PATH_MAX + 32];
    if (option_path(text, given)) {
        /* /dev/stderr may be the user's log, which must not be emptied. */
        const bool is_device =
            strncmp(given, "/dev/", 5) == 0 && strncmp(given, "/dev/shm/", 9) != 0;
        const uint64_t number = choose_path(given, is_device, path, sizeof path);
        if (number > MOST_HEAPS_PER_PATH) {
            heap_log(m->heap, NEAP_LOG_WARNING, "option '%s': only the first %d heaps are reported",
                     option_names[report], MOST_HEAPS_PER_PATH);
            return NEAP_OK;
        }
        outputs->is_device[report] = is_device;
        outputs->files[report] = is_device ? open_device(text) : fopen(path, "we");
    }
    return outputs->files[report] != NULL
               ? NEAP_OK
               : fail(m, NEAP_BAD_OPTION, "option '%s': cannot open '%.*s': %m",
                      option_names[report], (int)size_min(text.length, 300), text.start);
}

neap_status outputs_open(struct profile *profile, struct mutator *m) {
    neap_status status = NEAP_OK;
    lock_process();
    for (neap_report report = 0; report < NEAP_REPORT_COUNT && status == NEAP_OK; report++) {
        if (m->heap->settings.profiles[report].start != NULL) {
            status = open_file(&profile->outputs, m, report);
        }
    }
    if (!process.writes_at_exit) {
        process.writes_at_exit = atexit(write_at_exit) == 0;
        pthread_atfork(lock_process, unlock_process, unlock_process);
    }
    profile->outputs.process = getpid();
    profile->outputs.next = process.unwritten;
    process.unwritten = profile;
    unlock_process();
    return status;
}

void outputs_close(struct profile *profile, const neap_heap *heap) {
    if (profile->outputs.process == 0) {
        return;
    }
    lock_process();
    struct profile **link = &process.unwritten;
    while (*link != NULL && *link != profile) {
        link = &(*link)->outputs.next;
    }
    const bool is_unwritten = *link != NULL;
    if (is_unwritten) {
        *link = profile->outputs.next;
    }
    unlock_process();
    if (is_unwritten) {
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

static void rewrite(const struct outputs *outputs, neap_report report, struct graph *graph,
                    bool is_whole) {
    FILE *const file = outputs->files[report];
    if (file == NULL) {
        return;
    }
    begin_report(outputs, report);
    if (is_whole && !outputs->is_device[report] && ftruncate(fileno(file), 0) == 0) {
        rewind(file);
    }
    check_written(graph->m->heap, report, file, is_whole && graph_write(graph, report, file));
}

void outputs_look(struct outputs *outputs, struct mutator *m, neap_slots handed) {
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
        rewrite(outputs, NEAP_REPORT_LIVE, &graph, is_whole);
        rewrite(outputs, NEAP_REPORT_SNAPSHOT, &graph, is_whole);
    }
    graph_free(&graph);
}
