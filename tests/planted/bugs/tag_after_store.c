/* A paired value gets its tag only after the barrier has looked at it.
 *
 * Diagnosis: missing-barrier: word 0 of the global .* before its tag
 */
#include "tests/planted/planted.h"

static neap_word value[2];

CLIENT(tag_after_store, NEAP_STEP_YOUNG) {
    struct cell *cell = cons(m, 1, NULL);
    NEAP_ROOTS(m, &cell);
    must_succeed(m, neap_global_add(m, neap_slots_of(value, 1, NEAP_REPR_PAIRED)));
    neap_poll(m);
    value[1] = mended;
    neap_store_word(m, value, (neap_word)cell, NEAP_REPR_PAIRED);
    value[1] = 1;
    neap_poll(m);
    print_list((struct cell *)value[0]);
}
