/* Traces from the roots, and through weak slots too, since a client may read those. */
#include "gc/check/verify.h"

#include "gc/check/checker.h"
#include "gc/trace/marker.h"

#include <inttypes.h>

enum {
    MARKING_FLAGS = HEADER_GREY | HEADER_KEY,
    SURELY_WHOLE_WORDS = 64, /* of an array that the marker does not scan in slices */
};

static bool is_sound(const struct verifier *verifier) {
    return verifier->fault.kind == FAULT_NONE;
}

static const char *blame(struct verifier *verifier, const struct edge *edge) {
    return fault_blame(&verifier->fault, verifier->m, edge, verifier->handed);
}

static bool is_unaudited(const struct mutator *m, const neap_object *holder) {
    return holder != NULL && layout_of(m, holder)->spec.flags & NEAP_LAYOUT_UNAUDITED;
}

static bool is_first_fiber(const neap_heap *heap, const void *address) {
    EACH_MUTATOR(each, heap) {
        if (address == &each->local.first_fiber) {
            return true;
        }
    }
    return false;
}

static OUT_OF_LINE bool check_non_object(struct verifier *verifier, const struct edge *edge) {
    struct mutator *const m = verifier->m;
    const void *const target = (const void *)edge->target;
    if (!leads_into_heap(m, edge->target)) {
        return edge->repr == NEAP_REPR_FOREIGN || is_first_fiber(m->heap, target) ||
               is_unaudited(m, edge->holder) ||
               map_find(&m->heap->roots.statics, edge->target) != NULL ||
               fault_set(&verifier->fault, FAULT_BAD_REFERENCE,
                         "%s is declared a reference, but holds %#" PRIx64
                         ", which is outside this heap: a scalar, a foreign pointer or an "
                         "uninitialised word",
                         blame(verifier, edge), *edge->slot);
    }
    const neap_object *const around = census_enclosing(verifier, edge->target - 1);
    if (around != NULL) {
        return fault_set(&verifier->fault, FAULT_BAD_REFERENCE,
                         "%s holds %p, which is inside %s: an interior pointer, or a stale one",
                         blame(verifier, edge), target, name_object(m, around).text);
    }
    return fault_set(&verifier->fault, FAULT_STALE_REFERENCE,
                     "%s holds %p, where no object is any more", blame(verifier, edge), target);
}

/* Whether the cycle under way has scanned the edge's slot, and will not come back to it. */
static bool is_behind_marker(const struct mutator *m, const struct edge *edge) {
    const struct address_map *const map = map_of(m);
    const struct marker *const marker = m->heap->cycle.marker;
    if (edge->holder == NULL) {
        return m->heap->roots.walk.is_over;
    }
    const struct fiber *const fiber = edge_stack(m, edge);
    if (edge->strength != STRENGTH_STRONG ||
        (fiber == NULL && !reference_is_stable(map, (uintptr_t)edge->holder)) ||
        !reference_is_live(map, (uintptr_t)edge->holder) ||
        neap_object_header(edge->holder) & HEADER_GREY) {
        return false;
    }
    if (fiber != NULL) {
        const size_t index = word_index(fiber->public.stack, edge->slot);
        return marker->deep_stacks.count == 0 && index < fiber->stack_words &&
               !stack_word_ran(fiber, index);
    }
    const uint32_t traits = object_plan(&m->heap->layouts, edge->holder)->traits;
    return !(traits & PLAN_TRACE && page_is(&stable_of(m)->pages, PAGES_WEAK,
                                            reference_page(map, (uintptr_t)edge->holder))) &&
           (marker->slices == 0 ||
            (!(traits & PLAN_TRACE) && words_of(m, edge->holder) <= SURELY_WHOLE_WORDS));
}

/* The barrier shades what is stored, so nothing that has been scanned leads to an object that the
 * marker has not been told of. That is stronger than the invariant which a cycle needs. */
static bool marker_covers(const struct verifier *verifier, const struct edge *edge) {
    const struct mutator *const m = verifier->m;
    if (verifier->shaded == NULL || reference_is_live(map_of(m), edge->target) ||
        bits_test(verifier->shaded, census_object(verifier, edge->target))) {
        return true;
    }
    const size_t holder = census_object(verifier, (uintptr_t)edge->holder);
    return (holder != CENSUS_NOWHERE && bits_test(verifier->shaded, holder)) ||
           !is_behind_marker(m, edge);
}

static void shade(struct verifier *verifier, uintptr_t reference) {
    const size_t index = census_object(verifier, reference);
    if (index != CENSUS_NOWHERE) {
        bits_set(verifier->shaded, index);
    }
}

static void find_shaded(struct verifier *verifier) {
    const neap_heap *const heap = verifier->m->heap;
    const struct marker *const marker = heap->cycle.marker;
    for (const uint64_t *entry = marker->base; entry < marker->top; entry++) {
        if (!entry_is_slice(*entry)) {
            shade(verifier, (uintptr_t)entry_object(marker, *entry));
        }
    }
    for (const uint64_t *target = marker->gathered; target < marker->found; target++) {
        shade(verifier, (uintptr_t)entry_object(marker, *target));
    }
    EACH_MUTATOR(each, heap) {
        for (size_t i = 0; i < each->shades.count; i++) {
            shade(verifier, each->shades.targets[i]);
        }
    }
}

/* A collection reads the coroutines that have run, and a boundary is handed the running one's
 * slots. */
static bool coroutine_covers(const struct verifier *verifier, const struct edge *edge) {
    const struct mutator *const m = verifier->m;
    if (!reference_is_stable(map_of(m), (uintptr_t)edge->holder)) {
        return false;
    }
    EACH_AWAKE(each, &m->heap->spaces) {
        if (each->coroutine == edge->holder) {
            return true;
        }
    }
    return neap_object_header(edge->holder) & HEADER_RAN &&
           !(reference_is_young(map_of(m), edge->target) && escapes_is_owned(verifier, edge));
}

static bool check_barrier(struct verifier *verifier, const struct edge *edge) {
    return slots_hold(verifier->handed, edge->slot) || coroutine_covers(verifier, edge) ||
           (reference_is_young(map_of(verifier->m), edge->target)
                ? escapes_cover(verifier, edge)
                : marker_covers(verifier, edge)) ||
           fault_missing_barrier(&verifier->fault, verifier->m, edge, true);
}

static bool check_edge(struct walker *walker, const struct edge *edge) {
    struct verifier *const verifier = (struct verifier *)walker;
    const size_t slot =
        verifier->audits ? census_index(verifier, (uintptr_t)edge->slot) : CENSUS_NOWHERE;
    if (slot != CENSUS_NOWHERE && !bits_test(verifier->starts, slot)) {
        bits_set(verifier->seen, slot);
    }
    const size_t index = census_object(verifier, edge->target);
    if (index == CENSUS_NOWHERE) {
        return edge->target == 0 || check_non_object(verifier, edge);
    }
    if (!bits_test(verifier->seen, index)) {
        bits_set(verifier->seen, index);
        if (!VECTOR_PUSH(UNCHARGED, verifier->unscanned, (neap_object *)edge->target)) {
            return verifier_lacks_memory(verifier);
        }
    }
    return edge->holder == NULL || check_barrier(verifier, edge);
}

static bool check_logged_root(struct walker *walker, const struct edge *edge) {
    struct verifier *const verifier = (struct verifier *)walker;
    return census_object(verifier, edge->target) == CENSUS_NOWHERE || check_barrier(verifier, edge);
}

/* It is logged as a root is, but keeps nothing alive. */
static bool check_attachment(struct walker *walker, const struct edge *edge) {
    return !reference_is_young(map_of(((struct verifier *)walker)->m), edge->target) ||
           check_logged_root(walker, edge);
}

/* A back-edge also carries the variables in its frame's own scopes, wherever they lie. */
static bool is_handed(const struct verifier *verifier, const neap_word *slot) {
    const struct mutator *const m = verifier->m;
    bool is_found = slots_hold(verifier->handed, slot);
    for (const neap_scope *scope = verifier->carried;
         scope != NULL && scope->frame == m->public.frame; scope = scope->outer) {
        for (uint32_t i = 0; i < scope->count; i++) {
            is_found |= scope_addresses(scope)[i] == slot;
        }
    }
    return is_found;
}

static bool check_unlogged_root(struct walker *walker, const struct edge *edge) {
    struct verifier *const verifier = (struct verifier *)walker;
    const struct mutator *const m = verifier->m;
    return !reference_is_young(map_of(m), edge->target) || escapes_cover_root(verifier, edge) ||
           is_handed(verifier, edge->slot) ||
           fault_set(
               &verifier->fault, FAULT_NOT_HANDED,
               "%s holds %s, which the frame of '%.80s' owns, but is not handed to its boundary",
               blame(verifier, edge), name_object(m, (const neap_object *)edge->target).text,
               function_of(m->public.frame)->spec.name);
}

static bool check_privacy(struct walker *walker, const struct edge *edge) {
    struct verifier *const verifier = (struct verifier *)walker;
    const struct mutator *const m = verifier->m;
    const neap_object *const target = (const neap_object *)edge->target;
    return !reference_is_young(map_of(m), edge->target) || !escapes_is_private(verifier, edge) ||
           fault_set(&verifier->fault, FAULT_NOT_PUBLISHED,
                     "%s holds %s, which a frame of mutator '%s' still owns: it passed between "
                     "threads through no slot that was written with the barrier",
                     blame(verifier, edge), name_object(m, target).text,
                     inner(&young_owner(&m->heap->spaces, header_of(target))->public)->name);
}

static bool check_flags(struct verifier *verifier, const neap_object *object) {
    const struct mutator *const m = verifier->m;
    const neap_layout *const layout = layout_of(m, object);
    const uint64_t header = neap_object_header(object);
    const bool young = reference_is_young(map_of(m), (uintptr_t)object);
    const bool pinned =
        young && map_find(pins_of(&m->heap->roots, object), (uintptr_t)object) != NULL;
    if ((header & MARKING_FLAGS && m->heap->cycle.marker == NULL) ||
        (young && pinned != ((header & HEADER_PINNED) != 0)) ||
        (header ^ layout->header) & HEADER_LEAF ||
        (young ? !layout_may_be_young(layout, header_len(header))
               : (header & HEADER_HASH_ASKED) != 0)) {
        verifier->fault.holder = object;
        return corrupt(verifier, "%s has a header that does not fit where it lies (%#" PRIx64 ")",
                       name_object(m, object).text, header);
    }
    const neap_object *const copy = young ? stable_copy_of(&m->heap->spaces, object) : NULL;
    if (copy != NULL &&
        (layout_of(m, copy) != layout || neap_object_len(copy) != header_len(header))) {
        verifier->fault.holder = object;
        return corrupt(verifier, "%s is unlike its stable copy", name_object(m, object).text);
    }
    return true;
}

/* Bytes may spell anything, and a trace function may pass over elements that are not in use. */
static size_t audited_words(const neap_layout *layout, const neap_object *object) {
    return layout->stride_bytes % 8 != 0 || layout->spec.operations.trace != NULL
               ? layout->fixed_words
               : neap_layout_payload_words(layout, neap_object_len(object));
}

static void audit(struct verifier *verifier, const neap_object *object) {
    struct mutator *const m = verifier->m;
    const neap_word *const words = object;
    const size_t first = census_object(verifier, (uintptr_t)object) + 1;
    const neap_layout *const layout = layout_of(m, object);
    const size_t count = audited_words(layout, object);
    verifier->work += count;
    for (size_t i = 0; i < count && is_sound(verifier); i++) {
        const uintptr_t boxed = slot_target(&m->heap->layouts, &words[i], NEAP_REPR_NANBOX);
        const uintptr_t target = (boxed != 0 ? boxed : words[i]) & ~(uintptr_t)7;
        if (!bits_test(verifier->seen, first + i) && target != (uintptr_t)object &&
            census_object(verifier, target) != CENSUS_NOWHERE &&
            !checker_exempts(m->heap, layout, i)) {
            const struct edge edge = {.holder = object, .slot = &words[i], .target = target};
            fault_set(&verifier->fault, FAULT_UNDECLARED_REFERENCE,
                      "%s holds the address of %s, but its layout does not declare a reference "
                      "there",
                      blame(verifier, &edge), name_object(m, (const neap_object *)target).text);
        }
    }
}

/* The scopes that were opened before the innermost frame began. */
static neap_scope *outer_scopes(const struct mutator *m) {
    neap_scope *scope = m->public.scopes;
    while (scope != NULL && scope->frame == m->public.frame) {
        scope = scope->outer;
    }
    return scope;
}

/* The tracer that gives each edge to `check`, unless a fault has been found. */
static neap_tracer *checking(struct verifier *verifier,
                             bool (*check)(struct walker *, const struct edge *)) {
    verifier->walker.visit = check;
    verifier->walker.visits_empty = verifier->audits && check == check_edge;
    verifier->walker.is_done = !is_sound(verifier);
    return &verifier->walker.tracer;
}

static void trace_reachable(struct verifier *verifier) {
    struct mutator *const m = verifier->m;
    struct roots *const roots = &m->heap->roots;
    neap_tracer *const tracer = checking(verifier, check_edge);
    roots_trace_all(roots, tracer);
    finalizers_trace(roots->attached, tracer);
    while (verifier->unscanned.count != 0 && is_sound(verifier)) {
        neap_object *const object = verifier->unscanned.items[--verifier->unscanned.count];
        if (check_flags(verifier, object)) {
            trace_object(tracer, object);
        }
        if (verifier->audits && as_fiber(m, object) == NULL && !is_unaudited(m, object)) {
            audit(verifier, object);
        }
    }
    roots_trace_outside(roots, checking(verifier, check_logged_root));
    finalizers_trace(roots->attached, checking(verifier, check_attachment));
}

/* Before a return, the client's stacks are seen as the poll that follows it will see them. */
static void trace_all(struct verifier *verifier) {
    struct mutator *const m = verifier->m;
    neap_scope *const scopes = m->public.scopes;
    neap_scope *const outer = outer_scopes(m);
    neap_frame *const frame = m->public.frame;
    if (verifier->moment == MOMENT_RETURN) {
        m->public.scopes = outer;
        m->public.frame--;
    }
    trace_reachable(verifier);
    m->public.frame = frame;
    m->local.fiber->public.frame = frame;
    if (verifier->moment != MOMENT_POLL) {
        m->public.scopes = outer;
        verifier->carried = verifier->moment != MOMENT_RETURN ? scopes : NULL;
        roots_trace_unlogged(&m->heap->roots, checking(verifier, check_unlogged_root));
    }
    m->public.scopes = scopes;
}

/* What a mutator's innermost frame has in its scopes must not be private to another. */
static void trace_own_scopes(struct verifier *verifier, const struct mutator *user) {
    verifier->user = user;
    for (const neap_scope *scope = user->public.scopes; scope != NULL; scope = scope->outer) {
        for (uint32_t i = 0; i < scope->count && scope->frame == user->public.frame; i++) {
            neap_trace_slots(checking(verifier, check_privacy),
                             neap_slots_of(scope_addresses(scope)[i], 1, scope->repr));
        }
    }
}

/* A scope that is not open lies in stack memory that may be anything by now. */
__attribute__((no_sanitize("address"))) bool
scopes_are_open(const struct mutator *m, size_t most, const void *stack_end, struct fault *fault) {
    const size_t unused =
        stack_end != NULL ? (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stack_end : 0;
    const neap_scope *landmark = NULL;
    size_t count = 0;
    for (const neap_scope *scope = m->public.scopes; scope != NULL && count < most;
         scope = scope->outer) {
        if (scope == landmark || (uintptr_t)scope - (uintptr_t)stack_end < unused ||
            !(scope->kind == NEAP_SCOPE_WITH_SITE ||
              (scope->kind == NEAP_SCOPE_WITH_ADDRESSES && scope->mutator == &m->public)) ||
            scope->repr > NEAP_REPR_PAIRED) {
            return fault_set(fault, FAULT_UNBALANCED_SCOPE,
                             "the root scope at %p is still open, but its C block has ended: it "
                             "was not closed, or a longjmp skipped neap_frame_unwind",
                             (const void *)scope);
        }
        /* A scope that is opened again where it lay makes a cycle, which meets some landmark. */
        count++;
        landmark = (count & (count - 1)) == 0 ? scope : landmark;
    }
    return true;
}

static bool check_frames(const struct mutator *m, struct fault *fault) {
    const struct fiber *const fiber = m->local.fiber;
    const struct id_table *const functions = &m->heap->functions;
    if (frame_depth(&m->local, m->public.frame) >= fiber->frame_capacity) {
        return fault_set(fault, FAULT_UNBALANCED_FRAME, "the innermost frame is off its stack");
    }
    for (const neap_frame *frame = m->public.frame; frame > fiber->public.frames; frame--) {
        const uint32_t id = frame->function->fn_id;
        if (id >= functions->items.count || id_item(functions, id) != frame->function) {
            return fault_set(fault, FAULT_UNBALANCED_FRAME,
                             "frame %u runs a function that was released, or is another heap's",
                             frame_depth(&m->local, frame));
        }
    }
    return true;
}

bool verify_heap(struct verifier *verifier) {
    struct mutator *const m = verifier->m;
    struct fault *const fault = &verifier->fault;
    cycle_settle(m);
    young_settle_floor(&m->local);
    verifier->walker = walker_for(m, check_edge);
    EACH_MUTATOR(each, m->heap) {
        (void)(scopes_are_open(each, SIZE_MAX, NULL, fault) && check_frames(each, fault));
    }
    if (is_sound(verifier) && !roots_can_be_found(&m->heap->roots, &m->error)) {
        fault_set(fault, FAULT_MISSING_STACK_MAP, "%s", m->error.message);
    }
    if (is_sound(verifier) && census_take(verifier) && escapes_survey(verifier)) {
        if (verifier->shaded != NULL) {
            find_shaded(verifier);
        }
        trace_all(verifier);
        EACH_MUTATOR(each, m->heap) {
            if (m->heap->spaces.local_count > 1) {
                trace_own_scopes(verifier, each);
            }
        }
    }
    verifier->work +=
        verifier->walker.work + verifier->walker.tracer.frames + m->local.young.log.count;
    VECTOR_FREE(UNCHARGED, verifier->unscanned);
    escapes_free(verifier);
    os_reallocate(verifier->starts, 0);
    os_reallocate(verifier->region_first, 0);
    return is_sound(verifier);
}

neap_status neap_heap_verify(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    STOPPED(m, NEAP_NO_SLOTS);
    struct verifier verifier = {.m = m, .handed = NEAP_NO_SLOTS};
    if (verify_heap(&verifier)) {
        return NEAP_OK;
    }
    return fail(m, verifier.fault.kind == FAULT_NO_MEMORY ? NEAP_OUT_OF_MEMORY : NEAP_CORRUPT, "%s",
                verifier.fault.message);
}
