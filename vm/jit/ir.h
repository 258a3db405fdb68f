/* The intermediate form: one straight run of instructions, each of which defines its value once.
 *
 * It is close to the machine. A Lua value is two of its values, a tag and a payload, and a table
 * access is the loads and guards that it takes. Nothing in a trace collects, so references are
 * plain integers here.
 *
 * The window is the Lua stack from the head frame's closure up. A trace writes it only at its very
 * end: until then the variables that have changed are described by snapshots, and WINDOW reads what
 * was there on entry. The exception is a native's arguments, which lie above all that is live.
 *
 * A trace that loops holds its body twice, around LOOP. In the second copy, a value of the first
 * means that value in the previous iteration, and `next` gives its successor.
 */
#ifndef VM_JIT_IR_H
#define VM_JIT_IR_H

#include "vm/function.h"

/* An instruction's index. Zero is none. */
typedef uint16_t Ref;

typedef enum Trait {
    TRAIT_PURE = 1, /* depends on its operands alone */
    TRAIT_COMMUTES = 2,
    TRAIT_NEEDED = 4, /* is kept although nothing uses its value */
} Trait;

/* X(name, traits). `k` is the instruction's immediate, and a, b, ... are its operands. */
#define IR_OPS(X)                                                                                  \
    X(CONSTANT, TRAIT_PURE)                                                                        \
    X(BASE, TRAIT_PURE)    /* the window's address */                                              \
    X(MUTATOR, TRAIT_PURE) /* the neap_mutator's */                                                \
    X(WINDOW, TRAIT_PURE)  /* word k of the window */                                              \
    X(INHERIT, TRAIT_PURE) /* what the parent trace left in Location k */                          \
    X(ADD, TRAIT_PURE | TRAIT_COMMUTES)                                                            \
    X(SUB, TRAIT_PURE)                                                                             \
    X(MUL, TRAIT_PURE | TRAIT_COMMUTES)                                                            \
    X(DIV, TRAIT_PURE)                  /* unsigned, if of integers */                             \
    X(MUL_HIGH, TRAIT_PURE)             /* the high word of the unsigned product */                \
    X(AND, TRAIT_PURE | TRAIT_COMMUTES) /* these three also act on a float's bits */               \
    X(OR, TRAIT_PURE | TRAIT_COMMUTES)                                                             \
    X(XOR, TRAIT_PURE | TRAIT_COMMUTES)                                                            \
    X(SHL, TRAIT_PURE) /* these three take a count below 64 */                                     \
    X(SHR, TRAIT_PURE)                                                                             \
    X(SAR, TRAIT_PURE)                                                                             \
    X(MIN, TRAIT_PURE) /* a < b ? a : b */                                                         \
    X(MAX, TRAIT_PURE) /* a > b ? a : b */                                                         \
    X(SQRT, TRAIT_PURE)                                                                            \
    X(FLOOR, TRAIT_PURE)                                                                           \
    X(CEIL, TRAIT_PURE)                                                                            \
    X(NARROW, TRAIT_PURE)  /* the low 32 bits, sign-extended */                                    \
    X(CONVERT, TRAIT_PURE) /* to the other type; a float is truncated, or gives INT64_MIN */       \
    X(CAST, TRAIT_PURE)    /* the same bits in the other type */                                   \
    X(LOAD, 0)             /* from a + b * width + k, where b may be none */                       \
    X(STORE, 0)            /* c, likewise */                                                       \
    X(ALLOCATE, 0)         /* a bytes of payload with header k; exits if the heap refuses */       \
    X(CALL, 0)             /* of Helper k; if it has a snapshot, exits on a result of zero */      \
    X(GUARD, TRAIT_PURE | TRAIT_NEEDED)      /* exits unless Condition k holds of a and b */       \
    X(STACK_ROOM, TRAIT_PURE | TRAIT_NEEDED) /* exits unless the stack holds the whole window */   \
    X(FRAME_ROOM, TRAIT_PURE | TRAIT_NEEDED) /* exits unless k frames can be pushed */             \
    X(POLL, TRAIT_NEEDED)                    /* exits if the head frame's back-edge has work */    \
    X(LOOP, TRAIT_NEEDED)                                                                          \
    X(PUSH, TRAIT_NEEDED)   /* makes the frames up to InlineFrame k real */                        \
    X(LINK, TRAIT_NEEDED)   /* goes on with whatever code there is for the instruction at k */     \
    X(LEAVE, TRAIT_NEEDED)  /* returns Departure a to the driver, at the instruction at k */       \
    X(SWITCH, TRAIT_NEEDED) /* the call at k, of b arguments, by Switch a */                       \
    X(RETURN, TRAIT_NEEDED) /* a results, likely to the call at b; bits k: references */

typedef enum IrOp {
#define X(name, traits) IR_##name,
    IR_OPS(X)
#undef X
    IR_OP_COUNT
} IrOp;

typedef enum IrType {
    IR_VOID,
    IR_INT,
    IR_FLOAT
} IrType;

/* Each is next to its negation, which also holds when a float is NaN. BELOW is unsigned. */
typedef enum Condition {
    IF_EQUAL,
    IF_NOT_EQUAL,
    IF_LESS,
    IF_NOT_LESS,
    IF_AT_MOST,
    IF_NOT_AT_MOST,
    IF_BELOW,
    IF_NOT_BELOW,
} Condition;

typedef enum Width {
    WIDTH_WORD,
    WIDTH_U8,
    WIDTH_U16,
    WIDTH_U32,
    WIDTH_I32,
    WIDTH_PAIR, /* a word of an array of values */
} Width;

/* What kind of memory an access touches. Different places never overlap. */
typedef enum Area {
    AREA_FIXED,    /* written only as its object is made */
    AREA_VOLATILE, /* nothing is assumed about it */
    AREA_SHAPE,    /* a table's shape, fields and their capacity */
    AREA_METATABLE,
    AREA_HASH,
    AREA_ARRAY,   /* a table's array, its kind and its count */
    AREA_ELEMENT, /* told apart by ArrayKind */
    AREA_FIELD,   /* by name */
    AREA_CELL,    /* by the variable's name */
} Area;

/* An Area in the high four bits, and what tells its parts apart below. */
typedef uint16_t Place;

enum {
    FIXED_MOVABLE = 1 /* a part of AREA_FIXED: references, which a collection may change */
};

VM_INLINE Place place_of(Area area, uint32_t part) {
    return (Place)(area << 12 | (part & 0xFFF));
}

VM_INLINE Area place_area(Place place) {
    return (Area)(place >> 12);
}

typedef enum IrFlag {
    STORES_POINTER = 1, /* a store that needs the barrier, unless its object is new */
    STORES_PAYLOAD = 2, /* the same, of a value whose tag has been written */
    IS_LIVE = 4,        /* an ALLOCATE that is not has been sunk into the exits that need it */
    IS_CARRIED = 8,     /* defined before LOOP and needed after it */
    IS_FUSED = 16,      /* a load that its only user does itself */
    IS_UNREAD = 32,     /* an empty table that nothing looks at: garbage, made on purpose */
    IS_STEADY = 64,     /* an object that is likely to be the same in every iteration */
    IS_SPANNED = 128,   /* a bounds check that has also been made for the loop's last index */
} IrFlag;

/* Where a value is: a register of the target's, or a spill slot from FIRST_SPILL on. */
typedef uint16_t Location;

enum {
    MAX_OPERANDS = 5,
    MAX_INSTRUCTIONS = 6000,
    MAX_SNAPSHOTS = 1500,
    MAX_ENTRIES = 40000,
    MAX_INLINE_FRAMES = 200,
    MAX_CHAIN = 12,   /* of those, at once */
    MAX_WINDOW = 250, /* slots */
    WORKSPACE_BYTES = 1 << 16,
    LIKE_BUCKETS = 128,
    FIRST_SPILL = 32,
    NOWHERE = UINT16_MAX,
};

typedef struct Instruction {
    union {
        int64_t k;
        double number;
        void *pointer;
    };
    uint8_t op;
    uint8_t type;
    uint8_t width;
    uint8_t flags;
    Ref in[MAX_OPERANDS];
    Ref previous; /* the last of its op or its bucket; later, the chain of the stores to an ALLOCATE
                   */
    Ref known;    /* the constant that a guard has shown it to equal */
    Ref next;
    uint16_t snapshot;
    Place place;
    Location at[2]; /* before LOOP and after it */
} Instruction;

/* A slot's exit tag and its payload. The tag is a constant wherever the trace depends on it. */
typedef struct Slot {
    Ref tag;
    Ref bits;
} Slot;

typedef struct SnapshotEntry {
    Slot value;
    uint8_t slot;
    /* Once it is compiled, these spare most exits a look at the IR. */
    uint8_t tag;
    Location source; /* of the payload, or an EntrySource */
} SnapshotEntry;

typedef enum EntrySource {
    SOURCE_IR = NOWHERE,            /* `value` has to be followed */
    SOURCE_NONE = NOWHERE - 1,      /* the slot has the payload already, or needs none */
    SOURCE_UNCHANGED = NOWHERE - 2, /* it has the tag too */
    SOURCE_WINDOW = 0x8000,         /* plus the index of a word */
} EntrySource;

/* A call that a trace has entered without pushing its frame. Frames of depth 0 are the head. */
typedef struct InlineFrame {
    Proto *proto;          /* null for pcall's */
    uint64_t caller_place; /* what its caller's frame holds meanwhile; see frame.h */
    uint32_t flags;
    uint32_t words;
    uint16_t caller;
    uint16_t depth;
    uint16_t start; /* the slot that was called, */
    uint16_t base;  /* and that of the first register */
} InlineFrame;

/* X(name, what it is). */
#define EXIT_KINDS(X)                                                                              \
    X(PRECISE, "precise") /* resumes at the instruction that failed */                             \
    X(REPLAY, "replay")   /* starts the iteration again, as nothing lasting has been done in it */ \
    X(POLL, "poll")                                                                                \
    X(ROOM, "room")                                                                                \
    X(MEMORY, "memory") /* at a side trace's start, for an object that its parent had sunk */      \
    X(NATIVE, "native") /* within a native that the trace has called, and that needs a frame */

typedef enum ExitKind {
#define X(name, text) EXIT_##name,
    EXIT_KINDS(X)
#undef X
    EXIT_KIND_COUNT
} ExitKind;

/* The interpreter's state just before the instruction at `cont_pc`. A slot below `extent` with no
 * entry is as the window has it. */
typedef struct Snapshot {
    Code *cont_pc;
    uint32_t first; /* of its entries */
    uint16_t count;
    uint16_t extent;
    uint16_t top;    /* the slot that Vm.top is at, or zero if it does not matter */
    uint16_t frame;  /* the innermost of the chain */
    Ref position;    /* instructions before this one have taken effect */
    Ref text;        /* for a replay: an accumulator that may have grown, */
    Ref text_length; /* and its length at the head */
    uint8_t kind;
} Snapshot;

typedef struct Ir {
    Instruction *code;
    Snapshot *snapshots; /* from 1 */
    SnapshotEntry *entries;
    InlineFrame *frames;
    void *workspace; /* for one pass at a time, since the C stack may be small */
    Ref count;
    uint16_t snapshot_count;
    uint32_t entry_count;
    uint32_t frame_count;
    uint32_t room;        /* slots of the window that STACK_ROOM vouches for */
    uint32_t overwritten; /* natives have used the window's words from this one up, */
    Ref overwritten_at;   /* starting here; or none */
    Ref loop;             /* or none */
    Ref limit;            /* that last index, or none */
    bool impossible;      /* a guard can never pass, or a limit has been reached */
    Ref last[IR_OP_COUNT];
    Ref likes[LIKE_BUCKETS]; /* chains of the pure instructions, by their hash */
} Ir;

VM_INLINE bool ir_is_constant(const Ir *ir, Ref ref) {
    return ir->code[ref].op == IR_CONSTANT;
}

VM_INLINE bool ir_is(const Ir *ir, Ref ref, int64_t constant) {
    return ir_is_constant(ir, ref) && ir->code[ref].k == constant;
}

/* Whether `ref`, as an instruction after LOOP sees it, changes from one iteration to the next. */
VM_INLINE bool ir_varies(const Ir *ir, Ref ref) {
    return ref < ir->loop && ir->code[ref].next != ref;
}

VM_INLINE bool ir_in_loop(const Ir *ir, Ref position) {
    return ir->loop != 0 && position > ir->loop;
}

/* Whether a word of the window is, at `position`, as it was on entry. */
VM_INLINE bool ir_is_intact(const Ir *ir, int64_t word, Ref position) {
    return ir->overwritten_at == 0 || position <= ir->overwritten_at || word < ir->overwritten;
}

/* Whether the value is still in the window, so that no register need keep it for an exit. */
VM_INLINE bool ir_is_in_window(const Ir *ir, Ref ref, Ref position) {
    return ir->code[ref].op == IR_WINDOW && ir_is_intact(ir, ir->code[ref].k, position) &&
           !(ir_in_loop(ir, position) && ir_varies(ir, ref));
}

/* Whether the object is made only by the exits that need it. */
VM_INLINE bool ir_is_sunk(const Ir *ir, Ref ref) {
    return ir->code[ref].op == IR_ALLOCATE && !(ir->code[ref].flags & IS_LIVE);
}

/* Whether an exit has to make the object itself. */
VM_INLINE bool ir_is_rebuilt(const Ir *ir, const Snapshot *snapshot, Ref ref) {
    return ir_is_sunk(ir, ref) ||
           (ir->code[ref].op == IR_ALLOCATE && snapshot->kind == EXIT_MEMORY);
}

/* Declares `name` as a `type` in the workspace. It starts dirty. */
#define WORKSPACE(ir, type, name)                                                                  \
    _Static_assert(sizeof(type) <= WORKSPACE_BYTES, "the workspace holds it");                     \
    __typeof__(type) *const name = (ir)->workspace

extern const uint8_t ir_traits[IR_OP_COUNT];

/* ir.c. Each returns the value, which may be that of an earlier instruction. */
void ir_reset(Ir *ir);
Ref ir_append(Ir *ir, Instruction instruction); /* as it is */
Ref ir_emit(Ir *ir, Instruction instruction);   /* after folding and looking for its like */
Ref ir_constant(Ir *ir, IrType type, int64_t bits);
Ref ir_binary(Ir *ir, IrOp op, Ref left, Ref right);
Ref ir_unary(Ir *ir, IrOp op, IrType type, Ref operand);
Ref ir_as(Ir *ir, IrType type, Ref value); /* the same bits */
/* Whether the guard is sure to pass. It may be put in a simpler form. */
bool ir_proves(Ir *ir, Instruction *guard);

/* An index as a variable, which may be none, and a constant. */
typedef struct Sum {
    Ref variable;
    uint64_t constant;
} Sum;

/* memory.c */
Sum ir_sum(const Ir *ir, Ref index);
Ref ir_load(Ir *ir, Instruction load);
void ir_store(Ir *ir, Instruction store);
bool ir_are_distinct(const Ir *ir, Ref left, Ref right);

/* loop.c: adds the second copy, given the snapshot at the end of the first. Returns false, and
 * adds nothing, if a tag does not come round to what the first assumed. */
bool ir_close_loop(Ir *ir, uint16_t end);

/* liveness.c: sets IS_LIVE and IS_CARRIED. Objects that only exits need stay dead. */
void ir_mark_live(Ir *ir);
/* Calls `visit` for each value, but constants, that an exit reads from a register or a spill. */
typedef void RefVisitor(void *context, Ref ref);
void ir_visit_exit(const Ir *ir, const Snapshot *snapshot, RefVisitor *visit, void *context);

/* registers.c: sets `at` and IS_FUSED. `ends` receives where each value is last needed, before LOOP
 * and after it. */
void ir_allocate_registers(Ir *ir, Ref (*ends)[2]);

#endif
