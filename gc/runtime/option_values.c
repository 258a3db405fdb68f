/* A value that could be read in two ways is refused, and quotes make a path mean itself. */
#include "gc/runtime/option_values.h"

#include "gc/base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_DIVISOR UINT64_C(1000000000000) /* further decimals are dropped */

/* One of it is `times / per` of the kind's own unit. */
static const struct unit {
    enum option_kind kind;
    const char *names;
    uint64_t times;
    uint64_t per;
} units[] = {
    {OPTION_SIZE, "b", 1, 1},
    {OPTION_SIZE, "k kb ki kib", KIB, 1},
    {OPTION_SIZE, "m mb mi mib", MIB, 1},
    {OPTION_SIZE, "g gb gi gib", GIB, 1},
    {OPTION_SIZE, "t tb ti tib", 1024 * GIB, 1},
    {OPTION_TIME, "ns nsec", 1, 1000},
    {OPTION_TIME, "us usec \xc2\xb5s \xce\xbcs", 1, 1}, /* the micro sign, and mu */
    {OPTION_TIME, "ms msec", 1000, 1},
    {OPTION_TIME, "s sec", 1000000, 1},
    {OPTION_PERCENT, "%", 1, 1},
};

static char fold(char letter) {
    if (letter == '-') {
        return '_';
    }
    return letter >= 'A' && letter <= 'Z' ? (char)(letter - 'A' + 'a') : letter;
}

static bool is_quote(char letter) {
    return letter == '"' || letter == '\'';
}

size_t option_common_prefix(struct option_text text, const char *word) {
    size_t length = 0;
    while (length < text.length && fold(text.start[length]) == word[length]) {
        length++;
    }
    return length;
}

bool option_spells(struct option_text text, const char *words) {
    for (size_t length = 0; *words != '\0'; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (text.length == length && option_common_prefix(text, words) == length) {
            return true;
        }
    }
    return false;
}

bool option_is_on(struct option_text text) {
    return option_spells(text, "on yes true");
}

bool option_is_off(struct option_text text) {
    return option_spells(text, "off no false none 0");
}

static const struct unit *find_unit(enum option_kind kind, struct option_text text) {
    for (const struct unit *unit = units; unit < units + sizeof units / sizeof *units; unit++) {
        if (unit->kind == kind && option_spells(text, unit->names)) {
            return unit;
        }
    }
    return NULL;
}

/* No option starts with a digit, a dot or a slash, so the colon of 12:30.json is the path's own. */
static const char *path_end(const char *at) {
    at += strcspn(at, OPTION_SEPARATORS);
    while (*at == ':' && strspn(at + 1, "0123456789./") != 0) {
        at += 1 + strcspn(at + 1, OPTION_SEPARATORS);
    }
    return at;
}

const char *option_value_end(enum option_kind kind, const char *at) {
    const char quote = *at;
    if (is_quote(quote)) {
        do {
            at = strchr(at + 1, quote);
        } while (at != NULL && *++at == quote);
        return at;
    }
    if (kind == OPTION_PATH) {
        return path_end(at);
    }
    const char *const end = at + strcspn(at, OPTION_SEPARATORS);
    const char *const next = end + strspn(end, OPTION_BLANKS);
    const struct option_text word = {next, strcspn(next, OPTION_SEPARATORS)};
    return find_unit(kind, word) != NULL ? next + word.length : end;
}

struct option_text option_unquoted(struct option_text value) {
    const bool is_quoted = value.length != 0 && is_quote(*value.start);
    return is_quoted ? (struct option_text){value.start + 1, value.length - 2} : value;
}

bool option_quantity(enum option_kind kind, struct option_text text, __uint128_t *quantity) {
    const char *at = text.start;
    const char *const end = at + text.length;
    __uint128_t whole = 0;
    __uint128_t fraction = 0;
    uint64_t divisor = 1;
    for (; at < end && *at >= '0' && *at <= '9'; at++) {
        whole = whole >> 80 == 0 ? whole * 10 + (unsigned)(*at - '0') : whole;
    }
    if (at < end && *at == '.') {
        for (at++; at < end && *at >= '0' && *at <= '9'; at++) {
            if (divisor < MOST_DIVISOR) {
                fraction = fraction * 10 + (unsigned)(*at - '0');
                divisor *= 10;
            }
        }
    }
    if (at == text.start || (*text.start == '.' && divisor == 1)) {
        return false;
    }
    *quantity = whole;
    if (at == end) {
        /* With no unit, 1.5 may be a factor or a number of seconds. */
        return memchr(text.start, '.', text.length) == NULL;
    }
    at += strspn(at, OPTION_BLANKS);
    const struct unit *const unit =
        at < end ? find_unit(kind, (struct option_text){at, (size_t)(end - at)}) : NULL;
    if (unit == NULL) {
        return false;
    }
    const __uint128_t scaled =
        whole * unit->times + (fraction * unit->times + divisor - 1) / divisor;
    *quantity = (scaled + unit->per - 1) / unit->per;
    return true;
}

static const char *home_folder(void) {
    const char *const home = secure_getenv("HOME");
    return home != NULL ? home : "";
}

const char *option_path_fault(struct option_text path) {
    const struct option_text name = option_unquoted(path);
    if (name.length == 0 || option_is_on(path) || option_spells(path, "1")) {
        return "needs a path, or - for standard output";
    }
    if (name.start == path.start && strcspn(path.start, "=\"'") < path.length) {
        return "needs quotes around the whole of a path that holds = or a quote";
    }
    if (strncmp(path.start, "\xe2\x80\x98", 3) == 0 ||
        strncmp(path.start, "\xe2\x80\x9c", 3) == 0) {
        return "needs straight quotes around a path";
    }
    if (*name.start == '~' && name.start[1] != '/') {
        return "knows only ~/ for the home folder";
    }
    return *name.start == '~' && *home_folder() == '\0' ? "needs HOME to be set for ~/" : NULL;
}

bool option_path(struct option_text path, char name[PATH_MAX]) {
    if (option_spells(path, "stdout stderr") || (path.length == 1 && *path.start == '-')) {
        snprintf(name, PATH_MAX, "/dev/%s", option_spells(path, "stderr") ? "stderr" : "stdout");
        return true;
    }
    const struct option_text text = option_unquoted(path);
    size_t length = 0;
    for (size_t at = 0; at < text.length && length < PATH_MAX; at++) {
        const char letter = text.start[at];
        if (at == 0 && letter == '~') {
            length = (size_t)snprintf(name, PATH_MAX, "%s", home_folder());
        } else if (letter == '%' && text.start[at + 1] == 'p') {
            length += (size_t)snprintf(name + length, PATH_MAX - length, "%d", getpid());
            at++;
        } else {
            name[length++] = letter;
            at += text.start != path.start && letter == *path.start;
        }
    }
    if (length >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    name[length] = '\0';
    return true;
}

int option_open(struct option_text path) {
    char name[PATH_MAX];
    if (!option_path(path, name)) {
        return -1;
    }
    /* Opened afresh, a file would be overwritten by the program, and a socket would refuse. */
    const bool is_output = strcmp(name, "/dev/stdout") == 0;
    if (is_output || strcmp(name, "/dev/stderr") == 0) {
        return fcntl(is_output ? STDOUT_FILENO : STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    }
    return open(name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
}
