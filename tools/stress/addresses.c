/* Operations on identity and addresses: hashes, pins, immortals, statics and changes of layout. */
#include <string.h>

#include "places.h"

enum {
    HELD_LANDMARK = ROW_WORDS - 1 /* where an object was when the heap was last held still */
};

static outcome take_hash(void) {
    const uint32_t reg = any_register();
    node *const object = fetch(reg);
    if (object == NULL || object->hash != 0 || (object->hash = saved_next()) == 0) {
        return SKIPPED;
    }
    PERFORM(saved[object->hash] = neap_identity_hash(m, r[reg]), NUM(object->hash), NUM(reg));
    return DONE;
}

/* The library does not know `pins`, so the verifier finds a pinned object where it was. */
static outcome pin_or_unpin(void) {
    const uint32_t reg = any_register();
    const uint32_t index = below(3);
    cell *const pin = &world.pins->cells[index];
    if (pin->object != NULL) {
        PERFORM(answer = neap_unpin(m, pins[index]), NUM(index));
        CHECK(answer == NEAP_OK, "a pinned object could not be unpinned");
        *pin = (cell){.role = ROLE_DEAD};
        return DONE;
    }
    if (fetch(reg) == NULL || held(reg)->is_static) {
        return SKIPPED;
    }
    PERFORM(answer = neap_pin(m, r[reg]), NUM(reg));
    if (answer != NEAP_OK) {
        return REFUSED;
    }
    PERFORM(pins[index] = r[reg], NUM(index), NUM(reg));
    *pin = (cell){.object = held(reg), .role = ROLE_FIXED};
    return DONE;
}

static node *fetch_stable(uint32_t reg) {
    node *const object = fetch(reg);
    return object != NULL && !object->is_static && !neap_object_is_young(m, r[reg]) ? object : NULL;
}

static void set_landmark(uint32_t index, uint32_t reg) {
    PERFORM(landmarks[index] = r[reg], NUM(index), NUM(reg));
    world.landmarks->cells[index] = (cell){.object = held(reg), .role = ROLE_LANDMARK};
}

void hold_forget(void) {
    world.is_held = false;
    world.landmarks->cells[HELD_LANDMARK].role = ROLE_DEAD;
}

static outcome hold_or_let_move(void) {
    const uint32_t reg = any_register();
    if (world.is_held) {
        PERFORM(neap_heap_let_move(m));
        hold_forget();
    } else if (one_in(3) && fetch(reg) != NULL) {
        PERFORM(neap_heap_hold_still(m));
        world.is_held = true;
        set_landmark(HELD_LANDMARK, reg);
    } else {
        return SKIPPED;
    }
    return DONE;
}

static outcome note_address(void) {
    const uint32_t reg = any_register();
    const uint32_t index = below(HELD_LANDMARK);
    if (fetch_stable(reg) == NULL) {
        return SKIPPED;
    }
    set_landmark(index, reg);
    return DONE;
}

/* The object may never be written again, so the model takes it for one of the library's. */
static outcome copy_to_stable(void) {
    const uint32_t reg = any_register();
    node *const object = fetch(reg);
    if (object == NULL || object->kind != NODE_OBJECT || !family_is_plain(object->family) ||
        object->family->stride_bytes == 0 || object->is_storage || object->is_static ||
        !(neap_object_header(r[reg]) & NEAP_HEADER_LEAF)) {
        return SKIPPED;
    }
    PERFORM(cursor = neap_object_stable_copy(m, r[reg]), NUM(reg));
    if (cursor == NULL) {
        return REFUSED;
    }
    CHECK(!neap_object_is_young(m, cursor) && neap_object_stable_copy(m, r[reg]) == cursor,
          "a stable copy does not stay", NUM(reg));
    object->kind = NODE_OPAQUE;
    object->family = NULL;
    object->has_copy = true;
    world.copies++;
    return DONE;
}

static outcome find_base(void) {
    const uint32_t reg = any_register();
    const node *const object = fetch_stable(reg);
    if (object == NULL) {
        return SKIPPED;
    }
    const uint32_t bytes = NEAP_HEADER_BYTES + 8 * object->count;
    const uint32_t offset = one_in(2) ? below(bytes) : below(2) * (bytes - 1);
    PERFORM(cursor = neap_object_base(m, (char *)r[reg] - NEAP_HEADER_BYTES + offset), NUM(reg),
            NUM(offset));
    CHECK(cursor == r[reg], "an interior pointer led to another object", NUM(reg));
    return DONE;
}

static outcome make_immortal(void) {
    const uint32_t reg = any_register();
    node *const immortals = world.immortals;
    if (immortals->count == ROW_WORDS || fetch(reg) == NULL || held(reg)->is_static) {
        return SKIPPED;
    }
    PERFORM(answer = neap_object_make_immortal(m, r[reg]), NUM(reg));
    if (answer != NEAP_OK) {
        return REFUSED;
    }
    immortals->cells[immortals->count++] = (cell){.object = held(reg)};
    return DONE;
}

/* The model never sees the array. What it checks is that nothing beside it is harmed. */
static outcome discard(void) {
    const uint32_t len = 512 + below(6000);
    allocation_begin();
    PERFORM(cursor = neap_alloc(m, neap_layout_at(m, NEAP_BUILTIN_REFS), len), NUM(len));
    allocation_end();
    if (cursor == NULL) {
        return REFUSED;
    }
    const uint32_t reg = any_register();
    const uint32_t at = below(len);
    if (held(reg) != NULL) {
        PERFORM(neap_store_word(m, words(cursor) + at, (neap_word)r[reg], NEAP_REPR_REF), NUM(at),
                NUM(reg));
    }
    PERFORM(neap_object_discard(m, cursor));
    return DONE;
}

static outcome make_static(void) {
    const uint32_t index = world.statics->count;
    const family *const kind = family_at(any_family_slot());
    if (kind == NULL) {
        return REFUSED;
    }
    const uint32_t len = kind->stride_bytes == 0 ? 0 : 8 * below(2);
    const uint32_t count = family_words(kind, len);
    if (index == ROW_WORDS || !family_is_plain(kind) || (kind->flags & NEAP_LAYOUT_ALIGN16) != 0) {
        return SKIPPED;
    }
    const node *const staged = stage(kind, count);
    PERFORM(cursor = pool_take(count + 1), NUM(count + 1));
    PERFORM(memcpy(words(cursor) + 1, scratch, 8 * (size_t)count),
            TEXT((size_t)count, textf("%u", count)));
    PERFORM(statics[index] = neap_object_make_static(m, cursor, layouts[kind->slot], len),
            NUM(index), NUM(kind->slot), NUM(len));
    if (statics[index] == NULL) {
        return REFUSED;
    }
    node *const object = object_new(kind, len);
    object->is_static = true;
    memcpy(object->cells, staged->cells, count * sizeof(cell));
    world.statics->cells[world.statics->count++] = (cell){.object = object, .role = ROLE_FIXED};
    return DONE;
}

static bool has_same_size(const family *left, const family *right) {
    return left->fixed_words == right->fixed_words && left->stride_bytes == right->stride_bytes &&
           (left->stride_bytes == 0 || left->shape == right->shape) &&
           ((left->flags ^ right->flags) & NEAP_LAYOUT_ALIGN16) == 0;
}

/* A word that stops being a reference holds a stale address, so it is overwritten. */
static void convert_words(node *object, const family *kind, uint32_t reg) {
    for (uint32_t i = 0; i < object->count; i++) {
        cell *const word = &object->cells[i];
        const neap_repr repr = family_repr(kind, i);
        const bool is_changed = repr != word->repr;
        const bool is_partial = word->role == ROLE_FIXED && word->repr != NEAP_REPR_TAG;
        if (is_changed && !neap_repr_may_be_ref(repr)) {
            PERFORM(words(r[reg])[i] = 0, NUM(reg), NUM(i));
        }
        if (is_changed) {
            const bool is_fixed = repr == NEAP_REPR_TAG || is_partial;
            *word = (cell){.repr = repr, .role = is_fixed ? ROLE_FIXED : ROLE_STRONG};
        }
    }
}

static outcome change_layout(void) {
    const uint32_t reg = any_register();
    node *const object = fetch(reg);
    if (object == NULL || !family_is_plain(object->family) || object->is_storage ||
        object->count > 256) {
        return SKIPPED;
    }
    for (uint32_t tried = 0; tried < 8; tried++) {
        const family *const kind = &world.families[any_family_slot()];
        if (!kind->registered || !family_is_plain(kind) || kind == object->family ||
            !has_same_size(kind, object->family)) {
            continue;
        }
        const bool must_be_stable = (kind->flags & NEAP_LAYOUT_BORN_STABLE) != 0;
        const bool is_possible = !must_be_stable || !neap_object_is_young(m, r[reg]);
        PERFORM(answer = neap_object_set_layout(m, r[reg], layouts[kind->slot]), NUM(reg),
                NUM(kind->slot));
        CHECK((answer == NEAP_OK) == is_possible, "a change of layout got the wrong answer",
              NUM(is_possible));
        if (is_possible) {
            convert_words(object, kind, reg);
            object->family = kind;
            object->layout_id = layouts[kind->slot]->id;
        }
        return DONE;
    }
    return SKIPPED;
}

const operation address_operations[] = {
    {"identity hash", take_hash, 40, false},
    {"pin or unpin", pin_or_unpin, 10, false},
    {"hold still", hold_or_let_move, 15, false},
    {"note an address", note_address, 10, false},
    {"take a stable copy", copy_to_stable, 60, false},
    {"find a base", find_base, 10, false},
    {"make immortal", make_immortal, 2, false},
    {"make a static", make_static, 4, false},
    {"change a layout", change_layout, 40, false},
    {"discard", discard, 3, false},
    {0},
};
