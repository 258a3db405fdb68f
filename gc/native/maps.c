/* Stack maps: their table, the walks over an activation's native frames that find the slots which
 * they describe, and the slow paths that compiled code calls.
 *
 * A collection reaches native frames through their table's root callback. A back-edge calls no
 * callback, so its slots are gathered into scopes of the innermost frame. */
#include "config.h"

#include "gc/runtime/heap.h"

#ifdef HAVE_LIBUNWIND
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#endif

/* One call in compiled code. */
struct site {
    uint32_t count;
    bool entered_frame;
    neap_native_slots slots[];
};

enum {
    REFERENCE_REPRS = NEAP_REPR_PAIRED - NEAP_REPR_REF + 1
};

struct neap_stack_maps {
    /* The scope of each activation with these maps lists this, with a count of zero. */
    void *signature;
    struct mutator *mutator;
    neap_native_walk walk;
    struct map sites; /* by return address */
    /* The slots that a back-edge is carrying, for each representation. */
    VECTOR(void *) carried[REFERENCE_REPRS];
};

static const struct site *site_at(const neap_stack_maps *maps, uintptr_t return_address) {
    const struct map_entry *const entry = map_find(&maps->sites, return_address);
    return entry != NULL ? (const struct site *)entry->value : NULL;
}

struct visitor {
    neap_stack_maps *maps;
    neap_tracer *tracer;  /* or null, to gather what a back-edge carries */
    neap_error *inquirer; /* if it only wants to know that every frame can be read */
    bool failed;          /* to find or to gather them all */
};

static void visit(struct visitor *visitor, void *first, const neap_native_slots *slots) {
    if (visitor->tracer != NULL) {
        neap_trace_slots(visitor->tracer, neap_slots_of(first, slots->count, slots->repr));
        return;
    }
    neap_stack_maps *const maps = visitor->maps;
    for (size_t i = 0; i < slots->count; i++) {
        visitor->failed |=
            !VECTOR_PUSH(tables_of(maps->mutator), maps->carried[slots->repr - NEAP_REPR_REF],
                         (neap_word *)first + i * neap_repr_stride(slots->repr));
    }
}

static void report_fault(struct visitor *visitor, const char *fault, uintptr_t return_address) {
    if (visitor->inquirer != NULL && !visitor->failed) {
        error_set(visitor->inquirer, NEAP_CORRUPT,
                  "the heap cannot collect: the call that returns to %p %s", (void *)return_address,
                  fault);
    }
    visitor->failed = true;
}

/* Offsets count from `base`. Registers are found by libunwind's `cursor`, or else give null. */
static void *locate(char *base, void *cursor, const neap_native_slots *slots) {
#ifdef HAVE_LIBUNWIND
    unw_save_loc_t saved;
    if (slots->place == NEAP_PLACE_REGISTER) {
        const bool found =
            unw_get_save_loc(cursor, slots->at, &saved) == 0 && saved.type == UNW_SLT_MEMORY;
        return found ? (void *)saved.u.addr : NULL;
    }
#endif
    (void)cursor;
    return base + slots->at;
}

/* Visits the frame that `address` returns to, and says whether the walk goes on to its caller. */
static bool visit_frame(struct visitor *visitor, uintptr_t address, char *base, void *cursor) {
    const struct site *const site = site_at(visitor->maps, address);
    if (site == NULL) {
        /* Only libunwind passes through the frames of C functions. */
        if (cursor == NULL) {
            report_fault(visitor, "has no stack map", address);
        }
        return true;
    }
    for (uint32_t i = 0; i < site->count; i++) {
        void *const first = locate(base, cursor, &site->slots[i]);
        if (first == NULL) {
            report_fault(visitor, "maps a register that is not saved", address);
        } else if (visitor->inquirer == NULL) {
            visit(visitor, first, &site->slots[i]);
        }
    }
    visitor->maps->mutator->local.stats.frames_scanned += visitor->inquirer == NULL;
    return visitor->inquirer != NULL || visitor->tracer != NULL || !site->entered_frame;
}

/* The C function that opened the activation may keep anything in the frame pointer's register, but
 * not an address among the frames that it has called. The innermost frame may lie anywhere. */
static void walk_frame_pointers(struct visitor *visitor, const neap_activation *activation) {
    uintptr_t address = (uintptr_t)activation->exit_address;
    uintptr_t lowest = 0;
    char *frame = activation->exit_frame;
    while (address != 0 && (uintptr_t)frame > lowest &&
           (lowest == 0 || (uintptr_t)frame < (uintptr_t)activation->base) &&
           visit_frame(visitor, address, frame, NULL)) {
        const neap_word *const record = (const neap_word *)frame;
        lowest = (uintptr_t)frame;
        frame = (char *)record[0];
        address = record[1];
    }
}

#ifdef HAVE_LIBUNWIND
/* Visits every mapped frame from here up to the activation, those of inner activations too. */
static OUT_OF_LINE void walk_unwinding(struct visitor *visitor, const neap_activation *activation) {
    /* Puts every callee-saved register in memory, from where it is restored. */
    __builtin_unwind_init();
    unw_context_t context;
    unw_cursor_t cursor;
    unw_word_t address = 0;
    unw_word_t stack = 0;
    bool stepped = unw_getcontext(&context) == 0 && unw_init_local(&cursor, &context) == 0;
    while (stack < (uintptr_t)activation->base) {
        if (!stepped || unw_step(&cursor) <= 0) {
            report_fault(visitor, "is in a frame that libunwind cannot step through", address);
            return;
        }
        stepped = unw_get_reg(&cursor, UNW_REG_IP, &address) == 0 &&
                  unw_get_reg(&cursor, UNW_REG_SP, &stack) == 0;
        if (!visit_frame(visitor, address, (char *)stack, &cursor)) {
            return;
        }
    }
}
#endif

static void walk(struct visitor *visitor, const neap_activation *activation) {
#ifdef HAVE_LIBUNWIND
    if (visitor->maps->walk == NEAP_WALK_UNWIND) {
        walk_unwinding(visitor, activation);
        return;
    }
#endif
    walk_frame_pointers(visitor, activation);
}

static void walk_activations(struct visitor *visitor) {
    const neap_activation *last = NULL;
    for (const neap_scope *scope = visitor->maps->mutator->public.scopes; scope != NULL;
         scope = scope->outer) {
        if (scope->addresses == &visitor->maps->signature) {
            /* One walk by libunwind, to the outermost activation, covers them all. */
            if (last != NULL && visitor->maps->walk == NEAP_WALK_FRAME_POINTER) {
                walk(visitor, last);
            }
            last = (const neap_activation *)scope;
        }
    }
    if (last != NULL) {
        walk(visitor, last);
    }
}

/* The table's root callback: reports every native frame of every activation. */
static void native_trace(neap_tracer *tracer, void *maps) {
    walk_activations(&(struct visitor){.maps = maps, .tracer = tracer});
}

/* Whether it would find them all. If not, it sets `error`. */
static bool native_is_traceable(void *maps, neap_error *error) {
    struct visitor visitor = {.maps = maps, .inquirer = error};
    walk_activations(&visitor);
    return !visitor.failed;
}

/* The table refuses any map that its walk could not honour. */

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

/* Activations. */

OUT_OF_LINE void neap_activation_open(neap_mutator *mutator, neap_activation *activation,
                                      neap_stack_maps *maps) {
    activation->exit_address = NULL;
    activation->exit_frame = NULL;
    activation->pins = NULL;
    activation->maps = maps;
    activation->base = __builtin_dwarf_cfa();
    neap_scope_open(mutator, &activation->scope, maps ? &maps->signature : NULL, 0, NEAP_REPR_REF);
}

OUT_OF_LINE void neap_native_poll(neap_activation *activation) {
    NEAP_NATIVE_EXIT(activation);
    neap_poll(activation->scope.mutator);
    neap_native_resume(activation);
}

OUT_OF_LINE void neap_native_loop(neap_activation *activation) {
    NEAP_NATIVE_EXIT(activation);
    /* The registers that are gathered must stay in memory until the boundary is over. */
    __builtin_unwind_init();
    neap_mutator *const mutator = activation->scope.mutator;
    neap_scope *const outer = mutator->scopes;
    /* The code may have returned from the frame that the activation was opened in. */
    if (activation->scope.frame > mutator->frame) {
        activation->scope.frame = mutator->frame;
    }
    struct visitor visitor = {.maps = activation->maps};
    neap_scope scopes[REFERENCE_REPRS];
    if (visitor.maps != NULL) {
        walk(&visitor, activation);
        for (int i = 0; i < REFERENCE_REPRS; i++) {
            neap_scope_open(mutator, &scopes[i], visitor.maps->carried[i].items,
                            (uint32_t)visitor.maps->carried[i].count, NEAP_REPR_REF + i);
            visitor.maps->carried[i].count = 0;
        }
    }
    if (visitor.failed) {
        neap_poll(mutator);
    } else {
        neap_frame_loop_slow(mutator, NEAP_NO_SLOTS);
    }
    mutator->scopes = outer;
    neap_native_resume(activation);
}

OUT_OF_LINE void neap_native_return(neap_activation *activation, neap_word *results, uint32_t count,
                                    neap_repr repr) {
    NEAP_NATIVE_EXIT(activation);
    neap_frame_return_slow(activation->scope.mutator, neap_slots_of(results, count, repr));
    neap_native_resume(activation);
}

OUT_OF_LINE neap_object *neap_native_alloc(neap_activation *activation, const neap_layout *layout,
                                           size_t len) {
    NEAP_NATIVE_EXIT(activation);
    neap_mutator *const mutator = activation->scope.mutator;
    neap_object *object = NULL;
    while ((object = neap_alloc(mutator, layout, len)) == NULL && neap_poll_retry(mutator)) {
    }
    neap_native_resume(activation);
    return object;
}
