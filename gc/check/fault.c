/* Records a fault, and reports it with what the history knows of the objects concerned.
 *
 * A report is one line that names the fault, and then indented ones. */
#include "gc/base/backtrace.h"
#include "gc/check/state.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "neap: "

enum {
    NEAR_NULL = 64 * KIB /* an address below this is a field of a null reference */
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

struct report {
    const struct mutator *m;
    struct history *history;
    const void *trap_entry; /* if a trap is being reported */
    struct lines lines;
};

bool fault_set(struct fault *fault, enum fault_kind kind, const char *format, ...) {
    if (fault->kind == FAULT_NONE) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(fault->message, sizeof fault->message, format, arguments);
        va_end(arguments);
        fault->kind = kind;
    }
    return false;
}

const char *fault_blame(struct fault *fault, struct mutator *m, const struct edge *edge,
                        neap_slots handed) {
    fault->holder = edge->holder;
    fault->target = edge->target;
    fault->slot = name_slot(m, edge, handed, false);
    return fault->slot.text;
}

bool fault_missing_barrier(struct fault *fault, struct mutator *m, const struct edge *edge,
                           bool is_object) {
    const neap_object *const target = (const neap_object *)edge->target;
    return fault_set(fault, FAULT_MISSING_BARRIER, "%s was set to %s without the write barrier%s",
                     fault_blame(fault, m, edge, NEAP_NO_SLOTS),
                     is_object ? name_object(m, target).text
                               : say("%p, where no object is any more,", target).text,
                     edge->repr == NEAP_REPR_PAIRED ? ", or before its tag was written" : "");
}

static void add_trace(struct report *report, const char *subject, const char *verb,
                      trace_id trace) {
    const struct name stored = names_at(&report->history->traces, trace - 1);
    char *const *const frames = (char *const *)stored.bytes;
    const size_t count = stored.length / sizeof *frames;
    if (count != 0) {
        lines_add(&report->lines, "  %s%s at:", subject, verb);
    }
    size_t first = 0;
    for (size_t i = 0; i < count; i++) {
        first = frames[i] == report->trap_entry ? i + 1 : first;
    }
    for (size_t i = first; i < count; i++) {
        /* A faulting instruction's address is its own, and not the next one's. */
        const struct code_place place = backtrace_locate(frames[i] + (i == first && i != 0));
        lines_add(&report->lines, "    %s (%s+%#" PRIxPTR ")",
                  place.function[0] != '\0' ? place.function : "?",
                  place.module != NULL ? place.module : "", place.in_module);
        if (strcmp(place.function, "main") == 0) {
            break;
        }
    }
}

static void add_life(struct report *report, const char *subject, const struct life *life) {
    if (life != NULL) {
        add_trace(report, subject, " was allocated", life->allocated);
        add_trace(report, subject, " was moved there", life->moved);
    }
}

static struct phrase name_fate(const struct mutator *m, const struct grave *grave) {
    if (grave->by_collection) {
        return say(
            "a collection has %s",
            grave->was_moved
                ? "moved: this copy of its address was in no root, so it was not updated"
                : "freed: it had no root, or only a word that is not declared a reference held it");
    }
    const struct function *const function = id_item(&m->heap->functions, grave->fn_id);
    return say("a boundary of '%.80s' has %s", function != NULL ? function->spec.name : "?",
               grave->was_moved ? "moved: the old address was kept past its frame, in place of "
                                  "what the boundary gave back"
                                : "freed: a pointer was kept past its frame, and was neither "
                                  "handed to the boundary nor stored through the barrier");
}

/* Writes the first line. Returns the grave that the fault concerns, or null. */
static const struct grave *add_headline(struct report *report, const struct fault *fault) {
    const bool is_reference =
        fault->kind == FAULT_STALE_REFERENCE || fault->kind == FAULT_BAD_REFERENCE;
    const uintptr_t source = is_reference ? poison_source(fault->target) : 0;
    const uintptr_t address = source != 0 ? source : fault->target - is_reference;
    const struct grave *const grave = is_reference || fault->kind == FAULT_STALE_USE
                                          ? history_grave(report->history, address)
                                          : NULL;
    const uintptr_t payload = grave != NULL ? (uintptr_t)(grave->life.header + 1) : 0;
    if (grave == NULL ||
        (fault->kind == FAULT_BAD_REFERENCE && source == 0 && payload != fault->target)) {
        lines_add(&report->lines, "fault %s: %s%s", kind_names[fault->kind], fault->message,
                  fault->kind == FAULT_STALE_USE ? " memory of the heap where no object is" : "");
        return NULL;
    }
    const neap_layout *const layout = neap_layout_at(&report->m->public, grave->layout);
    const struct phrase object =
        say("a '%.80s' that %s", layout->spec.name, name_fate(report->m, grave).text);
    if (is_reference && source == 0) {
        lines_add(&report->lines, "fault %s: %s refers to %s", kind_names[FAULT_STALE_REFERENCE],
                  fault->slot.text, object.text);
    } else {
        lines_add(&report->lines, "fault %s: %s%s %s of %s", kind_names[FAULT_STALE_USE],
                  is_reference ? fault->slot.text : fault->message,
                  is_reference ? " holds what was read from" : "",
                  address < payload ? "the header"
                                    : name_word(layout, (address - payload) / 8).text,
                  object.text);
    }
    return grave;
}

__attribute__((noreturn, noinline)) static void
report_fault(struct checker *checker, const struct fault *fault, const void *trap_entry) {
    const neap_object *const target = (const neap_object *)fault->target;
    struct report report = {checker->m, &checker->history, trap_entry, {PREFIX, sizeof PREFIX - 1}};
    /* The mutator that allocated an object is the one that knows its history. */
    EACH_MUTATOR(each, checker->m->heap) {
        struct checker *const other = checker_of(each);
        if (other != NULL && (history_grave(&other->history, fault->target) != NULL ||
                              history_life(&other->history, target) != NULL)) {
            report.history = &other->history;
        }
    }
    const struct grave *const grave = add_headline(&report, fault);
    lines_add(&report.lines, "  in process %d", getpid());
    add_trace(&report, "", "found", history_trace(report.history));
    if (fault->kind == FAULT_IGNORED_FAILURE) {
        add_trace(&report, "the call that failed", " was", checker->failed_at);
    }
    if (grave != NULL) {
        add_life(&report, "the object", &grave->life);
        add_trace(&report, "the object", grave->was_moved ? " was moved away" : " was freed",
                  grave->ended);
    } else {
        add_life(&report, "the target", history_life(report.history, target));
    }
    add_life(&report, "the holder", history_life(report.history, fault->holder));

    const char *const record = report.lines.text + sizeof PREFIX - 1;
    const neap_hooks *const hooks = &checker->m->heap->options.hooks;
    write_all(STDERR_FILENO, report.lines.text);
    record_adopt(checker);
    write_all(record_file(checker), record);
    if (hooks->log != NULL) {
        hooks->log(hooks->context, NEAP_LOG_FAULT, record);
    }
    abort();
}

/* The log hook may call exit, and the verdict must not then find this fault again. */
void checker_stop_at_fault(struct checker *checker) {
    if (checker->fault.kind > FAULT_NO_MEMORY) {
        const struct fault fault = checker->fault;
        checker->fault = (struct fault){0};
        report_fault(checker, &fault, NULL);
    }
}

/* The word of this heap whose poison the program has tried to follow, or zero. */
static uintptr_t followed_poison(const struct address_map *map, const struct trap *trap) {
    uintptr_t source = poison_source(trap->address);
    for (size_t i = 0; i < trap->register_count && !address_is_in_heap(map, (void *)source); i++) {
        source = poison_source(trap->registers[i]);
    }
    return address_is_in_heap(map, (void *)source) ? source : 0;
}

/* Explains a crash, if it was the quarantine or a failed allocation that led to it. */
void checker_on_trap(struct trap_listener *listener, const struct trap *trap) {
    struct checker *const checker =
        (struct checker *)((char *)listener - offsetof(struct checker, listener));
    const struct address_map *const map = map_of(checker->m);
    struct fault fault = {.target = followed_poison(map, trap)};
    if (address_is_in_heap(map, (void *)trap->address)) {
        fault.target = trap->address;
        fault_set(&fault, FAULT_STALE_USE, "the program is using");
    } else if (fault.target != 0) {
        fault_set(&fault, FAULT_STALE_USE, "the program is following what it read from");
    } else if (checker->failed != NULL && trap->address + NEAP_HEADER_BYTES < NEAR_NULL &&
               trap->register_count == 0) {
        fault_set(&fault, FAULT_IGNORED_FAILURE,
                  "the program is using a null pointer, after an allocation of a '%.80s' failed: "
                  "its result was not checked",
                  checker->failed->spec.name);
    } else {
        return;
    }
    report_fault(checker, &fault, trap->entry);
}
