/* A frame is pushed over what an earlier one left, and polls before it clears its locals.
 *
 * Diagnosis: stale-reference: local 0 of 'second' .* boundary of 'first' has freed
 */
#include "tests/planted/planted.h"

static void push(neap_mutator *m, const char *name) {
    const neap_function_spec spec = {.name = name, .locals = neap_layout_at(m, NEAP_BUILTIN_REFS)};
    must_succeed(m, neap_frame_push(m, must(m, neap_function_register(m, &spec)), 0, 1));
}

CLIENT(stale_local, NEAP_STEP_FRAMES) {
    push(m, "first");
    neap_frame_locals(m)[0] = (neap_word)cons(m, 1, NULL);
    neap_frame_leave(m);
    push(m, "second");
    if (mended) {
        neap_frame_locals(m)[0] = 0;
    }
    neap_poll(m);
    neap_frame_leave(m);
}
