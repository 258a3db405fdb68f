/* The table of anchors, by instruction. */
#include "vm/jit/trace.h"

#include <stdlib.h>

enum {
    FIRST_ANCHORS = 256
};

static uint32_t home_of(const Code *pc, uint32_t capacity) {
    return (uint32_t)((uintptr_t)pc * 0x9E3779B97F4A7C15U >> 32) & (capacity - 1);
}

static Anchor *probe(Anchor *anchors, uint32_t capacity, const Code *pc) {
    for (uint32_t at = home_of(pc, capacity);; at = (at + 1) & (capacity - 1)) {
        if (anchors[at].pc == pc || !anchors[at].pc) {
            return &anchors[at];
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
    proto->profile.jit = jit;
    jit->anchor_count++;
    anchor = probe(jit->anchors, jit->anchor_capacity, pc);
    anchor->pc = pc;
    return anchor;
}

/* Those that had been pushed past it move back, so that no search stops short of them. */
static void remove_anchor(Jit *jit, Anchor *anchor) {
    const uint32_t mask = jit->anchor_capacity - 1;
    uint32_t hole = (uint32_t)(anchor - jit->anchors);
    for (uint32_t at = (hole + 1) & mask; jit->anchors[at].pc; at = (at + 1) & mask) {
        uint32_t home = home_of(jit->anchors[at].pc, jit->anchor_capacity);
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            jit->anchors[hole] = jit->anchors[at];
            hole = at;
        }
    }
    jit->anchors[hole] = (Anchor){0};
    jit->anchor_count--;
}

void anchors_forget(Jit *jit, const Proto *proto) {
    for (uint32_t at = 0; at < proto->code_length; at += instruction_length(&proto->code[at])) {
        Anchor *anchor = anchor_find(jit, &proto->code[at]);
        if (anchor) {
            remove_anchor(jit, anchor);
        }
    }
}
