/* The C API: tables, metatables and user values. */
#include "vm/api/api.h"
#include "vm/error.h"
#include "vm/metamethods.h"

static void intern(Vm *vm, void *context) {
    const char *const text = context;
    HEAP_STORE_POINTER(vm, *api_cached(vm->names, text), string_intern(vm, text, strlen(text)));
}

String *api_intern(Vm *vm, const char *text) {
    retry_until_done(vm, intern, (void *)text);
    return *api_cached(vm->names, text);
}

static void push_table(Vm *vm, void *context) {
    (void)context;
    vm_push(vm, value_table(table_new(vm)));
}

/* A table's parts take their kinds from what is first stored, so the sizes cannot be used. */
void lua_createtable(lua_State *L, int elements, int fields) {
    (void)elements;
    (void)fields;
    Vm *const vm = api_enter(L);
    retry_until_done(vm, push_table, NULL);
    api_poll(vm);
}

/* `found` is the table's own value, if it is a table. */
VM_INLINE int push_found(Vm *vm, Value object, Value key, Value found) {
    const bool is_final =
        !value_is_nil(found) || (object.tag == TAG_TABLE && !object.as.table->metatable);
    return api_push(vm, LIKELY(is_final) ? found : vm_get(vm, object, key));
}

VM_INLINE int push_field(Vm *vm, Value object, String *name) {
    return push_found(vm, object, value_string(name),
                      object.tag == TAG_TABLE ? api_field(object.as.table, name) : value_nil());
}

/* The host may have put another value in the registry's place for them. */
static Value globals_of(const Vm *vm) {
    return table_get_integer(vm->roots[ROOT_REGISTRY].as.table, LUA_RIDX_GLOBALS);
}

int lua_getglobal(lua_State *L, const char *name) {
    Vm *const vm = api_enter(L);
    String *const key = api_name(vm, name);
    return push_field(vm, globals_of(vm), key);
}

int lua_getfield(lua_State *L, int index, const char *name) {
    Vm *const vm = api_enter(L);
    String *const key = api_name(vm, name);
    return push_field(vm, api_value(vm, index), key);
}

int lua_gettable(lua_State *L, int index) {
    Vm *const vm = api_enter(L);
    const Value object = api_value(vm, index);
    const Value key = vm_pop(vm);
    return push_found(vm, object, key,
                      object.tag == TAG_TABLE ? table_get(vm, object.as.table, key) : value_nil());
}

int lua_geti(lua_State *L, int index, lua_Integer key) {
    Vm *const vm = api_enter(L);
    const Value object = api_value(vm, index);
    return push_found(vm, object, value_integer(key),
                      object.tag == TAG_TABLE ? table_get_integer(object.as.table, key)
                                              : value_nil());
}

int lua_rawget(lua_State *L, int index) {
    Vm *const vm = api_enter(L);
    const Table *const table = api_slot(vm, index)->as.table;
    return api_push(vm, table_get(vm, table, vm_pop(vm)));
}

int lua_rawgeti(lua_State *L, int index, lua_Integer key) {
    Vm *const vm = api_enter(L);
    return api_push(vm, table_get_integer(api_slot(vm, index)->as.table, key));
}

int lua_rawgetp(lua_State *L, int index, const void *key) {
    Vm *const vm = api_enter(L);
    return api_push(vm, table_get(vm, api_slot(vm, index)->as.table, value_pointer((void *)key)));
}

int lua_next(lua_State *L, int index) {
    Vm *const vm = api_enter(L);
    const Table *const table = api_slot(vm, index)->as.table;
    const Value key = vm_pop(vm);
    if (key.tag == TAG_INTEGER && key.as.integer > 0 && key.as.bits < table->count) {
        const Value next = table_element(table, key.as.bits);
        if (LIKELY(!value_is_nil(next))) {
            vm_push(vm, value_integer(key.as.integer + 1));
            vm_push(vm, next);
            return true;
        }
    }
    Cursor cursor = table_cursor_after(vm, table, key);
    const bool goes_on = table_advance(table, &cursor, vm->top);
    vm->top += goes_on ? 2 : 0;
    return goes_on;
}

/* A store of the top value. */
typedef struct Store {
    int index;
    bool is_raw;
    const Value *key; /* one that does not move; or null if it lies below the value */
    Outcome outcome;
} Store;

static void try_store(Vm *vm, void *context) {
    Store *const store = context;
    const Value object = api_value(vm, store->index);
    const Value key = value_load(store->key ? store->key : vm->top - 2);
    if (store->is_raw || (object.tag == TAG_TABLE && !object.as.table->metatable)) {
        table_set(vm, object.as.table, key, value_load(vm->top - 1));
    } else {
        outcome_of_set(vm, &store->outcome, object, key, value_load(vm->top - 1), NO_OPERAND);
    }
}

static void store_slowly(Vm *vm, int index, const Value *key, bool is_raw) {
    Store store;
    store.index = index;
    store.is_raw = is_raw;
    store.key = key;
    store.outcome.count = 0;
    retry_until_done(vm, try_store, &store);
    vm->top -= key ? 1 : 2;
    if (store.outcome.count != 0) {
        outcome_complete(vm, &store.outcome);
    }
}

VM_INLINE void store_element(Vm *vm, int index, lua_Integer number, bool is_raw) {
    const Value object = api_value(vm, index);
    if (LIKELY(object.tag == TAG_TABLE && (is_raw || !object.as.table->metatable) &&
               table_try_set_integer(vm, object.as.table, number, value_load(vm->top - 1)))) {
        vm->top--;
    } else {
        store_slowly(vm, index, &(Value){.as.integer = number, .tag = TAG_INTEGER}, is_raw);
    }
}

void lua_seti(lua_State *L, int index, lua_Integer key) {
    store_element(api_enter(L), index, key, false);
}

void lua_rawseti(lua_State *L, int index, lua_Integer key) {
    store_element(api_enter(L), index, key, true);
}

void lua_setfield(lua_State *L, int index, const char *name) {
    Vm *const vm = api_enter(L);
    const Value key = value_string(api_name(vm, name));
    const Value object = api_value(vm, index);
    const uint32_t field =
        object.tag == TAG_TABLE ? shape_find(object.as.table->shape, key.as.string) : NO_FIELD;
    if (field != NO_FIELD && !value_is_nil(object.as.table->fields[field])) {
        heap_store(vm, &object.as.table->fields[field], vm_pop(vm));
    } else {
        store_slowly(vm, index, &key, false);
    }
}

void lua_setglobal(lua_State *L, const char *name) {
    Vm *const vm = api_enter(L);
    const Value value = vm_pop(vm);
    vm_push(vm, globals_of(vm));
    vm_push(vm, value);
    lua_setfield(L, -2, name);
    vm->top--;
}

void lua_settable(lua_State *L, int index) {
    store_slowly(api_enter(L), index, NULL, false);
}

void lua_rawset(lua_State *L, int index) {
    store_slowly(api_enter(L), index, NULL, true);
}

void lua_rawsetp(lua_State *L, int index, const void *key) {
    store_slowly(api_enter(L), index, &(Value){.as.pointer = (void *)key, .tag = TAG_POINTER},
                 true);
}

int lua_getmetatable(lua_State *L, int index) {
    Vm *const vm = api_enter(L);
    const Table *const metatable = vm_metatable(vm, api_value(vm, index));
    if (metatable) {
        vm_push(vm, value_table(metatable));
    }
    return metatable != NULL;
}

static void set_metatable(Vm *vm, void *index) {
    vm_set_metatable(vm, api_value(vm, *(int *)index),
                     value_is_nil(vm->top[-1]) ? NULL : vm->top[-1].as.table);
}

int lua_setmetatable(lua_State *L, int index) {
    Vm *const vm = api_enter(L);
    const Value object = api_value(vm, index);
    if (object.tag == TAG_USERDATA && vm->top[-1].tag == TAG_TABLE &&
        value_is_nil(metatable_event(vm, vm->top[-1].as.table, EVENT_GC))) {
        HEAP_STORE_POINTER(vm, object.as.userdata->metatable, vm->top[-1].as.table);
    } else {
        retry_until_done(vm, set_metatable, &index);
    }
    vm->top--;
    return true;
}

int lua_getiuservalue(lua_State *L, int index, int number) {
    Vm *const vm = api_enter(L);
    Value value;
    const bool exists = userdata_get(api_slot(vm, index)->as.userdata, number, &value);
    const int type = api_push(vm, value);
    return exists ? type : LUA_TNONE;
}

typedef struct UserValue {
    Userdata *userdata;
    int number;
    bool exists;
} UserValue;

static void set_user_value(Vm *vm, void *context) {
    UserValue *const place = context;
    place->exists = userdata_set(vm, place->userdata, place->number, vm->top[-1]);
}

int lua_setiuservalue(lua_State *L, int index, int number) {
    Vm *const vm = api_enter(L);
    UserValue place = {api_slot(vm, index)->as.userdata, number, false};
    retry_until_done(vm, set_user_value, &place);
    vm->top--;
    return place.exists;
}
