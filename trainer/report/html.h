/* Pieces of a page. Users' text goes in only through html_text(). */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

void html_text(FILE *page, const char *text);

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
