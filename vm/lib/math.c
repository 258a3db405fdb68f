/* The math library, apart from its random numbers. */
#include "vm/lib/arguments.h"

/* X(name, its value for x). The last four, like pow, frexp and ldexp, are Lua 5.2's, which the
 * usual builds of Lua 5.4 keep. */
#define FLOAT_FUNCTIONS(X)                                                                         \
    X(acos, acos(x))                                                                               \
    X(asin, asin(x))                                                                               \
    X(cos, cos(x))                                                                                 \
    X(deg, (180 / M_PI) * x)                                                                       \
    X(exp, exp(x))                                                                                 \
    X(rad, (M_PI / 180) * x)                                                                       \
    X(sin, sin(x))                                                                                 \
    X(sqrt, sqrt(x))                                                                               \
    X(tan, tan(x))                                                                                 \
    X(cosh, cosh(x))                                                                               \
    X(log10, log10(x))                                                                             \
    X(sinh, sinh(x))                                                                               \
    X(tanh, tanh(x))

#define X(name, result)                                                                            \
    static int math_##name(Vm *vm, Value *args, int count) {                                       \
        const double x = arg_float(vm, args, count, 0);                                            \
        return vm_return(args, value_float(result));                                               \
    }
FLOAT_FUNCTIONS(X)
#undef X

static int math_abs(Vm *vm, Value *args, int count) {
    if (arg_is(args, count, 0, TAG_INTEGER)) {
        args[0].as.bits = args[0].as.integer < 0 ? 0 - args[0].as.bits : args[0].as.bits;
        return 1;
    }
    return vm_return(args, value_float(fabs(arg_float(vm, args, count, 0))));
}

typedef enum Rounding {
    ROUND_DOWN = -1,
    ROUND_TOWARDS_ZERO,
    ROUND_UP,
} Rounding;

/* An integer if it fits. A float that does not is whole already, or is not a number. */
VM_INLINE Value round_float(double number, Rounding rounding) {
    if (UNLIKELY(!(number >= -0x1p63 && number < 0x1p63))) {
        return value_float(number);
    }
    const int64_t truncated = (int64_t)number;
    return value_integer(truncated - (rounding == ROUND_DOWN && (double)truncated > number) +
                         (rounding == ROUND_UP && (double)truncated < number));
}

static int math_floor(Vm *vm, Value *args, int count) {
    return arg_is(args, count, 0, TAG_INTEGER)
               ? 1
               : vm_return(args, round_float(arg_float(vm, args, count, 0), ROUND_DOWN));
}

static int math_ceil(Vm *vm, Value *args, int count) {
    return arg_is(args, count, 0, TAG_INTEGER)
               ? 1
               : vm_return(args, round_float(arg_float(vm, args, count, 0), ROUND_UP));
}

static int math_modf(Vm *vm, Value *args, int count) {
    if (arg_is(args, count, 0, TAG_INTEGER)) {
        return return_pair(args, args[0], value_float(0));
    }
    const double number = arg_float(vm, args, count, 0);
    const Value whole = round_float(number, ROUND_TOWARDS_ZERO);
    const double truncated = number_to_float(whole);
    return return_pair(args, whole, value_float(number == truncated ? 0 : number - truncated));
}

static int math_fmod(Vm *vm, Value *args, int count) {
    if (arg_is(args, count, 0, TAG_INTEGER) && arg_is(args, count, 1, TAG_INTEGER)) {
        const int64_t divisor = args[1].as.integer;
        arg_check(vm, divisor != 0, 1, "zero");
        return vm_return(args, value_integer(divisor == -1 ? 0 : args[0].as.integer % divisor));
    }
    const double dividend = arg_float(vm, args, count, 0);
    return vm_return(args, value_float(fmod(dividend, arg_float(vm, args, count, 1))));
}

static int math_atan(Vm *vm, Value *args, int count) {
    const double y = arg_float(vm, args, count, 0);
    const double x = arg_is_absent(args, count, 1) ? 1 : arg_float(vm, args, count, 1);
    return vm_return(args, value_float(atan2(y, x)));
}

static int math_log(Vm *vm, Value *args, int count) {
    const double x = arg_float(vm, args, count, 0);
    if (arg_is_absent(args, count, 1)) {
        return vm_return(args, value_float(log(x)));
    }
    const double base = arg_float(vm, args, count, 1);
    if (base == 2) {
        return vm_return(args, value_float(log2(x)));
    }
    return vm_return(args, value_float(base == 10 ? log10(x) : log(x) / log(base)));
}

static int math_pow(Vm *vm, Value *args, int count) {
    const double base = arg_float(vm, args, count, 0);
    return vm_return(args, value_float(pow(base, arg_float(vm, args, count, 1))));
}

static int math_frexp(Vm *vm, Value *args, int count) {
    int exponent = 0;
    const double fraction = frexp(arg_float(vm, args, count, 0), &exponent);
    return return_pair(args, value_float(fraction), value_integer(exponent));
}

static int math_ldexp(Vm *vm, Value *args, int count) {
    const double fraction = arg_float(vm, args, count, 0);
    return vm_return(args, value_float(scalbln(fraction, arg_integer(vm, args, count, 1))));
}

/* The first of the greatest arguments, or of the least, by the operator `<`. */
static __attribute__((noinline)) int extreme_of_any(Vm *vm, Value *args, int count, bool greatest) {
    arg_value(vm, args, count, 0);
    int best = 0;
    for (int i = 1; i < count; i++) {
        if (vm_less(vm, args[greatest ? best : i], args[greatest ? i : best])) {
            best = i;
        }
        args = vm_arguments(vm);
    }
    return vm_return(args, args[best]);
}

VM_INLINE int extreme(Vm *vm, Value *args, int count, bool greatest) {
    if (UNLIKELY(count != 2 || args[0].tag != args[1].tag || !value_is_number(args[0]))) {
        return extreme_of_any(vm, args, count, greatest);
    }
    const Payload low = args[!greatest].as;
    const Payload high = args[greatest].as;
    const bool second =
        args[0].tag == TAG_INTEGER ? low.integer < high.integer : low.number < high.number;
    args[0].as = args[second].as;
    return 1;
}

static int math_max(Vm *vm, Value *args, int count) {
    return extreme(vm, args, count, true);
}

static int math_min(Vm *vm, Value *args, int count) {
    return extreme(vm, args, count, false);
}

static int math_tointeger(Vm *vm, Value *args, int count) {
    int64_t integer = 0;
    const bool whole = number_to_integer(value_to_number(arg_value(vm, args, count, 0)), &integer);
    return vm_return(args, whole ? value_integer(integer) : value_nil());
}

/* Its upvalues are "integer" and "float". */
static int math_type(Vm *vm, Value *args, int count) {
    const Value value = arg_value(vm, args, count, 0);
    const Value *const names = args[-1].as.native->upvalues;
    return vm_return(args, value_is_number(value) ? names[value.tag == TAG_FLOAT] : value_nil());
}

static int math_ult(Vm *vm, Value *args, int count) {
    const uint64_t left = (uint64_t)arg_integer(vm, args, count, 0);
    return vm_return(args, value_boolean(left < (uint64_t)arg_integer(vm, args, count, 1)));
}

void math_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "abs", .function = math_abs},
        {.name = "atan", .function = math_atan},
        {.name = "atan2", .function = math_atan},
        {.name = "ceil", .function = math_ceil},
        {.name = "floor", .function = math_floor},
        {.name = "fmod", .function = math_fmod},
        {.name = "frexp", .function = math_frexp},
        {.name = "ldexp", .function = math_ldexp},
        {.name = "log", .function = math_log},
        {.name = "max", .function = math_max},
        {.name = "min", .function = math_min},
        {.name = "modf", .function = math_modf},
        {.name = "pow", .function = math_pow},
        {.name = "tointeger", .function = math_tointeger},
        {.name = "ult", .function = math_ult},
#define X(each, result) {.name = #each, .function = math_##each},
        FLOAT_FUNCTIONS(X)
#undef X
            {0},
    };
    static const NativeSpec type_spec = {.name = "type", .function = math_type};
    module_add(vm, module, functions);
    Native *const type = native_new(vm, &type_spec, 2);
    heap_store(vm, &type->upvalues[0], value_name(vm, "integer"));
    heap_store(vm, &type->upvalues[1], value_name(vm, "float"));
    table_set_named(vm, module, "type", value_native(type));
    table_set_named(vm, module, "pi", value_float(M_PI));
    table_set_named(vm, module, "huge", value_float(HUGE_VAL));
    table_set_named(vm, module, "maxinteger", value_integer(INT64_MAX));
    table_set_named(vm, module, "mininteger", value_integer(INT64_MIN));
}
