/* The lazy sweeper: finds free runs in the marks, for allocation to bump through.
 *
 * A run that is too small for the request in hand becomes a Free object in a bin for its size, so
 * that no run is passed over twice and none is lost to smaller requests. */
#include "gc/heap/heap.h"

#include <string.h>

/* A larger request takes an idle block rather than sweep the whole heap for a run that fits. */
enum {
    SWEEPING_REQUEST_BYTES = 256
};

static void bin_run(struct runs *runs, char *start, size_t bytes) {
    write_free_run(start, bytes);
    if (bytes >= 2 * sizeof(neap_word)) {
        const size_t bin = size_class(bytes / 8);
        ((neap_word *)start)[1] = (neap_word)runs->bins[bin];
        runs->bins[bin] = (neap_word *)start;
        runs->filled_bins |= (uint64_t)1 << bin;
    }
}

ALWAYS_INLINE void start_run(struct mutator *m, char *start, size_t bytes) {
    *m->runs.top = start;
    m->runs.limit = start + bytes;
    m->heap->stable.used += bytes;
}

ALWAYS_INLINE void retire_run(struct mutator *m) {
    const size_t left = runs_left(&m->runs);
    if (left != 0) {
        bin_run(&m->runs, *m->runs.top, left);
        m->heap->stable.used -= left;
    }
}

ALWAYS_INLINE bool take_binned(struct mutator *m, size_t words) {
    struct runs *const runs = &m->runs;
    const uint64_t fitting = runs->filled_bins & ~(uint64_t)1 << size_class(words - 1);
    if (fitting == 0) {
        return false;
    }
    const int bin = __builtin_ctzll(fitting);
    neap_word *const run = runs->bins[bin];
    runs->bins[bin] = (neap_word *)run[1];
    runs->filled_bins &= ~((uint64_t)(run[1] == 0) << bin);
    __builtin_prefetch(runs->bins[bin], 1);
    start_run(m, (char *)run, 8 * (header_len(run[0]) + (size_t)1));
    return true;
}

/* Sweeps on through the block in hand, as far as the first run of `words`. */
ALWAYS_INLINE bool take_swept(struct mutator *m, size_t words) {
    struct runs *const runs = &m->runs;
    const struct space *const space = &m->heap->space;
    for (;;) {
        const size_t first = bits_find(space->marks, runs->sweep_at, runs->sweep_end, false);
        runs->sweep_at = bits_find(space->marks, first, runs->sweep_end, true);
        const size_t found = runs->sweep_at - first;
        if (found >= words) {
            start_run(m, space->base + 8 * first, 8 * found);
            return true;
        }
        if (found == 0) {
            return false;
        }
        bin_run(runs, space->base + 8 * first, 8 * found);
    }
}

/* Passes over a block whose hollow pages cannot be paid for. */
static bool next_unswept_block(struct mutator *m) {
    struct stable *const stable = &m->heap->stable;
    while (stable->next_unswept < stable->frontier) {
        const size_t index = stable->next_unswept++;
        struct unit *const unit = &m->heap->space.units[index];
        if (unit->flags & UNIT_UNSWEPT && (unit->hollow_pages == 0 || pages_fill_hollow(m->heap, unit))) {
            unit->flags &= ~UNIT_UNSWEPT;
            m->runs.sweep_at = index * UNIT_WORDS;
            m->runs.sweep_end = m->runs.sweep_at + UNIT_WORDS;
            return true;
        }
    }
    return false;
}

static OUT_OF_LINE bool take_from_another_block(struct mutator *m, size_t bytes,
                                                enum urgency urgency) {
    *m->runs.top = NULL;
    m->runs.limit = NULL;
    while (next_unswept_block(m)) {
        if (take_swept(m, bytes / 8)) {
            return true;
        }
        if (bytes > SWEEPING_REQUEST_BYTES && pages_have_idle_block(m->heap)) {
            break;
        }
    }
    if (take_binned(m, bytes / 8)) {
        return true;
    }
    char *const block = pages_take_block(m->heap, urgency);
    if (block != NULL) {
        start_run(m, block, UNIT_BYTES);
    }
    return block != NULL;
}

/* A small request leaves the bins until last: their runs are short, and soon need replacing. */
bool runs_refill(struct mutator *m, size_t bytes, enum urgency urgency) {
    retire_run(m);
    return (bytes > SWEEPING_REQUEST_BYTES && take_binned(m, bytes / 8)) || take_swept(m, bytes / 8) ||
           take_from_another_block(m, bytes, urgency);
}

void runs_seal(struct mutator *m) {
    write_free_run(*m->runs.top, runs_left(&m->runs));
}

void runs_forget(struct mutator *m) {
    struct runs *const runs = &m->runs;
    retire_run(m);
    *runs = (struct runs){.top = runs->top};
    *runs->top = NULL;
}

void runs_sweep_all(struct mutator *m) {
    do {
        take_swept(m, SIZE_MAX);
    } while (next_unswept_block(m));
}
