// A cyclic graph of 65,536 vertices, each with three edges and a buffer of 16 bytes to 1 MiB. Each
// step gives a random vertex a new edge and a new buffer, and drops its oldest edge.

#include "tests/bench/bench.h"

enum {
    DEGREE = 3,
    BATCH = 16,
    OCTAVES = 16,
    LARGE_BYTES = 4096
};

typedef struct Vertex {
    struct Edge *edges; // newest first
    Bytes *buffer;
    uint64_t weight;
} Vertex;
TYPE(vertex_type, Vertex, edges, buffer);

typedef struct Edge {
    struct Edge *next;
    Vertex *target;
} Edge;
TYPE(edge_type, Edge, next, target);

// Each doubling is half as likely as the one before, so each takes the same share of the bytes.
static size_t random_buffer_bytes(Random *random) {
    size_t least = (size_t)16 << __builtin_clz(random_bits(random) | 1U << (32 - OCTAVES));
    return least + random_below(random, least) - sizeof(Bytes);
}

static void add_edge(Heap *heap, const Vector *vertices, Vertex *vertex, Random *random) {
    Vertex *target = vertices->items[random_below(random, vertices->length)];
    Edge *edge = NEW(heap, edge_type, (Edge){vertex->edges, target});
    STORE(heap, vertex->edges, edge);
}

static uint64_t mutate(Heap *heap, const Vector *vertices, Random *random, size_t bytes) {
    Vertex *vertex = vertices->items[random_below(random, vertices->length)];
    add_edge(heap, vertices, vertex, random);
    Edge *last = vertex->edges;
    for (int i = 1; i < DEGREE; i++) {
        last = last->next;
    }
    vertex->weight += last->next->target->weight + bytes_digest(vertex->buffer);
    release(last->next);
    STORE(heap, last->next, NULL);

    Bytes *buffer = bytes_new(heap, bytes, (uint8_t)vertex->weight);
    release(vertex->buffer);
    STORE(heap, vertex->buffer, buffer);
    return vertex->weight;
}

// Draws the next buffer's size. It may be a safepoint.
static size_t prepare_buffer(Heap *heap, Random *random) {
    size_t bytes = random_buffer_bytes(random);
    if (bytes >= LARGE_BYTES) {
        reserve(heap, bytes + LARGE_BYTES);
    }
    return bytes;
}

uint64_t run_graph(Heap *heap, Parameters parameters) {
    Vector *vertices = vector_new(heap, times(parameters.size, 65536));
    ROOTS(heap, &vertices);
    Random random = {6};
    for (size_t i = 0; i < vertices->length; i++) {
        Bytes *buffer = bytes_new(heap, prepare_buffer(heap, &random), 1);
        Vertex *vertex = NEW(heap, vertex_type, (Vertex){NULL, buffer, i});
        STORE(heap, vertices->items[i], vertex);
        safepoint(heap);
    }
    for (size_t i = 0; i < DEGREE * vertices->length; i++) {
        add_edge(heap, vertices, vertices->items[i / DEGREE], &random);
        safepoint(heap);
    }

    Site *site = site_new(heap, "batch", false);
    uint64_t checksum = 0;
    for (size_t left = times(parameters.scale, 1500000 / BATCH); left > 0; left--) {
        frame_enter(heap, site);
        for (int i = 0; i < BATCH; i++) {
            size_t bytes = prepare_buffer(heap, &random);
            checksum = mix(checksum, mutate(heap, vertices, &random, bytes));
        }
        frame_leave(heap);
    }
    return checksum;
}
