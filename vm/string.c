/* Making, hashing, comparing and interning strings. */
#include "vm/buffer.h"
#include "vm/error.h"
#include "vm/number.h"

#include <endian.h>
#include <stdio.h>

enum {
    FIRST_INTERNED_CAPACITY = 1024,
    SHARED_STRINGS = 4096,
};

/* A slot whose string has died keeps its hash, so that searches go on past it. */
typedef struct InternedSlot {
    String *string;
    uint32_t hash;
    uint32_t is_kept; /* the string lives as long as the state, so collections need not ask */
} InternedSlot;

/* The interned strings, held weakly. Linear probing, at most three quarters full. */
struct Interned {
    uint32_t capacity;
    uint32_t used;
    InternedSlot slots[];
};

static uint64_t mix(uint64_t left, uint64_t right) {
    __extension__ unsigned __int128 product = (unsigned __int128)left * right;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* `last` is the partial word that ends the text. The seed is an address, which the system
 * randomises: nothing that a program can see depends on it. */
VM_INLINE uint32_t hash_text(const char *bytes, size_t length, uint64_t last) {
    static const uint64_t odd = 0x9FB21C651E98DF25U;
    uint64_t state = (uintptr_t)&odd * odd + length;
    for (size_t at = 0; at + 8 <= length; at += 8) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, 8);
        state = mix(state ^ word, odd);
    }
    uint32_t hash = (uint32_t)((mix(state ^ last, odd) * odd) >> 32) & ~(uint32_t)STRING_INTERNED;
    return hash != 0 ? hash : 2;
}

uint32_t string_compute_hash(String *string) {
    size_t length = string->length;
    string->hash = hash_text(string->bytes, length, string_as_words(string)[length / 8]);
    return string->hash;
}

/* The partial word that ends a text, read without storing it in pieces first. */
VM_INLINE uint64_t last_word(const char *bytes, size_t length) {
    const size_t rest = length % 8;
    const uint8_t *at = (const uint8_t *)bytes + length - rest;
    if (rest >= 4) {
        uint32_t halves[2];
        memcpy(&halves[0], at, 4);
        memcpy(&halves[1], at + rest - 4, 4);
        return halves[0] | (uint64_t)halves[1] << 8 * (rest - 4);
    }
    return rest == 0 ? 0
                     : at[0] | (uint64_t)at[rest / 2] << 8 * (rest / 2) |
                           (uint64_t)at[rest - 1] << 8 * (rest - 1);
}

/* vm->shared has a place for each hash, where the last string with it displaces the one before. */
String *string_try_shared(Vm *vm, const char *bytes, size_t length) {
    neap_mutator *mutator = vm->mutator;
    if (UNLIKELY(!vm->shared)) {
        HEAP_STORE_POINTER(
            vm, vm->shared,
            neap_alloc(mutator, neap_layout_at(mutator, NEAP_BUILTIN_REFS), SHARED_STRINGS));
        if (!vm->shared) {
            return NULL;
        }
    }
    const uint64_t last = last_word(bytes, length);
    const uint32_t hash = hash_text(bytes, length, last);
    String **place = &vm->shared[(hash >> 1) % SHARED_STRINGS];
    String *string = *place;
    if (string && string->hash == hash && string->length == length &&
        string_as_words(string)[length / 8] == last &&
        (length < 8 || memcmp(string->bytes, bytes, length) == 0)) {
        return string;
    }
    string = neap_alloc_leaf(mutator, vm->layouts[LAYOUT_STRING], length + 1);
    if (string) {
        *string = (String){(uint32_t)length, hash};
        ((neap_word *)(void *)string->bytes)[length / 8] = 0;
        copy_bytes(string->bytes, bytes, length);
        HEAP_STORE_POINTER(vm, *place, string);
    }
    return string;
}

String *string_shared(Vm *vm, const char *bytes, size_t length) {
    String *string = string_try_shared(vm, bytes, length);
    if (!string) {
        error_allocation(vm, SHARED_STRINGS * sizeof(String *));
    }
    return string;
}

/* The slot that has the text, or the empty one that ends the search. */
static InternedSlot *find_slot(Interned *interned, const char *bytes, size_t length,
                               uint32_t hash) {
    for (uint32_t at = hash >> 1;; at++) {
        InternedSlot *slot = &interned->slots[at & (interned->capacity - 1)];
        const String *string = slot->string;
        if (slot->hash == 0 || (slot->hash == hash && string && string->length == length &&
                                memcmp(string->bytes, bytes, length) == 0)) {
            return slot;
        }
    }
}

static void rebuild_interned(Vm *vm) {
    const Interned *old = vm->interned;
    uint32_t old_capacity = old ? old->capacity : 0;
    size_t live = 0;
    for (uint32_t i = 0; i < old_capacity; i++) {
        live += old->slots[i].string != NULL;
    }
    size_t capacity = FIRST_INTERNED_CAPACITY;
    while (capacity < 2 * live) {
        capacity *= 2;
    }
    Interned *interned = heap_allocate_stable(vm, LAYOUT_INTERNED, capacity * sizeof(InternedSlot));
    interned->capacity = (uint32_t)capacity;
    interned->used = (uint32_t)live;
    for (uint32_t i = 0; i < old_capacity; i++) {
        InternedSlot slot = old->slots[i];
        if (slot.string) {
            *find_slot(interned, "", SIZE_MAX, slot.hash) = slot;
        }
    }
    HEAP_STORE_POINTER(vm, vm->interned, interned);
}

void interned_trace(neap_object *object, neap_tracer *tracer) {
    static const neap_weakness weakness = {NEAP_REPR_REF, true, NULL};
    Interned *interned = object;
    const InternedSlot *const end = interned->slots + interned->capacity;
    for (InternedSlot *slot = interned->slots; slot < end; slot++) {
        if (slot->string && !slot->is_kept) {
            neap_trace_weak(tracer, (neap_word *)&slot->string, &weakness);
        }
    }
}

String *string_intern(Vm *vm, const char *bytes, size_t length) {
    if (length > STRING_MAX_LENGTH) {
        vm_out_of_memory(vm);
    }
    if (vm->interned->used >= vm->interned->capacity / 4 * 3) {
        rebuild_interned(vm);
    }
    uint32_t hash = hash_text(bytes, length, last_word(bytes, length));
    InternedSlot *slot = find_slot(vm->interned, bytes, length, hash);
    if (!slot->string) {
        String *string = heap_allocate_stable(vm, LAYOUT_STRING, length + 1);
        string->length = (uint32_t)length;
        string->hash = hash | STRING_INTERNED;
        copy_bytes(string->bytes, bytes, length);
        HEAP_STORE_POINTER(vm, slot->string, string);
        slot->hash = hash;
        vm->interned->used++;
    }
    return slot->string;
}

String *string_find_interned(const Vm *vm, String *string) {
    return find_slot(vm->interned, string->bytes, string->length, string_hash(string) << 1)->string;
}

void string_note_kept(Vm *vm, const String *string) {
    find_slot(vm->interned, string->bytes, string->length,
              string->hash & ~(uint32_t)STRING_INTERNED)
        ->is_kept = true;
}

static String *intern_root(Vm *vm, const char *bytes, size_t length) {
    String *string = string_intern(vm, bytes, length);
    string_note_kept(vm, string);
    return string;
}

void strings_create(Vm *vm) {
    static const char *const event_names[] = {
#define X(name, text) text,
        EVENTS(X)
#undef X
    };
    rebuild_interned(vm);
    for (int event = 0; event < EVENT_COUNT; event++) {
        vm->events[event] = intern_root(vm, event_names[event], strlen(event_names[event]));
    }
    for (int code = 0; code < 256; code++) {
        char byte = (char)code;
        vm->characters[code] = intern_root(vm, &byte, 1);
    }
    vm->empty_string = string_intern(vm, "", 0);
}

String *string_try_stable(Vm *vm, size_t length) {
    if (length > STRING_MAX_LENGTH) {
        vm_out_of_memory(vm);
    }
    String *string = neap_alloc_stable(vm->mutator, vm->layouts[LAYOUT_STRING], length + 1);
    if (string) {
        string->length = (uint32_t)length;
    }
    return string;
}

String *string_from_text(Vm *vm, const char *text) {
    return string_new(vm, text, strlen(text));
}

String *string_from_number(Vm *vm, Value number) {
    char text[NUMBER_TEXT_SIZE];
    return string_new(vm, text, number_format(number, text));
}

String *string_format_list(Vm *vm, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    char text[256];
    int length = vsnprintf(text, sizeof text, format, again);
    va_end(again);
    if (length < 0) {
        vm_out_of_memory(vm);
    }
    if ((size_t)length < sizeof text) {
        return string_new(vm, text, (size_t)length);
    }
    String *string = string_allocate(vm, (size_t)length);
    vsnprintf(string->bytes, (size_t)length + 1, format, arguments);
    return string;
}

String *string_format(Vm *vm, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    String *string = string_format_list(vm, format, arguments);
    va_end(arguments);
    return string;
}

static int collate(const String *left, const String *right) {
    const char *a = left->bytes;
    const char *b = right->bytes;
    for (;;) {
        int order = strcoll(a, b);
        if (order != 0) {
            return order;
        }
        a += strlen(a);
        b += strlen(b);
        bool left_goes_on = a++ < left->bytes + left->length;
        bool right_goes_on = b++ < right->bytes + right->length;
        if (!left_goes_on || !right_goes_on) {
            return (int)left_goes_on - (int)right_goes_on;
        }
    }
}

int string_compare(const Vm *vm, const String *left, const String *right) {
    if (UNLIKELY(vm->collates_by_locale)) {
        return collate(left, right);
    }
    size_t words = string_words(left->length < right->length ? left->length : right->length);
    for (size_t i = 0; i < words; i++) {
        uint64_t a = string_as_words(left)[i];
        uint64_t b = string_as_words(right)[i];
        if (a != b) {
            return be64toh(a) < be64toh(b) ? -1 : 1;
        }
    }
    return (left->length > right->length) - (left->length < right->length);
}

size_t utf8_encode(uint32_t code, char bytes[UTF8_MAX_LENGTH]) {
    if (code < 0x80) {
        bytes[0] = (char)code;
        return 1;
    }
    size_t length = 2;
    while (length < UTF8_MAX_LENGTH && code >> (5 * length + 1) != 0) {
        length++;
    }
    for (size_t i = length - 1; i > 0; i--, code >>= 6) {
        bytes[i] = (char)(0x80 | (code & 0x3F));
    }
    bytes[0] = (char)(0xFF00U >> length | code);
    return length;
}
