/* Generates a program from its seed, and runs one.
 *
 * Each program leaves out some operations and favours others, since a fault often needs the
 * absence of one thing as much as the presence of another. Runs of steps are repeated, which makes
 * deep stacks, long lists and loops that feedback learns from. */
#include "program.h"

#include <string.h>

#include "../common/system.h"
#include "places.h"

enum {
    STEPS_BETWEEN_LOOKS = 16,
    FIRST_WORK = 200000,
    WORK_PER_STEP = 10,
    WORK_PER_COLLECTION = 1000,
};

static const operation *const tables[] = {
    object_operations,  root_operations,   stack_operations, boundary_operations, weak_operations,
    address_operations, buffer_operations, value_operations, native_operations,   heap_operations,
};

uint32_t operations_list(const operation *all[MAX_OPERATIONS]) {
    uint32_t count = 0;
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        for (const operation *each = tables[i]; each->name != NULL; each++) {
            all[count++] = each;
        }
    }
    return count;
}

static uint32_t sometimes(uint32_t odds, uint32_t value) {
    return one_in(odds) ? value : 0;
}

static plan any_plan(uint64_t seed) {
    static const neap_step steps[] = {NEAP_STEP_STABLE, NEAP_STEP_YOUNG,  NEAP_STEP_FRAMES,
                                      NEAP_STEP_FRAMES, NEAP_STEP_FRAMES, NEAP_STEP_FRAMES};
    plan made = {.seed = seed};
    made.step = steps[below(6)];
    made.register_count = 2 + magnitude(3) % (REGISTER_COUNT - 1);
    made.layout_count = 1 + magnitude(6);
    made.function_count = 1 + below(FUNCTION_COUNT);
    made.root_kinds = (uint32_t)roll();
    made.root_kinds |= 1 << below(2);
    made.traits[TRAIT_LIMIT] = sometimes(3, (1 << 20) + 4096 * magnitude(11));
    made.traits[TRAIT_YOUNG_BUDGET] = sometimes(2, 4096 * (1 + magnitude(8)));
    made.traits[TRAIT_GROWTH] = sometimes(4, 1 + below(200));
    made.traits[TRAIT_MAX_FRAMES] = sometimes(12, 4 + magnitude(7));
    made.traits[TRAIT_MAX_STACK_WORDS] = sometimes(12, 64 + magnitude(10));
    made.traits[TRAIT_ENCODINGS] = sometimes(2, below(64));
    made.traits[TRAIT_HOOKS] = sometimes(4, 1 + one_in(4));
    made.traits[TRAIT_FINALIZERS] = one_in(4);
    made.traits[TRAIT_LIBRARY_VERIFIER] = one_in(3);
    made.traits[TRAIT_LARGE_OBJECTS] = sometimes(3, one_in(4) ? 20 : 16);
    made.traits[TRAIT_LITTER] = below(4) * 33;
    made.traits[TRAIT_ZEAL] = sometimes(3, 1 + below(1024));
    made.traits[TRAIT_CHECKS] = sometimes(16, below(16));
    made.traits[TRAIT_FAILURE] = sometimes(12, 2 + magnitude(8));
    made.traits[TRAIT_SLICE] = sometimes(3, 1 + magnitude(7));
    made.traits[TRAIT_MARKERS] = sometimes(24, 2 + below(2));
    made.traits[TRAIT_ANCHOR] = one_in(made.traits[TRAIT_SLICE] != 0 ? 2 : 4);
    made.traits[TRAIT_WHOLE_STORES] = one_in(6);
    made.traits[TRAIT_WEAK_LOADS] = made.traits[TRAIT_SLICE] != 0 && one_in(3);
    return made;
}

/* A running total of weights, by operation. */
typedef struct mix {
    const operation *all[MAX_OPERATIONS];
    uint32_t bounds[MAX_OPERATIONS];
    uint32_t count;
} mix;

static void choose_mix(mix *made) {
    const uint32_t presence = 1 + below(7);
    uint32_t total = 0;
    made->count = operations_list(made->all);
    for (uint32_t i = 0; i < made->count; i++) {
        const operation *const each = made->all[i];
        const uint32_t weight = each->weight << below(3) << sometimes(8, 2);
        total += each->essential || below(8) < presence ? weight : 0;
        made->bounds[i] = total;
    }
}

static step any_step(const mix *weights) {
    const uint32_t choice = below(weights->bounds[weights->count - 1]);
    uint32_t index = 0;
    while (choice >= weights->bounds[index]) {
        index++;
    }
    return (step){weights->all[index], roll(), 0};
}

static void repeat_last_steps(program *made, uint32_t length) {
    const uint32_t period = 1 + magnitude(4);
    const uint32_t count = period * magnitude(one_in(16) ? 11 : 5);
    const bool varies = one_in(3);
    for (uint32_t i = 0; i < count && period <= made->step_count && made->step_count < length;
         i++) {
        step *const next = &made->steps[made->step_count++];
        *next = *(next - period);
        next->seed = varies ? roll() : next->seed;
    }
}

void program_generate(program *made, uint64_t seed) {
    dice_borrow(seed);
    made->plan = any_plan(seed);
    const bool is_watched = made->plan.traits[TRAIT_CHECKS] != 0;
    const uint32_t length = 100 + (one_in(32) && !is_watched ? below(MAX_STEPS - 100)
                                                             : 4 * magnitude(is_watched ? 8 : 11));
    const uint32_t repeat_odds = 16 << below(6);
    mix weights;
    choose_mix(&weights);
    for (made->step_count = 0; made->step_count < length;) {
        made->steps[made->step_count++] = any_step(&weights);
        if (one_in(repeat_odds)) {
            repeat_last_steps(made, length);
        }
        if (one_in(4096)) {
            choose_mix(&weights);
        }
    }
}

static void take_step(const step *next) {
    outcome result;
    uint32_t attempt = 0;
    do {
        current_dice = (dice){next->seed, next->muted};
        result = next->operation->perform();
    } while (result == REFUSED && recover(attempt++));
    if (result == DONE) {
        cover("operations", next->operation->name, 1);
        totals->steps++;
    }
}

/* At its limit or under zeal, a big heap can spend seconds on steps that show nothing new. */
static bool is_bogged_down(void) {
    if (world.position % STEPS_BETWEEN_LOOKS != 0) {
        return false;
    }
    const neap_stats work = neap_heap_stats(m);
    return work.mark_steps + work.slots_scanned + work.full_collections * WORK_PER_COLLECTION >
           FIRST_WORK + (uint64_t)WORK_PER_STEP * world.position;
}

void program_execute(const program *subject) {
    const double start = seconds_used();
    totals->seed = subject->plan.seed;
    totals->position = 0;
    model_reset(&subject->plan);
    heap_begin();
    while (world.position < subject->step_count && !model_is_full() && !is_bogged_down()) {
        totals->position = ++world.position;
        take_step(&subject->steps[world.position - 1]);
    }
    heap_end();
    totals->programs++;
    totals->running_seconds += seconds_used() - start;
}
