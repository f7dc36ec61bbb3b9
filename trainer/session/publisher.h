/* --publish: when the chief publishes the weights for serving. */
#pragma once

#include "trainer/session/background_save.h"

/* A zeroed one publishes nothing. */
struct publisher {
    struct background_save publication;
    bool is_periodic; /* otherwise it publishes only the final model */
    double last_s;
    uint64_t last_steps;
};

/* Before the job starts: takes the folder, and checks that every pserver sees it. */
bool publisher_claim(struct client *client, struct error *error);

/* `like` is as for background_save_init(). The job starts at `steps`. */
bool publisher_init(struct publisher *publisher, struct background_save like, uint64_t steps,
                    struct error *error);
void publisher_close(struct publisher *publisher);

/* After --publish-seconds, if the job has moved on and the one before is done. */
bool publisher_is_due_by_clock(const struct publisher *publisher);

/* The pservers are at rest, at `cut`. Publishes, unless nothing has changed. */
bool publisher_publish(struct publisher *publisher, const struct position *cut,
                       struct error *error);

/* For sync mode, between rounds: the same if it is due. */
bool publisher_poll(struct publisher *publisher, struct error *error);

/* Publishes the job's final model, and fails unless that is whole. */
bool publisher_finish(struct publisher *publisher, const struct position *cut, struct error *error);
