/* Turning a recording into a trace: compiling it, keeping what its exits need, and linking it. */
#include "vm/jit/helpers.h"
#include "vm/jit/target.h"

#include <stdlib.h>

/* Drops the snapshots that no instruction is left to use. */
static void drop_snapshots(Ir *ir) {
    WORKSPACE(ir, uint16_t[MAX_SNAPSHOTS], all);
    uint16_t *numbers = *all;
    memset(numbers, 0, ir->snapshot_count * sizeof *numbers);
    for (Ref ref = 1; ref < ir->count; ref++) {
        Instruction *instruction = &ir->code[ref];
        instruction->snapshot = instruction->flags & IS_LIVE ? instruction->snapshot : 0;
        numbers[instruction->snapshot] = instruction->snapshot != 0;
    }
    uint16_t count = 1;
    for (uint16_t index = 1; index < ir->snapshot_count; index++) {
        if (numbers[index] != 0) {
            ir->snapshots[count] = ir->snapshots[index];
            numbers[index] = count++;
        }
    }
    ir->snapshot_count = count;
    for (Ref ref = 1; ref < ir->count; ref++) {
        ir->code[ref].snapshot = numbers[ir->code[ref].snapshot];
    }
}

/* Once there is code, only the values that exits name are of any use. */
typedef struct Trimmer {
    Ir *ir;
    bool rebuilds_all;              /* of the objects that the exit in hand names */
    uint8_t kept[MAX_INSTRUCTIONS]; /* 1, or 2 with the stores to it */
    Ref refs[MAX_INSTRUCTIONS + 1]; /* by position: how many before it are kept */
} Trimmer;

static void keep_value(Trimmer *trimmer, Ref ref) {
    const Ir *ir = trimmer->ir;
    bool is_rebuilt =
        ir->code[ref].op == IR_ALLOCATE && (trimmer->rebuilds_all || ir_is_sunk(ir, ref));
    if (trimmer->kept[ref] > is_rebuilt) {
        return;
    }
    trimmer->kept[ref] = 1 + is_rebuilt;
    if (!is_rebuilt) {
        return;
    }
    keep_value(trimmer, ir->code[ref].in[0]);
    for (Ref store = ir->code[ref].previous; store; store = ir->code[store].previous) {
        trimmer->kept[store] = 1;
        keep_value(trimmer, ir->code[store].in[1]);
        keep_value(trimmer, ir->code[store].in[2]);
    }
}

static Ref renamed(const Trimmer *trimmer, Ref ref) {
    return trimmer->kept[ref] ? trimmer->refs[ref] : 0;
}

static void trim_snapshots(const Trimmer *trimmer, Ir *ir) {
    uint32_t count = 0;
    for (uint16_t index = 1; index < ir->snapshot_count; index++) {
        Snapshot *snapshot = &ir->snapshots[index];
        const SnapshotEntry *entry = &ir->entries[snapshot->first];
        snapshot->first = count;
        for (uint16_t i = 0; i < snapshot->count; i++, entry++) {
            ir->entries[count] = *entry;
            ir->entries[count++].value =
                (Slot){renamed(trimmer, entry->value.tag), renamed(trimmer, entry->value.bits)};
        }
        snapshot->position = trimmer->refs[snapshot->position];
        snapshot->text = renamed(trimmer, snapshot->text);
        snapshot->text_length = renamed(trimmer, snapshot->text_length);
    }
    ir->entry_count = count;
}

static void trim(Ir *ir) {
    exits_locate(ir);
    WORKSPACE(ir, Trimmer, trimmer);
    trimmer->ir = ir;
    memset(trimmer->kept, 0, ir->count);
    trimmer->kept[0] = trimmer->kept[ir->loop] = trimmer->kept[ir->overwritten_at] = 1;
    for (uint16_t index = 1; index < ir->snapshot_count; index++) {
        const Snapshot *snapshot = &ir->snapshots[index];
        trimmer->rebuilds_all = snapshot->kind == EXIT_MEMORY;
        for (uint32_t i = snapshot->first; i < snapshot->first + snapshot->count; i++) {
            keep_value(trimmer, ir->entries[i].value.tag);
            keep_value(trimmer, ir->entries[i].value.bits);
        }
        keep_value(trimmer, snapshot->text);
        keep_value(trimmer, snapshot->text_length);
    }
    trimmer->refs[0] = 0;
    for (Ref ref = 0; ref < ir->count; ref++) {
        trimmer->refs[ref + 1] = trimmer->refs[ref] + (trimmer->kept[ref] != 0);
    }
    for (Ref ref = 1; ref < ir->count; ref++) {
        if (trimmer->kept[ref]) {
            Instruction instruction = ir->code[ref];
            for (int i = 0; i < MAX_OPERANDS; i++) {
                instruction.in[i] = renamed(trimmer, instruction.in[i]);
            }
            instruction.previous = renamed(trimmer, instruction.previous);
            instruction.next = renamed(trimmer, instruction.next);
            ir->code[trimmer->refs[ref]] = instruction;
        }
    }
    trim_snapshots(trimmer, ir);
    ir->loop = trimmer->refs[ir->loop];
    ir->overwritten_at = trimmer->refs[ir->overwritten_at];
    ir->count = trimmer->refs[ir->count];
}

/* Lists the functions whose code the trace refers to, and returns how many there are. */
static uint32_t list_protos(const Trace *draft, Proto **protos) {
    uint32_t count = 0;
    for (uint32_t i = 0; i <= draft->ir.frame_count; i++) {
        Proto *proto = i < draft->ir.frame_count ? draft->ir.frames[i].proto : draft->caller;
        uint32_t at = 0;
        while (at < count && protos[at] != proto) {
            at++;
        }
        if (proto && at == count) {
            protos[count++] = proto;
        }
    }
    return count;
}

static void *take(char **cursor, const void *from, size_t bytes) {
    void *copy = memcpy(*cursor, from, bytes);
    *cursor += bytes;
    return copy;
}

/* One block holds a trace and the IR that its exits are read from. */
static Trace *keep(Jit *jit, const Trace *draft) {
    const Ir *ir = &draft->ir;
    WORKSPACE(ir, Proto * [MAX_INLINE_FRAMES + 1], protos);
    uint32_t proto_count = list_protos(draft, *protos);
    size_t dependency_bytes = proto_count * sizeof(Dependency);
    size_t code_bytes = ir->count * sizeof(Instruction);
    size_t snapshot_bytes = ir->snapshot_count * sizeof(Snapshot);
    size_t frame_bytes = ir->frame_count * sizeof(InlineFrame);
    size_t exit_bytes = ir->snapshot_count * sizeof(Exit);
    size_t entry_bytes = ir->entry_count * sizeof(SnapshotEntry);
    size_t bytes = sizeof *draft + dependency_bytes + code_bytes + snapshot_bytes + frame_bytes +
                   exit_bytes + entry_bytes;
    char *cursor = malloc(bytes);
    if (!cursor) {
        return NULL;
    }
    Trace *trace = take(&cursor, draft, sizeof *draft);
    trace->dependencies = (Dependency *)(void *)cursor;
    trace->dependency_count = proto_count;
    for (uint32_t i = 0; i < proto_count; i++) {
        dependency_add(&trace->dependencies[i], trace, (*protos)[i]);
    }
    cursor += dependency_bytes;
    trace->ir.code = take(&cursor, ir->code, code_bytes);
    trace->ir.snapshots = take(&cursor, ir->snapshots, snapshot_bytes);
    trace->ir.frames = take(&cursor, ir->frames, frame_bytes);
    trace->exits = take(&cursor, draft->exits, exit_bytes);
    trace->ir.entries = take(&cursor, ir->entries, entry_bytes);
    trace->root = draft->parent ? draft->root : trace;
    trace->kept_bytes = (uint32_t)bytes;
    jit->kept_bytes += bytes;
    jit->trace_count++;
    jit->traces[trace->number] = trace;
    *(jit->newest ? &jit->newest->newer : &jit->oldest) = trace;
    jit->newest = trace;
    return trace;
}

static void weigh_allocations(Jit *jit, Trace *trace) {
    const Ir *ir = &trace->ir;
    for (Ref ref = 1; ref < ir->count; ref++) {
        const Instruction *instruction = &ir->code[ref];
        if (ir_is_sunk(ir, ref) && !ir_in_loop(ir, ref)) {
            trace->sunk_bytes += (uint32_t)ir->code[instruction->in[0]].k;
            jit->statistics.sunk++;
        }
        trace->allocates |=
            (instruction->flags & IS_LIVE) &&
            (instruction->op == IR_ALLOCATE ||
             (instruction->op == IR_CALL && (helpers[instruction->k].traits & HELPER_ALLOCATES)));
    }
}

/* Returns false if the system has refused. */
static bool link_trace(Jit *jit, Trace *trace) {
    Statistics *statistics = &jit->statistics;
    statistics->loops += trace->ir.loop != 0;
    statistics->code_bytes += trace->code_bytes;
    for (int kind = 0; kind < PIN_KINDS; kind++) {
        statistics->pins[kind] += trace->pins[kind];
    }
    if (!trace->parent) {
        anchor_find(jit, trace->start)->trace = trace;
        statistics->roots++;
        return true;
    }
    trace->root->side_traces++;
    statistics->side_traces++;
    return code_aim_exit(jit, trace->parent, &trace->parent->exits[trace->parent_exit],
                         trace->code);
}

void trace_install(Jit *jit, Trace *draft) {
    Ir *ir = &draft->ir;
    ir_mark_live(ir);
    drop_snapshots(ir);
    ir_allocate_registers(ir, jit->ends);
    weigh_allocations(jit, draft);
    do {
        jit->last_number = jit->last_number % MAX_TRACES + 1;
    } while (jit->traces[jit->last_number]);
    draft->number = jit->last_number;
    draft->root = draft->parent ? draft->root : draft;
    draft->exits = memset(jit->exits, 0, ir->snapshot_count * sizeof(Exit));
    if (!code_generate(jit, draft)) {
        report_abort(jit, ABORT_TOO_LONG, NULL, NULL);
        return;
    }
    report_trace(jit, draft);
    trim(ir);
    Trace *trace = keep(jit, draft);
    if (trace && !(code_commit(jit, trace) && link_trace(jit, trace))) {
        jit->broken = true;
        traces_doom_all(jit);
    }
}
