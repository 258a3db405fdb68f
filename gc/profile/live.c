/* The reports of a graph that people read: a path from a root, and the live bytes by layout. */
#include "gc/profile/graph.h"
#include "gc/profile/text.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    STEPS_AT_EACH_END = 12, /* of a path that is too long to show whole */
    LAYOUTS_WITH_PATHS = 5,
};

struct root_search {
    uint32_t target;
    struct edge edge;
};

static void find_root(void *context, const struct edge *edge, uint32_t target) {
    struct root_search *const search = context;
    if (target == search->target && search->edge.slot == NULL && edge->strength != STRENGTH_WEAK) {
        search->edge = *edge;
    }
}

/* A root may lie in an object outside the heap, such as a first fiber, which only its edge names.
 */
static void write_step(const struct graph *graph, uint32_t number, FILE *file) {
    const struct vertex *const vertex = &graph->vertices.items[number];
    struct root_search search = {number, {0}};
    if (vertex->parent == 0) {
        graph_each_edge(graph, 0, find_root, &search);
    } else {
        search.edge.holder = graph->vertices.items[vertex->parent].object;
        search.edge.slot = vertex->slot;
    }
    fputs("  ", file);
    text_write(file, graph_name_slot(graph, &search.edge).text, DIALECT_PLAIN);
    fputs(" holds ", file);
    text_write(file, name_object(graph->m->heap, vertex->object).text, DIALECT_PLAIN);
    putc('\n', file);
}

void graph_write_path(const struct graph *graph, uint32_t vertex, FILE *file) {
    uint32_t shown[2 * STEPS_AT_EACH_END];
    size_t length = 0;
    for (uint32_t at = vertex; at != 0; at = graph->vertices.items[at].parent) {
        length++;
    }
    const size_t skipped = size_less(length, 2 * STEPS_AT_EACH_END);
    size_t count = 0;
    size_t step = 0;
    for (uint32_t at = vertex; at != 0; at = graph->vertices.items[at].parent, step++) {
        if (step - STEPS_AT_EACH_END >= skipped) {
            shown[count++] = at;
        }
    }
    while (count-- > 0) {
        write_step(graph, shown[count], file);
        if (count == STEPS_AT_EACH_END && skipped != 0) {
            fprintf(file, "  ... %zu more step%s ...\n", skipped, skipped == 1 ? "" : "s");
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
        const neap_layout *const layout = graph_layout(graph, vertex);
        shares[layout->id].layout = layout;
        shares[layout->id].objects++;
        shares[layout->id].bytes += graph_bytes(graph, vertex);
    }
    for (uint32_t vertex = 1; vertex < graph->vertices.count; vertex++) {
        struct share *const share = &shares[graph_layout(graph, vertex)->id];
        share->middle = 2 * share->passed <= share->bytes ? vertex : share->middle;
        share->passed += graph_bytes(graph, vertex);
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
        fprintf(file, "%14" PRIu64 " %4" PRIu64 "%% %12" PRIu64 "  ", shares[used].bytes,
                (100 * shares[used].bytes + graph->bytes / 2) / graph->bytes, shares[used].objects);
        text_write(file, shares[used].layout->spec.name, DIALECT_PLAIN);
        putc('\n', file);
    }
    for (size_t i = 0; i < size_min(used, LAYOUTS_WITH_PATHS); i++) {
        fputs("\nWhy one '", file);
        text_write(file, shares[i].layout->spec.name, DIALECT_PLAIN);
        fputs("' is alive:\n", file);
        graph_write_path(graph, shares[i].middle, file);
    }
    table_free(UNCHARGED, shares, count * sizeof *shares);
    return true;
}
