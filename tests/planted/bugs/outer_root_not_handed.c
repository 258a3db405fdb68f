/* A callee fills in its caller's rooted variable, and does not hand it to its return.
 *
 * Diagnosis: not-handed: variable 'found' of .*outer_root_not_handed.c:15 .* frame of 'lookup'
 */
#include "tests/planted/planted.h"

static void lookup(neap_mutator *m, struct cell **found) {
    enter(m, "lookup");
    *found = cons(m, 7, NULL);
    neap_frame_return(m, neap_slots_of(found, mended ? 1 : 0, NEAP_REPR_REF));
}

CLIENT(outer_root_not_handed, NEAP_STEP_FRAMES) {
    struct cell *found = NULL;
    NEAP_ROOTS(m, &found);
    lookup(m, &found);
    print_list(found);
}
