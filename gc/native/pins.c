/* Array pins. A run roots its arrays in an ordinary scope, and derives the slots from them anew
 * after anything that may have moved or grown one.
 *
 * An accumulator is appended to in a buffer that only the run refers to, which is the proof that no
 * alias can see it. The buffer is stable, since a callee's frame may be the one that grows it. */
#include "gc/runtime/heap.h"

#include <string.h>

enum {
    FIRST_TEXT_BYTES = 248
};

static bool holds_words_of(const neap_layout *layout, neap_repr repr) {
    return layout->spec.shape == NEAP_SHAPE_ELEMENTS && layout->spec.element->width == 1 &&
           layout->spec.element->words[0] == repr;
}

bool neap_pin_view_layout(const neap_mutator *mutator, neap_object *array, neap_pin_elem elem,
                          neap_pin_view *view) {
    const neap_buffer *const buffer = neap_buffer_from(mutator, array);
    const neap_layout *const layout = buffer ? buffer->layout : neap_object_layout(mutator, array);
    *view = buffer ? (neap_pin_view){buffer->storage, buffer->length}
                   : (neap_pin_view){array, neap_object_len(array)};
    switch (elem) {
    case NEAP_PIN_INT:
        return holds_words_of(layout, NEAP_REPR_INT);
    case NEAP_PIN_FLOAT:
        return holds_words_of(layout, NEAP_REPR_FLOAT);
    case NEAP_PIN_INT_I32:
        return layout->spec.shape == NEAP_SHAPE_PACKED32;
    case NEAP_PIN_BOOL:
        return layout->spec.shape == NEAP_SHAPE_PACKED8;
    case NEAP_PIN_MAP:
        return layout->spec.shape == NEAP_SHAPE_ENTRIES || layout->spec.shape == NEAP_SHAPE_MEMBERS;
    case NEAP_PIN_TEXT_BYTES:
        return layout->spec.shape == NEAP_SHAPE_STR;
    case NEAP_PIN_TEXT_MUT:
        return layout->spec.shape == NEAP_SHAPE_STR && buffer == NULL;
    }
    return false;
}

static neap_word *register_of(const neap_pins *pins, uint32_t pin) {
    neap_word *const registers =
        pins->registers != NULL ? pins->registers : pins->scope.mutator->stack + pins->stack_index;
    return registers + pins->plan->pins[pin].reg;
}

static neap_object *register_target(const neap_pins *pins, uint32_t pin) {
    const struct layout_table *const layouts = &inner(pins->scope.mutator)->heap->layouts;
    return (neap_object *)slot_target(layouts, register_of(pins, pin), pins->plan->repr);
}

static neap_pin_viewer *viewer_of(const neap_pin_plan *plan) {
    return plan->view != NULL ? plan->view : neap_pin_view_layout;
}

static bool view_of(const neap_pins *pins, uint32_t pin, neap_object *array, neap_pin_view *view) {
    return array != NULL &&
           viewer_of(pins->plan)(pins->scope.mutator, array, pins->plan->pins[pin].elem, view);
}

static bool is_accumulator(const neap_pins *pins, uint32_t pin) {
    return pins->plan->pins[pin].elem == NEAP_PIN_TEXT_MUT;
}

static void fill_slots(neap_pins *pins, uint32_t pin, const neap_pin_view *view) {
    const neap_array_pin *const named = &pins->plan->pins[pin];
    if (named->elem == NEAP_PIN_TEXT_MUT) {
        pins->slots[named->vec_slot] = (uintptr_t)register_of(pins, pin);
    } else if (named->elem == NEAP_PIN_MAP) {
        pins->slots[named->vec_slot] = (uintptr_t)view->data;
    } else {
        pins->slots[named->ptr_slot] = (uintptr_t)view->data;
        pins->slots[named->len_slot] = view->length;
    }
}

static bool is_ascii(neap_pin_view text) {
    const char *const bytes = text.data;
    uint64_t seen = 0;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= text.length; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        seen |= word;
    }
    for (; at < text.length; at++) {
        seen |= (uint8_t)bytes[at];
    }
    return (seen & 0x8080808080808080) == 0;
}

bool neap_pins_check(const neap_mutator *mutator, const neap_pin_plan *plan, neap_object *array,
                     neap_pin_elem elem, neap_pin_view *view) {
    return array != NULL && viewer_of(plan)(mutator, array, elem, view) &&
           (elem != NEAP_PIN_TEXT_BYTES || plan->any_text || is_ascii(*view));
}

/* Two registers that hold one text are two accumulators, as each will come to hold its own. */
static bool are_aliases(const neap_pins *pins, uint32_t left, uint32_t right) {
    if (is_accumulator(pins, left) || is_accumulator(pins, right)) {
        return is_accumulator(pins, left) == is_accumulator(pins, right) &&
               pins->plan->pins[left].reg == pins->plan->pins[right].reg;
    }
    return pins->pinned[left].array == pins->pinned[right].array;
}

bool neap_pins_open(neap_mutator *mutator, neap_pins *pins, const neap_pin_plan *plan,
                    neap_word *registers, neap_word *slots) {
    if (plan->count > NEAP_MAX_PINS || !neap_repr_may_be_ref(plan->repr)) {
        return false;
    }
    pins->scope.mutator = mutator;
    pins->plan = plan;
    pins->slots = slots;
    pins->stack_index = ((uintptr_t)registers - (uintptr_t)mutator->stack) / sizeof *registers;
    pins->registers = pins->stack_index < mutator->stack_words ? NULL : registers;
    pins->distinct = 0;
    uint32_t roots = 0;
    for (uint32_t pin = 0; pin < plan->count; pin++) {
        struct neap_pinned *const pinned = &pins->pinned[pin];
        *pinned = (struct neap_pinned){.array = register_target(pins, pin)};
        neap_pin_view view;
        if (!neap_pins_check(mutator, plan, pinned->array, plan->pins[pin].elem, &view)) {
            return false;
        }
        fill_slots(pins, pin, &view);
        uint8_t first = 0;
        while (!are_aliases(pins, first, pin)) {
            first++;
        }
        pins->first_name[pin] = first;
        pins->distinct += first == pin;
        pins->addresses[roots++] = &pinned->array;
        if (is_accumulator(pins, pin)) {
            const neap_word *const cell = register_of(pins, pin);
            pinned->entry[0] = cell[0] - (uintptr_t)pinned->array;
            pinned->entry[1] = cell[plan->repr == NEAP_REPR_PAIRED];
            pins->addresses[roots++] = &pinned->accumulator.text;
        }
    }
    neap_scope_open(mutator, &pins->scope, pins->addresses, roots, NEAP_REPR_REF);
    return true;
}

bool neap_pins_refresh(neap_pins *pins) {
    bool all_match = true;
    for (uint32_t pin = 0; pin < pins->plan->count; pin++) {
        neap_pin_view view;
        const bool matches = view_of(pins, pin, pins->pinned[pin].array, &view);
        fill_slots(pins, pin, matches ? &view : &(neap_pin_view){NULL, 0});
        all_match &= matches;
    }
    return all_match;
}

char *neap_pins_extend_slow(neap_mutator *mutator, neap_text_pin *pin, const neap_layout *layout,
                            neap_pin_view bytes, size_t more) {
    if (more >= size_less(UINT32_MAX, bytes.length)) {
        fail(inner(mutator), NEAP_TOO_LARGE, "a text of %zu bytes cannot grow by %zu", bytes.length,
             more);
        return NULL;
    }
    const size_t room = size_min(size_max(2 * (bytes.length + more), FIRST_TEXT_BYTES), UINT32_MAX);
    neap_object *const text = neap_alloc_stable(mutator, layout, room);
    if (text == NULL) {
        return NULL;
    }
    char *const first = (char *)text + layout->spec.word_count * sizeof(neap_word);
    if (bytes.length != 0) {
        memcpy(first, bytes.data, bytes.length);
    }
    *pin = (neap_text_pin){text, true};
    return first + bytes.length;
}

neap_status neap_pins_append(neap_pins *pins, uint32_t pin, const char *bytes, size_t length) {
    neap_mutator *const mutator = pins->scope.mutator;
    if (pin >= pins->plan->count || !is_accumulator(pins, pin)) {
        return fail(inner(mutator), NEAP_BAD_ARGUMENT, "pin %u is no accumulator", pin);
    }
    struct neap_pinned *const pinned = &pins->pinned[pins->first_name[pin]];
    neap_pin_view start = {pinned->accumulator.text, pinned->length};
    if (!pinned->accumulator.is_claimed &&
        !view_of(pins, pin, register_target(pins, pin), &start)) {
        return fail(inner(mutator), NEAP_BAD_ARGUMENT, "the register of pin %u holds no text", pin);
    }
    char *const end = neap_pins_extend(mutator, &pinned->accumulator,
                                       neap_layout_at(mutator, NEAP_BUILTIN_BYTES), start, length);
    if (end == NULL) {
        return neap_last_error(mutator)->status;
    }
    /* A collection at step 1 may have moved the value stack. */
    if (pinned->accumulator.text != start.data) {
        neap_pins_refresh(pins);
    }
    pinned->length = (uint32_t)(start.length + length);
    if (length == 1) {
        *end = *bytes;
    } else if (length != 0) {
        memcpy(end, bytes, length);
    }
    return NEAP_OK;
}

/* Stores a text with the tag that the register had on entry. */
static void set_accumulator(neap_pins *pins, uint32_t pin, const neap_object *text) {
    neap_mutator *const mutator = pins->scope.mutator;
    struct neap_pinned *const pinned = &pins->pinned[pin];
    neap_word *const cell = register_of(pins, pin);
    const neap_word word = pinned->entry[0] + (uintptr_t)text;
    if (pins->plan->repr == NEAP_REPR_PAIRED) {
        cell[1] = pinned->entry[1];
    }
    if (pins->registers == NULL) {
        neap_store_stack(mutator, neap_fiber_current(mutator), (uint32_t)(cell - mutator->stack),
                         word, pins->plan->repr);
    } else {
        cell[0] = word;
    }
    pinned->accumulator.is_claimed = false;
}

neap_status neap_pins_publish(neap_pins *pins) {
    neap_mutator *const mutator = pins->scope.mutator;
    for (uint32_t pin = 0; pin < pins->plan->count; pin++) {
        const struct neap_pinned *const pinned = &pins->pinned[pin];
        if (!pinned->accumulator.is_claimed) {
            continue;
        }
        const neap_object *const text =
            pins->plan->make_text != NULL
                ? pins->plan->make_text(mutator, pinned->accumulator.text, pinned->length)
                : neap_alloc_copy(mutator, neap_object_layout(mutator, pinned->array),
                                  pinned->length, pinned->accumulator.text);
        if (text == NULL) {
            return neap_last_error(mutator)->status;
        }
        set_accumulator(pins, pin, text);
        neap_pins_refresh(pins);
    }
    return NEAP_OK;
}

void neap_pins_restore(neap_pins *pins) {
    for (uint32_t pin = 0; pin < pins->plan->count; pin++) {
        if (is_accumulator(pins, pin)) {
            set_accumulator(pins, pin, pins->pinned[pin].array);
        }
    }
}
