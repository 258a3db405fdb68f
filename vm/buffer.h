/* String buffers.
 *
 * All of a state's buffers share one scratch area outside the heap, as a stack: only the one opened
 * last may grow or finish. A buffer survives collections and calls back into Lua, and an error
 * discards it. Its bytes may move whenever it or a later buffer grows.
 */
#ifndef VM_BUFFER_H
#define VM_BUFFER_H

#include "vm/string.h"

typedef struct Buffer {
    Vm *vm;
    size_t start;
} Buffer;

void buffer_grow(Buffer buffer, size_t length);

VM_INLINE Buffer buffer_open(Vm *vm) {
    return (Buffer){vm, vm->scratch.length};
}

VM_INLINE size_t buffer_length(Buffer buffer) {
    return buffer.vm->scratch.length - buffer.start;
}

VM_INLINE char *buffer_bytes(Buffer buffer) {
    return buffer.vm->scratch.bytes + buffer.start;
}

/* Room for `length` more bytes, of which buffer_commit then keeps some. */
VM_INLINE char *buffer_reserve(Buffer buffer, size_t length) {
    if (UNLIKELY(length > buffer.vm->scratch.capacity - buffer.vm->scratch.length)) {
        buffer_grow(buffer, length);
    }
    return buffer.vm->scratch.bytes + buffer.vm->scratch.length;
}

VM_INLINE void buffer_commit(Buffer buffer, size_t length) {
    buffer.vm->scratch.length += length;
}

VM_INLINE void buffer_add(Buffer buffer, const char *bytes, size_t length) {
    copy_bytes(buffer_reserve(buffer, length), bytes, length);
    buffer_commit(buffer, length);
}

VM_INLINE void buffer_add_byte(Buffer buffer, char byte) {
    *buffer_reserve(buffer, 1) = byte;
    buffer_commit(buffer, 1);
}

VM_INLINE void buffer_add_string(Buffer buffer, const String *string) {
    buffer_add(buffer, string->bytes, string->length);
}

/* A string or a number. Returns false, and adds nothing, for any other value. */
bool buffer_add_value(Buffer buffer, Value value);
void buffer_add_format(Buffer buffer, const char *format, ...) VM_PRINTF(2, 3);
/* Adds the text up to `end`, with `replacement` for each `wanted`, which is not empty. */
void buffer_add_replacing(Buffer out, const char *text, const char *end, const char *wanted,
                          const char *replacement);

/* Every buffer ends in one of these two. */
String *buffer_finish(Buffer buffer);
void buffer_discard(Buffer buffer);

#endif
