/* Weak slots and ephemerons in a full collection.
 *
 * The marker only flags the pages that hold weak slots, and their objects are traced again to clear
 * them: a heap that is full of weakly held objects has no memory for a list. An ephemeron's value
 * waits in a table under its key, which makes chains of them linear. If that table cannot grow, the
 * flagged pages are traced until nothing changes. That is quadratic in a long chain, so after a few
 * passes the values that cannot wait are kept until the next collection. */
#include "gc/trace/mark.h"

enum {
    MOST_PASSES = 16,
    /* Rough costs, in the time that it takes to write a byte of fresh memory. */
    MARKING_COST = 40,
    SCANNING_COST = 80,
    ARRAY_WORD_COST = 12,
};

/* Returns whether the target is not known to be live, in which case the holder is flagged. */
static bool note_weak(struct marker *marker, uintptr_t target, const neap_weakness *weakness) {
    const uintptr_t holder = (uintptr_t)marker->tracer.holder;
    marker->tally.steps++;
    tracer_count(&marker->tracer, 1);
    if (reference_is_live(&marker->map, target)) {
        return false;
    }
    if (weakness->after_finalizers && !LOAD(marker->leader->met_late_slot)) {
        STORE(marker->leader->met_late_slot, true);
    }
    if (reference_offset(&marker->map, holder) < marker->map.object_bytes) {
        page_put(marker_pages(marker), PAGES_WEAK, reference_page(&marker->map, holder), true);
    } else {
        STORE(marker->leader->roots_hold_weak, true);
    }
    return true;
}

void weak_visit(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness) {
    note_weak((struct marker *)tracer, reported_target(tracer, slot, weakness->repr), weakness);
}

static struct map *keys_like(const struct marker *marker, uintptr_t key) {
    return &marker->keys[(bits_mix(key) >> 56) % KEY_TABLES];
}

static bool add_waiter(struct marker *marker, uintptr_t key, uintptr_t value) {
    struct allocator *const tables = spaces_tables(marker->roots->spaces);
    if (marker->keys == NULL) {
        marker->keys = table_new(tables, KEY_TABLES * sizeof *marker->keys);
    }
    struct map_entry *const entry = marker->keys != NULL && VECTOR_RESERVE(tables, marker->waiters)
                                        ? map_insert(tables, keys_like(marker, key), key)
                                        : NULL;
    if (entry == NULL) {
        return false;
    }
    marker->waiters.items[marker->waiters.count++] = (struct waiter){value, entry->value};
    entry->value = marker->waiters.count;
    *header_of((neap_object *)key) |= HEADER_KEY;
    cells_admit_references(&marker->roots->spaces->stable, reference_page(&marker->map, key));
    return true;
}

void weak_visit_ephemeron(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                          neap_slots value) {
    struct marker *const marker = (struct marker *)tracer;
    const uintptr_t key_target = reported_target(tracer, key, weakness->repr);
    const uintptr_t value_target = reported_target(tracer, value.words, value.repr);
    const bool waits = note_weak(marker, key_target, weakness);
    if (reference_is_live(&marker->map, value_target)) {
        return;
    }
    if (!waits || marker->waiting == WAITING_KEPT) {
        marker_push(marker, value_target);
    } else if (marker->mode == MARKER_SHARING) {
        STORE(marker->leader->helper_met_waiter, true);
        if (!(neap_object_header(tracer->holder) & HEADER_GREY)) {
            marker_rescan(marker, tracer->holder);
        }
    } else if (marker->waiting != WAITING_IN_TABLE ||
               !add_waiter(marker, key_target, value_target)) {
        marker->waiting = WAITING_MISSED;
    }
}

void weak_release_waiters(struct marker *marker, neap_object *key) {
    *header_of(key) &= ~(uint64_t)HEADER_KEY;
    for (size_t next = map_find(keys_like(marker, (uintptr_t)key), (uintptr_t)key)->value;
         next != 0; next = marker->waiters.items[next - 1].next) {
        marker_push(marker, marker->waiters.items[next - 1].value);
    }
}

/* Only a trace function reports weak slots. */
static void trace_weak_holders(const struct marker *marker, neap_tracer *tracer, bool stable_too) {
    size_t page = stable_too ? 0 : marker->map.stable_bytes / PAGE_BYTES;
    for (; (page = spaces_find_page(marker->roots->spaces, PAGES_WEAK, page)) != NO_PAGE; page++) {
        trace_marked_page(tracer, page, PLAN_TRACE);
    }
    if (marker->roots_hold_weak) {
        roots_trace_unwatched(marker->roots, tracer);
    }
}

static void catch_up_missed_waiters(struct marker *marker) {
    uint64_t marked = UINT64_MAX;
    for (int pass = 0; marker->waiting == WAITING_MISSED && marked != marker->tally.objects;
         pass++) {
        marked = marker->tally.objects;
        marker->waiting = pass >= MOST_PASSES ? WAITING_KEPT : WAITING_IN_TABLE;
        trace_weak_holders(marker, &marker->tracer, true);
        marker_drain(marker);
    }
}

static size_t work_of(const struct mark_tally *tally) {
    return MARKING_COST * tally->objects + SCANNING_COST * tally->scanned +
           ARRAY_WORD_COST * tally->slice_words;
}

struct marking mark_sum_up(struct marker *marker) {
    catch_up_missed_waiters(marker);
    const size_t reported = marker->tracer.reported + marker->helped.reported;
    return (struct marking){.work = work_of(&marker->tally) + work_of(&marker->helped) +
                                    ARRAY_WORD_COST * reported,
                            .reported_bytes = 8 * reported};
}

void mark_clear_weak(const struct marker *marker, struct marking *marking, bool before_finalizers,
                     bool leaves_stable) {
    struct clearer clearer = clearer_for(local_of(marker->tracer.mutator));
    clearer.before_finalizers = before_finalizers;
    trace_weak_holders(marker, &clearer.tracer, !leaves_stable);
    marking->found_dead |= clearer.cleared_any;
}

bool mark_resurrect(struct marker *marker, struct marking *marking, const struct finalizer **next,
                    size_t steps) {
    marker->mode = MARKER_RESURRECTING;
    for (size_t left = marker->top == marker->base ? steps : 0; *next != NULL && left != 0;
         left--) {
        marker_push(marker, (uintptr_t)(*next)->object);
        *next = (*next)->next;
    }
    if (!marker_advance(marker, steps) || *next != NULL) {
        return false;
    }
    catch_up_missed_waiters(marker);
    marking->resurrected_bytes = marker->resurrected_bytes;
    marking->found_dead = true;
    return true;
}

void mark_finish(struct marker *marker, struct marking *marking, bool leaves_stable) {
    finalizers_condemn(marker->roots, &marker->roots->attached, SIZE_MAX);
    const struct finalizer *next = marker->roots->condemned.first;
    if (next != NULL) {
        mark_clear_weak(marker, marking, true, leaves_stable);
        marker->saves_marks = leaves_stable;
        while (!mark_resurrect(marker, marking, &next, SIZE_MAX)) {
        }
    }
    mark_clear_weak(marker, marking, false, leaves_stable);
}
