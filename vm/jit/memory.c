/* What loads and stores can know of each other: load forwarding, and stores that change nothing.
 *
 * A base is always the start of an object, so accesses with different offsets never overlap. */
#include "vm/jit/helpers.h"

typedef enum Overlap {
    OVERLAP_NONE,
    OVERLAP_POSSIBLE,
    OVERLAP_EXACT
} Overlap;

/* A new object is nothing that was known before it. */
bool ir_are_distinct(const Ir *ir, Ref left, Ref right) {
    Ref newer = left > right ? left : right;
    Ref older = left > right ? right : left;
    return left != right &&
           (ir->code[newer].op == IR_ALLOCATE ||
            (ir->code[older].op == IR_ALLOCATE && ir->code[newer].op <= IR_INHERIT));
}

Sum ir_sum(const Ir *ir, Ref index) {
    Sum sum = {index, 0};
    while (ir->code[sum.variable].op == IR_ADD &&
           ir_is_constant(ir, ir->code[sum.variable].in[1])) {
        sum.constant += (uint64_t)ir->code[ir->code[sum.variable].in[1]].k;
        sum.variable = ir->code[sum.variable].in[0];
    }
    return ir_is_constant(ir, sum.variable)
               ? (Sum){0, sum.constant + (uint64_t)ir->code[sum.variable].k}
               : sum;
}

static Overlap overlap_of(const Ir *ir, const Instruction *store, const Instruction *access) {
    if (store->k != access->k) {
        return OVERLAP_NONE;
    }
    if (store->in[0] == access->in[0] && store->in[1] == access->in[1]) {
        return OVERLAP_EXACT;
    }
    const Sum stored = ir_sum(ir, store->in[1]);
    const Sum accessed = ir_sum(ir, access->in[1]);
    bool other_element =
        stored.variable == accessed.variable && stored.constant != accessed.constant;
    if (store->in[0] == access->in[0] && store->place == access->place &&
        stored.variable == accessed.variable && !other_element) {
        return OVERLAP_EXACT;
    }
    bool apart = store->place != access->place || place_area(access->place) == AREA_FIXED ||
                 other_element || ir_are_distinct(ir, store->in[0], access->in[0]);
    return apart ? OVERLAP_NONE : OVERLAP_POSSIBLE;
}

/* The last call since its base was defined that may write what `access` touches, or that base. */
static Ref last_clobber(const Ir *ir, const Instruction *access) {
    uint32_t area = 1U << place_area(access->place);
    for (Ref ref = ir->last[IR_CALL]; ref > access->in[0]; ref = ir->code[ref].previous) {
        if (helpers[ir->code[ref].k].writes & area) {
            return ref;
        }
    }
    return access->in[0];
}

/* The value that is in memory there, or none. */
static Ref content_of(const Ir *ir, const Instruction *access) {
    if (place_area(access->place) == AREA_VOLATILE) {
        return 0;
    }
    Ref since = last_clobber(ir, access);
    for (Ref ref = ir->last[IR_STORE]; ref > since; ref = ir->code[ref].previous) {
        Overlap overlap = overlap_of(ir, &ir->code[ref], access);
        if (overlap == OVERLAP_EXACT) {
            return ir->code[ref].in[2];
        }
        since = overlap == OVERLAP_POSSIBLE ? ref : since;
    }
    for (Ref ref = ir->last[IR_LOAD]; ref > since; ref = ir->code[ref].previous) {
        const Instruction *load = &ir->code[ref];
        if (load->in[0] == access->in[0] && load->in[1] == access->in[1] && load->k == access->k &&
            load->width == access->width && load->type == access->type) {
            return load->known ? load->known : ref;
        }
    }
    return 0;
}

/* The length in a new object's header, or part of a constant string. */
static Ref fixed_content(Ir *ir, const Instruction *load) {
    const Instruction *base = &ir->code[load->in[0]];
    if (base->op == IR_ALLOCATE && load->k < 0) {
        return ir_constant(ir, IR_INT, (int64_t)((uint64_t)base->k >> NEAP_HEADER_LEN_SHIFT));
    }
    if (base->op != IR_CONSTANT || load->in[1] != 0 || base->k == 0 || ir->impossible) {
        return 0;
    }
    const char *address = (const char *)base->pointer + load->k;
    return ir_constant(ir, load->type,
                       load->width == WIDTH_U32 ? *(const uint32_t *)(const void *)address
                                                : *(const int64_t *)(const void *)address);
}

Ref ir_load(Ir *ir, Instruction load) {
    ir->code[load.in[0]].flags &= (uint8_t)~IS_UNREAD;
    Ref content = load.place == place_of(AREA_FIXED, 0) ? fixed_content(ir, &load) : 0;
    content = content ? content : content_of(ir, &load);
    return content ? ir_as(ir, load.type, content) : ir_append(ir, load);
}

/* Every store to a new object stays, since an exit may have to make the object from them. */
void ir_store(Ir *ir, Instruction store) {
    Instruction load = store;
    load.type = ir->code[store.in[2]].type;
    if (ir->code[store.in[0]].op == IR_ALLOCATE || content_of(ir, &load) != store.in[2]) {
        ir_append(ir, store);
    }
}
