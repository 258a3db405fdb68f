/* The coverage counters and their report. */
#include "tally.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    REPORT_COLUMNS = 100
};

tally *totals;

void cover(const char *group, const char *name, uint64_t count) {
    size_t index = (uintptr_t)name * 0x9e3779b97f4a7c15 >> 32;
    for (;; index++) {
        counter *const each = &totals->counters[index % COUNTER_COUNT];
        if (each->name == NULL || (each->name == name && each->group == group)) {
            *each = (counter){group, name, each->count + count};
            return;
        }
    }
}

static int compare_counters(const void *left, const void *right) {
    const counter *const first = left;
    const counter *const second = right;
    const int order = strcmp(first->group, second->group);
    return order != 0 ? order : strcmp(first->name, second->name);
}

/* Prints a count in at most four digits and a suffix. */
static void abbreviate(char *text, size_t capacity, const char *name, uint64_t count) {
    static const char *const suffixes[] = {"", "k", "M", "G", "T", "P", "E"};
    size_t scale = 0;
    for (; count >= 10000; count /= 1000) {
        scale++;
    }
    snprintf(text, capacity, "%s %" PRIu64 "%s", name, count, suffixes[scale]);
}

void tally_report(void) {
    counter used[COUNTER_COUNT];
    size_t count = 0;
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        if (totals->counters[i].name != NULL) {
            used[count++] = totals->counters[i];
        }
    }
    qsort(used, count, sizeof *used, compare_counters);
    int column = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && compare_counters(&used[i], &used[i + 1]) == 0) {
            used[i + 1].count += used[i].count;
            used[i].name = NULL;
        }
    }
    const char *group = "";
    for (size_t i = 0; i < count; i++) {
        if (used[i].name == NULL) {
            continue;
        }
        char text[REPORT_COLUMNS];
        abbreviate(text, sizeof text, used[i].name, used[i].count);
        if (strcmp(group, used[i].group) != 0) {
            group = used[i].group;
            printf("%s%s:\n", column == 0 ? "" : "\n", group);
            column = printf("  %s", text);
        } else if (column + (int)strlen(text) + 3 > REPORT_COLUMNS) {
            column = printf(",\n  %s", text) - 2;
        } else {
            column += printf(", %s", text);
        }
    }
    putchar('\n');
}
