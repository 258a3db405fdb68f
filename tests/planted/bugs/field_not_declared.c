/* A struct has gained a reference, which its layout does not list.
 *
 * Diagnosis: undeclared-reference: word 1 (byte offset 8) of 'struct tree'
 */
#include "tests/planted/planted.h"

struct tree {
    struct cell *left;
    struct cell *right;
};

NEAP_TYPE(outdated_type, struct tree, left);
NEAP_TYPE(tree_type, struct tree, left, right);

CLIENT(field_not_declared, NEAP_STEP_STABLE) {
    struct tree *tree =
        must(m, mended ? NEAP_ALLOC(m, tree_type, 0) : NEAP_ALLOC(m, outdated_type, 0));
    NEAP_ROOTS(m, &tree);
    tree->right = cons(m, 2, NULL);
    tree->left = cons(m, 1, NULL);
    print_list(tree->right);
}
