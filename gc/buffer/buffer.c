/* Growable buffers. The storage is zero beyond the length, so it is traced like any other run and
 * keeps nothing alive that was dropped. Fitted storage is the exception: the client may have kept
 * it, so it is never written, and the capacity stays at the length until growth replaces it. */
#include "gc/runtime/heap.h"

#include <string.h>

enum {
    FIRST_STORAGE_BYTES = 32
};

static const neap_field buffer_fields[] = {NEAP_REF_FIELD(neap_buffer, storage), NEAP_END_FIELDS};

static const neap_descriptor buffer_descriptor = {
    .name = "Buffer",
    .size = sizeof(neap_buffer),
    .align = _Alignof(neap_buffer),
    .fields = buffer_fields,
};

static bool is_bare_run(const neap_mutator *mutator, const neap_layout *layout) {
    return layout != NULL && layout_value_fault(&inner(mutator)->heap->layouts, layout) == NULL &&
           layout->spec.shape >= NEAP_SHAPE_STR && layout->spec.shape <= NEAP_SHAPE_ELEMENTS &&
           !has_operations(&layout->spec.operations);
}

neap_buffer *neap_buffer_new(neap_mutator *mutator, const neap_layout *layout, size_t capacity) {
    if (!is_bare_run(mutator, layout)) {
        fail(inner(mutator), NEAP_BAD_ARGUMENT,
             "a buffer needs a Str, Packed or Elements layout of this heap, with no operations, "
             "which '%.120s' is not",
             layout != NULL ? layout->spec.name : "(null)");
        return NULL;
    }
    neap_buffer *const buffer = neap_payload_alloc(mutator, &buffer_descriptor, 0);
    if (buffer == NULL) {
        return NULL;
    }
    const neap_repr repr = layout_repr_at(layout, 0);
    buffer->layout = layout;
    buffer->repr = neap_repr_may_be_ref(repr) ? repr : NEAP_REPR_BITS;
    return neap_buffer_reserve(mutator, buffer, capacity) == NEAP_OK ? buffer : NULL;
}

neap_buffer *neap_buffer_from(const neap_mutator *mutator, const neap_object *object) {
    const bool is_buffer =
        object != NULL && neap_object_layout(mutator, object)->descriptor == &buffer_descriptor;
    return is_buffer ? (neap_buffer *)object : NULL;
}

/* Moves to storage of `capacity`, with `count` of `values` after the present elements. They go in
 * as the allocation's own value, since that is what keeps them alive if it collects. */
static neap_status replace_storage(neap_mutator *mutator, neap_buffer *buffer, size_t capacity,
                                   const void *values, size_t count) {
    NEAP_ROOTS(mutator, &buffer);
    const size_t stride = buffer->layout->stride_bytes;
    const size_t added = values != NULL ? count * stride : 0;
    char *const storage = neap_alloc_slow(mutator, buffer->layout, capacity, values, added);
    if (storage == NULL) {
        return neap_last_error(mutator)->status;
    }
    if (buffer->storage != NULL) {
        memmove(storage + buffer->length * stride, storage, added);
        memcpy(storage, buffer->storage, buffer->length * stride);
    }
    NEAP_STORE(mutator, *(char **)&buffer->storage, storage);
    buffer->capacity = (uint32_t)capacity;
    buffer->is_fitted = false;
    return NEAP_OK;
}

static neap_status grow(neap_mutator *mutator, neap_buffer *buffer, const void *values,
                        size_t count) {
    const neap_layout *const layout = buffer->layout;
    const size_t most = size_min(UINT32_MAX, 8 * (size_t)UINT32_MAX / layout->stride_bytes);
    if (count > most - buffer->length) {
        return fail(inner(mutator), NEAP_TOO_LARGE,
                    "a buffer of layout '%.120s' cannot hold %zu elements more than its %u",
                    layout->spec.name, count, buffer->length);
    }
    const size_t ample =
        size_max(2 * (size_t)buffer->capacity, FIRST_STORAGE_BYTES / layout->stride_bytes);
    return replace_storage(mutator, buffer, size_max(buffer->length + count, size_min(ample, most)),
                           values, count);
}

neap_status neap_buffer_reserve(neap_mutator *mutator, neap_buffer *buffer, size_t more) {
    return more <= buffer->capacity - buffer->length ? NEAP_OK : grow(mutator, buffer, NULL, more);
}

/* Copies `count` elements from `values`, or zeroes them, with the barrier where it is needed. */
static void write_elements(neap_mutator *mutator, const neap_buffer *buffer, size_t first,
                           const void *values, size_t count) {
    const size_t bytes = count * buffer->layout->stride_bytes;
    char *const start = (char *)buffer->storage + first * buffer->layout->stride_bytes;
    if (layout_inner(buffer->layout)->element.run_count == 0) {
        (void)(values != NULL ? memmove(start, values, bytes) : memset(start, 0, bytes));
        return;
    }
    const neap_layout *const element = buffer->layout->spec.element;
    neap_word *const slots = (neap_word *)start;
    for (size_t base = 0; base < count * element->width; base += element->width) {
        /* Backwards, since the barrier reads a paired value's tag. */
        for (uint32_t at = element->width; at-- > 0;) {
            const neap_word word = values != NULL ? ((const neap_word *)values)[base + at] : 0;
            if (neap_repr_may_be_ref(element->words[at])) {
                neap_store_word(mutator, slots + base + at, word, element->words[at]);
            } else {
                slots[base + at] = word;
            }
        }
    }
}

neap_status neap_buffer_append(neap_mutator *mutator, neap_buffer *buffer, const void *values,
                               size_t count) {
    if (count > buffer->capacity - buffer->length) {
        const neap_status status = grow(mutator, buffer, values, count);
        if (status != NEAP_OK) {
            return status;
        }
    } else if (values != NULL && count != 0) {
        write_elements(mutator, buffer, buffer->length, values, count);
    }
    buffer->length += (uint32_t)count;
    return NEAP_OK;
}

neap_status neap_buffer_push_slow(neap_mutator *mutator, neap_buffer *buffer, neap_word word,
                                  neap_repr repr, uint32_t bytes) {
    if (buffer->layout->stride_bytes != bytes) {
        return fail(inner(mutator), NEAP_BAD_ARGUMENT,
                    "the elements of a buffer of layout '%.120s' take %u bytes, not %u",
                    buffer->layout->spec.name, buffer->layout->stride_bytes, bytes);
    }
    if (buffer->repr != repr) {
        return fail(inner(mutator), NEAP_BAD_ARGUMENT,
                    "the elements of a buffer of layout '%.120s' have another representation than "
                    "the word that was pushed",
                    buffer->layout->spec.name);
    }
    const uint8_t byte = (uint8_t)word;
    return neap_buffer_append(mutator, buffer, bytes == 1 ? (const void *)&byte : &word, 1);
}

void neap_buffer_truncate(neap_mutator *mutator, neap_buffer *buffer, size_t length) {
    if (length >= buffer->length) {
        return;
    }
    if (buffer->is_fitted) {
        buffer->capacity = (uint32_t)length;
        if (length == 0) {
            neap_store(mutator, (neap_word *)&buffer->storage, NULL);
        }
    } else {
        write_elements(mutator, buffer, length, NULL, buffer->length - length);
    }
    buffer->length = (uint32_t)length;
}

neap_status neap_buffer_fit(neap_mutator *mutator, neap_buffer *buffer) {
    if (buffer->storage == NULL || neap_object_len(buffer->storage) != buffer->length) {
        const neap_status status = replace_storage(mutator, buffer, buffer->length, NULL, 0);
        if (status != NEAP_OK) {
            return status;
        }
    }
    buffer->is_fitted = true;
    return NEAP_OK;
}
