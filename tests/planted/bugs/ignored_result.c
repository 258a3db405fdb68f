/* A function returns the address that its result had before the boundary.
 *
 * Diagnosis: stale-use: .* a boundary of 'build' has moved
 */
#include "tests/planted/planted.h"

static struct cell *build(neap_mutator *m) {
    enter(m, "build");
    struct cell *const list = cons(m, 1, cons(m, 2, NULL));
    struct cell *const returned = neap_frame_return_ref(m, list);
    return mended ? returned : list;
}

CLIENT(ignored_result, NEAP_STEP_FRAMES) {
    print_list(build(m));
}
