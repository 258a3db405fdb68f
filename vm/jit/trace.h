/* The compiler's state: traces, their exits, the anchors that they start from, and their memory.
 *
 * Compiled code returns to the driver for whatever may run other code. So no trace is ever on the C
 * stack beneath the driver, which can drop them all at any time. */
#ifndef VM_JIT_TRACE_H
#define VM_JIT_TRACE_H

#include "vm/frame.h"
#include "vm/jit/ir.h"
#include "vm/jit/jit.h"

/* X(name, text): why a recording ended at an instruction that it could not take, or was dropped. */
#define ABORTS(X)                                                                                  \
    X(NATIVE, "library function")                                                                  \
    X(ERROR, "error or coercion")                                                                  \
    X(POLYMORPHIC, "call of many functions")                                                       \
    X(METAMETHOD, "metamethod")                                                                    \
    X(VARARG, "vararg frame")                                                                      \
    X(RETURN, "return to a native")                                                                \
    X(CLOSE, "variable to close")                                                                  \
    X(LOOP_FORM, "unusual loop")                                                                   \
    X(TOO_WIDE, "too many values")                                                                 \
    X(TOO_LONG, "trace too long")                                                                  \
    X(LEFT_LOOP, "left the loop")                                                                  \
    X(UNSTABLE, "type changes round the loop")                                                     \
    X(GROWTH, "array grows")                                                                       \
    X(INTERRUPTED, "interrupted")

typedef enum Abort {
#define X(name, text) ABORT_##name,
    ABORTS(X)
#undef X
    ABORT_COUNT
} Abort;

/* What compiled code returns, unless it took an exit: then it is EXIT_ID. */
typedef enum Departure {
    DEPART_UNLINKED, /* it knows no code for the saved instruction */
    DEPART_EXECUTE,  /* the saved instruction is the driver's to do */
    DEPART_INTERPRET,
    DEPART_FAILED, /* the heap has refused an object that a parent trace had sunk */
    DEPART_RETURN, /* plus the number of results, which start the innermost frame */
} Departure;

#define EXIT_ID(trace_number, snapshot) ((uint32_t)(trace_number) << 16 | (snapshot))

enum {
    PIN_KINDS = NEAP_PIN_TEXT_MUT + 1,
    MAX_TRACES = 8000,
    MAX_STAGED = 64,
    ACCUMULATORS = 4,
    MAX_SHORTCUTS = 5,
    DISPATCH_SIZE = 1 << 14,
    POOL_WORDS = 1 << 19,
    CODE_BYTES = 16 << 20,
    MAX_TRACE_BYTES = 1 << 20,
};

typedef struct Dispatch {
    const Code *pc;
    const void *code;
} Dispatch;

/* A string with room to grow, which a single register holds. Reading that register for any other
 * purpose, or leaving compiled code, zeroes `streak`, and so ends the claim. */
typedef struct Accumulator {
    String *text; /* a root */
    uint64_t streak;
} Accumulator;

/* The writable memory that compiled code addresses directly. */
typedef struct Machine {
    uint64_t words[FIRST_SPILL + MAX_INSTRUCTIONS]; /* by Location; registers only after an exit */
    Value staged[MAX_STAGED + NATIVE_ROOM];         /* operands and results of helpers */
    Accumulator accumulators[ACCUMULATORS];
    int64_t guards_to_pass;           /* before the next forced exit */
    uint64_t unwinding[32];           /* unwind.c's, which has to be near the code */
    Dispatch dispatch[DISPATCH_SIZE]; /* a cache of the anchors that have traces */
    uint64_t pool[POOL_WORDS];        /* exits' cells, and constants */
} Machine;

VM_INLINE Dispatch *dispatch_of(Machine *machine, const Code *pc) {
    return &machine->dispatch[(uintptr_t)pc / sizeof(Code) % DISPATCH_SIZE];
}

/* With its snapshot, which has `cont_pc`, the exit tags and the chain, an inline side exit. */
typedef struct Exit {
    const void **cell; /* where the exit jumps: out to the driver, or into its side trace */
    uint32_t jumps[MAX_SHORTCUTS]; /* where its first few guards' jumps end in the code, or zero */
    uint16_t heat;
    uint8_t attempts;
} Exit;

typedef struct Trace Trace;

struct Trace {
    Ir ir;
    Exit *exits; /* by snapshot */
    Trace *root; /* of its tree, which may be itself */
    const Trace *parent;
    const Code *start;
    const uint8_t *code;
    size_t code_bytes;
    uint32_t number;     /* from 1 */
    uint32_t sunk_bytes; /* on the way from its root's start to its end */
    uint16_t parent_exit;
    uint16_t variant;     /* how many traces before it have failed at its first instruction */
    uint16_t side_traces; /* in the tree, if it is a root */
    uint8_t loops;        /* likewise */
    bool allocates;       /* somewhere on the way from its root's start to its end */
    uint16_t pins[PIN_KINDS];
};

/* An instruction at which compiled code may start, or about which something has been learnt. */
typedef struct Anchor {
    const Code *pc;
    Trace *trace;
    uint16_t heat;
    uint8_t attempts;
    bool heads_loop;
    bool polymorphic;
} Anchor;

typedef struct Statistics {
    uint64_t roots;
    uint64_t loops;
    uint64_t side_traces;
    uint64_t code_bytes;
    uint64_t sunk;
    uint64_t rebuilt; /* sunk objects that exits have had to make */
    uint64_t inline_exits;
    uint64_t blacklisted;
    uint64_t flushes;
    uint64_t exits[EXIT_KIND_COUNT];
    uint64_t pins[PIN_KINDS];
    uint64_t aborts[ABORT_COUNT];
} Statistics;

typedef uint32_t Entrance(const void *code, Value *window);

/* The code that all traces share. */
typedef struct Stubs {
    Entrance *enter;
    const uint8_t *leave;
    const uint8_t *exit;
    const uint8_t *framed; /* from here on, all code runs in the frame that `enter` makes */
} Stubs;

typedef struct Recorder Recorder;

struct Jit {
    Vm *vm;
    JitOptions options;
    Machine *machine;
    uint8_t *code; /* CODE_BYTES, just after the machine */
    size_t code_used;
    size_t stub_bytes;
    size_t pool_used;
    size_t kept_bytes; /* of the traces' descriptions */
    uint8_t *draft;    /* MAX_TRACE_BYTES, where a trace's code is put together */
    Stubs stubs;
    Recorder *recorder;
    Anchor *anchors; /* linear probing, at most half full */
    uint32_t anchor_capacity;
    uint32_t anchor_count;
    uint32_t trace_count;
    bool recording;
    bool stale;        /* the traces are to be dropped before any runs again */
    bool broken;       /* the system has refused something, so there will be no more traces */
    bool cells_joined; /* upvalues of different names may be one */
    bool sinks;
    unsigned seed;
    FILE *perf_map;
    Statistics statistics;
    Ref ends[MAX_INSTRUCTIONS][2]; /* of the trace being compiled; see ir_allocate_registers */
    Trace *traces[MAX_TRACES + 1];
};

/* traces.c */
Anchor *anchor_find(const Jit *jit, const Code *pc);         /* or null */
Anchor *anchor_make(Jit *jit, const Code *pc, Proto *proto); /* null without the memory */
/* Compiles and links a recording. `draft` has its place in its tree, and the recorder's IR. */
void trace_install(Jit *jit, Trace *draft);
void traces_flush(Jit *jit);
void jit_watch(Jit *jit, Proto *proto);
void jit_release_texts(Jit *jit);
/* The name of the variable that register `index` is at an instruction, or null. */
const String *variable_name(const Proto *proto, const Code *pc, uint32_t index);

/* code.c */
bool code_open(Jit *jit);
void code_close(Jit *jit);
/* Copies `bytes` from the draft to the end of the code. */
bool code_commit(Jit *jit, size_t bytes);
/* Aims an exit's guards straight at what its cell holds. */
bool code_shortcut(Jit *jit, const Trace *trace, const Exit *exit);
/* Gives the traces' memory back to the system. */
void code_discard(Jit *jit);

/* unwind.c */
void unwind_register(Jit *jit);
void unwind_deregister(Jit *jit);

/* exit.c: rebuilds the interpreter's state from the machine's. */
void exit_restore(Jit *jit, const Trace *trace, const Snapshot *snapshot);
/* Raises a memory error from a head frame whose registers are past repair. */
_Noreturn void exit_fail(Vm *vm);
/* Lists the frames of depth 1 up to `frame`, and returns how many there are. */
uint32_t exit_chain(const Ir *ir, uint16_t frame, Code *pc, const Vm *vm, neap_inlined_frame *chain,
                    Code **head_resume_pc);
/* What those frames add to vm->nesting. */
uint32_t exit_nesting(const Ir *ir, uint16_t frame);

/* record.c. Recording starts at the saved instruction, which is where any `parent` has exited. */
Recorder *recorder_create(Jit *jit);
void intrinsics_find(Recorder *recorder, const char *module_name, const Table *module);
void recorder_destroy(Recorder *recorder);
void record_start(Jit *jit, Trace *parent, uint16_t exit);

/* report.c */
void report_trace(Jit *jit, const Trace *trace);
void report_abort(Jit *jit, Abort reason, const Proto *proto, const Code *pc);

/* For a head frame whose registers were not written back: only its first slots now count. */
VM_INLINE void frame_abandon(neap_frame *frame, uint32_t live) {
    frame->ip |= FRAME_NATIVE | FRAME_HIDDEN;
    frame->client = live;
}

VM_INLINE size_t access_offset(const Ir *ir, const Instruction *access) {
    static const uint8_t strides[] = {8, 1, 2, 4, 4, 16};
    return (size_t)access->k + (size_t)ir->code[access->in[1]].k * strides[access->width];
}

#endif
