/* Operations that end a frame or an iteration: returns, back-edges, tail calls and unwinding. */
#include <string.h>

#include "stacks.h"

/* A run of values that a boundary is handed. */
typedef struct handful {
    node *holder;
    uint32_t first;
    uint32_t count;
    neap_repr repr;
} handful;

static neap_slots slots_of(handful run) {
    return run.count == 0
               ? NEAP_NO_SLOTS
               : neap_slots_of(slot_at((place){run.holder, run.first, 0}), run.count, run.repr);
}

static const char *slots_text(handful run) {
    return run.count == 0 ? "NEAP_NO_SLOTS"
                          : textf("neap_slots_of(&%s, %u, NEAP_REPR_%s)",
                                  place_text((place){run.holder, run.first, 0}), run.count,
                                  repr_name(run.repr));
}

#define HANDFUL(run) TEXT(slots_of(run), slots_text(run))

static place place_of(handful run, uint32_t index) {
    return (place){run.holder, run.first + index * neap_repr_stride(run.repr), 0};
}

static handful whole_of(node *root) {
    const neap_repr repr = root->cells[0].repr;
    return (handful){root, 0, root->count / neap_repr_stride(repr), repr};
}

static handful from_registers(void) {
    const neap_repr repr = any_reference_repr();
    root_fill(world.handed, (1 + below(3)) * neap_repr_stride(repr), repr, ROLE_STRONG);
    const handful run = whole_of(world.handed);
    for (uint32_t i = 0; i < run.count; i++) {
        write_plain(place_of(run, i), any_datum(repr));
    }
    return run;
}

static handful from_locals(void) {
    const place first = place_in_frame();
    if (first.holder == NULL || cell_at(first)->role == ROLE_DEAD) {
        return (handful){0};
    }
    handful run = {world.stack, first.index, 1, cell_at(first)->repr};
    for (place next = place_of(run, 1);
         next.index < world.stack->count && run.count < 4 && cell_at(next)->role == ROLE_STRONG &&
         cell_at(next)->repr == run.repr;
         next = place_of(run, run.count)) {
        run.count++;
    }
    return run;
}

/* Assigns to a root that the ending frame does not own, which must then be handed over. */
static handful through(node *root) {
    const handful run = whole_of(root);
    write_plain(place_of(run, below(run.count)), any_datum(run.repr));
    return run;
}

/* Chooses what a boundary of the frames from `depth` inwards is handed. */
static handful any_handful(uint32_t depth, node *callers_scope) {
    const dice outer = dice_fork();
    const uint32_t choice = below(8);
    handful run = {0};
    if (world.plan.step == NEAP_STEP_FRAMES && world.own_depth >= (int)depth) {
        run = choice < 4 ? through(world.own) : whole_of(world.own);
    } else if (choice < 2 && callers_scope != NULL) {
        run = through(callers_scope);
    } else if (choice < 4) {
        run = from_registers();
    } else if (choice < 6) {
        run = from_locals();
    }
    current_dice = outer;
    return run;
}

/* Takes what a boundary gave back into registers, and mostly keeps it. */
static void take_back(handful run, uint32_t *last) {
    registers_lose();
    const uint32_t first = any_register();
    for (uint32_t i = 0; i < run.count && i < 3; i++) {
        const uint32_t reg = (first + i) % world.plan.register_count;
        if (load(reg, place_of(run, i))) {
            *last = reg;
        }
    }
    world.handed->count = 0;
}

static outcome keep(uint32_t reg) {
    if (extra(60) && held(reg) != NULL) {
        store_somewhere(reg);
    }
    return DONE;
}

static void maybe_litter(void) {
    const bool is_wanted = extra(trait_of(TRAIT_LITTER));
    const dice outer = dice_fork();
    if (is_wanted) {
        make_litter();
    }
    current_dice = outer;
}

/* How many scopes lie outside every one that the innermost frame opened. */
static uint32_t scopes_outside_frame(void) {
    uint32_t count = 0;
    while (count < world.scope_count && !frame_same(world.scopes[count].frame, frame_current())) {
        count++;
    }
    return count;
}

static outcome return_reference(uint32_t reg, uint32_t outer_scopes) {
    node *const result = held(reg);
    PERFORM(r[reg] = neap_frame_return_ref(m, r[reg]), NUM(reg));
    scopes_close_to(outer_scopes);
    registers_lose();
    hold(reg, result);
    frame_end();
    return keep(reg);
}

static outcome return_from_frame(void) {
    const uint32_t depth = world.stack->depth;
    if (depth == 0) {
        return SKIPPED;
    }
    maybe_litter();
    const uint32_t outer_scopes = scopes_outside_frame();
    const bool has_own_scopes_only =
        outer_scopes == world.scope_count || scope_of_frame(frame_current()) != NULL;
    /* NEAP_ROOTS closes its scope after a return that is written inside its block. */
    if (one_in(2) || !has_own_scopes_only) {
        scopes_close_to(outer_scopes);
    }
    uint32_t reg = any_register();
    if (one_in(3) && world.own_depth < (int)depth && fetch(reg) != NULL) {
        return return_reference(reg, outer_scopes);
    }
    const frame_id caller = {world.stack, depth - 1, innermost()[-1].serial};
    const handful results = any_handful(depth, scope_of_frame(caller));
    PERFORM(neap_frame_return(m, slots_of(results)), HANDFUL(results));
    scopes_close_to(outer_scopes);
    take_back(results, &reg);
    frame_end();
    return keep(reg);
}

static outcome back_edge(void) {
    maybe_litter();
    const handful carried = any_handful(world.stack->depth, NULL);
    PERFORM(neap_frame_loop(m, slots_of(carried)), HANDFUL(carried));
    uint32_t reg = any_register();
    take_back(carried, &reg);
    return keep(reg);
}

static outcome tail_call(void) {
    const uint32_t function = below(world.plan.function_count);
    const routine *const called = routine_at(function);
    if (called == NULL) {
        return REFUSED;
    }
    const bool has_locals = called->kind != LOCALS_NONE;
    if (world.stack->depth == 0 || innermost()->has_locals != has_locals) {
        return SKIPPED;
    }
    if (!has_locals) {
        PERFORM(m->frame->function = functions[function], NUM(function));
        frame_replace(function, 0);
        return back_edge();
    }
    if (world.own_depth >= (int)world.stack->depth) {
        return SKIPPED;
    }
    maybe_litter();
    const uint32_t local_count = any_local_count(called);
    const node *const arguments = stage_arguments(called, local_count);
    PERFORM(answer = neap_frame_tail_call(m, functions[function], local_count, arguments->base,
                                          arguments->count),
            TEXT(arguments->base, arguments->name), NUM(function), NUM(local_count),
            NUM(arguments->count));
    if (answer == NEAP_OK) {
        registers_lose();
        frame_replace(function, local_count);
        frame_receive(arguments);
    }
    return entry_outcome();
}

static outcome set_handler(void) {
    const uint32_t index = below(CHECKPOINT_COUNT);
    const uint32_t count = world.scope_count;
    PERFORM(checkpoints[index] = neap_frame_checkpoint(m), NUM(index));
    world.handlers[index] = (handler){
        frame_current(), count, count == 0 ? 0 : world.scopes[count - 1].serial, world.is_held};
    return DONE;
}

static bool is_reachable(const handler *target) {
    const uint32_t count = target->scope_count;
    return target->frame.stack == world.stack && target->frame.depth <= world.stack->depth &&
           world.stack->frames[target->frame.depth].serial == target->frame.serial &&
           count <= world.scope_count && target->is_held <= world.is_held &&
           (count == 0 || world.scopes[count - 1].serial == target->scope_serial);
}

static outcome unwind(void) {
    const uint32_t index = below(CHECKPOINT_COUNT);
    const handler *const target = &world.handlers[index];
    if (!is_reachable(target)) {
        set_handler();
        return SKIPPED;
    }
    maybe_litter();
    const handful error = any_handful(target->frame.depth + 1, NULL);
    PERFORM(neap_frame_unwind(m, checkpoints[index], slots_of(error)), NUM(index), HANDFUL(error));
    scopes_forget_to(target->scope_count);
    if (!target->is_held) {
        hold_forget();
    }
    uint32_t reg = any_register();
    take_back(error, &reg);
    while (world.stack->depth > target->frame.depth) {
        frame_end();
    }
    return keep(reg);
}

static outcome raise_floor(void) {
    PERFORM(neap_frame_raise_floor(m));
    world.own_depth = NO_DEPTH;
    return DONE;
}

const operation boundary_operations[] = {
    {"return", return_from_frame, 320, true},
    {"back-edge", back_edge, 200, true},
    {"tail call", tail_call, 80, false},
    {"checkpoint", set_handler, 20, false},
    {"unwind", unwind, 40, false},
    {"raise the floor", raise_floor, 5, false},
    {0},
};
