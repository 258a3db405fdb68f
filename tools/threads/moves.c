/* What a player can do. No reference outlasts a move but in a slot that the model knows. */
#include <string.h>

#include "../stress/dice.h"
#include "../stress/tally.h"
#include "shadow.h"

enum {
    LARGE_LEN = NEAP_MAX_INLINE_BYTES / 8
};

static void others_step(const player *actor, void (*step)(neap_mutator *mutator)) {
    for (const player *other = scene.players; other < scene.players + MOST_PLAYERS; other++) {
        if (other != actor && other->mutator != NULL && !other->is_out) {
            step(other->mutator);
        }
    }
}

void others_step_out(const player *actor) {
    others_step(actor, neap_mutator_step_out);
}

void others_step_in(const player *actor) {
    others_step(actor, neap_mutator_step_in);
}

/* Deals with a failure. Returns whether the call should be made again. */
static bool make_room(player *actor) {
    const neap_error *const error = neap_last_error(actor->mutator);
    if (error->status == NEAP_RETRY) {
        cover("heap", "retries", 1);
        others_step_out(actor);
        const neap_status status = neap_poll_room(actor->mutator, 0);
        others_step_in(actor);
        if (status == NEAP_OK) {
            return true;
        }
    }
    bool is_held = false;
    for (uint32_t i = 0; i < MOST_PLAYERS; i++) {
        is_held |= scene.players[i].holds_still;
    }
    /* Finalizers keep what the model does not count. */
    const size_t kept = neap_heap_stats(actor->mutator).bytes_live;
    if (error->status != NEAP_OUT_OF_MEMORY || (!is_held && kept < scene.options.limit / 8)) {
        team_fault("with %zu bytes reachable: %s", scene_compare(false), error->message);
    }
    cover("heap", "out of memory", 1);
    return false;
}

/* A zeroed object of `layout`, a fiber if that is null, or null if there is no room. */
static void *allocate(player *actor, const neap_layout *layout, uint32_t len) {
    const bool may_collect = scene.options.step == NEAP_STEP_STABLE;
    void *object = NULL;
    do {
        if (may_collect) {
            others_step_out(actor);
        }
        object = layout == NULL               ? neap_fiber_new(actor->mutator)
                 : one_in(16 * scene.roaming) ? neap_alloc_stable(actor->mutator, layout, len)
                                              : neap_alloc(actor->mutator, layout, len);
        if (may_collect) {
            others_step_in(actor);
        }
    } while (object == NULL && make_room(actor));
    return object;
}

/* A slot of any frame. */
static site any_slot(strand *owner) {
    const uint32_t depth = 1 + below(owner->depth);
    return strand_site(owner, depth, below(LOCALS));
}

static site own_local(player *actor) {
    return strand_site(actor->running, actor->running->depth, below(LOCALS));
}

static site any_global(void) {
    const uint32_t index = below(GLOBALS);
    return (site){&scene.globals[index], &scene.global_ids[index]};
}

/* A fiber that the player may use: its own two, or a suspended one. */
static strand *any_strand(player *actor) {
    strand *const chosen = one_in(4) ? &actor->own : &scene.strands[below(SHARED_FIBERS)];
    return chosen->fiber != NULL && !chosen->is_running && chosen->depth != 0 ? chosen
                                                                              : actor->running;
}

static site any_root(player *actor) {
    switch (below(8)) {
    case 0:
    case 1:
        return any_global();
    case 2:
        return one_in(4) ? (site){(cell **)&scene.handle->object, &scene.handle_id}
                         : any_slot(any_strand(actor));
    case 3:
        return any_slot(actor->running);
    default:
        return own_local(actor);
    }
}

/* Something that the player can reach, or null. */
static cell *pick(player *actor) {
    cell *object = site_read(one_in(scene.roaming) ? any_root(actor) : own_local(actor));
    for (uint32_t steps = magnitude(3); object != NULL && steps != 0; steps--) {
        cell *const next = one_in(6) ? weak_read(actor->mutator, object)
                                     : site_read(field_site(object, below(FIELDS)));
        object = next != NULL ? next : object;
    }
    return object;
}

static void assign(site where, cell *value) {
    *where.slot = value;
    *where.id = id_of(value);
}

static void store(player *actor, site where, cell *value) {
    neap_word *const slot = (neap_word *)where.slot;
    neap_word old = (neap_word)site_read(where);
    neap_word word = (neap_word)value;
    bool held = true;
    switch (below(6)) {
    case 0:
        held = neap_atomic_exchange(actor->mutator, slot, word, NEAP_REPR_REF) == old;
        break;
    case 1:
        held = neap_atomic_compare_exchange(actor->mutator, slot, &old, word, NEAP_REPR_REF);
        break;
    case 2:
        neap_store_run(actor->mutator, neap_slots_of(slot, 1, NEAP_REPR_REF), &word);
        break;
    default:
        neap_store(actor->mutator, slot, value);
    }
    if (!held) {
        team_fault("an atomic operation did not see what its slot held");
    }
    *where.id = id_of(value);
}

static void make_object(player *actor) {
    const cell_kind kind = one_in(2) ? CELL_PLAIN : below(one_in(4) ? CELL_KINDS : CELL_DROPPED);
    const uint32_t len = one_in(100) ? LARGE_LEN + below(LARGE_LEN) : magnitude(one_in(8) ? 9 : 3);
    cell *const object = allocate(actor, scene.layouts[kind], len);
    if (object == NULL) {
        return;
    }
    cell_christen(object, kind, len);
    /* It may be filled in even after it has been published. */
    if (one_in(16 * scene.roaming)) {
        store(actor, any_global(), object);
    }
    for (uint32_t field = below(FIELDS + 1); field < FIELDS; field++) {
        assign(field_site(object, field), pick(actor));
    }
    assign(own_local(actor), object);
}

/* Makes boundaries worth their while, and overwrites whatever the last one gave back. */
static void make_garbage(player *actor) {
    const neap_layout *const bytes = neap_layout_at(actor->mutator, NEAP_BUILTIN_BYTES);
    for (uint32_t left = 1 + magnitude(4); left != 0; left--) {
        const uint32_t len = magnitude(14);
        void *const garbage = allocate(actor, bytes, len);
        if (garbage != NULL) {
            memset(garbage, 0xdb, len);
        }
    }
}

static void load(player *actor) {
    cell *const value = one_in(4) ? NULL : pick(actor);
    assign(own_local(actor), value);
}

static void store_field(player *actor) {
    cell *const holder = pick(actor);
    cell *const value = pick(actor);
    if (holder != NULL && one_in(8)) {
        neap_store_whole(actor->mutator, holder);
        assign(field_site(holder, below(FIELDS)), value);
    } else if (holder != NULL) {
        store(actor, field_site(holder, below(FIELDS)), value);
    }
}

/* Moves a reference out of an object, so that a marker may have passed its only other place. */
static void take_field(player *actor) {
    cell *const holder = pick(actor);
    if (holder != NULL) {
        const site from = field_site(holder, below(FIELDS));
        assign(own_local(actor), site_read(from));
        store(actor, from, NULL);
    }
}

static void store_global(player *actor) {
    cell *const value = pick(actor);
    if (one_in(8)) {
        neap_handle_set(actor->mutator, scene.handle, value);
        scene.handle_id = id_of(value);
    } else {
        store(actor, any_global(), value);
    }
}

static void store_stack(player *actor) {
    strand *const owner = any_strand(actor);
    const site where = any_slot(owner);
    const cell *const value = pick(actor);
    neap_store_stack(actor->mutator, owner->fiber,
                     (uint32_t)((neap_word *)where.slot - owner->fiber->stack), (neap_word)value,
                     NEAP_REPR_REF);
    *where.id = id_of(value);
}

static void store_weak(player *actor) {
    cell *const holder = pick(actor);
    const cell *const value = pick(actor);
    if (holder != NULL && scene.shadows[holder->id].kind >= CELL_WEAK) {
        neap_store_weak(actor->mutator, holder, (neap_word *)&holder->weak, (neap_word)value,
                        &cell_weakness);
        scene.shadows[holder->id].weak = id_of(value);
    }
}

neap_function *function_new(neap_mutator *mutator) {
    const neap_function_spec spec = {.name = "played",
                                     .hint = one_in(3) ? below(3) : NEAP_HINT_NONE,
                                     .locals = neap_layout_at(mutator, NEAP_BUILTIN_REFS)};
    return neap_function_register(mutator, &spec);
}

static void call(player *actor) {
    strand *const running = actor->running;
    const cell *const argument = running->depth != 0 && one_in(2) ? pick(actor) : NULL;
    if (running->depth == MOST_DEPTH) {
        return;
    }
    if (neap_frame_call(actor->mutator, scene.functions[below(FUNCTIONS)], LOCALS,
                        (const neap_word *)&argument, 1) != NEAP_OK) {
        make_room(actor);
        return;
    }
    memset(running->locals[++running->depth], 0, sizeof running->locals[0]);
    running->locals[running->depth][0] = id_of(argument);
}

static void return_(player *actor) {
    strand *const running = actor->running;
    if (running->depth < 2) {
        return;
    }
    if (one_in(2)) {
        make_garbage(actor);
    }
    cell *result = one_in(3) ? NULL : pick(actor);
    const cell_id id = id_of(result);
    const neap_slots results = neap_slots_of(&result, 1, NEAP_REPR_REF);
    others_step_out(actor);
    if (one_in(12)) {
        neap_checkpoint handler = neap_frame_checkpoint(actor->mutator);
        handler.depth = running->depth = 1 + below(running->depth - 1);
        neap_frame_unwind(actor->mutator, handler, results);
    } else {
        running->depth--;
        neap_frame_return(actor->mutator, results);
    }
    others_step_in(actor);
    const site where = own_local(actor);
    *where.slot = result;
    *where.id = id;
}

static void loop(player *actor) {
    others_step_out(actor);
    neap_frame_loop(actor->mutator, NEAP_NO_SLOTS);
    others_step_in(actor);
}

static void switch_fiber(player *actor) {
    strand *const next = one_in(4) ? &actor->own : &scene.strands[below(SHARED_FIBERS)];
    if (next->fiber != NULL && !next->is_running) {
        cell *const passed = pick(actor);
        actor->running->is_running = false;
        actor->running = next;
        next->is_running = true;
        neap_fiber_switch(actor->mutator, next->fiber);
        if (next->depth != 0) {
            assign(own_local(actor), passed);
        }
    }
}

/* Whichever fiber was in its place is abandoned. */
static void make_fiber(player *actor) {
    const uint32_t index = below(SHARED_FIBERS);
    neap_fiber *const fiber = scene.strands[index].is_running ? NULL : allocate(actor, NULL, 0);
    if (fiber != NULL) {
        NEAP_STORE(actor->mutator, scene.fibers[index], fiber);
        scene.strands[index] = (strand){.fiber = fiber};
    }
}

static void run_finalizers(player *actor) {
    cover("heap", "finalizers", neap_finalizers_run(actor->mutator, SIZE_MAX));
}

static void collect(player *actor) {
    const neap_collection collection = one_in(4) ? 1 + below(2) : NEAP_COLLECT_MINOR;
    run_finalizers(actor);
    others_step_out(actor);
    neap_collect(actor->mutator, collection);
    others_step_in(actor);
    scene_compare(collection != NEAP_COLLECT_MINOR);
}

static void poll(player *actor) {
    others_step_out(actor);
    neap_poll(actor->mutator);
    others_step_in(actor);
}

static void slice(player *actor) {
    others_step_out(actor);
    cover("heap", "cycles ended by a step", neap_collect_step(actor->mutator, 0));
    others_step_in(actor);
}

/* Feedback soon stops a function from evacuating, so new ones keep taking over. */
static void make_function(player *actor) {
    neap_function *const function = function_new(actor->mutator);
    if (function != NULL) {
        scene.functions[below(FUNCTIONS)] = function;
    }
}

static void finalize(neap_mutator *mutator, neap_object *object, void *context) {
    shadow *const model = context;
    (void)mutator;
    cell_compare(object, (cell_id)(model - scene.shadows));
    if (model->finalizers-- == 0) {
        team_fault("a finalizer ran twice");
    }
}

static void use_identity(player *actor) {
    cell *const object = pick(actor);
    shadow *const model = &scene.shadows[id_of(object)];
    if (object != NULL && one_in(6)) {
        model->finalizers +=
            neap_finalizer_attach(actor->mutator, object, finalize, model) == NEAP_OK;
    } else if (object != NULL) {
        const uint32_t hash = neap_identity_hash(actor->mutator, object);
        if (model->is_hashed && hash != model->hash) {
            team_fault("the hash of object %u has changed", id_of(object));
        }
        model->hash = hash;
        model->is_hashed = true;
    }
}

/* One player may release what another pinned. */
static void pin(player *actor) {
    const uint32_t index = below(PINS);
    const site where = {&scene.pins[index], &scene.pin_ids[index]};
    cell *const object = one_in(3) ? pick(actor) : NULL;
    if (site_read(where) != NULL && neap_unpin(actor->mutator, *where.slot) != NEAP_OK) {
        team_fault("%s", neap_last_error(actor->mutator)->message);
    }
    assign(where, object != NULL && neap_pin(actor->mutator, object) == NEAP_OK ? object : NULL);
}

/* Any player may have stored to a global that another removes. From then on it is a scalar. */
static void remove_global(player *actor) {
    player *const other = &scene.players[below(MOST_PLAYERS)];
    player *const writer =
        other->mutator != NULL && !other->is_out && other->running->depth != 0 ? other : actor;
    scene.spare = NULL;
    if (neap_global_add(actor->mutator, neap_slots_of(&scene.spare, 1, NEAP_REPR_REF)) == NEAP_OK) {
        NEAP_STORE(writer->mutator, scene.spare, pick(writer));
        neap_global_remove(actor->mutator, &scene.spare);
    }
    scene.spare_bits = (uintptr_t)scene.spare;
}

/* Each of these takes the heap out of its usual ways until its next full collection. */
static void upset(player *actor) {
    if (actor->holds_still) {
        neap_heap_let_move(actor->mutator);
        actor->holds_still = false;
    } else if (one_in(4)) {
        neap_heap_hold_still(actor->mutator);
        actor->holds_still = true;
    } else if (one_in(2)) {
        remove_global(actor);
    }
}

static void step_out(player *actor) {
    neap_mutator_step_out(actor->mutator);
    actor->is_out = true;
}

static void detach(player *actor) {
    neap_mutator_detach(actor->mutator);
    actor->running->is_running = false;
    *actor = (player){0};
}

void player_attach(player *actor, neap_mutator *mutator) {
    *actor = (player){.mutator = mutator,
                      .own = {.fiber = neap_fiber_current(mutator), .is_running = true},
                      .running = &actor->own};
}

/* The first is what a player does in a base frame. */
const move moves[MOVES] = {
    {"call", call, 24},
    {"allocate", make_object, 48},
    {"garbage", make_garbage, 20},
    {"load", load, 12},
    {"store field", store_field, 20},
    {"take field", take_field, 8},
    {"store global", store_global, 8},
    {"store stack", store_stack, 8},
    {"store weak", store_weak, 8},
    {"return", return_, 24},
    {"loop", loop, 12},
    {"switch fiber", switch_fiber, 4},
    {"new fiber", make_fiber, 1},
    {"collect", collect, 1},
    {"poll", poll, 4},
    {"slice", slice, 6},
    {"new function", make_function, 9},
    {"hash or finalize", use_identity, 3},
    {"pin", pin, 2},
    {"hold or forget", upset, 1},
    {"step out", step_out, 1},
    {"detach", detach, 1},
};
