/* load, loadfile and dofile. */
#include "vm/error.h"
#include "vm/frame.h"
#include "vm/lib/arguments.h"
#include "vm/lib/file.h"

#include <errno.h>

/* Where the code starts. A skipped line keeps its newline, so that line numbers stay true. */
static const char *skip_preamble(const char *text, const char *end) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0) {
        text += strlen(byte_order_mark);
    }
    if (*text != '#') {
        return text;
    }
    const char *const newline = memchr(text, '\n', (size_t)(end - text));
    return newline ? newline + (newline[1] == LUA_SIGNATURE[0]) : end;
}

typedef struct Reading {
    const char *path;
    FILE *stream; /* which is closed whatever happens */
    const String *content;
    const String *name;
} Reading;

static _Noreturn void fail_to(Vm *vm, const char *action, const char *name, int cause) {
    vm_throw_status(
        vm, STATUS_FILE,
        value_string(string_format(vm, "cannot %s %s: %s", action, name, strerror(cause))));
}

static void read_chunk(Vm *vm, void *context) {
    Reading *const reading = context;
    const char *const path = reading->path;
    FILE *const stream = reading->stream = path ? fopen(path, "re") : stdin;
    if (!stream) {
        fail_to(vm, "open", path, errno);
    }
    if (!path || ftell(stream) < 0) {
        vm_forbid_restart(vm); /* it cannot be read twice */
    }
    const Buffer buffer = buffer_open(vm);
    stream_read(stream, buffer, SIZE_MAX);
    const int failure = ferror(stream) ? errno : 0;
    reading->content = buffer_finish(buffer);
    reading->name = path ? string_format(vm, "@%s", path) : string_from_text(vm, "=stdin");
    if (failure) {
        fail_to(vm, "read", reading->name->bytes + 1, failure);
    }
}

Status library_load_file(Vm *vm, const char *path, const char *mode, Value *result) {
    Reading reading = {.path = path};
    const Status status = error_try(vm, read_chunk, &reading);
    if (path && reading.stream) {
        fclose(reading.stream);
    }
    if (status == STATUS_FILE) {
        *result = vm->error;
        return status;
    }
    if (status != STATUS_OK) {
        error_rethrow(vm);
    }
    const String *const content = reading.content;
    const char *const code = skip_preamble(content->bytes, content->bytes + content->length);
    return vm_load(vm, content, (size_t)(code - content->bytes), reading.name, mode, result);
}

/* `environment` is the index of that optional argument. */
static int return_loaded(Vm *vm, int count, int environment, Status status, Value result) {
    Value *const args = vm_arguments(vm);
    if (status != STATUS_OK) {
        return return_pair(args, value_nil(), result);
    }
    if (environment < count && result.as.closure->proto->upvalue_count > 0) {
        heap_store(vm, &result.as.closure->cells[0]->value, args[environment]);
    }
    return vm_return(args, result);
}

/* Joins the pieces that a function returns. */
static int read_pieces(Vm *vm, UNUSED Value *args, UNUSED int count) {
    const Buffer text = buffer_open(vm);
    size_t before = 0;
    do {
        before = buffer_length(text);
        vm_push(vm, vm_arguments(vm)[0]);
        vm_call(vm, 0, 1);
        const Value piece = vm_pop(vm);
        if (!value_is_nil(piece) && !buffer_add_value(text, piece)) {
            vm_throw(vm, value_text(vm, "reader function must return a string"));
        }
    } while (buffer_length(text) > before);
    const Value whole = buffer_value(text);
    return vm_return(vm_arguments(vm), whole);
}

static int base_load(Vm *vm, Value *args, int count) {
    static const NativeSpec reader = {.name = "load", .function = read_pieces};
    const String *name = NULL;
    const String *text = NULL;
    if (count > 0 && (args[0].tag == TAG_STRING || value_is_number(args[0]))) {
        name = text = arg_string(vm, args, count, 0);
    } else {
        const Value function = arg_function(vm, args, count, 0);
        vm_push(vm, value_native(native_new(vm, &reader, 0)));
        vm_push(vm, function);
        vm_forbid_restart(vm);
        if (!vm_pcall(vm, 1, 1, value_nil())) {
            return return_loaded(vm, count, 3, STATUS_ERROR, vm_pop(vm));
        }
        text = vm_pop(vm).as.string;
        name = string_from_text(vm, "=(load)");
        args = vm_arguments(vm);
    }
    name = arg_is_absent(args, count, 1) ? name : arg_string(vm, args, count, 1);
    const char *const mode = opt_text(vm, args, count, 2, "bt");
    Value result;
    const Status status = vm_load(vm, text, 0, name, mode, &result);
    return return_loaded(vm, count, 3, status, result);
}

static int base_loadfile(Vm *vm, Value *args, int count) {
    const char *const path = opt_text(vm, args, count, 0, NULL);
    Value result;
    const Status status = library_load_file(vm, path, opt_text(vm, args, count, 1, "bt"), &result);
    return return_loaded(vm, count, 2, status, result);
}

static int base_dofile(Vm *vm, Value *args, int count) {
    Value result;
    if (library_load_file(vm, opt_text(vm, args, count, 0, NULL), "bt", &result) != STATUS_OK) {
        vm_throw(vm, result);
    }
    vm_forbid_restart(vm);
    vm->top = vm_arguments(vm);
    vm_push(vm, result);
    return vm_call_then(vm, 0);
}

static int base_dofile_called(UNUSED Vm *vm, UNUSED Value *args, int count) {
    return count;
}

void load_open(Vm *vm, Table *globals) {
    static const NativeSpec functions[] = {
        {.name = "dofile",
         .function = base_dofile,
         .continuation = base_dofile_called,
         .restartable = true},
        {.name = "load", .function = base_load, .restartable = true},
        {.name = "loadfile", .function = base_loadfile, .restartable = true},
        {0},
    };
    module_add(vm, globals, functions);
}
