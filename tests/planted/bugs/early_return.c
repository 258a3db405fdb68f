/* An error path returns from C without ending its frame.
 *
 * Diagnosis: unbalanced-frame: .* 1 frame open, the innermost of 'divide'
 */
#include "tests/planted/planted.h"

static int64_t divide(neap_mutator *m, int64_t dividend, int64_t divisor) {
    enter(m, "divide");
    if (divisor == 0 && !mended) {
        return 0;
    }
    const int64_t quotient = cons(m, divisor != 0 ? dividend / divisor : 0, NULL)->value;
    neap_frame_leave(m);
    return quotient;
}

CLIENT(early_return, NEAP_STEP_FRAMES) {
    printf("%" PRId64 "\n", divide(m, 6, 3) + divide(m, 6, 0));
}
