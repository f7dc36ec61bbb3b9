/* The options that define a job, in one spelling: what trainers must agree on, and what a
 * checkpoint or an export records. */
#pragma once

#include "common/base/text.h"
#include "common/settings/settings.h"

enum {
    SIGNATURE_ENTRIES_MAX = 64,
    SIGNATURE_VALUE_BYTES = 128
};

struct signature_entry {
    char name[NAME_BYTES]; /* "--batch-size" */
    char value[SIGNATURE_VALUE_BYTES];
};

struct config_signature {
    struct signature_entry items[SIGNATURE_ENTRIES_MAX];
    size_t count;
};

/* Cuts what does not fit, and drops an entry past the limit. */
void signature_add(struct config_signature *signature, const char *name, const char *value);

/* NULL if there is none of that name. */
const char *signature_find(const struct config_signature *signature, const char *name);

/* Fails, naming it, for the first of `names` that was saved with another value. They end in NULL.
 */
bool signature_match(const struct config_signature *saved, const struct config_signature *own,
                     const char *const *names, struct error *error);
