/* The model of a shared heap: what every object, global and frame should hold, by object id. */
#ifndef THREADS_SHADOW_H
#define THREADS_SHADOW_H

#include <neap/neap.h>

enum {
    MOST_PLAYERS = 4,
    SHARED_FIBERS = 4,
    GLOBALS = 6,
    PINS = 3,
    FUNCTIONS = 3,
    FIELDS = 3,
    LOCALS = 3,
    MOST_DEPTH = 12,
    MOST_SHADOWS = 1 << 14,
};

/* Every object is one of these, with a tail of scalars. */
typedef struct cell {
    uint64_t id;
    struct cell *fields[FIELDS];
    struct cell *weak; /* reported only by the layouts that have a trace function */
    uint64_t tail[];
} cell;

typedef enum cell_kind {
    CELL_PLAIN,
    CELL_ALIGNED,
    CELL_WEAK,
    CELL_DROPPED, /* weak too, and born stable */
    CELL_KINDS
} cell_kind;

/* An id, which is zero for null. */
typedef uint32_t cell_id;

typedef struct shadow {
    cell_id fields[FIELDS];
    cell_id weak;
    cell_kind kind;
    uint32_t len;
    uint32_t hash;
    bool is_hashed;
    bool is_dropped;
    uint32_t finalizers; /* attached, and not yet run */
    uint64_t visit;      /* the last comparison that reached it, */
    const cell *address; /* and where it was then */
} shadow;

/* Frame 0 is the fiber's base, which has no locals. */
typedef struct strand {
    neap_fiber *fiber; /* null while there is none */
    uint32_t depth;
    bool is_running;
    cell_id locals[MOST_DEPTH + 1][LOCALS];
} strand;

typedef struct player {
    neap_mutator *mutator; /* null while it is detached */
    strand own;
    strand *running;
    bool is_out;
    bool holds_still;
} player;

/* A slot, with the model's copy of it. */
typedef struct site {
    cell **slot;
    cell_id *id;
} site;

typedef struct stage {
    neap_heap *heap;
    neap_options options;
    const neap_layout *layouts[CELL_KINDS];
    neap_function *functions[FUNCTIONS];
    uint32_t roaming; /* the odds against looking beyond a frame, which tends to raise a floor */
    player players[MOST_PLAYERS];
    strand strands[SHARED_FIBERS];
    neap_fiber *fibers[SHARED_FIBERS]; /* a global, as is the next */
    cell *globals[GLOBALS];
    cell_id global_ids[GLOBALS];
    neap_handle *handle;
    cell_id handle_id;
    cell *pins[PINS];
    cell_id pin_ids[PINS];
    cell *spare;
    uintptr_t spare_bits;
    cell_id last_id;
    uint64_t visit;
    shadow shadows[MOST_SHADOWS];
} stage;

extern stage scene;
extern const neap_weakness cell_weakness;

__attribute__((noreturn, format(printf, 1, 2))) void team_fault(const char *format, ...);

void cells_register(neap_mutator *mutator);
/* Gives a new object its id, its tail and its shadow. */
void cell_christen(cell *object, cell_kind kind, uint32_t len);
/* What a slot holds, once that is known to be what it should. */
cell *site_read(site where);
/* The same for an object's weak slot, which may have been cleared. */
cell *weak_read(neap_mutator *mutator, cell *holder);

site strand_site(strand *owner, uint32_t depth, uint32_t local);

static inline cell_id id_of(const cell *object) {
    return object != NULL ? (cell_id)object->id : 0;
}

static inline site field_site(cell *holder, uint32_t field) {
    return (site){&holder->fields[field], &scene.shadows[holder->id].fields[field]};
}

/* Compares all that is reachable with the model, and returns its size in bytes. `is_exact` says
 * that a full collection has just left no weak slot with a dead target. */
size_t scene_compare(bool is_exact);
/* Compares what one object reaches. */
void cell_compare(cell *object, cell_id id);

/* One thing that a player can do. */
typedef struct move {
    const char *name;
    void (*make)(player *actor);
    uint32_t weight;
} move;

enum {
    MOVES = 22
};

extern const move moves[MOVES];

neap_function *function_new(neap_mutator *mutator);
void player_attach(player *actor, neap_mutator *mutator);
/* Has the other players step out, for a call that may collect, and then back in. */
void others_step_out(const player *actor);
void others_step_in(const player *actor);

#endif
