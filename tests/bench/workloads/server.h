// A server whose requests each build 64 KiB to 16 MiB, beside a large cache.

#ifndef BENCH_WORKLOADS_SERVER_H
#define BENCH_WORKLOADS_SERVER_H

#include "tests/bench/workloads/table.h"

typedef struct Row {
    struct Row *next;
    Element *document;
    Element *cached;
} Row;
TYPE(row_type, Row, next, document, cached);

// Each doubling is as likely as any other.
static size_t random_rows(Random *random) {
    const size_t least = (size_t)64 << 10 << random_below(random, 8);
    return (least + random_below(random, least)) / DOCUMENT_BYTES;
}

// Builds rows that refer to the cache, adds up all that they hold, and returns one document.
static Element *respond(Heap *heap, Vector **cache, Random *random, uint64_t *sum) {
    Row *rows = NULL;
    ROOTS(heap, &rows);
    for (size_t left = random_rows(random); left > 0; left--) {
        Element *document = parse(heap, DOCUMENT_DEPTH, random_bits(random));
        rows = NEW(heap, row_type, (Row){rows, document, any_document(*cache, random)});
        safepoint(heap);
    }
    for (const Row *row = rows; row != NULL; row = row->next) {
        *sum += consume(row->document, DOCUMENT_DEPTH, NULL) + row->cached->tag;
    }
    return rows->document;
}

#endif
