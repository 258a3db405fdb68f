/* Each owning frame above the floor has two levels: what a return would vacate, and the part of
 * that which a back-edge would. Levels nest, so an edge is safe at all of them if it is safe at the
 * innermost one that holds its target. */
#include "gc/check/escapes.h"

static bool no_memory(struct fault *fault) {
    return fault_set(fault, FAULT_NO_MEMORY, "out of memory for the verifier");
}

static bool bad_frame(struct fault *fault, const struct mutator *m, const neap_frame *frame,
                      const char *what) {
    return fault_set(fault, FAULT_CORRUPT_HEAP, "frame %u, of '%.80s', %s", frame_depth(m, frame),
                     function_of(frame)->spec.name, what);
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
        if (m->young.log.entries[at] != ENTRY_NONE) {
            log_note(m, &exact, m->young.log.entries[at]);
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
        return id < heap->fibers.items.count && id_item(&heap->fibers, id) != NULL;
    }
    if (!space_holds(&heap->space, address)) {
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
        return no_memory(fault);
    }
    entry->value = index + 1;
    return true;
}

static bool index_logs(struct escapes *escapes, const struct census *census, struct fault *fault) {
    const struct young *const young = &escapes->m->young;
    bool sound = true;
    for (uint32_t at = 0; sound && at < young->log.count; at++) {
        const uint64_t entry = young->log.entries[at];
        if (!entry_is_sound(census, entry)) {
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
    const size_t mark = (size_t)(frame->arena_mark - m->young.regions[REGION_ARENA].span.base);
    marks.region[REGION_ARENA] = (uint32_t)size_min(mark, UINT32_MAX);
    if (!marks_are_ordered(&marks, above) || !marks_are_ordered(&m->young.floor, &marks)) {
        return bad_frame(fault, m, frame, "has marks that are out of order");
    }
    *above = marks;
    return VECTOR_PUSH(UNCHARGED, escapes->levels, (struct level){marks, frame}) ||
           no_memory(fault);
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
    struct marks above = young_tops(&m->young);
    size_t parts = m->young.parts.count;
    for (neap_frame *frame = m->public.frame;; frame--) {
        if (frame_lane(frame) < m->fiber->public.frames) {
            return bad_frame(fault, m, frame, "has a lane below the base frame");
        }
        frame = frame_lane(frame);
        const struct part *const part = parts != 0 ? &m->young.parts.items[parts - 1] : NULL;
        const bool has_part = part != NULL && part->depth == frame_depth(m, frame);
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
        if (frame == m->fiber->public.frames) {
            return bad_frame(fault, m, frame, "is not on the floor");
        }
    }
}

bool escapes_survey(struct escapes *escapes, const struct census *census, struct fault *fault) {
    struct mutator *const m = census->m;
    *escapes = (struct escapes){.m = m};
    return !m->young.active ||
           (index_logs(escapes, census, fault) &&
            (m->heap->options.step != NEAP_STEP_FRAMES || find_levels(escapes, fault)));
}

void escapes_free(struct escapes *escapes) {
    VECTOR_FREE(UNCHARGED, escapes->levels);
    map_free(UNCHARGED, &escapes->newest);
    map_free(UNCHARGED, &escapes->newest_weak);
}

/* The innermost level that holds an object, or null if it is below the floor. */
static const struct level *level_of(const struct escapes *escapes, uintptr_t reference) {
    const neap_word *const header = header_of((const neap_object *)reference);
    size_t low = 0;
    size_t high = escapes->levels.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (young_is_above(&escapes->m->young, header, &escapes->levels.items[middle].marks)) {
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

static bool slot_is_logged(const struct escapes *escapes, const struct edge *edge,
                           const struct marks *from) {
    return is_logged(&escapes->newest, slot_entry(edge->slot, edge->repr), from->log) ||
           (edge->holder != NULL &&
            is_logged(&escapes->newest, whole_entry(edge->holder), from->log)) ||
           (edge->weak && is_logged(&escapes->newest_weak, (uintptr_t)edge->slot, from->weak));
}

static bool stack_is_covered(const struct escapes *escapes, const struct fiber *fiber,
                             const struct edge *edge, const struct level *level) {
    const size_t index = ((uintptr_t)edge->slot - (uintptr_t)fiber->public.stack) / 8;
    if (index >= fiber->stack_words) {
        return true; /* a frame's tracer may report slots that lie elsewhere */
    }
    const bool scanned =
        level != NULL ? fiber == escapes->m->fiber && index >= frame_base(level->frame)
                      : fiber->ran && index >= frame_base(&fiber->public.frames[fiber->watermark]);
    return scanned ||
           is_logged(&escapes->newest, stack_entry(fiber->id, (uint32_t)index, edge->repr),
                     level != NULL ? level->marks.log : 0);
}

bool escapes_cover(const struct escapes *escapes, const struct edge *edge) {
    const struct young *const young = &escapes->m->young;
    if (!young->active ||
        !young_is_above(young, header_of((const neap_object *)edge->target), &young->emptied)) {
        return true; /* frozen, or left behind by a collection for its pin */
    }
    const struct level *const level = level_of(escapes, edge->target);
    const struct fiber *const fiber = as_fiber(escapes->m, edge->holder);
    if (fiber != NULL && edge->slot != (const neap_word *)&fiber->public.owner) {
        return stack_is_covered(escapes, fiber, edge, level);
    }
    static const struct marks everything;
    const struct marks *const vacated = level != NULL ? &level->marks : &everything;
    return (edge->holder != NULL && young_is_above(young, header_of(edge->holder), vacated)) ||
           slot_is_logged(escapes, edge, vacated);
}

bool escapes_cover_root(const struct escapes *escapes, const struct edge *edge) {
    const struct level *const level = level_of(escapes, edge->target);
    return level == NULL || level->frame != escapes->m->public.frame ||
           slot_is_logged(escapes, edge, &level->marks);
}
