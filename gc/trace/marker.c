/* The mark loop.
 *
 * Unmarked objects pass from the stack through a short queue, in which they are prefetched. An
 * object is marked as it leaves that queue, over its whole extent, so the sweeper never reads it.
 * When the stack is full and cannot grow, objects are flagged grey where they lie, and their units
 * are walked later. */
#include "gc/heap/survey.h"
#include "gc/trace/mark.h"

#include <string.h>

enum {
    LEAST_STACK_BYTES = 32 * KIB,
    QUEUE_SIZE = 32,
    /* Room above the limit for one object's `ref_bits`, the queue, and one array's halves. */
    STACK_MARGIN = 32 + QUEUE_SIZE + 32,

    STACK_SLICE_FRAMES = 128,
    /* A slice is | 2 * first + count: 25 | the header's word index: 38 | 1 |, in pieces of about
     * SLICE_WORDS. `count` is a power of two that divides `first`, so the sum gives both. */
    SLICE_RANGE_SHIFT = 39,
};

static size_t slice_offset(uint64_t entry) {
    return (entry & (((uint64_t)1 << SLICE_RANGE_SHIFT) - 2)) * 4;
}

/* Slices stay when a full stack is emptied, so they may take no more than a quarter of it. */
static bool has_room_for_slice(const struct marker *marker) {
    return marker->slices < (size_t)(marker->limit - marker->base) / 4;
}

static void set_limit(struct marker *marker) {
    marker->limit = (uint64_t *)(marker->stack->base + marker->stack->charged) - STACK_MARGIN;
}

static void make_grey(struct marker *marker, size_t offset) {
    struct unit *const unit = &marker->space.units[offset / UNIT_BYTES];
    const uint16_t within = offset % UNIT_BYTES;
    __atomic_fetch_or((uint64_t *)(marker->space.base + offset), HEADER_GREY, __ATOMIC_RELAXED);
    if (!(LOAD(unit->flags) & UNIT_GREY)) {
        unit_set_flag(unit, UNIT_GREY);
        unit->first_grey = within;
        unit->next_grey = marker->leader->first_grey;
        marker->leader->first_grey = (uint32_t)(offset / UNIT_BYTES + 1);
    }
    unit->first_grey = (uint16_t)size_min(unit->first_grey, within);
}

static void grow_or_empty(struct marker *marker) {
    if (!marker->cannot_grow &&
        span_charge(marker->tracer.mutator->heap, marker->stack, 2 * marker->stack->charged,
                    marker->crew == NULL ? URGENCY_NEEDED : URGENCY_SPARE)) {
        set_limit(marker);
        return;
    }
    marker->cannot_grow = true;
    uint64_t *kept = marker->base;
    for (const uint64_t *at = marker->base; at < marker->top; at++) {
        if (entry_is_slice(*at)) {
            *kept++ = *at;
        } else if (!marks_test(marker->space.marks, *at)) {
            make_grey(marker, *at);
        }
    }
    marker->top = kept;
}

static void lock_crew(const struct marker *marker) {
    if (marker->crew != NULL) {
        pthread_mutex_lock(&marker->crew->mutex);
    }
}

static void unlock_crew(const struct marker *marker) {
    if (marker->crew != NULL) {
        pthread_mutex_unlock(&marker->crew->mutex);
    }
}

static OUT_OF_LINE void make_room(struct marker *marker) {
    lock_crew(marker);
    grow_or_empty(marker);
    unlock_crew(marker);
}

ALWAYS_INLINE void keep_room(struct marker *marker) {
    if (marker->top >= marker->limit) {
        make_room(marker);
    }
}

ALWAYS_INLINE void note_young_in(const struct space *space, const neap_object *holder) {
    if (space_is_stable(space, (uintptr_t)holder)) {
        unit_set_flag(space_unit(space, header_of(holder)), UNIT_HOLDS_YOUNG);
    }
}

void marker_note(struct marker *marker, uintptr_t reference) {
    if (space_is_young(&marker->space, reference)) {
        note_young_in(&marker->space, marker->tracer.holder);
    }
}

/* Whether a target is marked already cannot be predicted, so that takes no branch. Marks that other
 * cores are writing are too slow to read without a prefetch. */
ALWAYS_INLINE uint64_t *push(const struct space *space, uint64_t *top, uintptr_t reference,
                             const neap_object *holder, bool shared) {
    const size_t offset = space_object_offset(space, reference);
    if (offset < space->stable_bytes) {
        *top = offset;
        return top + (shared || !marks_test(space->marks, offset));
    }
    if (NEAP_UNLIKELY(offset < space->object_bytes)) {
        *top++ = offset;
        note_young_in(space, holder);
    }
    return top;
}

void marker_push(struct marker *marker, uintptr_t reference) {
    keep_room(marker);
    marker->top = push(&marker->space, marker->top, reference, NULL, false);
}

void marker_adopt(struct marker *marker, const uint64_t *entries, size_t count) {
    for (size_t i = 0; i < count; i++) {
        keep_room(marker);
        if (entry_is_slice(entries[i]) && !has_room_for_slice(marker)) {
            make_grey(marker, slice_offset(entries[i]));
        } else {
            marker->slices += entry_is_slice(entries[i]);
            *marker->top++ = entries[i];
        }
    }
}

void marker_rescan(struct marker *marker, const neap_object *object) {
    lock_crew(marker);
    make_grey(marker, space_object_offset(&marker->space, (uintptr_t)object));
    unlock_crew(marker);
}

ALWAYS_INLINE void push_run(struct marker *marker, neap_slots slots, neap_repr repr,
                            struct decoding decoding) {
    const struct space space = marker->space;
    const size_t stride = neap_repr_stride(repr);
    const bool shared = marker->crew != NULL;
    const neap_word *slot = slots.words;
    for (size_t left = slots.count; left != 0;) {
        keep_room(marker);
        uint64_t *top = marker->top;
        const size_t batch = size_min(left, (size_t)(marker->limit - top));
        for (const neap_word *const end = slot + batch * stride; slot != end; slot += stride) {
            const uintptr_t reference = slot_decode(decoding, slot, repr);
            if (reference != 0) {
                top = push(&space, top, reference, marker->tracer.holder, shared);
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

/* Large arrays are often mostly empty, and the C library finds that out fastest. */
static bool is_zero(const neap_word *words, size_t count) {
    return words[0] == 0 && memcmp(words, words + 1, (count - 1) * sizeof *words) == 0;
}

/* Returns the first of some pieces of the holder's `len` entries, or of all of them if there are
 * none, and pushes the others in halves for any marker to take. */
static neap_range split(struct marker *marker, struct pieces pieces, size_t len,
                        size_t entry_words) {
    const size_t offset = space_object_offset(&marker->space, (uintptr_t)marker->tracer.holder);
    const size_t piece = (SLICE_WORDS + entry_words - 1) / entry_words;
    const size_t first = pieces.first;
    size_t count = pieces.count != 0 ? pieces.count
                                     : (size_t)1 << (64 - __builtin_clzll((len - 1) / piece | 1));
    keep_room(marker);
    while (count > 1 && has_room_for_slice(marker)) {
        count /= 2;
        if ((first + count) * piece < len) {
            *marker->top++ = (2 * (first + count) + count) << SLICE_RANGE_SHIFT | offset / 4 | 1;
            marker->slices++;
        }
    }
    const neap_range range = {size_min(first * piece, len), size_min((first + count) * piece, len)};
    marker->tally.longest_slice =
        size_max(marker->tally.longest_slice, (range.end - range.first) * entry_words);
    return range;
}

static const struct plan *plan_of(const struct marker *marker, const neap_object *object) {
    return &marker->tracer.mutator->heap->layouts.plans[neap_object_layout_id(object)];
}

/* The slices of an object that has elements to scan are of those. */
static neap_range split_table(neap_tracer *tracer, size_t count) {
    struct marker *const marker = (struct marker *)tracer;
    const bool can_split = space_object_offset(&marker->space, (uintptr_t)tracer->holder) <
                               marker->space.object_bytes &&
                           !(plan_of(marker, tracer->holder)->traits & PLAN_ELEMENTS) &&
                           count <= UINT32_MAX;
    if (!can_split || (count <= SLICE_WORDS && marker->pieces.count == 0)) {
        return (neap_range){0, count};
    }
    return split(marker, marker->pieces, count, 1);
}

static void scan_elements(struct marker *marker, neap_object *object, const struct plan *plan,
                          struct pieces pieces) {
    const size_t stride = plan->stride_bytes / 8;
    neap_range range = {0, neap_object_len(object)};
    if (range.end * stride > SLICE_WORDS) {
        range = split(marker, pieces, range.end, stride);
        if (is_zero((const neap_word *)object + plan->words - 1 + range.first * stride,
                    (range.end - range.first) * stride)) {
            return;
        }
    }
    trace_elements(&marker->tracer, object, range.first, range.end);
}

static OUT_OF_LINE void scan_slice(struct marker *marker, uint64_t entry) {
    neap_object *const object = marker->space.base + slice_offset(entry) + NEAP_HEADER_BYTES;
    const struct plan *const plan = plan_of(marker, object);
    const size_t range = entry >> SLICE_RANGE_SHIFT;
    const struct pieces pieces = {(range & (range - 1)) / 2, range & -range};
    marker->slices--;
    marker->tally.steps++;
    marker->tracer.holder = object;
    if (plan->traits & PLAN_ELEMENTS) {
        scan_elements(marker, object, plan, pieces);
    } else {
        marker->pieces = pieces;
        trace_beyond_bits(&marker->tracer, object, plan);
        marker->pieces = (struct pieces){0};
    }
}

static OUT_OF_LINE void scan_rest(struct marker *marker, neap_object *object, uint64_t header,
                                  const struct plan *plan) {
    if (header & HEADER_KEY) {
        weak_release_waiters(marker, object);
    }
    if ((header ^ marker->given_flags) & HEADER_RESURRECTED) {
        __atomic_fetch_xor(header_of(object), HEADER_RESURRECTED, __ATOMIC_RELAXED);
    }
    marker->tracer.holder = object;
    if (plan->traits & PLAN_ELEMENTS) {
        scan_elements(marker, object, plan, (struct pieces){0});
    }
    if (plan->traits & (PLAN_FIXED | PLAN_BOX | PLAN_TRACE)) {
        trace_beyond_bits(&marker->tracer, object, plan);
    }
    keep_room(marker);
}

ALWAYS_INLINE void set_marks(uint64_t *word, uint64_t bits, bool shared) {
    if (shared) {
        __atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
    } else {
        *word |= bits;
    }
}

/* Marks the object at `offset` and returns its words, or zero if it was marked already. No block
 * holds an object of more than a unit, so of such a one only the first words need marks. */
ALWAYS_INLINE size_t mark_object(uint64_t *marks, size_t offset, const struct plan *plan,
                                 uint64_t header, bool shared) {
    uint64_t *word = &marks[offset / 512];
    const unsigned shift = offset / 8 % 64;
    const size_t words = plan_words(plan, header) + header / HEADER_HASH_WORD % 2;
    const uint64_t first = (words < 64 ? ((uint64_t)1 << words) - 1 : ~(uint64_t)0) << shift;
    uint64_t bits = LOAD(*word);
    do {
        if (NEAP_UNLIKELY(bits >> shift & 1)) {
            return 0;
        }
    } while (shared && !__atomic_compare_exchange_n(word, &bits, bits | first, true,
                                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    if (!shared) {
        *word = bits | first;
    }
    if (NEAP_UNLIKELY(shift + words > 64) && words <= UNIT_WORDS) {
        size_t left = shift + words - 64;
        for (; left > 64; left -= 64) {
            STORE(*++word, ~(uint64_t)0);
        }
        set_marks(word + 1, ~(uint64_t)0 >> (64 - left), shared);
    }
    return words;
}

ALWAYS_INLINE uint64_t *scan(struct marker *marker, const struct space *space, uint64_t *top,
                             neap_object *object, uint64_t header, const struct plan *plan,
                             bool shared) {
    EACH_SLOT(slot, plan->ref_bits, object, top = push(space, top, *slot, object, shared));
    if (plan->traits & PLAN_CODED) {
        const neap_repr repr = plan->coded_repr;
        const struct decoding decoding = marker->tracer.mutator->heap->layouts.decodings[repr];
        EACH_SLOT(slot, plan->coded_bits, object,
                  top = push(space, top, slot_decode(decoding, slot, repr), object, shared));
    }
    if (NEAP_UNLIKELY(plan->traits & PLAN_MORE_REFS ||
                      (header ^ marker->given_flags) & (HEADER_KEY | HEADER_RESURRECTED) ||
                      top >= marker->limit)) {
        marker->top = top;
        scan_rest(marker, object, header, plan);
        top = marker->top;
    }
    return top;
}

ALWAYS_INLINE bool step(struct marker *marker, ptrdiff_t steps, bool shared) {
    const struct space space = marker->space;
    const struct plan *const plans = marker->tracer.mutator->heap->layouts.plans;
    uint64_t *top = marker->top;
    uint64_t queue[QUEUE_SIZE] = {0};
    size_t in = 0;
    size_t out = 0;
    while ((ptrdiff_t)out < steps && (top != marker->base || in != out)) {
        if (NEAP_LIKELY(top != marker->base)) {
            const uint64_t entry = *--top;
            if (NEAP_UNLIKELY(entry_is_slice(entry))) {
                marker->top = top;
                scan_slice(marker, entry);
                top = marker->top;
                steps -= SLICE_WORDS / 8;
                continue;
            }
            __builtin_prefetch(space.base + entry);
            __builtin_prefetch(space.base + entry + 32);
            if (shared) {
                os_prefetch_to_write(&space.marks[entry / 512]);
            }
            queue[in++ % QUEUE_SIZE] = entry;
            if (in - out < QUEUE_SIZE) {
                continue;
            }
        }
        const size_t offset = queue[out++ % QUEUE_SIZE];
        neap_word *const header = (neap_word *)(space.base + offset);
        const uint64_t word = LOAD(*header);
        const struct plan *const plan = &plans[header_layout_id(word)];
        const size_t words = mark_object(space.marks, offset, plan, word, shared);
        if (words != 0) {
            marker->tally.objects++;
            marker->tally.words += words;
            marker->tally.stable_words += offset < space.stable_bytes ? words : 0;
            top = scan(marker, &space, top, header + 1, word, plan, shared);
        }
    }
    while (in != out) {
        *top++ = queue[--in % QUEUE_SIZE];
    }
    marker->top = top;
    marker->tracer.holder = NULL;
    keep_room(marker);
    return marker->top == marker->base;
}

bool marker_step(struct marker *marker, size_t steps) {
    return marker->crew != NULL ? step(marker, (ptrdiff_t)steps, true)
                                : step(marker, (ptrdiff_t)steps, false);
}

static bool rescue_grey(neap_object *object, void *context) {
    struct marker *const marker = context;
    const uint64_t header = *header_of(object) & ~(uint64_t)HEADER_GREY;
    marker->tally.steps++;
    if (header == *header_of(object)) {
        return true;
    }
    *header_of(object) = header;
    if (space_is_live(&marker->space, (uintptr_t)object)) {
        const struct plan *const plans = marker->tracer.mutator->heap->layouts.plans;
        marker->top = scan(marker, &marker->space, marker->top, object, header,
                           &plans[header_layout_id(header)], false);
        marker->tracer.holder = NULL;
    } else {
        marker_push(marker, (uintptr_t)object);
    }
    /* A unit can hold more objects than the least stack can. */
    if (marker->top - marker->base > (marker->limit - marker->base) / 2) {
        marker_step(marker, UNIT_WORDS);
    }
    return true;
}

static void walk_grey_unit(struct marker *marker, neap_walk_function *visit) {
    const size_t index = marker->first_grey - 1;
    struct unit *const unit = &marker->space.units[index];
    marker->first_grey = unit->next_grey;
    unit->flags &= ~UNIT_GREY;
    walk_unit(marker->tracer.mutator->heap, index, unit->first_grey, visit, marker);
}

/* Frames that have run since they were passed are scanned again before the cycle ends. */
static void scan_deep_stack(struct marker *marker) {
    struct deep_stack *const deep = &marker->deep_stacks.items[marker->deep_stacks.count - 1];
    const uint32_t end = (uint32_t)size_min(deep->end, fiber_depth(deep->fiber) + (size_t)1);
    deep->end = (uint32_t)size_less(end, STACK_SLICE_FRAMES);
    marker->deep_stacks.count -= deep->end == 0;
    marker->tally.steps += end - deep->end;
    fiber_trace(deep->fiber, deep->end, end, &marker->tracer);
}

/* A helper may not allocate, but finds a few places that the leader has kept for it. */
static bool put_off_stack(struct marker *marker, struct deep_stack deep) {
    struct marker *const leader = marker->leader;
    if (marker->crew == NULL) {
        return VECTOR_PUSH(marker->tracer.mutator->heap, marker->deep_stacks, deep);
    }
    pthread_mutex_lock(&marker->crew->mutex);
    const bool fits = leader->deep_stacks.count < leader->deep_stacks.capacity;
    if (fits) {
        leader->deep_stacks.items[leader->deep_stacks.count++] = deep;
    }
    pthread_mutex_unlock(&marker->crew->mutex);
    return fits;
}

static void push_stack(neap_tracer *tracer, struct fiber *fiber) {
    struct marker *const marker = (struct marker *)tracer;
    const uint32_t end = fiber_depth(fiber) + 1;
    const bool is_sliced = marker->space.object_bytes == marker->space.stable_bytes;
    if (!is_sliced || end <= STACK_SLICE_FRAMES ||
        !put_off_stack(marker, (struct deep_stack){fiber, end})) {
        fiber_trace(fiber, 0, end, tracer);
    }
}

bool marker_advance(struct marker *marker, size_t steps) {
    if (!marker_step(marker, steps)) {
        return false;
    }
    if (marker->first_grey != 0) {
        walk_grey_unit(marker, rescue_grey);
    } else if (marker->deep_stacks.count != 0) {
        scan_deep_stack(marker);
    } else {
        return true;
    }
    return false;
}

void marker_drain(struct marker *marker) {
    while (!marker_advance(marker, PTRDIFF_MAX)) {
    }
}

bool marker_reserve(neap_heap *heap) {
    const size_t half = heap->space.region_bytes / 2;
    char *base = heap->space.mark_stacks;
    for (size_t seat = 0; seat < MOST_MARKERS; seat++) {
        heap->mark_stacks[seat] =
            (struct span){.base = base, .reserved = seat == 0 ? half : half / MOST_MARKERS};
        base += heap->mark_stacks[seat].reserved;
    }
    return span_charge(heap, heap->mark_stacks, LEAST_STACK_BYTES, URGENCY_SPARE);
}

static void start(struct marker *marker, struct mutator *m, uint32_t seat) {
    static const struct tracer_class marking = {.slots = push_slots,
                                                .weak = weak_visit,
                                                .ephemeron = weak_visit_ephemeron,
                                                .range = split_table,
                                                .stack = push_stack};
    struct span *const stack = &m->heap->mark_stacks[seat];
    *marker = (struct marker){
        .tracer = {.class = &marking, .mutator = m},
        .space = m->heap->space,
        .stack = stack,
        .base = (uint64_t *)stack->base,
        .top = (uint64_t *)stack->base,
        .leader = marker,
    };
    set_limit(marker);
}

void marker_start(struct marker *marker, struct mutator *m) {
    start(marker, m, 0);
}

bool marker_start_helper(struct marker *marker, struct marker *leader, uint32_t seat) {
    neap_heap *const heap = leader->tracer.mutator->heap;
    if (!span_charge(heap, &heap->mark_stacks[seat], LEAST_STACK_BYTES, URGENCY_SPARE)) {
        return false;
    }
    start(marker, leader->tracer.mutator, seat);
    marker->space = leader->space;
    marker->crew = &heap->crew;
    marker->leader = leader;
    return true;
}

static void add_tally(struct mark_tally *sum, const struct mark_tally *tally) {
    sum->stable_words += tally->stable_words;
    sum->words += tally->words;
    sum->objects += tally->objects;
    sum->steps += tally->steps;
    sum->longest_slice = size_max(sum->longest_slice, tally->longest_slice);
}

void marker_end_helper(struct marker *marker) {
    add_tally(&marker->leader->helped, &marker->tally);
}

static bool clear_grey(neap_object *object, void *context) {
    (void)context;
    *header_of(object) &= ~(uint64_t)HEADER_GREY;
    return true;
}

void marker_abandon(struct marker *marker) {
    while (marker->first_grey != 0) {
        walk_grey_unit(marker, clear_grey);
    }
    for (size_t i = 0; marker->keys != NULL && i < KEY_TABLES; i++) {
        MAP_EACH(key, &marker->keys[i]) {
            *header_of((neap_object *)key->key) &= ~(uint64_t)HEADER_KEY;
        }
    }
}

void marker_end(struct marker *marker) {
    neap_heap *const heap = marker->tracer.mutator->heap;
    neap_stats *const stats = &marker->tracer.mutator->stats;
    add_tally(&marker->tally, &marker->helped);
    for (size_t seat = 0; seat < MOST_MARKERS; seat++) {
        /* A heap that is full cannot grow them again, so they keep a size that suits it. */
        span_trim(heap, &heap->mark_stacks[seat],
                  size_max(LEAST_STACK_BYTES, marker->tally.words / 8));
    }
    for (size_t i = 0; marker->keys != NULL && i < KEY_TABLES; i++) {
        map_free(heap, &marker->keys[i]);
    }
    table_free(heap, marker->keys, KEY_TABLES * sizeof *marker->keys);
    VECTOR_FREE(heap, marker->waiters);
    VECTOR_FREE(heap, marker->deep_stacks);
    stats->objects_marked += marker->tally.objects;
    stats->objects_marked_by_helpers += marker->helped.objects;
    stats->mark_steps += marker->tally.objects + marker->tally.steps;
    stats->longest_slice_words = size_max(stats->longest_slice_words, marker->tally.longest_slice);
}
