/* The scratch area behind string buffers. */
#include "vm/buffer.h"

#include "vm/number.h"

#include <stdlib.h>

enum {
    KEPT_CAPACITY = 1 << 20 /* a larger area is given back once it is empty */
};

void buffer_grow(Buffer buffer, size_t length) {
    Vm *vm = buffer.vm;
    if (length > STRING_MAX_LENGTH || buffer_length(buffer) + length > STRING_MAX_LENGTH) {
        vm_out_of_memory(vm);
    }
    size_t capacity = 2 * vm->scratch.capacity;
    if (capacity < vm->scratch.length + length) {
        capacity = vm->scratch.length + length;
    }
    /* What the heap could never hold is refused before it is built. */
    bool fits = capacity <= KEPT_CAPACITY ||
                buffer_length(buffer) + length <= neap_heap_stats(vm->mutator).limit;
    if (!fits) {
        vm_out_of_memory(vm);
    }
    char *bytes = realloc(vm->scratch.bytes, capacity);
    if (!bytes) {
        vm_malloc_failed(vm);
    }
    vm->scratch.bytes = bytes;
    vm->scratch.capacity = capacity;
}

bool buffer_add_value(Buffer buffer, Value value) {
    if (value.tag == TAG_STRING) {
        buffer_add_string(buffer, value.as.string);
    } else if (value_is_number(value)) {
        buffer_commit(buffer, number_format(value, buffer_reserve(buffer, NUMBER_TEXT_SIZE)));
    } else {
        return false;
    }
    return true;
}

void buffer_add_format(Buffer buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const String *text = string_format_list(buffer.vm, format, arguments);
    va_end(arguments);
    buffer_add_string(buffer, text);
}

void buffer_discard(Buffer buffer) {
    Vm *vm = buffer.vm;
    vm->scratch.length = buffer.start;
    if (UNLIKELY(vm->scratch.capacity > KEPT_CAPACITY && buffer.start == 0)) {
        char *bytes = realloc(vm->scratch.bytes, KEPT_CAPACITY);
        if (bytes) {
            vm->scratch.bytes = bytes;
            vm->scratch.capacity = KEPT_CAPACITY;
        }
    }
}

String *buffer_finish(Buffer buffer) {
    String *string = string_new(buffer.vm, buffer_bytes(buffer), buffer_length(buffer));
    buffer_discard(buffer);
    return string;
}

void buffer_add_replacing(Buffer out, const char *text, const char *end, const char *wanted,
                          const char *replacement) {
    const size_t length = strlen(wanted);
    for (const char *found; (found = memmem(text, (size_t)(end - text), wanted, length));
         text = found + length) {
        buffer_add(out, text, (size_t)(found - text));
        buffer_add(out, replacement, strlen(replacement));
    }
    buffer_add(out, text, (size_t)(end - text));
}
