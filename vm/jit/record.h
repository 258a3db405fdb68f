/* The recorder. It sees each instruction just before the interpreter runs it, and emits what the
 * instruction does for the values that it finds, with a guard for each thing that it assumes.
 *
 * A guard resumes at the instruction being recorded. So each instruction emits all its guards
 * before it sets a slot or stores to an object that already existed.
 */
#ifndef VM_JIT_RECORD_H
#define VM_JIT_RECORD_H

#include "vm/instructions.h"
#include "vm/jit/helpers.h"
#include "vm/jit/trace.h"

#include <setjmp.h>

/* A Lua value, and what it happens to be in this run. */
typedef struct Operand {
    Ref tag;
    Ref bits;
    Value seen;
} Operand;

/* How control has reached the instruction. */
typedef enum Arrival {
    BY_STEP,
    BY_JOIN, /* a jump or a return, after which paths are likely to meet */
    BY_BACK_EDGE,
    BY_CALL,
    BY_TAIL_CALL,
} Arrival;

enum {
    MAX_INTRINSICS = 64,
    MAX_TWINS = 32,
};

/* The floats of a division with a remainder, all of them exact. */
typedef struct Division {
    Ref dividend;
    Ref divisor;
    Ref quotient;
    Ref product;
    Ref rest;
} Division;

struct Recorder {
    Jit *jit;
    Vm *vm;
    Ir *ir; /* the draft's */
    Trace draft;
    Code *pc;
    Code *next_pc;
    const Code *loop_end; /* of the loop that a root is expected to go round, or null */
    const Coroutine *coroutine;
    const Value *window;
    uint32_t head_depth;
    uint32_t steps;
    uint32_t assured; /* slots that the stack is known to hold */
    uint32_t tail_calls;
    uint16_t frame;
    uint16_t top; /* as in a snapshot */
    uint16_t
        in_window; /* without that, the slot from which open values lie in the window, or zero */
    uint16_t snapshot; /* of this instruction, once a guard has needed it */
    uint16_t replay;   /* of the trace's head, while nothing lasting has been done */
    uint16_t variant;  /* how many traces have tried this instruction and failed */
    bool polymorphic;  /* so many have, at some time, that it should assume little */
    bool insists;      /* earlier attempts have failed, so anything that works will do */
    bool may_loop;     /* it starts with nothing but the window */
    bool finished;
    bool calls_native; /* the instruction does, which is recorded once it has returned */
    Arrival arrival;
    Abort reason;
    jmp_buf stopped;
    Slot slots[MAX_WINDOW];          /* zero while untouched */
    uint8_t window_tags[MAX_WINDOW]; /* one more than the tag in the window, where it is known */
    struct {
        const void *seen; /* only compared: after a collection it may mislead, and cost an exit */
        Ref ref;
    } twins[MAX_TWINS];
    uint32_t twin_count;
    Division division; /* the last */
    struct {           /* of the numeric loop that it starts at the head of, if that is long */
        Ref ref;
        int64_t last;
    } index;
    const Code
        *unrolled[MAX_CHAIN + 1]; /* by depth: the head of a short loop that is being followed */
    NativeFunction *intrinsics[MAX_INTRINSICS];
    String *type_names[TYPE_COUNT + 2]; /* roots; then "integer" and "float" */
};

VM_INLINE const InlineFrame *current_frame(const Recorder *recorder) {
    return &recorder->ir->frames[recorder->frame];
}

/* The slot of a register, as instructions write it. */
VM_INLINE uint32_t slot_of(const Recorder *recorder, uint32_t operand) {
    return current_frame(recorder)->base + operand / REGISTER_SIZE;
}

/* record.c. Ends the trace before the instruction, which is left to the driver. */
_Noreturn void record_stop(Recorder *recorder, Abort reason);
/* The trace will refer to the function's code. */
void record_watch(Recorder *recorder, Proto *proto);
/* Gives the recording up. */
_Noreturn void record_abort(Recorder *recorder, Abort reason);
void record_jump(Recorder *recorder, Code *target, Arrival arrival);
/* Takes the instruction's jump, or not. */
void record_branch(Recorder *recorder, bool jumps);

/* operands.c */
Ref integer(Recorder *recorder, int64_t value);
Ref address(Recorder *recorder, const void *pointer);
Ref binary(Recorder *recorder, IrOp op, Ref left, Ref right);
Ref plus(Recorder *recorder, Ref value, int64_t constant);
Operand constant_operand(Recorder *recorder, Value value); /* any string in it never moves */
Operand operand_of_tag(Recorder *recorder, Ref bits, Value seen);
/* Guards on the tag, which becomes a constant. A float's payload then has the float type. */
Operand typed(Recorder *recorder, Operand operand);
Operand read_slot(Recorder *recorder, uint32_t slot);
Operand peek_slot(Recorder *recorder, uint32_t slot); /* for a use that makes no alias */
/* Of a slot whose tag the code generator guarantees. */
Operand read_assured(Recorder *recorder, uint32_t slot);
void write_slot(Recorder *recorder, uint32_t slot, Operand value);

/* Guards that `condition` is as `holds` says, and returns that. */
bool guard_as(Recorder *recorder, bool holds, Condition condition, Ref left, Ref right);
void guard(Recorder *recorder, Condition condition, Ref left, Ref right);
/* The same for what a loop checks on entry, or a pin's bounds, which replays the iteration where it
 * can. */
void guard_pin(Recorder *recorder, Condition condition, Ref left, Ref right);
bool guard_truth(Recorder *recorder, Operand operand);
bool guard_nil(Recorder *recorder, Operand operand);
/* Guards that a closure or a metatable is one that the trace has met before, if it is, so that what
 * is known of that applies. Returns the one to use. */
Ref guard_twin(Recorder *recorder, Ref object, const void *seen);
/* Guards that a native is of the NativeSpec that it is in this run. */
void guard_native(Recorder *recorder, Operand native);
void note_pin(Recorder *recorder, neap_pin_elem elem);

/* Memory at base + index * width + offset. */
typedef struct Access {
    Ref base;
    Ref index;
    int32_t offset;
    Width width;
    Place place;
} Access;

#define WIDTH_OF(bytes)                                                                            \
    ((bytes) == 1 ? WIDTH_U8 : (bytes) == 2 ? WIDTH_U16 : (bytes) == 4 ? WIDTH_U32 : WIDTH_WORD)
/* NOLINTBEGIN(bugprone-sizeof-expression): many members are pointers */
#define MEMBER(object, type, member, area)                                                         \
    ((Access){object, 0, offsetof(type, member),                                                   \
              WIDTH_OF(sizeof(__typeof__(((type *)0)->member))), place_of(area, 0)})
/* NOLINTEND(bugprone-sizeof-expression) */

void guard_callee_has(Recorder *recorder, Access member, const void *expected);
Ref load(Recorder *recorder, Access access);
Ref load_as(Recorder *recorder, IrType type, Access access);
void store(Recorder *recorder, Access access, Ref value);
void store_pointer(Recorder *recorder, Access access, Ref object);
/* Typed, unless the instruction has seen too many types. */
Operand load_value(Recorder *recorder, Access access, Value seen);
Operand load_untyped(Recorder *recorder, Access access, Value seen);
void store_value(Recorder *recorder, Access access, Operand value);
Access staged(Recorder *recorder, uint32_t index);
Ref object_length(Recorder *recorder, Ref object); /* from its header */
Ref allocate(Recorder *recorder, Layout layout, uint32_t len, size_t bytes);
Ref call_with(Recorder *recorder, Helper helper, const Ref operands[MAX_OPERANDS]);
#define CALL(recorder, name, ...)                                                                  \
    call_with(recorder, HELPER_##name, (Ref[MAX_OPERANDS]){__VA_ARGS__})

/* snapshots.c */
uint16_t snapshot_take(Recorder *recorder, ExitKind kind);
uint16_t snapshot_for_guard(Recorder *recorder);
/* Starts from the state at a parent's exit. */
void snapshot_inherit(Recorder *recorder, const Ir *parent, const Snapshot *snapshot);
/* Makes sure that the window can be `slots` long. */
void need_room(Recorder *recorder, uint32_t slots);
/* The same for the frames of the inlined calls. Returns its exit. */
uint16_t need_frames(Recorder *recorder);
Ref window_address(Recorder *recorder);
Ref mutator_address(Recorder *recorder);
Access window_slot(Recorder *recorder, uint32_t slot);
void write_window(Recorder *recorder, uint32_t slot, Slot value);
void write_top(Recorder *recorder, uint32_t slot);
/* Makes the interpreter's state real, for an instruction that ends the trace. */
void write_back(Recorder *recorder);

/* record_numbers.c */
void record_arithmetic(Recorder *recorder);
void record_comparison(Recorder *recorder);
Ref to_float(Recorder *recorder, Operand number);
/* Guards that a float is whole. Stops at anything that is not a whole number. */
Operand to_integer(Recorder *recorder, Operand number);
bool guard_raw_equal(Recorder *recorder, Operand left, Operand right);

/* record_loops.c */
void record_loop(Recorder *recorder);
void record_loop_head(Recorder *recorder);
/* Guards that an offset is below a count, which is `seen` in this run. */
void guard_bounds(Recorder *recorder, Ref offset, Ref count, uint32_t seen);

/* record_closing.c */
void record_closing(Recorder *recorder);

/* record_texts.c */
void survey_accumulators(Proto *proto);
void record_join(Recorder *recorder);
bool guard_texts_equal(Recorder *recorder, Operand left, Operand right);
Ref text_length(Recorder *recorder, Ref text);
Ref text_byte(Recorder *recorder, Ref text, Ref offset);

/* record_tables.c. Tables and keys are typed. */
Operand raw_get(Recorder *recorder, Operand table, Operand key);
void raw_set(Recorder *recorder, Operand table, Operand key, Operand value, NameOrigin origin);
Operand raw_length(Recorder *recorder, Operand table);
/* The element at an offset that is below the count in this run. */
Operand element_at(Recorder *recorder, Operand table, Ref offset, size_t seen);
void record_new_table(Recorder *recorder);
void record_set_list(Recorder *recorder);

/* record_events.c. These two give nil if there is none. */
Operand metatable_of(Recorder *recorder, Operand object);
Operand metamethod(Recorder *recorder, Operand object, Event event);
void record_get(Recorder *recorder);
void record_set(Recorder *recorder);
void record_length(Recorder *recorder);
/* The first operand's metamethod, or else the second's; and entering that. */
Operand binary_metamethod(Recorder *recorder, Event event, Operand left, Operand right);
void record_binary_event(Recorder *recorder, Event event, Operand left, Operand right);

/* record_calls.c */
void record_call(Recorder *recorder);
void record_return(Recorder *recorder);
void record_vararg(Recorder *recorder);
void record_variable(Recorder *recorder); /* cells, upvalues and closures */
/* The name of the variable that register `index` is at an instruction, or null. */
const String *variable_name(const Proto *proto, const Code *pc, uint32_t index);
Operand read_upvalue(Recorder *recorder, uint32_t index);
/* values[0] is the metamethod, and `count` arguments follow it. */
void enter_metamethod(Recorder *recorder, Operand *values, uint32_t count);

/* record_library.c: replaces the arguments by the results, and returns their number. */
uint32_t record_native(Recorder *recorder, Operand native, Operand *values, uint32_t count);

/* record_natives.c: the two halves of a call of any other native, before it runs and after. */
void record_native_call(Recorder *recorder);
void record_native_return(Recorder *recorder);

#endif
