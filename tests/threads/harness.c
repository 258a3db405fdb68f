/* Runs the tests whose names hold the argument, or all of them. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PATIENCE_SECONDS = 120,
    MOST_WORKERS = 32
};

static const neap_field node_fields[] = {NEAP_REF_FIELD(struct node, left),
                                         NEAP_REF_FIELD(struct node, right), NEAP_END_FIELDS};
NEAP_DESCRIPTOR_DEFINE(node_descriptor, "Node", .fields = node_fields);

static struct test *tests;
static struct test **last_test = &tests;

void test_add(struct test *test) {
    *last_test = test;
    last_test = &test->next;
}

void test_fail(const char *file, int line, const char *what) {
    printf("Bail out! %s:%d: %s\n", file, line, what);
    abort();
}

neap_mutator *heap_open(neap_options options) {
    neap_error error;
    neap_heap *const heap = neap_heap_create(&options, &error);
    if (heap == NULL) {
        test_fail(__FILE__, __LINE__, error.message);
    }
    return neap_heap_mutator(heap);
}

void heap_close(neap_mutator *mutator) {
    CHECK_OK(mutator, neap_heap_verify(mutator));
    neap_heap_destroy(neap_mutator_heap(mutator));
}

neap_function *function_new(neap_mutator *mutator, bool has_locals) {
    const neap_function_spec spec = {
        .name = "test", .locals = has_locals ? neap_layout_at(mutator, NEAP_BUILTIN_REFS) : NULL};
    neap_function *const function = neap_function_register(mutator, &spec);
    CHECK(function != NULL);
    return function;
}

static void *required(neap_mutator *mutator, void *object) {
    CHECK_OK(mutator, object != NULL ? NEAP_OK : NEAP_OUT_OF_MEMORY);
    return object;
}

struct node *node_new(neap_mutator *mutator, struct node *left, struct node *right,
                      uint64_t value) {
    return required(mutator, NEAP_NEW(mutator, node_type, (struct node){left, right, value}));
}

void *refs_new(neap_mutator *mutator, size_t len) {
    return required(mutator, neap_alloc(mutator, neap_layout_at(mutator, NEAP_BUILTIN_REFS), len));
}

void scribble(neap_mutator *mutator, size_t bytes) {
    for (size_t count = bytes / 32; count != 0; count--) {
        node_new(mutator, NULL, NULL, UINT64_MAX);
    }
}

struct node *tree_new(neap_mutator *mutator, uint64_t depth) {
    if (depth == 0) {
        return NULL;
    }
    struct node *left = tree_new(mutator, depth - 1);
    NEAP_ROOTS(mutator, &left);
    struct node *const right = tree_new(mutator, depth - 1);
    return node_new(mutator, left, right, depth);
}

bool tree_is_whole(const struct node *tree, uint64_t depth) {
    return depth == 0
               ? tree == NULL
               : tree != NULL && tree->value == depth && tree_is_whole(tree->left, depth - 1) &&
                     tree_is_whole(tree->right, depth - 1);
}

static void *run_worker(void *argument) {
    struct worker *const worker = argument;
    char name[32];
    neap_error error;
    snprintf(name, sizeof name, "worker %u", worker->index);
    neap_mutator *const mutator = neap_mutator_attach(worker->heap, name, &error);
    if (mutator == NULL) {
        test_fail(__FILE__, __LINE__, error.message);
    }
    worker->work(mutator, worker);
    neap_mutator_detach(mutator);
    return NULL;
}

void worker_start(neap_mutator *mutator, struct worker *worker) {
    worker->heap = neap_mutator_heap(mutator);
    CHECK(pthread_create(&worker->thread, NULL, run_worker, worker) == 0);
}

void worker_join(neap_mutator *mutator, struct worker *worker) {
    neap_mutator_step_out(mutator);
    CHECK(pthread_join(worker->thread, NULL) == 0);
    neap_mutator_step_in(mutator);
}

void workers_run(neap_mutator *mutator, uint32_t count, struct worker model) {
    struct worker workers[MOST_WORKERS];
    CHECK(count <= MOST_WORKERS);
    for (uint32_t i = 0; i < count; i++) {
        workers[i] = model;
        workers[i].index = i;
        worker_start(mutator, &workers[i]);
    }
    for (uint32_t i = 0; i < count; i++) {
        worker_join(mutator, &workers[i]);
    }
}

void nap(void) {
    usleep(100);
}

void await_polling(neap_mutator *mutator, atomic_int *flag, int value) {
    for (; *flag < value; nap()) {
        neap_poll(mutator);
    }
}

int main(int argc, char **argv) {
    int count = 0;
    setlinebuf(stdout);
    for (const struct test *test = tests; test != NULL; test = test->next) {
        if (argc > 1 && strstr(test->name, argv[1]) == NULL) {
            continue;
        }
        for (neap_step step = test->first_step; step <= NEAP_STEP_FRAMES; step++) {
            printf("# %s\n", test->name);
            alarm(PATIENCE_SECONDS);
            test->run(step);
            printf("ok %d - %s at step %d\n", ++count, test->name, step);
        }
    }
    printf("1..%d\n", count);
    return count != 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
