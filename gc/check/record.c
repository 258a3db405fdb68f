/* The records of the report file, and the end of a checker's work: the last comparison of the
 * barrier check, and the account of how much was checked. */
#include "gc/check/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* The program may have closed the file, as the child of a fork often does. */
int record_file(const struct checker *checker) {
    struct stat now;
    const bool is_open = checker->file >= 0 && fstat(checker->file, &now) == 0 &&
                         now.st_dev == checker->opened.st_dev &&
                         now.st_ino == checker->opened.st_ino;
    return is_open ? checker->file : -1;
}

void record_heap(struct checker *checker) {
    char *record = NULL;
    size_t length = 0;
    FILE *const text = checker->file >= 0 ? open_memstream(&record, &length) : NULL;
    if (text != NULL) {
        fprintf(text, "heap step=%d process=%d forked=%d", checker->m->heap->options.step, getpid(),
                checker->is_inherited);
        process_describe(text);
        fputc('\n', text);
        fclose(text);
        write_all(record_file(checker), record != NULL ? record : "");
        free(record);
    }
    checker->has_announced = true;
    checker->is_inherited = false;
}

void record_note(const struct checker *checker, const char *kind, const char *text) {
    struct lines lines = {.length = 0};
    lines_add(&lines, "%s: %s", kind, text);
    write_all(record_file(checker), lines.text);
}

static void conclude(struct checker *checker, bool may_read_heap) {
    const struct settings *const settings = checker->settings;
    const struct coverage *const covered = &checker->coverage;
    const uint64_t *const points = covered->points;
    const bool needs_barrier = checker->m->heap->options.step != NEAP_STEP_STABLE;
    if (checker->is_inherited) {
        return; /* this process has not used the heap */
    }
    if (checker->shadow.is_on) {
        shadow_ending(&checker->shadow, may_read_heap);
        checker_stop_at_fault(checker);
    }
    const struct phrase end =
        say("end points=%" PRIu64 " allocations=%" PRIu64 " mappings=%" PRIu64
            " process=%d heaps=%d verified=%" PRIu64 " audited=%" PRIu64 " zealous=%" PRIu64
            " objects=%" PRIu64 " quarantined=%" PRIu64 " barrier_points=%" PRIu64
            " watched=%" PRIu64 " unseen=%" PRIu64 "\n",
            points[COVERED_OR_NOT], checker->allocations, checker->mappings, getpid(),
            checker->has_announced, points[COVERED_BY_VERIFY], points[COVERED_BY_AUDIT],
            points[COVERED_BY_ZEAL], covered->objects, covered->quarantined,
            needs_barrier ? points[COVERED_OR_NOT] : 0, points[COVERED_BY_SHADOW],
            checker->shadow.unseen);
    write_all(record_file(checker), end.text);
    if (checker->file >= 0 || settings->verify == 0 || settings->barrier == 0 ||
        settings->audit == 0) {
        return;
    }
    const struct phrase stores = say(" Stores were watched at %" PRIu64 " points; %" PRIu64
                                     " holders could not be compared as they ended.",
                                     points[COVERED_BY_SHADOW], checker->shadow.unseen);
    fprintf(stderr,
            "neap: no fault was found. Of %" PRIu64 " legal points, %" PRIu64
            " were verified, %" PRIu64 " audited and %" PRIu64 " had zeal. The quarantine followed "
            "%" PRIu64 " of %" PRIu64 " objects.%s\n",
            points[COVERED_OR_NOT], points[COVERED_BY_VERIFY], points[COVERED_BY_AUDIT],
            points[COVERED_BY_ZEAL], covered->quarantined, covered->objects,
            needs_barrier ? stores.text : "");
}

/* Another thread may still be using the heap, and a callback may have exited in the middle of a
 * collection. */
static void conclude_at_exit(void *context) {
    struct checker *const checker = context;
    conclude(checker, pthread_equal(checker->thread, pthread_self()) && !checker->is_collecting);
}

/* What the parent has checked is the parent's to report. */
static void inherit(void *context) {
    struct checker *const checker = context;
    checker->coverage = (struct coverage){0};
    checker->shadow.unseen = 0;
    checker->is_inherited = true;
    checker->has_announced = false;
}

void record_start(struct checker *checker) {
    if (checker->file >= 0) {
        fstat(checker->file, &checker->opened);
    }
    checker->duty = (struct duty){checker, conclude_at_exit, inherit, NULL};
    duty_add(&checker->duty);
}

void record_end(struct checker *checker) {
    if (duty_remove(&checker->duty)) {
        conclude(checker, true);
    }
    if (record_file(checker) >= 0) {
        close(checker->file);
    }
}
