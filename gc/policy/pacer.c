/* Each full collection sets a goal from the live size, and divides the room below it:
 *
 *     | live | growth of the stable space | nursery |  ...  | headroom | tables, log, stacks |
 *                                                   ^ goal             ^ capacity      limit ^
 *
 * The regions hold less than half of what the limit leaves, so their survivors always have
 * somewhere to go. As the heap fills, their share shrinks to nothing and the whole limit is left to
 * the stable space. The split is kept from one minor collection to the next, because moving memory
 * between the two sides costs page faults.
 *
 * Each part of this file uses only those above it: the room that there is, the plan for it, what
 * is due under the plan, and the events that change the plan. */
#include "gc/policy/pacer.h"

enum {
    DEFAULT_GROWTH_PERCENT = 60,
    DEFAULT_LEAST_GROWTH = MIB,
    BALANCED_WORK = 8 * MIB, /* of a collection, at which the heap grows by as many bytes */
    OUTSIDE_LEAST_GROWTH = 4 * MIB,
    /* A heap that was given a limit spends it, within reason. */
    LIMITED_GROWTH_PERCENT = 700,
    LIMITED_LEAST_GROWTH = 32 * MIB,
    FRAMES_LEAST_NURSERY = 32 * MIB,
    LARGEST_YOUNG = MIB, /* a longer object leaves the cache, wherever it is put */
    LEAST_HEADROOM = 512 * KIB,
    PAGE_SLACK_BYTES = 256 * KIB,   /* for the pages that are only begun */
    PROMOTED_PER_MICROSECOND = 512, /* bytes, by a slow minor collection in which all survive */
    LEAST_OVERRUN = 64 * MIB,
    NURSERY_PER_REREAD = 2,
    BYTES_PER_STOP = MIB,
    /* Litter, in multiples of what there is to mark. */
    LITTER_FOR_FULL = 4,
    MOST_DOUBLINGS = 5,
    LITTER_FOR_PROBE = 24,
    LEAST_MARKED = 2 * MIB,
    WORTH_GIVING_BACK = 4 * MIB,
    BYTES_PER_PROBE_STEP = 256,
    MOST_FAILED_MINORS = 3,
    MOST_AGING_FAILURES = 10,
    NEGLIGIBLE = 512, /* one part in this many */
    FIRST_COPIED_SHARE = 65536 / 32,
    LEAST_COPIED_SHARE = 65536 / 256,
    MOST_COPIED_SHARE = 65536 / 8, /* past which objects would be pretenured */
    PINS_PER_DOUBLING = 32,
    MOST_PIN_DOUBLINGS = 14,
    TELLING_LOG_BYTES = 4 * KIB,
    /* Rough costs, in the time that it takes to write a byte of fresh memory. */
    COPYING_COST = 12, /* a byte */
    STABLE_COST = 1,   /* a byte that is allocated outside the arena, over one inside */
};

/* The room that there is. */

static size_t above_live(const struct pacer *pacer, const struct usage *usage) {
    return size_less(usage->capacity, pacer->live);
}

/* Kept in whole pages, for tables, and for what is allocated until a poll is reached. */
static size_t headroom(const struct pacer *pacer, const struct usage *usage) {
    const size_t room = above_live(pacer, usage);
    const size_t share = room / (pacer->options->step == NEAP_STEP_STABLE ? 32
                                 : pacer_slices(pacer)                    ? 8
                                                                          : 16);
    return size_min(size_max(share, LEAST_HEADROOM), room / 2);
}

size_t pacer_spare(const struct usage *usage) {
    return size_less(usage->capacity, usage->occupied);
}

size_t pacer_room(const struct usage *usage) {
    return phase_holds_sweep(usage->phase) ? pacer_spare(usage)
                                           : size_less(usage->capacity, usage->used);
}

/* Free cells can take survivors, but only whole pages can become part of a region. */
size_t pacer_young_cap(const struct usage *usage) {
    const size_t promotable = size_less(pacer_room(usage), PROMOTION_SLACK_BYTES) / 5 * 2;
    return size_min(size_min(promotable, pacer_spare(usage)) / usage->mutators,
                    usage->region_bytes / 2);
}

size_t pacer_largest_young(const struct usage *usage) {
    return size_min(LARGEST_YOUNG, size_less(pacer_young_cap(usage), usage->young) / 4);
}

size_t pacer_young_reserve(const struct usage *usage, size_t young) {
    return 2 * young * usage->mutators + PROMOTION_SLACK_BYTES;
}

/* The rest of the cap is for what is allocated until a poll is reached. */
static size_t highest_young_budget(const struct usage *usage) {
    return pacer_young_cap(usage) / 4 * 3;
}

/* The plan. */

static size_t grown_by(size_t bytes, size_t percent, size_t least) {
    return size_max(size_min(bytes / 100, MOST_COUNTED_BYTES / percent) * percent, least);
}

/* What must be allocated between two collections for stopping the other mutators to be cheap. */
static size_t stopping_cost(const struct pacer *pacer) {
    return pacer->mutators > 1 ? pacer->mutators * (size_t)BYTES_PER_STOP : 0;
}

/* In a small heap, memory is cheap beside collections, so it grows by the square root. */
static size_t allowed_growth(const struct pacer *pacer, size_t bytes, bool is_limited) {
    if (pacer->options->growth_percent != 0) {
        return grown_by(bytes, pacer->options->growth_percent, DEFAULT_LEAST_GROWTH);
    }
    if (is_limited) {
        return grown_by(bytes, LIMITED_GROWTH_PERCENT, LIMITED_LEAST_GROWTH);
    }
    const size_t work =
        pacer->work / (pacer->live / KIB + 1) * ((pacer->live - pacer->spike) / KIB + 1) +
        bytes / 4;
    const size_t balanced = size_less(size_root(work) * size_root(BALANCED_WORK), pacer->spike);
    return grown_by(bytes, DEFAULT_GROWTH_PERCENT, size_max(balanced, DEFAULT_LEAST_GROWTH));
}

/* What frames add to the nursery's third of the growth. One may build something large that dies
 * with it, and an arena that resets stays small. */
static size_t frames_bonus(const struct pacer *pacer, size_t growth) {
    const neap_options *const options = pacer->options;
    return options->step == NEAP_STEP_FRAMES && pacer->limit_was_given &&
                   options->young_budget == 0 && options->growth_percent == 0
               ? size_less(FRAMES_LEAST_NURSERY, growth / 3)
               : 0;
}

static size_t least_nursery(const struct pacer *pacer) {
    return size_max(NURSERY_PER_REREAD * pacer->reread + stopping_cost(pacer), pacer->frame_room);
}

/* The nursery nearest to `share` that the options and the room allow. */
static size_t fit_nursery(const struct pacer *pacer, const struct usage *usage, size_t share) {
    const neap_options *const options = pacer->options;
    const size_t affordable = highest_young_budget(usage) * usage->mutators;
    if (options->step == NEAP_STEP_STABLE || affordable < LEAST_NURSERY) {
        return 0;
    }
    if (options->young_budget != 0) {
        share = options->young_budget;
    } else if (pacer_slices(pacer)) {
        const size_t quick = options->pause_microseconds * (size_t)PROMOTED_PER_MICROSECOND;
        share = size_min(share, size_max(size_max(quick, LEAST_NURSERY), least_nursery(pacer)));
    }
    return size_min(share, affordable);
}

void pacer_divide_room(struct pacer *pacer, const struct usage *usage) {
    /* Deep stacks and big tables take as long to scan as objects do, whoever holds them. */
    const size_t lasting =
        size_less(pacer->live + size_max(usage->tables - usage->finalizers, pacer->reported),
                  pacer->resurrected);
    size_t growth = allowed_growth(pacer, lasting, pacer->limit_was_given);
    /* Memory that is resident already costs nothing more, while the live size only dips. */
    if (pacer->options->growth_percent == 0 && !pacer->limit_was_given) {
        const size_t idle =
            size_less(pacer->resident - pacer->resident / 16, pacer->live + PAGE_SLACK_BYTES);
        growth = size_max(growth, size_min(idle, 2 * growth));
    }
    growth = size_max(growth, stopping_cost(pacer)) + 2 * pacer->options->young_budget;
    const size_t bonus =
        pacer->options->step == NEAP_STEP_STABLE
            ? 0
            : size_max(frames_bonus(pacer, growth), size_less(least_nursery(pacer), growth / 3));
    const size_t most = above_live(pacer, usage) - headroom(pacer, usage);
    pacer->goal = pacer->live + size_min(growth + bonus + bonus / 4, most);
    pacer->bonus = size_less(pacer->goal, pacer->live + growth) / 5 * 4;
    pacer->nursery = fit_nursery(pacer, usage, size_min(growth / 3 + bonus, most / 3));
}

static void plan(struct pacer *pacer, const struct usage *usage) {
    pacer->tables = usage->tables;
    pacer->occupied = usage->occupied;
    pacer->resident = usage->resident;
    pacer->placed = usage->placed;
    pacer->mutators = usage->stopped;
    pacer->external_kept = pacer_outside(pacer);
    pacer->external_growth = 0;
    pacer->overrun = 0;
    pacer->attached = 0;
    pacer->slicing.next = 0;
    pacer->slicing.looked = SIZE_MAX;
    pacer_divide_room(pacer, usage);
}

/* Then a small nursery is enough to find out. Before the first collection, only the log can tell.
 */
static bool expects_survivors(const struct pacer *pacer, const struct usage *usage) {
    return pacer->pretenuring.survivors == SURVIVORS_UNKNOWN
               ? usage->logs >= TELLING_LOG_BYTES
               : pacer->pretenuring.survivors == SURVIVORS_MOST;
}

/* As the stable space nears the goal the budget shrinks, unless an option fixes it. */
size_t pacer_young_budget(const struct pacer *pacer, const struct usage *usage) {
    size_t share = pacer->nursery;
    if (pacer->options->young_budget == 0) {
        const size_t left =
            expects_survivors(pacer, usage) ? 0 : size_less(pacer->goal, share + usage->used);
        share = size_max(size_min(share, size_max(left, least_nursery(pacer))), share / 4);
    }
    return size_min(share / usage->mutators, highest_young_budget(usage));
}

static size_t arenas(const struct usage *usage) {
    return usage->arena + usage->elsewhere;
}

/* The stable space may have the rest, until the arenas grow into it. */
static size_t nursery_in_use(const struct pacer *pacer, const struct usage *usage) {
    return usage->uses_arena ? size_min(pacer->nursery, 2 * arenas(usage) + LEAST_HEADROOM) : 0;
}

/* The stable space's use by which a full collection should be over. */
static size_t stable_goal(const struct pacer *pacer, const struct usage *usage) {
    const size_t young =
        usage->uses_arena ? size_max(size_min(pacer->nursery, arenas(usage)), pacer->bonus) / 4 * 5
                          : usage->young;
    return size_max(size_less(pacer->goal, young), pacer->live + pacer_growth(pacer) / 4);
}

static size_t pages_kept_free(const struct pacer *pacer, const struct usage *usage) {
    return headroom(pacer, usage) + size_max(nursery_in_use(pacer, usage), usage->elsewhere);
}

/* The whole pages that can be had without a pause. */
static size_t pages_at_hand(const struct usage *usage) {
    return size_less(pacer_spare(usage), usage->elsewhere);
}

size_t pacer_page_budget(const struct pacer *pacer, const struct usage *usage) {
    const size_t goal = stable_goal(pacer, usage);
    return size_min(pacer->paused ? SIZE_MAX : goal + goal / 32 + PAGE_SLACK_BYTES,
                    size_less(usage->capacity, pages_kept_free(pacer, usage)));
}

size_t pacer_excess_pages(const struct pacer *pacer, const struct usage *usage) {
    const size_t wanted = pacer->was_idle ? usage->occupied : pacer->goal + pacer->goal / 4;
    return size_less(usage->resident, wanted + HUGE_PAGE_BYTES);
}

size_t pacer_excess_regions(const struct pacer *pacer, const struct usage *usage, size_t regions) {
    const size_t nursery = pacer->nursery / usage->mutators;
    if (pacer->pretenuring.failed_minors == MOST_FAILED_MINORS && !usage->uses_arena) {
        return size_less(regions, usage->young_objects + nursery / 4);
    }
    return regions > 2 * nursery + 2 * HUGE_PAGE_BYTES ? regions - nursery : 0;
}

size_t pacer_regions_in_the_way(const struct pacer *pacer, const struct usage *usage,
                                bool is_sharer) {
    const size_t nursery = usage->uses_arena ? pacer->nursery : 0;
    const size_t beyond_goal = size_less(usage->capacity, pacer->goal + headroom(pacer, usage));
    return arenas(usage) > nursery + beyond_goal
               ? size_less(usage->arena, is_sharer ? nursery / usage->mutators / 4 * 5 : 0)
               : 0;
}

/* What is due. */

/* The stable space's use, and the tables' growth since the plan. */
static size_t progress(const struct pacer *pacer, const struct usage *usage) {
    return usage->used + size_less(usage->tables, pacer->tables);
}

/* The progress at which a full collection, or the next slice of one, is due. */
static size_t full_trigger(const struct pacer *pacer, const struct usage *usage) {
    const size_t goal = stable_goal(pacer, usage);
    if (pacer->paused) {
        return SIZE_MAX;
    }
    return !pacer_slices(pacer) || usage->is_frozen ? goal
           : usage->phase == PHASE_IDLE             ? size_min(pacer->slicing.next, goal)
                                                    : pacer->slicing.next;
}

size_t pacer_trigger(const struct pacer *pacer, const struct usage *usage) {
    size_t used = size_min(full_trigger(pacer, usage), SIZE_MAX / 2);
    if (pacer->pretenuring.end != 0) {
        used = size_min(used, usage->used + size_less(pacer->pretenuring.end, usage->placed));
    }
    if (usage->young_objects != 0 || usage->uses_arena) {
        /* Past this, the allocator must see that the young objects keep their reserve. */
        const size_t young = usage->uses_arena ? pacer_young_cap(usage) : usage->young_objects;
        used = size_min(used, size_less(usage->capacity,
                                        pacer_young_reserve(usage, young) + PROMOTION_SLACK_BYTES));
    }
    return used + 1;
}

/* The bytes of whole pages and of tables that have been taken since the plan. */
static size_t pages_taken(const struct pacer *pacer, const struct usage *usage) {
    return size_less(usage->occupied + usage->tables, pacer->occupied + pacer->tables);
}

bool pacer_would_rather_collect(const struct pacer *pacer, const struct usage *usage) {
    const size_t growth = stable_goal(pacer, usage) - pacer->live;
    return usage->phase == PHASE_IDLE && usage->used > pacer->live + growth / 4 * 3;
}

bool pacer_can_wait(const struct pacer *pacer, const struct usage *usage) {
    return pacer_spare(usage) >
           headroom(pacer, usage) / 2 + size_max(pacer->nursery, usage->elsewhere);
}

bool pacer_is_out_of_room(const struct pacer *pacer, const struct usage *usage) {
    return (pages_taken(pacer, usage) != 0 && pages_at_hand(usage) < headroom(pacer, usage) / 4) ||
           (pacer->overrun != 0 && usage->used + pacer_outside(pacer) > pacer->overrun);
}

/* Free cells that suit no request do not count as used, so pages can run out before the goal. A
 * collection is worth it then once half of the planned growth, or of the pages, has gone. */
static bool is_crowded(const struct pacer *pacer, const struct usage *usage) {
    if (usage->phase != PHASE_IDLE && pacer_slices(pacer)) {
        return pacer_is_out_of_room(pacer, usage);
    }
    const size_t taken = pages_taken(pacer, usage);
    const bool is_scarce = pacer_spare(usage) < pages_kept_free(pacer, usage) / 8 * 7 ||
                           pages_at_hand(usage) < headroom(pacer, usage) / 2;
    return taken != 0 && is_scarce &&
           (usage->used > pacer->live + pacer_growth(pacer) / 2 || pages_at_hand(usage) < taken);
}

/* Objects that await their finalizers may own any part of what was kept until a later collection,
 * and growth in full proportion to that would feed on itself. */
static size_t external_trigger(const struct pacer *pacer) {
    const size_t kept = pacer->external_kept;
    if (pacer->external_growth != 0) {
        return kept + pacer->external_growth;
    }
    const size_t percent = pacer->options->growth_percent;
    const size_t counted = pacer->live + (pacer->resurrected == 0 ? kept : 0);
    return kept + (pacer->resurrected == 0 ? 0 : kept / 4) +
           grown_by(counted, percent != 0 ? percent : DEFAULT_GROWTH_PERCENT, OUTSIDE_LEAST_GROWTH);
}

static size_t bytes_to_mark(const struct pacer *pacer, const struct usage *usage) {
    return size_max(usage->used + size_max(usage->tables, pacer->reported) + stopping_cost(pacer),
                    LEAST_MARKED);
}

static bool holds_much(const struct pacer *pacer, const struct usage *usage) {
    return usage->resident + usage->tables + pacer_outside(pacer) >= WORTH_GIVING_BACK;
}

/* Whether the program has run long enough for it to be cheap to ask what has died meanwhile. A
 * probe cannot be sliced, so with a pause target a cycle takes its place. */
static bool litter_is_due(const struct pacer *pacer, const struct usage *usage) {
    const size_t times =
        size_min(LITTER_FOR_FULL << (usage->has_mortals ? pacer->idle_fulls : MOST_DOUBLINGS),
                 pacer_slices(pacer) ? LITTER_FOR_PROBE : SIZE_MAX);
    return pacer->litter / times >= bytes_to_mark(pacer, usage) &&
           (usage->has_mortals || holds_much(pacer, usage));
}

size_t pacer_probe_steps(const struct pacer *pacer, const struct usage *usage) {
    const size_t bytes = bytes_to_mark(pacer, usage);
    return (pacer->litter - pacer->probed) / LITTER_FOR_PROBE >= bytes &&
                   holds_much(pacer, usage) && usage->phase == PHASE_IDLE && !pacer->paused
               ? bytes / BYTES_PER_PROBE_STEP
               : 0;
}

/* A finalizer costs the same whenever it runs, so a generous limit is no reason to wait. */
static bool finalizers_are_due(const struct pacer *pacer) {
    return pacer->attached > grown_by(size_less(pacer->live, pacer->resurrected) + pacer->tables,
                                      DEFAULT_GROWTH_PERCENT, OUTSIDE_LEAST_GROWTH);
}

bool pacer_full_is_due(const struct pacer *pacer, const struct usage *usage, size_t bytes) {
    const bool is_wanted =
        pacer->full_wanted ||
        ((usage->phase == PHASE_IDLE || !pacer_slices(pacer)) &&
         (litter_is_due(pacer, usage) || finalizers_are_due(pacer))) ||
        (pacer_outside(pacer) != 0 && pacer_outside(pacer) > external_trigger(pacer));
    return is_crowded(pacer, usage) || (is_wanted && !pacer->paused) ||
           progress(pacer, usage) + bytes > full_trigger(pacer, usage);
}

bool pacer_minor_is_due(const struct pacer *pacer, const struct usage *usage, size_t bytes) {
    const size_t budget = pacer_young_budget(pacer, usage);
    return usage->uses_arena && (usage->young + bytes >= budget || usage->logs >= budget / 2);
}

bool pacer_lets_age(const struct pacer *pacer) {
    const struct pretenuring *const pretenuring = &pacer->pretenuring;
    return pacer->aging.skips == 0 && pretenuring->survivors == SURVIVORS_SOME &&
           pretenuring->failed_minors == 0 && pretenuring->end == 0;
}

bool pacer_pretenuring_is_over(const struct pacer *pacer, const struct usage *usage) {
    return pacer->pretenuring.end != 0 && usage->placed >= pacer->pretenuring.end;
}

/* The events. */

void pacer_start(struct pacer *pacer, const struct usage *usage, const neap_options *options) {
    *pacer =
        (struct pacer){.options = options,
                       .copied_share = FIRST_COPIED_SHARE,
                       .limit_was_given = options->limit != 0 && options->limit != NEAP_NO_LIMIT};
    plan(pacer, usage);
}

void pacer_after_full(struct pacer *pacer, const struct usage *usage, struct outcome outcome) {
    /* Most of the growth that was allowed has not been needed. */
    pacer->was_idle = pacer->litter / LITTER_FOR_FULL >= bytes_to_mark(pacer, usage) &&
                      usage->placed - pacer->placed < pacer_growth(pacer) / 4;
    pacer->idle_fulls =
        outcome.found_dead
            ? 0
            : (uint32_t)size_min(pacer->idle_fulls +
                                     (pacer->litter / LITTER_FOR_FULL >> pacer->idle_fulls >=
                                      bytes_to_mark(pacer, usage)),
                                 MOST_DOUBLINGS);
    pacer->litter = pacer->probed = 0;
    pacer->frame_room =
        size_min(pacer->frame_room, size_max(pacer->frame_room / 4 * 3, 2 * pacer->largest_reset));
    pacer->largest_reset = 0;
    /* A heap that keeps most of what it is given is no spike. */
    const size_t rise = size_less(outcome.live, pacer->live - pacer->spike);
    pacer->spike = outcome.live < pacer->live + pacer_growth(pacer) / 4 * 3 ? rise / 8 * 7 : 0;
    /* The program has gone on to something else. */
    const size_t placed = usage->placed - pacer->placed;
    const bool was_growing = pacer->is_growing;
    pacer->is_growing = outcome.live > pacer->live + placed / 4 * (was_growing ? 2 : 3);
    if (outcome.live < pacer->live / 8 || was_growing > pacer->is_growing) {
        pacer->pretenuring.end = size_min(pacer->pretenuring.end, usage->placed);
    }
    pacer->rise = size_less(outcome.live, pacer->live);
    pacer->live = outcome.live;
    pacer->work = outcome.work;
    pacer->reported = outcome.reported;
    pacer->resurrected = outcome.resurrected;
    pacer->full_wanted = false;
    plan(pacer, usage);
}

/* What is promoted is copied, and then brings the next marking nearer, as all that is pretenured
 * does. So the cheaper marking is, the fewer survivors it takes for the nursery to be a loss. */
static bool nursery_pays(const struct pacer *pacer, size_t allocated, struct survival survival) {
    const double marking = (double)pacer->work / (double)(pacer_growth(pacer) + 1);
    const size_t copied = survival.promoted + survival.kept;
    return copied <= allocated / 8 ||
           (copied <= allocated / 2 &&
            (double)copied * COPYING_COST + (double)survival.promoted * marking <=
                (double)allocated * (STABLE_COST + marking));
}

/* What survives twice has been copied once for nothing. And the stacks that are to be read again
 * only grow, until a collection promotes everything. */
static void note_aging(struct aging *aging, struct survival survival) {
    if (aging->skips != 0) {
        aging->skips--;
    } else if (survival.aged != 0 && survival.promoted > survival.aged / 3 &&
               survival.promoted > survival.young / NEGLIGIBLE) {
        aging->failures = (uint32_t)size_min(aging->failures + 2, MOST_AGING_FAILURES);
        aging->skips = 1U << aging->failures;
    } else if (survival.kept != 0) {
        aging->failures -= aging->failures != 0 && survival.aged != 0;
        aging->skips = survival.reread > survival.young / 16;
    }
}

/* What only one collection reads, such as a new array, is no reason for a larger nursery. */
static void note_reread(struct pacer *pacer, const struct usage *usage, size_t bytes) {
    const size_t least = least_nursery(pacer);
    pacer->reread = size_min(bytes, pacer->last_reread);
    pacer->last_reread = bytes;
    pacer->mutators = usage->stopped;
    if (size_max(least, least_nursery(pacer)) >= pacer->nursery) {
        pacer_divide_room(pacer, usage);
    }
}

/* An object that was pinned through a collection stays in the regions until a full one in one
 * pause. Under a pause target none may come, so the more there are, the longer new objects keep
 * out. */
static void note_pins(struct pacer *pacer, const struct usage *usage, size_t pins) {
    if (pacer_slices(pacer) && pins > pacer->pins && pins >= PINS_PER_DOUBLING) {
        pacer_pretenure(pacer, usage,
                        pacer->nursery << size_min(pins / PINS_PER_DOUBLING, MOST_PIN_DOUBLINGS));
    }
    pacer->pins = pins;
}

/* Pretenuring lasts four times longer after each further collection that does not pay. */
void pacer_after_minor(struct pacer *pacer, const struct usage *usage, struct survival survival) {
    struct pretenuring *const pretenuring = &pacer->pretenuring;
    /* What boundaries gave back meanwhile would have gone to the stable space too. */
    const size_t allocated = survival.young + (pacer->resets - pretenuring->resets_at_minor);
    pretenuring->resets_at_minor = pacer->resets;
    const size_t by_minor = survival.promoted + survival.kept;
    pacer->litter += size_less(survival.young, by_minor);
    note_aging(&pacer->aging, survival);
    survival.promoted += pacer->evacuated;
    pacer->evacuated = 0;
    note_pins(pacer, usage, survival.pins);
    if (survival.young != 0) {
        note_reread(pacer, usage, survival.reread);
    }
    if (survival.young < pacer->nursery / (pretenuring->survivors != SURVIVORS_SOME ? 8 : 2) ||
        survival.young < LEAST_NURSERY) {
        return;
    }
    const size_t share =
        size_min(size_max((by_minor << 16) / allocated, LEAST_COPIED_SHARE), MOST_COPIED_SHARE);
    pacer->copied_share = (uint32_t)(pacer->copied_share + share) / 2;
    pretenuring->survivors =
        survival.promoted + survival.kept > allocated / 2 ? SURVIVORS_MOST : SURVIVORS_SOME;
    if (nursery_pays(pacer, allocated, survival)) {
        pretenuring->failed_minors = 0;
        return;
    }
    /* One such collection may be a program building what it will keep. */
    if (pretenuring->failed_minors != 0) {
        pacer_pretenure(pacer, usage, pacer->nursery << (2 * pretenuring->failed_minors));
    }
    pretenuring->failed_minors =
        (uint32_t)size_min(pretenuring->failed_minors + 1, MOST_FAILED_MINORS);
}

/* A heap that grew last time is likely to have grown again. */
void pacer_begin_cycle(struct pacer *pacer) {
    slicing_begin(&pacer->slicing, pacer->live + size_min(pacer->rise, pacer_growth(pacer) / 8));
}

static struct standing standing_of(const struct pacer *pacer, const struct usage *usage) {
    const size_t room = size_less(pacer_room(usage), headroom(pacer, usage) / 3);
    return (struct standing){progress(pacer, usage),
                             pacer->live,
                             stable_goal(pacer, usage),
                             size_min(progress(pacer, usage) + room,
                                      pacer->goal + pacer_growth(pacer) + LEAST_OVERRUN / 2),
                             usage->used,
                             usage->phase};
}

bool pacer_puts_off_slice(struct pacer *pacer, const struct usage *usage, uint64_t now) {
    if (usage->phase == PHASE_IDLE) {
        slicing_look(&pacer->slicing, standing_of(pacer, usage), now);
        return !pacer_full_is_due(pacer, usage, 0);
    }
    return !pacer_is_out_of_room(pacer, usage) &&
           slicing_puts_off(&pacer->slicing, progress(pacer, usage),
                            size_less(pacer_outside(pacer), pacer->external_kept), now);
}

void pacer_spare_minors(struct pacer *pacer, const struct usage *usage, uint64_t now) {
    if (pacer_slices(pacer) &&
        pacer->slicing.owed_until > now + pacer->options->pause_microseconds * (uint64_t)1000) {
        pacer_pretenure(pacer, usage, 8 * pacer->nursery);
    }
}

void pacer_after_slice(struct pacer *pacer, const struct usage *usage, struct interval slice,
                       size_t marked_bytes) {
    const bool is_marking = usage->phase == PHASE_MARKING;
    slicing_after_slice(&pacer->slicing, standing_of(pacer, usage), slice.end - slice.start,
                        marked_bytes);
    pacer->full_wanted = false;
    if (is_marking && pacer->overrun == 0) {
        pacer->overrun = 2 * (pacer->goal + pacer_outside(pacer)) + LEAST_OVERRUN;
    }
    if (usage->phase != PHASE_IDLE) {
        pacer->external_kept = pacer_outside(pacer);
        pacer->external_growth = size_max(pacer->slicing.next - progress(pacer, usage), MIB);
    }
}

void pacer_after_resets(struct pacer *pacer, size_t bytes) {
    pacer->resets += bytes;
    pacer->largest_reset = size_max(pacer->largest_reset, bytes);
    pacer->litter += bytes;
}

/* With room for the whole of it, what such a frame keeps may die with it, uncopied. */
void pacer_after_long_frame(struct pacer *pacer, const struct usage *usage, size_t bytes) {
    const size_t room = size_min(bytes + bytes / 2, FRAMES_LEAST_NURSERY) * usage->mutators;
    if (bytes <= FRAMES_LEAST_NURSERY && room > pacer->frame_room && !pacer_slices(pacer) &&
        pacer->options->young_budget == 0) {
        pacer->frame_room = room;
        pacer->pretenuring.end = size_min(pacer->pretenuring.end, usage->placed);
        pacer_divide_room(pacer, usage);
    }
}

void pacer_after_probe(struct pacer *pacer) {
    pacer->probed = pacer->litter;
}

void pacer_charge(struct pacer *pacer, ptrdiff_t bytes) {
    if (bytes >= 0) {
        pacer->external = outside_sum(pacer->external, (size_t)bytes);
    } else {
        pacer->external = size_less(pacer->external, -(size_t)bytes);
        pacer->external_kept = size_less(pacer->external_kept, -(size_t)bytes);
    }
}

void pacer_pretenure(struct pacer *pacer, const struct usage *usage, size_t bytes) {
    pacer->pretenuring.end = size_max(pacer->pretenuring.end, usage->placed + bytes);
}

bool pacer_choose_arenas(struct pacer *pacer, const struct usage *usage) {
    if (pacer_pretenuring_is_over(pacer, usage)) {
        pacer->pretenuring.end = 0;
    }
    return pacer->pretenuring.end == 0 && pacer->nursery != 0;
}
