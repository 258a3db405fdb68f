/* The client's names: stored once each, and written so that they stay text in every format. */
#ifndef GC_PROFILE_TEXT_H
#define GC_PROFILE_TEXT_H

#include "gc/base/containers.h"

#include <neap/frame.h>

#include <stdio.h>

enum {
    MOST_NAME_BYTES = 200
};

#define NO_NAME UINT32_MAX

struct name {
    char *bytes; /* a zero follows them */
    size_t length;
    uint64_t value; /* the owner's, and zero at first */
};

/* Strings of any bytes, numbered in the order of their arrival. */
struct names {
    struct map by_hash;
    VECTOR(struct name) all;
};

/* These two return the number, or NO_NAME without the memory. The second cuts long text short. */
uint32_t names_add_bytes(struct names *names, const void *bytes, size_t length);
uint32_t names_add(struct names *names, const char *text);
const char *names_text(const struct names *names, uint32_t number);
void names_free(struct names *names);

enum dialect {
    DIALECT_PLAIN,
    DIALECT_FOLDED, /* one frame of a folded stack */
    DIALECT_JSON,   /* a string, with its quotes */
};

/* Whatever is not valid UTF-8, or would be read as something other than text, becomes \xNN. */
void text_write(FILE *file, const char *text, enum dialect dialect);

struct fiber;

/* What the client says of one of a fiber's frames. */
neap_frame_place frame_place(const struct fiber *fiber, const neap_frame *frame);

struct label {
    char text[2 * MOST_NAME_BYTES + 16];
};

/* "name (source:line)", without the parts that are null or zero. */
struct label label_place(const char *name, const char *source, uint32_t line);
/* "1.5M" */
struct label label_bytes(uint64_t bytes);

#endif
