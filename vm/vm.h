/* A Lua state, and the convention that native functions follow.
 *
 *     static int math_abs(Vm *vm, Value *args, int count) {
 *         ...
 *         return vm_return(args, value_float(result));
 *     }
 *
 * A native finds its arguments in args[0] to args[count - 1], and itself in args[-1]. Slots past
 * `count` are stale, not nil. It leaves its results in args[0] onwards and returns their number.
 * On entry vm->top is args + count, and NATIVE_ROOM slots above that are free to write.
 *
 * What may move. Allocating, and storing to tables, never collects: C variables may hold references
 * across both. Only functions marked "May collect" run Lua code or the collector. Across those,
 * every object and the stack itself may move, and only the values from args[-1] up to vm->top
 * survive, all of which must be valid. Afterwards, call vm_arguments and read them again. Interned
 * strings and userdata never move, but must still be kept alive.
 *
 * Errors leave by longjmp, and any function that allocates may raise one.
 */
#ifndef VM_VM_H
#define VM_VM_H

#include "vm/include/lua.h"
#include "vm/value.h"

#include <neap/neap.h>

typedef enum Status {
    STATUS_OK,
    STATUS_ERROR,
    STATUS_SYNTAX,
    STATUS_MEMORY,
    STATUS_HANDLER,  /* an error while handling an error */
    STATUS_FILE,     /* one that was to be loaded cannot be read */
    STATUS_RETRY,    /* within the core: collect, and run the operation again */
    STATUS_YIELD,    /* likewise: a yield is leaving the C functions that it was made under */
    STATUS_CONTINUE, /* likewise: a C function is being left, to go on in its continuation */
} Status;

/* X(name, text). Those up to BNOT are in the order of Operator. */
#define EVENTS(X)                                                                                  \
    X(ADD, "__add")                                                                                \
    X(SUB, "__sub")                                                                                \
    X(MUL, "__mul")                                                                                \
    X(MOD, "__mod")                                                                                \
    X(POW, "__pow")                                                                                \
    X(DIV, "__div")                                                                                \
    X(IDIV, "__idiv")                                                                              \
    X(BAND, "__band")                                                                              \
    X(BOR, "__bor")                                                                                \
    X(BXOR, "__bxor")                                                                              \
    X(SHL, "__shl")                                                                                \
    X(SHR, "__shr")                                                                                \
    X(NEGATE, "__unm")                                                                             \
    X(BNOT, "__bnot")                                                                              \
    X(INDEX, "__index")                                                                            \
    X(NEWINDEX, "__newindex")                                                                      \
    X(LEN, "__len")                                                                                \
    X(EQ, "__eq")                                                                                  \
    X(LT, "__lt")                                                                                  \
    X(LE, "__le")                                                                                  \
    X(CONCAT, "__concat")                                                                          \
    X(CALL, "__call")                                                                              \
    X(CLOSE, "__close")                                                                            \
    X(GC, "__gc")                                                                                  \
    X(MODE, "__mode")                                                                              \
    X(NAME, "__name")                                                                              \
    X(METATABLE, "__metatable")                                                                    \
    X(PAIRS, "__pairs")                                                                            \
    X(TOSTRING, "__tostring")

typedef enum Event {
#define X(name, text) EVENT_##name,
    EVENTS(X)
#undef X
    EVENT_COUNT
} Event;

typedef enum Layout {
    LAYOUT_STRING,
    LAYOUT_TABLE,
    LAYOUT_VALUES,
    LAYOUT_SCALARS8, /* arrays of scalars of 1, 4 and 8 bytes */
    LAYOUT_SCALARS32,
    LAYOUT_SCALARS64,
    LAYOUT_HASH,
    LAYOUT_CELL,
    LAYOUT_CLOSURE,
    LAYOUT_NATIVE,
    LAYOUT_USERDATA,
    LAYOUT_PROTO,
    LAYOUT_COROUTINE,
    LAYOUT_CLOSING,
    LAYOUT_CONTINUATION,
    LAYOUT_INTERNED,
    LAYOUT_COUNT
} Layout;

/* Values that a state keeps alive. Read vm->roots freely, and write it with heap_store. */
typedef enum Root {
    ROOT_GLOBALS,
    ROOT_REGISTRY, /* a table, the library's to use */
    ROOT_MAIN_COROUTINE,
    ROOT_MEMORY_MESSAGE,
    ROOT_C_FUNCTIONS, /* a table of those that have no upvalues, by their addresses */
    ROOT_PCALL,       /* natives of the core, for the library to publish */
    ROOT_XPCALL,
    ROOT_NEXT,
    ROOT_IPAIRS_STEP, /* the iterator that `ipairs` returns; loops over it and `next` run inline */
    ROOT_METATABLES,  /* one for each Type, or nil */
    ROOT_COUNT = ROOT_METATABLES + TYPE_COUNT
} Root;

enum {
    NATIVE_ROOM = LUA_MINSTACK + 8, /* a C function leaves the rest to the API */
    ALL_RESULTS = -1,
    MAX_STACK_SLOTS = 1000000,
    CACHED_NAMES = 128,
    MAX_C_DEPTH = 200, /* of calls back into Lua, and of coroutines within coroutines */
};

typedef struct Catch Catch;
typedef struct Interned Interned;
typedef struct Jit Jit;
typedef struct Shapes Shapes;

struct Vm {
    neap_mutator *mutator;
    Value *top;
    Value *frameless; /* the running native's `args`, until something needs it to have a frame */
    uint32_t
        traced_call; /* not zero if a trace or a recording has called it; see jit_materialise */
    Coroutine *coroutine;
    Coroutine *home; /* the one that is running, while C code is using the stack of another */
    /* Why each instruction has to be looked at. A signal handler may set either. */
    volatile union {
        uint16_t any;
        struct {
            uint8_t mask; /* of the hook of `coroutine`, unless that is suspended */
            bool interrupted;
        };
    } hooks;
    const Shape *empty_shape;
    uint64_t headers[LAYOUT_COUNT];
    const neap_layout *layouts[LAYOUT_COUNT];
    Value roots[ROOT_COUNT];
    String *events[EVENT_COUNT];
    String *characters[256]; /* the strings of one byte */
    String *empty_string;
    String *names[CACHED_NAMES]; /* that C code has spelt lately, by the address of its text */
    String *texts[CACHED_NAMES]; /* likewise, those that it has pushed, which are not interned */
    String **shared;             /* see string_shared; or null */
    Interned *interned;
    Shapes *shapes;
    Jit *jit; /* or null */
    neap_heap *heap;
    neap_function *native_function;
    Coroutine *resumed; /* that a native has asked to resume */
    neap_fiber *spare_fiber;
    Catch *catcher;
    Value error; /* in flight */
    Status status;
    uint32_t c_depth;
    uint32_t nesting;  /* see frame.h */
    int pending_count; /* of arguments or values that a native's return asks to have passed on */
    struct {
        char *bytes;
        size_t length;
        size_t capacity;
    } scratch;                   /* see buffer.h */
    size_t wanted_bytes;         /* by the allocation that raised STATUS_RETRY */
    neap_slots held;             /* roots, during the collection between two attempts */
    uint64_t modes_collections;  /* the full collection after which `modes_changed` is acted on */
    uint32_t overflow_word;      /* where the stack overflowed, while that is being handled */
    bool modes_changed;          /* a table that was already a metatable has had its __mode set */
    bool collates_by_locale;     /* os.setlocale has left the C locale */
    bool finalizing;             /* a __gc metamethod is running */
    bool closing;                /* vm_destroy is running */
    const union Code *hooked_pc; /* the instruction that a line hook saw last, or null */
    /* These are the host's to set. */
    lua_CFunction panic;
    lua_WarnFunction warn;
    void *warn_data;
    void *host;
    void *library;
};

typedef int NativeFunction(Vm *vm, Value *args, int count);

/* What a native does, if compiled code can do that without calling it. */
typedef enum NativeRole {
    ROLE_NONE,
    ROLE_RESUME, /* of its first argument */
    ROLE_WRAP,   /* a resume of its upvalue */
    ROLE_YIELD,
    ROLE_COERCE, /* the Operator in its upvalue, on numerals */
} NativeRole;

/* Must outlive the state, so it is usually static. */
typedef struct NativeSpec {
    const char *name;
    NativeFunction *function;
    NativeFunction *continuation; /* for vm_call_then */
    /* It changes nothing, not even its arguments, before its last allocation or
     * vm_forbid_restart. When memory is refused it is then run again after a collection, where any
     * other native would fail. */
    bool restartable;
    NativeRole role;
} NativeSpec;

struct Native {
    NativeFunction *function;
    const NativeSpec *spec;
    lua_CFunction foreign; /* what `function` calls, if it was made through the C API */
    Value upvalues[];      /* written with heap_store */
};

/* Never moves. */
struct Userdata {
    Table *metatable;
    Value *values; /* its user values, or null while none has been set */
    uint64_t size : 48;
    uint64_t value_count : 16;
    uint64_t data[];
};

/* Returns null, with the cause in `error`. `options` is in the syntax of NEAP_OPTIONS, or null.
 * The host may then use the stack as a native with no arguments would, but an error ends the
 * process, so it should do its work in a native under vm_pcall. */
Vm *vm_create(const char *options, neap_hooks hooks, neap_error *error);

/* Closes the main coroutine's pending variables and runs every finalizer. `os.exit` may call it
 * from any depth, provided it never returns to Lua. */
void vm_destroy(Vm *vm);

/* Its upvalues start as nil, and may be filled in with value_store straight away. */
Native *native_new(Vm *vm, const NativeSpec *spec, uint32_t upvalue_count);
/* One with no upvalues that is to last, which never moves, so that traces can name it. */
Native *native_new_stable(Vm *vm, const NativeSpec *spec);

/* Its data is zeroed. A metatable with __gc is given through vm_set_metatable. */
Userdata *userdata_new(Vm *vm, size_t bytes, uint16_t value_count);
/* These take a number from 1, and return false if there is no such user value. */
bool userdata_get(const Userdata *userdata, int64_t number, Value *value);
bool userdata_set(Vm *vm, Userdata *userdata, int64_t number, Value value);

VM_INLINE void vm_warn(const Vm *vm, const char *text, bool continues) {
    if (vm->warn) {
        vm->warn(vm->warn_data, text, continues);
    }
}

VM_INLINE int vm_return(Value *args, Value result) {
    value_store(args, result);
    return 1;
}

VM_INLINE void vm_push(Vm *vm, Value value) {
    value_store(vm->top++, value);
}

VM_INLINE Value vm_pop(Vm *vm) {
    return value_load(--vm->top);
}

/* The running native's `args`, wherever the stack now is. */
VM_INLINE Value *vm_arguments(const Vm *vm) {
    return vm->frameless ? vm->frameless : (Value *)neap_frame_locals(vm->mutator) + 1;
}

/* Moves the top `count` values to args[0], and returns `count`. */
int vm_return_top(Vm *vm, int count);

/* Lets a collection that is due take place, and runs finalizers. May collect. */
void vm_poll(Vm *vm);

/* Makes room for `slots` values above vm->top, or returns false if that would pass MAX_STACK_SLOTS.
 * Moves no object, but may move the stack. */
bool vm_reserve(Vm *vm, size_t slots);

/* Calls the value that lies below the top `count` values, and replaces them all with `wanted`
 * results, or ALL_RESULTS. Returns how many there are. The callee cannot yield. May collect. */
int vm_call(Vm *vm, int count, int wanted);

/* The same, but an error leaves its value in place of the results and returns false. `handler` is
 * a message handler, or nil. It needs two free slots above vm->top. May collect. */
bool vm_pcall(Vm *vm, int count, int wanted, Value handler);

/* `return vm_call_then(vm, count)` makes the same call once the native has returned, so the callee
 * may yield. The native's continuation then runs, with the stack as it was and all the results in
 * the callee's place, counted among its arguments. May collect. */
int vm_call_then(Vm *vm, int count);

/* For a restartable native that is about to do what must not be done twice. */
void vm_forbid_restart(Vm *vm);

/* Loads `text` from `start`, which must be past any BOM or #! line, as a function whose first
 * upvalue is the globals. `name` and `mode` are as for `load`. On failure `result` is the message
 * instead. May collect. */
Status vm_load(Vm *vm, const String *text, size_t start, const String *name, const char *mode,
               Value *result);
/* The binary chunk of a function. */
String *vm_dump(Vm *vm, const Proto *proto, bool strips);

/* Raises `error` as it is. */
_Noreturn void vm_throw(Vm *vm, Value error);
_Noreturn void vm_throw_status(Vm *vm, Status status, Value error);

/* Raises a message that starts with the place from which the running native was called. */
_Noreturn void vm_error(Vm *vm, const char *format, ...) VM_PRINTF(2, 3);
/* For what no collection could make room for. */
_Noreturn void vm_out_of_memory(Vm *vm);
/* After malloc has failed. Dead objects may hold memory, so it is treated as an allocation is. */
_Noreturn void vm_malloc_failed(Vm *vm);

/* Collects now, and then runs the finalizers that are due. May collect. */
void vm_collect(Vm *vm, neap_collection collection);
/* The same for a slice of a full collection. Returns whether that ended. May collect. */
bool vm_collect_step(Vm *vm, uint64_t nanoseconds);

/* Makes sure that `bytes` can be allocated, for a native that is not restartable and is about to
 * make something large. May collect. */
void vm_make_room(Vm *vm, size_t bytes);

#endif
