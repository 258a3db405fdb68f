/* A mutator's young regions, its escape log, and the parts into which frames divide them.
 *
 * The invariant: every reference into what a boundary may free or move, from anywhere outside it,
 * is in the part of the log that this boundary reads. It is suspended while the regions are frozen:
 * then no boundary frees anything, and only a full collection may move their objects. */
#ifndef GC_SPACES_YOUNG_H
#define GC_SPACES_YOUNG_H

#include "gc/memory/memory.h"

#include <neap/frame.h>
#include <neap/weak.h>

struct local;

enum region_kind {
    REGION_ARENA,
    REGION_HANDOFF,
    REGION_YARD,
    REGION_STAGING, /* holds survivors while their destination is being lowered */
    REGION_COUNT,
    OWNED_REGIONS = REGION_STAGING,
};

_Static_assert((int)REGION_COUNT == (int)REGIONS_EACH, "the address map reserves these");

struct region {
    struct span span;
    char *top;     /* unused for the arena */
    size_t gaps;   /* Free bytes between pinned objects, but for those that the top is among */
    size_t hollow; /* bytes between them that are not resident, and so not charged */
};

/* Where the regions and the logs stand, in bytes and in entries. */
struct marks {
    uint32_t region[OWNED_REGIONS];
    uint32_t log;
    uint32_t weak;
};

/* The holders of some entries of the log: enough to tell in O(1) that nothing escaped. */
struct summary {
    uint32_t lowest[OWNED_REGIONS];
    uint32_t lowest_stack;
    bool outside;
    size_t whole_words; /* what reading its whole-holder entries costs */
};

#define CLEAN_SUMMARY ((struct summary){{UINT32_MAX, UINT32_MAX, UINT32_MAX}, UINT32_MAX, false, 0})

/* The marks of an owning frame. One without a part has seen nothing but the arena move: its marks
 * are the base of the next part up or, if there is none, the tops. Neither `base` nor `current`
 * holds the arena's mark, which is in the frame. */
struct part {
    uint32_t depth;
    struct marks base;
    struct marks current; /* of this iteration: between the two lies the sealed prefix */
    struct summary fresh;
    struct summary sealed;
    uint32_t compacted_yard;
    uint32_t young_stores; /* logged, to holders in the regions, since its last boundary */
};

/* A log entry is an address with its kind in the low three bits, except for a stack slot. */
enum entry_kind {
    ENTRY_NONE,
    ENTRY_REF, /* a slot: this and the next three are in the order of their representations */
    ENTRY_TAGGED,
    ENTRY_NANBOX,
    ENTRY_PAIRED,
    ENTRY_WHOLE, /* an object's header */
    ENTRY_STACK, /* | index: 32 | fiber id: 26 | the slot's kind: 3 | ENTRY_STACK | */
};

enum {
    MAX_FIBERS = 1 << 26,
    RECENT_ENTRIES = 256,
    MOST_SEARCHED = 1 << 18,
    STORES_BETWEEN_LOOKS = 1 << 16,
};

struct log {
    struct span span;
    uint64_t *entries;
    uint32_t count;
    uint32_t limit;      /* at which log_make_room must be called */
    uint32_t squeeze_at; /* at which duplicates are dropped, if past the budget too */
    /* Under a pause target, the entry for a long array is replaced by those of its slots. */
    bool has_long_arrays;
    const neap_object *splitting;
    size_t split_elements;
    size_t waits_until; /* the heap's size up to which collections wait for that, or zero */
    size_t stores;      /* that have asked for an entry since the last collection */
    size_t wholes;      /* the part of those that were of whole holders */
    size_t searched;    /* entries that neap_store_forget has read */
    uint32_t recent[RECENT_ENTRIES]; /* where an entry with each hash was last put */
};

struct weak_entry {
    neap_object *holder;
    neap_word *slot;
    const neap_weakness *weakness;
};

/* Where a mutator's new objects go. Only young_place changes it. */
enum placement {
    PLACEMENT_STABLE, /* its regions hold nothing but what a collection left pinned */
    PLACEMENT_ARENA,  /* and its stores are logged */
    PLACEMENT_FROZEN, /* in the stable space, while its regions hold objects that no log covers */
};

/* The minor collection that gave a frame FRAME_OVERFLOWED, or zero. */
struct overflow {
    uint64_t allocated; /* ever, by then */
    size_t young;
    bool awaits_return;
};

struct young {
    enum placement placement;
    bool floor_requested;
    bool floor_is_owed; /* it must rise before the next boundary of a frame that is on it */
    bool has_strays;    /* objects that the last collection had no room to promote, in any region */
    bool left_only_pins; /* that collection did, and they are all still in the table */
    char **arena_top;    /* the mutator's own `top` */
    char *arena_limit;
    /* While pinned objects lie above that top: where the first starts, and where the last ends. */
    char *gap_end;
    char *ceiling;
    size_t budget; /* as the pacer last had it, for reading without the lock */
    struct region regions[REGION_COUNT];
    struct log log;
    VECTOR(struct weak_entry) weak;
    VECTOR(struct part) parts;
    struct marks floor;
    struct marks emptied;      /* where the last collection left the tops */
    uint64_t reset_at_overrun; /* the bytes reset when the arena last passed its budget */
    struct overflow overflow;
    size_t growth;     /* the most by which alignment and hashes can make copies larger */
    struct map hashes; /* of objects with HEADER_HASH_ASKED */
    struct map pins;
};

/* The library's bits of a frame's state. Any of them sends its return out of line. */
enum frame_flag {
    FRAME_HAS_PART = 1,
    FRAME_ON_FLOOR = 2, /* its callers' marks and states are out of date */
    FRAME_HANDOFF_DIRTY = 4,
    FRAME_YARD_DIRTY = 8,
    FRAME_DEEP = 16,         /* its return is a time to shrink the stacks */
    FRAME_ON_TRIAL = 32,     /* feedback wants to see its return */
    FRAME_OVERFLOWED = 64,   /* it filled the nursery, so the pacer wants to know when it ends */
    FRAME_PRUNE = INT32_MIN, /* with either dirty flag, to send its back-edge out of line too */
    FRAME_DIRTY = FRAME_HANDOFF_DIRTY | FRAME_YARD_DIRTY | FRAME_PRUNE,
};

static inline void frame_put_on_floor(neap_frame *frame, char *floor) {
    frame->arena_mark = floor;
    frame->state = (frame->state & (FRAME_DEEP | FRAME_OVERFLOWED)) | FRAME_ON_FLOOR |
                   (frame->state & FRAME_OVERFLOWED ? FRAME_PRUNE : 0);
}

/* `place` counts the heap's mutators. */
void young_start(struct local *local, uint32_t place);
void young_free(struct local *local);
/* Sends allocation to the arena or to the stable space, and raises the floor. */
void young_place(struct local *local, bool uses_arena);
/* After promotion: frees all but the objects that are pinned. Unless `reuses_gaps`, the arena goes
 * on above those, so that its objects stay in the order of their ages. */
void young_empty(struct local *local, bool reuses_gaps);
/* Gives back at least `bytes` of memory above the tops, if there is that much. What the arena has
 * for its next `budget` goes last. */
void young_trim(struct local *local, size_t bytes, size_t budget);
/* The memory that is charged for the regions and the log, their marks left out. */
size_t young_charged(const struct young *young);
void young_raise_floor(struct local *local);
/* Has the floor raised by the next frame entry, boundary or poll. Until then new objects may be
 * filled in with plain stores, which a floor between them would lose. */
void young_request_floor(struct local *local);

/* Round pinned objects, in pinned.c. */

void region_lower_to_pins(struct local *local, enum region_kind kind, bool reuses_gaps);
/* Gives the arena memory for `bytes` at its top, which it may move, up to a multiple of `step`. */
bool arena_make_room(struct local *local, size_t bytes, size_t step);
/* How far the top may rise as things are. */
char *arena_reach(const struct local *local);
/* Gives back `bytes` of the gaps above the top, but not their first `kept`. Returns the rest. */
size_t arena_trim_gaps(struct local *local, size_t bytes, size_t kept);
/* Makes the arena walkable, until the next allocation. */
void arena_seal(const struct young *young);

/* The part of the innermost owning frame, made if it had none. Null without the memory for it. */
struct part *part_make(struct local *local);

/* Makes room for more entries, and first drops duplicates if it has over `most`. */
bool log_make_room(struct local *local, size_t most);
/* Adds an entry's holder to a summary. */
void log_note(const struct local *local, struct summary *summary, uint64_t entry);
/* Whether an entry's holder lies above `marks`, or in the running stack from `bp` on. */
bool log_holder_is_above(const struct local *local, uint64_t entry, const struct marks *marks,
                         uint32_t bp);
/* Drops the entries for the slots, and the headers, in a range. */
void log_forget(struct local *local, const void *start, size_t bytes);
/* Drops every entry, strong and weak. */
void log_clear(struct local *local);
/* Works out `limit` again. */
void log_steer(struct log *log);

static inline enum entry_kind entry_kind(uint64_t entry) {
    return (enum entry_kind)(entry & 7);
}

static inline neap_word *entry_address(uint64_t entry) {
    return (neap_word *)(entry & ~(uint64_t)7);
}

static inline enum entry_kind kind_of_repr(neap_repr repr) {
    return repr <= NEAP_REPR_FOREIGN ? ENTRY_REF : (enum entry_kind)(repr - NEAP_REPR_REF);
}

static inline neap_repr repr_of_kind(enum entry_kind kind) {
    return (neap_repr)(kind + NEAP_REPR_REF);
}

static inline uint64_t slot_entry(const neap_word *slot, neap_repr repr) {
    return (uintptr_t)slot | kind_of_repr(repr);
}

static inline uint64_t whole_entry(const neap_object *holder) {
    return ((uintptr_t)holder - sizeof(neap_word)) | ENTRY_WHOLE;
}

static inline uint64_t stack_entry(uint32_t fiber_id, uint32_t index, neap_repr repr) {
    return (uint64_t)index << 32 | fiber_id << 6 | (uint32_t)kind_of_repr(repr) << 3 | ENTRY_STACK;
}

static inline uint32_t stack_entry_fiber(uint64_t entry) {
    return (uint32_t)entry >> 6;
}

static inline uint32_t stack_entry_index(uint64_t entry) {
    return (uint32_t)(entry >> 32);
}

static inline neap_repr stack_entry_repr(uint64_t entry) {
    return repr_of_kind(entry_kind(entry >> 3));
}

static inline char *region_top(const struct young *young, enum region_kind kind) {
    return kind == REGION_ARENA ? *young->arena_top : young->regions[kind].top;
}

static inline uint32_t region_height(const struct young *young, enum region_kind kind) {
    return (uint32_t)(region_top(young, kind) - young->regions[kind].span.base);
}

/* The bytes up to the end of its last object. */
static inline size_t region_extent(const struct young *young, enum region_kind kind) {
    return kind == REGION_ARENA && young->ceiling != NULL
               ? (size_t)(young->ceiling - young->regions[kind].span.base)
               : region_height(young, kind);
}

static inline struct marks young_tops(const struct young *young) {
    return (struct marks){{region_height(young, REGION_ARENA), region_height(young, REGION_HANDOFF),
                           region_height(young, REGION_YARD)},
                          young->log.count,
                          (uint32_t)young->weak.count};
}

static inline void young_lower(struct young *young, const struct marks *marks) {
    *young->arena_top = young->regions[REGION_ARENA].span.base + marks->region[REGION_ARENA];
    for (int kind = REGION_HANDOFF; kind < OWNED_REGIONS; kind++) {
        young->regions[kind].top = young->regions[kind].span.base + marks->region[kind];
    }
    young->log.count = marks->log;
    young->weak.count = marks->weak;
}

static inline size_t young_bytes_above(const struct young *young, const struct marks *marks) {
    size_t bytes = 0;
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        bytes += region_height(young, kind) - marks->region[kind];
    }
    return bytes;
}

/* What the budget counts: all that was added since the last collection. */
static inline size_t young_used(const struct young *young) {
    return young_bytes_above(young, &young->emptied);
}

/* Whether keeping the log has cost more than promoting everything would. A program that allocates
 * little would otherwise pay for its few young objects for ever. */
static inline bool log_is_busy(const struct young *young) {
    return young->log.searched > MOST_SEARCHED ||
           (young->log.stores >= STORES_BETWEEN_LOOKS && young->log.stores >= young_used(young));
}

/* The bytes in objects. */
static inline size_t young_bytes(const struct young *young) {
    size_t bytes = 0;
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        bytes += region_extent(young, kind) - young->regions[kind].gaps;
    }
    return bytes - size_less((uintptr_t)young->gap_end, (uintptr_t)*young->arena_top);
}

/* Whether every object in the regions, if there is any, is in the table of pins. */
static inline bool young_holds_only_pins(const struct young *young) {
    return young_bytes(young) == 0 || (young->left_only_pins && young_used(young) == 0);
}

static inline bool young_is_active(const struct young *young) {
    return young->placement == PLACEMENT_ARENA;
}

/* The region that holds `address`, or OWNED_REGIONS. */
static inline enum region_kind region_of(const struct young *young, const void *address) {
    const size_t offset = (uintptr_t)address - (uintptr_t)young->regions[0].span.base;
    const size_t size = young->regions[0].span.reserved;
    return (enum region_kind)((offset >= size) + (offset >= 2 * size) + (offset >= 3 * size));
}

/* The same, but no frame owns what is pinned above the arena's top. */
static inline enum region_kind owned_region_of(const struct young *young, const void *address) {
    const enum region_kind kind = region_of(young, address);
    return kind == REGION_ARENA && (uintptr_t)address > (uintptr_t)young->gap_end - 1
               ? OWNED_REGIONS
               : kind;
}

static inline bool young_is_above(const struct young *young, const void *address,
                                  const struct marks *marks) {
    const enum region_kind kind = owned_region_of(young, address);
    return kind != OWNED_REGIONS &&
           (const char *)address >= young->regions[kind].span.base + marks->region[kind];
}

#endif
