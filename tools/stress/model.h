/* The model heap: what every root and object must hold, kept without the library's help.
 *
 * A node stands for a run of words, and a cell for one of them. Nodes never move and are not freed
 * before the program ends. The model holds no heap address: it finds objects as a client would, by
 * following references from the roots. */
#ifndef STRESS_MODEL_H
#define STRESS_MODEL_H

#include "client.h"
#include "dice.h"
#include "program.h"
#include "tally.h"
#include "transcript.h"

typedef struct node node;

typedef enum role {
    ROLE_STRONG,
    ROLE_FIXED,     /* checked, but not chosen for a store */
    ROLE_DEAD,      /* may hold anything */
    ROLE_WEAK,      /* cleared before resurrection */
    ROLE_LATE_WEAK, /* cleared after it */
    ROLE_KEY,       /* of an ephemeron, whose value is the next one in the node */
    ROLE_VALUE,
    ROLE_LANDMARK, /* keeps nothing alive, and is right for as long as its object lives */
} role;

/* The word is `bits`, joined with the address of `object` if there is one. */
typedef struct cell {
    node *object;
    uint64_t bits;
    neap_repr repr : 8;
    role role : 8;
    uint16_t saved; /* if not zero, `bits` is this element of `saved` */
} cell;

typedef enum family_kind {
    FAMILY_PLAIN,
    FAMILY_DESCRIBED,
    FAMILY_PAIR,
    FAMILY_HIDDEN, /* only its trace function knows its references */
    FAMILY_BOX,
    FAMILY_TABLE,
    FAMILY_POOLED_TABLE, /* has no drop, and so may be young */
} family_kind;

/* The model of a layout. */
typedef struct family {
    bool registered;
    family_kind kind;
    uint32_t slot; /* in `layouts` */
    uint32_t descriptor;
    neap_shape shape;
    uint32_t flags;
    uint32_t fixed_words;
    uint32_t element_words;
    uint32_t stride_bytes;
    neap_repr fixed[FIELD_COUNT];
    neap_repr element[FIELD_COUNT];
} family;

typedef enum node_kind {
    NODE_OBJECT,
    NODE_OPAQUE, /* an object that only the library writes */
    NODE_FIBER,
    /* An annex: words that an object keeps outside the heap. */
    NODE_BUFFER, /* of a table */
    NODE_STACK,
    /* Roots, by how they are written. */
    NODE_GLOBAL,
    NODE_HANDLE,
    NODE_LOCALS,
    NODE_WEAK_ROOTS,
} node_kind;

typedef enum reach {
    REACH_NONE,
    REACH_KEPT, /* only from objects that await a finalizer */
    REACH_STRONG,
} reach;

typedef struct activation {
    uint32_t function;
    uint32_t bp;
    uint32_t local_count;
    uint32_t serial;
    bool has_locals;
} activation;

struct node {
    node_kind kind;
    uint32_t count;
    cell *cells;
    node *annex;
    node *owner; /* of an annex */

    const family *family;
    bool is_static;               /* it lies outside the heap */
    bool changes_mode;            /* a table's buffer that is weak only some of the time */
    bool has_copy;                /* a stable one */
    bool is_storage;              /* a buffer may use it */
    bool is_fitted;               /* storage that its buffer must leave alone */
    const family *element_family; /* of a neap_buffer, whose `len` is its length */
    uint32_t layout_id;
    uint32_t len;
    uint32_t client_bits;
    uint32_t hash;       /* if not zero, its identity hash is this element of `saved` */
    uint32_t open_epoch; /* plain stores are allowed while this is the world's */
    uint32_t notices;    /* of a buffer: how many slots were seen to clear */

    /* Of a root: where it lies, and how C names that, with any %u standing for `row`. */
    neap_word *base;
    const char *name;
    uint32_t row;

    /* Of a stack. Frame 0 is its base. */
    activation *frames;
    uint32_t depth;
    uint32_t frame_capacity;
    uint32_t cell_capacity;

    /* Scratch for one verification. */
    uint32_t reached_in;
    reach reach;
    uint32_t seen_in;
    uint32_t parent_index;
    node *parent;
    neap_object *address;
    node *next;
    size_t transcript_mark;
};

typedef enum locals_kind {
    LOCALS_NONE,
    LOCALS_LAYOUT,
    LOCALS_LIVENESS,
    LOCALS_TRACED,
} locals_kind;

/* The model of a function. */
typedef struct routine {
    bool registered;
    uint32_t generation;
    uint32_t activations;
    locals_kind kind;
    const family *family;
} routine;

/* A frame, for as long as it lives. */
typedef struct frame_id {
    const node *stack;
    uint32_t depth;
    uint32_t serial;
} frame_id;

typedef struct open_scope {
    node *locals;
    frame_id frame;
    uint32_t serial;
} open_scope;

typedef struct handler {
    frame_id frame;
    uint32_t scope_count;
    uint32_t scope_serial;
    bool is_held;
} handler;

enum {
    MAX_ROOTS = 64,
    MAX_ATTACHMENTS = 1024,
    MAX_LOCALS = 32,
    NO_DEPTH = -1,
};

typedef struct model {
    plan plan;
    neap_encoding encodings[NEAP_REPR_PAIRED + 1];
    uint32_t epoch; /* changes at each frame entry, boundary, poll and fiber switch */
    uint32_t serial;
    uint32_t saved_count;
    uint32_t guest_count; /* layouts registered as `guest`, none of which is ever freed */
    bool has_tailed;
    uint32_t verification;
    uint32_t position;
    size_t next_verification; /* the position before which none is due, which bounds their cost */
    size_t limit;
    size_t external_bytes;
    bool spilled;
    uint32_t copies; /* stable ones that have been taken */
    bool is_held;    /* by neap_heap_hold_still */

    family families[LAYOUT_COUNT];
    routine routines[FUNCTION_COUNT];

    node *roots[MAX_ROOTS];
    uint32_t root_count;
    node *registers;
    node *globals[GLOBAL_COUNT];
    node *handles[HANDLE_COUNT];
    node *own;
    node *weak_roots;
    node *handed;
    node *ballast;
    node *anchors[ANCHOR_COUNT];
    node *fibers;
    node *pins;
    node *statics;
    node *landmarks;
    node *immortals;
    node *resurrected;

    node *stack;   /* of the running fiber */
    int own_depth; /* the innermost frame that must hand `own` to its boundaries */
    open_scope scopes[SCOPE_COUNT];
    uint32_t scope_count;
    handler handlers[CHECKPOINT_COUNT];

    /* The object of each finalizer that has not run, and the order in which some must. */
    node *attachments[MAX_ATTACHMENTS];
    uint32_t attachment_count;
    uint32_t queue[MAX_ATTACHMENTS];
    uint32_t queue_length;
} model;

extern model world;

/* What a search of the model found to be strongly reachable or kept. */
typedef struct survey {
    size_t objects;
    size_t tables;
    size_t words;
} survey;

void model_reset(const plan *chosen);
/* Whether the program must end, because the model has little room left. */
bool model_is_full(void);
/* Zeroed memory that lasts until the next reset. */
void *model_take(size_t bytes);

node *node_new(node_kind kind, uint32_t count);
/* Makes the cells from `first` on zero values of one representation. */
void node_fill(node *holder, uint32_t first, neap_repr repr, role part);
/* A root of ROW_WORDS words or fewer. With no `base`, the model alone can see it. */
node *root_new(node_kind kind, void *base, const char *name, uint32_t row);
/* Gives a root `count` zero words. */
void root_fill(node *root, uint32_t count, neap_repr repr, role part);

/* The words of a node, given the object that they are or belong to; and the same as C. */
neap_word *node_slots(const node *holder, neap_object *object);
const char *node_text(const node *holder, const char *object);

/* Keeps a number that differs from run to run in the next element of `saved`, if there is one. */
static inline uint32_t saved_next(void) {
    return world.saved_count + 1 < SAVED_COUNT ? ++world.saved_count : 0;
}

static inline uint32_t trait_of(trait which) {
    return world.plan.traits[which];
}

/* Whether the library may be refused memory for a reason other than the limit. */
bool memory_is_unreliable(void);

/* Whether a weak cell, or the key of an ephemeron's value, reads as zero before it is cleared. */
bool is_about_to_clear(const cell *word, const neap_word *slot);

/* Finds how every node is reached. */
survey model_survey(void);

static inline reach reach_of(const node *target) {
    return target->reached_in == world.verification ? target->reach : REACH_NONE;
}

/* What a verification may assume of the heap. */
typedef enum certainty {
    AFTER_ANYTHING,
    AFTER_COLLECTION,       /* a full one, just now */
    AFTER_FIRST_COLLECTION, /* and no finalizer was queued before it */
} certainty;

/* Compares the heap with the model, and ends the program if they differ. */
void verify(certainty known);

#endif
