/* An error handler does not drop the root scopes that longjmp passed over.
 *
 * Diagnosis: unbalanced-scope: .* longjmp skipped neap_frame_unwind
 */
#include "tests/planted/planted.h"

#include <setjmp.h>

static jmp_buf handler;

__attribute__((noinline)) static void evaluate(neap_mutator *m) {
    struct cell *arguments = cons(m, 1, NULL);
    NEAP_ROOTS(m, &arguments);
    print_list(arguments);
    longjmp(handler, 1);
}

CLIENT(longjmp_without_unwind, NEAP_STEP_STABLE) {
    const neap_checkpoint checkpoint = neap_frame_checkpoint(m);
    if (setjmp(handler) == 0) {
        evaluate(m);
    }
    if (mended) {
        neap_frame_unwind(m, checkpoint, NEAP_NO_SLOTS);
    }
    print_list(cons(m, 2, NULL));
}
