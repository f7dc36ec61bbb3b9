/* Pieces of a page. Users' text goes in only through html_text(). */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

void html_text(FILE *page, const char *text);

/* Cells of a table: a number, which is left out if it is NaN, and a bar that fills that share. */
void html_figure(FILE *page, double value, int decimals);
void html_bar(FILE *page, double share, const char *class_name);

/* A sample of line number `line`, for a legend. */
void html_swatch(FILE *page, size_t line);

struct chart {
    const char *title;
    const char *x_label;
    const char *y_label;
    bool diagonal; /* both axes start at 0, and y = x is drawn */
};

/* An SVG figure of the lines, each a list of [x, y]. With no points at all, it writes nothing. */
void html_chart(FILE *page, struct chart chart, const json_t *lines);
