/* The lazy sweeper: finds free runs in the marks, for allocation to bump through.
 *
 * A small size that is in demand gets blocks of its own, whose gaps then fit it exactly. That is
 * only a preference, since any block can hold any object: sizes in little demand borrow pieces from
 * the blocks of class 0, and when units are scarce a class takes over the blocks of others. A run
 * that is too small for the request in hand becomes a Free object in a bin for its size, so that no
 * run is passed over twice and none is lost to smaller requests. */
#include "gc/heap/heap.h"

#include <string.h>

enum {
    PIECE_BYTES = 4096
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

ALWAYS_INLINE neap_run *start_run(struct mutator *m, size_t class, neap_run found) {
    m->runs.taken += run_left(&found);
    m->runs.cursors[class] = found;
    return &m->runs.cursors[class];
}

ALWAYS_INLINE void retire_run(struct mutator *m, size_t class) {
    neap_run *const run = &m->runs.cursors[class];
    if (run_left(run) != 0) {
        bin_run(&m->runs, run->top, run_left(run));
        m->runs.taken -= run_left(run);
        run->limit = run->top;
    }
}

/* Like all that look for a run here, it returns a null one if there is none. */
static neap_run find_binned(struct runs *runs, size_t bytes) {
    const uint64_t fitting = runs->filled_bins & ~(uint64_t)1 << size_class(bytes / 8 - 1);
    if (fitting == 0) {
        return (neap_run){0};
    }
    const int bin = __builtin_ctzll(fitting);
    neap_word *const run = runs->bins[bin];
    runs->bins[bin] = (neap_word *)run[1];
    runs->filled_bins &= ~((uint64_t)(run[1] == 0) << bin);
    __builtin_prefetch(runs->bins[bin], 1);
    return (neap_run){(char *)run, (char *)(run + 1 + header_len(run[0]))};
}

/* Sweeps on through a stream's block, as far as the first run of `bytes`. */
ALWAYS_INLINE neap_run find_swept(struct mutator *m, struct stream *stream, size_t bytes) {
    const struct space *const space = &m->heap->space;
    for (;;) {
        const size_t first = bits_find(space->swept_marks, stream->at, stream->end, false);
        stream->at = bits_find(space->swept_marks, first, stream->end, true);
        char *const start = space->base + 8 * first;
        const size_t found = 8 * (stream->at - first);
        if (NEAP_LIKELY(found >= bytes)) {
            __builtin_prefetch(start + 512, 1);

            return (neap_run){start, start + found};
        }
        if (found == 0) {
            return (neap_run){0};
        }
        bin_run(&m->runs, start, found);
    }
}

/* Dead objects keep their memory while weak slots may still lead to them. */
static size_t sweepable_units(const neap_heap *heap) {
    return heap->cycle.phase == PHASE_CLEARING ? 0 : heap->stable.frontier;
}

/* Passes over a block whose hollow pages cannot be paid for. */
static bool claim_block(struct mutator *m, size_t class, size_t index) {
    struct unit *const unit = &m->heap->space.units[index];
    if (!(unit->flags & UNIT_UNSWEPT) ||
        (unit->hollow_pages != 0 && !pages_fill_hollow(m->heap, unit))) {
        return false;
    }
    unit->flags &= ~UNIT_UNSWEPT;
    unit->run_class = (uint8_t) class;
    m->runs.streams[class].at = index * UNIT_WORDS;
    m->runs.streams[class].end = (index + 1) * UNIT_WORDS;
    return true;
}

/* A run in the class's own blocks. Class 0's requests may fit none, so it does not sweep the whole
 * heap while there is an idle block to take. */
static neap_run find_own(struct mutator *m, size_t class, size_t bytes) {
    struct stream *const stream = &m->runs.streams[class];
    neap_run found = find_swept(m, stream, bytes);
    while (found.top == NULL && stream->next_unit < sweepable_units(m->heap)) {
        const size_t index = stream->next_unit++;
        if (m->heap->space.units[index].run_class == class && claim_block(m, class, index)) {
            found = find_swept(m, stream, bytes);
            if (class == 0 && bytes > PIECE_BYTES && pages_have_idle_block(m->heap)) {
                break;
            }
        }
    }
    return found;
}

static neap_run find_in_other_blocks(struct mutator *m, size_t class, size_t bytes) {
    struct stable *const stable = &m->heap->stable;
    neap_run found = {0};
    while (found.top == NULL && stable->next_unswept < sweepable_units(m->heap)) {
        if (claim_block(m, class, stable->next_unswept++)) {
            found = find_swept(m, &m->runs.streams[class], bytes);
        }
    }
    return found;
}

static neap_run find_in_other_classes(struct mutator *m, size_t bytes) {
    for (size_t class = 0; class < NEAP_RUN_CLASSES; class ++) {
        retire_run(m, class);
        find_swept(m, &m->runs.streams[class], SIZE_MAX);
    }
    return find_binned(&m->runs, bytes);
}

static neap_run find_block(struct mutator *m, size_t class, enum urgency urgency) {
    char *const block = pages_take_block(m->heap, class, urgency);
    return block != NULL ? (neap_run){block, block + UNIT_BYTES} : (neap_run){0};
}

/* Once the class's own blocks and the bins have nothing. */
static neap_run find_anywhere(struct mutator *m, size_t class, size_t bytes, enum urgency urgency) {
    neap_run found = {0};
    if (pacer_units_are_scarce(m)) {
        found = find_in_other_blocks(m, class, bytes);
    }
    found = found.top != NULL ? found : find_block(m, class, URGENCY_NEEDED);
    found = found.top != NULL ? found : find_in_other_blocks(m, class, bytes);
    found = found.top != NULL ? found : find_in_other_classes(m, bytes);
    return found.top != NULL || urgency != URGENCY_FORCED ? found : find_block(m, class, urgency);
}

static neap_run find_shared(struct mutator *m, size_t bytes, enum urgency urgency) {
    neap_run found = find_binned(&m->runs, bytes);
    found = found.top != NULL ? found : find_own(m, 0, bytes);
    return found.top != NULL ? found : find_anywhere(m, 0, bytes, urgency);
}

static OUT_OF_LINE neap_run *refill_further(struct mutator *m, size_t class, size_t bytes,
                                            enum urgency urgency) {
    struct stream *const stream = &m->runs.streams[class];
    retire_run(m, class);
    neap_run found = class != 0 ? find_own(m, class, bytes) : find_shared(m, bytes, urgency);
    if (found.top == NULL && class != 0) {
        const bool borrows = stream->borrowed < UNIT_BYTES;
        if (borrows) {
            found = find_shared(m, bytes, urgency);
        } else if (pacer_units_are_scarce(m)) {
            found = find_binned(&m->runs, bytes);
        }
        const size_t piece = PIECE_BYTES / (8 * class) * 8 * class;
        if (run_left(&found) > 2 * piece) {
            bin_run(&m->runs, found.top + piece, run_left(&found) - piece);
            found.limit = found.top + piece;
        }
        stream->borrowed += run_left(&found);
        found = found.top != NULL || borrows ? found : find_anywhere(m, class, bytes, urgency);
    }
    neap_run *const run = found.top != NULL ? start_run(m, class, found) : NULL;
    runs_account(m);
    return run;
}

void runs_account(struct mutator *m) {
    m->heap->stable.used += m->runs.taken;
    m->runs.taken = 0;
}

ALWAYS_INLINE neap_run *next_run(struct mutator *m, size_t class) {
    retire_run(m, class);
    const neap_run found = find_swept(m, &m->runs.streams[class], 8 * class);
    return NEAP_LIKELY(found.top != NULL) ? start_run(m, class, found) : NULL;
}

neap_run *runs_next(struct mutator *m, size_t class) {
    return next_run(m, class);
}

void runs_aim(struct mutator *m, size_t class, size_t bytes) {
    neap_run *const run = &m->runs.cursors[class];
    struct aim *const aim = &m->runs.aims[class];
    *aim = (struct aim){.beyond = size_less(bytes, run_left(run))};
    if (bytes < run_left(run)) {
        aim->withheld = (neap_run){run->top + bytes, run->limit};
        run->limit = aim->withheld.top;
        m->runs.taken -= run_left(&aim->withheld);
        write_free_run(aim->withheld.top, run_left(&aim->withheld));
    }
}

size_t runs_take_aim(struct mutator *m, size_t class) {
    neap_run *const run = &m->runs.cursors[class];
    const struct aim aim = m->runs.aims[class];
    const size_t bytes = run_left(run) + aim.beyond;
    m->runs.aims[class] = (struct aim){0};
    if (aim.withheld.top == NULL) {
        return bytes;
    }
    if (aim.withheld.top == run->limit) {
        run->limit = aim.withheld.limit;
        m->runs.taken += run_left(&aim.withheld);
    } else {
        bin_run(&m->runs, aim.withheld.top, run_left(&aim.withheld));
    }
    return bytes;
}

neap_run *runs_next_aimed(struct mutator *m, size_t class) {
    struct aim *const aim = &m->runs.aims[class];
    if (aim->withheld.top != NULL) {
        return NULL;
    }
    aim->beyond += run_left(&m->runs.cursors[class]);
    neap_run *const run = next_run(m, class);
    if (NEAP_LIKELY(run != NULL && run_left(run) <= aim->beyond)) {
        aim->beyond -= run_left(run);
        return run;
    }
    runs_aim(m, class, aim->beyond);
    return NULL;
}

neap_run *runs_refill(struct mutator *m, size_t class, size_t bytes, enum urgency urgency) {
    neap_run *const run = class != 0 ? next_run(m, class) : NULL;
    return NEAP_LIKELY(run != NULL) ? run : refill_further(m, class, bytes, urgency);
}

void runs_publish(struct mutator *m, bool published) {
    neap_run *const cursors = published ? m->public.runs : m->runs.parked;
    if (cursors != m->runs.cursors) {
        memcpy(cursors, m->runs.cursors, sizeof m->runs.parked);
        memset(m->runs.cursors, 0, sizeof m->runs.parked);
        m->runs.cursors = cursors;
    }
}

void runs_seal(struct mutator *m) {
    for (size_t class = 0; class < NEAP_RUN_CLASSES; class ++) {
        write_free_run(m->runs.cursors[class].top, run_left(&m->runs.cursors[class]));
    }
}

void runs_forget(struct mutator *m) {
    for (size_t class = 0; class < NEAP_RUN_CLASSES; class ++) {
        retire_run(m, class);
    }
    runs_account(m);
    m->runs = (struct runs){.cursors = m->runs.cursors};
}

size_t runs_unswept_from(const struct mutator *m, size_t unit) {
    const struct unit *const block = &m->heap->space.units[unit];
    const size_t end = (unit + 1) * UNIT_WORDS;
    if (block->flags & UNIT_UNSWEPT) {
        return end - UNIT_WORDS;
    }
    EACH_MUTATOR(each, m->heap) {
        const struct stream *const stream = &each->runs.streams[block->run_class];
        if (block->flags & UNIT_BLOCK && stream->end == end) {
            return stream->at;
        }
    }
    return end;
}

void runs_expose(const struct mutator *m, size_t unit) {
    const struct space *const space = &m->heap->space;
    const size_t end = (unit + 1) * UNIT_WORDS;
    for (size_t at = runs_unswept_from(m, unit); at < end;) {
        const size_t first = bits_find(space->swept_marks, at, end, false);
        at = bits_find(space->swept_marks, first, end, true);
        write_free_run(space->base + 8 * first, 8 * (at - first));
    }
}
