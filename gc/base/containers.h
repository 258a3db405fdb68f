/* The library's containers. All are empty when zero, and take their memory from an allocator. */
#ifndef GC_BASE_CONTAINERS_H
#define GC_BASE_CONTAINERS_H

#include <neap/base.h>

struct allocator {
    /* With the meaning of realloc. A `new_bytes` of zero frees. */
    void *(*resize)(struct allocator *allocator, void *block, size_t old_bytes, size_t new_bytes);
};

/* In place of an allocator, for an observer's memory: no limit counts it, and no hook sees it. */
#define UNCHARGED ((struct allocator *)NULL)

/* A table is any block from an allocator. Growth returns null on failure, and is zero if new. */
void *table_new(struct allocator *allocator, size_t bytes);
void *table_resize(struct allocator *allocator, void *block, size_t old_bytes, size_t new_bytes);
void table_free(struct allocator *allocator, void *block, size_t bytes);

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* `items` is the address of a vector's first member. */
bool vector_grow(struct allocator *allocator, void **items, size_t *capacity, size_t item_bytes);

/* Whether there is, or now is, room for one more item. */
#define VECTOR_RESERVE(allocator, vector)                                                          \
    ((vector).count < (vector).capacity ||                                                         \
     vector_grow(allocator, (void **)&(vector).items, &(vector).capacity, sizeof *(vector).items))

#define VECTOR_PUSH(allocator, vector, ...)                                                        \
    (VECTOR_RESERVE(allocator, vector) && ((vector).items[(vector).count++] = (__VA_ARGS__), true))

void vector_shrink(struct allocator *allocator, void **items, size_t *capacity, size_t count,
                   size_t item_bytes);

/* Gives back most of the room of a large vector that is mostly empty. */
#define VECTOR_SHRINK(allocator, vector)                                                           \
    vector_shrink(allocator, (void **)&(vector).items, &(vector).capacity, (vector).count,         \
                  sizeof *(vector).items)

#define VECTOR_FREE(allocator, vector)                                                             \
    (table_free(allocator, (vector).items, (vector).capacity * sizeof *(vector).items),            \
     (void)((vector) = (__typeof__(vector)){0}))

/* A hash table from words other than zero to words. */
struct map_entry {
    uint64_t key;
    uint64_t value;
};

struct map {
    struct map_entry *entries;
    size_t count;
    size_t capacity;
    size_t resizes;
};

/* The entry for `key`, or null. Entries move when the map changes. */
struct map_entry *map_find(const struct map *map, uint64_t key);
/* The entry for `key`, made with a zero value if need be, or null without the memory for it. */
struct map_entry *map_insert(struct allocator *allocator, struct map *map, uint64_t key);
void map_remove(struct allocator *allocator, struct map *map, struct map_entry *entry);
void map_free(struct allocator *allocator, struct map *map);
/* The entry after `entry`, the first if that is null, or null at the end. */
struct map_entry *map_next(const struct map *map, struct map_entry *entry);

/* A walk that the map may change during. It starts as zero. */
struct map_walk {
    size_t resizes; /* plus one */
    size_t at;
    size_t left;
};

/* The entry at which a walk stands, which may be empty, or null at its end. It comes at least once
 * to each key that stays in the map throughout. */
struct map_entry *map_walk_entry(const struct map *map, struct map_walk *walk);

static inline void map_walk_on(struct map_walk *walk) {
    walk->at--;
    walk->left--;
}

#define MAP_EACH(entry, map)                                                                       \
    for (struct map_entry *entry = map_next(map, NULL); (entry) != NULL;                           \
         (entry) = map_next(map, entry))

/* Cells of one size at fixed addresses. Memory stays with the pool until it is shrunk, so a log
 * entry may outlive its cell; the first word of a free cell leads outside the heap. */
struct pool_chunk {
    struct pool_chunk *next;
    size_t count; /* of words */
    neap_word words[];
};

struct pool {
    struct pool_chunk *chunks;
    neap_word *free;
    size_t bytes;
    size_t used;      /* cells */
    size_t most_used; /* since it was last shrunk */
    /* While it shrinks: the free cells that are yet to be tagged, and the next chunk to judge. */
    neap_word *untagged;
    struct pool_chunk **unjudged;
};

void *pool_take(struct allocator *allocator, struct pool *pool, size_t cell_bytes);
void pool_give(struct pool *pool, void *cell);
/* Frees the chunks that are empty, if its use has fallen far. It stops after about `cells` of them,
 * and returns whether it is done. */
bool pool_shrink(struct allocator *allocator, struct pool *pool, size_t cell_bytes, size_t cells);
void pool_free(struct allocator *allocator, struct pool *pool);

/* Ids that are handed out again once they are given back. A free id's item links to the next. */
struct id_table {
    VECTOR(uintptr_t) items;
    size_t first_free; /* plus one */
};

enum {
    ID_UNUSED = 1 /* the item of a free id that links to none */
};

bool id_take(struct allocator *allocator, struct id_table *table, void *item, uint32_t *id);
void id_give(struct id_table *table, uint32_t id);

/* The item with an id, or null if the id is free. */
static inline void *id_item(const struct id_table *table, size_t id) {
    return table->items.items[id] & ID_UNUSED ? NULL : (void *)table->items.items[id];
}

#endif
