/* A function and its helper both end the same frame.
 *
 * Diagnosis: unbalanced-frame: a return has no frame to end
 */
#include "tests/planted/planted.h"

static void finish(neap_mutator *m, const struct cell *list) {
    print_list(list);
    neap_frame_leave(m);
}

CLIENT(ended_twice, NEAP_STEP_FRAMES) {
    enter(m, "work");
    finish(m, cons(m, 1, NULL));
    if (!mended) {
        neap_frame_leave(m);
    }
}
