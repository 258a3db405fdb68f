/* The compiler's state: traces, their exits, the anchors that they start from, and their memory.
 *
 * Compiled code returns to the driver for whatever may run other code, and a native that turns out
 * to do so never returns to the trace that called it. So the driver can drop any trace at any time.
 */
#ifndef VM_JIT_TRACE_H
#define VM_JIT_TRACE_H

#include "vm/frame.h"
#include "vm/jit/ir.h"
#include "vm/jit/jit.h"
#include "vm/switch.h"

/* X(name, text): why a recording ended at an instruction that it could not take, or was dropped. */
#define ABORTS(X)                                                                                  \
    X(FRAME, "native that takes a frame")                                                          \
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
    X(REPLACED, "loop recorded again")                                                             \
    X(GROWTH, "array grows")                                                                       \
    X(INTERRUPTED, "interrupted")

typedef enum Abort {
#define X(name, text) ABORT_##name,
    ABORTS(X)
#undef X
    ABORT_COUNT,
    ABORT_NATIVE, /* is none: the native that could not be recorded inline is called instead */
} Abort;

/* What compiled code returns, unless it took an exit: then it is EXIT_ID. */
typedef enum Departure {
    DEPART_UNLINKED, /* it knows no code for the saved instruction */
    DEPART_EXECUTE,  /* the saved instruction is the driver's to do */
    DEPART_INTERPRET,
    DEPART_NATIVE, /* one that it called has taken a frame, and has returned Jit.native_result */
    DEPART_RETURN, /* plus the number of results, which start the innermost frame */
} Departure;

#define EXIT_ID(trace_number, snapshot) ((uint32_t)(trace_number) << 16 | (snapshot))

enum {
    RECORDED_CALL = 1, /* as vm->traced_call, which is otherwise the EXIT_ID of the call */
    PIN_KINDS = NEAP_PIN_TEXT_MUT + 1,
    MAX_TRACES = 8000,
    MAX_STAGED = 64,
    ACCUMULATORS = 4,
    MAX_SHORTCUTS = 5,
    DISPATCH_SIZE = 1 << 14,
    CODE_BYTES = 16 << 20,
    CODE_PER_POOL_WORD = 32,  /* bytes */
    STRETCH_BYTES = 16 << 10, /* of code, which is given back as one */
    MAX_TRACE_BYTES = 1 << 20,
};

typedef struct Dispatch {
    const Code *pc;
    const void *code;
} Dispatch;

/* The writable memory that compiled code addresses directly. */
typedef struct Machine {
    uint64_t pool[CODE_BYTES / CODE_PER_POOL_WORD]; /* exits' cells, and constants */
    uint64_t record[2];                             /* these are a native frame to libneap */
    uint64_t
        words[FIRST_SPILL + 2 * MAX_INSTRUCTIONS]; /* by Location; registers only after an exit */
    Value staged[MAX_STAGED + NATIVE_ROOM];        /* operands and results of helpers */
    /* Each is a string that one register holds. Reading that for any other purpose than to append,
     * or leaving compiled code, ends the claim. */
    neap_text_pin accumulators[ACCUMULATORS];
    const void *after_call;           /* where the trace that is calling a native goes on */
    int64_t guards_to_pass;           /* before the next forced exit */
    uint64_t unwinding[32];           /* unwind.c's, which has to be near the code */
    Dispatch dispatch[DISPATCH_SIZE]; /* a cache of the anchors that have traces */
} Machine;

VM_INLINE Dispatch *dispatch_of(Machine *machine, const Code *pc) {
    return &machine->dispatch[(uintptr_t)pc / sizeof(Code) % DISPATCH_SIZE];
}

/* How near a place is to being recorded from. */
typedef struct Heat {
    uint32_t arrivals;
    uint8_t attempts;
    uint8_t evictions; /* of the traces that have started there */
} Heat;

/* With its snapshot, which has `cont_pc`, the exit tags and the chain, an inline side exit. */
typedef struct Exit {
    const void **cell; /* where the exit jumps: out to the driver, or into its side trace */
    uint32_t stub;     /* where in the code the first of those is */
    uint32_t jumps[MAX_SHORTCUTS]; /* where its first few guards' jumps end, in order */
    uint32_t jump_count;
    Heat heat;
} Exit;

typedef struct Trace Trace;

/* That a trace refers to a function's code. It is in that function's list. */
typedef struct Dependency {
    Trace *trace;
    struct Dependency *next;
    struct Dependency **link; /* what points at this, or null once the function is gone */
} Dependency;

struct Trace {
    Ir ir;
    Exit *exits; /* by snapshot */
    Trace *root; /* of its tree, which may be itself */
    const Trace *parent;
    const Trace *target; /* the root of another tree, if it ends by jumping straight there */
    Trace *newer;
    Proto *caller; /* that it expects to return to, or null */
    Dependency *dependencies;
    const Code *start;
    const uint8_t *code;
    uint64_t floats; /* bit s: on entry it checks that slot s is a float */
    uint32_t code_bytes;
    uint32_t span; /* of the code's memory */
    uint32_t link; /* where the jump to `target` ends */
    uint32_t dependency_count;
    uint32_t kept_bytes;
    uint32_t number;     /* from 1 */
    uint32_t sunk_bytes; /* on the way from its root's start to its end */
    uint16_t parent_exit;
    uint16_t variant;     /* how many traces before it have failed at its first instruction */
    uint16_t side_traces; /* in the tree, if it is a root */
    uint8_t versions;     /* likewise, the side traces that have tried to be its loop */
    bool allocates;       /* somewhere on the way from its root's start to its end */
    bool is_doomed;
    uint16_t pins[PIN_KINDS];
};

/* An instruction at which compiled code may start, or about which something has been learnt. */
typedef struct Anchor {
    const Code *pc;
    Trace *trace;
    Heat heat;
    bool heads_loop;
    bool polymorphic;
    bool takes_frame; /* the natives that it calls often do */
} Anchor;

typedef struct Statistics {
    uint64_t roots;
    uint64_t loops;
    uint64_t side_traces;
    uint64_t code_bytes;
    uint64_t sunk;
    uint64_t rebuilt;     /* sunk objects that exits have had to make */
    uint64_t collections; /* for those */
    uint64_t inline_exits;
    uint64_t blacklisted;
    uint64_t evictions;
    uint64_t native_calls;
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
    const uint8_t *call;   /* of call_from_trace */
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
    uint32_t last_number;
    uint32_t last_exit; /* the EXIT_ID that was taken last, */
    uint32_t streak;    /* and how many times running */
    Trace *oldest;
    Trace *newest;
    neap_stack_maps *maps;
    int64_t paid_until;         /* the time by which the allowance will cover what has been spent */
    bool is_overdrawn;          /* that time had not come, at the last look */
    uint64_t last_materialised; /* statistics.native_calls, when a native last left its trace */
    int native_result;
    bool recording;
    bool has_doomed;   /* traces, which are to be evicted before any runs again */
    bool broken;       /* the system has refused something, so there will be no more traces */
    bool cells_set;    /* a variable that no statement assigns may change all the same */
    bool cells_joined; /* upvalues of different names may be one */
    unsigned seed;
    FILE *perf_map;
    Statistics statistics;
    Ref ends[MAX_INSTRUCTIONS][2]; /* of the trace being compiled; see ir_allocate_registers */
    Exit exits[MAX_SNAPSHOTS];     /* likewise */
    uint16_t stretch_users[CODE_BYTES / STRETCH_BYTES];
    Trace *traces[MAX_TRACES + 1]; /* by number, or null */
};

/* anchors.c. An anchor stays where it is until the next is made, or a function is freed. */
Anchor *anchor_find(const Jit *jit, const Code *pc);         /* or null */
Anchor *anchor_make(Jit *jit, const Code *pc, Proto *proto); /* null without the memory */
void anchors_forget(Jit *jit, const Proto *proto);

/* heat.c. Counts arrivals, and says whether to record now. `warm` is the fewest that may do. */
bool heat_is_due(Jit *jit, Heat *heat, uint32_t arrivals, uint32_t warm);
bool heat_is_blacklisted(const Heat *heat);
/* Takes a recording of so many instructions of IR from the allowance. */
void heat_charge(Jit *jit, uint32_t instructions);

/* traces.c: compiles and links a recording. `draft` has its place in its tree, and the recorder's
 * IR. */
void trace_install(Jit *jit, Trace *draft);

/* evict.c */
void dependency_add(Dependency *dependency, Trace *trace, Proto *proto);
void trace_doom(Jit *jit, Trace *trace);
void traces_doom_all(Jit *jit);
void traces_evict(Jit *jit);
/* Dooms what is in the way of one more trace. Returns whether nothing is waiting to be evicted. */
bool traces_make_room(Jit *jit);

/* code.c. Those that return a bool give false if the system refuses. */
bool code_open(Jit *jit);
void code_close(Jit *jit);
/* Makes a draft's code, or returns false if that is too long. */
bool code_generate(Jit *jit, Trace *draft);
/* Puts that code where it will run. */
bool code_commit(Jit *jit, const Trace *trace);
/* Aims some of a trace's jumps, which are in order, at `target`. */
bool code_aim(Jit *jit, const Trace *trace, const uint32_t *jumps, uint32_t count,
              const void *target);
/* The same for an exit's cell and its guards. */
bool code_aim_exit(Jit *jit, const Trace *trace, const Exit *exit, const void *target);
void code_release(Jit *jit, const Trace *trace);

/* driver.c: what Stubs.call calls. Returns zero, or DEPART_NATIVE. */
uint32_t call_from_trace(Jit *jit, Value *callee, const Code *pc, int count, uint32_t exit_id);

/* driver.c: each does the saved call of a native with that NativeRole, if it can be done the quick
 * way. Otherwise it does nothing, and gives a null instruction. */
typedef Landing Switch(Vm *vm, Value *callee, int count);
extern Switch *const switches[ROLE_YIELD + 1];

/* unwind.c */
void unwind_register(Jit *jit);
void unwind_deregister(Jit *jit);

/* exit.c: rebuilds the interpreter's state from the machine's. May collect, if it has objects to
 * make. */
void exit_restore(Jit *jit, const Trace *trace, const Snapshot *snapshot);
/* Sets each entry's `tag` and `source`, once registers have been allocated. */
void exits_locate(Ir *ir);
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
/* Ends a recording that the interpreter has strayed from. */
void record_interrupt(Jit *jit);

/* report.c */
void report_trace(Jit *jit, const Trace *trace);
void report_abort(Jit *jit, Abort reason, const Proto *proto, const Code *pc);

/* For a head frame whose registers were not written back: only its first slots now count. */
VM_INLINE void frame_abandon(neap_frame *frame, uint32_t live) {
    frame->client |= FRAME_NATIVE | FRAME_HIDDEN;
    frame->wide_ip = live;
}

VM_INLINE size_t access_offset(const Ir *ir, const Instruction *access) {
    static const uint8_t strides[] = {8, 1, 2, 4, 4, 16};
    return (size_t)access->k + (size_t)ir->code[access->in[1]].k * strides[access->width];
}

#endif
