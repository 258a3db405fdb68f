/* A cursor of the stable space is cut short at the chosen cell. The arena cannot be, since each
 * reset would put its limit further off. There the distance is shared between the limit and the
 * credit for resets: neither can be passed unseen, so nor can their sum, and what is left when one
 * of them runs out is shared again. */
#include "gc/profile/sampler.h"

static uint32_t roll(struct sampler *sampler) {
    return (uint32_t)(bits_mix(sampler->dice += 0x9e3779b97f4a7c15) >> 32);
}

/* An exponential variate by von Neumann's comparisons, which spare every client libm: a uniform
 * fraction is accepted if the falling sequence that it starts has an odd length. */
static double roll_exponential(struct sampler *sampler) {
    for (uint32_t whole = 0;; whole++) {
        const uint32_t fraction = roll(sampler);
        bool is_odd = true;
        for (uint32_t last = fraction, next; (next = roll(sampler)) < last; last = next) {
            is_odd = !is_odd;
        }
        if (is_odd) {
            return whole + fraction * 0x1p-32;
        }
    }
}

/* The scale that makes it geometric is -1 / log(1 - 1 / words), here from its series. */
static size_t draw(struct sampler *sampler) {
    const double words = (double)sampler->interval / 8;
    const double scale = sampler->interval > 8 ? words - 0.5 - 1 / (12 * words - 6) : 0;
    return 8 * (size_t)(roll_exponential(sampler) * scale);
}

/* Between collections it grows by what is allocated in the arena, and by nothing else. */
static uint64_t arena_clock(const struct mutator *m) {
    return bytes_reset(m) + m->local.stats.bytes_evacuated + m->local.stats.bytes_promoted +
           young_bytes(&m->local.young);
}

static void start_clock(struct sampler *sampler, const struct mutator *m, size_t distance) {
    sampler->arena_distance = distance;
    sampler->arena_clock = arena_clock(m);
    sampler->collections = m->heap->collections;
}

static void read_clock(struct sampler *sampler, const struct mutator *m) {
    const uint64_t passed = arena_clock(m) - sampler->arena_clock;
    const bool is_valid = sampler->is_in_arena && sampler->collections == m->heap->collections &&
                          passed <= sampler->arena_distance;
    start_clock(sampler, m, is_valid ? sampler->arena_distance - passed : draw(sampler));
}

static void aim_arena(const struct sampler *sampler, struct mutator *m) {
    const intptr_t credit = m->public.reset_credit + m->credit_withheld;
    const intptr_t share = (intptr_t)(sampler->arena_distance / 16 * 8);
    const size_t room = size_less((uintptr_t)m->local.young.arena_limit, (uintptr_t)m->public.top);
    const size_t growth = sampler->arena_distance - (size_t)share;
    m->public.reset_credit = credit < share ? credit : share;
    m->credit_withheld = credit - m->public.reset_credit;
    m->public.limit = growth < room ? m->public.top + growth : m->local.young.arena_limit;
}

static void aim_cells(struct sampler *sampler, struct mutator *m, size_t class) {
    struct supply *const supply = &m->local.supply;
    sampler->chosen[class] = 0;
    if (!cursor_is_empty(&supply->cursors[class]) ||
        !cursor_is_empty(&supply->sources[class].withheld)) {
        const size_t bytes = 8 * class_words(class);
        const size_t distance = draw(sampler);
        sampler->chosen[class] =
            supply_withhold(supply, class, distance / bytes) ? distance % bytes + 1 : 0;
    }
}

enum answer sampler_refilled(struct sampler *sampler, struct mutator *m, size_t class) {
    if (sampler->chosen[class] == 0) {
        aim_cells(sampler, m, class);
        if (!cursor_is_empty(&m->public.cursors[class])) {
            return ANSWER_NONE;
        }
    }
    sampler->source = SOURCE_CELL;
    sampler->distance = sampler->chosen[class] - (size_t)1;
    return ANSWER_REFUSE;
}

void sampler_set(struct sampler *sampler, struct mutator *m, size_t interval) {
    *sampler = (struct sampler){.interval = round_up(interval, 8),
                                .dice = sampler->dice +
                                        bits_mix(m->local.next_hash + m->heap->settings.seed + 1)};
    sampler->other_distance = draw(sampler);
}

/* Another observer may have taken every allocation out of line. */
void sampler_steer(struct sampler *sampler, struct mutator *m) {
    const bool is_in_arena = m->public.limit != NULL;
    if (is_in_arena) {
        read_clock(sampler, m);
        aim_arena(sampler, m);
    }
    sampler->is_in_arena = is_in_arena;
    for (size_t class = 2;
         m->local.supply.cursors == m->public.cursors && class < NEAP_CELL_CLASSES; class ++) {
        aim_cells(sampler, m, class);
    }
}

void sampler_allocating(struct sampler *sampler, struct mutator *m,
                        const struct allocation *allocation) {
    if (m->public.limit != NULL && !(allocation->flags & NEAP_LAYOUT_BORN_STABLE)) {
        read_clock(sampler, m);
        sampler->source = SOURCE_ARENA;
        sampler->distance = sampler->arena_distance;
    } else if (sampler->source != SOURCE_CELL) {
        sampler->distance = sampler->other_distance;
    }
}

uint64_t sampler_allocated(struct sampler *sampler, struct mutator *m,
                           const struct allocation *allocation) {
    const size_t bytes = allocation->object != NULL ? allocation->bytes : 0;
    const bool is_sample = sampler->distance < bytes;
    const size_t distance = is_sample ? draw(sampler) : sampler->distance - bytes;
    if (sampler->source == SOURCE_OTHER) {
        sampler->other_distance = distance;
    } else if (sampler->source == SOURCE_ARENA) {
        start_clock(sampler, m, distance);
        if (m->public.limit != NULL) {
            aim_arena(sampler, m);
        }
    }
    sampler->source = SOURCE_OTHER;
    /* Whichever way it came, it may have loaded a cursor. */
    if (bytes != 0 && bytes <= NEAP_MAX_CELL_BYTES &&
        m->local.supply.cursors == m->public.cursors) {
        aim_cells(sampler, m, neap_cell_class(allocation->layout->header, bytes));
    }
    /* The first chosen word stands for an interval, and those after it for themselves. */
    return is_sample ? sampler->interval + (bytes - sampler->distance - 8) : 0;
}
