/* Splits a cell of a table that holds several values. Items are trimmed, and empty ones are left
 * out. A missing cell has none. */
#pragma once

#include "common/data/formats/cell.h"

/* With `reads_literals`, a list in brackets is split as in list_literal.h. Any other text but one
 * number needs a separator. */
bool cell_split_ids(struct cell cell, const char *separator, bool reads_literals,
                    struct cells *items, struct error *error);

/* For numbers, which may be in any brackets. With an empty separator, commas and white space
 * stand between them. */
bool cell_split_numbers(struct cell cell, const char *separator, struct cells *items,
                        struct error *error);

/* Takes the weight off "id:weight". It is 1 if there is no colon. */
bool cell_take_weight(struct cell *item, float *weight, struct error *error);
