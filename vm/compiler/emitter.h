/* The code of one function while it is generated.
 *
 * Registers are a stack: those below `free` hold values, always. A result's register is therefore
 * reserved only once the instruction that writes it is emitted, which is what makes `free` an exact
 * reference map. Registers are plain indices here, and become offsets as they are emitted.
 */
#ifndef VM_COMPILER_EMITTER_H
#define VM_COMPILER_EMITTER_H

#include "vm/compiler/tree.h"
#include "vm/function.h"

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        uint32_t count;                                                                            \
    }

typedef struct Emitter {
    Lexer *lexer;
    const Function *function;
    VECTOR(Code) code;
    VECTOR(Position) positions;
    VECTOR(LocalInfo) locals;
    VECTOR(Origin) origins;
    Proto *children;
    const Variable *scope; /* the innermost variable */
    uint32_t free;
    uint32_t frame_size;
    uint32_t last_instruction;
    uint32_t last_target; /* the latest position that a jump may reach */
    int line;
    bool has_loop;
    bool returns_new_object;
    bool returns_value;
} Emitter;

static inline uint32_t operand_of(uint32_t index) {
    return index * REGISTER_SIZE;
}

/* What is read late, such as the table of an assignment, does not go back to its own line. */
static inline void emitter_reach(Emitter *emitter, int line) {
    emitter->line = line > emitter->line ? line : emitter->line;
}

/* These return the word, which stays in place until the next is emitted. */
Code *emit(Emitter *emitter, Opcode op, uint32_t a, uint32_t b, uint32_t c);
Code *emit_word(Emitter *emitter);

/* Sees to it that hooks are told of `line` here, though it may need no instruction. */
void emit_line(Emitter *emitter, int line);
void emit_move(Emitter *emitter, uint32_t to, uint32_t from);
void emit_list(Emitter *emitter, const uint16_t *registers, uint32_t count);

/* The second word of the instruction just emitted, as a jump. */
Code *emit_jump_word(Emitter *emitter, JumpList *list);
void emit_jump_back_word(Emitter *emitter, uint32_t target);
void emit_jump(Emitter *emitter, JumpList *list);

/* Points the jumps here, and returns this position. */
uint32_t emitter_place(Emitter *emitter, JumpList list);

/* Makes the frame hold register `index`. */
void emitter_touch(Emitter *emitter, uint32_t index);
void emitter_reserve(Emitter *emitter, uint32_t count);

/* Says what the next instruction's operand in register `index` is called. */
void emitter_name_operand(Emitter *emitter, uint32_t index, OriginKind kind, const String *name);
void emitter_add_local(Emitter *emitter, Variable *variable);

Proto *emitter_finish(Emitter *emitter);

/* Expressions. A `target` is a register below `free`, or else `free`, which stays unreserved. */
void emit_into(Emitter *emitter, const Expression *expression, uint32_t target);
uint32_t emit_push(Emitter *emitter, const Expression *expression);
/* A local's own register, or else a pushed one. */
uint32_t emit_operand(Emitter *emitter, const Expression *expression);
/* Pushes `wanted` values, or with CODE_OPEN all of them. Returns their count, or CODE_OPEN. */
uint32_t emit_values(Emitter *emitter, const Expression *list, uint32_t wanted);
/* Calls at register `free`, and reserves nothing. */
void emit_call(Emitter *emitter, const Expression *call, uint32_t wanted, bool is_tail);
/* Jumps if the expression's truth is `sense`. The last test belongs to `line`, unless that is 0. */
void emit_branch_at(Emitter *emitter, const Expression *expression, bool sense, JumpList *list,
                    int line);

static inline void emit_branch(Emitter *emitter, const Expression *expression, bool sense,
                               JumpList *list) {
    emit_branch_at(emitter, expression, sense, list, 0);
}

/* Names an operand after the expression that it came from. */
void emit_origin(Emitter *emitter, const Expression *expression, uint32_t index);

/* One side of a store: a register, or else a constant. */
typedef struct Source {
    const Expression *constant;
    uint32_t index;
} Source;

Source emit_source(Emitter *emitter, const Expression *expression);
/* The same for a key, which stays a constant only if an instruction can hold it. */
Source emit_key(Emitter *emitter, const Expression *key);
/* R[table][key] = value. `object`, which may be null, is what the table came from. */
void emit_store(Emitter *emitter, const Expression *object, uint32_t table, Source key,
                Source value);
void emit_table(Emitter *emitter, const Expression *table, uint32_t target);

/* A local that lies in its register, rather than in a cell. */
static inline bool expression_is_register(const Expression *expression) {
    return expression->kind == EXPRESSION_LOCAL && !expression->variable->captured;
}

/* Such a local is read as late as one in a register would be. */
static inline bool expression_is_cell(const Expression *expression) {
    return expression->kind == EXPRESSION_LOCAL && expression->variable->captured;
}

#endif
