/* The escapes in a string that Python or JSON has printed, such as \n, \xe9 and \u00e9. */
#pragma once

#include "common/data/formats/cell.h"

/* Appends the text that the cell stands for, with its table's escapes and then these undone. */
bool string_literal_decode(struct cell cell, struct chars *text, struct error *error);
