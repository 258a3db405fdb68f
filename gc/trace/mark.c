/* The marker.
 *
 * Unmarked objects pass from the stack through a short queue, in which they are prefetched. An
 * object is marked as it leaves that queue, over its whole extent, so the sweeper never reads it.
 * When the stack is full and cannot grow, an object is flagged grey where it lies, and its unit is
 * walked later. */
#include "gc/trace/mark.h"

#include "gc/heap/survey.h"

#include <string.h>

enum {
    LEAST_STACK_BYTES = 32 * KIB,
    QUEUE_SIZE = 32,
    STACK_MARGIN = 64, /* room above the limit for one object's `ref_bits`, and a slice */
    SLICE_WORDS = 256,
    /* A slice is two entries: the next element's index, and above it the header's offset. */
    TAG_SLICE = 1,
    TAG_INDEX = 2,
};

bool mark_start(neap_heap *heap) {
    return span_charge(heap, &heap->mark_stack, LEAST_STACK_BYTES, URGENCY_SPARE);
}

static void set_limit(struct marker *marker) {
    const struct span *const span = &marker->tracer.mutator->heap->mark_stack;
    marker->limit = (uint64_t *)(span->base + span->charged) - STACK_MARGIN;
}

static void make_grey(struct marker *marker, size_t offset) {
    const struct space *const space = marker->space;
    struct unit *const unit = &space->units[offset / UNIT_BYTES];
    const uint16_t within = offset % UNIT_BYTES;
    *(neap_word *)(space->base + offset) |= HEADER_GREY;
    if (!(unit->flags & UNIT_GREY)) {
        unit->flags |= UNIT_GREY;
        unit->first_grey = within;
        unit->next_grey = marker->first_grey;
        marker->first_grey = (uint32_t)(offset / UNIT_BYTES + 1);
    }
    unit->first_grey = (uint16_t)size_min(unit->first_grey, within);
}

/* Drops the entries that are marked already and, if asked, greys the others. */
static void thin_stack(struct marker *marker, bool greys) {
    uint64_t *kept = marker->base;
    for (const uint64_t *at = marker->base; at < marker->top; at++) {
        if (*at % 8 != 0 || (!greys && !bits_test(marker->space->marks, *at / 8))) {
            *kept++ = *at;
        } else if (!bits_test(marker->space->marks, *at / 8)) {
            make_grey(marker, *at);
        }
    }
    marker->top = kept;
}

static OUT_OF_LINE void make_room(struct marker *marker) {
    neap_heap *const heap = marker->tracer.mutator->heap;
    thin_stack(marker, false);
    uint64_t *const half = marker->base + (marker->limit - marker->base) / 2;
    if (marker->top <= half) {
        return;
    }
    if (!marker->cannot_grow) {
        marker->cannot_grow =
            !span_charge(heap, &heap->mark_stack, 2 * heap->mark_stack.charged, URGENCY_SPARE);
        set_limit(marker);
    }
    if (marker->cannot_grow) {
        thin_stack(marker, true);
    }
}

void marker_push(struct marker *marker, uintptr_t reference) {
    const size_t offset = space_object_offset(marker->space, reference);
    if (offset < marker->space->object_bytes) {
        if (marker->top >= marker->limit) {
            make_room(marker);
        }
        *marker->top++ = offset;
    }
}

ALWAYS_INLINE void note_young_in(const struct space *space, const neap_object *holder) {
    if (space_is_stable(space, (uintptr_t)holder)) {
        space_unit(space, header_of(holder))->flags |= UNIT_HOLDS_YOUNG;
    }
}

void marker_note(struct marker *marker, uintptr_t reference) {
    if (space_is_young(marker->space, reference)) {
        note_young_in(marker->space, marker->tracer.holder);
    }
}

/* Whether a target is marked already cannot be predicted, so that takes no branch. */
ALWAYS_INLINE uint64_t *push(const struct space *space, uint64_t *top, uintptr_t reference,
                             const neap_object *holder) {
    const size_t offset = space_object_offset(space, reference);
    if (offset < space->stable_bytes) {
        *top = offset;
        return top + !bits_test(space->marks, offset / 8);
    }
    if (NEAP_UNLIKELY(offset < space->object_bytes)) {
        *top++ = offset;
        note_young_in(space, holder);
    }
    return top;
}

ALWAYS_INLINE void push_run(struct marker *marker, neap_slots slots, neap_repr repr,
                            struct decoding decoding) {
    const struct space space = *marker->space;
    const size_t stride = neap_repr_stride(repr);
    const neap_word *slot = slots.words;
    for (size_t left = slots.count; left != 0;) {
        if (marker->top >= marker->limit) {
            make_room(marker);
        }
        uint64_t *top = marker->top;
        const size_t batch = size_min(left, (size_t)(marker->limit - top));
        for (const neap_word *const end = slot + batch * stride; slot != end; slot += stride) {
            const uintptr_t reference = slot_decode(decoding, slot, repr);
            if (reference != 0) {
                top = push(&space, top, reference, marker->tracer.holder);
            }
        }
        marker->top = top;
        left -= batch;
    }
}

static void push_slots(neap_tracer *tracer, neap_slots slots) {
    struct marker *const marker = (struct marker *)tracer;
    const struct decoding *const decodings = tracer->mutator->heap->layouts.decodings;
    if (slots.repr <= NEAP_REPR_FOREIGN) {
        push_run(marker, slots, NEAP_REPR_REF, (struct decoding){0, 0, ~(uint64_t)0});
    } else if (slots.repr == NEAP_REPR_PAIRED) {
        push_run(marker, slots, NEAP_REPR_PAIRED, decodings[NEAP_REPR_PAIRED]);
    } else {
        push_run(marker, slots, NEAP_REPR_TAGGED, decodings[slots.repr]);
    }
}

static void scan_slice(struct marker *marker, size_t offset, size_t first) {
    struct mutator *const m = marker->tracer.mutator;
    neap_object *const object = marker->space->base + offset + NEAP_HEADER_BYTES;
    const size_t stride =
        m->heap->layouts.plans.items[neap_object_layout_id(object)].stride_bytes / 8;
    size_t end = neap_object_len(object);
    if ((end - first) * stride > SLICE_WORDS) {
        end = first + size_max(SLICE_WORDS / stride, 1);
        /* Slices cannot be made grey, so they may take no more than a quarter of the stack. */
        if (marker->slices < (size_t)(marker->limit - marker->base) / 8) {
            marker->slices++;
            *marker->top++ = end << 3 | TAG_INDEX;
            *marker->top++ = offset | TAG_SLICE;
        } else {
            end = neap_object_len(object);
        }
        m->stats.longest_slice_words =
            size_max(m->stats.longest_slice_words, (end - first) * stride);
    }
    marker->tracer.holder = object;
    trace_elements(&marker->tracer, object, first, end);
}

static OUT_OF_LINE void scan_rest(struct marker *marker, size_t offset, const struct plan *plan) {
    neap_word *const header = (neap_word *)(marker->space->base + offset);
    if (*header & HEADER_KEY) {
        weak_release_waiters(marker, header + 1);
    }
    if (plan->traits & PLAN_ELEMENTS) {
        scan_slice(marker, offset, 0);
    }
    if (plan->traits & (PLAN_FIXED | PLAN_BOX | PLAN_TRACE)) {
        marker->tracer.holder = header + 1;
        trace_beyond_bits(&marker->tracer, header + 1, plan);
    }
}

/* No block holds an object of more than a unit, so only its first word needs a mark. */
static OUT_OF_LINE void mark_long(uint64_t *marks, size_t first, size_t words) {
    bits_fill(marks, first, words <= UNIT_WORDS ? words : 1, true);
}

/* Marks the object at `offset` and returns its words, or zero if it was marked already. */
ALWAYS_INLINE size_t mark_object(uint64_t *marks, size_t offset, const struct plan *plan,
                                 uint64_t header) {
    const uint64_t bits = marks[offset / 512];
    const unsigned shift = offset / 8 % 64;
    if (NEAP_UNLIKELY(bits >> shift & 1)) {
        return 0;
    }
    const size_t words = plan_words(plan, header) + header / HEADER_HASH_WORD % 2;
    if (NEAP_LIKELY(shift + words <= 64)) {
        marks[offset / 512] = bits | ~(uint64_t)0 >> (64 - words) << shift;
    } else if (shift + words < 128) {
        marks[offset / 512] = bits | ~(uint64_t)0 << shift;
        marks[offset / 512 + 1] |= ((uint64_t)1 << (shift + words) % 64) - 1;
    } else {
        mark_long(marks, offset / 8, words);
    }
    return words;
}

static void drain_stack(struct marker *marker) {
    const struct space space = *marker->space;
    const struct plan *const plans = marker->tracer.mutator->heap->layouts.plans.items;
    uint64_t *top = marker->top;
    uint64_t queue[QUEUE_SIZE];
    size_t in = 0;
    size_t out = 0;
    while (top != marker->base || in != out) {
        if (NEAP_LIKELY(top != marker->base)) {
            const uint64_t entry = *--top;
            if (NEAP_UNLIKELY(entry & TAG_SLICE)) {
                marker->top = top - 1;
                marker->slices--;
                scan_slice(marker, entry - TAG_SLICE, top[-1] >> 3);
                top = marker->top;
                marker->steps++;
                continue;
            }
            __builtin_prefetch(space.base + entry);
            __builtin_prefetch(space.base + entry + 32);
            queue[in++ % QUEUE_SIZE] = entry;
            if (in - out < QUEUE_SIZE) {
                continue;
            }
        }
        const size_t offset = queue[out++ % QUEUE_SIZE];
        const neap_word *const header = (neap_word *)(space.base + offset);
        const uint64_t word = *header;
        const struct plan *const plan = &plans[header_layout_id(word)];
        const size_t words = mark_object(space.marks, offset, plan, word);
        if (words == 0) {
            continue;
        }
        marker->objects++;
        marker->live_words += offset < space.stable_bytes ? words : 0;
        EACH_PLAIN_SLOT(slot, plan, header + 1, top = push(&space, top, *slot, header + 1));
        if (NEAP_UNLIKELY(plan->traits & PLAN_MORE_REFS || word & HEADER_KEY ||
                          top >= marker->limit)) {
            marker->top = top;
            scan_rest(marker, offset, plan);
            if (marker->top >= marker->limit) {
                make_room(marker);
            }
            top = marker->top;
        }
    }
    marker->top = top;
}

static bool rescue_grey(neap_object *object, void *context) {
    struct marker *const marker = context;
    marker->steps++;
    if (*header_of(object) & HEADER_GREY) {
        *header_of(object) &= ~(uint64_t)HEADER_GREY;
        marker_push(marker, (uintptr_t)object);
        drain_stack(marker);
    }
    return true;
}

void marker_drain(struct marker *marker) {
    drain_stack(marker);
    while (marker->first_grey != 0) {
        const size_t index = marker->first_grey - 1;
        struct unit *const unit = &marker->space->units[index];
        marker->first_grey = unit->next_grey;
        unit->flags &= ~UNIT_GREY;
        walk_unit(marker->tracer.mutator->heap, index, unit->first_grey, rescue_grey, marker);
    }
    marker->tracer.holder = NULL;
}

struct marking mark_heap(struct mutator *m, neap_slots handed) {
    static const struct tracer_class marking_class = {push_slots, weak_visit, weak_visit_ephemeron,
                                                      false};
    neap_heap *const heap = m->heap;
    pages_clear_marks(heap);
    for (int kind = 0; kind < OWNED_REGIONS; kind++) {
        memset(space_marks_of(&heap->space, m->young.regions[kind].span.base), 0,
               round_up(region_height(&m->young, kind), 512) / 64);
    }
    struct marker marker = {
        .tracer = {.class = &marking_class, .mutator = m},
        .space = &heap->space,
        .base = (uint64_t *)heap->mark_stack.base,
        .top = (uint64_t *)heap->mark_stack.base,
    };
    set_limit(&marker);
    roots_trace_all(m, handed, &marker.tracer);
    marker_drain(&marker);
    const bool found_dead = weak_finish(&marker, handed);
    span_trim(heap, &heap->mark_stack, LEAST_STACK_BYTES);
    m->stats.objects_marked += marker.objects;
    m->stats.mark_steps += marker.objects + marker.steps;
    return (struct marking){8 * marker.live_words, found_dead};
}

static bool trace_if_marked(neap_object *object, void *context) {
    neap_tracer *const tracer = context;
    if (space_is_live(&tracer->mutator->heap->space, (uintptr_t)object)) {
        trace_object(tracer, object);
    }
    return true;
}

void trace_marked_range(neap_tracer *tracer, const char *start, size_t bytes) {
    const neap_heap *const heap = tracer->mutator->heap;
    size_t at = space_offset(&heap->space, start) / 8;
    const size_t end = at + bytes / 8;
    while ((at = bits_find(heap->space.marks, at, end, true)) < end) {
        neap_word *const header = (neap_word *)heap->space.base + at;
        at += object_words(&heap->layouts, *header);
        trace_object(tracer, header + 1);
    }
}

void trace_marked_units(neap_tracer *tracer, enum unit_flag flag) {
    const neap_heap *const heap = tracer->mutator->heap;
    for (size_t index = 0; index < heap->stable.frontier; index++) {
        const uint8_t flags = heap->space.units[index].flags;
        if (flags & flag && flags & UNIT_BLOCK) {
            trace_marked_range(tracer, heap->space.base + index * UNIT_BYTES, UNIT_BYTES);
        } else if (flags & flag) {
            walk_unit(heap, index, 0, trace_if_marked, tracer);
        }
    }
}
