/* Copies a valid specification into the table. */
#include "gc/layout/validate.h"

#include <string.h>

/* Copies to `*top`, in a layout's one block, and moves that on. Returns null for nothing. */
static void *pack(char **top, const void *source, size_t bytes) {
    void *const copy = bytes != 0 ? memcpy(*top, source, bytes) : NULL;
    *top += round_up(bytes, 8);
    return copy;
}

static const char *pack_name(char **top, const char *name) {
    return pack(top, name, strlen(name) + 1);
}

static const neap_field *pack_fields(char **top, const neap_field *fields, uint32_t count) {
    neap_field *const copies = pack(top, fields, count * sizeof *fields);
    for (uint32_t i = 0; i < count; i++) {
        copies[i].name = pack_name(top, fields[i].name);
    }
    return copies;
}

/* Puts what a specification lists into the draft's `listed_bytes` from `top` on. */
static void pack_spec(char *top, neap_layout_spec *spec) {
    spec->name = pack_name(&top, spec->name);
    spec->fields = pack_fields(&top, spec->fields, spec->field_count);
    neap_case *const cases = pack(&top, spec->cases, spec->case_count * sizeof *cases);
    for (uint32_t i = 0; i < spec->case_count; i++) {
        cases[i].name = pack_name(&top, cases[i].name);
        cases[i].fields = pack_fields(&top, cases[i].fields, cases[i].field_count);
    }
    spec->cases = cases;
}

/* What each unit of `len` takes, in the shapes that decide it. */
static const uint8_t shape_strides[NEAP_SHAPE_BOXED + 1] = {
    [NEAP_SHAPE_FREE] = 8,     [NEAP_SHAPE_STR] = 1,      [NEAP_SHAPE_PACKED8] = 1,
    [NEAP_SHAPE_PACKED16] = 2, [NEAP_SHAPE_PACKED32] = 4, [NEAP_SHAPE_BOXED] = 8,
};

static void describe(neap_layout *layout, uint32_t id) {
    static const neap_repr one_address[] = {NEAP_REPR_REF};
    neap_layout_spec *const spec = &layout->spec;
    if (operations_own(&spec->operations)) {
        spec->flags |= NEAP_LAYOUT_BORN_STABLE;
    }
    const bool never_inline =
        (spec->flags & (NEAP_LAYOUT_BORN_STABLE | NEAP_LAYOUT_ALIGN16)) != 0 ||
        spec->shape == NEAP_SHAPE_FREE;
    const bool in_heap = !layout_is_inline(layout);
    layout->id = id;
    layout->header = (uint64_t)id << NEAP_HEADER_LAYOUT_SHIFT;
    layout->fixed_words = spec->word_count;
    layout->stride_bytes =
        shape_strides[spec->shape] + 8 * element_words(spec) + spec->packed_bytes;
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

static bool open_row(struct layout_table *table) {
    if (table->count % STARTER_LAYOUTS != 0 ||
        (table->count == 0 && table->memory->map.mutators == 1)) {
        return true;
    }
    struct plan *const plans = (struct plan *)table->memory->map.layout_table;
    struct layout **const layouts = (struct layout **)(plans + table->capacity);
    const size_t rows = size_min(table->count + STARTER_LAYOUTS, table->capacity);
    if (!os_open((char *)plans, rows * sizeof *plans) ||
        !os_open((char *)layouts, rows * sizeof *layouts)) {
        return memory_deny(table->memory, DENIED_BY_SYSTEM);
    }
    if (table->plans != plans) {
        table->plans = memcpy(plans, table->plans, table->count * sizeof *plans);
        table->layouts = memcpy(layouts, table->layouts, table->count * sizeof *layouts);
    }
    return true;
}

const neap_layout *layouts_add(struct registrar registrar, const neap_layout_spec *spec) {
    struct layout_table *const table = registrar.table;
    struct draft draft = {.registrar = registrar, .spec = spec};
    if (!validate_shape(&draft)) {
        return NULL;
    }
    const uint32_t fixed_words = draft.fixed_words;
    if (table->count == table->capacity) {
        layout_refuse(&draft, NULL, "is one more than the %u that this heap can have",
                      table->capacity);
        return NULL;
    }
    const size_t plan_at = sizeof(struct layout) + round_up(fixed_words * sizeof(neap_repr), 8);
    const size_t spec_at = plan_at + plan_bytes(fixed_words, element_words(spec));
    /* The block is charged for the layout's row in the table too. */
    const size_t bytes = spec_at + draft.listed_bytes + LAYOUT_ROW_BYTES;
    struct layout *const layout = open_row(table) ? table_new(&table->memory->tables, bytes) : NULL;
    if (layout == NULL) {
        layout_lacks_memory(registrar);
        return NULL;
    }
    layout->bytes = bytes;
    neap_repr *const words = (neap_repr *)(layout + 1);
    if (!validate_words(&draft, words)) {
        table_free(&table->memory->tables, layout, bytes);
        return NULL;
    }
    layout->public.spec = *spec;
    pack_spec((char *)layout + spec_at, &layout->public.spec);
    layout->public.spec.words = words;
    layout->public.spec.word_count = fixed_words;
    layout->public.spec.flags = draft.flags;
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
