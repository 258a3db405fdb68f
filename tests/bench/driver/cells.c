// Prints tables, a cell at a time, as aligned text or as Markdown.

#include "tests/bench/driver/driver.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    LEAST_WIDTH = 6,
    MAX_COLUMNS = 8 + MAX_BACKENDS + MAX_COMPARISONS
};

static struct {
    bool markdown;
    bool in_heading;
    size_t column;
    int widths[MAX_COLUMNS]; // of the heading's cells
} page;

void cells_use_markdown(bool markdown) {
    page.markdown = markdown;
}

void cell_text(int width, const char *text) {
    printf("%s%*s ", page.markdown ? "| " : "", width, text);
    page.widths[page.column++] = width;
}

void cell_title(const char *title) {
    int length = (int)strlen(title);
    cell_text(length > LEAST_WIDTH ? length : LEAST_WIDTH, title);
}

void cell_word(const char *word) {
    cell_text(page.widths[page.column], word);
}

void cell_number(int decimals, double value) {
    char text[32];
    snprintf(text, sizeof text, "%.*f", decimals, value);
    cell_word(isnan(value) ? "-" : text);
}

void cell_amount(double value) {
    cell_number(value < 1 ? 3 : value < 10 ? 2 : value < 1000 ? 1 : 0, value);
}

void cells_begin_table(const char *caption) {
    printf("\n%s\n\n", caption);
    page.in_heading = true;
}

void cells_end_line(void) {
    puts(page.markdown ? "|" : "");
    if (page.markdown && page.in_heading) {
        for (size_t i = 0; i < page.column; i++) {
            fputs(page.widths[i] > 0 ? "|--:" : "|---", stdout);
        }
        puts("|");
    }
    page.in_heading = false;
    page.column = 0;
    fflush(stdout);
}
