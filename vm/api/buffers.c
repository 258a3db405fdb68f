/* The auxiliary library's buffers. One that outgrows its struct lies in a string that never moves,
 * which its slot of the stack keeps alive. */
#include "vm/api/api.h"
#include "vm/buffer.h"

void luaL_buffinit(lua_State *L, luaL_Buffer *buffer) {
    buffer->b = buffer->init.b;
    buffer->size = LUAL_BUFFERSIZE;
    buffer->n = 0;
    buffer->L = L;
    lua_pushlightuserdata(L, buffer);
}

static VM_COLD void grow(luaL_Buffer *buffer, size_t more, int index) {
    Vm *const vm = api_enter(buffer->L);
    if (more > STRING_MAX_LENGTH - buffer->n) {
        luaL_error(buffer->L, "buffer too large");
    }
    size_t size = 2 * buffer->size < STRING_MAX_LENGTH ? 2 * buffer->size : STRING_MAX_LENGTH;
    size = size < buffer->n + more ? buffer->n + more : size;
    String *const box = api_new_string(vm, size);
    buffer->b = memcpy(box->bytes, buffer->b, buffer->n);
    buffer->size = size;
    api_store(vm, index, value_string(box));
}

VM_INLINE char *prepare(luaL_Buffer *buffer, size_t more, int index) {
    if (UNLIKELY(more > buffer->size - buffer->n)) {
        grow(buffer, more, index);
    }
    return buffer->b + buffer->n;
}

char *luaL_prepbuffsize(luaL_Buffer *buffer, size_t size) {
    return prepare(buffer, size, -1);
}

char *luaL_buffinitsize(lua_State *L, luaL_Buffer *buffer, size_t size) {
    luaL_buffinit(L, buffer);
    return prepare(buffer, size, -1);
}

void luaL_addlstring(luaL_Buffer *buffer, const char *bytes, size_t length) {
    copy_bytes(prepare(buffer, length, -1), bytes, length);
    buffer->n += length;
}

void luaL_addstring(luaL_Buffer *buffer, const char *text) {
    luaL_addlstring(buffer, text, strlen(text));
}

void luaL_addvalue(luaL_Buffer *buffer) {
    Vm *const vm = api_enter(buffer->L);
    if (vm->top[-1].tag == TAG_STRING || lua_tostring(buffer->L, -1)) {
        const size_t length = vm->top[-1].as.string->length;
        char *const to = prepare(buffer, length, -2);
        copy_bytes(to, vm->top[-1].as.string->bytes, length);
        buffer->n += length;
    }
    vm->top--;
}

void luaL_pushresult(luaL_Buffer *buffer) {
    lua_pushlstring(buffer->L, buffer->b, buffer->n);
    lua_replace(buffer->L, -2);
}

void luaL_pushresultsize(luaL_Buffer *buffer, size_t size) {
    buffer->n += size;
    luaL_pushresult(buffer);
}

void luaL_addgsub(luaL_Buffer *buffer, const char *text, const char *wanted,
                  const char *replacement) {
    const Buffer out = buffer_open(api_enter(buffer->L));
    buffer_add_replacing(out, text, text + strlen(text), wanted, replacement);
    luaL_addlstring(buffer, buffer_bytes(out), buffer_length(out));
    buffer_discard(out);
}

const char *luaL_gsub(lua_State *L, const char *text, const char *wanted, const char *replacement) {
    luaL_Buffer buffer;
    luaL_buffinit(L, &buffer);
    luaL_addgsub(&buffer, text, wanted, replacement);
    luaL_pushresult(&buffer);
    return lua_tostring(L, -1);
}
