/* What a cell of a table means, however a person or a tool spelled it. */
#pragma once

#include "common/base/text.h"
#include "common/store/shard.h"

/* Without the spaces and quotes around it. */
struct span cell_clean(struct span cell);

/* Splits a line into exactly `wanted` clean cells; `rule` says so in words. Empty cells past the
 * last do not count, since spreadsheets add them. */
bool cells_split(struct span line, char separator, struct span *cells, size_t wanted,
                 const char *rule, struct error *error);

/* The rest take clean cells. */

/* Empty, or a word such as NA, null or \N. */
bool cell_is_missing(struct span cell);

/* 1, true or yes; 0, -1, false or no. */
bool cell_to_label(struct span cell, float *label, struct error *error);

/* A missing number is 0. */
bool cell_to_number(struct span cell, double *number, struct error *error);

/* sign(x) * log(1 + |x|) */
float log_scale(double number);

/* "260.0" is the category "260": tools write whole numbers so in a column with gaps. */
struct span cell_to_category(struct span cell);

/* A category's id hashes its column's name, in lower case, and its text. The result never changes.
 */
static inline uint64_t column_seed(const char *lower_case_name)
{
    return hash_string(lower_case_name, 0);
}

static inline uint64_t category_key(uint64_t column_seed, struct span category)
{
    return key_of_id(hash_bytes(category.bytes, category.length, column_seed));
}
