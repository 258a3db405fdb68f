/* Loading a chunk: runs the compiler's stages and makes the main closure. */
#include "vm/compiler/tree.h"
#include "vm/error.h"
#include "vm/frame.h"
#include "vm/table.h"

typedef struct Load {
    Lexer lexer;
    const char *name;
    Value result;
} Load;

static void compile(Vm *vm, void *context) {
    Load *load = context;
    Lexer *lexer = &load->lexer;
    lexer->strings = table_new(vm);
    lexer->source_name = lexer_intern(lexer, load->name, strlen(load->name));
    Proto *proto = generate_function(lexer, parse_chunk(lexer));
    Cell *environment = cell_new(vm, vm->roots[ROOT_GLOBALS]);
    Closure *closure = closure_allocate(vm, proto);
    closure->cells[0] = environment;
    load->result = value_closure(closure);
}

/* The text and the name are the top two values. */
static Status try_loading(Vm *vm, size_t start, Value *result) {
    const String *text = vm->top[-2].as.string;
    Load load = {.lexer = {.vm = vm,
                           .at = text->bytes + start,
                           .end = text->bytes + text->length,
                           .line = 1},
                 .name = vm->top[-1].as.string->bytes};
    Status status = error_try(vm, compile, &load);
    lexer_release(&load.lexer);
    *result = status == STATUS_OK ? load.result : vm->error;
    return status;
}

Status vm_load(Vm *vm, const String *text, size_t start, const String *name, Value *result) {
    vm_push(vm, value_string(text));
    vm_push(vm, value_string(name));
    frame_materialise_or_collect(vm);
    Attempts attempts = {0};
    Status status = STATUS_OK;
    do {
        status = try_loading(vm, start, result);
    } while (status == STATUS_RETRY && retry_collect(vm, &attempts, vm->wanted_bytes));
    vm->top -= 2;
    return status == STATUS_RETRY ? STATUS_MEMORY : status;
}
