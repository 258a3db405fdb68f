/* A report is one line that names the fault, and then indented ones. */
#include "gc/check/report.h"

#include "gc/base/backtrace.h"
#include "gc/check/process.h"
#include "gc/check/quarantine.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "neap: "

struct text {
    char bytes[16 * KIB];
    size_t length;
};

static const char *const kind_names[] = {
    [FAULT_CORRUPT_HEAP] = "corrupt-heap",
    [FAULT_BAD_REFERENCE] = "bad-reference",
    [FAULT_STALE_REFERENCE] = "stale-reference",
    [FAULT_STALE_USE] = "stale-use",
    [FAULT_MISSING_BARRIER] = "missing-barrier",
    [FAULT_NOT_HANDED] = "not-handed",
    [FAULT_UNDECLARED_REFERENCE] = "undeclared-reference",
    [FAULT_UNBALANCED_FRAME] = "unbalanced-frame",
    [FAULT_UNBALANCED_SCOPE] = "unbalanced-scope",
    [FAULT_IGNORED_FAILURE] = "ignored-failure",
    [FAULT_DEAD_SLOT] = "dead-slot",
    [FAULT_NOT_PUBLISHED] = "not-published",
    [FAULT_BLOCKED_MUTATOR] = "blocked-mutator",
    [FAULT_MISSING_STACK_MAP] = "missing-stack-map",
};

/* A name may hold anything, so control characters are replaced. There is room left for newlines. */
static void add_list(struct text *text, const char *format, va_list arguments) {
    char *const start = text->bytes + text->length;
    const size_t room = size_less(sizeof text->bytes - 1, text->length);
    const size_t length = (size_t)vsnprintf(start, room, format, arguments);
    for (size_t i = 0; i < length && i + 1 < room; i++, text->length++) {
        start[i] = (unsigned char)start[i] < ' ' ? '?' : start[i];
    }
}

__attribute__((format(printf, 2, 3))) static void add(struct text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_list(text, format, arguments);
    va_end(arguments);
}

static void end_line(struct text *text) {
    text->length = size_min(text->length, sizeof text->bytes - 2);
    text->bytes[text->length++] = '\n';
    text->bytes[text->length] = '\0';
}

static void put(int file, const char *bytes, size_t length) {
    for (ssize_t written = 0; file >= 0 && length != 0; bytes += written, length -= written) {
        written = write(file, bytes, length);
        if (written <= 0) {
            return;
        }
    }
}

/* The program may have closed the file, as the child of a fork often does. */
static int file_of(const struct reporter *reporter) {
    struct stat now;
    return reporter->file >= 0 && fstat(reporter->file, &now) == 0 &&
                   now.st_dev == reporter->opened.st_dev && now.st_ino == reporter->opened.st_ino
               ? reporter->file
               : -1;
}

struct reporter report_start(struct mutator *m, int file) {
    struct reporter reporter = {.m = m, .file = file};
    if (file >= 0) {
        fstat(file, &reporter.opened);
    }
    return reporter;
}

void report_end(const struct reporter *reporter) {
    if (file_of(reporter) >= 0) {
        close(reporter->file);
    }
}

void report_announce(struct reporter *reporter) {
    char *record = NULL;
    size_t length = 0;
    FILE *const text = reporter->file >= 0 ? open_memstream(&record, &length) : NULL;
    if (text != NULL) {
        fprintf(text, "heap step=%d process=%d forked=%d", reporter->m->heap->options.step,
                getpid(), reporter->is_inherited);
        process_describe(text);
        fputc('\n', text);
        fclose(text);
        put(file_of(reporter), record, length);
        free(record);
    }
    reporter->has_announced = true;
    reporter->is_inherited = false;
}

void report_note(const struct reporter *reporter, const char *format, ...) {
    struct text text = {.length = 0};
    va_list arguments;
    va_start(arguments, format);
    add_list(&text, format, arguments);
    va_end(arguments);
    end_line(&text);
    put(file_of(reporter), text.bytes, text.length);
}

static void add_trace(struct text *text, const struct reporter *reporter, const char *subject,
                      const char *verb, trace_id trace) {
    void *const *const frames = history_frames(reporter->history, trace);
    if (frames == NULL) {
        return;
    }
    add(text, "  %s%s at:", subject, verb);
    end_line(text);
    size_t first = 0;
    for (size_t i = 0; frames[i] != NULL; i++) {
        first = frames[i] == reporter->trap_entry ? i + 1 : first;
    }
    for (size_t i = first; frames[i] != NULL; i++) {
        /* A faulting instruction's address is its own, and not the next one's. */
        const struct code_place place =
            backtrace_locate((char *)frames[i] + (i == first && i != 0));
        add(text, "    %s (%s+%#" PRIxPTR ")", place.function[0] != '\0' ? place.function : "?",
            place.module != NULL ? place.module : "", place.in_module);
        end_line(text);
        if (strcmp(place.function, "main") == 0) {
            break;
        }
    }
}

static void add_life(struct text *text, const struct reporter *reporter, const char *subject,
                     const struct life *life) {
    if (life != NULL) {
        add_trace(text, reporter, subject, " was allocated", life->allocated);
        add_trace(text, reporter, subject, " was moved there", life->moved);
    }
}

static const neap_layout *layout_in(const struct reporter *reporter, const struct grave *grave) {
    return neap_layout_at(&reporter->m->public, grave->layout);
}

static void add_fate(struct text *text, const struct reporter *reporter,
                     const struct grave *grave) {
    const struct function *const function = id_item(&reporter->m->heap->functions, grave->fn_id);
    const char *const name = function != NULL ? function->spec.name : "?";
    add(text, "a '%.80s' that ", layout_in(reporter, grave)->spec.name);
    switch (grave->fate) {
    case FATE_FREED_BY_BOUNDARY:
        add(text,
            "a boundary of '%.80s' has freed: a pointer was kept past its frame, and was "
            "neither handed to the boundary nor stored through the barrier",
            name);
        break;
    case FATE_MOVED_BY_BOUNDARY:
        add(text,
            "a boundary of '%.80s' has moved: the old address was kept past its frame, "
            "in place of what the boundary gave back",
            name);
        break;
    case FATE_FREED_BY_COLLECTION:
        add(text, "a collection has freed: it had no root, or only a word that is not declared a "
                  "reference held it");
        break;
    case FATE_MOVED_BY_COLLECTION:
        add(text, "a collection has moved: this copy of its address was in no root, so it was "
                  "not updated");
        break;
    }
}

/* Writes the first line. Returns the grave that the fault concerns, or null. */
static const struct grave *add_headline(struct text *text, const struct reporter *reporter,
                                        const struct fault *fault) {
    const bool is_reference =
        fault->kind == FAULT_STALE_REFERENCE || fault->kind == FAULT_BAD_REFERENCE;
    const uintptr_t source = is_reference ? poison_source(fault->target) : 0;
    const uintptr_t address = source != 0 ? source : fault->target - is_reference;
    const struct grave *grave = is_reference || fault->kind == FAULT_STALE_USE
                                    ? history_grave(reporter->history, address)
                                    : NULL;
    const uintptr_t payload = grave != NULL ? (uintptr_t)(grave->life.header + 1) : 0;
    if (fault->kind == FAULT_BAD_REFERENCE && source == 0 && payload != fault->target) {
        grave = NULL;
    }
    if (grave == NULL) {
        add(text, "fault %s: %s%s", kind_names[fault->kind], fault->message,
            fault->kind == FAULT_STALE_USE ? " memory of the heap where no object is" : "");
        return NULL;
    }
    if (is_reference && source == 0) {
        add(text, "fault %s: %s refers to ", kind_names[FAULT_STALE_REFERENCE], fault->slot.text);
    } else {
        add(text, "fault %s: %s%s %s of ", kind_names[FAULT_STALE_USE],
            is_reference ? fault->slot.text : fault->message,
            is_reference ? " holds what was read from" : "",
            address < payload
                ? "the header"
                : name_word(layout_in(reporter, grave), (address - payload) / 8).text);
    }
    add_fate(text, reporter, grave);
    return grave;
}

void report_fault(struct reporter *reporter, const struct fault *fault, trace_id cause) {
    report_adopt(reporter);
    struct history *const history = reporter->history;
    struct text text = {PREFIX, sizeof PREFIX - 1};
    const struct grave *const grave = add_headline(&text, reporter, fault);
    end_line(&text);
    add(&text, "  in process %d", getpid());
    end_line(&text);
    add_trace(&text, reporter, "", "found", history_trace(history));
    add_trace(&text, reporter, "the call that failed", " was", cause);
    if (grave != NULL) {
        const bool moved =
            grave->fate == FATE_MOVED_BY_BOUNDARY || grave->fate == FATE_MOVED_BY_COLLECTION;
        add_life(&text, reporter, "the object", &grave->life);
        add_trace(&text, reporter, "the object", moved ? " was moved away" : " was freed",
                  grave->ended);
    } else {
        add_life(&text, reporter, "the target",
                 history_life(history, (const neap_object *)fault->target));
    }
    add_life(&text, reporter, "the holder", history_life(history, fault->holder));

    const char *const record = text.bytes + sizeof PREFIX - 1;
    const neap_hooks *const hooks = &reporter->m->heap->options.hooks;
    put(STDERR_FILENO, text.bytes, text.length);
    put(file_of(reporter), record, strlen(record));
    if (hooks->log != NULL) {
        hooks->log(hooks->context, NEAP_LOG_FAULT, record);
    }
    abort();
}
