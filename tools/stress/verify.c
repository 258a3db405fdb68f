/* Compares the heap with the model, by walking both from the roots.
 *
 * The walk is depth first, so the transcript can always hold just the path to the node at hand.
 * Whether the walk ends at a wrong word or in a crash, the reproducer then takes the same path. */
#include <stdlib.h>
#include <string.h>

#include "../common/system.h"
#include "model.h"

enum {
    WORDS_VERIFIED_PER_STEP = 16
};

typedef struct walk {
    certainty known;
    node *pending;
    node **by_address; /* open addressing */
    size_t capacity;
    size_t count;
} walk;

static bool is_annex(const node *holder) {
    return holder->kind == NODE_BUFFER || holder->kind == NODE_STACK;
}

/* Writes the statement that moves `cursor` from a node to the object in one of its words. */
static void say_follow(const node *holder, uint32_t index) {
    const uint64_t tag = holder->cells[index].bits;
    SAY(tag == 0 ? "cursor = (void *)slots[index]" : "cursor = (void *)(slots[index] ^ tag)",
        TEXT(slots, node_text(holder, "cursor")), NUM(index), HEX(tag));
}

/* Writes the statements that keep `cursor` as `rival`, and then go to where `target` was seen. */
static void say_rival(node *target) {
    SAY("rival = cursor");
    node *path = NULL;
    for (node *each = target; each->parent != NULL; each = each->parent) {
        each->next = path;
        path = each;
    }
    for (; path != NULL; path = path->next) {
        if (!is_annex(path)) {
            say_follow(path->parent, path->parent_index);
        }
    }
}

static node **address_entry(const walk *state, const neap_object *address) {
    size_t index = scramble((uintptr_t)address);
    for (;; index++) {
        node **const entry = &state->by_address[index & (state->capacity - 1)];
        if (*entry == NULL || (*entry)->address == address) {
            return entry;
        }
    }
}

static void address_resize(walk *state, size_t capacity) {
    const walk old = *state;
    state->by_address = must_allocate(capacity * sizeof(node *));
    state->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.by_address[i] != NULL) {
            *address_entry(state, old.by_address[i]->address) = old.by_address[i];
        }
    }
    free(old.by_address);
}

static void schedule(walk *state, node *target, node *parent, uint32_t index, void *address) {
    target->seen_in = world.verification;
    target->parent = parent;
    target->parent_index = index;
    target->address = address;
    target->transcript_mark = transcript_mark();
    target->next = state->pending;
    state->pending = target;
}

static void follow(walk *state, node *holder, uint32_t index, neap_word word) {
    node *const target = holder->cells[index].object;
    neap_object *const address = (neap_object *)(word ^ holder->cells[index].bits);
    if (target->seen_in == world.verification) {
        if (target->address != address) {
            say_follow(holder, index);
            say_rival(target);
            cursor = target->address;
            rival = address;
            CHECK(cursor == rival, "two references to one object differ");
        }
        return;
    }
    node **const entry = address_entry(state, address);
    if (*entry != NULL) {
        say_follow(holder, index);
        say_rival(*entry);
        cursor = rival = address;
        CHECK(cursor != rival, "two objects have one address");
    }
    *entry = target;
    schedule(state, target, holder, index, address);
    if (2 * ++state->count > state->capacity) {
        address_resize(state, 4 * state->capacity);
    }
}

/* Whether a weak cell may have been cleared by now. */
static bool may_be_clear(const cell *weak) {
    const reach reached = reach_of(weak->object);
    if (weak->role == ROLE_WEAK) {
        return reached != REACH_STRONG || world.attachment_count > 0;
    }
    return reached == REACH_NONE;
}

/* A holder that is itself resurrected may keep whatever is resurrected with it. */
static bool must_be_clear(const walk *state, const node *holder, const cell *weak) {
    const reach reached = reach_of(weak->object);
    return (state->known != AFTER_ANYTHING && reached == REACH_NONE) ||
           (state->known == AFTER_FIRST_COLLECTION && reached == REACH_KEPT &&
            weak->role == ROLE_WEAK && reach_of(holder) == REACH_STRONG);
}

#define WORD_AT(holder) TEXT(slots, node_text(holder, "cursor")), NUM(index)

/* Brings a weak cell up to date with a slot that the library has cleared. */
static void settle(const walk *state, node *holder, const neap_word *slots, uint32_t index) {
    cell *const weak = &holder->cells[index];
    if (must_be_clear(state, holder, weak)) {
        CHECK(slots[index] == 0, "a weak slot outlived its target", WORD_AT(holder));
    }
    if (!may_be_clear(weak)) {
        CHECK(slots[index] != 0, "a weak slot was cleared while its target lived", WORD_AT(holder));
    }
    if (slots[index] != 0) {
        return;
    }
    holder->notices++;
    cover("events", "weak slots cleared", 1);
    if (weak->role == ROLE_KEY) {
        cell *const value = weak + neap_repr_stride(weak->repr);
        *value = (cell){.repr = value->repr, .role = value->role};
    }
    *weak = (cell){.repr = weak->repr, .role = weak->role};
}

static void compare_cell(walk *state, node *holder, const neap_word *slots, uint32_t index) {
    const cell *const expected = &holder->cells[index];
    const role part = expected->role;
    if (part == ROLE_DEAD ||
        (part == ROLE_LANDMARK &&
         (expected->object == NULL || reach_of(expected->object) == REACH_NONE))) {
        return;
    }
    if (is_about_to_clear(expected, &slots[index])) {
        if (part != ROLE_VALUE && expected->object != NULL && !may_be_clear(expected)) {
            CHECK(m->weak_guard == 0, "a weak slot reads as zero while its target lives");
        }
        return;
    }
    if (expected->object != NULL && part >= ROLE_WEAK && part <= ROLE_KEY) {
        settle(state, holder, slots, index);
    }
    const uint64_t bits = expected->bits;
    if (expected->object != NULL) {
        CHECK(slots[index] > bits && (slots[index] ^ bits) % 8 == 0, "a reference was lost",
              WORD_AT(holder), HEX(bits));
        follow(state, holder, index, slots[index]);
    } else {
        CHECK(slots[index] == bits, "a word changed", WORD_AT(holder),
              expected->saved == 0 ? HEX(bits) : TEXT(bits, textf("saved[%u]", expected->saved)));
    }
}

static void compare_header(const node *object) {
    const family *const kind = object->family;
    CHECK(neap_object_layout_id(cursor) == object->layout_id, "an object has the wrong layout",
          NUM(object->layout_id));
    CHECK(neap_object_bits(cursor) == object->client_bits, "an object's client bits changed",
          NUM(object->client_bits));
    if (kind != NULL && (kind->stride_bytes != 0 || kind->kind == FAMILY_BOX)) {
        CHECK(neap_object_len(cursor) == object->len, "an object has the wrong length",
              NUM(object->len));
    }
    if (kind != NULL && (kind->flags & NEAP_LAYOUT_ALIGN16) != 0) {
        CHECK((uintptr_t)cursor % 16 == 0, "an object lost its alignment");
    }
    if (object->hash != 0) {
        CHECK(neap_identity_hash(m, cursor) == saved[object->hash], "an identity hash changed",
              NUM(object->hash));
    }
}

static void compare_node(walk *state, node *holder) {
    transcript_retract(holder->transcript_mark);
    cursor = holder->address;
    if (holder->kind == NODE_BUFFER) {
        CHECK(table_of(cursor)->word_count == holder->count, "a live object was dropped",
              NUM(holder->count));
    } else if (holder->parent != NULL && !is_annex(holder)) {
        say_follow(holder->parent, holder->parent_index);
        compare_header(holder);
    }
    const neap_word *const slots = node_slots(holder, cursor);
    for (uint32_t i = 0; i < holder->count; i++) {
        compare_cell(state, holder, slots, i);
    }
    if (holder->kind == NODE_BUFFER) {
        CHECK(table_of(cursor)->slots[holder->count] >= holder->notices,
              "a weak slot was cleared with no notice", NUM(holder->count), NUM(holder->notices));
    }
    if (holder->annex != NULL) {
        schedule(state, holder->annex, holder, 0, cursor);
    }
}

static void compare_all(certainty known) {
    const size_t before = transcript_mark();
    walk state = {.known = known};
    address_resize(&state, 64);
    for (uint32_t i = 0; i < world.root_count; i++) {
        if (world.roots[i]->base != NULL && world.roots[i]->count > 0) {
            schedule(&state, world.roots[i], NULL, 0, NULL);
        }
    }
    while (state.pending != NULL) {
        node *const holder = state.pending;
        state.pending = holder->next;
        compare_node(&state, holder);
    }
    free(state.by_address);
    transcript_retract(before);
}

void verify(certainty known) {
    const double start = seconds_used();
    const survey live = model_survey();
    compare_all(known);
    if (known != AFTER_ANYTHING) {
        CHECK(tables_open <= live.tables, "a dead object was not dropped", NUM(live.tables));
        /* With no room to promote into, a collection leaves the young regions as they are. */
        const bool has_room = world.limit == 0 && !world.is_held && !memory_is_unreliable();
        /* A stable copy is an object of its own, and may outlast its original by a collection. */
        const size_t most = live.objects + world.copies;
        PERFORM(expect(census(has_room) <= most, "a dead object was not reclaimed"), NUM(has_room),
                NUM(most));
    }
    if (trait_of(TRAIT_LIBRARY_VERIFIER)) {
        PERFORM(expect(neap_heap_verify(m) != NEAP_CORRUPT, neap_last_error(m)->message));
        world.epoch++;
    }
    world.next_verification = world.position + live.words / WORDS_VERIFIED_PER_STEP;
    totals->verifications++;
    totals->verifying_seconds += seconds_used() - start;
}
