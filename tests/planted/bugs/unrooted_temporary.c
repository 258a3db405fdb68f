/* One field of a new object is allocated, and has no root while the next one is.
 *
 * Diagnosis: stale-reference: field 'left' of .*'struct pair'.* collection has freed
 */
#include "tests/planted/planted.h"

struct pair {
    struct cell *left;
    struct cell *right;
};

NEAP_TYPE(pair_type, struct pair, left, right);

CLIENT(unrooted_temporary, NEAP_STEP_STABLE) {
    struct cell *const left = cons(m, 1, NULL);
    struct cell *root = mended ? left : NULL;
    NEAP_ROOTS(m, &root);
    struct cell *const right = cons(m, 2, NULL);
    const struct pair *const pair = must(m, NEAP_NEW(m, pair_type, (struct pair){left, right}));
    print_list(pair->left);
}
