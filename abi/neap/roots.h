/* Roots: C locals, globals, handles and callbacks over a client's stack. None of it collects. */
#ifndef NEAP_ROOTS_H
#define NEAP_ROOTS_H

#include <neap/mutator.h>

NEAP_BEGIN_DECLS

/* C locals, which are written with no barrier. Scopes close in the reverse order of opening. A
 * local that was rooted before a frame began, and is assigned inside it, must be handed to that
 * frame's boundaries, and so must one whose scope lies under an open scope of another fiber. */
typedef struct neap_scope {
    struct neap_scope *outer;
    neap_mutator *mutator;
    const neap_frame *frame;
    void *const *addresses;
    uint32_t count;
    neap_repr repr;
} neap_scope;

NEAP_INLINE void neap_scope_open(neap_mutator *mutator, neap_scope *scope, void *const *addresses,
                                 uint32_t count, neap_repr repr) {
    scope->outer = mutator->scopes;
    scope->mutator = mutator;
    scope->frame = mutator->frame;
    scope->addresses = addresses;
    scope->count = count;
    scope->repr = repr;
    /* Hides from gcc's warnings that the address of a local outlives this call, as it must. */
    __asm__("" : "+r"(scope));
    mutator->scopes = scope;
}

NEAP_INLINE void neap_scope_close(const neap_scope *scope) {
    scope->mutator->scopes = scope->outer;
}

/* Roots initialised pointer variables until the end of the block: NEAP_ROOTS(m, &list, &item). */
#define NEAP_ROOTS(mutator, ...) NEAP_ROOTS_OF(mutator, NEAP_REPR_REF, __VA_ARGS__)

/* The same for variables of another representation. */
#define NEAP_ROOTS_OF(mutator, repr, ...) NEAP_ROOTS_AT_(__COUNTER__, mutator, repr, __VA_ARGS__)
#define NEAP_ROOTS_AT_(n, ...) NEAP_ROOTS_NAMED_(n, __VA_ARGS__)
#define NEAP_ROOTS_NAMED_(n, mutator, repr, ...)                                                   \
    void *const neap_addresses_##n[] = {__VA_ARGS__};                                              \
    __attribute__((cleanup(neap_scope_close))) neap_scope neap_scope_##n;                          \
    neap_scope_open(mutator, &neap_scope_##n, neap_addresses_##n,                                  \
                    sizeof neap_addresses_##n / sizeof(void *), repr)

/* Makes initialised slots outside the heap roots. From then on they are written through the
 * barrier. Returns NEAP_OUT_OF_MEMORY. */
NEAP_API neap_status neap_global_add(neap_mutator *mutator, neap_slots slots);
/* Returns NEAP_BAD_ARGUMENT if no global starts at `first`. */
NEAP_API neap_status neap_global_remove(neap_mutator *mutator, const void *first);

/* A root at a fixed address, for a reference that the host holds for a while. */
typedef struct neap_handle {
    neap_object *object; /* read it freely, and write it with neap_handle_set */
} neap_handle;

/* Returns null with NEAP_OUT_OF_MEMORY. */
NEAP_API neap_handle *neap_handle_new(neap_mutator *mutator, neap_object *object);
NEAP_API void neap_handle_set(neap_mutator *mutator, neap_handle *handle, neap_object *object);
/* Accepts null. */
NEAP_API void neap_handle_free(neap_mutator *mutator, neap_handle *handle);

/* Reports slots with <neap/trace.h>. Every collection calls it, and no boundary does: at step 3
 * the client hands each boundary the slots that its frame has written. */
typedef void neap_root_function(neap_tracer *tracer, void *context);

/* Returns NEAP_OUT_OF_MEMORY. */
NEAP_API neap_status neap_roots_add(neap_mutator *mutator, neap_root_function *trace,
                                    void *context);
/* Returns NEAP_BAD_ARGUMENT if the pair was never added. */
NEAP_API neap_status neap_roots_remove(neap_mutator *mutator, neap_root_function *trace,
                                       void *context);

NEAP_END_DECLS

#endif
