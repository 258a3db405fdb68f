/* Recording the common library functions, for the arguments that they commonly get. Any other call
 * of a native is left to record_natives.c. */
#include "vm/jit/record.h"

typedef struct Call {
    Recorder *recorder;
    Operand *values;
    uint32_t count;
    int variant;
    NativeFunction *function;
} Call;

static void require(const Call *call, bool condition) {
    if (!condition) {
        record_stop(call->recorder, ABORT_NATIVE);
    }
}

static Operand any(const Call *call, uint32_t index) {
    require(call, index < call->count);
    return call->values[index] = typed(call->recorder, call->values[index]);
}

static Operand tagged(const Call *call, uint32_t index, Tag tag) {
    require(call, any(call, index).seen.tag == tag);
    return call->values[index];
}

static Operand number(const Call *call, uint32_t index) {
    require(call, value_is_number(any(call, index).seen));
    return call->values[index];
}

static Operand whole(const Call *call, uint32_t index) {
    return to_integer(call->recorder, number(call, index));
}

static Operand whole_or(const Call *call, uint32_t index, int64_t otherwise) {
    return index < call->count ? whole(call, index)
                               : constant_operand(call->recorder, value_integer(otherwise));
}

static uint32_t give(const Call *call, Operand result) {
    call->values[0] = result;
    return 1;
}

static uint32_t give_bits(const Call *call, Tag tag, Ref bits) {
    return give(call, operand_of_tag(call->recorder, bits, value_make(tag, 0)));
}

static uint32_t give_constant(const Call *call, Value value) {
    return give(call, constant_operand(call->recorder, value));
}

static bool lacks(const Call *call, Operand object, Event event) {
    return value_is_nil(metamethod(call->recorder, object, event).seen);
}

/* Calls the native itself. Its arguments are such that it can fail only to allocate. */
static uint32_t call_as_leaf(const Call *call, bool allocates) {
    Recorder *recorder = call->recorder;
    for (uint32_t i = 0; i < call->count; i++) {
        store_value(recorder, staged(recorder, i), call->values[i]);
    }
    CALL(recorder, NATIVE, integer(recorder, (int64_t)(uintptr_t)call->function),
         integer(recorder, call->count), integer(recorder, allocates));
    return give(call, load_untyped(recorder, staged(recorder, 0), value_nil()));
}

static uint32_t base_assert(const Call *call) {
    require(call, call->count > 0 && guard_truth(call->recorder, call->values[0]));
    return call->count;
}

static uint32_t base_type(const Call *call) {
    return give_constant(call,
                         value_string(call->recorder->type_names[value_type(any(call, 0).seen)]));
}

static uint32_t base_select(const Call *call) {
    Recorder *recorder = call->recorder;
    Operand selector = any(call, 0);
    if (selector.seen.tag == TAG_STRING) {
        require(call, ir_is_constant(recorder->ir, selector.bits) &&
                          selector.seen.as.string->bytes[0] == '#');
        return give_constant(call, value_integer(call->count - 1));
    }
    int64_t first = tagged(call, 0, TAG_INTEGER).seen.as.integer;
    require(call, first >= 1 && first <= call->count);
    guard(recorder, IF_EQUAL, selector.bits, integer(recorder, first));
    memmove(call->values, call->values + first, (size_t)(call->count - first) * sizeof(Operand));
    return call->count - (uint32_t)first;
}

static uint32_t base_getmetatable(const Call *call) {
    Operand stand_in = metamethod(call->recorder, any(call, 0), EVENT_METATABLE);
    return give(call, value_is_nil(stand_in.seen) ? metatable_of(call->recorder, any(call, 0))
                                                  : stand_in);
}

/* A table with no metatable is not weak, so only the new one can bring anything to act on. */
static uint32_t base_setmetatable(const Call *call) {
    Recorder *recorder = call->recorder;
    Operand table = tagged(call, 0, TAG_TABLE);
    Operand metatable = tagged(call, 1, TAG_TABLE);
    require(call, !table.seen.as.table->metatable);
    metatable_of(recorder, table);
    for (Event event = EVENT_GC; event <= EVENT_MODE; event++) {
        Operand name = constant_operand(recorder, value_string(recorder->vm->events[event]));
        require(call, guard_nil(recorder, raw_get(recorder, metatable, name)));
    }
    Access flags = MEMBER(metatable.bits, Table, flags, AREA_METATABLE);
    Ref bit = integer(recorder, TABLE_METATABLE);
    if (!guard_as(recorder, metatable.seen.as.table->flags & TABLE_METATABLE, IF_NOT_BELOW,
                  load(recorder, flags), bit)) {
        store(recorder, flags, binary(recorder, IR_OR, load(recorder, flags), bit));
    }
    store_pointer(recorder, MEMBER(table.bits, Table, metatable, AREA_METATABLE), metatable.bits);
    return 1;
}

/* The variant is the Root of the iterator. */
static uint32_t base_pairs(const Call *call) {
    Recorder *recorder = call->recorder;
    Operand subject = any(call, 0);
    require(call, call->variant != ROOT_NEXT || lacks(call, subject, EVENT_PAIRS));
    const Value *root = &recorder->vm->roots[call->variant];
    Access access = {.base = address(recorder, root), .place = place_of(AREA_METATABLE, 1)};
    call->values[0] = operand_of_tag(recorder, load(recorder, access), *root);
    call->values[1] = subject;
    call->values[2] =
        constant_operand(recorder, call->variant == ROOT_NEXT ? value_nil() : value_integer(0));
    return 3;
}

static uint32_t base_rawget(const Call *call) {
    return give(call, raw_get(call->recorder, tagged(call, 0, TAG_TABLE), any(call, 1)));
}

static uint32_t base_rawset(const Call *call) {
    raw_set(call->recorder, tagged(call, 0, TAG_TABLE), any(call, 1), any(call, 2), NAME_COMPUTED);
    return 1;
}

static uint32_t base_rawequal(const Call *call) {
    return give_constant(
        call, value_boolean(guard_raw_equal(call->recorder, any(call, 0), any(call, 1))));
}

static uint32_t base_rawlen(const Call *call) {
    return give(call, raw_length(call->recorder, tagged(call, 0, TAG_TABLE)));
}

static uint32_t base_tostring(const Call *call) {
    Operand value = any(call, 0);
    require(call, lacks(call, value, EVENT_TOSTRING));
    if (value.seen.tag == TAG_STRING) {
        return 1;
    }
    store_value(call->recorder, staged(call->recorder, 0), number(call, 0));
    return give_bits(call, TAG_STRING, CALL(call->recorder, JOIN, integer(call->recorder, 1)));
}

static uint32_t base_tonumber(const Call *call) {
    require(call, call->count == 1);
    return value_is_number(any(call, 0).seen) ? 1 : call_as_leaf(call, false);
}

static uint32_t math_type(const Call *call) {
    Value seen = any(call, 0).seen;
    String *name = call->recorder->type_names[TYPE_COUNT + (seen.tag == TAG_FLOAT)];
    return give_constant(call, value_is_number(seen) ? value_string(name) : value_nil());
}

static uint32_t math_abs(const Call *call) {
    Recorder *recorder = call->recorder;
    Operand value = number(call, 0);
    if (value.seen.tag == TAG_FLOAT) {
        Ref mask = ir_constant(recorder->ir, IR_FLOAT, INT64_MAX);
        return give_bits(call, TAG_FLOAT, binary(recorder, IR_AND, value.bits, mask));
    }
    Ref negated = binary(recorder, IR_SUB, integer(recorder, 0), value.bits);
    return give_bits(call, TAG_INTEGER, binary(recorder, IR_MAX, value.bits, negated));
}

/* The variant is the IrOp, in this and the next two. */
static uint32_t math_round(const Call *call) {
    Recorder *recorder = call->recorder;
    Operand value = number(call, 0);
    if (value.seen.tag == TAG_INTEGER) {
        return 1;
    }
    require(call, fabs(value.seen.as.number) < 0x1p62);
    Ref rounded = ir_unary(recorder->ir, (IrOp)call->variant, IR_FLOAT, value.bits);
    Ref bits = ir_unary(recorder->ir, IR_CONVERT, IR_INT, rounded);
    guard(recorder, IF_NOT_EQUAL, bits, integer(recorder, INT64_MIN));
    return give_bits(call, TAG_INTEGER, bits);
}

static uint32_t math_extreme(const Call *call) {
    Operand best = number(call, 0);
    for (uint32_t i = 1; i < call->count; i++) {
        Operand other = number(call, i);
        require(call, other.seen.tag == best.seen.tag);
        best.bits = binary(call->recorder, (IrOp)call->variant, other.bits, best.bits);
    }
    return give(call, best);
}

static uint32_t math_sqrt(const Call *call) {
    Ref operand = to_float(call->recorder, number(call, 0));
    return give_bits(call, TAG_FLOAT, ir_unary(call->recorder->ir, IR_SQRT, IR_FLOAT, operand));
}

/* The variant is the Helper. */
static uint32_t math_pure(const Call *call) {
    require(call, call->count == 1);
    Ref operands[MAX_OPERANDS] = {to_float(call->recorder, number(call, 0))};
    return give_bits(call, TAG_FLOAT, call_with(call->recorder, (Helper)call->variant, operands));
}

/* The variant is how many arguments it needs. */
static uint32_t math_leaf(const Call *call) {
    for (uint32_t i = 0; i < call->count || i < (uint32_t)call->variant; i++) {
        number(call, i);
    }
    return call_as_leaf(call, false);
}

static uint32_t math_fmod(const Call *call) {
    Operand divisor = number(call, 1);
    if (divisor.seen.tag == TAG_INTEGER) {
        require(call, divisor.seen.as.integer != 0);
        guard(call->recorder, IF_NOT_EQUAL, divisor.bits, integer(call->recorder, 0));
    }
    return math_leaf(call);
}

static uint32_t math_random(const Call *call) {
    require(call, call->count <= 2);
    if (call->count > 0) {
        Operand low =
            call->count == 2 ? whole(call, 0) : constant_operand(call->recorder, value_integer(1));
        Operand high = whole(call, call->count - 1);
        require(call, low.seen.as.integer <= high.seen.as.integer);
        guard(call->recorder, IF_AT_MOST, low.bits, high.bits);
    }
    call_as_leaf(call, false);
    IrType type = call->count == 0 ? IR_FLOAT : IR_INT;
    return give_bits(call, type == IR_FLOAT ? TAG_FLOAT : TAG_INTEGER,
                     load_as(call->recorder, type, staged(call->recorder, 0)));
}

static uint32_t string_len(const Call *call) {
    return give_bits(call, TAG_INTEGER,
                     text_length(call->recorder, tagged(call, 0, TAG_STRING).bits));
}

/* Guards that a position is, or is not, that of a byte, and gives its offset or none. */
static Ref offset_within(const Call *call, Operand text, Operand position) {
    Recorder *recorder = call->recorder;
    Ref offset = plus(recorder, position.bits, -1);
    if (position.seen.as.bits - 1 >= text.seen.as.string->length) {
        return 0;
    }
    guard_pin(recorder, IF_BELOW, offset, text_length(recorder, text.bits));
    return offset;
}

/* The variant is the least byte that it leaves to the native. */
static uint32_t string_byte(const Call *call) {
    Recorder *recorder = call->recorder;
    Operand text = tagged(call, 0, TAG_STRING);
    Operand first = whole_or(call, 1, 1);
    Operand last = call->count > 2 ? whole(call, 2) : first;
    uint64_t span = last.seen.as.bits - first.seen.as.bits;
    require(call, span < NATIVE_ROOM / 2 && !recorder->polymorphic);
    guard(recorder, IF_EQUAL, plus(recorder, first.bits, (int64_t)span), last.bits);
    Ref offset = offset_within(call, text, first);
    require(call, offset != 0 && offset_within(call, text, last) != 0);
    const char *seen = text.seen.as.string->bytes + first.seen.as.integer - 1;
    for (uint32_t i = 0; i <= span; i++) {
        require(call, (uint8_t)seen[i] < call->variant);
        Ref byte = text_byte(recorder, text.bits, plus(recorder, offset, i));
        guard(recorder, IF_BELOW, byte, integer(recorder, call->variant));
        call->values[i] = operand_of_tag(recorder, byte, value_integer(0));
    }
    return (uint32_t)span + 1;
}

static uint32_t give_character(const Call *call, Ref byte) {
    Recorder *recorder = call->recorder;
    Access access = {address(recorder, recorder->vm->characters), byte, 0, WIDTH_WORD,
                     place_of(AREA_FIXED, 0)};
    return give_bits(call, TAG_STRING, load(recorder, access));
}

static uint32_t string_char(const Call *call) {
    Operand code = whole(call, 0);
    require(call, call->count == 1 && code.seen.as.bits <= UINT8_MAX);
    guard(call->recorder, IF_BELOW, code.bits, integer(call->recorder, UINT8_MAX + 1));
    return give_character(call, code.bits);
}

/* Counts a negative position from the end. */
static Ref absolute(const Call *call, Operand position, Ref length) {
    Recorder *recorder = call->recorder;
    return guard_as(recorder, position.seen.as.integer < 0, IF_LESS, position.bits,
                    integer(recorder, 0))
               ? plus(recorder, binary(recorder, IR_ADD, length, position.bits), 1)
               : position.bits;
}

static uint32_t string_sub(const Call *call) {
    Recorder *recorder = call->recorder;
    Operand text = tagged(call, 0, TAG_STRING);
    Operand first = whole(call, 1);
    Operand last = whole_or(call, 2, -1);
    if (first.seen.as.integer == last.seen.as.integer && recorder->variant == 0 &&
        first.seen.as.bits - 1 < text.seen.as.string->length) {
        guard(recorder, IF_EQUAL, first.bits, last.bits);
        return give_character(call,
                              text_byte(recorder, text.bits, offset_within(call, text, first)));
    }
    Ref length = text_length(recorder, text.bits);
    Ref start = binary(recorder, IR_MAX, absolute(call, first, length), integer(recorder, 1));
    Ref end = binary(recorder, IR_MAX, absolute(call, last, length), integer(recorder, 0));
    return give_bits(call, TAG_STRING,
                     CALL(recorder, SUBSTRING, text.bits, plus(recorder, start, -1),
                          binary(recorder, IR_MIN, end, length)));
}

static uint32_t string_leaf(const Call *call) {
    tagged(call, 0, TAG_STRING);
    call_as_leaf(call, true);
    return give_bits(call, TAG_STRING, call->values[0].bits);
}

/* In ASCII, characters are bytes. The check is invariant, so a loop makes it once, on entry. */
static Operand ascii_text(const Call *call) {
    Recorder *recorder = call->recorder;
    Operand text = tagged(call, 0, TAG_STRING);
    require(call, pin_text(recorder->jit, text.seen.as.string));
    guard_pin(recorder, IF_NOT_EQUAL, CALL(recorder, PIN_TEXT, text.bits), integer(recorder, 0));
    note_pin(recorder, NEAP_PIN_TEXT_BYTES);
    return text;
}

static uint32_t utf8_len(const Call *call) {
    require(call, call->count == 1);
    return give_bits(call, TAG_INTEGER, text_length(call->recorder, ascii_text(call).bits));
}

/* Outside a loop's own trace, checking a long text would cost more than counting into it. */
static uint32_t utf8_offset(const Call *call) {
    Operand position = whole(call, 1);
    require(call, call->count == 2 && call->recorder->loop_end);
    require(call, offset_within(call, ascii_text(call), position) != 0);
    return give(call, position);
}

static Operand plain_list(const Call *call, Event event) {
    Operand table = tagged(call, 0, TAG_TABLE);
    require(call, lacks(call, table, EVENT_LEN) && lacks(call, table, event));
    return table;
}

static uint32_t table_insert(const Call *call) {
    require(call, call->count == 2);
    Operand table = plain_list(call, EVENT_NEWINDEX);
    Operand index = raw_length(call->recorder, table);
    index.bits = plus(call->recorder, index.bits, 1);
    index.seen.as.bits++;
    raw_set(call->recorder, table, index, call->values[1], NAME_COMPUTED);
    return 0;
}

static uint32_t table_remove(const Call *call) {
    Recorder *recorder = call->recorder;
    require(call, call->count == 1);
    Operand table = plain_list(call, EVENT_INDEX);
    require(call, lacks(call, table, EVENT_NEWINDEX));
    Operand index = raw_length(recorder, table);
    Operand last = raw_get(recorder, table, index);
    raw_set(recorder, table, index, constant_operand(recorder, value_nil()), NAME_COMPUTED);
    return give(call, last);
}

static uint32_t table_unpack(const Call *call) {
    Recorder *recorder = call->recorder;
    require(call, call->count == 1 && !recorder->polymorphic);
    Operand table = plain_list(call, EVENT_INDEX);
    Operand length = raw_length(recorder, table);
    require(call, length.seen.as.integer < NATIVE_ROOM / 2);
    guard(recorder, IF_EQUAL, length.bits, integer(recorder, length.seen.as.integer));
    for (int64_t i = 0; i < length.seen.as.integer; i++) {
        call->values[i] =
            raw_get(recorder, table, constant_operand(recorder, value_integer(i + 1)));
    }
    return (uint32_t)length.seen.as.integer;
}

static const struct {
    const char *module;
    const char *name;
    uint32_t (*record)(const Call *call);
    int variant;
} intrinsics[] = {
    {"_G", "assert", base_assert, 0},
    {"_G", "getmetatable", base_getmetatable, 0},
    {"_G", "ipairs", base_pairs, ROOT_IPAIRS_STEP},
    {"_G", "pairs", base_pairs, ROOT_NEXT},
    {"_G", "rawequal", base_rawequal, 0},
    {"_G", "rawget", base_rawget, 0},
    {"_G", "rawlen", base_rawlen, 0},
    {"_G", "rawset", base_rawset, 0},
    {"_G", "select", base_select, 0},
    {"_G", "setmetatable", base_setmetatable, 0},
    {"_G", "tonumber", base_tonumber, 0},
    {"_G", "tostring", base_tostring, 0},
    {"_G", "type", base_type, 0},
    {"math", "abs", math_abs, 0},
    {"math", "acos", math_leaf, 1},
    {"math", "asin", math_leaf, 1},
    {"math", "atan", math_leaf, 1},
    {"math", "ceil", math_round, IR_CEIL},
    {"math", "cos", math_pure, HELPER_COS},
    {"math", "exp", math_pure, HELPER_EXP},
    {"math", "floor", math_round, IR_FLOOR},
    {"math", "fmod", math_fmod, 2},
    {"math", "log", math_pure, HELPER_LOG},
    {"math", "max", math_extreme, IR_MAX},
    {"math", "min", math_extreme, IR_MIN},
    {"math", "pow", math_leaf, 2},
    {"math", "random", math_random, 0},
    {"math", "sin", math_pure, HELPER_SIN},
    {"math", "sqrt", math_sqrt, 0},
    {"math", "tan", math_leaf, 1},
    {"math", "tointeger", math_leaf, 1},
    {"math", "type", math_type, 0},
    {"string", "byte", string_byte, UINT8_MAX + 1},
    {"string", "char", string_char, 0},
    {"string", "len", string_len, 0},
    {"string", "lower", string_leaf, 0},
    {"string", "reverse", string_leaf, 0},
    {"string", "sub", string_sub, 0},
    {"string", "upper", string_leaf, 0},
    {"table", "insert", table_insert, 0},
    {"table", "remove", table_remove, 0},
    {"table", "unpack", table_unpack, 0},
    {"utf8", "codepoint", string_byte, 0x80},
    {"utf8", "len", utf8_len, 0},
    {"utf8", "offset", utf8_offset, 0},
};

enum {
    INTRINSIC_COUNT = sizeof intrinsics / sizeof *intrinsics
};

_Static_assert((int)INTRINSIC_COUNT <= (int)MAX_INTRINSICS, "the recorder has room for them");

void intrinsics_find(Recorder *recorder, const char *module_name, const Table *module) {
    Vm *vm = recorder->vm;
    for (size_t i = 0; i < INTRINSIC_COUNT; i++) {
        if (strcmp(intrinsics[i].module, module_name) == 0) {
            recorder->intrinsics[i] =
                table_get_named(vm, module, intrinsics[i].name).as.native->function;
        }
    }
    for (int i = 0; i < TYPE_COUNT + 2; i++) {
        const char *name = i < TYPE_COUNT    ? type_name((Type)i)
                           : i == TYPE_COUNT ? "integer"
                                             : "float";
        HEAP_STORE_POINTER(vm, recorder->type_names[i], string_intern(vm, name, strlen(name)));
    }
}

uint32_t record_native(Recorder *recorder, Operand native, Operand *values, uint32_t count) {
    NativeFunction *function = native.seen.as.native->function;
    for (size_t i = 0; i < INTRINSIC_COUNT; i++) {
        if (recorder->intrinsics[i] == function) {
            guard_native(recorder, native);
            return intrinsics[i].record(
                &(Call){recorder, values, count, intrinsics[i].variant, function});
        }
    }
    record_stop(recorder, ABORT_NATIVE);
}
