/* Choosing places and values, loading and storing, and what a safepoint does to the registers. */
#include "places.h"

enum {
    SEARCH_WORDS = 12, /* how far from a chosen word a better one is looked for */
    HOT_WORDS = 16,
};

const char *place_text(place where) {
    return textf("%s[%u]", node_text(where.holder, textf("r[%u]", where.via)), where.index);
}

const char *datum_text(const datum *value) {
    const unsigned long long bits = value->model.bits;
    if (value->model.object != NULL) {
        return bits == 0 ? textf("(neap_word)r[%u]", value->source)
                         : textf("((neap_word)r[%u] | %#llx)", value->source, bits);
    }
    if (value->model.saved != 0) {
        return textf("saved[%u]", value->model.saved);
    }
    return value->stamped ? "++stamp" : textf("%#llx", bits);
}

neap_repr any_reference_repr(void) {
    const uint32_t choice = below(8);
    return choice < 5 ? NEAP_REPR_REF + choice : NEAP_REPR_REF;
}

uint32_t any_index(uint32_t count) {
    if (count <= 2 * HOT_WORDS) {
        return below(count);
    }
    const uint64_t hot = below(HOT_WORDS);
    return hot * (count - 1) / (HOT_WORDS - 1);
}

static bool is_loadable(const cell *word) {
    return word->object != NULL && word->role != ROLE_DEAD && word->role != ROLE_LANDMARK;
}

static bool is_storable(const cell *word) {
    return word->role == ROLE_STRONG || word->role == ROLE_WEAK || word->role == ROLE_LATE_WEAK;
}

static bool takes_references(const cell *word) {
    return is_storable(word) && neap_repr_may_be_ref(word->repr);
}

static place search_near(node *holder, uint32_t via, bool (*fits)(const cell *)) {
    if (holder == NULL || holder->count == 0) {
        return NOWHERE;
    }
    uint32_t index = any_index(holder->count);
    for (uint32_t tried = 0; tried < SEARCH_WORDS && tried < holder->count; tried++) {
        if (fits(&holder->cells[index])) {
            return (place){holder, index, via};
        }
        index = index + 1 < holder->count ? index + 1 : 0;
    }
    return NOWHERE;
}

static node *part_of(node *object) {
    return object != NULL && object->annex != NULL && !one_in(8) ? object->annex : object;
}

bool load(uint32_t reg, place from) {
    if (from.holder == NULL || !is_loadable(cell_at(from))) {
        return false;
    }
    const cell *const source = cell_at(from);
    const neap_word *const slot = slot_at(from);
    if (source->role >= ROLE_WEAK && (is_about_to_clear(source, slot) || *slot == 0)) {
        return false;
    }
    const uint64_t tag = source->bits;
    SAY(tag == 0 ? "r[reg] = (void *)word" : "r[reg] = (void *)(word ^ tag)", NUM(reg), HEX(tag),
        TEXT(word, place_text(from)));
    r[reg] = (neap_object *)(*slot ^ tag);
    node *const object = source->object;
    CHECK(neap_object_layout_id(r[reg]) == object->layout_id, "an object has the wrong layout",
          NUM(reg), NUM(object->layout_id));
    hold(reg, object);
    return true;
}

place place_with_object(node *holder, uint32_t via) {
    return search_near(holder, via, is_loadable);
}

bool descend(uint32_t reg, uint32_t from) {
    return load(reg, place_with_object(part_of(held(from)), from));
}

node *fetch(uint32_t reg) {
    const dice outer = dice_fork();
    for (uint32_t tried = 0; tried < 2 && held(reg) == NULL; tried++) {
        if (load(reg, any_root_object())) {
            for (uint32_t hops = below(4); hops > 0 && descend(reg, reg); hops--) {
            }
        }
    }
    current_dice = outer;
    return held(reg);
}

node *fetch_where(bool (*fits)(const node *), uint32_t *reg) {
    const dice outer = dice_fork();
    const uint32_t count = world.plan.register_count;
    const uint32_t first = any_register();
    node *found = NULL;
    for (uint32_t i = 0; i < count + 2 && found == NULL; i++) {
        *reg = (first + i) % count;
        if (i >= count) {
            hold(*reg, NULL);
            fetch(*reg);
        }
        found = held(*reg) != NULL && fits(held(*reg)) ? held(*reg) : NULL;
    }
    current_dice = outer;
    return found;
}

place place_among(node *holder, uint32_t via) {
    return search_near(holder, via, one_in(8) ? is_storable : takes_references);
}

place place_in(uint32_t reg) {
    const dice outer = dice_fork();
    node *const holder = part_of(held(reg));
    const bool is_writable = holder != NULL && holder->kind != NODE_OPAQUE;
    const place found = is_writable ? place_among(holder, reg) : NOWHERE;
    current_dice = outer;
    return found;
}

place any_place(uint32_t spared) {
    const dice outer = dice_fork();
    const uint32_t reg = any_register();
    place found = NOWHERE;
    if (reg != spared && !one_in(3) && fetch(reg) != NULL) {
        found = place_in(reg);
    }
    if (found.holder == NULL) {
        found = place_in_roots();
    }
    current_dice = outer;
    return found;
}

datum datum_of(uint32_t reg, neap_repr repr) {
    const neap_encoding *const encoding = &world.encodings[repr];
    const uint64_t noise = roll();
    datum value = {.model = {.object = held(reg), .repr = repr}, .source = reg};
    if (repr == NEAP_REPR_PAIRED) {
        value.tag = encoding->value | (noise & 0xff & ~encoding->mask);
    } else {
        value.model.bits = encoding->value | (noise & encoding->strip & ~encoding->mask);
    }
    value.word = (neap_word)r[reg] | value.model.bits;
    return value;
}

/* Makes `bits` fail an encoding's test for a reference. */
static uint64_t disguise(uint64_t bits, const neap_encoding *encoding) {
    const uint64_t lowest = encoding->mask & -encoding->mask;
    return (bits & encoding->mask) == encoding->value ? bits ^ lowest : bits;
}

datum scalar_datum(neap_repr repr) {
    const neap_encoding *const encoding = &world.encodings[repr];
    const uint64_t noise = roll();
    const bool is_zero = one_in(3);
    datum value = {.model = {.repr = repr}};
    switch (repr) {
    case NEAP_REPR_REF:
    case NEAP_REPR_TAG:
        break;
    case NEAP_REPR_BOOL:
        value.word = noise & 1;
        break;
    case NEAP_REPR_FOREIGN:
        value.word = is_zero ? 0 : (noise & 0xffff) | (noise >> 63) << 63;
        break;
    case NEAP_REPR_TAGGED:
    case NEAP_REPR_NANBOX:
        value.word = is_zero ? 0 : disguise(noise, encoding);
        break;
    case NEAP_REPR_PAIRED:
        value.tag = disguise(noise & 0xff, encoding);
        __attribute__((fallthrough));
    default:
        value.word = ++stamp;
        value.stamped = true;
    }
    value.model.bits = value.word;
    return value;
}

/* A scalar that looks as much like the reference in a register as its representation allows. */
static datum decoy_datum(uint32_t reg, neap_repr repr, uint32_t index) {
    const neap_encoding *const encoding = &world.encodings[repr];
    const uint64_t wrong = disguise(encoding->value, encoding);
    const uint64_t tag = repr == NEAP_REPR_PAIRED ? 0 : wrong;
    PERFORM(saved[index] = (neap_word)r[reg] | tag, NUM(index), NUM(reg), HEX(tag));
    return (datum){.word = saved[index],
                   .tag = wrong,
                   .model = {.bits = saved[index], .repr = repr, .saved = index}};
}

datum any_datum(neap_repr repr) {
    const dice outer = dice_fork();
    const uint32_t reg = any_register();
    const bool hides_addresses = repr <= NEAP_REPR_INT || repr >= NEAP_REPR_TAGGED;
    uint32_t index = 0;
    datum value;
    if (neap_repr_may_be_ref(repr) && !one_in(6) && fetch(reg) != NULL) {
        value = datum_of(reg, repr);
    } else if (hides_addresses && one_in(4) && held(reg) != NULL && (index = saved_next()) != 0) {
        value = decoy_datum(reg, repr, index);
    } else {
        value = scalar_datum(repr);
    }
    current_dice = outer;
    return value;
}

/* The tag of a paired value is written before its word. */
static void write_tag(place to, const datum *value) {
    if (value->model.repr == NEAP_REPR_PAIRED) {
        to.index++;
        PERFORM(*slot_at(to) = value->tag, TEXT(*slot_at(to), place_text(to)), HEX(value->tag));
    }
}

static void store_in_model(place to, const datum *value) {
    cell *const target = cell_at(to);
    const role part = target->role == ROLE_DEAD ? ROLE_STRONG : target->role;
    *target = value->model;
    target->role = part;
    if (value->model.repr == NEAP_REPR_PAIRED) {
        target[1] = (cell){.bits = value->tag, .repr = NEAP_REPR_TAG, .role = ROLE_FIXED};
    }
}

void write_plain(place to, datum value) {
    write_tag(to, &value);
    PERFORM(*slot_at(to) = value.word, TEXT(*slot_at(to), place_text(to)),
            DATUM(value.word, value));
    store_in_model(to, &value);
}

static void store_with_barrier(place to, datum value) {
    neap_word *const slot = slot_at(to);
    const neap_repr repr = value.model.repr;
    const neap_word word = value.word;
    const bool is_special = one_in(2);
    if (is_special && repr == NEAP_REPR_REF) {
        PERFORM(neap_store(m, slot, (void *)word), SLOT(slot, to), DATUM(word, value));
    } else if (is_special && repr == NEAP_REPR_PAIRED) {
        PERFORM(neap_store_paired(m, slot, word, value.tag), SLOT(slot, to), DATUM(word, value),
                HEX(value.tag));
    } else if (is_special && one_in(4)) {
        PERFORM(neap_atomic_store(m, slot, word, repr), SLOT(slot, to), DATUM(word, value),
                REPR(repr));
    } else {
        write_tag(to, &value);
        PERFORM(neap_store_word(m, slot, word, repr), SLOT(slot, to), DATUM(word, value),
                REPR(repr));
    }
    store_in_model(to, &value);
    cover("stores", repr_name(repr), 1);
}

static void store_weakly(place to, datum value) {
    neap_word *const slot = slot_at(to);
    const neap_repr repr = value.model.repr;
    const bool late = cell_at(to)->role == ROLE_LATE_WEAK;
    const bool is_root = to.holder->kind == NODE_WEAK_ROOTS;
    neap_object *const holder = is_root ? NULL : r[to.via];
    write_tag(to, &value);
    PERFORM(neap_store_weak(m, holder, slot, value.word, &weaknesses[late][repr]),
            TEXT(holder, is_root ? "NULL" : textf("r[%u]", to.via)), SLOT(slot, to),
            DATUM(value.word, value), NUM(late), REPR(repr));
    store_in_model(to, &value);
    cover("stores", "weak", 1);
}

static void store_to_stack(place to, datum value) {
    if (frame_owns(to)) {
        write_plain(to, value);
        frame_revive(to);
        return;
    }
    const bool is_running = to.holder == world.stack;
    neap_fiber *const fiber = is_running ? fibers[1] : r[to.via];
    const neap_repr repr = value.model.repr;
    if (!neap_repr_may_be_ref(repr)) {
        write_plain(to, value);
        return;
    }
    write_tag(to, &value);
    PERFORM(neap_store_stack(m, fiber, to.index, value.word, repr),
            TEXT(fiber, is_running ? "fibers[1]" : textf("r[%u]", to.via)), NUM(to.index),
            DATUM(value.word, value), REPR(repr));
    store_in_model(to, &value);
    cover("stores", is_running ? "outer frame" : "suspended fiber", 1);
}

static void store_to_object(place to, datum value) {
    node *const object = to.holder->owner != NULL ? to.holder->owner : to.holder;
    const uint32_t form = below(16);
    const bool is_open = world.plan.step == NEAP_STEP_STABLE || object->open_epoch == world.epoch;
    const role part = cell_at(to)->role;
    if (!neap_repr_may_be_ref(value.model.repr) || (is_open && form < 10)) {
        write_plain(to, value);
    } else if (object->kind != NODE_FIBER && form >= (trait_of(TRAIT_WHOLE_STORES) ? 2
                                                      : to.holder == object        ? 15
                                                                                   : 12)) {
        PERFORM(neap_store_whole(m, r[to.via]), NUM(to.via));
        object->open_epoch = world.epoch;
        write_plain(to, value);
        cover("stores", "whole holder", 1);
    } else if ((part == ROLE_WEAK || part == ROLE_LATE_WEAK) && form != 0 &&
               !to.holder->changes_mode) {
        store_weakly(to, value);
    } else {
        store_with_barrier(to, value);
    }
}

void store(place to, datum value) {
    const dice outer = dice_fork();
    switch (to.holder->kind) {
    case NODE_STACK:
        store_to_stack(to, value);
        break;
    case NODE_GLOBAL:
        store_with_barrier(to, value);
        break;
    case NODE_HANDLE:
        PERFORM(neap_handle_set(m, handles[to.holder->row], (void *)value.word),
                NUM(to.holder->row), DATUM(value.word, value));
        store_in_model(to, &value);
        break;
    case NODE_LOCALS:
        write_plain(to, value);
        if (to.holder == world.own) {
            world.own_depth = (int)world.stack->depth;
        }
        break;
    case NODE_WEAK_ROOTS:
        store_weakly(to, value);
        break;
    default:
        store_to_object(to, value);
    }
    current_dice = outer;
}

void store_somewhere(uint32_t reg) {
    const place to = any_place(reg);
    if (to.holder != NULL && neap_repr_may_be_ref(cell_at(to)->repr)) {
        store(to, datum_of(reg, cell_at(to)->repr));
    }
}

static void registers_keep(uint32_t first, uint32_t second) {
    for (uint32_t reg = 0; reg < REGISTER_COUNT; reg++) {
        if (reg != first && reg != second) {
            hold(reg, NULL);
        }
    }
    world.epoch++;
}

void registers_lose(void) {
    registers_keep(REGISTER_COUNT, REGISTER_COUNT);
}

void registers_spill(uint32_t first, uint32_t second) {
    PERFORM(spill(first, second), NUM(first), NUM(second));
    registers_keep(first, second);
    world.spilled = true;
}

void safepoint_begin(void) {
    const uint32_t first = any_register();
    const uint32_t other = any_register();
    const uint32_t second = held(other) != NULL ? other : first;
    if (extra(60) && held(first) != NULL) {
        registers_spill(first, second);
    } else {
        registers_lose();
    }
}

void safepoint_end(void) {
    if (world.spilled) {
        PERFORM(unspill());
        world.spilled = false;
    }
}

void allocation_begin(void) {
    if (world.plan.step == NEAP_STEP_STABLE) {
        safepoint_begin();
    }
}

void allocation_end(void) {
    if (world.plan.step == NEAP_STEP_STABLE) {
        safepoint_end();
    }
}

outcome receive(uint32_t reg, node *object) {
    if (r[reg] == NULL) {
        hold(reg, NULL);
        return REFUSED;
    }
    object->open_epoch = world.epoch;
    if (object->family == NULL) {
        object->layout_id = neap_object_layout_id(r[reg]);
    } else if ((object->family->flags & NEAP_LAYOUT_BORN_STABLE) != 0) {
        CHECK(!neap_object_is_young(m, r[reg]), "a born-stable object is young", NUM(reg));
    }
    hold(reg, object);
    return DONE;
}
