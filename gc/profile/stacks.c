/* A sample keeps numbers and addresses. Text is made, and symbols are read, only for a report. */
#include "gc/profile/recordings.h"

#include "gc/base/backtrace.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_CLIENT_FRAMES = 64,
    MOST_UNMARKED_FRAMES = 8,
    MOST_STACKS = 200000, /* further samples are told apart by their layouts alone */
};

struct client_frame {
    uint32_t name;
    uint32_t source;
    uint32_t line;
};

/* It has no padding, so that its bytes can be a key. */
struct stack {
    uint32_t layout;
    uint32_t clients; /* a list of client frames, or NO_NAME */
    uint32_t natives; /* a list of return addresses, or NO_NAME */
    uint32_t has_more_clients;
};

static void add_frames(struct stacks *stacks, const struct mutator *m, struct stack *stack) {
    struct client_frame clients[MOST_CLIENT_FRAMES];
    size_t count = 0;
    const neap_frame *frame = m->public.frame;
    for (size_t i = 0; i < MOST_CLIENT_FRAMES && frame > m->local.fiber->public.frames;
         i++, frame--) {
        const neap_frame_place place = frame_place(m->local.fiber, frame);
        if (place.name != NULL) {
            clients[count++] = (struct client_frame){
                names_add(&stacks->texts, place.name),
                place.source != NULL ? names_add(&stacks->texts, place.source) : NO_NAME,
                place.line};
        }
    }
    stack->clients = names_add_bytes(&stacks->lists, clients, count * sizeof *clients);
    stack->has_more_clients = frame > m->local.fiber->public.frames;
    if (m->heap->settings.backtrace != 0) {
        void *natives[BACKTRACE_MOST_FRAMES];
        count = backtrace_capture(natives, BACKTRACE_MOST_FRAMES);
        stack->natives = names_add_bytes(&stacks->lists, natives, count * sizeof *natives);
    }
}

void stacks_add(struct stacks *stacks, const struct mutator *m, const neap_layout *layout,
                uint64_t bytes) {
    struct stack stack = {names_add(&stacks->texts, layout->spec.name), NO_NAME, NO_NAME, false};
    if (stacks->sums.all.count < MOST_STACKS) {
        add_frames(stacks, m, &stack);
    }
    names_count(&stacks->sums, &stack, sizeof stack, bytes);
}

/* `symbols` leads from each address that was looked up to its text. */
static const char *symbol_of(struct names *texts, struct map *symbols, const void *address) {
    struct map_entry *const entry = map_insert(UNCHARGED, symbols, (uintptr_t)address | 1ULL << 63);
    if (entry == NULL) {
        return "?";
    }
    if (entry->value == 0) {
        struct code_place place = backtrace_locate(address);
        if (place.function[0] == '\0' && place.module != NULL) {
            snprintf(place.function, sizeof place.function, "%.100s+%#" PRIxPTR,
                     basename(place.module), place.in_module);
        }
        entry->value = 1ULL << 32 | names_add(texts, place.function[0] ? place.function : "?");
    }
    return names_text(texts, (uint32_t)entry->value);
}

static void write_frame(FILE *file, const char *text) {
    text_write(file, text[0] != '\0' ? text : "?", DIALECT_FOLDED);
    putc(';', file);
}

/* A library that is linked statically is told from the program by its symbols alone. */
static size_t own_frames(struct names *texts, struct map *symbols, void *const *natives,
                         size_t count) {
    size_t own = 0;
    for (size_t i = 0; i < size_min(count, own + MOST_UNMARKED_FRAMES); i++) {
        const char *const symbol = symbol_of(texts, symbols, natives[i]);
        if (strncmp(symbol, "observers_notify", 16) == 0) {
            own = i + 2; /* with its caller, which allocates */
        } else if (own != 0 && i == own) {
            own += strncmp(symbol, "neap_", 5) == 0;
        }
    }
    return own;
}

/* The layout's brackets keep a name that ends in a number from being read as a count. */
static void write_stack(struct stacks *stacks, struct map *symbols, const struct stack *stack,
                        FILE *file) {
    struct names *const texts = &stacks->texts;
    const struct name clients = names_at(&stacks->lists, stack->clients);
    fputs(stack->has_more_clients ? "...;" : "", file);
    for (size_t i = clients.length / sizeof(struct client_frame); i-- > 0;) {
        const struct client_frame frame = ((const struct client_frame *)clients.bytes)[i];
        write_frame(file, name_place(names_text(texts, frame.name),
                                     names_at(texts, frame.source).bytes, frame.line)
                              .text);
    }
    const struct name list = names_at(&stacks->lists, stack->natives);
    void *const *const natives = (void *const *)list.bytes;
    const size_t captured = list.length / sizeof *natives;
    size_t count = 0;
    bool has_main = false;
    while (count < captured && !has_main) {
        has_main = strcmp(symbol_of(texts, symbols, natives[count++]), "main") == 0;
    }
    fputs(captured == BACKTRACE_MOST_FRAMES && !has_main ? "...;" : "", file);
    for (const size_t own = own_frames(texts, symbols, natives, captured); count-- > own;) {
        write_frame(file, symbol_of(texts, symbols, natives[count]));
    }
    putc('[', file);
    text_write(file, names_text(texts, stack->layout), DIALECT_FOLDED);
    putc(']', file);
}

/* Stacks that differ only by addresses within functions make one line. */
bool stacks_write(struct stacks *stacks, FILE *file) {
    struct map symbols = {0};
    struct names lines = {0};
    char *text = NULL;
    size_t length = 0;
    FILE *const line = open_memstream(&text, &length);
    bool is_whole = line != NULL;
    for (size_t i = 0; is_whole && i < stacks->sums.all.count; i++) {
        const struct name sum = stacks->sums.all.items[i];
        rewind(line);
        write_stack(stacks, &symbols, (const struct stack *)sum.bytes, line);
        is_whole = fflush(line) == 0 && names_count(&lines, text, length, sum.value) != 0;
    }
    for (size_t i = 0; i < lines.all.count; i++) {
        fprintf(file, "%s %" PRIu64 "\n", lines.all.items[i].bytes, lines.all.items[i].value);
    }
    if (line != NULL) {
        fclose(line);
    }
    free(text);
    names_free(&lines);
    map_free(UNCHARGED, &symbols);
    return is_whole;
}

void stacks_free(struct stacks *stacks) {
    names_free(&stacks->texts);
    names_free(&stacks->lists);
    names_free(&stacks->sums);
}
