/* An option is one row of the table below, and a member of neap_options or of struct settings.
 *
 * A value that could be read in two ways is refused, and quotes make a path mean itself. Nothing
 * here depends on the locale. */
#include "gc/runtime/options.h"

#include "gc/base/backtrace.h"
#include "gc/base/bits.h"
#include "gc/base/os.h"
#include "gc/trace/team.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BLANKS " \t\r\n"
#define SEPARATORS BLANKS ",;:"
#define MOST_DIVISOR UINT64_C(1000000000000) /* further decimals are dropped */

enum {
    DEFAULT_BACKTRACE_FRAMES = 12,
    MOST_QUOTED = 60, /* characters of the user's text in a message */
};

struct parser {
    neap_options options;
    struct settings settings;
    uint64_t help;
    const char *source; /* what an error is blamed on */
    neap_error *error;
};

enum option_kind {
    OPTION_NUMBER,
    OPTION_SIZE, /* in bytes */
    OPTION_TIME, /* in microseconds */
    OPTION_PERCENT,
    OPTION_PATH,
};

/* The words that an option takes. One that may stand alone also takes "on" and "off". */
enum option_words {
    OFF_IS_ZERO = 1,
    UNLIMITED_IS_ZERO = 2,
    UNLIMITED_IS_MOST = 4,
};

struct option {
    const char *name;
    const char *help; /* null if only the program can know the value, and so text cannot set it */
    enum option_kind kind;
    enum option_words words;
    size_t offset;
    size_t width;
    uint64_t most;
    uint64_t preset;   /* what zero stands for, if not for itself */
    uint64_t on;       /* the value of the name alone, or zero if it needs one */
    const char *group; /* other options that it stands for, and gives its value if they have none */
};

#define MEMBER(member)                                                                             \
    .offset = offsetof(struct parser, member), .width = sizeof((struct parser *)NULL)->member
#define SWITCH(member) MEMBER(member), .most = 1, .on = 1
#define STRIDE(member) MEMBER(settings.member), .most = UINT64_MAX, .on = 1
#define REPORT(report) OPTION_PATH, MEMBER(settings.profiles[NEAP_REPORT_##report])

static const struct option table[] = {
    {"step", "2 runs a program of step 3 with no boundaries", MEMBER(options.step),
     .most = NEAP_STEP_FRAMES, .preset = NEAP_STEP_STABLE},
    {"max_mutators", NULL, MEMBER(options.max_mutators), .most = 4096, .preset = 1},

    {"limit", "the most memory that the heap may hold", OPTION_SIZE, UNLIMITED_IS_MOST,
     MEMBER(options.limit), .most = NEAP_NO_LIMIT},
    {"growth", "how far the heap grows past its live data", OPTION_PERCENT, UNLIMITED_IS_MOST,
     MEMBER(options.growth_percent), .most = UINT32_MAX},
    {"young_budget", "the young bytes at which a minor collection is due", OPTION_SIZE,
     UNLIMITED_IS_MOST, MEMBER(options.young_budget), .most = 1024 * GIB},
    {"address_space", "the most address space to reserve", OPTION_SIZE, UNLIMITED_IS_MOST,
     MEMBER(options.address_space), .most = SIZE_MAX},
    /* A frame's state counts the way to its lane in 23 bits. */
    {"max_frames", "frames in one fiber", OPTION_NUMBER, UNLIMITED_IS_MOST,
     MEMBER(options.max_frames), .most = 8000000, .preset = 2000000},
    {"max_stack_words", "words on one fiber's value stack", OPTION_NUMBER, UNLIMITED_IS_MOST,
     MEMBER(options.max_stack_words), .most = UINT32_MAX, .preset = 64 << 20},

    {"markers", "threads that mark", OPTION_NUMBER, OFF_IS_ZERO, MEMBER(options.markers),
     .most = MOST_MARKERS},
    {"pause", "mark in slices, with pauses under this", OPTION_TIME,
     OFF_IS_ZERO | UNLIMITED_IS_ZERO, MEMBER(options.pause_microseconds), .most = UINT32_MAX},
    {"slice", "end each slice after N steps, and not by the clock", OPTION_NUMBER, OFF_IS_ZERO,
     MEMBER(settings.slice), .most = UINT32_MAX},

    {"help", "write this list", SWITCH(help)},
    {"log", "write faults, warnings and collections to standard error", SWITCH(settings.log)},
    {"report", "append a record of each heap and fault", OPTION_PATH, MEMBER(settings.report)},

    {"allocations", "write sampled allocations, for a flame graph", REPORT(ALLOCATIONS)},
    {"sample", "the mean distance between those samples", OPTION_SIZE, MEMBER(settings.sample),
     .most = NEAP_MAX_SAMPLE_BYTES},
    {"frames", "write what each function's boundaries did", REPORT(FRAMES)},
    {"timeline", "write the pauses and the heap's size, for Perfetto", REPORT(TIMELINE)},
    {"live", "write the live bytes by layout, at their peak", REPORT(LIVE)},
    {"snapshot", "write the live objects, for Chrome DevTools", REPORT(SNAPSHOT)},

    {"check", "every check, at every Nth legal point",
     .group = "zeal,verify,barrier,audit,quarantine=on,balance=on,effort=20"},
    {"zeal", "the next three", .group = "zeal_evacuate,zeal_minor,zeal_full"},
    {"zeal_evacuate", "make a boundary evacuate", STRIDE(zeal_evacuate)},
    {"zeal_minor", "run a minor collection", STRIDE(zeal_minor)},
    {"zeal_full", "run a full collection", STRIDE(zeal_full)},
    {"zeal_slice", "run a slice of marking", STRIDE(zeal_slice)},
    {"verify", "verify the heap", STRIDE(verify)},
    {"barrier", "find stores that bypassed the barrier", STRIDE(barrier)},
    {"audit", "find addresses in words that are not declared references", STRIDE(audit)},
    {"quarantine", "make freed memory fault", OPTION_SIZE, MEMBER(settings.quarantine),
     .most = 64 * MIB, .on = 16 * MIB},
    {"balance", "find frames and scopes that are left open", SWITCH(settings.balance)},
    {"fail", "make the Nth allocation fail", OPTION_NUMBER, OFF_IS_ZERO, MEMBER(settings.fail),
     .most = UINT64_MAX},
    {"fail_map", "refuse the Nth request for memory", OPTION_NUMBER, OFF_IS_ZERO,
     MEMBER(settings.fail_map), .most = UINT64_MAX},
    {"seed", "make every Nth point one in N at random", OPTION_NUMBER, OFF_IS_ZERO,
     MEMBER(settings.seed), .most = UINT64_MAX},
    {"effort", "bound the checks' work for each allocation and point", OPTION_NUMBER,
     UNLIMITED_IS_ZERO, MEMBER(settings.effort), .most = 1000000},
    {"backtrace", "frames in each backtrace", MEMBER(settings.backtrace),
     .most = BACKTRACE_MOST_FRAMES, .on = DEFAULT_BACKTRACE_FRAMES},
};

#define EACH_OPTION(option)                                                                        \
    for (const struct option *option = table; option < table + sizeof table / sizeof *table;       \
         option++)

static const struct {
    const char *placeholder;
    const char *description;
    const char *unit;
} kinds[] = {
    [OPTION_NUMBER] = {"N", "a whole number", ""},
    [OPTION_SIZE] = {"SIZE", "a size such as 512K, 64M or 1.5G", " bytes"},
    [OPTION_TIME] = {"TIME", "a time such as 500us or 1.5ms", "us"},
    [OPTION_PERCENT] = {"PERCENT", "a percentage such as 50%", "%"},
    [OPTION_PATH] = {"PATH", "a file, - for standard output, or off", ""},
};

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

/* Values as people type them: words, quantities with units, and paths. */

static char fold(char letter) {
    if (letter == '-') {
        return '_';
    }
    return letter >= 'A' && letter <= 'Z' ? (char)(letter - 'A' + 'a') : letter;
}

static bool is_quote(char letter) {
    return letter == '"' || letter == '\'';
}

/* How many characters of `text` start `word`, which is in lower case and has `_` for `-`. */
static size_t common_prefix(struct option_text text, const char *word) {
    size_t length = 0;
    while (length < text.length && fold(text.start[length]) == word[length]) {
        length++;
    }
    return length;
}

/* Whether `text` is one of `words`, which spaces separate. */
static bool spells(struct option_text text, const char *words) {
    for (size_t length = 0; *words != '\0'; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (text.length == length && common_prefix(text, words) == length) {
            return true;
        }
    }
    return false;
}

static bool is_on(struct option_text text) {
    return spells(text, "on yes true");
}

static bool is_off(struct option_text text) {
    return spells(text, "off no false none 0");
}

static const struct unit *find_unit(enum option_kind kind, struct option_text text) {
    for (const struct unit *unit = units; unit < units + sizeof units / sizeof *units; unit++) {
        if (unit->kind == kind && spells(text, unit->names)) {
            return unit;
        }
    }
    return NULL;
}

/* No option starts with a digit, a dot or a slash, so the colon of 12:30.json is the path's own. */
static const char *path_end(const char *at) {
    at += strcspn(at, SEPARATORS);
    while (*at == ':' && strspn(at + 1, "0123456789./") != 0) {
        at += 1 + strcspn(at + 1, SEPARATORS);
    }
    return at;
}

/* Returns where the value that starts at `at` ends, or null if a quotation does not. */
static const char *value_end(enum option_kind kind, const char *at) {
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
    const char *const end = at + strcspn(at, SEPARATORS);
    const char *const next = end + strspn(end, BLANKS);
    const struct option_text word = {next, strcspn(next, SEPARATORS)};
    return find_unit(kind, word) != NULL ? next + word.length : end;
}

static struct option_text unquoted(struct option_text value) {
    const bool is_quoted = value.length != 0 && is_quote(*value.start);
    return is_quoted ? (struct option_text){value.start + 1, value.length - 2} : value;
}

/* Returns false if the text is no quantity of this kind. A fraction is rounded up, and a number
 * that does not fit in 64 bits reads as some number that does not. */
static bool read_quantity(enum option_kind kind, struct option_text text, __uint128_t *quantity) {
    const char *at = text.start;
    const char *const end = at + text.length;
    __uint128_t digits = 0;
    __uint128_t divisor = 1;
    bool has_point = false;
    for (; at < end && ((*at >= '0' && *at <= '9') || (*at == '.' && !has_point)); at++) {
        has_point |= *at == '.';
        if (*at != '.' && digits >> 80 == 0 && divisor < MOST_DIVISOR) {
            digits = digits * 10 + (unsigned)(*at - '0');
            divisor *= has_point ? 10 : 1;
        }
    }
    if (at == text.start + has_point) {
        return false;
    }
    if (at == end) {
        *quantity = digits;
        /* With no unit, 1.5 may be a factor or a number of seconds. */
        return !has_point;
    }
    at += strspn(at, BLANKS);
    const struct unit *const unit =
        at < end ? find_unit(kind, (struct option_text){at, (size_t)(end - at)}) : NULL;
    if (unit != NULL) {
        *quantity = (digits * unit->times + divisor * unit->per - 1) / (divisor * unit->per);
    }
    return unit != NULL;
}

static const char *home_folder(void) {
    const char *const home = secure_getenv("HOME");
    return home != NULL ? home : "";
}

/* Why the value is probably not the path that was meant, or null. */
static const char *path_fault(struct option_text path) {
    const struct option_text name = unquoted(path);
    if (name.length == 0 || is_on(path) || spells(path, "1")) {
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
    if (spells(path, "stdout stderr") || (path.length == 1 && *path.start == '-')) {
        snprintf(name, PATH_MAX, "/dev/%s", spells(path, "stderr") ? "stderr" : "stdout");
        return true;
    }
    const struct option_text text = unquoted(path);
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

/* Setting the options. */

__attribute__((format(printf, 2, 3))) static bool refuse(struct parser *parser, const char *format,
                                                         ...) {
    char *const message = parser->error->message;
    const size_t used = (size_t)snprintf(message, NEAP_MESSAGE_BYTES, "%s: ", parser->source);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + used, NEAP_MESSAGE_BYTES - used, format, arguments);
    va_end(arguments);
    parser->error->status = NEAP_BAD_OPTION;
    return false;
}

static int quoted_length(struct option_text text) {
    return (int)size_min(text.length, MOST_QUOTED);
}

static void *member_of(struct parser *parser, const struct option *option) {
    return (char *)parser + option->offset;
}

static bool set_number(struct parser *parser, const struct option *option, __uint128_t number) {
    if (number > option->most) {
        const bool in_mib = option->kind == OPTION_SIZE && option->most % MIB == 0;
        return refuse(parser, "option '%s' must be at most %" PRIu64 "%s", option->name,
                      in_mib ? option->most / MIB : option->most,
                      in_mib ? "M" : kinds[option->kind].unit);
    }
    number = number != 0 ? number : option->preset;
    if (option->width == sizeof(uint32_t)) {
        *(uint32_t *)member_of(parser, option) = (uint32_t)number;
    } else {
        *(uint64_t *)member_of(parser, option) = (uint64_t)number;
    }
    return true;
}

static bool set_quantity(struct parser *parser, const struct option *option,
                         struct option_text text) {
    const bool takes_off = option->on != 0 || (option->words & OFF_IS_ZERO);
    const bool takes_unlimited = option->words & (UNLIMITED_IS_ZERO | UNLIMITED_IS_MOST);
    __uint128_t number = 0;
    if (option->on != 0 && is_on(text)) {
        number = option->on;
    } else if (takes_unlimited && spells(text, "unlimited")) {
        number = option->words & UNLIMITED_IS_MOST ? option->most : 0;
    } else if (!(takes_off && is_off(text)) && !read_quantity(option->kind, text, &number)) {
        return refuse(parser, "option '%s' needs %s%s%s, not '%.*s'", option->name,
                      option->most == 1 ? "'on'" : kinds[option->kind].description,
                      takes_off ? " or 'off'" : "", takes_unlimited ? " or 'unlimited'" : "",
                      quoted_length(text), text.start);
    }
    return set_number(parser, option, number);
}

static bool set_path(struct parser *parser, const struct option *option, struct option_text path) {
    const char *const fault = path_fault(path);
    if (fault != NULL) {
        return refuse(parser, "option '%s' %s, not '%.*s'", option->name, fault,
                      quoted_length(path), path.start);
    }
    *(struct option_text *)member_of(parser, option) =
        is_off(path) ? (struct option_text){NULL, 0} : path;
    return true;
}

static bool apply_text(struct parser *parser, const char *at, struct option_text inherited);

/* `value.start` is null if the name stood alone. */
static bool set_option(struct parser *parser, const struct option *option,
                       struct option_text value) {
    if (option->help == NULL) {
        return refuse(parser,
                      "option '%s' depends on how the program is written, and only its "
                      "member of neap_options can set it",
                      option->name);
    }
    if (option->group != NULL) {
        return apply_text(parser, option->group, value);
    }
    if (value.start == NULL) {
        return option->on != 0
                   ? set_number(parser, option, option->on)
                   : refuse(parser, "option '%s' needs a value, as in %s=%s", option->name,
                            option->name, kinds[option->kind].placeholder);
    }
    return option->kind == OPTION_PATH ? set_path(parser, option, value)
                                       : set_quantity(parser, option, unquoted(value));
}

static const struct option *find_option(struct option_text name) {
    EACH_OPTION(option) {
        if (spells(name, option->name)) {
            return option;
        }
    }
    return NULL;
}

/* `previous` is the option before it, or null. The name may be the rest of that one's value. */
static bool refuse_name(struct parser *parser, struct option_text name,
                        const struct option *previous) {
    const struct option *nearest = table;
    EACH_OPTION(option) {
        if (common_prefix(name, option->name) > common_prefix(name, nearest->name)) {
            nearest = option;
        }
    }
    char hint[64] = "'help' lists them";
    if (common_prefix(name, nearest->name) >= 3) {
        snprintf(hint, sizeof hint, "did you mean '%s'?", nearest->name);
    } else if (previous != NULL && previous->kind == OPTION_PATH) {
        strcpy(hint, "a path that holds a space or one of ,;: needs quotes");
    } else if (previous != NULL && *name.start >= '0' && *name.start <= '9') {
        strcpy(hint, "a value follows =, and a number has no comma or space");
    }
    return refuse(parser, "unknown option '%.*s' (%s)", quoted_length(name), name.start, hint);
}

/* `*at` is an equals sign, and is moved past the value. */
static bool take_value(struct parser *parser, const struct option *option, const char **at,
                       struct option_text *value) {
    const char *const start = *at + 1 + strspn(*at + 1, BLANKS);
    const char *const end = value_end(option->kind, start);
    if (end == NULL) {
        return refuse(parser, "option '%s' has no closing quote", option->name);
    }
    if (strcspn(end, SEPARATORS) != 0) {
        return refuse(parser, "option '%s' has text after its closing quote", option->name);
    }
    *value = (struct option_text){start, (size_t)(end - start)};
    if (start != *at + 1 && find_option(*value) != NULL) {
        return refuse(parser, "option '%s' has no value before the next option", option->name);
    }
    *at = end;
    return true;
}

/* `inherited` is the value of the group that the text stands for. Switching a group off leaves
 * nothing of it on. */
static bool apply_text(struct parser *parser, const char *at, struct option_text inherited) {
    const bool all_off = is_off(unquoted(inherited));
    const struct option *previous = NULL;
    while (*(at += strspn(at, SEPARATORS)) != '\0') {
        at += strncmp(at, "--", 2) == 0 && at[2] != '\0' ? 2 : 0;
        const struct option_text name = {at, size_max(strcspn(at, SEPARATORS "="), 1)};
        const struct option *const option = find_option(name);
        if (option == NULL) {
            return refuse_name(parser, name, previous);
        }
        struct option_text value = inherited;
        at += name.length + strspn(at + name.length, BLANKS);
        if ((*at == '=' && !take_value(parser, option, &at, &value)) ||
            !set_option(parser, option, all_off ? (struct option_text){"0", 1} : value)) {
            return false;
        }
        previous = option;
    }
    return true;
}

static bool apply_source(struct parser *parser, const char *source, const char *text) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    parser->source = source;
    return text == NULL || apply_text(parser, text + (strncmp(text, byte_order_mark, 3) ? 0 : 3),
                                      (struct option_text){NULL, 0});
}

/* Holds what the program put in neap_options to the same bounds and defaults. */
static bool apply_members(struct parser *parser) {
    parser->source = "neap_options";
    EACH_OPTION(option) {
        const void *const member = member_of(parser, option);
        const uint64_t number = option->width == sizeof(uint32_t) ? *(const uint32_t *)member
                                                                  : *(const uint64_t *)member;
        if (option->most != 0 && !set_number(parser, option, number)) {
            return false;
        }
    }
    return true;
}

static void write_help(void) {
    fputs("NEAP_OPTIONS is a list of these, with commas between them:\n", stderr);
    EACH_OPTION(option) {
        const bool may_stand_alone = option->on != 0 || option->group != NULL;
        char usage[32];
        snprintf(usage, sizeof usage, may_stand_alone ? "%s[=%s]" : "%s=%s", option->name,
                 option->most == 1 ? "on" : kinds[option->kind].placeholder);
        if (option->help != NULL) {
            fprintf(stderr, "  %-20s%s\n", usage, option->help);
        }
    }
    for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; kind++) {
        fprintf(stderr, "%s is %s.\n", kinds[kind].placeholder, kinds[kind].description);
    }
}

static void log_to_stderr(void *context, neap_log_level level, const char *message) {
    (void)context;
    /* The checker has written its own faults there already. */
    if (level != NEAP_LOG_FAULT || strncmp(message, "fault ", strlen("fault ")) != 0) {
        fprintf(stderr, "neap: %s\n", message);
    }
}

static neap_step step_or_default(neap_step step) {
    return step != 0 ? step : NEAP_STEP_STABLE;
}

/* Every boundary is also a poll, so step 3 can run as step 2. No other change is safe. */
static bool apply_keeping_step(struct parser *parser, const char *source, const char *text,
                               neap_step written) {
    if (!apply_source(parser, source, text)) {
        return false;
    }
    const neap_step step = step_or_default(parser->options.step);
    return step == written || (written == NEAP_STEP_FRAMES && step == NEAP_STEP_YOUNG) ||
           refuse(parser,
                  "option 'step' can only lower 3 to 2, not make a program of step %d run at %d",
                  written, step);
}

neap_status options_resolve(neap_options *options, struct settings *settings, neap_error *error) {
    struct parser parser = {*options, {.backtrace = DEFAULT_BACKTRACE_FRAMES}, .error = error};
    const neap_step step = step_or_default(options->step);
    if (!apply_keeping_step(&parser, "neap_options.text", options->text, step) ||
        !apply_keeping_step(&parser, "NEAP_OPTIONS", secure_getenv("NEAP_OPTIONS"), step) ||
        !apply_members(&parser)) {
        return error->status;
    }
    if (parser.help != 0) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, write_help);
    }
    *options = parser.options;
    *settings = parser.settings;
    options->text = NULL;
    options->hooks.log = settings->log != 0 ? log_to_stderr : options->hooks.log;
    return NEAP_OK;
}
