/* Mistakes that must not compile. With MISTAKE undefined this is a correct program, and with it set
 * to a case's number that one line goes wrong. It is compiled as C and as C++. */
#include <neap/neap.h>

#ifndef MISTAKE
#define MISTAKE 0
#endif

struct point {
    int64_t x, y;
};

/* As large and as aligned as a point, so that only its type tells them apart. */
struct extent {
    int64_t width, height;
};

struct node {
    struct node *next;
    int64_t key;
    int32_t small;
    char name[8];
    struct node *children[2];
    neap_object *any;
    struct opaque *hidden;
    struct node *const parent;
    struct {
        neap_word payload, tag;
    } pair;
    neap_word *items;
    neap_word words[1];
};

NEAP_TYPE(point_type, struct point);
NEAP_DESCRIPTOR(extent_descriptor, struct extent, "Extent", .flags = 0);

#if MISTAKE == 1 /* a handle of another struct: is not the C type of */
NEAP_PAYLOAD(extent_type, struct point, extent_descriptor);
#else
NEAP_PAYLOAD(extent_type, struct extent, extent_descriptor);
#endif

#if MISTAKE == 2 /* a handle of a narrower integer: is not the C type of */
NEAP_PAYLOAD(count_type, int32_t, neap_int_descriptor);
#else
NEAP_PAYLOAD(count_type, int64_t, neap_int_descriptor);
#endif

#if MISTAKE == 3 /* an integer listed as a reference: must be a pointer */
NEAP_TYPE(node_type, struct node, key);
#elif MISTAKE == 4  /* a reference that is no member: no member */
NEAP_TYPE(node_type, struct node, previous);
#elif MISTAKE == 13 /* eight characters listed as a reference: must be a pointer */
NEAP_TYPE(node_type, struct node, name);
#else
NEAP_TYPE(node_type, struct node, next, any, hidden, parent);
#endif

#if MISTAKE == 5 /* a tagged field that is narrower than a word: is one word */
const neap_field tagged = NEAP_FIELD(struct node, small, NEAP_REPR_TAGGED);
#elif MISTAKE == 14 /* an array as one field: is one word */
const neap_field tagged = NEAP_FIELD(struct node, children, NEAP_REPR_REF);
#else
const neap_field tagged = NEAP_FIELD(struct node, key, NEAP_REPR_TAGGED);
#endif
const neap_field paired = NEAP_FIELD(struct node, pair, NEAP_REPR_PAIRED);

#if MISTAKE == 15 /* a pointer as a tail: must be an array */
NEAP_TYPE_WITH_TAIL(vector_type, struct node, items, NEAP_REPR_REF, next);
#else
NEAP_TYPE_WITH_TAIL(vector_type, struct node, words, NEAP_REPR_REF, next);
#endif

NEAP_DESCRIPTOR_DECLARE(shared_descriptor, struct point);
NEAP_DESCRIPTOR_DEFINE(shared_descriptor, "Point", .fields = &tagged, .tail_fields = &paired);

#ifdef __cplusplus
struct owner {
    int64_t count;
    ~owner();
};
NEAP_DESCRIPTOR(owner_descriptor, owner, "Owner", .flags = NEAP_LAYOUT_BORN_STABLE);
NEAP_PAYLOAD(owner_type, owner, owner_descriptor);
#if MISTAKE == 101 /* a handle of a type with a destructor: trivially copyable */
NEAP_TYPE(plain_type, owner);
#endif

template <class T> T *use_in_template(neap_mutator *mutator, T *node) {
#if MISTAKE == 102 /* a new object with a destructor: trivially copyable */
    (void)NEAP_NEW(mutator, owner_type, owner{1});
#else
    (void)NEAP_ALLOC(mutator, owner_type, 0);
#endif
    NEAP_STORE(mutator, node->next, nullptr);
    NEAP_STORE(mutator, node->any, NEAP_NEW(mutator, point_type, point{node->key, 2}));
    return NEAP_AS(mutator, node_type, nullptr);
}
template node *use_in_template(neap_mutator *, node *);
#endif

void use(neap_mutator *mutator, struct node *node, struct point point, struct extent extent);

void use(neap_mutator *mutator, struct node *node, struct point point, struct extent extent) {
#if MISTAKE == 6 /* a value of another struct: invalid initializer|incompatible type|conversion */
    (void)NEAP_NEW(mutator, point_type, extent);
#elif MISTAKE == 7 /* a pointer in place of a struct: is not of the C type */
    (void)NEAP_NEW(mutator, point_type, &point);
#else
    (void)NEAP_NEW(mutator, point_type, point);
#endif

#if MISTAKE == 8 /* a double as an Int: is not of the C type */
    (void)NEAP_NEW(mutator, neap_int, 0.5);
#elif MISTAKE == 9 /* a pointer as an Int: is not of the C type */
    (void)NEAP_NEW(mutator, neap_int, node);
#else
    (void)NEAP_NEW(mutator, neap_int, 0);
#endif

#if MISTAKE == 10 /* an integer as a Float: is not of the C type */
    (void)NEAP_NEW(mutator, neap_float, 1);
#else
    (void)NEAP_NEW(mutator, neap_float, 1.0);
#endif

#if MISTAKE == 11 /* a read into another struct: incompatible type|operator=|overloaded */
    extent = NEAP_READ(point_type, &point);
#elif MISTAKE == 16 /* a read of an integer: named by a pointer|no matching|invalid conv */
    point = NEAP_READ(point_type, node->key);
#elif MISTAKE == 17 /* a read of a pointer's address: named by a pointer */
    point = NEAP_READ(point_type, &node->any);
#else
    point = NEAP_READ(point_type, &point);
    node->key = NEAP_READ(neap_int, NEAP_NEW(mutator, neap_int, node->small));
    node->key = NEAP_READ(neap_int, node->hidden);
    point = NEAP_READ(point_type, NEAP_NEW(mutator, point_type, (struct point){node->key, 1}));
#endif

#if MISTAKE == 18 /* a test of an integer: named by a pointer|no matching|invalid conv */
    (void)NEAP_AS(mutator, node_type, node->key);
#elif MISTAKE == 19 /* a test of a pointer's address: named by a pointer */
    (void)NEAP_AS(mutator, node_type, &node);
#else
    (void)NEAP_AS(mutator, node_type, node->any);
    (void)NEAP_AS(mutator, node_type, NULL);
#endif

#if MISTAKE == 12 /* a barrier on an integer field: must be a pointer */
    NEAP_STORE(mutator, node->key, node);
#elif MISTAKE == 20 /* a barrier on a whole array: must be a pointer */
    NEAP_STORE(mutator, node->children, &node);
#elif MISTAKE == 21 /* a barrier on a field's address: lvalue|assignable */
    NEAP_STORE(mutator, &node->next, &node);
#elif MISTAKE == 22 /* a barrier on a constant: read-only|const-qualified */
    NEAP_STORE(mutator, node->parent, node);
#elif MISTAKE == 23 /* a store of &pointer: type of the place|cannot (conv|init) */
    NEAP_STORE(mutator, node->next, &node);
#elif MISTAKE == 24 /* a store of an integer: type of the place|invalid conversion|cannot init */
    NEAP_STORE(mutator, node->any, node->key);
#elif MISTAKE == 25 /* a store to a slot: type of the place|cannot (conv|init) */
    NEAP_STORE(mutator, node->items, node);
#else
    NEAP_STORE(mutator, node->next, node);
    NEAP_STORE(mutator, node->next, NULL);
    NEAP_STORE(mutator, node->any, NEAP_NEW(mutator, point_type, (struct point){node->key, 1}));
    NEAP_STORE(mutator, NEAP_AS(mutator, node_type, node)->next, 0);
    NEAP_STORE(mutator, node->any, node->hidden);
    NEAP_STORE(mutator, node->hidden, node->hidden);
    NEAP_STORE(mutator, node->children[1], NEAP_ALLOC(mutator, node_type, 0));
#endif
    (void)point;
    (void)extent;
}
