/* Every allocation that the inline paths did not serve. */
#include "gc/runtime/heap.h"

#include <string.h>

enum {
    /* These go beside a layout's flags. */
    PLACE_APART = 1 << 30,       /* in pages of its own, however small */
    PLACE_DIRTY = 1 << 29,       /* not zeroed */
    SHORT_VALUE_BYTES = 4 * KIB, /* whose copy matters as little as the C stack does */
};

/* What an object needs of its place. */
struct wanted {
    uint64_t header;
    size_t bytes;
    uint32_t flags;
};

size_t object_checked_words(struct mutator *m, const neap_layout *layout, size_t len) {
    uint32_t payload = 0;
    const char *const fault = layout_value_fault(&m->heap->layouts, layout);
    if (fault != NULL) {
        fail(m, NEAP_BAD_ARGUMENT, "layout '%.120s' %s", layout->spec.name, fault);
        return 0;
    }
    if (!neap_layout_try_payload_words(layout, len, &payload)) {
        fail(m, NEAP_TOO_LARGE, "a length of %zu is too large for an object of layout '%.120s'",
             len, layout->spec.name);
        return 0;
    }
    return 1 + (size_t)payload;
}

/* Writes the header and the value, and returns how much of the payload that is. */
static size_t write_value(neap_word *header, const struct pending_value *value) {
    const size_t start = value->boxed != NULL ? sizeof(neap_word) : 0;
    *header = header_with_len(value->layout != NULL ? value->layout->header : 0, value->len);
    if (value->boxed != NULL) {
        header[1] = value->boxed->id;
    }
    if (value->bytes != 0) {
        memcpy((char *)(header + 1) + start, value->words, value->bytes);
    }
    return start + value->bytes;
}

/* Or zero if it needs none. A trace function may read all the elements. */
static size_t stand_in_bytes(const struct pending_value *value) {
    const neap_descriptor *const descriptor = value->descriptor;
    const uint32_t len = (uint32_t)value->len;
    size_t words = SIZE_MAX;
    if (value->layout != NULL && value->layout->spec.operations.trace != NULL) {
        words = neap_layout_payload_words(value->layout, len);
    } else if (descriptor != NULL && descriptor->operations.trace != NULL) {
        words = neap_run_words(1, descriptor->size) + neap_run_words(descriptor->tail_stride, len);
    }
    return words != SIZE_MAX ? NEAP_HEADER_BYTES + 8 * words : 0;
}

/* A long stand-in is a mapping, whose zeros take no memory. The room for a long value is kept,
 * since it is needed just when the heap is full. */
static bool has_room_for_stand_in(struct mutator *m, const struct pending_value *value) {
    if (value->bytes <= size_max(m->stand_in_room, SHORT_VALUE_BYTES) ||
        stand_in_bytes(value) == 0) {
        return true;
    }
    LOCKED(m);
    const size_t more = value->bytes - m->stand_in_room;
    if (!memory_charge(&m->heap->memory, more, URGENCY_NEEDED)) {
        return false;
    }
    m->heap->memory.table_bytes += more;
    m->stand_in_room += more;
    return true;
}

bool pending_hold(struct mutator *m, struct held_value *held, const struct pending_value *given) {
    struct pending_value *const value = &held->value;
    *value = *given;
    value->len = value->len <= UINT32_MAX ? value->len : 0;
    if (!has_room_for_stand_in(m, value)) {
        fail(m, NEAP_OUT_OF_MEMORY,
             "the heap's limit leaves no room to hold a first value of %zu bytes while collecting; "
             "call neap_collect before making the value",
             value->bytes);
        return false;
    }
    const size_t bytes = value->bytes != 0 ? stand_in_bytes(value) : 0;
    value->stand_in = bytes == 0                       ? NULL
                      : bytes <= sizeof held->stand_in ? memset(held->stand_in, 0, bytes)
                                                       : os_allocate_zeroed(bytes);
    if (bytes != 0 && value->stand_in == NULL) {
        fail_uncharged(m, "an object's first value");
        return false;
    }
    if (bytes != 0) {
        write_value(value->stand_in, value);
    }
    m->local.pending = value->bytes != 0 ? value : NULL;
    return true;
}

void pending_release(struct mutator *m, const struct held_value *held) {
    if (held->value.stand_in != NULL && held->value.stand_in != held->stand_in) {
        os_reallocate_sized(held->value.stand_in, stand_in_bytes(&held->value), 0);
    }
    m->local.pending = NULL;
}

/* Whether the stable space may grow by `bytes` before the next collection. */
static OUT_OF_LINE bool may_pass_trigger(struct mutator *m, size_t bytes) {
    const struct pacer *const pacer = &m->heap->pacer;
    const struct usage usage = usage_of(m);
    const bool is_due = pacer_full_is_due(pacer, &usage, bytes);
    if (!is_due) {
        heap_steer(m);
    }
    if (m->heap->options.step == NEAP_STEP_STABLE) {
        return !is_due || bytes_allocated(m) == m->allocated_at_full;
    }
    if (is_due || pacer_pretenuring_is_over(pacer, &usage)) {
        poll_request(m);
    }
    const size_t young = usage.young * usage.mutators;
    const size_t left = size_less(pacer_room(&usage), pacer_young_reserve(&usage, usage.young));
    if (m->local.young.placement == PLACEMENT_FROZEN && left < bytes + young / 4 && m->holds == 0) {
        heap_want_full(m);
    }
    return young == 0 || bytes <= left;
}

ALWAYS_INLINE bool may_grow_stable(struct mutator *m, size_t bytes) {
    return stable_of(m)->used + m->local.supply.taken + bytes <= m->heap->trigger ||
           may_pass_trigger(m, bytes);
}

/* Whether to go on, once the pages within the budget are gone. */
static bool may_scrape(struct mutator *m, size_t bytes) {
    const struct usage usage = usage_of(m);
    if (pacer_would_rather_collect(&m->heap->pacer, &usage)) {
        m->heap->pacer.full_wanted |= !m->heap->pacer.paused;
    }
    return may_pass_trigger(m, bytes);
}

static bool is_large(struct wanted wanted) {
    return wanted.bytes > NEAP_MAX_INLINE_BYTES || wanted.flags & PLACE_APART;
}

ALWAYS_INLINE neap_word *take_stable(struct mutator *m, struct wanted wanted,
                                     enum urgency urgency) {
    if (!is_large(wanted)) {
        return supply_place(stable_of(m), &m->local.supply, wanted.header, wanted.bytes,
                            wanted.flags & NEAP_LAYOUT_ALIGN16, urgency);
    }
    /* Survivors may need whole pages too. */
    const struct usage usage = usage_of(m);
    return usage.young == 0 || wanted.bytes + PROMOTION_SLACK_BYTES <= pacer_spare(&usage)
               ? large_take(stable_of(m), wanted.bytes, urgency, !(wanted.flags & PLACE_DIRTY))
               : NULL;
}

static neap_word *place_stable(struct mutator *m, struct wanted wanted) {
    const size_t resident = stable_of(m)->pages.resident;
    if (!may_grow_stable(m, wanted.bytes)) {
        return NULL;
    }
    neap_word *header = take_stable(m, wanted, URGENCY_SPARE);
    const bool is_scarce = header == NULL;
    if (is_scarce && may_scrape(m, wanted.bytes)) {
        header = take_stable(m, wanted, URGENCY_NEEDED);
    }
    if (resident != stable_of(m)->pages.resident && !m->heap->pacer.limit_was_given) {
        heap_trim_regions(m);
    }
    if (young_is_active(&m->local.young)) {
        heap_watch(m, wanted.bytes);
    }
    return header;
}

bool stable_can_place(struct mutator *m, const neap_layout *layout, size_t bytes) {
    struct supply *const supply = &m->local.supply;
    if (bytes > NEAP_MAX_INLINE_BYTES) {
        const neap_word *const taken = place_stable(m, (struct wanted){0, bytes, PLACE_DIRTY});
        if (taken != NULL) {
            large_give(stable_of(m), taken, bytes);
        }
        return taken != NULL;
    }
    if (!may_grow_stable(m, bytes)) {
        return false;
    }
    if (layout != NULL && bytes <= NEAP_MAX_CELL_BYTES &&
        !(layout->spec.flags & NEAP_LAYOUT_ALIGN16)) {
        const size_t class = neap_cell_class(layout->header, bytes);
        return !cursor_is_empty(&supply->cursors[class]) ||
               supply_refill(stable_of(m), supply, class, layout->header, URGENCY_NEEDED);
    }
    /* A gap serves any class, and any alignment. Once taken it counts as used, as it will when the
     * allocation asks. */
    return supply_widen(stable_of(m), supply, bytes + 8, URGENCY_NEEDED) &&
           may_grow_stable(m, bytes);
}

static neap_word *place(struct mutator *m, struct wanted wanted) {
    struct young *const young = &m->local.young;
    if (young_is_active(young) && !(wanted.flags & (NEAP_LAYOUT_BORN_STABLE | PLACE_APART))) {
        const size_t padding = wanted.flags & NEAP_LAYOUT_ALIGN16 ? 8 : 0;
        const size_t most = wanted.bytes + padding;
        if (m->public.top + most <= young->arena_limit || arena_extend(m, most)) {
            young->growth += padding;
            return take_aligned(&m->public.top, wanted.bytes, padding != 0);
        }
        arena_freeze(m);
    }
    return place_stable(m, wanted);
}

static neap_word *try_place(struct mutator *m, const neap_layout *layout, struct wanted wanted) {
    LOCKED(m);
    struct roots *const roots = &m->heap->roots;
    const neap_operations *const operations = &layout->spec.operations;
    const bool is_droppable = operations_own(operations);
    m->heap->memory.denial = (struct denial){.by = DENIED_BY_LIMIT};
    neap_word *const header =
        !is_droppable || VECTOR_RESERVE(tables_of(m), roots->droppable) ? place(m, wanted) : NULL;
    if (header == NULL) {
        m->refusals.denial = m->heap->memory.denial;
        return NULL;
    }
    if (is_droppable) {
        roots->droppable.items[roots->droppable.count++] = header + 1;
    }
    if (NEAP_UNLIKELY(m->refusals.count != 0)) {
        refusals_grant(m, (struct request){layout, wanted.bytes});
    }
    return header;
}

/* A stable cell from those that the mutator has in hand, which takes no decision; or null. */
ALWAYS_INLINE neap_word *take_at_hand(struct mutator *m, const neap_layout *layout, size_t bytes) {
    struct supply *const supply = &m->local.supply;
    const bool is_plain = bytes <= NEAP_MAX_CELL_BYTES &&
                          !(layout->spec.flags & NEAP_LAYOUT_ALIGN16) &&
                          !operations_own(&layout->spec.operations);
    return is_plain && m->observed == 0 && m->refusals.count == 0 &&
                   (young_is_active(&m->local.young) || supply->cursors == m->public.cursors)
               ? cursor_take(&supply->cursors[neap_cell_class(layout->header, bytes)],
                             layout->header, bytes)
               : NULL;
}

neap_word *stable_take(struct mutator *m, const neap_layout *layout, size_t bytes) {
    const struct wanted wanted = {layout->header, bytes,
                                  layout->spec.flags | NEAP_LAYOUT_BORN_STABLE | PLACE_DIRTY};
    neap_word *header = take_at_hand(m, layout, bytes);
    if (header == NULL && (header = try_place(m, layout, wanted)) == NULL) {
        fail_no_room(m, (struct request){layout, bytes}, "an object");
    }
    return header;
}

/* A collection that another mutator got in first may have done as well. Returns false if none can
 * take place. */
static bool collect_and_place(struct mutator *m, const struct pending_value *value,
                              struct wanted wanted, neap_word **header) {
    struct held_value held;
    if (!pending_hold(m, &held, value)) {
        return false;
    }
    STOPPED(m, NEAP_NO_SLOTS);
    *header = heap_is_shared(m->heap) ? try_place(m, value->layout, wanted) : NULL;
    const bool collected = *header == NULL && collect(m, NEAP_COLLECT_FULL, NEAP_NO_SLOTS);
    if (collected) {
        *header = try_place(m, value->layout, wanted);
    }
    pending_release(m, &held);
    return collected || *header != NULL;
}

static OUT_OF_LINE neap_word *
place_after_collecting(struct mutator *m, const struct pending_value *value, struct wanted wanted) {
    if (m->heap->options.step != NEAP_STEP_STABLE) {
        fail_no_room(m, (struct request){value->layout, wanted.bytes}, "an object");
        return NULL;
    }
    neap_word *header = NULL;
    while (collect_and_place(m, value, wanted, &header) && header == NULL) {
        if (!host_wants_retry(m, wanted.bytes)) {
            fail_out_of_memory(m, wanted.bytes);
            break;
        }
    }
    return header;
}

static OUT_OF_LINE void yield_with(struct mutator *m, const struct pending_value *value) {
    struct held_value held;
    if (pending_hold(m, &held, value)) {
        world_yield(m, NEAP_NO_SLOTS);
        pending_release(m, &held);
    }
}

static OUT_OF_LINE neap_word *find_place(struct mutator *m, struct pending_value *value,
                                         size_t bytes, uint32_t flags) {
    const neap_layout *const layout = value->layout;
    const enum answer answer =
        OBSERVE(m, EVENT_ALLOCATING, .allocation = {layout, bytes, flags, value, NULL});
    if (LOAD(m->heap->memory.lock.stop) != STOP_NONE && m->heap->options.step == NEAP_STEP_STABLE) {
        yield_with(m, value);
    }
    if (m->heap->options.step == NEAP_STEP_STABLE) {
        has_room_for_stand_in(m, value);
    }
    const struct wanted wanted = {layout->header, bytes, flags};
    neap_word *header = NULL;
    if (answer == ANSWER_APART) {
        header = try_place(m, layout, (struct wanted){layout->header, bytes, flags | PLACE_APART});
    }
    if (header == NULL && !(answer & ANSWER_REFUSE)) {
        header = try_place(m, layout, wanted);
        header = header != NULL ? header : place_after_collecting(m, value, wanted);
    }
    return header;
}

/* A new object's initialising stores need no barrier, even if it is stable. */
ALWAYS_INLINE void cover_first_stores(struct mutator *m, const neap_layout *layout,
                                      const neap_object *object) {
    if (!(layout->header & HEADER_LEAF) && young_is_active(&m->local.young) &&
        reference_is_stable(map_of(m), (uintptr_t)object)) {
        log_add_whole(m, object);
    }
}

static OUT_OF_LINE bool arena_admits(struct mutator *m, size_t large_bytes) {
    LOCKED(m);
    const struct usage usage = usage_of(m);
    return young_is_active(&m->local.young) && large_bytes <= pacer_largest_young(&usage);
}

static neap_object *allocate(struct mutator *m, struct pending_value *value, uint32_t flags) {
    const neap_layout *const layout = value->layout;
    const size_t bytes = 8 * object_checked_words(m, layout, value->len);
    if (bytes == 0) {
        return NULL;
    }
    if (bytes > NEAP_MAX_INLINE_BYTES &&
        !(layout_may_be_young(layout, (uint32_t)value->len) && arena_admits(m, bytes))) {
        flags |= NEAP_LAYOUT_BORN_STABLE;
    }
    neap_word *header = flags & NEAP_LAYOUT_BORN_STABLE ? take_at_hand(m, layout, bytes) : NULL;
    if (header == NULL && (header = find_place(m, value, bytes, flags)) == NULL) {
        OBSERVE(m, EVENT_ALLOCATED, .allocation = {layout, bytes, flags, value, NULL});
        return NULL;
    }
    char *const object = (char *)(header + 1);
    const size_t written = write_value(header, value);
    if (flags & PLACE_DIRTY) {
        neap_alloc_pad(object, bytes - NEAP_HEADER_BYTES);
    } else if (written != bytes - NEAP_HEADER_BYTES &&
               (bytes <= NEAP_MAX_INLINE_BYTES ||
                !reference_is_stable(map_of(m), (uintptr_t)object))) {
        memset(object + written, 0, bytes - NEAP_HEADER_BYTES - written);
    }
    cover_first_stores(m, layout, object);
    OBSERVE(m, EVENT_ALLOCATED, .allocation = {layout, bytes, flags, value, object});
    return object;
}

static OUT_OF_LINE bool refill_within_plan(struct mutator *m, size_t class, uint64_t header) {
    LOCKED(m);
    struct stable *const stable = stable_of(m);
    return LOAD(m->heap->memory.lock.stop) == STOP_NONE &&
           stable->used + m->local.supply.taken < m->heap->trigger &&
           supply_claim(stable, &m->local.supply, class, header, URGENCY_SPARE);
}

/* Serves what would have been inline, if that takes no more than the plan allows. Returns a dirty
 * payload, or null for anything else. */
ALWAYS_INLINE neap_object *take_quickly(struct mutator *m, uint64_t header, size_t len,
                                        size_t payload) {
    struct supply *const supply = &m->local.supply;
    if (supply->cursors != m->public.cursors || len > NEAP_MAX_INLINE_BYTES) {
        return NULL;
    }
    header = header_with_len(header, len);
    const size_t bytes = NEAP_HEADER_BYTES + payload;
    if (bytes <= NEAP_MAX_CELL_BYTES) {
        const size_t class = neap_cell_class(header, bytes);
        if (cursor_is_empty(&supply->cursors[class]) &&
            ((!supply_turn_page(stable_of(m), supply, class) &&
              !supply_advance(stable_of(m), supply, class) &&
              !refill_within_plan(m, class, header)) ||
             OBSERVE(m, EVENT_REFILLED, .class = class) & ANSWER_REFUSE)) {
            return NULL;
        }
        return cursor_take(&supply->cursors[class], header, bytes) + 1;
    }
    if (bytes > size_min(gap_bytes(supply->gap), NEAP_MAX_INLINE_BYTES) ||
        IS_OBSERVED(m, EVENT_REFILLED)) {
        return NULL;
    }
    neap_word *const start = take_aligned(&supply->gap.top, bytes, false);
    *start = header;
    return start + 1;
}

/* Writes a value, and zeros after it. */
ALWAYS_INLINE neap_object *fill(neap_object *object, size_t bytes, const void *value,
                                size_t value_bytes) {
    if (value_bytes == bytes && bytes >= 16) {
        copy_short(object, value, bytes);
        return object;
    }
    memset((char *)object + value_bytes, 0, bytes - value_bytes);
    return value_bytes != 0 ? memcpy(object, value, value_bytes) : object;
}

static size_t payload_bytes(const neap_layout *layout, size_t len) {
    return 8 * (layout->fixed_words + neap_run_words(layout->stride_bytes, (uint32_t)len));
}

static bool is_inline_layout(const struct mutator *m, const neap_layout *layout) {
    return layout->inline_bytes <= NEAP_MAX_INLINE_BYTES &&
           layout_at(&m->heap->layouts, layout->id) == layout;
}

static OUT_OF_LINE neap_object *allocate_value(struct mutator *m, const neap_layout *layout,
                                               size_t len, const void *value, size_t value_bytes) {
    return allocate(
        m,
        &(struct pending_value){.layout = layout, .len = len, .words = value, .bytes = value_bytes},
        layout->spec.flags);
}

neap_object *neap_alloc_slow(neap_mutator *mutator, const neap_layout *layout, size_t len,
                             const void *value, size_t value_bytes) {
    struct mutator *const m = inner(mutator);
    const size_t bytes = payload_bytes(layout, len);
    neap_object *const object =
        is_inline_layout(m, layout) ? take_quickly(m, layout->header, len, bytes) : NULL;
    return object != NULL ? fill(object, bytes, value, value_bytes)
                          : allocate_value(m, layout, len, value, value_bytes);
}

neap_object *neap_alloc_stable(neap_mutator *mutator, const neap_layout *layout, size_t len) {
    struct mutator *const m = inner(mutator);
    const size_t bytes = payload_bytes(layout, len);
    neap_word *const header =
        len <= NEAP_MAX_CELL_BYTES && layout_value_fault(&m->heap->layouts, layout) == NULL
            ? take_at_hand(m, layout, NEAP_HEADER_BYTES + bytes)
            : NULL;
    if (header != NULL) {
        *header = header_with_len(*header, len);
        memset(header + 1, 0, bytes);
        cover_first_stores(m, layout, header + 1);
        return header + 1;
    }
    return allocate(m, &(struct pending_value){.layout = layout, .len = len},
                    layout->spec.flags | NEAP_LAYOUT_BORN_STABLE);
}

neap_object *neap_alloc_leaf_slow(neap_mutator *mutator, const neap_layout *layout, size_t len) {
    struct mutator *const m = inner(mutator);
    if (!(layout->header & HEADER_LEAF)) {
        fail(m, NEAP_BAD_ARGUMENT, "layout '%.120s' may hold references, so is no leaf",
             layout->spec.name);
        return NULL;
    }
    const size_t bytes = payload_bytes(layout, len);
    neap_object *const object =
        is_inline_layout(m, layout) ? take_quickly(m, layout->header, len, bytes) : NULL;
    return object != NULL ? neap_alloc_pad(object, bytes)
                          : allocate(m, &(struct pending_value){.layout = layout, .len = len},
                                     layout->spec.flags | PLACE_DIRTY);
}

/* At step 1 an allocation collects for whatever it needs, and so for its layout too. */
static bool make_room_for_layout(struct mutator *m, const struct pending_value *value) {
    struct held_value held;
    if (m->heap->options.step != NEAP_STEP_STABLE || m->error.status != NEAP_RETRY ||
        !pending_hold(m, &held, value)) {
        return false;
    }
    /* The hook for running out may jump away, and so is left out while the value is a root. */
    const bool collected = collect(m, NEAP_COLLECT_FULL, NEAP_NO_SLOTS);
    pending_release(m, &held);
    return collected;
}

/* Fills in the value's layout, or fails with false. */
static bool find_layout(struct mutator *m, struct pending_value *value) {
    while ((value->layout = neap_descriptor_layout(&m->public, value->descriptor)) == NULL) {
        if (!make_room_for_layout(m, value)) {
            return false;
        }
    }
    return true;
}

static OUT_OF_LINE neap_object *allocate_described(struct mutator *m,
                                                   const neap_descriptor *descriptor, size_t len,
                                                   const void *words) {
    struct pending_value value = {.len = len,
                                  .words = words,
                                  .bytes = words != NULL ? descriptor->size : 0,
                                  .descriptor = descriptor};
    return find_layout(m, &value) ? allocate(m, &value, value.layout->spec.flags) : NULL;
}

neap_object *neap_payload_new(neap_mutator *mutator, const neap_descriptor *descriptor, size_t len,
                              const void *value) {
    const size_t bytes = 8 * neap_payload_words(descriptor, len);
    neap_object *const object =
        neap_descriptor_find(mutator, descriptor) == NEAP_PLACE_CELLS
            ? take_quickly(inner(mutator), neap_descriptor_header(mutator, descriptor), len, bytes)
            : NULL;
    return object != NULL ? fill(object, bytes, value, value != NULL ? descriptor->size : 0)
                          : allocate_described(inner(mutator), descriptor, len, value);
}

neap_object *neap_payload_leaf_slow(neap_mutator *mutator, const neap_descriptor *descriptor,
                                    size_t len) {
    struct pending_value value = {.descriptor = descriptor};
    return find_layout(inner(mutator), &value) ? neap_alloc_leaf_slow(mutator, value.layout, len)
                                               : NULL;
}

neap_object *neap_alloc_box(neap_mutator *mutator, const neap_layout *layout,
                            const neap_word *words) {
    struct mutator *const m = inner(mutator);
    const char *const fault = layout_part_fault(&m->heap->layouts, layout, NEAP_LAYOUT_ALIGN16);
    if (fault != NULL) {
        fail(m, NEAP_BAD_ARGUMENT, "a box cannot hold '%.120s', which %s", layout->spec.name,
             fault);
        return NULL;
    }
    return allocate(m,
                    &(struct pending_value){.layout = neap_layout_at(mutator, NEAP_BUILTIN_BOX),
                                            .len = layout->width,
                                            .words = words,
                                            .bytes = 8 * (size_t)layout->width,
                                            .boxed = layout},
                    layout_part_flags(layout));
}
