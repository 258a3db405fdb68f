/* The live bytes and the paths are those of the roots, and of nothing weaker. */
#include "tests/profile/reading.h"

static struct cell *root;

static void keep_list(neap_mutator *mutator, int64_t length) {
    root = new_list(mutator, length);
    expect_ok(neap_global_add(mutator, ONE_REF(root)));
}

TestEachStep(live, bytes_leave_garbage_out) {
    keep_list(mutator, 1000);
    litter(mutator, 64 * KIB);
    const char *const text = report_text(mutator, NEAP_REPORT_LIVE);
    expect_holds(text, "reach 32000 bytes in 1000 objects");
    expect_holds(text, " 32000  100%         1000  test.Cell\n");
    expect_holds(text, "... 477 more steps ...");
}

TestEachStep(live, a_path_is_a_shortest_one) {
    keep_list(mutator, 50);
    struct cell *last = root;
    while (last->next != NULL) {
        last = last->next;
    }
    NEAP_STORE(mutator, root->next->other, last);
    char wanted[512];
    snprintf(wanted, sizeof wanted,
             "  word 0 of the global at %p holds 'test.Cell' at %p\n"
             "  field 'next' of 'test.Cell' at %p holds 'test.Cell' at %p\n"
             "  field 'other' of 'test.Cell' at %p holds 'test.Cell' at %p\n",
             (void *)&root, (void *)root, (void *)root, (void *)root->next, (void *)root->next,
             (void *)last);
    cr_assert_str_eq(path_text(mutator, last), wanted);
    expect(path_text(mutator, new_cell(mutator, NULL, 0)) == NULL);
    expect_error(mutator, NEAP_BAD_ARGUMENT, "no root reaches");
}

TestFrames(live, a_path_names_a_local) {
    enter_with_locals(mutator, 3);
    set_local(mutator, 2, new_cell(mutator, NULL, 0));
    expect_holds(path_text(mutator, local(mutator, 2)), "  local 2 of '");
}

static void describe(const neap_frame *frame, const neap_word *locals, neap_frame_place *place) {
    (void)frame;
    place->line = (uint32_t)((const struct cell *)locals[0])->value;
}

TestFrames(live, a_path_says_where_a_frame_stands) {
    const neap_function_spec spec = {
        .name = "f", .locals = builtin(mutator, NEAP_BUILTIN_REFS), .describe = describe};
    const neap_word cell = (neap_word)new_cell(mutator, NULL, 42);
    expect_ok(neap_frame_call(mutator, neap_function_register(mutator, &spec), 1, &cell, 1));
    expect_holds(path_text(mutator, local(mutator, 0)),
                 "  local 0 of 'f (line 42)' (frame 1) holds");
}

static neap_object *weak_slot;
static neap_object *entries[2][2];

static void trace_weakly(neap_tracer *tracer, void *context) {
    static const neap_weakness weakness = {.repr = NEAP_REPR_REF};
    (void)context;
    neap_trace_weak(tracer, (neap_word *)&weak_slot, &weakness);
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        neap_trace_ephemeron(tracer, (neap_word *)&entries[i][0], &weakness,
                             (neap_word *)&entries[i][1], NEAP_REPR_REF);
    }
}

TestAtStep(live, only_an_ephemeron_whose_key_is_reached_keeps_its_value, 1) {
    keep_list(mutator, 3);
    expect_ok(neap_roots_add(mutator, trace_weakly, NULL));
    weak_slot = new_list(mutator, 100);
    entries[0][0] = root->next->next;
    entries[0][1] = new_list(mutator, 10);
    entries[1][0] = weak_slot;
    entries[1][1] = new_list(mutator, 1000);
    expect_holds(report_text(mutator, NEAP_REPORT_LIVE), " in 13 objects");
    expect_holds(path_text(mutator, entries[0][1]), "of a root callback");
    expect(path_text(mutator, entries[1][1]) == NULL);
}

TestMoving(live, reports_leave_a_sliced_cycle_as_it_was, .text = "pause=1000,slice=100") {
    keep_list(mutator, 5000);
    neap_collect(mutator, NEAP_COLLECT_MINOR);
    size_t slices = 0;
    for (; !neap_collect_step(mutator, 0); slices++) {
        expect_holds(report_text(mutator, NEAP_REPORT_LIVE), " in 5000 objects");
    }
    expect(slices > 3);
    expect_holds(report_text(mutator, NEAP_REPORT_SNAPSHOT), "\"node_count\":5002,");
    expect_list(root, 5000);
}
