/* An insertion shifts the elements of an array with memmove.
 *
 * Diagnosis: missing-barrier: element 1 of 'Refs'
 */
#include "tests/planted/planted.h"

#include <string.h>

CLIENT(memmove_of_references, NEAP_STEP_YOUNG) {
    neap_word *array = must(m, neap_alloc(m, neap_layout_at(m, NEAP_BUILTIN_REFS), 4));
    NEAP_ROOTS(m, &array);
    for (uint32_t count = 0; count < 4; count++) {
        neap_poll(m);
        if (mended) {
            neap_store_run(m, neap_slots_of(array + 1, count, NEAP_REPR_REF), array);
        } else {
            memmove(array + 1, array, count * sizeof *array);
        }
        neap_store(m, array, cons(m, count, NULL));
    }
    print_list((struct cell *)array[3]);
}
