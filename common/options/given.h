/* The options as the user gave them: the text of each, and where it came from. */
#pragma once

#include "common/options/table.h"

/* Where a value came from. A later one beats an earlier one. */
enum origin {
    ORIGIN_DEFAULT,
    ORIGIN_PADDLE_FILE,
    ORIGIN_PADDLE_ENVIRONMENT,
    ORIGIN_FILE,
    ORIGIN_ENVIRONMENT,
    ORIGIN_FLAG,
};

struct setting {
    char *text; /* as it was written; NULL or "" leaves the default */
    enum origin origin;
    char *where; /* "--lr", "SOUNDER_LR" or "job.env:3: SOUNDER_LR" */
};

enum {
    PADDLE_VARIABLES = 14
};

struct options {
    struct job job;
    struct setting settings[OPTIONS_MAX]; /* in the order of OPTIONS */
    struct setting paddle[PADDLE_VARIABLES];
};

void options_close(struct options *options);

/* The text that the user gave the option, or NULL. */
const char *options_given_text(const struct options *options, const struct option *option);

/* Whether the user gave the option a value. */
bool options_given(const struct options *options, const char *name);

/* The option's value as text that reads back the same; "" if it has none. `scratch` may hold it. */
struct value_text;
const char *options_text(const struct options *options, const struct option *option,
                         struct value_text *scratch);

/* Adds a flag for every option that was given, wherever that was. */
bool options_list_flags(const struct options *options, struct strings *flags, struct error *error);

/* For the sources: these record a value, unless one of a higher origin is there. */
bool setting_set(struct setting *setting, const char *text, enum origin origin, const char *where,
                 struct error *error);
bool options_set(struct options *options, const struct option *option, const char *text,
                 enum origin origin, const char *where, struct error *error);
