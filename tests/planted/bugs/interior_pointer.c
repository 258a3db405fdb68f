/* A slice points into the middle of its text.
 *
 * Diagnosis: bad-reference: field 'text' of 'struct slice' .* inside 'Str'
 */
#include "tests/planted/planted.h"

struct slice {
    char *text;
    size_t offset;
};

NEAP_TYPE(slice_type, struct slice, text);

CLIENT(interior_pointer, NEAP_STEP_YOUNG) {
    const char words[] = "one two three four";
    char *const text =
        must(m, neap_alloc_copy(m, neap_layout_at(m, NEAP_BUILTIN_STR), sizeof words, words));
    const struct slice value = mended ? (struct slice){text, 8} : (struct slice){text + 8, 0};
    struct slice *slice = must(m, NEAP_NEW(m, slice_type, value));
    NEAP_ROOTS(m, &slice);
    neap_poll(m);
    puts(slice->text + slice->offset);
}
