/* How many addresses a heap takes. They bound it for good, but other heaps need some too. */
#include "gc/runtime/heap.h"

/* For the stable space: enough that a small limit can be raised later. */
#define LEAST_ADDRESSES (4 * GIB)
#define MOST_MEMORY (512 * GIB) /* twice this must fit in an entry of the mark stack */

enum {
    FREELY_TAKEN = 16,    /* the part of the address space up to which heaps take all they want */
    SHARE_OF_REST = 4096, /* the part of what is left that each takes from then on */
    CROWD = 512,          /* heaps, whose mappings are a fifth of those that Linux allows */
};

static bool reserve(neap_heap *heap, size_t wanted, size_t needed) {
    struct address_map *const map = &heap->memory.map;
    const uint32_t mutators = heap->options.max_mutators;
    const size_t allowed = os_address_space_limit();
    if (heap->options.address_space != 0) {
        return address_map_reserve(map, wanted, heap->options.address_space, mutators, false);
    }
    if (allowed != SIZE_MAX && address_map_reserve(map, wanted, SIZE_MAX, mutators, true)) {
        return true;
    }
    address_map_release(map);
    if (!address_map_reserve(map, wanted, allowed / 2, mutators, false)) {
        return false;
    }
    const size_t taken = os_addresses_before(map->reservation);
    const size_t left = size_less(os_address_space(), taken);
    const size_t share = size_max(size_max(left / SHARE_OF_REST, size_min(left / 8, GIB)), needed);
    if (taken > os_address_space() / FREELY_TAKEN && map->reservation.bytes > share) {
        address_map_release(map);
        return address_map_reserve(map, wanted, share, mutators, false);
    }
    return true;
}

bool heap_reserve(neap_heap *heap) {
    const neap_options *const options = &heap->options;
    struct address_map *const map = &heap->memory.map;
    const bool is_given = options->limit != 0 && options->limit != NEAP_NO_LIMIT;
    const size_t memory =
        size_min(is_given ? options->limit : size_min(os_memory_size(), os_address_space_limit()),
                 MOST_MEMORY);
    const size_t for_others = (options->max_mutators - 1) * (64 * MIB);
    if (!reserve(heap, size_max(2 * memory, LEAST_ADDRESSES + for_others),
                 options->limit != 0 ? 3 * memory + 2 * for_others : 2 * for_others)) {
        return false;
    }
    heap->memory.limit = size_min(options->limit != 0 ? options->limit : memory / 4 * 3,
                                  address_map_highest_limit(map));
    heap->is_crowded = os_addresses_before(map->reservation) / CROWD >
                       size_max(map->reservation.bytes, LEAST_ADDRESSES);
    return options->max_mutators == 1 || address_map_leave_starter(map);
}
