/* Operations on growable buffers.
 *
 * The storage is an ordinary node, so any operation may load it and store to its elements. Its
 * cells are fixed from the length on. When to grow, and by how much, is the library's choice.
 * Fitted storage is kept elsewhere too, and the model leaves it as it was. */
#include <string.h>

#include "places.h"

enum {
    CELL_STORAGE,
    CELL_LAYOUT,
    CELL_SIZES,
    BUFFER_CELLS,
    MAX_BUFFER_BYTES = 1 << 17,
};

static neap_buffer *buffer_in(uint32_t reg) {
    return r[reg];
}

static void fix_from(node *storage, uint32_t length) {
    const family *const kind = storage->family;
    const uint32_t first = length * kind->element_words;
    for (uint32_t i = 0; i < storage->count; i++) {
        const bool is_fixed = i >= first || storage->cells[i].repr == NEAP_REPR_TAG;
        storage->cells[i].role = is_fixed ? ROLE_FIXED : ROLE_STRONG;
    }
}

void node_put_bytes(node *object, size_t offset, uint8_t byte, size_t count) {
    for (size_t at = offset; at < offset + count; at++) {
        ((uint8_t *)&object->cells[at / 8].bits)[at % 8] = byte;
    }
}

/* Gives the buffer new storage that holds its elements. */
static void replace_storage(node *buffer, uint32_t capacity) {
    const family *const kind = buffer->element_family;
    const node *const old = buffer->cells[CELL_STORAGE].object;
    node *const storage = object_new(kind, capacity);
    storage->is_storage = true;
    if (old != NULL) {
        const size_t bytes = (size_t)buffer->len * kind->stride_bytes;
        memcpy(storage->cells, old->cells, family_words(kind, buffer->len) * sizeof(cell));
        node_put_bytes(storage, bytes, 0, -bytes % 8);
    }
    buffer->cells[CELL_STORAGE].object = storage;
}

static void set_sizes(node *buffer, uint32_t length, uint32_t capacity) {
    buffer->len = length;
    buffer->cells[CELL_SIZES].bits = length | (uint64_t)capacity << 32;
}

/* Follows a call that succeeded, and may have grown the buffer. Returns the storage. */
static node *settle_storage(uint32_t reg, node *buffer, uint32_t length) {
    const uint32_t capacity = buffer_in(reg)->capacity;
    hold(reg, buffer);
    CHECK(((neap_buffer *)r[reg])->capacity >= length, "a buffer has no room for its elements",
          NUM(reg), NUM(length));
    if (capacity != buffer->cells[CELL_SIZES].bits >> 32) {
        replace_storage(buffer, capacity);
    }
    set_sizes(buffer, length, capacity);
    return buffer->cells[CELL_STORAGE].object;
}

static outcome finish(uint32_t reg, node *buffer, uint32_t length) {
    node *const storage = settle_storage(reg, buffer, length);
    if (storage != NULL) {
        fix_from(storage, length);
    }
    return DONE;
}

static outcome make_buffer(void) {
    const uint32_t reg = any_register();
    const uint32_t capacity = one_in(2) ? 0 : magnitude(5);
    const family *kind = family_at(any_family_slot());
    if (kind != NULL && (kind->shape < NEAP_SHAPE_STR || kind->shape > NEAP_SHAPE_ELEMENTS)) {
        kind = family_at(one_in(4) ? NEAP_BUILTIN_BYTES : NEAP_BUILTIN_REFS);
    }
    if (kind == NULL) {
        return REFUSED;
    }
    node *const buffer = node_new(NODE_OPAQUE, BUFFER_CELLS);
    node_fill(buffer, 0, NEAP_REPR_REF, ROLE_FIXED);
    buffer->cells[CELL_LAYOUT].role = ROLE_DEAD;
    buffer->element_family = kind;
    allocation_begin();
    PERFORM(r[reg] = neap_buffer_new(m, layouts[kind->slot], capacity), NUM(reg), NUM(kind->slot),
            NUM(capacity));
    allocation_end();
    if (receive(reg, buffer) == REFUSED) {
        return REFUSED;
    }
    finish(reg, buffer, 0);
    store_somewhere(reg);
    return DONE;
}

static bool is_buffer(const node *object) {
    return object->element_family != NULL;
}

static outcome append_packed(uint32_t reg, node *buffer, uint32_t count) {
    const uint32_t stride = buffer->element_family->stride_bytes;
    const uint32_t length = buffer->len;
    const uint8_t byte = (uint8_t)roll();
    allocation_begin();
    if (count == 1 && stride == 1) {
        PERFORM(answer = neap_buffer_push_byte(m, r[reg], byte), NUM(reg), NUM(byte));
    } else {
        PERFORM(answer =
                    neap_buffer_append(m, r[reg], memset(scratch, byte, count * stride), count),
                NUM(reg), NUM(byte), NUM(count), NUM(stride));
    }
    allocation_end();
    if (answer != NEAP_OK) {
        return REFUSED;
    }
    node_put_bytes(settle_storage(reg, buffer, length + count), (size_t)length * stride, byte,
                   (size_t)count * stride);
    return finish(reg, buffer, length + count);
}

static outcome append_words(uint32_t reg, node *buffer, uint32_t count) {
    const family *const kind = buffer->element_family;
    const uint32_t length = buffer->len;
    const node *const staged = stage(kind, count * kind->element_words);
    allocation_begin();
    if (staged->count == 1) {
        PERFORM(answer = neap_buffer_push_word(m, r[reg], scratch[0], kind->element[0]), NUM(reg),
                REPR(kind->element[0]));
    } else {
        PERFORM(answer = neap_buffer_append(m, r[reg], scratch, count), NUM(reg), NUM(count));
    }
    allocation_end();
    if (answer != NEAP_OK) {
        return REFUSED;
    }
    node *const storage = settle_storage(reg, buffer, length + count);
    memcpy(storage->cells + length * kind->element_words, staged->cells,
           staged->count * sizeof(cell));
    return finish(reg, buffer, length + count);
}

static outcome append(void) {
    const uint32_t count = one_in(4) ? 1 + magnitude(7) : 1;
    uint32_t reg = 0;
    node *const buffer = fetch_where(is_buffer, &reg);
    if (buffer == NULL) {
        return make_buffer();
    }
    const family *const kind = buffer->element_family;
    if ((buffer->len + count) * kind->stride_bytes > MAX_BUFFER_BYTES) {
        return SKIPPED;
    }
    return kind->element_words == 0 ? append_packed(reg, buffer, count)
                                    : append_words(reg, buffer, count);
}

static bool is_word_buffer(const node *object) {
    return is_buffer(object) && object->element_family->element_words == 1;
}

/* Whether or not the buffer is full, it must refuse a word that it would trace in another way. */
static outcome push_wrong_word(void) {
    const neap_repr repr = (neap_repr)below(NEAP_REPR_PAIRED + 1);
    uint32_t reg = 0;
    const node *const buffer = fetch_where(is_word_buffer, &reg);
    const neap_repr right = buffer != NULL ? buffer->element_family->element[0] : repr;
    if (repr == right || (!neap_repr_may_be_ref(repr) && !neap_repr_may_be_ref(right))) {
        return SKIPPED;
    }
    PERFORM(answer = neap_buffer_push_word(m, r[reg], 0, repr), NUM(reg), REPR(repr));
    CHECK(answer == NEAP_BAD_ARGUMENT, "a buffer took a word of another representation");
    return DONE;
}

static outcome shorten(uint32_t reg, node *buffer) {
    const uint32_t length = below(buffer->len);
    const family *const kind = buffer->element_family;
    node *const storage = buffer->cells[CELL_STORAGE].object;
    PERFORM(neap_buffer_truncate(m, r[reg], length), NUM(reg), NUM(length));
    if (storage->is_fitted) {
        set_sizes(buffer, length, length);
        buffer->cells[CELL_STORAGE].object = length != 0 ? storage : NULL;
        return DONE;
    }
    if (kind->element_words == 0) {
        node_put_bytes(storage, (size_t)length * kind->stride_bytes, 0,
                       (size_t)(buffer->len - length) * kind->stride_bytes);
    } else {
        const uint32_t first = length * kind->element_words;
        family_fill(kind, storage->cells + first, storage->count - first);
    }
    return finish(reg, buffer, length);
}

static outcome truncate_buffer(void) {
    uint32_t reg = 0;
    node *const buffer = fetch_where(is_buffer, &reg);
    return buffer != NULL && buffer->len != 0 ? shorten(reg, buffer) : SKIPPED;
}

static outcome keep_storage(uint32_t reg, node *buffer) {
    const node *const old = buffer->cells[CELL_STORAGE].object;
    if (old == NULL || old->len != buffer->len) {
        replace_storage(buffer, buffer->len);
    }
    set_sizes(buffer, buffer->len, buffer->len);
    finish(reg, buffer, buffer->len);
    buffer->cells[CELL_STORAGE].object->is_fitted = true;
    const uint32_t kept = (reg + 1) % world.plan.register_count;
    load(kept, (place){buffer, CELL_STORAGE, reg});
    if (extra(50) && buffer->len != 0) {
        shorten(reg, buffer);
    }
    if (extra(75)) {
        store_somewhere(kept);
    }
    return DONE;
}

static outcome resize_buffer(void) {
    const uint32_t more = one_in(2) ? magnitude(8) : 0;
    uint32_t reg = 0;
    node *const buffer = fetch_where(is_buffer, &reg);
    if (buffer == NULL) {
        return SKIPPED;
    }
    allocation_begin();
    if (more == 0) {
        PERFORM(answer = neap_buffer_fit(m, r[reg]), NUM(reg));
    } else {
        PERFORM(answer = neap_buffer_reserve(m, r[reg], more), NUM(reg), NUM(more));
    }
    allocation_end();
    if (answer != NEAP_OK) {
        return REFUSED;
    }
    return more == 0 ? keep_storage(reg, buffer) : finish(reg, buffer, buffer->len);
}

const operation buffer_operations[] = {
    {"make a buffer", make_buffer, 15, false},        {"append", append, 80, false},
    {"push a wrong word", push_wrong_word, 4, false}, {"truncate", truncate_buffer, 20, false},
    {"reserve or fit", resize_buffer, 15, false},     {0},
};
