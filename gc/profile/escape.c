/* Finds an object that escapes from a frame, and the slot through which it does.
 *
 * The log holds slots and not their objects, so a holder is found by a walk. */
#include "gc/check/fault.h"
#include "gc/profile/ledger.h"
#include "gc/runtime/heap.h"
#include "gc/trace/copier.h"

enum {
    MOST_ENTRIES_READ = 256
};

struct finder {
    neap_tracer tracer;
    const struct marks *from;
    const neap_word *slot;
    const neap_object *target; /* the first that the frame owns */
    uint64_t work;
};

static void find_owned(neap_tracer *tracer, neap_slots slots) {
    struct finder *const finder = (struct finder *)tracer;
    const struct mutator *const m = inner(tracer->mutator);
    for (size_t i = 0; i < slots.count && finder->target == NULL; i++, finder->work++) {
        const neap_word *const slot = slots.words + i * neap_repr_stride(slots.repr);
        const uintptr_t target = slot_target(&m->heap->layouts, slot, slots.repr);
        const char *const header = (const char *)(target - NEAP_HEADER_BYTES);
        if (young_is_above(&m->local.young, header, finder->from) &&
            header < region_top(&m->local.young, region_of(&m->local.young, header))) {
            finder->slot = slot;
            finder->target = (const neap_object *)target;
        }
    }
}

static struct finder finder_of(const struct mutator *m, const struct evacuation *plan) {
    static const struct tracer_class finding = {.slots = find_owned};
    return (struct finder){tracer_for(local_of(&m->public), &finding), .from = &plan->from};
}

static const char *layout_name(const struct mutator *m, const neap_object *object) {
    return object_layout(&m->heap->layouts, object)->public.spec.name;
}

static struct label label_escape(const struct finder *finder, const char *how, const char *holder) {
    struct label label = {""};
    if (finder->target != NULL) {
        snprintf(label.text, sizeof label.text, "'%.80s' %.210s%s%.80s%s",
                 layout_name(inner(finder->tracer.mutator), finder->target), how,
                 holder ? " '" : "", holder ? holder : "", holder ? "'" : "");
    }
    return label;
}

struct label escape_as_result(const struct mutator *m, const struct evacuation *plan) {
    struct finder finder = finder_of(m, plan);
    neap_trace_slots(&finder.tracer, plan->handed);
    if (plan->carries_frame) {
        roots_trace_frame(local_of(&m->public), &finder.tracer);
    }
    return label_escape(&finder, plan->carries_frame ? "carried round the loop" : "as the result",
                        NULL);
}

/* An object starts at the arena mark of each frame that is above the floor. */
static const char *start_below(const struct mutator *m, enum region_kind kind,
                               struct finder *finder) {
    for (const neap_frame *frame = m->public.frame; kind == REGION_ARENA; frame--, finder->work++) {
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
        finder->work += PAGE_WORDS / 2;
        return !heap_is_shared(m->heap) && stable_of(m)->sweep.state == SWEEP_DONE
                   ? spaces_object_around(&m->heap->spaces, finder->slot)
                   : NULL;
    }
    const neap_word *header = (const neap_word *)start_below(m, kind, finder);
    for (size_t words; header + (words = object_words(&m->heap->layouts, *header)) <= finder->slot;
         finder->work++) {
        header += words;
    }
    return header + 1;
}

static struct label label_store(struct mutator *m, struct finder *finder, uint64_t entry) {
    if (entry_kind(entry) == ENTRY_STACK) {
        return label_escape(finder, "in a local of another frame", NULL);
    }
    const neap_object *const holder =
        entry_kind(entry) == ENTRY_WHOLE ? entry_address(entry) + 1 : find_holder(m, finder);
    if (holder == NULL) {
        return label_escape(finder,
                            address_is_in_heap(map_of(m), finder->slot)
                                ? "in an object that other threads can reach"
                                : "in a global, a handle or a buffer outside the heap",
                            NULL);
    }
    const neap_layout *const layout = &object_layout(&m->heap->layouts, holder)->public;
    const size_t index = ((uintptr_t)finder->slot - (uintptr_t)holder) / sizeof(neap_word);
    struct label how = {"in an element of"};
    if (index < layout->fixed_words) {
        snprintf(how.text, sizeof how.text, "in %s of", name_word(layout, index).text);
    }
    return label_escape(finder, how.text, layout->spec.name);
}

struct label escape_by_store(struct mutator *m, const struct evacuation *plan, uint64_t dice,
                             uint64_t *work) {
    struct finder finder = finder_of(m, plan);
    struct label label = {""};
    const size_t count = m->local.young.log.count - plan->from.log;
    for (size_t i = 0; i < size_min(count, MOST_ENTRIES_READ) && finder.target == NULL; i++) {
        const uint64_t entry = m->local.young.log.entries[plan->from.log + (dice + i) % count];
        finder.work++;
        if (!log_holder_is_above(&m->local, entry, &plan->from, plan->bp)) {
            trace_entry(&finder.tracer, entry);
        }
        if (finder.target != NULL) {
            label = label_store(m, &finder, entry);
        }
    }
    *work += finder.work;
    return label;
}
