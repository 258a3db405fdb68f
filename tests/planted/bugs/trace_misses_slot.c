/* A trace function reports one slot too few of a malloc buffer.
 *
 * Diagnosis: stale-use: .*'struct cell' that a collection has freed
 */
#include "tests/planted/planted.h"

struct vector {
    struct cell **items;
    uint32_t count;
};

static void trace_vector(neap_object *object, neap_tracer *tracer) {
    const struct vector *const vector = object;
    const uint32_t count = vector->count - (vector->count != 0 && !mended);
    neap_trace_slots(tracer, neap_slots_of(vector->items, count, NEAP_REPR_REF));
}

static void drop_vector(neap_object *object) {
    free(((struct vector *)object)->items);
}

NEAP_DESCRIPTOR(vector_descriptor, struct vector, "Vector",
                .operations = {.trace = trace_vector, .drop = drop_vector});
NEAP_PAYLOAD(vector_type, struct vector, vector_descriptor);

CLIENT(trace_misses_slot, NEAP_STEP_STABLE) {
    struct vector *vector = must(m, NEAP_ALLOC(m, vector_type, 0));
    NEAP_ROOTS(m, &vector);
    vector->items = must(m, calloc(1, sizeof *vector->items));
    vector->items[0] = cons(m, 1, NULL);
    vector->count = 1;
    print_list(cons(m, 2, NULL));
    print_list(vector->items[0]);
}
