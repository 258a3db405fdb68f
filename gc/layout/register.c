/* Copies a valid specification into the table, and compiles its plan. */
#include "gc/heap/heap.h"
#include "gc/layout/validate.h"

#include <string.h>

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

/* Gathers `words` payload words, from `first` on, into runs. */
static struct ref_map map_refs(const neap_layout *layout, uint32_t first, uint32_t words,
                               struct run *runs) {
    struct ref_map map = {runs, 0, words};
    uint32_t run_end = 0;
    for (uint32_t at = 0; at < words; at++) {
        const neap_repr repr = layout_repr_at(layout, first + at);
        if (!neap_repr_may_be_ref(repr)) {
            continue;
        }
        if (map.run_count == 0 || run_end != at || runs[map.run_count - 1].repr != repr) {
            runs[map.run_count++] = (struct run){at, 0, repr};
        }
        runs[map.run_count - 1].count++;
        run_end = at + (uint32_t)neap_repr_stride(repr);
    }
    return map;
}

static struct plan compile_plan(const struct layout *layout) {
    const neap_layout_spec *const spec = &layout->public.spec;
    struct plan plan = {.words = 1 + layout->fixed.words,
                        .stride_bytes = layout->public.stride_bytes};
    for (uint32_t i = 0; i < layout->fixed.run_count; i++) {
        const struct run run = layout->fixed.runs[i];
        const bool is_plain = run.repr <= NEAP_REPR_FOREIGN;
        const size_t stride = neap_repr_stride(run.repr);
        if (run.offset + run.count * stride > 32 ||
            (!is_plain && plan.coded_bits != 0 && run.repr != plan.coded_repr)) {
            plan.ref_bits = 0;
            plan.coded_bits = 0;
            plan.traits = PLAN_FIXED;
            break;
        }
        for (size_t value = 0; value < run.count; value++) {
            *(is_plain ? &plan.ref_bits : &plan.coded_bits) |= 1U << (run.offset + value * stride);
        }
        plan.coded_repr = is_plain ? plan.coded_repr : run.repr;
        plan.traits |= is_plain ? 0 : PLAN_CODED;
    }
    plan.traits |= (layout->element.run_count != 0 ? PLAN_ELEMENTS : 0) |
                   (spec->shape == NEAP_SHAPE_BOXED ? PLAN_BOX | PLAN_TRACE : 0) |
                   (spec->operations.trace != NULL ? PLAN_TRACE : 0) |
                   (spec->flags & NEAP_LAYOUT_ALIGN16 ? PLAN_ALIGN16 : 0);
    return plan;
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

const neap_layout *neap_layout_register(neap_mutator *mutator, const neap_layout_spec *spec) {
    LOCKED(inner(mutator));
    neap_heap *const heap = neap_mutator_heap(mutator);
    struct layout_table *const table = &heap->layouts;
    struct outline outline = {0};
    if (validate_shape(mutator, spec, &outline) != NEAP_OK) {
        return NULL;
    }
    const uint32_t fixed_words = outline.fixed_words;
    if (table->count == table->capacity) {
        layout_refuse(mutator, spec->name, NULL, "is one more than the %u that this heap can have",
                      table->capacity);
        return NULL;
    }
    const size_t runs_at = sizeof(struct layout) + round_up(fixed_words * sizeof(neap_repr), 8);
    const size_t spec_at =
        runs_at + round_up((fixed_words + element_words(spec)) * sizeof(struct run), 8);
    /* The block is charged for the layout's row in the table too. */
    struct packer packer = {NULL, spec_at + LAYOUT_TABLE_ROW_BYTES};
    pack_spec(&packer, spec);
    struct layout *const layout = table_new(heap, packer.bytes);
    if (layout == NULL) {
        fail_no_table(inner(mutator), "a layout");
        return NULL;
    }
    layout->bytes = packer.bytes;
    neap_repr *const words = (neap_repr *)(layout + 1);
    if (validate_words(mutator, spec, words, fixed_words) != NEAP_OK) {
        table_free(heap, layout, layout->bytes);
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

    struct run *const runs = (struct run *)((char *)layout + runs_at);
    layout->element.words = element_words(spec);
    layout->fixed = map_refs(&layout->public, 0, fixed_words, runs);
    layout->element =
        map_refs(&layout->public, fixed_words, layout->element.words, runs + fixed_words);
    heap->has_weak_slots |= spec->operations.trace != NULL;
    table->plans[table->count] = compile_plan(layout);
    table->layouts[table->count] = layout;
    __atomic_store_n(&table->count, table->count + 1, __ATOMIC_RELEASE);
    return &layout->public;
}

void layouts_free(neap_heap *heap) {
    struct layout_table *const table = &heap->layouts;
    for (size_t id = 0; id < table->count; id++) {
        table_free(heap, table->layouts[id], table->layouts[id]->bytes);
    }

    map_free(heap, &table->by_descriptor);
}
