// What a request builds and reads: a tree of 121 objects.

#ifndef BENCH_WORKLOADS_DOCUMENT_H
#define BENCH_WORKLOADS_DOCUMENT_H

#include "tests/bench/bench.h"

enum {
    DOCUMENT_DEPTH = 4,
    FANOUT = 3
};

typedef struct Text {
    uint64_t words[3];
} Text;
LEAF_TYPE(text_type, Text);

// Its children are elements, or texts at depth 1.
typedef struct Element {
    void *children[FANOUT];
    uint64_t tag;
} Element;
TYPE(element_type, Element, children[0], children[1], children[2]);

static void *parse(Heap *heap, int depth, uint64_t seed) {
    if (depth == 0) {
        return NEW(heap, text_type, (Text){{seed, seed >> 3, ~seed}});
    }
    void *first = parse(heap, depth - 1, seed * FANOUT);
    void *second = NULL;
    HOLD(heap, &first, &second);
    second = parse(heap, depth - 1, seed * FANOUT + 1);
    void *third = parse(heap, depth - 1, seed * FANOUT + 2);
    return NEW(heap, element_type, (Element){{first, second, third}, seed});
}

// Reads a document, which is dead afterwards but for the piece `kept`.
static uint64_t consume(void *node, int depth, const Element *kept) {
    uint64_t sum = 0;
    if (depth == 0) {
        const Text *text = node;
        sum = text->words[0] + text->words[1];
    } else if (node == kept) {
        return 0;
    } else {
        const Element *element = node;
        sum = element->tag;
        for (int i = 0; i < FANOUT; i++) {
            sum += consume(element->children[i], depth - 1, kept);
        }
    }
    release(node);
    return sum;
}

// An element at `depth` on a random path down from the top of a document.
INLINE Element *descend(Element *document, int depth, Random *random) {
    for (int at = DOCUMENT_DEPTH; at > depth; at--) {
        document = document->children[random_below(random, FANOUT)];
    }
    return document;
}

#endif
