/* What the debug interface tells of a function, and its upvalues. */
#include "vm/debug.h"
#include "vm/function.h"
#include "vm/operations.h"

static const Proto *proto_of(Value function) {
    return function.tag == TAG_CLOSURE ? function.as.closure->proto : NULL;
}

static uint32_t upvalue_count(Value function) {
    const Proto *const proto = proto_of(function);
    return proto                        ? proto->upvalue_count
           : function.tag == TAG_NATIVE ? neap_object_len(function.as.native)
                                        : 0;
}

static void describe_source(const Proto *proto, lua_Debug *record) {
    record->source = proto ? proto->source->bytes : "=[C]";
    record->srclen = proto ? proto->source->length : strlen(record->source);
    record->linedefined = proto ? proto->first_line : -1;
    record->lastlinedefined = proto ? proto->last_line : -1;
    record->what = !proto ? "C" : proto->first_line == 0 ? "main" : "Lua";
    if (proto) {
        debug_short_source(proto->source, record->short_src);
    } else {
        memcpy(record->short_src, "[C]", sizeof "[C]");
    }
}

char debug_describe(const CallInfo *call, const char *options, lua_Debug *record) {
    const Proto *const proto = proto_of(call->function);
    for (; *options; options++) {
        switch (*options) {
        case 'S':
            describe_source(proto, record);
            break;
        case 'l':
            record->currentline = call->line;
            break;
        case 'u':
            record->nups = (unsigned char)upvalue_count(call->function);
            record->nparams = (unsigned char)(proto ? proto->parameter_count : 0);
            record->isvararg = (char)(!proto || proto->is_vararg);
            break;
        case 'n':
            record->name = call->name;
            record->namewhat = call->name_kind;
            break;
        case 'r':
            record->ftransfer = (unsigned short)call->first_passed;
            record->ntransfer = (unsigned short)call->passed_count;
            break;
        case 't':
            record->istailcall = (char)call->tail_called;
            break;
        case 'L':
        case 'f':
            break;
        default:
            return *options;
        }
    }
    return 0;
}

Value debug_active_lines(Vm *vm, Value function) {
    const Proto *const proto = proto_of(function);
    if (!proto) {
        return value_nil();
    }
    Table *const lines = table_new(vm);
    for (uint32_t at = 0; at < proto->code_length && !proto->is_stripped;
         at += instruction_length(&proto->code[at])) {
        if (!instruction_is_preamble(proto, &proto->code[at])) {
            table_set_integer(vm, lines, proto->positions[at].line, value_boolean(true));
        }
    }
    return value_table(lines);
}

const char *debug_parameter_name(Value function, int number) {
    const Proto *const proto = proto_of(function);
    return proto && !proto->is_stripped && number >= 1 && (uint32_t)number <= proto->parameter_count
               ? proto->locals[number - 1].name->bytes
               : NULL;
}

static Value *find_upvalue(Value function, int number, const char **name) {
    const Proto *const proto = proto_of(function);
    *name = NULL;
    if (number < 1 || (uint32_t)number > upvalue_count(function)) {
        return NULL;
    }
    *name = !proto               ? ""
            : proto->is_stripped ? "(no name)"
                                 : proto->upvalues[number - 1].name->bytes;
    return proto ? &function.as.closure->cells[number - 1]->value
                 : &function.as.native->upvalues[number - 1];
}

const char *debug_get_upvalue(Value function, int number, Value *value) {
    const char *name = NULL;
    const Value *const slot = find_upvalue(function, number, &name);
    *value = slot ? *slot : value_nil();
    return name;
}

/* Whether it is a loaded chunk that has made no closure, as when a host sets its environment. */
static bool is_unshared(const Proto *proto) {
    bool has_closures = proto->profile.closures != 0;
    for (const Proto *child = proto->children; child; child = child->sibling) {
        has_closures |= child->profile.closures != 0;
    }
    return !has_closures;
}

const char *debug_set_upvalue(Vm *vm, Value function, int number, Value value) {
    const char *name = NULL;
    Value *const slot = find_upvalue(function, number, &name);
    if (!slot || (function.tag == TAG_NATIVE && !function.as.native->foreign)) {
        return NULL;
    }
    const Proto *proto = function.tag == TAG_CLOSURE ? function.as.closure->proto : NULL;
    if (proto && !proto->upvalues[number - 1].assigned && !is_unshared(proto)) {
        jit_before_setting(vm);
    }
    heap_store(vm, slot, value);
    return name;
}

void *debug_upvalue_id(Vm *vm, Value function, int number) {
    const char *name = NULL;
    const Value *const slot = find_upvalue(function, number, &name);
    if (!slot) {
        return NULL;
    }
    return (void *)(function.tag == TAG_NATIVE
                        ? vm_identity(vm, function) ^ (uintptr_t)number << 48
                        : vm_identity(vm, value_make(TAG_CELL, (uintptr_t)slot)));
}

void debug_join_upvalues(Vm *vm, Closure *closure, int number, const Closure *other,
                         int other_number) {
    jit_before_joining(vm);
    HEAP_STORE_POINTER(vm, closure->cells[number - 1], other->cells[other_number - 1]);
}
