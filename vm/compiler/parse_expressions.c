/* Tokens to the trees of expressions, with constants folded. */
#include "vm/compiler/parser.h"

enum {
    UNARY_PRECEDENCE = 11
};

typedef struct Binary {
    int precedence;
    ExpressionKind kind;
    Operator operation;
} Binary;

static const Binary binaries[TOKEN_STRING + 1] = {
    [TOKEN_OR] = {1, EXPRESSION_OR, 0},
    [TOKEN_AND] = {2, EXPRESSION_AND, 0},
    ['<'] = {3, EXPRESSION_LT, 0},
    ['>'] = {3, EXPRESSION_GT, 0},
    [TOKEN_LE] = {3, EXPRESSION_LE, 0},
    [TOKEN_GE] = {3, EXPRESSION_GE, 0},
    [TOKEN_EQ] = {3, EXPRESSION_EQ, 0},
    [TOKEN_NE] = {3, EXPRESSION_NE, 0},
    ['|'] = {4, EXPRESSION_ARITHMETIC, OPERATOR_BOR},
    ['~'] = {5, EXPRESSION_ARITHMETIC, OPERATOR_BXOR},
    ['&'] = {6, EXPRESSION_ARITHMETIC, OPERATOR_BAND},
    [TOKEN_SHL] = {7, EXPRESSION_ARITHMETIC, OPERATOR_SHL},
    [TOKEN_SHR] = {7, EXPRESSION_ARITHMETIC, OPERATOR_SHR},
    [TOKEN_CONCAT] = {8, EXPRESSION_CONCAT, 0},
    ['+'] = {9, EXPRESSION_ARITHMETIC, OPERATOR_ADD},
    ['-'] = {9, EXPRESSION_ARITHMETIC, OPERATOR_SUB},
    ['*'] = {10, EXPRESSION_ARITHMETIC, OPERATOR_MUL},
    ['/'] = {10, EXPRESSION_ARITHMETIC, OPERATOR_DIV},
    [TOKEN_IDIV] = {10, EXPRESSION_ARITHMETIC, OPERATOR_IDIV},
    ['%'] = {10, EXPRESSION_ARITHMETIC, OPERATOR_MOD},
    ['^'] = {12, EXPRESSION_ARITHMETIC, OPERATOR_POW},
};

static Expression *parse_above(Parser *parser, int precedence);

Expression *parse_expression(Parser *parser) {
    return parse_above(parser, 0);
}

Expression *parse_expression_list(Parser *parser) {
    Expression *first = parse_expression(parser);
    for (Expression *last = first; accept(parser, ','); last = last->next) {
        last->next = parse_expression(parser);
    }
    return first;
}

Expression *parse_name_constant(Parser *parser) {
    return expression_constant(parser, value_string(expect_name(parser)));
}

static void parse_parameters(Parser *parser, Function *function, bool has_self) {
    Variable **link = &function->parameters;
    uint32_t count = 0;
    if (has_self) {
        *link = scope_declare(parser, lexer_intern(parser->lexer, "self", 4), count++);
        link = &(*link)->next;
    }
    expect(parser, '(');
    for (bool more = token(parser) != ')'; more; more = accept(parser, ',')) {
        if (accept(parser, TOKEN_DOTS)) {
            function->is_vararg = true;
            break;
        }
        if (token(parser) != TOKEN_NAME) {
            lexer_fail(parser->lexer, "<name> or '...' expected");
        }
        *link = scope_declare(parser, expect_name(parser), count++);
        link = &(*link)->next;
    }
    expect(parser, ')');
    scope_activate(parser, function->parameters);
}

void parse_function_into(Parser *parser, Function *function, int line, bool has_self) {
    const Lexer *lexer = parser->lexer;
    function->first_line = line;
    function->extent = (Extent){(uint32_t)(lexer->token.start - lexer->chunk->bytes), 0,
                                token_line(parser), has_self};
    Label *loop_exit = parser->loop_exit;
    parser->loop_exit = NULL;
    Block outer;
    Block body;
    scope_enter_function(parser, &outer, function);
    parse_parameters(parser, function, has_self);
    scope_enter_block(parser, &body);
    function->body = parse_statements(parser);
    function->last_line = token_line(parser);
    function->extent.end = (uint32_t)(lexer->token.end - lexer->chunk->bytes);
    expect_closing(parser, TOKEN_END, TOKEN_FUNCTION, line);
    scope_leave_block(parser);
    scope_leave_function(parser);
    parser->loop_exit = loop_exit;
}

Expression *parse_function(Parser *parser, int line, bool has_self) {
    Function *function = PARSER_NEW(parser, Function);
    parse_function_into(parser, function, line, has_self);
    Expression *expression = expression_new(parser, EXPRESSION_FUNCTION, NULL, NULL);
    expression->function = function;
    return expression;
}

static Expression *parse_table(Parser *parser) {
    int line = token_line(parser);
    expect(parser, '{');
    Expression *fields = NULL;
    for (Expression **link = &fields; token(parser) != '}'; link = &(*link)->next) {
        Expression *key = NULL;
        if (accept(parser, '[')) {
            key = parse_expression(parser);
            expect(parser, ']');
        } else if (token(parser) == TOKEN_NAME && lexer_peek(parser->lexer) == '=') {
            key = parse_name_constant(parser);
        }
        if (key) {
            expect(parser, '=');
        }
        *link = expression_new(parser, EXPRESSION_FIELD, key, parse_expression(parser));
        if (!accept(parser, ',') && !accept(parser, ';')) {
            break;
        }
    }
    expect_closing(parser, '}', '{', line);
    Expression *const table = expression_new(parser, EXPRESSION_TABLE, NULL, fields);
    table->line = line;
    return table;
}

static Expression *parse_literal(Parser *parser, Value value) {
    lexer_advance(parser->lexer);
    return expression_constant(parser, value);
}

static Expression *parse_call(Parser *parser, Expression *callee) {
    int line = token_line(parser);
    Expression *arguments = NULL;
    if (token(parser) == '{') {
        arguments = parse_table(parser);
    } else if (token(parser) == TOKEN_STRING) {
        arguments = parse_literal(parser, parser->lexer->token.value);
    } else if (accept(parser, '(')) {
        arguments = token(parser) == ')' ? NULL : parse_expression_list(parser);
        expect_closing(parser, ')', '(', line);
    } else {
        lexer_fail(parser->lexer, "function arguments expected");
    }
    Expression *call = expression_new(parser, EXPRESSION_CALL, callee, arguments);
    call->line = line;
    return call;
}

Expression *parse_primary(Parser *parser) {
    int line = token_line(parser);
    if (token(parser) == TOKEN_NAME) {
        return scope_resolve(parser, expect_name(parser));
    }
    if (!accept(parser, '(')) {
        lexer_fail(parser->lexer, "unexpected symbol");
    }
    Expression *inner = parse_expression(parser);
    expect_closing(parser, ')', '(', line);
    bool multiple = expression_is_multiple(inner);
    return multiple ? expression_new(parser, EXPRESSION_FIRST, inner, NULL) : inner;
}

Expression *parse_suffixes(Parser *parser, Expression *expression) {
    for (;;) {
        if (accept(parser, '.')) {
            Expression *key = parse_name_constant(parser);
            expression = expression_new(parser, EXPRESSION_INDEX, expression, key);
        } else if (accept(parser, '[')) {
            Expression *key = parse_expression(parser);
            expect(parser, ']');
            expression = expression_new(parser, EXPRESSION_INDEX, expression, key);
        } else if (accept(parser, ':')) {
            Expression *key = parse_name_constant(parser);
            expression = expression_new(parser, EXPRESSION_METHOD, expression, key);
            expression = parse_call(parser, expression);
        } else if (token(parser) == '(' || token(parser) == '{' || token(parser) == TOKEN_STRING) {
            expression = parse_call(parser, expression);
        } else {
            return expression;
        }
    }
}

static Expression *make_arithmetic(Parser *parser, Operator operation, Expression *left,
                                   Expression *right) {
    const Expression *second = right ? right : left;
    if (left->kind == EXPRESSION_CONSTANT && second->kind == EXPRESSION_CONSTANT) {
        Value result = number_arithmetic(operation, left->constant, second->constant);
        if (!value_is_nil(result)) {
            return expression_constant(parser, result);
        }
    }
    Expression *expression = expression_new(parser, EXPRESSION_ARITHMETIC, left, right);
    expression->operation = operation;
    return expression;
}

static Expression *parse_unary(Parser *parser) {
    int kind = token(parser);
    int line = token_line(parser);
    lexer_advance(parser->lexer);
    Expression *operand = parse_above(parser, UNARY_PRECEDENCE);
    Expression *result = NULL;
    if (kind == '#') {
        result = expression_new(parser, EXPRESSION_LENGTH, operand, NULL);
    } else if (kind != TOKEN_NOT) {
        Operator operation = kind == '-' ? OPERATOR_NEGATE : OPERATOR_BNOT;
        result = make_arithmetic(parser, operation, operand, NULL);
    } else if (operand->kind == EXPRESSION_CONSTANT) {
        result = expression_constant(parser, value_boolean(!value_is_truthy(operand->constant)));
    } else {
        result = expression_new(parser, EXPRESSION_NOT, operand, NULL);
    }
    result->line = line;
    return result;
}

static Expression *parse_operand(Parser *parser) {
    switch (token(parser)) {
    case TOKEN_NUMBER:
    case TOKEN_STRING:
        return parse_literal(parser, parser->lexer->token.value);
    case TOKEN_NIL:
        return parse_literal(parser, value_nil());
    case TOKEN_TRUE:
    case TOKEN_FALSE:
        return parse_literal(parser, value_boolean(token(parser) == TOKEN_TRUE));
    case TOKEN_DOTS:
        if (!parser->scope.function->is_vararg) {
            lexer_fail(parser->lexer, "cannot use '...' outside a vararg function");
        }
        lexer_advance(parser->lexer);
        return expression_new(parser, EXPRESSION_VARARG, NULL, NULL);
    case '{':
        return parse_table(parser);
    case TOKEN_FUNCTION:
        lexer_advance(parser->lexer);
        return parse_function(parser, token_line(parser), false);
    case TOKEN_NOT:
    case '-':
    case '~':
    case '#':
        return parse_unary(parser);
    default:
        return parse_suffixes(parser, parse_primary(parser));
    }
}

/* An expression whose operators all bind tighter than `precedence`. */
static Expression *parse_above(Parser *parser, int precedence) {
    nest(parser);
    Expression *left = parse_operand(parser);
    while (binaries[token(parser)].precedence > precedence) {
        const Binary *binary = &binaries[token(parser)];
        int to_the_right = token(parser) == '^' || token(parser) == TOKEN_CONCAT;
        int line = token_line(parser);
        /* As in the reference implementation, it is read once the operator has been seen. */
        left->line = left->kind == EXPRESSION_INDEX ? line : left->line;
        lexer_advance(parser->lexer);
        Expression *right = parse_above(parser, binary->precedence - to_the_right);
        if (binary->kind == EXPRESSION_ARITHMETIC) {
            left = make_arithmetic(parser, binary->operation, left, right);
        } else {
            left = expression_new(parser, binary->kind, left, right);
        }
        left->line = binary->kind >= EXPRESSION_EQ ? left->line : line;
    }
    parser->depth--;
    return left;
}
