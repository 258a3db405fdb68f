/* Keeping traces: the table of anchors, compiling and linking a recording, and dropping them all.
 */
#include "vm/jit/helpers.h"
#include "vm/jit/target.h"

#include <stdlib.h>

enum {
    FIRST_ANCHORS = 256,
    MAX_KEPT_BYTES = 64 << 20,
};

static Anchor *probe(Anchor *anchors, uint32_t capacity, const Code *pc) {
    for (uint64_t at = (uintptr_t)pc * 0x9E3779B97F4A7C15U >> 32;; at++) {
        Anchor *anchor = &anchors[at & (capacity - 1)];
        if (anchor->pc == pc || !anchor->pc) {
            return anchor;
        }
    }
}

Anchor *anchor_find(const Jit *jit, const Code *pc) {
    Anchor *anchor = jit->anchors ? probe(jit->anchors, jit->anchor_capacity, pc) : NULL;
    return anchor && anchor->pc ? anchor : NULL;
}

static bool grow_anchors(Jit *jit) {
    uint32_t capacity = jit->anchors ? 2 * jit->anchor_capacity : FIRST_ANCHORS;
    Anchor *anchors = calloc(capacity, sizeof *anchors);
    if (!anchors) {
        return false;
    }
    for (uint32_t i = 0; jit->anchors && i < jit->anchor_capacity; i++) {
        if (jit->anchors[i].pc) {
            *probe(anchors, capacity, jit->anchors[i].pc) = jit->anchors[i];
        }
    }
    free(jit->anchors);
    jit->anchors = anchors;
    jit->anchor_capacity = capacity;
    return true;
}

Anchor *anchor_make(Jit *jit, const Code *pc, Proto *proto) {
    Anchor *anchor = anchor_find(jit, pc);
    if (anchor || (2 * jit->anchor_count >= jit->anchor_capacity && !grow_anchors(jit))) {
        return anchor;
    }
    jit_watch(jit, proto);
    jit->anchor_count++;
    anchor = probe(jit->anchors, jit->anchor_capacity, pc);
    anchor->pc = pc;
    return anchor;
}

/* Whether the instruction joins something to a register's own value. */
static bool is_append(const Code *pc) {
    return (pc->op == OP_CONCAT && pc->a == pc->b) ||
           (pc->op == OP_CONCAT_MANY && pc->a == instruction_list(pc)[0]);
}

void jit_watch(Jit *jit, Proto *proto) {
    if (proto->profile.jit) {
        return;
    }
    proto->profile.jit = jit;
    for (uint32_t at = 0; at < proto->code_length; at += instruction_length(&proto->code[at])) {
        const Code *pc = &proto->code[at];
        uint32_t index = pc->a / REGISTER_SIZE;
        if (is_append(pc) && index < 64 && variable_name(proto, pc, index)) {
            proto->profile.accumulators |= 1ULL << index;
        }
    }
}

const String *variable_name(const Proto *proto, const Code *pc, uint32_t index) {
    uint32_t position = (uint32_t)(pc - proto->code);
    for (uint32_t i = 0; i < proto->local_count && proto->locals[i].start <= position; i++) {
        if (position < proto->locals[i].end && index-- == 0) {
            return proto->locals[i].name;
        }
    }
    return NULL;
}

void jit_release_texts(Jit *jit) {
    for (int i = 0; i < ACCUMULATORS; i++) {
        jit->machine->accumulators[i] = (Accumulator){0};
    }
}

static void *take(char **cursor, const void *from, size_t bytes) {
    void *copy = memcpy(*cursor, from, bytes);
    *cursor += bytes;
    return copy;
}

/* One block holds a trace and the IR that its exits are read from. */
static Trace *keep(Jit *jit, const Trace *draft) {
    const Ir *ir = &draft->ir;
    size_t code_bytes = ir->count * sizeof(Instruction);
    size_t snapshot_bytes = ir->snapshot_count * sizeof(Snapshot);
    size_t frame_bytes = ir->frame_count * sizeof(InlineFrame);
    size_t exit_bytes = ir->snapshot_count * sizeof(Exit);
    size_t entry_bytes = ir->entry_count * sizeof(SnapshotEntry);
    size_t bytes =
        sizeof *draft + code_bytes + snapshot_bytes + frame_bytes + exit_bytes + entry_bytes;
    char *cursor = malloc(bytes);
    if (!cursor) {
        return NULL;
    }
    jit->kept_bytes += bytes;
    Trace *trace = take(&cursor, draft, sizeof *draft);
    trace->ir.code = take(&cursor, ir->code, code_bytes);
    trace->ir.snapshots = take(&cursor, ir->snapshots, snapshot_bytes);
    trace->ir.frames = take(&cursor, ir->frames, frame_bytes);
    trace->exits = memset(cursor, 0, exit_bytes);
    cursor += exit_bytes;
    trace->ir.entries = take(&cursor, ir->entries, entry_bytes);
    trace->root = draft->root ? draft->root : trace;
    trace->number = ++jit->trace_count;
    jit->traces[trace->number] = trace;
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

static void link_trace(Jit *jit, Trace *trace) {
    Statistics *statistics = &jit->statistics;
    if (trace->parent) {
        const Exit *exit = &trace->parent->exits[trace->parent_exit];
        *exit->cell = trace->code;
        if (!code_shortcut(jit, trace->parent, exit)) {
            jit->broken = jit->stale = true;
        }
        trace->root->side_traces++;
        statistics->side_traces++;
    } else {
        anchor_find(jit, trace->start)->trace = trace;
        statistics->roots++;
    }
    trace->root->loops += trace->ir.loop != 0;
    statistics->loops += trace->ir.loop != 0;
    statistics->code_bytes += trace->code_bytes;
    for (int kind = 0; kind < PIN_KINDS; kind++) {
        statistics->pins[kind] += trace->pins[kind];
    }
}

void trace_install(Jit *jit, Trace *draft) {
    if (jit->trace_count == MAX_TRACES || jit->kept_bytes > MAX_KEPT_BYTES ||
        jit->code_used + MAX_TRACE_BYTES > CODE_BYTES ||
        jit->pool_used + MAX_SNAPSHOTS + MAX_INSTRUCTIONS > POOL_WORDS) {
        jit->stale = true;
        return;
    }
    ir_mark_live(&draft->ir, jit->sinks);
    ir_allocate_registers(&draft->ir, jit->ends);
    Trace *trace = keep(jit, draft);
    if (!trace) {
        return;
    }
    weigh_allocations(jit, trace);
    trace->code = jit->code + jit->code_used;
    trace->code_bytes = target_generate(jit, trace, jit->ends);
    if (trace->code_bytes > MAX_TRACE_BYTES) {
        report_abort(jit, ABORT_TOO_LONG, NULL, NULL);
    } else if (code_commit(jit, trace->code_bytes)) {
        link_trace(jit, trace);
        report_trace(jit, trace);
    } else {
        jit->broken = jit->stale = true;
    }
}

void traces_flush(Jit *jit) {
    for (uint32_t number = 1; number <= jit->trace_count; number++) {
        if (jit->traces[number]->root == jit->traces[number]) {
            dispatch_of(jit->machine, jit->traces[number]->start)->pc = NULL;
        }
    }
    while (jit->trace_count > 0) {
        free(jit->traces[jit->trace_count--]);
    }
    free(jit->anchors);
    jit->anchors = NULL;
    jit->anchor_capacity = jit->anchor_count = 0;
    jit->kept_bytes = 0;
    jit->stale = jit->recording = false;
    code_discard(jit);
}
