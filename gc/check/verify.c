/* Traces from the roots, and through weak slots too, since a client may read those. */
#include "gc/check/verify.h"

#include "gc/check/checker.h"
#include "gc/check/escapes.h"
#include "gc/trace/marker.h"

#include <inttypes.h>

enum {
    MARKING_FLAGS = HEADER_GREY | HEADER_KEY,
    SURELY_WHOLE_WORDS = 64, /* of an array that the marker does not scan in slices */
};

struct verifier;

typedef void edge_check(struct verifier *verifier, const struct edge *edge);

struct verifier {
    neap_tracer tracer;
    struct mutator *m;
    edge_check *check;
    struct inspection *inspection;
    struct fault *fault;
    struct census census;
    struct escapes escapes;
    uint64_t *reached;
    uint64_t *declared; /* for an audit, the words that were reported as slots */
    uint64_t *shaded;   /* while a sliced cycle marks, the objects that it has yet to scan */
    const struct mutator *user; /* whose scopes are being checked */
    VECTOR(neap_object *) unscanned;
};

static bool is_sound(const struct verifier *verifier) {
    return verifier->fault->kind == FAULT_NONE;
}

/* Notes whom a fault concerns, and names the slot. */
static struct phrase blame(struct verifier *verifier, const struct edge *edge) {
    verifier->fault->holder = edge->holder;
    verifier->fault->target = edge->target;
    verifier->fault->slot = name_slot(verifier->m, edge, verifier->inspection->handed);
    return verifier->fault->slot;
}

static void visit(struct verifier *verifier, neap_slots slots, enum strength strength) {
    const struct decoding decoding = verifier->m->heap->layouts.decodings[slots.repr];
    verifier->inspection->work += slots.count;
    for (size_t i = 0; i < slots.count && is_sound(verifier); i++) {
        const neap_word *const slot = slots.words + i * neap_repr_stride(slots.repr);
        const uintptr_t target = slot_decode(decoding, slot, slots.repr);
        if (verifier->declared != NULL) {
            const size_t index = census_index(&verifier->census, (uintptr_t)slot);
            if (index != CENSUS_NOWHERE) {
                bits_fill(verifier->declared, index, 1, true);
            }
        }
        if (target != 0) {
            const struct edge edge = {verifier->tracer.holder, slot, slots.repr, strength, target};
            verifier->check(verifier, &edge);
        }
    }
}

static void visit_strong(neap_tracer *tracer, neap_slots slots) {
    visit((struct verifier *)tracer, slots, STRENGTH_STRONG);
}

static void visit_weak(neap_tracer *tracer, neap_word *slot, const neap_weakness *weakness) {
    if (neap_repr_may_be_ref(weakness->repr)) {
        visit((struct verifier *)tracer, neap_slots_of(slot, 1, weakness->repr), STRENGTH_WEAK);
    }
}

static void visit_ephemeron(neap_tracer *tracer, neap_word *key, const neap_weakness *weakness,
                            neap_slots value) {
    const neap_slots both[] = {neap_slots_of(key, 1, weakness->repr), value};
    for (size_t i = 0; i < 2; i++) {
        if (neap_repr_may_be_ref(both[i].repr)) {
            visit((struct verifier *)tracer, both[i], STRENGTH_EPHEMERON);
        }
    }
}

static const struct tracer_class verifying = {
    .slots = visit_strong, .weak = visit_weak, .ephemeron = visit_ephemeron};

static bool is_unaudited(const struct mutator *m, const neap_object *holder) {
    return holder != NULL &&
           object_layout(&m->heap->layouts, holder)->public.spec.flags & NEAP_LAYOUT_UNAUDITED;
}

static bool is_first_fiber(const neap_heap *heap, const void *address) {
    EACH_MUTATOR(each, heap) {
        if (address == &each->local.first_fiber) {
            return true;
        }
    }
    return false;
}

static OUT_OF_LINE void check_non_object(struct verifier *verifier, const struct edge *edge) {
    struct mutator *const m = verifier->m;
    const void *const target = (const void *)edge->target;
    if (reference_offset(map_of(m), edge->target) >= m->heap->memory.map.object_bytes) {
        if (edge->repr != NEAP_REPR_FOREIGN && !is_first_fiber(m->heap, target) &&
            !is_unaudited(m, edge->holder) &&
            map_find(&m->heap->roots.statics, edge->target) == NULL) {
            fault_set(verifier->fault, FAULT_BAD_REFERENCE,
                      "%s is declared a reference, but holds %#" PRIx64
                      ", which is outside this heap: a scalar, a foreign pointer or an "
                      "uninitialised word",
                      blame(verifier, edge).text, *edge->slot);
        }
        return;
    }
    const neap_object *const around = census_enclosing(&verifier->census, edge->target - 1);
    if (around != NULL) {
        fault_set(verifier->fault, FAULT_BAD_REFERENCE,
                  "%s holds %p, which is inside %s: an interior pointer, or a stale one",
                  blame(verifier, edge).text, target, name_object(m->heap, around).text);
    } else {
        fault_set(verifier->fault, FAULT_STALE_REFERENCE,
                  "%s holds %p, where no object is any more", blame(verifier, edge).text, target);
    }
}

/* Whether the cycle under way has scanned the edge's slot, and will not come back to it. */
static bool is_behind_marker(const struct mutator *m, const struct edge *edge) {
    const struct address_map *const map = map_of(m);
    const struct marker *const marker = m->heap->cycle.marker;
    const struct fiber *const fiber = edge_stack(m, edge);
    if (edge->strength != STRENGTH_STRONG ||
        (fiber == NULL && !reference_is_stable(map, (uintptr_t)edge->holder)) ||
        !reference_is_live(map, (uintptr_t)edge->holder) ||
        neap_object_header(edge->holder) & HEADER_GREY) {
        return false;
    }
    if (fiber != NULL) {
        const size_t index = ((uintptr_t)edge->slot - (uintptr_t)fiber->public.stack) / 8;
        return marker->deep_stacks.count == 0 && index < fiber->stack_words &&
               !stack_word_ran(fiber, index);
    }
    const uint64_t header = neap_object_header(edge->holder);
    const uint32_t traits = m->heap->layouts.plans[header_layout_id(header)].traits;
    return !(traits & PLAN_TRACE && page_is(&stable_of(m)->pages, PAGES_WEAK,
                                            reference_page(map, (uintptr_t)edge->holder))) &&
           (marker->slices == 0 || (!(traits & PLAN_TRACE) &&
                                    object_words(&m->heap->layouts, header) <= SURELY_WHOLE_WORDS));
}

/* The barrier shades what is stored, so nothing that has been scanned leads to an object that the
 * marker has not been told of. That is stronger than the invariant which a cycle needs. */
static bool marker_covers(const struct verifier *verifier, const struct edge *edge) {
    const struct mutator *const m = verifier->m;
    if (verifier->shaded == NULL || reference_is_live(map_of(m), edge->target) ||
        bits_test(verifier->shaded, census_object(&verifier->census, edge->target))) {
        return true;
    }
    const size_t holder = census_object(&verifier->census, (uintptr_t)edge->holder);
    return (holder != CENSUS_NOWHERE && bits_test(verifier->shaded, holder)) ||
           !is_behind_marker(m, edge);
}

static void shade(struct verifier *verifier, uintptr_t reference) {
    const size_t index = census_object(&verifier->census, reference);
    if (index != CENSUS_NOWHERE) {
        bits_fill(verifier->shaded, index, 1, true);
    }
}

static void find_shaded(struct verifier *verifier) {
    const neap_heap *const heap = verifier->m->heap;
    const struct marker *const marker = heap->cycle.marker;
    verifier->shaded = marker != NULL ? census_bitmap(&verifier->census, verifier->fault) : NULL;
    if (verifier->shaded == NULL) {
        return;
    }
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

static void check_barrier(struct verifier *verifier, const struct edge *edge) {
    const struct inspection *const inspection = verifier->inspection;
    const struct mutator *const m = verifier->m;
    const bool covered =
        slots_hold(inspection->handed, edge->slot) ||
        (reference_is_young(map_of(m), edge->target) ? escapes_cover(&verifier->escapes, edge)
                                                     : marker_covers(verifier, edge));
    if (!covered) {
        fault_missing_barrier(verifier->fault, verifier->m, edge, true);
    }
}

static void check_edge(struct verifier *verifier, const struct edge *edge) {
    const size_t index = census_object(&verifier->census, edge->target);
    if (index == CENSUS_NOWHERE) {
        check_non_object(verifier, edge);
        return;
    }
    if (edge->holder != NULL) {
        check_barrier(verifier, edge);
    }
    if (!bits_test(verifier->reached, index)) {
        verifier->reached[index / 64] |= (uint64_t)1 << index % 64;
        if (!VECTOR_PUSH(UNCHARGED, verifier->unscanned, (neap_object *)edge->target)) {
            fault_no_memory(verifier->fault);
        }
    }
}

static void check_logged_root(struct verifier *verifier, const struct edge *edge) {
    if (census_object(&verifier->census, edge->target) != CENSUS_NOWHERE) {
        check_barrier(verifier, edge);
    }
}

static void check_unlogged_root(struct verifier *verifier, const struct edge *edge) {
    struct mutator *const m = verifier->m;
    if (reference_is_young(map_of(m), edge->target) &&
        !slots_hold(verifier->inspection->handed, edge->slot) &&
        !escapes_cover_root(&verifier->escapes, edge, m)) {
        fault_set(verifier->fault, FAULT_NOT_HANDED,
                  "%s holds %s, which the frame of '%.80s' owns, but is not handed to its boundary",
                  blame(verifier, edge).text,
                  name_object(m->heap, (const neap_object *)edge->target).text,
                  function_of(m->public.frame)->spec.name);
    }
}

static void check_privacy(struct verifier *verifier, const struct edge *edge) {
    const neap_heap *const heap = verifier->m->heap;
    const neap_object *const target = (const neap_object *)edge->target;
    if (reference_is_young(&heap->memory.map, edge->target) &&
        escapes_is_private(&verifier->escapes, edge, verifier->user)) {
        fault_set(verifier->fault, FAULT_NOT_PUBLISHED,
                  "%s holds %s, which a frame of mutator '%s' still owns: it passed between "
                  "threads through no slot that was written with the barrier",
                  blame(verifier, edge).text, name_object(heap, target).text,
                  inner(&young_owner(&heap->spaces, header_of(target))->public)->name);
    }
}

static void check_flags(struct verifier *verifier, const neap_object *object) {
    const struct mutator *const m = verifier->m;
    const uint64_t header = neap_object_header(object);
    const bool young = reference_is_young(map_of(m), (uintptr_t)object);
    const bool pinned =
        young && map_find(&young_owner(&m->heap->spaces, header_of(object))->young.pins,
                          (uintptr_t)object) != NULL;
    const uint32_t flags = object_layout(&m->heap->layouts, object)->public.spec.flags;
    if ((header & MARKING_FLAGS && m->heap->cycle.marker == NULL) ||
        pinned != ((header & HEADER_PINNED) != 0) ||
        (header ^ object_layout(&m->heap->layouts, object)->public.header) & HEADER_LEAF ||
        (young ? flags & NEAP_LAYOUT_BORN_STABLE : header & HEADER_HASH_ASKED)) {
        verifier->fault->holder = object;
        fault_set(verifier->fault, FAULT_CORRUPT_HEAP,
                  "%s has a header that does not fit where it lies (%#" PRIx64 ")",
                  name_object(m->heap, object).text, header);
    }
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
    const size_t first = census_object(&verifier->census, (uintptr_t)object) + 1;
    const neap_layout *const layout = &object_layout(&m->heap->layouts, object)->public;
    const size_t count = audited_words(layout, object);
    verifier->inspection->work += count;
    for (size_t i = 0; i < count && is_sound(verifier); i++) {
        const uintptr_t boxed = slot_target(&m->heap->layouts, &words[i], NEAP_REPR_NANBOX);
        const uintptr_t target = (boxed != 0 ? boxed : words[i]) & ~(uintptr_t)7;
        if (!bits_test(verifier->declared, first + i) && target != (uintptr_t)object &&
            census_object(&verifier->census, target) != CENSUS_NOWHERE &&
            !checker_exempts(m->heap, layout, i)) {
            const struct edge edge = {object, &words[i], NEAP_REPR_BITS, STRENGTH_STRONG, target};
            fault_set(verifier->fault, FAULT_UNDECLARED_REFERENCE,
                      "%s holds the address of %s, but its layout does not declare a reference "
                      "there",
                      blame(verifier, &edge).text,
                      name_object(m->heap, (const neap_object *)target).text);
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

static void trace_reachable(struct verifier *verifier) {
    struct mutator *const m = verifier->m;
    verifier->check = check_edge;
    roots_trace_all(&m->heap->roots, &verifier->tracer);
    finalizers_trace(m->heap->roots.attached, &verifier->tracer);
    while (verifier->unscanned.count != 0 && is_sound(verifier)) {
        neap_object *const object = verifier->unscanned.items[--verifier->unscanned.count];
        check_flags(verifier, object);
        trace_object(&verifier->tracer, object);
        if (verifier->declared != NULL && as_fiber(m, object) == NULL && !is_unaudited(m, object)) {
            audit(verifier, object);
        }
    }
}

static void trace_logged_roots(struct verifier *verifier) {
    const struct roots *const roots = &verifier->m->heap->roots;
    verifier->check = check_logged_root;
    roots_trace_outside(roots, &verifier->tracer);
    finalizers_trace(roots->attached, &verifier->tracer);
}

/* Before a return, the client's stacks are seen as the poll that follows it will see them. */
static void trace_all(struct verifier *verifier) {
    struct mutator *const m = verifier->m;
    const enum moment moment = verifier->inspection->moment;
    neap_scope *const scopes = m->public.scopes;
    neap_scope *const outer = outer_scopes(m);
    neap_frame *const frame = m->public.frame;
    if (moment == MOMENT_RETURN) {
        m->public.scopes = outer;
        m->public.frame--;
    }
    trace_reachable(verifier);
    trace_logged_roots(verifier);
    m->public.frame = frame;
    m->local.fiber->public.frame = frame;
    if (moment != MOMENT_POLL) {
        m->public.scopes = outer;
        verifier->check = check_unlogged_root;
        roots_trace_unlogged(&m->heap->roots, &verifier->tracer);
    }
    m->public.scopes = scopes;
    verifier->check = check_privacy;
    for (verifier->user = m->heap->spaces.local_count > 1 ? first_mutator(m->heap) : NULL;
         verifier->user != NULL; verifier->user = next_mutator(verifier->user)) {
        for (const neap_scope *scope = verifier->user->public.scopes; scope != NULL;
             scope = scope->outer) {
            for (uint32_t i = 0; i < scope->count && scope->frame == verifier->user->public.frame;
                 i++) {
                neap_trace_slots(&verifier->tracer,
                                 neap_slots_of(scope_addresses(scope)[i], 1, scope->repr));
            }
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

bool inspect(struct mutator *m, struct inspection *inspection) {
    cycle_settle(m);
    struct fault *const fault = &inspection->fault;
    struct verifier verifier = {.tracer = tracer_for(&m->local, &verifying),
                                .m = m,
                                .inspection = inspection,
                                .fault = fault};
    young_settle_floor(&m->local);
    EACH_MUTATOR(each, m->heap) {
        (void)(scopes_are_open(each, SIZE_MAX, NULL, fault) && check_frames(each, fault));
    }
    if (is_sound(&verifier) && !roots_can_be_found(&m->heap->roots, &m->error)) {
        fault_set(fault, FAULT_MISSING_STACK_MAP, "%s", m->error.message);
    }
    if (is_sound(&verifier) && census_take(&verifier.census, m, inspection->held_pages, fault) &&
        escapes_survey(&verifier.escapes, &verifier.census, fault)) {
        verifier.reached = census_bitmap(&verifier.census, fault);
        verifier.declared = inspection->audits ? census_bitmap(&verifier.census, fault) : NULL;
        find_shaded(&verifier);
        if (is_sound(&verifier)) {
            trace_all(&verifier);
        }
    }
    inspection->work += verifier.census.work + verifier.tracer.frames + m->local.young.log.count;
    VECTOR_FREE(UNCHARGED, verifier.unscanned);
    os_reallocate(verifier.reached, 0);
    os_reallocate(verifier.declared, 0);
    os_reallocate(verifier.shaded, 0);
    escapes_free(&verifier.escapes);
    census_free(&verifier.census);
    return is_sound(&verifier);
}

neap_status neap_heap_verify(neap_mutator *mutator) {
    struct mutator *const m = inner(mutator);
    STOPPED(m, NEAP_NO_SLOTS);
    struct inspection inspection = {.handed = NEAP_NO_SLOTS, .held_pages = checker_held_pages(m)};
    if (inspect(m, &inspection)) {
        return NEAP_OK;
    }
    return fail(m, inspection.fault.kind == FAULT_NO_MEMORY ? NEAP_OUT_OF_MEMORY : NEAP_CORRUPT,
                "%s", inspection.fault.message);
}
