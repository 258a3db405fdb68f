/* The objects that the roots reach, each with a shortest path, and the reports that are made of
 * them. Every other mutator must be stopped, and the heap unchanged, while a graph lasts.
 *
 * It reads no marks and writes nothing in the heap, so a sliced cycle may be under way. */
#ifndef GC_PROFILE_GRAPH_H
#define GC_PROFILE_GRAPH_H

#include "gc/check/edge.h"

struct vertex {
    neap_object *object;
    /* Through which it was first reached. A root's holder is null, or outside the heap. */
    const neap_object *holder;
    const neap_word *slot;
};

/* Vertex 0 has no object, and its edges are the roots. */
struct graph {
    struct mutator *m;
    neap_slots handed;
    VECTOR(struct vertex) vertices; /* nearest to the roots first */
    struct map numbers;
    uint64_t bytes;
};

/* Returns false without the memory. Free the graph either way. */
bool graph_make(struct graph *graph, struct mutator *m, neap_slots handed);
void graph_free(struct graph *graph);

/* The number of an object's vertex, or zero if it is not reached. */
uint32_t graph_find(const struct graph *graph, uintptr_t object);

/* Gives a tracer the slots of a vertex. */
void graph_trace(const struct graph *graph, uint32_t vertex, neap_tracer *tracer);
/* An ephemeron's key is weak, and so is its value unless the key is reached. */
bool graph_is_weak(const struct graph *graph, const struct edge *edge);

void graph_write_path(const struct graph *graph, uint32_t vertex, FILE *file);
/* These two return false without the memory. */
bool graph_write_live(const struct graph *graph, FILE *file);
bool graph_write_snapshot(const struct graph *graph, FILE *file);

static inline bool graph_write(const struct graph *graph, neap_report report, FILE *file) {
    return report == NEAP_REPORT_LIVE ? graph_write_live(graph, file)
                                      : graph_write_snapshot(graph, file);
}

#endif
