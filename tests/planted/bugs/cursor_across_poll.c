/* The list has a root, but the cursor that walks it across polls has none.
 *
 * Diagnosis: stale-use: .*'struct cell' that a collection has moved
 */
#include "tests/planted/planted.h"

CLIENT(cursor_across_poll, NEAP_STEP_YOUNG) {
    struct cell *list = cons(m, 1, cons(m, 2, cons(m, 3, NULL)));
    struct cell *cursor = list;
    struct cell *unused = NULL;
    NEAP_ROOTS(m, &list, mended ? &cursor : &unused);
    for (; cursor != NULL; cursor = cursor->next) {
        neap_poll(m);
        printf("%" PRId64 "\n", cursor->value);
    }
}
