/* Attaching and detaching, stopping for a collection, stepping out, and fork. */
#include "harness.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static neap_mutator *open_shared(neap_step step) {
    return heap_open((neap_options){.step = step, .max_mutators = 4});
}

TEST(places_are_limited_and_reused, NEAP_STEP_STABLE) {
    neap_mutator *const first = heap_open((neap_options){.step = step, .max_mutators = 2});
    neap_heap *const heap = neap_mutator_heap(first);
    neap_error error;
    size_t footprint = 0;
    for (int round = 0; round < 1000; round++) {
        neap_mutator *const second = neap_mutator_attach(heap, NULL, NULL);
        CHECK(second != NULL && neap_frame_depth(second) == 0);
        CHECK(neap_mutator_context(second) == NULL);
        CHECK(neap_mutator_attach(heap, "third", &error) == NULL);
        CHECK(error.status == NEAP_BAD_ARGUMENT && strstr(error.message, "max_mutators") != NULL);
        neap_mutator_set_context(second, &error);
        neap_mutator_detach(second);
        footprint = round == 0 ? neap_heap_stats(first).footprint : footprint;
    }
    CHECK(neap_heap_stats(first).footprint == footprint);
    heap_close(first);
}

static void leave_a_tree(neap_mutator *mutator, struct worker *worker) {
    struct node **const trees = ((neap_handle *)worker->context)->object;
    CHECK_OK(mutator, neap_frame_enter(mutator, function_new(mutator, false)));
    NEAP_STORE(mutator, trees[worker->index], tree_new(mutator, 8));
}

TEST(what_a_detached_mutator_made_lives_on, NEAP_STEP_STABLE) {
    neap_mutator *const first = open_shared(step);
    neap_handle *const handle = neap_handle_new(first, refs_new(first, 8));
    for (uint32_t i = 0; i < 8; i++) {
        struct worker worker = {.work = leave_a_tree, .context = handle, .index = i};
        worker_start(first, &worker);
        worker_join(first, &worker);
    }
    neap_collect(first, NEAP_COLLECT_MINOR);
    scribble(first, MIB);
    for (uint32_t i = 0; i < 8; i++) {
        CHECK(tree_is_whole(((struct node **)handle->object)[i], 8));
    }
    heap_close(first);
}

struct meeting {
    atomic_int arrived;
    atomic_int done;
    atomic_int rounds;
    int pipe[2];
};

static void spin(neap_mutator *mutator, struct worker *worker) {
    struct meeting *const meeting = worker->context;
    struct node *tree = tree_new(mutator, 6);
    NEAP_ROOTS(mutator, &tree);
    for (meeting->arrived++; !meeting->done; meeting->rounds++) {
        neap_poll(mutator);
    }
    CHECK(tree_is_whole(tree, 6));
}

static void block_in_read(neap_mutator *mutator, struct worker *worker) {
    struct meeting *const meeting = worker->context;
    struct node *tree = tree_new(mutator, 6);
    NEAP_ROOTS(mutator, &tree);
    char *const buffer = neap_alloc(mutator, neap_layout_at(mutator, NEAP_BUILTIN_BYTES), 8);
    CHECK_OK(mutator, neap_pin(mutator, buffer));
    neap_mutator_step_out(mutator);
    meeting->arrived++;
    CHECK(read(meeting->pipe[0], buffer, 8) == 3);
    errno = EXDEV;
    neap_mutator_step_in(mutator);
    CHECK(errno == EXDEV && strcmp(buffer, "ok") == 0 && tree_is_whole(tree, 6));
    CHECK_OK(mutator, neap_unpin(mutator, buffer));
}

/* The two workers of a meeting: one spins on the poll, and one blocks. */
static void meet(neap_mutator *first, struct meeting *meeting, struct worker workers[2]) {
    CHECK(pipe(meeting->pipe) == 0);
    workers[0] = (struct worker){.work = spin, .context = meeting};
    workers[1] = (struct worker){.work = block_in_read, .context = meeting};
    worker_start(first, &workers[0]);
    worker_start(first, &workers[1]);
    await_polling(first, &meeting->arrived, 2);
}

static void part(neap_mutator *first, struct meeting *meeting, struct worker workers[2]) {
    meeting->done = true;
    CHECK(write(meeting->pipe[1], "ok", 3) == 3);
    worker_join(first, &workers[0]);
    worker_join(first, &workers[1]);
    close(meeting->pipe[0]);
    close(meeting->pipe[1]);
}

TEST(one_spins_one_blocks_and_one_collects, NEAP_STEP_STABLE) {
    neap_mutator *const first = open_shared(step);
    struct meeting meeting = {0};
    struct worker workers[2];
    meet(first, &meeting, workers);
    for (int round = 0; round < 20; round++) {
        neap_collect(first, round % 2 == 0 ? NEAP_COLLECT_MINOR : NEAP_COLLECT_FULL);
        scribble(first, 64 * KIB);
    }
    CHECK(neap_heap_stats(first).full_collections >= 10);
    part(first, &meeting, workers);
    heap_close(first);
}

TEST(a_thread_that_keeps_collecting_starves_no_other, NEAP_STEP_STABLE) {
    neap_mutator *const first = open_shared(step);
    struct meeting meeting = {0};
    struct worker workers[2];
    meet(first, &meeting, workers);
    for (int round = 0; round < 20; round++) {
        const int before = meeting.rounds;
        for (int left = 20000; meeting.rounds == before; left--) {
            CHECK(left != 0);
            neap_collect(first, NEAP_COLLECT_FULL);
        }
    }
    part(first, &meeting, workers);
    heap_close(first);
}

enum {
    CROWD = 24
};

/* It keeps its core busy until the one after it has finished, which may be queuing for a turn. */
static void finish_in_reverse(neap_mutator *mutator, struct worker *worker) {
    atomic_uint *const finished = worker->context;
    struct node *tree = tree_new(mutator, 4);
    NEAP_ROOTS(mutator, &tree);
    do {
        scribble(mutator, 64 * KIB);
        neap_poll(mutator);
    } while (*finished != CROWD - 1 - worker->index);
    CHECK(tree_is_whole(tree, 4));
    ++*finished;
}

TEST(each_of_a_crowd_of_busy_threads_gets_its_turn, NEAP_STEP_STABLE) {
    neap_mutator *const first = heap_open((neap_options){.step = step, .max_mutators = CROWD + 1});
    atomic_uint finished = 0;
    workers_run(first, CROWD, (struct worker){.work = finish_in_reverse, .context = &finished});
    CHECK(finished == CROWD);
    heap_close(first);
}

static void note_warning(void *context, neap_log_level level, const char *message) {
    if (level == NEAP_LOG_WARNING && strstr(message, "'worker 7'") != NULL) {
        ((struct meeting *)context)->done = true;
    }
}

static void never_poll(neap_mutator *mutator, struct worker *worker) {
    struct meeting *const meeting = worker->context;
    (void)mutator;
    for (meeting->arrived++; !meeting->done;) {
        nap();
    }
}

/* The collection ends only once the warning has come. */
TEST(a_thread_that_never_polls_is_named, NEAP_STEP_FRAMES) {
    struct meeting meeting = {0};
    neap_mutator *const first = heap_open((neap_options){
        .step = step, .max_mutators = 2, .hooks = {.context = &meeting, .log = note_warning}});
    struct worker worker = {.work = never_poll, .context = &meeting, .index = 7};
    worker_start(first, &worker);
    await_polling(first, &meeting.arrived, 1);
    neap_collect(first, NEAP_COLLECT_FULL);
    CHECK(meeting.done);
    worker_join(first, &worker);
    heap_close(first);
}

static void hand_over_at_boundaries(neap_mutator *mutator, struct worker *worker) {
    struct meeting *const meeting = worker->context;
    neap_function *const function = function_new(mutator, false);
    for (meeting->arrived++; !meeting->done;) {
        CHECK_OK(mutator, neap_frame_enter(mutator, function));
        struct node *tree = tree_new(mutator, 4);
        neap_frame_loop(mutator, neap_slots_of(&tree, 1, NEAP_REPR_REF));
        tree = neap_frame_return_ref(mutator, tree);
        NEAP_ROOTS(mutator, &tree);
        scribble(mutator, KIB);
        CHECK(tree_is_whole(tree, 4));
    }
}

TEST(what_a_stopped_boundary_was_handed_is_a_root, NEAP_STEP_STABLE) {
    neap_mutator *const first = open_shared(step);
    struct meeting meeting = {0};
    struct worker worker = {.work = hand_over_at_boundaries, .context = &meeting};
    worker_start(first, &worker);
    await_polling(first, &meeting.arrived, 1);
    for (int round = 0; round < 100; round++) {
        neap_collect(first, round % 2 == 0 ? NEAP_COLLECT_MINOR : NEAP_COLLECT_FULL);
    }
    meeting.done = true;
    worker_join(first, &worker);
    heap_close(first);
}

static void keep_collecting(neap_mutator *mutator, struct worker *worker) {
    struct meeting *const meeting = worker->context;
    for (meeting->arrived++; !meeting->done; meeting->rounds++) {
        if (meeting->rounds % 4 == 0) {
            neap_collect(mutator, NEAP_COLLECT_FULL);
        } else {
            neap_collect_step(mutator, 0);
        }
    }
}

static void check_child(neap_mutator *first, const neap_handle *tree) {
    neap_fork_child(first);
    neap_mutator *const second = neap_mutator_attach(neap_mutator_heap(first), "child", NULL);
    CHECK(second != NULL);
    neap_mutator_detach(second);
    while (!neap_collect_step(first, 0)) {
    }
    neap_collect(first, NEAP_COLLECT_FULL);
    scribble(first, MIB);
    CHECK(tree_is_whole(tree->object, 15));
    heap_close(first);
    _exit(0);
}

TEST(a_process_forks_while_marking_runs, NEAP_STEP_STABLE) {
    neap_mutator *const first =
        heap_open((neap_options){.step = step, .max_mutators = 4, .markers = 2});
    const neap_handle *const tree = neap_handle_new(first, tree_new(first, 15));
    struct meeting meeting = {0};
    struct worker workers[3] = {[2] = {.work = keep_collecting, .context = &meeting}};
    meet(first, &meeting, workers);
    worker_start(first, &workers[2]);
    await_polling(first, &meeting.arrived, 3);
    for (int round = 0; round < 4; round++) {
        neap_fork_prepare(first);
        const pid_t child = fork();
        if (child == 0) {
            alarm(60);
            check_child(first, tree);
        }
        neap_fork_parent(first);
        int status = -1;
        neap_mutator_step_out(first);
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        neap_mutator_step_in(first);
    }
    part(first, &meeting, workers);
    worker_join(first, &workers[2]);
    heap_close(first);
}
