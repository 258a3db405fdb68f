/* Lives are kept in the order of their objects' arrival, so a boundary takes its own from the end
 * of each list and nothing is ever looked up until a fault is reported. */
#include "gc/check/history.h"

#include "gc/base/backtrace.h"

enum {
    MOST_GRAVES = 1 << 18,
    MOST_TRACE_WORDS = 1 << 22,
};

trace_id history_trace(struct history *history) {
    void *frames[BACKTRACE_MOST_FRAMES];
    const size_t most = history->m->heap->settings.backtrace;
    const size_t count = most != 0 ? backtrace_capture(frames, most) : 0;
    history->traces.most = MOST_TRACE_WORDS / (most + 1);
    return count != 0 ? names_add_bytes(&history->traces, frames, count * sizeof *frames) + 1 : 0;
}

void history_follow(struct history *history, struct life life) {
    const enum region_kind kind = region_of(&history->m->local.young, life.header);
    (void)VECTOR_PUSH(UNCHARGED, history->lives[kind], life);
}

static void add_grave(struct history *history, struct grave grave) {
    if (history->graves.count == MOST_GRAVES) {
        history->graves.items[history->burials++ % MOST_GRAVES] = grave;
    } else {
        history->burials += VECTOR_PUSH(UNCHARGED, history->graves, grave);
    }
}

/* Buries the object, and returns the life that its copy begins, if it has one. */
static struct life leave(struct history *history, const struct vacated *vacated, struct life life,
                         trace_id here) {
    const struct mutator *const m = history->m;
    const bool moves = *life.header & HEADER_FORWARDED;
    const neap_object *const object =
        moves ? (neap_object *)(*life.header - HEADER_FORWARDED) : life.header + 1;
    add_grave(history,
              (struct grave){life, neap_object_layout_id(object), m->public.frame->function->fn_id,
                             here, moves, vacated->cause == VACATED_BY_COLLECTION});
    return moves ? (struct life){final_header(m, vacated, header_of(object)),
                                 8 * words_of(m, object), life.allocated, here, 0}
                 : (struct life){0};
}

size_t history_vacate(struct history *history, const struct vacated *vacated, burial_function *bury,
                      void *context) {
    const struct young *const young = &history->m->local.young;
    size_t seen = 0;
    trace_id here = 0;
    /* Copies go to their own region or a later one, and must not be seen twice. */
    for (int kind = OWNED_REGIONS; kind-- > 0;) {
        __typeof__(*history->lives) *const lives = &history->lives[kind];
        const size_t end = lives->count;
        while (lives->count != 0 &&
               young_is_above(young, lives->items[lives->count - 1].header, &vacated->from)) {
            lives->count--;
        }
        for (size_t at = lives->count; at < end; at++) {
            const struct life life = lives->items[at];
            const bool leaves = *life.header & HEADER_FORWARDED || !(*life.header & HEADER_PINNED);
            here = seen++ == 0 ? history_trace(history) : here;
            const struct life next = leaves ? leave(history, vacated, life, here) : life;
            if (leaves && bury != NULL) {
                bury(context, &life);
            }
            if (next.header != NULL) {
                history_follow(history, next);
            }
        }
    }
    return seen;
}

size_t history_sweep(struct history *history, burial_function *bury, void *context) {
    __typeof__(*history->lives) *const lives = &history->lives[LIVES_STABLE];
    const size_t count = lives->count;
    trace_id here = 0;
    lives->count = 0;
    for (size_t at = 0; at < count; at++) {
        const struct life life = lives->items[at];
        if (!stable_found_dead(stable_of(history->m), (uintptr_t)(life.header + 1))) {
            lives->items[lives->count++] = life;
            continue;
        }
        here = lives->count == at ? history_trace(history) : here;
        add_grave(history,
                  (struct grave){life, header_layout_id(*life.header), 0, here, false, true});
        bury(context, &life);
    }
    return count;
}

const struct life *history_life(const struct history *history, const neap_object *object) {
    for (int kind = 0; kind <= LIVES_STABLE; kind++) {
        for (size_t at = 0; at < history->lives[kind].count; at++) {
            if (history->lives[kind].items[at].header + 1 == object) {
                return &history->lives[kind].items[at];
            }
        }
    }
    return NULL;
}

const struct grave *history_grave(const struct history *history, uintptr_t address) {
    for (size_t age = 1; age <= history->graves.count; age++) {
        const struct grave *const grave =
            &history->graves.items[(history->burials - age) % MOST_GRAVES];
        if (address - (uintptr_t)grave->life.header < grave->life.bytes) {
            return grave;
        }
    }
    return NULL;
}

void history_free(struct history *history) {
    names_free(&history->traces);
    VECTOR_FREE(UNCHARGED, history->graves);
    for (int kind = 0; kind <= LIVES_STABLE; kind++) {
        VECTOR_FREE(UNCHARGED, history->lives[kind]);
    }
}
