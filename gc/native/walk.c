/* Activations: the walks over their native frames, and the slow paths that compiled code calls.
 *
 * A collection reaches native frames through their table's root callback. A back-edge calls no
 * callback, so its slots are gathered into scopes of the innermost frame. */
#include "config.h"

#include "gc/native/maps.h"

#ifdef HAVE_LIBUNWIND
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#endif

struct visitor {
    neap_stack_maps *maps;
    neap_tracer *tracer;  /* or null, to gather what a back-edge carries */
    neap_error *inquirer; /* if it only wants to know that every frame can be read */
    bool failed;          /* to find or to gather them all */
};

static void visit(struct visitor *visitor, void *first, const neap_native_slots *slots) {
    if (visitor->inquirer != NULL) {
        return;
    }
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

/* Counts a frame that was visited, and says whether the walk goes on to its caller. */
static bool goes_on(const struct visitor *visitor, const struct site *site) {
    if (visitor->inquirer != NULL) {
        return true;
    }
    visitor->maps->mutator->local.stats.frames_scanned++;
    return visitor->tracer != NULL || !site->entered_frame;
}

static void report_fault(struct visitor *visitor, const char *fault, uintptr_t return_address) {
    if (visitor->inquirer != NULL && !visitor->failed) {
        error_set(visitor->inquirer, NEAP_CORRUPT,
                  "the heap cannot collect: the call that returns to %p %s", (void *)return_address,
                  fault);
    }
    visitor->failed = true;
}

/* The C function that opened the activation may keep anything in the frame pointer's register, but
 * not an address among the frames that it has called. */
static void walk_frame_pointers(struct visitor *visitor, const neap_activation *activation) {
    uintptr_t address = (uintptr_t)activation->exit_address;
    uintptr_t lowest = 0;
    char *frame = activation->exit_frame;
    while (address != 0 && (uintptr_t)frame > lowest &&
           (uintptr_t)frame < (uintptr_t)activation->base) {
        const struct site *const site = site_at(visitor->maps, address);
        if (site == NULL) {
            report_fault(visitor, "has no stack map", address);
        }
        for (uint32_t i = 0; site != NULL && i < site->count; i++) {
            visit(visitor, frame + site->slots[i].at, &site->slots[i]);
        }
        if (site != NULL && !goes_on(visitor, site)) {
            return;
        }
        const neap_word *const record = (const neap_word *)frame;
        lowest = (uintptr_t)frame;
        frame = (char *)record[0];
        address = record[1];
    }
}

#ifdef HAVE_LIBUNWIND
static void *locate(unw_cursor_t *cursor, unw_word_t stack, const neap_native_slots *slots) {
    if (slots->place == NEAP_PLACE_STACK) {
        return (char *)stack + slots->at;
    }
    unw_save_loc_t saved;
    const bool found =
        unw_get_save_loc(cursor, slots->at, &saved) == 0 && saved.type == UNW_SLT_MEMORY;
    return found ? (void *)saved.u.addr : NULL;
}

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
        const struct site *const site = site_at(visitor->maps, address);
        for (uint32_t i = 0; site != NULL && i < site->count; i++) {
            void *const first = locate(&cursor, stack, &site->slots[i]);
            if (first == NULL) {
                report_fault(visitor, "maps a register that is not saved", address);
            } else {
                visit(visitor, first, &site->slots[i]);
            }
        }
        if (site != NULL && !goes_on(visitor, site)) {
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

void native_trace(neap_tracer *tracer, void *maps) {
    walk_activations(&(struct visitor){.maps = maps, .tracer = tracer});
}

bool native_is_traceable(void *maps, neap_error *error) {
    struct visitor visitor = {.maps = maps, .inquirer = error};
    walk_activations(&visitor);
    return !visitor.failed;
}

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
