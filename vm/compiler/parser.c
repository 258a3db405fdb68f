/* Tokens to a syntax tree, by recursive descent. Nesting is limited, which bounds the C stack. */
#include "vm/compiler/scope.h"
#include "vm/string.h"

enum {
    MAX_NESTING = 200,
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
static Statement *parse_statements(Parser *parser);

static int token(const Parser *parser) {
    return parser->lexer->token.kind;
}

static int token_line(const Parser *parser) {
    return parser->lexer->token.line;
}

static bool accept(Parser *parser, int kind) {
    if (token(parser) != kind) {
        return false;
    }
    lexer_advance(parser->lexer);
    return true;
}

static void expect(Parser *parser, int kind) {
    if (!accept(parser, kind)) {
        lexer_fail(parser->lexer, "%s expected", lexer_describe(parser->lexer, kind));
    }
}

static void expect_closing(Parser *parser, int kind, int opening, int line) {
    Lexer *lexer = parser->lexer;
    if (token(parser) != kind && line != lexer->line) {
        lexer_fail(lexer, "%s expected (to close %s at line %d)", lexer_describe(lexer, kind),
                   lexer_describe(lexer, opening), line);
    }
    expect(parser, kind);
}

static const String *expect_name(Parser *parser) {
    const String *name = parser->lexer->token.value.as.string;
    expect(parser, TOKEN_NAME);
    return name;
}

static void nest(Parser *parser) {
    if (++parser->depth > MAX_NESTING) {
        lexer_fail(parser->lexer, "C stack overflow: too many nested levels (limit is %d)",
                   MAX_NESTING);
    }
}

static Expression *parse_expression(Parser *parser) {
    return parse_above(parser, 0);
}

static Expression *parse_expression_list(Parser *parser) {
    Expression *first = parse_expression(parser);
    for (Expression *last = first; accept(parser, ','); last = last->next) {
        last->next = parse_expression(parser);
    }
    return first;
}

static Expression *parse_name_constant(Parser *parser) {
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

static Expression *parse_function(Parser *parser, int line, bool has_self) {
    Function *function = PARSER_NEW(parser, Function);
    function->first_line = line;
    Label *loop_exit = parser->loop_exit;
    parser->loop_exit = NULL;
    Block outer;
    Block body;
    scope_enter_function(parser, &outer, function);
    parse_parameters(parser, function, has_self);
    scope_enter_block(parser, &body);
    function->body = parse_statements(parser);
    function->last_line = token_line(parser);
    expect_closing(parser, TOKEN_END, TOKEN_FUNCTION, line);
    scope_leave_block(parser);
    scope_leave_function(parser);
    parser->loop_exit = loop_exit;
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
    return expression_new(parser, EXPRESSION_TABLE, NULL, fields);
}

static Expression *parse_literal(Parser *parser, Value value) {
    lexer_advance(parser->lexer);
    return expression_constant(parser, value);
}

static Expression *parse_call(Parser *parser, Expression *callee, int line) {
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

static Expression *parse_primary(Parser *parser) {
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

static Expression *parse_suffixes(Parser *parser, Expression *expression, int line) {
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
            expression = parse_call(parser, expression, line);
        } else if (token(parser) == '(' || token(parser) == '{' || token(parser) == TOKEN_STRING) {
            expression = parse_call(parser, expression, line);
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
    int line = token_line(parser);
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
        return parse_suffixes(parser, parse_primary(parser), line);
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

static Statement *statement_new(Parser *parser, StatementKind kind) {
    Statement *statement = PARSER_NEW(parser, Statement);
    statement->kind = kind;
    statement->line = token_line(parser);
    return statement;
}

/* Consumes the word that opens the statement. */
static Statement *statement_open(Parser *parser, StatementKind kind) {
    Statement *statement = statement_new(parser, kind);
    lexer_advance(parser->lexer);
    return statement;
}

/* Parses the body with the statement's variables in scope. That of `repeat` takes in its test. */
static void parse_body(Parser *parser, Statement *statement) {
    Label *loop_exit = parser->loop_exit;
    if (statement->kind >= STATEMENT_WHILE && statement->kind <= STATEMENT_FOR_IN) {
        statement->label = PARSER_NEW(parser, Label);
        statement->label->scope = parser->scope.variables;
        parser->loop_exit = statement->label;
    }
    Block header;
    Block body;
    scope_enter_block(parser, &header);
    scope_activate(parser, statement->variables);
    scope_enter_block(parser, &body);
    statement->body = parse_statements(parser);
    parser->loop_exit = loop_exit;
    if (statement->kind == STATEMENT_REPEAT) {
        expect_closing(parser, TOKEN_UNTIL, TOKEN_REPEAT, statement->line);
        statement->values = parse_expression(parser);
    }
    statement->last_line = parser->lexer->previous_line;
    scope_leave_block(parser);
    scope_leave_block(parser);
}

static Statement *parse_do_block(Parser *parser, Statement *statement, int opening) {
    expect(parser, TOKEN_DO);
    parse_body(parser, statement);
    expect_closing(parser, TOKEN_END, opening, statement->line);
    return statement;
}

static Statement *parse_if(Parser *parser) {
    int line = token_line(parser);
    Statement *first = NULL;
    Statement **link = &first;
    do {
        Statement *branch = statement_open(parser, STATEMENT_IF);
        branch->values = parse_expression(parser);
        expect(parser, TOKEN_THEN);
        parse_body(parser, branch);
        *link = branch;
        link = &branch->otherwise;
    } while (token(parser) == TOKEN_ELSEIF);
    if (token(parser) == TOKEN_ELSE) {
        *link = statement_open(parser, STATEMENT_DO);
        parse_body(parser, *link);
    }
    expect_closing(parser, TOKEN_END, TOKEN_IF, line);
    return first;
}

/* A loop's hidden state comes first among its variables. */
static Statement *parse_for(Parser *parser) {
    static const char state_name[] = "(for state)";
    Statement *statement = statement_open(parser, STATEMENT_FOR);
    const String *name = expect_name(parser);
    if (token(parser) == ',' || token(parser) == TOKEN_IN) {
        statement->kind = STATEMENT_FOR_IN;
    } else if (token(parser) != '=') {
        lexer_fail(parser->lexer, "'=' or 'in' expected");
    }
    bool generic = statement->kind == STATEMENT_FOR_IN;
    const String *state = lexer_intern(parser->lexer, state_name, sizeof state_name - 1);
    Variable **link = &statement->variables;
    uint32_t count = 0;
    for (; count < (generic ? FOR_IN_STATE : FOR_STATE); link = &(*link)->next) {
        *link = scope_declare(parser, state, count++);
        (*link)->to_close = count == FOR_IN_STATE;
    }
    *link = scope_declare(parser, name, count++);
    while (accept(parser, ',')) {
        link = &(*link)->next;
        *link = scope_declare(parser, expect_name(parser), count++);
    }
    if (generic) {
        expect(parser, TOKEN_IN);
        statement->values = parse_expression_list(parser);
    } else {
        expect(parser, '=');
        Expression *start = parse_expression(parser);
        expect(parser, ',');
        start->next = parse_expression(parser);
        start->next->next = accept(parser, ',') ? parse_expression(parser)
                                                : expression_constant(parser, value_integer(1));
        statement->values = start;
    }
    return parse_do_block(parser, statement, TOKEN_FOR);
}

/* `name` is the target's first token, which for a folded constant is all that is left of it. */
static void check_assignable(Parser *parser, const Expression *target, const String *name) {
    bool variable = target->kind == EXPRESSION_LOCAL || target->kind == EXPRESSION_UPVALUE;
    if (target->kind == EXPRESSION_INDEX) {
        return;
    }
    if (!name || (!variable && target->kind != EXPRESSION_CONSTANT)) {
        lexer_fail(parser->lexer, "syntax error");
    }
    if (!variable || target->variable->read_only) {
        lexer_fail_at(parser->lexer, parser->lexer->line,
                      "attempt to assign to const variable '%s'", name->bytes);
    }
    target->variable->assigned = true;
}

static Statement *parse_function_statement(Parser *parser) {
    Statement *statement = statement_open(parser, STATEMENT_ASSIGN);
    const String *name = expect_name(parser);
    Expression *target = scope_resolve(parser, name);
    bool has_self = false;
    while (!has_self && (token(parser) == '.' || token(parser) == ':')) {
        has_self = token(parser) == ':';
        lexer_advance(parser->lexer);
        target = expression_new(parser, EXPRESSION_INDEX, target, parse_name_constant(parser));
    }
    statement->targets = target;
    statement->values = parse_function(parser, statement->line, has_self);
    statement->last_line = statement->line;
    check_assignable(parser, target, name);
    return statement;
}

static void parse_attribute(Parser *parser, Variable *variable) {
    if (!accept(parser, '<')) {
        return;
    }
    const String *attribute = expect_name(parser);
    expect(parser, '>');
    variable->read_only = true;
    variable->to_close = strcmp(attribute->bytes, "close") == 0;
    if (!variable->to_close && strcmp(attribute->bytes, "const") != 0) {
        lexer_fail_at(parser->lexer, parser->lexer->line, "unknown attribute '%s'",
                      attribute->bytes);
    }
}

static Statement *parse_local(Parser *parser) {
    Statement *statement = statement_open(parser, STATEMENT_LOCAL);
    if (accept(parser, TOKEN_FUNCTION)) {
        statement->kind = STATEMENT_LOCAL_FUNCTION;
        statement->variables = scope_declare(parser, expect_name(parser), 0);
        scope_activate(parser, statement->variables);
        statement->values = parse_function(parser, token_line(parser), false);
        return statement;
    }
    uint32_t count = 0;
    uint32_t closing = 0;
    Variable **link = &statement->variables;
    do {
        *link = scope_declare(parser, expect_name(parser), count++);
        parse_attribute(parser, *link);
        closing += (*link)->to_close;
        if (closing > 1) {
            lexer_fail_at(parser->lexer, parser->lexer->line,
                          "multiple to-be-closed variables in local list");
        }
        link = &(*link)->next;
    } while (accept(parser, ','));
    statement->values = accept(parser, '=') ? parse_expression_list(parser) : NULL;
    statement->last_line = parser->lexer->previous_line;
    Variable *variable = statement->variables;
    const Expression *value = statement->values;
    for (; value && variable->next; value = value->next) {
        variable = variable->next;
    }
    if (value && !value->next && value->kind == EXPRESSION_CONSTANT && variable->read_only &&
        !variable->to_close) {
        variable->constant = value;
    }
    scope_activate(parser, statement->variables);
    return statement;
}

static Statement *parse_assignment_or_call(Parser *parser) {
    Statement *statement = statement_new(parser, STATEMENT_ASSIGN);
    uint32_t depth = parser->depth;
    Expression **link = &statement->targets;
    do {
        int line = token_line(parser);
        bool named = token(parser) == TOKEN_NAME;
        const String *name = named ? parser->lexer->token.value.as.string : NULL;
        Expression *primary = parse_primary(parser);
        Expression *target = parse_suffixes(parser, primary, line);
        if (!statement->targets && token(parser) != '=' && token(parser) != ',') {
            if (target->kind != EXPRESSION_CALL) {
                lexer_fail(parser->lexer, "syntax error");
            }
            statement->kind = STATEMENT_CALL;
            statement->values = target;
            return statement;
        }
        if (!named && target == primary) {
            lexer_fail(parser->lexer, "syntax error");
        }
        check_assignable(parser, target, name);
        nest(parser);
        *link = target;
        link = &target->next;
    } while (accept(parser, ','));
    parser->depth = depth;
    expect(parser, '=');
    statement->values = parse_expression_list(parser);
    statement->last_line = parser->lexer->previous_line;
    return statement;
}

static bool ends_block(int kind) {
    return kind == TOKEN_END || kind == TOKEN_ELSE || kind == TOKEN_ELSEIF || kind == TOKEN_EOF;
}

/* Takes in the labels and empty statements that follow, to learn whether it ends its block. */
static Statement *parse_label(Parser *parser) {
    Statement *statement = statement_open(parser, STATEMENT_LABEL);
    const String *name = expect_name(parser);
    expect(parser, TOKEN_LABEL);
    while (accept(parser, ';')) {
    }
    if (token(parser) == TOKEN_LABEL) {
        nest(parser);
        statement->next = parse_label(parser);
        parser->depth--;
    }
    scope_add_label(parser, name, statement, ends_block(token(parser)));
    return statement;
}

static Statement *parse_statement(Parser *parser) {
    Statement *statement = NULL;
    switch (token(parser)) {
    case TOKEN_IF:
        return parse_if(parser);
    case TOKEN_WHILE:
        statement = statement_open(parser, STATEMENT_WHILE);
        statement->values = parse_expression(parser);
        return parse_do_block(parser, statement, TOKEN_WHILE);
    case TOKEN_DO:
        return parse_do_block(parser, statement_new(parser, STATEMENT_DO), TOKEN_DO);
    case TOKEN_FOR:
        return parse_for(parser);
    case TOKEN_REPEAT:
        statement = statement_open(parser, STATEMENT_REPEAT);
        parse_body(parser, statement);
        return statement;
    case TOKEN_FUNCTION:
        return parse_function_statement(parser);
    case TOKEN_LOCAL:
        return parse_local(parser);
    case TOKEN_LABEL:
        return parse_label(parser);
    case TOKEN_RETURN:
        statement = statement_open(parser, STATEMENT_RETURN);
        if (!ends_block(token(parser)) && token(parser) != TOKEN_UNTIL && token(parser) != ';') {
            statement->values = parse_expression_list(parser);
        }
        accept(parser, ';');
        return statement;
    case TOKEN_BREAK:
        statement = statement_open(parser, STATEMENT_GOTO);
        scope_add_goto(parser, NULL, statement);
        return statement;
    case TOKEN_GOTO:
        statement = statement_open(parser, STATEMENT_GOTO);
        scope_add_goto(parser, expect_name(parser), statement);
        return statement;
    default:
        return parse_assignment_or_call(parser);
    }
}

static Statement *parse_statements(Parser *parser) {
    nest(parser);
    Statement *first = NULL;
    Statement **link = &first;
    for (bool returned = false;
         !returned && !ends_block(token(parser)) && token(parser) != TOKEN_UNTIL;) {
        if (accept(parser, ';')) {
            continue;
        }
        returned = token(parser) == TOKEN_RETURN;
        for (*link = parse_statement(parser); *link;) {
            link = &(*link)->next;
        }
    }
    parser->depth--;
    return first;
}

Function *parse_chunk(Lexer *lexer) {
    Parser parser = {.lexer = lexer, .environment = lexer_intern(lexer, "_ENV", 4)};
    /* _ENV belongs to an imaginary function around the chunk, whose first upvalue it is. */
    parser.scope.function = PARSER_NEW(&parser, Function);
    scope_activate(&parser, scope_declare(&parser, parser.environment, 0));
    Function *function = PARSER_NEW(&parser, Function);
    function->is_vararg = true;
    Block outer;
    Block body;
    scope_enter_function(&parser, &outer, function);
    scope_resolve(&parser, parser.environment);
    scope_enter_block(&parser, &body);
    lexer_advance(lexer);
    function->body = parse_statements(&parser);
    if (token(&parser) != TOKEN_EOF) {
        lexer_fail(lexer, "<eof> expected");
    }
    scope_leave_block(&parser);
    scope_leave_function(&parser);
    return function;
}
