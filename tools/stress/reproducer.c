/* Writes a transcript as a C program: the paragraphs of the client that it uses, and a `main` in
 * which repeated statements are folded into loops. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "../common/system.h"
#include "shrink.h"

enum {
    MAX_PERIOD = 64,
    HANG_SECONDS = 10,
};

/* The types of client.h, and all of client.c after its includes. */
static const char *const client_lines[] = {
#include "tools/stress/client-lines.inc"
};

enum {
    CLIENT_LINE_COUNT = sizeof client_lines / sizeof *client_lines
};

static size_t name_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_') {
        length++;
    }
    return length;
}

/* Whether code, leaving out its strings and comments, has a name. */
static bool mentions(const char *code, const char *name, size_t length) {
    for (const char *at = code; at != NULL && *at != '\0';) {
        const size_t found = name_length(at);
        const bool is_member = at > code && (at[-1] == '.' || at[-1] == '>');
        if (found == length && !is_member && memcmp(at, name, length) == 0) {
            return true;
        }
        if (*at == '"' || strncmp(at, "/*", 2) == 0) {
            at = strstr(at + 1, *at == '"' ? "\"" : "*/");
            at += at != NULL;
        } else {
            at += found > 0 ? found : 1;
        }
    }
    return false;
}

/* Whether `code` uses what a paragraph defines, which is the first name on its first line of code
 * that comes before a bracket, an equals sign or a semicolon. */
static bool uses(const char *code, const char *paragraph) {
    const char *at = strncmp(paragraph, "/*", 2) == 0 ? strstr(paragraph, "*/") + 3 : paragraph;
    if (strncmp(at, "enum {", strlen("enum {")) == 0) {
        return true;
    }
    if (strncmp(at, "NEAP_TYPE(", strlen("NEAP_TYPE(")) == 0) {
        at += strlen("NEAP_TYPE(");
    }
    if (strncmp(at, "__attribute__", strlen("__attribute__")) == 0) {
        at = strchr(at, ' ');
    }
    const char *end = at + strcspn(at, "([={;,");
    end -= end[-1] == ' ';
    const char *start = end;
    while (start > at && name_length(start - 1) > 0) {
        start--;
    }
    return mentions(code, start, (size_t)(end - start));
}

static char *paragraph_at(size_t first) {
    char *text = NULL;
    size_t length = 0;
    FILE *const stream = open_memstream(&text, &length);
    for (size_t i = first; i < CLIENT_LINE_COUNT && client_lines[i][0] != '\0'; i++) {
        fprintf(stream, "%s\n", client_lines[i]);
    }
    fclose(stream);
    return text;
}

/* A paragraph follows all that it needs, so one pass from the last finds every one that is used. */
static void write_client(FILE *file, const char *statements) {
    char *kept[CLIENT_LINE_COUNT] = {0};
    for (size_t i = CLIENT_LINE_COUNT; i-- > 0;) {
        if (client_lines[i][0] == '\0' || (i > 0 && client_lines[i - 1][0] != '\0')) {
            continue;
        }
        char *const paragraph = paragraph_at(i);
        bool is_used = uses(statements, paragraph);
        for (size_t later = i + 1; later < CLIENT_LINE_COUNT && !is_used; later++) {
            is_used = kept[later] != NULL && uses(kept[later], paragraph);
        }
        if (is_used) {
            kept[i] = paragraph;
        } else {
            free(paragraph);
        }
    }
    for (size_t i = 0; i < CLIENT_LINE_COUNT; i++) {
        if (kept[i] != NULL) {
            fprintf(file, "%s\n", kept[i]);
            free(kept[i]);
        }
    }
}

/* Finds the period whose repetition covers the most lines, and returns how often it repeats. */
static size_t longest_repeat(char *const *lines, size_t count, size_t *period) {
    size_t best = 1;
    *period = 1;
    for (size_t each = 1; each <= MAX_PERIOD; each++) {
        size_t length = each;
        while (length < count && strcmp(lines[length], lines[length - each]) == 0) {
            length++;
        }
        const size_t times = length / each;
        if ((times - 1) * each > 2 && (times - 1) * each > (best - 1) * *period) {
            best = times;
            *period = each;
        }
    }
    return best;
}

static size_t write_statements(FILE *file, char *statements) {
    char **const lines = must_allocate((strlen(statements) / 2 + 1) * sizeof(char *));
    size_t count = 0;
    for (char *line = strtok(statements, "\n"); line != NULL; line = strtok(NULL, "\n")) {
        lines[count++] = line;
    }
    size_t written = 0;
    for (size_t at = 0; at < count;) {
        size_t period = 1;
        const size_t times = longest_repeat(lines + at, count - at, &period);
        if (times > 1) {
            fprintf(file, "    for (int i = 0; i < %zu; i++) {\n", times);
        }
        for (size_t i = 0; i < period; i++) {
            fprintf(file, "%s    %s\n", times > 1 ? "    " : "", lines[at + i]);
        }
        if (times > 1) {
            fputs("    }\n", file);
        }
        written += period + (times > 1 ? 2 : 0);
        at += times * period;
    }
    free(lines);
    return written;
}

size_t reproducer_write(FILE *file, const transcript *statements, const verdict *failure,
                        uint64_t seed) {
    char *const text =
        memcpy(must_allocate(statements->length + 1), statements->text, statements->length);
    fprintf(file,
            "// From neap-stress --seed %" PRIu64 ", with Neap %s:\n"
            "//     %.*s\n"
            "// Build with: cc FILE $(pkg-config --cflags --libs neap)\n"
            "#include <neap/neap.h>\n#include <stdio.h>\n#include <stdlib.h>\n"
            "#include <string.h>\n#include <unistd.h>\n\n",
            seed, neap_version(), (int)strcspn(failure->message, "\\\n"), failure->message);
    write_client(file, text);
    fputs("int main(void) {\n", file);
    if (failure->ending == ENDED_IN_HANG) {
        fprintf(file, "    alarm(%d);\n", HANG_SECONDS);
    }
    const size_t line_count = write_statements(file, text);
    fputs("    return 0;\n}\n", file);
    free(text);
    return line_count;
}
