/* The os library. */
#include "vm/coroutine.h"
#include "vm/lib/arguments.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    REQUIRED = -1,
    DATE_PIECE_SIZE = 256,
};

/* The fields of a date table. Those that `os.time` reads come first. */
static const struct {
    const char *name;
    size_t member; /* the offset of an int in struct tm */
    int excess;    /* over that member */
    int otherwise;
} date_fields[] = {
    {"year", offsetof(struct tm, tm_year), 1900, REQUIRED},
    {"month", offsetof(struct tm, tm_mon), 1, REQUIRED},
    {"day", offsetof(struct tm, tm_mday), 0, REQUIRED},
    {"hour", offsetof(struct tm, tm_hour), 0, 12},
    {"min", offsetof(struct tm, tm_min), 0, 0},
    {"sec", offsetof(struct tm, tm_sec), 0, 0},
    {"yday", offsetof(struct tm, tm_yday), 1, 0},
    {"wday", offsetof(struct tm, tm_wday), 1, 0},
};

enum {
    DATE_FIELDS = sizeof date_fields / sizeof *date_fields,
    DATE_FIELDS_READ = DATE_FIELDS - 2
};

static int *date_member(struct tm *date, size_t field) {
    return (int *)(void *)((char *)date + date_fields[field].member);
}

/* These two work on the table in the first argument. May collect. */
static void write_date(Vm *vm, struct tm *date) {
    for (size_t field = 0; field < DATE_FIELDS; field++) {
        vm_set(vm, vm_arguments(vm)[0], value_name(vm, date_fields[field].name),
               value_integer((int64_t)*date_member(date, field) + date_fields[field].excess));
    }
    if (date->tm_isdst >= 0) {
        vm_set(vm, vm_arguments(vm)[0], value_name(vm, "isdst"), value_boolean(date->tm_isdst > 0));
    }
}

static void read_date(Vm *vm, struct tm *date) {
    for (size_t field = 0; field < DATE_FIELDS_READ; field++) {
        const char *const name = date_fields[field].name;
        const Value given = vm_get(vm, vm_arguments(vm)[0], value_name(vm, name));
        int64_t number = date_fields[field].otherwise;
        if (value_is_nil(given) && number == REQUIRED) {
            vm_error(vm, "field '%s' missing in date table", name);
        }
        if (!value_is_nil(given) && !number_to_integer(value_to_number(given), &number)) {
            vm_error(vm, "field '%s' is not an integer", name);
        }
        if (__builtin_sub_overflow(number, date_fields[field].excess, date_member(date, field))) {
            vm_error(vm, "field '%s' is out-of-bound", name);
        }
    }
    const Value summer = vm_get(vm, vm_arguments(vm)[0], value_name(vm, "isdst"));
    date->tm_isdst = value_is_nil(summer) ? -1 : value_is_truthy(summer);
}

static int os_time(Vm *vm, Value *args, int count) {
    if (arg_is_absent(args, count, 0)) {
        return vm_return(args, value_integer(time(NULL)));
    }
    arg_table(vm, args, count, 0);
    struct tm date = {.tm_wday = -1};
    read_date(vm, &date);
    const time_t result = mktime(&date);
    if (date.tm_wday < 0) {
        vm_error(vm, "time result cannot be represented in this installation");
    }
    write_date(vm, &date);
    return vm_return(vm_arguments(vm), value_integer(result));
}

/* The length of the C99 conversion that follows a '%', or zero. */
static size_t conversion_length(const char *text) {
    const bool modified = text[0] == 'E' || text[0] == 'O';
    const char *letters = "aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ%";
    if (modified) {
        letters = text[0] == 'E' ? "cCxXyY" : "deHImMSuUVwWy";
    }
    return text[modified] != '\0' && strchr(letters, text[modified]) ? 1U + modified : 0;
}

static Value format_date(Vm *vm, const char *at, const char *end, const struct tm *date) {
    const Buffer out = buffer_open(vm);
    while (at < end) {
        if (*at != '%') {
            buffer_add_byte(out, *at++);
            continue;
        }
        char conversion[4] = {0};
        const size_t length = conversion_length(at + 1);
        if (length == 0) {
            arg_error(vm, 0, "invalid conversion specifier '%s'", at);
        }
        copy_bytes(conversion, at, 1 + length);
        at += 1 + length;
        char *const room = buffer_reserve(out, DATE_PIECE_SIZE);
        buffer_commit(out, strftime(room, DATE_PIECE_SIZE, conversion, date));
    }
    return value_string(buffer_finish(out));
}

static int os_date(Vm *vm, Value *args, int count) {
    const String *const given =
        arg_is_absent(args, count, 0) ? string_from_text(vm, "%c") : arg_string(vm, args, count, 0);
    const time_t when = opt_integer(vm, args, count, 1, time(NULL));
    const bool universal = given->bytes[0] == '!';
    const char *const format = given->bytes + universal;
    struct tm date;
    if (!(universal ? gmtime_r(&when, &date) : localtime_r(&when, &date))) {
        vm_error(vm, "date result cannot be represented in this installation");
    }
    if (strcmp(format, "*t") != 0) {
        return vm_return(args, format_date(vm, format, given->bytes + given->length, &date));
    }
    value_store(&args[0], value_table(table_new(vm)));
    write_date(vm, &date);
    return 1;
}

static int os_clock(UNUSED Vm *vm, Value *args, UNUSED int count) {
    return vm_return(args, value_float((double)clock() / CLOCKS_PER_SEC));
}

static int os_difftime(Vm *vm, Value *args, int count) {
    const time_t later = arg_integer(vm, args, count, 0);
    return vm_return(args, value_float(difftime(later, arg_integer(vm, args, count, 1))));
}

static int os_execute(Vm *vm, Value *args, int count) {
    const char *const command = opt_text(vm, args, count, 0, NULL);
    const int status = system(command);
    return command ? return_process_result(vm, args, status)
                   : vm_return(args, value_boolean(status != 0));
}

static int os_exit(Vm *vm, Value *args, int count) {
    const Value code = opt_value(args, count, 0);
    int status = code.tag == TAG_FALSE ? EXIT_FAILURE : EXIT_SUCCESS;
    if (!value_is_boolean(code)) {
        status = (int)opt_integer(vm, args, count, 0, EXIT_SUCCESS);
    }
    const bool closes = value_is_truthy(opt_value(args, count, 1));
    if (library_of(vm)->before_exit) {
        library_of(vm)->before_exit(vm);
    }
    if (closes && !vm->closing) {
        lua_close(&vm->coroutine->handle);
    }
    exit(status);
}

static int os_getenv(Vm *vm, Value *args, int count) {
    return vm_return(args, value_text(vm, getenv(arg_string(vm, args, count, 0)->bytes)));
}

static int os_remove(Vm *vm, Value *args, int count) {
    const char *const path = arg_string(vm, args, count, 0)->bytes;
    return return_system_result(vm, args, remove(path) == 0, path);
}

static int os_rename(Vm *vm, Value *args, int count) {
    const char *const from = arg_string(vm, args, count, 0)->bytes;
    const char *const to = arg_string(vm, args, count, 1)->bytes;
    return return_system_result(vm, args, rename(from, to) == 0, NULL);
}

static int os_tmpname(Vm *vm, Value *args, UNUSED int count) {
    char path[] = P_tmpdir "/lua_XXXXXX";
    const int descriptor = mkstemp(path);
    if (descriptor < 0) {
        vm_error(vm, "unable to generate a unique filename");
    }
    close(descriptor);
    return vm_return(args, value_text(vm, path));
}

static int os_setlocale(Vm *vm, Value *args, int count) {
    static const char *const names[] = {"all",     "collate", "ctype", "monetary",
                                        "numeric", "time",    NULL};
    static const int categories[] = {LC_ALL,      LC_COLLATE, LC_CTYPE,
                                     LC_MONETARY, LC_NUMERIC, LC_TIME};
    const char *const locale = opt_text(vm, args, count, 0, NULL);
    const int category = categories[arg_choice(vm, args, count, 1, "all", names)];
    const Value result = value_text(vm, setlocale(category, locale));
    if (locale) {
        Library *const library = library_of(vm);
        library->locale_changed = strcmp(setlocale(LC_ALL, NULL), "C") != 0;
        vm->collates_by_locale = library->locale_changed;
        /* Compiled patterns hold the old locale's classes. */
        pattern_cache_free(library->patterns);
        library->patterns = NULL;
    }
    return vm_return(args, result);
}

void os_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "clock", .function = os_clock},
        {.name = "date", .function = os_date},
        {.name = "difftime", .function = os_difftime},
        {.name = "execute", .function = os_execute},
        {.name = "exit", .function = os_exit},
        {.name = "getenv", .function = os_getenv, .restartable = true},
        {.name = "remove", .function = os_remove},
        {.name = "rename", .function = os_rename},
        {.name = "setlocale", .function = os_setlocale},
        {.name = "time", .function = os_time},
        {.name = "tmpname", .function = os_tmpname},
        {0},
    };
    module_add(vm, module, functions);
}
