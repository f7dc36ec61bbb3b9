/* A trainer's way to the evaluation service on pserver 0, which keeps one message (a Note on the
 * wire) for each trainer. One thread at a time may use it. */
#pragma once

#include "common/cluster/member.h"

struct evaluation_client;

/* The arguments outlive it. */
struct evaluation_client *evaluation_client_create(const struct cluster_settings *cluster,
                                                   struct member *member, struct error *error);
void evaluation_client_destroy(struct evaluation_client *evaluations);

/* Replaces this trainer's message. Neither the topic nor the length is 0. */
bool evaluation_client_post(struct evaluation_client *evaluations, uint64_t topic,
                            struct span content, struct error *error);

struct evaluation_query {
    uint32_t trainer;
    uint64_t topic;
    bool other; /* any topic but that one */
    uint32_t wait_ms;
};

/* Sets *topic to the message's, or to 0 if the wait was in vain. */
bool evaluation_client_read(struct evaluation_client *evaluations, struct evaluation_query query,
                            uint64_t *topic, struct chars *content, struct error *error);
