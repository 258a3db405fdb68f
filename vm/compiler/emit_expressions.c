/* Code for expressions. Each function here leaves `free` as it found it, unless it says "push". */
#include "vm/compiler/emitter.h"
#include "vm/shape.h"

static bool is_environment(const Expression *expression) {
    return (expression->kind == EXPRESSION_LOCAL || expression->kind == EXPRESSION_UPVALUE) &&
           strcmp(expression->variable->name->bytes, "_ENV") == 0;
}

static bool is_element_index(const Expression *key) {
    return expression_has_tag(key, TAG_INTEGER) && key->constant.as.bits - 1 < UINT16_MAX;
}

void emit_origin(Emitter *emitter, const Expression *expression, uint32_t index) {
    OriginKind kind = ORIGIN_FIELD;
    const String *name = emitter->lexer->vm->characters['?'];
    if (expression->kind == EXPRESSION_LOCAL || expression->kind == EXPRESSION_UPVALUE) {
        kind = expression->kind == EXPRESSION_LOCAL ? ORIGIN_LOCAL : ORIGIN_UPVALUE;
        name = expression->variable->name;
    } else if (expression_has_tag(expression, TAG_STRING)) {
        kind = ORIGIN_CONSTANT;
        name = expression->constant.as.string;
    } else if (expression->kind == EXPRESSION_INDEX || expression->kind == EXPRESSION_METHOD) {
        if (expression->kind == EXPRESSION_METHOD) {
            kind = ORIGIN_METHOD;
        } else if (is_environment(expression->left)) {
            kind = ORIGIN_GLOBAL;
        }
        if (expression_has_tag(expression->right, TAG_STRING)) {
            name = expression->right->constant.as.string;
        } else if (is_element_index(expression->right)) {
            static const char text[] = "integer index";
            name = lexer_intern(emitter->lexer, text, sizeof text - 1);
        }
    } else {
        return;
    }
    emitter_name_operand(emitter, index, kind, name);
}

uint32_t emit_push(Emitter *emitter, const Expression *expression) {
    emit_into(emitter, expression, emitter->free);
    return emitter->free++;
}

uint32_t emit_operand(Emitter *emitter, const Expression *expression) {
    if (!expression_is_register(expression)) {
        return emit_push(emitter, expression);
    }
    emitter_reach(emitter, expression->line);
    return expression->variable->index;
}

/* Pushes what it must of both operands. */
static void emit_operands(Emitter *emitter, const Expression *binary, uint32_t registers[2]) {
    if (expression_is_cell(binary->left)) {
        registers[1] = emit_operand(emitter, binary->right);
        registers[0] = emit_operand(emitter, binary->left);
    } else {
        registers[0] = emit_operand(emitter, binary->left);
        registers[1] = emit_operand(emitter, binary->right);
    }
    emitter->line = binary->line;
}

static void emit_binary(Emitter *emitter, Opcode op, const Expression *binary, uint32_t target) {
    uint32_t registers[2];
    emit_operands(emitter, binary, registers);
    emit_origin(emitter, binary->left, registers[0]);
    if (op != OP_GET_INDEX) {
        emit_origin(emitter, binary->right, registers[1]);
    }
    emit(emitter, op, operand_of(target), operand_of(registers[0]), operand_of(registers[1]));
}

static void emit_unary(Emitter *emitter, Opcode op, const Expression *operand, int line,
                       uint32_t target, uint32_t c) {
    uint32_t source = emit_operand(emitter, operand);
    emit_origin(emitter, operand, source);
    emitter->line = line;
    emit(emitter, op, operand_of(target), operand_of(source), c);
}

static void emit_constant(Emitter *emitter, Value constant, uint32_t target) {
    emit(emitter, OP_LOAD, operand_of(target), (uint32_t)constant.tag, 0);
    emit_word(emitter)->constant = constant.as;
}

static void emit_field_cache(Emitter *emitter, const Expression *key) {
    emit_word(emitter)->constant = key->constant.as;
    emit_word(emitter)->shape = &shape_none;
}

static void emit_index(Emitter *emitter, const Expression *index, uint32_t target) {
    const Expression *object = index->left;
    const Expression *key = index->right;
    if (is_element_index(key)) {
        uint32_t element = (uint32_t)key->constant.as.integer;
        emit_unary(emitter, OP_GET_ELEMENT, object, index->line, target, element);
    } else if (!expression_has_tag(key, TAG_STRING)) {
        emit_binary(emitter, OP_GET_INDEX, index, target);
    } else if (object->kind == EXPRESSION_UPVALUE) {
        emitter->line = index->line;
        emit(emitter, OP_GET_UP_FIELD, operand_of(target), object->upvalue, 0);
        emit_field_cache(emitter, key);
    } else {
        emit_unary(emitter, OP_GET_FIELD, object, index->line, target, 0);
        emit_field_cache(emitter, key);
    }
}

Source emit_source(Emitter *emitter, const Expression *expression) {
    if (expression->kind == EXPRESSION_CONSTANT) {
        return (Source){.constant = expression};
    }
    return (Source){.index = emit_operand(emitter, expression)};
}

Source emit_key(Emitter *emitter, const Expression *key) {
    if (expression_has_tag(key, TAG_STRING) || is_element_index(key)) {
        return (Source){.constant = key};
    }
    return (Source){.index = emit_operand(emitter, key)};
}

void emit_store(Emitter *emitter, const Expression *object, uint32_t table, Source key,
                Source value) {
    uint32_t free = emitter->free;
    bool is_element = key.constant && is_element_index(key.constant);
    if (is_element && value.constant) {
        value = (Source){.index = emit_push(emitter, value.constant)};
    }
    if (object) {
        emit_origin(emitter, object, table);
    }
    uint32_t a = operand_of(table);
    uint32_t b = value.constant ? (uint32_t)value.constant->constant.tag : operand_of(value.index);
    if (is_element) {
        emit(emitter, OP_SET_ELEMENT, a, b, (uint32_t)key.constant->constant.as.integer);
    } else if (key.constant) {
        emit(emitter, value.constant ? OP_SET_FIELD_K : OP_SET_FIELD, a, b, 0);
        emit_field_cache(emitter, key.constant);
    } else {
        emit(emitter, value.constant ? OP_SET_INDEX_K : OP_SET_INDEX, a, b, operand_of(key.index));
    }
    if (value.constant) {
        emit_word(emitter)->constant = value.constant->constant.as;
    }
    emitter->free = free;
}

/* The instruction that holds `constant` as an operand, or OPCODE_COUNT. */
static Opcode constant_opcode(Operator operation, const Expression *constant) {
    if (expression_has_tag(constant, TAG_FLOAT)) {
        if (operation <= OPERATOR_MUL) {
            return OP_ADD_F + operation;
        }
        return operation == OPERATOR_DIV ? OP_DIV_F : OPCODE_COUNT;
    }
    if (!expression_has_tag(constant, TAG_INTEGER)) {
        return OPCODE_COUNT;
    }
    int64_t integer = constant->constant.as.integer;
    bool divides = operation == OPERATOR_MOD || operation == OPERATOR_IDIV;
    bool shifts = operation == OPERATOR_SHL || operation == OPERATOR_SHR;
    if ((divides && integer <= 0) || (shifts && (integer < 0 || integer >= 64))) {
        return OPCODE_COUNT;
    }
    return OP_ADD_I + operation;
}

static bool commutes(Operator operation) {
    return operation == OPERATOR_ADD || operation == OPERATOR_MUL ||
           (operation >= OPERATOR_BAND && operation <= OPERATOR_BXOR);
}

static void emit_arithmetic(Emitter *emitter, const Expression *expression, uint32_t target) {
    Operator operation = expression->operation;
    if (!expression->right) {
        emit_unary(emitter, OP_ADD + operation, expression->left, expression->line, target, 0);
        return;
    }
    bool swapped = commutes(operation) && expression->left->kind == EXPRESSION_CONSTANT;
    const Expression *constant = swapped ? expression->left : expression->right;
    Opcode op = constant_opcode(operation, constant);
    if (op == OPCODE_COUNT) {
        emit_binary(emitter, OP_ADD + operation, expression, target);
        return;
    }
    const Expression *operand = swapped ? expression->right : expression->left;
    emit_unary(emitter, op, operand, expression->line, target, swapped);
    emit_word(emitter)->constant = constant->constant.as;
}

/* A chain is one instruction, followed by its pairs from the right for when it has metamethods. */
static void emit_concat(Emitter *emitter, const Expression *chain, uint32_t target) {
    uint32_t count = 1;
    for (const Expression *link = chain; link->kind == EXPRESSION_CONCAT; link = link->right) {
        count++;
    }
    const Expression **links = lexer_allocate(emitter->lexer, count * sizeof *links);
    uint16_t *registers = lexer_allocate(emitter->lexer, count * sizeof *registers);
    const Expression *link = chain;
    for (uint32_t i = 0; i < count; i++) {
        links[i] = link;
        const Expression *const operand = i + 1 < count ? link->left : link;
        registers[i] = (uint16_t)emit_operand(emitter, operand);
        if (expression_is_register(operand) && operand->line > chain->line) {
            emit_line(emitter, operand->line);
        }
        link = i + 1 < count ? link->right : link;
    }
    emitter->line = chain->line;
    JumpList done = {0};
    if (count > 2) {
        emit(emitter, OP_CONCAT_MANY, operand_of(target), count, 0);
        emit_jump_word(emitter, &done);
        emit_list(emitter, registers, count);
    }
    uint32_t partial = emitter->free;
    uint32_t right = registers[count - 1];
    emit_origin(emitter, link, right);
    for (uint32_t i = count - 1; i-- > 0; right = partial) {
        emitter->line = links[i]->line;
        emit_origin(emitter, links[i]->left, registers[i]);
        emit(emitter, OP_CONCAT, operand_of(i == 0 ? target : partial), operand_of(registers[i]),
             operand_of(right));
        emitter_reserve(emitter, i > 0 && emitter->free == partial);
    }
    emitter_place(emitter, done);
}

static bool is_immediate(const Expression *expression, int32_t *immediate) {
    int64_t integer = 0;
    if (expression->kind != EXPRESSION_CONSTANT ||
        !number_to_integer(expression->constant, &integer) || integer != (int32_t)integer) {
        return false;
    }
    *immediate = (int32_t)integer;
    /* A metamethod must see -0.0 as it was written. */
    return integer != 0 || expression->constant.as.bits == 0;
}

/* Returns false, having emitted nothing, if no instruction compares with that constant. */
static bool emit_constant_comparison(Emitter *emitter, const Expression *comparison, bool sense,
                                     JumpList *list) {
    static const Opcode orders[2][4] = {{OP_IF_LT_I, OP_IF_LE_I, OP_IF_GT_I, OP_IF_GE_I},
                                        {OP_IF_GT_I, OP_IF_GE_I, OP_IF_LT_I, OP_IF_LE_I}};
    bool swapped = comparison->left->kind == EXPRESSION_CONSTANT;
    const Expression *constant = swapped ? comparison->left : comparison->right;
    bool is_equality = comparison->kind <= EXPRESSION_NE;
    int32_t immediate = 0;
    Opcode op = OP_IF_EQ_S;
    if (is_immediate(constant, &immediate)) {
        op = is_equality ? OP_IF_EQ_I : orders[swapped][comparison->kind - EXPRESSION_LT];
    } else if (!is_equality || constant->kind != EXPRESSION_CONSTANT ||
               value_is_number(constant->constant)) {
        return false;
    } else if (constant->constant.tag != TAG_STRING) {
        op = OP_IF_TAG;
    }
    uint32_t operand = emit_operand(emitter, swapped ? comparison->right : comparison->left);
    emitter->line = comparison->line;
    emit(emitter, op, operand_of(operand), (uint32_t)constant->constant.tag, sense);
    emit_jump_word(emitter, list)->immediate = immediate;
    if (op == OP_IF_EQ_S) {
        emit_word(emitter)->constant = constant->constant.as;
    }
    return true;
}

static void emit_comparison(Emitter *emitter, const Expression *comparison, bool sense,
                            JumpList *list) {
    static const Opcode opcodes[] = {OP_IF_EQ, OP_IF_EQ, OP_IF_LT, OP_IF_LE, OP_IF_LT, OP_IF_LE};
    sense ^= comparison->kind == EXPRESSION_NE;
    if (emit_constant_comparison(emitter, comparison, sense, list)) {
        return;
    }
    uint32_t registers[2];
    emit_operands(emitter, comparison, registers);
    bool swapped = comparison->kind >= EXPRESSION_GT;
    emit(emitter, opcodes[comparison->kind - EXPRESSION_EQ], operand_of(registers[swapped]),
         operand_of(registers[!swapped]), sense);
    emit_jump_word(emitter, list);
}

static void emit_test(Emitter *emitter, uint32_t index, bool sense, JumpList *list) {
    emit(emitter, sense ? OP_IF_TRUE : OP_IF_FALSE, operand_of(index), 0, 0);
    emit_jump_word(emitter, list);
}

static bool is_logical(const Expression *expression) {
    return expression->kind == EXPRESSION_AND || expression->kind == EXPRESSION_OR;
}

void emit_branch_at(Emitter *emitter, const Expression *expression, bool sense, JumpList *list,
                    int line) {
    uint32_t free = emitter->free;
    if (expression->kind == EXPRESSION_CONSTANT) {
        emitter->line = line != 0 ? line : emitter->line;
        if (value_is_truthy(expression->constant) == sense) {
            emit_jump(emitter, list);
        }
    } else if (expression->kind == EXPRESSION_NOT) {
        emit_branch_at(emitter, expression->left, !sense, list, line);
    } else if (is_logical(expression)) {
        bool decisive = expression->kind == EXPRESSION_OR;
        JumpList skip = {0};
        emit_branch(emitter, expression->left, decisive, decisive == sense ? list : &skip);
        emit_branch_at(emitter, expression->right, sense, list, line);
        emitter_place(emitter, skip);
    } else if (expression->kind >= EXPRESSION_EQ) {
        emit_comparison(emitter, expression, sense, list);
    } else {
        uint32_t tested = emit_operand(emitter, expression);
        emitter->line = line != 0 ? line : emitter->line;
        emit_test(emitter, tested, sense, list);
    }
    emitter->free = free;
}

/* If the expression's truth is `sense`, puts its value in `target` and jumps. Otherwise a variable
 * that is the target keeps its value. */
static void emit_exit(Emitter *emitter, const Expression *expression, bool sense, uint32_t target,
                      JumpList *done) {
    uint32_t free = emitter->free;
    JumpList skip = {0};
    if (is_logical(expression)) {
        if ((expression->kind == EXPRESSION_OR) == sense) {
            emit_exit(emitter, expression->left, sense, target, done);
        } else {
            emit_branch(emitter, expression->left, !sense, &skip);
        }
        emit_exit(emitter, expression->right, sense, target, done);
    } else if (expression->kind == EXPRESSION_CONSTANT) {
        if (value_is_truthy(expression->constant) == sense) {
            emitter_reach(emitter, expression->line);
            emit_constant(emitter, expression->constant, target);
            emit_jump(emitter, done);
        }
    } else if (expression->kind >= EXPRESSION_EQ || expression->kind == EXPRESSION_NOT) {
        emit_branch(emitter, expression, !sense, &skip);
        emit_constant(emitter, value_boolean(sense), target);
        emit_jump(emitter, done);
    } else {
        uint32_t source =
            target == free ? emit_push(emitter, expression) : emit_operand(emitter, expression);
        if (source == target) {
            emit_test(emitter, source, sense, done);
        } else {
            emit_test(emitter, source, !sense, &skip);
            emit_move(emitter, target, source);
            emit_jump(emitter, done);
        }
    }
    emitter->free = free;
    emitter_place(emitter, skip);
}

static void emit_condition(Emitter *emitter, const Expression *expression, uint32_t target) {
    JumpList done = {0};
    if (is_logical(expression)) {
        emit_exit(emitter, expression->left, expression->kind == EXPRESSION_OR, target, &done);
        emit_into(emitter, expression->right, target);
    } else {
        emit_exit(emitter, expression, true, target, &done);
        emit_constant(emitter, value_boolean(false), target);
    }
    emitter_place(emitter, done);
}

void emit_call(Emitter *emitter, const Expression *call, uint32_t wanted, bool is_tail) {
    uint32_t base = emitter->free;
    const Expression *callee = call->left;
    bool is_method = callee->kind == EXPRESSION_METHOD;
    if (is_method) {
        emit_unary(emitter, OP_GET_METHOD, callee->left, callee->line, base, 0);
        emit_field_cache(emitter, callee->right);
        emitter->free = base;
        emitter_reserve(emitter, 2);
    } else {
        emit_push(emitter, callee);
    }
    uint32_t count = emit_values(emitter, call->right, CODE_OPEN);
    count += is_method && count != CODE_OPEN;
    emitter->free = base;
    emitter->line = call->line;
    emit_origin(emitter, callee, base);
    Opcode op = count == CODE_OPEN ? OP_CALL_OPEN : OP_CALL;
    emit(emitter, is_tail ? OP_TAIL_CALL : op, operand_of(base), count, wanted);
}

static void emit_multiple(Emitter *emitter, const Expression *expression, uint32_t wanted) {
    if (expression->kind == EXPRESSION_CALL) {
        emit_call(emitter, expression, wanted, false);
    } else {
        emitter_touch(emitter, emitter->free);
        emitter->line = expression->line;
        emit(emitter, OP_VARARG, operand_of(emitter->free), 0, wanted);
    }
}

uint32_t emit_values(Emitter *emitter, const Expression *list, uint32_t wanted) {
    uint32_t base = emitter->free;
    uint32_t count = 0;
    for (; list && (list->next || !expression_is_multiple(list)); list = list->next, count++) {
        emit_push(emitter, list);
    }
    if (wanted == CODE_OPEN) {
        if (list) {
            emit_multiple(emitter, list, CODE_OPEN);
        }
        return list ? CODE_OPEN : count;
    }
    uint32_t missing = wanted > count ? wanted - count : 0;
    if (list) {
        emit_multiple(emitter, list, missing);
    } else if (missing > 0) {
        emit(emitter, OP_LOAD_NIL, operand_of(emitter->free), missing, 0);
    }
    emitter->free = base;
    emitter_reserve(emitter, wanted);
    return wanted;
}

static void emit_closure(Emitter *emitter, const Expression *expression, uint32_t target) {
    Proto *child = generate_function(emitter->lexer, expression->function);
    child->sibling = emitter->children;
    emitter->children = child;
    emitter->line = expression->line;
    emit(emitter, OP_CLOSURE, operand_of(target), 0, 0);
    emit_word(emitter)->proto = child;
}

void emit_into(Emitter *emitter, const Expression *expression, uint32_t target) {
    uint32_t free = emitter->free;
    emitter_touch(emitter, target);
    if (expression->kind <= EXPRESSION_UPVALUE) {
        emitter_reach(emitter, expression->line);
    }
    switch (expression->kind) {
    case EXPRESSION_CONSTANT:
        emit_constant(emitter, expression->constant, target);
        break;
    case EXPRESSION_LOCAL:
        if (expression->variable->captured) {
            emit(emitter, OP_GET_CELL, operand_of(target), operand_of(expression->variable->index),
                 0);
        } else {
            emit_move(emitter, target, expression->variable->index);
        }
        break;
    case EXPRESSION_UPVALUE:
        emit(emitter, OP_GET_UPVALUE, operand_of(target), expression->upvalue, 0);
        break;
    case EXPRESSION_FIRST:
        emit_into(emitter, expression->left, target);
        break;
    case EXPRESSION_VARARG:
    case EXPRESSION_CALL:
        emit_multiple(emitter, expression, 1);
        emitter->free++;
        emit_move(emitter, target, free);
        break;
    case EXPRESSION_FUNCTION:
        emit_closure(emitter, expression, target);
        break;
    case EXPRESSION_TABLE:
        emit_table(emitter, expression, target);
        break;
    case EXPRESSION_INDEX:
        emit_index(emitter, expression, target);
        break;
    case EXPRESSION_ARITHMETIC:
        emit_arithmetic(emitter, expression, target);
        break;
    case EXPRESSION_NOT:
    case EXPRESSION_LENGTH:
        emit_unary(emitter, expression->kind == EXPRESSION_NOT ? OP_NOT : OP_LENGTH,
                   expression->left, expression->line, target, 0);
        break;
    case EXPRESSION_CONCAT:
        emit_concat(emitter, expression, target);
        break;
    default:
        emit_condition(emitter, expression, target);
        break;
    }
    emitter->free = free;
}
