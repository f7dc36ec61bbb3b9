#include "trainer/report/html.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/array.h"
#include "common/base/text.h"

enum {
    WIDTH = 480,
    HEIGHT = 300,
    LEFT = 64,
    RIGHT = 464,
    TOP = 12,
    BOTTOM = 256,
    TICKS = 5
};

/* Okabe and Ito's palette, which readers with any colour vision can tell apart. */
static const char *const COLOURS[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#777777"};
static const char *const DASHES[] = {"none", "6 3", "2 2"};

void html_text(FILE *page, const char *text)
{
    char *printable = strdup(text);
    if (printable) {
        text_make_printable(printable);
    }
    for (const char *c = printable; c && *c; c++) {
        if (strchr("&<>\"'", *c)) {
            fprintf(page, "&#%d;", *c);
        } else {
            fputc(*c, page);
        }
    }
    free(printable);
}

void html_figure(FILE *page, double value, int decimals)
{
    fprintf(page, isnan(value) ? "<td></td>" : "<td>%.*f</td>", decimals, value);
}

void html_bar(FILE *page, double share, const char *class_name)
{
    fprintf(page, "<td class=\"bar %s\"><div style=\"width:%.1f%%\"></div></td>", class_name,
            share > 0 ? 100 * fmin(share, 1) : 0);
}

/* The second line is dashed too, since it often lies on the first. */
static void write_stroke(FILE *page, size_t line)
{
    fprintf(
        page, " fill=\"none\" stroke-width=\"2\" stroke=\"%s\" stroke-dasharray=\"%s\"",
        COLOURS[line % COUNT_OF(COLOURS)],
        DASHES[(line / COUNT_OF(COLOURS) + (line % COUNT_OF(COLOURS) == 1)) % COUNT_OF(DASHES)]);
}

void html_swatch(FILE *page, size_t line)
{
    fputs("<svg width=\"26\" height=\"10\"><path d=\"M0 5H21\"", page);
    write_stroke(page, line);
    fputs("/></svg>", page);
}

struct axis {
    double low;
    double high;
    double tick;
};

static double coordinate(const json_t *line, size_t point, size_t dimension)
{
    return json_number_value(json_array_get(json_array_get(line, point), dimension));
}

static void extend(struct axis *axis, const json_t *lines, size_t dimension)
{
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        for (size_t p = 0; p < json_array_size(line); p++) {
            axis->low = fmin(axis->low, coordinate(line, p, dimension));
            axis->high = fmax(axis->high, coordinate(line, p, dimension));
        }
    }
}

/* Widens it to whole ticks of 1, 2 or 5 times a power of ten. */
static void round_out(struct axis *axis)
{
    double least = fmax(axis->high - axis->low, fmax(fabs(axis->high), 1e-6) * 1e-3) / TICKS;
    double unit = pow(10, floor(log10(least)));
    double ratio = least / unit * (1 - 1e-9);
    axis->tick = unit * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
    axis->low = floor(axis->low / axis->tick + 1e-9) * axis->tick;
    axis->high = fmax(ceil(axis->high / axis->tick - 1e-9) * axis->tick, axis->low + axis->tick);
}

static double place(struct axis axis, double value, double from, double to)
{
    return from + (value - axis.low) / (axis.high - axis.low) * (to - from);
}

static void write_label(FILE *page, double x, double y, const char *anchor, double value)
{
    double unit = fabs(value) >= 1e6 ? 1e6 : fabs(value) >= 1e4 ? 1e3 : 1;
    fprintf(page, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%.6g%s</text>", x, y, anchor,
            value / unit,
            unit == 1e6   ? "M"
            : unit == 1e3 ? "k"
                          : "");
}

static void write_axes(FILE *page, struct chart chart, struct axis x, struct axis y)
{
    for (int i = 0; i <= (int)lround((x.high - x.low) / x.tick); i++) {
        double at = place(x, x.low + i * x.tick, LEFT, RIGHT);
        fprintf(page, "<path class=\"grid\" d=\"M%.1f %dV%d\"/>", at, TOP, BOTTOM);
        write_label(page, at, BOTTOM + 16, "middle", x.low + i * x.tick);
    }
    for (int i = 0; i <= (int)lround((y.high - y.low) / y.tick); i++) {
        double at = place(y, y.low + i * y.tick, BOTTOM, TOP);
        fprintf(page, "<path class=\"grid\" d=\"M%d %.1fH%d\"/>", LEFT, at, RIGHT);
        write_label(page, LEFT - 6, at + 4, "end", y.low + i * y.tick);
    }
    fprintf(page, "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%s</text>", (LEFT + RIGHT) / 2,
            HEIGHT - 8, chart.x_label);
    fprintf(page,
            "<text transform=\"translate(12 %d) rotate(-90)\" text-anchor=\"middle\">%s</text>",
            (TOP + BOTTOM) / 2, chart.y_label);
    if (chart.diagonal) {
        fprintf(page, "<path stroke=\"#999\" d=\"M%d %dL%d %d\"/>", LEFT, BOTTOM, RIGHT, TOP);
    }
}

/* A line of few points has each one marked. */
static void write_line(FILE *page, const json_t *line, size_t number, struct axis x, struct axis y)
{
    fputs("<path d=\"", page);
    for (size_t p = 0; p < json_array_size(line); p++) {
        fprintf(page, "%c%.1f %.1f", p ? 'L' : 'M', place(x, coordinate(line, p, 0), LEFT, RIGHT),
                place(y, coordinate(line, p, 1), BOTTOM, TOP));
    }
    fputc('"', page);
    write_stroke(page, number);
    fputs("/>", page);
    for (size_t p = 0; json_array_size(line) <= 30 && p < json_array_size(line); p++) {
        fprintf(page, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\" fill=\"%s\"/>",
                place(x, coordinate(line, p, 0), LEFT, RIGHT),
                place(y, coordinate(line, p, 1), BOTTOM, TOP), COLOURS[number % COUNT_OF(COLOURS)]);
    }
}

void html_chart(FILE *page, struct chart chart, const json_t *lines)
{
    struct axis x = {0, -INFINITY, 0};
    struct axis y = {INFINITY, -INFINITY, 0};
    extend(&x, lines, 0);
    extend(&y, lines, 1);
    if (y.low > y.high) {
        return;
    }
    if (chart.diagonal) {
        extend(&x, lines, 1);
        y = x;
    }
    round_out(&x);
    round_out(&y);
    fprintf(page,
            "<figure><figcaption>%s</figcaption><svg role=\"img\" aria-label=\"%s\" viewBox=\"0 0 "
            "%d %d\">",
            chart.title, chart.title, WIDTH, HEIGHT);
    write_axes(page, chart, x, y);
    for (size_t i = 0; i < json_array_size(lines); i++) {
        write_line(page, json_array_get(lines, i), i, x, y);
    }
    fputs("</svg></figure>\n", page);
}
