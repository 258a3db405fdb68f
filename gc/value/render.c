/* Values as text. The same walk runs twice: first it only finds the objects that are reached more
 * than once, and then it writes each of those once, under a label. */
#include "gc/value/node.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* The walk's note on an object. Anything greater is SHARED plus its label. */
enum {
    ONCE = 1,
    SHARED
};

struct renderer {
    struct walk *walk;
    uint64_t labels;
    bool writes;
    char *text;
    size_t capacity;
    size_t length;
};

struct level {
    struct node node;
    uint32_t children; /* written since the last bracket was opened */
    bool in_run;       /* that bracket is the run's */
};

static size_t room(const struct renderer *renderer) {
    return size_less(renderer->capacity, renderer->length);
}

static char *end_of_text(const struct renderer *renderer) {
    return room(renderer) != 0 ? renderer->text + renderer->length : NULL;
}

static void put_bytes(struct renderer *renderer, const void *bytes, size_t count) {
    if (room(renderer) != 0) {
        memcpy(end_of_text(renderer), bytes, size_min(count, room(renderer)));
    }
    renderer->length += count;
}

static void put(struct renderer *renderer, const char *text) {
    put_bytes(renderer, text, strlen(text));
}

__attribute__((format(printf, 2, 3))) static void print(struct renderer *renderer,
                                                        const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    renderer->length += (size_t)vsnprintf(end_of_text(renderer), room(renderer), format, arguments);
    va_end(arguments);
}

/* With the fewest digits, from 15 up, that read back the same, and a point in any locale. */
static void put_float(struct renderer *renderer, double number) {
    if (!isfinite(number)) {
        put(renderer, isnan(number) ? "nan" : number < 0 ? "-inf" : "inf");
        return;
    }
    char text[48];
    int digits = 15;
    do {
        snprintf(text, sizeof text, "%.*g", digits, number);
    } while (digits++ < 17 && strtod(text, NULL) != number);
    const size_t whole = strspn(text, "-0123456789");
    const size_t point = strcspn(text + whole, "0123456789e");
    put_bytes(renderer, text, whole);
    put(renderer, text[whole] == '\0' ? ".0" : point != 0 ? "." : "");
    put(renderer, text + whole + point);
}

static void put_scalar(struct renderer *renderer, const struct head *head) {
    double number;
    memcpy(&number, &head->bits, sizeof number);
    if (head->repr == NEAP_REPR_FLOAT || (head->repr == NEAP_REPR_NANBOX && !isnan(number))) {
        put_float(renderer, number);
    } else if (head->repr == NEAP_REPR_BOOL) {
        put(renderer, head->bits != 0 ? "true" : "false");
    } else if (head->repr == NEAP_REPR_PAIRED) {
        print(renderer, "%" PRIu64 ":0x%" PRIx64, head->tag, (uint64_t)head->bits);
    } else if (!neap_repr_may_be_ref(head->repr)) {
        print(renderer, "%" PRId64, (int64_t)head->bits);
    } else if (head->bits == 0) {
        put(renderer, "null");
    } else {
        print(renderer, "0x%" PRIx64, (uint64_t)head->bits);
    }
}

static void put_quoted(struct renderer *renderer, const uint8_t *text, size_t length) {
    static const char special[] = "\"\\\n\r\t";
    put(renderer, "\"");
    for (size_t i = 0; i < length; i++) {
        const uint8_t byte = text[i];
        const char *const escaped = byte != 0 ? strchr(special, byte) : NULL;
        if (escaped != NULL) {
            print(renderer, "\\%c", "\"\\nrt"[escaped - special]);
        } else if (byte < ' ' || byte == 0x7f) {
            print(renderer, "\\x%02x", byte);
        } else {
            put_bytes(renderer, &byte, 1);
        }
    }
    put(renderer, "\"");
}

static void put_packed(struct renderer *renderer, const struct node *node) {
    if (node->layout->spec.shape == NEAP_SHAPE_STR) {
        put_quoted(renderer, packed_bytes(node), node->length);
        return;
    }
    put(renderer, "[");
    for (size_t i = 0; i < node->length; i++) {
        print(renderer, "%s%" PRId64, i != 0 ? ", " : "", packed_at(node, i));
    }
    put(renderer, "]");
}

static bool shows_name_only(const struct node *node) {
    return neap_layout_is_opaque(node->layout) ||
           (has_identity(node) && node->layout->spec.operations.format == NULL);
}

/* Short text and single words are clearer repeated than labelled. */
static bool may_be_labelled(const struct node *node) {
    const neap_layout *const layout = node->layout;
    return node->is_object &&
           (layout->spec.shape == NEAP_SHAPE_STR
                ? node->length > WORTH_REMEMBERING
                : layout->spec.shape != NEAP_SHAPE_WORD || neap_layout_may_hold_refs(layout));
}

/* Writes an object's label, if it has one. Returns whether the object itself is to follow. */
static bool put_label(struct renderer *renderer, const struct node *node) {
    struct map_entry *const seen = walk_note(renderer->walk, (uintptr_t)node->words);
    if (seen == NULL) {
        return false;
    }
    if (!renderer->writes) {
        seen->value = seen->value != 0 ? SHARED : ONCE;
        return seen->value == ONCE;
    }
    const bool is_first = seen->value <= SHARED;
    if (seen->value >= SHARED) {
        seen->value += is_first ? ++renderer->labels : 0;
        print(renderer, "#%" PRIu64 "%c", seen->value - SHARED, is_first ? '=' : '#');
    }
    return is_first;
}

static bool has_braces(const neap_layout *layout) {
    return layout->spec.shape == NEAP_SHAPE_MEMBERS || layout->spec.shape == NEAP_SHAPE_ENTRIES;
}

static bool has_name(const neap_layout *layout) {
    const neap_shape shape = layout->spec.shape;
    return shape == NEAP_SHAPE_STRUCT || shape == NEAP_SHAPE_RECORD || shape == NEAP_SHAPE_ENUM;
}

/* Opens the run of elements, after closing the fields before it. */
static void open_run(struct renderer *renderer, struct level *level) {
    const neap_layout *const layout = level->node.layout;
    put(renderer, level->children != 0 && has_name(layout) ? ")" : "");
    put(renderer, layout->spec.element == NULL ? "" : has_braces(layout) ? "{" : "[");
    level->children = 0;
    level->in_run = true;
}

static void put_separator(struct renderer *renderer, struct level *level, const neap_field *named) {
    const neap_layout *const layout = level->node.layout;
    if (!level->in_run && layout->spec.element != NULL &&
        (layout->spec.value != NULL || level->node.at > leading_words(layout))) {
        open_run(renderer, level);
    }
    if (level->children++ == 0) {
        put(renderer, has_name(layout) && !level->in_run ? "(" : "");
    } else {
        put(renderer, layout->spec.value != NULL && level->children % 2 == 0 ? ": " : ", ");
    }
    if (named != NULL) {
        put(renderer, named->name);
        put(renderer, ": ");
    }
}

static void close_level(struct renderer *renderer, struct level *level) {
    const neap_layout *const layout = level->node.layout;
    if (!level->in_run) {
        open_run(renderer, level);
    }
    if (layout->spec.element != NULL) {
        put(renderer, has_braces(layout) ? "}" : "]");
    } else if (is_packed(&level->node) && renderer->writes) {
        put_packed(renderer, &level->node);
    }
}

/* Writes what comes before a value's children, and pushes a level if it may have any. */
static void open_value(struct renderer *renderer, struct place place) {
    struct head head;
    struct node node;
    if (!head_at(renderer->walk, place, &head, &node)) {
        return;
    }
    if (!head.is_node) {
        if (renderer->writes) {
            put_scalar(renderer, &head);
        }
        return;
    }
    const neap_layout *const layout = node.layout;
    if (shows_name_only(&node)) {
        put(renderer, neap_layout_short_name(layout));
    } else if (layout->spec.operations.format != NULL) {
        if (renderer->writes) {
            renderer->length +=
                layout->spec.operations.format(node.words, end_of_text(renderer), room(renderer));
        }
    } else if (!may_be_labelled(&node) || put_label(renderer, &node)) {
        struct level *const level = walk_push(renderer->walk, sizeof *level);
        if (level != NULL) {
            *level = (struct level){.node = node};
        }
        if (layout->spec.shape == NEAP_SHAPE_ENUM) {
            put(renderer, layout->spec.cases[node_choice(&node)].name);
        } else if (has_name(layout)) {
            put(renderer, neap_layout_short_name(layout));
        }
    }
}

/* Fails with false. */
static bool render(struct renderer *renderer, struct place place) {
    struct walk *const walk = renderer->walk;
    open_value(renderer, place);
    while (walk->status == NEAP_OK && walk->depth != 0) {
        struct level *const level = (struct level *)walk->levels + walk->depth - 1;
        const neap_field *named;
        if (node_next(walk->m, &level->node, &place, &named)) {
            put_separator(renderer, level, named);
            open_value(renderer, place);
        } else {
            close_level(renderer, level);
            walk->depth--;
        }
    }
    return walk->status == NEAP_OK;
}

neap_status neap_value_render(neap_mutator *mutator, const neap_layout *layout, const void *value,
                              char *text, size_t capacity, size_t *length) {
    struct walk walk;
    struct renderer renderer = {.walk = &walk, .text = text};
    size_t written = 0;
    struct place top;
    walk_start(&walk, mutator);
    if (place_given(&walk, layout, value, &top) && render(&renderer, top)) {
        renderer.writes = true;
        renderer.capacity = capacity;
        renderer.length = 0;
        written = render(&renderer, top) ? renderer.length : 0;
    }
    if (capacity != 0) {
        text[size_min(written, capacity - 1)] = '\0';
    }
    if (length != NULL) {
        *length = written;
    }
    return walk_end(&walk);
}
