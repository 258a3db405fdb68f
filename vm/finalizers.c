/* Where Lua meets the collector: __gc, __mode and explicit collections. */
#include "vm/control.h"
#include "vm/error.h"
#include "vm/hook.h"
#include "vm/operations.h"

#include <neap/finalizer.h>
#include <stdlib.h>

enum {
    /* With less than these to spare, finalizers wait. */
    FINALIZER_C_DEPTH = 10,
    FINALIZER_SLOTS = 1000,
};

static void warn(Vm *vm, Value error) {
    char *const text =
        strdup(error.tag == TAG_STRING ? error.as.string->bytes : "error object is not a string");
    /* The host's function may collect. */
    vm_warn(vm, "error in __gc (", true);
    vm_warn(vm, text ? text : "?", true);
    vm_warn(vm, ")", false);
    free(text);
}

static void finalize(neap_mutator *mutator, neap_object *object, void *context) {
    (void)mutator;
    Vm *vm = context;
    bool is_table = neap_object_layout_id(object) == vm->layouts[LAYOUT_TABLE]->id;
    Value value = is_table ? value_table(object) : value_userdata(object);
    neap_object_set_bits(object, 0);
    Value handler = vm_metamethod(vm, value, EVENT_GC);
    if (value_is_nil(handler)) {
        return;
    }
    vm_push(vm, handler);
    vm_push(vm, value);
    if (!vm_pcall(vm, 1, 0, value_nil())) {
        warn(vm, vm_pop(vm));
    }
}

/* An object's client bits say whether it has a finalizer attached. */
static void attach_finalizer(Vm *vm, neap_object *object) {
    if (neap_object_bits(object) != 0 || vm->closing) {
        return;
    }
    if (neap_finalizer_attach(vm->mutator, object, finalize, vm) != NEAP_OK) {
        error_allocation(vm, 0);
    }
    neap_object_set_bits(object, 1);
}

static uint32_t weakness_of(const Vm *vm, const Table *metatable) {
    Value mode = metatable_event(vm, metatable, EVENT_MODE);
    if (mode.tag != TAG_STRING) {
        return 0;
    }
    return (strchr(mode.as.string->bytes, 'k') ? TABLE_WEAK_KEYS : 0) |
           (strchr(mode.as.string->bytes, 'v') ? TABLE_WEAK_VALUES : 0);
}

void vm_set_metatable(Vm *vm, Value value, Table *metatable) {
    if (value.tag != TAG_TABLE && value.tag != TAG_USERDATA) {
        heap_store(vm, &vm->roots[ROOT_METATABLES + value_type(value)],
                   metatable ? value_table(metatable) : value_nil());
        return;
    }
    if (!value_is_nil(metatable_event(vm, metatable, EVENT_GC))) {
        attach_finalizer(vm, value.as.pointer);
    }
    if (value.tag == TAG_USERDATA) {
        HEAP_STORE_POINTER(vm, value.as.userdata->metatable, metatable);
        return;
    }
    table_set_weakness(vm, value.as.table, weakness_of(vm, metatable));
    HEAP_STORE_POINTER(vm, value.as.table->metatable, metatable);
    if (metatable) {
        metatable->flags |= TABLE_METATABLE;
    }
}

typedef struct StaleModes {
    const Vm *vm;
    Table **tables; /* null while they are being counted */
    size_t count;
} StaleModes;

static bool note_stale_mode(neap_object *object, void *context) {
    StaleModes *stale = context;
    Table *table = object;
    if (neap_object_layout_id(object) == stale->vm->layouts[LAYOUT_TABLE]->id &&
        (table->flags & TABLE_WEAK) != weakness_of(stale->vm, table->metatable)) {
        if (stale->tables) {
            stale->tables[stale->count] = table;
        }
        stale->count++;
    }
    return true;
}

/* A table learns its weakness when it gets its metatable. A __mode that is set later takes a walk
 * of the heap, just after a full collection has left only whole objects there. */
static void apply_changed_modes(Vm *vm) {
    vm->modes_changed = false;
    neap_collect(vm->mutator, NEAP_COLLECT_FULL);
    StaleModes stale = {.vm = vm};
    neap_heap_walk(vm->mutator, note_stale_mode, &stale);
    stale.tables = heap_allocate_zeroed(vm, LAYOUT_SCALARS64, stale.count + 1);
    stale.count = 0;
    neap_heap_walk(vm->mutator, note_stale_mode, &stale);
    for (size_t i = 0; i < stale.count; i++) {
        table_set_weakness(vm, stale.tables[i], weakness_of(vm, stale.tables[i]->metatable));
    }
}

static uint64_t full_collections(const Vm *vm) {
    return neap_heap_stats(vm->mutator).full_collections;
}

/* That waits for a collection that was due anyway, so it at most doubles their cost. */
static bool modes_are_due(Vm *vm) {
    if (!vm->modes_changed) {
        return false;
    }
    if (vm->modes_collections == 0) {
        vm->modes_collections = full_collections(vm) + 1;
    }
    return full_collections(vm) >= vm->modes_collections;
}

/* They would fail for want of depth. `end` is the number of slots in use. */
static bool must_wait(const Vm *vm, size_t end) {
    bool is_deep = vm->nesting >= MAX_NESTING || end + FINALIZER_SLOTS > MAX_STACK_SLOTS;
    return vm->finalizing || vm->c_depth + FINALIZER_C_DEPTH >= MAX_C_DEPTH ||
           (is_deep && !vm->closing);
}

Value *finalizers_run(Vm *vm, Value *values, int count) {
    neap_mutator *mutator = vm->mutator;
    bool has_modes = modes_are_due(vm);
    uint32_t word = stack_word(mutator, values);
    if (LIKELY(!has_modes && neap_finalizers_pending(mutator) == 0) ||
        must_wait(vm, word / VALUE_WORDS + (size_t)count)) {
        return values;
    }
    Room room = {.word = word, .words = (uint32_t)(count + NATIVE_ROOM) * VALUE_WORDS};
    if (!room_try(vm, room)) {
        return values;
    }
    frame_push_native(vm, (Value *)(mutator->stack + word), (uint32_t)count,
                      FRAME_HIDDEN | FRAME_OF_FINALIZERS);
    if (has_modes) {
        vm->modes_collections = 0;
        apply_changed_modes(vm);
    }
    vm->finalizing = true;
    const uint8_t suspended_at = hook_suspend(vm);
    neap_finalizers_run(mutator, neap_finalizers_pending(mutator));
    hook_resume(vm, suspended_at);
    vm->finalizing = false;
    neap_frame_return(mutator, value_slots((Value *)(mutator->stack + word), (size_t)count));
    return (Value *)(mutator->stack + word);
}

/* Returns the running native's number of live slots, which a collection keeps. */
static uint32_t prepare_to_collect(Vm *vm) {
    frame_materialise_or_collect(vm);
    frame_keep_until(vm, vm->top);
    return frame_live_slots(vm->mutator->frame);
}

static Value *slot_of_native(const Vm *vm, uint32_t slot) {
    return frame_start(vm->mutator, vm->mutator->frame) + slot;
}

void vm_collect(Vm *vm, neap_collection collection) {
    uint32_t live = prepare_to_collect(vm);
    if (vm->modes_changed && collection != NEAP_COLLECT_MINOR) {
        vm->modes_collections = 0;
        apply_changed_modes(vm);
    }
    vm->shared = NULL;
    neap_collect(vm->mutator, collection);
    vm->top = finalizers_run(vm, slot_of_native(vm, live), 0);
}

bool vm_collect_step(Vm *vm, uint64_t nanoseconds) {
    uint32_t live = prepare_to_collect(vm);
    bool ended = neap_collect_step(vm->mutator, nanoseconds);
    vm->top = finalizers_run(vm, slot_of_native(vm, live), 0);
    return ended;
}

void vm_poll(Vm *vm) {
    uint32_t live = prepare_to_collect(vm);
    neap_poll(vm->mutator);
    vm->top = finalizers_run(vm, slot_of_native(vm, live), 0);
}

void vm_make_room(Vm *vm, size_t bytes) {
    uint32_t live = prepare_to_collect(vm);
    neap_status status = neap_poll_room(vm->mutator, bytes);
    vm->top = slot_of_native(vm, live);
    if (status != NEAP_OK) {
        vm_out_of_memory(vm);
    }
}
