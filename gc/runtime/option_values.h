/* The values of options as people type them: words, quantities with units, and paths. Nothing here
 * depends on the locale. */
#ifndef GC_RUNTIME_OPTION_VALUES_H
#define GC_RUNTIME_OPTION_VALUES_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define OPTION_BLANKS " \t\r\n"
#define OPTION_SEPARATORS OPTION_BLANKS ",;:"

/* Part of an option's text, which lasts only while the heap is being made. */
struct option_text {
    const char *start;
    size_t length;
};

enum option_kind {
    OPTION_NUMBER,
    OPTION_SIZE, /* in bytes */
    OPTION_TIME, /* in microseconds */
    OPTION_PERCENT,
    OPTION_PATH,
};

/* How many characters of `text` start `word`, which is in lower case and has `_` for `-`. */
size_t option_common_prefix(struct option_text text, const char *word);
/* Whether `text` is one of `words`, which spaces separate. */
bool option_spells(struct option_text text, const char *words);
bool option_is_on(struct option_text text);
bool option_is_off(struct option_text text);

/* Returns where the value that starts at `at` ends, or null if a quotation does not. */
const char *option_value_end(enum option_kind kind, const char *at);
struct option_text option_unquoted(struct option_text value);

/* Returns false if the text is no quantity of this kind. A fraction is rounded up, and a number
 * that does not fit in 64 bits reads as some number that does not. */
bool option_quantity(enum option_kind kind, struct option_text text, __uint128_t *quantity);

/* Why the value is probably not the path that was meant, or null. */
const char *option_path_fault(struct option_text path);
/* The file's name, with no quotes and with `~`, `%p` and `-` spelled out. Returns false, with errno
 * set, if it is too long. */
bool option_path(struct option_text path, char name[PATH_MAX]);
/* Opens the file that a path option names, to append to it. Returns -1 with errno set. */
int option_open(struct option_text path);

#endif
