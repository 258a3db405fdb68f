/* Identity hashes come from a counter, since resets hand out the same addresses again and again.
 *
 * A fixed-size object keeps its hash in its header. A young object that needs `len` keeps it in a
 * table until it is copied, and then in a word after its payload. One that never moves can go by
 * its address. The table is never told of deaths: only the header says if an entry is valid.
 *
 * The entry of an object that has a stable copy leads to that instead, and the copy has the hash.
 */
#include "gc/spaces/local.h"

#include <string.h>

#define IS_COPY ((uint64_t)1 << 63)

static uint32_t spread(uint64_t value) {
    return (uint32_t)(bits_mix(value) >> 32);
}

/* Each step can be undone, so a mutator gives out no hash twice until its counter wraps. */
static uint32_t next_hash(struct local *local) {
    uint32_t hash = ++local->next_hash;
    hash = (hash ^ hash >> 16) * 0x9e3779b1;
    hash = (hash ^ hash >> 15) * 0x6659fd93;
    return hash ^ hash >> 16;
}

static struct map_entry *entry_of(const struct spaces *spaces, const neap_object *object) {
    return neap_object_header(object) & HEADER_HASH_ASKED
               ? map_find(&young_owner(spaces, header_of(object))->young.hashes, (uintptr_t)object)
               : NULL;
}

neap_object *stable_copy_in(const struct map_entry *entry) {
    return entry != NULL && entry->value & IS_COPY ? (neap_object *)(entry->value ^ IS_COPY) : NULL;
}

neap_object *stable_copy_of(const struct spaces *spaces, const neap_object *object) {
    return stable_copy_in(entry_of(spaces, object));
}

neap_object *stable_copy_claim(const struct spaces *spaces, const neap_object *object) {
    struct map_entry *const entry = entry_of(spaces, object);
    neap_object *const copy = stable_copy_in(entry);
    if (copy != NULL) {
        entry->value = 0;
    }
    return copy;
}

/* Returns false without the memory for the entry. */
static bool note(struct local *local, neap_object *object, uint64_t value) {
    struct map *const hashes = &young_owner(local->spaces, header_of(object))->young.hashes;
    struct map_entry *const entry =
        map_insert(spaces_tables(local->spaces), hashes, (uintptr_t)object);
    if (entry != NULL) {
        entry->value = value;
    }
    return entry != NULL;
}

/* Only another thread's bits need the slow instruction. */
static void flag(const struct local *local, neap_object *object) {
    if (local->spaces->memory->lock.is_shared) {
        __atomic_fetch_or(header_of(object), HEADER_HASH_ASKED, __ATOMIC_RELAXED);
    } else {
        *header_of(object) |= HEADER_HASH_ASKED;
    }
}

bool stable_copy_note(struct local *local, neap_object *object, const neap_object *copy) {
    if (!note(local, object, (uintptr_t)copy | IS_COPY)) {
        return false;
    }
    flag(local, object);
    return true;
}

void stable_copies_prune(struct local *local) {
    struct young *const young = &local->young;
    if (young_holds_only_pins(young)) {
        MAP_EACH(entry, &young->hashes) {
            entry->value = map_find(&young->pins, entry->key) != NULL ? entry->value : 0;
        }
    }
}

static uint32_t hash_of_young(const struct spaces *spaces, const neap_object *object) {
    const struct map_entry *const entry = entry_of(spaces, object);
    return entry != NULL ? (uint32_t)entry->value : spread((uintptr_t)object);
}

void young_copy(const struct spaces *spaces, neap_word *copy, const neap_word *header,
                size_t words) {
    memcpy(copy, header, 8 * words);
    if (*copy & HEADER_HASH_ASKED) {
        copy[words] = hash_of_young(spaces, header + 1);
        copy[0] ^= HEADER_HASH_ASKED | HEADER_HASH_WORD;
    }
}

static uint32_t hash_young(struct local *local, neap_object *object) {
    WITH_LOCK(&local->spaces->memory->lock, &local->public);
    if (!(neap_object_header(object) & HEADER_HASH_ASKED)) {
        note(local, object, next_hash(local));
        flag(local, object);
        young_owner(local->spaces, header_of(object))->young.growth += sizeof(neap_word);
    }
    return hash_of_young(local->spaces, object);
}

uint32_t identity_hash(struct local *local, neap_object *object) {
    if (neap_object_header(object) & HEADER_HASH_ASKED) {
        WITH_LOCK(&local->spaces->memory->lock, &local->public);
        neap_object *const copy = stable_copy_of(local->spaces, object);
        object = copy != NULL ? copy : object;
    }
    neap_word *const header = header_of(object);
    neap_word word = neap_object_header(object);
    const struct plan *const plan = &local->spaces->layouts->plans[header_layout_id(word)];
    if (plan->stride_bytes == 0) {
        while (!(word & HEADER_HASHED)) {
            const neap_word hashed =
                header_with_len((uint32_t)word | HEADER_HASHED, next_hash(local));
            if (__atomic_compare_exchange_n(header, &word, hashed, true, __ATOMIC_RELAXED,
                                            __ATOMIC_RELAXED)) {
                word = hashed;
            }
        }
        return header_len(word);
    }
    if (word & HEADER_HASH_WORD) {
        return (uint32_t)header[plan_words(plan, word)];
    }
    return reference_is_young(spaces_map(local->spaces), (uintptr_t)object)
               ? hash_young(local, object)
               : spread((uintptr_t)object);
}
