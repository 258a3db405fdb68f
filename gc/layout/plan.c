/* Compiles a layout's references into runs, for tracers, and into windows, for scans. */
#include "gc/layout/validate.h"

/* Gathers `words` payload words, from `first` on, into runs. */
static struct ref_map map_refs(const neap_layout *layout, uint32_t first, uint32_t words,
                               struct run *runs) {
    struct ref_map map = {runs, 0, words};
    uint32_t run_end = 0;
    for (uint32_t at = 0; at < words; at++) {
        const neap_repr repr = layout_repr_at(layout, first + at);
        if (!neap_repr_may_be_ref(repr)) {
            continue;
        }
        if (map.run_count == 0 || run_end != at || runs[map.run_count - 1].repr != repr) {
            runs[map.run_count++] = (struct run){at, 0, repr};
        }
        runs[map.run_count - 1].count++;
        run_end = at + (uint32_t)neap_repr_stride(repr);
    }
    return map;
}

static bool fits_windows(const struct layout_table *table, struct ref_map map, size_t words) {
    bool fits = words <= SHORT_WORDS;
    for (uint32_t i = 0; i < map.run_count; i++) {
        fits &= decoding_fits_window(table->decodings, map.runs[i].repr);
    }
    return fits;
}

/* A tag is tested by subtracting it. */
static void set_word(const struct layout_table *table, struct window *window, size_t at,
                     neap_repr repr) {
    const bool is_slot = neap_repr_may_be_ref(repr);
    const struct decoding decoding =
        table->decodings[is_slot && repr != NEAP_REPR_PAIRED ? repr : NEAP_REPR_REF];
    window->tested[at] = is_slot ? decoding.keep | decoding.mask : 0;
    window->bias[at] = (uintptr_t)table->memory->map.base + NEAP_HEADER_BYTES + decoding.value;
    window->paired |= (uint64_t)(repr == NEAP_REPR_PAIRED) << at;
}

void plan_runs(struct layout_table *table) {
    for (neap_repr repr = NEAP_REPR_REF; repr <= NEAP_REPR_PAIRED; repr++) {
        struct window *const window = &table->runs[repr - NEAP_REPR_REF];
        for (size_t at = 0; at < WINDOW_WORDS; at++) {
            set_word(table, window, at, at % neap_repr_stride(repr) == 0 ? repr : NEAP_REPR_BITS);
        }
        window->next = window;
    }
}

/* The windows that it takes for elements to start at a window's first word again. */
static size_t ring_size(size_t stride) {
    return stride == 0 || stride > SHORT_WORDS ? 1
                                               : stride / size_min(stride & -stride, WINDOW_WORDS);
}

static size_t windows_over(size_t words) {
    return round_up(words, WINDOW_WORDS) / WINDOW_WORDS;
}

static size_t run_bytes(uint32_t fixed_words, uint32_t element_words) {
    return round_up(((size_t)fixed_words + element_words) * sizeof(struct run), 8);
}

size_t plan_bytes(uint32_t fixed_words, uint32_t element_words) {
    const size_t windows = windows_over(size_min(fixed_words, SHORT_WORDS)) +
                           2 * ring_size(element_words) * (element_words != 0);
    return windows * sizeof(struct window) + run_bytes(fixed_words, element_words);
}

/* `straight` windows from word `first` on, and then a ring of some more. Returns their end. */
static struct window *make_windows(const struct layout_table *table, const neap_layout *layout,
                                   struct window *windows, size_t first, size_t straight,
                                   size_t ring) {
    for (size_t i = 0; i < straight + ring; i++) {
        for (size_t at = 0; at < WINDOW_WORDS; at++) {
            set_word(table, &windows[i], at, layout_repr_at(layout, first + i * WINDOW_WORDS + at));
        }
        windows[i].next = &windows[i + 1 < straight + ring ? i + 1 : straight];
    }
    return windows + straight + ring;
}

struct plan plan_compile(const struct layout_table *table, struct layout *layout, void *room) {
    const neap_layout *const public = &layout->public;
    const uint32_t stride = layout->element.words;
    struct run *const runs = room;
    layout->fixed = map_refs(public, 0, public->fixed_words, runs);
    layout->element = map_refs(public, public->fixed_words, stride, runs + public->fixed_words);
    struct plan plan = {.words = 1 + public->fixed_words,
                        .stride_bytes = public->stride_bytes,
                        .first = 1 + public->fixed_words,
                        .is_aligned = (public->spec.flags & NEAP_LAYOUT_ALIGN16) != 0};
    unsigned traits = (public->spec.shape == NEAP_SHAPE_BOXED ? PLAN_BOX | PLAN_TRACE : 0) |
                      (public->spec.operations.trace != NULL ? PLAN_TRACE : 0);
    if (layout->element.run_count != 0) {
        plan.scanned_stride = fits_windows(table, layout->element, stride) ? stride : 0;
        traits |= PLAN_ELEMENTS | (plan.scanned_stride == 0 ? PLAN_WIDE_ELEMENTS : 0);
    }
    if (layout->fixed.run_count != 0) {
        const struct run last = runs[layout->fixed.run_count - 1];
        const size_t end = plan.scanned_stride != 0
                               ? public->fixed_words
                               : last.offset + last.count * neap_repr_stride(last.repr);
        const bool is_wide = !fits_windows(table, layout->fixed, end - runs[0].offset);
        traits |= is_wide ? PLAN_WIDE_FIXED : 0;
        plan.first = is_wide ? plan.first : 1 + runs[0].offset;
        plan.span = is_wide ? 0 : (uint8_t)(end - runs[0].offset);
    }
    plan.traits = (uint8_t)traits;
    const size_t ring = plan.scanned_stride != 0 ? ring_size(stride) : 0;
    struct window *const windows =
        (struct window *)((char *)room + run_bytes(public->fixed_words, stride));
    struct window *const end =
        make_windows(table, public, windows, plan.first - 1, windows_over(plan.span), ring);
    plan.window = end != windows ? *windows : table->runs[0];
    plan.alarm =
        plan.span + (traits & PLAN_FOR_TRACER || plan.window.paired ? WINDOW_WORDS + 1 : 0);
    layout->element_windows = end;
    make_windows(table, public, end, public->fixed_words, 0, ring);
    return plan;
}
