/* The C API: loading and dumping chunks. */
#include "vm/api/api.h"
#include "vm/buffer.h"
#include "vm/error.h"
#include "vm/lib/library.h"

typedef struct Source {
    lua_State *L;
    lua_Reader reader; /* or null, for the bytes, or for a file if those are null too */
    void *data;
    const char *bytes;
    size_t length;
    const char *name;
    const char *mode;
    Status status;
} Source;

static void load_file(Vm *vm, void *context) {
    Source *const source = context;
    Value result;
    source->status = library_load_file(vm, source->name, source->mode, &result);
    vm_push(vm, result);
}

static void load_bytes(Vm *vm, void *context) {
    Source *const source = context;
    Value result;
    source->status = vm_load(vm, string_new(vm, source->bytes, source->length), 0,
                             string_from_text(vm, source->name), source->mode, &result);
    vm_push(vm, result);
}

/* A reader uses its caller's stack, and may leave values there. */
static void load(Vm *vm, void *context) {
    Source *const source = context;
    const Buffer pieces = buffer_open(vm);
    size_t size = 0;
    for (const char *piece = NULL;
         source->reader && (piece = source->reader(source->L, source->data, &size)) && size > 0;) {
        buffer_add(pieces, piece, size);
    }
    api_enter(source->L);
    if (source->reader) {
        source->bytes = buffer_bytes(pieces);
        source->length = buffer_length(pieces);
    }
    retry_until_done(vm, source->bytes ? load_bytes : load_file, source);
}

static int load_protected(Source source) {
    Vm *const vm = api_enter(source.L);
    frame_materialise_or_collect(vm);
    const uint32_t top = stack_word(vm->mutator, vm->top);
    const uint32_t depth = neap_frame_depth(vm->mutator);
    const Buffer pieces = buffer_open(vm);
    source.mode = source.mode ? source.mode : "bt";
    vm->coroutine->c_calls++;
    Status status = error_try(vm, load, &source);
    coroutine_of(source.L)->c_calls--;
    buffer_discard(pieces);
    Value result = status == STATUS_OK ? vm_pop(vm) : vm->error;
    status = status == STATUS_OK ? source.status : status == STATUS_RETRY ? STATUS_MEMORY : status;
    api_enter(source.L);
    frame_unwind(vm, depth, value_slots(&result, 1));
    vm->top = (Value *)(vm->mutator->stack + top);
    vm_push(vm, result);
    api_poll(vm);
    return api_status(status);
}

int lua_load(lua_State *L, lua_Reader reader, void *data, const char *name, const char *mode) {
    return load_protected(
        (Source){.L = L, .reader = reader, .data = data, .name = name ? name : "?", .mode = mode});
}

int luaL_loadbufferx(lua_State *L, const char *bytes, size_t length, const char *name,
                     const char *mode) {
    return load_protected((Source){.L = L,
                                   .bytes = bytes ? bytes : "",
                                   .length = length,
                                   .name = name ? name : "?",
                                   .mode = mode});
}

int luaL_loadstring(lua_State *L, const char *text) {
    return luaL_loadbuffer(L, text, strlen(text), text);
}

int luaL_loadfilex(lua_State *L, const char *path, const char *mode) {
    return load_protected((Source){.L = L, .name = path, .mode = mode});
}

static void push_dump(Vm *vm, void *strips) {
    vm_push(vm, value_string(vm_dump(vm, vm->top[-1].as.closure->proto, *(int *)strips)));
}

/* The writer may use the stack as it was, so a reference keeps the chunk meanwhile. */
int lua_dump(lua_State *L, lua_Writer writer, void *data, int strips) {
    Vm *const vm = api_enter(L);
    if (vm->top[-1].tag != TAG_CLOSURE) {
        return 1;
    }
    retry_until_done(vm, push_dump, &strips);
    size_t length = 0;
    const char *const bytes = lua_tolstring(L, -1, &length);
    const int reference = luaL_ref(L, LUA_REGISTRYINDEX);
    const int status = writer(L, bytes, length, data);
    luaL_unref(L, LUA_REGISTRYINDEX, reference);
    return status;
}
