/* Operations on walks over values. They check the laws that tie the walks to each other, to copies
 * and to collections, on whatever graphs the program has built. */
#include <string.h>

#include "places.h"

/* A walk takes as long as a verification, and so is put off in the same way. */
static bool may_walk(void) {
    return world.position >= world.next_verification;
}

static outcome compare_objects(void) {
    const uint32_t left = any_register();
    const uint32_t right = any_register();
    if (!may_walk() || fetch(left) == NULL || fetch(right) == NULL) {
        return SKIPPED;
    }
    PERFORM(walks_agree(r[left], r[right]), NUM(left), NUM(right));
    return DONE;
}

static outcome clone_object(void) {
    const uint32_t from = any_register();
    const uint32_t reg = (from + 1) % world.plan.register_count;
    node *const original = fetch(from);
    if (original == NULL || !family_is_plain(original->family) || original->count > SCRATCH_WORDS) {
        return SKIPPED;
    }
    const family *const kind = original->family;
    node *const clone = object_new(kind, original->len);
    memcpy(clone->cells, original->cells, original->count * sizeof(cell));
    registers_spill(from, from);
    PERFORM(r[reg] = neap_alloc_copy(m, layouts[kind->slot], original->len, r[from]), NUM(reg),
            NUM(kind->slot), NUM(original->len), NUM(from));
    safepoint_end();
    if (receive(reg, clone) == REFUSED) {
        return REFUSED;
    }
    if (may_walk()) {
        PERFORM(expect(walks_agree(r[from], r[reg]) != 0, "a copy is not equal to its original"),
                NUM(from), NUM(reg));
    }
    if (may_walk() && kind->kind == FAMILY_PAIR) {
        write_plain((place){clone, 1, reg}, scalar_datum(NEAP_REPR_BITS));
        PERFORM(expect(walks_agree(r[from], r[reg]) != 1, "different values are equal"), NUM(from),
                NUM(reg));
    }
    store_somewhere(reg);
    return DONE;
}

static outcome hash_across_collection(void) {
    const uint32_t reg = any_register();
    if (!may_walk() || fetch(reg) == NULL) {
        return SKIPPED;
    }
    registers_spill(reg, reg);
    PERFORM(hash_survives_collection(&r[reg]), NUM(reg));
    safepoint_end();
    return DONE;
}

static bool is_sortable(const node *object) {
    const family *const kind = object->family;
    return family_is_plain(kind) && kind->shape >= NEAP_SHAPE_ELEMENTS &&
           kind->shape <= NEAP_SHAPE_ENTRIES && object->len > 1 && object->len <= MAX_SORTED &&
           !object->is_storage;
}

static outcome sort_object(void) {
    uint32_t reg = 0;
    node *const object = may_walk() ? fetch_where(is_sortable, &reg) : NULL;
    if (object == NULL) {
        return SKIPPED;
    }
    PERFORM(sort_elements(r[reg]), NUM(reg));
    const uint32_t stride = object->family->element_words;
    const cell *const before = object->cells;
    object->cells = model_take(object->count * sizeof(cell));
    for (uint32_t i = 0; i < object->len; i++) {
        memcpy(object->cells + i * stride, before + sorted_from[i] * stride, stride * sizeof(cell));
    }
    return DONE;
}

const operation value_operations[] = {
    {"compare values", compare_objects, 5, false},
    {"clone", clone_object, 20, false},
    {"hash a value", hash_across_collection, 2, false},
    {"sort", sort_object, 20, false},
    {0},
};
