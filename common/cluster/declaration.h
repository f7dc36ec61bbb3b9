/* A schema on the wire. */
#pragma once

#include "common/store/schema.h"
#include "proto/sounder.pb-c.h"

/* A message with room for its parts. It points into itself and at the schema, so neither moves. */
struct declaration {
    Sounder__Declaration message;
    Sounder__UpdateRule dense_rule;
    Sounder__UpdateRule sparse_rule;
    struct table_message {
        Sounder__Table table;
        Sounder__UpdateRule rule;
    } * tables;
    Sounder__Tensor *tensors;
};

/* Fills in the schema's fields. The caller adds those that describe the cluster. Call
 * declaration_close() afterwards, also on failure. A zeroed one is closed. */
bool declaration_init(struct declaration *declaration, const struct schema *schema,
                      struct error *error);
void declaration_close(struct declaration *declaration);

/* The schema has passed schema_check() if this succeeds. Call schema_close() afterwards, also on
 * failure. */
bool declaration_to_schema(const Sounder__Declaration *message, struct schema *schema,
                           struct error *error);

/* Turns away a process of another version or job. */
bool check_same_job(uint32_t protocol, const char *job_name, uint32_t servers,
                    const char *our_job_name, uint32_t our_servers, struct error *error);
