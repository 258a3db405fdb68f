/* Prints the commonest words of a file, split at ASCII white space, and how the memory came back.
 *
 *     cc wordcount.c $(pkg-config --cflags --libs neap) -o wordcount
 *     ./wordcount FILE
 *
 * Every word that is read becomes an object, as it would in a scripting language. Each line has a
 * frame, so a line of known words is freed the moment it ends. A new word is stored in the table,
 * and the barrier on that store is all that it takes to keep it. */
#include <errno.h>
#include <inttypes.h>
#include <neap/neap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WORDS_SHOWN = 10,
    FIRST_BUCKETS = 256,
};

struct word {
    struct word *next;
    uint64_t count;
    char text[];
};
NEAP_TYPE_WITH_TAIL(word_type, struct word, text, NEAP_REPR_BITS, next);

struct table {
    uint64_t word_count;
    struct word *buckets[];
};
NEAP_TYPE_WITH_TAIL(table_type, struct table, buckets, NEAP_REPR_REF);

static neap_mutator *mutator;
static neap_function *line_function;
static struct table *table; /* the only root */

static _Noreturn void fail(const char *subject, const char *cause) {
    fprintf(stderr, "wordcount: %s: %s\n", subject, cause);
    exit(EXIT_FAILURE);
}

/* Follows a call that failed. At the heap's limit it collects, and the call can be made again. */
static void make_room(void) {
    if (!neap_poll_retry(mutator)) {
        fail("heap", neap_last_error(mutator)->message);
    }
}

static void enter(neap_function *function) {
    while (neap_frame_enter(mutator, function) != NEAP_OK) {
        make_room();
    }
}

static struct table *new_table(size_t buckets) {
    struct table *fresh;
    while ((fresh = NEAP_ALLOC(mutator, table_type, buckets)) == NULL) {
        make_room();
    }
    return fresh;
}

static struct word *new_word(const char *text, size_t length) {
    struct word *word;
    while ((word = NEAP_ALLOC(mutator, word_type, length)) == NULL) {
        make_room();
    }
    memcpy(word->text, text, length);
    return word;
}

static int compare_text(const struct word *left, const struct word *right) {
    const size_t left_length = neap_object_len(left);
    const size_t right_length = neap_object_len(right);
    const int order =
        memcmp(left->text, right->text, left_length < right_length ? left_length : right_length);
    return order != 0 ? order : (left_length > right_length) - (left_length < right_length);
}

/* By the FNV-1a hash of the text. */
static struct word **bucket_of(struct table *within, const struct word *word) {
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < neap_object_len(word); i++) {
        hash = (hash ^ (unsigned char)word->text[i]) * 0x100000001b3;
    }
    return &within->buckets[(hash >> 32) % neap_object_len(within)];
}

static void insert(struct table *within, struct word *word) {
    struct word **const bucket = bucket_of(within, word);
    NEAP_STORE(mutator, word->next, *bucket);
    NEAP_STORE(mutator, *bucket, word);
    within->word_count++;
}

static void grow_table(void) {
    struct table *const larger = new_table(2 * (size_t)neap_object_len(table));
    for (size_t i = 0; i < neap_object_len(table); i++) {
        for (struct word *word = table->buckets[i], *next; word != NULL; word = next) {
            next = word->next;
            insert(larger, word);
        }
    }
    NEAP_STORE(mutator, table, larger);
}

static void count_word(struct word *word) {
    for (struct word *known = *bucket_of(table, word); known != NULL; known = known->next) {
        if (compare_text(known, word) == 0) {
            known->count++;
            return;
        }
    }
    word->count = 1;
    insert(table, word);
    if (table->word_count > neap_object_len(table)) {
        grow_table();
    }
}

static bool is_space(char byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static void count_line(const char *text, const char *end) {
    enter(line_function);
    while (text < end) {
        const char *const start = text;
        while (text < end && !is_space(*text)) {
            text++;
        }
        if (text > start) {
            count_word(new_word(start, text - start));
            neap_frame_loop(mutator, NEAP_NO_SLOTS); /* so that a long line cannot pile up */
        } else {
            text++;
        }
    }
    neap_frame_leave(mutator);
}

/* The length of the byte order mark that starts the file, if it has one. */
static size_t mark_length(const char *path, const char *line) {
    if (strncmp(line, "\xff\xfe", 2) == 0 || strncmp(line, "\xfe\xff", 2) == 0) {
        fail(path, "the text is UTF-16 or UTF-32; convert it to UTF-8");
    }
    return strncmp(line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

/* A line with new words and little else is left to this frame, which tidies many at a time. */
static void count_file(const char *path, neap_function *file_function) {
    FILE *const file = fopen(path, "rb");
    if (file == NULL) {
        fail(path, strerror(errno));
    }
    char *line = NULL;
    size_t capacity = 0;
    ssize_t length;
    enter(file_function);
    for (bool first = true; (length = getline(&line, &capacity, file)) >= 0; first = false) {
        count_line(line + (first ? mark_length(path, line) : 0), line + length);
        neap_frame_loop(mutator, NEAP_NO_SLOTS);
    }
    if (!feof(file)) {
        fail(path, strerror(errno));
    }
    neap_frame_leave(mutator);
    free(line);
    fclose(file);
}

static bool ranks_before(const struct word *left, const struct word *right) {
    return left->count != right->count ? left->count > right->count : compare_text(left, right) < 0;
}

/* Nothing here polls, so plain pointers need no rooting. */
static void print_commonest(void) {
    const struct word *best[WORDS_SHOWN + 1] = {NULL};
    size_t ranked = 0;
    for (size_t i = 0; i < neap_object_len(table); i++) {
        for (const struct word *word = table->buckets[i]; word != NULL; word = word->next) {
            size_t place = ranked;
            for (; place > 0 && ranks_before(word, best[place - 1]); place--) {
                best[place] = best[place - 1];
            }
            best[place] = word;
            ranked += ranked < WORDS_SHOWN;
        }
    }
    for (size_t i = 0; i < ranked; i++) {
        printf("%" PRIu64 " ", best[i]->count);
        fwrite(best[i]->text, 1, neap_object_len(best[i]), stdout);
        putchar('\n');
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fail("standard output", strerror(errno));
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: wordcount FILE\n", stderr);
        return 2;
    }
    neap_error error;
    neap_heap *const heap = neap_heap_create(&(neap_options){.step = NEAP_STEP_FRAMES}, &error);
    if (heap == NULL) {
        fail("heap", error.message);
    }
    mutator = neap_heap_mutator(heap);
    table = new_table(FIRST_BUCKETS);
    line_function = neap_function_named(mutator, "count_line", NEAP_HINT_THIN);
    neap_function *const file_function = neap_function_named(mutator, "count_file", NEAP_HINT_NONE);
    if (line_function == NULL || file_function == NULL ||
        neap_global_add(mutator, neap_slots_of(&table, 1, NEAP_REPR_REF)) != NEAP_OK) {
        fail("heap", neap_last_error(mutator)->message);
    }

    count_file(argv[1], file_function);
    print_commonest();

    const neap_stats stats = neap_heap_stats(mutator);
    fprintf(stderr,
            "%" PRIu64 " bytes allocated; freed: %" PRIu64 " by reset, %" PRIu64
            " by evacuation, %" PRIu64 " by collection\n",
            stats.bytes_allocated, stats.bytes_reset, stats.bytes_evacuated, stats.bytes_collected);
    neap_heap_destroy(heap);
    return EXIT_SUCCESS;
}
