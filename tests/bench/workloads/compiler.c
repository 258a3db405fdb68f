// A compiler that keeps the last 2,000 functions. For each it parses an expression, folds its
// constants in place, and lowers it to a list of instructions that point at their operands and
// their source. Only the folded nodes die before the function does.

#include "tests/bench/bench.h"

enum {
    SYMBOLS = 1024,
    MOST_LEAVES = 128
};

typedef enum Operator {
    CONSTANT,
    VARIABLE,
    ADD,
    MULTIPLY
} Operator;

typedef struct Expression {
    struct Expression *left;
    struct Expression *right;
    Bytes *symbol;
    Operator op;
    uint32_t constant;
} Expression;
TYPE(expression_type, Expression, left, right, symbol);

typedef struct Instruction {
    struct Instruction *next;
    struct Instruction *left;
    struct Instruction *right;
    Expression *source; // each expression has one instruction
    uint64_t value;
} Instruction;
TYPE(instruction_type, Instruction, next, left, right, source);

typedef struct Function {
    Bytes *name;
    Expression *body;
    Instruction *first;
    Instruction *last;
} Function;
TYPE(function_type, Function, name, body, first, last);

static Expression *parse(Heap *heap, const Vector *symbols, Random *random, size_t leaves) {
    uint32_t bits = random_bits(random);
    if (leaves == 1) {
        Bytes *symbol = bits % 4 != 0 ? symbols->items[bits / 4 % SYMBOLS] : NULL;
        Operator op = symbol != NULL ? VARIABLE : CONSTANT;
        return NEW(heap, expression_type, (Expression){NULL, NULL, symbol, op, bits >> 24});
    }
    size_t on_left = 1 + random_below(random, leaves - 1);
    Expression *left = parse(heap, symbols, random, on_left);
    HOLD(heap, &left);
    Expression *right = parse(heap, symbols, random, leaves - on_left);
    return NEW(heap, expression_type, (Expression){left, right, NULL, ADD + bits % 2, 0});
}

INLINE uint64_t apply(Operator op, uint64_t left, uint64_t right) {
    return op == ADD ? left + right : left * right + 1;
}

static Expression *fold(Heap *heap, Expression *node) {
    if (node->left == NULL) {
        return node;
    }
    Expression *left = fold(heap, node->left);
    STORE(heap, node->left, left);
    Expression *right = fold(heap, node->right);
    STORE(heap, node->right, right);
    if (left->op != CONSTANT || right->op != CONSTANT) {
        return node;
    }
    uint32_t constant = (uint32_t)apply(node->op, left->constant, right->constant);
    release(left);
    release(right);
    release(node);
    return NEW(heap, expression_type, (Expression){NULL, NULL, NULL, CONSTANT, constant});
}

static Instruction *lower(Heap *heap, Function *function, Expression *node) {
    Instruction *left = node->left != NULL ? lower(heap, function, node->left) : NULL;
    Instruction *right = node->right != NULL ? lower(heap, function, node->right) : NULL;
    Instruction *emitted = NEW(heap, instruction_type, (Instruction){NULL, left, right, node, 0});
    if (function->last != NULL) {
        STORE(heap, function->last->next, emitted);
    } else {
        STORE(heap, function->first, emitted);
    }
    STORE(heap, function->last, emitted);
    return emitted;
}

static Function *compile(Heap *heap, const Vector *symbols, Random *random) {
    Bytes *name = bytes_new(heap, 8 + random_below(random, 32), 'f');
    Function *function = NEW(heap, function_type, (Function){.name = name});
    HOLD(heap, &function);
    Expression *body = parse(heap, symbols, random, 1 + random_below(random, MOST_LEAVES));
    STORE(heap, function->body, body);
    body = fold(heap, body);
    STORE(heap, function->body, body);
    lower(heap, function, body);
    return function;
}

// Runs a function, which may be null and is dead afterwards.
static uint64_t retire(Function *function) {
    if (function == NULL) {
        return 0;
    }
    for (Instruction *at = function->first; at != NULL; at = at->next) {
        const Expression *source = at->source;
        if (at->left != NULL) {
            at->value = apply(source->op, at->left->value, at->right->value);
        } else {
            at->value = source->op == VARIABLE ? source->symbol->length : source->constant;
        }
    }
    uint64_t result = function->last->value + bytes_digest(function->name);
    for (Instruction *at = function->first, *next; FREES_BY_HAND && at != NULL; at = next) {
        next = at->next;
        release(at->source);
        release(at);
    }
    release(function->name);
    release(function);
    return result;
}

uint64_t run_compiler(Heap *heap, Parameters parameters) {
    Vector *symbols = vector_new(heap, SYMBOLS);
    Vector *module = NULL;
    ROOTS(heap, &symbols, &module);
    module = vector_new(heap, times(parameters.size, 2000));
    for (size_t i = 0; i < SYMBOLS; i++) {
        Bytes *symbol = bytes_new(heap, 1 + i % 23, 's');
        STORE(heap, symbols->items[i], symbol);
    }

    Site *site = site_new(heap, "compile", false);
    Random random = {5};
    uint64_t checksum = 0;
    for (size_t i = 0; i < times(parameters.scale, 60000); i++) {
        frame_enter(heap, site);
        Function *function = compile(heap, symbols, &random);
        checksum = mix(checksum, retire(module->items[i % module->length]));
        STORE(heap, module->items[i % module->length], function);
        frame_leave(heap);
    }
    for (size_t i = 0; i < module->length; i++) {
        checksum = mix(checksum, retire(module->items[i]));
    }
    return checksum;
}
