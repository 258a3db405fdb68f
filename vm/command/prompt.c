/* The interactive prompt. */
#include "vm/command/command.h"
#include "vm/lib/arguments.h"

#include <dlfcn.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

static const char chunk_name[] = "=stdin";

/* Null where lines are read as they come. */
static char *(*edit_line)(const char *prompt);
static int (*add_history)(const char *line);

/* It is loaded here so that scripts do not wait for it. */
static void load_editor(void) {
    void *const editor =
        isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) ? dlopen("libedit.so.2", RTLD_NOW) : NULL;
    if (editor) {
        *(void **)&edit_line = dlsym(editor, "readline");
        *(void **)&add_history = dlsym(editor, "add_history");
    }
}

/* The editor takes only ASCII in the C locale, which is the one that Lua starts in. */
static bool read_edited_line(Buffer text, const char *prompt) {
    const locale_t user = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    const locale_t before = uselocale(user);
    char *const line = edit_line(prompt);
    if (line && *line) {
        add_history(line);
    }
    uselocale(before);
    if (user) {
        freelocale(user);
    }
    if (line) {
        buffer_add(text, line, strlen(line));
    }
    free(line);
    return line != NULL;
}

/* Shows the prompt that a global holds, and adds a line without its newline. Returns false at the
 * end of the input. May collect. */
static bool read_line(Buffer text, const char *global, const char *usual_prompt) {
    Vm *const vm = text.vm;
    const Value custom = table_get_named(vm, vm->roots[ROOT_GLOBALS].as.table, global);
    const char *const prompt =
        value_is_nil(custom) ? usual_prompt : library_to_string(vm, custom)->bytes;
    if (edit_line) {
        return read_edited_line(text, prompt);
    }
    fputs(prompt, stdout);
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
    return vm_load(text.vm, source, 0, string_from_text(text.vm, chunk_name), "t", loaded);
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
    load_editor();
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
