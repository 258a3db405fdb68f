/* The host frees its handle, and goes on writing to the object.
 *
 * Diagnosis: stale-use: .*word 0 (byte offset 0) of a 'struct cell' that a collection
 */
#include "tests/planted/planted.h"

CLIENT(released_handle, NEAP_STEP_STABLE) {
    neap_handle *const handle = must(m, neap_handle_new(m, cons(m, 0, NULL)));
    struct cell *const counter = handle->object;
    if (!mended) {
        neap_handle_free(m, handle);
    }
    for (int i = 0; i < 3; i++) {
        counter->value += cons(m, i, NULL)->value;
    }
    print_list(counter);
}
