/* collectgarbage, in terms of Neap's collector. The two modes differ in whether a full
 * collection is one pause or is marked in slices. */
#include "vm/api/api.h"
#include "vm/lib/arguments.h"

enum {
    DEFAULT_PAUSE = 200,
    DEFAULT_STEP_MULTIPLIER = 100,
    LEAST_GROWTH_PERCENT = 20,
    MOST_GROWTH_PERCENT = 900,
    PAUSE_TARGET_MICROSECONDS = 1000,
    STEP_NANOSECONDS_PER_KIB = 4000,
    /* The least that a step works for. In generational mode Lua's step is a whole collection of the
     * young objects, weak entries and finalizers included, so it is long enough for a small heap.
     */
    SHORT_STEP_KIB = 16,
    LONG_STEP_KIB = 2048,
    IDLE_STEPS = 250, /* of the least size, that do nothing after one has ended a collection */
};

typedef enum Request {
    REQUEST_COLLECT,
    REQUEST_COUNT,
    REQUEST_STEP,
    REQUEST_STOP,
    REQUEST_RESTART,
    REQUEST_IS_RUNNING,
    REQUEST_INCREMENTAL,
    REQUEST_GENERATIONAL,
    REQUEST_SET_PAUSE,
    REQUEST_SET_STEP_MULTIPLIER,
    REQUEST_STATS,
} Request;

/* A step as large as the live data is a whole collection, which leaves no floating garbage. */
static bool step(Vm *vm, int64_t kib) {
    const int64_t least = library_of(vm)->collector.long_steps ? LONG_STEP_KIB : SHORT_STEP_KIB;
    kib = kib > INT32_MAX ? INT32_MAX : kib;
    const uint64_t work = (uint64_t)(kib > least ? kib : least);
    if (work << 10 < neap_heap_stats(vm->mutator).bytes_live) {
        return vm_collect_step(vm, work * STEP_NANOSECONDS_PER_KIB);
    }
    vm_collect(vm, NEAP_COLLECT_FULL);
    return true;
}

/* One step may collect the whole of a small heap, and a program that takes many does not mean each
 * to. */
static bool step_or_idle(Vm *vm, int64_t kib) {
    Library *const library = library_of(vm);
    if (kib <= 0 && !library->collector.long_steps && library->collector.idle_steps > 0) {
        library->collector.idle_steps--;
        return false;
    }
    const bool has_ended = step(vm, kib);
    library->collector.idle_steps = has_ended ? IDLE_STEPS : 0;
    return has_ended;
}

static int64_t set_pause(Vm *vm, int64_t pause) {
    const int64_t previous = library_of(vm)->collector.pause;
    library_of(vm)->collector.pause = pause;
    const int64_t growth = pause < 100 + LEAST_GROWTH_PERCENT ? LEAST_GROWTH_PERCENT : pause - 100;
    neap_heap_set_growth(vm->mutator,
                         growth > MOST_GROWTH_PERCENT ? MOST_GROWTH_PERCENT : (uint32_t)growth);
    return previous;
}

/* A pause target from NEAP_OPTIONS comes back with the generational mode. */
static Value set_mode(Vm *vm, bool generational) {
    Library *const library = library_of(vm);
    const bool was_incremental = library->collector.incremental;
    if (was_incremental == generational) {
        library->collector.other_pause_target =
            neap_heap_set_pause(vm->mutator, library->collector.other_pause_target);
    }
    library->collector.incremental = !generational;
    library->collector.long_steps = generational;
    return value_text(vm, was_incremental ? "incremental" : "generational");
}

static Table *statistics(Vm *vm) {
    const neap_stats stats = neap_heap_stats(vm->mutator);
    Table *const table = table_new(vm);
#define REPORT(name) table_set_named(vm, table, #name, value_integer((int64_t)stats.name))
    REPORT(bytes_allocated);
    REPORT(bytes_reset);
    REPORT(bytes_evacuated);
    REPORT(bytes_collected);
    REPORT(minor_collections);
    REPORT(full_collections);
    REPORT(bytes_copied);
    REPORT(bytes_promoted);
    REPORT(slots_scanned);
    REPORT(frames_scanned);
    REPORT(log_entries_read);
    REPORT(log_entries);
    REPORT(objects_marked);
    REPORT(footprint);
#undef REPORT
    return table;
}

static bool takes_amount(Request request) {
    return request == REQUEST_STEP || request >= REQUEST_INCREMENTAL;
}

/* May collect. */
static Value perform(Vm *vm, Request request, int64_t amount) {
    Library *const library = library_of(vm);
    switch (request) {
    case REQUEST_COLLECT:
        vm_collect(vm, NEAP_COLLECT_FULL);
        break;
    case REQUEST_COUNT: {
        const neap_stats stats = neap_heap_stats(vm->mutator);
        return value_float((double)(stats.bytes_in_use + stats.bytes_external) / 1024);
    }
    case REQUEST_STEP:
        return value_boolean(step_or_idle(vm, amount));
    case REQUEST_STOP:
    case REQUEST_RESTART:
        library->collector.stopped = request == REQUEST_STOP;
        neap_heap_pause(vm->mutator, library->collector.stopped);
        break;
    case REQUEST_IS_RUNNING:
        return value_boolean(!library->collector.stopped);
    case REQUEST_INCREMENTAL:
        if (amount != 0) {
            set_pause(vm, amount);
        }
        return set_mode(vm, false);
    case REQUEST_GENERATIONAL:
        return set_mode(vm, true);
    case REQUEST_SET_PAUSE:
        return value_integer(set_pause(vm, amount));
    case REQUEST_SET_STEP_MULTIPLIER: {
        const int64_t previous = library->collector.step_multiplier;
        library->collector.step_multiplier = amount;
        return value_integer(previous);
    }
    case REQUEST_STATS:
        return value_table(statistics(vm));
    }
    return value_integer(0);
}

static int base_collectgarbage(Vm *vm, Value *args, int count) {
    static const char *const requests[] = {
        "collect",     "count",        "step",     "stop",       "restart", "isrunning",
        "incremental", "generational", "setpause", "setstepmul", "stats",   NULL,
    };
    const Request request = (Request)arg_choice(vm, args, count, 0, "collect", requests);
    const int64_t amount = takes_amount(request) ? opt_integer(vm, args, count, 1, 0) : 0;
    const Value result = vm->finalizing ? value_nil() : perform(vm, request, amount);
    return vm_return(vm_arguments(vm), result);
}

void collector_open(Vm *vm, Table *globals) {
    static const NativeSpec functions[] = {
        {.name = "collectgarbage", .function = base_collectgarbage},
        {0},
    };
    module_add(vm, globals, functions);
}

void collector_start(Library *library) {
    library->collector.other_pause_target = PAUSE_TARGET_MICROSECONDS;
    library->collector.pause = DEFAULT_PAUSE;
    library->collector.step_multiplier = DEFAULT_STEP_MULTIPLIER;
}

int lua_gc(lua_State *L, int request, ...) {
    static const int8_t requests[] = {REQUEST_STOP,
                                      REQUEST_RESTART,
                                      REQUEST_COLLECT,
                                      REQUEST_COUNT,
                                      REQUEST_COUNT,
                                      REQUEST_STEP,
                                      REQUEST_SET_PAUSE,
                                      REQUEST_SET_STEP_MULTIPLIER,
                                      -1,
                                      REQUEST_IS_RUNNING,
                                      REQUEST_GENERATIONAL,
                                      REQUEST_INCREMENTAL};
    Vm *const vm = api_enter(L);
    if (vm->finalizing || request < 0 || request > LUA_GCINC || requests[request] < 0) {
        return -1;
    }
    va_list arguments;
    va_start(arguments, request);
    const int amount = takes_amount((Request)requests[request]) ? va_arg(arguments, int) : 0;
    va_end(arguments);
    const int mode = library_of(vm)->collector.incremental ? LUA_GCINC : LUA_GCGEN;
    const Value result = perform(vm, (Request)requests[request], amount);
    switch (result.tag) {
    case TAG_FLOAT:
        return request == LUA_GCCOUNT ? (int)result.as.number
                                      : (int)((uint64_t)(result.as.number * 1024) % 1024);
    case TAG_INTEGER:
        return (int)result.as.integer;
    case TAG_STRING:
        return mode;
    default:
        return value_is_truthy(result);
    }
}
