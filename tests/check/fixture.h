/* One heap for each test, and a list to fill it with. */
#ifndef TESTS_CHECK_FIXTURE_H
#define TESTS_CHECK_FIXTURE_H

#include <criterion/criterion.h>
#include <neap/neap.h>

struct link {
    struct link *next;
    int64_t number;
};

NEAP_TYPE(link_type, struct link, next);

extern neap_mutator *client;

void fixture_start(neap_options options);
void fixture_stop(void);

/* A fault ends the process, so the hook gives the verdict as its status. */
enum {
    EXIT_REPORTED = 42
};

/* Starts a heap whose first fault must have `expected` in its report. */
void start_expecting(neap_step step, const char *text, const char *expected);

/* Adds `count` links to the front of `list`. */
struct link *prepend(struct link *list, int count);
void enter_frame(void);

#endif
