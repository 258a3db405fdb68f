/* The interactive prompt. */
#include "vm/command/command.h"
#include "vm/lib/arguments.h"

static const char chunk_name[] = "=stdin";

/* Shows the prompt that a global holds, and adds a line without its newline. Returns false at the
 * end of the input. May collect. */
static bool read_line(Buffer text, const char *global, const char *usual_prompt) {
    Vm *const vm = text.vm;
    const Value custom = table_get_named(vm, vm->roots[ROOT_GLOBALS].as.table, global);
    fputs(value_is_nil(custom) ? usual_prompt : library_to_string(vm, custom)->bytes, stdout);
    fflush(stdout);
    int byte = getchar();
    if (byte == EOF) {
        return false;
    }
    for (; byte != EOF && byte != '\n'; byte = getchar()) {
        buffer_add_byte(text, (char)byte);
    }
    return true;
}

static bool is_unfinished(Status status, Value message) {
    static const char ending[] = "<eof>";
    if (status != STATUS_SYNTAX || message.as.string->length < strlen(ending)) {
        return false;
    }
    const String *const text = message.as.string;
    return strcmp(text->bytes + text->length - strlen(ending), ending) == 0;
}

static Status load_buffer(Buffer text, const char *prefix, size_t skipped, Value *loaded) {
    const String *const source =
        string_format(text.vm, "%s%.*s", prefix, (int)(buffer_length(text) - skipped),
                      buffer_bytes(text) + skipped);
    return vm_load(text.vm, source, 0, string_from_text(text.vm, chunk_name), loaded);
}

/* Loads the line as an expression or else as statements, for which it may read more lines. A
 * leading '=' asks for an expression. May collect. */
static Status load_entry(Buffer text, Value *loaded) {
    const bool forced = buffer_length(text) > 0 && buffer_bytes(text)[0] == '=';
    if (load_buffer(text, "return ", forced, loaded) == STATUS_OK) {
        return STATUS_OK;
    }
    for (;;) {
        const Status status = load_buffer(text, forced ? "return " : "", forced, loaded);
        if (!is_unfinished(status, *loaded)) {
            return status;
        }
        vm_push(text.vm, *loaded);
        buffer_add_byte(text, '\n');
        const bool more = read_line(text, "_PROMPT2", ">> ");
        *loaded = vm_pop(text.vm);
        if (!more) {
            return status;
        }
    }
}

void prompt_run(Vm *vm) {
    const ptrdiff_t base = vm->top - vm_arguments(vm);
    for (;;) {
        vm->top = vm_arguments(vm) + base;
        const Buffer text = buffer_open(vm);
        if (!read_line(text, "_PROMPT", "> ")) {
            break;
        }
        Value loaded;
        const Status status = load_entry(text, &loaded);
        buffer_discard(text);
        vm_push(vm, value_nil()); /* the place of `print`, below the results */
        if (!command_accept(vm, NULL, status, loaded) || !command_call(vm, NULL, 0, ALL_RESULTS)) {
            continue;
        }
        Value *const print = vm_arguments(vm) + base;
        if (vm->top > print + 1) {
            value_store(print, table_get_named(vm, vm->roots[ROOT_GLOBALS].as.table, "print"));
            command_call(vm, NULL, (int)(vm->top - print - 1), 0);
        }
    }
    putchar('\n');
}
