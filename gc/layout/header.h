/* The word that comes before each object's payload. <neap/object.h> has its fields. */
#ifndef GC_LAYOUT_HEADER_H
#define GC_LAYOUT_HEADER_H

#include <neap/object.h>

/* The library's bits of it. */
enum header_flag {
    HEADER_FORWARDED = 1, /* the rest of the word is the copy's address */
    HEADER_HASHED = NEAP_HEADER_HASHED,
    HEADER_HASH_ASKED = 4, /* young, with a length: a table has its hash, or its stable copy */
    HEADER_VISITED = HEADER_HASH_ASKED, /* stable, and read by the minor collection in hand */
    HEADER_HASH_WORD = 8,               /* its hash follows its payload */
    HEADER_LEAF = NEAP_HEADER_LEAF,
    HEADER_GREY = 16,           /* marked and unscanned, but on no mark stack; or surveyed */
    HEADER_KEY = 64,            /* ephemerons wait for it to be scanned */
    HEADER_PINNED = 128,        /* young, and must stay where it is */
    HEADER_RAN = HEADER_PINNED, /* stable, and in a list of coroutines that have run */
};

static inline uint32_t header_layout_id(uint64_t header) {
    return (uint32_t)header >> NEAP_HEADER_LAYOUT_SHIFT;
}

static inline uint32_t header_len(uint64_t header) {
    return (uint32_t)(header >> NEAP_HEADER_LEN_SHIFT);
}

static inline uint64_t header_with_len(uint64_t header, size_t len) {
    return header | (uint64_t)len << NEAP_HEADER_LEN_SHIFT;
}

/* Makes `bytes`, if there are any, one object of the Free layout. */
static inline void write_free_run(void *start, size_t bytes) {
    if (bytes != 0) {
        *(neap_word *)start = header_with_len(0, bytes / 8 - 1);
    }
}

/* Takes `bytes` from `*top`, after a Free word if that is what aligns the payload to 16. */
static inline neap_word *take_aligned(char **top, size_t bytes, bool aligned) {
    const size_t padding = aligned && (uintptr_t)*top % 16 == 0 ? 8 : 0;
    write_free_run(*top, padding);
    *top += padding + bytes;
    return (neap_word *)(*top - bytes);
}

#endif
