/* The library's containers. All are empty when zero, and are charged to the heap's footprint. */
#ifndef GC_UTIL_CONTAINERS_H
#define GC_UTIL_CONTAINERS_H

#include <neap/base.h>

/* In place of the heap, for an observer's memory: no limit counts it, and no hook sees it. */
#define UNCHARGED ((neap_heap *)NULL)

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* `items` is the address of a vector's first member. */
bool vector_grow(neap_heap *heap, void *items, size_t *capacity, size_t item_bytes);
void vector_release(neap_heap *heap, void *items, size_t *capacity, size_t item_bytes);

/* Whether there is, or now is, room for one more item. */
#define VECTOR_RESERVE(heap, vector)                                                               \
    ((vector).count < (vector).capacity ||                                                         \
     vector_grow(heap, &(vector).items, &(vector).capacity, sizeof *(vector).items))

#define VECTOR_PUSH(heap, vector, ...)                                                             \
    (VECTOR_RESERVE(heap, vector) && ((vector).items[(vector).count++] = (__VA_ARGS__), true))

#define VECTOR_FREE(heap, vector)                                                                  \
    (vector_release(heap, &(vector).items, &(vector).capacity, sizeof *(vector).items),            \
     (void)((vector).count = 0))

/* A hash table from words other than zero to words. */
struct map_entry {
    uint64_t key;
    uint64_t value;
};

struct map {
    struct map_entry *entries;
    size_t count;
    size_t capacity;
};

/* The entry for `key`, or null. Entries move when the map changes. */
struct map_entry *map_find(const struct map *map, uint64_t key);
/* The entry for `key`, made with a zero value if need be, or null without the memory for it. */
struct map_entry *map_insert(neap_heap *heap, struct map *map, uint64_t key);
void map_remove(neap_heap *heap, struct map *map, struct map_entry *entry);
void map_free(neap_heap *heap, struct map *map);
/* The entry after `entry`, the first if that is null, or null at the end. */
struct map_entry *map_next(const struct map *map, struct map_entry *entry);

#define MAP_EACH(entry, map)                                                                       \
    for (struct map_entry *entry = map_next(map, NULL); (entry) != NULL;                           \
         (entry) = map_next(map, entry))

/* Cells of one size at fixed addresses. Memory stays with the pool until it is freed, so a log
 * entry may outlive its cell; the first word of a free cell leads outside the heap. */
enum {
    POOL_CHUNK_WORDS = 508
};

struct pool_chunk {
    struct pool_chunk *next;
    neap_word words[POOL_CHUNK_WORDS];
};

struct pool {
    struct pool_chunk *chunks;
    neap_word *free;
    size_t bytes;
};

void *pool_take(neap_heap *heap, struct pool *pool, size_t cell_bytes);
void pool_give(struct pool *pool, void *cell);
void pool_free(neap_heap *heap, struct pool *pool);

#endif
