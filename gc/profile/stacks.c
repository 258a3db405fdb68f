/* A sample keeps numbers and addresses. Text is made, and symbols are read, only for a report. */
#include "gc/profile/stacks.h"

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

/* Packed, it has no unused frames. Both lists start with the innermost. */
struct stack {
    struct stack_head {
        uint32_t layout;
        uint8_t clients;
        uint8_t natives;
        bool has_more_clients;
        bool has_more_natives;
    } head;
    struct client_frame clients[MOST_CLIENT_FRAMES];
    void *natives[BACKTRACE_MOST_FRAMES];
};

static void add_client_frames(struct names *texts, const struct mutator *m, struct stack *stack) {
    const neap_frame *frame = m->public.frame;
    for (size_t i = 0; i < MOST_CLIENT_FRAMES && frame > m->local.fiber->public.frames;
         i++, frame--) {
        const neap_frame_place place = frame_place(m->local.fiber, frame);
        if (place.name != NULL) {
            stack->clients[stack->head.clients++] = (struct client_frame){
                names_add(texts, place.name),
                place.source != NULL ? names_add(texts, place.source) : NO_NAME, place.line};
        }
    }
    stack->head.has_more_clients = frame > m->local.fiber->public.frames;
}

void stacks_add(struct stacks *stacks, const struct mutator *m, const neap_layout *layout,
                uint64_t bytes) {
    struct stack stack;
    stack.head = (struct stack_head){.layout = names_add(&stacks->texts, layout->spec.name)};
    if (stacks->sums.all.count < MOST_STACKS) {
        add_client_frames(&stacks->texts, m, &stack);
        if (m->heap->settings.backtrace != 0) {
            stack.head.natives = (uint8_t)backtrace_capture(stack.natives, BACKTRACE_MOST_FRAMES);
            stack.head.has_more_natives = stack.head.natives == BACKTRACE_MOST_FRAMES;
        }
    }
    const size_t first =
        offsetof(struct stack, clients) + stack.head.clients * sizeof *stack.clients;
    const size_t rest = stack.head.natives * sizeof *stack.natives;
    memmove((char *)&stack + first, stack.natives, rest);
    const uint32_t number = names_add_bytes(&stacks->sums, &stack, first + rest);
    if (number != NO_NAME) {
        stacks->sums.all.items[number].value += bytes;
    }
}

static void unpack(const struct name *packed, struct stack *stack) {
    memcpy(stack, packed->bytes, packed->length);
    const size_t rest = stack->head.natives * sizeof *stack->natives;
    memcpy(stack->natives, packed->bytes + packed->length - rest, rest);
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
static size_t own_frames(struct names *texts, struct map *symbols, const struct stack *stack) {
    size_t own = 0;
    for (size_t i = 0; i < size_min(stack->head.natives, own + MOST_UNMARKED_FRAMES); i++) {
        const char *const symbol = symbol_of(texts, symbols, stack->natives[i]);
        if (strncmp(symbol, "observers_notify", 16) == 0) {
            own = i + 2; /* with its caller, which allocates */
        } else if (own != 0 && i == own) {
            own += strncmp(symbol, "neap_", 5) == 0;
        }
    }
    return own;
}

/* The layout's brackets keep a name that ends in a number from being read as a count. */
static void write_stack(struct names *texts, struct map *symbols, const struct stack *stack,
                        FILE *file) {
    fputs(stack->head.has_more_clients ? "...;" : "", file);
    for (size_t i = stack->head.clients; i-- > 0;) {
        const struct client_frame frame = stack->clients[i];
        const char *const source = frame.source != NO_NAME ? names_text(texts, frame.source) : NULL;
        write_frame(file, label_place(names_text(texts, frame.name), source, frame.line).text);
    }
    size_t count = 0;
    bool has_main = false;
    while (count < stack->head.natives && !has_main) {
        has_main = strcmp(symbol_of(texts, symbols, stack->natives[count++]), "main") == 0;
    }
    fputs(stack->head.has_more_natives && !has_main ? "...;" : "", file);
    for (const size_t own = own_frames(texts, symbols, stack); count-- > own;) {
        write_frame(file, symbol_of(texts, symbols, stack->natives[count]));
    }
    putc('[', file);
    text_write(file, names_text(texts, stack->head.layout), DIALECT_FOLDED);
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
        struct stack stack;
        unpack(&stacks->sums.all.items[i], &stack);
        rewind(line);
        write_stack(&stacks->texts, &symbols, &stack, line);
        const uint32_t number = fflush(line) == 0 ? names_add_bytes(&lines, text, length) : NO_NAME;
        is_whole = number != NO_NAME;
        if (is_whole) {
            lines.all.items[number].value += stacks->sums.all.items[i].value;
        }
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
    names_free(&stacks->sums);
}
