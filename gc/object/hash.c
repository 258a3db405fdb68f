/* Identity hashes come from a counter, since resets hand out the same addresses again and again.
 *
 * A fixed-size object keeps its hash in its header. A young object that needs `len` keeps it in a
 * table until it is copied, and then in a word after its payload. One that never moves can go by
 * its address. The table is never told of deaths: only the header says whether an entry is valid.
 */
#include "gc/object/hash.h"

static uint32_t spread(uint64_t value) {
    return (uint32_t)(bits_mix(value) >> 32);
}

uint32_t hash_of_young(const struct mutator *m, const neap_object *object) {
    const struct map_entry *const entry = map_find(&m->young.hashes, (uintptr_t)object);
    return entry != NULL ? (uint32_t)entry->value : spread((uintptr_t)object);
}

uint32_t neap_identity_hash_slow(neap_mutator *mutator, neap_object *object) {
    struct mutator *const m = inner(mutator);
    neap_word *const header = header_of(object);
    const struct plan *const plan = &m->heap->layouts.plans.items[header_layout_id(*header)];
    if (plan->stride_bytes == 0) {
        if (!(*header & HEADER_HASHED)) {
            *header = header_with_len((uint32_t)*header | HEADER_HASHED, spread(++m->next_hash));
        }
        return header_len(*header);
    }
    if (*header & HEADER_HASH_WORD) {
        return (uint32_t)header[plan_words(plan, *header)];
    }
    if (!neap_object_is_young(mutator, object)) {
        return spread((uintptr_t)object);
    }
    if (!(*header & HEADER_HASH_ASKED)) {
        struct map_entry *const entry = map_insert(m->heap, &m->young.hashes, (uintptr_t)object);
        if (entry != NULL) {
            entry->value = spread(++m->next_hash);
        }
        *header |= HEADER_HASH_ASKED;
        m->young.growth += sizeof(neap_word);
    }
    return hash_of_young(m, object);
}
