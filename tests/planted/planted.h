/* Small clients with one bug each, which `neap-stress run` must name.
 *
 * Each file gives the diagnosis that it expects, as a basic regular expression. Where `mended` is
 * true it does the right thing instead, and then no mode may raise an alarm. */
#ifndef TESTS_PLANTED_H
#define TESTS_PLANTED_H

#include <neap/neap.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct cell {
    int64_t value;
    struct cell *next;
};

NEAP_TYPE(cell_type, struct cell, next);

extern bool mended;

/* These exit if the library refuses. */
void *must(neap_mutator *m, void *result);
void must_succeed(neap_mutator *m, neap_status status);
struct cell *cons(neap_mutator *m, int64_t value, struct cell *next);
void enter(neap_mutator *m, const char *function);

neap_mutator *attach(neap_heap *heap);
/* Waits for it to end. */
void run_thread(void *(*work)(void *), void *argument);

void print_list(const struct cell *list);

struct client {
    const char *name;
    neap_step step;
    uint32_t max_mutators;
    void (*run)(neap_mutator *m);
    struct client *next;
};

void client_add(struct client *client);

/* Defines the client's main function, which is given a new heap at `step`. */
#define CLIENT(name, step) CLIENT_OF(name, step, 1)
#define SHARED_CLIENT(name, step) CLIENT_OF(name, step, 2)
#define CLIENT_OF(name, step, mutators)                                                            \
    static void name(neap_mutator *m);                                                             \
    __attribute__((constructor)) static void add_##name(void) {                                    \
        static struct client client = {#name, step, mutators, name, NULL};                         \
        client_add(&client);                                                                       \
    }                                                                                              \
    static void name(neap_mutator *m)

#endif
