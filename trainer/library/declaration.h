/* What a program asks of libsounder: its options, and its tables and tensors. */
#pragma once

#include "common/api/sounder.h"
#include "trainer/session/setup.h"

struct specs {
    const struct sounder_spec *items;
    size_t count;
};

/* Fails for options that need Sounder's own data or evaluations. */
bool declaration_check_options(const struct options *options, struct error *error);

/* Checks the parameters, and makes them the setup's model. Close the setup, also on failure. */
bool declaration_set_up(struct setup *setup, const struct options *options, struct specs tables,
                        struct specs tensors, struct error *error);
