/* The observer of each mutator, and the public functions. */
#include "gc/profile/profile.h"

#include "gc/profile/sampler.h"

#define KIND(name) (1U << EVENT_##name)

enum {
    SAMPLER_KINDS =
        KIND(STEER) | KIND(REFILLED) | KIND(CREDIT_SPENT) | KIND(ALLOCATING) | KIND(ALLOCATED),
    LEDGER_KINDS = KIND(RETURNING) | KIND(DECIDING) | KIND(DECIDED) | KIND(VACATING) |
                   KIND(COLLECTING) | KIND(COLLECTED),
    TIMELINE_KINDS = KIND(STEER) | KIND(COLLECTING) | KIND(COLLECTED),
    /* Those after which the interrupt may have to be set. */
    INTERRUPT_KINDS = KIND(STEER) | KIND(POLLED),
};

struct watcher {
    struct observer observer;
    struct sampler sampler;
    struct open_entry open;
    bool look_is_due;
};

static void sample(struct profile *profile, struct sampler *sampler, struct mutator *m,
                   const struct event *event) {
    if (event->kind == EVENT_ALLOCATING) {
        sampler_allocating(sampler, m, &event->allocation);
        return;
    }
    if (event->kind != EVENT_ALLOCATED) {
        sampler_steer(sampler, m);
        return;
    }
    const uint64_t bytes = sampler_allocated(sampler, m, &event->allocation);
    if (bytes != 0) {
        pthread_mutex_lock(&profile->mutex);
        stacks_add(&profile->stacks, m, event->allocation.layout, bytes);
        pthread_mutex_unlock(&profile->mutex);
    }
}

/* A client at step 1 need never poll, but any of its allocations may collect. */
static void seek_peak(struct profile *profile, struct watcher *watcher, struct mutator *m,
                      const struct event *event) {
    const bool polls = m->heap->options.step != NEAP_STEP_STABLE;
    struct held_value held;
    if (event->kind == EVENT_STEER) {
        LOCKED(m);
        watcher->look_is_due = outputs_want_look(&profile->outputs, m);
    } else if (event->kind == EVENT_COLLECTED ||
               (watcher->look_is_due && event->kind == EVENT_POLLED)) {
        watcher->look_is_due = false;
        outputs_look(profile, m, event->slots);
    } else if (watcher->look_is_due && event->kind == EVENT_ALLOCATING && !polls &&
               m->local.pending == NULL && pending_hold(m, &held, event->allocation.value)) {
        watcher->look_is_due = false;
        outputs_look(profile, m, NEAP_NO_SLOTS);
        pending_release(m, &held);
    }
}

static enum answer notify(struct observer *observer, struct mutator *m, const struct event *event) {
    struct watcher *const watcher = (struct watcher *)observer;
    struct profile *const profile = m->heap->profile;
    const uint32_t kind = 1U << event->kind;
    if (event->kind == EVENT_DESTROYING) {
        table_free(UNCHARGED, watcher, sizeof *watcher);
        return ANSWER_NONE;
    }
    if (event->kind == EVENT_REFILLED) {
        return sampler_refilled(&watcher->sampler, m, event->class);
    }
    if (watcher->sampler.interval != 0 && kind & SAMPLER_KINDS) {
        sample(profile, &watcher->sampler, m, event);
    }
    if (profile->recording[NEAP_REPORT_FRAMES] && kind & LEDGER_KINDS) {
        pthread_mutex_lock(&profile->mutex);
        ledger_note(&profile->ledger, &watcher->open, m, event);
        pthread_mutex_unlock(&profile->mutex);
    }
    if (profile->recording[NEAP_REPORT_TIMELINE] && kind & TIMELINE_KINDS) {
        LOCKED(m);
        pthread_mutex_lock(&profile->mutex);
        timeline_note(&profile->timeline, m, event->kind);
        pthread_mutex_unlock(&profile->mutex);
    }
    if (profile->seeks_peak) {
        seek_peak(profile, watcher, m, event);
    }
    if ((profile->recording[NEAP_REPORT_FRAMES] || watcher->look_is_due) &&
        kind & INTERRUPT_KINDS) {
        STORE(m->public.interrupt, UINTPTR_MAX);
    }
    return ANSWER_NONE;
}

/* Has a mutator's observer, which it makes if need be, follow the profile's settings. */
static bool watch(struct mutator *m) {
    const struct profile *const profile = m->heap->profile;
    struct watcher *watcher = (struct watcher *)observer_find(m, notify);
    if (watcher == NULL) {
        watcher = table_new(UNCHARGED, sizeof *watcher);
        if (watcher == NULL) {
            return false;
        }
        watcher->observer.notify = notify;
        observer_add(m, &watcher->observer);
    }
    sampler_set(&watcher->sampler, m, profile->recording[NEAP_REPORT_ALLOCATIONS]);
    observer_ignore(
        m, &watcher->observer,
        ~(KIND(DESTROYING) |
          (profile->recording[NEAP_REPORT_ALLOCATIONS] != 0 ? SAMPLER_KINDS : 0) |
          (profile->recording[NEAP_REPORT_FRAMES] ? LEDGER_KINDS | INTERRUPT_KINDS : 0) |
          (profile->recording[NEAP_REPORT_TIMELINE] ? TIMELINE_KINDS : 0) |
          (profile->seeks_peak ? INTERRUPT_KINDS | KIND(ALLOCATING) | KIND(COLLECTED) : 0)));
    return true;
}

/* Fails with null. */
static struct profile *profile_of(struct mutator *m) {
    neap_heap *const heap = m->heap;
    if (heap->profile == NULL) {
        heap->profile = table_new(UNCHARGED, sizeof *heap->profile);
        if (heap->profile == NULL) {
            fail_uncharged(m, "a profile");
            return NULL;
        }
        heap->profile->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        heap->profile->ledger.has_boundaries = heap->options.step == NEAP_STEP_FRAMES;
    }
    return heap->profile;
}

neap_status profile_start(struct mutator *m) {
    const struct settings *const settings = &m->heap->settings;
    bool is_wanted = false;
    for (neap_report report = 0; report < NEAP_REPORT_COUNT; report++) {
        is_wanted |= settings->profiles[report].start != NULL;
    }
    if (!is_wanted) {
        return NEAP_OK;
    }
    struct profile *const profile = profile_of(m);
    if (profile == NULL || outputs_open(profile, m) != NEAP_OK) {
        return m->error.status;
    }
    FILE *const *const files = profile->outputs.files;
    for (neap_report report = 0; report < NEAP_REPORT_LIVE; report++) {
        const size_t value = settings->sample != 0 ? settings->sample : NEAP_SAMPLE_BYTES;
        profile->was_started[report] = files[report] != NULL;
        profile->recording[report] = files[report] != NULL ? value : 0;
    }
    profile->seeks_peak = files[NEAP_REPORT_LIVE] != NULL || files[NEAP_REPORT_SNAPSHOT] != NULL;
    return watch(m) ? NEAP_OK : fail_uncharged(m, "a profile");
}

void profile_attach(struct mutator *m) {
    if (m->heap->profile != NULL) {
        watch(m);
    }
}

void profile_end(neap_heap *heap) {
    struct profile *const profile = heap->profile;
    if (profile != NULL) {
        outputs_close(profile, heap);
        stacks_free(&profile->stacks);
        ledger_free(&profile->ledger);
        timeline_free(&profile->timeline);
        table_free(UNCHARGED, profile, sizeof *profile);
        heap->profile = NULL;
    }
}

/* `value` is zero to stop it. */
static neap_status change_recording(struct mutator *m, neap_report report, size_t value) {
    STOPPED(m, NEAP_NO_SLOTS);
    struct profile *const profile = profile_of(m);
    if (profile == NULL) {
        return m->error.status;
    }
    profile->was_started[report] |= value != 0;
    profile->recording[report] = value;
    bool watches_all = true;
    EACH_MUTATOR(each, m->heap) {
        watches_all &= watch(each);
        mutator_steer(each);
    }
    return watches_all ? NEAP_OK : fail_uncharged(m, "a profile");
}

neap_status neap_profile_allocations(neap_mutator *mutator, size_t sample_bytes) {
    if (sample_bytes > NEAP_MAX_SAMPLE_BYTES) {
        return fail(inner(mutator), NEAP_BAD_ARGUMENT, "samples may be at most %d bytes apart",
                    NEAP_MAX_SAMPLE_BYTES);
    }
    return change_recording(inner(mutator), NEAP_REPORT_ALLOCATIONS, sample_bytes);
}

neap_status neap_profile_frames(neap_mutator *mutator, bool on) {
    return change_recording(inner(mutator), NEAP_REPORT_FRAMES, on);
}

bool neap_profile_is_recording(const neap_mutator *mutator, neap_report report) {
    const struct profile *const profile = inner(mutator)->heap->profile;
    return profile != NULL && (unsigned)report < NEAP_REPORT_LIVE &&
           profile->recording[report] != 0;
}

neap_status neap_profile_timeline(neap_mutator *mutator, bool on) {
    return change_recording(inner(mutator), NEAP_REPORT_TIMELINE, on);
}

bool profile_write(struct profile *profile, neap_report report, FILE *file) {
    pthread_mutex_lock(&profile->mutex);
    const bool is_whole = report == NEAP_REPORT_TIMELINE ? timeline_write(&profile->timeline, file)
                          : report == NEAP_REPORT_FRAMES ? ledger_write(&profile->ledger, file)
                                                         : stacks_write(&profile->stacks, file);
    pthread_mutex_unlock(&profile->mutex);
    return is_whole;
}

static neap_status finish_writing(struct mutator *m, FILE *file, bool is_whole) {
    if (fflush(file) != 0 || ferror(file)) {
        return fail(m, NEAP_BAD_ARGUMENT, "the report cannot be written: %m");
    }
    return is_whole ? NEAP_OK : fail(m, NEAP_OUT_OF_MEMORY, "out of memory for a report");
}

neap_status neap_profile_write(neap_mutator *mutator, neap_report report, FILE *file) {
    struct mutator *const m = inner(mutator);
    STOPPED(m, NEAP_NO_SLOTS);
    struct profile *const profile = m->heap->profile;
    if ((unsigned)report >= NEAP_REPORT_COUNT || file == NULL) {
        return fail(m, NEAP_BAD_ARGUMENT, "the report is unknown, or its file is null");
    }
    if (report < NEAP_REPORT_LIVE) {
        return profile != NULL && profile->was_started[report]
                   ? finish_writing(m, file, profile_write(profile, report, file))
                   : fail(m, NEAP_BAD_ARGUMENT, "the recording for that report was never started");
    }
    struct graph graph;
    const bool is_whole = graph_make(&graph, m, NEAP_NO_SLOTS) && graph_write(&graph, report, file);
    graph_free(&graph);
    return finish_writing(m, file, is_whole);
}

/* The object is handed to another's collection, which may move it, but is no root of the graph. */
neap_status neap_profile_path(neap_mutator *mutator, const neap_object *object, FILE *file) {
    struct mutator *const m = inner(mutator);
    neap_word held = (neap_word)object;
    STOPPED(m, neap_slots_of(&held, 1, NEAP_REPR_FOREIGN));
    m->local.handed = NEAP_NO_SLOTS;
    if (file == NULL) {
        return fail(m, NEAP_BAD_ARGUMENT, "the file for a path is null");
    }
    struct graph graph;
    const bool is_whole = graph_make(&graph, m, NEAP_NO_SLOTS);
    const uint32_t vertex = is_whole ? graph_find(&graph, held) : 0;
    graph_write_path(&graph, vertex, file);
    graph_free(&graph);
    return is_whole && vertex == 0
               ? fail(m, NEAP_BAD_ARGUMENT, "no root reaches an object at %p", (void *)held)
               : finish_writing(m, file, is_whole);
}
