/* string.find, match, gmatch and gsub. */
#include "vm/lib/arguments.h"

enum {
    /* False starts that a plain search tolerates before memmem's set-up is worth its cost. */
    FALSE_STARTS = 12,
    NO_MATCH_YET = -1,
};

/* The pattern after its first `skipped` bytes. Any Lua code that runs makes it invalid. */
static const Pattern *compile(Vm *vm, String *text, size_t skipped) {
    Library *const library = library_of(vm);
    if (UNLIKELY(!library->patterns) && !(library->patterns = pattern_cache_new())) {
        vm_malloc_failed(vm);
    }
    const Pattern *const compiled = pattern_compile(library->patterns, text->bytes + skipped,
                                                    text->length - skipped, string_hash(text));
    if (UNLIKELY(!compiled)) {
        vm_malloc_failed(vm);
    }
    return compiled;
}

VM_INLINE bool search(Vm *vm, const Pattern *compiled, const String *subject, size_t from,
                      bool anchored, Match *match) {
    if (from > subject->length) {
        return false;
    }
    const PatternOutcome outcome =
        pattern_search(compiled, subject->bytes, subject->length, from, anchored, match);
    if (UNLIKELY(outcome == PATTERN_FAULT)) {
        vm_error(vm, "%s", match->fault);
    }
    return outcome == PATTERN_MATCHED;
}

/* As `search`, but passes over an empty match at the end of the previous one. */
VM_INLINE bool search_again(Vm *vm, const Pattern *compiled, const String *subject, size_t from,
                            int64_t previous_end, bool anchored, Match *match) {
    while (search(vm, compiled, subject, from, anchored, match)) {
        if ((int64_t)match->whole.end != previous_end) {
            return true;
        }
        from++;
    }
    return false;
}

VM_INLINE Value span_value(Vm *vm, const String *subject, Span span) {
    const size_t length = span.end - span.start;
    return value_string(
        length == subject->length ? subject : string_new(vm, subject->bytes + span.start, length));
}

/* A pattern without captures has the whole match as its first. */
VM_INLINE Value capture_value(Vm *vm, const String *subject, const Match *match, unsigned index) {
    if (match->capture_count == 0) {
        return span_value(vm, subject, match->whole);
    }
    const CaptureKind kind = pattern_capture_kind(match, index);
    if (UNLIKELY(kind == CAPTURE_UNFINISHED)) {
        vm_error(vm, "unfinished capture");
    }
    return kind == CAPTURE_POSITION ? value_integer((int64_t)match->captures[index].start + 1)
                                    : span_value(vm, subject, match->captures[index]);
}

VM_INLINE unsigned value_count(const Match *match) {
    return match->capture_count > 0 ? match->capture_count : 1;
}

/* Writes `count` captures from vm->top on, and leaves the top and the arguments as they are. */
static void stage_captures(Vm *vm, const String *subject, const Match *match, unsigned count) {
    reserve_results(vm, NULL, count + 2, "too many captures");
    for (unsigned i = 0; i < count; i++) {
        value_store(&vm->top[i], capture_value(vm, subject, match, i));
    }
}

static int return_captures(Vm *vm, Value *args, const String *subject, const Match *match) {
    if (match->capture_count <= 1) {
        return vm_return(args, capture_value(vm, subject, match, 0));
    }
    stage_captures(vm, subject, match, match->capture_count);
    vm->top += match->capture_count;
    return vm_return_top(vm, (int)match->capture_count);
}

static const char *find_plain(const char *at, const char *end, const String *wanted) {
    const size_t length = wanted->length;
    for (int tries = 0; length > 0 && tries < FALSE_STARTS; tries++, at++) {
        at = memchr(at, wanted->bytes[0], (size_t)(end - at));
        if (!at || (size_t)(end - at) < length) {
            return NULL;
        }
        if (length == 1 || memcmp(at, wanted->bytes, length) == 0) {
            return at;
        }
    }
    return memmem(at, (size_t)(end - at), wanted->bytes, length);
}

static int return_span(Value *args, size_t start, size_t end) {
    return return_pair(args, value_integer((int64_t)start + 1), value_integer((int64_t)end));
}

static int str_find(Vm *vm, Value *args, int count) {
    const String *const subject = arg_string(vm, args, count, 0);
    String *const text = arg_string(vm, args, count, 1);
    const size_t from = start_offset(opt_integer(vm, args, count, 2, 1), subject->length);
    if (from > subject->length) {
        return vm_return(args, value_nil());
    }
    if (value_is_truthy(opt_value(args, count, 3)) || pattern_is_plain(text->bytes, text->length)) {
        const char *const found =
            find_plain(subject->bytes + from, subject->bytes + subject->length, text);
        if (!found) {
            return vm_return(args, value_nil());
        }
        const size_t start = (size_t)(found - subject->bytes);
        return return_span(args, start, start + text->length);
    }
    const bool anchored = text->bytes[0] == '^';
    Match match;
    if (!search(vm, compile(vm, text, anchored), subject, from, anchored, &match)) {
        return vm_return(args, value_nil());
    }
    if (match.capture_count > 0) {
        stage_captures(vm, subject, &match, match.capture_count);
        args = vm_arguments(vm);
        for (unsigned i = 0; i < match.capture_count; i++) {
            value_copy(&args[2 + i], &vm->top[i]);
        }
    }
    return return_span(args, match.whole.start, match.whole.end) + (int)match.capture_count;
}

static int str_match(Vm *vm, Value *args, int count) {
    const String *const subject = arg_string(vm, args, count, 0);
    String *const text = arg_string(vm, args, count, 1);
    const size_t from = start_offset(opt_integer(vm, args, count, 2, 1), subject->length);
    const bool anchored = text->bytes[0] == '^';
    Match match;
    if (!search(vm, compile(vm, text, anchored), subject, from, anchored, &match)) {
        return vm_return(args, value_nil());
    }
    return return_captures(vm, args, subject, &match);
}

/* The upvalues of gmatch's iterator. */
enum {
    GMATCH_SUBJECT,
    GMATCH_PATTERN,
    GMATCH_FROM,
    GMATCH_PREVIOUS_END,
    GMATCH_UPVALUES
};

static int gmatch_step(Vm *vm, Value *args, UNUSED int count) {
    Value *const state = args[-1].as.native->upvalues;
    const String *const subject = state[GMATCH_SUBJECT].as.string;
    Match match;
    if (!search_again(vm, compile(vm, state[GMATCH_PATTERN].as.string, 0), subject,
                      (size_t)state[GMATCH_FROM].as.integer, state[GMATCH_PREVIOUS_END].as.integer,
                      false, &match)) {
        return 0;
    }
    const int results = return_captures(vm, args, subject, &match);
    state[GMATCH_FROM].as.integer = (int64_t)match.whole.end;
    state[GMATCH_PREVIOUS_END].as.integer = (int64_t)match.whole.end;
    return results;
}

static int str_gmatch(Vm *vm, Value *args, int count) {
    static const NativeSpec spec = {.name = "gmatch", .function = gmatch_step, .restartable = true};
    const String *const subject = arg_string(vm, args, count, 0);
    const String *const text = arg_string(vm, args, count, 1);
    const size_t from = start_offset(opt_integer(vm, args, count, 2, 1), subject->length);
    Native *const iterator = native_new(vm, &spec, GMATCH_UPVALUES);
    value_store(&iterator->upvalues[GMATCH_SUBJECT], value_string(subject));
    value_store(&iterator->upvalues[GMATCH_PATTERN], value_string(text));
    value_store(&iterator->upvalues[GMATCH_FROM], value_integer((int64_t)from));
    value_store(&iterator->upvalues[GMATCH_PREVIOUS_END], value_integer(NO_MATCH_YET));
    return vm_return(args, value_native(iterator));
}

VM_INLINE void add_span(Buffer out, const String *subject, Span span) {
    buffer_add(out, subject->bytes + span.start, span.end - span.start);
}

/* Adds what '%' and `escaped` stand for in a replacement string. */
static void add_escape(Buffer out, const String *subject, const Match *match, char escaped) {
    const unsigned index = (unsigned)(escaped - '1');
    if (escaped == '%') {
        buffer_add_byte(out, '%');
    } else if (escaped == '0' || (index == 0 && match->capture_count == 0)) {
        add_span(out, subject, match->whole);
    } else if (escaped < '1' || escaped > '9') {
        vm_error(out.vm, "invalid use of '%%' in replacement string");
    } else if (index >= match->capture_count) {
        vm_error(out.vm, "invalid capture index %%%c", escaped);
    } else if (pattern_capture_kind(match, index) == CAPTURE_TEXT) {
        add_span(out, subject, match->captures[index]);
    } else {
        buffer_add_value(out, capture_value(out.vm, subject, match, index));
    }
}

static void add_template(Buffer out, const String *subject, const Match *match,
                         const String *template) {
    for (size_t i = 0; i < template->length; i++) {
        if (template->bytes[i] == '%') {
            add_escape(out, subject, match, template->bytes[++i]);
        } else {
            buffer_add_byte(out, template->bytes[i]);
        }
    }
}

/* What gsub's table or function gives for a match. May collect. */
static Value look_up(Vm *vm, Value source, const String *subject, const Match *match) {
    if (source.tag == TAG_TABLE) {
        const Value key = capture_value(vm, subject, match, 0);
        return source.as.table->metatable ? vm_get(vm, source, key)
                                          : table_get(vm, source.as.table, key);
    }
    vm_push(vm, source);
    stage_captures(vm, subject, match, value_count(match));
    vm->top += value_count(match);
    vm_call(vm, (int)value_count(match), 1);
    return vm_pop(vm);
}

static int str_gsub(Vm *vm, Value *args, int count) {
    const String *subject = arg_string(vm, args, count, 0);
    String *const text = arg_string(vm, args, count, 1);
    const Type type = value_type(opt_value(args, count, 2));
    const int64_t most = opt_integer(vm, args, count, 3, INT64_MAX);
    const String *template = NULL;
    if (type == TYPE_STRING || type == TYPE_NUMBER) {
        template = arg_string(vm, args, count, 2);
    } else if (type != TYPE_TABLE && type != TYPE_FUNCTION) {
        arg_type_error(vm, args, count, 2, "string/function/table");
    }
    const bool verbatim = template && !memchr(template->bytes, '%', template->length);
    const bool anchored = text->bytes[0] == '^';
    const Pattern *compiled = compile(vm, text, anchored);
    if (type == TYPE_FUNCTION || (type == TYPE_TABLE && args[2].as.table->metatable)) {
        vm_forbid_restart(vm);
    }
    const Buffer out = buffer_open(vm);
    size_t copied = 0; /* the subject up to here has gone to `out`, replaced or as it is */
    size_t from = 0;
    int64_t matches = 0;
    bool changed = false;
    Match match;
    while (matches < most && !(anchored && matches > 0) &&
           search_again(vm, compiled, subject, from, matches > 0 ? (int64_t)from : NO_MATCH_YET,
                        anchored, &match)) {
        matches++;
        from = match.whole.end;
        Value replacement = value_nil();
        if (!template) {
            replacement = look_up(vm, args[2], subject, &match);
            args = vm_arguments(vm);
            subject = args[0].as.string;
            compiled = compile(vm, args[1].as.string, anchored);
            if (!value_is_truthy(replacement)) {
                continue;
            }
        }
        add_span(out, subject, (Span){copied, match.whole.start});
        copied = from;
        changed = true;
        if (verbatim) {
            buffer_add_string(out, template);
        } else if (template) {
            add_template(out, subject, &match, template);
        } else if (!buffer_add_value(out, replacement)) {
            vm_error(vm, "invalid replacement value (a %s)", type_name(value_type(replacement)));
        }
    }
    if (!changed) {
        return return_pair(args, value_string(subject), value_integer(matches));
    }
    add_span(out, subject, (Span){copied, subject->length});
    const Value result = buffer_value(out);
    return return_pair(vm_arguments(vm), result, value_integer(matches));
}

void search_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "find", .function = str_find, .restartable = true},
        {.name = "gmatch", .function = str_gmatch, .restartable = true},
        {.name = "gsub", .function = str_gsub, .restartable = true},
        {.name = "match", .function = str_match, .restartable = true},
        {0},
    };
    module_add(vm, module, functions);
}
