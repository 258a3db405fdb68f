/* Strings.
 *
 * Those that a program makes are young and not interned, so making one costs a copy and no hash,
 * and it can die with its frame. Names and constants are interned: they never move, and two
 * interned strings are equal only if they are the same object.
 *
 * The bytes are followed by zeros up to a word boundary, and by at least one. So they can be passed
 * to C, and compared and hashed a word at a time.
 */
#ifndef VM_STRING_H
#define VM_STRING_H

#include "vm/heap.h"

#include <stdarg.h>
#include <string.h>

struct String {
    uint32_t length;
    uint32_t hash; /* zero until needed; the lowest bit is STRING_INTERNED */
    char bytes[];
};

enum {
    STRING_INTERNED = 1,
    STRING_MAX_LENGTH = INT32_MAX - 16,
    UTF8_MAX_LENGTH = 6,
    MAX_SHARED_LENGTH = 40,
};

VM_INLINE size_t string_words(size_t length) {
    return length / 8 + 1;
}

VM_INLINE const neap_word *string_as_words(const String *string) {
    return (const neap_word *)(const void *)string->bytes;
}

/* A string for the caller to fill in. One past STRING_MAX_LENGTH is a memory error. */
VM_INLINE String *string_allocate(Vm *vm, size_t length) {
    if (UNLIKELY(length > STRING_MAX_LENGTH)) {
        vm_out_of_memory(vm);
    }
    size_t words = string_words(length);
    String *string =
        heap_allocate(vm, LAYOUT_STRING, (uint32_t)length + 1, sizeof(String) + 8 * words);
    string->length = (uint32_t)length;
    string->hash = 0;
    ((neap_word *)(void *)string->bytes)[words - 1] = 0;
    return string;
}

/* The same, of zeros, and it never moves. Returns null if libneap refuses. */
String *string_try_stable(Vm *vm, size_t length);

/* memcpy, with no call for short runs. */
VM_INLINE void copy_bytes(char *to, const char *from, size_t length) {
    if (length > 16) {
        memcpy(to, from, length);
    } else if (length >= 8) {
        memcpy(to, from, 8);
        memcpy(to + length - 8, from + length - 8, 8);
    } else if (length >= 4) {
        memcpy(to, from, 4);
        memcpy(to + length - 4, from + length - 4, 4);
    } else if (length > 0) {
        to[0] = from[0];
        to[length / 2] = from[length / 2];
        to[length - 1] = from[length - 1];
    }
}

/* libneap closes the arena while most objects survive. Only then is it worth a hash to find that a
 * short string has been made before. */
VM_INLINE bool string_is_worth_sharing(const Vm *vm, size_t length) {
    return UNLIKELY(vm->mutator->limit == NULL) && length <= MAX_SHARED_LENGTH;
}

/* One of those that were made lately, or a new one. The first returns null if libneap refuses. */
String *string_try_shared(Vm *vm, const char *bytes, size_t length);
String *string_shared(Vm *vm, const char *bytes, size_t length);

/* Allocates nothing for a length of 0 or 1. */
VM_INLINE String *string_new(Vm *vm, const char *bytes, size_t length) {
    if (length <= 1) {
        return length == 0 ? vm->empty_string : vm->characters[(unsigned char)bytes[0]];
    }
    if (string_is_worth_sharing(vm, length)) {
        return string_shared(vm, bytes, length);
    }
    String *string = string_allocate(vm, length);
    copy_bytes(string->bytes, bytes, length);
    return string;
}

String *string_from_text(Vm *vm, const char *text);
String *string_from_number(Vm *vm, Value number);
String *string_format(Vm *vm, const char *format, ...) VM_PRINTF(2, 3);
String *string_format_list(Vm *vm, const char *format, va_list arguments) VM_PRINTF(2, 0);

/* The interned string with these bytes. Field names should be interned, for speed alone. */
String *string_intern(Vm *vm, const char *bytes, size_t length);
/* The interned string that equals `string`, or null if there is none. */
String *string_find_interned(const Vm *vm, String *string);

uint32_t string_compute_hash(String *string);

/* The same for equal strings, and below 2^31. */
VM_INLINE uint32_t string_hash(String *string) {
    return (LIKELY(string->hash != 0) ? string->hash : string_compute_hash(string)) >> 1;
}

VM_INLINE bool string_is_interned(const String *string) {
    return (string->hash & STRING_INTERNED) != 0;
}

VM_INLINE bool string_equal(const String *left, const String *right) {
    if (left == right) {
        return true;
    }
    if (left->length != right->length) {
        return false;
    }
    size_t word = left->length / 8;
    while (string_as_words(left)[word] == string_as_words(right)[word]) {
        if (word-- == 0) {
            return true;
        }
    }
    return false;
}

/* For an interned string that something will keep alive for as long as the state. */
void string_note_kept(Vm *vm, const String *string);

/* As strcoll orders them, embedded zeros included. */
int string_compare(const Vm *vm, const String *left, const String *right);

/* Encodes a code point below 2^31, and returns its length. */
size_t utf8_encode(uint32_t code, char bytes[UTF8_MAX_LENGTH]);

/* For vm_create and the layout table. */
void strings_create(Vm *vm);
void interned_trace(neap_object *object, neap_tracer *tracer);

#endif
