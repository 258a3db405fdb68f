/* What operations are built from: registers, places, values, loads, stores and safepoints.
 *
 * A register is a C local that is no root, so a safepoint empties it unless it was spilled. Every
 * function here acts on the heap and on the model together. */
#ifndef STRESS_PLACES_H
#define STRESS_PLACES_H

#include "model.h"

/* A word of a node. If the node is an object's, register `via` holds that object. */
typedef struct place {
    node *holder;
    uint32_t index;
    uint32_t via;
} place;

#define NOWHERE ((place){NULL, 0, 0})

/* A value on its way to a place. It must be written exactly once. */
typedef struct datum {
    neap_word word;
    neap_word tag; /* of a paired value */
    cell model;
    uint32_t source; /* the register that holds its object */
    bool stamped;
} datum;

#define SLOT(name, where) TEXT(name, textf("&%s", place_text(where)))
#define DATUM(name, value) TEXT(name, datum_text(&(value)))

static inline node *held(uint32_t reg) {
    return world.registers->cells[reg].object;
}

static inline void hold(uint32_t reg, node *object) {
    world.registers->cells[reg].object = object;
    world.registers->cells[reg].role = object == NULL ? ROLE_DEAD : ROLE_STRONG;
}

static inline uint32_t any_register(void) {
    return below(world.plan.register_count);
}

static inline cell *cell_at(place where) {
    return &where.holder->cells[where.index];
}

static inline neap_word *slot_at(place where) {
    return node_slots(where.holder, r[where.via]) + where.index;
}

const char *place_text(place where);
const char *datum_text(const datum *value);

/* A representation that may hold a reference. */
neap_repr any_reference_repr(void);
/* An index below `count`. In a long run it is one of a few, so that loads find what stores left. */
uint32_t any_index(uint32_t count);

/* The object in a register. An empty one is first loaded from the roots, if they hold anything. */
node *fetch(uint32_t reg);
/* An object that fits, from the registers or else from the roots, or null. Sets its register. */
node *fetch_where(bool (*fits)(const node *), uint32_t *reg);
/* A place to store to, in the object that a register holds or in its annex, or nowhere. */
place place_in(uint32_t reg);
/* The same, in a node of any kind. */
place place_among(node *holder, uint32_t via);
/* A place in a root, which this makes if need be, or nowhere. Never a safepoint. */
place place_in_roots(void);
/* One of the two. It may load a register other than `spared`. */
place any_place(uint32_t spared);

/* The object in a register, which must hold one. */
datum datum_of(uint32_t reg, neap_repr repr);
datum scalar_datum(neap_repr repr);
/* Mostly an object, if the representation allows it. It may load an empty register. */
datum any_datum(neap_repr repr);

/* A place that holds an object, in a node or in any root, or nowhere. */
place place_with_object(node *holder, uint32_t via);
place any_root_object(void);

/* Loads the object at a place. Returns false, and does nothing, if there is none. */
bool load(uint32_t reg, place from);
/* The same for some object that the one in register `from` refers to. */
bool descend(uint32_t reg, uint32_t from);
/* Writes with no barrier. */
void write_plain(place to, datum value);
/* Writes in one of the ways that the place allows. */
void store(place to, datum value);
/* Stores a register's object somewhere, if there is room. */
void store_somewhere(uint32_t reg);

/* These enclose a call that may collect, and may keep two registers across it. */
void safepoint_begin(void);
void safepoint_end(void);
/* Takes the place of safepoint_begin, for two registers that hold objects. */
void registers_spill(uint32_t first, uint32_t second);
/* Follows a safepoint that kept no register. */
void registers_lose(void);
/* These enclose an allocation, which is a safepoint at step 1. */
void allocation_begin(void);
void allocation_end(void);

/* Follows an allocation into a register. Returns REFUSED if that failed. */
outcome receive(uint32_t reg, node *object);

/* The layout in a slot, which is registered on first use. Null if the library had no room. */
const family *family_at(uint32_t slot);
/* The slot of one of the layouts that this program uses. */
uint32_t any_family_slot(void);
bool family_is_inline(const family *kind);
/* Whether a value needs no more than a word's alignment. */
bool family_fits_anywhere(const family *kind);
/* Whether `kind`, which may be null, is a layout whose words say all that its objects hold. */
bool family_is_plain(const family *kind);
uint32_t family_words(const family *kind, uint32_t len);
neap_repr family_repr(const family *kind, uint32_t index);
/* Makes `count` cells the zero words that a payload of this layout starts with. */
void family_fill(const family *kind, cell *cells, uint32_t count);
/* A length for an object of this layout. */
uint32_t any_length(const family *kind);
node *object_new(const family *kind, uint32_t len);
/* Sets bytes of a packed object in the model alone. */
void node_put_bytes(node *object, size_t offset, uint8_t byte, size_t count);

enum {
    SLOT_PAIR = NEAP_BUILTIN_COUNT,
    SLOT_HIDDEN,
    SLOT_TABLE,
    SLOT_POOLED_TABLE,
    SLOT_FIRST_RANDOM,
};

/* Starts the model of the first fiber. */
void fibers_start(void);
/* A live or dead local of the innermost frame, or nowhere. */
place place_in_frame(void);
/* Whether a word of a stack is a local of the innermost running frame. */
bool frame_owns(place where);
/* Follows a write to such a local. */
void frame_revive(place where);
frame_id frame_current(void);
bool frame_same(frame_id left, frame_id right);

/* The global in a row, which is added on first use. Null if the library had no room. */
node *global_at(uint32_t row);
typedef enum anchor {
    ANCHOR_ARRAY,
    ANCHOR_TABLE,
} anchor;

/* Whether the program wants a root that is never overwritten, and does not have it yet. */
bool anchor_is_wanted(anchor which);
outcome anchor_to(anchor which, uint32_t reg);

/* The innermost root scope, if that frame opened it, or null. */
node *scope_of_frame(frame_id frame);
/* Closes all but `count` scopes; and the same in the model alone. */
void scopes_close_to(uint32_t count);
void scopes_forget_to(uint32_t count);

/* Follows the end of a hold on the heap. */
void hold_forget(void);

/* Makes garbage, in an amount that depends on the dice. */
void make_litter(void);
/* Puts the first `count` words of a payload in `scratch`, and returns the model of them. */
node *stage(const family *kind, uint32_t count);
/* Checks the queue after a verified collection that began with it empty. */
void finalizers_expect_queue(void);
/* Makes the heap, and destroys it. */
void heap_begin(void);
void heap_end(void);
/* Deals with a refusal. Returns whether the step should be tried again. */
bool recover(uint32_t attempt);

#endif
