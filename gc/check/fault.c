/* Names objects and slots. Only a fault comes here, so every search may be linear. */
#include "gc/check/fault.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool fault_set(struct fault *fault, enum fault_kind kind, const char *format, ...) {
    if (fault->kind == FAULT_NONE) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(fault->message, sizeof fault->message, format, arguments);
        va_end(arguments);
        fault->kind = kind;
    }
    return false;
}

__attribute__((format(printf, 1, 2))) static struct phrase say(const char *format, ...) {
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

const struct fiber *as_fiber(const struct mutator *m, const neap_object *object) {
    const uint32_t id = header_layout_id(m->local.first_fiber_header);
    return object != NULL && neap_object_layout_id(object) == id ? object : NULL;
}

struct phrase name_object(const neap_heap *heap, const neap_object *object) {
    return say("'%.80s' at %p", object_layout(&heap->layouts, object)->public.spec.name, object);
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

const neap_frame *frame_holding(const struct mutator *m, const struct fiber *fiber,
                                const neap_word *slot) {
    const size_t index = ((uintptr_t)slot - (uintptr_t)fiber->public.stack) / sizeof *slot;
    const neap_frame *frame = fiber == m->local.fiber ? m->public.frame : fiber->public.frame;
    for (; frame > fiber->public.frames; frame--) {
        if (slot == &frame->client ||
            (index < fiber->stack_words && frame_has_locals(frame) && index >= frame->bp)) {
            return frame;
        }
    }
    return NULL;
}

struct phrase name_local(const struct fiber *fiber, const neap_frame *frame, const neap_word *slot,
                         const char *function) {
    const ptrdiff_t depth = frame - fiber->public.frames;
    return slot == &frame->client ? say("the client word of '%.140s' (frame %td)", function, depth)
                                  : say("local %td of '%.140s' (frame %td)",
                                        slot - fiber->public.stack - frame->bp, function, depth);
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
        if (slots_hold(neap_slots_of(chunk->words, POOL_CHUNK_WORDS, NEAP_REPR_REF), slot)) {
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

struct phrase name_slot(struct mutator *m, const struct edge *edge, neap_slots handed) {
    if (edge->holder == NULL) {
        return name_root(m, edge->slot, handed);
    }
    const neap_heap *const heap = m->heap;
    const size_t index = ((uintptr_t)edge->slot - (uintptr_t)edge->holder) / sizeof(neap_word);
    if (index < object_words(&heap->layouts, neap_object_header(edge->holder)) - 1) {
        return say("%s of %s",
                   name_word(&object_layout(&heap->layouts, edge->holder)->public, index).text,
                   name_object(heap, edge->holder).text);
    }
    const struct fiber *const fiber = as_fiber(m, edge->holder);
    if (fiber == NULL) {
        return say("a slot that the trace function of %s reports",
                   name_object(heap, edge->holder).text);
    }
    const neap_frame *const frame = frame_holding(m, fiber, edge->slot);
    return frame != NULL ? name_local(fiber, frame, edge->slot, function_of(frame)->spec.name)
                         : say("a slot that a frame's tracer reports");
}

void fault_missing_barrier(struct fault *fault, struct mutator *m, const struct edge *edge,
                           bool is_object) {
    const neap_object *const target = (const neap_object *)edge->target;
    fault->holder = edge->holder;
    fault->target = edge->target;
    fault_set(fault, FAULT_MISSING_BARRIER, "%s was set to %s without the write barrier%s",
              name_slot(m, edge, NEAP_NO_SLOTS).text,
              is_object ? name_object(m->heap, target).text
                        : say("%p, where no object is any more,", target).text,
              edge->repr == NEAP_REPR_PAIRED ? ", or before its tag was written" : "");
}
