/* Roots: C locals, globals, handles and callbacks over a client's stack. None of it collects. */
#ifndef NEAP_ROOTS_H
#define NEAP_ROOTS_H

#include <neap/mutator.h>
#include <neap/trace.h>

NEAP_BEGIN_DECLS

/* C locals, which are written with no barrier. Scopes close in the reverse order of opening. A
 * local that was rooted before a frame began, and is assigned inside it, must be handed to that
 * frame's boundaries, and so must one whose scope lies under an open scope of another fiber. */
typedef struct neap_scope {
    struct neap_scope *outer;
    /* NEAP_ROOTS keeps the addresses right after the scope, and its site here: a string with its
     * file and line, and after that another with its arguments. */
    const void *addresses;
    uint32_t count;
    uint16_t repr;
    uint16_t kind;
    const neap_frame *frame;
    neap_mutator *mutator; /* not set by NEAP_ROOTS */
} neap_scope;

/* The values are unlikely ones, so that a check can tell a scope from what has overwritten it. */
typedef enum neap_scope_kind {
    NEAP_SCOPE_WITH_ADDRESSES = 0x5ca1,
    NEAP_SCOPE_WITH_SITE,
} neap_scope_kind;

/* What neap_scope_open and NEAP_ROOTS have in common. */
NEAP_INLINE void neap_scope_link(neap_mutator *mutator, neap_scope *scope, uint32_t count,
                                 neap_repr repr, neap_scope_kind kind) {
    scope->outer = mutator->scopes;
    scope->frame = mutator->frame;
    scope->count = count;
    scope->repr = (uint16_t)repr;
    scope->kind = (uint16_t)kind;
    /* Hides from gcc's warnings that the address of a local outlives this call, as it must. */
    __asm__("" : "+r"(scope));
    mutator->scopes = scope;
}

/* Roots the `count` variables at `addresses`, an array that must last until the scope is closed. */
NEAP_INLINE void neap_scope_open(neap_mutator *mutator, neap_scope *scope, void *const *addresses,
                                 uint32_t count, neap_repr repr) {
    scope->mutator = mutator;
    scope->addresses = addresses;
    neap_scope_link(mutator, scope, count, repr, NEAP_SCOPE_WITH_ADDRESSES);
}

NEAP_INLINE void neap_scope_close(const neap_scope *scope) {
    scope->mutator->scopes = scope->outer;
}

/* Roots initialised pointer variables until the end of the block: NEAP_ROOTS(m, &list, &item). An
 * argument that is not the address of a pointer is an error, among the first 32. Reports of faults
 * name the variables and the line. */
#define NEAP_ROOTS(mutator, ...)                                                                   \
    NEAP_ASSERT_(NEAP_ALL_(NEAP_LEADS_TO_POINTER_, ~, __VA_ARGS__),                                \
                 "NEAP_ROOTS takes the addresses of pointer variables: is an & missing?");         \
    NEAP_ROOTS_AT_(__COUNTER__, __LINE__, #__VA_ARGS__, mutator, NEAP_REPR_REF, __VA_ARGS__)

/* The same for variables of another representation, which may be of any type of the right size. */
#define NEAP_ROOTS_OF(mutator, repr, ...)                                                          \
    NEAP_ASSERT_(NEAP_ALL_(NEAP_LEADS_TO_VALUE_, repr, __VA_ARGS__),                               \
                 "NEAP_ROOTS_OF takes the addresses of variables of one value: is an & missing?"); \
    NEAP_ROOTS_AT_(__COUNTER__, __LINE__, #__VA_ARGS__, mutator, repr, __VA_ARGS__)

/* How NEAP_ROOTS closes its scope. The library never sees one, so it takes no memory. */
typedef struct neap_scope_guard {
    neap_mutator *mutator;
    const neap_scope *scope;
} neap_scope_guard;

NEAP_INLINE void neap_scope_guard_close(const neap_scope_guard *guard) {
    guard->mutator->scopes = guard->scope->outer;
}

#define NEAP_ROOTS_AT_(n, line, ...) NEAP_ROOTS_NAMED_(n, line, __VA_ARGS__)
#define NEAP_ROOTS_NAMED_(n, line, names, owner, repr, ...)                                        \
    void *const neap_given_##n[] = {__VA_ARGS__};                                                  \
    struct {                                                                                       \
        neap_scope scope;                                                                          \
        void *addresses[sizeof neap_given_##n / sizeof(void *)];                                   \
    } neap_roots_##n;                                                                              \
    __attribute__((cleanup(neap_scope_guard_close), unused))                                       \
    const neap_scope_guard neap_guard_##n = {owner, &neap_roots_##n.scope};                        \
    _Pragma("GCC unroll 32") for (size_t neap_i_ = 0;                                              \
                                  neap_i_ < sizeof neap_given_##n / sizeof(void *); neap_i_++) {   \
        neap_roots_##n.addresses[neap_i_] = neap_given_##n[neap_i_];                               \
    }                                                                                              \
    neap_roots_##n.scope.addresses = __FILE__ ":" #line "\0" names;                                \
    neap_scope_link(neap_guard_##n.mutator, &neap_roots_##n.scope,                                 \
                    sizeof neap_given_##n / sizeof(void *), repr, NEAP_SCOPE_WITH_SITE)

/* A paired value may be given by its first word, or whole. */
#define NEAP_LEADS_TO_VALUE_(repr, address)                                                        \
    (sizeof(__typeof__(*(address))) == 8 ||                                                        \
     (sizeof(__typeof__(*(address))) == 16 &&                                                      \
      NEAP_IF_CONSTANT_(repr, NEAP_REPR_PAIRED) == NEAP_REPR_PAIRED))
#ifdef __cplusplus
#define NEAP_IF_CONSTANT_(value, otherwise) (__builtin_constant_p(value) ? (value) : (otherwise))
#else
#define NEAP_IF_CONSTANT_(value, otherwise)                                                        \
    __builtin_choose_expr(__builtin_constant_p(value), value, otherwise)
#endif

/* Whether `test(x, address)` holds for each address. The list is filled up with ones that pass. */
#define NEAP_ALL_(test, x, ...)                                                                    \
    NEAP_ALL_FILLED_(test, x, __VA_ARGS__, NEAP_FILL_, NEAP_FILL_, NEAP_FILL_, NEAP_FILL_)
#define NEAP_FILL_                                                                                 \
    (void **)0, (void **)0, (void **)0, (void **)0, (void **)0, (void **)0, (void **)0, (void **)0
#define NEAP_ALL_FILLED_(...) (NEAP_16_(__VA_ARGS__) && NEAP_NEXT_16_(__VA_ARGS__))
#define NEAP_16_(t, x, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, ...)                        \
    (t(x, a) && t(x, b) && t(x, c) && t(x, d) && t(x, e) && t(x, f) && t(x, g) && t(x, h) &&       \
     t(x, i) && t(x, j) && t(x, k) && t(x, l) && t(x, m) && t(x, n) && t(x, o) && t(x, p))
#define NEAP_NEXT_16_(t, x, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, ...)                   \
    NEAP_16_(t, x, __VA_ARGS__)

/* Makes initialised slots outside the heap roots. From then on they are written through the
 * barrier. May fail for room. */
NEAP_API neap_status neap_global_add(neap_mutator *mutator, neap_slots slots);
/* Returns NEAP_BAD_ARGUMENT if no global starts at `first`. */
NEAP_API neap_status neap_global_remove(neap_mutator *mutator, const void *first);

/* A root at a fixed address, for a reference that the host holds for a while. */
typedef struct neap_handle {
    neap_object *object; /* read it freely, and write it with neap_handle_set */
} neap_handle;

/* Returns null if it fails for room. */
NEAP_API neap_handle *neap_handle_new(neap_mutator *mutator, neap_object *object);
NEAP_API void neap_handle_set(neap_mutator *mutator, neap_handle *handle, neap_object *object);
/* Accepts null. */
NEAP_API void neap_handle_free(neap_mutator *mutator, neap_handle *handle);

/* Reports slots with <neap/trace.h>. Every collection calls it, and no boundary does: at step 3
 * the client hands each boundary the slots that its frame has written. */
typedef void neap_root_function(neap_tracer *tracer, void *context);

/* May fail for room. */
NEAP_API neap_status neap_roots_add(neap_mutator *mutator, neap_root_function *trace,
                                    void *context);
/* Returns NEAP_BAD_ARGUMENT if the pair was never added. */
NEAP_API neap_status neap_roots_remove(neap_mutator *mutator, neap_root_function *trace,
                                       void *context);

/* These give a root the name by which reports of faults call it, until it is removed. The name is
 * copied. They return NEAP_BAD_ARGUMENT if the name is null or there is no such root, and
 * NEAP_OUT_OF_MEMORY. */
NEAP_API neap_status neap_global_set_name(neap_mutator *mutator, const void *first,
                                          const char *name);
NEAP_API neap_status neap_handle_set_name(neap_mutator *mutator, const neap_handle *handle,
                                          const char *name);
NEAP_API neap_status neap_roots_set_name(neap_mutator *mutator, neap_root_function *trace,
                                         const void *context, const char *name);

NEAP_END_DECLS

#endif
