/* The shadow of a header is its object's number, and that of a slot is its target's. Their low bits
 * tell them apart. */
#include "gc/check/shadow.h"

#include "gc/check/history.h"

#include <dlfcn.h>

enum {
    CHUNK_WORDS = 512,
    STABLE_OBJECTS = OWNED_REGIONS,
    HOLDS_NOTHING = 0,
    IS_HEADER = 1,
    IS_SLOT = 2,
    IS_DEAD_HEADER = IS_HEADER | IS_SLOT,
    SERIAL_STEP = 4,
    HOLDS_NO_OBJECT = SERIAL_STEP, /* a stale or interior pointer: the verifier's to report */
};

static uint32_t *shadow_of(struct shadow *shadow, const void *address) {
    const size_t word = (uintptr_t)address / sizeof(neap_word);
    const uint64_t key = word / CHUNK_WORDS + 1;
    struct map_entry *const cached = &shadow->cache[key % SHADOW_CACHED_CHUNKS];
    if (cached->key != key) {
        struct map_entry *const entry = map_insert(UNCHARGED, &shadow->chunks, key);
        if (entry != NULL && entry->value == 0) {
            entry->value = (uintptr_t)table_new(UNCHARGED, CHUNK_WORDS * sizeof(uint32_t));
        }
        if (entry == NULL || entry->value == 0) {
            shadow->is_on = false;
            return &shadow->spare;
        }
        *cached = *entry;
    }
    return (uint32_t *)cached->value + word % CHUNK_WORDS;
}

static uint32_t *number_of(struct shadow *shadow, const neap_object *object) {
    return shadow_of(shadow, header_of(object));
}

static bool is_alive(uint32_t number) {
    return number % SERIAL_STEP == IS_HEADER;
}

static uint32_t as_slot(uint32_t number) {
    return number - number % SERIAL_STEP + IS_SLOT;
}

void shadow_stored(struct shadow *shadow, neap_slots slots) {
    for (size_t i = 0; shadow->is_on && neap_repr_may_be_ref(slots.repr) && i < slots.count; i++) {
        const neap_word *const slot = slots.words + i * neap_repr_stride(slots.repr);
        const uintptr_t target = slot_target(&shadow->m->heap->layouts, slot, slots.repr);
        const bool is_in_heap = leads_into_heap(shadow->m, target);
        const uint32_t number = is_in_heap ? *number_of(shadow, (neap_object *)target) : 0;
        *shadow_of(shadow, slot) = !is_in_heap        ? HOLDS_NOTHING
                                   : is_alive(number) ? as_slot(number)
                                                      : HOLDS_NO_OBJECT;
    }
}

static void record_slots(neap_tracer *tracer, neap_slots slots) {
    shadow_stored((struct shadow *)tracer, slots);
}

static bool compare_edge(struct walker *walker, const struct edge *edge) {
    struct shadow *const shadow = (struct shadow *)walker;
    if (!leads_into_heap(shadow->m, edge->target)) {
        return true;
    }
    const uint32_t number = *number_of(shadow, (neap_object *)edge->target);
    const uint32_t expected = *shadow_of(shadow, edge->slot);
    return !shadow->is_on || expected == HOLDS_NO_OBJECT ||
           (number & IS_HEADER && as_slot(number) == expected) ||
           fault_missing_barrier(shadow->fault, shadow->m, edge, is_alive(number));
}

/* A holder may be dead or among moving objects, so its trace function must read no other. */
static const struct tracer_class recording = {.slots = record_slots, .moves = true};
static const struct tracer_class comparing = {.slots = walk_strong, .moves = true};

/* A frame writes its own locals freely. */
static neap_tracer *start_tracer(struct shadow *shadow, const struct tracer_class *class) {
    shadow->walker = (struct walker){tracer_for(&shadow->m->local, class), compare_edge,
                                     .work = shadow->walker.work};
    shadow->walker.tracer.skips_stacks = true;
    return &shadow->walker.tracer;
}

static void follow(struct shadow *shadow, neap_object *object) {
    const enum region_kind kind = region_of(&shadow->m->local.young, header_of(object));
    shadow->is_on &= VECTOR_PUSH(UNCHARGED, shadow->objects[kind], object);
}

void shadow_allocated(struct shadow *shadow, neap_object *object) {
    if (shadow->is_on) {
        shadow->serial += SERIAL_STEP;
        *number_of(shadow, object) = shadow->serial + IS_HEADER;
        follow(shadow, object);
        shadow_stored_whole(shadow, object);
    }
}

void shadow_stored_whole(struct shadow *shadow, const neap_object *holder) {
    const size_t count = shadow->open.count;
    if (shadow->is_on && (count == 0 || shadow->open.items[count - 1] != holder)) {
        shadow->is_on = VECTOR_PUSH(UNCHARGED, shadow->open, holder);
    }
}

void shadow_seal(struct shadow *shadow) {
    neap_tracer *const tracer = start_tracer(shadow, &recording);
    while (shadow->is_on && shadow->open.count != 0) {
        trace_object(tracer, (neap_object *)shadow->open.items[--shadow->open.count]);
    }
}

void shadow_open_coroutines(struct shadow *shadow) {
    const struct local *const local = &shadow->m->local;
    for (size_t i = 0; i < local->coroutines.count; i++) {
        shadow_stored_whole(shadow, local->coroutines.items[i]);
    }
    if (local->coroutine != NULL) {
        shadow_stored_whole(shadow, local->coroutine);
    }
}

void shadow_compare(struct shadow *shadow) {
    const struct roots *const roots = &shadow->m->heap->roots;
    shadow_open_coroutines(shadow);
    shadow_seal(shadow);
    if (!shadow->is_on) {
        return;
    }
    neap_tracer *const tracer = start_tracer(shadow, &comparing);
    roots_trace_outside(roots, tracer);
    MAP_EACH(object, &roots->statics) {
        trace_object(tracer, (neap_object *)object->key);
    }
    for (int kind = 0; kind <= STABLE_OBJECTS; kind++) {
        for (size_t at = 0; at < shadow->objects[kind].count; at++) {
            trace_object(tracer, shadow->objects[kind].items[at]);
        }
        shadow->walker.work += shadow->objects[kind].count;
    }
}

/* Copies the shadows of an object that now has the layout and the length of `copy`. */
static void carry(struct shadow *shadow, const neap_object *from, const neap_object *to,
                  const neap_object *copy) {
    const neap_layout *const layout = layout_of(shadow->m, copy);
    const size_t words = neap_layout_may_hold_refs(layout)
                             ? neap_layout_payload_words(layout, neap_object_len(copy))
                             : 0;
    for (size_t i = 0; i <= words; i++) {
        const uint32_t word = *shadow_of(shadow, header_of(from) + i);
        *shadow_of(shadow, header_of(to) + i) = word;
    }
}

enum vacating_pass {
    PASS_COPY,    /* the slots of the dead may lead to a survivor's old place or to its copy */
    PASS_COMPARE, /* before a copy slides down over a dead object's shadows */
    PASS_SETTLE,
};

/* Returns where the object is to be followed from now on, or null. */
static neap_object *vacate(struct shadow *shadow, const struct vacated *vacated,
                           neap_object *object, enum vacating_pass pass) {
    const uint64_t header = neap_object_header(object);
    if (!(header & HEADER_FORWARDED)) {
        if (pass == PASS_COMPARE && !(header & HEADER_PINNED)) {
            trace_object(&shadow->walker.tracer, object);
            *number_of(shadow, object) |= IS_DEAD_HEADER;
        }
        return header & HEADER_PINNED ? object : NULL;
    }
    const neap_object *const copy = (neap_object *)(header - HEADER_FORWARDED);
    neap_object *const place = final_header(shadow->m, vacated, header_of(copy)) + 1;
    if (pass == PASS_COPY) {
        carry(shadow, object, copy, copy);
        *number_of(shadow, object) |= IS_DEAD_HEADER;
    } else if (pass == PASS_SETTLE && place != copy) {
        carry(shadow, copy, place, copy);
    }
    return place;
}

void shadow_vacating(struct shadow *shadow, const struct vacated *vacated) {
    const struct young *const young = &shadow->m->local.young;
    start_tracer(shadow, &comparing);
    size_t first[OWNED_REGIONS];
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        first[kind] = shadow->objects[kind].count;
        while (first[kind] != 0 &&
               young_is_above(young, header_of(shadow->objects[kind].items[first[kind] - 1]),
                              &vacated->from)) {
            first[kind]--;
        }
    }
    for (enum vacating_pass pass = PASS_COPY; pass <= PASS_SETTLE; pass++) {
        /* Copies go to their own region or a later one, and must not be seen twice. */
        for (int kind = OWNED_REGIONS; shadow->is_on && kind-- > 0;) {
            const size_t end = shadow->objects[kind].count;
            shadow->objects[kind].count = pass == PASS_SETTLE ? first[kind] : end;
            for (size_t at = first[kind]; at < end; at++) {
                neap_object *const place =
                    vacate(shadow, vacated, shadow->objects[kind].items[at], pass);
                if (pass == PASS_SETTLE && place != NULL) {
                    follow(shadow, place);
                }
            }
        }
    }
}

void shadow_dropping(struct shadow *shadow) {
    neap_tracer *const tracer = start_tracer(shadow, &comparing);
    for (int kind = 0; shadow->is_on && kind <= STABLE_OBJECTS; kind++) {
        size_t kept = 0;
        for (size_t at = 0; at < shadow->objects[kind].count; at++) {
            neap_object *const object = shadow->objects[kind].items[at];
            if (!stable_found_dead(stable_of(shadow->m), (uintptr_t)object)) {
                shadow->objects[kind].items[kept++] = object;
                continue;
            }
            trace_object(tracer, object);
            *number_of(shadow, object) |= IS_DEAD_HEADER;
        }
        shadow->objects[kind].count = kept;
    }
}

void shadow_ending(struct shadow *shadow, bool may_read) {
    if (!may_read) {
        for (int kind = 0; kind <= STABLE_OBJECTS; kind++) {
            shadow->unseen += shadow->objects[kind].count;
        }
        return;
    }
    const struct roots *const roots = &shadow->m->heap->roots;
    neap_tracer *const tracer = start_tracer(shadow, &comparing);
    /* What is open cannot be sealed, since that calls every trace function, and is correct whatever
     * it holds. */
    shadow_open_coroutines(shadow);
    struct map open = {0};
    for (size_t at = 0; shadow->is_on && at < shadow->open.count; at++) {
        shadow->is_on = map_insert(UNCHARGED, &open, (uintptr_t)shadow->open.items[at]) != NULL;
    }
    roots_trace_outside(&(struct roots){.handles = roots->handles}, tracer);
    MAP_EACH(global, &roots->globals) {
        Dl_info module; /* in whose static storage it lies */
        if (dladdr((const void *)global->key, &module) != 0) {
            neap_trace_slots(tracer, global_slots(global));
        } else {
            shadow->unseen++;
        }
    }
    shadow->unseen += roots->statics.count;
    for (int kind = 0; kind <= STABLE_OBJECTS; kind++) {
        for (size_t at = 0; at < shadow->objects[kind].count; at++) {
            neap_object *const object = shadow->objects[kind].items[at];
            if (map_find(&open, (uintptr_t)object) != NULL) {
                continue;
            }
            const neap_layout *const layout = layout_of(shadow->m, object);
            if (operations_drop(&layout->spec.operations) ||
                !(object_plan(tracer->layouts, object)->traits & PLAN_TRACE)) {
                trace_object(tracer, object);
                continue;
            }
            tracer->holder = object;
            trace_words(tracer, layout, object,
                        neap_layout_payload_words(layout, neap_object_len(object)));
            shadow->unseen++;
        }
    }
    map_free(UNCHARGED, &open);
}

void shadow_free(struct shadow *shadow) {
    MAP_EACH(chunk, &shadow->chunks) {
        table_free(UNCHARGED, (void *)chunk->value, CHUNK_WORDS * sizeof(uint32_t));
    }
    map_free(UNCHARGED, &shadow->chunks);
    for (int kind = 0; kind <= STABLE_OBJECTS; kind++) {
        VECTOR_FREE(UNCHARGED, shadow->objects[kind]);
    }
    VECTOR_FREE(UNCHARGED, shadow->open);
}
