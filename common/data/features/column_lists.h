/* Finds the columns that an option names. A list has commas between its names, and a name may be a
 * pattern such as "n_*". */
#pragma once

#include "common/data/features/feature_schema.h"

/* Takes the next name off *list. False once there is none. */
bool column_list_next(struct span *list, struct span *name);

/* The option's text, which may be NULL. */
static inline struct span column_list_of(const char *option)
{
    return option ? span_of(option) : (struct span){0};
}

/* Gives NULL if there is none. RecBole's "age:float" also answers to "age". */
struct column *column_find_named(const struct feature_schema *features, struct span name);

/* The same, with an error that lists the columns. */
struct column *column_require(const struct feature_schema *features, const char *option,
                              struct span name, struct error *error);

bool column_fail_listing(const struct feature_schema *features, const char *fault,
                         struct error *error);

/* Sets *found to the positions of the columns that a name or a pattern means, of which there must
 * be one. A pattern passes over the label, the weight and unused folders. With `may_add`, an
 * unknown name becomes a column, for formats in which one may first appear late. */
bool column_select(struct feature_schema *features, const char *option, struct span name,
                   bool may_add, struct indexes *found, struct error *error);
