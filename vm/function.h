/* Lua functions: prototypes, closures, and the cells that hold captured variables. */
#ifndef VM_FUNCTION_H
#define VM_FUNCTION_H

#include "vm/bytecode.h"
#include "vm/heap.h"
#include "vm/jit/jit.h"

/* One for each word of code. */
typedef struct Position {
    int32_t line;
    uint32_t live; /* registers; for a call, those below the callee */
} Position;

typedef struct LocalInfo {
    const String *name;
    uint32_t start; /* in scope at the words of code from `start` to `end` - 1 */
    uint32_t end;
} LocalInfo;

typedef struct UpvalueInfo {
    const String *name;
    uint16_t source; /* a register of the enclosing function, or one of its upvalues */
    bool in_register;
    bool assigned; /* some statement assigns to it; otherwise only the debug library can */
} UpvalueInfo;

/* A <const> variable of an enclosing function, whose value took the place of its name. */
typedef struct ConstantInfo {
    const String *name;
    Value value;
} ConstantInfo;

/* Where a function is in its chunk: from its parameters to its `end`, or the whole of a main one.
 */
typedef struct Extent {
    uint32_t start;
    uint32_t end;
    int line; /* at the start */
    bool has_self;
} Extent;

/* What an instruction's operand was in the source, for error messages. */
typedef struct Origin {
    uint32_t position;
    uint16_t operand; /* a register, as instructions write it */
    uint16_t kind;    /* an OriginKind */
    const String *name;
} Origin;

typedef enum OriginKind {
    ORIGIN_LOCAL,
    ORIGIN_UPVALUE,
    ORIGIN_GLOBAL,
    ORIGIN_FIELD,
    ORIGIN_METHOD,
    ORIGIN_CONSTANT,
    ORIGIN_ITERATOR,
} OriginKind;

/* Never moves, and owns its arrays, which are outside the heap. */
struct Proto {
    String **strings; /* keeps alive every string that the code and the arrays name */
    String *source;   /* the chunk's name */
    Proto *children;  /* the first function that it makes, */
    Proto *sibling;   /* and the next that its parent does */
    String *text;     /* the chunk itself, for string.dump */
    Code *code;
    neap_function *function; /* whose context is this prototype */
    uint32_t frame_words;    /* for its closure, its registers, and NATIVE_ROOM for what it calls */
    uint32_t exact_count;    /* fewer arguments need adjusting: `parameter_count`, or UINT32_MAX */
    Profile profile;
    uint32_t parameter_count;
    uint32_t upvalue_count;
    uint32_t code_length;
    uint32_t local_count;
    uint32_t origin_count;
    uint32_t constant_count;
    Extent extent;
    int first_line; /* zero for a main chunk */
    int last_line;
    bool is_vararg;
    bool is_stripped; /* it shows no names, and its lines are -1 */
    Position *positions;
    LocalInfo *locals; /* in order of declaration; those in scope fill the registers from 0 */
    UpvalueInfo *upvalues;
    Origin *origins;
    ConstantInfo *constants;
};

/* One that puts a parameter in a cell belongs to no line. */
VM_INLINE bool instruction_is_preamble(const Proto *proto, const Code *pc) {
    return pc->op == OP_NEW_CELL && pc->a < proto->parameter_count * REGISTER_SIZE;
}

struct Cell {
    Value value; /* written with heap_store */
};

struct Closure {
    Proto *proto;
    Cell *cells[]; /* written with HEAP_STORE_POINTER */
};

VM_INLINE Cell *cell_new(Vm *vm, Value value) {
    Cell *cell = heap_allocate(vm, LAYOUT_CELL, 0, sizeof(Cell));
    value_store(&cell->value, value);
    return cell;
}

/* The caller fills in the cells. */
VM_INLINE Closure *closure_allocate(Vm *vm, Proto *proto) {
    uint32_t count = proto->upvalue_count;
    Closure *closure =
        heap_allocate(vm, LAYOUT_CLOSURE, count, sizeof(Closure) + count * sizeof(Cell *));
    closure->proto = proto;
    return closure;
}

/* For the layout table. */
void proto_drop(neap_object *object);
size_t proto_owned_bytes(const neap_object *object);

#endif
