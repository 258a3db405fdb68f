/* Turns layouts and clients' reports into runs of slots for a tracer's class. */
#include "gc/layout/tracer.h"

void neap_trace_slots(neap_tracer *tracer, neap_slots slots) {
    if (neap_repr_may_be_ref(slots.repr)) {
        tracer->class->slots(tracer, slots);
    }
}

void neap_trace_weak(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness) {
    if (tracer->class->weak != NULL) {
        tracer->class->weak(tracer, slot, weakness);
    } else {
        neap_trace_slots(tracer, neap_slots_of(slot, 1, weakness->repr));
    }
}

void neap_trace_ephemeron(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                          neap_word *value, neap_repr value_repr) {
    if (tracer->class->ephemeron != NULL) {
        tracer->class->ephemeron(tracer, key, weakness, neap_slots_of(value, 1, value_repr));
    } else {
        neap_trace_slots(tracer, neap_slots_of(key, 1, weakness->repr));
        neap_trace_slots(tracer, neap_slots_of(value, 1, value_repr));
    }
}

neap_range neap_trace_range(neap_tracer *tracer, size_t count) {
    return tracer->class->range != NULL ? tracer->class->range(tracer, count)
                                        : (neap_range){0, count};
}

bool neap_tracer_is_moving(const neap_tracer *tracer) {
    return tracer->class->moves;
}

neap_mutator *neap_tracer_mutator(const neap_tracer *tracer) {
    return tracer->mutator;
}

/* Reports the part of a map that lies within `count` words. */
static void trace_map(neap_tracer *tracer, const struct ref_map *map, neap_word *words,
                      size_t count) {
    for (uint32_t i = 0; i < map->run_count && map->runs[i].offset < count; i++) {
        const struct run run = map->runs[i];
        const size_t fitting = (count - run.offset) / neap_repr_stride(run.repr);
        tracer->class->slots(
            tracer,
            neap_slots_of(words + run.offset, (uint32_t)size_min(run.count, fitting), run.repr));
    }
}

/* Reports `count` words of elements, as one run if they are all alike. */
static void trace_repeats(neap_tracer *tracer, const struct ref_map *map, neap_word *words,
                          size_t count) {
    if (map->run_count == 0) {
        return;
    }
    const struct run first = map->runs[0];
    const size_t stride = neap_repr_stride(first.repr);
    if (first.count * stride == map->words) {
        tracer->class->slots(tracer, neap_slots_of(words, (uint32_t)(count / stride), first.repr));
        return;
    }
    for (size_t at = 0; at < count; at += map->words) {
        trace_map(tracer, map, words + at, count - at);
    }
}

void trace_words(neap_tracer *tracer, const neap_layout *layout, neap_word *words, size_t count) {
    const struct layout *const maps = layout_inner(layout);
    trace_map(tracer, &maps->fixed, words, count);
    if (count > layout->fixed_words) {
        trace_repeats(tracer, &maps->element, words + layout->fixed_words,
                      count - layout->fixed_words);
    }
}

void neap_trace_value(neap_tracer *tracer, const neap_layout *layout, neap_word *words) {
    if (!layout_is_inline(layout)) {
        neap_trace_ref(tracer, words);
        return;
    }
    trace_words(tracer, layout, words, layout->width);
    if (layout->spec.operations.trace != NULL) {
        /* Only the holder's own table can be taken in slices. */
        const struct tracer_class *const class = tracer->class;
        struct tracer_class unsliced = *class;
        unsliced.range = NULL;
        tracer->class = &unsliced;
        layout->spec.operations.trace(words, tracer);
        tracer->class = class;
    }
}

void trace_elements(neap_tracer *tracer, neap_object *object, size_t first, size_t end) {
    const struct layout *const layout = object_layout(tracer->layouts, object);
    const size_t stride = layout->element.words;
    trace_repeats(tracer, &layout->element,
                  (neap_word *)object + layout->fixed.words + first * stride,
                  (end - first) * stride);
}

void trace_beyond_plan(neap_tracer *tracer, neap_object *object, const struct plan *plan) {
    const struct layout *const layout = object_layout(tracer->layouts, object);
    neap_word *const words = object;
    if (plan->traits & PLAN_WIDE_FIXED) {
        trace_map(tracer, &layout->fixed, words, layout->fixed.words);
    }
    if (plan->traits & PLAN_BOX) {
        const neap_layout *const boxed = layout_at(tracer->layouts, (uint32_t)words[0]);
        if (boxed != NULL && boxed->width <= neap_object_len(object)) {
            neap_trace_value(tracer, boxed, words + 1);
        }
    }
    if (layout->public.spec.operations.trace != NULL) {
        layout->public.spec.operations.trace(object, tracer);
    }
}

void trace_object(neap_tracer *tracer, neap_object *object) {
    const struct layout_table *const table = tracer->layouts;
    const struct plan *const plan = &table->plans[neap_object_layout_id(object)];
    tracer->holder = object;
    if (plan->span != 0) {
        trace_map(tracer, &object_layout(table, object)->fixed, object, plan->words - 1);
    }
    if (plan->traits & PLAN_ELEMENTS) {
        trace_elements(tracer, object, 0, neap_object_len(object));
    }
    trace_beyond_plan(tracer, object, plan);
    tracer->holder = NULL;
}
