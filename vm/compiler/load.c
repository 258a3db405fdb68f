/* Loading a chunk: runs the compiler's stages and makes the main closure. */
#include "vm/compiler/tree.h"
#include "vm/error.h"
#include "vm/function.h"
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

Status vm_load(Vm *vm, const char *text, size_t length, const char *name, Value *result) {
    Load load = {.lexer = {.vm = vm, .at = text, .end = text + length, .line = 1}, .name = name};
    Status status = error_try(vm, compile, &load);
    lexer_release(&load.lexer);
    *result = status == STATUS_OK ? load.result : vm->error;
    return status;
}
