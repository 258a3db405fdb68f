/* What is known about running code, for error messages and the debug library. Level 0 of the
 * running coroutine is the running native, 1 its caller, and so on. Nothing here collects or moves
 * the stack. What is known of a function itself is in its Proto. */
#ifndef VM_DEBUG_H
#define VM_DEBUG_H

#include "vm/vm.h"

enum {
    SHORT_SOURCE_SIZE = 60
};

typedef struct CallInfo {
    Value function;
    int line;              /* -1 for a native */
    const char *name;      /* what the caller knew it by, or null */
    const char *name_kind; /* "global", "local", "method", "field", "upvalue", ... or "" */
    bool tail_called;
} CallInfo;

/* How many levels there are. */
int debug_depth(Vm *vm, const Coroutine *coroutine);

/* Returns false if there is no such level. */
bool debug_call_info(Vm *vm, const Coroutine *coroutine, int level, CallInfo *info);

/* Local `number` of a level that exists, counting from 1, or from -1 for its varargs. These return
 * its name, or null if there is none. */
const char *debug_get_local(Vm *vm, const Coroutine *coroutine, int level, int number,
                            Value *value);
const char *debug_set_local(Vm *vm, const Coroutine *coroutine, int level, int number, Value value);

/* A chunk's name as messages show it. */
void debug_short_source(const String *source, char text[SHORT_SOURCE_SIZE]);

/* "source:line: " for a level of the running coroutine, or "" if that is not Lua code. */
String *debug_where(Vm *vm, int level);

/* Names a frame for profiles. */
neap_frame_describer debug_describe_frame;

#endif
