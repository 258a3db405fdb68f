/* Weak slots and ephemerons in a full collection, and the ready-made objects that hold them.
 *
 * The marker only flags the units that hold weak slots, and their objects are traced again to clear
 * them: a heap that is full of weakly held objects has no memory for a list. An ephemeron's value
 * waits in a table under its key, which makes chains of them linear. If that table cannot grow, the
 * flagged units are traced until nothing changes. That is quadratic in a long chain, so after a few
 * passes the table is let past the limit for the rest of the collection. */
#include "gc/trace/mark.h"

enum {
    PASSES_WITHIN_LIMIT = 16
};

static uintptr_t target_of(const neap_tracer *tracer, const neap_word *slot, neap_repr repr) {
    return neap_repr_may_be_ref(repr) ? slot_target(&tracer->mutator->heap->layouts, slot, repr)
                                      : 0;
}

/* Returns whether the target is not known to be live, in which case the holder is flagged. */
static bool note_weak(struct marker *marker, uintptr_t target) {
    const neap_object *const holder = marker->tracer.holder;
    marker_note(marker, target);
    if (space_is_live(&marker->space, target)) {
        return false;
    }
    if (space_is_stable(&marker->space, (uintptr_t)holder)) {
        unit_set_flag(space_unit(&marker->space, header_of(holder)), UNIT_HOLDS_WEAK);
    } else if (space_is_young(&marker->space, (uintptr_t)holder)) {
        STORE(marker->leader->young_hold_weak, true);
    } else {
        STORE(marker->leader->roots_hold_weak, true);
    }
    return true;
}

void weak_visit(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness) {
    struct marker *const marker = (struct marker *)tracer;
    marker->tally.steps++;
    note_weak(marker, target_of(tracer, slot, weakness->repr));
}

void weak_visit_ephemeron(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                          neap_slots value) {
    struct marker *const marker = (struct marker *)tracer;
    neap_heap *const heap = tracer->mutator->heap;
    const uintptr_t key_target = target_of(tracer, key, weakness->repr);
    const uintptr_t value_target = target_of(tracer, value.words, value.repr);
    marker->tally.steps++;
    marker_note(marker, value_target);
    const bool waits = note_weak(marker, key_target);
    if (space_is_live(&marker->space, value_target)) {
        return;
    }
    if (!waits) {
        marker_push(marker, value_target);
        return;
    }
    struct map_entry *const entry = marker->crew == NULL && !marker->defers_waiters &&
                                            !marker->missed_waiters &&
                                            VECTOR_RESERVE(heap, marker->waiters)
                                        ? map_insert(heap, &marker->keys, key_target)
                                        : NULL;
    if (entry == NULL) {
        STORE(marker->leader->missed_waiters, true);
        return;
    }
    marker->waiters.items[marker->waiters.count++] = (struct waiter){value_target, entry->value};
    entry->value = marker->waiters.count;
    *header_of((neap_object *)key_target) |= HEADER_KEY;
}

void weak_release_waiters(struct marker *marker, neap_object *key) {
    *header_of(key) &= ~(uint64_t)HEADER_KEY;
    for (size_t next = map_find(&marker->keys, (uintptr_t)key)->value; next != 0;
         next = marker->waiters.items[next - 1].next) {
        marker_push(marker, marker->waiters.items[next - 1].value);
    }
}

static void trace_weak_holders(const struct marker *marker, neap_slots handed,
                               neap_tracer *tracer) {
    struct mutator *const m = tracer->mutator;
    trace_marked_units(tracer, UNIT_HOLDS_WEAK);
    if (marker->young_hold_weak) {
        trace_marked_young(tracer);
    }
    if (marker->roots_hold_weak) {
        roots_trace_all(m, handed, tracer);
    }
}

static void catch_up_missed_waiters(struct marker *marker, neap_slots handed) {
    struct footprint *const footprint = &marker->tracer.mutator->heap->footprint;
    uint64_t marked = UINT64_MAX;
    for (int pass = 0; marker->missed_waiters && marked != marker->tally.objects; pass++) {
        marked = marker->tally.objects;
        marker->missed_waiters = false;
        footprint->forces_tables = pass >= PASSES_WITHIN_LIMIT;
        trace_weak_holders(marker, handed, &marker->tracer);
        marker_drain(marker);
    }
    footprint->forces_tables = false;
}

struct clearer {
    neap_tracer tracer;
    bool before_finalizers;
    bool cleared_any;
};

static void skip_slots(neap_tracer *tracer, neap_slots slots) {
    (void)tracer;
    (void)slots;
}

static void clear_ephemeron(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                            neap_slots value) {
    struct clearer *const clearer = (struct clearer *)tracer;
    if ((clearer->before_finalizers && weakness->after_finalizers) ||
        space_is_live(&tracer->mutator->heap->space, target_of(tracer, key, weakness->repr))) {
        return;
    }
    *key = 0;
    if (value.count != 0) {
        *value.words = 0;
    }
    clearer->cleared_any = true;
    if (weakness->cleared != NULL) {
        weakness->cleared(tracer->holder, key);
    }
}

static void clear_weak(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness) {
    clear_ephemeron(tracer, slot, weakness, NEAP_NO_SLOTS);
}

bool weak_finish(struct marker *marker, neap_slots handed) {
    static const struct tracer_class clearing = {
        .slots = skip_slots, .weak = clear_weak, .ephemeron = clear_ephemeron};
    neap_heap *const heap = marker->tracer.mutator->heap;
    struct clearer clearer = {.tracer = {.class = &clearing, .mutator = marker->tracer.mutator}};
    catch_up_missed_waiters(marker, handed);
    struct finalizer *const queued = finalizers_queue_dead(heap);
    if (queued != NULL) {
        clearer.before_finalizers = true;
        trace_weak_holders(marker, handed, &clearer.tracer);
        clearer.before_finalizers = false;
        finalizers_trace(queued, &marker->tracer);
        marker_drain(marker);
        catch_up_missed_waiters(marker, handed);
    }
    trace_weak_holders(marker, handed, &clearer.tracer);

    return clearer.cleared_any || queued != NULL;
}

static void trace_weak_object(neap_object *object, neap_tracer *tracer) {
    static const neap_weakness weakness = {.repr = NEAP_REPR_REF};
    neap_trace_weak(tracer, object, &weakness);
}

static void trace_ephemeron_object(neap_object *object, neap_tracer *tracer) {
    static const neap_weakness weakness = {.repr = NEAP_REPR_REF, .after_finalizers = true};
    neap_word *const words = object;
    neap_trace_ephemeron(tracer, &words[0], &weakness, &words[1], NEAP_REPR_REF);
}

NEAP_DESCRIPTOR(weak_descriptor, neap_weak, "Weak", .flags = NEAP_LAYOUT_OPAQUE,
                .operations = {.trace = trace_weak_object});
NEAP_PAYLOAD(weak_type, neap_weak, weak_descriptor);
NEAP_DESCRIPTOR(ephemeron_descriptor, neap_ephemeron, "Ephemeron", .flags = NEAP_LAYOUT_OPAQUE,
                .operations = {.trace = trace_ephemeron_object});
NEAP_PAYLOAD(ephemeron_type, neap_ephemeron, ephemeron_descriptor);

neap_weak *neap_weak_new(neap_mutator *mutator, neap_object *target) {
    NEAP_ROOTS(mutator, &target);
    return NEAP_NEW(mutator, weak_type, (neap_weak){target});
}

neap_ephemeron *neap_ephemeron_new(neap_mutator *mutator, neap_object *key, neap_object *value) {
    NEAP_ROOTS(mutator, &key, &value);
    return NEAP_NEW(mutator, ephemeron_type, (neap_ephemeron){key, value});
}
