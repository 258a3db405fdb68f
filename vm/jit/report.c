/* What --jit-stats, --jit-dump and --jit-perf write. */
#include "vm/jit/helpers.h"
#include "vm/jit/target.h"
#include "vm/string.h"

#include <inttypes.h>
#include <unistd.h>

#define X(name, text) text,
static const char *const abort_names[] = {ABORTS(X)};
static const char *const exit_names[] = {EXIT_KINDS(X)};
#undef X
static const char *const pin_names[PIN_KINDS] = {"Int", "IntI32",    "Float",  "Bool",
                                                 "Map", "TextBytes", "TextMut"};

/* Control characters in a chunk's name would break the line. */
static void print_place(FILE *stream, const Proto *proto, const Code *pc) {
    const char *name = proto->source->bytes;
    for (int i = *name == '@' || *name == '='; i < 80 && (uint8_t)name[i] >= ' '; i++) {
        fputc(name[i], stream);
    }
    fprintf(stream, ":%d", proto->positions[pc - proto->code].line);
}

void report_abort(Jit *jit, Abort reason, const Proto *proto, const Code *pc) {
    jit->statistics.aborts[reason]++;
    if (!jit->options.dump) {
        return;
    }
    fprintf(stderr, "abort: %s ", abort_names[reason]);
    if (proto) {
        print_place(stderr, proto, pc);
    }
    fputc('\n', stderr);
}

static void print_value(const Ir *ir, Ref ref) {
    const Instruction *value = &ir->code[ref];
    if (value->op != IR_CONSTANT) {
        fprintf(stderr, "v%u", ref);
    } else if (value->type == IR_FLOAT) {
        fprintf(stderr, "%#g", value->number);
    } else {
        fprintf(stderr, value->k == (int32_t)value->k ? "%" PRId64 : "%#" PRIx64, value->k);
    }
}

static void print_immediate(const Instruction *instruction) {
    static const char *const conditions[] = {"==", "!=",     "<",     "not <",
                                             "<=", "not <=", "below", "not below"};
    if (instruction->op == IR_GUARD) {
        fprintf(stderr, " %s", conditions[instruction->k]);
    } else if (instruction->op == IR_CALL) {
        fprintf(stderr, " %s", helpers[instruction->k].name);
    } else if (instruction->k != 0 || instruction->op == IR_WINDOW) {
        fprintf(stderr, " [%#" PRIx64 "]", instruction->k);
    }
}

static void print_instruction(const Ir *ir, Ref ref) {
#define X(name, traits) #name,
    static const char *const names[] = {IR_OPS(X)};
#undef X
    const Instruction *instruction = &ir->code[ref];
    Location location = instruction->at[ir_in_loop(ir, ref)];
    const char *where = location < FIRST_SPILL ? target_register_name(location)
                        : location != NOWHERE  ? "spill"
                        : ir_is_sunk(ir, ref)  ? "sunk"
                                               : "";
    fprintf(stderr, "  v%-4u %-6s%s", ref, where, names[instruction->op]);
    print_immediate(instruction);
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (instruction->in[i] != 0) {
            fputc(' ', stderr);
            print_value(ir, instruction->in[i]);
        }
    }
    if (instruction->snapshot != 0) {
        fprintf(stderr, " -> exit %u", instruction->snapshot);
    }
    if ((instruction->flags & IS_CARRIED) && instruction->next != ref) {
        fputs(", then ", stderr);
        print_value(ir, instruction->next);
    }
    fputc('\n', stderr);
}

static void print_exit(const Jit *jit, const Ir *ir, uint32_t index) {
    const Snapshot *snapshot = &ir->snapshots[index];
    const Proto *proto = ir->frames[snapshot->frame].proto;
    neap_inlined_frame chain[MAX_CHAIN];
    Code *head_resume_pc = NULL;
    uint32_t depth =
        exit_chain(ir, snapshot->frame, snapshot->cont_pc, jit->vm, chain, &head_resume_pc);
    fprintf(stderr, "  exit %u: %s at ", index, exit_names[snapshot->kind]);
    print_place(stderr, proto, snapshot->cont_pc);
    fprintf(stderr, ", cont_pc %td", snapshot->cont_pc - proto->code);
    if (depth > 0) {
        const InlineFrame *head = &ir->frames[snapshot->frame];
        while (head->depth > 0) {
            head = &ir->frames[head->caller];
        }
        fprintf(stderr, ", head_resume_pc %td, chain of %u", head_resume_pc - head->proto->code,
                depth);
    }
    for (uint32_t i = snapshot->first; i < snapshot->first + snapshot->count; i++) {
        fprintf(stderr, " %u=", ir->entries[i].slot);
        print_value(ir, ir->entries[i].value.tag);
        fputc(':', stderr);
        print_value(ir, ir->entries[i].value.bits);
    }
    fputc('\n', stderr);
}

static void print_name(FILE *stream, const Trace *trace) {
    const Trace *parent = trace->parent;
    const InlineFrame *frame =
        parent ? &parent->ir.frames[parent->ir.snapshots[trace->parent_exit].frame]
               : trace->ir.frames;
    fprintf(stream, "trace %u at ", trace->number);
    print_place(stream, frame->proto, trace->start);
    if (parent) {
        fprintf(stream, " from exit %u of %u", trace->parent_exit, parent->number);
    }
    fputc('\n', stream);
}

static void dump(const Jit *jit, const Trace *trace) {
    const Ir *ir = &trace->ir;
    print_name(stderr, trace);
    for (int kind = 0; kind < PIN_KINDS; kind++) {
        if (trace->pins[kind] != 0) {
            fprintf(stderr, "  pins %s: %u\n", pin_names[kind], trace->pins[kind]);
        }
    }
    for (Ref ref = 1; ref < ir->count; ref++) {
        if ((ir->code[ref].flags & IS_LIVE) || ir_is_sunk(ir, ref)) {
            print_instruction(ir, ref);
        }
    }
    for (uint32_t index = 1; index < ir->snapshot_count; index++) {
        print_exit(jit, ir, index);
    }
    target_disassemble(stderr, jit->draft, trace->code_bytes, trace->code);
}

/* perf looks only there. Others can write to that folder, so no file that is there is opened. */
static FILE *open_perf_map(void) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
    unlink(path);
    FILE *map = fopen(path, "wxe");
    if (!map) {
        perror(path);
    }
    return map;
}

void report_trace(Jit *jit, const Trace *trace) {
    if (jit->options.dump) {
        dump(jit, trace);
    }
    if (jit->options.perf && !jit->perf_map) {
        jit->perf_map = open_perf_map();
        jit->options.perf = jit->perf_map != NULL;
    }
    if (jit->options.perf) {
        fprintf(jit->perf_map, "%" PRIxPTR " %" PRIx32 " ", (uintptr_t)trace->code,
                trace->code_bytes);
        print_name(jit->perf_map, trace);
        fflush(jit->perf_map);
    }
}

static void print_counts(FILE *stream, const char *group, const char *const *names,
                         const uint64_t *counts, int count) {
    for (int i = 0; i < count; i++) {
        fprintf(stream, "jit %s%s: %" PRIu64 "\n", group, names[i], counts[i]);
    }
}

void jit_report(const Vm *vm, FILE *stream) {
    static const char *const names[] = {
        "root traces",  "loops",           "side traces",          "code bytes",
        "objects sunk", "objects rebuilt", "collections at exits", "inline exits",
        "blacklisted",  "evictions",       "calls of natives",
    };
    const Jit *jit = vm->jit;
    if (!jit || jit->broken) {
        fputs(jit ? "jit: off, as the system refused it memory\n" : "jit: off\n", stream);
        return;
    }
    const Statistics *all = &jit->statistics;
    const uint64_t counts[] = {all->roots,       all->loops,        all->side_traces,
                               all->code_bytes,  all->sunk,         all->rebuilt,
                               all->collections, all->inline_exits, all->blacklisted,
                               all->evictions,   all->native_calls};
    print_counts(stream, "", names, counts, sizeof counts / sizeof *counts);
    print_counts(stream, "exits, ", exit_names, all->exits, EXIT_KIND_COUNT);
    print_counts(stream, "pins, ", pin_names, all->pins, PIN_KINDS);
    print_counts(stream, "aborts, ", abort_names, all->aborts, ABORT_COUNT);
}
