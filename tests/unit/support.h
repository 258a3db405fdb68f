/* What the unit tests share: a heap for each test, a list cell, and the usual expectations.
 * A helper fails the test if the library does, and none polls unless it says so. */
#ifndef NEAP_TESTS_SUPPORT_H
#define NEAP_TESTS_SUPPORT_H

#include <criterion/criterion.h>
#include <neap/neap.h>
#include <string.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])
#define NANBOX_TAG ((neap_word)0xfffc << 48) /* of a reference, by default */

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED 0
#endif

typedef void test_body(neap_mutator *mutator);

/* Runs `body` on a new heap, which must verify afterwards. */
void run_on_heap(neap_options options, test_body *body);

/* Each of these heads a test's body, which is given `mutator`. Any further arguments are
 * initialisers of the heap's neap_options. */
#define TestAtStep(suite, name, number, ...)                                                       \
    static test_body suite##_##name;                                                               \
    RUN_AT_STEP(suite, name, number, __VA_ARGS__)                                                  \
    static void suite##_##name(neap_mutator *mutator)
#define TestFrames(suite, name, ...) TestAtStep(suite, name, 3, __VA_ARGS__)
#define TestMoving(suite, name, ...)                                                               \
    static test_body suite##_##name;                                                               \
    RUN_AT_STEP(suite, name, 2, __VA_ARGS__)                                                       \
    RUN_AT_STEP(suite, name, 3, __VA_ARGS__)                                                       \
    static void suite##_##name(neap_mutator *mutator)
#define TestEachStep(suite, name, ...)                                                             \
    static test_body suite##_##name;                                                               \
    RUN_AT_STEP(suite, name, 1, __VA_ARGS__)                                                       \
    RUN_AT_STEP(suite, name, 2, __VA_ARGS__)                                                       \
    RUN_AT_STEP(suite, name, 3, __VA_ARGS__)                                                       \
    static void suite##_##name(neap_mutator *mutator)
#define RUN_AT_STEP(suite, name, number, ...)                                                      \
    Test(suite, name##_at_step_##number, .timeout = TEST_SECONDS) {                                \
        run_on_heap((neap_options){.step = (neap_step)(number), __VA_ARGS__}, suite##_##name);     \
    }

enum {
    TEST_SECONDS = 120,
    CELL_BYTES = 32,         /* header included */
    EVACUATION_BAIT = 65536, /* enough garbage to make an evacuation pay */
};

/* Criterion's own assertions expand to much code at each use, so these call one copy of them. */
#define expect(condition) expect_at(__FILE__, __LINE__, #condition, condition)
#define expect_eq(left, right) EXPECT_ORDER(left, right, false, #left " == " #right)
#define expect_le(left, right) EXPECT_ORDER(left, right, true, #left " <= " #right)
#define EXPECT_ORDER(left, right, or_less, text)                                                   \
    expect_order_at(__FILE__, __LINE__, text, (uint64_t)(left), (uint64_t)(right), or_less)
#define expect_ok(call) expect_eq(call, NEAP_OK)
/* The latest failure has this status, and a message that holds `text`. */
#define expect_error(mutator, status, text)                                                        \
    expect_error_at(__FILE__, __LINE__, neap_last_error(mutator), status, text)
#define expect_sound(mutator) expect_sound_at(__FILE__, __LINE__, mutator)
/* The list counts down from `length` to 1, as new_list makes it. */
#define expect_list(list, length) expect_eq(countdown_length(list), length)

void expect_at(const char *file, int line, const char *text, bool holds);
void expect_order_at(const char *file, int line, const char *text, uint64_t left, uint64_t right,
                     bool or_less);
void expect_error_at(const char *file, int line, const neap_error *error, neap_status status,
                     const char *text);
void expect_sound_at(const char *file, int line, neap_mutator *mutator);

struct cell {
    struct cell *next;
    struct cell *other;
    int64_t value;
};
NEAP_DESCRIPTOR_DECLARE(cell_descriptor, struct cell);
NEAP_PAYLOAD(cell_type, struct cell, cell_descriptor);

#define ONE_REF(variable) neap_slots_of(&(variable), 1, NEAP_REPR_REF)

neap_mutator *open_heap(neap_options options);
void close_heap(neap_mutator *mutator);
neap_step step_of(const neap_mutator *mutator);

const neap_layout *builtin(const neap_mutator *mutator, neap_builtin id);
const neap_layout *cell_layout(neap_mutator *mutator);
const neap_layout *registered(neap_mutator *mutator, neap_layout_spec spec);
/* A Record of `words` scalars that has these operations. */
const neap_layout *layout_with(neap_mutator *mutator, uint32_t words, neap_operations operations);

neap_object *new_object(neap_mutator *mutator, const neap_layout *layout, size_t len);
struct cell *new_cell(neap_mutator *mutator, struct cell *next, int64_t value);
struct cell *new_stable_cell(neap_mutator *mutator, int64_t value);
struct cell *new_list(neap_mutator *mutator, int64_t length);
struct cell **new_array(neap_mutator *mutator, size_t length);
/* The length of a list that counts down to 1, or -1 for any other. */
int64_t countdown_length(const struct cell *list);

/* Allocates garbage, which overwrites whatever was last freed. */
void litter(neap_mutator *mutator, size_t bytes);
/* The same, with polls. */
void churn(neap_mutator *mutator, size_t bytes);
/* Collects in every way, reusing the memory and verifying as it goes. */
void shake(neap_mutator *mutator);
/* Collects in full, and counts the objects that are left with this layout. */
size_t survivors(neap_mutator *mutator, const neap_layout *layout);

/* Functions that feedback knows nothing of: with marks only, or with locals that are references. */
neap_function *new_function(neap_mutator *mutator, neap_frame_hint hint);
neap_function *new_function_with_locals(neap_mutator *mutator, neap_frame_hint hint);
/* Enters a frame of a new function. */
void enter(neap_mutator *mutator);
void enter_with_locals(neap_mutator *mutator, uint32_t count);
struct cell *local(const neap_mutator *mutator, uint32_t index);
void set_local(neap_mutator *mutator, uint32_t index, const struct cell *cell);
neap_call_frame innermost(neap_mutator *mutator);

/* Boundaries with enough garbage behind them to have work to do. Both verify the heap, and then
 * overwrite what they freed. */
struct cell *return_littered(neap_mutator *mutator, struct cell *result);
struct cell *loop_littered(neap_mutator *mutator, struct cell *carried);

/* Words copied, and slots, frames and log entries read, by boundaries and minor collections. */
uint64_t young_work(neap_mutator *mutator);

/* Runs `pattern` on new heaps at n, 2n and 4n. The work that it returns must be at most `per_unit`
 * for each unit of n, and so may not grow faster than n does. */
typedef uint64_t work_pattern(neap_mutator *mutator, size_t n);
void expect_linear(neap_options options, work_pattern *pattern, size_t n, uint64_t per_unit);

/* An allocator for neap_hooks, which counts and can refuse. */
struct meter {
    size_t bytes;
    size_t requests;
    size_t refusals;
    bool rationed; /* then only `ration` more requests for growth succeed */
    size_t ration;
};
void *metered_reallocate(void *context, void *block, size_t old_bytes, size_t new_bytes);
#define METERED(meter) .hooks = {.context = &(meter), .reallocate = metered_reallocate}

/* A seeded sequence, the same in every run. */
uint32_t next_random(void);

#endif
