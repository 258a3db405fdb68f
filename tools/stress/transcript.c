/* Writes statements down, with their bound names replaced. */
#include "transcript.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

transcript *recording;

const char *textf(const char *format, ...) {
    static char ring[64][256];
    static size_t next;
    char *const text = ring[next++ % 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof ring[0], format, arguments);
    va_end(arguments);
    return text;
}

const char *repr_name(neap_repr repr) {
    static const char *const names[] = {"BITS", "INT",     "FLOAT",  "BOOL",   "TAG",
                                        "REF",  "FOREIGN", "TAGGED", "NANBOX", "PAIRED"};
    return names[repr];
}

const char *shape_name(neap_shape shape) {
    static const char *const names[] = {"FREE",    "WORD",     "STRUCT",   "ENUM",     "STR",
                                        "PACKED8", "PACKED16", "PACKED32", "ELEMENTS", "MEMBERS",
                                        "ENTRIES", "RECORD",   "BOXED"};
    return names[shape];
}

static void append(const char *text, size_t length) {
    if (recording->length + length < TRANSCRIPT_BYTES) {
        memcpy(recording->text + recording->length, text, length);
        recording->length += length;
    }
}

static bool is_name_character(char character) {
    return isalnum((unsigned char)character) || character == '_';
}

/* The binding whose name starts at `at`, which is neither a member nor part of a longer name. */
static const binding *binding_at(const char *statement, const char *at, const binding *bindings) {
    if (at > statement && (is_name_character(at[-1]) || at[-1] == '.' || at[-1] == '>')) {
        return NULL;
    }
    for (const binding *each = bindings; each->name != NULL; each++) {
        const size_t length = strlen(each->name);
        if (strncmp(at, each->name, length) == 0 && !is_name_character(at[length])) {
            return each;
        }
    }
    return NULL;
}

void transcript_say(const char *statement, const binding *bindings) {
    bool quoted = false;
    for (const char *at = statement; *at != '\0';) {
        const binding *const bound = quoted ? NULL : binding_at(statement, at, bindings);
        if (bound != NULL) {
            append(bound->text, strlen(bound->text));
            at += strlen(bound->name);
        } else {
            quoted ^= *at == '"';
            append(at++, 1);
        }
    }
    append(";\n", 2);
}
