/* Each owning frame above the floor has two levels: what a return would vacate, and the part of
 * that which a back-edge would. Levels nest, so an edge is safe at all of them if it is safe at the
 * innermost one that holds its target. */
#include "gc/check/verify.h"

/* What one boundary would vacate, and from where it would read the logs. */
struct level {
    struct marks marks;
    const neap_frame *frame;
};

struct escapes {
    const struct mutator *m;
    VECTOR(struct level) levels; /* innermost first */
    struct map newest;           /* from each entry of the log to its last index, plus one */
    struct map newest_weak;      /* the same for the slots in the weak log */
};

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

static bool entry_is_sound(const struct verifier *verifier, uint64_t entry) {
    const neap_heap *const heap = verifier->m->heap;
    const neap_word *const address = entry_address(entry);
    if (entry_kind(entry) == ENTRY_STACK) {
        const uint32_t id = stack_entry_fiber(entry);
        return id < heap->spaces.fibers.items.count && id_item(&heap->spaces.fibers, id) != NULL;
    }
    if (!address_is_in_heap(&heap->memory.map, address)) {
        return true;
    }
    return entry_kind(entry) == ENTRY_WHOLE
               ? census_object(verifier, (uintptr_t)(address + 1)) != CENSUS_NOWHERE
               : census_index(verifier, (uintptr_t)address) != CENSUS_NOWHERE;
}

/* Returns false without the memory. */
static bool remember(struct map *map, uint64_t key, size_t index) {
    struct map_entry *const entry = key != 0 ? map_insert(UNCHARGED, map, key) : NULL;
    if (entry != NULL) {
        entry->value = index + 1;
    }
    return key == 0 || entry != NULL;
}

static bool index_logs(struct verifier *verifier, struct escapes *escapes) {
    const struct young *const young = &escapes->m->local.young;
    bool fits = true;
    for (uint32_t at = 0; fits && at < young->log.count; at++) {
        const uint64_t entry = young->log.entries[at];
        if (!verifier->m->heap->logs_are_stale && !entry_is_sound(verifier, entry)) {
            verifier->fault.target = (uintptr_t)entry_address(entry);
            return corrupt(verifier,
                           "the log holds a store to %p, which is in no object: it went through "
                           "a stale pointer",
                           (void *)entry_address(entry));
        }
        fits = remember(&escapes->newest, entry, at);
    }
    for (size_t at = 0; fits && at < young->weak.count; at++) {
        fits = remember(&escapes->newest_weak, (uintptr_t)young->weak.items[at].slot, at);
    }
    return fits || verifier_lacks_memory(verifier);
}

/* Adds the levels of an owning frame below `*above`, which the lower of them then becomes. Returns
 * what is wrong with the frame, or null. `part` is null if it has none. */
static const char *add_levels(struct verifier *verifier, struct escapes *escapes,
                              const neap_frame *frame, const struct part *part,
                              struct marks *above) {
    const struct mutator *const m = escapes->m;
    const size_t arena =
        (size_t)(frame->arena_mark - m->local.young.regions[REGION_ARENA].span.base);
    const uint32_t end = above->log;
    if ((part != NULL) != ((frame->state & FRAME_HAS_PART) != 0)) {
        return "disagrees with the list of parts";
    }
    for (int i = 0; i < (part != NULL ? 2 : 1); i++) {
        struct marks marks = part == NULL ? *above : i == 0 ? part->current : part->base;
        marks.region[REGION_ARENA] = (uint32_t)size_min(arena, UINT32_MAX);
        if (!marks_are_ordered(&marks, above) ||
            !marks_are_ordered(&m->local.young.floor, &marks)) {
            return "has marks that are out of order";
        }
        if (!VECTOR_PUSH(UNCHARGED, escapes->levels, (struct level){marks, frame})) {
            verifier_lacks_memory(verifier);
        }
        *above = marks;
    }
    return part == NULL || (summarises(m, &part->fresh, part->current.log, end) &&
                            summarises(m, &part->sealed, part->base.log, part->current.log))
               ? NULL
               : "has a summary that misses an entry of its log";
}

static bool bad_frame(struct verifier *verifier, const struct mutator *m, const neap_frame *frame,
                      const char *what) {
    return corrupt(verifier, "frame %u, of '%.80s', %s", frame_depth(&m->local, frame),
                   function_of(frame)->spec.name, what);
}

static bool find_levels(struct verifier *verifier, struct escapes *escapes) {
    const struct mutator *const m = escapes->m;
    struct marks above = young_tops(&m->local.young);
    size_t parts = m->local.young.parts.count;
    for (neap_frame *frame = m->public.frame;; frame--) {
        if (frame_lane(frame) < m->local.fiber->public.frames) {
            return bad_frame(verifier, m, frame, "has a lane below the base frame");
        }
        frame = frame_lane(frame);
        const struct part *const list = m->local.young.parts.items;
        const bool has_part = parts != 0 && list[parts - 1].depth == frame_depth(&m->local, frame);
        const size_t inner_levels = escapes->levels.count;
        const char *const wrong =
            add_levels(verifier, escapes, frame, has_part ? &list[--parts] : NULL, &above);
        if (wrong != NULL) {
            return bad_frame(verifier, m, frame, wrong);
        }
        if (frame->state & FRAME_ON_FLOOR) {
            escapes->levels.count =
                m->local.young.floor_is_owed ? inner_levels : escapes->levels.count;
            return parts == 0 || bad_frame(verifier, m, frame, "is on the floor, with parts below");
        }
        if (frame == m->local.fiber->public.frames) {
            return bad_frame(verifier, m, frame, "is not on the floor");
        }
    }
}

bool escapes_survey(struct verifier *verifier) {
    const neap_heap *const heap = verifier->m->heap;
    struct escapes *escapes = table_new(UNCHARGED, heap->spaces.local_count * sizeof *escapes);
    if (escapes == NULL) {
        return verifier_lacks_memory(verifier);
    }
    verifier->escapes = escapes;
    EACH_MUTATOR(each, heap) {
        escapes->m = each;
        if (young_is_active(&each->local.young) && index_logs(verifier, escapes) &&
            heap->options.step == NEAP_STEP_FRAMES) {
            find_levels(verifier, escapes);
        }
        if (verifier->fault.kind != FAULT_NONE) {
            return false;
        }
        escapes++;
    }
    return true;
}

void escapes_free(struct verifier *verifier) {
    for (size_t i = 0; verifier->escapes != NULL && i < verifier->m->heap->spaces.local_count;
         i++) {
        VECTOR_FREE(UNCHARGED, verifier->escapes[i].levels);
        map_free(UNCHARGED, &verifier->escapes[i].newest);
        map_free(UNCHARGED, &verifier->escapes[i].newest_weak);
    }
    os_reallocate(verifier->escapes, 0);
}

static const struct escapes *owner_of(const struct verifier *verifier, uintptr_t reference) {
    const struct escapes *owner = verifier->escapes;
    const struct local *const local =
        young_owner(&owner->m->heap->spaces, header_of((neap_object *)reference));
    while (&owner->m->local != local) {
        owner++;
    }
    return owner;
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
static bool is_logged_anywhere(const struct verifier *verifier, const struct edge *edge) {
    bool is_found = false;
    for (size_t i = 0; !is_found && i < verifier->m->heap->spaces.local_count; i++) {
        is_found = slot_is_logged(&verifier->escapes[i], edge, &(struct marks){0});
    }
    return is_found;
}

bool escapes_cover(const struct verifier *verifier, const struct edge *edge) {
    const struct escapes *const owner = owner_of(verifier, edge->target);
    const struct mutator *const m = owner->m;
    const struct young *const young = &m->local.young;
    const struct fiber *const fiber = edge_stack(m, edge);
    const size_t index = fiber != NULL ? word_index(fiber->public.stack, edge->slot) : 0;
    /* Frozen, left behind for its pin, or in a slot that a frame's tracer keeps elsewhere. */
    const struct map_entry *const pin = map_find(&young->pins, edge->target);
    if (!young_is_active(young) || (pin != NULL && pin->value & PIN_LEFT_BEHIND) ||
        (fiber != NULL && index >= fiber->stack_words)) {
        return true;
    }
    const struct level *const level = level_of(owner, edge->target);
    if (level == NULL) {
        const bool scanned = fiber != NULL ? stack_word_ran(fiber, index)
                                           : reference_is_young(map_of(m), (uintptr_t)edge->holder);
        return scanned || m->heap->logs_are_stale || is_logged_anywhere(verifier, edge);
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

bool escapes_cover_root(const struct verifier *verifier, const struct edge *edge) {
    const struct escapes *const owner = owner_of(verifier, edge->target);
    const struct level *const level = level_of(owner, edge->target);
    return level == NULL || level->frame != verifier->m->public.frame ||
           slot_is_logged(owner, edge, &level->marks);
}

bool escapes_is_owned(const struct verifier *verifier, const struct edge *edge) {
    return level_of(owner_of(verifier, edge->target), edge->target) != NULL;
}

bool escapes_is_private(const struct verifier *verifier, const struct edge *edge) {
    const struct escapes *const owner = owner_of(verifier, edge->target);
    return owner->m != verifier->user && level_of(owner, edge->target) != NULL;
}
