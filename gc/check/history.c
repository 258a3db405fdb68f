/* Lives are kept in the order of their objects' arrival, so a boundary takes its own from the end
 * of each list and nothing is ever looked up until a fault is reported. */
#include "gc/check/history.h"

#include "gc/base/backtrace.h"

enum {
    MOST_GRAVES = 1 << 18,
    MOST_TRACE_WORDS = 1 << 22,
};

/* Two backtraces with the same 64-bit hash are taken to be the same. */
trace_id history_trace(struct history *history) {
    void *frames[BACKTRACE_MOST_FRAMES + 1];
    const size_t count = history->frames != 0 ? backtrace_capture(frames, history->frames) : 0;
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++) {
        hash = bits_mix(hash + (uintptr_t)frames[i]);
    }
    const struct map_entry *const known = map_find(&history->trace_by_hash, hash | 1);
    const size_t first = history->traces.count;
    if (known != NULL || count == 0 || first >= MOST_TRACE_WORDS) {
        return known != NULL ? (trace_id)known->value : 0;
    }
    frames[count] = NULL;
    bool stored = true;
    for (size_t i = 0; stored && i <= count; i++) {
        stored = VECTOR_PUSH(UNCHARGED, history->traces, frames[i]);
    }
    struct map_entry *const entry =
        stored ? map_insert(UNCHARGED, &history->trace_by_hash, hash | 1) : NULL;
    if (entry == NULL) {
        history->traces.count = first;
        return 0;
    }
    entry->value = first + 1;
    return (trace_id)entry->value;
}

void *const *history_frames(const struct history *history, trace_id trace) {
    return trace != 0 ? &history->traces.items[trace - 1] : NULL;
}

void history_follow(struct history *history, const struct mutator *m, struct life life) {
    (void)VECTOR_PUSH(UNCHARGED, history->lives[region_of(&m->local.young, life.header)], life);
}

static void add_grave(struct history *history, struct grave grave) {
    if (history->graves.count == MOST_GRAVES) {
        history->graves.items[history->burials++ % MOST_GRAVES] = grave;
    } else {
        history->burials += VECTOR_PUSH(UNCHARGED, history->graves, grave);
    }
}

/* Buries the object, and returns the life that its copy begins, if it has one. */
static struct life leave(struct history *history, const struct mutator *m,
                         const struct vacated *vacated, struct life life, trace_id here) {
    const bool collects = vacated->cause == VACATED_BY_COLLECTION;
    struct grave grave = {life, 0, m->public.frame->function->fn_id, here,
                          collects ? FATE_FREED_BY_COLLECTION : FATE_FREED_BY_BOUNDARY};
    const neap_word *header = life.header;
    struct life next = {0};
    if (*header & HEADER_FORWARDED) {
        header = header_of((neap_object *)(*header - HEADER_FORWARDED));
        next = (struct life){final_header(m, vacated, header),
                             8 * object_words(&m->heap->layouts, *header), life.allocated, here, 0};
        grave.fate = collects ? FATE_MOVED_BY_COLLECTION : FATE_MOVED_BY_BOUNDARY;
    }
    grave.layout = header_layout_id(*header);
    add_grave(history, grave);
    return next;
}

size_t history_vacate(struct history *history, const struct mutator *m,
                      const struct vacated *vacated, burial_function *bury, void *context) {
    size_t seen = 0;
    trace_id here = 0;
    /* Copies go to their own region or a later one, and must not be seen twice. */
    for (int kind = OWNED_REGIONS; kind-- > 0;) {
        __typeof__(*history->lives) *const lives = &history->lives[kind];
        const char *const from =
            m->local.young.regions[kind].span.base + vacated->from.region[kind];
        size_t kept = lives->count;
        while (kept != 0 && (const char *)lives->items[kept - 1].header >= from) {
            kept--;
        }
        const size_t end = lives->count;
        for (size_t at = kept; at < end; at++) {
            const struct life life = lives->items[at];
            here = seen++ == 0 ? history_trace(history) : here;
            struct life next = life;
            if (*life.header & HEADER_FORWARDED || !(*life.header & HEADER_PINNED)) {
                next = leave(history, m, vacated, life, here);
                bury(context, &life);
            }
            if (next.header != NULL && (int)region_of(&m->local.young, next.header) == kind) {
                lives->items[kept++] = next;
            } else if (next.header != NULL) {
                history_follow(history, m, next);
            }
        }
        lives->count = kept;
    }
    return seen;
}

size_t history_sweep(struct history *history, const struct mutator *m, burial_function *bury,
                     void *context) {
    __typeof__(*history->lives) *const lives = &history->lives[LIVES_STABLE];
    const size_t count = lives->count;
    trace_id here = 0;
    lives->count = 0;
    for (size_t at = 0; at < count; at++) {
        const struct life life = lives->items[at];
        if (reference_is_live(map_of(m), (uintptr_t)(life.header + 1))) {
            lives->items[lives->count++] = life;
            continue;
        }
        here = lives->count == at ? history_trace(history) : here;
        add_grave(history, (struct grave){life, header_layout_id(*life.header), 0, here,
                                          FATE_FREED_BY_COLLECTION});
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
    map_free(UNCHARGED, &history->trace_by_hash);
    VECTOR_FREE(UNCHARGED, history->traces);
    VECTOR_FREE(UNCHARGED, history->graves);
    for (int kind = 0; kind <= LIVES_STABLE; kind++) {
        VECTOR_FREE(UNCHARGED, history->lives[kind]);
    }
}
