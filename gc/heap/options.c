/* An option is one row of the table below, and a member of neap_options or of struct settings. */
#include "gc/heap/options.h"

#include "gc/os/backtrace.h"
#include "gc/os/os.h"
#include "gc/threads/crew.h"
#include "gc/util/bits.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_MAX_FRAMES = 2000000,
    MOST_FRAMES = 8000000, /* a frame's state counts the way to its lane in 23 bits */
    DEFAULT_MAX_STACK_WORDS = 64 << 20,
    MOST_MUTATORS = 4096,
    DEFAULT_BACKTRACE_FRAMES = 12,
    MOST_QUOTED = 60, /* characters of the user's text in a message */
};

#define MOST_YOUNG_BUDGET (1024 * GIB)
#define BLANKS " \t\r\n"
#define SEPARATORS BLANKS ",;:"

struct configuration {
    neap_options options;
    struct settings settings;
};

enum value_kind {
    VALUE_NUMBER,
    VALUE_SIZE, /* a number that may have a unit */
    VALUE_PATH,
    VALUE_GROUP, /* stands for other options, and is the value of those that give none */
};

struct option {
    const char *name;
    enum value_kind kind;
    size_t offset;
    size_t width;
    uint64_t most;
    uint64_t on; /* the value of the name alone, or zero if it needs one */
    const char *group;
};

#define MEMBER(member)                                                                             \
    .offset = offsetof(struct configuration, member),                                              \
    .width = sizeof((struct configuration *)NULL)->member

static const struct option table[] = {
    {"limit", VALUE_SIZE, MEMBER(options.limit), .most = SIZE_MAX},
    {"young_budget", VALUE_SIZE, MEMBER(options.young_budget), .most = MOST_YOUNG_BUDGET},
    {"growth", VALUE_NUMBER, MEMBER(options.growth_percent), .most = UINT32_MAX},
    {"address_space", VALUE_SIZE, MEMBER(options.address_space), .most = SIZE_MAX},
    {"max_frames", VALUE_NUMBER, MEMBER(options.max_frames), .most = MOST_FRAMES},
    {"max_stack_words", VALUE_NUMBER, MEMBER(options.max_stack_words), .most = UINT32_MAX},
    {"markers", VALUE_NUMBER, MEMBER(options.markers), .most = MOST_MARKERS},
    {"pause", VALUE_NUMBER, MEMBER(options.pause_microseconds), .most = UINT32_MAX},
    {"slice", VALUE_NUMBER, MEMBER(settings.slice), .most = UINT32_MAX},
    {"log", VALUE_NUMBER, MEMBER(settings.log), .most = 1, .on = 1},

    {"check", VALUE_GROUP, .group = "zeal,verify,barrier,audit,quarantine=on,balance=on,effort=20"},
    {"zeal", VALUE_GROUP, .group = "zeal_evacuate,zeal_minor,zeal_full"},
    {"zeal_evacuate", VALUE_NUMBER, MEMBER(settings.zeal_evacuate), .most = UINT64_MAX, .on = 1},
    {"zeal_minor", VALUE_NUMBER, MEMBER(settings.zeal_minor), .most = UINT64_MAX, .on = 1},
    {"zeal_full", VALUE_NUMBER, MEMBER(settings.zeal_full), .most = UINT64_MAX, .on = 1},
    {"zeal_slice", VALUE_NUMBER, MEMBER(settings.zeal_slice), .most = UINT64_MAX, .on = 1},
    {"verify", VALUE_NUMBER, MEMBER(settings.verify), .most = UINT64_MAX, .on = 1},
    {"barrier", VALUE_NUMBER, MEMBER(settings.barrier), .most = UINT64_MAX, .on = 1},
    {"audit", VALUE_NUMBER, MEMBER(settings.audit), .most = UINT64_MAX, .on = 1},
    {"quarantine", VALUE_SIZE, MEMBER(settings.quarantine), .most = 64 * MIB, .on = 16 * MIB},
    {"balance", VALUE_NUMBER, MEMBER(settings.balance), .most = 1, .on = 1},
    {"fail", VALUE_NUMBER, MEMBER(settings.fail), .most = UINT64_MAX},
    {"fail_map", VALUE_NUMBER, MEMBER(settings.fail_map), .most = UINT64_MAX},
    {"seed", VALUE_NUMBER, MEMBER(settings.seed), .most = UINT64_MAX},
    {"effort", VALUE_NUMBER, MEMBER(settings.effort), .most = 1000000},
    {"backtrace", VALUE_NUMBER, MEMBER(settings.backtrace), .most = BACKTRACE_MOST_FRAMES,
     .on = DEFAULT_BACKTRACE_FRAMES},
    {"report", VALUE_PATH, MEMBER(settings.report)},

    {"allocations", VALUE_PATH, MEMBER(settings.profiles[NEAP_REPORT_ALLOCATIONS])},
    {"sample", VALUE_SIZE, MEMBER(settings.sample), .most = NEAP_MAX_SAMPLE_BYTES},
    {"frames", VALUE_PATH, MEMBER(settings.profiles[NEAP_REPORT_FRAMES])},
    {"timeline", VALUE_PATH, MEMBER(settings.profiles[NEAP_REPORT_TIMELINE])},
    {"live", VALUE_PATH, MEMBER(settings.profiles[NEAP_REPORT_LIVE])},
    {"snapshot", VALUE_PATH, MEMBER(settings.profiles[NEAP_REPORT_SNAPSHOT])},
};

struct parser {
    struct configuration *configuration;
    const char *source;
    neap_error *error;
};

__attribute__((format(printf, 2, 3))) static bool refuse(const struct parser *parser,
                                                         const char *format, ...) {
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

/* The host's locale must not decide what a name means. */
static char fold(char letter) {
    if (letter == '-') {
        return '_';
    }
    return letter >= 'A' && letter <= 'Z' ? (char)(letter - 'A' + 'a') : letter;
}

static size_t common_prefix(struct option_text text, const char *word) {
    size_t length = 0;
    while (length < text.length && fold(text.start[length]) == word[length]) {
        length++;
    }
    return length;
}

static bool spells(struct option_text text, const char *word) {
    return text.length == strlen(word) && common_prefix(text, word) == text.length;
}

/* The power of two that "K", "mb" or "GiB" stands for, or -1. */
static int unit_shift(struct option_text text) {
    static const char letters[] = "kmgt";
    if (text.length == 0 || spells(text, "b")) {
        return 0;
    }
    const char *const letter = strchr(letters, fold(text.start[0]));
    const struct option_text rest = {text.start + 1, text.length - 1};
    return letter != NULL && (rest.length == 0 || spells(rest, "b") || spells(rest, "ib"))
               ? 10 * (int)(letter - letters + 1)
               : -1;
}

static bool read_number(const struct parser *parser, const struct option *option,
                        struct option_text text, uint64_t *number) {
    const bool on = spells(text, "on") || spells(text, "yes") || spells(text, "true");
    const bool off = spells(text, "off") || spells(text, "no") || spells(text, "false");
    if (option->on != 0 && (on || off)) {
        *number = on ? option->on : 0;
        return true;
    }
    char *end = NULL;
    errno = 0;
    *number = strtoull(text.start, &end, 10);
    const bool overflows = errno == ERANGE;
    const char *const last = text.start + text.length;
    const char *const unit = end < last ? end + strspn(end, BLANKS) : last;
    const int shift = unit_shift((struct option_text){unit, (size_t)(last - unit)});
    if (text.length == 0 || *text.start < '0' || *text.start > '9' || shift < 0 ||
        (unit != last && option->kind != VALUE_SIZE)) {
        return refuse(parser, "option '%s' needs %s, not '%.*s'", option->name,
                      option->kind == VALUE_SIZE ? "a size such as 512K, 64M or 2G"
                                                 : "a whole number",
                      quoted_length(text), text.start);
    }
    if (overflows || *number > option->most >> shift) {
        return refuse(parser, "option '%s' must be at most %" PRIu64, option->name, option->most);
    }
    *number <<= shift;
    return true;
}

/* `value.start` is null if the name stood alone. */
static bool set_option(const struct parser *parser, const struct option *option,
                       struct option_text value) {
    void *const member = (char *)parser->configuration + option->offset;
    uint64_t number = option->on;
    if (value.start == NULL && number == 0) {
        return refuse(parser, "option '%s' needs a value, as in %s=...", option->name,
                      option->name);
    }
    if (option->kind == VALUE_PATH) {
        *(struct option_text *)member = value;
        return true;
    }
    if (value.start != NULL && !read_number(parser, option, value, &number)) {
        return false;
    }
    if (option->width == sizeof(uint32_t)) {
        *(uint32_t *)member = (uint32_t)number;
    } else {
        *(uint64_t *)member = number;
    }
    return true;
}

static const struct option *find_option(const struct parser *parser, struct option_text name) {
    const struct option *nearest = table;
    for (const struct option *option = table; option < table + sizeof table / sizeof *table;
         option++) {
        if (spells(name, option->name)) {
            return option;
        }
        if (common_prefix(name, option->name) > common_prefix(name, nearest->name)) {
            nearest = option;
        }
    }
    const bool is_near = common_prefix(name, nearest->name) >= 3;
    refuse(parser, "unknown option '%.*s'%s%s%s", quoted_length(name), name.start,
           is_near ? " (did you mean '" : "", is_near ? nearest->name : "", is_near ? "'?)" : "");
    return NULL;
}

/* Returns where the value that starts at `at` ends, or null if a quotation does not. */
static const char *value_end(const struct option *option, const char *at) {
    if (option->kind == VALUE_PATH && *at == '"') {
        do {
            at = strchr(at + 1, '"');
        } while (at != NULL && *++at == '"');
        return at;
    }
    const char *const end = at + strcspn(at, option->kind == VALUE_PATH ? BLANKS "," : SEPARATORS);
    const char *const next = end + strspn(end, BLANKS);
    const struct option_text word = {next, strcspn(next, SEPARATORS)};
    return option->kind == VALUE_SIZE && word.length != 0 && unit_shift(word) >= 0
               ? next + word.length
               : end;
}

/* `inherited` is the value of the group that the text stands for. Switching a group off leaves
 * nothing of it on. */
static bool apply_text(const struct parser *parser, const char *at, struct option_text inherited) {
    const bool all_off = spells(inherited, "0") || spells(inherited, "off") ||
                         spells(inherited, "no") || spells(inherited, "false");
    while (*(at += strspn(at, SEPARATORS)) != '\0') {
        const struct option_text name = {at, size_max(strcspn(at, SEPARATORS "="), 1)};
        const struct option *const option = find_option(parser, name);
        if (option == NULL) {
            return false;
        }
        struct option_text value = inherited;
        at += name.length + strspn(at + name.length, BLANKS);
        if (*at == '=') {
            value.start = at + 1 + strspn(at + 1, BLANKS);
            at = value_end(option, value.start);
            if (at == NULL) {
                return refuse(parser, "option '%s' has no closing quote", option->name);
            }
            value.length = (size_t)(at - value.start);
        }
        value = all_off ? (struct option_text){"0", 1} : value;
        if (!(option->kind == VALUE_GROUP ? apply_text(parser, option->group, value)
                                          : set_option(parser, option, value))) {
            return false;
        }
    }
    return true;
}

static bool apply_source(struct parser *parser, const char *source, const char *text) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    parser->source = source;
    return text == NULL || apply_text(parser, text + (strncmp(text, byte_order_mark, 3) ? 0 : 3),
                                      (struct option_text){NULL, 0});
}

static void log_to_stderr(void *context, neap_log_level level, const char *message) {
    (void)context;
    /* The checker has written a fault there already. */
    if (level != NEAP_LOG_FAULT) {
        fprintf(stderr, "neap: %s\n", message);
    }
}

neap_status options_resolve(neap_options *options, struct settings *settings, neap_error *error) {
    struct configuration configuration = {*options, {.backtrace = DEFAULT_BACKTRACE_FRAMES}};
    struct parser parser = {.configuration = &configuration, .error = error};
    if (!apply_source(&parser, "neap_options.text", options->text) ||
        !apply_source(&parser, "NEAP_OPTIONS", secure_getenv("NEAP_OPTIONS"))) {
        return error->status;
    }
    *options = configuration.options;
    *settings = configuration.settings;
    options->text = NULL;
    options->hooks.log = settings->log != 0 ? log_to_stderr : options->hooks.log;
    options->step = options->step != 0 ? options->step : NEAP_STEP_STABLE;
    options->max_frames = options->max_frames != 0 ? options->max_frames : DEFAULT_MAX_FRAMES;
    options->max_mutators = options->max_mutators != 0 ? options->max_mutators : 1;
    if (options->max_stack_words == 0) {
        options->max_stack_words = DEFAULT_MAX_STACK_WORDS;
    }
    if ((unsigned)options->step > NEAP_STEP_FRAMES) {
        *error = (neap_error){NEAP_BAD_OPTION, "option 'step' must be 1, 2 or 3"};
    } else if (options->max_frames > MOST_FRAMES) {
        *error = (neap_error){NEAP_BAD_OPTION, "option 'max_frames' must be at most 8000000"};
    } else if (options->young_budget > MOST_YOUNG_BUDGET) {
        *error = (neap_error){NEAP_BAD_OPTION, "option 'young_budget' must be at most 1024G"};
    } else if (options->max_mutators > MOST_MUTATORS) {
        *error = (neap_error){NEAP_BAD_OPTION, "option 'max_mutators' must be at most 4096"};
    } else if (options->markers > MOST_MARKERS) {
        *error = (neap_error){NEAP_BAD_OPTION, "option 'markers' must be at most 32"};
    }
    return error->status;
}

bool option_path(struct option_text path, char name[PATH_MAX]) {
    if (path.length >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    const size_t quoted = path.length != 0 && *path.start == '"';
    size_t length = 0;
    for (size_t at = quoted; at < path.length - quoted; at++) {
        name[length++] = path.start[at];
        at += quoted && path.start[at] == '"';
    }
    name[length] = '\0';
    return true;
}

int option_open(struct option_text path) {
    char name[PATH_MAX];
    return option_path(path, name) ? open(name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)
                                   : -1;
}
