/* Code for statements and whole functions. Between statements, `free` is the number of variables in
 * scope. */
#include "vm/compiler/emitter.h"

static void emit_statements(Emitter *emitter, const Statement *statement);

/* Brings into scope a variable whose value is in register `index`. */
static void activate(Emitter *emitter, Variable *variable, uint32_t index) {
    emitter->scope = variable;
    variable->index = index;
    if (variable->constant) {
        return;
    }
    emitter_add_local(emitter, variable);
    if (variable->captured) {
        emit(emitter, OP_NEW_CELL, operand_of(index), operand_of(index), 0);
    }
}

static void activate_all(Emitter *emitter, Variable *variable, uint32_t index) {
    for (; variable; variable = variable->next) {
        activate(emitter, variable, index++);
    }
}

static bool is_own(const Emitter *emitter, const Variable *variable) {
    return variable && variable->owner == emitter->function;
}

/* Closes the variables inside `outer`, or with null all of the function's, for a jump out. */
static void emit_closes(Emitter *emitter, const Variable *outer) {
    for (const Variable *variable = emitter->scope; variable != outer && is_own(emitter, variable);
         variable = variable->outer) {
        if (variable->to_close) {
            emit(emitter, OP_CLOSE, operand_of(variable->index), 0, 0);
        }
    }
}

static void drop_variables(Emitter *emitter, const Variable *outer) {
    for (; emitter->scope != outer && is_own(emitter, emitter->scope);
         emitter->scope = emitter->scope->outer) {
        emitter->free = emitter->scope->index;
        if (!emitter->scope->constant) {
            emitter->locals.items[emitter->scope->debug_index].end = emitter->code.count;
        }
    }
}

static void leave_scope(Emitter *emitter, const Variable *outer) {
    emit_closes(emitter, outer);
    drop_variables(emitter, outer);
}

static void emit_body(Emitter *emitter, const Statement *statement, const Variable *outer) {
    emit_statements(emitter, statement->body);
    emitter->line = statement->last_line;
    leave_scope(emitter, outer);
}

static void emit_local(Emitter *emitter, const Statement *statement) {
    uint32_t base = emitter->free;
    uint32_t count = 0;
    bool ends_in_constant = false;
    for (const Variable *variable = statement->variables; variable; variable = variable->next) {
        ends_in_constant = variable->constant != NULL;
        count += !ends_in_constant;
    }
    if (ends_in_constant) {
        for (const Expression *value = statement->values; value->next; value = value->next) {
            emit_push(emitter, value);
        }
    } else {
        emit_values(emitter, statement->values, count);
    }
    emitter->line = statement->last_line;
    activate_all(emitter, statement->variables, base);
    for (const Variable *variable = statement->variables; variable; variable = variable->next) {
        if (variable->to_close) {
            emitter_name_operand(emitter, variable->index, ORIGIN_LOCAL, variable->name);
            emit(emitter, OP_MARK_CLOSE, operand_of(variable->index), 0, 0);
        }
    }
}

static void emit_set_variable(Emitter *emitter, const Expression *target, uint32_t source) {
    if (target->kind == EXPRESSION_UPVALUE) {
        emit(emitter, OP_SET_UPVALUE, target->upvalue, operand_of(source), 0);
    } else if (target->variable->captured) {
        emit(emitter, OP_SET_CELL, operand_of(target->variable->index), operand_of(source), 0);
    } else {
        emit_move(emitter, target->variable->index, source);
    }
}

static void emit_local_function(Emitter *emitter, const Statement *statement) {
    Variable *variable = statement->variables;
    if (!variable->captured) {
        activate(emitter, variable, emit_push(emitter, statement->values));
        return;
    }
    emit_values(emitter, NULL, 1);
    activate(emitter, variable, emitter->free - 1);
    uint32_t closure = emit_push(emitter, statement->values);
    emit(emitter, OP_SET_CELL, operand_of(variable->index), operand_of(closure), 0);
    emitter->free--;
}

static void emit_single_assignment(Emitter *emitter, const Statement *statement) {
    const Expression *target = statement->targets;
    if (expression_is_register(target)) {
        emit_into(emitter, statement->values, target->variable->index);
        if (statement->values->kind == EXPRESSION_FUNCTION) {
            emit_line(emitter, statement->last_line);
        }
        return;
    }
    if (target->kind != EXPRESSION_INDEX) {
        const uint32_t source = emit_operand(emitter, statement->values);
        emitter->line = statement->last_line;
        emit_set_variable(emitter, target, source);
        return;
    }
    const Expression *object = target->left;
    bool late_object =
        expression_is_cell(object) ||
        (object->kind == EXPRESSION_UPVALUE && expression_has_tag(target->right, TAG_STRING));
    bool late_key = expression_is_cell(target->right);
    uint32_t table = late_object ? 0 : emit_operand(emitter, object);
    Source key = late_key ? (Source){0} : emit_key(emitter, target->right);
    Source value = emit_source(emitter, statement->values);
    table = late_object ? emit_operand(emitter, object) : table;
    key = late_key ? emit_key(emitter, target->right) : key;
    emitter->line = statement->last_line;
    emit_store(emitter, object, table, key, value);
}

/* Whether `expression` is a variable that the statement assigns to. */
static bool is_assigned(const Statement *statement, const Expression *expression) {
    for (const Expression *target = statement->targets; target; target = target->next) {
        if (expression->kind == EXPRESSION_LOCAL && target->kind == EXPRESSION_LOCAL &&
            target->variable == expression->variable) {
            return true;
        }
    }
    return false;
}

static uint32_t emit_snapshot(Emitter *emitter, const Statement *statement,
                              const Expression *expression) {
    return is_assigned(statement, expression) ? emit_push(emitter, expression)
                                              : emit_operand(emitter, expression);
}

typedef struct Assignment {
    const Expression *target;
    uint32_t table;
    Source key;
    uint32_t value;
} Assignment;

/* Everything is evaluated from the left, and then stored from the right. */
static void emit_multiple_assignment(Emitter *emitter, const Statement *statement) {
    uint32_t count = 0;
    for (const Expression *target = statement->targets; target; target = target->next) {
        count++;
    }
    Assignment *assignments = lexer_allocate(emitter->lexer, count * sizeof *assignments);
    Assignment *assignment = assignments;
    for (const Expression *target = statement->targets; target; target = target->next) {
        assignment->target = target;
        if (target->kind == EXPRESSION_INDEX) {
            assignment->table = emit_snapshot(emitter, statement, target->left);
            assignment->key = is_assigned(statement, target->right)
                                  ? (Source){.index = emit_push(emitter, target->right)}
                                  : emit_key(emitter, target->right);
        }
        assignment++;
    }
    const Expression *value = statement->values;
    uint32_t done = 0;
    for (; done + 1 < count && value->next; value = value->next) {
        assignments[done++].value = emit_snapshot(emitter, statement, value);
    }
    const Expression *last = assignments[count - 1].target;
    if (done + 1 == count && !value->next && expression_is_register(last)) {
        emit_into(emitter, value, last->variable->index);
        count--;
    } else {
        emit_values(emitter, value, count - done);
        for (; done < count; done++) {
            assignments[done].value = emitter->free - (count - done);
        }
    }
    emitter->line = statement->last_line;
    while (count-- > 0) {
        assignment = &assignments[count];
        if (assignment->target->kind == EXPRESSION_INDEX) {
            emit_store(emitter, assignment->target->left, assignment->table, assignment->key,
                       (Source){.index = assignment->value});
        } else {
            emit_set_variable(emitter, assignment->target, assignment->value);
        }
    }
}

static bool has_closes(const Emitter *emitter, const Variable *outer) {
    for (const Variable *variable = emitter->scope; variable != outer && is_own(emitter, variable);
         variable = variable->outer) {
        if (variable->to_close) {
            return true;
        }
    }
    return false;
}

static void emit_loop(Emitter *emitter, uint32_t head, uint32_t carried) {
    uint32_t free = emitter->free;
    emitter->free = carried;
    emit(emitter, OP_LOOP, operand_of(carried), 0, 0);
    emit_jump_back_word(emitter, head);
    emitter->free = free;
}

static void emit_goto(Emitter *emitter, Label *label) {
    emit_closes(emitter, label->scope);
    if (label->placed) {
        emit_loop(emitter, label->position, label->registers);
    } else {
        emit_jump(emitter, &label->jumps);
    }
}

static void emit_label(Emitter *emitter, Label *label) {
    leave_scope(emitter, label->scope);
    label->position = emitter_place(emitter, label->jumps);
    label->registers = emitter->free;
    label->placed = true;
}

static bool leaves_block(const Statement *statement) {
    while (statement && statement->next) {
        statement = statement->next;
    }
    return statement && (statement->kind == STATEMENT_RETURN || statement->kind == STATEMENT_GOTO);
}

static void emit_if(Emitter *emitter, const Statement *branch) {
    JumpList done = {0};
    for (; branch && branch->kind == STATEMENT_IF; branch = branch->otherwise) {
        const Statement *body = branch->body;
        emitter->line = branch->line;
        if (body && body->kind == STATEMENT_GOTO && body->line == branch->body_line &&
            !body->next && !body->label->placed && !has_closes(emitter, body->label->scope)) {
            emit_branch_at(emitter, branch->values, true, &body->label->jumps, branch->body_line);
            continue;
        }
        JumpList skip = {0};
        emit_branch_at(emitter, branch->values, false, &skip, branch->body_line);
        emit_body(emitter, branch, emitter->scope);
        if (branch->otherwise && !leaves_block(body)) {
            emit_jump(emitter, &done);
        }
        emitter_place(emitter, skip);
    }
    if (branch) {
        emit_body(emitter, branch, emitter->scope);
    }
    emitter_place(emitter, done);
}

static void emit_while(Emitter *emitter, const Statement *loop) {
    uint32_t head = emitter_place(emitter, (JumpList){0});
    emit_branch(emitter, loop->values, false, &loop->label->jumps);
    emit_body(emitter, loop, emitter->scope);
    emit_loop(emitter, head, emitter->free);
    emitter_place(emitter, loop->label->jumps);
}

static void emit_repeat(Emitter *emitter, const Statement *loop) {
    const Variable *outer = emitter->scope;
    uint32_t carried = emitter->free;
    uint32_t head = emitter_place(emitter, (JumpList){0});
    emit_statements(emitter, loop->body);
    JumpList finished = {0};
    emit_branch(emitter, loop->values, true, &finished);
    emitter->line = loop->last_line;
    emit_closes(emitter, outer);
    emit_loop(emitter, head, carried);
    emitter_place(emitter, finished);
    leave_scope(emitter, outer);
    emitter_place(emitter, loop->label->jumps);
}

/* Emits a `for` up to the end of its body. Returns where that starts, and the jump over it. */
static uint32_t emit_for_body(Emitter *emitter, const Statement *loop, uint32_t state_count,
                              JumpList *over) {
    uint32_t base = emitter->free;
    emit_values(emitter, loop->values, state_count);
    Variable *variable = loop->variables;
    for (uint32_t i = 0; i < state_count; i++, variable = variable->next) {
        activate(emitter, variable, base + i);
    }
    const Variable *state = emitter->scope;
    emitter->line = loop->body_line;
    if (loop->kind == STATEMENT_FOR_IN) {
        emitter_name_operand(emitter, state->index, ORIGIN_LOCAL, state->name);
    }
    emit(emitter, loop->kind == STATEMENT_FOR ? OP_FOR_PREPARE : OP_ITERATE_PREPARE,
         operand_of(base), 0, 0);
    emit_jump_word(emitter, over);
    uint32_t head = emitter_place(emitter, (JumpList){0});
    for (const Variable *visible = variable; visible; visible = visible->next) {
        emitter_reserve(emitter, 1);
    }
    activate_all(emitter, variable, base + state_count);
    emit_body(emitter, loop, state);
    emitter->line = loop->line;
    return head;
}

static void emit_for(Emitter *emitter, const Statement *loop) {
    uint32_t base = emitter->free;
    uint32_t head = emit_for_body(emitter, loop, FOR_STATE, &loop->label->jumps);
    emit(emitter, OP_FOR_LOOP, operand_of(base), 0, 0);
    emit_jump_back_word(emitter, head);
    drop_variables(emitter, loop->label->scope);
    emitter_place(emitter, loop->label->jumps);
}

static void emit_for_in(Emitter *emitter, const Statement *loop) {
    uint32_t base = emitter->free;
    JumpList start = {0};
    uint32_t head = emit_for_body(emitter, loop, FOR_IN_STATE, &start);
    uint32_t count = 0;
    for (const Variable *variable = loop->variables; variable; variable = variable->next) {
        count++;
    }
    count -= FOR_IN_STATE;
    emitter_place(emitter, start);
    emitter->line = loop->values->line;
    emit(emitter, OP_ITERATE, operand_of(base), count, 0);
    emit_jump_back_word(emitter, head);
    uint32_t callee = emitter->free;
    emitter_touch(emitter, callee + 2);
    emitter_name_operand(emitter, callee, ORIGIN_ITERATOR, NULL);
    emit(emitter, OP_CALL, operand_of(callee), 2, count);
    emitter->free += count;
    emit(emitter, OP_ITERATE_LOOP, operand_of(base), count, 0);
    emit_jump_back_word(emitter, head);
    emitter->free = callee;
    leave_scope(emitter, loop->label->scope);
    emitter_place(emitter, loop->label->jumps);
}

static bool makes_object(const Expression *expression) {
    return expression->kind == EXPRESSION_TABLE || expression->kind == EXPRESSION_FUNCTION ||
           expression->kind == EXPRESSION_CONCAT;
}

static void emit_return(Emitter *emitter, const Statement *statement) {
    const Expression *value = statement->values;
    bool closes = has_closes(emitter, NULL);
    uint32_t first = emitter->free;
    uint32_t count = 1;
    emitter->returns_value |= value != NULL;
    emitter->returns_new_object |= value && makes_object(value);
    if (value && !value->next && value->kind == EXPRESSION_CALL && !closes) {
        emit_call(emitter, value, CODE_OPEN, true);
        count = CODE_OPEN;
    } else if (value && !value->next && !expression_is_multiple(value)) {
        first = emit_operand(emitter, value);
    } else {
        count = emit_values(emitter, value, CODE_OPEN);
    }
    if (closes && count == CODE_OPEN) {
        emit(emitter, OP_PACK, operand_of(first), 0, 0);
        emitter->free = first + 1;
        emit_closes(emitter, NULL);
        emit(emitter, OP_UNPACK, operand_of(first), 0, 0);
    } else {
        emit_closes(emitter, NULL);
    }
    Opcode op = count <= 1 ? OP_RETURN_NONE + count : OP_RETURN;
    emit(emitter, count == CODE_OPEN ? OP_RETURN_OPEN : op, operand_of(first), count, 0);
}

static void emit_statement(Emitter *emitter, const Statement *statement) {
    uint32_t free = emitter->free;
    emitter->line = statement->line;
    switch (statement->kind) {
    case STATEMENT_LOCAL:
        emit_local(emitter, statement);
        return;
    case STATEMENT_LOCAL_FUNCTION:
        emit_local_function(emitter, statement);
        return;
    case STATEMENT_LABEL:
        emit_label(emitter, statement->label);
        return;
    case STATEMENT_ASSIGN:
        if (statement->targets->next || statement->values->next) {
            emit_multiple_assignment(emitter, statement);
        } else {
            emit_single_assignment(emitter, statement);
        }
        break;
    case STATEMENT_CALL:
        emit_call(emitter, statement->values, 0, false);
        break;
    case STATEMENT_DO:
        emit_body(emitter, statement, emitter->scope);
        break;
    case STATEMENT_IF:
        emit_if(emitter, statement);
        break;
    case STATEMENT_WHILE:
        emit_while(emitter, statement);
        break;
    case STATEMENT_REPEAT:
        emit_repeat(emitter, statement);
        break;
    case STATEMENT_FOR:
        emit_for(emitter, statement);
        break;
    case STATEMENT_FOR_IN:
        emit_for_in(emitter, statement);
        break;
    case STATEMENT_GOTO:
        emit_goto(emitter, statement->label);
        break;
    case STATEMENT_RETURN:
        emit_return(emitter, statement);
        break;
    }
    emitter->free = free;
}

static void emit_statements(Emitter *emitter, const Statement *statement) {
    for (; statement; statement = statement->next) {
        emit_statement(emitter, statement);
    }
}

Proto *generate_function(Lexer *lexer, const Function *function) {
    Emitter emitter = {.lexer = lexer, .function = function, .scope = function->scope};
    emitter.line = function->first_line;
    for (const Variable *parameter = function->parameters; parameter; parameter = parameter->next) {
        emitter_reserve(&emitter, 1);
    }
    activate_all(&emitter, function->parameters, 0);
    emit_statements(&emitter, function->body);
    emitter.line = function->last_line != 0 ? function->last_line : lexer->previous_line;
    emit_closes(&emitter, NULL);
    emit(&emitter, OP_RETURN_NONE, 0, 0, 0);
    return emitter_finish(&emitter);
}
