/* The C functions that traces call. helpers.h has their contract. */
#include "vm/jit/helpers.h"

#include "vm/error.h"
#include "vm/instructions.h"
#include "vm/jit/trace.h"

enum {
    MOST_FILLED_BYTES = 32,
    LEAST_ACCUMULATOR = 64, /* bytes; a shorter text is simply copied */
};

static const Value absent = {.tag = TAG_NIL};

void *allocate_slowly(Vm *vm, uint64_t header, size_t bytes) {
    void *object = neap_alloc_bump(vm->mutator, header, NEAP_HEADER_BYTES + bytes);
    if (object) {
        return object;
    }
    uint32_t id = (uint32_t)header >> NEAP_HEADER_LAYOUT_SHIFT;
    return neap_alloc(vm->mutator, neap_layout_at(vm->mutator, id),
                      header >> NEAP_HEADER_LEN_SHIFT);
}

Value *return_slowly(neap_mutator *mutator, uint32_t count) {
    uint32_t word = mutator->frame->bp;
    frame_abandon(mutator->frame, count);
    neap_frame_return_slow(mutator, value_slots((Value *)(mutator->stack + word), count));
    return (Value *)(mutator->stack + word);
}

static double power(double base, double exponent) {
    return float_power(base, exponent);
}

static int64_t text_equal(const String *left, const String *right) {
    return string_equal(left, right);
}

static int64_t text_order(const Jit *jit, const String *left, const String *right) {
    return string_compare(jit->vm, left, right);
}

static neap_pin_view bytes_of(String *text) {
    return (neap_pin_view){text->bytes, text->length};
}

static bool view_text(const neap_mutator *mutator, neap_object *text, neap_pin_elem elem,
                      neap_pin_view *view) {
    (void)mutator;
    (void)elem;
    *view = bytes_of(text);
    return true;
}

int64_t pin_text(const Jit *jit, String *text) {
    static const neap_pin_plan plan = {.view = view_text};
    neap_pin_view view;
    return neap_pins_check(jit->vm->mutator, &plan, text, NEAP_PIN_TEXT_BYTES, &view);
}

/* As string_allocate, but null if the heap refuses. */
VM_INLINE String *try_string(Vm *vm, size_t length) {
    if (UNLIKELY(length > STRING_MAX_LENGTH)) {
        return NULL;
    }
    size_t words = string_words(length);
    uint64_t header = vm->headers[LAYOUT_STRING] | (length + 1) << NEAP_HEADER_LEN_SHIFT;
    String *string =
        neap_alloc_bump(vm->mutator, header, NEAP_HEADER_BYTES + sizeof(String) + 8 * words);
    if (UNLIKELY(!string)) {
        string = neap_alloc_leaf(vm->mutator, vm->layouts[LAYOUT_STRING], length + 1);
    }
    if (LIKELY(string)) {
        *string = (String){.length = (uint32_t)length};
        ((neap_word *)(void *)string->bytes)[words - 1] = 0;
    }
    return string;
}

/* A hash or a comparison is likely to follow, and would stall on a word that was stored in pieces.
 * `from` lies within a string, so there are eight bytes before it to read. */
VM_INLINE void fill_words(String *part, const char *from) {
    const size_t length = part->length;
    if (length > MOST_FILLED_BYTES) {
        memcpy(part->bytes, from, length);
        return;
    }
    size_t at = 0;
    for (; at + 8 <= length; at += 8) {
        memcpy(part->bytes + at, from + at, 8);
        __asm__(""); /* or the loop becomes a call */
    }
    uint64_t last = 0;
    memcpy(&last, from + length - 8, 8);
    last = last >> 8 >> (56 - 8 * (length - at));
    memcpy(part->bytes + at, &last, 8);
}

/* The bytes from offset `start` up to `end`, which is at most the length. */
static const String *substring(Jit *jit, const String *text, int64_t start, int64_t end) {
    if (end - start <= 1) {
        return end > start ? jit->vm->characters[(uint8_t)text->bytes[start]]
                           : jit->vm->empty_string;
    }
    if (string_is_worth_sharing(jit->vm, (size_t)(end - start))) {
        return string_try_shared(jit->vm, text->bytes + start, (size_t)(end - start));
    }
    String *part = try_string(jit->vm, (size_t)(end - start));
    if (part) {
        fill_words(part, text->bytes + start);
    }
    return part;
}

typedef struct Pieces {
    const char *bytes[MAX_STAGED];
    size_t lengths[MAX_STAGED];
    char numerals[MAX_STAGED][NUMBER_TEXT_SIZE];
} Pieces;

/* Returns the whole length of some strings and numbers. */
VM_INLINE size_t measure_pieces(Pieces *pieces, const Value *values, size_t count) {
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_text = values[i].tag == TAG_STRING;
        pieces->bytes[i] = is_text ? values[i].as.string->bytes : pieces->numerals[i];
        pieces->lengths[i] = is_text ? values[i].as.string->length
                                     : number_format(value_load(&values[i]), pieces->numerals[i]);
        length += pieces->lengths[i];
    }
    return length;
}

VM_INLINE void copy_pieces(char *to, const Pieces *pieces, size_t count) {
    for (size_t i = 0; i < count; i++) {
        copy_bytes(to, pieces->bytes[i], pieces->lengths[i]);
        to += pieces->lengths[i];
    }
}

/* The join of the staged values. */
static String *join(Jit *jit, size_t count) {
    Pieces pieces;
    const size_t length = measure_pieces(&pieces, jit->machine->staged, count);
    if (string_is_worth_sharing(jit->vm, length)) {
        char text[MAX_SHARED_LENGTH];
        copy_pieces(text, &pieces, count);
        return string_try_shared(jit->vm, text, length);
    }
    String *whole = try_string(jit->vm, length);
    if (whole) {
        copy_pieces(whole->bytes, &pieces, count);
    }
    return whole;
}

/* The same, in place if the first is the accumulator's own text and has the room. Otherwise it
 * copies, and leaves room only if nothing has looked at the text since the last time. */
static String *append(Jit *jit, size_t count, neap_text_pin *accumulator) {
    Vm *vm = jit->vm;
    String *text = jit->machine->staged[0].as.string;
    if (!accumulator->is_claimed || text->length < LEAST_ACCUMULATOR) {
        *accumulator = (neap_text_pin){NULL, true};
        return join(jit, count);
    }
    Pieces pieces;
    size_t more = measure_pieces(&pieces, jit->machine->staged + 1, count - 1);
    size_t length = text->length + more;
    char *end = length > STRING_MAX_LENGTH / 2
                    ? NULL
                    : neap_pins_extend(vm->mutator, accumulator, vm->layouts[LAYOUT_STRING],
                                       bytes_of(text), more);
    if (!end) {
        return join(jit, count);
    }
    copy_pieces(end, &pieces, count - 1);
    text = accumulator->text;
    *text = (String){.length = (uint32_t)length};
    return text;
}

void text_truncate(String *text, uint32_t length) {
    if (text->length != length) {
        memset(text->bytes + length, 0, text->length - length);
        *text = (String){.length = length};
    }
}

static int64_t length_of(const Table *table) {
    return table_length(table);
}

/* The find functions give the value's address, which is good until a helper stages or stores. */
static const Value *find_string(const Table *table, String *key) {
    const Value *slot = table_find_string(table, key);
    return slot ? slot : &absent;
}

VM_INLINE const Value *stage(Jit *jit, Value value) {
    value_store(jit->machine->staged, value);
    return jit->machine->staged;
}

static void to_number(Jit *jit, const String *text) {
    stage(jit, value_to_number(value_string(text)));
}

static const Value *find_integer(Jit *jit, const Table *table, int64_t key) {
    return stage(jit, table_get_integer(table, key));
}

static const Value *find(Jit *jit, const Table *table, Value key) {
    return stage(jit, table_get(jit->vm, table, key));
}

/* The instruction's field, through any chain of __index tables. */
static const Value *find_field(Jit *jit, Value object, Code *pc) {
    return get_field(jit->vm, &object, pc, jit->machine->staged) ? jit->machine->staged : NULL;
}

/* Stages the next key and value and returns the cursor after them, or zero at the end. */
static Cursor advance(Jit *jit, const Table *table, Cursor cursor) {
    return table_advance(table, &cursor, jit->machine->staged) ? cursor : 0;
}

typedef struct Request {
    Table *table;
    Value key;
    Value value;
    Code *pc;
    NativeFunction *function;
    size_t count;
} Request;

/* The only errors that `body` raises are failures to allocate. */
static int64_t attempt(Jit *jit, void (*body)(Vm *vm, void *request), Request *request) {
    size_t scratch_length = jit->vm->scratch.length;
    bool done = error_try(jit->vm, body, request) == STATUS_OK;
    jit->vm->scratch.length = scratch_length;
    return done;
}

static void do_store(Vm *vm, void *context) {
    const Request *request = context;
    table_set(vm, request->table, request->key, request->value);
}

static int64_t store(Jit *jit, Table *table, Value key, Value value) {
    if (key.tag == TAG_FLOAT && isnan(key.as.number)) {
        return false;
    }
    Request request;
    request.table = table;
    value_store(&request.key, key);
    value_store(&request.value, value);
    return attempt(jit, do_store, &request);
}

static int64_t store_integer(Jit *jit, Table *table, int64_t key, Value value) {
    Vm *vm = jit->vm;
    if (table_try_set_integer(vm, table, key, value)) {
        return true;
    }
    if (table->hash && table_try_set_hashed(vm, table, key, value)) {
        return true;
    }
    /* With this much of the arena left, the table cannot fail to grow. */
    size_t bytes = 8 * sizeof(Entry) * (table_capacity(table) + 2);
    if (table->hash || (uintptr_t)vm->mutator->top + bytes > (uintptr_t)vm->mutator->limit ||
        bytes > NEAP_MAX_INLINE_BYTES) {
        return store(jit, table, value_integer(key), value);
    }
    table_set_integer_slow(vm, table, key, value);
    return true;
}

/* `slot` is what find_string gives. */
static int64_t store_string(Jit *jit, Table *table, String *key, Value *slot, Value value) {
    if (table->flags & TABLE_METATABLE) {
        return store(jit, table, value_string(key), value);
    }
    if (!value_is_nil(*slot) && !value_is_nil(value)) {
        heap_store(jit->vm, slot, value);
    } else if (slot != &absent || (!value_is_nil(value) && hash_is_full(table->hash))) {
        return store(jit, table, value_string(key), value);
    } else if (!value_is_nil(value)) {
        hash_add(jit->vm, table, value_string(key), value);
    }
    return true;
}

static void do_store_field(Vm *vm, void *context) {
    Request *request = context;
    request->count = set_field(vm, &request->key, request->pc, request->value);
}

/* Fails if the store needs a metamethod. */
static int64_t store_field(Jit *jit, Table *table, Code *pc, Value value) {
    Request request;
    value_store(&request.key, value_table(table));
    if (set_cached_field(jit->vm, &request.key, pc, value)) {
        return true;
    }
    value_store(&request.value, value);
    request.pc = pc;
    return attempt(jit, do_store_field, &request) && request.count != 0;
}

static void do_store_list(Vm *vm, void *context) {
    const Request *request = context;
    table_set_list(vm, request->table, (size_t)request->pc[1].immediate, vm->jit->machine->staged,
                   request->count, (size_t)request->pc[1].jump);
}

/* SET_LIST, of the staged values. */
static int64_t store_list(Jit *jit, Table *table, Code *pc, size_t count) {
    return attempt(jit, do_store_list, &(Request){.table = table, .pc = pc, .count = count});
}

static void do_call_native(Vm *vm, void *context) {
    const Request *request = context;
    request->function(vm, vm->jit->machine->staged, (int)request->count);
}

/* Calls a native that, with the staged arguments, uses no stack and leaves one result. */
static int64_t call_native(Jit *jit, NativeFunction *function, size_t count, int64_t allocates) {
    if (!allocates) {
        return function(jit->vm, jit->machine->staged, (int)count);
    }
    return attempt(jit, do_call_native, &(Request){.function = function, .count = count});
}

const HelperInfo helpers[HELPER_COUNT] = {
#define X(name, function, type, traits, writes)                                                    \
    {#function, (void (*)(void))(function), type, traits, writes},
    HELPERS(X)
#undef X
};
