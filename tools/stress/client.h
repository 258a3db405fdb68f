/* The state and the callbacks of a generated program.
 *
 * This file and client.c are both compiled into the tool and quoted by it: a reproducer holds each
 * paragraph that defines a name which it uses. So a paragraph defines one thing, after all that it
 * needs, and calls nothing but libc and libneap. */
#ifndef STRESS_CLIENT_H
#define STRESS_CLIENT_H

#include <neap/neap.h>

enum {
    REGISTER_COUNT = 8,
    LAYOUT_COUNT = 64,
    FUNCTION_COUNT = 8,
    GLOBAL_COUNT = 4,
    ANCHOR_COUNT = 2,
    HANDLE_COUNT = 4,
    SCOPE_COUNT = 16,
    CHECKPOINT_COUNT = 4,
    ROW_WORDS = 8,
    FIELD_COUNT = 160,
    BALLAST_WORDS = 1024,
    MAX_SORTED = 64,
    OPERATION_COUNT = 7,
    SAVED_COUNT = 4096,
    SCRATCH_WORDS = 8192,
    POOL_WORDS = 1 << 18,
};

/* An object whose references lie outside the heap. A count of notices follows its slots. */
struct table {
    neap_word *slots;
    uint32_t word_count;
    neap_repr repr;
    const neap_weakness *weakness;
    uint64_t holds_ephemerons;
};

/* C locals under one root scope. */
struct rooted {
    neap_scope scope;
    void *addresses[ROW_WORDS];
    neap_word locals[ROW_WORDS];
};

extern neap_options options;
extern neap_heap *heap;
extern neap_mutator *m;
extern neap_object *r[REGISTER_COUNT];
extern neap_status answer;
extern neap_word stamp;
extern neap_object *cursor;
extern neap_object *rival;
extern neap_word scratch[SCRATCH_WORDS];
extern neap_word saved[SAVED_COUNT];
extern const neap_layout *layouts[LAYOUT_COUNT];
extern const neap_layout *guest;
extern neap_descriptor tailed;
extern neap_layout_spec new_spec;
extern neap_repr new_reprs[FIELD_COUNT];
extern neap_field new_fields[FIELD_COUNT];
extern neap_case new_cases[3];
extern neap_descriptor descriptors[2 * NEAP_DESCRIPTOR_CACHE_SIZE];
extern neap_field described_fields[LAYOUT_COUNT][2 * ROW_WORDS];
extern neap_function_spec new_function;
extern neap_call_frame inspected;
extern neap_function *functions[FUNCTION_COUNT];
extern neap_checkpoint checkpoints[CHECKPOINT_COUNT];
extern neap_word globals[GLOBAL_COUNT][ROW_WORDS];
extern neap_handle *handles[HANDLE_COUNT];
extern struct rooted scopes[SCOPE_COUNT];
extern neap_word own[ROW_WORDS];
extern neap_word weak_roots[ROW_WORDS];
extern neap_word handed[ROW_WORDS];
extern neap_word ballast[BALLAST_WORDS];
extern neap_object *fibers[2];
extern neap_object *pins[ROW_WORDS];
extern neap_object *statics[ROW_WORDS];
extern neap_object *landmarks[ROW_WORDS];
extern neap_handle *anchors[ANCHOR_COUNT];
extern neap_handle *resurrected;
extern uintptr_t finalized;
extern size_t tables_open;
extern size_t pool_used;
extern size_t hook_bytes;
extern bool starved;
extern uint32_t sorted_from[MAX_SORTED];
extern neap_inlined_frame inlined;
extern const neap_weakness weaknesses[2][NEAP_REPR_PAIRED + 1];
extern const neap_descriptor table_descriptor;
extern const neap_operations lone_operations[OPERATION_COUNT];

void expect(bool holds, const char *fault);
neap_word *words(void *object);
struct table *table_of(neap_object *object);
void heap_start(void);
void *reallocate_hook(void *context, void *block, size_t old_bytes, size_t new_bytes);
bool may_grow_hook(void *context, size_t bytes);
bool out_of_memory_hook(void *context, neap_mutator *mutator, size_t bytes);
neap_word *pool_take(size_t count);
void spill(uint32_t first, uint32_t second);
void unspill(void);
void scope_open(struct rooted *rooted, uint32_t count, neap_repr repr);
void trace_own(neap_tracer *tracer, void *repr);
void trace_weak_roots(neap_tracer *tracer, void *repr);
void trace_hidden(neap_object *object, neap_tracer *tracer);
void trace_table(neap_object *object, neap_tracer *tracer);
void table_open(neap_object *object, uint32_t word_count, neap_repr repr, bool pooled);
void table_grow(neap_object *object, uint32_t word_count);
void live_by_ip(const neap_frame *frame, uint64_t *live);
void trace_by_ip(const neap_frame *frame, neap_word *locals, uint32_t count, neap_tracer *tracer);
const neap_descriptor *pair_descriptor(void);
neap_object *pair_new(const neap_word *from);
void litter(uint32_t count, uint32_t bytes);
uint32_t populate(neap_object *holder, uint32_t count, neap_word tag, neap_repr repr);
void flood(neap_object *object, uint32_t count, uint32_t stride);
void finalize(neap_mutator *mutator, neap_object *object, void *number);
size_t census(bool young_too);
int walks_agree(neap_object *left, neap_object *right);
void hash_survives_collection(neap_object **root);
void sort_elements(neap_object *object);
bool walk_obeys(const neap_layout *layout, neap_word word);
bool tails_sort_as_texts(const char *left, const char *right);
void collect_while_pinned(neap_object **root, neap_pin_elem elem);
neap_status accumulate(neap_object **root, uint32_t count);
neap_object *call_native(neap_object *object, bool is_full);

#endif
