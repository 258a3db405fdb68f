/* planted NAME [mended]: runs one of the clients. */
#include "planted.h"

#include <err.h>
#include <pthread.h>
#include <string.h>

bool mended;
static struct client *clients;

void client_add(struct client *client) {
    client->next = clients;
    clients = client;
}

void must_succeed(neap_mutator *m, neap_status status) {
    if (status != NEAP_OK) {
        errx(EXIT_FAILURE, "%s", neap_last_error(m)->message);
    }
}

void *must(neap_mutator *m, void *result) {
    must_succeed(m, result != NULL ? NEAP_OK : NEAP_OUT_OF_MEMORY);
    return result;
}

struct cell *cons(neap_mutator *m, int64_t value, struct cell *next) {
    return must(m, NEAP_NEW(m, cell_type, (struct cell){value, next}));
}

void enter(neap_mutator *m, const char *function) {
    must_succeed(m, neap_frame_enter(m, must(m, neap_function_named(m, function, NEAP_HINT_NONE))));
}

neap_mutator *attach(neap_heap *heap) {
    neap_error error;
    neap_mutator *const m = neap_mutator_attach(heap, "worker", &error);
    if (m == NULL) {
        errx(EXIT_FAILURE, "%s", error.message);
    }
    return m;
}

void run_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, argument) != 0 || pthread_join(thread, NULL) != 0) {
        errx(EXIT_FAILURE, "cannot run a thread");
    }
}

void print_list(const struct cell *list) {
    for (int shown = 0; list != NULL && shown < 100; list = list->next, shown++) {
        printf("%" PRId64 " ", list->value);
    }
    putchar('\n');
}

int main(int argc, char **argv) {
    const struct client *client = clients;
    while (client != NULL && (argc < 2 || strcmp(client->name, argv[1]) != 0)) {
        client = client->next;
    }
    if (client == NULL) {
        errx(EXIT_FAILURE, "usage: planted NAME [mended]");
    }
    mended = argc > 2;
    neap_error error;
    neap_heap *const heap = neap_heap_create(
        &(neap_options){.step = client->step, .max_mutators = client->max_mutators}, &error);
    if (heap == NULL) {
        errx(EXIT_FAILURE, "%s", error.message);
    }
    client->run(neap_heap_mutator(heap));
    neap_heap_destroy(heap);
    return EXIT_SUCCESS;
}
