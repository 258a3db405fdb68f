/* A string is allocated with no room for its suffix.
 *
 * Diagnosis: corrupt-heap: .* wrote past the end of 'Str'
 */
#include "tests/planted/planted.h"

#include <string.h>

CLIENT(overrun, NEAP_STEP_YOUNG) {
    const char name[] = "program.compiled";
    char *text =
        must(m, neap_alloc(m, neap_layout_at(m, NEAP_BUILTIN_STR), mended ? sizeof name : 8));
    struct cell *list = cons(m, 0, NULL);
    NEAP_ROOTS(m, &text, &list);
    memcpy(text, name, sizeof name);
    neap_poll(m);
    puts(text);
}
