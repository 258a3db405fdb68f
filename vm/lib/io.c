/* The io library and the methods of files, on C's streams. */
#include "vm/api/api.h"
#include "vm/lib/arguments.h"
#include "vm/lib/file.h"

#include <errno.h>

enum {
    MAX_LINES_FORMATS = 250
};

static const char file_type[] = LUA_FILEHANDLE;

/* A handle that is closed, until it is given a stream. C modules make their own. */
static Value file_new(Vm *vm) {
    const Value handle = value_userdata(userdata_new(vm, sizeof(File), 0));
    vm_set_metatable(vm, handle, library_table(vm, LIBRARY_FILE_METATABLE));
    return handle;
}

static File *file_in(Value handle) {
    return (File *)(void *)handle.as.userdata->data;
}

/* Null if the value is not a handle. */
static File *file_of(const Vm *vm, Value value) {
    const bool is_file =
        value.tag == TAG_USERDATA &&
        value.as.userdata->metatable == library_table(vm, LIBRARY_FILE_METATABLE) &&
        value.as.userdata->size >= sizeof(File);
    return is_file ? file_in(value) : NULL;
}

/* Returns whether there is a stream. */
static bool file_attach(Value handle, FILE *stream, lua_CFunction close) {
    *file_in(handle) = (File){stream, stream ? close : NULL};
    return stream != NULL;
}

static int close_opened(lua_State *L) {
    return luaL_fileresult(L, fclose(((File *)lua_touserdata(L, 1))->f) == 0, NULL);
}

static int close_pipe(lua_State *L) {
    return luaL_execresult(L, pclose(((File *)lua_touserdata(L, 1))->f));
}

static int keep_standard(lua_State *L) {
    ((File *)lua_touserdata(L, 1))->closef = keep_standard;
    luaL_pushfail(L);
    lua_pushliteral(L, "cannot close standard file");
    return 2;
}

/* Closes an open handle, which takes the place of the arguments, and returns as `close` does. May
 * collect. */
static int close_handle(Vm *vm, Value handle) {
    const lua_CFunction close = file_in(handle)->closef;
    file_in(handle)->closef = NULL;
    vm->top = vm_arguments(vm);
    vm_push(vm, handle);
    return api_call_here(vm, close);
}

/* The first argument, open or not. */
static File *arg_handle(Vm *vm, const Value *args, int count) {
    File *const file = file_of(vm, opt_value(args, count, 0));
    if (!file) {
        arg_type_error(vm, args, count, 0, file_type);
    }
    return file;
}

static File *arg_file(Vm *vm, const Value *args, int count) {
    File *const file = arg_handle(vm, args, count);
    if (!file->closef) {
        vm_error(vm, "attempt to use a closed file");
    }
    return file;
}

static File *default_file(Vm *vm, LibraryRoot which) {
    File *const file = file_in(library_of(vm)->roots[which]);
    if (!file->closef) {
        vm_error(vm, "default %s file is closed", which == LIBRARY_INPUT ? "input" : "output");
    }
    return file;
}

/* Opens what the first argument, a string, names. Returns nil with errno set on failure. Out of
 * descriptors, it first collects, to close the files that the program has dropped. */
static Value open_named(Vm *vm, const char *mode, lua_CFunction close) {
    for (bool collected = false;; collected = true) {
        const Value handle = file_new(vm);
        const char *const name = vm_arguments(vm)[0].as.string->bytes;
        if (file_attach(handle, close == close_pipe ? popen(name, mode) : fopen(name, mode),
                        close)) {
            return handle;
        }
        if (collected || errno != EMFILE || vm->finalizing) {
            return value_nil();
        }
        vm_collect(vm, NEAP_COLLECT_FULL);
    }
}

static Value open_or_fail(Vm *vm, Value *args, int count, const char *mode) {
    arg_string(vm, args, count, 0);
    const Value handle = open_named(vm, mode, close_opened);
    if (value_is_nil(handle)) {
        vm_error(vm, "cannot open file '%s' (%s)", vm_arguments(vm)[0].as.string->bytes,
                 strerror(errno));
    }
    return handle;
}

static int return_opened(Vm *vm, const char *mode, lua_CFunction close) {
    const Value handle = open_named(vm, mode, close);
    Value *const args = vm_arguments(vm);
    return value_is_nil(handle) ? return_system_result(vm, args, false, args[0].as.string->bytes)
                                : vm_return(args, handle);
}

static int io_open_file(Vm *vm, Value *args, int count) {
    static const char *const modes[] = {"r",  "w",  "a",  "r+",  "w+",  "a+",
                                        "rb", "wb", "ab", "r+b", "w+b", "a+b"};
    arg_string(vm, args, count, 0);
    const char *const mode = opt_text(vm, args, count, 1, "r");
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(mode, modes[i]) == 0) {
            return return_opened(vm, modes[i], close_opened);
        }
    }
    arg_error(vm, 1, "invalid mode");
}

static int io_popen(Vm *vm, Value *args, int count) {
    arg_string(vm, args, count, 0);
    const char *const mode = opt_text(vm, args, count, 1, "r");
    const bool writes = strcmp(mode, "w") == 0;
    arg_check(vm, writes || strcmp(mode, "r") == 0, 1, "invalid mode");
    fflush(NULL);
    return return_opened(vm, writes ? "w" : "r", close_pipe);
}

static int io_tmpfile(Vm *vm, Value *args, UNUSED int count) {
    const Value handle = file_new(vm);
    return file_attach(handle, tmpfile(), close_opened)
               ? vm_return(args, handle)
               : return_system_result(vm, args, false, NULL);
}

static int file_close(Vm *vm, Value *args, int count) {
    arg_file(vm, args, count);
    return close_handle(vm, args[0]);
}

static int io_close(Vm *vm, Value *args, int count) {
    if (count == 0) {
        vm_push(vm, library_of(vm)->roots[LIBRARY_OUTPUT]);
    }
    return file_close(vm, args, 1);
}

static int file_finalize(Vm *vm, Value *args, int count) {
    const File *const file = arg_handle(vm, args, count);
    if (file->closef && file->f) {
        close_handle(vm, args[0]);
    }
    return 0;
}

static int file_tostring(Vm *vm, Value *args, int count) {
    const File *const file = arg_handle(vm, args, count);
    const FILE *const stream = file->closef ? file->f : NULL;
    return vm_return(args, stream
                               ? value_string(string_format(vm, "file (%p)", (const void *)stream))
                               : value_text(vm, "file (closed)"));
}

static int io_type(Vm *vm, Value *args, int count) {
    const File *const file = file_of(vm, arg_value(vm, args, count, 0));
    return vm_return(args,
                     file ? value_text(vm, file->closef ? "file" : "closed file") : value_nil());
}

static int choose_default(Vm *vm, Value *args, int count, LibraryRoot which, const char *mode) {
    Value *const root = &library_of(vm)->roots[which];
    if (!arg_is_absent(args, count, 0)) {
        if (args[0].tag == TAG_STRING || value_is_number(args[0])) {
            heap_store(vm, root, open_or_fail(vm, args, count, mode));
        } else {
            arg_file(vm, args, count);
            heap_store(vm, root, args[0]);
        }
    }
    return vm_return(vm_arguments(vm), *root);
}

static int io_input(Vm *vm, Value *args, int count) {
    return choose_default(vm, args, count, LIBRARY_INPUT, "r");
}

static int io_output(Vm *vm, Value *args, int count) {
    return choose_default(vm, args, count, LIBRARY_OUTPUT, "w");
}

static int file_read(Vm *vm, Value *args, int count) {
    return file_read_formats(vm, arg_file(vm, args, count), 1, count);
}

static int io_read(Vm *vm, UNUSED Value *args, int count) {
    vm_push(vm, library_of(vm)->roots[LIBRARY_INPUT]);
    return file_read_formats(vm, default_file(vm, LIBRARY_INPUT), 0, count);
}

/* The upvalues of the iterator that `lines` returns. */
enum {
    LINES_FILE,
    LINES_CLOSES,
    LINES_FORMAT_COUNT,
    LINES_FORMATS
};

static int lines_step(Vm *vm, Value *args, UNUSED int count) {
    const Value *const state = args[-1].as.native->upvalues;
    File *const file = file_in(state[LINES_FILE]);
    const bool closes = value_is_truthy(state[LINES_CLOSES]);
    const int formats = (int)state[LINES_FORMAT_COUNT].as.integer;
    if (!file->closef) {
        vm_error(vm, "file is already closed");
    }
    vm->top = reserve_results(vm, args, (uint64_t)formats, "too many arguments");
    for (int i = 0; i < formats; i++) {
        vm_push(vm, state[LINES_FORMATS + i]);
    }
    const int results = file_read_formats(vm, file, 0, formats);
    args = vm_arguments(vm);
    if (LIKELY(!value_is_nil(args[0]))) {
        return results;
    }
    if (results > 1) {
        vm_error(vm, "%s", args[1].as.string->bytes);
    }
    if (closes && file->closef) {
        close_handle(vm, args[-1].as.native->upvalues[LINES_FILE]);
    }
    return 0;
}

/* An iterator over `handle`, with the arguments after the first as its formats. */
static Value lines_iterator(Vm *vm, const Value *args, int count, Value handle, bool closes) {
    static const NativeSpec spec = {.name = "lines", .function = lines_step};
    const int formats = count > 1 ? count - 1 : 0;
    arg_check(vm, formats <= MAX_LINES_FORMATS, MAX_LINES_FORMATS + 1, "too many arguments");
    Native *const iterator = native_new(vm, &spec, (uint32_t)(LINES_FORMATS + formats));
    value_store(&iterator->upvalues[LINES_FILE], handle);
    value_store(&iterator->upvalues[LINES_CLOSES], value_boolean(closes));
    value_store(&iterator->upvalues[LINES_FORMAT_COUNT], value_integer(formats));
    for (int i = 0; i < formats; i++) {
        value_copy(&iterator->upvalues[LINES_FORMATS + i], &args[1 + i]);
    }
    return value_native(iterator);
}

static int file_lines(Vm *vm, Value *args, int count) {
    arg_file(vm, args, count);
    return vm_return(args, lines_iterator(vm, args, count, args[0], false));
}

static int io_lines(Vm *vm, Value *args, int count) {
    if (arg_is_absent(args, count, 0)) {
        const Value input = library_of(vm)->roots[LIBRARY_INPUT];
        arg_file(vm, &input, 1);
        return vm_return(args, lines_iterator(vm, args, count, input, false));
    }
    const Value handle = open_or_fail(vm, args, count, "r");
    args = vm_arguments(vm);
    return_pair(args, lines_iterator(vm, args, count, handle, true), value_nil());
    return 2 + return_pair(args + 2, value_nil(), handle);
}

/* Writes the arguments from `first` on, and returns `handle`. */
static int write_values(Vm *vm, Value *args, int count, int first, Value handle) {
    FILE *const stream = file_in(handle)->f;
    bool written = true;
    for (int i = first; i < count; i++) {
        char digits[NUMBER_TEXT_SIZE];
        const char *bytes = digits;
        size_t length = 0;
        if (value_is_number(args[i])) {
            /* The reference implementation writes a whole float without tostring's ".0". */
            length = number_format(args[i], digits);
            if (length > 2 && digits[length - 1] == '0' && digits[length - 2] == '.') {
                length -= 2;
            }
        } else {
            const String *const text = arg_string(vm, args, count, i);
            bytes = text->bytes;
            length = text->length;
        }
        written = written && (length == 1 ? putc_unlocked(bytes[0], stream) != EOF
                                          : fwrite_unlocked(bytes, 1, length, stream) == length);
    }
    return written ? vm_return(args, handle) : return_system_result(vm, args, false, NULL);
}

static int file_write(Vm *vm, Value *args, int count) {
    arg_file(vm, args, count);
    return write_values(vm, args, count, 1, args[0]);
}

static int io_write(Vm *vm, Value *args, int count) {
    default_file(vm, LIBRARY_OUTPUT);
    return write_values(vm, args, count, 0, library_of(vm)->roots[LIBRARY_OUTPUT]);
}

static int file_flush(Vm *vm, Value *args, int count) {
    return return_system_result(vm, args, fflush(arg_file(vm, args, count)->f) == 0, NULL);
}

static int io_flush(Vm *vm, Value *args, UNUSED int count) {
    FILE *const stream = default_file(vm, LIBRARY_OUTPUT)->f;
    return return_system_result(vm, args, fflush(stream) == 0, NULL);
}

static int file_seek(Vm *vm, Value *args, int count) {
    static const char *const names[] = {"set", "cur", "end", NULL};
    static const int origins[] = {SEEK_SET, SEEK_CUR, SEEK_END};
    FILE *const stream = arg_file(vm, args, count)->f;
    const int origin = origins[arg_choice(vm, args, count, 1, "cur", names)];
    if (fseeko(stream, opt_integer(vm, args, count, 2, 0), origin) != 0) {
        return return_system_result(vm, args, false, NULL);
    }
    return vm_return(args, value_integer(ftello(stream)));
}

static int file_setvbuf(Vm *vm, Value *args, int count) {
    static const char *const names[] = {"no", "full", "line", NULL};
    static const int modes[] = {_IONBF, _IOFBF, _IOLBF};
    FILE *const stream = arg_file(vm, args, count)->f;
    const int mode = modes[arg_choice(vm, args, count, 1, NULL, names)];
    const size_t size = (size_t)opt_integer(vm, args, count, 2, BUFSIZ);
    return return_system_result(vm, args, setvbuf(stream, NULL, mode, size) == 0, NULL);
}

static Value add_standard_file(Vm *vm, Table *module, const char *name, FILE *stream) {
    const Value handle = file_new(vm);
    file_attach(handle, stream, keep_standard);
    table_set_named(vm, module, name, handle);
    return handle;
}

void io_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "close", .function = io_close},
        {.name = "flush", .function = io_flush},
        {.name = "input", .function = io_input, .restartable = true},
        {.name = "lines", .function = io_lines, .restartable = true},
        {.name = "open", .function = io_open_file, .restartable = true},
        {.name = "output", .function = io_output, .restartable = true},
        {.name = "popen", .function = io_popen, .restartable = true},
        {.name = "read", .function = io_read},
        {.name = "tmpfile", .function = io_tmpfile, .restartable = true},
        {.name = "type", .function = io_type},
        {.name = "write", .function = io_write},
        {0},
    };
    static const NativeSpec methods[] = {
        {.name = "close", .function = file_close},
        {.name = "flush", .function = file_flush},
        {.name = "lines", .function = file_lines, .restartable = true},
        {.name = "read", .function = file_read},
        {.name = "seek", .function = file_seek},
        {.name = "setvbuf", .function = file_setvbuf},
        {.name = "write", .function = file_write},
        {0},
    };
    static const NativeSpec metamethods[] = {
        {.name = "__close", .function = file_finalize},
        {.name = "__gc", .function = file_finalize},
        {.name = "__tostring", .function = file_tostring},
        {0},
    };
    Table *const metatable = table_new(vm);
    Table *const index = table_new(vm);
    module_add(vm, module, functions);
    module_add(vm, index, methods);
    module_add(vm, metatable, metamethods);
    table_set_named(vm, metatable, "__index", value_table(index));
    table_set_named(vm, metatable, "__name", value_text(vm, file_type));
    table_set_named(vm, vm->roots[ROOT_REGISTRY].as.table, file_type, value_table(metatable));
    Value *const roots = library_of(vm)->roots;
    heap_store(vm, &roots[LIBRARY_FILE_METATABLE], value_table(metatable));
    heap_store(vm, &roots[LIBRARY_INPUT], add_standard_file(vm, module, "stdin", stdin));
    heap_store(vm, &roots[LIBRARY_OUTPUT], add_standard_file(vm, module, "stdout", stdout));
    add_standard_file(vm, module, "stderr", stderr);
}
