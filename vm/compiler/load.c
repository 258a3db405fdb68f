/* Loading a chunk: runs the compiler's stages and makes the main closure. */
#include "vm/compiler/tree.h"
#include "vm/error.h"
#include "vm/frame.h"
#include "vm/table.h"

#include <stdio.h>

typedef struct Load {
    Lexer lexer;
    const char *name;
    const char *mode;
    Value result;
} Load;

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
        surroundings = read_dump(lexer, load->name);
    } else {
        lexer->source_name = lexer_intern(lexer, load->name, strlen(load->name));
    }
    Proto *proto = generate_function(lexer, parse_chunk(lexer, &surroundings));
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
                 .name = vm->top[-1].as.string->bytes};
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
