/* The C API: reading values, making those that are not tables or functions, and the operators. */
#include "vm/api/api.h"
#include "vm/buffer.h"
#include "vm/error.h"
#include "vm/lib/library.h"
#include "vm/metamethods.h"

enum {
    LONGEST_CACHED_TEXT = 128
};

int lua_type(lua_State *L, int index) {
    const Value *const slot = api_slot(api_enter(L), index);
    return slot != &api_none ? api_type(*slot) : LUA_TNONE;
}

const char *lua_typename(lua_State *L, int type) {
    static const Type types[LUA_NUMTYPES] = {TYPE_NIL,      TYPE_BOOLEAN,  TYPE_USERDATA,
                                             TYPE_NUMBER,   TYPE_STRING,   TYPE_TABLE,
                                             TYPE_FUNCTION, TYPE_USERDATA, TYPE_THREAD};
    (void)L;
    return type == LUA_TNONE ? "no value" : type_name(types[type]);
}

VM_INLINE Value value_at(lua_State *L, int index) {
    return api_value(api_enter(L), index);
}

int lua_iscfunction(lua_State *L, int index) {
    return value_at(L, index).tag == TAG_NATIVE;
}

int lua_isinteger(lua_State *L, int index) {
    return value_at(L, index).tag == TAG_INTEGER;
}

int lua_isnumber(lua_State *L, int index) {
    return !value_is_nil(value_to_number(value_at(L, index)));
}

int lua_isstring(lua_State *L, int index) {
    const Value value = value_at(L, index);
    return value.tag == TAG_STRING || value_is_number(value);
}

int lua_isuserdata(lua_State *L, int index) {
    return value_type(value_at(L, index)) == TYPE_USERDATA;
}

int lua_toboolean(lua_State *L, int index) {
    return value_is_truthy(value_at(L, index));
}

lua_Integer lua_tointegerx(lua_State *L, int index, int *is_integer) {
    const Value value = value_at(L, index);
    int64_t integer = value.as.integer;
    const bool fits =
        LIKELY(value.tag == TAG_INTEGER) || number_to_integer(value_to_number(value), &integer);
    if (is_integer) {
        *is_integer = fits;
    }
    return fits ? integer : 0;
}

lua_Number lua_tonumberx(lua_State *L, int index, int *is_number) {
    const Value number = value_to_number(value_at(L, index));
    if (is_number) {
        *is_number = !value_is_nil(number);
    }
    return value_is_nil(number) ? 0 : number_to_float(number);
}

String *api_new_string(Vm *vm, size_t length) {
    String *string = NULL;
    for (Attempts attempts = {0}; UNLIKELY(!(string = string_try_stable(vm, length)));) {
        retry_or_fail(vm, &attempts, length);
    }
    return string;
}

VM_INLINE String *stable_string(Vm *vm, const char *bytes, size_t length) {
    if (length <= 1) {
        return string_new(vm, bytes, length);
    }
    String *const string = api_new_string(vm, length);
    copy_bytes(string->bytes, bytes, length);
    return string;
}

VM_INLINE const char *bytes_of(const String *string, size_t *length) {
    if (length) {
        *length = string ? string->length : 0;
    }
    return string ? string->bytes : NULL;
}

/* Replaces a string or a number with a string that does not move, and returns its bytes. */
static __attribute__((noinline)) const char *settle(Vm *vm, int index, size_t *length) {
    const Value value = api_value(vm, index);
    const String *string = NULL;
    if (value_is_number(value)) {
        char digits[NUMBER_TEXT_SIZE];
        string = stable_string(vm, digits, number_format(value, digits));
    } else if (value.tag == TAG_STRING) {
        for (Attempts attempts = {0};
             !(string = neap_object_stable_copy(vm->mutator, api_slot(vm, index)->as.string));) {
            retry_or_fail(vm, &attempts, api_slot(vm, index)->as.string->length);
        }
    }
    if (string && string != value.as.string) {
        api_store(vm, index, value_string(string));
        api_poll(vm);
    }
    return bytes_of(string, length);
}

/* The string keeps its copy alive, so its slot needs no change. */
static __attribute__((noinline)) const char *stable_bytes(Vm *vm, String *string, int index,
                                                          size_t *length) {
    const String *const stable = neap_object_stable_copy(vm->mutator, string);
    return LIKELY(stable && !neap_poll_wanted(vm->mutator)) ? bytes_of(stable, length)
                                                            : settle(vm, index, length);
}

const char *lua_tolstring(lua_State *L, int index, size_t *length) {
    Vm *const vm = api_enter(L);
    const Value *const slot = api_slot(vm, index);
    if (UNLIKELY(slot->tag != TAG_STRING)) {
        return settle(vm, index, length);
    }
    return string_is_interned(slot->as.string) ? bytes_of(slot->as.string, length)
                                               : stable_bytes(vm, slot->as.string, index, length);
}

const void *lua_topointer(lua_State *L, int index) {
    Vm *const vm = api_enter(L);
    return (const void *)vm_identity(vm, api_value(vm, index));
}

lua_State *lua_tothread(lua_State *L, int index) {
    const Value value = value_at(L, index);
    return value.tag == TAG_COROUTINE ? &value.as.coroutine->handle : NULL;
}

void *lua_touserdata(lua_State *L, int index) {
    const Value value = value_at(L, index);
    return value.tag == TAG_USERDATA  ? value.as.userdata->data
           : value.tag == TAG_POINTER ? value.as.pointer
                                      : NULL;
}

lua_Unsigned lua_rawlen(lua_State *L, int index) {
    const Value value = value_at(L, index);
    return value.tag == TAG_TABLE      ? (lua_Unsigned)table_length(value.as.table)
           : value.tag == TAG_STRING   ? value.as.string->length
           : value.tag == TAG_USERDATA ? value.as.userdata->size
                                       : 0;
}

void lua_pushnil(lua_State *L) {
    vm_push(api_enter(L), value_nil());
}

void lua_pushboolean(lua_State *L, int truth) {
    vm_push(api_enter(L), value_boolean(truth));
}

void lua_pushinteger(lua_State *L, lua_Integer integer) {
    vm_push(api_enter(L), value_integer(integer));
}

void lua_pushnumber(lua_State *L, lua_Number number) {
    vm_push(api_enter(L), value_float(number));
}

void lua_pushlightuserdata(lua_State *L, void *pointer) {
    vm_push(api_enter(L), value_pointer(pointer));
}

int lua_pushthread(lua_State *L) {
    Vm *const vm = api_enter(L);
    vm_push(vm, value_coroutine(vm->coroutine));
    return vm->coroutine == vm->roots[ROOT_MAIN_COROUTINE].as.coroutine;
}

static const char *push_stable(Vm *vm, const String *string) {
    vm_push(vm, value_string(string));
    api_poll(vm);
    return string->bytes;
}

const char *lua_pushlstring(lua_State *L, const char *bytes, size_t length) {
    Vm *const vm = api_enter(L);
    return push_stable(vm, stable_string(vm, bytes, length));
}

static __attribute__((noinline)) const char *push_new_text(Vm *vm, const char *text) {
    String *const string = stable_string(vm, text, strlen(text));
    if (string->length <= LONGEST_CACHED_TEXT) {
        HEAP_STORE_POINTER(vm, *api_cached(vm->texts, text), string);
    }
    return push_stable(vm, string);
}

const char *lua_pushstring(lua_State *L, const char *text) {
    if (!text) {
        lua_pushnil(L);
        return NULL;
    }
    Vm *const vm = api_enter(L);
    const String *const known = *api_cached(vm->texts, text);
    if (!known || strcmp(known->bytes, text) != 0) {
        return push_new_text(vm, text);
    }
    vm_push(vm, value_string(known));
    return known->bytes;
}

static void add_conversion(Buffer out, char letter, va_list *arguments) {
    const char *text = NULL;
    switch (letter) {
    case 's':
        text = va_arg(*arguments, const char *);
        text = text ? text : "(null)";
        buffer_add(out, text, strlen(text));
        break;
    case 'c':
        buffer_add_byte(out, (char)va_arg(*arguments, int));
        break;
    case 'd': /* NOLINT(bugprone-branch-clone): the next case takes another type */
        buffer_add_value(out, value_integer(va_arg(*arguments, int)));
        break;
    case 'I':
        buffer_add_value(out, value_integer(va_arg(*arguments, lua_Integer)));
        break;
    case 'f':
        buffer_add_value(out, value_float(va_arg(*arguments, lua_Number)));
        break;
    case 'p':
        buffer_add_format(out, IDENTITY_FORMAT, (uintptr_t)va_arg(*arguments, void *));
        break;
    case 'U':
        buffer_commit(out, utf8_encode((uint32_t)va_arg(*arguments, long),
                                       buffer_reserve(out, UTF8_MAX_LENGTH)));
        break;
    case '%':
        buffer_add_byte(out, '%');
        break;
    default:
        error_runtime(out.vm, "invalid conversion '%%%c' to 'lua_pushfstring'", letter);
    }
}

const char *lua_pushvfstring(lua_State *L, const char *format, va_list arguments) {
    Vm *const vm = api_enter(L);
    const Buffer out = buffer_open(vm);
    va_list rest;
    va_copy(rest, arguments);
    for (const char *mark; (mark = strchr(format, '%')); format = mark + 2) {
        buffer_add(out, format, (size_t)(mark - format));
        add_conversion(out, mark[1], &rest);
    }
    va_end(rest);
    buffer_add(out, format, strlen(format));
    const String *const string = stable_string(vm, buffer_bytes(out), buffer_length(out));
    buffer_discard(out);
    return push_stable(vm, string);
}

const char *lua_pushfstring(lua_State *L, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *const text = lua_pushvfstring(L, format, arguments);
    va_end(arguments);
    return text;
}

size_t lua_stringtonumber(lua_State *L, const char *text) {
    const size_t length = strlen(text);
    const Value number = number_parse(text, length);
    if (value_is_nil(number)) {
        return 0;
    }
    vm_push(api_enter(L), number);
    return length + 1;
}

static void push_userdata(Vm *vm, void *context) {
    const size_t *const sizes = context;
    vm_push(vm, value_userdata(userdata_new(vm, sizes[0], (uint16_t)sizes[1])));
}

void *lua_newuserdatauv(lua_State *L, size_t size, int user_values) {
    Vm *const vm = api_enter(L);
    retry_until_done(vm, push_userdata, (size_t[]){size, (size_t)user_values});
    api_poll(vm);
    return vm->top[-1].as.userdata->data;
}

static void push_thread(Vm *vm, void *context) {
    (void)context;
    vm_push(vm, value_coroutine(coroutine_new(vm, value_nil())));
}

lua_State *lua_newthread(lua_State *L) {
    Vm *const vm = api_enter(L);
    retry_until_done(vm, push_thread, NULL);
    api_poll(vm);
    return &vm->top[-1].as.coroutine->handle;
}

typedef struct Operation {
    Event event;
    int count; /* of its operands, which are at the top */
    Outcome outcome;
} Operation;

static void decide(Vm *vm, void *context) {
    Operation *const operation = context;
    const Value values[] = {vm->top[-operation->count], vm->top[-1]};
    outcome_of_binary(vm, &operation->outcome, operation->event, values,
                      (const int[]){NO_OPERAND, NO_OPERAND});
}

static void operate(Vm *vm, Event event, int count) {
    Operation operation = {.event = event, .count = count};
    retry_until_done(vm, decide, &operation);
    vm->top -= count;
    const Value result = outcome_complete(vm, &operation.outcome);
    vm_push(vm, result);
}

_Static_assert(EVENT_ADD == LUA_OPADD && EVENT_BNOT == LUA_OPBNOT, "the orders are the same");

void lua_arith(lua_State *L, int operation) {
    operate(api_enter(L), (Event)operation, operation >= LUA_OPUNM ? 1 : 2);
}

/* Joins as many of the top `*count` values as are text, so that a long run takes linear time. */
static void join_texts(Vm *vm, void *context) {
    int *const count = context;
    int run = 0;
    while (run < *count &&
           (vm->top[-run - 1].tag == TAG_STRING || value_is_number(vm->top[-run - 1]))) {
        run++;
    }
    if (run > 2) {
        const Buffer out = buffer_open(vm);
        for (int i = run; i > 0; i--) {
            buffer_add_value(out, vm->top[-i]);
        }
        vm->top[-run] = value_string(buffer_finish(out));
        vm->top -= run - 1;
        *count -= run - 1;
    }
}

void lua_concat(lua_State *L, int count) {
    Vm *const vm = api_enter(L);
    if (count == 0) {
        vm_push(vm, value_string(vm->empty_string));
    }
    for (; count > 1; count--) {
        if (count > 2) {
            retry_until_done(vm, join_texts, &count);
        }
        if (count > 1) {
            operate(vm, EVENT_CONCAT, 2);
        }
    }
    api_poll(vm);
}

int lua_compare(lua_State *L, int left, int right, int operation) {
    Vm *const vm = api_enter(L);
    const Value *const first = api_slot(vm, left);
    const Value *const second = api_slot(vm, right);
    if (first == &api_none || second == &api_none) {
        return false;
    }
    return (operation == LUA_OPEQ   ? vm_equal
            : operation == LUA_OPLT ? vm_less
                                    : vm_less_equal)(vm, *first, *second);
}

int lua_rawequal(lua_State *L, int left, int right) {
    Vm *const vm = api_enter(L);
    const Value *const first = api_slot(vm, left);
    const Value *const second = api_slot(vm, right);
    return first != &api_none && second != &api_none && value_raw_equal(*first, *second);
}

void lua_len(lua_State *L, int index) {
    Vm *const vm = api_enter(L);
    const Value length = vm_length(vm, api_value(vm, index));
    vm_push(vm, length);
}
