/* Copies a valid specification into the table. */
#include "gc/layout/validate.h"

#include <string.h>

enum {
    OPENED_ROWS = 2048
};

/* Hands out the parts of a layout's one block. With no block yet, it only adds up their sizes. */
struct packer {
    char *block;
    size_t bytes;
};

static void *pack(struct packer *packer, const void *source, size_t bytes) {
    char *const place = packer->block != NULL ? packer->block + packer->bytes : NULL;
    packer->bytes += round_up(bytes, 8);
    return place != NULL && source != NULL ? memcpy(place, source, bytes) : place;
}

static const char *pack_name(struct packer *packer, const char *name) {
    return pack(packer, name, strlen(name) + 1);
}

static const neap_field *pack_fields(struct packer *packer, const neap_field *fields,
                                     uint32_t count) {
    neap_field *const copies = pack(packer, fields, count * sizeof *fields);
    for (uint32_t i = 0; i < count; i++) {
        const char *const name = pack_name(packer, fields[i].name);
        if (copies != NULL) {
            copies[i].name = name;
        }
    }
    return count != 0 ? copies : NULL;
}

static neap_layout_spec pack_spec(struct packer *packer, const neap_layout_spec *spec) {
    neap_layout_spec copy = *spec;
    copy.name = pack_name(packer, spec->name);
    copy.fields = pack_fields(packer, spec->fields, spec->field_count);
    neap_case *const cases = pack(packer, spec->cases, spec->case_count * sizeof *cases);
    for (uint32_t i = 0; i < spec->case_count; i++) {
        const char *const name = pack_name(packer, spec->cases[i].name);
        const neap_field *const fields =
            pack_fields(packer, spec->cases[i].fields, spec->cases[i].field_count);
        if (cases != NULL) {
            cases[i].name = name;
            cases[i].fields = fields;
        }
    }
    copy.cases = spec->case_count != 0 ? cases : NULL;
    return copy;
}

static uint32_t stride_bytes(const neap_layout_spec *spec) {
    switch (spec->shape) {
    case NEAP_SHAPE_STR:
    case NEAP_SHAPE_PACKED8:
        return 1;
    case NEAP_SHAPE_PACKED16:
        return 2;
    case NEAP_SHAPE_PACKED32:
        return 4;
    case NEAP_SHAPE_FREE:
    case NEAP_SHAPE_BOXED:
        return 8;
    default:
        return 8 * element_words(spec) + spec->packed_bytes;
    }
}

static void describe(neap_layout *layout, uint32_t id) {
    static const neap_repr one_address[] = {NEAP_REPR_REF};
    neap_layout_spec *const spec = &layout->spec;
    if (spec->operations.drop != NULL || spec->operations.owned_bytes != NULL) {
        spec->flags |= NEAP_LAYOUT_BORN_STABLE;
    }
    const bool never_inline =
        (spec->flags & (NEAP_LAYOUT_BORN_STABLE | NEAP_LAYOUT_ALIGN16)) != 0 ||
        spec->shape == NEAP_SHAPE_FREE;
    const bool in_heap = !layout_is_inline(layout);
    layout->id = id;
    layout->header = (uint64_t)id << NEAP_HEADER_LAYOUT_SHIFT;
    layout->fixed_words = spec->word_count;
    layout->stride_bytes = stride_bytes(spec);
    layout->inline_bytes = never_inline ? UINT32_MAX : NEAP_HEADER_BYTES + 8 * spec->word_count;
    layout->width = in_heap ? 1 : spec->word_count;
    layout->words = in_heap ? one_address : spec->words;
}

static bool is_bare(const neap_layout *layout) {
    if (layout->spec.shape == NEAP_SHAPE_WORD) {
        return !has_operations(&layout->spec.operations) && !neap_layout_is_opaque(layout);
    }
    return !layout_is_inline(layout) || layout->id == NEAP_BUILTIN_PAIRED;
}

static bool open_row(const struct layout_table *table) {
    return table->count % OPENED_ROWS != 0 ||
           (os_open((char *)(table->plans + table->count), OPENED_ROWS * sizeof *table->plans) &&
            os_open((char *)(table->layouts + table->count),
                    OPENED_ROWS * sizeof *table->layouts)) ||
           memory_deny(table->memory, DENIED_BY_SYSTEM);
}

const neap_layout *layouts_add(struct registrar registrar, const neap_layout_spec *spec) {
    struct layout_table *const table = registrar.table;
    struct outline outline = {0};
    if (validate_shape(registrar, spec, &outline) != NEAP_OK) {
        return NULL;
    }
    const uint32_t fixed_words = outline.fixed_words;
    if (table->count == table->capacity) {
        layout_refuse(registrar, spec->name, NULL,
                      "is one more than the %u that this heap can have", table->capacity);
        return NULL;
    }
    const size_t plan_at = sizeof(struct layout) + round_up(fixed_words * sizeof(neap_repr), 8);
    const size_t spec_at = plan_at + plan_bytes(fixed_words, element_words(spec));
    /* The block is charged for the layout's row in the table too. */
    struct packer packer = {NULL, spec_at + LAYOUT_ROW_BYTES};
    pack_spec(&packer, spec);
    struct layout *const layout =
        open_row(table) ? table_new(&registrar.table->memory->tables, packer.bytes) : NULL;
    if (layout == NULL) {
        layout_lacks_memory(registrar);
        return NULL;
    }
    layout->bytes = packer.bytes;
    neap_repr *const words = (neap_repr *)(layout + 1);
    if (validate_words(registrar, spec, words, fixed_words) != NEAP_OK) {
        table_free(&registrar.table->memory->tables, layout, layout->bytes);
        return NULL;
    }
    packer = (struct packer){(char *)layout, spec_at};
    layout->public.spec = pack_spec(&packer, spec);
    layout->public.spec.words = words;
    layout->public.spec.word_count = fixed_words;
    layout->public.spec.flags = outline.flags;
    describe(&layout->public, table->count);
    layout->tail_offset = 8 * fixed_words;
    layout->is_bare = is_bare(&layout->public);

    layout->element.words = element_words(spec);
    const struct plan plan = plan_compile(table, layout, (char *)layout + plan_at);
    layout->public.header |= (plan.span | plan.traits) == 0 ? HEADER_LEAF : 0;
    table->plans[table->count] = plan;
    table->layouts[table->count] = layout;
    __atomic_store_n(&table->count, table->count + 1, __ATOMIC_RELEASE);
    return &layout->public;
}

void layouts_free(struct layout_table *table) {
    for (size_t id = 0; id < table->count; id++) {
        table_free(&table->memory->tables, table->layouts[id], table->layouts[id]->bytes);
    }
    if (table->memory != NULL) {
        map_free(&table->memory->tables, &table->by_descriptor);
    }
}
