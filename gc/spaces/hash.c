/* Identity hashes come from a counter, since resets hand out the same addresses again and again.
 *
 * A fixed-size object keeps its hash in its header. A young object that needs `len` keeps it in a
 * table until it is copied, and then in a word after its payload. One that never moves can go by
 * its address. The table is never told of deaths: only the header says if an entry is valid. */
#include "gc/spaces/local.h"

static uint32_t spread(uint64_t value) {
    return (uint32_t)(bits_mix(value) >> 32);
}

uint32_t hash_of_young(const struct spaces *spaces, const neap_object *object) {
    const struct map_entry *const entry =
        map_find(&young_owner(spaces, header_of(object))->young.hashes, (uintptr_t)object);
    return entry != NULL ? (uint32_t)entry->value : spread((uintptr_t)object);
}

static uint32_t hash_young(struct local *local, neap_object *object) {
    WITH_LOCK(&local->spaces->memory->lock, &local->public);
    if (!(neap_object_header(object) & HEADER_HASH_ASKED)) {
        struct young *const young = &young_owner(local->spaces, header_of(object))->young;
        struct map_entry *const entry =
            map_insert(spaces_tables(local->spaces), &young->hashes, (uintptr_t)object);
        if (entry != NULL) {
            entry->value = spread(++local->next_hash);
        }
        __atomic_fetch_or(header_of(object), HEADER_HASH_ASKED, __ATOMIC_RELAXED);
        young->growth += sizeof(neap_word);
    }
    return hash_of_young(local->spaces, object);
}

uint32_t identity_hash(struct local *local, neap_object *object) {
    neap_word *const header = header_of(object);
    neap_word word = neap_object_header(object);
    const struct plan *const plan = &local->spaces->layouts->plans[header_layout_id(word)];
    if (plan->stride_bytes == 0) {
        while (!(word & HEADER_HASHED)) {
            const neap_word hashed =
                header_with_len((uint32_t)word | HEADER_HASHED, spread(++local->next_hash));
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
