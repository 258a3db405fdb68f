// Pipelines over lists of up to 2,000 cells: build one, map it eight times by non-tail recursion,
// and sum it.

#include "tests/bench/bench.h"

enum {
    STAGES = 8,
    MOST_CELLS = 20000 // whatever the size asked for, since each takes a C frame
};

typedef struct Cell {
    struct Cell *next;
    uint64_t value;
} Cell;
TYPE(cell_type, Cell, next);

// `list` is dead afterwards.
static Cell *map(Heap *heap, Cell *list, uint64_t addend) {
    if (list == NULL) {
        return NULL;
    }
    Cell cell = *list;
    release(list);
    Cell *rest = map(heap, cell.next, addend);
    return NEW(heap, cell_type, (Cell){rest, cell.value * 3 + addend});
}

static uint64_t pipeline(Heap *heap, size_t length) {
    Cell *list = NULL;
    for (size_t i = 0; i < length; i++) {
        list = NEW(heap, cell_type, (Cell){list, i});
    }
    for (uint64_t stage = 0; stage < STAGES; stage++) {
        list = map(heap, list, stage);
    }
    uint64_t sum = 0;
    while (list != NULL) {
        Cell cell = *list;
        release(list);
        sum += cell.value;
        list = cell.next;
    }
    return sum;
}

uint64_t run_lists(Heap *heap, Parameters parameters) {
    size_t longest = times(parameters.size, 2000);
    longest = longest < MOST_CELLS ? longest : MOST_CELLS;
    Site *site = site_new(heap, "pipeline", true);
    Random random = {4};
    uint64_t checksum = 0;
    for (size_t left = times(parameters.scale, 10000000 / longest); left > 0; left--) {
        size_t length = 1 + random_below(&random, longest);
        reserve(heap, (STAGES + 1) * length * FOOTPRINT(sizeof(Cell)));
        frame_enter(heap, site);
        checksum = mix(checksum, pipeline(heap, length));
        frame_leave(heap);
    }
    return checksum;
}
