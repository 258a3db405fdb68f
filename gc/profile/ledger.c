/* Keeps the rows. What a boundary did is read from the difference that it made to the statistics.
 */
#include "gc/profile/recordings.h"

#include "gc/trace/copy.h"

enum {
    WORK_PER_BOUNDARY = 8,  /* that tracing stores may cost, */
    STORES_ALL_TRACED = 64, /* after this many of a function's */
};

/* Null without the memory. It lasts until the next row is made. */
static struct row *row_of(struct ledger *ledger, const struct mutator *m, const neap_frame *frame) {
    struct tracked_function *const function = tracked(frame);
    if (function->profile_row != 0) {
        return &ledger->rows.items[function->profile_row - 1];
    }
    const neap_frame_place place = frame_place(m->local.fiber, frame);
    /* One function may stand for many, such as all of an interpreter's built-in ones. */
    const struct phrase label =
        place.name != NULL && (place.source != NULL || place.first_line != 0)
            ? name_place(place.name, place.source, place.first_line)
            : name_place(function->function.spec.name, NULL, 0);
    const uint32_t name = names_add(&ledger->names, label.text);
    if (name == NO_NAME || !VECTOR_RESERVE(UNCHARGED, ledger->rows)) {
        return NULL;
    }
    uint64_t *const number = &ledger->names.all.items[name].value;
    if (*number == 0) {
        ledger->rows.items[ledger->rows.count++] =
            (struct row){.name = name,
                         .hint = function->function.spec.hint,
                         .is_base = frame->function == m->heap->spaces.base_function};
        *number = ledger->rows.count;
    }
    function->profile_row = (uint32_t)*number;
    return &ledger->rows.items[*number - 1];
}

/* When they are all taken, the rarest gives way. */
static void add_escape(struct ledger *ledger, struct row *row, const char *text, uint64_t count) {
    const uint32_t name = names_add(&ledger->names, text);
    struct escape *rarest = row->escapes;
    for (struct escape *escape = row->escapes; escape < row->escapes + MOST_ESCAPES; escape++) {
        if (escape->boundaries != 0 && escape->text == name) {
            escape->boundaries += count;
            return;
        }
        rarest = escape->boundaries < rarest->boundaries ? escape : rarest;
    }
    *rarest = (struct escape){name, count};
}

static void note_escapes(struct ledger *ledger, struct row *row, struct mutator *m,
                         const struct evacuation *plan) {
    const struct phrase result = escape_as_result(m, plan);
    if (result.text[0] != '\0') {
        row->held_by_result++;
        add_escape(ledger, row, result.text, 1);
    }
    if (!plan->reads_log || ++row->held_by_store < row->next_look) {
        return;
    }
    uint64_t work = 0;
    const uint64_t dice = bits_mix(++ledger->dice) >> 32;
    const struct phrase store = escape_by_store(m, plan, dice, &work);
    if (store.text[0] != '\0') {
        row->stored_out += row->held_by_store - row->last_look;
        add_escape(ledger, row, store.text, row->held_by_store - row->last_look);
    }
    /* A wait in proportion to the count so far keeps the estimate within a sixteenth. */
    const uint64_t wait = size_min(work / WORK_PER_BOUNDARY, row->held_by_store / 16);
    row->last_look = row->held_by_store;
    row->next_look = row->held_by_store + (row->held_by_store < STORES_ALL_TRACED ? 0 : wait);
}

static struct open_entry totals(const struct mutator *m) {
    return (struct open_entry){.adoptions = m->local.stats.adoptions,
                               .evacuations = m->local.stats.evacuations,
                               .freed = bytes_reset(m) + m->local.stats.bytes_evacuated,
                               .copied = m->local.stats.bytes_copied,
                               .promoted = m->local.stats.bytes_promoted};
}

static void note_return(struct ledger *ledger, const struct mutator *m) {
    struct row *const row = row_of(ledger, m, m->public.frame);
    if (row == NULL) {
        return;
    }
    row->returns++;
    row->passed++;
    row->as_parent_thin += (m->public.frame->state & NEAP_FRAME_LANE_BITS) != 0;
    if (m->local.young.floor_requested && ledger->has_boundaries) {
        add_escape(ledger, row,
                   "everything, as a pin or a store that other threads can see raised the floor",
                   1);
    }
}

static void open_boundary(struct ledger *ledger, struct open_entry *open, struct mutator *m,
                          const struct evacuation *plan) {
    struct row *const row = row_of(ledger, m, m->public.frame);
    *open = totals(m);
    if (row != NULL) {
        open->row = tracked(m->public.frame)->profile_row;
        row->back_edges += plan->carries_frame;
        row->passed -= !plan->carries_frame && row->passed != 0;
        note_escapes(ledger, row, m, plan);
    }
}

static void close_boundary(struct ledger *ledger, const struct open_entry *open,
                           const struct mutator *m) {
    if (open->row == 0) {
        return;
    }
    struct row *const row = &ledger->rows.items[open->row - 1];
    const struct open_entry now = totals(m);
    row->adoptions += now.adoptions - open->adoptions;
    row->evacuations += now.evacuations - open->evacuations;
    row->resets += now.adoptions == open->adoptions && now.evacuations == open->evacuations;
    row->freed += now.freed - open->freed;
    row->evacuated += now.copied - open->copied;
    row->promoted += now.promoted - open->promoted;
}

/* Shares the arena between the frames that own it. The other regions go to the lowest of them. */
static void note_left(struct ledger *ledger, const struct mutator *m) {
    const char *top = m->public.top;
    size_t rest = young_used(&m->local.young);
    const size_t above_floor =
        size_min(young_bytes_above(&m->local.young, &m->local.young.floor), rest);
    ledger->young_collected += rest;
    ledger->under_floor += rest - above_floor;
    rest = above_floor;
    for (const neap_frame *frame = m->public.frame; rest != 0; frame--) {
        const bool is_last =
            frame->state & FRAME_ON_FLOOR || frame == m->local.fiber->public.frames;
        const size_t owned =
            is_last ? rest
            : frame->state & NEAP_FRAME_LANE_BITS
                ? 0
                : size_min(size_less((uintptr_t)top, (uintptr_t)frame->arena_mark), rest);
        struct row *const row = owned != 0 ? row_of(ledger, m, frame) : NULL;
        if (row != NULL) {
            row->left += owned;
        }
        top -= owned;
        rest -= owned;
    }
}

void ledger_note(struct ledger *ledger, struct open_entry *open, struct mutator *m,
                 const struct event *event) {
    if (event->kind == EVENT_RETURNING) {
        note_return(ledger, m);
    } else if (event->kind == EVENT_DECIDING) {
        open_boundary(ledger, open, m, event->plan);
    } else if (event->kind == EVENT_DECIDED) {
        close_boundary(ledger, open, m);
    } else if (event->kind == EVENT_VACATING && event->vacated.cause == VACATED_BY_COLLECTION) {
        note_left(ledger, m);
    } else if (event->kind == EVENT_COLLECTING) {
        *open = totals(m);
    } else if (event->kind == EVENT_COLLECTED) {
        ledger->young_survived += m->local.stats.bytes_promoted - open->promoted;
    }
}

void ledger_free(struct ledger *ledger) {
    names_free(&ledger->names);
    VECTOR_FREE(UNCHARGED, ledger->rows);
}
