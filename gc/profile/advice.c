/* Writes the table of functions, and says where a boundary or a hint would pay. */
#include "gc/profile/recordings.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    LEAST_BOUNDARIES = 8, /* that advice is based on */
    LEAST_BYTES = 256 * KIB,
    SHOWN_ESCAPES = 4,
};

#define ADVICE "    advice: "

/* "1.5M" */
static struct phrase name_size(uint64_t bytes) {
    if (bytes < KIB) {
        return say("%" PRIu64, bytes);
    }
    const int scale = (63 - __builtin_clzll(bytes)) / 10;
    const uint64_t tenths = (bytes >> 10 * (scale - 1)) * 10 / KIB;
    return say("%" PRIu64 ".%" PRIu64 "%c", tenths / 10, tenths % 10, " KMGTPE"[scale]);
}

static int compare_counts(uint64_t left, uint64_t right) {
    return (left < right) - (left > right);
}

/* Those that gave the collector most work come first. */
static int compare_rows(const void *left, const void *right) {
    const struct row *const first = left;
    const struct row *const second = right;
    int order = compare_counts(first->left + first->evacuated, second->left + second->evacuated);
    order = order != 0 ? order : compare_counts(first->adoptions, second->adoptions);
    order = order != 0 ? order : compare_counts(first->freed, second->freed);
    return order != 0 ? order : compare_counts(second->name, first->name);
}

static int compare_escapes(const void *left, const void *right) {
    return compare_counts(((const struct escape *)left)->boundaries,
                          ((const struct escape *)right)->boundaries);
}

static uint64_t boundaries_of(const struct row *row) {
    return row->resets + row->adoptions + row->evacuations;
}

static void advise_on_garbage(const struct ledger *ledger, const struct row *row, FILE *file) {
    if (row->left < LEAST_BYTES || row->left < ledger->young_collected / 10 ||
        row->left < row->freed / 4) {
        return;
    }
    fprintf(file, ADVICE "it left %s to collections", name_size(row->left).text);
    if (ledger->young_survived > ledger->young_collected / 2) {
        fputs(", but most of what they found was alive, so no boundary would pay\n", file);
    } else if (row->is_base) {
        fputs(": enter a frame around each unit of work\n", file);
    } else if (row->back_edges == 0) {
        fputs(": add neap_frame_loop to its loop, or a frame around each unit of work\n", file);
    } else {
        fputs(": its iterations keep too much, so give their temporaries a frame of their own\n",
              file);
    }
}

static void advise_on_hint(const struct row *row, FILE *file) {
    const uint64_t boundaries = boundaries_of(row);
    if (boundaries < LEAST_BOUNDARIES || row->back_edges != 0) {
        return;
    }
    if (row->hint != NEAP_HINT_PARENT_THIN && row->adoptions >= boundaries - boundaries / 10 &&
        row->held_by_result >= row->adoptions / 2) {
        fputs(ADVICE "it returns what it builds: give it NEAP_HINT_PARENT_THIN\n", file);
    } else if (row->hint != NEAP_HINT_THIN && row->as_parent_thin > boundaries && row->freed != 0 &&
               row->resets >= boundaries / 2) {
        fputs(ADVICE "it mostly resets, but ran mostly as parent_thin: give it NEAP_HINT_THIN\n",
              file);
    } else if (row->stored_out >= boundaries / 2 && row->adoptions >= boundaries / 2) {
        fputs(ADVICE "stores keep it from resetting: return the value for its caller to store, or "
                     "allocate it with neap_alloc_stable\n",
              file);
    }
}

static void write_row(const struct ledger *ledger, struct row *row, FILE *file) {
    text_print(
        file,
        "%10" PRIu64 " %10" PRIu64 " %10" PRIu64 " %10" PRIu64 " %11" PRIu64 " %9s %9s %9s %9s  %s",
        row->returns, row->passed, row->resets, row->adoptions, row->evacuations,
        name_size(row->freed).text, name_size(row->evacuated).text, name_size(row->promoted).text,
        name_size(row->left).text, names_text(&ledger->names, row->name));
    qsort(row->escapes, MOST_ESCAPES, sizeof *row->escapes, compare_escapes);
    for (size_t i = 0; i < SHOWN_ESCAPES && row->escapes[i].boundaries != 0; i++) {
        text_print(file, "    escapes x%" PRIu64 ": %s", row->escapes[i].boundaries,
                   names_text(&ledger->names, row->escapes[i].text));
    }
    if (ledger->has_boundaries) {
        advise_on_garbage(ledger, row, file);
        advise_on_hint(row, file);
    }
}

bool ledger_write(const struct ledger *ledger, FILE *file) {
    const size_t count = ledger->rows.count;
    struct row *const rows = table_new(UNCHARGED, (count + 1) * sizeof *rows);
    if (rows == NULL) {
        return false;
    }
    uint64_t freed = 0;
    for (size_t i = 0; i < count; i++) {
        rows[i] = ledger->rows.items[i];
        freed += rows[i].freed;
    }
    qsort(rows, count, sizeof *rows, compare_rows);
    fprintf(file, "Boundaries freed %s and left %s to collections, of which %s survived.\n",
            name_size(freed).text, name_size(ledger->young_collected).text,
            name_size(ledger->young_survived).text);
    if (ledger->under_floor != 0) {
        fprintf(file,
                "Pins, fiber switches and sharing between threads put %s beyond any boundary's "
                "reach.\n",
                name_size(ledger->under_floor).text);
    }
    fputs(ledger->has_boundaries ? "" : "The heap is not at step 3, so it has no boundaries.\n",
          file);
    fputs("\n   returns     passed     resets  adoptions evacuations     freed evacuated  promoted"
          "      left  function\n",
          file);
    for (size_t i = 0; i < count; i++) {
        write_row(ledger, &rows[i], file);
    }
    table_free(UNCHARGED, rows, (count + 1) * sizeof *rows);
    return true;
}
