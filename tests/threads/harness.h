/* What the tests with real threads share. They are a plain program that prints TAP, since
 * Criterion's sandbox does not run under ThreadSanitizer. */
#ifndef TESTS_THREADS_HARNESS_H
#define TESTS_THREADS_HARNESS_H

#include <neap/neap.h>

#include <pthread.h>
#include <stdatomic.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

struct test {
    const char *name;
    void (*run)(neap_step step);
    neap_step first_step; /* it runs at this step and at each above */
    struct test *next;
};

void test_add(struct test *test);

#define TEST(name, first_step)                                                                     \
    static void name(neap_step step);                                                              \
    __attribute__((constructor)) static void add_##name(void) {                                    \
        static struct test test = {#name, name, first_step, NULL};                                 \
        test_add(&test);                                                                           \
    }                                                                                              \
    static void name(neap_step step)

__attribute__((noreturn)) void test_fail(const char *file, int line, const char *what);
#define CHECK(condition) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, #condition))
#define CHECK_OK(mutator, call)                                                                    \
    ((call) == NEAP_OK ? (void)0 : test_fail(__FILE__, __LINE__, neap_last_error(mutator)->message))

struct node {
    struct node *left;
    struct node *right;
    uint64_t value;
};
NEAP_DESCRIPTOR_DECLARE(node_descriptor, struct node);
NEAP_PAYLOAD(node_type, struct node, node_descriptor);

neap_mutator *heap_open(neap_options options);
/* Verifies the heap first. */
void heap_close(neap_mutator *mutator);
neap_function *function_new(neap_mutator *mutator, bool has_locals);

/* These may collect at step 1 alone, and must succeed. */
struct node *node_new(neap_mutator *mutator, struct node *left, struct node *right, uint64_t value);
void *refs_new(neap_mutator *mutator, size_t len);
/* Overwrites whatever was given back, and makes the next boundary worth its while. */
void scribble(neap_mutator *mutator, size_t bytes);
/* Each node's value is its depth. */
struct node *tree_new(neap_mutator *mutator, uint64_t depth);
bool tree_is_whole(const struct node *tree, uint64_t depth);

/* A thread that runs `work` with a mutator of its own. */
struct worker {
    void (*work)(neap_mutator *mutator, struct worker *worker);
    void *context;
    uint32_t index;
    neap_heap *heap;
    pthread_t thread;
};

void worker_start(neap_mutator *mutator, struct worker *worker);
/* Steps out while it waits. */
void worker_join(neap_mutator *mutator, struct worker *worker);
/* Runs `count` workers to their end. */
void workers_run(neap_mutator *mutator, uint32_t count, struct worker model);
/* Polls until `*flag` is at least `value`. */
void await_polling(neap_mutator *mutator, atomic_int *flag, int value);
void nap(void);

static inline uint32_t random_below(uint64_t *state, uint32_t bound) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*state >> 32) * bound >> 32);
}

#endif
