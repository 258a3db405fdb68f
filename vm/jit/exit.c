/* Leaving a trace at a guard: the window is written back, sunk objects are made, and the frames of
 * the inlined calls are pushed, in that order.
 *
 * If the heap refuses, the exit collects. The machine then serves as a native frame, with a stack
 * map that is made on the spot, when the tags are known. */
#include "vm/frame.h"
#include "vm/jit/helpers.h"
#include "vm/jit/trace.h"

#include <stdlib.h>

typedef struct Restorer {
    Jit *jit;
    const Ir *ir;
    const Snapshot *snapshot;
    const uint64_t *window;
    const uint64_t *parked; /* by Ref, if the values have been set aside for a collection */
    bool failed;
    uint32_t made_count;
    struct {
        Ref ref;
        char *object;
    } made[MAX_INSTRUCTIONS / 2];
} Restorer;

static uint64_t value_of(Restorer *restorer, Ref ref);

static size_t object_bytes(const Ir *ir, Ref ref) {
    return (size_t)ir->code[ir->code[ref].in[0]].k;
}

/* Each store to a sunk object that has taken effect by the exit. */
#define EACH_STORE(at, restorer, object)                                                           \
    for (Ref at = (restorer)->ir->code[object].previous;                                           \
         (at) != 0 && (at) < (restorer)->snapshot->position;                                       \
         (at) = (restorer)->ir->code[at].previous)

/* Where the object is noted, which is null until it has been met. */
static char **note_of(Restorer *restorer, Ref ref) {
    uint32_t i = 0;
    while (i < restorer->made_count && restorer->made[i].ref != ref) {
        i++;
    }
    if (i == restorer->made_count) {
        restorer->made[restorer->made_count].ref = ref;
        restorer->made[restorer->made_count++].object = NULL;
    }
    return &restorer->made[i].object;
}

static char *rebuild(Restorer *restorer, Ref ref) {
    const Ir *ir = restorer->ir;
    char **note = note_of(restorer, ref);
    if (*note || restorer->failed) {
        return *note;
    }
    char *object = *note =
        allocate_slowly(restorer->jit->vm, (uint64_t)ir->code[ref].k, object_bytes(ir, ref));
    if (!object) {
        restorer->failed = true;
        return NULL;
    }
    restorer->jit->statistics.rebuilt++;
    EACH_STORE(at, restorer, ref) {
        static const uint8_t sizes[] = {8, 1, 2, 4, 4, 8};
        const Instruction *store = &ir->code[at];
        uint64_t word = value_of(restorer, store->in[2]);
        memcpy(object + access_offset(ir, store), &word, sizes[store->width]);
    }
    return object;
}

static uint64_t value_of(Restorer *restorer, Ref ref) {
    const Ir *ir = restorer->ir;
    const Instruction *instruction = &ir->code[ref];
    const Ref position = restorer->snapshot->position;
    if (UNLIKELY(ir_is_rebuilt(ir, restorer->snapshot, ref))) {
        return (uintptr_t)rebuild(restorer, ref);
    }
    if (instruction->op == IR_CONSTANT) {
        return (uint64_t)instruction->k;
    }
    if (UNLIKELY(restorer->parked)) {
        return restorer->parked[ref];
    }
    if (ir_is_in_window(ir, ref, position)) {
        return restorer->window[instruction->k];
    }
    return restorer->jit->machine->words[instruction->at[ir_in_loop(ir, position)]];
}

uint32_t exit_chain(const Ir *ir, uint16_t frame, Code *pc, const Vm *vm, neap_inlined_frame *chain,
                    Code **head_resume_pc) {
    uint64_t place = (uintptr_t)pc;
    const InlineFrame *inlined = &ir->frames[frame];
    uint32_t depth = inlined->depth;
    for (; inlined->depth > 0; inlined = &ir->frames[inlined->caller]) {
        chain[inlined->depth - 1] = (neap_inlined_frame){
            .function = inlined->proto ? inlined->proto->function : vm->native_function,
            .client = inlined->flags,
            .base = inlined->start * VALUE_WORDS,
            .local_count = inlined->words,
            .ip = place,
        };
        place = inlined->caller_place;
    }
    *head_resume_pc = (Code *)place;
    return depth;
}

uint32_t exit_nesting(const Ir *ir, uint16_t frame) {
    uint32_t nesting = 0;
    for (; ir->frames[frame].depth > 0; frame = ir->frames[frame].caller) {
        nesting += ir->frames[frame].flags & FRAME_NESTING;
    }
    return nesting;
}

/* Returns false, with nothing done, if libneap refuses. */
static bool push_frames(Jit *jit, const Ir *ir, const Snapshot *snapshot, const Value *window) {
    neap_mutator *mutator = jit->vm->mutator;
    if (ir->frames[snapshot->frame].depth == 0) {
        mutator->frame->wide_ip = (uintptr_t)snapshot->cont_pc;
        return true;
    }
    neap_inlined_frame chain[MAX_CHAIN];
    Code *head_resume_pc = NULL;
    uint32_t depth =
        exit_chain(ir, snapshot->frame, snapshot->cont_pc, jit->vm, chain, &head_resume_pc);
    for (uint32_t i = 0; i < depth; i++) {
        chain[i].base += stack_word(mutator, window) - mutator->frame->bp;
    }
    if (neap_frames_materialize(mutator, (uintptr_t)head_resume_pc, chain, depth) != NEAP_OK) {
        return false;
    }
    jit->statistics.inline_exits++;
    jit->vm->nesting += exit_nesting(ir, snapshot->frame);
    return true;
}

static Value *window_of(const Vm *vm) {
    return frame_base(vm->mutator, vm->mutator->frame) - 1;
}

static Location source_of(const Ir *ir, const Snapshot *snapshot, const SnapshotEntry *entry) {
    const Instruction *tag = &ir->code[entry->value.tag];
    const Instruction *bits = &ir->code[entry->value.bits];
    const bool is_in_window = ir_is_in_window(ir, entry->value.bits, snapshot->position);
    const bool is_in_place = is_in_window && bits->k == (int64_t)VALUE_WORDS * entry->slot;
    if (tag->op != IR_CONSTANT) {
        return is_in_place && tag->k == bits->k + 1 &&
                       ir_is_in_window(ir, entry->value.tag, snapshot->position)
                   ? SOURCE_UNCHANGED
                   : SOURCE_IR;
    }
    if (is_in_place || tag->k <= TAG_TRUE) {
        return SOURCE_NONE;
    }
    if (bits->op == IR_CONSTANT || bits->op == IR_ALLOCATE) {
        return SOURCE_IR;
    }
    return is_in_window ? (Location)(SOURCE_WINDOW + bits->k)
                        : bits->at[ir_in_loop(ir, snapshot->position)];
}

void exits_locate(Ir *ir) {
    for (uint16_t index = 1; index < ir->snapshot_count; index++) {
        const Snapshot *snapshot = &ir->snapshots[index];
        for (uint32_t i = snapshot->first; i < snapshot->first + snapshot->count; i++) {
            SnapshotEntry *entry = &ir->entries[i];
            entry->tag = (uint8_t)ir->code[entry->value.tag].k;
            entry->source = source_of(ir, snapshot, entry);
        }
    }
}

VM_INLINE Value value_for(Restorer *restorer, const SnapshotEntry *entry, const Value *window) {
    if (entry->source == SOURCE_IR || UNLIKELY(restorer->parked)) {
        return value_make(value_of(restorer, entry->value.tag),
                          value_of(restorer, entry->value.bits));
    }
    if (entry->source >= SOURCE_UNCHANGED) {
        return value_make(entry->source == SOURCE_NONE ? entry->tag : window[entry->slot].tag,
                          window[entry->slot].as.bits);
    }
    return value_make(entry->tag, entry->source >= SOURCE_WINDOW
                                      ? restorer->window[entry->source - SOURCE_WINDOW]
                                      : restorer->jit->machine->words[entry->source]);
}

/* Returns false, with the window as it was, if an object cannot be made. */
static bool write_window(Restorer *restorer) {
    const Snapshot *snapshot = restorer->snapshot;
    const SnapshotEntry *entries = &restorer->ir->entries[snapshot->first];
    Value *window = window_of(restorer->jit->vm);
    restorer->window = (const uint64_t *)window;
    restorer->failed = false;
    restorer->made_count = 0;
    /* Some values come from the window, so all are read before any is written. */
    Value values[MAX_WINDOW];
    for (uint32_t i = 0; i < snapshot->count; i++) {
        value_store(&values[i], value_for(restorer, &entries[i], window));
    }
    for (uint32_t i = 0; i < snapshot->count && !restorer->failed; i++) {
        value_copy(&window[entries[i].slot], &values[i]);
    }
    if (snapshot->top != 0) {
        restorer->jit->vm->top = window + snapshot->top;
    }
    return !restorer->failed;
}

/* The stack map of an exit: where in the machine its values are set aside, if they are references.
 */
typedef struct Parking {
    Restorer *restorer;
    uint64_t *words; /* by Ref */
    size_t wanted_bytes;
    uint32_t count;
    neap_native_slots *slots;
    bool *is_listed; /* by Ref */
} Parking;

static void park(Parking *parking, Ref ref, bool is_reference);

/* A payload is stored just after its tag. */
static void park_contents(Parking *parking, Ref object) {
    Restorer *restorer = parking->restorer;
    const Ir *ir = restorer->ir;
    parking->wanted_bytes += NEAP_HEADER_BYTES + object_bytes(ir, object);
    Ref before = 0;
    EACH_STORE(at, restorer, object) {
        const Instruction *store = &ir->code[at];
        bool is_reference = store->flags & STORES_PAYLOAD
                                ? parking->words[before] & TAG_REFERENCE_BIT
                                : store->flags & STORES_POINTER;
        park(parking, store->in[2], is_reference);
        before = store->in[2];
    }
}

static void park(Parking *parking, Ref ref, bool is_reference) {
    Restorer *restorer = parking->restorer;
    if (parking->is_listed[ref]) {
        return;
    }
    if (ir_is_rebuilt(restorer->ir, restorer->snapshot, ref)) {
        parking->is_listed[ref] = true;
        park_contents(parking, ref);
        return;
    }
    parking->words[ref] = value_of(restorer, ref);
    if (is_reference) {
        parking->is_listed[ref] = true;
        const char *frame = (const char *)restorer->jit->machine->record;
        parking->slots[parking->count++] = (neap_native_slots){
            NEAP_PLACE_FRAME, (int32_t)((char *)&parking->words[ref] - frame), 1, NEAP_REPR_REF};
    }
}

/* Sets aside all that the exit is to write, and gives libneap its stack map. The slots that it is
 * to write become nil. Returns how many bytes its objects take, or zero without the memory. */
static size_t park_values(Restorer *restorer, const void *address) {
    Jit *jit = restorer->jit;
    const Ir *ir = restorer->ir;
    const Snapshot *snapshot = restorer->snapshot;
    const SnapshotEntry *entries = &ir->entries[snapshot->first];
    Parking parking = {restorer, &jit->machine->words[FIRST_SPILL + MAX_INSTRUCTIONS],
                       .slots = calloc(ir->count, sizeof(neap_native_slots) + sizeof(bool))};
    if (!parking.slots) {
        return 0;
    }
    parking.is_listed = (bool *)(parking.slots + ir->count);
    for (uint32_t i = 0; i < snapshot->count; i++) {
        park(&parking, entries[i].value.tag, false);
        park(&parking, entries[i].value.bits,
             parking.words[entries[i].value.tag] & TAG_REFERENCE_BIT);
    }
    for (uint32_t i = 0; i < snapshot->count; i++) {
        window_of(jit->vm)[entries[i].slot].tag = TAG_NIL;
    }
    restorer->parked = parking.words;
    neap_status status = neap_stack_maps_add(
        jit->maps, &(neap_stack_map){address, parking.slots, parking.count, false});
    free(parking.slots);
    return status == NEAP_OK ? parking.wanted_bytes : 0;
}

/* Collects to make room for the objects, or the frames, that have been refused. Meanwhile the head
 * frame holds the whole window. Returns false if that is of no use. */
static bool collect(Restorer *restorer, Attempts *attempts, size_t wanted) {
    Vm *vm = restorer->jit->vm;
    neap_mutator *mutator = vm->mutator;
    const neap_frame head = *mutator->frame;
    const Snapshot *snapshot = restorer->snapshot;
    const uint32_t top = stack_word(mutator, vm->top);
    /* Open values that a native has left lie above the extent. */
    const bool is_open = snapshot->top == 0 && instruction_is_open(snapshot->cont_pc);
    vm->top = is_open ? vm->top : window_of(vm) + snapshot->extent;
    restorer->jit->statistics.collections++;
    frame_abandon(mutator->frame, 0);
    mutator->frame->local_count = (uint32_t)mutator->stack_words - head.bp;
    bool may_succeed = retry_collect(vm, attempts, wanted);
    mutator->frame->local_count = head.local_count;
    mutator->frame->client = head.client;
    vm->top = (Value *)(mutator->stack + top);
    return may_succeed;
}

static _Noreturn void fail(Vm *vm) {
    frame_abandon(vm->mutator->frame, 0);
    vm_out_of_memory(vm);
}

static VM_COLD void write_window_after_collecting(Restorer *restorer, const void *address) {
    Jit *jit = restorer->jit;
    neap_mutator *mutator = jit->vm->mutator;
    const size_t wanted = park_values(restorer, address);
    neap_activation activation;
    neap_activation_open(mutator, &activation, jit->maps);
    activation.exit_frame = (char *)jit->machine->record;
    activation.exit_address = address;
    bool is_done = false;
    for (Attempts attempts = {0};
         wanted != 0 && !is_done && collect(restorer, &attempts, wanted);) {
        is_done = write_window(restorer);
    }
    neap_activation_close(&activation);
    neap_stack_maps_remove(jit->maps, (const char *)address - 1, 1);
    if (!is_done) {
        fail(jit->vm);
    }
}

void exit_restore(Jit *jit, const Trace *trace, const Snapshot *snapshot) {
    Vm *vm = jit->vm;
    const Ir *ir = &trace->ir;
    WORKSPACE(ir, Restorer, restorer);
    restorer->jit = jit;
    restorer->ir = ir;
    restorer->snapshot = snapshot;
    restorer->parked = NULL;
    if (snapshot->text != 0) {
        restorer->window = (const uint64_t *)window_of(vm);
        text_truncate((String *)value_of(restorer, snapshot->text),
                      (uint32_t)value_of(restorer, snapshot->text_length));
    }
    if (UNLIKELY(!write_window(restorer))) {
        write_window_after_collecting(restorer,
                                      trace->code + trace->exits[snapshot - ir->snapshots].stub);
    }
    for (Attempts attempts = {0}; UNLIKELY(!push_frames(jit, ir, snapshot, window_of(vm)));) {
        if (!retry_is_advised(vm) || !collect(restorer, &attempts, 0)) {
            fail(vm);
        }
    }
}
