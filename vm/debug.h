/* What is known about running code, for error messages and the debug library. Level 0 of the
 * running coroutine is the running native, 1 its caller, and so on. Nothing here collects or moves
 * the stack. What is known of a function itself is in its Proto. */
#ifndef VM_DEBUG_H
#define VM_DEBUG_H

#include "vm/vm.h"

enum {
    SHORT_SOURCE_SIZE = LUA_IDSIZE
};

typedef struct CallInfo {
    Value function;
    int line;              /* -1 for a native */
    const char *name;      /* what the caller knew it by, or null */
    const char *name_kind; /* "global", "local", "method", "field", "upvalue", ... or "" */
    bool tail_called;
    uint32_t first_passed; /* the locals that hold its arguments or results, during a hook */
    uint32_t passed_count;
} CallInfo;

/* How many levels there are. */
int debug_depth(Vm *vm, const Coroutine *coroutine);

/* The depth of a level's frame in its fiber, or zero if there is no such level. */
uint32_t debug_find_level(Vm *vm, const Coroutine *coroutine, int level);
CallInfo debug_call_at(const Vm *vm, const Coroutine *coroutine, uint32_t depth);
/* Both at once. Returns false if there is no such level. */
bool debug_call_info(Vm *vm, const Coroutine *coroutine, int level, CallInfo *info);

/* For a function that is not being called. */
VM_INLINE CallInfo debug_no_call(Value function) {
    return (CallInfo){.function = function, .line = -1, .name_kind = ""};
}

/* Fills in what the options of lua_getinfo ask for, and returns the first that is unknown, or 0. */
char debug_describe(const CallInfo *call, const char *options, lua_Debug *record);
/* The set of lines that have code, or nil for a native. */
Value debug_active_lines(Vm *vm, Value function);

/* Local `number` of a frame, counting from 1, or from -1 for its varargs. These return its name, or
 * null if there is none. */
const char *debug_get_local(Vm *vm, const Coroutine *coroutine, uint32_t depth, int number,
                            Value *value);
const char *debug_set_local(Vm *vm, const Coroutine *coroutine, uint32_t depth, int number,
                            Value value);
const char *debug_parameter_name(Value function, int number);

/* The same for an upvalue of any value. Those of the library's natives cannot be set, so that no
 * program can break what they assume. */
const char *debug_get_upvalue(Value function, int number, Value *value);
const char *debug_set_upvalue(Vm *vm, Value function, int number, Value value);
/* Null if there is none. */
void *debug_upvalue_id(Vm *vm, Value function, int number);
void debug_join_upvalues(Vm *vm, Closure *closure, int number, const Closure *other,
                         int other_number);

/* A chunk's name as messages show it. */
void debug_short_source(const String *source, char text[SHORT_SOURCE_SIZE]);

/* "source:line: " for a level of the running coroutine, or "" if that is not Lua code. */
String *debug_where(Vm *vm, int level);

/* Names a frame for profiles. */
neap_frame_describer debug_describe_frame;

#endif
