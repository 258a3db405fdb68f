/* What the two halves of the parser share. It works by recursive descent, and limits nesting, which
 * bounds the C stack. */
#ifndef VM_COMPILER_PARSER_H
#define VM_COMPILER_PARSER_H

#include "vm/compiler/scope.h"
#include "vm/string.h"

enum {
    MAX_NESTING = 200
};

Expression *parse_expression(Parser *parser);
Expression *parse_expression_list(Parser *parser);
Expression *parse_name_constant(Parser *parser);
void parse_function_into(Parser *parser, Function *function, int line, bool has_self);
Expression *parse_function(Parser *parser, int line, bool has_self);
Expression *parse_primary(Parser *parser);
Expression *parse_suffixes(Parser *parser, Expression *expression);
Statement *parse_statements(Parser *parser);

static inline int token(const Parser *parser) {
    return parser->lexer->token.kind;
}

static inline int token_line(const Parser *parser) {
    return parser->lexer->token.line;
}

static inline bool accept(Parser *parser, int kind) {
    if (token(parser) != kind) {
        return false;
    }
    lexer_advance(parser->lexer);
    return true;
}

static inline void expect(Parser *parser, int kind) {
    if (!accept(parser, kind)) {
        lexer_fail(parser->lexer, "%s expected", lexer_describe(parser->lexer, kind));
    }
}

static inline void expect_closing(Parser *parser, int kind, int opening, int line) {
    Lexer *lexer = parser->lexer;
    if (token(parser) != kind && line != lexer->line) {
        lexer_fail(lexer, "%s expected (to close %s at line %d)", lexer_describe(lexer, kind),
                   lexer_describe(lexer, opening), line);
    }
    expect(parser, kind);
}

static inline const String *expect_name(Parser *parser) {
    const String *name = parser->lexer->token.value.as.string;
    expect(parser, TOKEN_NAME);
    return name;
}

static inline void nest(Parser *parser) {
    if (++parser->depth > MAX_NESTING) {
        lexer_fail(parser->lexer, "C stack overflow: too many nested levels (limit is %d)",
                   MAX_NESTING);
    }
}

#endif
