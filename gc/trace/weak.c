/* Weak slots and ephemerons in a full collection.
 *
 * The marker only flags the units that hold weak slots, and their objects are traced again to clear
 * them: a heap that is full of weakly held objects has no memory for a list. An ephemeron's value
 * waits in a table under its key, which makes chains of them linear. If that table cannot grow, the
 * flagged units are traced until nothing changes. That is quadratic in a long chain, so after a few
 * passes the table is let past the limit for the rest of the collection. If the system refuses it
 * too, the values that cannot wait are kept until the next collection. */
#include "gc/trace/clear.h"
#include "gc/trace/mark.h"

enum {
    PASSES_WITHIN_LIMIT = 16
};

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
    note_weak(marker, reported_target(tracer->mutator->heap, slot, weakness->repr));
}

static struct map *keys_like(const struct marker *marker, uintptr_t key) {
    return &marker->keys[(bits_mix(key) >> 56) % KEY_TABLES];
}

/* Also makes room for a waiter. */
static struct map_entry *add_key(struct marker *marker, uintptr_t key) {
    neap_heap *const heap = marker->tracer.mutator->heap;
    if (marker->keys == NULL) {
        marker->keys = table_new(heap, KEY_TABLES * sizeof *marker->keys);
    }
    return marker->keys != NULL && VECTOR_RESERVE(heap, marker->waiters)
               ? map_insert(heap, keys_like(marker, key), key)
               : NULL;
}

void weak_visit_ephemeron(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                          neap_slots value) {
    struct marker *const marker = (struct marker *)tracer;
    const uintptr_t key_target = reported_target(tracer->mutator->heap, key, weakness->repr);
    const uintptr_t value_target = reported_target(tracer->mutator->heap, value.words, value.repr);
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
    if (marker->crew != NULL) {
        STORE(marker->leader->met_waiters, true);
        if (!(neap_object_header(tracer->holder) & HEADER_GREY)) {
            marker_rescan(marker, tracer->holder);
        }
        return;
    }
    struct map_entry *const entry =
        marker->defers_waiters || marker->missed_waiters || marker->keeps_values
            ? NULL
            : add_key(marker, key_target);
    if (entry == NULL && marker->keeps_values) {
        marker_push(marker, value_target);
        return;
    }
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
    for (size_t next = map_find(keys_like(marker, (uintptr_t)key), (uintptr_t)key)->value;
         next != 0; next = marker->waiters.items[next - 1].next) {
        marker_push(marker, marker->waiters.items[next - 1].value);
    }
}

static void trace_weak_holders(const struct marker *marker, neap_slots handed, neap_tracer *tracer,
                               bool stable_too) {
    if (stable_too) {
        trace_marked_units(tracer, UNIT_HOLDS_WEAK);
    }
    if (marker->young_hold_weak) {
        trace_marked_young(tracer);
    }
    if (marker->roots_hold_weak) {
        roots_trace_all(tracer->mutator, handed, tracer);
    }
}

static void catch_up_missed_waiters(struct marker *marker, neap_slots handed) {
    struct footprint *const footprint = &marker->tracer.mutator->heap->footprint;
    uint64_t marked = UINT64_MAX;
    for (int pass = 0; marker->missed_waiters && marked != marker->tally.objects; pass++) {
        marked = marker->tally.objects;
        marker->missed_waiters = false;
        footprint->forces_tables = pass == PASSES_WITHIN_LIMIT;
        marker->keeps_values = pass > PASSES_WITHIN_LIMIT;
        trace_weak_holders(marker, handed, &marker->tracer, true);
        marker_drain(marker);
    }
    footprint->forces_tables = false;
}

bool weak_finish(struct marker *marker, neap_slots handed, bool leaves_stable) {
    struct roots *const roots = &marker->tracer.mutator->heap->roots;
    struct clearer clearer = clearer_for(marker->tracer.mutator);
    catch_up_missed_waiters(marker, handed);
    finalizers_condemn(marker->tracer.mutator->heap);
    const bool resurrects = roots->condemned != NULL;
    if (resurrects) {
        clearer.before_finalizers = true;
        trace_weak_holders(marker, handed, &clearer.tracer, !leaves_stable);
        clearer.before_finalizers = false;
        marker->given_flags = leaves_stable ? HEADER_RESURRECTED : 0;
        const size_t reachable = marker->tally.words;
        finalizers_trace(roots->condemned, &marker->tracer);
        marker_drain(marker);
        catch_up_missed_waiters(marker, handed);
        marker->resurrected_words = marker->tally.words - reachable;
    }
    trace_weak_holders(marker, handed, &clearer.tracer, !leaves_stable);
    if (!leaves_stable) {
        finalizers_queue_condemned(roots);
    }
    return clearer.cleared_any || resurrects;
}
