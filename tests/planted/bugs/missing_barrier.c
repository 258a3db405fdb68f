/* A field is assigned with no barrier, in a run too short for any collection.
 *
 * Diagnosis: missing-barrier: field 'next' of 'struct cell'
 */
#include "tests/planted/planted.h"

CLIENT(missing_barrier, NEAP_STEP_YOUNG) {
    struct cell *head = cons(m, 0, NULL);
    struct cell *tail = head;
    NEAP_ROOTS(m, &head, &tail);
    for (int i = 1; i < 4; i++) {
        neap_poll(m);
        struct cell *const added = cons(m, i, NULL);
        if (mended) {
            NEAP_STORE(m, tail->next, added);
        } else {
            tail->next = added;
        }
        tail = added;
    }
    print_list(head);
}
