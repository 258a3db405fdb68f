/* Keeps a table of stack maps, and refuses any that its walk could not honour. */
#include "config.h"

#include "gc/native/maps.h"

#include <string.h>

neap_stack_maps *neap_stack_maps_new(neap_mutator *mutator, neap_native_walk walk) {
    struct mutator *const m = inner(mutator);
    if ((unsigned)walk > NEAP_WALK_UNWIND) {
        fail(m, NEAP_BAD_ARGUMENT, "%d is not a way to walk native frames", (int)walk);
        return NULL;
    }
    if (walk == NEAP_WALK_UNWIND && heap_is_shared(m->heap)) {
        fail(m, NEAP_BAD_ARGUMENT,
             "libunwind cannot walk another thread's frames, as a shared heap needs: walk by frame "
             "pointer");
        return NULL;
    }
#ifndef HAVE_LIBUNWIND
    if (walk == NEAP_WALK_UNWIND) {
        fail(m, NEAP_BAD_ARGUMENT, "this libneap was built without libunwind");
        return NULL;
    }
#endif
    LOCKED(m);
    neap_stack_maps *const maps = table_new(tables_of(m), sizeof *maps);
    if (maps == NULL ||
        !roots_add(m, (struct root_callback){.trace = native_trace,
                                             .context = maps,
                                             .is_traceable = native_is_traceable})) {
        table_free(tables_of(m), maps, sizeof *maps);
        fail_no_table(m, "stack maps");
        return NULL;
    }
    maps->mutator = m;
    maps->walk = walk;
    return maps;
}

static size_t site_bytes(uint32_t count) {
    return sizeof(struct site) + count * sizeof(neap_native_slots);
}

static void free_site(neap_heap *heap, const struct map_entry *entry) {
    struct site *const site = (struct site *)entry->value;
    table_free(&heap->memory.tables, site, site_bytes(site->count));
}

void neap_stack_maps_free(neap_stack_maps *maps) {
    if (maps == NULL) {
        return;
    }
    neap_heap *const heap = maps->mutator->heap;
    neap_roots_remove(&maps->mutator->public, native_trace, maps);
    MAP_EACH(entry, &maps->sites) {
        free_site(heap, entry);
    }
    map_free(&heap->memory.tables, &maps->sites);
    for (int i = 0; i < REFERENCE_REPRS; i++) {
        VECTOR_FREE(&heap->memory.tables, maps->carried[i]);
    }
    table_free(&heap->memory.tables, maps, sizeof *maps);
}

static const char *slots_fault(neap_native_walk walk, const neap_native_slots *slots) {
    if (!neap_repr_may_be_ref(slots->repr) || slots->repr > NEAP_REPR_PAIRED) {
        return "has a representation that is never a reference";
    }
    if ((unsigned)slots->place > NEAP_PLACE_REGISTER ||
        (slots->place == NEAP_PLACE_FRAME) != (walk == NEAP_WALK_FRAME_POINTER)) {
        return "is in a place that this table's walk cannot find";
    }
    if (slots->place != NEAP_PLACE_REGISTER) {
        return slots->at % 8 != 0 ? "is not on a word boundary" : NULL;
    }
    if (slots->at < 0 || slots->count * neap_repr_stride(slots->repr) != 1) {
        return "is not one word in one register";
    }
    return NULL;
}

neap_status neap_stack_maps_add(neap_stack_maps *maps, const neap_stack_map *map) {
    struct mutator *const m = maps->mutator;
    const uintptr_t address = (uintptr_t)map->return_address;
    if (address == 0 || site_at(maps, address) != NULL) {
        return fail(m, NEAP_BAD_ARGUMENT, "the return address %p is null, or has a stack map",
                    map->return_address);
    }
    for (uint32_t i = 0; i < map->count; i++) {
        const char *const fault = slots_fault(maps->walk, &map->slots[i]);
        if (fault != NULL) {
            return fail(m, NEAP_BAD_ARGUMENT, "slot %u of the stack map for %p %s", i,
                        map->return_address, fault);
        }
    }
    LOCKED(m);
    struct site *const site = table_new(tables_of(m), site_bytes(map->count));
    struct map_entry *const entry = site ? map_insert(tables_of(m), &maps->sites, address) : NULL;
    if (entry == NULL) {
        table_free(tables_of(m), site, site_bytes(map->count));
        return fail_no_table(m, "a stack map");
    }
    site->count = map->count;
    site->entered_frame = map->entered_frame;
    for (uint32_t i = 0; i < map->count; i++) {
        site->slots[i] = map->slots[i];
    }
    entry->value = (uintptr_t)site;
    return NEAP_OK;
}

/* A return address follows its call. Trying each costs less than it did to emit the code. */
void neap_stack_maps_remove(neap_stack_maps *maps, const void *code, size_t bytes) {
    for (size_t offset = 1; offset <= bytes && maps->sites.count != 0; offset++) {
        struct map_entry *const entry = map_find(&maps->sites, (uintptr_t)code + offset);
        if (entry != NULL) {
            free_site(maps->mutator->heap, entry);
            map_remove(tables_of(maps->mutator), &maps->sites, entry);
        }
    }
}
