/* The walks over all the roots, and the table of pins. */
#include "gc/trace/roots.h"

bool roots_can_be_found(const struct roots *roots, neap_error *error) {
    for (size_t i = 0; i < roots->callbacks.count; i++) {
        const struct root_callback *const callback = &roots->callbacks.items[i];
        if (callback->is_traceable != NULL && !callback->is_traceable(callback->context, error)) {
            return false;
        }
    }
    return true;
}

static void trace_scope(const neap_scope *scope, neap_tracer *tracer) {
    for (uint32_t i = 0; i < scope->count; i++) {
        neap_trace_slots(tracer, neap_slots_of(scope_addresses(scope)[i], 1, scope->repr));
    }
}

void roots_trace_frame(struct local *local, neap_tracer *tracer) {
    for (const neap_scope *scope = local->public.scopes;
         scope != NULL && scope->frame == local->public.frame; scope = scope->outer) {
        trace_scope(scope, tracer);
    }
    local->fiber->public.frame = local->public.frame;
    fiber_trace(local->fiber, fiber_depth(local->fiber), fiber_depth(local->fiber) + 1, tracer);
}

/* Nothing is written to these, since they do not move. */
static void trace_fixed(neap_tracer *tracer, uintptr_t object) {
    neap_word slot = object;
    tracer->class->slots(tracer, neap_slots_of(&slot, 1, NEAP_REPR_REF));
}

static void trace_scopes(const struct local *local, neap_tracer *tracer) {
    neap_trace_slots(tracer, local->handed);
    if (local->coroutine != NULL) {
        trace_fixed(tracer, (uintptr_t)local->coroutine);
        trace_object(tracer, local->coroutine);
    }
    for (const neap_scope *scope = local->public.scopes; scope != NULL; scope = scope->outer) {
        trace_scope(scope, tracer);
    }
}

static void trace_callbacks(struct roots *roots, neap_tracer *tracer) {
    for (size_t i = 0; i < roots->callbacks.count; i++) {
        tracer_count(tracer, 0);
        roots->running = &roots->callbacks.items[i];
        roots->running->trace(tracer, roots->running->context);
    }
    roots->running = NULL;
}

void roots_trace_unlogged(struct roots *roots, neap_tracer *tracer) {
    EACH_AWAKE(each, roots->spaces) {
        trace_scopes(each, tracer);
    }
    trace_callbacks(roots, tracer);
}

static neap_slots chunk_slots(struct pool_chunk *chunk) {
    return neap_slots_of(chunk->words, (uint32_t)chunk->count, NEAP_REPR_FOREIGN);
}

void roots_trace_outside(const struct roots *roots, neap_tracer *tracer) {
    MAP_EACH(global, &roots->globals) {
        neap_trace_slots(tracer, global_slots(global));
    }
    for (struct pool_chunk *chunk = roots->handles.chunks; chunk != NULL; chunk = chunk->next) {
        neap_trace_slots(tracer, chunk_slots(chunk));
    }
}

struct relay {
    neap_tracer tracer;
    neap_tracer *onward;
};

static void relay_slots(neap_tracer *tracer, neap_slots slots) {
    neap_trace_slots(((struct relay *)tracer)->onward, slots);
}

/* Its weak slots count as strong, since nothing may be written to it. */
static void trace_pending(const struct pending_value *value, neap_tracer *onward) {
    static const struct tracer_class relaying = {.slots = relay_slots};
    struct relay relay = {tracer_for(local_of(onward->mutator), &relaying), onward};
    neap_tracer *const tracer = &relay.tracer;
    neap_word *const words = (neap_word *)value->words;
    if (value->boxed != NULL) {
        neap_trace_value(tracer, value->boxed, words);
    } else if (value->layout != NULL) {
        trace_words(tracer, value->layout, words, value->bytes / 8);
    }
    for (const neap_field *field = value->layout == NULL ? value->descriptor->fields : NULL;
         field != NULL && field->name != NULL; field++) {
        field->layout != NULL
            ? neap_trace_value(tracer, field->layout, words + field->offset / 8)
            : neap_trace_slots(tracer, neap_slots_of(words + field->offset / 8, 1, field->repr));
    }
    if (value->stand_in != NULL) {
        (value->layout != NULL ? value->layout->spec.operations : value->descriptor->operations)
            .trace(value->stand_in + 1, tracer);
    }
}

static void trace_local(struct local *local, neap_tracer *tracer) {
    if (local->pending != NULL) {
        trace_pending(local->pending, tracer);
    }
    MAP_EACH(pin, &local->young.pins) {
        if (pin->value != PIN_LEFT_BEHIND) {
            trace_fixed(tracer, pin->key);
        }
    }
    if (!tracer->class->moves) {
        MAP_EACH(entry, &local->young.hashes) {
            trace_fixed(tracer, (uintptr_t)stable_copy_in(entry));
        }
    }
    local->fiber->public.frame = local->public.frame;
    trace_object(tracer, &local->first_fiber);
    if (local->fiber != &local->first_fiber) {
        trace_fixed(tracer, (uintptr_t)local->fiber);
    }
}

void roots_trace_unwatched(struct roots *roots, neap_tracer *tracer) {
    EACH_LOCAL(each, roots->spaces) {
        trace_scopes(each, tracer);
    }
    trace_callbacks(roots, tracer);
    MAP_EACH(object, &roots->statics) {
        trace_object(tracer, (neap_object *)object->key);
    }
    EACH_LOCAL(each, roots->spaces) {
        trace_local(each, tracer);
    }
}

void roots_trace_all(struct roots *roots, neap_tracer *tracer) {
    roots_trace_outside(roots, tracer);
    MAP_EACH(pin, &roots->pins) {
        trace_fixed(tracer, pin->key);
    }
    finalizers_trace(roots->condemned.first, tracer);
    finalizers_trace(roots->queued.first, tracer);
    roots_trace_unwatched(roots, tracer);
}

void roots_start_walk(struct roots *roots) {
    roots->walk = (struct roots_walk){.chunk = roots->handles.chunks};
}

/* Reports the next piece of a run of slots, and returns whether that was the last. */
static bool walk_slots(struct roots_walk *walk, neap_slots slots, neap_tracer *tracer) {
    const size_t first = size_min(walk->word, slots.count);
    const size_t count = size_min(slots.count - first, SLICE_WORDS);
    neap_trace_slots(tracer, neap_slots_of(slots.words + first * neap_repr_stride(slots.repr),
                                           (uint32_t)count, slots.repr));
    walk->word = first + count < slots.count ? first + count : 0;
    return walk->word == 0;
}

static bool walk_one(struct roots *roots, neap_tracer *tracer) {
    struct roots_walk *const walk = &roots->walk;
    const struct map_entry *entry = NULL;
    if (walk->chunk != NULL) {
        if (walk_slots(walk, chunk_slots(walk->chunk), tracer)) {
            walk->chunk = walk->chunk->next;
        }
    } else if ((entry = map_walk_entry(&roots->globals, &walk->globals)) != NULL) {
        walk->word = entry->key == walk->global ? walk->word : 0;
        walk->global = entry->key;
        if (entry->key == 0 || walk_slots(walk, global_slots(entry), tracer)) {
            map_walk_on(&walk->globals);
        }
    } else if ((entry = map_walk_entry(&roots->pins, &walk->pins)) != NULL) {
        trace_fixed(tracer, entry->key);
        map_walk_on(&walk->pins);
    } else {
        struct finalizer *const next =
            walk->finalizer != NULL ? walk->finalizer->next : roots->queued.first;
        if (next == NULL) {
            return false;
        }
        trace_fixed(tracer, (uintptr_t)next->object);
        walk->finalizer = next;
    }
    return true;
}

bool roots_walk_on(struct roots *roots, neap_tracer *tracer) {
    const uint64_t end = tracer->reported + SLICE_WORDS;
    size_t count = 0;
    while (count < SLICE_WORDS && tracer->reported < end && walk_one(roots, tracer)) {
        count++;
    }
    roots->walk.is_over |= count < SLICE_WORDS && tracer->reported < end;
    return count != 0;
}

struct map *pins_of(struct roots *roots, const neap_object *object) {
    return reference_is_young(spaces_map(roots->spaces), (uintptr_t)object)
               ? &young_owner(roots->spaces, header_of(object))->young.pins
               : &roots->pins;
}

void pin_forget(struct roots *roots, struct map_entry *pin) {
    neap_object *const object = (neap_object *)pin->key;
    if (reference_is_young(spaces_map(roots->spaces), pin->key)) {
        __atomic_fetch_and(header_of(object), ~(uint64_t)HEADER_PINNED, __ATOMIC_RELAXED);
    }
    map_remove(spaces_tables(roots->spaces), pins_of(roots, object), pin);
}

size_t pins_forget_released(struct roots *roots, struct local *local) {
    struct map *const pins = &local->young.pins;
    const size_t count = pins->count;
    /* A removal moves other entries into its place, and may shrink the table. */
    for (size_t at = 0, capacity = pins->capacity; at < capacity;) {
        if (pins->entries[at].value != PIN_LEFT_BEHIND) {
            at++;
            continue;
        }
        pin_forget(roots, &pins->entries[at]);
        if (pins->capacity != capacity) {
            capacity = pins->capacity;
            at = 0;
        }
    }
    local->young.left_only_pins &= count == pins->count;
    return count - pins->count;
}

bool roots_shrink(struct roots *roots, size_t cells) {
    struct allocator *const tables = spaces_tables(roots->spaces);
    VECTOR_SHRINK(tables, roots->droppable);
    VECTOR_SHRINK(tables, roots->callbacks);
    EACH_AWAKE(each, roots->spaces) {
        VECTOR_SHRINK(tables, each->young.parts);
    }
    return pool_shrink(tables, &roots->handles, sizeof(neap_handle), cells) &&
           pool_shrink(tables, &roots->finalizers, sizeof(struct finalizer), cells);
}

void roots_free(struct roots *roots) {
    struct allocator *const tables = spaces_tables(roots->spaces);
    for (size_t i = roots->droppable.count; i-- > 0;) {
        neap_object *const object = roots->droppable.items[i];
        if (object != NULL) {
            drop_object(roots, object);
        }
    }
    VECTOR_FREE(tables, roots->droppable);
    for (size_t i = 0; i < roots->callbacks.count; i++) {
        os_reallocate(roots->callbacks.items[i].name, 0);
    }
    VECTOR_FREE(tables, roots->callbacks);
    map_free(tables, &roots->callback_places);
    MAP_EACH(name, &roots->names) {
        os_reallocate((char *)name->value, 0);
    }
    map_free(UNCHARGED, &roots->names);
    map_free(tables, &roots->globals);
    map_free(tables, &roots->statics);
    map_free(tables, &roots->pins);
    pool_free(tables, &roots->handles);
    pool_free(tables, &roots->finalizers);
}
