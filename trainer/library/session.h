/* A libsounder client's part in one generation of a job: a trainer without data or layers. */
#pragma once

#include "common/api/sounder.h"
#include "common/data/dedup.h"
#include "trainer/comm/communicator.h"
#include "trainer/session/saver.h"

struct session {
    struct setup setup;
    struct config_signature signature;
    struct job_control control;
    struct client *client;
    struct manifest start;
    struct training_log log;
    struct saver saver;
    bool finished;

    /* For transfer.c */
    struct communicator *communicator; /* outside sync mode */
    bool shares_weights; /* the communicator's dense weights are the ones to give out */
    struct push *pushes; /* for each own slice */
    struct push **sums;
    size_t pushed; /* of those, in this step */
    struct gradient scratch;
    struct dedup dedup;
    struct id_group ids[TABLES_MAX];
    struct floats rows[TABLES_MAX];
};

struct specs {
    const struct sounder_spec *items;
    size_t count;
};

/* Fails for options that only Sounder's own trainer can honour. */
bool session_check_options(const struct options *options, struct error *error);

/* Checks the parameters, and meets nobody yet. `options` outlives the session. */
struct session *session_create(const struct options *options, struct specs tables,
                               struct specs tensors, struct error *error);
bool session_join(struct session *session, struct sounder_place *place, struct error *error);
/* Ends the job, or waits for its end, as sounder_close() does. */
void session_destroy(struct session *session);

static inline const struct schema *session_schema(const struct session *session)
{
    return &session->setup.model.schema;
}

static inline size_t session_own_slices(const struct session *session)
{
    return session->setup.slices.end - session->setup.slices.begin;
}
