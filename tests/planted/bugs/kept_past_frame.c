/* A function leaves a pointer to its own garbage in a C static.
 *
 * Diagnosis: stale-use: .*word 0 (byte offset 0) .* a boundary of 'parse' has freed
 */
#include "tests/planted/planted.h"

static const struct cell *last_token;

static void parse(neap_mutator *m) {
    enter(m, "parse");
    struct cell *const token = cons(m, 42, NULL);
    if (mended) {
        last_token = neap_frame_return_ref(m, token);
    } else {
        last_token = token;
        neap_frame_leave(m);
    }
}

CLIENT(kept_past_frame, NEAP_STEP_FRAMES) {
    parse(m);
    printf("%" PRId64 "\n", last_token->value);
}
