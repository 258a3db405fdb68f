/* Compiled code: published offsets, stack maps, array pins and frame materialisation.
 *
 * The four are independent, so a compiler takes what it needs. docs/compiled-code.md has the
 * instruction sequences for allocation, the barrier, the poll and frames. */
#ifndef NEAP_NATIVE_H
#define NEAP_NATIVE_H

#include <neap/buffer.h>
#include <neap/roots.h>

NEAP_BEGIN_DECLS

/* Array pins: the arrays that a native region works on, checked once and then used in place. */

typedef enum neap_pin_elem {
    NEAP_PIN_INT,        /* 8 bytes */
    NEAP_PIN_INT_I32,    /* 4 bytes: loads sign-extend, and a store must be known to fit */
    NEAP_PIN_FLOAT,      /* 8 bytes */
    NEAP_PIN_BOOL,       /* 1 byte */
    NEAP_PIN_MAP,        /* `vec_slot` receives the storage, for the client's helpers */
    NEAP_PIN_TEXT_BYTES, /* read-only text, which entry declines unless it is ASCII */
    NEAP_PIN_TEXT_MUT,   /* `vec_slot` receives the register's address, for neap_pins_append */
} neap_pin_elem;

enum {
    NEAP_MAX_PINS = 16
};

/* One name for an array. Map and TextMut use `vec_slot`, and the others the two after it. */
typedef struct neap_array_pin {
    neap_pin_elem elem;
    uint32_t reg; /* the word of the registers that holds the array */
    uint32_t vec_slot;
    uint32_t ptr_slot;
    uint32_t len_slot;
} neap_array_pin;

typedef struct neap_pin_view {
    void *data; /* the first element, or a map's storage */
    size_t length;
} neap_pin_view;

/* Describes `array` as one of `elem`, or returns false if it is not. It only reads. */
typedef bool neap_pin_viewer(const neap_mutator *mutator, neap_object *array, neap_pin_elem elem,
                             neap_pin_view *view);

/* The viewer for the library's own shapes, as objects or as buffers: Elements of an Int or a Float,
 * Packed32, Packed8, Entries or Members, and Str. */
NEAP_API bool neap_pin_view_layout(const neap_mutator *mutator, neap_object *array,
                                   neap_pin_elem elem, neap_pin_view *view);

/* What a compiler records of a region. It must outlive each run. */
typedef struct neap_pin_plan {
    const neap_array_pin *pins;
    uint32_t count;
    neap_repr repr;        /* of the registers */
    bool any_text;         /* the region counts bytes and not characters, so any text will do */
    neap_pin_viewer *view; /* by default neap_pin_view_layout */
    /* Makes a text, or fails as an allocation does. By default, one of the accumulator's layout. */
    neap_object *(*make_text)(neap_mutator *mutator, const char *bytes, size_t length);
} neap_pin_plan;

/* The next three are single pins, of which a run is made. They also serve a compiler whose regions
 * hold no references across a collection, and so have no need of a run. */

/* Whether the plan admits `array` as one of `elem`, and if so where it lies. It only reads. */
NEAP_API bool neap_pins_check(const neap_mutator *mutator, const neap_pin_plan *plan,
                              neap_object *array, neap_pin_elem elem, neap_pin_view *view);

/* An accumulator: a text that is appended to in place, for as long as nothing else can see it. */
typedef struct neap_text_pin {
    neap_object *text; /* stable, or null; the client reports it from a root scope or a callback */
    bool is_claimed; /* nothing else has seen `text`. The client clears this when something does */
} neap_text_pin;

/* Out of line for neap_pins_extend. */
NEAP_API char *neap_pins_extend_slow(neap_mutator *mutator, neap_text_pin *pin,
                                     const neap_layout *layout, neap_pin_view bytes, size_t more);

/* Makes `pin->text` a claimed text that starts with `bytes`, and returns where `more` can be
 * written after them, with one to spare. That takes no copy if `bytes` are its own and it has the
 * room. Otherwise it is a new zeroed object of `layout`, whose tail is of bytes. Fails with null,
 * and may collect, as an allocation does, and then changes nothing. */
NEAP_INLINE char *neap_pins_extend(neap_mutator *mutator, neap_text_pin *pin,
                                   const neap_layout *layout, neap_pin_view bytes, size_t more) {
    const size_t head = layout->spec.word_count * sizeof(neap_word);
    if (NEAP_LIKELY(pin->is_claimed && (uintptr_t)bytes.data == (uintptr_t)pin->text + head &&
                    more < neap_object_len(pin->text) - bytes.length)) {
        return (char *)bytes.data + bytes.length;
    }
    return neap_pins_extend_slow(mutator, pin, layout, bytes, more);
}

struct neap_pinned {
    neap_object *array; /* of a TextMut, its snapshot */
    neap_text_pin accumulator;
    neap_word entry[2];
    uint32_t length;
};

/* One run of a region. It is a root scope, and closes before the frame that opened it returns. */
typedef struct neap_pins {
    neap_scope scope;
    uint32_t distinct;                 /* how many different arrays and accumulators are pinned */
    uint8_t first_name[NEAP_MAX_PINS]; /* for each pin, the first of the same array or register */
    /* The rest is the library's. */
    const neap_pin_plan *plan;
    neap_word *slots;
    neap_word *registers;
    size_t stack_index;
    struct neap_pinned pinned[NEAP_MAX_PINS];
    void *addresses[2 * NEAP_MAX_PINS];
} neap_pins;

/* Checks each pin's kind and fills in `slots`, which must not move and are not roots. `registers`
 * are roots of the client's, and are followed if they lie on the value stack. Returns false, with
 * nothing opened, on a mismatch or for more than NEAP_MAX_PINS. Never collects. */
NEAP_API bool neap_pins_open(neap_mutator *mutator, neap_pins *pins, const neap_pin_plan *plan,
                             neap_word *registers, neap_word *slots);

/* Fills the slots in again, after a boundary, a collection or a growth. Returns false if an array
 * has changed its kind; its slots are then zero, so that every bounds check fails. */
NEAP_API bool neap_pins_refresh(neap_pins *pins);

/* Appends to TextMut pin number `pin`, in amortised constant time for each byte. The first append
 * copies the register's text to where no alias can see it, and the register is out of date until
 * neap_pins_publish. Fails, and may collect, as an allocation does, and then changes nothing.
 * Returns NEAP_BAD_ARGUMENT for another kind of pin, or if the register holds no text. */
NEAP_API neap_status neap_pins_append(neap_pins *pins, uint32_t pin, const char *bytes,
                                      size_t length);

/* Gives each accumulator's register a new text with what was appended. It comes before the region
 * reads or writes such a register, and before it resumes precisely. Registers that are not on the
 * value stack are written with no barrier. Fails, and may collect, as an allocation does. */
NEAP_API neap_status neap_pins_publish(neap_pins *pins);

/* Restores each accumulator to its value on entry, for a replay from the head. */
NEAP_API void neap_pins_restore(neap_pins *pins);

/* Ends the run, and drops whatever was appended but not published. */
NEAP_INLINE void neap_pins_close(const neap_pins *pins) {
    neap_scope_close(&pins->scope);
}

/* Stack maps: where native frames hold references, for each call that may collect. */

typedef enum neap_native_walk {
    NEAP_WALK_FRAME_POINTER, /* every compiled frame links its frame pointer to its caller's */
    NEAP_WALK_UNWIND, /* libunwind can step through them: far slower, but it sees registers */
} neap_native_walk;

typedef enum neap_native_place {
    NEAP_PLACE_FRAME,    /* bytes from the frame pointer, in a walk by frame pointer */
    NEAP_PLACE_STACK,    /* bytes from the stack pointer before the call, in a walk by libunwind */
    NEAP_PLACE_REGISTER, /* a callee-saved register's DWARF number, in a walk by libunwind */
} neap_native_place;

/* `count` values of `repr`, at rising addresses. A register holds one word. */
typedef struct neap_native_slots {
    neap_native_place place;
    int32_t at;
    uint32_t count;
    neap_repr repr;
} neap_native_slots;

typedef struct neap_stack_map {
    const void *return_address;
    const neap_native_slots *slots; /* those that are live across the call */
    uint32_t count;
    /* This native frame entered the library frame that is innermost during the call, so a back-edge
     * need not look at its callers. Leaving it false costs time in deep recursion, never safety. */
    bool entered_frame;
} neap_stack_map;

typedef struct neap_stack_maps neap_stack_maps;

/* An empty table for one mutator's compiled code, to be freed before its heap. Returns null for
 * room, or with NEAP_BAD_ARGUMENT for a walk by libunwind on a shared heap or in a build
 * without it. Never collects. */
NEAP_API neap_stack_maps *neap_stack_maps_new(neap_mutator *mutator, neap_native_walk walk);
/* Accepts null. */
NEAP_API void neap_stack_maps_free(neap_stack_maps *maps);

/* Copies a map into the table. Returns NEAP_BAD_ARGUMENT, or fails for room. Never collects. */
NEAP_API neap_status neap_stack_maps_add(neap_stack_maps *maps, const neap_stack_map *map);
/* Forgets the maps of the calls that lie in a piece of code, which is about to be reused. */
NEAP_API void neap_stack_maps_remove(neap_stack_maps *maps, const void *code, size_t bytes);

/* One call from C into compiled code, and the native frames above it. It is a root scope. */
typedef struct neap_activation {
    neap_scope scope;
    /* While compiled code has called out, its frame pointer and the call's return address.
     * Otherwise `exit_address` is null. A walk by libunwind needs neither. */
    char *exit_frame;
    const void *exit_address;
    neap_pins *pins; /* if the client sets it, refreshed on each way back into the code */
    neap_stack_maps *maps;
    const char *base;
} neap_activation;

/* Comes just before the call, in the same C function. With null `maps`, no frames are walked. */
NEAP_API void neap_activation_open(neap_mutator *mutator, neap_activation *activation,
                                   neap_stack_maps *maps);

NEAP_INLINE void neap_activation_close(const neap_activation *activation) {
    neap_scope_close(&activation->scope);
}

/* Opens a helper that compiled code calls directly, if it may collect or grow a pinned array. */
#define NEAP_NATIVE_EXIT(activation)                                                               \
    ((activation)->exit_frame = *(char **)__builtin_frame_address(0),                              \
     (void)((activation)->exit_address = __builtin_return_address(0)))

/* Closes that helper. Returns what neap_pins_refresh does, or true if there are no pins. */
NEAP_INLINE bool neap_native_resume(neap_activation *activation) {
    activation->exit_address = NULL;
    return activation->pins == NULL || neap_pins_refresh(activation->pins);
}

/* Ready-made helpers, for the slow paths that may collect. Each call of one needs a stack map. */
NEAP_API void neap_native_poll(neap_activation *activation);
/* A back-edge, which also carries what the maps list. neap_frame_loop does not. */
NEAP_API void neap_native_loop(neap_activation *activation);
/* A return. The map lists the caller's references, and need not list the results. */
NEAP_API void neap_native_return(neap_activation *activation, neap_word *results, uint32_t count,
                                 neap_repr repr);
/* A zeroed object. At the heap's limit it collects, at any step, so null is final. */
NEAP_API neap_object *neap_native_alloc(neap_activation *activation, const neap_layout *layout,
                                        size_t len);

/* Frame materialisation: the frames of inlined calls, made real at a side exit. */

typedef struct neap_inlined_frame {
    neap_function *function;
    uint64_t ip;
    uint32_t base; /* of its locals, in words above the `bp` of the region's head frame */
    uint32_t local_count;
    uint64_t client;
} neap_inlined_frame;

/* Sets the innermost frame's `wide_ip` to `head_resume_ip`, and pushes `chain`, outermost first.
 *
 * The new frames own nothing: what was allocated while they were inlined is the head frame's, and
 * so their returns cannot free what it refers to. So reserve the stack, allocate the sunk objects
 * and write the whole window back before this call. Afterwards, only the last frame's slots take
 * plain stores. Fails as neap_frame_push does, and then changes nothing. Never collects. */
NEAP_API neap_status neap_frames_materialize(neap_mutator *mutator, uint64_t head_resume_ip,
                                             const neap_inlined_frame *chain, uint32_t count);

/* Published offsets and constants, as X(name, value). They change only with NEAP_ABI_VERSION. */
#define NEAP_PUBLISHED(X)                                                                          \
    X(MUTATOR_TOP, offsetof(neap_mutator, top))                                                    \
    X(MUTATOR_LIMIT, offsetof(neap_mutator, limit))                                                \
    X(MUTATOR_FRAME, offsetof(neap_mutator, frame))                                                \
    X(MUTATOR_FRAME_LIMIT, offsetof(neap_mutator, frame_limit))                                    \
    X(MUTATOR_LANE_MASK, offsetof(neap_mutator, lane_mask))                                        \
    X(MUTATOR_INTERRUPT, offsetof(neap_mutator, interrupt))                                        \
    X(MUTATOR_YOUNG_BASE, offsetof(neap_mutator, young_base))                                      \
    X(MUTATOR_YOUNG_SPAN, offsetof(neap_mutator, young_span))                                      \
    X(MUTATOR_RESET_CREDIT, offsetof(neap_mutator, reset_credit))                                  \
    X(MUTATOR_STACK, offsetof(neap_mutator, stack))                                                \
    X(MUTATOR_STACK_WORDS, offsetof(neap_mutator, stack_words))                                    \
    X(MUTATOR_NANBOX_ADDRESS_MASK, offsetof(neap_mutator, nanbox_address_mask))                    \
    X(MUTATOR_CURSORS, offsetof(neap_mutator, cursors))                                            \
    X(MUTATOR_SCOPES, offsetof(neap_mutator, scopes))                                              \
    X(SCOPE_FRAME, offsetof(neap_scope, frame))                                                    \
    X(CURSOR_TOP, offsetof(neap_cursor, top))                                                      \
    X(CURSOR_LIMIT, offsetof(neap_cursor, limit))                                                  \
    X(CURSOR_FREE, offsetof(neap_cursor, free))                                                    \
    X(CURSOR_BASE, offsetof(neap_cursor, base))                                                    \
    X(MAX_CELL_BYTES, NEAP_MAX_CELL_BYTES)                                                         \
    X(HEADER_LEAF, NEAP_HEADER_LEAF)                                                               \
    X(FRAME_ARENA_MARK, offsetof(neap_frame, arena_mark))                                          \
    X(FRAME_FUNCTION, offsetof(neap_frame, function))                                              \
    X(FRAME_STATE, offsetof(neap_frame, state))                                                    \
    X(FRAME_IP, offsetof(neap_frame, ip))                                                          \
    X(FRAME_BP, offsetof(neap_frame, bp))                                                          \
    X(FRAME_LOCAL_COUNT, offsetof(neap_frame, local_count))                                        \
    X(FRAME_CLIENT, offsetof(neap_frame, client))                                                  \
    X(FRAME_BYTES, sizeof(neap_frame))                                                             \
    X(FRAME_LANE_BITS, NEAP_FRAME_LANE_BITS)                                                       \
    X(FRAME_LANE_ONE, NEAP_FRAME_LANE_ONE)                                                         \
    X(FUNCTION_PATIENCE, offsetof(neap_function, patience))                                        \
    X(FRAME_OWNER_ID, offsetof(neap_frame, owner_id))                                              \
    X(FUNCTION_ID, offsetof(neap_function, fn_id))                                                 \
    X(FUNCTION_ENTRY_STATE, offsetof(neap_function, entry_state))                                  \
    X(FUNCTION_PARENT_THIN, offsetof(neap_function, parent_thin))                                  \
    X(LAYOUT_HEADER, offsetof(neap_layout, header))                                                \
    X(LAYOUT_INLINE_BYTES, offsetof(neap_layout, inline_bytes))                                    \
    X(LAYOUT_STRIDE_BYTES, offsetof(neap_layout, stride_bytes))                                    \
    X(HEADER_BYTES, NEAP_HEADER_BYTES)                                                             \
    X(HEADER_LAYOUT_SHIFT, NEAP_HEADER_LAYOUT_SHIFT)                                               \
    X(HEADER_LEN_SHIFT, NEAP_HEADER_LEN_SHIFT)                                                     \
    X(MAX_INLINE_BYTES, NEAP_MAX_INLINE_BYTES)                                                     \
    X(BUFFER_STORAGE, offsetof(neap_buffer, storage))                                              \
    X(BUFFER_LENGTH, offsetof(neap_buffer, length))                                                \
    X(BUFFER_CAPACITY, offsetof(neap_buffer, capacity))                                            \
    X(ACTIVATION_EXIT_FRAME, offsetof(neap_activation, exit_frame))                                \
    X(ACTIVATION_EXIT_ADDRESS, offsetof(neap_activation, exit_address))                            \
    X(ACTIVATION_PINS, offsetof(neap_activation, pins))                                            \
    X(ACTIVATION_BYTES, sizeof(neap_activation))                                                   \
    X(PINS_BYTES, sizeof(neap_pins))

/* NEAP_ABI_MUTATOR_TOP and so on. Each offset is in bytes. */
#define NEAP_PUBLISH_(name, value) NEAP_ABI_##name = (value),
#define NEAP_PUBLISH_ALL_                                                                          \
    enum {                                                                                         \
        NEAP_PUBLISHED(NEAP_PUBLISH_)                                                              \
    }
NEAP_PUBLISH_ALL_;

/* The same table as the running library has it, for compilers that cannot read a C header. */
NEAP_API const char *neap_abi_name(size_t index);  /* such as "MUTATOR_TOP", or null past the end */
NEAP_API int64_t neap_abi_value(const char *name); /* -1 for an unknown name */

NEAP_END_DECLS

#endif
