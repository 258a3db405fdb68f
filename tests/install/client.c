// A client of the installed library, which is compiled both as C and as C++. It runs at each of
// the three steps, and checks that a program from another release is refused.

#include <neap/neap.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                \
            exit(EXIT_FAILURE);                                                                    \
        }                                                                                          \
    } while (0)

struct cell {
    struct cell *next;
    int64_t value;
};
NEAP_TYPE(cell_type, struct cell, next);

enum {
    ROUNDS = 2000,
    GARBAGE_CELLS = 500
};

static struct cell *cons(neap_mutator *mutator, int64_t value, struct cell *next) {
    const struct cell contents = {next, value};
    struct cell *cell = NEAP_NEW(mutator, cell_type, contents);
    CHECK(cell != NULL);
    return cell;
}

// Allocates three times its limit, and keeps one cell from each round.
static void run_at(neap_step step) {
    neap_options options;
    memset(&options, 0, sizeof options);
    options.step = step;
    options.limit = (size_t)8 << 20;
    neap_heap *heap = neap_heap_create(&options, NULL);
    CHECK(heap != NULL);
    neap_mutator *mutator = neap_heap_mutator(heap);
    neap_function *round = neap_function_named(mutator, "round", NEAP_HINT_NONE);
    CHECK(round != NULL);
    {
        struct cell *kept = cons(mutator, 0, NULL);
        NEAP_ROOTS(mutator, &kept);
        for (int64_t i = 1; i <= ROUNDS; i++) {
            CHECK(neap_frame_enter(mutator, round) == NEAP_OK);
            for (int j = 0; j < GARBAGE_CELLS; j++) {
                cons(mutator, j, NULL);
            }
            struct cell *cell = cons(mutator, i, kept->next);
            NEAP_STORE(mutator, kept->next, cell);
            neap_frame_leave(mutator);
        }
        neap_collect(mutator, NEAP_COLLECT_FULL);
        CHECK(neap_heap_verify(mutator) == NEAP_OK);
        int64_t expected = ROUNDS;
        for (const struct cell *cell = kept->next; cell != NULL; cell = cell->next) {
            CHECK(cell->value == expected--);
        }
        CHECK(expected == 0);
    }
    neap_heap_destroy(heap);
}

static void refuse_release(uint32_t abi_version) {
    neap_error error;
    CHECK(neap_heap_create_for_abi(abi_version, NULL, &error) == NULL);
    CHECK(error.status == NEAP_BAD_VERSION);
    CHECK(strstr(error.message, neap_version()) != NULL);
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && strcmp(neap_version(), argv[1]) == 0);
    run_at(NEAP_STEP_STABLE);
    run_at(NEAP_STEP_YOUNG);
    run_at(NEAP_STEP_FRAMES);
    refuse_release(NEAP_ABI_VERSION - 1);
    refuse_release(NEAP_ABI_VERSION + 1);
    return EXIT_SUCCESS;
}
