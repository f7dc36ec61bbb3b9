/* The options table. One row yields an option's flag, variable, check, help and reference entry. */
#pragma once

#include <stddef.h>

#include "common/base/text.h"
#include "common/options/job.h"

enum option_type {
    OPTION_SWITCH,    /* bool */
    OPTION_INTEGER,   /* uint64_t, UNSET without a value */
    OPTION_BYTES,     /* the same, written with K, M, G or T */
    OPTION_NUMBER,    /* double */
    OPTION_TEXT,      /* const char *, NULL without a value */
    OPTION_CHARACTER, /* const char *, as separator_parse() reads it */
    OPTION_NAME,      /* const char *, one of `choices` */
    OPTION_ENUM,      /* int, a position in `choices` */
    OPTION_ADDRESS,   /* const char *, HOST:PORT */
    OPTION_ADDRESSES, /* struct strings */
    OPTION_PATHS,     /* struct strings; the flag may repeat and take several words */
    OPTION_WIDTHS,    /* struct indexes */
};

struct option {
    const char *group; /* set on the first row of each group */
    const char *name;
    const char *alias; /* also accepted */
    enum option_type type;
    size_t offset; /* in struct job */
    const char *placeholder;
    const char *fallback; /* the default, as a user would write it */
    const char *derived;  /* in words, a default that follows from other options */
    const char *const *choices;
    double min;
    double max;
    bool agreed;       /* every trainer of a job must have the same value */
    bool communicator; /* a knob of async mode, also read as FLAGS_communicator_NAME */
    bool flag_only;    /* it has no variable */
    bool warns_bare;   /* older job files may use its name without SOUNDER_ for their own ends */
    bool takes_path;   /* in place of one of its choices */
    const char *help;
};

enum {
    OPTIONS_MAX = 192
};

extern const struct option OPTIONS[];
extern const size_t OPTION_COUNT;

/* Takes "batch-size", "batch_size" or "BATCH_SIZE". NULL if there is no such option. */
const struct option *option_find(struct span name);

/* For a name that the code itself spells out. */
const struct option *option_named(const char *name);

bool option_has_alias(const struct option *option, struct span name);

/* Whether it changes a job's result although the chief alone acts on it. */
bool option_shapes_input(const struct option *option);

/* The option with the most similar name. */
const struct option *option_nearest(struct span name);

#define VARIABLE_PREFIX "SOUNDER_"
#define COMMUNICATOR_PREFIX "FLAGS_communicator_"

/* "SOUNDER_BATCH_SIZE" */
struct variable_name {
    char text[NAME_BYTES + sizeof VARIABLE_PREFIX];
};
struct variable_name option_variable(const struct option *option);
