/* A list is built through a pointer to its last link, which starts as a C local.
 *
 * Diagnosis: dead-slot: .* a C local whose function has returned
 */
#include "tests/planted/planted.h"

__attribute__((noinline)) static struct cell *count_to(neap_mutator *m, int count) {
    struct cell *head = NULL;
    struct cell **link = &head;
    for (int i = 1; i <= count; i++, link = &(*link)->next) {
        if (mended && link == &head) {
            head = cons(m, i, NULL);
        } else {
            NEAP_STORE(m, *link, cons(m, i, NULL));
        }
    }
    return head;
}

CLIENT(barrier_on_c_local, NEAP_STEP_YOUNG) {
    struct cell *list = count_to(m, 3);
    NEAP_ROOTS(m, &list);
    neap_poll(m);
    print_list(list);
}
