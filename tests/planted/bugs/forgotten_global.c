/* A table of constants is never added to the roots.
 *
 * Diagnosis: stale-use: .*word 0 (byte offset 0) of a 'struct cell' that a collection
 */
#include "tests/planted/planted.h"

static struct cell *constants[4];

CLIENT(forgotten_global, NEAP_STEP_STABLE) {
    if (mended) {
        must_succeed(m, neap_global_add(m, neap_slots_of(constants, 4, NEAP_REPR_REF)));
    }
    for (int i = 0; i < 4; i++) {
        constants[i] = cons(m, i, NULL);
    }
    printf("%" PRId64 "\n", constants[0]->value + constants[3]->value);
}
