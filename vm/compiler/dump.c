/* Binary chunks. One holds a function's tokens and what it saw around it, and is compiled again
 * when it is loaded, so no change to the bytecode touches it. docs/lua.md gives the format, whose
 * every version must stay readable. */
#include "vm/buffer.h"
#include "vm/compiler/tree.h"
#include "vm/error.h"
#include "vm/table.h"

#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>

static const char signature[] = LUA_SIGNATURE "Neap";

enum {
    FORMAT = 1,
    VERSION_AT = sizeof signature - 1,
    LENGTH_AT = VERSION_AT + 1,
    CHECKSUM_AT = LENGTH_AT + 4,
    BODY_AT = CHECKSUM_AT + 8,
    IS_STRIPPED = 1,
    HAS_SELF = 2,
};

typedef enum ConstantKind {
    CONSTANT_NIL,
    CONSTANT_FALSE,
    CONSTANT_TRUE,
    CONSTANT_INTEGER,
    CONSTANT_FLOAT,
    CONSTANT_STRING,
    CONSTANT_KINDS
} ConstantKind;

static const Tag constant_tags[CONSTANT_KINDS] = {TAG_NIL,     TAG_FALSE, TAG_TRUE,
                                                  TAG_INTEGER, TAG_FLOAT, TAG_STRING};

/* FNV-1a. */
static uint64_t checksum(const char *at, const char *end) {
    uint64_t sum = 0xcbf29ce484222325;
    for (; at < end; at++) {
        sum = (sum ^ (uint8_t)*at) * 0x100000001b3;
    }
    return sum;
}

static void write_number(char *to, uint64_t number, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) {
        to[i] = (char)(number >> 8 * i);
    }
}

static void put_number(Buffer out, uint64_t number, size_t bytes) {
    write_number(buffer_reserve(out, bytes), number, bytes);
    buffer_commit(out, bytes);
}

static void put_string(Buffer out, const String *string) {
    put_number(out, string->length, 4);
    buffer_add_string(out, string);
}

static void put_constant(Buffer out, const ConstantInfo *constant) {
    ConstantKind kind = CONSTANT_NIL;
    while (constant_tags[kind] != constant->value.tag) {
        kind++;
    }
    put_string(out, constant->name);
    put_number(out, kind, 1);
    if (kind == CONSTANT_STRING) {
        put_string(out, constant->value.as.string);
    } else if (kind >= CONSTANT_INTEGER) {
        put_number(out, constant->value.as.bits, 8);
    }
}

static void put_quoted(Buffer out, const String *string) {
    buffer_add_byte(out, '"');
    for (size_t i = 0; i < string->length; i++) {
        const char byte = string->bytes[i];
        if (byte == '"' || byte == '\\' || byte == '\n' || byte == '\r') {
            buffer_add_byte(out, '\\');
        }
        buffer_add_byte(out, (char)(byte == '\n' ? 'n' : byte == '\r' ? 'r' : byte));
    }
    buffer_add_byte(out, '"');
}

/* No numeral has a sign. A float is written with no point, which would depend on the locale. */
static void put_numeral(Buffer out, Value value) {
    char text[32] = "1e9999";
    if (value.tag == TAG_INTEGER) {
        snprintf(text, sizeof text, value.as.integer < 0 ? "0x%" PRIx64 : "%" PRIu64,
                 value.as.bits);
    } else if (isfinite(value.as.number)) {
        int exponent = 0;
        const uint64_t digits = (uint64_t)ldexp(frexp(value.as.number, &exponent), DBL_MANT_DIG);
        const int zeros = digits != 0 ? __builtin_ctzll(digits) : DBL_MANT_DIG;
        snprintf(text, sizeof text, "0x%" PRIx64 "p%d", digits >> zeros,
                 exponent - DBL_MANT_DIG + zeros);
    }
    buffer_add(out, text, strlen(text));
}

/* Equal constants are spelt alike, because tools compare dumps to compare programs. */
static void put_token(Buffer out, const Token *token) {
    if (token->kind == TOKEN_STRING) {
        put_quoted(out, token->value.as.string);
    } else if (token->kind == TOKEN_NUMBER) {
        put_numeral(out, token->value);
    } else {
        buffer_add(out, token->start, (size_t)(token->end - token->start));
    }
}

static bool needs_no_space(int kind) {
    return kind == TOKEN_STRING || (kind < TOKEN_NONE && strchr("(){},;", kind));
}

typedef struct Copy {
    Lexer lexer;
    Buffer out;
} Copy;

static void put_tokens(Vm *vm, void *context) {
    Copy *const copy = context;
    Lexer *const lexer = &copy->lexer;
    lexer->strings = table_new(vm);
    const Token *const token = &lexer->token;
    int line = lexer->line;
    bool wants_space = false;
    for (lexer_advance(lexer); token->kind != TOKEN_EOF; lexer_advance(lexer)) {
        if (line == token->line && wants_space && !needs_no_space(token->kind)) {
            buffer_add_byte(copy->out, ' ');
        }
        for (; line < token->line; line++) {
            buffer_add_byte(copy->out, '\n');
        }
        put_token(copy->out, token);
        wants_space = !needs_no_space(token->kind);
    }
}

String *vm_dump(Vm *vm, const Proto *proto, bool strips) {
    const Buffer out = buffer_open(vm);
    strips |= proto->is_stripped;
    buffer_add(out, signature, VERSION_AT);
    put_number(out, FORMAT, 1);
    put_number(out, 0, CHECKSUM_AT - LENGTH_AT);
    put_number(out, 0, BODY_AT - CHECKSUM_AT);
    put_number(out, (strips ? IS_STRIPPED : 0) | (proto->extent.has_self ? HAS_SELF : 0), 1);
    put_string(out, strips ? vm->empty_string : proto->source);
    put_number(out, (uint32_t)proto->first_line, 4);
    put_number(out, (uint32_t)proto->extent.line, 4);
    put_number(out, proto->upvalue_count, 4);
    for (uint32_t i = 0; i < proto->upvalue_count; i++) {
        put_string(out, proto->upvalues[i].name);
    }
    put_number(out, proto->constant_count, 4);
    for (uint32_t i = 0; i < proto->constant_count; i++) {
        put_constant(out, &proto->constants[i]);
    }
    Copy copy = {{.vm = vm,
                  .source_name = proto->source,
                  .at = proto->text->bytes + proto->extent.start,
                  .end = proto->text->bytes + proto->extent.end,
                  .line = proto->extent.line},
                 out};
    const Status status = error_try(vm, put_tokens, &copy);
    lexer_release(&copy.lexer);
    if (status != STATUS_OK) {
        error_rethrow(vm);
    }
    char *const start = buffer_bytes(out);
    write_number(start + LENGTH_AT, buffer_length(out) - BODY_AT, 4);
    write_number(start + CHECKSUM_AT, checksum(start + BODY_AT, start + buffer_length(out)), 8);
    return buffer_finish(out);
}

typedef struct Reader {
    Lexer *lexer;
    const char *name;
} Reader;

static _Noreturn void refuse(Reader reader, const char *why) {
    Vm *const vm = reader.lexer->vm;
    const char *name = reader.name + (reader.name[0] == '@' || reader.name[0] == '=');
    name = name[0] == LUA_SIGNATURE[0] ? "binary string" : name;
    vm_throw_status(vm, STATUS_SYNTAX,
                    value_string(string_format(vm, "%s: bad binary format (%s)", name, why)));
}

static const char *take(Reader reader, size_t bytes) {
    Lexer *const lexer = reader.lexer;
    if (bytes > (size_t)(lexer->end - lexer->at)) {
        refuse(reader, "truncated chunk");
    }
    return (lexer->at += bytes) - bytes;
}

static uint64_t take_number(Reader reader, size_t bytes) {
    const char *const from = take(reader, bytes);
    uint64_t number = 0;
    while (bytes-- > 0) {
        number = number << 8 | (uint8_t)from[bytes];
    }
    return number;
}

static uint32_t take_at_most(Reader reader, size_t bytes, size_t most) {
    const uint64_t number = take_number(reader, bytes);
    if (number > most) {
        refuse(reader, "damaged chunk");
    }
    return (uint32_t)number;
}

static String *take_string(Reader reader) {
    const size_t length = take_number(reader, 4);
    return lexer_intern(reader.lexer, take(reader, length), length);
}

static ConstantInfo take_constant(Reader reader) {
    const String *const name = take_string(reader);
    const ConstantKind kind = take_at_most(reader, 1, CONSTANT_KINDS - 1);
    const uint64_t bits = kind == CONSTANT_STRING    ? (uintptr_t)take_string(reader)
                          : kind >= CONSTANT_INTEGER ? take_number(reader, 8)
                                                     : 0;
    return (ConstantInfo){name, value_make(constant_tags[kind], bits)};
}

/* Whatever follows the chunk is left unread. */
static void take_header(Reader reader) {
    Lexer *const lexer = reader.lexer;
    for (size_t i = 0; i < VERSION_AT; i++) {
        if (*take(reader, 1) != signature[i]) {
            refuse(reader, i != strlen(LUA_SIGNATURE)
                               ? "not a binary chunk"
                               : "made by another implementation of Lua: load its source instead");
        }
    }
    if (take_number(reader, 1) != FORMAT) {
        refuse(reader, "version mismatch: made by a later neap-lua");
    }
    const size_t length = take_number(reader, 4);
    const uint64_t sum = take_number(reader, 8);
    const char *const body = take(reader, length);
    lexer->end = lexer->at;
    lexer->at = body;
    if (sum != checksum(body, lexer->end)) {
        refuse(reader, "damaged chunk");
    }
}

Surroundings read_dump(Lexer *lexer, const char *name) {
    const Reader reader = {lexer, name};
    take_header(reader);
    const size_t length = (size_t)(lexer->end - lexer->at);
    const uint32_t flags = take_at_most(reader, 1, IS_STRIPPED | HAS_SELF);
    Surroundings found = {.has_self = flags & HAS_SELF};
    lexer->strips = flags & IS_STRIPPED;
    lexer->source_name = take_string(reader);
    if (lexer->strips) {
        lexer->source_name = lexer_intern(lexer, "=?", 2);
    }
    found.first_line = (int)take_at_most(reader, 4, INT_MAX);
    lexer->line = (int)take_at_most(reader, 4, INT_MAX - length);
    found.upvalue_count = take_at_most(reader, 4, UINT8_MAX);
    found.upvalues = lexer_allocate(lexer, found.upvalue_count * sizeof(const String *) + 1);
    for (uint32_t i = 0; i < found.upvalue_count; i++) {
        found.upvalues[i] = take_string(reader);
    }
    found.constant_count = take_at_most(reader, 4, length / 4);
    ConstantInfo *const constants =
        lexer_allocate(lexer, found.constant_count * sizeof *constants + 1);
    for (uint32_t i = 0; i < found.constant_count; i++) {
        constants[i] = take_constant(reader);
    }
    found.constants = constants;
    return found;
}
