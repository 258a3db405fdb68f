/* Reports as text. Each lasts until the next is made. */
#ifndef TESTS_PROFILE_READING_H
#define TESTS_PROFILE_READING_H

#include "tests/unit/support.h"

const char *report_text(neap_mutator *mutator, neap_report report);
/* Null if the call failed. */
const char *path_text(neap_mutator *mutator, const neap_object *object);

/* The sum of the counts of the folded stacks that hold `part`. */
uint64_t folded_bytes(const char *text, const char *part);

#define expect_holds(text, part) expect_holds_at(__LINE__, text, part, true)
#define expect_lacks(text, part) expect_holds_at(__LINE__, text, part, false)
void expect_holds_at(int line, const char *text, const char *part, bool holds);

#endif
