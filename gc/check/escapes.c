/* Each owning frame above the floor has two levels: what a return would vacate, and the part of
 * that which a back-edge would. Levels nest, so an edge is safe at all of them if it is safe at the
 * innermost one that holds its target. */
#include "gc/check/escapes.h"

static bool bad_frame(struct fault *fault, const struct mutator *m, const neap_frame *frame,
                      const char *what) {
    return fault_set(fault, FAULT_CORRUPT_HEAP, "frame %u, of '%.80s', %s",
                     frame_depth(&m->local, frame), function_of(frame)->spec.name, what);
}

static bool marks_are_ordered(const struct marks *lower, const struct marks *upper) {
    bool ordered = lower->log <= upper->log && lower->weak <= upper->weak;
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        ordered &= lower->region[kind] <= upper->region[kind];
    }
    return ordered;
}

static bool summarises(const struct mutator *m, const struct summary *summary, uint32_t first,
                       uint32_t end) {
    struct summary exact = CLEAN_SUMMARY;
    for (uint32_t at = first; at < end; at++) {
        if (m->local.young.log.entries[at] != ENTRY_NONE) {
            log_note(&m->local, &exact, m->local.young.log.entries[at]);
        }
    }
    bool covers = summary->outside >= exact.outside && summary->lowest_stack <= exact.lowest_stack;
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        covers &= summary->lowest[kind] <= exact.lowest[kind];
    }
    return covers;
}

static bool entry_is_sound(const struct census *census, uint64_t entry) {
    const neap_heap *const heap = census->m->heap;
    const neap_word *const address = entry_address(entry);
    if (entry_kind(entry) == ENTRY_STACK) {
        const uint32_t id = stack_entry_fiber(entry);
        return id < heap->spaces.fibers.items.count && id_item(&heap->spaces.fibers, id) != NULL;
    }
    if (!address_is_in_heap(&heap->memory.map, address)) {
        return true;
    }
    return entry_kind(entry) == ENTRY_WHOLE
               ? census_object(census, (uintptr_t)(address + 1)) != CENSUS_NOWHERE
               : census_index(census, (uintptr_t)address) != CENSUS_NOWHERE;
}

static bool remember(struct map *map, uint64_t key, size_t index, struct fault *fault) {
    if (key == 0) {
        return true;
    }
    struct map_entry *const entry = map_insert(UNCHARGED, map, key);
    if (entry == NULL) {
        return fault_no_memory(fault);
    }
    entry->value = index + 1;
    return true;
}

static bool index_logs(struct escapes *escapes, const struct census *census, struct fault *fault) {
    const struct young *const young = &escapes->m->local.young;
    bool sound = true;
    for (uint32_t at = 0; sound && at < young->log.count; at++) {
        const uint64_t entry = young->log.entries[at];
        if (!census->m->heap->logs_are_stale && !entry_is_sound(census, entry)) {
            fault->target = (uintptr_t)entry_address(entry);
            return fault_set(fault, FAULT_CORRUPT_HEAP,
                             "the log holds a store to %p, which is in no object: it went through "
                             "a stale pointer",
                             (void *)entry_address(entry));
        }
        sound = remember(&escapes->newest, entry, at, fault);
    }
    for (size_t at = 0; sound && at < young->weak.count; at++) {
        sound = remember(&escapes->newest_weak, (uintptr_t)young->weak.items[at].slot, at, fault);
    }
    return sound;
}

/* Adds a level below `*above`, which it then becomes. */
static bool add_level(struct escapes *escapes, const neap_frame *frame, struct marks marks,
                      struct marks *above, struct fault *fault) {
    const struct mutator *const m = escapes->m;
    const size_t mark =
        (size_t)(frame->arena_mark - m->local.young.regions[REGION_ARENA].span.base);
    marks.region[REGION_ARENA] = (uint32_t)size_min(mark, UINT32_MAX);
    if (!marks_are_ordered(&marks, above) || !marks_are_ordered(&m->local.young.floor, &marks)) {
        return bad_frame(fault, m, frame, "has marks that are out of order");
    }
    *above = marks;
    return VECTOR_PUSH(UNCHARGED, escapes->levels, (struct level){marks, frame}) ||
           fault_no_memory(fault);
}

static bool add_part(struct escapes *escapes, const neap_frame *frame, const struct part *part,
                     struct marks *above, struct fault *fault) {
    const uint32_t end = above->log;
    return add_level(escapes, frame, part->current, above, fault) &&
           add_level(escapes, frame, part->base, above, fault) &&
           ((summarises(escapes->m, &part->fresh, part->current.log, end) &&
             summarises(escapes->m, &part->sealed, part->base.log, part->current.log)) ||
            bad_frame(fault, escapes->m, frame, "has a summary that misses an entry of its log"));
}

static bool find_levels(struct escapes *escapes, struct fault *fault) {
    const struct mutator *const m = escapes->m;
    struct marks above = young_tops(&m->local.young);
    size_t parts = m->local.young.parts.count;
    for (neap_frame *frame = m->public.frame;; frame--) {
        if (frame_lane(frame) < m->local.fiber->public.frames) {
            return bad_frame(fault, m, frame, "has a lane below the base frame");
        }
        frame = frame_lane(frame);
        const struct part *const part = parts != 0 ? &m->local.young.parts.items[parts - 1] : NULL;
        const bool has_part = part != NULL && part->depth == frame_depth(&m->local, frame);
        if (has_part != ((frame->state & FRAME_HAS_PART) != 0)) {
            return bad_frame(fault, m, frame, "disagrees with the list of parts");
        }
        parts -= has_part;
        if (!(has_part ? add_part(escapes, frame, part, &above, fault)
                       : add_level(escapes, frame, above, &above, fault))) {
            return false;
        }
        if (frame->state & FRAME_ON_FLOOR) {
            return parts == 0 || bad_frame(fault, m, frame, "is on the floor, with parts below");
        }
        if (frame == m->local.fiber->public.frames) {
            return bad_frame(fault, m, frame, "is not on the floor");
        }
    }
}

bool escapes_survey(struct escapes *escapes, const struct census *census, struct fault *fault) {
    EACH_MUTATOR(each, census->m->heap) {
        escapes->m = each;
        if (young_is_active(&each->local.young) &&
            !(index_logs(escapes, census, fault) &&
              (each->heap->options.step != NEAP_STEP_FRAMES || find_levels(escapes, fault)))) {
            return false;
        }
        if (next_mutator(each) != NULL) {
            escapes = escapes->next = table_new(UNCHARGED, sizeof *escapes);
            if (escapes == NULL) {
                return fault_no_memory(fault);
            }
        }
    }
    return true;
}

void escapes_free(struct escapes *escapes) {
    for (struct escapes *each = escapes, *next = NULL; each != NULL; each = next) {
        next = each->next;
        VECTOR_FREE(UNCHARGED, each->levels);
        map_free(UNCHARGED, &each->newest);
        map_free(UNCHARGED, &each->newest_weak);
        table_free(UNCHARGED, each != escapes ? each : NULL, sizeof *each);
    }
}

static const struct escapes *owner_of(const struct escapes *escapes, uintptr_t reference) {
    while (escapes->next != NULL &&
           reference > (uintptr_t)escapes->next->m->local.young.regions[0].span.base) {
        escapes = escapes->next;
    }
    return escapes;
}

/* The innermost level that holds an object, or null if it is below the floor. */
static const struct level *level_of(const struct escapes *escapes, uintptr_t reference) {
    const neap_word *const header = header_of((const neap_object *)reference);
    size_t low = 0;
    size_t high = escapes->levels.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (young_is_above(&escapes->m->local.young, header,
                           &escapes->levels.items[middle].marks)) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low < escapes->levels.count ? &escapes->levels.items[low] : NULL;
}

static bool is_logged(const struct map *map, uint64_t key, uint32_t from) {
    const struct map_entry *const entry = map_find(map, key);
    return entry != NULL && entry->value > from;
}

/* An entry serves if it reads the same reference there, whichever representation it names. */
static bool slot_is_logged(const struct escapes *escapes, const struct edge *edge,
                           const struct marks *from) {
    const struct fiber *const fiber = edge_stack(escapes->m, edge);
    for (neap_repr repr = NEAP_REPR_FOREIGN; repr <= NEAP_REPR_PAIRED; repr++) {
        const uint64_t entry =
            fiber != NULL
                ? stack_entry(fiber->id, (uint32_t)(edge->slot - fiber->public.stack), repr)
                : slot_entry(edge->slot, repr);
        if (is_logged(&escapes->newest, entry, from->log) &&
            slot_target(&escapes->m->heap->layouts, edge->slot, repr) == edge->target) {
            return true;
        }
    }
    return (edge->holder != NULL && fiber == NULL &&
            is_logged(&escapes->newest, whole_entry(edge->holder), from->log)) ||
           (edge->strength == STRENGTH_WEAK &&
            is_logged(&escapes->newest_weak, (uintptr_t)edge->slot, from->weak));
}

/* A minor collection reads every mutator's log. */
static bool is_logged_anywhere(const struct escapes *escapes, const struct edge *edge) {
    static const struct marks everything;
    while (escapes != NULL && !slot_is_logged(escapes, edge, &everything)) {
        escapes = escapes->next;
    }
    return escapes != NULL;
}

bool escapes_cover(const struct escapes *escapes, const struct edge *edge) {
    const struct escapes *const owner = owner_of(escapes, edge->target);
    const struct mutator *const m = owner->m;
    const struct young *const young = &m->local.young;
    const struct fiber *const fiber = edge_stack(m, edge);
    const size_t index =
        fiber != NULL ? ((uintptr_t)edge->slot - (uintptr_t)fiber->public.stack) / 8 : 0;
    /* Frozen, left behind for its pin, or in a slot that a frame's tracer keeps elsewhere. */
    if (!young_is_active(young) ||
        !young_is_above(young, header_of((const neap_object *)edge->target), &young->emptied) ||
        (fiber != NULL && index >= fiber->stack_words)) {
        return true;
    }
    const struct level *const level = level_of(owner, edge->target);
    if (level == NULL) {
        const bool scanned = fiber != NULL ? stack_word_ran(fiber, index)
                                           : reference_is_young(map_of(m), (uintptr_t)edge->holder);
        return scanned || m->heap->logs_are_stale || is_logged_anywhere(escapes, edge);
    }
    const neap_word *const header = edge->holder != NULL ? header_of(edge->holder) : NULL;
    if (fiber != NULL ? fiber == m->local.fiber && index >= frame_base(level->frame)
                      : young_is_above(young, header, &level->marks)) {
        return true;
    }
    /* Where another thread could look, a store raises the floor as well as being logged. */
    const bool is_private = !heap_is_shared(m->heap) || fiber == m->local.fiber ||
                            young_is_above(young, header, &young->floor);
    return is_private && slot_is_logged(owner, edge, &level->marks);
}

bool escapes_cover_root(const struct escapes *escapes, const struct edge *edge,
                        const struct mutator *m) {
    const struct escapes *const owner = owner_of(escapes, edge->target);
    const struct level *const level = level_of(owner, edge->target);
    return level == NULL || level->frame != m->public.frame ||
           slot_is_logged(owner, edge, &level->marks);
}

bool escapes_is_private(const struct escapes *escapes, const struct edge *edge,
                        const struct mutator *user) {
    const struct escapes *const owner = owner_of(escapes, edge->target);
    return owner->m != user && level_of(owner, edge->target) != NULL;
}
