/* The parts of reading a value that need not be inline, and what every walk keeps. */
#include "gc/value/node.h"

#include <inttypes.h>
#include <math.h>

bool place_given(struct walk *walk, const neap_layout *layout, const void *words,
                 struct place *place) {
    struct mutator *const m = walk->m;
    if (layout == NULL || words == NULL) {
        walk->status =
            fail(m, NEAP_BAD_ARGUMENT, "a walk needs a value's layout, and its words' address");
        return false;
    }
    const char *const fault = layout_value_fault(&m->heap->layouts, layout);
    if (fault != NULL) {
        walk->status = fail(m, NEAP_BAD_ARGUMENT, "a walk cannot read '%.120s', which %s",
                            layout->spec.name, fault);
    }
    *place = place_of(words, layout, 0);
    return fault == NULL;
}

bool walk_grow(struct walk *walk) {
    LOCKED(walk->m);
    const bool in_frame = walk->levels == walk->first;
    void *const levels = table_resize(tables_of(walk->m), in_frame ? NULL : walk->levels,
                                      in_frame ? 0 : walk->bytes, 2 * walk->bytes);
    if (levels == NULL) {
        walk->status = fail_no_table(walk->m, "a walk over a value");
        return false;
    }
    walk->levels = in_frame ? memcpy(levels, walk->first, walk->bytes) : levels;
    walk->bytes *= 2;
    return true;
}

struct map_entry *walk_note(struct walk *walk, uint64_t key) {
    struct map_entry *const note = map_insert(tables_of(walk->m), &walk->notes, key);
    if (note == NULL) {
        walk->status = fail_no_table(walk->m, "a walk over a value");
    }
    return note;
}

uint32_t node_identity(struct walk *walk, const struct node *node) {
    if (node->is_object) {
        return neap_identity_hash(&walk->m->public, (void *)node->words);
    }
    walk->status =
        fail(walk->m, NEAP_BAD_LAYOUT,
             "layout '%.120s' has `trace` but no `equals` or `compare`, so only its objects can "
             "be compared or hashed, and not an inline value",
             node->layout->spec.name);
    return 0;
}

bool check_choice(struct walk *walk, const struct node *node) {
    const neap_layout_spec *const spec = &node->layout->spec;
    const neap_word choice = node->words[0];
    if (spec->shape == NEAP_SHAPE_BOXED) {
        const neap_layout *const boxed =
            choice - 1 < UINT32_MAX ? neap_layout_at(&walk->m->public, (uint32_t)choice) : NULL;
        if (boxed == NULL || boxed->width > node->length) {
            walk->status =
                fail(walk->m, NEAP_CORRUPT, "a box of %u words cannot hold layout %" PRIu64,
                     node->length, choice);
        }
    } else if (choice >= spec->case_count) {
        walk->status =
            fail(walk->m, NEAP_CORRUPT, "enum '%.120s' has no case %" PRIu64, spec->name, choice);
    }
    return walk->status == NEAP_OK;
}

bool is_static_object(struct mutator *m, uintptr_t address) {
    LOCKED(m);
    bool found = map_find(&m->heap->roots.statics, address) != NULL;
    EACH_MUTATOR(each, m->heap) {
        found |= address == (uintptr_t)&each->local.first_fiber;
    }
    return found;
}

int64_t packed_at(const struct node *node, size_t index) {
    const uint32_t stride = node->layout->stride_bytes;
    union {
        uint8_t byte;
        uint16_t half;
        int32_t whole;
    } element = {.whole = 0};
    memcpy(&element, packed_bytes(node) + index * stride, stride);
    return stride == 1 ? element.byte : stride == 2 ? element.half : element.whole;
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
