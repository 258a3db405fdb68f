/* Values as text. The same walk runs twice: first it only finds the objects that are reached more
 * than once, and then it writes each of those once, under a label. */
#include "gc/value/node.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What `seen` says of an object. Anything greater is SHARED plus its label. */
enum {
    ONCE = 1,
    SHARED
};

struct renderer {
    struct mutator *m;
    struct map seen;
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

static void put_quoted(struct renderer *renderer, struct packed text) {
    static const char special[] = "\"\\\n\r\t";
    put(renderer, "\"");
    for (size_t i = 0; i < text.count; i++) {
        const uint8_t byte = text.bytes[i];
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
    const struct packed packed = node_packed(node);
    if (node_run_layout(node)->spec.shape == NEAP_SHAPE_STR) {
        put_quoted(renderer, packed);
        return;
    }
    put(renderer, "[");
    for (size_t i = 0; i < packed.count; i++) {
        print(renderer, "%s%" PRId64, i != 0 ? ", " : "", packed_at(packed, i));
    }
    put(renderer, "]");
}

static bool shows_name_only(const struct node *node) {
    return neap_layout_is_opaque(node_run_layout(node)) ||
           (has_identity(node) && node->layout->spec.operations.format == NULL);
}

/* Short text and single words are clearer repeated than labelled. */
static bool may_be_labelled(const struct node *node) {
    const neap_layout *const layout = node_run_layout(node);
    return node->is_object &&
           (layout->spec.shape == NEAP_SHAPE_STR
                ? node_packed(node).count > WORTH_REMEMBERING
                : layout->spec.shape != NEAP_SHAPE_WORD || neap_layout_may_hold_refs(layout));
}

/* Writes an object's label, if it has one, and sets `repeated` if that is all there is to write. */
static bool put_label(struct renderer *renderer, const struct node *node, bool *repeated) {
    if (!may_be_labelled(node)) {
        return true;
    }
    struct map_entry *const seen =
        map_insert(tables_of(renderer->m), &renderer->seen, (uintptr_t)node->words);
    if (seen == NULL) {
        return false;
    }
    if (!renderer->writes) {
        *repeated = seen->value != 0;
        seen->value = *repeated ? SHARED : ONCE;
    } else if (seen->value >= SHARED) {
        *repeated = seen->value > SHARED;
        seen->value += *repeated ? 0 : ++renderer->labels;
        print(renderer, "#%" PRIu64 "%c", seen->value - SHARED, *repeated ? '#' : '=');
    }
    return true;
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
    const neap_layout *const layout = node_run_layout(&level->node);
    put(renderer, level->children != 0 && has_name(layout) ? ")" : "");
    put(renderer, layout->spec.element == NULL ? "" : has_braces(layout) ? "{" : "[");
    level->children = 0;
    level->in_run = true;
}

static void put_separator(struct renderer *renderer, struct level *level, const neap_field *named) {
    const neap_layout *const layout = node_run_layout(&level->node);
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
    const neap_layout *const layout = node_run_layout(&level->node);
    if (!level->in_run) {
        open_run(renderer, level);
    }
    if (layout->spec.element != NULL) {
        put(renderer, has_braces(layout) ? "}" : "]");
    } else if (layout->stride_bytes % 8 != 0 && renderer->writes) {
        put_packed(renderer, &level->node);
    }
}

/* Writes what comes before a value's children, and pushes a level if it may have any. */
static neap_status open_value(struct renderer *renderer, struct stack *stack, struct place place) {
    struct head head;
    struct node node;
    if (head_at(renderer->m, place, &head, &node) != NEAP_OK) {
        return NEAP_CORRUPT;
    }
    if (head.kind == HEAD_SCALAR) {
        if (renderer->writes) {
            put_scalar(renderer, &head);
        }
        return NEAP_OK;
    }
    const neap_layout *const layout = node_run_layout(&node);
    if (shows_name_only(&node)) {
        put(renderer, neap_layout_short_name(layout));
        return NEAP_OK;
    }
    if (layout->spec.operations.format != NULL) {
        if (renderer->writes) {
            renderer->length +=
                layout->spec.operations.format(node.words, end_of_text(renderer), room(renderer));
        }
        return NEAP_OK;
    }
    bool repeated = false;
    if (!put_label(renderer, &node, &repeated)) {
        return fail_no_walk(renderer->m);
    }
    if (repeated) {
        return NEAP_OK;
    }
    struct level *const level = stack_push(renderer->m, stack, sizeof *level);
    if (level == NULL) {
        return fail_no_walk(renderer->m);
    }
    *level = (struct level){.node = node};
    if (layout->spec.shape == NEAP_SHAPE_ENUM) {
        put(renderer, layout->spec.cases[node_choice(&node)].name);
    } else if (has_name(layout)) {
        put(renderer, neap_layout_short_name(layout));
    }
    return NEAP_OK;
}

static neap_status render(struct renderer *renderer, struct place place) {
    struct level in_frame[SHALLOW];
    struct stack stack = STACK_IN(in_frame);
    neap_status status = open_value(renderer, &stack, place);
    while (status == NEAP_OK && stack.count != 0) {
        struct level *const level = (struct level *)stack.items + stack.count - 1;
        const neap_field *named;
        if (node_next(renderer->m, &level->node, &place, &named)) {
            put_separator(renderer, level, named);
            status = open_value(renderer, &stack, place);
        } else {
            close_level(renderer, level);
            stack.count--;
        }
    }
    stack_free(renderer->m, &stack, sizeof *in_frame);
    return status;
}

neap_status neap_value_render(neap_mutator *mutator, const neap_layout *layout, const void *value,
                              char *text, size_t capacity, size_t *length) {
    struct renderer renderer = {.m = inner(mutator), .text = text};
    struct place top;
    neap_status status = place_given(renderer.m, layout, value, &top);
    if (status == NEAP_OK) {
        status = render(&renderer, top);
    }
    if (status == NEAP_OK) {
        renderer.writes = true;
        renderer.capacity = capacity;
        renderer.length = 0;
        status = render(&renderer, top);
    }
    map_free(tables_of(renderer.m), &renderer.seen);
    const size_t written = status == NEAP_OK ? renderer.length : 0;
    if (capacity != 0) {
        text[size_min(written, capacity - 1)] = '\0';
    }
    if (length != NULL) {
        *length = written;
    }
    return status;
}
