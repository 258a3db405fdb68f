/* The trace compiler, as the interpreter and the command see it. docs/jit.md explains it.
 *
 * Without NEAP_LUA_JIT every hook is empty, and a state has no Jit. */
#ifndef VM_JIT_JIT_H
#define VM_JIT_JIT_H

#include "config.h"
#include "vm/vm.h"

#include <stdio.h>

typedef struct JitOptions {
    bool disabled;
    bool eager;            /* everything is hot the first time that it runs */
    bool dump;             /* describe each trace on stderr */
    bool perf;             /* name each trace in /tmp/perf-PID.map */
    uint32_t forced_exits; /* if not zero, about one passing guard in this many leaves its trace */
} JitOptions;

/* What the compiler keeps in each prototype. It starts as zero. */
typedef struct Profile {
    Jit *jit; /* set once a trace or an anchor refers to the prototype's code */
    struct Dependency *dependents; /* the traces that do */
    uint64_t accumulators;         /* bit r: register r is a variable that is joined to in place */
    int16_t heat;                  /* of its entry; see jit_hot */
    uint16_t side_traces;          /* that start within it */
    bool is_surveyed;              /* for accumulators */
    uint8_t closures; /* that have been made of it, up to 2. The first is born stable */
    bool is_folded;   /* a trace has taken its one closure for a constant */
} Profile;

/* What the interpreter does next, from the innermost frame's saved instruction. */
typedef enum JitVerdict {
    JIT_INTERPRET,
    JIT_RECORD,   /* calls jit_record before each instruction, until that returns false */
    JIT_FINISHED, /* nothing: the callee of the innermost vm_call has returned */
} JitVerdict;

#ifdef NEAP_LUA_JIT

enum {
    JIT_BUILT = 1
};

/* Comes before any module is opened. If the system refuses, the state is left to the interpreter.
 */
void jit_create(Vm *vm, const JitOptions *options);
/* Comes just after one of the standard modules has been filled. */
void jit_learn_module(Vm *vm, const char *name, const Table *module);
/* These come before and after the heap is destroyed, and accept null. */
void jit_close(Jit *jit);
void jit_destroy(Jit *jit);

/* `heat` counts down the back-edges or calls that lead to the saved instruction, and is no longer
 * positive. Sets it again, and runs any code that there is. May collect. */
JitVerdict jit_hot(Vm *vm, int16_t *heat);
bool jit_record(Vm *vm);

/* The running native is to have a frame, and vm->traced_call is set. A trace that called it is left
 * here and now: its variables are written back and its inlined frames pushed. Moves nothing. */
void jit_materialise(Vm *vm);

/* The prototype is being freed. */
void jit_forget(Proto *proto);
/* It is to have more closures than one. */
void jit_unfold(Proto *proto);
/* The debug library is about to read a variable, to set a captured one, or to make two one. */
void jit_before_inspecting(Vm *vm);
void jit_before_setting(Vm *vm);
void jit_before_joining(Vm *vm);

/* What --jit-stats prints. */
void jit_report(const Vm *vm, FILE *stream);

#else

enum {
    JIT_BUILT = 0
};

#define jit_create(vm, options) ((void)(vm), (void)(options))
#define jit_learn_module(vm, name, module) ((void)(vm))
#define jit_close(jit) ((void)(jit))
#define jit_destroy(jit) ((void)(jit))
#define jit_hot(vm, heat) ((void)(heat), JIT_INTERPRET)
#define jit_record(vm) false
#define jit_materialise(vm) ((void)(vm))
#define jit_forget(proto) ((void)(proto))
#define jit_before_inspecting(vm) ((void)(vm))
#define jit_unfold(proto) ((void)(proto))
#define jit_before_setting(vm) ((void)(vm))
#define jit_before_joining(vm) ((void)(vm))
#define jit_report(vm, stream) ((void)(vm), (void)fputs("jit: off\n", stream))

#endif
#endif
