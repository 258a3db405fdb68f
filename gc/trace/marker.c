/* A marker's stack, and the work that waits outside it.
 *
 * When the stack is full and cannot grow, its objects are flagged grey where they lie, and their
 * pages are looked through later. So marking never needs memory to finish. */
#include "gc/trace/marker.h"

#include <string.h>

enum {
    STACK_SLICE_FRAMES = 128
};

static void set_limit(struct marker *marker) {
    marker->limit = (uint64_t *)(marker->stack->base + marker->stack->charged) - STACK_MARGIN;
}

static struct memory *memory_of(const struct marker *marker) {
    return marker->roots->spaces->memory;
}

static void lock_team(const struct marker *marker) {
    if (marker->mode == MARKER_SHARING) {
        pthread_mutex_lock(&marker->team->mutex);
    }
}

static void unlock_team(const struct marker *marker) {
    if (marker->mode == MARKER_SHARING) {
        pthread_mutex_unlock(&marker->team->mutex);
    }
}

static void make_grey(struct marker *marker, const neap_object *object) {
    const size_t page = reference_page(&marker->map, (uintptr_t)object);
    ASSERT(reference_is_live(&marker->map, (uintptr_t)object));
    __atomic_fetch_or(header_of(object), HEADER_GREY, __ATOMIC_RELAXED);
    page_put(marker_pages(marker), PAGES_GREY, page, true);
    marker->leader->first_grey = size_min(marker->leader->first_grey, page);
}

static void empty_stack(struct marker *marker) {
    uint64_t *kept = marker->base;
    for (const uint64_t *at = marker->base; at < marker->top; at++) {
        if (entry_is_slice(*at)) {
            *kept++ = *at;
        } else {
            make_grey(marker, entry_object(marker, *at));
        }
    }
    marker->top = kept;
}

static bool leave_starter_stack(struct marker *marker) {
    const struct address_map *const map = &memory_of(marker)->map;
    if (marker->stack->base != map->starter_stack) {
        return true;
    }
    if (!os_open(map->mark_stacks, STARTER_STACK_BYTES)) {
        return false;
    }
    const size_t depth = (size_t)(marker->top - marker->base);
    marker->base = memcpy(map->mark_stacks, marker->base, depth * sizeof *marker->base);
    marker->top = marker->base + depth;
    marker->stack->base = map->mark_stacks;
    os_release(map->starter_stack, STARTER_STACK_BYTES);
    return true;
}

void marker_make_room(struct marker *marker) {
    lock_team(marker);
    marker->cannot_grow =
        marker->cannot_grow || !leave_starter_stack(marker) ||
        !span_charge(memory_of(marker), marker->stack, 2 * marker->stack->charged,
                     marker->mode == MARKER_SHARING ? URGENCY_SPARE : URGENCY_NEEDED);
    set_limit(marker);
    if (marker->cannot_grow) {
        empty_stack(marker);
    }
    unlock_team(marker);
}

void marker_adopt(struct marker *marker, const uint64_t *entries, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (entry_is_slice(entries[i]) && !marker_has_room_for_slice(marker)) {
            make_grey(marker, entry_object(marker, entries[i]));
        } else {
            marker->slices += entry_is_slice(entries[i]);
            *marker->top++ = entries[i];
            marker_keep_room(marker);
        }
    }
}

void marker_rescan(struct marker *marker, const neap_object *object) {
    lock_team(marker);
    make_grey(marker, object);
    unlock_team(marker);
}

/* Moves the grey objects of the lowest such page to the stack, which is empty. */
static bool take_grey_page(struct marker *marker) {
    const size_t page =
        marker->first_grey != NO_PAGE
            ? spaces_find_page(marker->roots->spaces, PAGES_GREY, marker->first_grey)
            : NO_PAGE;
    marker->first_grey = page;
    if (page == NO_PAGE) {
        return false;
    }
    page_put(marker_pages(marker), PAGES_GREY, page, false);
    EACH_BIT(target, marker->map.marks, page * PAGE_WORDS, (page + 1) * PAGE_WORDS) {
        neap_word *const header = word_address(&marker->map, target);
        marker->tally.steps++;
        if (*header & HEADER_GREY) {
            *header &= ~(uint64_t)HEADER_GREY;
            *marker->top++ = target;
        }
    }
    return true;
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
    lock_team(marker);
    const bool fits = (marker->mode != MARKER_SHARING ||
                       leader->deep_stacks.count < leader->deep_stacks.capacity) &&
                      VECTOR_PUSH(&memory_of(marker)->tables, leader->deep_stacks, deep);
    unlock_team(marker);
    return fits;
}

static void scan_stack(neap_tracer *tracer, neap_fiber *public) {
    struct marker *const marker = (struct marker *)tracer;
    struct fiber *const fiber = (struct fiber *)public;
    const uint32_t end = fiber_depth(fiber) + 1;
    const bool is_sliced = marker->map.object_bytes == marker->map.stable_bytes;
    if (!is_sliced || end <= STACK_SLICE_FRAMES ||
        !put_off_stack(marker, (struct deep_stack){fiber, end})) {
        fiber_trace(fiber, 0, end, tracer);
    }
}

bool marker_advance(struct marker *marker, size_t steps) {
    if (!marker_step(marker, steps) || take_grey_page(marker)) {
        return false;
    }
    if (marker->deep_stacks.count == 0) {
        return true;
    }
    scan_deep_stack(marker);
    return false;
}

void marker_drain(struct marker *marker) {
    while (!marker_advance(marker, SIZE_MAX)) {
    }
}

static void start(struct marker *marker, struct roots *roots, struct team *team,
                  struct local *acting, uint32_t number) {
    static const struct tracer_class marking = {.slots = marker_scan_slots,
                                                .weak = weak_visit,
                                                .ephemeron = weak_visit_ephemeron,
                                                .range = marker_split_table,
                                                .stack = scan_stack};
    *marker = (struct marker){
        .tracer = tracer_for(acting, &marking),
        .roots = roots,
        .team = team,
        .map = *spaces_map(roots->spaces),
        .stack = &team->stacks[number],
        .base = (uint64_t *)team->stacks[number].base,
        .top = (uint64_t *)team->stacks[number].base,
        .leader = marker,
        .first_grey = NO_PAGE,
    };
    marker->found = marker->gathered;
    set_limit(marker);
}

void marker_start(struct marker *marker, struct roots *roots, struct team *team,
                  struct local *acting) {
    start(marker, roots, team, acting, 0);
}

bool marker_start_helper(struct marker *marker, struct marker *leader, uint32_t number) {
    if (!span_charge(memory_of(leader), &leader->team->stacks[number], LEAST_MARK_STACK_BYTES,
                     URGENCY_SPARE)) {
        return false;
    }
    start(marker, leader->roots, leader->team, local_of(leader->tracer.mutator), number);
    marker->map = leader->map;
    marker->mode = MARKER_SHARING;
    marker->leader = leader;
    return true;
}

static void add_tally(struct mark_tally *sum, const struct mark_tally *tally) {
    sum->objects += tally->objects;
    sum->scanned += tally->scanned;
    sum->reported += tally->reported;
    sum->steps += tally->steps;
    sum->slice_words += tally->slice_words;
    sum->longest_slice = size_max(sum->longest_slice, tally->longest_slice);
}

void marker_end_helper(struct marker *marker) {
    marker->tally.reported = marker->tracer.reported;
    add_tally(&marker->leader->helped, &marker->tally);
}

void marker_abandon(struct marker *marker) {
    do {
        marker->top = marker->base;
    } while (take_grey_page(marker));
    for (size_t i = 0; marker->keys != NULL && i < KEY_TABLES; i++) {
        MAP_EACH(key, &marker->keys[i]) {
            *header_of((neap_object *)key->key) &= ~(uint64_t)HEADER_KEY;
        }
    }
}

void marker_end(struct marker *marker) {
    struct allocator *const tables = &memory_of(marker)->tables;
    neap_stats *const stats = &local_of(marker->tracer.mutator)->stats;
    add_tally(&marker->tally, &marker->helped);
    for (size_t number = 0; number < MOST_MARKERS; number++) {
        /* A heap that is full cannot grow them again, so they keep a size that suits it. */
        span_trim(memory_of(marker), &marker->team->stacks[number],
                  size_max(LEAST_MARK_STACK_BYTES, marker->tally.objects / 2));
    }
    for (size_t i = 0; marker->keys != NULL && i < KEY_TABLES; i++) {
        map_free(tables, &marker->keys[i]);
    }
    table_free(tables, marker->keys, KEY_TABLES * sizeof *marker->keys);
    VECTOR_FREE(tables, marker->waiters);
    VECTOR_FREE(tables, marker->deep_stacks);
    stats->objects_marked += marker->tally.objects;
    stats->objects_marked_by_helpers += marker->helped.objects;
    stats->mark_steps += marker->tally.objects + marker->tally.steps;
    stats->longest_slice_words = size_max(stats->longest_slice_words, marker->tally.longest_slice);
}
