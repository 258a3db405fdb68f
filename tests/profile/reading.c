#include "tests/profile/reading.h"

#include <stdlib.h>

static char written[1 << 20];

static FILE *open_text(void) {
    written[0] = '\0';
    FILE *const file = fmemopen(written, sizeof written, "w");
    expect(file != NULL);
    return file;
}

const char *report_text(neap_mutator *mutator, neap_report report) {
    FILE *const file = open_text();
    expect_ok(neap_profile_write(mutator, report, file));
    fclose(file);
    return written;
}

const char *path_text(neap_mutator *mutator, const neap_object *object) {
    FILE *const file = open_text();
    const neap_status status = neap_profile_path(mutator, object, file);
    fclose(file);
    return status == NEAP_OK ? written : NULL;
}

uint64_t folded_bytes(const char *text, const char *part) {
    uint64_t sum = 0;
    for (const char *end; (end = strchr(text, '\n')) != NULL; text = end + 1) {
        const size_t length = (size_t)(end - text);
        if (memmem(text, length, part, strlen(part)) != NULL) {
            sum += strtoull(memrchr(text, ' ', length), NULL, 10);
        }
    }
    return sum;
}

void expect_holds_at(int line, const char *text, const char *part, bool holds) {
    cr_assert(text != NULL && (strstr(text, part) != NULL) == holds, "line %d: %s \"%s\" in:\n%s",
              line, holds ? "no" : "unwanted", part, text != NULL ? text : "(nothing)");
}
