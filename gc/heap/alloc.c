/* Every allocation that the inline paths did not serve. */
#include "gc/heap/heap.h"

#include <string.h>

enum {
    /* These go beside a layout's flags. */
    PLACE_APART = 1 << 30, /* in pages of its own, however small */
    PLACE_LEAF = 1 << 29,  /* not zeroed */
};

typedef uint64_t __attribute__((may_alias, aligned(1))) unaligned_word;

static bool check_is_value(struct mutator *m, const neap_layout *layout) {
    if (layout->spec.shape == NEAP_SHAPE_FREE) {
        fail(m, NEAP_BAD_ARGUMENT, "layout '%.120s' is not a value", layout->spec.name);
        return false;
    }
    return true;
}

size_t object_checked_words(struct mutator *m, const neap_layout *layout, size_t len) {
    uint32_t payload = 0;
    if (!check_is_value(m, layout)) {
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
    *header = header_with_len(value->layout->header, value->len);
    if (value->boxed != NULL) {
        header[1] = value->boxed->id;
    }
    if (value->bytes != 0) {
        memcpy((char *)(header + 1) + start, value->words, value->bytes);
    }
    return start + value->bytes;
}

bool pending_hold(struct mutator *m, const struct pending_value *value) {
    if (value->bytes == 0 || !neap_layout_may_hold_refs(value->layout)) {
        return true;
    }
    /* The elements past the value are null, and only a trace function could miss them. */
    struct pending_value stand_in = *value;
    if (value->layout->spec.operations.trace == NULL && value->boxed == NULL) {
        stand_in.len = size_min(value->len, value->bytes);
    }
    m->pending = table_new(UNCHARGED, 8 * object_checked_words(m, value->layout, stand_in.len));
    if (m->pending == NULL) {
        fail_uncharged(m, "an object's first value");
        return false;
    }
    write_value(m->pending, &stand_in);
    return true;
}

void pending_release(struct mutator *m) {
    table_free(UNCHARGED, m->pending, 0);
    m->pending = NULL;
}

/* Whether the stable space may grow by `bytes` before the next collection. */
static OUT_OF_LINE bool past_trigger(struct mutator *m, size_t bytes) {
    const bool due = pacer_full_is_due(m, bytes);
    if (!due) {
        pacer_steer(m);
    }
    if (m->heap->options.step == NEAP_STEP_STABLE) {
        return !due || bytes_allocated(m) == m->allocated_at_full;
    }
    if (due || stint_is_over(m)) {
        poll_request(m);
    }
    const size_t young = young_used(&m->young) * m->heap->world.made;
    const size_t left = size_less(pacer_room(m), young_reserve(m, young_used(&m->young)));
    if (young_is_frozen(&m->young) && left < bytes + young / 4 && m->holds == 0) {
        pacer_want_full(m);
    }
    return young == 0 || bytes <= left;
}

ALWAYS_INLINE bool may_grow_stable(struct mutator *m, size_t bytes) {
    return m->heap->stable.used + m->runs.taken + bytes <= m->heap->pacer.trigger ||
           past_trigger(m, bytes);
}

static neap_run *refill(struct mutator *m, size_t class, size_t bytes) {
    const bool refilled =
        may_grow_stable(m, bytes) && runs_refill(m, class, bytes, URGENCY_NEEDED) != NULL;
    young_steer(m);
    return refilled ? &m->runs.cursors[class] : NULL;
}

static neap_word *place_large(struct mutator *m, size_t bytes, bool zeroed) {
    /* What large objects leave of a unit cannot take survivors, so those need whole ones. */
    const bool fits =
        may_grow_stable(m, bytes) &&
        (young_used(&m->young) == 0 || bytes + PROMOTION_SLACK_BYTES <= pacer_spare(m));
    neap_word *const header =
        fits ? pages_take_large(m->heap, bytes, URGENCY_NEEDED, zeroed) : NULL;
    pacer_watch(m, size_max(bytes, NEAP_MAX_INLINE_BYTES));
    return header;
}

bool stable_can_place(struct mutator *m, size_t bytes) {
    if (bytes <= NEAP_MAX_INLINE_BYTES) {
        return run_left(&m->runs.cursors[0]) >= bytes + 8 || refill(m, 0, bytes + 8) != NULL;
    }
    const neap_word *const header = place_large(m, bytes, false);
    if (header != NULL) {
        pages_give_large(m->heap, header, bytes);
    }
    return header != NULL;
}

/* Room for a small object, or null. `flags` are those of a layout. */
static neap_word *place_small(struct mutator *m, size_t bytes, uint32_t flags) {
    struct young *const young = &m->young;
    const size_t padding = flags & NEAP_LAYOUT_ALIGN16 ? 8 : 0;
    const size_t most = bytes + padding;
    if (young->active && !(flags & NEAP_LAYOUT_BORN_STABLE)) {
        if (m->public.top + most <= young->arena_limit || young_extend(m, most)) {
            young->growth += padding;
            return take_aligned(&m->public.top, bytes, padding != 0);
        }
        young_freeze(m);
    }
    const size_t class = neap_run_class(most);
    neap_run *run = &m->runs.cursors[class];
    if (run_left(run) < most && class != 0) {
        run = runs_next(m, class);
    }
    if (run == NULL || run_left(run) < most || m->heap->pacer.trigger == 0) {
        run = refill(m, class, most);
    }
    return run != NULL ? take_aligned(&run->top, bytes, padding != 0) : NULL;
}

static neap_word *place(struct mutator *m, size_t bytes, uint32_t flags) {
    if (bytes <= NEAP_MAX_INLINE_BYTES && !(flags & PLACE_APART)) {
        return place_small(m, bytes, flags);
    }
    return place_large(m, bytes, !(flags & PLACE_LEAF));
}

static neap_word *try_place(struct mutator *m, const neap_layout *layout, size_t bytes,
                            uint32_t flags) {
    LOCKED(m);
    struct roots *const roots = &m->heap->roots;
    const neap_operations *const operations = &layout->spec.operations;
    const bool is_droppable = operations->drop != NULL || operations->owned_bytes != NULL;
    m->heap->footprint.denial = (struct denial){.by = DENIED_BY_LIMIT};
    neap_word *const header =
        !is_droppable || VECTOR_RESERVE(m->heap, roots->droppable) ? place(m, bytes, flags) : NULL;
    if (header == NULL) {
        m->refusals.denial = m->heap->footprint.denial;
    }
    if (header != NULL && is_droppable) {
        roots->droppable.items[roots->droppable.count++] = header + 1;
    }
    return header;
}

/* A collection that another mutator got in first may have done as well. Returns false if none can
 * take place. */
static bool collect_and_place(struct mutator *m, const struct pending_value *value, size_t bytes,
                              uint32_t flags, neap_word **header) {
    if (!pending_hold(m, value)) {
        return false;
    }
    STOPPED(m, NEAP_NO_SLOTS);
    *header = m->heap->world.shared ? try_place(m, value->layout, bytes, flags) : NULL;
    const bool collected = *header == NULL && collect(m, NEAP_COLLECT_FULL, NEAP_NO_SLOTS);
    if (collected) {
        *header = try_place(m, value->layout, bytes, flags);
    }
    pending_release(m);
    return collected || *header != NULL;
}

static OUT_OF_LINE neap_word *place_after_collecting(struct mutator *m,
                                                     const struct pending_value *value,
                                                     size_t bytes, uint32_t flags) {
    if (m->heap->options.step != NEAP_STEP_STABLE) {
        fail_no_room(m, (struct request){value->layout, bytes}, "an object");
        return NULL;
    }
    neap_word *header = NULL;
    while (collect_and_place(m, value, bytes, flags, &header) && header == NULL) {
        if (!host_wants_retry(m, bytes)) {
            fail_out_of_memory(m, bytes);
            break;
        }
    }
    return header;
}

static neap_object *allocate(struct mutator *m, struct pending_value value, uint32_t flags) {
    const neap_layout *const layout = value.layout;
    neap_heap *const heap = m->heap;
    const size_t bytes = 8 * object_checked_words(m, layout, value.len);
    if (bytes == 0) {
        return NULL;
    }
    const enum answer answer =
        OBSERVE(m, EVENT_ALLOCATING, .allocation = {layout, bytes, flags, &value, NULL});
    if (LOAD(heap->world.stop_wanted) && heap->options.step == NEAP_STEP_STABLE &&
        pending_hold(m, &value)) {
        world_yield(m, NEAP_NO_SLOTS);
        pending_release(m);
    }
    neap_word *header = NULL;
    if (!(answer & ANSWER_REFUSE)) {
        header = answer & ANSWER_APART ? try_place(m, layout, bytes, flags | PLACE_APART) : NULL;
        header = header != NULL ? header : try_place(m, layout, bytes, flags);
        header = header != NULL ? header : place_after_collecting(m, &value, bytes, flags);
    }
    if (header == NULL) {
        OBSERVE(m, EVENT_ALLOCATED, .allocation = {layout, bytes, flags, &value, NULL});
        return NULL;
    }
    char *const object = (char *)(header + 1);
    if (NEAP_UNLIKELY(m->refusals.count != 0)) {
        LOCKED(m);
        refusals_grant(m, (struct request){layout, bytes});
    }
    const size_t written = write_value(header, &value);
    if (flags & PLACE_LEAF) {
        /* The caller writes no padding, and walks over values compare whole words. */
        header[bytes / 8 - 1] = bytes > NEAP_HEADER_BYTES ? 0 : *header;
    } else if (written != bytes - NEAP_HEADER_BYTES && bytes <= NEAP_MAX_INLINE_BYTES) {
        memset(object + written, 0, bytes - NEAP_HEADER_BYTES - written);
    }
    /* The client cannot know that its initialising stores are to a stable object. */
    if (m->young.active && space_is_stable(&heap->space, (uintptr_t)object) &&
        neap_layout_may_hold_refs(layout)) {
        log_add_whole(m, object);
    }
    OBSERVE(m, EVENT_ALLOCATED, .allocation = {layout, bytes, flags, &value, object});
    return object;
}

/* Free runs are often a few objects long, so moving on to the next must cost little more than the
 * inline path does. Returns null for anything else. */
ALWAYS_INLINE neap_object *allocate_in_next_run(struct mutator *m, uint64_t header, size_t len,
                                                const void *value, size_t value_bytes) {
    const struct plan *const plan = &m->heap->layouts.plans[header_layout_id(header)];
    const size_t words = plan_words(plan, header_with_len(0, len));
    if (m->runs.cursors != m->public.runs || words >= NEAP_RUN_CLASSES || len > UINT32_MAX ||
        value_bytes % 8 != 0) {
        return NULL;
    }
    neap_run *const run =
        NEAP_UNLIKELY(m->runs.is_aimed) ? runs_next_aimed(m, words) : runs_next(m, words);
    if (run == NULL) {
        return NULL;
    }
    neap_word *const object = (neap_word *)run->top + 1;
    run->top += 8 * words;
    object[-1] = header_with_len(header, len);
    for (size_t i = 0; i < words - 1; i++) {
        object[i] = 8 * i < value_bytes ? ((const unaligned_word *)value)[i] : 0;
    }
    return object;
}

neap_object *neap_alloc_slow(neap_mutator *mutator, const neap_layout *layout, size_t len,
                             const void *value, size_t value_bytes) {
    struct mutator *const m = inner(mutator);
    neap_object *const object =
        layout->inline_bytes <= NEAP_MAX_INLINE_BYTES
            ? allocate_in_next_run(m, layout->header, len, value, value_bytes)
            : NULL;
    return object != NULL
               ? object
               : allocate(m, (struct pending_value){layout, len, value, value_bytes, NULL},
                          layout->spec.flags);
}

neap_object *neap_alloc_stable(neap_mutator *mutator, const neap_layout *layout, size_t len) {
    return allocate(inner(mutator), (struct pending_value){.layout = layout, .len = len},
                    layout->spec.flags | NEAP_LAYOUT_BORN_STABLE);
}

neap_object *neap_alloc_leaf(neap_mutator *mutator, const neap_layout *layout, size_t len) {
    if (neap_layout_may_hold_refs(layout)) {
        fail(inner(mutator), NEAP_BAD_ARGUMENT,
             "layout '%.120s' may hold references, so is no leaf", layout->spec.name);
        return NULL;
    }
    return allocate(inner(mutator), (struct pending_value){.layout = layout, .len = len},
                    layout->spec.flags | PLACE_LEAF);
}

static OUT_OF_LINE neap_object *allocate_described(struct mutator *m,
                                                   const neap_descriptor *descriptor, size_t len,
                                                   const void *value) {
    const neap_layout *const layout = descriptor_layout(&m->heap->layouts, &m->public, descriptor);
    if (layout == NULL) {
        return NULL;
    }
    return allocate(
        m, (struct pending_value){layout, len, value, value != NULL ? descriptor->size : 0, NULL},
        layout->spec.flags);
}

neap_object *neap_payload_new(neap_mutator *mutator, const neap_descriptor *descriptor, size_t len,
                              const void *value) {
    const neap_descriptor_entry *const entry = neap_descriptor_cached(mutator, descriptor);
    neap_object *const object =
        entry->descriptor == descriptor
            ? allocate_in_next_run(inner(mutator), entry->header, len, value,
                                   value != NULL ? descriptor->size : 0)
            : NULL;
    return object != NULL ? object : allocate_described(inner(mutator), descriptor, len, value);
}

neap_object *neap_alloc_box(neap_mutator *mutator, const neap_layout *layout,
                            const neap_word *words) {
    struct mutator *const m = inner(mutator);
    const char *const fault = layout_part_fault(mutator, layout, NEAP_LAYOUT_ALIGN16);
    if (fault != NULL) {
        fail(m, NEAP_BAD_ARGUMENT, "a box cannot hold '%.120s', which %s", layout->spec.name,
             fault);
        return NULL;
    }
    return allocate(m,
                    (struct pending_value){neap_layout_at(mutator, NEAP_BUILTIN_BOX), layout->width,
                                           words, 8 * (size_t)layout->width, layout},
                    layout_part_flags(layout));
}
