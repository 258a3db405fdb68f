/* Names are kept as the client gave them, and escaped only when they are written. */
#include "gc/check/text.h"

#include "gc/base/bits.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

struct phrase say(const char *format, ...) {
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

void lines_add(struct lines *lines, const char *format, ...) {
    lines->length = size_min(lines->length, sizeof lines->text - 2);
    char *at = lines->text + lines->length;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(at, sizeof lines->text - 1 - lines->length, format, arguments);
    va_end(arguments);
    for (; *at != '\0'; at++) {
        *at = (unsigned char)*at < ' ' ? '?' : *at;
    }
    lines->length = (size_t)(stpcpy(at, "\n") - lines->text);
}

void write_all(int file, const char *text) {
    for (ssize_t written = 1; file >= 0 && written > 0 && *text != '\0';) {
        written = write(file, text, strlen(text));
        text += written > 0 ? written : 0;
    }
}

static uint64_t hash_bytes(const char *bytes, size_t length) {
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, size_min(length - at, sizeof word));
        hash = bits_mix(hash + word);
    }
    return hash;
}

uint32_t names_add_bytes(struct names *names, const void *bytes, size_t length) {
    uint64_t key = hash_bytes(bytes, length) | 1;
    for (const struct map_entry *entry; (entry = map_find(&names->by_hash, key)) != NULL;
         key += 2) {
        const struct name *const known = &names->all.items[entry->value];
        if (known->length == length && memcmp(known->bytes, bytes, length) == 0) {
            return (uint32_t)entry->value;
        }
    }
    const bool is_full = names->most != 0 && names->all.count == names->most;
    char *const copy = is_full ? NULL : table_new(UNCHARGED, length + 1);
    struct map_entry *const entry = copy != NULL && VECTOR_RESERVE(UNCHARGED, names->all)
                                        ? map_insert(UNCHARGED, &names->by_hash, key)
                                        : NULL;
    if (entry == NULL) {
        table_free(UNCHARGED, copy, length + 1);
        return NO_NAME;
    }
    entry->value = names->all.count++;
    names->all.items[entry->value] = (struct name){memcpy(copy, bytes, length), length, 0};
    return (uint32_t)entry->value;
}

uint32_t names_add(struct names *names, const char *text) {
    return names_add_bytes(names, text, strnlen(text, sizeof(struct phrase) - 1));
}

uint64_t names_count(struct names *names, const void *bytes, size_t length, uint64_t amount) {
    const uint32_t number = names_add_bytes(names, bytes, length);
    return number != NO_NAME ? names->all.items[number].value += amount : 0;
}

void names_free(struct names *names) {
    for (size_t i = 0; i < names->all.count; i++) {
        table_free(UNCHARGED, names->all.items[i].bytes, names->all.items[i].length + 1);
    }
    VECTOR_FREE(UNCHARGED, names->all);
    map_free(UNCHARGED, &names->by_hash);
}

/* The length of the character at `text`, or zero if it is invalid, a control or a line's end. The
 * C library would decode by the host's locale. */
static size_t printable_length(const unsigned char *text) {
    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    if (*text < 0x80) {
        return *text >= ' ' && *text != 0x7f;
    }
    if (*text < 0xc0 || *text >= 0xf8) {
        return 0;
    }
    const size_t length = 2 + (*text >= 0xe0) + (*text >= 0xf0);
    uint32_t code = *text & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if (text[i] >> 6 != 2) {
            return 0;
        }
        code = code << 6 | (text[i] & 0x3f);
    }
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    const bool ends_line = code == 0x2028 || code == 0x2029;
    return code < least[length] || code > 0x10ffff || is_surrogate || ends_line ? 0 : length;
}

void text_write(FILE *file, const char *text, enum dialect dialect) {
    const bool is_json = dialect == DIALECT_JSON;
    fputs(is_json ? "\"" : "", file);
    for (const char *at = text; *at != '\0';) {
        const size_t length = printable_length((const unsigned char *)at);
        /* Readers of folded stacks trim a line, and some take # for a comment. */
        const bool is_syntax =
            dialect == DIALECT_FOLDED && (*at == ';' || (at == text && (*at == '#' || *at == ' ')));
        if (length == 0 || is_syntax) {
            fprintf(file, "%sx%02x", is_json ? "\\\\" : "\\", (unsigned char)*at++);
            continue;
        }
        if (is_json && (*at == '"' || *at == '\\')) {
            putc('\\', file);
        }
        fwrite(at, 1, length, file);
        at += length;
    }
    fputs(is_json ? "\"" : "", file);
}

void text_print(FILE *file, const char *format, ...) {
    char line[2 * sizeof(struct phrase) + 16];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_write(file, line, DIALECT_PLAIN);
    putc('\n', file);
}
