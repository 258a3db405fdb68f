// Draws each step's speed over libgc as horizontal bars, a group of three for each workload.
//
// The background is clear, and every colour has a contrast of 3 or more with white and with black.

#include "tests/bench/driver/driver.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// In pixels.
enum {
    WIDTH = 720,
    LEFT = 110,
    PLOT_WIDTH = 560,
    TOP = 84,
    BAR = 13,
    GROUP = 3 * BAR + 12,
    BOTTOM = 12
};

#define INK "#737b85"

static const char *const colours[] = {"#8a8f98", "#3d8bd9", "#d9701a"};
static const char *const legends[] = {"step 1: roots", "step 2: and a barrier",
                                      "step 3: and frames"};

typedef struct Bars {
    const char *name;
    double speeds[STEP3 + 1];
} Bars;

// Adds the bars of a workload, or of the mean if that is null, unless it has none.
static size_t add_bars(Bars *groups, size_t count, const Table *table, const Workload *workload) {
    bool any = false;
    groups[count].name = workload != NULL ? workload->name : "mean";
    for (Backend step = STEP1; step <= STEP3; step++) {
        groups[count].speeds[step] = mean_speed(table, workload, step);
        any |= !isnan(groups[count].speeds[step]);
    }
    return count + any;
}

static void draw_legend(FILE *out) {
    fprintf(out,
            "<text x='%d' y='22' font-size='15' font-weight='bold'>"
            "Neap's speed over libgc with one marker each (longer is faster)</text>\n",
            LEFT);
    for (Backend step = STEP1; step <= STEP3; step++) {
        int x = LEFT + (int)step * PLOT_WIDTH / 3;
        fprintf(out, "<rect x='%d' y='36' width='11' height='11' fill='%s'/>\n", x, colours[step]);
        fprintf(out, "<text x='%d' y='46'>%s</text>\n", x + 16, legends[step]);
    }
}

// `unit` is the length of a speed of 1.
static void draw_bars(FILE *out, const Bars *bars, int y, double unit) {
    fprintf(out, "<text x='%d' y='%d' text-anchor='end' font-size='14'>%s</text>\n", LEFT - 10,
            y + 2 * BAR - 2, bars->name);
    for (Backend step = STEP1; step <= STEP3; step++, y += BAR) {
        double speed = bars->speeds[step];
        if (!isnan(speed)) {
            fprintf(out, "<rect x='%d' y='%d' width='%.1f' height='%d' fill='%s'/>\n", LEFT, y,
                    speed * unit, BAR - 1, colours[step]);
            fprintf(out, "<text x='%.1f' y='%d'>%.1f&#215;</text>\n",
                    LEFT + fmax(speed, 1) * unit + 5, y + BAR - 2, speed);
        }
    }
}

void chart_write(const Table *table, const char *path) {
    Bars groups[WORKLOAD_COUNT + 1];
    size_t count = 0;
    for (const Row *row = table->rows; row < rows_end(table); row++) {
        if (row == table->rows || row->workload != row[-1].workload) {
            count = add_bars(groups, count, table, row->workload);
        }
    }
    count = add_bars(groups, count, table, NULL);
    if (count == 0) {
        warnx("%s is not drawn: none of the nine ran on both Neap and libgc with one marker", path);
        return;
    }
    double fastest = 1;
    for (size_t i = 0; i < count; i++) {
        for (Backend step = STEP1; step <= STEP3; step++) {
            fastest = fmax(fastest, groups[i].speeds[step]);
        }
    }

    FILE *out = fopen(path, "w");
    if (out == NULL) {
        err(EXIT_FAILURE, "%s", path);
    }
    int height = TOP + (int)count * GROUP + BOTTOM;
    double unit = PLOT_WIDTH / fastest;
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' width='%d' height='%d' "
            "font-family='sans-serif' font-size='12' fill='" INK "'>\n",
            WIDTH, height, WIDTH, height);
    draw_legend(out);
    for (size_t i = 0; i < count; i++) {
        draw_bars(out, &groups[i], TOP + (int)i * GROUP, unit);
    }
    fprintf(out, "<path d='M%.1f %dV%d' stroke='" INK "' stroke-dasharray='4 3'/>\n", LEFT + unit,
            TOP - 8, height - BOTTOM);
    fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>libgc</text>\n</svg>\n", LEFT + unit,
            TOP - 13);
    if (fclose(out) != 0) {
        err(EXIT_FAILURE, "%s", path);
    }
}
