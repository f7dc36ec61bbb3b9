/* What a label's cell means. */
#pragma once

#include "common/base/error.h"
#include "common/settings/data.h"

struct cell;

/* A zeroed one takes 1, true or yes for a click, and 0, -1, false or no for none. */
struct label_rule {
    char positive[128]; /* folded: the label that counts as 1, or several between commas */
    bool has_threshold;
    double threshold;
    bool counts_clicks; /* among as many trials as the example's weight says */
};

bool label_rule_init(struct label_rule *rule, const struct column_settings *settings,
                     struct error *error);

static inline bool label_rule_is_usual(const struct label_rule *rule)
{
    return !*rule->positive && !rule->has_threshold && !rule->counts_clicks;
}

/* The option in which they differ, or NULL. */
const char *label_rule_difference(const struct label_rule *a, const struct label_rule *b);

bool label_read(const struct label_rule *rule, struct cell cell, float *label, struct error *error);

/* Once the weight is known, turns a count of clicks into their share of the trials. */
bool label_settle(const struct label_rule *rule, float *label, float weight, struct error *error);
