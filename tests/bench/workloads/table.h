// A large table of documents that have traded branches, for marking and for pauses.

#ifndef BENCH_WORKLOADS_TABLE_H
#define BENCH_WORKLOADS_TABLE_H

#include "tests/bench/workloads/document.h"

enum {
    DOCUMENT_TEXTS = 81,
    DOCUMENT_ELEMENTS = 40,
    DOCUMENT_BYTES =
        DOCUMENT_TEXTS * FOOTPRINT(sizeof(Text)) + DOCUMENT_ELEMENTS * FOOTPRINT(sizeof(Element)),
};

static Element *any_document(const Vector *table, Random *random) {
    return table->items[random_below(random, table->length)];
}

// Two documents trade a branch, so that old references keep moving.
static void trade(Heap *heap, const Vector *table, Random *random) {
    Element *left = descend(any_document(table, random), 3, random);
    Element *right = descend(any_document(table, random), 3, random);
    void *branch = left->children[0];
    STORE(heap, left->children[0], right->children[0]);
    STORE(heap, right->children[0], branch);
}

static Vector *build_table(Heap *heap, size_t live, Random *random) {
    Vector *table = vector_new(heap, live / DOCUMENT_BYTES + 1);
    ROOTS(heap, &table);
    for (size_t i = 0; i < table->length; i++) {
        void *document = parse(heap, DOCUMENT_DEPTH, random_bits(random));
        STORE(heap, table->items[i], document);
        safepoint(heap);
    }
    for (size_t i = 0; i < table->length; i++) {
        trade(heap, table, random);
        safepoint(heap);
    }
    collect(heap);
    return table;
}

static uint64_t digest(const Vector *table) {
    uint64_t checksum = 0;
    for (size_t i = 0; i < table->length; i++) {
        checksum = mix(checksum, consume(table->items[i], DOCUMENT_DEPTH, NULL));
    }
    return checksum;
}

#endif
