/* Writes a graph as a V8 heap snapshot: flat lists of the fields of nodes and of edges, in which
 * each node's edges follow the last one's, and then the strings that they index. */
#include "gc/profile/graph.h"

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
    struct walker walker;
    const struct graph *graph;
    FILE *file;
    struct names strings;
    struct map field_names; /* from a layout and a word to a string, plus one */
    size_t outside;         /* slots of this vertex so far that do not lie in its object */
    uint64_t edges;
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

static bool count_edge(struct walker *walker, const struct edge *edge) {
    struct writer *const writer = (struct writer *)walker;
    writer->edges += graph_find(writer->graph, edge->target) != 0;
    return true;
}

/* DevTools measures distances from the children of its first node, so vertex 0 is the second. */
static bool write_edge(struct walker *walker, const struct edge *edge) {
    struct writer *const writer = (struct writer *)walker;
    struct mutator *const m = writer->graph->m;
    const size_t target = graph_find(writer->graph, edge->target);
    if (target == 0) {
        return true;
    }
    const neap_layout *const layout =
        address_is_in_heap(map_of(m), edge->holder) ? layout_of(m, edge->holder) : NULL;
    const size_t index = word_index(edge->holder, edge->slot);
    const bool is_inside = layout != NULL && index < words_of(m, edge->holder) - 1;
    enum edge_type type = graph_is_weak(writer->graph, edge) ? EDGE_WEAK : EDGE_PROPERTY;
    size_t name = 0;
    if (is_inside && index < layout->fixed_words) {
        name = field_name(writer, layout, index);
    } else if (type == EDGE_WEAK) {
        name = string(writer, "(weak)");
    } else if (is_inside) {
        type = EDGE_ELEMENT;
        name = (index - layout->fixed_words) / size_max(layout->stride_bytes / 8, 1);
    } else if ((layout == NULL || as_fiber(m, edge->holder)) && writer->outside < NAMED_ROOTS) {
        name = string(writer, name_slot(m, edge, writer->graph->handed, true).text);
    } else {
        type = EDGE_ELEMENT;
        name = writer->outside;
    }
    writer->outside += !is_inside;
    fprintf(writer->file, ",%d,%zu,%zu\n", type, name, (target + 1) * NODE_FIELDS);
    return true;
}

static void write_node(struct writer *writer, enum node_type type, const char *name,
                       uint64_t number, size_t bytes, uint64_t edges) {
    fprintf(writer->file, "%s%d,%" PRIu32 ",%" PRIu64 ",%zu,%" PRIu64 "\n", number != 0 ? "," : "",
            type, string(writer, name), 2 * number + 1, bytes, edges);
}

bool graph_write_snapshot(const struct graph *graph, FILE *file) {
    struct writer writer = {walker_for(graph->m, count_edge), .graph = graph, .file = file};
    const uint32_t count = (uint32_t)graph->vertices.count;
    uint64_t *const ends = table_new(UNCHARGED, count * sizeof *ends); /* of each vertex's edges */
    if (ends == NULL) {
        return false;
    }
    for (uint32_t vertex = 0; vertex < count; vertex++) {
        graph_trace(graph, vertex, &writer.walker.tracer);
        ends[vertex] = writer.edges;
    }
    fprintf(file,
            "%s\"node_count\":%zu,\"edge_count\":%" PRIu64
            ",\"trace_function_count\":0},\n\"nodes\":[",
            meta, (size_t)count + 1, writer.edges + 1);
    write_node(&writer, NODE_SYNTHETIC, "", 0, 0, 1);
    write_node(&writer, NODE_OBJECT, "(roots)", 1, 0, ends[0]);
    for (uint32_t vertex = 1; vertex < count; vertex++) {
        const neap_object *const object = graph->vertices.items[vertex].object;
        write_node(&writer, NODE_OBJECT, layout_of(graph->m, object)->spec.name,
                   (uint64_t)vertex + 1, 8 * words_of(graph->m, object),
                   ends[vertex] - ends[vertex - 1]);
    }
    fprintf(file, "],\n\"edges\":[%d,1,%d\n", EDGE_ELEMENT, NODE_FIELDS);
    writer.walker.visit = write_edge;
    for (uint32_t vertex = 0; vertex < count; vertex++) {
        writer.outside = 0;
        graph_trace(graph, vertex, &writer.walker.tracer);
    }
    fputs("],\n\"trace_function_infos\":[],\"trace_tree\":[],\"samples\":[],\"locations\":[],\n"
          "\"strings\":[",
          file);
    for (uint32_t i = 0; i < writer.strings.all.count; i++) {
        fputs(i != 0 ? ",\n" : "", file);
        text_write(file, names_text(&writer.strings, i), DIALECT_JSON);
    }
    fputs("]}\n", file);
    table_free(UNCHARGED, ends, count * sizeof *ends);
    names_free(&writer.strings);
    map_free(UNCHARGED, &writer.field_names);
    return !writer.failed;
}
