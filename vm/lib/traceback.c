/* Tracebacks, and the names that they and other messages give to functions. */
#include "vm/debug.h"
#include "vm/function.h"
#include "vm/lib/arguments.h"

/* The levels that a long traceback shows at each end. */
enum {
    INNERMOST_LEVELS = 10,
    OUTERMOST_LEVELS = 11,
};

/* A string key under which the table holds the function, or null. */
static const String *key_of(const Table *table, Value function) {
    Value pair[2];
    for (Cursor cursor = 0; table_advance(table, &cursor, pair);) {
        if (pair[1].as.bits == function.as.bits && pair[1].tag == function.tag &&
            pair[0].tag == TAG_STRING) {
            return pair[0].as.string;
        }
    }
    return NULL;
}

const String *library_function_name(Vm *vm, Value function) {
    const Table *const loaded = library_table(vm, LIBRARY_LOADED);
    Value module[2];
    for (Cursor cursor = 0; table_advance(loaded, &cursor, module);) {
        if (module[0].tag != TAG_STRING || module[1].tag != TAG_TABLE) {
            continue;
        }
        const char *const prefix = module[0].as.string->bytes;
        const String *const key = key_of(module[1].as.table, function);
        if (key) {
            return strcmp(prefix, "_G") == 0 ? key : string_format(vm, "%s.%s", prefix, key->bytes);
        }
    }
    return key_of(loaded, function);
}

static void add_call(Buffer out, const CallInfo *call) {
    const Proto *const proto =
        call->function.tag == TAG_CLOSURE ? call->function.as.closure->proto : NULL;
    char source[SHORT_SOURCE_SIZE] = "[C]";
    if (proto) {
        debug_short_source(proto->source, source);
    }
    if (call->line > 0) {
        buffer_add_format(out, "\n\t%s:%d: in ", source, call->line);
    } else {
        buffer_add_format(out, "\n\t%s: in ", source);
    }
    const String *const known = library_function_name(out.vm, call->function);
    if (known) {
        buffer_add_format(out, "function '%s'", known->bytes);
    } else if (call->name) {
        buffer_add_format(out, "%s '%s'", call->name_kind, call->name);
    } else if (!proto) {
        buffer_add_byte(out, '?');
    } else if (proto->first_line == 0) {
        buffer_add_format(out, "main chunk");
    } else {
        buffer_add_format(out, "function <%s:%d>", source, proto->first_line);
    }
    if (call->tail_called) {
        buffer_add_format(out, "\n\t(...tail calls...)");
    }
}

static bool look_alike(const CallInfo *one, const CallInfo *other) {
    return value_raw_equal(one->function, other->function) && one->line == other->line &&
           one->name == other->name && one->name_kind == other->name_kind &&
           one->tail_called == other->tail_called;
}

String *library_traceback(Vm *vm, const Coroutine *coroutine, const String *message,
                          int64_t level) {
    const Buffer out = buffer_open(vm);
    if (message) {
        buffer_add_string(out, message);
        buffer_add_byte(out, '\n');
    }
    buffer_add_format(out, "stack traceback:");
    const int depth = debug_depth(vm, coroutine);
    /* A recursion repeats its line, and finding a function's name is slow. */
    CallInfo previous = {0};
    size_t start = 0;
    size_t length = 0;
    for (int shown = 0; level >= 0 && level < depth; level++, shown++) {
        const int64_t skipped = depth - OUTERMOST_LEVELS - level;
        if (shown == INNERMOST_LEVELS && skipped > 1) {
            buffer_add_format(out, "\n\t...\t(skipping %" PRId64 " levels)", skipped);
            level += skipped;
        }
        CallInfo call;
        if (!debug_call_info(vm, coroutine, (int)level, &call)) {
            break;
        }
        if (look_alike(&call, &previous)) {
            buffer_reserve(out, length);
            buffer_add(out, buffer_bytes(out) + start, length);
        } else {
            start = buffer_length(out);
            add_call(out, &call);
            length = buffer_length(out) - start;
            previous = call;
        }
    }
    return buffer_finish(out);
}
