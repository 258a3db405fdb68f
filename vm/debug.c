/* Reads frames and debug information. */
#include "vm/debug.h"

#include "vm/coroutine.h"
#include "vm/error.h"
#include "vm/frame.h"
#include "vm/operations.h"

#include <stdio.h>

typedef struct Name {
    const char *kind;
    const char *text;
} Name;

static neap_frame *innermost(Vm *vm, const Coroutine *coroutine) {
    frame_materialise(vm);
    if (coroutine != vm->coroutine) {
        coroutine_materialise(vm, coroutine);
        return coroutine->fiber->frame;
    }
    return vm->mutator->frame;
}

static bool is_level(const neap_frame *frame) {
    return !(frame->client & (FRAME_HIDDEN | FRAME_UNSEEN));
}

/* Goes out by `*levels`, and returns the frame there. If there is none it returns null, and leaves
 * how many were lacking. A frame that is no level is one of the first or the last, or is next to a
 * vm_call that no yield has left, so the runs between those are passed over whole and the cost is
 * not the depth. */
static neap_frame *go_out(Vm *vm, const Coroutine *coroutine, uint32_t *levels) {
    if (!coroutine->fiber) {
        return NULL;
    }
    neap_frame *frame = innermost(vm, coroutine);
    const Catch *catcher = vm->catcher;
    for (uint32_t depth = (uint32_t)(frame - coroutine->fiber->frames); depth > 0;) {
        uint32_t run = 1;
        if (is_level(frame)) {
            if (*levels == 0) {
                return frame;
            }
            while (catcher && (catcher->coroutine != coroutine || catcher->frame_depth >= depth)) {
                catcher = catcher->outer;
            }
            uint32_t callee = catcher ? catcher->frame_depth + 1 : 1;
            run = depth > callee && !coroutine->continuations ? depth - callee : 1;
            run = run < *levels ? run : *levels;
            *levels -= run;
        }
        depth -= run;
        frame -= run;
    }
    return NULL;
}

static neap_frame *frame_at(Vm *vm, const Coroutine *coroutine, int level) {
    uint32_t levels = (uint32_t)level;
    return level >= 0 ? go_out(vm, coroutine, &levels) : NULL;
}

uint32_t debug_find_level(Vm *vm, const Coroutine *coroutine, int level) {
    const neap_frame *frame = frame_at(vm, coroutine, level);
    return frame ? (uint32_t)(frame - coroutine->fiber->frames) : 0;
}

int debug_depth(Vm *vm, const Coroutine *coroutine) {
    uint32_t lacking = UINT32_MAX;
    go_out(vm, coroutine, &lacking);
    return (int)(UINT32_MAX - lacking);
}

static Value *start_of(const Vm *vm, const Coroutine *coroutine, const neap_frame *frame) {
    return (Value *)(neap_fiber_stack(vm->mutator, coroutine->fiber) + frame->bp);
}

static uint32_t word_of(const neap_frame *frame) {
    return (uint32_t)(frame_pc(frame) - frame_proto(frame)->code);
}

static Name operand_name(const neap_frame *frame, int operand) {
    static const char *const kinds[] = {"local",  "upvalue",  "global",      "field",
                                        "method", "constant", "for iterator"};
    if (operand == NO_OPERAND || (frame->client & FRAME_NATIVE)) {
        return (Name){0};
    }
    const Proto *proto = frame_proto(frame);
    if (frame_pc(frame)->op == OP_GET_UP_FIELD) {
        return (Name){kinds[ORIGIN_UPVALUE],
                      proto->is_stripped ? "?" : proto->upvalues[operand].name->bytes};
    }
    uint32_t word = word_of(frame);
    uint32_t low = 0;
    for (uint32_t high = proto->origin_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (proto->origins[middle].position < word) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    for (; low < proto->origin_count && proto->origins[low].position == word; low++) {
        const Origin *origin = &proto->origins[low];
        if (origin->operand == operand) {
            return (Name){kinds[origin->kind],
                          origin->name ? origin->name->bytes : kinds[origin->kind]};
        }
    }
    return (Name){0};
}

static Event event_of(Opcode op) {
    if (op >= OP_ADD && op <= OP_DIV_F) {
        return (Event)opcode_operator(op);
    }
    switch (op) {
    case OP_LENGTH:
        return EVENT_LEN;
    case OP_CONCAT:
        return EVENT_CONCAT;
    case OP_IF_EQ:
        return EVENT_EQ;
    case OP_IF_LT:
    case OP_IF_LT_I:
    case OP_IF_GT_I:
        return EVENT_LT;
    case OP_IF_LE:
    case OP_IF_LE_I:
    case OP_IF_GE_I:
        return EVENT_LE;
    case OP_CLOSE:
        return EVENT_CLOSE;
    default:
        return op >= OP_SET_FIELD ? EVENT_NEWINDEX : EVENT_INDEX;
    }
}

static Name callee_name(const Vm *vm, const neap_frame *caller) {
    caller -= (caller->client & FRAME_UNSEEN) != 0;
    if (caller->client & FRAME_NATIVE) {
        return caller->client & FRAME_OF_HOOK         ? (Name){"hook", "?"}
               : caller->client & FRAME_OF_FINALIZERS ? (Name){"metamethod", "__gc"}
                                                      : (Name){0};
    }
    const Code *pc = frame_pc(caller);
    if (pc->op >= OP_CALL && pc->op <= OP_TAIL_CALL) {
        return operand_name(caller, pc->a);
    }
    return (Name){"metamethod", vm->events[event_of(pc->op)]->bytes + 2};
}

static const char *describe(Vm *vm, Name name) {
    return name.kind ? string_format(vm, " (%s '%s')", name.kind, name.text)->bytes : "";
}

const char *debug_describe_operand(Vm *vm, int operand) {
    return describe(vm, operand_name(vm->mutator->frame, operand));
}

const char *debug_describe_callee(Vm *vm) {
    const neap_frame *frame = vm->mutator->frame;
    return frame == vm->coroutine->fiber->frames ? "" : describe(vm, callee_name(vm, frame));
}

const char *debug_operand_name(const Vm *vm, int operand) {
    Name name = operand_name(vm->mutator->frame, operand);
    return name.kind ? name.text : "?";
}

/* Whether the frame above this one is that of a hook which is being told of it. */
static bool is_hooked(const Vm *vm, const Coroutine *coroutine, const neap_frame *frame) {
    const neap_frame *last =
        coroutine == vm->coroutine ? vm->mutator->frame : coroutine->fiber->frame;
    return frame != last && (frame[1].client & FRAME_OF_HOOK);
}

CallInfo debug_call_at(const Vm *vm, const Coroutine *coroutine, uint32_t depth) {
    const neap_frame *frame = coroutine->fiber->frames + depth;
    const uint64_t passed =
        is_hooked(vm, coroutine, frame)
            ? start_of(vm, coroutine, frame + 1)[frame_argument_count(frame + 1)].as.bits
            : 0;
    bool is_named = !(frame->client & (FRAME_TAIL_CALLED | FRAME_TO_RESUMER));
    Name name = is_named ? callee_name(vm, frame - 1) : (Name){0};
    return (CallInfo){
        .function = *start_of(vm, coroutine, frame),
        .line = frame->client & FRAME_NATIVE ? -1 : frame_position(frame)->line,
        .name = name.text,
        .name_kind = name.kind ? name.kind : "",
        .tail_called = (frame->client & FRAME_TAIL_CALLED) != 0,
        .first_passed = (uint32_t)passed,
        .passed_count = (uint32_t)(passed >> 32),
    };
}

bool debug_call_info(Vm *vm, const Coroutine *coroutine, int level, CallInfo *info) {
    const uint32_t depth = debug_find_level(vm, coroutine, level);
    if (depth != 0) {
        *info = debug_call_at(vm, coroutine, depth);
    }
    return depth != 0;
}

static const char temporary[] = "(temporary)";

static const char *register_name(const neap_frame *frame, int number) {
    const Proto *proto = frame_proto(frame);
    uint32_t word = word_of(frame);
    for (uint32_t i = 0; i < proto->local_count && proto->locals[i].start <= word; i++) {
        if (word < proto->locals[i].end && --number == 0) {
            return proto->locals[i].name->bytes;
        }
    }
    return temporary;
}

static const char *find_local(Vm *vm, const Coroutine *coroutine, uint32_t depth, int number,
                              Value **slot) {
    const neap_frame *frame = coroutine->fiber->frames + depth;
    const bool hooked = is_hooked(vm, coroutine, frame);
    Value *start = start_of(vm, coroutine, frame);
    if (number < 0) {
        if (!(frame->client & FRAME_VARARG) || -(int64_t)number > frame_vararg_count(frame)) {
            return NULL;
        }
        *slot = start + frame_proto(frame)->parameter_count - number;
        return "(vararg)";
    }
    bool is_native = (frame->client & FRAME_NATIVE) != 0;
    uint32_t base = is_native ? 1 : frame_base_offset(frame);
    uint32_t live =
        frame_live_slots(frame) + (hooked ? (uint32_t)frame_argument_count(frame + 1) : 0);
    if (frame == vm->mutator->frame && is_native) {
        live = (uint32_t)(vm->top - start);
    }
    if (number == 0 || base + (uint32_t)number > live) {
        /* A hook may see the register that is to be written next, as nil. */
        return hooked && !is_native && base + (uint32_t)number == live + 1 ? temporary : NULL;
    }
    *slot = start + base + number - 1;
    return is_native ? "(C temporary)" : register_name(frame, number);
}

static const char *shown_name(const Coroutine *coroutine, uint32_t depth, int number,
                              const char *name) {
    const neap_frame *frame = coroutine->fiber->frames + depth;
    return name && number > 0 && !(frame->client & FRAME_NATIVE) && frame_proto(frame)->is_stripped
               ? temporary
               : name;
}

const char *debug_get_local(Vm *vm, const Coroutine *coroutine, uint32_t depth, int number,
                            Value *value) {
    jit_before_inspecting(vm);
    Value *slot = NULL;
    const char *name = find_local(vm, coroutine, depth, number, &slot);
    *value = value_nil();
    if (slot) {
        bool is_internal = slot->tag != TAG_CELL && value_type(*slot) == TYPE_NIL;
        *value = slot->tag == TAG_CELL ? slot->as.cell->value : *slot;
        *value = is_internal ? value_nil() : *value;
    }
    return shown_name(coroutine, depth, number, name);
}

/* The interpreter and natives trust their hidden slots, and a table that is being filled in, so a
 * store to one of those does nothing. */
const char *debug_set_local(Vm *vm, const Coroutine *coroutine, uint32_t depth, int number,
                            Value value) {
    Value *slot = NULL;
    const char *name = find_local(vm, coroutine, depth, number, &slot);
    const bool is_trusted =
        !slot || (name == temporary ? slot->tag == TAG_TABLE || slot->tag == TAG_VALUES
                                    : name[0] == '(' && number > 0);
    name = shown_name(coroutine, depth, number, name);
    if (is_trusted) {
        return name;
    }
    if (slot->tag == TAG_CELL) {
        jit_before_setting(vm);
        heap_store(vm, &slot->as.cell->value, value);
        return name;
    }
    ptrdiff_t word = (neap_word *)slot - neap_fiber_stack(vm->mutator, coroutine->fiber);
    slot->tag = value.tag;
    neap_store_stack(vm->mutator, coroutine->fiber, (uint32_t)word, value.as.bits,
                     NEAP_REPR_PAIRED);
    return name;
}

void debug_short_source(const String *source, char text[SHORT_SOURCE_SIZE]) {
    enum {
        ROOM = SHORT_SOURCE_SIZE - 1,
        QUOTED_ROOM = ROOM - (sizeof "[string \"...\"]" - 1)
    };
    const char *name = source->bytes;
    size_t length = strlen(name);
    if (name[0] == '@' && length - 1 > ROOM) {
        snprintf(text, SHORT_SOURCE_SIZE, "...%s", name + length - (ROOM - 3));
    } else if (name[0] == '@' || name[0] == '=') {
        snprintf(text, SHORT_SOURCE_SIZE, "%.*s", ROOM, name + 1);
    } else {
        size_t line = strcspn(name, "\n");
        bool is_whole = line == length && length < QUOTED_ROOM;
        int shown = line < QUOTED_ROOM ? (int)line : QUOTED_ROOM;
        snprintf(text, SHORT_SOURCE_SIZE, "[string \"%.*s%s\"]", shown, name,
                 is_whole ? "" : "...");
    }
}

String *debug_where(Vm *vm, int level) {
    const neap_frame *frame = frame_at(vm, vm->coroutine, level);
    if (!frame || (frame->client & FRAME_NATIVE)) {
        return vm->empty_string;
    }
    char source[SHORT_SOURCE_SIZE];
    debug_short_source(frame_proto(frame)->source, source);
    return string_format(vm, "%s:%d: ", source, frame_position(frame)->line);
}

/* A frame's instruction is saved only when it is needed, so it may still be a tail caller's. */
static bool has_position(const neap_frame *frame) {
    return frame->function->context &&
           (frame->wide_ip - (uintptr_t)frame_proto(frame)->code) / sizeof(Code) <
               frame_proto(frame)->code_length;
}

void debug_describe_frame(const neap_frame *frame, const neap_word *locals,
                          neap_frame_place *place) {
    const Proto *proto = frame_proto(frame);
    if (!proto) {
        const Value *function = (const Value *)locals;
        place->name =
            is_level(frame) && function->tag == TAG_NATIVE ? function->as.native->spec->name : NULL;
        return;
    }
    const neap_frame *caller = frame - 1;
    const char *name = NULL;
    if (!(frame->client & (FRAME_TAIL_CALLED | FRAME_TO_OTHER)) && has_position(caller) &&
        frame_pc(caller)->op >= OP_CALL && frame_pc(caller)->op <= OP_TAIL_CALL) {
        name = operand_name(caller, frame_pc(caller)->a).text;
    }
    const char *source = proto->source->bytes;
    *place = (neap_frame_place){
        .name = proto->first_line == 0 ? "main chunk"
                : name                 ? name
                                       : "function",
        .source = source[0] == '@' || source[0] == '=' ? source + 1 : "[string]",
        .first_line = (uint32_t)proto->first_line,
        .line = (uint32_t)(has_position(frame) ? frame_position(frame)->line : proto->first_line),
    };
}
