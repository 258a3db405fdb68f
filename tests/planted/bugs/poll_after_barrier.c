/* A poll comes between the barrier for a whole object and the store that it was for.
 *
 * Diagnosis: missing-barrier: field 'next' of 'struct cell'
 */
#include "tests/planted/planted.h"

CLIENT(poll_after_barrier, NEAP_STEP_YOUNG) {
    struct cell *holder = cons(m, 1, NULL);
    NEAP_ROOTS(m, &holder);
    neap_store_whole(m, holder);
    neap_poll(m);
    if (mended) {
        neap_store_whole(m, holder);
    }
    holder->next = cons(m, 2, NULL);
    neap_poll(m);
    print_list(holder);
}
