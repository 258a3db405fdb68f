/* Name and label resolution. The limits here also bound the cost of its linear searches. */
#include "vm/compiler/scope.h"

#include "vm/string.h"

enum {
    MAX_VARIABLES = 200,
    MAX_UPVALUES = 255,
    MAX_JUMPS = 32767,
    MAX_EXPRESSION_HEIGHT = 5000,
};

Expression *expression_new(Parser *parser, ExpressionKind kind, Expression *left,
                           Expression *right) {
    Expression *expression = PARSER_NEW(parser, Expression);
    expression->kind = kind;
    expression->line = parser->lexer->previous_line;
    expression->left = left;
    expression->right = right;
    expression->height = left ? left->height + 1 : 0;
    for (const Expression *item = right; item; item = item->next) {
        if (item->height >= expression->height) {
            expression->height = item->height + 1;
        }
    }
    if (expression->height > MAX_EXPRESSION_HEIGHT) {
        lexer_fail(parser->lexer, "too many operations in one expression (limit is %d)",
                   MAX_EXPRESSION_HEIGHT);
    }
    return expression;
}

Expression *expression_constant(Parser *parser, Value constant) {
    Expression *expression = expression_new(parser, EXPRESSION_CONSTANT, NULL, NULL);
    expression->constant = constant;
    return expression;
}

static void check_limit(Parser *parser, const Function *function, uint32_t count, uint32_t limit,
                        const char *what) {
    if (count <= limit) {
        return;
    }
    if (function->first_line == 0) {
        lexer_fail(parser->lexer, "too many %s (limit is %u) in main function", what, limit);
    }
    lexer_fail(parser->lexer, "too many %s (limit is %u) in function at line %d", what, limit,
               function->first_line);
}

void scope_enter_block(Parser *parser, Block *block) {
    block->entry = parser->scope;
    block->outer = parser->block;
    parser->block = block;
}

void scope_leave_block(Parser *parser) {
    Scope *scope = &parser->scope;
    const Scope *entry = &parser->block->entry;
    for (Jump *jump = scope->gotos; jump != entry->gotos; jump = jump->previous) {
        jump->variable_count = entry->variable_count;
    }
    scope->variables = entry->variables;
    scope->variable_count = entry->variable_count;
    scope->labels = entry->labels;
    scope->label_count = entry->label_count;
    parser->block = parser->block->outer;
}

void scope_enter_function(Parser *parser, Block *block, Function *function) {
    scope_enter_block(parser, block);
    function->parent = parser->scope.function;
    function->scope = parser->scope.variables;
    parser->scope = (Scope){.function = function, .variables = parser->scope.variables};
}

void scope_leave_function(Parser *parser) {
    const Jump *first = parser->scope.gotos;
    while (first && first->previous) {
        first = first->previous;
    }
    if (first && !first->name) {
        lexer_fail_at(parser->lexer, parser->lexer->line, "break outside loop at line %d",
                      first->statement->line);
    }
    if (first) {
        lexer_fail_at(parser->lexer, parser->lexer->line,
                      "no visible label '%s' for <goto> at line %d", first->name->bytes,
                      first->statement->line);
    }
    parser->scope = parser->block->entry;
    parser->block = parser->block->outer;
}

Variable *scope_declare(Parser *parser, const String *name, uint32_t pending) {
    check_limit(parser, parser->scope.function, parser->scope.variable_count + pending + 1,
                MAX_VARIABLES, "local variables");
    Variable *variable = PARSER_NEW(parser, Variable);
    variable->name = name;
    variable->owner = parser->scope.function;
    return variable;
}

void scope_activate(Parser *parser, Variable *list) {
    for (Variable *variable = list; variable; variable = variable->next) {
        variable->outer = parser->scope.variables;
        parser->scope.variables = variable;
        parser->scope.variable_count++;
    }
}

void scope_add_capture(Parser *parser, Capture **link, const Variable *variable) {
    while (*link) {
        link = &(*link)->next;
    }
    *link = PARSER_NEW(parser, Capture);
    (*link)->variable = variable;
}

/* A function that is dumped takes these along. */
static void note_constant(Parser *parser, const Variable *variable) {
    for (Function *function = parser->scope.function; function != variable->owner;
         function = function->parent) {
        for (const Capture *known = function->constants; known; known = known->next) {
            if (known->variable == variable) {
                return;
            }
        }
        scope_add_capture(parser, &function->constants, variable);
        function->constant_count++;
    }
}

/* Returns the upvalue of `function` that is `variable`, adding it on the way down if need be. */
static uint32_t capture(Parser *parser, Function *function, Variable *variable) {
    Capture **link = &function->captures;
    for (uint32_t index = 0; *link; link = &(*link)->next, index++) {
        if ((*link)->variable == variable) {
            return index;
        }
    }
    if (function->parent != variable->owner) {
        capture(parser, function->parent, variable);
    }
    check_limit(parser, function, function->capture_count + 1, MAX_UPVALUES, "upvalues");
    variable->captured = true;
    scope_add_capture(parser, link, variable);
    return function->capture_count++;
}

Expression *scope_resolve(Parser *parser, const String *name) {
    Variable *variable = parser->scope.variables;
    while (variable && variable->name != name) {
        variable = variable->outer;
    }
    if (!variable) {
        return expression_new(parser, EXPRESSION_INDEX, scope_resolve(parser, parser->environment),
                              expression_constant(parser, value_string(name)));
    }
    if (variable->constant) {
        note_constant(parser, variable);
        return expression_constant(parser, variable->constant->constant);
    }
    Expression *expression = expression_new(parser, EXPRESSION_LOCAL, NULL, NULL);
    expression->variable = variable;
    if (variable->owner != parser->scope.function) {
        expression->kind = EXPRESSION_UPVALUE;
        expression->upvalue = capture(parser, parser->scope.function, variable);
    }
    return expression;
}

static const Jump *find_label(const Parser *parser, const String *name) {
    const Jump *label = parser->scope.labels;
    while (label && label->name != name) {
        label = label->previous;
    }
    return label;
}

static Jump *jump_new(Parser *parser, const String *name, Statement *statement, Jump *previous) {
    Jump *jump = PARSER_NEW(parser, Jump);
    *jump = (Jump){name, statement, parser->scope.variable_count, previous};
    return jump;
}

static _Noreturn void fail_into_scope(Parser *parser, const Jump *jump) {
    const Variable *skipped = parser->scope.variables;
    for (uint32_t count = parser->scope.variable_count; count > jump->variable_count + 1; count--) {
        skipped = skipped->outer;
    }
    lexer_fail_at(parser->lexer, parser->lexer->line,
                  "<goto %s> at line %d jumps into the scope of local '%s'", jump->name->bytes,
                  jump->statement->line, skipped->name->bytes);
}

void scope_add_label(Parser *parser, const String *name, Statement *statement, bool ends_block) {
    Scope *scope = &parser->scope;
    const Jump *same = find_label(parser, name);
    if (same) {
        lexer_fail_at(parser->lexer, parser->lexer->line, "label '%s' already defined on line %d",
                      name->bytes, same->statement->line);
    }
    check_limit(parser, scope->function, ++scope->label_count, MAX_JUMPS, "labels");
    const Scope *entry = &parser->block->entry;
    const Scope *visible = ends_block ? entry : scope;
    statement->label = PARSER_NEW(parser, Label);
    statement->label->scope = visible->variables;
    scope->labels = jump_new(parser, name, statement, scope->labels);
    for (Jump **link = &scope->gotos; *link != entry->gotos;) {
        Jump *jump = *link;
        if (jump->name != name) {
            link = &jump->previous;
            continue;
        }
        if (jump->variable_count < visible->variable_count) {
            fail_into_scope(parser, jump);
        }
        jump->statement->label = statement->label;
        *link = jump->previous;
        scope->goto_count--;
    }
}

void scope_add_goto(Parser *parser, const String *name, Statement *statement) {
    const Jump *label = find_label(parser, name);
    statement->label = label ? label->statement->label : NULL;
    if (!name) {
        statement->label = parser->loop_exit;
    }
    if (!statement->label) {
        check_limit(parser, parser->scope.function, ++parser->scope.goto_count, MAX_JUMPS, "gotos");
        parser->scope.gotos = jump_new(parser, name, statement, parser->scope.gotos);
    }
}
