/* One option's value: from text to its field in struct job, and back. */
#pragma once

#include "common/options/table.h"

/* Checks `text` and stores it. NULL means no value. A text field keeps pointing at `text`. */
bool value_parse(const struct option *option, const char *text, struct job *job,
                 struct error *error);

/* Frees what value_parse() allocated. */
void value_close(const struct option *option, struct job *job);

/* The value in one spelling, however it was written ("1e-3" and "0.001"); lists of strings aside.
 */
struct value_text {
    char text[128];
};
struct value_text value_format(const struct option *option, const struct job *job);

/* Reads true, false, 1, 0, yes, no, on or off. */
bool value_to_switch(struct span text, bool *value);

/* "a|b|c" */
struct value_text value_choices(const struct option *option);
