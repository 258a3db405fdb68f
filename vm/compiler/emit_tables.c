/* Code for table constructors.
 *
 * The leading named fields and elements are evaluated first, and one instruction then makes the
 * table whole, with its final shape and no barrier. Whatever follows is stored into it. */
#include "vm/compiler/emitter.h"
#include "vm/shape.h"

enum {
    BATCH = 48,         /* values that wait in registers at once */
    CROWDED_FRAME = 400 /* in a deep nest, none wait that need not */
};

typedef struct Constructor {
    const Expression *field; /* the next to do */
    uint32_t element_total;
    uint32_t elements_done;
    bool elements_lead; /* they may be part of the first instruction */
} Constructor;

static bool is_open_element(const Expression *field) {
    return !field->left && !field->next && expression_is_multiple(field->right);
}

/* Where a computed key might name an element, the element is stored last and wins. */
static Constructor survey(const Expression *fields) {
    Constructor constructor = {.field = fields, .elements_lead = true};
    for (const Expression *field = fields; field; field = field->next) {
        constructor.element_total += !field->left && !is_open_element(field);
        if (field->left ? !expression_has_tag(field->left, TAG_STRING) : is_open_element(field)) {
            constructor.elements_lead = false;
        }
    }
    constructor.elements_lead &= constructor.element_total <= BATCH;
    return constructor;
}

static const Shape *extend(Vm *vm, const Shape *shape, const Expression *key) {
    if (!expression_has_tag(key, TAG_STRING) || shape->count == BATCH ||
        shape_find(shape, key->constant.as.string) != NO_FIELD) {
        return NULL;
    }
    return shape_extend(vm, shape, key->constant.as.string, NAME_CONSTANT);
}

/* Returns the register that receives the table: `target` only if that completes it. */
static uint32_t emit_leading(Emitter *emitter, Constructor *constructor, uint32_t target) {
    Vm *vm = emitter->lexer->vm;
    uint32_t free = emitter->free;
    const Shape *shape = vm->empty_shape;
    uint16_t registers[2 * BATCH]; /* the fields, then the elements */
    const Expression *field = constructor->field;

    for (; field && emitter->free < CROWDED_FRAME; field = field->next) {
        const Shape *longer = field->left ? extend(vm, shape, field->left) : shape;
        if (!longer || (!field->left && !constructor->elements_lead)) {
            break;
        }
        uint32_t place = field->left ? shape->count : BATCH + constructor->elements_done++;
        registers[place] = (uint16_t)emit_operand(emitter, field->right);
        if (expression_is_register(field->right) && field->next &&
            field->next->line > field->line) {
            emit_line(emitter, field->line);
        }
        shape = longer;
    }
    uint32_t result = field ? free : target;
    emitter_touch(emitter, result);
    if (field == constructor->field) {
        emit(emitter, OP_NEW_EMPTY, operand_of(result), 0, 0);
    } else {
        uint32_t elements = constructor->elements_done;
        memmove(registers + shape->count, registers + BATCH, elements * sizeof *registers);
        emit(emitter, OP_NEW_TABLE, operand_of(result), shape->count, elements);
        emit_word(emitter)->shape = shape;
        emit_list(emitter, registers, shape->count + elements);
    }
    constructor->field = field;
    emitter->free = free;
    return result;
}

/* Stores the elements that wait above the table. */
static void flush(Emitter *emitter, Constructor *constructor, uint32_t table, bool is_open) {
    uint32_t waiting = emitter->free - table - 1;
    if (waiting == 0 && !is_open) {
        return;
    }
    emit(emitter, OP_SET_LIST, operand_of(table), operand_of(table + 1),
         is_open ? CODE_OPEN : waiting);
    *emit_word(emitter) = (Code){.jump = (int32_t)constructor->element_total,
                                 .immediate = (int32_t)constructor->elements_done};
    constructor->elements_done += waiting;
    emitter->free = table + 1;
}

void emit_table(Emitter *emitter, const Expression *table, uint32_t target) {
    Constructor constructor = survey(table->right);
    emitter_reach(emitter, table->line);
    if (table->right && table->right->line > table->line) {
        emit_line(emitter, table->line);
    }
    uint32_t result = emit_leading(emitter, &constructor, target);
    if (!constructor.field) {
        return;
    }
    emitter_reserve(emitter, 1);
    for (const Expression *field = constructor.field; field; field = field->next) {
        uint32_t free = emitter->free;
        if (field->left) {
            Source key = emit_key(emitter, field->left);
            Source value = emit_source(emitter, field->right);
            emitter->line = field->line;
            emit_store(emitter, NULL, result, key, value);
            emitter->free = free;
        } else if (is_open_element(field)) {
            emit_values(emitter, field->right, CODE_OPEN);
            flush(emitter, &constructor, result, true);
        } else if (emit_push(emitter, field->right) - result == BATCH || free >= CROWDED_FRAME) {
            flush(emitter, &constructor, result, false);
        }
    }
    flush(emitter, &constructor, result, false);
    emit_move(emitter, target, result);
}
