/* One store lacks the barrier, after a warm-up that has used up the verifier's effort.
 *
 * Diagnosis: missing-barrier: field 'next' of 'struct cell'
 */
#include "tests/planted/planted.h"

CLIENT(late_missing_barrier, NEAP_STEP_YOUNG) {
    struct cell *list = NULL;
    NEAP_ROOTS(m, &list);
    for (int i = 0; i < 8000; i++) {
        list = cons(m, i, list);
        neap_poll(m);
    }
    if (mended) {
        NEAP_STORE(m, list->next, list->next->next);
    } else {
        list->next = list->next->next;
    }
    neap_poll(m);
    print_list(list);
}
