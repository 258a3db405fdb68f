// A server. Each request builds and reads a document of 121 objects, and one in four leaves a
// piece of it, four objects, in a cache.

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

static uint64_t serve(Heap *heap, Vector *cache, Random *random) {
    Element *document = parse(heap, DOCUMENT_DEPTH, random_bits(random));
    Element *piece = NULL;
    uint64_t sum = 0;
    if (random_below(random, 4) == 0) {
        piece = document;
        for (int depth = DOCUMENT_DEPTH; depth > 1; depth--) {
            piece = piece->children[random_below(random, FANOUT)];
        }
        size_t index = random_below(random, cache->length);
        if (cache->items[index] != NULL) {
            sum = consume(cache->items[index], 1, NULL);
        }
        STORE(heap, cache->items[index], piece);
    }
    return sum + consume(document, DOCUMENT_DEPTH, piece);
}

uint64_t run_requests(Heap *heap, Parameters parameters) {
    Vector *cache = vector_new(heap, times(parameters.size, 16384));
    ROOTS(heap, &cache);
    Site *site = site_new(heap, "request", false);
    Random random = {1};
    uint64_t checksum = 0;
    for (size_t left = times(parameters.scale, 400000); left > 0; left--) {
        frame_enter(heap, site);
        checksum = mix(checksum, serve(heap, cache, &random));
        frame_leave(heap);
    }
    return checksum;
}
