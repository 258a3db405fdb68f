/* What the parser knows of the function it is in: its blocks, variables, labels and gotos. */
#ifndef VM_COMPILER_SCOPE_H
#define VM_COMPILER_SCOPE_H

#include "vm/compiler/tree.h"

/* A label that is visible, or a goto that has not found one yet. */
typedef struct Jump {
    const String *name; /* NULL for `break` */
    Statement *statement;
    uint32_t variable_count;
    struct Jump *previous;
} Jump;

typedef struct Scope {
    Function *function;
    Variable *variables; /* innermost first, running on into the enclosing functions' */
    uint32_t variable_count;
    Jump *labels;
    Jump *gotos;
    uint32_t label_count;
    uint32_t goto_count;
} Scope;

/* A block remembers the scope as it was on entry. */
typedef struct Block {
    Scope entry;
    struct Block *outer;
} Block;

typedef struct Parser {
    Lexer *lexer;
    Scope scope;
    Block *block;
    Label *loop_exit;
    const String *environment; /* "_ENV" */
    uint32_t depth;
} Parser;

#define PARSER_NEW(parser, type) ((type *)lexer_allocate((parser)->lexer, sizeof(type)))

/* A node at the line of the last token. */
Expression *expression_new(Parser *parser, ExpressionKind kind, Expression *left,
                           Expression *right);
Expression *expression_constant(Parser *parser, Value constant);

void scope_enter_block(Parser *parser, Block *block);
void scope_leave_block(Parser *parser);
void scope_enter_function(Parser *parser, Block *block, Function *function);
void scope_leave_function(Parser *parser);

/* `pending` counts those declared with it. It is out of scope until scope_activate. */
Variable *scope_declare(Parser *parser, const String *name, uint32_t pending);
void scope_activate(Parser *parser, Variable *list);

/* A local, an upvalue, a constant, or a field of _ENV. */
void scope_add_capture(Parser *parser, Capture **link, const Variable *variable);
Expression *scope_resolve(Parser *parser, const String *name);

/* A label that ends its block lies outside the scope of the block's variables. */
void scope_add_label(Parser *parser, const String *name, Statement *statement, bool ends_block);
void scope_add_goto(Parser *parser, const String *name, Statement *statement);

#endif
