/* A loop has two lists, and hands only one of them to its back-edge.
 *
 * Diagnosis: stale-.* a boundary of 'partition' has freed
 */
#include "tests/planted/planted.h"

CLIENT(loop_carries_too_little, NEAP_STEP_FRAMES) {
    struct cell *lists[2] = {NULL, NULL};
    enter(m, "partition");
    for (int i = 0; i < 6; i++) {
        lists[i % 2] = cons(m, i, lists[i % 2]);
        neap_frame_loop(m, neap_slots_of(lists, mended ? 2 : 1, NEAP_REPR_REF));
    }
    print_list(lists[0]);
    print_list(lists[1]);
    neap_frame_leave(m);
}
