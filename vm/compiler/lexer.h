/* Source text to tokens, and what all stages of one compilation share. */
#ifndef VM_COMPILER_LEXER_H
#define VM_COMPILER_LEXER_H

#include "vm/value.h"

/* X(name, text). The reserved words come first. */
#define TOKENS(X)                                                                                  \
    X(AND, "and")                                                                                  \
    X(BREAK, "break")                                                                              \
    X(DO, "do")                                                                                    \
    X(ELSE, "else")                                                                                \
    X(ELSEIF, "elseif")                                                                            \
    X(END, "end")                                                                                  \
    X(FALSE, "false")                                                                              \
    X(FOR, "for")                                                                                  \
    X(FUNCTION, "function")                                                                        \
    X(GOTO, "goto")                                                                                \
    X(IF, "if")                                                                                    \
    X(IN, "in")                                                                                    \
    X(LOCAL, "local")                                                                              \
    X(NIL, "nil")                                                                                  \
    X(NOT, "not")                                                                                  \
    X(OR, "or")                                                                                    \
    X(REPEAT, "repeat")                                                                            \
    X(RETURN, "return")                                                                            \
    X(THEN, "then")                                                                                \
    X(TRUE, "true")                                                                                \
    X(UNTIL, "until")                                                                              \
    X(WHILE, "while")                                                                              \
    X(DOTS, "...")                                                                                 \
    X(CONCAT, "..")                                                                                \
    X(IDIV, "//")                                                                                  \
    X(EQ, "==")                                                                                    \
    X(GE, ">=")                                                                                    \
    X(LE, "<=")                                                                                    \
    X(NE, "~=")                                                                                    \
    X(SHL, "<<")                                                                                   \
    X(SHR, ">>")                                                                                   \
    X(LABEL, "::")                                                                                 \
    X(EOF, "<eof>")                                                                                \
    X(NUMBER, "<number>")                                                                          \
    X(NAME, "<name>")                                                                              \
    X(STRING, "<string>")

/* A token of one character is that character. */
enum {
    TOKEN_NONE = 256,
#define X(name, text) TOKEN_##name,
    TOKENS(X)
#undef X
};

typedef struct Token {
    int kind;
    int line;    /* where it ends */
    Value value; /* of a number, name or string */
    const char *start;
    const char *end;
} Token;

typedef struct ArenaBlock ArenaBlock;

/* Nothing collects during a compilation, so its structures hold plain references. */
enum {
    RECENT_STRINGS = 64
};

typedef struct Lexer {
    Vm *vm;
    const String *source_name;
    const String *chunk; /* within which `at` and `end` lie */
    bool strips;
    Table *strings;                 /* has each string of the chunk as a key */
    String *recent[RECENT_STRINGS]; /* some of those keys, which need not be looked up again */
    const char *at;
    const char *end;
    const char *token_start;
    int line;
    int previous_line; /* of the last token consumed */
    Token token;
    Token ahead;
    char *text; /* the string being read */
    size_t text_length;
    size_t text_capacity;
    ArenaBlock *arena;
    size_t arena_left;
    ArenaBlock *resizable; /* newest first */
} Lexer;

/* Zeroed memory that lasts until lexer_release. */
void *lexer_allocate(Lexer *lexer, size_t size);
/* The same for memory that grows as with realloc, and is not zeroed. A size of zero frees it. */
void *lexer_resize(Lexer *lexer, void *memory, size_t size);
void lexer_release(Lexer *lexer);

String *lexer_intern(Lexer *lexer, const char *text, size_t length);
void lexer_advance(Lexer *lexer);
int lexer_peek(Lexer *lexer);

/* A kind of token as messages show it. */
const char *lexer_describe(Lexer *lexer, int kind);

/* Raise a syntax error: at `line`, or at the current token, which it quotes. */
_Noreturn void lexer_fail_at(Lexer *lexer, int line, const char *format, ...) VM_PRINTF(3, 4);
_Noreturn void lexer_fail(Lexer *lexer, const char *format, ...) VM_PRINTF(2, 3);

#endif
