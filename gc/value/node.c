/* The parts of reading a value that need not be inline, and the walks' stack. */
#include "gc/value/node.h"

#include <inttypes.h>
#include <math.h>

bool stack_grow(struct mutator *m, struct stack *stack, size_t item_bytes) {
    LOCKED(m);
    const size_t bytes = stack->capacity * item_bytes;
    const bool in_frame = stack->items == stack->first;
    char *const items =
        table_resize(tables_of(m), in_frame ? NULL : stack->items, in_frame ? 0 : bytes, 2 * bytes);
    if (items == NULL) {
        return false;
    }
    if (in_frame) {
        memcpy(items, stack->items, bytes);
    }
    stack->items = items;
    stack->capacity *= 2;
    return true;
}

neap_status place_given(struct mutator *m, const neap_layout *layout, const void *words,
                        struct place *place) {
    if (layout == NULL || words == NULL) {
        return fail(m, NEAP_BAD_ARGUMENT, "a walk needs a value's layout, and its words' address");
    }
    const char *const fault = layout_value_fault(&m->heap->layouts, layout);
    if (fault != NULL) {
        return fail(m, NEAP_BAD_ARGUMENT, "a walk cannot read '%.120s', which %s",
                    layout->spec.name, fault);
    }
    *place = place_of(words, layout, 0);
    return NEAP_OK;
}

neap_status fail_no_identity(struct mutator *m, const struct node *node) {
    return fail(m, NEAP_BAD_LAYOUT,
                "layout '%.120s' has `trace` but no `equals` or `compare`, so only its objects can "
                "be compared or hashed, and not an inline value",
                node->layout->spec.name);
}

neap_status fail_no_walk(struct mutator *m) {
    return fail_no_table(m, "a walk over a value");
}

neap_status check_choice(struct mutator *m, const struct node *node) {
    const neap_layout_spec *const spec = &node->layout->spec;
    const neap_word choice = node->words[0];
    if (spec->shape == NEAP_SHAPE_ENUM) {
        return choice < spec->case_count
                   ? NEAP_OK
                   : fail(m, NEAP_CORRUPT, "enum '%.120s' has no case %" PRIu64, spec->name,
                          choice);
    }
    const neap_layout *const boxed =
        choice - 1 < UINT32_MAX ? neap_layout_at(&m->public, (uint32_t)choice) : NULL;
    if (boxed == NULL || boxed->width > neap_object_len(node->words)) {
        return fail(m, NEAP_CORRUPT, "a box of %u words cannot hold layout %" PRIu64,
                    neap_object_len(node->words), choice);
    }
    return NEAP_OK;
}

bool is_static_object(struct mutator *m, uintptr_t address) {
    LOCKED(m);
    bool found = map_find(&m->heap->roots.statics, address) != NULL;
    EACH_MUTATOR(each, m->heap) {
        found |= address == (uintptr_t)&each->local.first_fiber;
    }
    return found;
}

struct packed node_packed(const struct node *node) {
    const neap_layout *const layout = node_run_layout(node);
    if (layout->stride_bytes % 8 == 0) {
        return (struct packed){NULL, 0, 1};
    }
    if (node->is_buffer) {
        const neap_buffer *const buffer = (const neap_buffer *)node->words;
        return (struct packed){buffer->storage, buffer->length, layout->stride_bytes};
    }
    return (struct packed){(const uint8_t *)node->words + layout_inner(layout)->tail_offset,
                           neap_object_len(node->words), layout->stride_bytes};
}

int64_t packed_at(struct packed packed, size_t index) {
    union {
        uint8_t byte;
        uint16_t half;
        int32_t whole;
    } element = {.whole = 0};
    memcpy(&element, packed.bytes + index * packed.stride, packed.stride);
    return packed.stride == 1 ? element.byte : packed.stride == 2 ? element.half : element.whole;
}

const neap_field *find_field(struct node *node) {
    const neap_layout_spec *const spec = &node->layout->spec;
    uint32_t index = node->field;
    for (uint32_t tried = 0; tried < spec->field_count; tried++, index++) {
        index = index == spec->field_count ? 0 : index;
        const neap_field *const field = &spec->fields[index];
        if (field->offset == 8 * node->at && (field->layout == NULL || field->layout->width != 0)) {
            node->field = index + 1;
            return field;
        }
    }
    return NULL;
}

/* The two zeros are equal. */
uint64_t float_key(neap_word bits, bool nans_are_equal) {
    double number;
    memcpy(&number, &bits, sizeof number);
    if (nans_are_equal && isnan(number)) {
        return UINT64_MAX;
    }
    return bits > SIGN_BIT ? ~bits : bits | SIGN_BIT;
}
