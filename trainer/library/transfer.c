#include "trainer/library/transfer.h"

#include "common/base/gauges.h"

#include <stdlib.h>
#include <string.h>

bool transfer_init(struct session *session, struct error *error)
{
    const struct job *job = session->setup.job;
    session->pushes = allocate(session_own_slices(session), sizeof(struct push), error);
    session->sums = allocate(session_own_slices(session), sizeof(struct push *), error);
    if (!session->pushes || !session->sums || job->cluster.mode == MODE_SYNC) {
        return session->pushes && session->sums;
    }
    struct communicator_config config = communicator_config_for(&job->cluster, &job->communicator);
    session->communicator = communicator_create(&config, session_schema(session), session->client,
                                                (struct applied_hook){0}, error);
    return session->communicator != NULL;
}

void transfer_close(struct session *session)
{
    communicator_destroy(session->communicator);
    for (size_t i = 0; session->pushes && i < session_own_slices(session); i++) {
        gradient_close(&session->pushes[i].gradient);
    }
    for (size_t t = 0; t < TABLES_MAX; t++) {
        id_group_close(&session->ids[t]);
        free(session->rows[t].items);
    }
    free(session->pushes);
    free(session->sums);
    gradient_close(&session->scratch);
    dedup_close(&session->dedup);
}

bool transfer_take_ids(struct session *session, const struct sounder_rows *rows,
                       struct error *error)
{
    const struct schema *schema = session_schema(session);
    for (size_t t = 0; t < schema->table_count; t++) {
        struct id_group *ids = &session->ids[t];
        size_t count = rows ? rows[t].count : 0;
        if (count > BATCH_IDS_MAX || (count > 0 && (!rows[t].ids || !rows[t].values))) {
            return FAIL(error, STATUS_INVALID,
                        "%s: the ids or values are missing, or there are more than %d",
                        schema->tables[t].name, BATCH_IDS_MAX);
        }
        TRY(ARRAY_RESIZE(&ids->keys, count, error));
        for (size_t i = 0; i < count; i++) {
            ids->keys.items[i] = key_of_id(rows[t].ids[i]);
        }
        TRY(dedup_group(&session->dedup, ids, error));
    }
    return true;
}

/* Outside sync mode the others push on, so no checkpoint is ever up to date. */
static struct saver *saver_of(struct session *session)
{
    session->saver.has_latest &= !session->communicator;
    return &session->saver;
}

/* Trainer 0 answers a pserver's request to save and stop, and then fails. A job that does not save
 * is ended by the pserver itself. */
static bool answer_stop(struct session *session, struct error *error)
{
    struct training_log *log = &session->log;
    int stop_status = session->saver.client ? job_control_stop_status(&session->control) : 0;
    if (stop_status && session->finished && session->saver.manifest.final) {
        job_control_stop_now(&session->control, stop_status);
        return FAIL(error, STATUS_FAILED, "the job has ended");
    }
    if (stop_status) {
        TRY(transfer_wait(session, error));
        TRY(saver_save(saver_of(session), log, &log->position, error));
    }
    return true;
}

bool transfer_pull(struct session *session, const struct sounder_rows *rows, float *dense,
                   struct error *error)
{
    TRY(answer_stop(session, error));
    const struct schema *schema = session_schema(session);
    struct row_pull pulls[TABLES_MAX];
    for (size_t t = 0; t < schema->table_count; t++) {
        const struct keys *keys = &session->ids[t].distinct;
        TRY(ARRAY_RESERVE(&session->rows[t], keys->count * schema->tables[t].width, error));
        pulls[t] = (struct row_pull){t, keys->items, keys->count, session->rows[t].items};
    }
    bool shares = dense && session->shares_weights;
    struct exchange exchange = {.pulls = {pulls, schema->table_count, 0},
                                .dense = shares ? NULL : dense};
    if (session->communicator) {
        TRY(communicator_await_fresh(session->communicator, error));
    }
    TRY(client_exchange(session->client, &exchange, error));
    if (shares) {
        array_copy(dense, 0, communicator_weights(session->communicator),
                   schema_dense_count(schema), sizeof(float));
        session->shares_weights = false;
    }
    for (size_t t = 0; rows && t < schema->table_count; t++) {
        size_t width = schema->tables[t].width;
        struct lookup lookup = {session->ids[t].index.items, 1, width};
        simd->gather((struct matrix){rows[t].values, rows[t].count, width, width}, pulls[t].rows,
                     lookup);
    }
    return true;
}

static bool add_up_rows(struct sparse_gradient *sum, const struct id_group *ids, float *values,
                        size_t width, struct error *error)
{
    TRY(ARRAY_APPEND(&sum->keys, ids->distinct.items, ids->distinct.count, error));
    TRY(ARRAY_RESIZE(&sum->values, ids->distinct.count * width, error));
    memset(sum->values.items, 0, sum->values.count * sizeof(float));
    simd->scatter_add(sum->values.items, (struct matrix){values, ids->keys.count, width, width},
                      (struct lookup){ids->index.items, 1, width});
    return true;
}

static void scale(struct floats *values, float factor)
{
    for (size_t i = 0; i < values->count; i++) {
        values->items[i] *= factor;
    }
}

bool transfer_take_gradient(struct session *session, const struct sounder_gradient *gradient,
                            struct error *error)
{
    const struct schema *schema = session_schema(session);
    struct gradient *own = &session->pushes[session->pushed].gradient;
    gradient_clear(own);
    if (gradient->examples == 0) {
        return true;
    }
    if (gradient->examples > UINT32_MAX || (!gradient->dense && schema->tensor_count > 0)) {
        return FAIL(error, STATUS_INVALID,
                    "the gradient lacks its dense part, or has 2^32 examples or more");
    }
    own->examples = gradient->examples;
    own->loss = gradient->loss;
    bool ok = transfer_take_ids(session, gradient->rows, error) &&
              ARRAY_APPEND(&own->dense, gradient->dense, schema_dense_count(schema), error);
    for (size_t t = 0; ok && gradient->rows && t < schema->table_count; t++) {
        ok = gradient->rows[t].count == 0 ||
             add_up_rows(&own->tables[t], &session->ids[t], gradient->rows[t].values,
                         schema->tables[t].width, error);
    }
    if (!ok) {
        return false;
    }
    TRY(gradient_check(own, session->log.position.steps + 1, error));
    if (session->setup.job->optimizer.clip_norm > 0) {
        gradient_clip(own, schema, session->setup.job->optimizer.clip_norm * (double)own->examples);
    }
    for (size_t t = 0; session->communicator && t <= schema->table_count; t++) {
        scale(t < schema->table_count ? &own->tables[t].values : &own->dense,
              1 / (float)own->examples);
    }
    return true;
}

static bool count_step(struct session *session, struct loss loss, struct error *error)
{
    struct training_log *log = &session->log;
    bool ok = loss.examples == 0 || training_log_step(log, loss, error);
    gauge_set(GAUGE_STEP, (double)log->position.steps);
    return ok && answer_stop(session, error);
}

/* The slices that have not been pushed are empty. *dry says whether this trainer has finished, and
 * then whether all have. */
static bool end_round(struct session *session, bool *end_of_epoch, struct error *error)
{
    struct exchange exchange = {.pushes = session->sums, .push_count = session_own_slices(session)};
    for (size_t i = 0; i < exchange.push_count; i++) {
        struct push *push = session->sums[i] = &session->pushes[i];
        *push = (struct push){(uint32_t)(session->setup.slices.begin + i), 1, *end_of_epoch,
                              .gradient = push->gradient};
        if (i >= session->pushed) {
            gradient_clear(&push->gradient);
        }
    }
    session->pushed = 0;
    bool ok = slice_tree_sum(session->sums, &exchange.push_count,
                             (uint32_t)session->setup.job->cluster.slices, &session->scratch,
                             session_schema(session), error) &&
              client_exchange(session->client, &exchange, error);
    *end_of_epoch = exchange.result.end_of_epoch;
    return ok &&
           count_step(session, (struct loss){exchange.result.examples, .sum = exchange.result.loss},
                      error);
}

bool transfer_push(struct session *session, struct error *error)
{
    if (!session->communicator) {
        return ++session->pushed < session_own_slices(session) ||
               end_round(session, &(bool){false}, error);
    }
    struct gradient *gradient = &session->pushes[0].gradient;
    struct loss loss = {gradient->examples, .sum = gradient->loss};
    session->shares_weights = loss.examples > 0;
    if (loss.examples != 0) {
        TRY(communicator_submit(session->communicator, 0, 0, gradient, error));
    }
    return count_step(session, loss, error);
}

bool transfer_wait(struct session *session, struct error *error)
{
    if (!session->communicator) {
        return true;
    }
    session->shares_weights = false;
    communicator_hurry(session->communicator, true);
    bool ok = communicator_drain(session->communicator, error);
    communicator_hurry(session->communicator, false);
    return ok;
}

bool transfer_save(struct session *session, bool final, struct error *error)
{
    struct training_log *log = &session->log;
    return (final ? saver_finish : saver_save_and_wait)(saver_of(session), log, &log->position,
                                                        error);
}

bool transfer_finish(struct session *session, struct error *error)
{
    bool ok = transfer_wait(session, error);
    for (bool end_of_epoch = session->communicator || session->finished; ok && !end_of_epoch;) {
        end_of_epoch = true;
        ok = end_round(session, &end_of_epoch, error);
    }
    struct member *member = session->control.member;
    if (ok && member) {
        member_report_trained(member);
        ok = member_await_all_trained(member, session->saver.client != NULL, error)
                 ? answer_stop(session, error)
                 : member_await_end(member).exit_status == EXIT_DONE;
    }
    return ok && training_log_sync(&session->log, error);
}
