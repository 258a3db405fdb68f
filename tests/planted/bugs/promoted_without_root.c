/* An old object loses its last root, and a pointer that it held is then followed.
 *
 * Diagnosis: stale-use: .*field 'next' of a 'struct cell' that a collection
 */
#include "tests/planted/planted.h"

CLIENT(promoted_without_root, NEAP_STEP_YOUNG) {
    struct cell *queue = cons(m, 1, cons(m, 2, NULL));
    NEAP_ROOTS(m, &queue);
    neap_collect(m, NEAP_COLLECT_MINOR);
    const struct cell *const popped = queue;
    queue = mended ? queue : queue->next;
    neap_poll(m);
    print_list(popped->next);
}
