/* The objects of a threaded program, and the comparison of the heap with their model. */
#include "shadow.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "../common/system.h"
#include "../stress/dice.h"
#include "../stress/tally.h"

stage scene;
const neap_weakness cell_weakness = {.repr = NEAP_REPR_REF};

void team_fault(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(EXIT_FAULT);
}

static void trace_cell(neap_object *object, neap_tracer *tracer) {
    neap_trace_weak(tracer, (neap_word *)&((cell *)object)->weak, &cell_weakness);
}

static void drop_cell(neap_object *object) {
    const uint64_t id = ((cell *)object)->id;
    if (id > scene.last_id || scene.shadows[id].is_dropped) {
        team_fault("an object was dropped twice, or after it was overwritten");
    }
    scene.shadows[id].is_dropped = true;
}

void cells_register(neap_mutator *mutator) {
    static const neap_repr words[] = {NEAP_REPR_INT, NEAP_REPR_REF, NEAP_REPR_REF, NEAP_REPR_REF,
                                      NEAP_REPR_BITS};
    for (cell_kind kind = 0; kind < CELL_KINDS; kind++) {
        neap_layout_spec spec = neap_layout_object("stress.Cell", NEAP_SHAPE_RECORD);
        spec.words = words;
        spec.word_count = sizeof words / sizeof *words;
        spec.element = neap_layout_at(mutator, NEAP_BUILTIN_INT);
        spec.flags = kind == CELL_ALIGNED ? NEAP_LAYOUT_ALIGN16 : 0;
        spec.operations.trace = kind >= CELL_WEAK ? trace_cell : NULL;
        spec.operations.drop = kind == CELL_DROPPED ? drop_cell : NULL;
        scene.layouts[kind] = neap_layout_register(mutator, &spec);
        if (scene.layouts[kind] == NULL) {
            team_fault("%s", neap_last_error(mutator)->message);
        }
    }
}

void cell_christen(cell *object, cell_kind kind, uint32_t len) {
    object->id = ++scene.last_id;
    scene.shadows[object->id] = (shadow){.kind = kind, .len = len};
    if (len != 0) {
        object->tail[len - 1] = scramble(object->id);
    }
}

static cell *checked(cell *object, cell_id id) {
    const shadow *const model = &scene.shadows[id];
    if (object == NULL || id == 0) {
        if (object != NULL || id != 0) {
            team_fault("a slot holds %p in place of object %u", (void *)object, id);
        }
    } else if (object->id != id ||
               neap_object_layout_id(object) != scene.layouts[model->kind]->id ||
               neap_object_len(object) != model->len ||
               (model->len != 0 && object->tail[model->len - 1] != scramble(id))) {
        team_fault("object %u is reachable, but was overwritten or moved", id);
    } else if (model->is_dropped) {
        team_fault("object %u is reachable, but was dropped", id);
    }
    return object;
}

cell *site_read(site where) {
    return checked(*where.slot, *where.id);
}

cell *weak_read(neap_mutator *mutator, cell *holder) {
    cell *const target =
        (cell *)neap_weak_load(mutator, (neap_word *)&holder->weak, &cell_weakness);
    return target != NULL ? checked(target, scene.shadows[holder->id].weak) : NULL;
}

site strand_site(strand *owner, uint32_t depth, uint32_t local) {
    return (site){(cell **)&owner->fiber->stack[(depth - 1) * LOCALS + local],
                  &owner->locals[depth][local]};
}

static cell *reached[MOST_SHADOWS];
static size_t reached_count;

static void reach(site where) {
    cell *const object = site_read(where);
    shadow *const model = &scene.shadows[*where.id];
    if (object != NULL && model->visit != scene.visit) {
        model->visit = scene.visit;
        model->address = object;
        reached[reached_count++] = object;
    } else if (object != NULL && model->address != object) {
        team_fault("object %u is in two places", *where.id);
    }
}

static void begin_visit(void) {
    scene.visit++;
    reached_count = 0;
}

static size_t reach_the_rest(void) {
    size_t bytes = 0;
    for (size_t i = 0; i < reached_count; i++) {
        bytes += sizeof(cell) + 8 * (size_t)neap_object_len(reached[i]);
        for (uint32_t field = 0; field < FIELDS; field++) {
            reach(field_site(reached[i], field));
        }
    }
    return bytes;
}

static void reach_strand(strand *owner) {
    for (uint32_t depth = 1; owner->fiber != NULL && depth <= owner->depth; depth++) {
        for (uint32_t local = 0; local < LOCALS; local++) {
            reach(strand_site(owner, depth, local));
        }
    }
}

/* What was cleared was unreachable, and nothing can have led to it since. */
static void compare_weak(cell *holder, bool is_exact) {
    const cell_id id = scene.shadows[holder->id].weak;
    const shadow *const target = &scene.shadows[id];
    const bool is_reached = id != 0 && target->visit == scene.visit;
    const cell *const object = weak_read(neap_heap_mutator(scene.heap), holder);
    if (is_reached && object != target->address) {
        team_fault("a weak slot has lost object %u, which is reachable", id);
    }
    if (!is_reached && object != NULL && is_exact) {
        team_fault("a full collection left a weak slot at object %u, which is dead", id);
    }
}

size_t scene_compare(bool is_exact) {
    const double start = seconds_now();
    if ((uintptr_t)scene.spare != scene.spare_bits) {
        team_fault("a global was written after it had been removed");
    }
    begin_visit();
    for (uint32_t i = 0; i < GLOBALS; i++) {
        reach((site){&scene.globals[i], &scene.global_ids[i]});
    }
    for (uint32_t i = 0; i < PINS; i++) {
        reach((site){&scene.pins[i], &scene.pin_ids[i]});
    }
    reach((site){(cell **)&scene.handle->object, &scene.handle_id});
    for (uint32_t i = 0; i < SHARED_FIBERS; i++) {
        reach_strand(&scene.strands[i]);
    }
    for (uint32_t i = 0; i < MOST_PLAYERS; i++) {
        reach_strand(&scene.players[i].own);
    }
    const size_t bytes = reach_the_rest();
    for (size_t i = 0; i < reached_count; i++) {
        compare_weak(reached[i], is_exact);
    }
    totals->verifications++;
    totals->verifying_seconds += seconds_now() - start;
    return bytes;
}

void cell_compare(cell *object, cell_id id) {
    begin_visit();
    reach((site){&object, &id});
    reach_the_rest();
}
