/* Loading a chunk: runs the compiler's stages and makes the main closure. */
#include "vm/compiler/tree.h"
#include "vm/error.h"
#include "vm/frame.h"
#include "vm/table.h"

#include <stdio.h>

typedef struct Load {
    Lexer lexer;
    String *name;
    const char *mode;
    Value result;
} Load;

/* A list takes a fraction of the memory that the lexer's table does. */
static String **list_keys(Vm *vm, const Table *table) {
    Value pair[2];
    size_t count = 0;
    for (Cursor cursor = {0}; table_advance(table, &cursor, pair);) {
        count++;
    }
    String **const keys =
        neap_alloc(vm->mutator, neap_layout_at(vm->mutator, NEAP_BUILTIN_REFS), count);
    if (!keys) {
        error_allocation(vm, count * sizeof *keys);
    }
    count = 0;
    for (Cursor cursor = {0}; table_advance(table, &cursor, pair);) {
        keys[count++] = pair[0].as.string;
    }
    return keys;
}

static void give_strings(Vm *vm, Proto *proto, String **strings) {
    for (; proto; proto = proto->sibling) {
        HEAP_STORE_POINTER(vm, proto->strings, strings);
        give_strings(vm, proto->children, strings);
    }
}

/* C may keep a pointer to a chunk's name, which ends at its first zero. It is often the whole text,
 * and then shares that string's memory. */
static const String *stable_name(Lexer *lexer, String *name) {
    const size_t length = strlen(name->bytes);
    const String *const stable = length == name->length
                                     ? neap_object_stable_copy(lexer->vm->mutator, name)
                                     : lexer_intern(lexer, name->bytes, length);
    if (!stable) {
        error_allocation(lexer->vm, length);
    }
    return stable;
}

static void compile(Vm *vm, void *context) {
    Load *load = context;
    Lexer *lexer = &load->lexer;
    const bool is_binary = *lexer->at == LUA_SIGNATURE[0];
    if (!strchr(load->mode, is_binary ? 'b' : 't')) {
        vm_throw_status(vm, STATUS_SYNTAX,
                        value_string(string_format(vm, "attempt to load a %s chunk (mode is '%s')",
                                                   is_binary ? "binary" : "text", load->mode)));
    }
    lexer->strings = table_new(vm);
    const String *environment = lexer_intern(lexer, "_ENV", 4);
    Surroundings surroundings = {.upvalues = &environment, .upvalue_count = 1};
    if (is_binary) {
        surroundings = read_dump(lexer, load->name->bytes);
    } else {
        lexer->source_name = stable_name(lexer, load->name);
    }
    Proto *proto = generate_function(lexer, parse_chunk(lexer, &surroundings));
    give_strings(vm, proto, list_keys(vm, lexer->strings));
    Closure *closure = heap_allocate_zeroed(vm, LAYOUT_CLOSURE, proto->upvalue_count);
    closure->proto = proto;
    for (uint32_t i = 0; i < proto->upvalue_count; i++) {
        closure->cells[i] = cell_new(
            vm, i == 0 ? table_get_integer(vm->roots[ROOT_REGISTRY].as.table, LUA_RIDX_GLOBALS)
                       : value_nil());
    }
    load->result = value_closure(closure);
}

/* The text and the name are the top two values. */
static Status try_loading(Vm *vm, size_t start, const char *mode, Value *result) {
    const String *text = vm->top[-2].as.string;
    Load load = {.lexer = {.vm = vm,
                           .chunk = text,
                           .at = text->bytes + start,
                           .end = text->bytes + text->length,
                           .line = 1},
                 .mode = mode,
                 .name = vm->top[-1].as.string};
    Status status = error_try(vm, compile, &load);
    lexer_release(&load.lexer);
    *result = status == STATUS_OK ? load.result : vm->error;
    return status;
}

Status vm_load(Vm *vm, const String *text, size_t start, const String *name, const char *mode,
               Value *result) {
    char modes[8]; /* the text may be a string that moves */
    snprintf(modes, sizeof modes, "%s", mode);
    vm_push(vm, value_string(text));
    vm_push(vm, value_string(name));
    frame_materialise_or_collect(vm);
    Attempts attempts = {0};
    Status status = STATUS_OK;
    do {
        status = try_loading(vm, start, modes, result);
    } while (status == STATUS_RETRY && retry_collect(vm, &attempts, vm->wanted_bytes));
    vm->top -= 2;
    return status == STATUS_RETRY ? STATUS_MEMORY : status;
}
