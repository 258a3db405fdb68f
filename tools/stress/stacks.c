/* Functions, value stacks and fibers: the model of them, and every way to enter a frame.
 *
 * A stack's cells end with the innermost frame's locals. A word that no frame may scan is dead.
 * Where a function has liveness or a tracer, its frames' `ip` has a bit for each dead word. */
#include "stacks.h"

#include <string.h>

static node *stack_new(node *fiber) {
    node *const stack = node_new(NODE_STACK, 0);
    stack->owner = fiber;
    stack->frame_capacity = 4;
    stack->frames = model_take(stack->frame_capacity * sizeof(activation));
    stack->frames[0].serial = ++world.serial;
    return stack;
}

static node *fiber_node(void) {
    node *const fiber = node_new(NODE_FIBER, 1);
    node_fill(fiber, 0, NEAP_REPR_REF, ROLE_STRONG);
    fiber->annex = stack_new(fiber);
    return fiber;
}

void fibers_start(void) {
    PERFORM(fibers[0] = fibers[1] = neap_fiber_current(m));
    node *const first = fiber_node();
    first->layout_id = neap_object_layout_id(fibers[0]);
    first->is_static = true;
    world.stack = first->annex;
    root_fill(world.fibers, 2, NEAP_REPR_REF, ROLE_FIXED);
    world.fibers->cells[0].object = world.fibers->cells[1].object = first;
}

frame_id frame_current(void) {
    return (frame_id){world.stack, world.stack->depth, innermost()->serial};
}

bool frame_same(frame_id left, frame_id right) {
    return left.stack == right.stack && left.serial == right.serial;
}

bool frame_owns(place where) {
    const activation *const frame = innermost();
    return where.holder == world.stack && frame->has_locals && where.index >= frame->bp;
}

static bool has_liveness(const activation *frame) {
    return frame->has_locals && world.routines[frame->function].kind >= LOCALS_LIVENESS;
}

static void set_ip(uint32_t ip) {
    PERFORM(m->frame->ip = ip, HEX(ip));
}

/* The bits of `ip` for the value that starts at a word of the stack. */
static uint32_t ip_bits(uint32_t index) {
    const uint32_t bits = world.stack->cells[index].repr == NEAP_REPR_PAIRED ? 3 : 1;
    return bits << (index - innermost()->bp);
}

void frame_revive(place where) {
    if (has_liveness(innermost()) && (m->frame->ip & ip_bits(where.index)) != 0) {
        set_ip(m->frame->ip & ~ip_bits(where.index));
    }
}

place place_in_frame(void) {
    const activation *const frame = innermost();
    const uint32_t offset = below(frame->local_count);
    if (!frame->has_locals || frame->local_count == 0) {
        return NOWHERE;
    }
    place found = {world.stack, frame->bp + offset, 0};
    const family *const kind = world.routines[frame->function].family;
    if (family_repr(kind, offset) == NEAP_REPR_TAG) {
        if (offset == 0 || family_repr(kind, offset - 1) != NEAP_REPR_PAIRED) {
            return NOWHERE;
        }
        found.index--;
    }
    /* A callee that overlapped this frame may have left another representation here. */
    cell_at(found)->repr = family_repr(kind, found.index - frame->bp);
    return found;
}

static void stack_resize(uint32_t count) {
    node *const stack = world.stack;
    if (count > stack->cell_capacity) {
        stack->cell_capacity = 2 * count;
        cell *const cells = model_take(stack->cell_capacity * sizeof(cell));
        stack->cells = memcpy(cells, stack->cells, stack->count * sizeof(cell));
    }
    for (uint32_t i = stack->count; i < count; i++) {
        stack->cells[i] = (cell){.role = ROLE_DEAD};
    }
    stack->count = count;
}

void frame_begin(uint32_t function, uint32_t bp, uint32_t local_count) {
    node *const stack = world.stack;
    if (++stack->depth == stack->frame_capacity) {
        stack->frame_capacity *= 2;
        activation *const frames = model_take(stack->frame_capacity * sizeof(activation));
        stack->frames = memcpy(frames, stack->frames, stack->depth * sizeof(activation));
    }
    routine *const called = &world.routines[function];
    called->activations++;
    const bool has_locals = called->kind != LOCALS_NONE;
    *innermost() = (activation){function, bp, local_count, ++world.serial, has_locals};
    if (has_locals) {
        stack_resize(bp + local_count);
    }
}

void frame_end(void) {
    const activation *const ended = innermost();
    world.routines[ended->function].activations--;
    if (ended->has_locals) {
        stack_resize(ended->bp);
    }
    world.stack->depth--;
    if (ended->has_locals) {
        stack_resize(innermost()->bp + innermost()->local_count);
    }
    if (world.own_depth > (int)world.stack->depth) {
        world.own_depth = (int)world.stack->depth;
    }
}

void frame_replace(uint32_t function, uint32_t local_count) {
    activation *const frame = innermost();
    world.routines[frame->function].activations--;
    world.routines[function].activations++;
    frame->function = function;
    if (frame->has_locals) {
        frame->local_count = local_count;
        stack_resize(frame->bp + local_count);
    }
}

void frame_receive(const node *arguments) {
    const activation *const frame = innermost();
    cell *const locals = world.stack->cells + frame->bp;
    family_fill(world.routines[frame->function].family, locals, frame->local_count);
    memcpy(locals, arguments->cells, arguments->count * sizeof(cell));
}

/* A layout that can describe a frame's locals, or null if the library had no room. */
static const family *locals_family(locals_kind kind) {
    static family runs[NEAP_REPR_PAIRED + 1];
    if (kind == LOCALS_TRACED) {
        const neap_repr repr = any_reference_repr();
        runs[repr] =
            (family){.element_words = neap_repr_stride(repr), .element = {repr, NEAP_REPR_TAG}};
        return &runs[repr];
    }
    const family *const chosen = family_at(any_family_slot());
    const bool fits = chosen != NULL && chosen->kind <= FAMILY_PAIR &&
                      (chosen->flags & (NEAP_LAYOUT_ALIGN16 | NEAP_LAYOUT_BORN_STABLE)) == 0 &&
                      chosen->stride_bytes == 8 * chosen->element_words &&
                      chosen->fixed_words + chosen->element_words <= MAX_LOCALS;
    return chosen == NULL || fits ? chosen : family_at(NEAP_BUILTIN_REFS);
}

static void register_function(uint32_t index, routine *made) {
    static const neap_frame_hint hints[] = {NEAP_HINT_NONE, NEAP_HINT_NONE, NEAP_HINT_NONE,
                                            NEAP_HINT_THIN, NEAP_HINT_PARENT_THIN};
    static const char *const hint_names[] = {"NEAP_HINT_NONE", "NEAP_HINT_THIN",
                                             "NEAP_HINT_PARENT_THIN"};
    static const char *const kind_names[] = {"marks only", "layout", "liveness", "tracer"};
    const neap_frame_hint kind = hints[below(5)];
    made->kind = (locals_kind)below(LOCALS_TRACED + 1);
    cover("functions", kind_names[made->kind], 1);
    cover("functions", hint_names[kind] + strlen("NEAP_HINT_"), 1);
    functions[index] = NULL;
    if (made->kind == LOCALS_NONE) {
        PERFORM(functions[index] = neap_function_named(m, "marks", kind), NUM(index),
                TEXT(kind, hint_names[kind]));
        return;
    }
    made->family = locals_family(made->kind);
    if (made->family == NULL) {
        return;
    }
    PERFORM(new_function = ((neap_function_spec){.name = "locals", .hint = kind}),
            TEXT(kind, hint_names[kind]));
    if (made->kind == LOCALS_TRACED) {
        PERFORM(new_function.trace = trace_by_ip);
        PERFORM(new_function.context = (void *)made->family->element[0],
                REPR(made->family->element[0]));
    } else {
        PERFORM(new_function.locals = layouts[made->family->slot], NUM(made->family->slot));
    }
    if (made->kind == LOCALS_LIVENESS) {
        PERFORM(new_function.liveness = live_by_ip);
    }
    PERFORM(functions[index] = neap_function_register(m, &new_function), NUM(index));
}

const routine *routine_at(uint32_t index) {
    routine *const made = &world.routines[index];
    if (!made->registered) {
        const uint64_t salt = (uint64_t)(index + FUNCTION_COUNT * made->generation + 1) << 48;
        const dice outer = dice_borrow(world.plan.seed - salt);
        register_function(index, made);
        made->registered = functions[index] != NULL;
        current_dice = outer;
    }
    return made->registered ? made : NULL;
}

uint32_t any_local_count(const routine *called) {
    const family *const kind = called->family;
    const uint32_t wanted = one_in(8) ? below(MAX_LOCALS) : 1 + below(4);
    if (kind->element_words == 0) {
        return kind->fixed_words;
    }
    const uint32_t room = (MAX_LOCALS - kind->fixed_words) / kind->element_words;
    return kind->fixed_words + kind->element_words * (wanted < room ? wanted : room);
}

/* The innermost frame's own first locals, if they are live and are what the callee takes. */
static node *locals_as_arguments(const routine *called, uint32_t local_count) {
    const activation *const frame = innermost();
    const uint32_t count = frame->local_count < local_count ? frame->local_count : local_count;
    if (!frame->has_locals || world.routines[frame->function].family != called->family) {
        return NULL;
    }
    node *const arguments = node_new(NODE_LOCALS, count);
    for (uint32_t i = 0; i < count; i++) {
        arguments->cells[i] = world.stack->cells[frame->bp + i];
        if (arguments->cells[i].role == ROLE_DEAD) {
            return NULL;
        }
    }
    arguments->base = neap_frame_locals(m);
    arguments->name = "neap_frame_locals(m)";
    return arguments;
}

node *stage_arguments(const routine *called, uint32_t local_count) {
    node *const passed_on = one_in(2) ? locals_as_arguments(called, local_count) : NULL;
    if (passed_on != NULL) {
        return passed_on;
    }
    uint32_t count = one_in(4) ? below(local_count + 1) : local_count;
    if (count > 0 && family_repr(called->family, count - 1) == NEAP_REPR_PAIRED) {
        count++;
    }
    return stage(called->family, count);
}

outcome entry_outcome(void) {
    world.epoch++;
    if (answer == NEAP_STACK_OVERFLOW) {
        cover("events", "stack overflows", 1);
        if (trait_of(TRAIT_MAX_FRAMES) == 0 && trait_of(TRAIT_MAX_STACK_WORDS) == 0) {
            CHECK(answer != NEAP_STACK_OVERFLOW, "a stack overflowed below its limit");
        }
        return SKIPPED;
    }
    return answer == NEAP_OK ? DONE : REFUSED;
}

static outcome enter_marks_only(uint32_t function) {
    PERFORM(answer = neap_frame_enter(m, functions[function]), NUM(function));
    if (answer == NEAP_OK) {
        frame_begin(function, innermost()->bp, innermost()->local_count);
    }
    return entry_outcome();
}

static outcome enter_with_arguments(uint32_t function, uint32_t local_count) {
    const node *const arguments = stage_arguments(&world.routines[function], local_count);
    PERFORM(answer = neap_frame_call(m, functions[function], local_count, arguments->base,
                                     arguments->count),
            TEXT(arguments->base, arguments->name), NUM(function), NUM(local_count),
            NUM(arguments->count));
    if (answer == NEAP_OK) {
        frame_begin(function, innermost()->bp + innermost()->local_count, local_count);
        frame_receive(arguments);
    }
    return entry_outcome();
}

/* Kills the caller's locals from a random one on, and returns where that lies. */
static uint32_t give_up_locals(cell given[MAX_LOCALS]) {
    const place first = place_in_frame();
    if (first.holder == NULL || !has_liveness(innermost())) {
        return world.stack->count;
    }
    for (uint32_t i = first.index; i < world.stack->count; i++) {
        given[i - first.index] = world.stack->cells[i];
        world.stack->cells[i].role = ROLE_DEAD;
    }
    set_ip(m->frame->ip | ~(uint32_t)0 << (first.index - innermost()->bp));
    return first.index;
}

/* Enters over whatever the stack holds. Arguments that fit stay, and the rest is dead or zeroed. */
static outcome enter_in_place(uint32_t function, uint32_t local_count) {
    cell given[MAX_LOCALS];
    for (uint32_t i = 0; i < MAX_LOCALS; i++) {
        given[i].role = ROLE_DEAD;
    }
    const uint32_t bp = give_up_locals(given);
    if (extra(20)) {
        const uint32_t base = bp - innermost()->bp;
        PERFORM(inlined = ((neap_inlined_frame){functions[function], 0, base, local_count, 0}),
                NUM(function), NUM(base), NUM(local_count));
        PERFORM(answer = neap_frames_materialize(m, m->frame->ip, &inlined, 1));
        cover("events", "frames materialised", 1);
    } else {
        PERFORM(answer = neap_frame_push(m, functions[function], bp, local_count), NUM(function),
                NUM(bp), NUM(local_count));
    }
    if (answer != NEAP_OK) {
        return entry_outcome();
    }
    frame_begin(function, bp, local_count);
    cell *const locals = world.stack->cells + bp;
    family_fill(world.routines[function].family, locals, local_count);
    uint32_t ip = 0;
    for (uint32_t i = 0; i < local_count;) {
        const uint32_t width = neap_repr_stride(locals[i].repr);
        if (given[i].role == ROLE_STRONG && given[i].repr == locals[i].repr) {
            memcpy(&locals[i], &given[i], width * sizeof(cell));
        } else if (has_liveness(innermost())) {
            ip |= ip_bits(bp + i);
            locals[i].role = locals[i + width - 1].role = ROLE_DEAD;
        } else {
            PERFORM(memset(&m->stack[bp + i], 0, 8 * (size_t)width), NUM(bp + i),
                    TEXT((size_t)width, textf("%u", width)));
        }
        i += width;
    }
    set_ip(ip);
    return entry_outcome();
}

static outcome call(void) {
    const uint32_t function = below(world.plan.function_count);
    const routine *const called = routine_at(function);
    if (called == NULL) {
        return REFUSED;
    }
    if (called->kind == LOCALS_NONE) {
        return enter_marks_only(function);
    }
    const uint32_t local_count = any_local_count(called);
    return one_in(2) ? enter_with_arguments(function, local_count)
                     : enter_in_place(function, local_count);
}

static outcome kill_local(void) {
    const place local = place_in_frame();
    if (local.holder == NULL || !has_liveness(innermost())) {
        return SKIPPED;
    }
    set_ip(m->frame->ip | ip_bits(local.index));
    cell *const first = cell_at(local);
    first->role = first[neap_repr_stride(first->repr) - 1].role = ROLE_DEAD;
    return DONE;
}

static outcome reserve_stack(void) {
    const uint32_t count = magnitude(16);
    PERFORM(answer = neap_stack_reserve(m, count), NUM(count));
    return entry_outcome();
}

static outcome release_function(void) {
    const uint32_t index = below(world.plan.function_count);
    routine *const released = &world.routines[index];
    if (!released->registered || released->activations > 0) {
        return SKIPPED;
    }
    PERFORM(neap_function_release(functions[index]), NUM(index));
    *released = (routine){.generation = released->generation + 1};
    return DONE;
}

static outcome inspect_frame(void) {
    const uint32_t depth = 1 + below(world.stack->depth);
    CHECK(neap_frame_depth(m) == world.stack->depth, "the depth of frames is wrong",
          NUM(world.stack->depth));
    if (world.stack->depth == 0) {
        return SKIPPED;
    }
    const activation *const frame = &world.stack->frames[depth];
    const uint32_t local_count = frame->has_locals ? frame->local_count : 0;
    const uint32_t bp = frame->bp + frame->local_count - local_count;
    PERFORM(answer = neap_frame_inspect(m, depth, &inspected), NUM(depth));
    CHECK(answer == NEAP_OK && inspected.fn_id == functions[frame->function]->fn_id &&
              inspected.bp == bp && inspected.local_count == local_count &&
              inspected.yard_base <= inspected.yard_mark &&
              inspected.log_base <= inspected.log_mark,
          "a frame is described wrongly", NUM(frame->function), NUM(bp), NUM(local_count));
    return DONE;
}

static outcome make_fiber(void) {
    const uint32_t reg = any_register();
    allocation_begin();
    PERFORM(r[reg] = neap_fiber_new(m), NUM(reg));
    allocation_end();
    if (receive(reg, fiber_node()) == REFUSED) {
        return REFUSED;
    }
    const place to = place_among(global_at(0), 0);
    if (to.holder != NULL) {
        store(to, datum_of(reg, NEAP_REPR_REF));
    }
    return DONE;
}

static bool holds_other_fiber(uint32_t reg) {
    return held(reg) != NULL && held(reg)->kind == NODE_FIBER && held(reg)->annex != world.stack;
}

static outcome switch_fiber(void) {
    const uint32_t reg = any_register();
    const place kept = place_with_object(world.globals[0], 0);
    if (!holds_other_fiber(reg) && !(load(reg, kept) && holds_other_fiber(reg))) {
        load(reg, (place){world.fibers, 0, 0});
    }
    if (!holds_other_fiber(reg)) {
        return make_fiber();
    }
    PERFORM(neap_fiber_switch(m, r[reg]), NUM(reg));
    PERFORM(fibers[1] = r[reg], NUM(reg));
    world.fibers->cells[1].object = held(reg);
    world.stack = held(reg)->annex;
    world.own_depth = NO_DEPTH;
    world.epoch++;
    return DONE;
}

static void store_unwatched(uint32_t reg) {
    const place to = place_in(reg);
    if (to.holder != NULL && cell_at(to)->role == ROLE_STRONG) {
        write_plain(to, any_datum(cell_at(to)->repr));
    }
}

/* Any stable object will do as a coroutine. */
static outcome run_coroutine(void) {
    const uint32_t reg = any_register();
    if (fetch(reg) == NULL || held(reg)->kind == NODE_FIBER) {
        return SKIPPED;
    }
    PERFORM(answer = neap_coroutine_switch(m, r[reg]), NUM(reg));
    if (answer != NEAP_OK) {
        CHECK(answer == NEAP_BAD_ARGUMENT, "a switch of coroutines failed");
        return SKIPPED;
    }
    world.epoch++;
    store_unwatched(reg);
    if (one_in(4)) {
        registers_spill(reg, reg);
        PERFORM(neap_collect(m, NEAP_COLLECT_MINOR));
        safepoint_end();
        store_unwatched(reg);
    }
    PERFORM(neap_coroutine_switch(m, NULL));
    world.epoch++;
    return DONE;
}

const operation stack_operations[] = {
    {"call", call, 300, true},
    {"kill a local", kill_local, 40, false},
    {"reserve stack", reserve_stack, 3, false},
    {"release a function", release_function, 10, false},
    {"inspect a frame", inspect_frame, 10, false},
    {"make a fiber", make_fiber, 5, false},
    {"run a coroutine", run_coroutine, 30, false},
    {"switch fibers", switch_fiber, 30, false},
    {0},
};
