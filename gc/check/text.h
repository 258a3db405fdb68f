/* Short texts and the client's names: built, stored once each, and written so that they stay text
 * in every format. */
#ifndef GC_CHECK_TEXT_H
#define GC_CHECK_TEXT_H

#include "gc/base/containers.h"
#include "gc/base/os.h"

#include <stdio.h>

/* Returned by value, so that it can be an argument of a message. */
struct phrase {
    char text[416];
};

/* What does not fit is left out. */
__attribute__((format(printf, 1, 2))) struct phrase say(const char *format, ...);

/* Needs no memory, so that a signal handler can write it. */
struct lines {
    char text[16 * KIB];
    size_t length;
};

/* Adds a line and its newline. A name may hold anything, so control characters are replaced. */
__attribute__((format(printf, 2, 3))) void lines_add(struct lines *lines, const char *format, ...);
/* With one write, if the system allows. It does nothing if `file` is -1. */
void write_all(int file, const char *text);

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
    size_t most; /* or zero for no limit */
};

/* These two return the number, or NO_NAME without the room. The second cuts long text short. */
uint32_t names_add_bytes(struct names *names, const void *bytes, size_t length);
uint32_t names_add(struct names *names, const char *text);
/* Adds `amount` to a string's value. Returns the new value, or zero without the room. */
uint64_t names_count(struct names *names, const void *bytes, size_t length, uint64_t amount);
void names_free(struct names *names);

/* NO_NAME has no bytes. */
static inline struct name names_at(const struct names *names, uint32_t number) {
    return number != NO_NAME ? names->all.items[number] : (struct name){0};
}

static inline const char *names_text(const struct names *names, uint32_t number) {
    return number != NO_NAME ? names->all.items[number].bytes : "?";
}

enum dialect {
    DIALECT_PLAIN,
    DIALECT_FOLDED, /* one frame of a folded stack */
    DIALECT_JSON,   /* a string, with its quotes */
};

/* Whatever is not valid UTF-8, or would be read as something other than text, becomes \xNN. */
void text_write(FILE *file, const char *text, enum dialect dialect);
/* Writes a line in the plain dialect, and its newline. */
__attribute__((format(printf, 2, 3))) void text_print(FILE *file, const char *format, ...);

#endif
