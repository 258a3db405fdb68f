/* A client skips the barrier when the value is not young, which sliced marking needs too.
 *
 * Diagnosis: missing-barrier: field 'next' of 'struct cell'
 */
#include "tests/planted/planted.h"

CLIENT(stable_value_without_barrier, NEAP_STEP_YOUNG) {
    struct cell *list = cons(m, 1, cons(m, 2, cons(m, 3, NULL)));
    NEAP_ROOTS(m, &list);
    neap_collect(m, NEAP_COLLECT_MINOR);
    neap_poll(m);
    struct cell *const third = list->next->next;
    if (mended || neap_object_is_young(m, third)) {
        NEAP_STORE(m, list->next, third);
    } else {
        list->next = third;
    }
    neap_poll(m);
    print_list(list);
}
