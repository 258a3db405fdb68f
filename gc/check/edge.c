/* Only a report asks for a name, so every search may be linear. */
#include "gc/check/edge.h"

#include <string.h>

/* `edge` has the strength and the key. */
static inline void walk(neap_tracer *tracer, neap_slots slots, struct edge edge) {
    struct walker *const walker = (struct walker *)tracer;
    const size_t count = neap_repr_may_be_ref(slots.repr) ? slots.count : 0;
    edge.holder = tracer->holder;
    edge.repr = slots.repr;
    for (size_t i = 0; i < count && !walker->is_done; i++, walker->work++) {
        edge.slot = slots.words + i * neap_repr_stride(slots.repr);
        edge.target = slot_target(tracer->layouts, edge.slot, slots.repr);
        if (edge.target != 0 || walker->visits_empty) {
            walker->is_done = !walker->visit(walker, &edge);
        }
    }
}

void walk_strong(neap_tracer *tracer, neap_slots slots) {
    walk(tracer, slots, (struct edge){.strength = STRENGTH_STRONG});
}

static void walk_weak(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness) {
    walk(tracer, neap_slots_of(slot, 1, weakness->repr), (struct edge){.strength = STRENGTH_WEAK});
}

static void walk_ephemeron(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                           neap_slots value) {
    const uintptr_t target = reported_target(tracer, key, weakness->repr);
    walk(tracer, neap_slots_of(key, 1, weakness->repr), (struct edge){.strength = STRENGTH_KEY});
    walk(tracer, value, (struct edge){.strength = STRENGTH_VALUE, .key = target});
}

struct walker walker_for(struct mutator *m, bool (*visit)(struct walker *, const struct edge *)) {
    static const struct tracer_class walking = {
        .slots = walk_strong, .weak = walk_weak, .ephemeron = walk_ephemeron};
    return (struct walker){tracer_for(&m->local, &walking), .visit = visit};
}

const struct fiber *as_fiber(const struct mutator *m, const neap_object *object) {
    const uint32_t id = header_layout_id(m->local.first_fiber_header);
    return object != NULL && neap_object_layout_id(object) == id ? object : NULL;
}

struct phrase name_object(const struct mutator *m, const neap_object *object) {
    return say("'%.80s' at %p", layout_of(m, object)->spec.name, object);
}

struct phrase name_field(const neap_layout_spec *spec, size_t index) {
    struct phrase path = {""};
    for (uint32_t i = 0; i < spec->field_count;) {
        const neap_field *const field = &spec->fields[i++];
        const size_t width =
            field->layout != NULL ? field->layout->width : neap_repr_stride(field->repr);
        if (index - field->offset / 8 >= width) {
            continue;
        }
        path = say("%s%s%.40s", path.text, path.text[0] != '\0' ? "." : "", field->name);
        if (field->layout == NULL || neap_layout_is_one_address(field->layout)) {
            break;
        }
        index -= field->offset / 8;
        spec = &field->layout->spec;
        i = 0;
    }
    return path;
}

struct phrase name_word(const neap_layout *layout, size_t index) {
    const neap_layout *const element = layout->spec.element;
    if (index < layout->fixed_words || element == NULL || layout->stride_bytes == 0) {
        const struct phrase path = name_field(&layout->spec, index);
        return path.text[0] != '\0' ? say("field '%s'", path.text)
                                    : say("word %zu (byte offset %zu)", index, 8 * index);
    }
    const size_t stride = layout->stride_bytes / 8;
    const size_t number = (index - layout->fixed_words) / stride;
    const size_t within = (index - layout->fixed_words) % stride;
    if (within >= element->width) {
        return say("the value of entry %zu", number);
    }
    const struct phrase path =
        neap_layout_is_one_address(element) ? say("%s", "") : name_field(&element->spec, within);
    return path.text[0] != '\0' ? say("field '%s' of element %zu", path.text, number)
                                : say("element %zu", number);
}

neap_frame_place frame_place(const struct fiber *fiber, const neap_frame *frame) {
    const neap_function_spec *const spec = &function_of(frame)->spec;
    neap_frame_place place = {.name = spec->name};
    if (spec->describe != NULL) {
        const neap_word *const stack = fiber->public.stack;
        spec->describe(frame, stack != NULL ? stack + frame->bp : NULL, &place);
    }
    return place;
}

struct phrase name_place(const char *name, const char *source, uint32_t line) {
    if (source == NULL) {
        return line != 0 ? say("%.200s (line %u)", name, line) : say("%.200s", name);
    }
    return line != 0 ? say("%.200s (%.196s:%u)", name, source, line)
                     : say("%.200s (%.196s)", name, source);
}

static struct phrase name_function(const struct fiber *fiber, const neap_frame *frame,
                                   bool describes) {
    const neap_frame_place place = describes ? frame_place(fiber, frame) : (neap_frame_place){0};
    return place.name != NULL ? name_place(place.name, place.source, place.line)
                              : name_place(function_of(frame)->spec.name, NULL, 0);
}

static struct phrase name_local(const struct mutator *m, const struct fiber *fiber,
                                const neap_word *slot, bool describes) {
    const size_t index = word_index(fiber->public.stack, slot);
    const neap_frame *frame = fiber == m->local.fiber ? m->public.frame : fiber->public.frame;
    for (; frame > fiber->public.frames; frame--) {
        if (slot == &frame->client ||
            (index < fiber->stack_words && frame_has_locals(frame) && index >= frame->bp)) {
            return say("%s of '%.140s' (frame %td)",
                       slot == &frame->client ? "the client word"
                                              : say("local %zu", index - frame->bp).text,
                       name_function(fiber, frame, describes).text, frame - fiber->public.frames);
        }
    }
    return say("a slot that a frame's tracer reports");
}

/* The length of the first of some macro arguments. */
static size_t argument_length(const char *text) {
    size_t length = 0;
    for (int depth = 0; text[length] != '\0' && (text[length] != ',' || depth != 0); length++) {
        depth += (text[length] == '(') - (text[length] == ')');
    }
    return length;
}

static struct phrase name_variable(const neap_scope *scope, uint32_t index) {
    if (scope->kind != NEAP_SCOPE_WITH_SITE) {
        return say("variable %u of a root scope", index);
    }
    const char *const site = scope->addresses;
    const size_t place_length = strlen(site);
    const char *name = site + place_length + 1;
    for (; index != 0; index--) {
        name += argument_length(name);
        name += *name == ',';
    }
    name += strspn(name, " &");
    /* A macro may have stood for several arguments. */
    return say("variable '%.*s' of the root scope at %s", (int)size_min(argument_length(name), 40),
               *name != '\0' ? name : "?", site + size_less(place_length, 70));
}

static struct phrase name_fixed_root(const struct roots *roots, const char *kind,
                                     const void *first) {
    const char *const name = root_name(roots, first);
    return name != NULL ? say("the %s '%.120s'", kind, name) : say("the %s at %p", kind, first);
}

static struct phrase name_root(struct mutator *m, const neap_word *slot, neap_slots handed) {
    const struct roots *const roots = &m->heap->roots;
    if (slots_hold(handed, slot)) {
        return say("value %zu of those handed to the boundary",
                   (size_t)(slot - handed.words) / neap_repr_stride(handed.repr));
    }
    EACH_MUTATOR(each, m->heap) {
        for (const neap_scope *scope = each->public.scopes; scope != NULL; scope = scope->outer) {
            for (uint32_t i = 0; i < scope->count; i++) {
                if (scope_addresses(scope)[i] == slot) {
                    const struct phrase variable = name_variable(scope, i);
                    return heap_is_shared(m->heap)
                               ? say("%s of mutator '%s'", variable.text, each->name)
                               : variable;
                }
            }
        }
    }
    MAP_EACH(global, &roots->globals) {
        if (slots_hold(global_slots(global), slot)) {
            return say("word %td of %s", slot - global_slots(global).words,
                       name_fixed_root(roots, "global", (void *)global->key).text);
        }
    }
    for (struct pool_chunk *chunk = roots->handles.chunks; chunk != NULL; chunk = chunk->next) {
        if (slots_hold(neap_slots_of(chunk->words, (uint32_t)chunk->count, NEAP_REPR_REF), slot)) {
            return name_fixed_root(roots, "handle", slot);
        }
    }
    const struct pending_value *const pending = m->local.pending;
    if (pending != NULL && (uintptr_t)slot - (uintptr_t)pending->words < pending->bytes) {
        const neap_layout *const layout = pending->boxed != NULL ? pending->boxed : pending->layout;
        return layout != NULL
                   ? say("%s of the value for a new '%.80s'",
                         name_word(layout, (size_t)(slot - pending->words)).text, layout->spec.name)
                   : say("the value for a new '%.80s'", pending->descriptor->name);
    }
    const char *const callback = roots->running != NULL ? roots->running->name : NULL;
    return callback != NULL
               ? say("the root at %p of the callback '%.120s'", (const void *)slot, callback)
               : say("the root at %p (of a root callback, a pin or a finalizer)",
                     (const void *)slot);
}

struct phrase name_slot(struct mutator *m, const struct edge *edge, neap_slots handed,
                        bool describes) {
    if (edge->holder == NULL) {
        return name_root(m, edge->slot, handed);
    }
    const struct phrase holder = name_object(m, edge->holder);
    const struct fiber *const fiber = as_fiber(m, edge->holder);
    const size_t index = word_index(edge->holder, edge->slot);
    if (index < words_of(m, edge->holder) - 1) {
        return say("%s of %s", name_word(layout_of(m, edge->holder), index).text, holder.text);
    }
    return fiber != NULL ? name_local(m, fiber, edge->slot, describes)
                         : say("a slot that the trace function of %s reports", holder.text);
}
