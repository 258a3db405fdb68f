/* Turns a static descriptor into a Record of the heap, once. */
#include "gc/layout/validate.h"

static uint32_t count_fields(const neap_field *fields) {
    uint32_t count = 0;
    while (fields != NULL && fields[count].name != NULL) {
        count++;
    }
    return count;
}

static const char *tail_fault(const neap_descriptor *descriptor) {
    const bool traced =
        descriptor->tail_fields != NULL || neap_repr_may_be_ref(descriptor->tail_repr);
    if (descriptor->tail_stride == 0) {
        return traced ? "has fields or references, but no tail_stride" : NULL;
    }
    if (descriptor->tail_offset > descriptor->size) {
        return "starts past the end of the struct";
    }
    for (const neap_field *each = descriptor->fields; each != NULL && each->name != NULL; each++) {
        if (each->offset + 8 * (size_t)field_width(each) > descriptor->tail_offset) {
            return "starts before the last field ends";
        }
    }
    if (descriptor->tail_stride % 8 != 0 &&
        (traced || descriptor->tail_stride > 4 || descriptor->tail_stride == 3)) {
        return "has elements that are neither whole words nor scalars of 1, 2 or 4 bytes";
    }
    if (traced && descriptor->tail_offset != round_up(descriptor->size, 8)) {
        return "holds references, but does not start where the struct's last word ends";
    }
    if (descriptor->tail_fields == NULL && traced &&
        descriptor->tail_stride != 8 * neap_repr_stride(descriptor->tail_repr)) {
        return "has elements that are not the size of their representation";
    }
    return NULL;
}

static const neap_layout *register_element(struct registrar registrar,
                                           const neap_descriptor *descriptor) {
    const neap_repr repr = descriptor->tail_repr;
    if (descriptor->tail_fields == NULL && descriptor->tail_stride == 8) {
        const neap_layout_spec word = neap_layout_word(descriptor->name, repr);
        return layouts_add(registrar, &word);
    }
    if (descriptor->tail_fields == NULL && repr == NEAP_REPR_PAIRED) {
        return layout_at(registrar.table, NEAP_BUILTIN_PAIRED);
    }
    neap_layout_spec element =
        neap_layout_inline(descriptor->name, NEAP_SHAPE_STRUCT, NULL, descriptor->tail_stride / 8);
    element.fields = descriptor->tail_fields;
    element.field_count = count_fields(descriptor->tail_fields);
    return layouts_add(registrar, &element);
}

/* The inline paths take an object's size from the descriptor, and all else from the layout. */
static const char *builtin_fault(const neap_descriptor *descriptor, const neap_layout *builtin) {
    if (builtin == NULL) {
        return "is unknown";
    }
    if (neap_run_words(1, descriptor->size) != builtin->fixed_words ||
        descriptor->tail_stride != builtin->stride_bytes) {
        return "has another size";
    }
    if (descriptor->flags != 0 || descriptor->align > 8 ||
        has_operations(&descriptor->operations)) {
        return "cannot take its flags, alignment or operations";
    }
    return NULL;
}

static const neap_layout *register_descriptor(struct registrar registrar,
                                              const neap_descriptor *descriptor) {
    const char *const name = descriptor->name != NULL ? descriptor->name : "";
    if (descriptor->builtin != NEAP_BUILTIN_FREE) {
        const neap_layout *const builtin = descriptor->builtin < NEAP_BUILTIN_COUNT
                                               ? layout_at(registrar.table, descriptor->builtin)
                                               : NULL;
        const char *const fault = builtin_fault(descriptor, builtin);
        if (fault != NULL) {
            layout_refuse(registrar, name, NULL, "stands for a built-in layout that %s", fault);
            return NULL;
        }
        return builtin;
    }
    if (descriptor->align > 16) {
        layout_refuse(registrar, name, NULL, "needs an alignment of %u, and 16 is the most",
                      descriptor->align);
        return NULL;
    }
    neap_layout_spec spec = neap_layout_object(name, NEAP_SHAPE_RECORD);
    spec.flags = descriptor->flags | (descriptor->align == 16 ? NEAP_LAYOUT_ALIGN16 : 0);
    spec.word_count = (uint32_t)neap_run_words(1, descriptor->size);
    spec.fields = descriptor->fields;
    spec.field_count = count_fields(descriptor->fields);
    spec.operations = descriptor->operations;
    const char *const fault = tail_fault(descriptor);
    if (fault != NULL) {
        layout_refuse(registrar, name, NULL, "has a tail that %s", fault);
        return NULL;
    }
    if (descriptor->tail_stride < 8) {
        spec.packed_bytes = descriptor->tail_stride;
    } else {
        spec.element = register_element(registrar, descriptor);
        if (spec.element == NULL) {
            return NULL;
        }
    }
    struct layout *const layout = (struct layout *)layouts_add(registrar, &spec);
    if (layout == NULL) {
        return NULL;
    }
    layout->public.descriptor = descriptor;
    if (descriptor->tail_stride != 0) {
        layout->tail_offset = descriptor->tail_offset;
    }
    return &layout->public;
}

const neap_layout *layouts_describe(struct registrar registrar, const neap_descriptor *descriptor) {
    struct allocator *const tables = &registrar.table->memory->tables;
    struct map *const known = &registrar.table->by_descriptor;
    struct map_entry *const entry = map_insert(tables, known, (uintptr_t)descriptor);
    if (entry == NULL) {
        layout_lacks_memory(registrar);
        return NULL;
    }
    if (entry->value == 0) {
        entry->value = (uintptr_t)register_descriptor(registrar, descriptor);
    }
    const neap_layout *const layout = (const neap_layout *)entry->value;
    if (layout == NULL) {
        map_remove(tables, known, entry);
    }
    return layout;
}
