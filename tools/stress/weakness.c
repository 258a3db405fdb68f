/* Operations on tables with trace functions, weak references, ephemerons and finalizers. */
#include <string.h>

#include "places.h"

typedef enum table_mode {
    TABLE_STRONG,
    TABLE_WEAK,
    TABLE_EPHEMERONS,
} table_mode;

/* Makes the cells from `first` on those of a table like the one that the first cell belongs to. */
static void buffer_fill(node *buffer, uint32_t first, neap_repr repr, role part) {
    node_fill(buffer, first, repr, part);
    const size_t stride = neap_repr_stride(repr);
    for (size_t i = first + stride; part == ROLE_KEY && i < buffer->count; i += 2 * stride) {
        buffer->cells[i].role = ROLE_VALUE;
    }
}

static outcome make_table(table_mode mode) {
    const uint32_t reg = any_register();
    const bool pooled = !one_in(3) && pool_used < POOL_WORDS / 2;
    const neap_repr repr = any_reference_repr();
    const uint32_t count = 4 * (1 + (one_in(16) ? magnitude(9) : below(2)));
    /* Beside finalizers, the model could not tell when an early key's value lost its keeper. */
    const bool late = one_in(2) || (mode == TABLE_EPHEMERONS && trait_of(TRAIT_FINALIZERS));
    const family *const kind = family_at(pooled ? SLOT_POOLED_TABLE : SLOT_TABLE);
    if (kind == NULL) {
        return REFUSED;
    }
    node *const object = object_new(kind, 0);
    object->count = 0;
    allocation_begin();
    PERFORM(r[reg] = neap_alloc(m, layouts[kind->slot], 0), NUM(reg), NUM(kind->slot));
    allocation_end();
    if (receive(reg, object) == REFUSED) {
        return REFUSED;
    }
    PERFORM(table_open(r[reg], count, repr, pooled), NUM(reg), NUM(count), REPR(repr), NUM(pooled));
    role part = ROLE_STRONG;
    if (mode != TABLE_STRONG) {
        PERFORM(table_of(r[reg])->weakness = &weaknesses[late][repr], NUM(reg), NUM(late),
                REPR(repr));
        part = late ? ROLE_LATE_WEAK : ROLE_WEAK;
    }
    if (mode == TABLE_EPHEMERONS) {
        PERFORM(table_of(r[reg])->holds_ephemerons = 1, NUM(reg));
        part = ROLE_KEY;
    }
    object->annex = node_new(NODE_BUFFER, count);
    object->annex->owner = object;
    object->annex->changes_mode = mode != TABLE_EPHEMERONS && one_in(3);
    buffer_fill(object->annex, 0, repr, part);
    if (object->annex->changes_mode && anchor_is_wanted(ANCHOR_TABLE)) {
        return anchor_to(ANCHOR_TABLE, reg);
    }
    store_somewhere(reg);
    return DONE;
}

static outcome make_strong_table(void) {
    return make_table(TABLE_STRONG);
}

static outcome make_weak_table(void) {
    return make_table(TABLE_WEAK);
}

static bool is_growable(const node *object) {
    return object->family != NULL && object->family->kind == FAMILY_TABLE &&
           object->annex->count < 1024 &&
           (object->annex->cells[0].role == ROLE_STRONG || !trait_of(TRAIT_WEAK_LOADS));
}

static bool holds_ephemerons(const node *object) {
    return object->annex != NULL && object->annex->kind == NODE_BUFFER &&
           object->annex->cells[0].role == ROLE_KEY;
}

static outcome grow_table(void) {
    uint32_t reg = 0;
    if (fetch_where(is_growable, &reg) == NULL) {
        return SKIPPED;
    }
    node *const buffer = held(reg)->annex;
    const uint32_t old_count = buffer->count;
    buffer->count += 4 * (1 + below(4));
    PERFORM(table_grow(r[reg], buffer->count), NUM(reg), NUM(buffer->count));
    cell *const cells = model_take(buffer->count * sizeof(cell));
    buffer->cells = memcpy(cells, buffer->cells, old_count * sizeof(cell));
    buffer_fill(buffer, old_count, cells[0].repr, cells[0].role);
    return DONE;
}

static bool can_change_mode(const node *object) {
    return object->annex != NULL && object->annex->changes_mode;
}

static outcome change_mode(void) {
    uint32_t reg = any_register();
    if (!(one_in(2) && load(reg, (place){world.anchors[ANCHOR_TABLE], 0, 0})) &&
        fetch_where(can_change_mode, &reg) == NULL) {
        return anchor_is_wanted(ANCHOR_TABLE) ? make_weak_table() : SKIPPED;
    }
    node *const buffer = held(reg)->annex;
    const neap_repr repr = buffer->cells[0].repr;
    const bool was_strong = buffer->cells[0].role == ROLE_STRONG;
    const neap_weakness *const weakness = was_strong ? &weaknesses[0][repr] : NULL;
    if (trait_of(TRAIT_WEAK_LOADS)) {
        PERFORM(neap_store_whole(m, r[reg]), NUM(reg));
    }
    PERFORM(table_of(r[reg])->weakness = weakness, NUM(reg),
            TEXT(weakness, was_strong ? textf("&weaknesses[0][%d]", repr) : "NULL"));
    for (uint32_t i = 0; i < buffer->count; i += neap_repr_stride(repr)) {
        if (!was_strong && table_of(r[reg])->slots[i] == 0) {
            buffer->cells[i] = (cell){.repr = repr};
        }
        buffer->cells[i].role = was_strong ? ROLE_WEAK : ROLE_STRONG;
    }
    return DONE;
}

static outcome set_ephemeron(void) {
    uint32_t reg = 0;
    if (fetch_where(holds_ephemerons, &reg) == NULL) {
        return make_table(TABLE_EPHEMERONS);
    }
    node *const buffer = held(reg)->annex;
    const uint32_t key = any_register();
    const neap_repr repr = buffer->cells[0].repr;
    const uint32_t stride = neap_repr_stride(repr);
    const uint32_t index = 2 * stride * any_index(buffer->count / (2 * stride));
    if (fetch(key) == NULL) {
        return SKIPPED;
    }
    store((place){buffer, index, reg}, datum_of(key, repr));
    store((place){buffer, index + stride, reg}, any_datum(repr));
    return DONE;
}

static outcome finish_weak_object(uint32_t reg, node *object) {
    allocation_end();
    if (receive(reg, object) == REFUSED) {
        return REFUSED;
    }
    store_somewhere(reg);
    return DONE;
}

static outcome make_weak_reference(void) {
    const uint32_t reg = any_register();
    const uint32_t target = any_register();
    if (fetch(target) == NULL) {
        return SKIPPED;
    }
    node *const object = node_new(NODE_OPAQUE, 1);
    object->cells[0] = (cell){.object = held(target), .repr = NEAP_REPR_REF, .role = ROLE_WEAK};
    allocation_begin();
    PERFORM(r[reg] = neap_weak_new(m, r[target]), NUM(reg), NUM(target));
    return finish_weak_object(reg, object);
}

static outcome make_ephemeron(void) {
    const uint32_t reg = any_register();
    const uint32_t key = any_register();
    const uint32_t value = any_register();
    if (fetch(key) == NULL || fetch(value) == NULL) {
        return SKIPPED;
    }
    node *const object = node_new(NODE_OPAQUE, 2);
    object->cells[0] = (cell){.object = held(key), .repr = NEAP_REPR_REF, .role = ROLE_KEY};
    object->cells[1] = (cell){.object = held(value), .repr = NEAP_REPR_REF, .role = ROLE_VALUE};
    allocation_begin();
    PERFORM(r[reg] = neap_ephemeron_new(m, r[key], r[value]), NUM(reg), NUM(key), NUM(value));
    return finish_weak_object(reg, object);
}

static outcome attach_finalizer(void) {
    const uint32_t reg = any_register();
    const uintptr_t number = world.attachment_count;
    if (!trait_of(TRAIT_FINALIZERS) || number == MAX_ATTACHMENTS || fetch(reg) == NULL ||
        held(reg)->is_static) {
        return SKIPPED;
    }
    if (world.resurrected->count == 0) {
        PERFORM(resurrected = neap_handle_new(m, NULL));
        if (resurrected == NULL) {
            return REFUSED;
        }
        world.resurrected->base = words(resurrected);
        root_fill(world.resurrected, 1, NEAP_REPR_REF, ROLE_FIXED);
    }
    PERFORM(answer = neap_finalizer_attach(m, r[reg], finalize, (void *)number), NUM(reg),
            NUM(number));
    if (answer != NEAP_OK) {
        return REFUSED;
    }
    world.attachments[world.attachment_count++] = held(reg);
    return DONE;
}

void finalizers_expect_queue(void) {
    world.queue_length = 0;
    for (uint32_t i = 0; i < world.attachment_count; i++) {
        if (world.attachments[i] != NULL && reach_of(world.attachments[i]) != REACH_STRONG) {
            world.queue[world.queue_length++] = i;
        }
    }
    CHECK(neap_finalizers_pending(m) == world.queue_length,
          "the finalizers that were queued are not those of the dead", NUM(world.queue_length));
}

static outcome run_finalizer(void) {
    if (neap_finalizers_pending(m) == 0) {
        return SKIPPED;
    }
    registers_lose();
    PERFORM(expect(neap_finalizers_run(m, 1) == 1, "a queued finalizer did not run"));
    const uintptr_t number = finalized;
    if (world.queue_length > 0) {
        const uint32_t next = world.queue[--world.queue_length];
        CHECK(finalized == next, "finalizers ran out of order", NUM(next));
    }
    if (number >= world.attachment_count || world.attachments[number] == NULL) {
        CHECK(finalized != number, "a finalizer ran twice", NUM(number));
    }
    world.resurrected->cells[0].object = world.attachments[number];
    world.attachments[number] = NULL;
    if (one_in(2)) {
        const uint32_t reg = any_register();
        load(reg, (place){world.resurrected, 0, 0});
        PERFORM(neap_handle_set(m, resurrected, NULL));
        world.resurrected->cells[0].object = NULL;
    }
    return DONE;
}

static outcome queue_every_finalizer(void) {
    size_t waiting = 0;
    for (uint32_t i = 0; i < world.attachment_count; i++) {
        waiting += world.attachments[i] != NULL;
    }
    PERFORM(neap_finalizers_queue_all(m));
    CHECK(neap_finalizers_pending(m) == waiting, "a finalizer was lost", NUM(waiting));
    return DONE;
}

const operation weak_operations[] = {
    {"make a table", make_strong_table, 40, false},
    {"make a weak table", make_weak_table, 40, false},
    {"grow a table", grow_table, 30, false},
    {"change weakness", change_mode, 40, false},
    {"set an ephemeron", set_ephemeron, 40, false},
    {"make a weak reference", make_weak_reference, 30, false},
    {"make an ephemeron", make_ephemeron, 30, false},
    {"attach a finalizer", attach_finalizer, 20, true},
    {"run a finalizer", run_finalizer, 60, true},
    {"queue all finalizers", queue_every_finalizer, 1, false},
    {0},
};
