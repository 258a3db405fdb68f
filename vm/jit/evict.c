/* Dropping traces: those that refer to a function which has been freed, those that have turned out
 * badly, and the oldest when there is no room for more.
 *
 * A trace is doomed at any time, even while it runs, and evicted by the driver between traces. Its
 * side traces go with it, and jumps to it are aimed at the driver again. */
#include "vm/jit/target.h"

#include <stdlib.h>

enum {
    MAX_KEPT_BYTES = 32 << 20
};

void trace_doom(Jit *jit, Trace *trace) {
    trace->is_doomed = jit->has_doomed = true;
}

void traces_doom_all(Jit *jit) {
    for (Trace *trace = jit->oldest; trace; trace = trace->newer) {
        trace_doom(jit, trace);
    }
    jit->recording = false;
}

void dependency_add(Dependency *dependency, Trace *trace, Proto *proto) {
    Dependency **first = &proto->profile.dependents;
    *dependency = (Dependency){trace, *first, first};
    if (*first) {
        (*first)->link = &dependency->next;
    }
    *first = dependency;
}

static void dependency_remove(Dependency *dependency) {
    if (dependency->link) {
        *dependency->link = dependency->next;
        if (dependency->next) {
            dependency->next->link = dependency->link;
        }
        dependency->link = NULL;
    }
}

void jit_unfold(Proto *proto) {
    proto->profile.closures = 2;
    if (!proto->profile.is_folded) {
        return;
    }
    proto->profile.is_folded = proto->profile.jit->recording = false;
    for (const Dependency *each = proto->profile.dependents; each; each = each->next) {
        trace_doom(proto->profile.jit, each->trace);
    }
}

void jit_forget(Proto *proto) {
    Jit *jit = proto->profile.jit;
    if (!jit) {
        return;
    }
    jit->recording = false;
    anchors_forget(jit, proto);
    while (proto->profile.dependents) {
        trace_doom(jit, proto->profile.dependents->trace);
        dependency_remove(proto->profile.dependents);
    }
}

/* The place that it started from has to get twice as hot before it is recorded again. */
static void cool(Heat *heat) {
    *heat = (Heat){.evictions = (uint8_t)(heat->evictions + (heat->evictions < UINT8_MAX))};
}

/* Makes nothing that stays lead to the trace. Returns false if the system has refused. */
static bool detach(Jit *jit, const Trace *trace) {
    if (!trace->parent) {
        Anchor *anchor = anchor_find(jit, trace->start);
        if (anchor && anchor->trace == trace) {
            anchor->trace = NULL;
            cool(&anchor->heat);
        }
        dispatch_of(jit->machine, trace->start)->pc = NULL;
        return true;
    }
    if (trace->parent->is_doomed) {
        return true;
    }
    Exit *exit = &trace->parent->exits[trace->parent_exit];
    trace->root->side_traces--;
    cool(&exit->heat);
    return code_aim_exit(jit, trace->parent, exit, trace->parent->code + exit->stub);
}

static bool detach_doomed(Jit *jit) {
    bool done = true;
    for (Trace *trace = jit->oldest; trace; trace = trace->newer) {
        trace->is_doomed |= trace->parent && trace->parent->is_doomed;
        if (trace->is_doomed) {
            done &= detach(jit, trace);
        } else if (trace->target && trace->target->is_doomed) {
            trace->target = NULL;
            done &= code_aim(jit, trace, &trace->link, 1, trace->code + trace->link);
        }
    }
    return done;
}

static void release(Jit *jit, Trace *trace) {
    for (uint32_t i = 0; i < trace->dependency_count; i++) {
        dependency_remove(&trace->dependencies[i]);
    }
    code_release(jit, trace);
    jit->traces[trace->number] = NULL;
    jit->trace_count--;
    jit->kept_bytes -= trace->kept_bytes;
    jit->statistics.evictions++;
    free(trace);
}

void traces_evict(Jit *jit) {
    if (!detach_doomed(jit)) {
        jit->broken = true;
        traces_doom_all(jit);
        detach_doomed(jit);
    }
    jit->newest = NULL;
    for (Trace **link = &jit->oldest; *link;) {
        Trace *trace = *link;
        if (trace->is_doomed) {
            *link = trace->newer;
            release(jit, trace);
        } else {
            jit->newest = trace;
            link = &trace->newer;
        }
    }
    jit->has_doomed = false;
}

/* Code is placed in a ring, so what lies ahead of the newest trace is the oldest. */
bool traces_make_room(Jit *jit) {
    if (jit->code_used + MAX_TRACE_BYTES > CODE_BYTES) {
        jit->code_used = jit->stub_bytes;
    }
    const uint8_t *next = jit->code + jit->code_used;
    bool is_full = jit->trace_count == MAX_TRACES || jit->kept_bytes > MAX_KEPT_BYTES;
    uint32_t surplus = is_full ? jit->trace_count / 64 + 1 : 0;
    for (Trace *trace = jit->oldest;
         trace && (surplus > 0 || (size_t)(trace->code - next) < MAX_TRACE_BYTES);
         trace = trace->newer) {
        trace_doom(jit, trace);
        surplus -= surplus > 0;
    }
    return !jit->has_doomed;
}
