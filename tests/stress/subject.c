/* A program for `neap-stress run` to examine, which behaves as its first argument says. */
#include <neap/neap.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct cell {
    struct cell *next;
    int64_t value;
};

NEAP_TYPE(cell_type, struct cell, next);

static struct cell *cell_new(neap_mutator *mutator, int64_t value) {
    struct cell *made = NULL;
    while ((made = NEAP_NEW(mutator, cell_type, (struct cell){NULL, value})) == NULL) {
        if (neap_poll_room(mutator, 0) != NEAP_OK) {
            exit(EXIT_FAILURE);
        }
    }
    return made;
}

static void link_cells(neap_mutator *mutator, bool uses_barrier) {
    struct cell *old = cell_new(mutator, 1);
    NEAP_ROOTS(mutator, &old);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    struct cell *const young = cell_new(mutator, 2);
    if (uses_barrier) {
        NEAP_STORE(mutator, old->next, young);
    } else {
        old->next = young;
    }
    for (int i = 0; i < 10; i++) {
        neap_poll(mutator);
    }
    printf("%d\n", (int)old->next->value);
}

/* Runs each test in a child of its own, and takes no notice of how it ends. */
static void fork_tests(neap_mutator *mutator, bool uses_barrier, void (*leave)(int)) {
    for (int i = 0; i < 3; i++) {
        fflush(stdout);
        if (fork() == 0) {
            link_cells(mutator, uses_barrier || i == 0);
            leave(EXIT_SUCCESS);
        }
        wait(NULL);
    }
}

static size_t input_length(void) {
    size_t length = 0;
    while (getchar() != EOF) {
        length++;
    }
    return length;
}

int main(int argc, char **argv) {
    const char *const behaviour = argc > 1 ? argv[1] : "";
    if (chdir("/") != 0) {
        return EXIT_FAILURE;
    }
    neap_heap *const heap = neap_heap_create(&(neap_options){.step = NEAP_STEP_YOUNG}, NULL);
    if (heap == NULL) {
        return EXIT_FAILURE;
    }
    neap_mutator *const mutator = neap_heap_mutator(heap);
    /* The count of bytes that its input must have, for it to do anything. */
    if (argc > 2 && input_length() != strtoul(argv[2], NULL, 10)) {
        raise(SIGILL);
    }
    link_cells(mutator, strcmp(behaviour, "no barrier") != 0);
    const bool is_zealous = neap_heap_stats(mutator).full_collections != 0;
    if (strcmp(behaviour, "crash") == 0) {
        fputs("last words\n", stderr);
        raise(SIGILL);
    } else if (strcmp(behaviour, "hang") == 0) {
        pause();
    } else if (strcmp(behaviour, "vary") == 0) {
        printf("%d\n", (int)getpid());
    } else if (strcmp(behaviour, "count") == 0) {
        printf("%d collections\n", (int)neap_heap_stats(mutator).full_collections);
    } else if (strcmp(behaviour, "vary under zeal") == 0) {
        printf("%d\n", is_zealous ? (int)getpid() : 0);
    } else if (strcmp(behaviour, "status under zeal") == 0) {
        exit(is_zealous ? 1 + getpid() % 100 : 0);
    } else if (strcmp(behaviour, "crash under zeal") == 0 && is_zealous) {
        raise(SIGILL);
    } else if (strcmp(behaviour, "exit") == 0) {
        exit(EXIT_SUCCESS);
    } else if (strcmp(behaviour, "fork") == 0) {
        fork_tests(mutator, true, exit);
    } else if (strcmp(behaviour, "fork and _exit") == 0) {
        fork_tests(mutator, true, _exit);
    } else if (strcmp(behaviour, "fork with no barrier") == 0) {
        fork_tests(mutator, false, _exit);
    }
    neap_heap_destroy(heap);
    return strcmp(behaviour, "refuse") == 0 ? 3 : 0;
}
