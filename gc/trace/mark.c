/* A whole marking in one pause, and walks over what has been marked. */
#include "gc/trace/mark.h"

#include <string.h>

/* Helpers take longer to wake than a small heap takes to mark. */
enum {
    STEPS_ALONE = 8192
};

void mark_clear_notes(const struct spaces *spaces) {
    const struct pages *const pages = &spaces->stable.pages;
    pages_fill(pages, PAGES_WEAK, 0, pages->frontier, false);
    pages_fill(pages, PAGES_SAVED, 0, pages->frontier, false);
}

void mark_clear_young(const struct spaces *spaces) {
    EACH_AWAKE(each, spaces) {
        for (int kind = 0; kind < OWNED_REGIONS; kind++) {
            const struct word_range words = region_words(each, kind);
            const size_t count = words.end - words.first;
            memset(spaces_map(spaces)->marks + words.first / 64, 0, count / 8);
            pages_fill(&spaces->stable.pages, PAGES_WEAK, words.first / PAGE_WORDS,
                       count / PAGE_WORDS, false);
        }
    }
}

struct marking mark_heap(struct roots *roots, struct team *team, struct local *acting) {
    stable_clear_marks(&roots->spaces->stable);
    mark_clear_notes(roots->spaces);
    mark_clear_young(roots->spaces);
    struct marker marker;
    marker_start(&marker, roots, team, acting);
    const bool has_helpers = team_is_ready(team) && team_pays(team);
    const uint64_t start = os_nanoseconds();
    marker.waiting = has_helpers ? WAITING_DEFERRED : WAITING_IN_TABLE;
    roots_trace_all(roots, &marker.tracer);
    if (has_helpers && !marker_step(&marker, STEPS_ALONE)) {
        team_drain(&marker, 0);
    }
    marker.waiting = marker.waiting == WAITING_DEFERRED ? WAITING_IN_TABLE : marker.waiting;
    marker_drain(&marker);
    struct marking marking = mark_sum_up(&marker);
    mark_finish(&marker, &marking, false);
    finalizers_queue_condemned(roots);
    marker_end(&marker);
    marking.nanoseconds = os_nanoseconds() - start;
    team_note_time(team, has_helpers, marking.nanoseconds, marking.work);
    return marking;
}

size_t marked_young_bytes(const struct spaces *spaces) {
    const struct address_map *const map = spaces_map(spaces);
    size_t words = 0;
    EACH_AWAKE(each, spaces) {
        for (int kind = 0; kind < OWNED_REGIONS; kind++) {
            const struct word_range range = region_words(each, kind);
            EACH_BIT(word, map->marks, range.first, range.end) {
                words += object_words(spaces->layouts, *word_address(map, word));
            }
        }
    }
    return 8 * words;
}

void trace_marked_page(neap_tracer *tracer, size_t page, unsigned traits) {
    const struct address_map *const map = spaces_map(local_of(tracer->mutator)->spaces);
    EACH_BIT(word, map->marks, page * PAGE_WORDS, (page + 1) * PAGE_WORDS) {
        neap_object *const object = word_address(map, word) + 1;
        if (traits == 0 || object_plan(tracer->layouts, object)->traits & traits) {
            trace_object(tracer, object);
        }
    }
}
