/* An option is one row of the table below, and a member of neap_options or of struct settings. */
#include "gc/runtime/options.h"

#include "gc/base/backtrace.h"
#include "gc/base/bits.h"
#include "gc/base/os.h"
#include "gc/trace/team.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_BACKTRACE_FRAMES = 12,
    MOST_QUOTED = 60, /* characters of the user's text in a message */
};

struct configuration {
    neap_options options;
    struct settings settings;
    uint64_t help;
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
    .offset = offsetof(struct configuration, member),                                              \
    .width = sizeof((struct configuration *)NULL)->member
#define SWITCH(member) MEMBER(member), .most = 1, .on = 1
#define STRIDE(member) MEMBER(settings.member), .most = UINT64_MAX, .on = 1
#define REPORT(report) OPTION_PATH, MEMBER(settings.profiles[NEAP_REPORT_##report])

static const struct option table[] = {
    {"step", NULL, MEMBER(options.step), .most = NEAP_STEP_FRAMES, .preset = NEAP_STEP_STABLE},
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

static void *member_of(const struct parser *parser, const struct option *option) {
    return (char *)parser->configuration + option->offset;
}

static uint64_t number_of(const struct parser *parser, const struct option *option) {
    const void *const member = member_of(parser, option);
    return option->width == sizeof(uint32_t) ? *(const uint32_t *)member
                                             : *(const uint64_t *)member;
}

static bool set_number(const struct parser *parser, const struct option *option,
                       __uint128_t number) {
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

static bool set_quantity(const struct parser *parser, const struct option *option,
                         struct option_text text) {
    const bool takes_off = option->on != 0 || (option->words & OFF_IS_ZERO);
    const bool takes_unlimited = option->words & (UNLIMITED_IS_ZERO | UNLIMITED_IS_MOST);
    __uint128_t number = 0;
    if (option->on != 0 && option_is_on(text)) {
        number = option->on;
    } else if (takes_unlimited && option_spells(text, "unlimited")) {
        number = option->words & UNLIMITED_IS_MOST ? option->most : 0;
    } else if (!(takes_off && option_is_off(text)) &&
               !option_quantity(option->kind, text, &number)) {
        return refuse(parser, "option '%s' needs %s%s%s, not '%.*s'", option->name,
                      option->most == 1 ? "'on'" : kinds[option->kind].description,
                      takes_off ? " or 'off'" : "", takes_unlimited ? " or 'unlimited'" : "",
                      quoted_length(text), text.start);
    }
    return set_number(parser, option, number);
}

static bool set_path(const struct parser *parser, const struct option *option,
                     struct option_text path) {
    const char *const fault = option_path_fault(path);
    if (fault != NULL) {
        return refuse(parser, "option '%s' %s, not '%.*s'", option->name, fault,
                      quoted_length(path), path.start);
    }
    *(struct option_text *)member_of(parser, option) =
        option_is_off(path) ? (struct option_text){NULL, 0} : path;
    return true;
}

static bool apply_text(const struct parser *parser, const char *at, struct option_text inherited);

/* `value.start` is null if the name stood alone. */
static bool set_option(const struct parser *parser, const struct option *option,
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
                                       : set_quantity(parser, option, option_unquoted(value));
}

static const struct option *find_option(struct option_text name) {
    EACH_OPTION(option) {
        if (option_spells(name, option->name)) {
            return option;
        }
    }
    return NULL;
}

/* `previous` is the option before it, or null. The name may be the rest of that one's value. */
static bool refuse_name(const struct parser *parser, struct option_text name,
                        const struct option *previous) {
    const struct option *nearest = table;
    EACH_OPTION(option) {
        if (option_common_prefix(name, option->name) > option_common_prefix(name, nearest->name)) {
            nearest = option;
        }
    }
    char hint[64] = "'help' lists them";
    if (option_common_prefix(name, nearest->name) >= 3) {
        snprintf(hint, sizeof hint, "did you mean '%s'?", nearest->name);
    } else if (previous != NULL && previous->kind == OPTION_PATH) {
        strcpy(hint, "a path that holds a space or one of ,;: needs quotes");
    } else if (previous != NULL && *name.start >= '0' && *name.start <= '9') {
        strcpy(hint, "a value follows =, and a number has no comma or space");
    }
    return refuse(parser, "unknown option '%.*s' (%s)", quoted_length(name), name.start, hint);
}

/* `*at` is an equals sign, and is moved past the value. */
static bool take_value(const struct parser *parser, const struct option *option, const char **at,
                       struct option_text *value) {
    const char *const start = *at + 1 + strspn(*at + 1, OPTION_BLANKS);
    const char *const end = option_value_end(option->kind, start);
    if (end == NULL) {
        return refuse(parser, "option '%s' has no closing quote", option->name);
    }
    if (strcspn(end, OPTION_SEPARATORS) != 0) {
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
static bool apply_text(const struct parser *parser, const char *at, struct option_text inherited) {
    const bool all_off = option_is_off(option_unquoted(inherited));
    const struct option *previous = NULL;
    while (*(at += strspn(at, OPTION_SEPARATORS)) != '\0') {
        at += strncmp(at, "--", 2) == 0 && at[2] != '\0' ? 2 : 0;
        const struct option_text name = {at, size_max(strcspn(at, OPTION_SEPARATORS "="), 1)};
        const struct option *const option = find_option(name);
        if (option == NULL) {
            return refuse_name(parser, name, previous);
        }
        struct option_text value = inherited;
        at += name.length + strspn(at + name.length, OPTION_BLANKS);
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
        if (option->most != 0 && !set_number(parser, option, number_of(parser, option))) {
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

neap_status options_resolve(neap_options *options, struct settings *settings, neap_error *error) {
    struct configuration configuration = {*options, {.backtrace = DEFAULT_BACKTRACE_FRAMES}, 0};
    struct parser parser = {.configuration = &configuration, .error = error};
    if (!apply_source(&parser, "neap_options.text", options->text) ||
        !apply_source(&parser, "NEAP_OPTIONS", secure_getenv("NEAP_OPTIONS")) ||
        !apply_members(&parser)) {
        return error->status;
    }
    if (configuration.help != 0) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, write_help);
    }
    *options = configuration.options;
    *settings = configuration.settings;
    options->text = NULL;
    options->hooks.log = settings->log != 0 ? log_to_stderr : options->hooks.log;
    return NEAP_OK;
}
