/* Operations on what compiled code uses: array pins, text accumulators and stack maps. */
#include <string.h>

#include "places.h"

/* The kind of pin that the library's viewer accepts an object as, or -1. */
static int pin_kind(const node *object) {
    switch (family_is_plain(object->family) ? object->family->shape : NEAP_SHAPE_FREE) {
    case NEAP_SHAPE_STR:
        return NEAP_PIN_TEXT_BYTES;
    case NEAP_SHAPE_PACKED8:
        return NEAP_PIN_BOOL;
    case NEAP_SHAPE_PACKED32:
        return NEAP_PIN_INT_I32;
    case NEAP_SHAPE_MEMBERS:
    case NEAP_SHAPE_ENTRIES:
        return NEAP_PIN_MAP;
    default:
        return -1;
    }
}

static bool is_pinnable(const node *object) {
    return pin_kind(object) >= 0;
}

static outcome pin_array(void) {
    uint32_t reg = 0;
    const node *const array = fetch_where(is_pinnable, &reg);
    if (array == NULL) {
        return SKIPPED;
    }
    const neap_pin_elem elem = (neap_pin_elem)pin_kind(array);
    registers_spill(reg, reg);
    PERFORM(collect_while_pinned(&r[reg], elem), NUM(reg), NUM(elem));
    safepoint_end();
    return DONE;
}

static bool is_text(const node *object) {
    return pin_kind(object) == NEAP_PIN_TEXT_BYTES && object->len < 1 << 16;
}

/* The old text stays in the model as it was, so a verification sees any append that reached it. */
static outcome accumulate_text(void) {
    const uint32_t count = 1 + magnitude(9);
    uint32_t reg = 0;
    const node *const before = fetch_where(is_text, &reg);
    if (before == NULL) {
        return SKIPPED;
    }
    registers_spill(reg, reg);
    PERFORM(answer = accumulate(&r[reg], count), NUM(reg), NUM(count));
    safepoint_end();
    if (answer != NEAP_OK) {
        return SKIPPED;
    }
    node *const after = object_new(before->family, before->len + count);
    for (uint32_t i = 0; i < before->count; i++) {
        after->cells[i].bits = before->cells[i].bits;
        after->cells[i].saved = before->cells[i].saved;
    }
    node_put_bytes(after, before->len, '+', count);
    hold(reg, after);
    store_somewhere(reg);
    return DONE;
}

static outcome collect_in_native_frame(void) {
    const uint32_t reg = any_register();
    const bool is_full = one_in(8);
    node *const object = fetch(reg);
    if (object == NULL) {
        return SKIPPED;
    }
    registers_lose();
    PERFORM(r[reg] = call_native(r[reg], is_full), NUM(reg), NUM(is_full));
    hold(reg, object);
    store_somewhere(reg);
    return DONE;
}

const operation native_operations[] = {
    {"pin an array", pin_array, 5, false},
    {"accumulate text", accumulate_text, 20, false},
    {"native frame", collect_in_native_frame, 4, false},
    {0},
};
