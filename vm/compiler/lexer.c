/* The lexer. It reads from memory, and takes \n, \r, \r\n and \n\r each as one line end. */
#include "vm/compiler/lexer.h"

#include "vm/debug.h"
#include "vm/number.h"
#include "vm/table.h"

#include <limits.h>
#include <stdlib.h>

enum {
    END_OF_TEXT = -1,
    FIRST_BLOCK_SIZE = 1000, /* all that a short chunk has to clear */
    ARENA_BLOCK_SIZE = 16 * 1024,
    MAX_QUOTED = 200
};

struct ArenaBlock {
    ArenaBlock *previous;
    uint64_t memory[];
};

static const char token_texts[][10] = {
#define X(name, text) text,
    TOKENS(X)
#undef X
};

void *lexer_allocate(Lexer *lexer, size_t size) {
    size_t words = (size + 7) / 8;
    if (words > lexer->arena_left) {
        const size_t usual = (lexer->arena ? ARENA_BLOCK_SIZE : FIRST_BLOCK_SIZE) / 8;
        const size_t capacity = words > usual ? words : usual;
        ArenaBlock *block = calloc(1, sizeof *block + capacity * 8);
        if (!block) {
            vm_malloc_failed(lexer->vm);
        }
        block->previous = lexer->arena;
        lexer->arena = block;
        lexer->arena_left = capacity;
    }
    lexer->arena_left -= words;
    return lexer->arena->memory + lexer->arena_left;
}

/* Only the functions being generated have such memory, and the innermost's was made last. */
void *lexer_resize(Lexer *lexer, void *memory, size_t size) {
    ArenaBlock **link = &lexer->resizable;
    while (memory && (*link)->memory != memory) {
        link = &(*link)->previous;
    }
    ArenaBlock *old = memory ? *link : NULL;
    ArenaBlock *previous = old ? old->previous : *link;
    if (size == 0) {
        *link = previous;
        free(old);
        return NULL;
    }
    ArenaBlock *block = realloc(old, sizeof *block + size);
    if (!block) {
        vm_malloc_failed(lexer->vm);
    }
    block->previous = previous;
    *link = block;
    return block->memory;
}

static void free_blocks(ArenaBlock *block) {
    while (block) {
        ArenaBlock *previous = block->previous;
        free(block);
        block = previous;
    }
}

void lexer_release(Lexer *lexer) {
    free_blocks(lexer->arena);
    free_blocks(lexer->resizable);
}

String *lexer_intern(Lexer *lexer, const char *text, size_t length) {
    size_t digest = length == 0 ? 0 : length + 7 * (size_t)(text[0] + 3 * text[length - 1]);
    String **recent = &lexer->recent[digest % RECENT_STRINGS];
    if (*recent && (*recent)->length == length && memcmp((*recent)->bytes, text, length) == 0) {
        return *recent;
    }
    *recent = string_intern(lexer->vm, text, length);
    table_set_hashed(lexer->vm, lexer->strings, value_string(*recent), value_boolean(true));
    return *recent;
}

const char *lexer_describe(Lexer *lexer, int kind) {
    if (kind >= TOKEN_EOF) {
        return token_texts[kind - TOKEN_AND];
    }
    if (kind >= TOKEN_AND) {
        return string_format(lexer->vm, "'%s'", token_texts[kind - TOKEN_AND])->bytes;
    }
    bool printable = kind >= ' ' && kind <= '~';
    return string_format(lexer->vm, printable ? "'%c'" : "'<\\%d>'", kind)->bytes;
}

void lexer_fail_at(Lexer *lexer, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const String *message = string_format_list(lexer->vm, format, arguments);
    va_end(arguments);
    char source[SHORT_SOURCE_SIZE];
    debug_short_source(lexer->source_name, source);
    message = string_format(lexer->vm, "%s:%d: %s", source, line, message->bytes);
    vm_throw_status(lexer->vm, STATUS_SYNTAX, value_string(message));
}

static _Noreturn void fail_near(Lexer *lexer, const char *message, const char *start,
                                const char *end) {
    int length = end - start > MAX_QUOTED ? MAX_QUOTED : (int)(end - start);
    lexer_fail_at(lexer, lexer->line, "%s near '%.*s'", message, length, start);
}

void lexer_fail(Lexer *lexer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = string_format_list(lexer->vm, format, arguments)->bytes;
    va_end(arguments);
    const Token *token = &lexer->token;
    if (token->kind > TOKEN_EOF) {
        fail_near(lexer, message, token->start, token->end);
    }
    lexer_fail_at(lexer, lexer->line, "%s near %s", message, lexer_describe(lexer, token->kind));
}

static int current(const Lexer *lexer) {
    return lexer->at < lexer->end ? (unsigned char)*lexer->at : END_OF_TEXT;
}

static bool accept(Lexer *lexer, int character) {
    bool found = current(lexer) == character;
    lexer->at += found;
    return found;
}

static bool is_digit(int c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(int c) {
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_';
}

static bool is_line_end(int c) {
    return c == '\n' || c == '\r';
}

static bool is_blank(int c) {
    return c == ' ' || c == '\t' || c == '\v' || c == '\f';
}

static int hex_value(int c) {
    if (is_digit(c)) {
        return c - '0';
    }
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

static void skip_line_end(Lexer *lexer) {
    int first = (unsigned char)*lexer->at++;
    accept(lexer, first == '\n' ? '\r' : '\n');
    if (++lexer->line == INT_MAX) {
        lexer_fail_at(lexer, lexer->line, "chunk has too many lines");
    }
}

static void skip_space(Lexer *lexer) {
    for (;;) {
        if (is_blank(current(lexer))) {
            lexer->at++;
        } else if (is_line_end(current(lexer))) {
            skip_line_end(lexer);
        } else {
            return;
        }
    }
}

static void keep(Lexer *lexer, int character) {
    if (lexer->text_length == lexer->text_capacity) {
        lexer->text_capacity = lexer->text_capacity * 2 + 256;
        lexer->text = lexer_resize(lexer, lexer->text, lexer->text_capacity);
    }
    lexer->text[lexer->text_length++] = (char)character;
}

static Value kept_string(Lexer *lexer) {
    return value_string(lexer_intern(lexer, lexer->text ? lexer->text : "", lexer->text_length));
}

/* After one bracket: the number of '=' before another, which is consumed too; else -1. */
static ptrdiff_t long_bracket_level(Lexer *lexer, int bracket) {
    const char *start = lexer->at;
    while (current(lexer) == '=') {
        lexer->at++;
    }
    return accept(lexer, bracket) ? lexer->at - 1 - start : -1;
}

static void read_long_text(Lexer *lexer, ptrdiff_t level, bool is_comment) {
    int first_line = lexer->line;
    if (is_line_end(current(lexer))) {
        skip_line_end(lexer);
    }
    for (;;) {
        int c = current(lexer);
        if (c == END_OF_TEXT) {
            lexer_fail_at(lexer, lexer->line, "unfinished long %s (starting at line %d) near <eof>",
                          is_comment ? "comment" : "string", first_line);
        }
        if (is_line_end(c)) {
            skip_line_end(lexer);
            c = '\n';
        } else {
            const char *next = ++lexer->at;
            if (c == ']' && long_bracket_level(lexer, ']') == level) {
                return;
            }
            lexer->at = next;
        }
        if (!is_comment) {
            keep(lexer, c);
        }
    }
}

/* The message quotes the string up to and including the character at fault. */
static void check_escape(Lexer *lexer, bool valid, const char *message) {
    if (!valid) {
        fail_near(lexer, message, lexer->token_start, lexer->at + (lexer->at < lexer->end));
    }
}

static int read_hex_digit(Lexer *lexer) {
    int digit = hex_value(current(lexer));
    check_escape(lexer, digit >= 0, "hexadecimal digit expected");
    lexer->at++;
    return digit;
}

static void read_unicode_escape(Lexer *lexer) {
    check_escape(lexer, accept(lexer, '{'), "missing '{' in \\u{xxxx}");
    uint32_t code = (uint32_t)read_hex_digit(lexer);
    while (hex_value(current(lexer)) >= 0) {
        check_escape(lexer, code <= INT32_MAX >> 4, "UTF-8 value too large");
        code = code * 16 + (uint32_t)read_hex_digit(lexer);
    }
    check_escape(lexer, accept(lexer, '}'), "missing '}' in \\u{xxxx}");
    char bytes[UTF8_MAX_LENGTH];
    size_t length = utf8_encode(code, bytes);
    for (size_t i = 0; i < length; i++) {
        keep(lexer, bytes[i]);
    }
}

static void read_escape(Lexer *lexer) {
    static const char letters[] = "abfnrtv\\\"'";
    static const char meanings[] = "\a\b\f\n\r\t\v\\\"'";
    int c = current(lexer);
    const char *letter = c > 0 ? strchr(letters, c) : NULL;
    if (letter) {
        lexer->at++;
        keep(lexer, meanings[letter - letters]);
    } else if (is_line_end(c)) {
        skip_line_end(lexer);
        keep(lexer, '\n');
    } else if (accept(lexer, 'x')) {
        int high = read_hex_digit(lexer);
        keep(lexer, high * 16 + read_hex_digit(lexer));
    } else if (accept(lexer, 'u')) {
        read_unicode_escape(lexer);
    } else if (accept(lexer, 'z')) {
        skip_space(lexer);
    } else if (c != END_OF_TEXT) {
        check_escape(lexer, is_digit(c), "invalid escape sequence");
        int code = 0;
        for (int digits = 0; digits < 3 && is_digit(current(lexer)); digits++) {
            code = code * 10 + (*lexer->at++ - '0');
        }
        check_escape(lexer, code <= UCHAR_MAX, "decimal escape too large");
        keep(lexer, code);
    }
}

static void read_quoted(Lexer *lexer, int quote) {
    while (!accept(lexer, quote)) {
        int c = current(lexer);
        if (c == END_OF_TEXT) {
            lexer_fail_at(lexer, lexer->line, "unfinished string near <eof>");
        }
        if (is_line_end(c)) {
            fail_near(lexer, "unfinished string", lexer->token_start, lexer->at);
        }
        lexer->at++;
        if (c == '\\') {
            read_escape(lexer);
        } else {
            keep(lexer, c);
        }
    }
}

static Value read_number(Lexer *lexer) {
    const char *start = lexer->token_start;
    lexer->at = start;
    int exponent = accept(lexer, '0') && (accept(lexer, 'x') || accept(lexer, 'X')) ? 'p' : 'e';
    for (;;) {
        int c = current(lexer);
        if ((c | 0x20) == exponent) {
            lexer->at++;
            lexer->at += current(lexer) == '+' || current(lexer) == '-';
        } else if (hex_value(c) >= 0 || c == '.') {
            lexer->at++;
        } else {
            lexer->at += is_letter(c);
            break;
        }
    }
    Value number = number_parse(start, (size_t)(lexer->at - start));
    if (value_is_nil(number)) {
        fail_near(lexer, "malformed number", start, lexer->at);
    }
    return number;
}

static int read_word(Lexer *lexer, Value *name) {
    while (is_letter(current(lexer)) || is_digit(current(lexer))) {
        lexer->at++;
    }
    const char *start = lexer->token_start;
    size_t length = (size_t)(lexer->at - start);
    bool may_be_reserved = length > 1 && length < sizeof token_texts[0];
    for (int kind = TOKEN_AND; kind <= TOKEN_WHILE && may_be_reserved; kind++) {
        const char *word = token_texts[kind - TOKEN_AND];
        may_be_reserved = word[0] <= start[0]; /* they are in alphabetical order */
        if (word[0] == start[0] && word[length] == '\0' && memcmp(word, start, length) == 0) {
            return kind;
        }
    }
    *name = value_string(lexer_intern(lexer, start, length));
    return TOKEN_NAME;
}

static int read_symbol(Lexer *lexer, int first) {
    int second = current(lexer);
    if (second != first && second != '=') {
        return first; /* each longer symbol doubles its first character, or ends in '=' */
    }
    for (int kind = TOKEN_CONCAT; kind <= TOKEN_LABEL; kind++) {
        const char *symbol = token_texts[kind - TOKEN_AND];
        if (symbol[0] == first && accept(lexer, symbol[1])) {
            return kind == TOKEN_CONCAT && accept(lexer, '.') ? TOKEN_DOTS : kind;
        }
    }
    return first;
}

static void skip_comment(Lexer *lexer) {
    ptrdiff_t level = accept(lexer, '[') ? long_bracket_level(lexer, '[') : -1;
    if (level >= 0) {
        read_long_text(lexer, level, true);
        return;
    }
    while (lexer->at < lexer->end && !is_line_end(*lexer->at)) {
        lexer->at++;
    }
}

static int read_kind(Lexer *lexer, Value *value) {
    skip_space(lexer);
    while (lexer->end - lexer->at >= 2 && lexer->at[0] == '-' && lexer->at[1] == '-') {
        lexer->at += 2;
        skip_comment(lexer);
        skip_space(lexer);
    }
    lexer->token_start = lexer->at;
    lexer->text_length = 0;
    int c = current(lexer);
    if (c == END_OF_TEXT) {
        return TOKEN_EOF;
    }
    lexer->at++;
    if (is_letter(c)) {
        return read_word(lexer, value);
    }
    if (is_digit(c) || (c == '.' && is_digit(current(lexer)))) {
        *value = read_number(lexer);
        return TOKEN_NUMBER;
    }
    if (c == '"' || c == '\'') {
        read_quoted(lexer, c);
    } else if (c == '[' && (current(lexer) == '[' || current(lexer) == '=')) {
        ptrdiff_t level = long_bracket_level(lexer, '[');
        if (level < 0) {
            fail_near(lexer, "invalid long string delimiter", lexer->token_start, lexer->at);
        }
        read_long_text(lexer, level, false);
    } else {
        return read_symbol(lexer, c);
    }
    *value = kept_string(lexer);
    return TOKEN_STRING;
}

static void read_token(Lexer *lexer, Token *token) {
    token->kind = read_kind(lexer, &token->value);
    token->start = lexer->token_start;
    token->end = lexer->at;
    token->line = lexer->line;
}

void lexer_advance(Lexer *lexer) {
    lexer->previous_line = lexer->token.line;
    if (lexer->ahead.start) {
        lexer->token = lexer->ahead;
        lexer->ahead.start = NULL;
    } else {
        read_token(lexer, &lexer->token);
    }
}

int lexer_peek(Lexer *lexer) {
    if (!lexer->ahead.start) {
        read_token(lexer, &lexer->ahead);
    }
    return lexer->ahead.kind;
}
