/* The reports of a graph that people read: a path from a root, and the live bytes by layout. */
#include "gc/profile/graph.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    STEPS_AT_EACH_END = 12, /* of a path that is too long to show whole */
    LAYOUTS_WITH_PATHS = 5,
};

static void write_step(const struct graph *graph, const struct vertex *vertex, FILE *file) {
    const struct edge edge = {.holder = vertex->holder, .slot = vertex->slot};
    text_print(file, "  %s holds %s", name_slot(graph->m, &edge, graph->handed, true).text,
               name_object(graph->m, vertex->object).text);
}

/* Where a step is kept on the climb from an object: the first few in turn, the rest in a ring. */
static size_t step_place(size_t step) {
    return step < STEPS_AT_EACH_END ? step : STEPS_AT_EACH_END + step % STEPS_AT_EACH_END;
}

void graph_write_path(const struct graph *graph, uint32_t vertex, FILE *file) {
    const struct vertex *steps[2 * STEPS_AT_EACH_END];
    size_t length = 0;
    for (; vertex != 0;
         vertex = graph_find(graph, (uintptr_t)graph->vertices.items[vertex].holder)) {
        steps[step_place(length++)] = &graph->vertices.items[vertex];
    }
    const size_t skipped = size_less(length, 2 * STEPS_AT_EACH_END);
    for (size_t step = length; step-- > 0;) {
        write_step(graph, steps[step_place(step)], file);
        if (skipped != 0 && step == length - STEPS_AT_EACH_END) {
            fprintf(file, "  ... %zu more step%s ...\n", skipped, skipped == 1 ? "" : "s");
            step -= skipped;
        }
    }
}

struct share {
    const neap_layout *layout;
    uint64_t objects;
    uint64_t bytes;
    uint64_t passed; /* bytes, in the search for the middle one */
    uint32_t middle;
};

static int compare_shares(const void *left, const void *right) {
    const struct share *const first = left;
    const struct share *const second = right;
    if (first->bytes != second->bytes || first->bytes == 0) {
        return (first->bytes < second->bytes) - (first->bytes > second->bytes);
    }
    return first->layout->id < second->layout->id ? -1 : 1;
}

/* A layout's example holds its middle byte, and so is likely to be among those that matter. */
static void count_shares(const struct graph *graph, struct share *shares) {
    for (uint32_t vertex = 1; vertex < graph->vertices.count; vertex++) {
        const neap_object *const object = graph->vertices.items[vertex].object;
        struct share *const share = &shares[neap_object_layout_id(object)];
        share->layout = layout_of(graph->m, object);
        share->objects++;
        share->bytes += 8 * words_of(graph->m, object);
    }
    for (uint32_t vertex = 1; vertex < graph->vertices.count; vertex++) {
        const neap_object *const object = graph->vertices.items[vertex].object;
        struct share *const share = &shares[neap_object_layout_id(object)];
        share->middle = 2 * share->passed <= share->bytes ? vertex : share->middle;
        share->passed += 8 * words_of(graph->m, object);
    }
}

bool graph_write_live(const struct graph *graph, FILE *file) {
    const size_t count = graph->m->heap->layouts.count;
    struct share *const shares = table_new(UNCHARGED, count * sizeof *shares);
    if (shares == NULL) {
        return false;
    }
    count_shares(graph, shares);
    qsort(shares, count, sizeof *shares, compare_shares);
    fprintf(file, "The roots reach %" PRIu64 " bytes in %zu objects.\n\n", graph->bytes,
            graph->vertices.count - 1);
    fputs("         bytes share      objects  layout\n", file);
    size_t used = 0;
    for (; used < count && shares[used].bytes != 0; used++) {
        text_print(file, "%14" PRIu64 " %4" PRIu64 "%% %12" PRIu64 "  %.400s", shares[used].bytes,
                   (100 * shares[used].bytes + graph->bytes / 2) / graph->bytes,
                   shares[used].objects, shares[used].layout->spec.name);
    }
    for (size_t i = 0; i < size_min(used, LAYOUTS_WITH_PATHS); i++) {
        putc('\n', file);
        text_print(file, "Why one '%.400s' is alive:", shares[i].layout->spec.name);
        graph_write_path(graph, shares[i].middle, file);
    }
    table_free(UNCHARGED, shares, count * sizeof *shares);
    return true;
}
