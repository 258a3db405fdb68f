/* The state and the callbacks of a generated program. client.h says how this file is quoted. */
#include "client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

neap_options options;

neap_heap *heap;

neap_mutator *m;

/* C locals that are not roots. */
neap_object *r[REGISTER_COUNT];

neap_status answer;

/* Counts upwards, so that no two objects hold the same scalars. */
neap_word stamp;

neap_object *cursor;

neap_object *rival;

neap_word scratch[SCRATCH_WORDS];

/* Numbers that differ from run to run. */
neap_word saved[SAVED_COUNT];

const neap_layout *layouts[LAYOUT_COUNT];

/* A layout that the model has no objects of. */
const neap_layout *guest;

/* Of a struct whose tail may start at any byte. */
neap_descriptor tailed;

neap_layout_spec new_spec;

neap_repr new_reprs[FIELD_COUNT];

neap_field new_fields[FIELD_COUNT];

neap_case new_cases[3];

neap_descriptor descriptors[2 * NEAP_DESCRIPTOR_CACHE_SIZE];

neap_field described_fields[LAYOUT_COUNT][2 * ROW_WORDS];

neap_function_spec new_function;

neap_call_frame inspected;

neap_inlined_frame inlined;

neap_function *functions[FUNCTION_COUNT];

neap_checkpoint checkpoints[CHECKPOINT_COUNT];

neap_word globals[GLOBAL_COUNT][ROW_WORDS];

neap_handle *handles[HANDLE_COUNT];

struct rooted scopes[SCOPE_COUNT];

/* A stack of the client's own. */
neap_word own[ROW_WORDS];

neap_word weak_roots[ROW_WORDS];

neap_word handed[ROW_WORDS];

/* The first fiber and the running one. */
neap_object *fibers[2];

neap_object *pins[ROW_WORDS];

neap_object *statics[ROW_WORDS];

/* Where stable objects were seen. */
neap_object *landmarks[ROW_WORDS];

neap_handle *anchors[ANCHOR_COUNT];

neap_handle *resurrected;

uintptr_t finalized;

size_t tables_open;

size_t pool_used;

size_t hook_bytes;

/* While this is set, the hooks refuse memory. */
bool starved;

void expect(bool holds, const char *fault) {
    if (!holds) {
        fprintf(stderr, "%s\n", fault);
        _Exit(EXIT_FAILURE);
    }
}

neap_word *words(void *object) {
    return object;
}

struct table *table_of(neap_object *object) {
    return object;
}

void heap_start(void) {
    neap_error error;
    heap = neap_heap_create(&options, &error);
    expect(heap != NULL, error.message);
    m = neap_heap_mutator(heap);
}

void *reallocate_hook(void *context, void *block, size_t old_bytes, size_t new_bytes) {
    (void)context;
    if (starved && new_bytes > old_bytes) {
        return NULL;
    }
    __atomic_fetch_add(&hook_bytes, new_bytes - old_bytes, __ATOMIC_RELAXED);
    char *const moved = new_bytes == 0 ? NULL : malloc(new_bytes);
    if (moved != NULL) {
        memset(moved, 0xa5, new_bytes);
    }
    if (moved != NULL && block != NULL) {
        memcpy(moved, block, old_bytes < new_bytes ? old_bytes : new_bytes);
    }
    if (block != NULL) {
        explicit_bzero(block, old_bytes);
    }
    free(block);
    return moved;
}

bool may_grow_hook(void *context, size_t bytes) {
    (void)context;
    (void)bytes;
    return !starved;
}

bool out_of_memory_hook(void *context, neap_mutator *mutator, size_t bytes) {
    (void)context;
    (void)bytes;
    expect(neap_heap_verify(mutator) != NEAP_CORRUPT, neap_last_error(mutator)->message);
    const bool was_starved = starved;
    starved = false;
    return was_starved;
}

/* Zeroed memory that outlives the heap. */
neap_word *pool_take(size_t count) {
    static neap_word pool[POOL_WORDS];
    pool_used += count;
    return memset(&pool[pool_used - count], 0, 8 * count);
}

static neap_scope spill_scope;

void spill(uint32_t first, uint32_t second) {
    static void *addresses[2];
    addresses[0] = &r[first];
    addresses[1] = &r[second];
    neap_scope_open(m, &spill_scope, addresses, 2, NEAP_REPR_REF);
}

void unspill(void) {
    neap_scope_close(&spill_scope);
}

void scope_open(struct rooted *rooted, uint32_t count, neap_repr repr) {
    memset(rooted->locals, 0, sizeof rooted->locals);
    for (uint32_t i = 0; i < count; i++) {
        rooted->addresses[i] = &rooted->locals[i * neap_repr_stride(repr)];
    }
    neap_scope_open(m, &rooted->scope, rooted->addresses, count, repr);
}

void trace_own(neap_tracer *tracer, void *repr) {
    const neap_repr kind = (neap_repr)(uintptr_t)repr;
    neap_trace_slots(tracer, neap_slots_of(own, ROW_WORDS / neap_repr_stride(kind), kind));
}

static void notice(neap_object *holder, neap_word *slot) {
    expect(*slot == 0, "a notice came for a weak slot that is not clear");
    if (holder != NULL) {
        const struct table *const table = holder;
        expect((size_t)(slot - table->slots) < table->word_count, "a notice has the wrong holder");
        table->slots[table->word_count]++;
    }
}

/* By `after_finalizers`, and then by representation. */
const neap_weakness weaknesses[2][NEAP_REPR_PAIRED + 1] = {
    {[NEAP_REPR_REF] = {NEAP_REPR_REF, false, notice},
     {NEAP_REPR_FOREIGN, false, notice},
     {NEAP_REPR_TAGGED, false, notice},
     {NEAP_REPR_NANBOX, false, notice},
     {NEAP_REPR_PAIRED, false, notice}},
    {[NEAP_REPR_REF] = {NEAP_REPR_REF, true, notice},
     {NEAP_REPR_FOREIGN, true, notice},
     {NEAP_REPR_TAGGED, true, notice},
     {NEAP_REPR_NANBOX, true, notice},
     {NEAP_REPR_PAIRED, true, notice}},
};

void trace_weak_roots(neap_tracer *tracer, void *repr) {
    const neap_weakness *const weakness = &weaknesses[0][(uintptr_t)repr];
    for (size_t i = 0; i < ROW_WORDS; i += neap_repr_stride(weakness->repr)) {
        neap_trace_weak(tracer, &weak_roots[i], weakness);
    }
}

/* Reports a reference and a paired value, which the layout calls scalars. */
void trace_hidden(neap_object *object, neap_tracer *tracer) {
    const neap_mutator *const mutator = neap_tracer_mutator(tracer);
    neap_trace_ref(tracer, object);
    neap_trace_value(tracer, neap_layout_at(mutator, NEAP_BUILTIN_PAIRED), words(object) + 1);
}

void trace_table(neap_object *object, neap_tracer *tracer) {
    const struct table *const table = object;
    const size_t stride = neap_repr_stride(table->repr);
    const size_t entry_words = stride << table->holds_ephemerons;
    const neap_range range = neap_trace_range(tracer, table->word_count / entry_words);
    if (table->weakness == NULL && table->slots != NULL) {
        neap_trace_slots(tracer, neap_slots_of(&table->slots[range.first * stride],
                                               range.end - range.first, table->repr));
        return;
    }
    for (size_t i = range.first; i < range.end; i++) {
        neap_word *const slot = &table->slots[i * entry_words];
        if (table->holds_ephemerons) {
            neap_trace_ephemeron(tracer, slot, table->weakness, slot + stride, table->repr);
        } else {
            neap_trace_weak(tracer, slot, table->weakness);
        }
    }
}

static void drop_table(neap_object *object) {
    struct table *const table = object;
    expect(table->slots != NULL, "an object was dropped twice");
    free(table->slots);
    *table = (struct table){0};
    tables_open--;
}

static void drop_table_with(neap_object *object, void *context) {
    expect(context == options.hooks.context, "a drop was given the wrong context");
    drop_table(object);
}

static size_t table_bytes(const neap_object *object) {
    return 8 * (size_t)((const struct table *)object)->word_count;
}

const neap_descriptor table_descriptor = {
    .name = "stress.Table",
    .size = sizeof(struct table),
    .align = _Alignof(struct table),
    .operations = {.trace = trace_table, .drop_with = drop_table_with, .owned_bytes = table_bytes},
};

void table_open(neap_object *object, uint32_t word_count, neap_repr repr, bool pooled) {
    struct table *const table = object;
    table->slots = pooled ? pool_take(word_count + 1) : calloc(word_count + 1, 8);
    table->word_count = word_count;
    table->repr = repr;
    tables_open += !pooled;
}

void table_grow(neap_object *object, uint32_t word_count) {
    struct table *const table = object;
    neap_word *const slots = calloc(word_count + 1, 8);
    neap_store_whole(m, table);
    memcpy(slots, table->slots, table_bytes(table));
    slots[word_count] = table->slots[table->word_count];
    neap_store_forget(m, table->slots, table_bytes(table));
    free(table->slots);
    neap_external_owned(m, 8 * (size_t)word_count - table_bytes(table));
    table->slots = slots;
    table->word_count = word_count;
}

/* A frame's `ip` has a bit set for each of its words that is dead. */
void live_by_ip(const neap_frame *frame, uint64_t *live) {
    if (frame->local_count > 0) {
        *live = ~frame->ip & (((uint64_t)1 << frame->local_count) - 1);
    }
}

/* The same, for locals whose representation is the function's context. */
void trace_by_ip(const neap_frame *frame, neap_word *locals, uint32_t count, neap_tracer *tracer) {
    const neap_repr repr = (neap_repr)(uintptr_t)frame->function->context;
    for (uint32_t i = 0; i < count && i < frame->local_count; i += neap_repr_stride(repr)) {
        if ((frame->ip >> i & 1) == 0) {
            neap_trace_slots(tracer, neap_slots_of(&locals[i], 1, repr));
        }
    }
}

struct pair {
    struct pair *left;
    int64_t key;
    struct pair *right;
};

NEAP_TYPE(pair_type, struct pair, left, right);

const neap_descriptor *pair_descriptor(void) {
    return pair_type.descriptor;
}

neap_object *pair_new(const neap_word *from) {
    const struct pair value = {(struct pair *)from[0], (int64_t)from[1], (struct pair *)from[2]};
    return NEAP_NEW(m, pair_type, value);
}

/* Garbage, which makes a boundary worth its while and overwrites what was freed. */
void litter(uint32_t count, uint32_t bytes) {
    const neap_layout *const layout = neap_layout_at(m, NEAP_BUILTIN_BYTES);
    while (count > 0 && neap_alloc(m, layout, bytes) != NULL) {
        count--;
    }
}

/* Points each of an object's first words at a new pair. Returns how many it had room for. */
uint32_t populate(neap_object *holder, uint32_t count, neap_word tag, neap_repr repr) {
    NEAP_ROOTS(m, &holder);
    for (uint32_t i = 0; i < count; i++) {
        neap_word value[3] = {0, ++stamp, 0};
        value[2] = (neap_word)NEAP_NEW(m, neap_int, (int64_t)stamp);
        const neap_object *const pair = value[2] == 0 ? NULL : pair_new(value);
        if (pair == NULL) {
            return i;
        }
        neap_store_word(m, words(holder) + i, (neap_word)pair | tag, repr);
    }
    return count;
}

neap_word ballast[BALLAST_WORDS];

/* Fills the log with stores that repeat, and then takes the slots back for use as scalars. */
void flood(neap_object *object, uint32_t count, uint32_t stride) {
    for (uint32_t i = 0; i < count; i++) {
        neap_store(m, &ballast[i * stride % BALLAST_WORDS], object);
    }
    neap_store_forget(m, ballast, sizeof ballast);
}

/* Keeps the object, and for one attachment in eight also collects. */
void finalize(neap_mutator *mutator, neap_object *object, void *number) {
    finalized = (uintptr_t)number;
    neap_handle_set(mutator, resurrected, object);
    expect(neap_finalizers_run(mutator, 1) == 0, "a finalizer ran inside another");
    if (finalized % 8 == 7) {
        neap_collect(mutator, NEAP_COLLECT_FULL);
    }
}

static bool count_object(neap_object *object, void *counts) {
    const bool is_young = neap_object_is_young(m, object);
    ((size_t *)counts)[is_young] += neap_object_layout_id(object) != NEAP_BUILTIN_FREE;
    return true;
}

/* How many objects the heap holds. */
size_t census(bool young_too) {
    size_t counts[2] = {0, 0};
    neap_heap_walk(m, count_object, counts);
    return counts[0] + (young_too ? counts[1] : 0);
}

/* Checks that equality, order, hashes and text agree. Returns whether the objects are equal, or -1
 * if a walk had no room. */
int walks_agree(neap_object *left, neap_object *right) {
    const neap_layout *const layout = neap_layout_at(m, NEAP_BUILTIN_REF);
    bool equal = false;
    int orders[2] = {0, 0};
    uint64_t hashes[2] = {0, 0};
    char text[64];
    size_t length = 0;
    if (neap_value_equals(m, layout, &left, &right, &equal) != NEAP_OK ||
        neap_value_compare(m, layout, &left, &right, &orders[0]) != NEAP_OK ||
        neap_value_compare(m, layout, &right, &left, &orders[1]) != NEAP_OK ||
        neap_value_hash(m, layout, &left, &hashes[0]) != NEAP_OK ||
        neap_value_hash(m, layout, &right, &hashes[1]) != NEAP_OK ||
        neap_value_render(m, layout, &left, text, sizeof text, &length) != NEAP_OK) {
        expect(neap_last_error(m)->status == NEAP_RETRY ||
                   neap_last_error(m)->status == NEAP_OUT_OF_MEMORY,
               neap_last_error(m)->message);
        return -1;
    }
    expect(orders[0] == -orders[1], "the order of two values depends on which comes first");
    expect(equal == (orders[0] == 0), "equality and order disagree");
    expect(!equal || hashes[0] == hashes[1], "equal values hash differently");
    expect(strlen(text) == (length < sizeof text ? length : sizeof text - 1),
           "a rendered value has the wrong length");
    return equal;
}

void hash_survives_collection(neap_object **root) {
    const neap_layout *const layout = neap_layout_at(m, NEAP_BUILTIN_REF);
    uint64_t hashes[2] = {0, 0};
    const neap_status first = neap_value_hash(m, layout, root, &hashes[0]);
    neap_collect(m, NEAP_COLLECT_MINOR);
    if (first == NEAP_OK && neap_value_hash(m, layout, root, &hashes[1]) == NEAP_OK) {
        expect(hashes[0] == hashes[1], "a collection changed the hash of a value");
    }
}

static size_t format_anything(const neap_object *object, char *text, size_t capacity) {
    (void)object;
    return (size_t)snprintf(text, capacity, "anything");
}

static bool equals_anything(const neap_object *left, const neap_object *right) {
    return left != NULL && right != NULL;
}

static uint64_t hash_anything(const neap_object *object) {
    return object != NULL;
}

static int compare_anything(const neap_object *left, const neap_object *right) {
    return !equals_anything(left, right);
}

/* The collector's operations, and then the walks', to which all values are alike. */
const neap_operations lone_operations[OPERATION_COUNT] = {
    {.trace = trace_hidden},       {.drop = drop_table},        {.owned_bytes = table_bytes},
    {.format = format_anything},   {.equals = equals_anything}, {.hash = hash_anything},
    {.compare = compare_anything},
};

/* Whether a word is as good as zero to the walk that its layout has an operation for. */
bool walk_obeys(const neap_layout *layout, neap_word word) {
    const neap_operations *const operations = &layout->spec.operations;
    const neap_word zero = 0;
    uint64_t hashes[2] = {0, 1};
    char text[16] = "";
    bool equal = false;
    int order = 1;
    if (operations->format != NULL) {
        neap_value_render(m, layout, &word, text, sizeof text, NULL);
    } else if (operations->equals != NULL) {
        neap_value_equals(m, layout, &word, &zero, &equal);
    } else if (operations->compare != NULL) {
        neap_value_compare(m, layout, &word, &zero, &order);
    } else {
        neap_value_hash(m, layout, &word, &hashes[0]);
        neap_value_hash(m, layout, &zero, &hashes[1]);
    }
    return strcmp(text, "anything") == 0 || equal || order == 0 || hashes[0] == hashes[1];
}

/* Each element repeats one character in all of its bytes. */
static char *tail_new(const char *text) {
    char *const object = neap_payload_alloc(m, &tailed, strlen(text));
    for (size_t i = 0; object != NULL && text[i] != '\0'; i++) {
        memset(object + tailed.tail_offset + i * tailed.tail_stride, text[i], tailed.tail_stride);
    }
    return object;
}

/* Checks the order of two tails against the C library's. Returns false if there was no room. */
bool tails_sort_as_texts(const char *left, const char *right) {
    char *first = tail_new(left);
    NEAP_ROOTS(m, &first);
    const char *const second = first != NULL ? tail_new(right) : NULL;
    int order = 0;
    if (second == NULL || neap_value_compare(m, neap_layout_at(m, NEAP_BUILTIN_REF), &first,
                                             &second, &order) != NEAP_OK) {
        return false;
    }
    expect(order == (strcmp(left, right) > 0) - (strcmp(left, right) < 0),
           "two tails are in the wrong order");
    return true;
}

uint32_t sorted_from[MAX_SORTED];

/* Sorts, and finds where each element came from. */
void sort_elements(neap_object *object) {
    const size_t stride = neap_object_layout(m, object)->stride_bytes;
    const uint32_t count = neap_object_len(object);
    const char *const before = memcpy(scratch, object, count * stride);
    bool is_taken[MAX_SORTED] = {false};
    neap_value_sort(m, object);
    for (uint32_t i = 0; i < count; i++) {
        const char *const element = (const char *)object + i * stride;
        uint32_t from = 0;
        while (from < count &&
               (is_taken[from] || memcmp(before + from * stride, element, stride) != 0)) {
            from++;
        }
        expect(from < count, "a sort lost an element");
        is_taken[from] = true;
        sorted_from[i] = from;
    }
}

void collect_while_pinned(neap_object **root, neap_pin_elem elem) {
    const neap_array_pin names[] = {{elem, 0, 0, 0, 1}, {elem, 0, 2, 2, 3}};
    const neap_pin_plan plan = {.pins = names, .count = 2, .repr = NEAP_REPR_REF, .any_text = true};
    neap_word slots[4] = {0};
    neap_pins run;
    expect(neap_pins_open(m, &run, &plan, words(root), slots), "an array's own kind was declined");
    neap_collect(m, NEAP_COLLECT_MINOR);
    expect(neap_pins_refresh(&run) && run.distinct == 1 && slots[0] == (neap_word)*root &&
               slots[2] == slots[0] && (elem == NEAP_PIN_MAP || slots[1] == neap_object_len(*root)),
           "a pin lost its array in a collection");
    neap_pins_close(&run);
}

/* Replaces a text by one that has `count` plus signs after it. */
neap_status accumulate(neap_object **root, uint32_t count) {
    const neap_array_pin name = {.elem = NEAP_PIN_TEXT_MUT};
    const neap_pin_plan plan = {.pins = &name, .count = 1, .repr = NEAP_REPR_REF};
    neap_word slot = 0;
    neap_pins run;
    expect(neap_pins_open(m, &run, &plan, words(root), &slot), "a text was declined");
    neap_status status = NEAP_OK;
    for (uint32_t i = 0; i < count && status == NEAP_OK; i++) {
        status = neap_pins_append(&run, 0, "+", 1);
        neap_poll(m);
    }
    status = status == NEAP_OK ? neap_pins_publish(&run) : status;
    neap_pins_close(&run);
    return status;
}

/* Stands in for compiled code: a frame record, with a reference in the word below it. */
__attribute__((noinline)) static neap_object *native_code(neap_activation *activation,
                                                          neap_object *object, bool is_full) {
    neap_word frame[3] = {(neap_word)object, 0, 0};
    activation->exit_frame = (char *)&frame[1];
    activation->exit_address = &stamp;
    neap_collect(m, is_full ? NEAP_COLLECT_FULL : NEAP_COLLECT_MINOR);
    neap_native_resume(activation);
    activation->exit_frame = NULL;
    return (neap_object *)frame[0];
}

neap_object *call_native(neap_object *object, bool is_full) {
    const neap_native_slots slots = {NEAP_PLACE_FRAME, -8, 1, NEAP_REPR_REF};
    const neap_stack_map map = {.return_address = &stamp, .slots = &slots, .count = 1};
    neap_stack_maps *const maps = neap_stack_maps_new(m, NEAP_WALK_FRAME_POINTER);
    if (maps != NULL && neap_stack_maps_add(maps, &map) == NEAP_OK) {
        neap_activation activation;
        neap_activation_open(m, &activation, maps);
        object = native_code(&activation, object, is_full);
        neap_activation_close(&activation);
    }
    neap_stack_maps_free(maps);
    return object;
}
