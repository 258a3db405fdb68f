/* A program that knows nothing of profiles, and whose names are all awkward. It never destroys its
 * last heap.
 *
 *     subject STEP HEAPS THREADS */
#include <neap/neap.h>

#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define AWKWARD "q\"s;b\\n\nc\001\xff\xed\xa0\x80 é 7"

enum {
    KEPT = 5000,
    DROPPED = 50, /* for each that is kept */
    MOST_THREADS = 4,
};

static neap_heap *heap;
static const neap_layout *layout;
static neap_function *function;
static neap_word lists[MOST_THREADS];

__attribute__((noinline)) static void *fill_list(neap_mutator *mutator, neap_word *list) {
    for (int i = 0; i < KEPT && neap_frame_enter(mutator, function) == NEAP_OK; i++) {
        neap_word *cell = NULL;
        for (int j = 0; j <= DROPPED; j++) {
            cell = neap_alloc(mutator, layout, 0);
        }
        if (cell == NULL) {
            errx(EXIT_FAILURE, "%s", neap_last_error(mutator)->message);
        }
        *cell = *list;
        neap_store(mutator, list, cell);
        neap_frame_leave(mutator);
    }
    neap_collect(mutator, NEAP_COLLECT_FULL);
    return NULL;
}

static void *run_thread(void *list) {
    neap_mutator *const mutator = neap_mutator_attach(heap, "T" AWKWARD, NULL);
    fill_list(mutator, list);
    neap_mutator_detach(mutator);
    return NULL;
}

static void use_heap(neap_step step, int threads) {
    static const neap_field field = {"f" AWKWARD, 0, NEAP_REPR_REF, NULL};
    neap_error error;
    heap = neap_heap_create(&(neap_options){.step = step, .max_mutators = 1 + threads}, &error);
    if (heap == NULL) {
        errx(EXIT_FAILURE, "%s", error.message);
    }
    neap_mutator *const mutator = neap_heap_mutator(heap);
    layout = neap_layout_register(mutator, &(neap_layout_spec){.name = "L" AWKWARD,
                                                               .shape = NEAP_SHAPE_RECORD,
                                                               .word_count = 3,
                                                               .fields = &field,
                                                               .field_count = 1});
    function = neap_function_named(mutator, "#" AWKWARD, NEAP_HINT_NONE);
    __builtin_memset(lists, 0, sizeof lists);
    neap_global_add(mutator, neap_slots_of(lists, MOST_THREADS, NEAP_REPR_REF));
    if (threads == 0) {
        fill_list(mutator, lists);
        return;
    }
    pthread_t started[MOST_THREADS];
    neap_mutator_step_out(mutator);
    for (int i = 0; i < threads; i++) {
        pthread_create(&started[i], NULL, run_thread, &lists[i]);
    }
    for (int i = 0; i < threads; i++) {
        pthread_join(started[i], NULL);
    }
    neap_mutator_step_in(mutator);
}

int main(int argc, char **argv) {
    if (argc != 4 || strtoul(argv[3], NULL, 10) > MOST_THREADS) {
        errx(EXIT_FAILURE, "usage: subject STEP HEAPS THREADS");
    }
    for (long heaps = strtol(argv[2], NULL, 10); heaps > 0; heaps--) {
        neap_heap_destroy(heap);
        use_heap((neap_step)strtol(argv[1], NULL, 10), (int)strtol(argv[3], NULL, 10));
    }
    /* A child that exits must not write its parent's reports a second time. */
    if (fork() != 0) {
        wait(NULL);
    }
    return EXIT_SUCCESS;
}
