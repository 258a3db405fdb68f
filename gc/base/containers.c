/* Vectors, an open-addressed map with linear probing, and pools of cells. */
#include "gc/base/containers.h"

#include "gc/base/bits.h"
#include "gc/base/os.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 16,
    FIRST_CHUNK_BYTES = 512,
    CHUNK_BYTES = 4 * KIB,
    KEPT_BYTES = 16 * KIB, /* of a table that shrinks */
};

void *table_resize(struct allocator *allocator, void *block, size_t old_bytes, size_t new_bytes) {
    return allocator == UNCHARGED ? os_reallocate(block, new_bytes)
                                  : allocator->resize(allocator, block, old_bytes, new_bytes);
}

void *table_new(struct allocator *allocator, size_t bytes) {
    void *const block = table_resize(allocator, NULL, 0, bytes);
    return block == NULL ? NULL : memset(block, 0, bytes);
}

void table_free(struct allocator *allocator, void *block, size_t bytes) {
    if (block != NULL) {
        table_resize(allocator, block, bytes, 0);
    }
}

bool vector_grow(struct allocator *allocator, void **items, size_t *capacity, size_t item_bytes) {
    const size_t wanted = size_max(2 * *capacity, FIRST_CAPACITY);
    void *const block =
        table_resize(allocator, *items, *capacity * item_bytes, wanted * item_bytes);
    if (block == NULL) {
        return false;
    }
    *items = block;
    *capacity = wanted;
    return true;
}

void vector_shrink(struct allocator *allocator, void **items, size_t *capacity, size_t count,
                   size_t item_bytes) {
    const size_t wanted = size_max(2 * count, KEPT_BYTES / item_bytes);
    void *const block =
        wanted <= *capacity / 4
            ? table_resize(allocator, *items, *capacity * item_bytes, wanted * item_bytes)
            : NULL;
    if (block != NULL) {
        *items = block;
        *capacity = wanted;
    }
}

/* The low bits pick the place, so that walking one map does not fill another in clumps. */
static size_t map_home(const struct map *map, uint64_t key) {
    return bits_mix(key) >> 32 & (map->capacity - 1);
}

/* The entry that holds `key`, or the empty one where it would go. */
static struct map_entry *map_probe(const struct map *map, uint64_t key) {
    size_t at = map_home(map, key);
    while (map->entries[at].key != key && map->entries[at].key != 0) {
        at = (at + 1) & (map->capacity - 1);
    }
    return &map->entries[at];
}

static bool map_resize(struct allocator *allocator, struct map *map, size_t capacity) {
    const struct map resized = {table_new(allocator, capacity * sizeof *map->entries), map->count,
                                capacity, map->resizes + 1};
    if (resized.entries == NULL) {
        return false;
    }
    MAP_EACH(entry, map) {
        *map_probe(&resized, entry->key) = *entry;
    }
    map_free(allocator, map);
    *map = resized;
    return true;
}

struct map_entry *map_find(const struct map *map, uint64_t key) {
    if (map->count == 0) {
        return NULL;
    }
    struct map_entry *const entry = map_probe(map, key);
    return entry->key != 0 ? entry : NULL;
}

struct map_entry *map_insert(struct allocator *allocator, struct map *map, uint64_t key) {
    if (2 * map->count >= map->capacity &&
        !map_resize(allocator, map, size_max(2 * map->capacity, FIRST_CAPACITY))) {
        return map_find(map, key);
    }
    struct map_entry *const entry = map_probe(map, key);
    map->count += entry->key == 0;
    entry->key = key;
    return entry;
}

void map_remove(struct allocator *allocator, struct map *map, struct map_entry *entry) {
    const size_t mask = map->capacity - 1;
    size_t hole = (size_t)(entry - map->entries);
    for (size_t at = (hole + 1) & mask; map->entries[at].key != 0; at = (at + 1) & mask) {
        if (((at - map_home(map, map->entries[at].key)) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole] = (struct map_entry){0};
    map->count--;
    if (map->capacity > 4 * FIRST_CAPACITY && 16 * map->count < map->capacity) {
        map_resize(allocator, map, map->capacity / 4);
    }
}

void map_free(struct allocator *allocator, struct map *map) {
    table_free(allocator, map->entries, map->capacity * sizeof *map->entries);
    *map = (struct map){0};
}

struct map_entry *map_next(const struct map *map, struct map_entry *entry) {
    for (size_t at = entry == NULL ? 0 : (size_t)(entry - map->entries) + 1; at < map->capacity;
         at++) {
        if (map->entries[at].key != 0) {
            return &map->entries[at];
        }
    }
    return NULL;
}

/* A removal moves entries down, but never past an empty one. So a walk goes down from one of those,
 * and starts again after a resize. */
struct map_entry *map_walk_entry(const struct map *map, struct map_walk *walk) {
    if (walk->resizes != map->resizes + 1) {
        *walk = (struct map_walk){map->resizes + 1, 0, map->count != 0 ? map->capacity : 0};
        while (walk->left != 0 && map->entries[walk->at].key != 0) {
            walk->at++;
        }
    }
    return walk->left != 0 ? &map->entries[walk->at & (map->capacity - 1)] : NULL;
}

static void link_cell(struct pool *pool, neap_word *cell) {
    *cell = (neap_word)pool->free;
    pool->free = cell;
}

static size_t chunk_bytes(const struct pool_chunk *chunk) {
    return sizeof *chunk + chunk->count * sizeof(neap_word);
}

static bool add_chunk(struct allocator *allocator, struct pool *pool, size_t bytes,
                      size_t cell_words) {
    struct pool_chunk *const chunk = table_new(allocator, bytes);
    if (chunk == NULL) {
        return false;
    }
    *chunk = (struct pool_chunk){pool->chunks, (bytes - sizeof *chunk) / sizeof(neap_word)};
    pool->chunks = chunk;
    pool->bytes += bytes;
    for (size_t cell = chunk->count / cell_words - 1; cell > 0; cell--) {
        link_cell(pool, &chunk->words[cell * cell_words]);
    }
    link_cell(pool, chunk->words);
    return true;
}

/* A large pool's chunks are mappings, so that the system has them back once they are freed. */
void *pool_take(struct allocator *allocator, struct pool *pool, size_t cell_bytes) {
    const size_t cell_words = cell_bytes / sizeof(neap_word);
    if (pool->free == NULL &&
        !(pool->bytes >= 2 * LEAST_MAPPED_BYTES &&
          add_chunk(allocator, pool, LEAST_MAPPED_BYTES, cell_words)) &&
        !add_chunk(allocator, pool, size_min(pool->bytes + FIRST_CHUNK_BYTES, CHUNK_BYTES),
                   cell_words)) {
        return NULL;
    }
    neap_word *const cell = pool->free;
    pool->free = (neap_word *)*cell;
    pool->most_used = size_max(pool->most_used, ++pool->used);
    *cell = 0;
    return cell;
}

void pool_give(struct pool *pool, void *cell) {
    link_cell(pool, cell);
    pool->used--;
}

/* Frees the next chunk if all its cells are tagged, and otherwise lists those anew. */
static void judge_chunk(struct allocator *allocator, struct pool *pool, size_t cell_words) {
    struct pool_chunk *const chunk = *pool->unjudged;
    neap_word *const earlier = pool->free;
    bool is_empty = true;
    for (size_t at = 0; at + cell_words <= chunk->count; at += cell_words) {
        if (chunk->words[at] == (neap_word)pool) {
            link_cell(pool, &chunk->words[at]);
        } else {
            is_empty = false;
        }
    }
    if (is_empty) {
        pool->free = earlier;
        pool->bytes -= chunk_bytes(chunk);
        *pool->unjudged = chunk->next;
        table_free(allocator, chunk, chunk_bytes(chunk));
    } else {
        pool->unjudged = &chunk->next;
    }
}

/* The cells that are free at the start are tagged with a word that no other starts with. */
bool pool_shrink(struct allocator *allocator, struct pool *pool, size_t cell_bytes, size_t cells) {
    if (pool->unjudged == NULL) {
        if (pool->bytes <= 4 * KEPT_BYTES || pool->used >= (pool->most_used + 3) / 4) {
            return true;
        }
        pool->most_used = pool->used;
        pool->untagged = pool->free;
        pool->free = NULL;
        pool->unjudged = &pool->chunks;
    }
    for (neap_word *cell; cells != 0 && (cell = pool->untagged) != NULL; cells--) {
        pool->untagged = (neap_word *)*cell;
        *cell = (neap_word)pool;
    }
    while (cells != 0 && *pool->unjudged != NULL) {
        cells = size_less(cells, chunk_bytes(*pool->unjudged) / cell_bytes);
        judge_chunk(allocator, pool, cell_bytes / sizeof(neap_word));
    }
    pool->unjudged = cells == 0 ? pool->unjudged : NULL;
    return cells != 0;
}

void pool_free(struct allocator *allocator, struct pool *pool) {
    while (pool->chunks != NULL) {
        struct pool_chunk *const chunk = pool->chunks;
        pool->chunks = chunk->next;
        table_free(allocator, chunk, chunk_bytes(chunk));
    }
    *pool = (struct pool){0};
}

bool id_take(struct allocator *allocator, struct id_table *table, void *item, uint32_t *id) {
    if (table->first_free == 0) {
        *id = (uint32_t)table->items.count;
        return VECTOR_PUSH(allocator, table->items, (uintptr_t)item);
    }
    *id = (uint32_t)table->first_free - 1;
    table->first_free = table->items.items[*id] >> 1;
    table->items.items[*id] = (uintptr_t)item;
    return true;
}

void id_give(struct id_table *table, uint32_t id) {
    table->items.items[id] = table->first_free << 1 | ID_UNUSED;
    table->first_free = (size_t)id + 1;
}
