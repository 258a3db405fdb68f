/* A breadth-first trace. An ephemeron's value waits in a list under its key until that is scanned.
 */
#include "gc/profile/graph.h"

struct waiting_value {
    struct vertex vertex;
    size_t next; /* plus one */
};

/* Its walker is done if it lacks memory. */
struct search {
    struct walker walker;
    struct graph *graph;
    struct map first_waiter;
    VECTOR(struct waiting_value) waiters;
};

uint32_t graph_find(const struct graph *graph, uintptr_t object) {
    const struct map_entry *const entry = map_find(&graph->numbers, object);
    return entry != NULL ? (uint32_t)entry->value : 0;
}

void graph_trace(const struct graph *graph, uint32_t vertex, neap_tracer *tracer) {
    if (vertex == 0) {
        roots_trace_all(&graph->m->heap->roots, tracer);
    } else {
        trace_object(tracer, graph->vertices.items[vertex].object);
    }
}

bool graph_is_weak(const struct graph *graph, const struct edge *edge) {
    return edge->strength == STRENGTH_WEAK || edge->strength == STRENGTH_KEY ||
           (leads_into_heap(graph->m, edge->key) && graph_find(graph, edge->key) == 0);
}

/* Returns false without the memory. */
static bool reach(struct graph *graph, struct vertex vertex) {
    struct map_entry *const entry =
        map_insert(UNCHARGED, &graph->numbers, (uintptr_t)vertex.object);
    if (entry == NULL || entry->value != 0) {
        return entry != NULL;
    }
    entry->value = graph->vertices.count;
    graph->bytes += 8 * words_of(graph->m, vertex.object);
    return entry->value < UINT32_MAX && VECTOR_PUSH(UNCHARGED, graph->vertices, vertex);
}

static bool discover(struct walker *walker, const struct edge *edge) {
    struct search *const search = (struct search *)walker;
    const struct vertex vertex = {(neap_object *)edge->target, edge->holder, edge->slot};
    if (!leads_into_heap(search->graph->m, edge->target)) {
        return true;
    }
    if (!graph_is_weak(search->graph, edge)) {
        return reach(search->graph, vertex);
    }
    if (edge->strength != STRENGTH_VALUE) {
        return true;
    }
    struct map_entry *const first = map_insert(UNCHARGED, &search->first_waiter, edge->key);
    if (first == NULL ||
        !VECTOR_PUSH(UNCHARGED, search->waiters, (struct waiting_value){vertex, first->value})) {
        return false;
    }
    first->value = search->waiters.count;
    return true;
}

bool graph_make(struct graph *graph, struct mutator *m, neap_slots handed) {
    *graph = (struct graph){.m = m, .handed = handed};
    struct search search = {walker_for(m, discover), .graph = graph};
    bool is_whole = VECTOR_PUSH(UNCHARGED, graph->vertices, (struct vertex){0});
    for (uint32_t vertex = 0; vertex < graph->vertices.count && is_whole; vertex++) {
        graph_trace(graph, vertex, &search.walker.tracer);
        is_whole = !search.walker.is_done;
        const struct map_entry *const first =
            map_find(&search.first_waiter, (uintptr_t)graph->vertices.items[vertex].object);
        for (size_t next = first != NULL ? first->value : 0; next != 0;
             next = search.waiters.items[next - 1].next) {
            is_whole &= reach(graph, search.waiters.items[next - 1].vertex);
        }
    }
    map_free(UNCHARGED, &search.first_waiter);
    VECTOR_FREE(UNCHARGED, search.waiters);
    return is_whole;
}

void graph_free(struct graph *graph) {
    VECTOR_FREE(UNCHARGED, graph->vertices);
    map_free(UNCHARGED, &graph->numbers);
}
