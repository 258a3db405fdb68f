/* Collects a function's instructions and debug information, and makes its prototype of them. */
#include "vm/compiler/emitter.h"

#include "vm/debug.h"
#include "vm/error.h"
#include "vm/frame.h"
#include "vm/table.h"

#include <stdlib.h>

enum {
    FIRST_CAPACITY = 64,
    MAX_CODE_WORDS = INT32_MAX / sizeof(Code)
};

/* A vector is full whenever its count is zero or a power of two from FIRST_CAPACITY on. */
static void *make_room(Lexer *lexer, void *items, uint32_t count, size_t size) {
    if (count == 0) {
        return lexer_resize(lexer, NULL, FIRST_CAPACITY * size);
    }
    bool is_full = count >= FIRST_CAPACITY && (count & (count - 1)) == 0;
    return is_full ? lexer_resize(lexer, items, 2 * size * count) : items;
}

#define APPEND(emitter, vector)                                                                    \
    ((vector).items =                                                                              \
         make_room((emitter)->lexer, (vector).items, (vector).count, sizeof *(vector).items),      \
     &(vector).items[(vector).count++])

Code *emit_word(Emitter *emitter) {
    if (emitter->code.count == MAX_CODE_WORDS) {
        lexer_fail_at(emitter->lexer, emitter->line, "function is too long");
    }
    *APPEND(emitter, emitter->positions) =
        (Position){emitter->lexer->strips ? -1 : emitter->line, emitter->free};
    return APPEND(emitter, emitter->code);
}

Code *emit(Emitter *emitter, Opcode op, uint32_t a, uint32_t b, uint32_t c) {
    emitter->last_instruction = emitter->code.count;
    Code *word = emit_word(emitter);
    *word = (Code){.op = op, .a = (uint16_t)a, .b = (uint16_t)b, .c = (uint16_t)c};
    return word;
}

/* Whether the next instruction can only follow the last, and is on its line. */
static bool continues_line(const Emitter *emitter) {
    return emitter->last_target < emitter->code.count &&
           (emitter->lexer->strips ||
            emitter->positions.items[emitter->last_instruction].line == emitter->line);
}

void emit_line(Emitter *emitter, int line) {
    emitter->line = line;
    if (!continues_line(emitter)) {
        emit(emitter, OP_LINE, 0, 0, 0);
    }
}

void emit_move(Emitter *emitter, uint32_t to, uint32_t from) {
    if (to == from) {
        return;
    }
    if (continues_line(emitter)) {
        Code *last = &emitter->code.items[emitter->last_instruction];
        if (last->op == OP_MOVE && last->a == operand_of(to - 1) && from != to - 1) {
            last->op = OP_MOVE_TWO;
            last->c = (uint16_t)operand_of(from);
            return;
        }
    }
    emit(emitter, OP_MOVE, operand_of(to), operand_of(from), 0);
}

void emit_list(Emitter *emitter, const uint16_t *registers, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (i % 4 == 0) {
            emit_word(emitter);
        }
        emitter->code.items[emitter->code.count - 1].list[i % 4] =
            (uint16_t)operand_of(registers[i]);
    }
}

/* Until it is placed, a jump holds the link to the one before it in its list. */
Code *emit_jump_word(Emitter *emitter, JumpList *list) {
    Code *word = emit_word(emitter);
    word->jump = (int32_t)list->latest;
    list->latest = emitter->last_instruction + 1;
    return word;
}

static int32_t distance(uint32_t from, uint32_t to) {
    return ((int32_t)to - (int32_t)from) * (int32_t)sizeof(Code);
}

void emit_jump_back_word(Emitter *emitter, uint32_t target) {
    emitter->has_loop = true;
    emit_word(emitter)->jump = distance(emitter->last_instruction, target);
}

void emit_jump(Emitter *emitter, JumpList *list) {
    emit(emitter, OP_JUMP, 0, 0, 0);
    emit_jump_word(emitter, list);
}

uint32_t emitter_place(Emitter *emitter, JumpList list) {
    uint32_t here = emitter->code.count;
    for (uint32_t link = list.latest; link != 0;) {
        Code *word = &emitter->code.items[link];
        uint32_t instruction = link - 1;
        link = (uint32_t)word->jump;
        word->jump = distance(instruction, here);
    }
    emitter->last_target = here;
    return here;
}

void emitter_touch(Emitter *emitter, uint32_t index) {
    if (index >= MAX_REGISTERS) {
        lexer_fail_at(emitter->lexer, emitter->line,
                      "function or expression needs too many registers");
    }
    if (index >= emitter->frame_size) {
        emitter->frame_size = index + 1;
    }
}

void emitter_reserve(Emitter *emitter, uint32_t count) {
    if (count > 0) {
        emitter_touch(emitter, emitter->free + count - 1);
        emitter->free += count;
    }
}

void emitter_name_operand(Emitter *emitter, uint32_t index, OriginKind kind, const String *name) {
    *APPEND(emitter, emitter->origins) =
        (Origin){emitter->code.count, (uint16_t)operand_of(index), kind, name};
}

void emitter_add_local(Emitter *emitter, Variable *variable) {
    variable->debug_index = emitter->locals.count;
    *APPEND(emitter, emitter->locals) =
        (LocalInfo){variable->name, emitter->code.count, UINT32_MAX};
}

/* A jump to a jump goes straight to where that leads. Jumps point forwards, so working from the end
 * finds each target already short. One to a bare return becomes that return. */
static void shorten_jumps(Emitter *emitter) {
    uint32_t *jumps = lexer_resize(emitter->lexer, NULL, emitter->code.count * sizeof *jumps);
    uint32_t count = 0;
    Code *code = emitter->code.items;
    for (uint32_t at = 0; at < emitter->code.count; at += instruction_length(&code[at])) {
        if (code[at].op >= OP_JUMP && code[at].op <= OP_IF_EQ_S) {
            jumps[count++] = at;
        }
    }
    while (count > 0) {
        Code *jump = &code[jumps[--count]];
        const Code *target = instruction_target(jump);
        if (target->op == OP_JUMP) {
            jump[1].jump += target[1].jump;
        } else if (jump->op == OP_JUMP &&
                   (target->op == OP_RETURN_NONE || target->op == OP_RETURN_ONE)) {
            jump[0] = *target;
            jump[1] = *target;
            emitter->positions.items[jump - code].line =
                emitter->positions.items[target - code].line;
        }
    }
    lexer_resize(emitter->lexer, jumps, 0);
}

static void describe_upvalues(const Function *function, UpvalueInfo *info) {
    for (const Capture *capture = function->captures; capture; capture = capture->next, info++) {
        const Variable *variable = capture->variable;
        bool in_register = variable->owner == function->parent;
        uint32_t source = in_register ? variable->index : 0;
        for (const Capture *outer = function->parent->captures;
             !in_register && outer->variable != variable; outer = outer->next) {
            source++;
        }
        *info = (UpvalueInfo){variable->name, (uint16_t)source, in_register, variable->assigned};
    }
}

/* A function that only builds its result should do so in its caller's lane. One with a loop keeps
 * its own, where its back-edges can free what each iteration leaves. */
static neap_frame_hint classify(const Emitter *emitter) {
    if (!emitter->returns_value) {
        return NEAP_HINT_THIN;
    }
    return emitter->returns_new_object && !emitter->has_loop ? NEAP_HINT_PARENT_THIN
                                                             : NEAP_HINT_NONE;
}

enum {
    CARVED_BYTES = 1 << 20
};

/* Moves a vector's items into the prototype's memory. */
static void *carve(Lexer *lexer, char **memory, void *items, size_t bytes) {
    void *start = *memory;
    *memory += bytes;
    /* In pieces, so that a huge one is never there twice. */
    for (size_t left = bytes; items;) {
        const size_t piece = left < CARVED_BYTES ? left : CARVED_BYTES;
        left -= piece;
        memcpy((char *)start + left, (char *)items + left, piece);
        items = lexer_resize(lexer, items, left);
    }
    return start;
}

#define CARVE(memory, vector)                                                                      \
    carve(emitter->lexer, memory, (vector).items, (vector).count * sizeof *(vector).items)

Proto *emitter_finish(Emitter *emitter) {
    shorten_jumps(emitter);
    Vm *vm = emitter->lexer->vm;
    const Function *function = emitter->function;
    Proto *proto = heap_allocate_stable(vm, LAYOUT_PROTO, 0);
    HEAP_STORE_POINTER(vm, proto->source, emitter->lexer->source_name);
    proto->children = emitter->children;
    HEAP_STORE_POINTER(vm, proto->text, emitter->lexer->chunk);
    proto->extent = function->extent;
    proto->constant_count = function->constant_count;
    proto->is_stripped = emitter->lexer->strips;
    if (proto->is_stripped) {
        emitter->origins.count = 0;
    }
    for (const Variable *variable = function->parameters; variable; variable = variable->next) {
        proto->parameter_count++;
    }
    proto->frame_words = (1 + emitter->frame_size + NATIVE_ROOM) * VALUE_WORDS;
    proto->exact_count = function->is_vararg ? UINT32_MAX : proto->parameter_count;
    proto->upvalue_count = function->capture_count;
    proto->code_length = emitter->code.count;
    proto->local_count = emitter->locals.count;
    proto->origin_count = emitter->origins.count;
    proto->first_line = function->first_line;
    proto->last_line = function->last_line;
    proto->is_vararg = function->is_vararg;

    char *memory = malloc(proto_owned_bytes(proto));
    if (!memory) {
        vm_malloc_failed(vm);
    }
    neap_external_owned(vm->mutator, proto_owned_bytes(proto));
    proto->code = CARVE(&memory, emitter->code);
    proto->positions = CARVE(&memory, emitter->positions);
    proto->locals = CARVE(&memory, emitter->locals);
    proto->origins = CARVE(&memory, emitter->origins);
    proto->upvalues = (UpvalueInfo *)memory;
    describe_upvalues(function, proto->upvalues);
    ConstantInfo *info = proto->constants =
        (ConstantInfo *)(proto->upvalues + proto->upvalue_count);
    for (const Capture *each = function->constants; each; each = each->next) {
        *info++ = (ConstantInfo){each->variable->name, each->variable->constant->constant};
    }

    neap_function_spec spec = {.name = "lua.function",
                               .hint = classify(emitter),
                               .trace = frame_trace,
                               .context = proto,
                               .describe = debug_describe_frame};
    proto->function = neap_function_register(vm->mutator, &spec);
    if (!proto->function) {
        error_allocation(vm, 0);
    }
    return proto;
}

size_t proto_owned_bytes(const neap_object *object) {
    const Proto *proto = object;
    return proto->code_length * (sizeof(Code) + sizeof(Position)) +
           proto->local_count * sizeof(LocalInfo) + proto->origin_count * sizeof(Origin) +
           proto->upvalue_count * sizeof(UpvalueInfo) +
           proto->constant_count * sizeof(ConstantInfo);
}

void proto_drop(neap_object *object) {
    Proto *proto = object;
    jit_forget(proto);
    free(proto->code);
    if (proto->function) {
        neap_function_release(proto->function);
    }
}
