/* Tokens to the trees of statements, and of a whole chunk. */
#include "vm/compiler/parser.h"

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
    statement->body_line = token_line(parser);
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
        branch->body_line = token_line(parser);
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
        bool named = token(parser) == TOKEN_NAME;
        const String *name = named ? parser->lexer->token.value.as.string : NULL;
        Expression *primary = parse_primary(parser);
        Expression *target = parse_suffixes(parser, primary);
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

Statement *parse_statements(Parser *parser) {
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

/* They belong to an imaginary function around the chunk, and there may be any number. */
static Variable *declare_outside(Parser *parser, const String *name) {
    Variable *variable = scope_declare(parser, name, 0);
    scope_activate(parser, variable);
    parser->scope.variable_count = 0;
    return variable;
}

static void parse_main(Parser *parser, Function *function) {
    const Lexer *lexer = parser->lexer;
    Block outer;
    Block body;
    function->is_vararg = true;
    scope_enter_function(parser, &outer, function);
    scope_enter_block(parser, &body);
    function->body = parse_statements(parser);
    if (token(parser) == TOKEN_EOF) {
        scope_leave_block(parser);
        scope_leave_function(parser);
    }
    function->extent.end = (uint32_t)(lexer->end - lexer->chunk->bytes);
}

Function *parse_chunk(Lexer *lexer, const Surroundings *surroundings) {
    Parser parser = {.lexer = lexer, .environment = lexer_intern(lexer, "_ENV", 4)};
    parser.scope.function = PARSER_NEW(&parser, Function);
    declare_outside(&parser, parser.environment);
    Function *function = PARSER_NEW(&parser, Function);
    for (; function->capture_count < surroundings->upvalue_count; function->capture_count++) {
        Variable *upvalue =
            declare_outside(&parser, surroundings->upvalues[function->capture_count]);
        upvalue->captured = true;
        scope_add_capture(&parser, &function->captures, upvalue);
    }
    for (uint32_t i = 0; i < surroundings->constant_count; i++) {
        const ConstantInfo *info = &surroundings->constants[i];
        Variable *constant = declare_outside(&parser, info->name);
        constant->constant = expression_constant(&parser, info->value);
        constant->read_only = true;
    }
    function->extent = (Extent){(uint32_t)(lexer->at - lexer->chunk->bytes), 0, lexer->line, false};
    lexer_advance(lexer);
    if (surroundings->first_line == 0) {
        parse_main(&parser, function);
    } else {
        parse_function_into(&parser, function, surroundings->first_line, surroundings->has_self);
    }
    if (token(&parser) != TOKEN_EOF) {
        lexer_fail(lexer, "<eof> expected");
    }
    return function;
}
