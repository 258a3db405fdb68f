/* Operations that allocate objects, read them and write them. */
#include <string.h>

#include "places.h"

enum {
    MAX_INITIALISED = 4,
    MAX_FILLED = 1 << 14,
};

static node *scratch_node(const family *kind, uint32_t count) {
    node *const staged = node_new(NODE_LOCALS, count);
    staged->base = scratch;
    staged->name = "scratch";
    family_fill(kind, staged->cells, count);
    PERFORM(memset(scratch, 0, 8 * (size_t)count), TEXT((size_t)count, textf("%u", count)));
    return staged;
}

/* Writes a few words of something new, the last among them, so that a short copy shows. */
static void initialise(node *fresh, uint32_t via) {
    for (uint32_t i = 0; i < MAX_INITIALISED && i < fresh->count; i++) {
        const uint32_t chosen = any_index(fresh->count);
        const uint32_t index = i == 0 ? fresh->count - 1 : i < 3 ? i - 1 : chosen;
        const place to = {fresh, index, via};
        if (extra(85) && cell_at(to)->role == ROLE_STRONG) {
            write_plain(to, any_datum(cell_at(to)->repr));
        }
    }
}

node *stage(const family *kind, uint32_t count) {
    node *const staged = scratch_node(kind, count);
    initialise(staged, 0);
    return staged;
}

static outcome finish_allocation(uint32_t reg, node *object, bool is_zero) {
    allocation_end();
    if (receive(reg, object) == REFUSED) {
        return REFUSED;
    }
    if (is_zero) {
        initialise(object, reg);
    }
    if (extra(world.plan.step == NEAP_STEP_STABLE ? 80 : 50)) {
        store_somewhere(reg);
    }
    return DONE;
}

static outcome allocate_box(uint32_t reg, const family *box) {
    const family *const inner = family_at(any_family_slot());
    const family *const reference = family_at(NEAP_BUILTIN_REF);
    if (inner == NULL) {
        return REFUSED;
    }
    const bool is_inline = family_is_inline(inner);
    if ((!is_inline && inner->kind != FAMILY_PLAIN) || !family_fits_anywhere(inner)) {
        return SKIPPED;
    }
    const family *const content = is_inline ? inner : reference;
    const node *const staged = stage(content, content->fixed_words);
    node *const object = object_new(box, staged->count);
    object->cells[0] = (cell){.bits = layouts[inner->slot]->id, .role = ROLE_FIXED};
    memcpy(object->cells + 1, staged->cells, staged->count * sizeof(cell));
    allocation_begin();
    PERFORM(r[reg] = neap_alloc_box(m, layouts[inner->slot], scratch), NUM(reg), NUM(inner->slot));
    return finish_allocation(reg, object, false);
}

static outcome allocate_copy(uint32_t reg, const family *kind, uint32_t len) {
    const bool is_described = kind->kind == FAMILY_DESCRIBED && one_in(2);
    node *const object = object_new(kind, len);
    const bool ends_short = (uint64_t)len * kind->stride_bytes % 8 != 0;
    const uint32_t count = is_described ? kind->fixed_words : object->count;
    node *const staged = scratch_node(kind, count);
    staged->count -= ends_short;
    initialise(staged, 0);
    memcpy(object->cells, staged->cells, staged->count * sizeof(cell));
    allocation_begin();
    if (is_described) {
        PERFORM(r[reg] = neap_payload_new(m, &descriptors[kind->descriptor], len, scratch),
                NUM(reg), NUM(kind->descriptor), NUM(len));
    } else if (kind->kind == FAMILY_PAIR) {
        PERFORM(r[reg] = pair_new(scratch), NUM(reg));
    } else {
        PERFORM(r[reg] = neap_alloc_copy(m, layouts[kind->slot], len, scratch), NUM(reg),
                NUM(kind->slot), NUM(len));
    }
    return finish_allocation(reg, object, false);
}

typedef enum allocation_form {
    FORM_ZEROED,
    FORM_COPIED,
    FORM_STABLE,
} allocation_form;

static outcome allocate(allocation_form form) {
    const uint32_t reg = any_register();
    const family *const kind = family_at(any_family_slot());
    if (kind == NULL) {
        return REFUSED;
    }
    if (kind->kind == FAMILY_BOX) {
        return allocate_box(reg, kind);
    }
    const uint32_t len = any_length(kind);
    /* A trace function needs an object, so it cannot keep a value alive while one is made. */
    const bool is_kept = kind->kind != FAMILY_HIDDEN || world.plan.step != NEAP_STEP_STABLE;
    if (form == FORM_COPIED && is_kept && family_words(kind, len) <= SCRATCH_WORDS) {
        return allocate_copy(reg, kind, len);
    }
    allocation_begin();
    if (form == FORM_STABLE) {
        PERFORM(r[reg] = neap_alloc_stable(m, layouts[kind->slot], len), NUM(reg), NUM(kind->slot),
                NUM(len));
        CHECK(r[reg] == NULL || !neap_object_is_young(m, r[reg]), "a stable object is young",
              NUM(reg));
    } else if (kind->kind == FAMILY_DESCRIBED) {
        PERFORM(r[reg] = neap_payload_alloc(m, &descriptors[kind->descriptor], len), NUM(reg),
                NUM(kind->descriptor), NUM(len));
    } else {
        PERFORM(r[reg] = neap_alloc(m, layouts[kind->slot], len), NUM(reg), NUM(kind->slot),
                NUM(len));
    }
    return finish_allocation(reg, object_new(kind, len), true);
}

static outcome allocate_zeroed(void) {
    return allocate(FORM_ZEROED);
}

static outcome allocate_copied(void) {
    return allocate(FORM_COPIED);
}

static outcome allocate_stable(void) {
    return allocate(FORM_STABLE);
}

/* Puts a new pair in front of what a root holds. Repeated, this builds a long list. */
static outcome prepend(void) {
    const uint32_t reg = any_register();
    const family *const pair = family_at(SLOT_PAIR);
    const place head = place_in_roots();
    if (pair == NULL) {
        return REFUSED;
    }
    if (head.holder == NULL || !neap_repr_may_be_ref(cell_at(head)->repr)) {
        return SKIPPED;
    }
    node *const staged = scratch_node(pair, pair->fixed_words);
    const place link = {staged, 2 * below(2), 0};
    if (load(reg, head)) {
        write_plain(link, datum_of(reg, NEAP_REPR_REF));
    }
    write_plain((place){staged, 1, 0}, scalar_datum(NEAP_REPR_BITS));
    node *const object = object_new(pair, 0);
    memcpy(object->cells, staged->cells, staged->count * sizeof(cell));
    allocation_begin();
    PERFORM(r[reg] = pair_new(scratch), NUM(reg));
    allocation_end();
    if (receive(reg, object) == REFUSED) {
        return REFUSED;
    }
    store(head, datum_of(reg, cell_at(head)->repr));
    return DONE;
}

static bool continues_run(place where, uint32_t offset, neap_repr repr) {
    const uint32_t index = where.index + offset;
    return index < where.holder->count && where.holder->cells[index].repr == repr &&
           where.holder->cells[index].role == ROLE_STRONG;
}

/* Whether an object starts with a run of references that are all alike. */
static bool is_array(const node *object) {
    return object->kind == NODE_OBJECT && object->count > 2 &&
           neap_repr_may_be_ref(object->cells[0].repr) &&
           object->cells[0].repr == object->cells[2].repr;
}

static outcome make_array(uint32_t reg, uint32_t len) {
    const family *const kind = family_at(NEAP_BUILTIN_REFS);
    allocation_begin();
    PERFORM(r[reg] = neap_alloc(m, layouts[kind->slot], len), NUM(reg), NUM(kind->slot), NUM(len));
    allocation_end();
    if (receive(reg, object_new(kind, len)) == REFUSED) {
        return REFUSED;
    }
    store_somewhere(reg);
    return DONE;
}

static outcome make_anchor(void) {
    const uint32_t reg = any_register();
    if (!anchor_is_wanted(ANCHOR_ARRAY)) {
        return SKIPPED;
    }
    return make_array(reg, 4 + below(28)) == REFUSED ? REFUSED : anchor_to(ANCHOR_ARRAY, reg);
}

/* Gives every word of an array an object of its own, which has one of its own. */
static outcome fill_array(void) {
    const family *const pair = family_at(SLOT_PAIR);
    const family *const number = family_at(NEAP_BUILTIN_INT);
    uint32_t reg = any_register();
    const uint32_t len = 3 + magnitude(trait_of(TRAIT_LARGE_OBJECTS) != 0 && one_in(8) ? 14 : 9);
    const bool is_found = one_in(2) && fetch_where(is_array, &reg) != NULL;
    if (pair == NULL || (!is_found && make_array(reg, len) == REFUSED)) {
        return REFUSED;
    }
    node *const array = held(reg);
    const neap_repr repr = array->cells[0].repr;
    uint32_t count = 0;
    while (repr != NEAP_REPR_PAIRED && count < MAX_FILLED &&
           continues_run((place){array, 0, reg}, count, repr)) {
        count++;
    }
    const neap_word tag = world.encodings[repr].value;
    const neap_word first_stamp = stamp + 1;
    if (world.plan.step == NEAP_STEP_STABLE) {
        registers_lose();
    }
    SAY("populate(r[reg], count, tag, repr)", NUM(reg), NUM(count), HEX(tag), REPR(repr));
    count = populate(r[reg], count, tag, repr);
    for (uint32_t i = 0; i < count; i++) {
        node *const item = object_new(pair, 0);
        item->cells[2].object = object_new(number, 0);
        item->cells[1].bits = item->cells[2].object->cells[0].bits = first_stamp + i;
        array->cells[i] = (cell){.object = item, .bits = tag, .repr = repr};
    }
    return DONE;
}

static outcome load_root(void) {
    const uint32_t reg = any_register();
    hold(reg, NULL);
    return fetch(reg) != NULL ? DONE : SKIPPED;
}

static outcome load_field(void) {
    const uint32_t from = any_register();
    const uint32_t reg = any_register();
    return fetch(from) != NULL && descend(reg, from) ? DONE : SKIPPED;
}

static outcome store_field(void) {
    const uint32_t reg = any_register();
    fetch(reg);
    const place to = place_in(reg);
    if (to.holder == NULL) {
        return SKIPPED;
    }
    store(to, any_datum(cell_at(to)->repr));
    return DONE;
}

static void erase(place where) {
    const neap_repr repr = cell_at(where)->repr;
    if (cell_at(where)->role == ROLE_STRONG && where.holder->kind != NODE_OPAQUE) {
        store(where, scalar_datum(repr));
    }
}

/* Leaves the new place as the only way to an object, which is what a marker may miss. */
static outcome move_reference(void) {
    const uint32_t from = any_register();
    const uint32_t reg = (from + 1) % world.plan.register_count;
    node *const holder = fetch(from);
    const place source =
        place_with_object(holder != NULL && holder->annex != NULL ? holder->annex : holder, from);
    if (!load(reg, source)) {
        return SKIPPED;
    }
    erase(source);
    hold(from, NULL);
    store_somewhere(reg);
    return DONE;
}

static outcome store_run(void) {
    const uint32_t most = 1 + magnitude(12);
    uint32_t target = 0;
    uint32_t source = 0;
    fetch_where(is_array, &target);
    fetch_where(is_array, &source);
    const place to = place_in(target);
    const place from = place_in(source);
    if (to.holder == NULL || from.holder == NULL || to.holder->kind == NODE_STACK) {
        return SKIPPED;
    }
    const neap_repr repr = cell_at(to)->repr;
    const uint32_t stride = neap_repr_stride(repr);
    uint32_t count = 0;
    while (count < most && continues_run(to, count * stride, repr) &&
           continues_run(from, count * stride, repr)) {
        count++;
    }
    if (count == 0) {
        return SKIPPED;
    }
    neap_word *const first = slot_at(to);
    const neap_word *const origin = slot_at(from);
    PERFORM(neap_store_run(m, neap_slots_of(first, count, repr), origin), SLOT(first, to),
            NUM(count), REPR(repr), SLOT(origin, from));
    memmove(cell_at(to), cell_at(from), sizeof(cell) * count * stride);
    if (extra(50) && from.holder != to.holder) {
        erase(from);
    }
    return DONE;
}

/* No poll comes between the stores, so a small budget has the log drop its duplicates. */
static outcome flood_log(void) {
    const uint32_t reg = any_register();
    const uint32_t budget = trait_of(TRAIT_YOUNG_BUDGET);
    const uint32_t count = budget != 0 && budget <= 1 << 16 && extra(50) ? 4096 + budget / 8 : 1;
    const uint32_t stride = one_in(4) ? 1 : 256;
    uint32_t index = 0;
    if (fetch(reg) == NULL || (index = saved_next()) == 0) {
        return SKIPPED;
    }
    PERFORM(flood(r[reg], count, stride), NUM(reg), NUM(count), NUM(stride));
    PERFORM(saved[index] = ballast[0], NUM(index));
    world.ballast->cells[0] = (cell){.bits = ballast[0], .role = ROLE_FIXED, .saved = index};
    return DONE;
}

static outcome set_client_bits(void) {
    const uint32_t reg = any_register();
    const uint32_t bits = below(NEAP_HEADER_CLIENT_MASK + 1);
    if (fetch(reg) == NULL || held(reg)->has_copy) {
        return SKIPPED;
    }
    const family *const kind = held(reg)->family;
    const bool is_pair = kind != NULL && kind->kind == FAMILY_PAIR;
    if (world.families[SLOT_PAIR].registered) {
        CHECK(neap_object_is(m, r[reg], pair_descriptor()) == is_pair,
              "an object was taken for one of another type", NUM(reg), NUM(is_pair));
    }
    PERFORM(neap_object_set_bits(r[reg], bits), NUM(reg), NUM(bits));
    held(reg)->client_bits = bits;
    return DONE;
}

static outcome ask_too_much(void) {
    const family *const kind = family_at(any_family_slot());
    const size_t len = one_in(2) ? SIZE_MAX - below(4) : ((size_t)1 + below(4)) << (32 + below(30));
    if (kind == NULL) {
        return REFUSED;
    }
    if (kind->stride_bytes == 0 || kind->kind == FAMILY_BOX) {
        return SKIPPED;
    }
    PERFORM(cursor = neap_alloc(m, layouts[kind->slot], len), NUM(kind->slot), HEX(len));
    CHECK(cursor == NULL && neap_last_error(m)->status == NEAP_TOO_LARGE,
          "an absurd length was not refused as too large");
    return DONE;
}

void make_litter(void) {
    const uint32_t bytes = 8 * magnitude(10);
    const uint32_t count = 1 + (bytes < 512 ? below(8) : magnitude(3));
    allocation_begin();
    PERFORM(litter(count, bytes), NUM(count), NUM(bytes));
    allocation_end();
}

static outcome drop_litter(void) {
    make_litter();
    return DONE;
}

const operation object_operations[] = {
    {"allocate", allocate_zeroed, 400, true},
    {"allocate a copy", allocate_copied, 400, true},
    {"allocate stable", allocate_stable, 60, false},
    {"prepend", prepend, 100, false},
    {"make an anchor", make_anchor, 40, true},
    {"fill an array", fill_array, 4, false},
    {"litter", drop_litter, 60, false},
    {"load a root", load_root, 100, true},
    {"load a field", load_field, 200, true},
    {"store a field", store_field, 500, true},
    {"move a reference", move_reference, 150, false},
    {"store a run", store_run, 60, false},
    {"flood the log", flood_log, 8, false},
    {"set client bits", set_client_bits, 20, false},
    {"absurd length", ask_too_much, 2, false},
    {0},
};
