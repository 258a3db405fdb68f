/* Finds an object that escapes from a frame, and the slot through which it does.
 *
 * The log holds slots and not their objects, so a holder is found by a walk. */
#include "gc/profile/recordings.h"
#include "gc/trace/copier.h"

enum {
    MOST_ENTRIES_READ = 256
};

/* Its walker is done once it has an edge to an object that the frame owns. */
struct finder {
    struct walker walker;
    const struct marks *from;
    const neap_word *slot;
    const neap_object *target;
};

static bool find_owned(struct walker *walker, const struct edge *edge) {
    struct finder *const finder = (struct finder *)walker;
    const struct young *const young = &local_of(walker->tracer.mutator)->young;
    const char *const header = (const char *)(edge->target - NEAP_HEADER_BYTES);
    finder->slot = edge->slot;
    finder->target = (const neap_object *)edge->target;
    return !young_is_above(young, header, finder->from) ||
           header >= region_top(young, region_of(young, header));
}

struct phrase escape_as_result(struct mutator *m, const struct evacuation *plan) {
    struct finder finder = {walker_for(m, find_owned), .from = &plan->from};
    neap_trace_slots(&finder.walker.tracer, plan->handed);
    if (plan->carries_frame) {
        roots_trace_frame(&m->local, &finder.walker.tracer);
    }
    return finder.walker.is_done
               ? say("'%.80s' %s", layout_of(m, finder.target)->spec.name,
                     plan->carries_frame ? "carried round the loop" : "as the result")
               : (struct phrase){""};
}

/* An object starts at the arena mark of each frame that is above the floor. */
static const char *start_below(const struct mutator *m, enum region_kind kind,
                               struct finder *finder) {
    for (const neap_frame *frame = m->public.frame; kind == REGION_ARENA;
         frame--, finder->walker.work++) {
        if (frame->arena_mark <= (const char *)finder->slot) {
            return frame->arena_mark;
        }
        if (frame->state & FRAME_ON_FLOOR || frame == m->local.fiber->public.frames) {
            break;
        }
    }
    return m->local.young.regions[kind].span.base;
}

/* Null if the slot is outside the heap, or where another thread may be allocating. */
static const neap_object *find_holder(struct mutator *m, struct finder *finder) {
    const enum region_kind kind = region_of(&m->local.young, finder->slot);
    if (kind == OWNED_REGIONS) {
        finder->walker.work += PAGE_WORDS / 2;
        return !heap_is_shared(m->heap) && stable_of(m)->sweep.state == SWEEP_DONE
                   ? spaces_object_around(&m->heap->spaces, finder->slot)
                   : NULL;
    }
    const neap_word *header = (const neap_word *)start_below(m, kind, finder);
    for (size_t words; header + (words = object_words(&m->heap->layouts, *header)) <= finder->slot;
         finder->walker.work++) {
        header += words;
    }
    return header + 1;
}

static struct phrase name_store(struct mutator *m, struct finder *finder, uint64_t entry) {
    if (entry_kind(entry) == ENTRY_STACK) {
        return say("a local of another frame");
    }
    const neap_object *const holder =
        entry_kind(entry) == ENTRY_WHOLE ? entry_address(entry) + 1 : find_holder(m, finder);
    if (holder == NULL) {
        return address_is_in_heap(map_of(m), finder->slot)
                   ? say("an object that other threads can reach")
                   : say("a global, a handle or a buffer outside the heap");
    }
    const neap_layout *const layout = layout_of(m, holder);
    const size_t index = word_index(holder, finder->slot);
    return say("%.200s of '%.80s'",
               index < layout->fixed_words ? name_word(layout, index).text : "an element",
               layout->spec.name);
}

struct phrase escape_by_store(struct mutator *m, const struct evacuation *plan, uint64_t dice,
                              uint64_t *work) {
    struct finder finder = {walker_for(m, find_owned), .from = &plan->from};
    struct phrase escape = {""};
    const size_t count = m->local.young.log.count - plan->from.log;
    for (size_t i = 0; i < size_min(count, MOST_ENTRIES_READ) && !finder.walker.is_done; i++) {
        const uint64_t entry = m->local.young.log.entries[plan->from.log + (dice + i) % count];
        finder.walker.work++;
        if (!log_holder_is_above(&m->local, entry, &plan->from, plan->bp)) {
            trace_entry(&finder.walker.tracer, entry);
        }
        if (finder.walker.is_done) {
            escape = say("'%.80s' in %s", layout_of(m, finder.target)->spec.name,
                         name_store(m, &finder, entry).text);
        }
    }
    *work += finder.walker.work;
    return escape;
}
