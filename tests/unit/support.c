/* The helpers that support.h declares. */
#include "support.h"

#include <inttypes.h>
#include <stdlib.h>

static const neap_field cell_fields[] = {
    NEAP_REF_FIELD(struct cell, next),
    NEAP_REF_FIELD(struct cell, other),
    NEAP_FIELD(struct cell, value, NEAP_REPR_INT),
    NEAP_END_FIELDS,
};
NEAP_DESCRIPTOR_DEFINE(cell_descriptor, "test.Cell", .fields = cell_fields);

void expect_at(const char *file, int line, const char *text, bool holds) {
    if (!holds) {
        cr_assert_fail("%s:%d: expected %s", file, line, text);
    }
}

void expect_order_at(const char *file, int line, const char *text, uint64_t left, uint64_t right,
                     bool or_less) {
    if (left != right && !(or_less && left < right)) {
        cr_assert_fail("%s:%d: expected %s, found %" PRId64 " and %" PRId64, file, line, text,
                       (int64_t)left, (int64_t)right);
    }
}

void expect_error_at(const char *file, int line, const neap_error *error, neap_status status,
                     const char *text) {
    cr_assert(error->status == status && error->message[0] != '\0' &&
                  strstr(error->message, text) != NULL,
              "%s:%d: expected status %d and '%s', found %d and '%s'", file, line, status, text,
              error->status, error->message);
}

void expect_sound_at(const char *file, int line, neap_mutator *mutator) {
    cr_assert(neap_heap_verify(mutator) == NEAP_OK, "%s:%d: %s", file, line,
              neap_last_error(mutator)->message);
}

static void require(const neap_mutator *mutator, bool succeeded) {
    if (!succeeded) {
        cr_assert_fail("%s", neap_last_error(mutator)->message);
    }
}

neap_mutator *open_heap(neap_options options) {
    neap_error error;
    neap_heap *const heap = neap_heap_create(&options, &error);
    cr_assert(heap != NULL, "%s", error.message);
    return neap_heap_mutator(heap);
}

void close_heap(neap_mutator *mutator) {
    neap_heap_destroy(neap_mutator_heap(mutator));
}

void run_on_heap(neap_options options, test_body *body) {
    neap_mutator *const mutator = open_heap(options);
    body(mutator);
    expect_sound(mutator);
    close_heap(mutator);
}

neap_step step_of(const neap_mutator *mutator) {
    return neap_heap_step(neap_mutator_heap(mutator));
}

const neap_layout *builtin(const neap_mutator *mutator, neap_builtin id) {
    return neap_layout_at(mutator, id);
}

const neap_layout *cell_layout(neap_mutator *mutator) {
    const neap_layout *const layout = neap_descriptor_layout(mutator, &cell_descriptor);
    require(mutator, layout != NULL);
    return layout;
}

const neap_layout *registered(neap_mutator *mutator, neap_layout_spec spec) {
    const neap_layout *const layout = neap_layout_register(mutator, &spec);
    require(mutator, layout != NULL);
    return layout;
}

const neap_layout *layout_with(neap_mutator *mutator, uint32_t words, neap_operations operations) {
    neap_layout_spec spec = neap_layout_object("test.Custom", NEAP_SHAPE_RECORD);
    spec.word_count = words;
    spec.operations = operations;
    return registered(mutator, spec);
}

neap_object *new_object(neap_mutator *mutator, const neap_layout *layout, size_t len) {
    neap_object *const object = neap_alloc(mutator, layout, len);
    require(mutator, object != NULL);
    return object;
}

struct cell *new_cell(neap_mutator *mutator, struct cell *next, int64_t value) {
    struct cell *const cell = NEAP_NEW(mutator, cell_type, (struct cell){next, NULL, value});
    require(mutator, cell != NULL);
    return cell;
}

struct cell *new_stable_cell(neap_mutator *mutator, int64_t value) {
    struct cell *const cell = neap_alloc_stable(mutator, cell_layout(mutator), 0);
    require(mutator, cell != NULL);
    cell->value = value;
    return cell;
}

struct cell *new_list(neap_mutator *mutator, int64_t length) {
    struct cell *list = NULL;
    for (int64_t value = 1; value <= length; value++) {
        list = new_cell(mutator, list, value);
    }
    return list;
}

struct cell **new_array(neap_mutator *mutator, size_t length) {
    return new_object(mutator, builtin(mutator, NEAP_BUILTIN_REFS), length);
}

int64_t countdown_length(const struct cell *list) {
    const int64_t length = list == NULL ? 0 : list->value;
    int64_t left = length;
    for (; list != NULL && left > 0 && list->value == left; list = list->next) {
        left--;
    }
    return list == NULL && left == 0 ? length : -1;
}

void litter(neap_mutator *mutator, size_t bytes) {
    const neap_layout *const layout = builtin(mutator, NEAP_BUILTIN_BYTES);
    const size_t length = CELL_BYTES - NEAP_HEADER_BYTES;
    for (size_t made = 0; made < bytes; made += CELL_BYTES) {
        neap_object *const object = new_object(mutator, layout, length);
        memset(object, 0xdb, length);
    }
}

void churn(neap_mutator *mutator, size_t bytes) {
    for (size_t made = 0; made < bytes; made += 4 * KIB) {
        require(mutator, neap_poll_room(mutator, 4 * KIB) == NEAP_OK);
        litter(mutator, 4 * KIB);
    }
}

void shake(neap_mutator *mutator) {
    expect_sound(mutator);
    for (neap_collection kind = NEAP_COLLECT_MINOR; kind <= NEAP_COLLECT_SHRINK; kind++) {
        neap_collect(mutator, kind);
        churn(mutator, EVACUATION_BAIT);
        expect_sound(mutator);
    }
}

struct census {
    uint32_t id;
    size_t count;
};

static bool count_object(neap_object *object, void *context) {
    struct census *const census = context;
    census->count += neap_object_layout_id(object) == census->id;
    return true;
}

size_t survivors(neap_mutator *mutator, const neap_layout *layout) {
    struct census census = {layout->id, 0};
    neap_collect(mutator, NEAP_COLLECT_FULL);
    neap_heap_walk(mutator, count_object, &census);
    return census.count;
}

static neap_function *function_from(neap_mutator *mutator, neap_function_spec spec) {
    neap_function *const function = neap_function_register(mutator, &spec);
    require(mutator, function != NULL);
    return function;
}

neap_function *new_function(neap_mutator *mutator, neap_frame_hint hint) {
    return function_from(mutator, (neap_function_spec){.name = "marks", .hint = hint});
}

neap_function *new_function_with_locals(neap_mutator *mutator, neap_frame_hint hint) {
    const neap_layout *const locals = builtin(mutator, NEAP_BUILTIN_REFS);
    return function_from(mutator,
                         (neap_function_spec){.name = "locals", .hint = hint, .locals = locals});
}

void enter(neap_mutator *mutator) {
    require(mutator, neap_frame_enter(mutator, new_function(mutator, NEAP_HINT_NONE)) == NEAP_OK);
}

void enter_with_locals(neap_mutator *mutator, uint32_t count) {
    neap_function *const function = new_function_with_locals(mutator, NEAP_HINT_NONE);
    require(mutator, neap_frame_call(mutator, function, count, NULL, 0) == NEAP_OK);
}

struct cell *local(const neap_mutator *mutator, uint32_t index) {
    return (struct cell *)neap_frame_locals(mutator)[index];
}

void set_local(neap_mutator *mutator, uint32_t index, const struct cell *cell) {
    neap_frame_locals(mutator)[index] = (neap_word)cell;
}

neap_call_frame innermost(neap_mutator *mutator) {
    neap_call_frame frame;
    require(mutator, neap_frame_inspect(mutator, neap_frame_depth(mutator), &frame) == NEAP_OK);
    return frame;
}

/* At step 1 the garbage may cause a collection. */
static struct cell *litter_around(neap_mutator *mutator, struct cell *kept, size_t bytes) {
    NEAP_ROOTS(mutator, &kept);
    expect_sound(mutator);
    litter(mutator, bytes);
    return kept;
}

struct cell *return_littered(neap_mutator *mutator, struct cell *result) {
    result = neap_frame_return_ref(mutator, litter_around(mutator, result, EVACUATION_BAIT));
    return litter_around(mutator, result, KIB);
}

struct cell *loop_littered(neap_mutator *mutator, struct cell *carried) {
    carried = litter_around(mutator, carried, EVACUATION_BAIT);
    neap_frame_loop(mutator, ONE_REF(carried));
    return litter_around(mutator, carried, KIB);
}

uint64_t young_work(neap_mutator *mutator) {
    const neap_stats stats = neap_heap_stats(mutator);
    return stats.bytes_copied / 8 + stats.slots_scanned + stats.frames_scanned +
           stats.log_entries_read;
}

void expect_linear(neap_options options, work_pattern *pattern, size_t n, uint64_t per_unit) {
    for (size_t size = n; size <= 4 * n; size *= 2) {
        neap_mutator *const mutator = open_heap(options);
        const uint64_t work = pattern(mutator, size);
        cr_assert(work <= per_unit * size, "at %zu the work is %" PRIu64 " a unit, above %" PRIu64,
                  size, work / size, per_unit);
        expect_sound(mutator);
        close_heap(mutator);
    }
}

void *metered_reallocate(void *context, void *block, size_t old_bytes, size_t new_bytes) {
    struct meter *const meter = context;
    if (new_bytes > old_bytes) {
        meter->requests++;
        if (meter->rationed && meter->ration == 0) {
            meter->refusals++;
            return NULL;
        }
        meter->ration -= meter->rationed;
    }
    meter->bytes += new_bytes - old_bytes;
    if (new_bytes == 0) {
        free(block);
        return NULL;
    }
    return realloc(block, new_bytes);
}

uint32_t next_random(void) {
    static unsigned short state[3] = {1, 2, 3};
    return (uint32_t)nrand48(state);
}
