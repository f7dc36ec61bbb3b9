/* A trainer's life cycle in one generation of a job. The daemon and libsounder both run it:
 *
 *   join      meet the job's other members                     session_join()
 *   restore   load a checkpoint or starting weights, declare   session_start()
 *   step      train                                            trainer/loop
 *   save      at a step, a time or a request to stop           saver.h
 *   finish    wait for the others, and save a last time        sync_finish(), supervisor_finish()
 *
 * One trainer is the chief, as in TensorFlow: it restores, saves, leads evaluations and writes the
 * job's outputs. When a pserver is lost, the generation ends. Every wait of the session then fails,
 * and the caller closes it and starts a new one, which resumes from the last checkpoint.
 * When the slices pass to other trainers, the session ends likewise, and the next one goes on from
 * the weights that the pservers hold. */
#pragma once

#include "trainer/eval/validator.h"
#include "trainer/session/job_files.h"
#include "trainer/session/publisher.h"
#include "trainer/session/saver.h"

/* What a process carries from one session to the next, when it gets a new assignment. */
struct handover {
    struct member_identity identity;
    struct training_log log; /* closed */
    uint64_t version;        /* as in the session, and of that log; 0 if there is none */
    double saved_s;          /* when it last saved, if it was the chief; else 0 */
};

/* It must not move. */
struct session {
    const struct options *options;
    const struct handover *handover; /* NULL if this process takes no other assignment */
    const float *initial_dense;      /* if set, the dense weights that a new job starts from */
    struct setup setup;
    struct job_control control;
    struct config_signature signature; /* what the job's trainers must agree on */
    struct schema schema;              /* as the pservers know it */
    struct client *client;
    struct job_files files;
    struct manifest start; /* other trainers than the chief know only its position */
    bool resumes;          /* that is a checkpoint's */
    struct arrival arrival;
    struct position end; /* where the job stands once all have trained, if it saves or evaluates */
    struct training_log log;
    uint64_t version; /* in sync mode, of the weights at the log's position; 0 if unknown */
    struct manifest continued; /* with an id, the checkpoint of --continue-from that was loaded */
    struct saver saver;
    struct publisher publisher;
    struct validator validator;
};

/* The caller fills in the setup next. `options` outlives the session. */
void session_init(struct session *session, const struct options *options);

/* Starts the heartbeats, unless this trainer works alone. `config` needs only the kernels, and any
 * failure and hook. */
bool session_join(struct session *session, struct member_config config, struct error *error);

/* Waits for the other members, and for the chief to give the pservers their starting weights. */
bool session_start(struct session *session, struct error *error);

/* For sync mode, between rounds: publishes and saves, if that is due. If the job is to stop, it
 * also ends it, and fails. */
bool session_save_if_due(struct session *session, struct error *error);

/* Waits for the session's threads, so the job must have ended for this trainer. */
void session_stop(struct session *session);
/* Once it has stopped and its member is over: whether the trainer has a new assignment. If so,
 * brings *handover up to date for the next session. */
bool session_hand_over(struct session *session, struct handover *handover);
/* Also waits until the member is over. */
void session_close(struct session *session);
