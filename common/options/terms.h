/* The options that define a job, in one spelling: what trainers must agree on, and what a
 * checkpoint or an export records. */
#pragma once

#include "common/options/options.h"

enum {
    TERMS_MAX = 64,
    TERM_VALUE_BYTES = 128
};

struct term {
    char name[NAME_BYTES]; /* "--batch-size" */
    char value[TERM_VALUE_BYTES];
};

struct terms {
    struct term items[TERMS_MAX];
    size_t count;
};

void terms_of_job(struct terms *terms, const struct job *job);

/* Cuts what does not fit, and drops a term past the limit. */
void terms_add(struct terms *terms, const char *name, const char *value);

/* NULL if there is none of that name. */
const char *terms_find(const struct terms *terms, const char *name);

/* Fails, naming it, for the first of `names` that was saved with another value. They end in NULL.
 */
bool terms_match(const struct terms *saved, const struct terms *own, const char *const *names,
                 struct error *error);

/* Loads the job that the terms describe. Call options_close() afterwards, also on failure. */
bool terms_to_options(const struct terms *terms, struct options *options, struct error *error);
