/* Mistakes that must not compile. With MISTAKE undefined this is a correct program, and with it set
 * to a case's number that one line goes wrong. */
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

#if MISTAKE == 3 /* an integer listed as a reference: negative */
NEAP_TYPE(node_type, struct node, key);
#elif MISTAKE == 4 /* a reference that is no member: no member */
NEAP_TYPE(node_type, struct node, previous);
#else
NEAP_TYPE(node_type, struct node, next);
#endif

#if MISTAKE == 5 /* a tagged field that is narrower than a word: negative */
const neap_field tagged = NEAP_FIELD(struct node, small, NEAP_REPR_TAGGED);
#else
const neap_field tagged = NEAP_FIELD(struct node, key, NEAP_REPR_TAGGED);
#endif

void use(neap_mutator *mutator, struct node *node, struct point point, struct extent extent);

void use(neap_mutator *mutator, struct node *node, struct point point, struct extent extent) {
#if MISTAKE == 6 /* a value of another struct: invalid initializer|incompatible type */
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

#if MISTAKE == 11 /* a read into another struct: incompatible type */
    extent = NEAP_READ(point_type, &point);
#else
    point = NEAP_READ(point_type, &point);
#endif

#if MISTAKE == 12 /* a barrier on an integer field: invalid type argument|requires pointer */
    NEAP_STORE(mutator, node->key, node);
#else
    NEAP_STORE(mutator, node->next, node);
#endif
    (void)point;
    (void)extent;
}
