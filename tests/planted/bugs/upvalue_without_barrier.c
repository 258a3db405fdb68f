/* A callee assigns its caller's local with no barrier.
 *
 * Diagnosis: missing-barrier: local 0 of 'outer'
 */
#include "tests/planted/planted.h"

CLIENT(upvalue_without_barrier, NEAP_STEP_FRAMES) {
    const neap_function_spec spec = {.name = "outer",
                                     .locals = neap_layout_at(m, NEAP_BUILTIN_REFS)};
    must_succeed(m, neap_frame_call(m, must(m, neap_function_register(m, &spec)), 1, NULL, 0));
    const uint32_t upvalue = m->frame->bp;
    enter(m, "closure");
    const neap_word value = (neap_word)cons(m, 1, NULL);
    if (mended) {
        neap_store_stack(m, neap_fiber_current(m), upvalue, value, NEAP_REPR_REF);
    } else {
        m->stack[upvalue] = value;
    }
    neap_frame_leave(m);
    print_list((struct cell *)m->stack[upvalue]);
    neap_frame_leave(m);
}
