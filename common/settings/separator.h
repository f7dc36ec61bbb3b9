/* How an option writes a separator. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

/* One character in UTF-8; "" if it is to be detected. */
struct separator {
    char text[5];
};

/* Takes a character, an escape such as \x01 or \t, a name such as "space", or "auto". */
bool separator_parse(const char *text, struct separator *separator, struct error *error);

/* The same for the items of a list, which any longer text may separate too. False if that does not
 * fit. */
bool list_separator_parse(const char *text, char *separator, size_t capacity);

/* As an option would write it. */
struct separator separator_escape(const char *separator);
