/* A global is a root, but is assigned with no barrier.
 *
 * Diagnosis: missing-barrier: word 0 of the global
 */
#include "tests/planted/planted.h"

static struct cell *latest;

CLIENT(global_without_barrier, NEAP_STEP_YOUNG) {
    must_succeed(m, neap_global_add(m, neap_slots_of(&latest, 1, NEAP_REPR_REF)));
    if (mended) {
        NEAP_STORE(m, latest, cons(m, 1, NULL));
    } else {
        latest = cons(m, 1, NULL);
    }
    neap_poll(m);
    print_list(latest);
}
