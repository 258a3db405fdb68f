/* Chooses a threaded program's heap, its mix of moves, and whose turn it is. */
#include "team.h"

#include <string.h>

#include "../common/system.h"
#include "../stress/dice.h"
#include "../stress/tally.h"
#include "shadow.h"

enum {
    TURNS = 4000,
    BALLAST_DEPTH = 14, /* enough to wake the helpers, or to crowd a small heap */
    KIB = 1024
};

_Static_assert((int)TURNS < MOST_SHADOWS, "each turn may make an object");

static void *required(neap_mutator *mutator, void *result) {
    if (result == NULL) {
        team_fault("%s", neap_last_error(mutator)->message);
    }
    return result;
}

static void choose_options(char *text, size_t capacity) {
    neap_options *const options = &scene.options;
    options->step = one_in(3) ? 1 + below(2) : NEAP_STEP_FRAMES;
    options->max_mutators = 2 + below(MOST_PLAYERS - 1);
    options->markers = one_in(8) ? 2 + below(3) : 1;
    options->limit = (one_in(3) ? 1024 + magnitude(12) : 256 * KIB) * (size_t)KIB;
    options->young_budget = one_in(2) ? (size_t)(64 + magnitude(9)) * KIB : 0;
    options->pause_microseconds = one_in(2) ? 100 : 0;
    options->loads_weak_slots = one_in(2);
    /* Slices are counted, since a clock would not replay. */
    snprintf(text, capacity, "slice=%u,zeal_evacuate=%u",
             1 + magnitude(options->markers > 1 ? 14 : 8), one_in(2) ? 1 + below(8) : 0);
    scene.roaming = 1 + magnitude(4);
    options->text = text;
}

/* A complete tree, which gives the markers work that the model need not follow. */
static void grow_ballast(neap_mutator *mutator, void **slot, int depth) {
    void **const node = required(
        mutator, neap_alloc_stable(mutator, neap_layout_at(mutator, NEAP_BUILTIN_REFS), 2));
    neap_store(mutator, (neap_word *)slot, node);
    for (int side = 0; depth > 1 && side < 2; side++) {
        grow_ballast(mutator, &node[side], depth - 1);
    }
}

static bool ballast_is_whole(void *const *node, int depth) {
    return depth == 0
               ? node == NULL
               : node != NULL && neap_object_layout_id(node) == NEAP_BUILTIN_REFS &&
                     ballast_is_whole(node[0], depth - 1) && ballast_is_whole(node[1], depth - 1);
}

static neap_mutator *open_scene(void) {
    neap_error error;
    scene.heap = neap_heap_create(&scene.options, &error);
    if (scene.heap == NULL) {
        team_fault("%s", error.message);
    }
    neap_mutator *const mutator = neap_heap_mutator(scene.heap);
    cells_register(mutator);
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        scene.functions[i] = required(mutator, function_new(mutator));
    }
    scene.handle = required(mutator, neap_handle_new(mutator, NULL));
    if (neap_global_add(mutator, neap_slots_of(scene.globals, GLOBALS, NEAP_REPR_REF)) != NEAP_OK ||
        neap_global_add(mutator, neap_slots_of(scene.fibers, SHARED_FIBERS, NEAP_REPR_REF)) !=
            NEAP_OK) {
        required(mutator, NULL);
    }
    player_attach(&scene.players[0], mutator);
    return mutator;
}

/* Attaching may be refused for want of memory, and only for that. */
static bool wake(player *actor) {
    if (actor->mutator == NULL) {
        neap_error error;
        neap_mutator *const mutator = neap_mutator_attach(scene.heap, "player", &error);
        if (mutator == NULL && error.status != NEAP_OUT_OF_MEMORY) {
            team_fault("%s", error.message);
        }
        if (mutator != NULL) {
            cover("moves", "attach", 1);
            player_attach(actor, mutator);
        }
    } else if (actor->is_out) {
        neap_mutator_step_in(actor->mutator);
        actor->is_out = false;
    }
    return actor->mutator != NULL;
}

static void verify(player *actor) {
    const double start = seconds_now();
    others_step_out(actor);
    if (neap_heap_verify(actor->mutator) == NEAP_CORRUPT) {
        required(actor->mutator, NULL);
    }
    others_step_in(actor);
    totals->verifying_seconds += seconds_now() - start;
}

/* Each program leaves some moves out and favours others, so that rare states get to last. */
static uint32_t choose_weights(uint32_t *ends) {
    uint32_t total = 0;
    for (uint32_t i = 0; i < MOVES; i++) {
        const bool is_left_out = i > 2 && one_in(moves[i].weight > 8 ? 8 : 2);
        ends[i] = total += is_left_out ? 0 : moves[i].weight << below(3);
    }
    return total;
}

static void play(FILE *listing) {
    uint32_t ends[MOVES];
    const uint32_t total = choose_weights(ends);
    const uint32_t stay = 2 + magnitude(6);
    uint32_t turn = 0;
    for (totals->position = 1; totals->position <= TURNS; totals->position++, totals->steps++) {
        turn = one_in(stay) ? below(scene.options.max_mutators) : turn;
        player *const actor = &scene.players[turn];
        if (!wake(actor)) {
            continue;
        }
        const move *chosen = moves;
        for (const uint32_t lot = below(total);
             actor->running->depth != 0 && lot >= ends[chosen - moves];) {
            chosen++;
        }
        if (listing != NULL) {
            fprintf(listing, "%u: mutator %u, depth %u, last object %u: %s\n", totals->position,
                    turn, actor->running->depth, scene.last_id, chosen->name);
        }
        cover("moves", chosen->name, 1);
        chosen->make(actor);
        if (one_in(8)) {
            scene_compare(false);
        }
        if (one_in(scene.options.markers > 1 ? 2000 : 200) && wake(actor)) {
            verify(actor);
        }
    }
}

static void count_coverage(neap_stats stats) {
    cover("heap", "evacuations", stats.evacuations);
    cover("heap", "bytes reset", stats.bytes_reset);
    cover("heap", "minor collections", stats.minor_collections);
    cover("heap", "full collections", stats.full_collections);
    cover("heap", "slices", stats.slices);
    cover("heap", "objects marked by helpers", stats.objects_marked_by_helpers);
}

void team_execute(uint64_t seed, FILE *listing) {
    const double start = seconds_now();
    char text[32];
    totals->seed = seed;
    dice_borrow(seed);
    memset(&scene, 0, offsetof(stage, shadows));
    choose_options(text, sizeof text);
    const neap_options *const options = &scene.options;
    if (listing != NULL) {
        fprintf(listing,
                "step %d, %u mutators, markers=%u,limit=%zu,young_budget=%zu,pause=%u,%s\n",
                options->step, options->max_mutators, options->markers, options->limit,
                options->young_budget, options->pause_microseconds, text);
    }
    neap_mutator *const first = open_scene();
    neap_handle *const ballast = required(first, neap_handle_new(first, NULL));
    const bool is_laden = options->markers > 1 || (options->limit < 1536 * KIB && one_in(2));
    const int depth = is_laden ? BALLAST_DEPTH : 1;
    grow_ballast(first, &ballast->object, depth);
    play(listing);
    scene_compare(false);
    if (!ballast_is_whole(ballast->object, depth)) {
        team_fault("a tree that a handle holds was overwritten");
    }
    if (wake(&scene.players[0])) {
        others_step_out(&scene.players[0]);
        count_coverage(neap_heap_stats(scene.players[0].mutator));
    }
    neap_heap_destroy(scene.heap);
    totals->programs++;
    totals->running_seconds += seconds_now() - start;
}
