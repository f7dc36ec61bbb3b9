/* Evaluation on --dev, and what follows from it: the best model, a plateau's decays, an early stop.
 *
 * The chief leads, while the pservers are at rest. Its message on the evaluation service calls for
 * an evaluation, each trainer posts the metrics of its share, and the next message has the outcome.
 * The chief does a share that is late itself, which gives the same figures, so no trainer can hold
 * an evaluation up.
 */
#pragma once

#include "trainer/client/evaluation_client.h"
#include "trainer/session/saver.h"

/* A zeroed one belongs to a job that has nothing to do with --dev, and does nothing. */
struct validator {
    const struct setup *setup;
    struct job_control *control;
    struct client *client;
    struct meter meter;                    /* evaluation is not training's traffic */
    struct evaluation_client *evaluations; /* NULL if there is no cluster */
    struct thread follower;                /* of a trainer that does not keep step with the chief */
    uint64_t topic;                        /* of the chief's message, as last seen */
    struct chars message;
    struct validation state;
    bool recalls; /* the last weights have been saved, and the pservers may hold the best by now */

    /* Any thread may read these. */
    atomic_bool stops;
    _Atomic double rate_scale;
};

/* `client` has declared `schema`. The chief passes the state that the job starts with, before the
 * start; a trainer that joins later passes NULL, and reads it from the evaluation service. */
bool validator_init(struct validator *validator, const struct setup *setup,
                    struct job_control *control, struct client *client, const struct schema *schema,
                    const struct validation *start, struct error *error);

/* A follower helps until the job has ended, so this waits for that. */
void validator_close(struct validator *validator);

static inline bool validator_leads(const struct validator *validator)
{
    return validator->client && setup_is_chief(validator->setup);
}

/* Evaluates the model, which is at rest at `cut`, unless that has been done. In sync mode every
 * trainer calls it, and otherwise the chief. */
bool validator_run(struct validator *validator, struct saver *saver, struct training_log *log,
                   const struct position *cut, struct error *error);

/* Sets `recalls`, also for a chief that takes this one's place. */
bool validator_begin_recall(struct validator *validator, struct error *error);
