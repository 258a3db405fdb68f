// A server. Each request builds and reads a document of 121 objects, and one in four leaves a
// piece of it, four objects, in a cache.

#include "tests/bench/workloads/document.h"

#if defined(BENCH_FLOOR)
typedef struct Piece {
    Element element;
    Text texts[FANOUT];
} Piece;

// The floor's reset spares nothing, so a piece is copied out, over the one that it evicts.
static Element *rescue(const Element *piece, Piece *evicted) {
    Piece *copy = evicted != NULL ? evicted : required(malloc(sizeof *copy));
    copy->element.tag = piece->tag;
    for (int i = 0; i < FANOUT; i++) {
        copy->texts[i] = *(const Text *)piece->children[i];
        copy->element.children[i] = &copy->texts[i];
    }
    return &copy->element;
}
#else
#define rescue(piece, evicted) (piece)
#endif

static uint64_t serve(Heap *heap, Vector *cache, Random *random) {
    Element *document = parse(heap, DOCUMENT_DEPTH, random_bits(random));
    Element *piece = NULL;
    uint64_t sum = 0;
    if (random_below(random, 4) == 0) {
        piece = descend(document, 1, random);
        size_t index = random_below(random, cache->length);
        if (cache->items[index] != NULL) {
            sum = consume(cache->items[index], 1, NULL);
        }
        STORE(heap, cache->items[index], rescue(piece, cache->items[index]));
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
