/* What reports call roots, and the words that the audit passes over. */
#include "fixture.h"

#include <string.h>

TestSuite(names, .fini = fixture_stop, .timeout = 60);

static struct link *root;

/* An interior pointer, which the verifier reports wherever it is. */
static struct link *bad_reference(void) {
    return (struct link *)&prepend(NULL, 1)->number;
}

static void expect_blamed(const char *words) {
    cr_assert_eq(neap_heap_verify(client), NEAP_CORRUPT);
    const char *const message = neap_last_error(client)->message;
    cr_expect_not_null(strstr(message, words), "%s", message);
}

Test(names, a_variable_has_its_name_and_place) {
    fixture_start((neap_options){0});
    struct link *links[2] = {NULL, NULL};
    struct link *culprit = NULL;
    NEAP_ROOTS(client, &links[neap_run_words(0, 0)], &culprit, &links[1]);
    char line[40];
    snprintf(line, sizeof line, "names.c:%d holds", __LINE__ - 2);
    culprit = bad_reference();
    expect_blamed("variable 'culprit' of the root scope at ");
    expect_blamed(line);
}

Test(names, a_global_keeps_a_copy_of_its_name_until_it_is_removed) {
    fixture_start((neap_options){0});
    char name[] = "symbols";
    const neap_slots slots = neap_slots_of(&root, 1, NEAP_REPR_REF);
    cr_expect_eq(neap_global_set_name(client, &root, name), NEAP_BAD_ARGUMENT);
    cr_assert_eq(neap_global_add(client, slots), NEAP_OK);
    cr_expect_eq(neap_global_set_name(client, &root, NULL), NEAP_BAD_ARGUMENT);
    cr_assert_eq(neap_global_set_name(client, &root, name), NEAP_OK);
    name[0] = '?';
    root = bad_reference();
    expect_blamed("word 0 of the global 'symbols'");
    cr_assert_eq(neap_global_remove(client, &root), NEAP_OK);
    cr_assert_eq(neap_global_add(client, slots), NEAP_OK);
    expect_blamed("word 0 of the global at 0x");
}

Test(names, a_handle_does_not_pass_its_name_on) {
    fixture_start((neap_options){0});
    neap_handle *const handle = neap_handle_new(client, bad_reference());
    cr_assert_eq(neap_handle_set_name(client, handle, "window"), NEAP_OK);
    expect_blamed("the handle 'window'");
    neap_handle_free(client, handle);
    cr_assert_eq(neap_handle_new(client, bad_reference()), handle);
    expect_blamed("the handle at 0x");
}

static void trace_root(neap_tracer *tracer, void *context) {
    neap_trace_ref(tracer, context);
}

Test(names, the_callback_that_reported_a_slot_is_named) {
    static struct link *innocent;
    fixture_start((neap_options){0});
    cr_expect_eq(neap_roots_set_name(client, trace_root, &root, "stack"), NEAP_BAD_ARGUMENT);
    cr_assert_eq(neap_roots_add(client, trace_root, &root), NEAP_OK);
    cr_assert_eq(neap_roots_add(client, trace_root, &innocent), NEAP_OK);
    cr_assert_eq(neap_roots_set_name(client, trace_root, &root, "stack"), NEAP_OK);
    cr_assert_eq(neap_roots_set_name(client, trace_root, &innocent, "other"), NEAP_OK);
    root = bad_reference();
    expect_blamed("of the callback 'stack'");
}

struct cache {
    const void *last;
    const void *other;
    const void *entries[];
};

NEAP_TYPE_WITH_TAIL(cache_type, struct cache, entries, NEAP_REPR_BITS);

static neap_status exempt(size_t offset) {
    return neap_audit_exempt(client, neap_descriptor_layout(client, cache_type.descriptor), offset);
}

Test(names, an_exempt_field_leaves_the_others_audited, .exit_code = EXIT_REPORTED) {
    start_expecting(NEAP_STEP_YOUNG, "audit", "undeclared-reference: word 1 (byte offset 8)");
    cr_assert_eq(exempt(offsetof(struct cache, last)), NEAP_OK);
    cr_assert_eq(exempt(offsetof(struct cache, entries)), NEAP_OK);
    struct cache *cache = NEAP_ALLOC(client, cache_type, 3);
    struct link *link = prepend(NULL, 1);
    NEAP_ROOTS(client, &cache, &link);
    cache->last = cache->entries[2] = link;
    neap_poll(client);
    cache->other = link;
    neap_poll(client);
}

Test(names, only_a_word_of_the_layout_can_be_exempt) {
    fixture_start((neap_options){0});
    cr_expect_eq(exempt(16), NEAP_OK);
    cr_expect_eq(exempt(4), NEAP_BAD_ARGUMENT);
    cr_expect_eq(exempt(24), NEAP_BAD_ARGUMENT);
    cr_expect_eq(neap_audit_exempt(client, NULL, 0), NEAP_BAD_ARGUMENT);
}
