/* An allocation's result is used without a test for null.
 *
 * Diagnosis: ignored-failure: .* allocation of a 'struct cell' failed
 */
#include "tests/planted/planted.h"

CLIENT(unchecked_allocation, NEAP_STEP_STABLE) {
    struct cell *list = cons(m, 1, NULL);
    NEAP_ROOTS(m, &list);
    struct cell *const added = NEAP_ALLOC(m, cell_type, 0);
    if (mended) {
        must(m, added);
    }
    added->next = list;
    print_list(added);
}
