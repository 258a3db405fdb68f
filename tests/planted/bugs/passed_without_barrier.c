/* A frame's object reaches another thread as that thread's argument.
 *
 * Diagnosis: not-published: .* of mutator 'worker' .* a frame of mutator 'first' still owns
 */
#include "tests/planted/planted.h"

static neap_heap *heap;
static neap_handle *mailbox;

static void *work(void *argument) {
    neap_mutator *const m = attach(heap);
    struct cell *job = mended ? mailbox->object : argument;
    {
        NEAP_ROOTS(m, &job);
        neap_poll(m);
        print_list(job);
    }
    neap_mutator_detach(m);
    return NULL;
}

SHARED_CLIENT(passed_without_barrier, NEAP_STEP_FRAMES) {
    heap = neap_mutator_heap(m);
    enter(m, "submit");
    struct cell *const job = cons(m, 1, NULL);
    mailbox = must(m, neap_handle_new(m, mended ? job : NULL));
    neap_mutator_step_out(m);
    run_thread(work, job);
    neap_mutator_step_in(m);
    neap_frame_leave(m);
}
