/* A breadth-first trace. An ephemeron's value waits in a list under its key until that is scanned.
 */
#include "gc/profile/graph.h"

#include "gc/profile/text.h"
#include "gc/runtime/heap.h"

struct waiting_value {
    struct vertex vertex;
    size_t next; /* plus one */
};

struct walker {
    neap_tracer tracer;
    const struct graph *graph;
    uint32_t vertex;
    void (*follow)(struct walker *walker, const struct edge *edge, uintptr_t key);
    /* While the graph is being made: */
    struct graph *growing;
    struct map first_waiter;
    VECTOR(struct waiting_value) waiters;
    bool failed;
    /* Afterwards: */
    edge_visitor *visit;
    void *context;
};

static bool is_in_heap(const struct mutator *m, uintptr_t reference) {
    return reference_offset(map_of(m), reference) < m->heap->memory.map.object_bytes;
}

/* `key` is what must be reached for the slots to be strong, or zero. */
static void walk_slots(struct walker *walker, neap_slots slots, enum strength strength,
                       uintptr_t key) {
    const struct mutator *const m = walker->graph->m;
    for (size_t i = 0; neap_repr_may_be_ref(slots.repr) && i < slots.count; i++) {
        const neap_word *const slot = slots.words + i * neap_repr_stride(slots.repr);
        const struct edge edge = {walker->tracer.holder, slot, slots.repr, strength,
                                  slot_target(&m->heap->layouts, slot, slots.repr)};
        if (is_in_heap(m, edge.target)) {
            walker->follow(walker, &edge, key);
        }
    }
}

static void walk_strong(neap_tracer *tracer, neap_slots slots) {
    walk_slots((struct walker *)tracer, slots, STRENGTH_STRONG, 0);
}

static void walk_weak(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness) {
    walk_slots((struct walker *)tracer, neap_slots_of(slot, 1, weakness->repr), STRENGTH_WEAK, 0);
}

static void walk_ephemeron(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                           neap_slots value) {
    const struct mutator *const m = inner(tracer->mutator);
    const uintptr_t target = neap_repr_may_be_ref(weakness->repr)
                                 ? slot_target(&m->heap->layouts, key, weakness->repr)
                                 : 0;
    walk_weak(tracer, key, weakness);
    walk_slots((struct walker *)tracer, value, STRENGTH_EPHEMERON,
               is_in_heap(m, target) ? target : 0);
}

static void walk(struct walker *walker, uint32_t vertex) {
    static const struct tracer_class walking = {
        .slots = walk_strong, .weak = walk_weak, .ephemeron = walk_ephemeron};
    const struct graph *const graph = walker->graph;
    walker->tracer = tracer_for(&graph->m->local, &walking);
    walker->vertex = vertex;
    if (vertex == 0) {
        roots_trace_all(&graph->m->heap->roots, &walker->tracer);
    } else {
        trace_object(&walker->tracer, graph->vertices.items[vertex].object);
    }
}

uint32_t graph_find(const struct graph *graph, uintptr_t object) {
    const struct map_entry *const entry = object != 0 ? map_find(&graph->numbers, object) : NULL;
    return entry != NULL ? (uint32_t)entry->value : 0;
}

static void reach(struct walker *walker, struct vertex vertex) {
    struct graph *const graph = walker->growing;
    struct map_entry *const entry =
        map_insert(UNCHARGED, &graph->numbers, (uintptr_t)vertex.object);
    if (entry != NULL && entry->value != 0) {
        return;
    }
    if (entry == NULL || graph->vertices.count == UINT32_MAX ||
        !VECTOR_PUSH(UNCHARGED, graph->vertices, vertex)) {
        walker->failed = true;
        return;
    }
    entry->value = graph->vertices.count - 1;
}

static void discover(struct walker *walker, const struct edge *edge, uintptr_t key) {
    const struct vertex vertex = {(neap_object *)edge->target, edge->slot, walker->vertex, 0};
    if (edge->strength == STRENGTH_WEAK) {
        return;
    }
    if (key == 0 || graph_find(walker->graph, key) != 0) {
        reach(walker, vertex);
        return;
    }
    struct map_entry *const first = map_insert(UNCHARGED, &walker->first_waiter, key);
    if (first != NULL &&
        VECTOR_PUSH(UNCHARGED, walker->waiters, (struct waiting_value){vertex, first->value})) {
        first->value = walker->waiters.count;
    } else {
        walker->failed = true;
    }
}

bool graph_make(struct graph *graph, struct mutator *m, neap_slots handed) {
    *graph = (struct graph){.m = m, .handed = handed};
    struct walker walker = {.graph = graph, .growing = graph, .follow = discover};
    walker.failed = !VECTOR_PUSH(UNCHARGED, graph->vertices, (struct vertex){0});
    for (uint32_t vertex = 0; vertex < graph->vertices.count && !walker.failed; vertex++) {
        walk(&walker, vertex);
        const struct map_entry *const first =
            vertex != 0
                ? map_find(&walker.first_waiter, (uintptr_t)graph->vertices.items[vertex].object)
                : NULL;
        for (size_t next = first != NULL ? first->value : 0; next != 0;
             next = walker.waiters.items[next - 1].next) {
            reach(&walker, walker.waiters.items[next - 1].vertex);
        }
        graph->bytes += graph_bytes(graph, vertex);
    }
    map_free(UNCHARGED, &walker.first_waiter);
    VECTOR_FREE(UNCHARGED, walker.waiters);
    return !walker.failed;
}

void graph_free(struct graph *graph) {
    VECTOR_FREE(UNCHARGED, graph->vertices);
    map_free(UNCHARGED, &graph->numbers);
}

static void report_edge(struct walker *walker, const struct edge *edge, uintptr_t key) {
    const uint32_t target = graph_find(walker->graph, edge->target);
    struct edge reported = *edge;
    if (key != 0 && graph_find(walker->graph, key) == 0) {
        reported.strength = STRENGTH_WEAK;
    }
    if (target != 0) {
        walker->visit(walker->context, &reported, target);
    }
}

void graph_each_edge(const struct graph *graph, uint32_t vertex, edge_visitor *visit,
                     void *context) {
    struct walker walker = {
        .graph = graph, .follow = report_edge, .visit = visit, .context = context};
    walk(&walker, vertex);
}

const neap_layout *graph_layout(const struct graph *graph, uint32_t vertex) {
    return &object_layout(&graph->m->heap->layouts, graph->vertices.items[vertex].object)->public;
}

size_t graph_bytes(const struct graph *graph, uint32_t vertex) {
    const neap_object *const object = graph->vertices.items[vertex].object;
    return vertex != 0 ? 8 * object_words(&graph->m->heap->layouts, neap_object_header(object)) : 0;
}

struct phrase graph_name_slot(const struct graph *graph, const struct edge *edge) {
    const struct fiber *const fiber = edge_stack(graph->m, edge);
    const neap_frame *const frame =
        fiber != NULL ? frame_holding(graph->m, fiber, edge->slot) : NULL;
    const neap_frame_place place =
        frame != NULL ? frame_place(fiber, frame) : (neap_frame_place){0};
    return place.name != NULL ? name_local(fiber, frame, edge->slot,
                                           label_place(place.name, place.source, place.line).text)
                              : name_slot(graph->m, edge, graph->handed);
}
