/* A thread waits for another, and holds up its collections meanwhile.
 *
 * Diagnosis: blocked-mutator: mutator 'first' .* neap_mutator_step_out
 */
#include "tests/planted/planted.h"

static void *work(void *heap) {
    neap_mutator *const m = attach(heap);
    print_list(cons(m, 1, NULL));
    neap_poll(m);
    neap_mutator_detach(m);
    return NULL;
}

SHARED_CLIENT(blocks_without_stepping_out, NEAP_STEP_YOUNG) {
    if (mended) {
        neap_mutator_step_out(m);
    }
    run_thread(work, neap_mutator_heap(m));
    if (mended) {
        neap_mutator_step_in(m);
    }
}
