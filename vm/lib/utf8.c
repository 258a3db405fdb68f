/* The utf8 library. It reads past no string, because each ends in a zero. */
#include "vm/lib/arguments.h"

enum {
    MAX_CODE = 0x7fffffff,
    MAX_UNICODE = 0x10ffff,
    FIRST_SURROGATE = 0xd800,
    LAST_SURROGATE = 0xdfff,
};

/* A length of zero means an invalid sequence. */
typedef struct Character {
    uint32_t code;
    uint32_t length;
} Character;

VM_INLINE bool is_continuation(char byte) {
    return (byte & 0xc0) == 0x80;
}

/* `lax` admits surrogates and codes past Unicode's last. */
VM_INLINE Character decode(const char *bytes, bool lax) {
    static const uint32_t least_codes[] = {[2] = 0x80, 0x800, 0x10000, 0x200000, 0x4000000};
    const Character invalid = {0, 0};
    const uint32_t lead = (uint8_t)bytes[0];
    if (lead < 0x80) {
        return (Character){lead, 1};
    }
    if (lead >= 0xc2 && lead < 0xe0 && is_continuation(bytes[1])) {
        return (Character){(lead & 0x1f) << 6 | (bytes[1] & 0x3f), 2};
    }
    /* These leads allow neither an overlong form nor a surrogate. */
    if (lead > 0xe0 && lead < 0xed && is_continuation(bytes[1]) && is_continuation(bytes[2])) {
        return (Character){(lead & 0x0f) << 12 | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3f), 3};
    }
    const uint32_t length = (uint32_t)__builtin_clz(~(lead << 24));
    if (length < 2 || length > UTF8_MAX_LENGTH) {
        return invalid;
    }
    uint32_t code = lead & (0x7fU >> length);
    for (uint32_t i = 1; i < length; i++) {
        if (!is_continuation(bytes[i])) {
            return invalid;
        }
        code = code << 6 | (bytes[i] & 0x3f);
    }
    const bool unicode = code <= MAX_UNICODE && (code < FIRST_SURROGATE || code > LAST_SURROGATE);
    return code >= least_codes[length] && (lax || unicode) ? (Character){code, length} : invalid;
}

VM_INLINE Character decode_or_fail(Vm *vm, const char *bytes, bool lax) {
    const Character character = decode(bytes, lax);
    if (UNLIKELY(character.length == 0)) {
        vm_error(vm, "invalid UTF-8 code");
    }
    return character;
}

/* Counts from the end if negative, and is zero before the start. */
static int64_t absolute(int64_t position, const String *text) {
    return position >= 0 ? position : (int64_t)end_offset(position, text->length);
}

static int utf8_char(Vm *vm, Value *args, int count) {
    const Buffer out = buffer_open(vm);
    for (int i = 0; i < count; i++) {
        const int64_t code = arg_integer(vm, args, count, i);
        arg_check(vm, (uint64_t)code <= MAX_CODE, i, "value out of range");
        buffer_commit(out, utf8_encode((uint32_t)code, buffer_reserve(out, UTF8_MAX_LENGTH)));
    }
    return vm_return(args, value_string(buffer_finish(out)));
}

static uint64_t word_at(const char *bytes) {
    uint64_t word = 0;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* How many of a word's bytes are not continuations. */
static int64_t count_starts(uint64_t word) {
    return (int64_t)(EACH_BYTE((~word >> 7 | word >> 6) & EACH_BYTE(1)) >> 56);
}

static int utf8_len(Vm *vm, Value *args, int count) {
    const String *const text = arg_string(vm, args, count, 0);
    int64_t at = absolute(opt_integer(vm, args, count, 1, 1), text) - 1;
    const int64_t end = absolute(opt_integer(vm, args, count, 2, -1), text);
    const bool lax = value_is_truthy(opt_value(args, count, 3));
    arg_check(vm, at >= 0 && at <= text->length, 1, "initial position out of bounds");
    arg_check(vm, end <= text->length, 2, "final position out of bounds");
    const int64_t word = sizeof(uint64_t);
    int64_t characters = 0;
    while (at < end) {
        if (end - at >= word && (word_at(text->bytes + at) & EACH_BYTE(0x80)) == 0) {
            at += word;
            characters += word;
            continue;
        }
        for (const int64_t stop = end - at > 2 * word ? at + 2 * word : end; at < stop;) {
            const uint32_t length = decode(text->bytes + at, lax).length;
            if (length == 0) {
                return return_pair(args, value_nil(), value_integer(at + 1));
            }
            at += length;
            characters++;
        }
    }
    return vm_return(args, value_integer(characters));
}

static int utf8_codepoint(Vm *vm, Value *args, int count) {
    const String *const text = arg_string(vm, args, count, 0);
    const int64_t first = absolute(opt_integer(vm, args, count, 1, 1), text);
    const int64_t end = absolute(opt_integer(vm, args, count, 2, first), text);
    const bool lax = value_is_truthy(opt_value(args, count, 3));
    arg_check(vm, first >= 1, 1, "out of bounds");
    arg_check(vm, end <= text->length, 2, "out of bounds");
    if (first > end) {
        return 0;
    }
    args = reserve_results(vm, args, (uint64_t)(end - first + 1), "string slice too long");
    int results = 0;
    for (int64_t at = first - 1; at < end;) {
        const Character character = decode_or_fail(vm, text->bytes + at, lax);
        value_store(&args[results++], value_integer(character.code));
        at += character.length;
    }
    return results;
}

static int utf8_offset(Vm *vm, Value *args, int count) {
    const String *const text = arg_string(vm, args, count, 0);
    const int64_t length = text->length;
    const int64_t number = arg_integer(vm, args, count, 1);
    int64_t at = absolute(opt_integer(vm, args, count, 2, number >= 0 ? 1 : length + 1), text) - 1;
    arg_check(vm, at >= 0 && at <= length, 2, "position out of bounds");
    int64_t steps = number > 0 ? number - 1 : number;
    if (is_continuation(text->bytes[at])) {
        if (number != 0) {
            vm_error(vm, "initial position is a continuation byte");
        }
        steps = at > 0 ? -1 : 0;
    }
    const int64_t word = sizeof(uint64_t);
    for (; steps > word && at + word <= length; at += word) {
        steps -= count_starts(word_at(text->bytes + at + 1));
    }
    while (steps > 0 && at < length) {
        steps -= !is_continuation(text->bytes[++at]);
    }
    while (steps < 0 && at > 0) {
        at--;
        steps += at == 0 || !is_continuation(text->bytes[at]);
    }
    return vm_return(args, steps == 0 ? value_integer(at + 1) : value_nil());
}

VM_INLINE int codes_step(Vm *vm, Value *args, int count, bool lax) {
    const String *const text = arg_string(vm, args, count, 0);
    uint64_t at = arg_is(args, count, 1, TAG_INTEGER) ? args[1].as.bits : 0;
    while (at > 0 && at < text->length && is_continuation(text->bytes[at])) {
        at++;
    }
    if (at >= text->length) {
        return 0;
    }
    const Character character = decode_or_fail(vm, text->bytes + at, lax);
    if (is_continuation(text->bytes[at + character.length])) {
        vm_error(vm, "invalid UTF-8 code");
    }
    return return_pair(args, value_integer((int64_t)at + 1), value_integer(character.code));
}

static int codes_step_strict(Vm *vm, Value *args, int count) {
    return codes_step(vm, args, count, false);
}

static int codes_step_lax(Vm *vm, Value *args, int count) {
    return codes_step(vm, args, count, true);
}

static int utf8_codes(Vm *vm, Value *args, int count) {
    static const NativeSpec strict = {.name = "codes", .function = codes_step_strict};
    static const NativeSpec lax = {.name = "codes", .function = codes_step_lax};
    const String *const text = arg_string(vm, args, count, 0);
    const Native *const step =
        native_new(vm, value_is_truthy(opt_value(args, count, 1)) ? &lax : &strict, 0);
    value_store(&args[2], value_integer(0));
    return return_pair(args, value_native(step), value_string(text)) + 1;
}

void utf8_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "char", .function = utf8_char, .restartable = true},
        {.name = "codepoint", .function = utf8_codepoint, .restartable = true},
        {.name = "codes", .function = utf8_codes, .restartable = true},
        {.name = "len", .function = utf8_len},
        {.name = "offset", .function = utf8_offset},
        {0},
    };
    static const char one_character[] = "[\0-\x7f\xc2-\xfd][\x80-\xbf]*";
    module_add(vm, module, functions);
    table_set_named(vm, module, "charpattern",
                    value_string(string_new(vm, one_character, sizeof one_character - 1)));
}
