/* math.random and math.randomseed, on Blackman and Vigna's xoshiro256**. A seed gives the same
 * numbers as in the reference implementation, so that seeded programs print the same. */
#include "vm/lib/arguments.h"

#include <time.h>

enum {
    DISCARDED_AFTER_SEEDING = 16
};

static uint64_t rotate_left(uint64_t bits, int places) {
    return bits << places | bits >> (64 - places);
}

VM_INLINE uint64_t draw(Vm *vm) {
    uint64_t *const state = library_of(vm)->random;
    const uint64_t result = rotate_left(state[1] * 5, 7) * 9;
    const uint64_t shifted = state[1] << 17;
    state[2] ^= state[0];
    state[3] ^= state[1];
    state[1] ^= state[2];
    state[0] ^= state[3];
    state[2] ^= shifted;
    state[3] = rotate_left(state[3], 45);
    return result;
}

static void seed(Vm *vm, uint64_t first, uint64_t second) {
    const uint64_t state[] = {first, 0xff, second, 0};
    memcpy(library_of(vm)->random, state, sizeof state);
    for (int i = 0; i < DISCARDED_AFTER_SEEDING; i++) {
        draw(vm);
    }
}

/* Different in each run, and no secret. */
static uint64_t arbitrary_seed(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec << 30 ^ (uint64_t)now.tv_nsec;
}

static int math_random(Vm *vm, Value *args, int count) {
    uint64_t bits = draw(vm);
    if (count == 0) {
        return vm_return(args, value_float((double)(int64_t)(bits >> 11) * 0x1p-53));
    }
    if (count > 2) {
        vm_error(vm, "wrong number of arguments");
    }
    const int64_t low = count == 2 ? arg_integer(vm, args, count, 0) : 1;
    const int64_t high = arg_integer(vm, args, count, count - 1);
    if (count == 1 && high == 0) {
        return vm_return(args, value_integer((int64_t)bits));
    }
    arg_check(vm, low <= high, 0, "interval is empty");
    const uint64_t span = (uint64_t)high - (uint64_t)low;
    const uint64_t mask = span == 0 ? 0 : UINT64_MAX >> __builtin_clzll(span);
    while ((bits & mask) > span) {
        bits = draw(vm);
    }
    return vm_return(args, value_integer((int64_t)((uint64_t)low + (bits & mask))));
}

static int math_randomseed(Vm *vm, Value *args, int count) {
    int64_t first = (int64_t)arbitrary_seed();
    int64_t second = (int64_t)(uintptr_t)vm;
    if (count > 0) {
        const Value given = arg_number(vm, args, count, 0);
        if (!number_to_integer(given, &first) &&
            !float_to_integer(floor(given.as.number), &first)) {
            first = given.as.integer;
        }
        second = opt_integer(vm, args, count, 1, 0);
    }
    seed(vm, (uint64_t)first, (uint64_t)second);
    return return_pair(args, value_integer(first), value_integer(second));
}

void random_open(Vm *vm, Table *module) {
    static const NativeSpec functions[] = {
        {.name = "random", .function = math_random},
        {.name = "randomseed", .function = math_randomseed},
        {0},
    };
    module_add(vm, module, functions);
    seed(vm, arbitrary_seed(), (uintptr_t)vm);
}
