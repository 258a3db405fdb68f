/* Writes a graph as a V8 heap snapshot: flat lists of the fields of nodes and of edges, in which
 * each node's edges follow the last one's, and then the strings that they index. */
#include "gc/profile/graph.h"
#include "gc/profile/text.h"

#include <inttypes.h>

/* These are indices in the lists of `meta`, whose order DevTools partly assumes. */
enum node_type {
    NODE_OBJECT = 3,
    NODE_SYNTHETIC = 9,
};

enum edge_type {
    EDGE_ELEMENT = 1,
    EDGE_PROPERTY = 2,
    EDGE_WEAK = 6,
};

enum {
    NODE_FIELDS = 5,
    NAMED_ROOTS = 1024, /* for each holder, since naming a root or a local is a linear search */
};

static const char meta[] =
    "{\"snapshot\":{\"meta\":{"
    "\"node_fields\":[\"type\",\"name\",\"id\",\"self_size\",\"edge_count\"],"
    "\"node_types\":[[\"hidden\",\"array\",\"string\",\"object\",\"code\",\"closure\",\"regexp\","
    "\"number\",\"native\",\"synthetic\",\"concatenated string\",\"sliced string\",\"symbol\","
    "\"bigint\"],\"string\",\"number\",\"number\",\"number\"],"
    "\"edge_fields\":[\"type\",\"name_or_index\",\"to_node\"],"
    "\"edge_types\":[[\"context\",\"element\",\"property\",\"internal\",\"hidden\",\"shortcut\","
    "\"weak\"],\"string_or_number\",\"node\"],"
    "\"trace_function_info_fields\":[],\"trace_node_fields\":[],\"sample_fields\":[],"
    "\"location_fields\":[\"object_index\",\"script_id\",\"line\",\"column\"]},";

struct writer {
    struct graph *graph;
    FILE *file;
    struct names strings;
    struct map field_names; /* from a layout and a word to a string, plus one */
    size_t outside;         /* slots of this vertex so far that do not lie in its object */
    bool failed;
};

static uint32_t string(struct writer *writer, const char *text) {
    const uint32_t number = names_add(&writer->strings, text);
    writer->failed |= number == NO_NAME;
    return number;
}

static uint32_t field_name(struct writer *writer, const neap_layout *layout, size_t index) {
    struct map_entry *const entry =
        map_insert(UNCHARGED, &writer->field_names, (uint64_t)layout->id << 32 | index);
    if (entry != NULL && entry->value == 0) {
        const struct phrase path = name_field(&layout->spec, index);
        entry->value =
            1ULL << 32 | string(writer, path.text[0] ? path.text : name_word(layout, index).text);
    }
    writer->failed |= entry == NULL;
    return entry != NULL ? (uint32_t)entry->value : 0;
}

static void count_edge(void *context, const struct edge *edge, uint32_t target) {
    (void)edge;
    (void)target;
    ((struct vertex *)context)->edges++;
}

/* DevTools measures distances from the children of its first node, so vertex 0 is the second. */
static void write_edge(void *context, const struct edge *edge, uint32_t target) {
    struct writer *const writer = context;
    struct mutator *const m = writer->graph->m;
    const neap_layout *const layout = address_is_in_heap(map_of(m), edge->holder)
                                          ? &object_layout(&m->heap->layouts, edge->holder)->public
                                          : NULL;
    const size_t index = ((uintptr_t)edge->slot - (uintptr_t)edge->holder) / sizeof(neap_word);
    const bool is_inside =
        layout != NULL &&
        index < object_words(&m->heap->layouts, neap_object_header(edge->holder)) - 1;
    enum edge_type type = edge->strength == STRENGTH_WEAK ? EDGE_WEAK : EDGE_PROPERTY;
    size_t name = 0;
    if (is_inside && index < layout->fixed_words) {
        name = field_name(writer, layout, index);
    } else if (type == EDGE_WEAK) {
        name = string(writer, "(weak)");
    } else if (is_inside) {
        type = EDGE_ELEMENT;
        name = (index - layout->fixed_words) / size_max(layout->stride_bytes / 8, 1);
    } else if ((layout == NULL || as_fiber(m, edge->holder)) && writer->outside < NAMED_ROOTS) {
        name = string(writer, graph_name_slot(writer->graph, edge).text);
    } else {
        type = EDGE_ELEMENT;
        name = writer->outside;
    }
    writer->outside += !is_inside;
    fprintf(writer->file, ",%d,%zu,%zu\n", type, name, ((size_t)target + 1) * NODE_FIELDS);
}

static void write_node(struct writer *writer, enum node_type type, const char *name,
                       uint64_t number, size_t bytes, uint32_t edges) {
    fprintf(writer->file, "%s%d,%" PRIu32 ",%" PRIu64 ",%zu,%" PRIu32 "\n", number != 0 ? "," : "",
            type, string(writer, name), 2 * number + 1, bytes, edges);
}

bool graph_write_snapshot(struct graph *graph, FILE *file) {
    struct writer writer = {.graph = graph, .file = file};
    struct vertex *const vertices = graph->vertices.items;
    const uint32_t count = (uint32_t)graph->vertices.count;
    uint64_t edges = 1;
    for (uint32_t vertex = 0; vertex < count; vertex++) {
        vertices[vertex].edges = 0;
        graph_each_edge(graph, vertex, count_edge, &vertices[vertex]);
        edges += vertices[vertex].edges;
    }
    fprintf(file,
            "%s\"node_count\":%zu,\"edge_count\":%" PRIu64
            ",\"trace_function_count\":0},\n\"nodes\":[",
            meta, (size_t)count + 1, edges);
    write_node(&writer, NODE_SYNTHETIC, "", 0, 0, 1);
    write_node(&writer, NODE_OBJECT, "(roots)", 1, 0, vertices[0].edges);
    for (uint32_t vertex = 1; vertex < count; vertex++) {
        write_node(&writer, NODE_OBJECT, graph_layout(graph, vertex)->spec.name,
                   (uint64_t)vertex + 1, graph_bytes(graph, vertex), vertices[vertex].edges);
    }
    fprintf(file, "],\n\"edges\":[%d,1,%d\n", EDGE_ELEMENT, NODE_FIELDS);
    for (uint32_t vertex = 0; vertex < count; vertex++) {
        writer.outside = 0;
        graph_each_edge(graph, vertex, write_edge, &writer);
    }
    fputs("],\n\"trace_function_infos\":[],\"trace_tree\":[],\"samples\":[],\"locations\":[],\n"
          "\"strings\":[",
          file);
    for (uint32_t i = 0; i < writer.strings.all.count; i++) {
        fputs(i != 0 ? ",\n" : "", file);
        text_write(file, names_text(&writer.strings, i), DIALECT_JSON);
    }
    fputs("]}\n", file);
    names_free(&writer.strings);
    map_free(UNCHARGED, &writer.field_names);
    return !writer.failed;
}
