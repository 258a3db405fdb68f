#include "fixture.h"

#include <criterion/redirect.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

neap_mutator *client;

void fixture_start(neap_options options) {
    neap_error error;
    fixture_stop();
    unsetenv("NEAP_OPTIONS");
    neap_heap *const heap = neap_heap_create(&options, &error);
    cr_assert_not_null(heap, "%s", error.message);
    client = neap_heap_mutator(heap);
}

void fixture_stop(void) {
    neap_heap_destroy(client != NULL ? neap_mutator_heap(client) : NULL);
    client = NULL;
}

static void exit_on_fault(void *expected, neap_log_level level, const char *message) {
    if (level == NEAP_LOG_FAULT) {
        _exit(strstr(message, expected) != NULL ? EXIT_REPORTED : EXIT_FAILURE);
    }
}

void start_expecting(neap_step step, const char *text, const char *expected) {
    cr_redirect_stderr();
    fixture_start((neap_options){
        .step = step, .text = text, .hooks = {.context = (void *)expected, .log = exit_on_fault}});
}

struct link *prepend(struct link *list, int count) {
    for (int i = 0; i < count; i++) {
        list = NEAP_NEW(client, link_type, (struct link){list, i});
        if (list == NULL) {
            cr_assert_fail("%s", neap_last_error(client)->message);
        }
    }
    return list;
}

void enter_frame(void) {
    if (neap_frame_enter(client, neap_function_named(client, "callee", NEAP_HINT_NONE)) !=
        NEAP_OK) {
        cr_assert_fail("%s", neap_last_error(client)->message);
    }
}

/* Criterion's runner leaks, so only the processes that run the tests are checked for leaks. */
int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void) {
    return criterion_current_test == NULL;
}
