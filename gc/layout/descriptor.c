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
    const uint32_t stride = descriptor->tail_stride;
    size_t fields_end = 0;
    for (const neap_field *each = descriptor->fields; each != NULL && each->name != NULL; each++) {
        fields_end = size_max(fields_end, each->offset + 8 * (size_t)field_width(each));
    }
    return first_fault((struct rule[]){
        {descriptor->tail_offset > descriptor->size, "starts past the end of the struct"},
        {descriptor->tail_offset < fields_end, "starts before the last field ends"},
        {stride % 8 != 0 && (traced || stride > 4 || stride == 3),
         "has elements that are neither whole words nor scalars of 1, 2 or 4 bytes"},
        {traced && descriptor->tail_offset != round_up(descriptor->size, 8),
         "holds references, but does not start where the struct's last word ends"},
        {traced && descriptor->tail_fields == NULL &&
             stride != 8 * neap_repr_stride(descriptor->tail_repr),
         "has elements that are not the size of their representation"},
        {true, NULL},
    });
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
static const char *builtin_fault(const struct layout_table *table,
                                 const neap_descriptor *descriptor) {
    if ((unsigned)descriptor->builtin >= NEAP_BUILTIN_COUNT) {
        return "is unknown";
    }
    const neap_layout *const builtin = layout_at(table, descriptor->builtin);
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

static bool check_descriptor(const struct draft *draft, const neap_descriptor *descriptor) {
    if (descriptor->builtin != NEAP_BUILTIN_FREE) {
        const char *const fault = builtin_fault(draft->registrar.table, descriptor);
        return fault == NULL ||
               layout_refuse(draft, NULL, "stands for a built-in layout that %s", fault);
    }
    if (descriptor->align > 16) {
        return layout_refuse(draft, NULL, "needs an alignment of %u, and 16 is the most",
                             descriptor->align);
    }
    const char *const fault = tail_fault(descriptor);
    return fault == NULL || layout_refuse(draft, NULL, "has a tail that %s", fault);
}

static const neap_layout *register_descriptor(struct registrar registrar,
                                              const neap_descriptor *descriptor) {
    neap_layout_spec spec =
        neap_layout_object(descriptor->name != NULL ? descriptor->name : "", NEAP_SHAPE_RECORD);
    if (!check_descriptor(&(struct draft){.registrar = registrar, .spec = &spec}, descriptor)) {
        return NULL;
    }
    if (descriptor->builtin != NEAP_BUILTIN_FREE) {
        return layout_at(registrar.table, descriptor->builtin);
    }
    spec.flags = descriptor->flags | (descriptor->align == 16 ? NEAP_LAYOUT_ALIGN16 : 0);
    spec.word_count = (uint32_t)neap_run_words(1, descriptor->size);
    spec.fields = descriptor->fields;
    spec.field_count = count_fields(descriptor->fields);
    spec.operations = descriptor->operations;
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
    struct layout_table *const table = registrar.table;
    struct map_entry *const entry =
        map_insert(&table->memory->tables, &table->by_descriptor, (uintptr_t)descriptor);
    if (entry == NULL) {
        layout_lacks_memory(registrar);
        return NULL;
    }
    if (entry->value == 0) {
        entry->value = (uintptr_t)register_descriptor(registrar, descriptor);
    }
    return (const neap_layout *)entry->value;
}
