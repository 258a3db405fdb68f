/* Finds the free cells of a page in its marks. */
#include "gc/base/cpu.h"
#include "gc/spaces/stable.h"

/* Bits that are `step` apart, from bit 0 on. */
#define GRID(step)                                                                                 \
    (uint64_t)((((unsigned __int128)1 << (63 + (step)) / (step) * (step)) - 1) /                   \
               (((unsigned __int128)1 << (step)) - 1))
#define SKIP(words, i) (((words)-64 * (i) % (words)) % (words))
#define SHAPE(words)                                                                               \
    {                                                                                              \
        GRID(words),                                                                               \
            {0,                                                                                    \
             SKIP(words, 1),                                                                       \
             SKIP(words, 2),                                                                       \
             SKIP(words, 3),                                                                       \
             SKIP(words, 4),                                                                       \
             SKIP(words, 5),                                                                       \
             SKIP(words, 6),                                                                       \
             SKIP(words, 7)},                                                                      \
            PAGE_WORDS / (words)                                                                   \
    }
#define SHAPES(words) SHAPE(words), SHAPE((words) + 1), SHAPE((words) + 2), SHAPE((words) + 3)

static const struct {
    uint64_t grid;
    uint8_t skips[PAGE_MARK_WORDS]; /* the bit at which each word of marks has its first cell */
    uint16_t cells;
} shapes[NEAP_CELL_CLASSES / 2] = {{0},        SHAPES(1),  SHAPES(5),  SHAPES(9), SHAPES(13),
                                   SHAPES(17), SHAPES(21), SHAPES(25), SHAPES(29)};

/* Marks the start of each cell that a live object of any size overlaps. */
static struct page_bits blocked_cells(const struct stable *stable, size_t page, size_t words) {
    const uint64_t *const marks = stable_map(stable)->swept_marks + page * PAGE_MARK_WORDS;
    const neap_word *const start = (const neap_word *)page_start(&stable->pages, page);
    struct page_bits blocked = {{0}};
    EACH_BIT(at, marks, 0, PAGE_WORDS) {
        const size_t end = at + object_words(stable->layouts, LOAD(start[at]));
        for (size_t cell = (uint32_t)at / (uint32_t)words * words; cell < end; cell += words) {
            bits_set(blocked.words, cell);
        }
    }
    return blocked;
}

struct page_bits cells_free_in(const struct stable *stable, size_t page, size_t words) {
    const uint64_t *const marks = stable_map(stable)->swept_marks + page * PAGE_MARK_WORDS;
    const bool is_pure = !page_is(&stable->pages, PAGES_FOREIGN, page) &&
                         class_words(*page_kind(&stable->pages, page)) == words;
    struct page_bits free =
        is_pure ? *(const struct page_bits *)marks : blocked_cells(stable, page, words);
    const size_t end = (shapes[words].cells - 1) * words + 1;
    for (size_t i = 0; i < PAGE_MARK_WORDS; i++) {
        const uint64_t grid = shapes[words].grid << shapes[words].skips[i];
        free.words[i] = grid & ~free.words[i] & bits_below(size_min(end - 64 * i, 64));
    }
    return free;
}

void cells_admit_references(const struct stable *stable, size_t page) {
    if (page_has_only_leaves(stable_map(stable), page)) {
        STORE(stable_map(stable)->hints[page], HINT_ANY);
        page_put(&stable->pages, PAGES_FOREIGN, page, true);
    }
}

/* A mask of the cells that are taken, among the 64 whose marks start at `marks`. */
ALWAYS_INLINE uint64_t taken_cells(enum instructions instructions, const uint64_t *marks,
                                   size_t mark_words, size_t words) {
    uint64_t taken = 0;
    for (size_t i = mark_words; i-- > 0;) {
        const size_t skip = shapes[words].skips[i];
        const uint64_t grid = shapes[words].grid << skip;
        taken = taken << (bits_count(grid) & 63) |
                cpu_pack_bits(instructions, marks[i], grid, (uint32_t)words, skip);
    }
    return taken;
}

static OUT_OF_LINE uint64_t taken_foreign_cells(const struct stable *stable, size_t page,
                                                size_t first, size_t mark_words, size_t words) {
    const struct page_bits blocked = blocked_cells(stable, page, words);
    return taken_cells(INSTRUCTIONS_PLAIN, blocked.words + first, mark_words, words);
}

ALWAYS_INLINE bool supply_advance_body(enum instructions instructions, const struct stable *stable,
                                       struct supply *supply, size_t class) {
    struct cell_source *const source = &supply->sources[class];
    const size_t words = class_words(class);
    if (NEAP_UNLIKELY(!cursor_is_empty(&source->withheld))) {
        return !supply_withhold(supply, class, SIZE_MAX);
    }
    if (source->is_fresh) {
        return supply_turn_page(stable, supply, class);
    }
    uint64_t free = 0;
    size_t first = 0;
    size_t count = 0;
    while (free == 0) {
        if (source->cells_left == 0) {
            if (source->claimed.pages == 0) {
                return false;
            }
            source->page = (uint32_t)batch_take_page(&source->claimed);
            source->cells_left = shapes[words].cells;
        }
        const size_t page = source->page;
        first = (size_t)(shapes[words].cells - source->cells_left) / 64 * words;
        count = size_min(source->cells_left, 64);
        source->cells_left -= (uint16_t)count;
        const size_t mark_words = size_min(words, PAGE_MARK_WORDS - first);
        free = UINT64_MAX >> (64 - count) &
               ~(NEAP_UNLIKELY(page_is(&stable->pages, PAGES_FOREIGN, page))
                     ? taken_foreign_cells(stable, page, first, mark_words, words)
                     : taken_cells(instructions,
                                   stable_map(stable)->swept_marks + page * PAGE_MARK_WORDS + first,
                                   mark_words, words));
    }
    char *const base = page_start(&stable->pages, source->page) + 512 * first;
    supply_look_ahead(stable, source, 512 * first, 8 * words * count);
    supply->taken += bits_count(free) * 8 * words;
    supply->cursors[class] = (neap_cursor){.free = free, .base = base};
    return true;
}

CPU_TUNED(extern, bool, supply_advance,
          (const struct stable *stable, struct supply *supply, size_t class),
          (stable, supply, class))
