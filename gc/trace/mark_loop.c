/* The mark loop.
 *
 * Marking an object sets one bit and does not touch it, and a leaf among its like is never loaded.
 * Each round has three short loops: it prefetches a batch of objects, gathers the targets of the
 * batch before with no branch, and then marks those. What tracers report is gathered too.
 */
#include "gc/trace/gather.h"
#include "gc/trace/marker.h"

#include <string.h>

enum {
    GATHERED_AT_ONCE = 2 * SHORT_WORDS, /* of an array */
    CACHED_PAGES = 8 * MIB / PAGE_BYTES,
    NARROW_STACK = 3,
    MOST_WAITING = 256, /* targets that are gathered outside a batch */
};

ALWAYS_INLINE struct gathering gathering_for(const struct marker *marker) {
    return (struct gathering){marker->found,
                              marker->map.object_bytes / 8,
                              &marker->tracer.layouts->decodings[NEAP_REPR_PAIRED],
                              {SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX}};
}

static bool fits_cache(const struct marker *marker) {
    return marker_pages(marker)->resident <= CACHED_PAGES;
}

static OUT_OF_LINE void note_resurrection(struct marker *marker, size_t target) {
    const size_t page = target / PAGE_WORDS;
    marker->resurrected_bytes +=
        8 * object_words(marker->tracer.layouts, *word_address(&marker->map, target));
    if (marker->saves_marks && 8 * target < marker->map.stable_bytes &&
        !page_is(marker_pages(marker), PAGES_SAVED, page)) {
        page_put(marker_pages(marker), PAGES_SAVED, page, true);
        memcpy(marker->map.swept_marks + page * PAGE_MARK_WORDS,
               marker->map.marks + page * PAGE_MARK_WORDS, PAGE_MARK_WORDS * sizeof(uint64_t));
    }
}

/* Keeps the compiler from turning arithmetic on a flag into a branch, or into longer arithmetic. */
ALWAYS_INLINE size_t opaque(size_t value) {
    __asm__("" : "+r"(value));
    return value;
}

/* Sets a mark, and returns whether it was clear. Neighbours wait less for each other if they share
 * only a byte. */
ALWAYS_INLINE size_t set_mark(struct marker *marker, uint64_t *marks, size_t target,
                              enum marker_mode mode) {
    uint8_t *const bytes = (uint8_t *)marks;
    const size_t old = bytes[target / 8];
    const size_t bit = opaque((size_t)1 << target % 8);
    const size_t is_new = (bit & ~old) >> target % 8;
    if (mode == MARKER_RESURRECTING && is_new) {
        note_resurrection(marker, target);
    }
    bytes[target / 8] = (uint8_t)(old | bit);
    return is_new;
}

/* Whether a target is marked already cannot be predicted, so that takes no branch. The price is
 * that each read of a mark waits for the one before, so they had better be in the cache. */
ALWAYS_INLINE void mark_targets(struct marker *marker, enum marker_mode mode) {
    uint64_t *const marks = marker->map.marks;
    const uint8_t *const hints = marker->map.hints;
    const uint64_t *end = marker->found;
    if (!fits_cache(marker)) {
#pragma GCC unroll 4
        for (const uint64_t *at = marker->gathered; at != end; at++) {
            __builtin_prefetch((const uint8_t *)marks + *at / 8);
            __builtin_prefetch(hints + *at / PAGE_WORDS);
        }
    }
    uint64_t *const top = marker->top;
    size_t count = 0;
    uint64_t marked = 0;
#pragma GCC unroll 4
    for (const uint64_t *at = marker->gathered; at != end; at++) {
        const size_t target = *at;
        const size_t hint = hints[target / PAGE_WORDS];
        const size_t is_new = set_mark(marker, marks, target, mode);
        top[count] = target;
        count += is_new & ~hint;
        marked += is_new;
    }
    marker->top = top + count;
    marker->tally.objects += marked;
}

/* The same while others mark too. An atomic write is slow, the more so if another core has read its
 * line. So targets in a row that share a word of marks are set together, and only if one is new. */
ALWAYS_INLINE void mark_shared_body(enum instructions instructions, struct marker *marker) {
    (void)instructions;
    uint64_t *const marks = marker->map.marks;
    const uint8_t *const hints = marker->map.hints;
    uint64_t *const words = marker->gathered;
    uint64_t wanted[STACK_MARGIN];
    size_t last = SIZE_MAX;
    uint64_t bits = 0;
#pragma GCC unroll 4
    for (size_t i = 0, word = SIZE_MAX, end = (size_t)(marker->found - words); i < end; i++) {
        const size_t target = words[i];
        const size_t is_other = opaque(target / 64 != word);
        last += is_other;
        words[last] = word = target / 64;
        wanted[last] = bits = (bits & (is_other - 1)) | (uint64_t)1 << target % 64;
        __builtin_prefetch(&marks[word]);
    }
    uint16_t unmarked[STACK_MARGIN];
    size_t count = 0;
    for (size_t i = 0; i != last + 1; i++) {
        unmarked[count] = (uint16_t)i;
        count += (wanted[i] & ~LOAD(marks[words[i]])) != 0;
    }
    uint64_t *top = marker->top;
    size_t marked = 0;
    for (size_t i = 0; i < count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.ArraySubscript): it rose by ones */
        const size_t word = words[unmarked[i]];
        bits = wanted[unmarked[i]];
        bits &= ~__atomic_fetch_or(&marks[word], bits, __ATOMIC_RELAXED);
        marked += bits_count(bits);
        const size_t hint = hints[word / PAGE_MARK_WORDS];
        bits &= hint % 2 - 1;
        do {
            *top = 64 * word + (size_t)__builtin_ctzll(bits | (uint64_t)1 << 63);
            top += bits != 0;
        } while ((bits &= bits - 1) != 0);
    }
    marker->top = top;
    marker->tally.objects += marked;
}

CPU_TUNED(static, void, mark_shared, (struct marker * marker), (marker))

ALWAYS_INLINE void mark_gathered_body(enum instructions instructions, struct marker *marker) {
    const struct gathering gathering = gathering_for(marker);
    marker->found = sift(instructions, marker->gathered, &gathering);
    if (NEAP_LIKELY(marker->mode == MARKER_ALONE)) {
        mark_targets(marker, MARKER_ALONE);
    } else if (marker->mode == MARKER_SHARING) {
        mark_shared(marker);
    } else {
        mark_targets(marker, MARKER_RESURRECTING);
    }
    marker->found = marker->gathered;
    marker_keep_room(marker);
}

CPU_TUNED(static OUT_OF_LINE, void, mark_gathered, (struct marker * marker), (marker))

ALWAYS_INLINE void keep_gathered(struct marker *marker, uint64_t *end) {
    marker->found = end;
    if (marker->found >= marker->gathered + MOST_WAITING) {
        mark_gathered(marker);
    }
}

ALWAYS_INLINE void push(struct marker *marker, uintptr_t reference) {
    struct gathering gathering = gathering_for(marker);
    gather_one(&gathering, NULL, TARGET_OF(reference_offset(&marker->map, reference)));
    keep_gathered(marker, gathering.next);
}

void marker_push(struct marker *marker, uintptr_t reference) {
    push(marker, reference);
}

/* The processor does not fetch ahead while the marker is busy between two slices. */
ALWAYS_INLINE bool is_zero(const neap_word *words) {
    quad any = {0};
#pragma GCC unroll 16
    for (size_t i = 0; i < GATHERED_AT_ONCE; i += 8) {
        quad line[2];
        memcpy(&line[0], words + i, sizeof *line);
        memcpy(&line[1], words + i + 4, sizeof *line);
        __builtin_prefetch(words + i + SLICE_WORDS);
        any |= line[0] | line[1];
    }
    return (any[0] | any[1] | any[2] | any[3]) == 0;
}

/* Elements of `stride` words. Long arrays are often mostly empty. */
ALWAYS_INLINE void gather_array_body(enum instructions instructions, struct marker *marker,
                                     struct stretch rest, uint32_t stride) {
    const size_t most =
        rest.count <= GATHERED_AT_ONCE ? rest.count : GATHERED_AT_ONCE / stride * stride;
    for (size_t count; rest.count != 0; rest.count -= count, rest.words += count) {
        count = size_min(rest.count, most);
        if (rest.count < GATHERED_AT_ONCE || rest.words[1] != 0 || !is_zero(rest.words)) {
            struct gathering gathering = gathering_for(marker);
            gather(instructions, &gathering, (struct stretch){rest.words, count, rest.window});
            keep_gathered(marker, gathering.next);
        }
    }
}

CPU_TUNED(static, void, gather_array,
          (struct marker * marker, struct stretch rest, uint32_t stride), (marker, rest, stride))

ALWAYS_INLINE void marker_scan_slots_body(enum instructions instructions, neap_tracer *tracer,
                                          neap_slots slots) {
    struct marker *const marker = (struct marker *)tracer;
    const struct stretch run = {slots.words, slots.count * neap_repr_stride(slots.repr),
                                &tracer->layouts->runs[slots.repr - NEAP_REPR_REF]};
    tracer_count(tracer, run.count);
    if (slots.count <= 1 || !decoding_fits_window(tracer->layouts->decodings, slots.repr)) {
        for (; slots.count != 0; slots.count--, slots.words += neap_repr_stride(slots.repr)) {
            push(marker, slot_target(tracer->layouts, slots.words, slots.repr));
        }
    } else if (run.count <= SHORT_WORDS) {
        struct gathering gathering = gathering_for(marker);
        gather(instructions, &gathering, run);
        keep_gathered(marker, gathering.next);
    } else {
        gather_array(marker, run, 2);
    }
}

CPU_TUNED(extern, void, marker_scan_slots, (neap_tracer * tracer, neap_slots slots),
          (tracer, slots))

/* Returns the first of some pieces of the holder's `len` entries, or of all of them if there are
 * none, and pushes the others in halves for any marker to take. */
static neap_range split(struct marker *marker, struct pieces pieces, size_t len,
                        size_t entry_words) {
    const size_t target = reference_offset(&marker->map, (uintptr_t)marker->tracer.holder) / 8;
    const size_t piece = (SLICE_WORDS + entry_words - 1) / entry_words;
    const size_t first = pieces.first;
    size_t count = pieces.count != 0 ? pieces.count
                                     : (size_t)1 << (64 - __builtin_clzll((len - 1) / piece | 1));
    while (count > 1 && marker_has_room_for_slice(marker)) {
        count /= 2;
        if ((first + count) * piece < len) {
            *marker->top++ =
                (uint64_t)1 << 63 | (2 * (first + count) + count) << SLICE_RANGE_SHIFT | target;
            marker->slices++;
        }
    }
    marker_keep_room(marker);
    const neap_range range = {size_min(first * piece, len), size_min((first + count) * piece, len)};
    marker->tally.slice_words += (range.end - range.first) * entry_words;
    marker->tally.longest_slice =
        size_max(marker->tally.longest_slice, (range.end - range.first) * entry_words);
    return range;
}

/* The slices of an object that has elements to scan are of those. */
neap_range marker_split_table(neap_tracer *tracer, size_t count) {
    struct marker *const marker = (struct marker *)tracer;
    const bool can_split =
        reference_offset(&marker->map, (uintptr_t)tracer->holder) < marker->map.object_bytes &&
        !(object_plan(tracer->layouts, tracer->holder)->traits & PLAN_ELEMENTS) &&
        count <= UINT32_MAX;
    if (!can_split || (count <= SLICE_WORDS && marker->pieces.count == 0)) {
        return (neap_range){0, count};
    }
    return split(marker, marker->pieces, count, 1);
}

static void scan_long_tail(struct marker *marker, neap_object *object, const struct plan *plan,
                           struct pieces pieces) {
    const size_t stride = plan->stride_bytes / 8;
    neap_range range = {0, neap_object_len(object)};
    if (range.end * stride > SLICE_WORDS) {
        range = split(marker, pieces, range.end, stride);
    }
    if (plan->traits & PLAN_WIDE_ELEMENTS) {
        trace_elements(&marker->tracer, object, range.first, range.end);
        return;
    }
    gather_array(marker,
                 (struct stretch){plan_elements(plan, object) + range.first * stride,
                                  (range.end - range.first) * stride,
                                  object_layout(marker->tracer.layouts, object)->element_windows},
                 (uint32_t)stride);
}

static OUT_OF_LINE void scan_slice(struct marker *marker, uint64_t entry) {
    neap_object *const object = entry_object(marker, entry);
    const struct plan *const plan = object_plan(marker->tracer.layouts, object);
    const size_t range = entry << 1 >> (SLICE_RANGE_SHIFT + 1);
    const struct pieces pieces = {(range & (range - 1)) / 2, range & -range};
    marker->slices--;
    marker->tally.steps++;
    marker->tracer.holder = object;
    if (plan->traits & PLAN_ELEMENTS) {
        scan_long_tail(marker, object, plan, pieces);
    } else {
        marker->pieces = pieces;
        trace_beyond_plan(&marker->tracer, object, plan);
        marker->pieces = (struct pieces){0};
    }
}

/* What lies past the fixed part's windows. Returns the steps that it is worth. */
static size_t scan_rest(struct marker *marker, neap_object *object) {
    const uint64_t header = neap_object_header(object);
    const struct plan *const plan = object_plan(marker->tracer.layouts, object);
    marker->tracer.holder = object;
    if (plan->traits & PLAN_ELEMENTS) {
        scan_long_tail(marker, object, plan, (struct pieces){0});
    }
    trace_beyond_plan(&marker->tracer, object, plan);
    return plan->traits & PLAN_ELEMENTS ? size_min(header_len(header), SLICE_WORDS) / 8 : 1;
}

/* A trace function is likely to report slots in a buffer that one of the first words points to. */
static void prefetch_tables(const struct marker *marker, const neap_object *object) {
    const struct plan *const plan = object_plan(marker->tracer.layouts, object);
    const neap_word *const words = object;
    for (size_t i = 0; plan->traits & PLAN_TRACE && i < size_min(plan->words - 1, 8); i++) {
        __builtin_prefetch(words[i] >> 32 != 0 && !(words[i] & TAG_BITS) ? (const void *)words[i]
                                                                         : words);
    }
}

/* Objects that have left the stack. */
struct batch {
    size_t count;
    uint64_t targets[BATCH_OBJECTS];
};

/* Leaves in the batch only the objects that need more. */
ALWAYS_INLINE void gather_batch_body(enum instructions instructions, struct marker *marker,
                                     struct batch *batch) {
    const struct plan *const plans = marker->tracer.layouts->plans;
    neap_word *const base = word_address(&marker->map, 0);
    uint64_t *first = batch->targets;
    const uint64_t *const end = first + batch->count;
    uint64_t *unfinished = first;
    struct gathering gathering = gathering_for(marker);
    do {
        const size_t target = *first;
        const uint64_t word = LOAD(base[target]);
        const struct plan *const plan = plan_of(plans, word);
        const size_t count = plan->alarm + header_len(word) * plan->scanned_stride;
        if (NEAP_LIKELY(count <= WINDOW_WORDS)) {
            gather_window(instructions, &gathering,
                          (struct stretch){base + (target + plan->first), count, &plan->window});
            continue;
        }
        struct stretch stretch = {base + (target + plan->first), count - plan->alarm + plan->span,
                                  &plan->window};
        if (NEAP_UNLIKELY(!plan_is_short(plan, stretch))) {
            *unfinished++ = target;
            stretch.count = plan->span;
        }
        gather_object(instructions, &gathering, stretch);
    } while (++first != end);
    marker->found = gathering.next;
    batch->count = (size_t)(unfinished - batch->targets);
}

CPU_TUNED(static, void, gather_batch, (struct marker * marker, struct batch *batch),
          (marker, batch))

/* Takes up to `most` objects from above the highest slice, and starts to fetch them. */
static void take_batch(struct marker *marker, struct batch *batch, size_t most) {
    const neap_word *const base = word_address(&marker->map, 0);
    const uint8_t *const hints = marker->map.hints;
    const uint64_t *const bottom =
        marker->top - size_min((size_t)(marker->top - marker->base), most);
    uint64_t *top = marker->top;
    uint64_t *taken = batch->targets;
    while (top != bottom && !entry_is_slice(top[-1])) {
        const size_t target = *taken++ = *--top;
        const size_t hint = hints[target / PAGE_WORDS];
        __builtin_prefetch(base + target);
        __builtin_prefetch((const uint16_t *)(base + target) + hint);
        __builtin_prefetch((const uint32_t *)(base + target) + hint);
    }
    marker->top = top;
    batch->count = (size_t)(taken - batch->targets);
}

/* Gathers from a batch, and empties it. Returns the further steps that it was worth. */
static size_t scan_batch(struct marker *marker, struct batch *batch) {
    for (size_t i = 0; NEAP_UNLIKELY(marker->keys != NULL) && i < batch->count; i++) {
        neap_object *const object = entry_object(marker, batch->targets[i]);
        if (neap_object_header(object) & HEADER_KEY) {
            weak_release_waiters(marker, object);
            mark_gathered(marker);
        }
    }
    marker->tally.scanned += batch->count;
    gather_batch(marker, batch);
    keep_gathered(marker, marker->found);
    for (size_t i = 0; i < batch->count && !fits_cache(marker); i++) {
        prefetch_tables(marker, entry_object(marker, batch->targets[i]));
    }
    size_t steps = 0;
    for (size_t i = 0; i < batch->count; i++) {
        steps += scan_rest(marker, entry_object(marker, batch->targets[i]));
    }
    batch->count = 0;
    return steps;
}

struct chase {
    struct marker *marker;
    uint64_t *top;
    uint64_t marked;
};

ALWAYS_INLINE void mark_at_once(void *context, neap_word *slot, size_t target) {
    struct chase *const chase = context;
    const struct address_map *const map = &chase->marker->map;
    (void)slot;
    if (target < map->object_bytes / 8 &&
        set_mark(chase->marker, map->marks, target, MARKER_ALONE)) {
        chase->marked++;
        if (!page_has_only_leaves(map, target / PAGE_WORDS)) {
            *chase->top++ = target;
        }
    }
}

/* In a list each object waits for the one before, so there is no batch to be had, and branches are
 * quicker than rounds. Returns the steps that are left. */
static size_t chase_list(struct marker *marker, size_t steps) {
    const struct layout_table *const layouts = marker->tracer.layouts;
    struct chase chase = {marker, marker->top, 0};
    for (; steps != 0 && (size_t)(chase.top - marker->base) - 1 < NARROW_STACK &&
           !entry_is_slice(chase.top[-1]);
         steps--) {
        neap_word *const header = word_address(&marker->map, chase.top[-1]);
        const struct plan *const plan = &layouts->plans[header_layout_id(*header)];
        const struct stretch stretch = plan_stretch(plan, header, *header);
        if (!plan_is_short(plan, stretch)) {
            break;
        }
        chase.top--;
        marker->tally.scanned++;
        scan(stretch, &layouts->decodings[NEAP_REPR_PAIRED], mark_at_once, &chase);
    }
    marker->top = chase.top;
    marker->tally.objects += chase.marked;
    return steps;
}

bool marker_step(struct marker *marker, size_t steps) {
    struct batch batches[2];
    struct batch *fetched = &batches[0];
    struct batch *next = &batches[1];
    fetched->count = 0;
    for (mark_gathered(marker); fetched->count != 0 || (steps != 0 && marker->top != marker->base);
         mark_gathered(marker)) {
        if (fetched->count == 0 && marker->mode == MARKER_ALONE && marker->keys == NULL) {
            steps = chase_list(marker, steps);
        }
        take_batch(marker, next, size_min(steps, BATCH_OBJECTS));
        steps -= next->count;
        if (fetched->count != 0) {
            steps = size_less(steps, scan_batch(marker, fetched));
        } else if (next->count == 0 && steps != 0 && marker->top != marker->base) {
            scan_slice(marker, *--marker->top);
            steps = size_less(steps, SLICE_WORDS / 8);
        }
        struct batch *const emptied = fetched;
        fetched = next;
        next = emptied;
    }
    marker->tracer.holder = NULL;
    return marker->top == marker->base;
}
