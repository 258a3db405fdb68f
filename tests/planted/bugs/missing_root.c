/* A list is held in a plain C variable across an allocation.
 *
 * Diagnosis: stale-use: .*'struct cell' that a collection has freed
 */
#include "tests/planted/planted.h"

CLIENT(missing_root, NEAP_STEP_STABLE) {
    struct cell *first = cons(m, 1, cons(m, 2, NULL));
    struct cell *root = mended ? first : NULL;
    NEAP_ROOTS(m, &root);
    const struct cell *const second = cons(m, 3, NULL);
    print_list(first);
    print_list(second);
}
