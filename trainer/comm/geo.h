/* Geo mode, as a client that stands in front of another. Gradients are applied to a local copy of
 * the model. Every --geo-steps batches, what that has changed is pushed, divided by the trainers
 * that train at the same time, and the copy takes in what the others have changed. Any thread may
 * use it. */
#pragma once

#include "trainer/client/client.h"

/* How a trainer's own batches move the learning rates' schedule. */
struct geo_pace {
    uint64_t batches_done;
    uint64_t batches; /* so many make */
    uint64_t steps;   /* so many steps */
};

/* `shared` was declared with schema_share_for_geo(). It and the settings outlive the client. Call
 * geo_follow_window() next. */
struct client *geo_create(const struct communicator_settings *settings, const struct schema *schema,
                          struct client *shared, struct geo_pace pace, struct error *error);

/* Pushes what has changed since the last push. */
bool geo_flush(struct client *client, struct error *error);
/* Whether nothing has. */
bool geo_is_flushed(struct client *client);

/* Sets the local copy's store->rate_scale. */
void geo_scale_rates(struct client *client, double scale);

/* Says how many trainers train at the same time. While they take turns, a pull of the dense weights
 * at the start of an interval goes to the pservers. */
void geo_follow_window(struct client *client, uint64_t concurrent, bool takes_turns);
