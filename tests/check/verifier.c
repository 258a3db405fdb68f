/* The verifier notices damage to each structure of a heap that it has just found sound. */
#include "fixture.h"

#include "gc/runtime/heap.h"

#include <string.h>

static struct mutator *m;
static struct link *old;

/* Leaves a stable list with gaps, whose head has a logged store from inside an open frame. */
static void start(void) {
    fixture_start((neap_options){.step = NEAP_STEP_FRAMES});
    m = inner(client);
    old = NULL;
    cr_assert_eq(neap_global_add(client, neap_slots_of(&old, 1, NEAP_REPR_REF)), NEAP_OK);
    NEAP_STORE(client, old, prepend(NULL, 1000));
    neap_collect(client, NEAP_COLLECT_MINOR);
    for (struct link *link = old; link != NULL; link = link->next) {
        NEAP_STORE(client, link->next, link->next->next);
    }
    neap_collect(client, NEAP_COLLECT_FULL);
    enter_frame();
    NEAP_STORE(client, old->next, prepend(old->next, 1));
    cr_assert_eq(neap_heap_verify(client), NEAP_OK, "%s", neap_last_error(client)->message);
}

TestSuite(verifier, .init = start, .fini = fixture_stop, .timeout = 60);

static void expect_fault(const char *words) {
    cr_expect_eq(neap_heap_verify(client), NEAP_CORRUPT, "missed: %s", words);
    cr_expect_not_null(strstr(neap_last_error(client)->message, words), "%s",
                       neap_last_error(client)->message);
}

#define DAMAGE(place, value, words)                                                                \
    do {                                                                                           \
        __auto_type const damaged = &(place);                                                      \
        __auto_type const before = *damaged;                                                       \
        *damaged = (value);                                                                        \
        expect_fault(words);                                                                       \
        *damaged = before;                                                                         \
        cr_expect_eq(neap_heap_verify(client), NEAP_OK);                                           \
    } while (0)

Test(verifier, headers) {
    neap_word *const header = header_of(old);
    DAMAGE(*header, *header | HEADER_FORWARDED, "is damaged");
    DAMAGE(*header, UINT32_MAX << NEAP_HEADER_LAYOUT_SHIFT, "is damaged");
    DAMAGE(*header, *header | HEADER_GREY, "'struct link'");
    DAMAGE(*header_of(old->next), *header | HEADER_PINNED, "does not fit where it lies");
}

Test(verifier, accounts) {
    neap_heap *const heap = m->heap;
    DAMAGE(heap->spaces.stable.used, heap->spaces.stable.used + 8, "bytes of stable objects");
    DAMAGE(heap->memory.footprint, heap->memory.footprint - 1, "bytes of footprint");
    DAMAGE(heap->spaces.stable.pages.busy, 0, "busy pages");
    DAMAGE(heap->spaces.stable.pages.resident, 0, "resident pages");
    DAMAGE(heap->spaces.stable.pages.resident_groups, 0, "resident groups");
}

static size_t last_word(void) {
    const struct link *last = old;
    while (last->next != NULL) {
        last = last->next;
    }
    return reference_offset(map_of(m), (uintptr_t)last) / 8;
}

Test(verifier, pages) {
    const size_t page = last_word() / PAGE_WORDS;
    struct page_group *const group = &map_of(m)->groups[page / GROUP_PAGES];
    const uint64_t bit = (uint64_t)1 << page % GROUP_PAGES;
    cr_assert(page_has_cells(group->kinds[page % GROUP_PAGES]));
    DAMAGE(group->sets[PAGES_BUSY], group->sets[PAGES_BUSY] & ~bit, "holds objects, but is free");
    DAMAGE(group->sets[PAGES_IDLE], group->sets[PAGES_IDLE] | bit, "both busy and idle");
    DAMAGE(group->sets[PAGES_UNSWEPT], bit, "a sweep that will not come");
    DAMAGE(group->sets[PAGES_GREY], bit, "was left grey");
    DAMAGE(group->sets[PAGES_WAITING], group->sets[PAGES_WAITING] | ~group->sets[PAGES_BUSY],
           "offers cells in a page that is free");
    DAMAGE(map_of(m)->hints[page], 1, "is damaged");
}

Test(verifier, marks_and_bins) {
    uint64_t *const marks = map_of(m)->marks;
    const size_t word = last_word();
    const size_t idle = pages_find(&stable_of(m)->pages, PAGES_BUSY, 0, GROUP_PAGES, false);
    DAMAGE(marks[(word + 1) / 64], marks[(word + 1) / 64] | (uint64_t)1 << (word + 1) % 64,
           "a mark where no object starts");
    DAMAGE(marks[idle * PAGE_MARK_WORDS], 1, "a mark where no object starts");
    DAMAGE(marks[word / 64], marks[word / 64] ^ (uint64_t)1 << word % 64,
           "bytes of stable objects");
    stable_of(m)->filled_bins |= 1 << 2;
    stable_of(m)->bins[2] = header_of(old);
    expect_fault("no Free run of its size");
}

Test(verifier, the_log_and_its_summaries) {
    struct part *const part = &m->local.young.parts.items[0];
    DAMAGE(m->local.young.log.entries[0], ENTRY_NONE, "field 'next' of 'struct link'");
    DAMAGE(part->fresh.outside, false, "a summary that misses an entry");
    DAMAGE(part->current.log, 2, "marks that are out of order");
    DAMAGE(client->frame->state, 0, "disagrees with the list of parts");
    /* The entry is there, but in a part that this frame's boundary does not read. */
    enter_frame();
    old->next = prepend(NULL, 1);
    expect_fault("without the write barrier");
}

Test(verifier, references) {
    struct link *const link = old->next->next;
    DAMAGE(link->next, (struct link *)((char *)old + 8), "is inside 'struct link'");
    DAMAGE(link->next, (struct link *)(client->top + 8), "where no object is");
    DAMAGE(old, (struct link *)&old, "word 0 of the global");
}

Test(verifier, allows_statics_the_first_fiber_and_foreign_pointers) {
    static neap_word storage[3];
    static void *foreign = &foreign;
    const neap_layout *const layout = neap_descriptor_layout(client, link_type.descriptor);
    struct link *const fixed = neap_object_make_static(client, storage, layout, 0);
    NEAP_STORE(client, fixed->next, (struct link *)neap_fiber_current(client));
    NEAP_STORE(client, old->next, fixed);
    cr_assert_eq(neap_global_add(client, neap_slots_of(&foreign, 1, NEAP_REPR_FOREIGN)), NEAP_OK);
    cr_expect_eq(neap_heap_verify(client), NEAP_OK, "%s", neap_last_error(client)->message);
}

Test(verifier, accepts_an_entry_of_another_representation_that_reads_the_same) {
    neap_store_word(client, (neap_word *)&old, (neap_word)prepend(old, 1), NEAP_REPR_TAGGED);
    cr_expect_eq(neap_heap_verify(client), NEAP_OK, "%s", neap_last_error(client)->message);
}

Test(verifier, lets_an_unaudited_layout_hold_foreign_pointers) {
    neap_layout_spec spec = neap_layout_at(client, NEAP_BUILTIN_REFS)->spec;
    spec.flags = NEAP_LAYOUT_UNAUDITED;
    void **array = neap_alloc(client, neap_layout_register(client, &spec), 1);
    NEAP_ROOTS(client, &array);
    array[0] = &spec;
    cr_expect_eq(neap_heap_verify(client), NEAP_OK, "%s", neap_last_error(client)->message);
}

Test(verifier, follows_a_long_list_and_leaves_no_trace) {
    NEAP_STORE(client, old, prepend(NULL, 1000000));
    const neap_stats before = neap_heap_stats(client);
    cr_expect_eq(neap_heap_verify(client), NEAP_OK, "%s", neap_last_error(client)->message);
    const neap_stats after = neap_heap_stats(client);
    cr_expect_arr_eq(&before, &after, sizeof before);
}
