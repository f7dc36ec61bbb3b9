#include "trainer/eval/validator.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "trainer/eval/evaluate.h"

enum {
    FOLLOW_MS = 1000,
    GRACE_MS = 2000, /* for the others' shares, beyond as long again as the chief's own took */
};

static void update_steering(struct validator *validator)
{
    validator->rate_scale =
        validation_rate_scale(&validator->state, &validator->setup->job->optimizer);
    validator->stops = validation_stops(&validator->state, &validator->setup->job->evaluation);
}

static bool announce(struct validator *validator, bool calls, struct error *error)
{
    if (!validator->evaluations) {
        return true;
    }
    json_t *message = json_pack("{sbsbso}", "calls", calls, "recalls", validator->recalls, "state",
                                validation_to_json(&validator->state));
    char *text = json_dumps(message, JSON_COMPACT);
    json_decref(message);
    validator->topic = random_identity();
    bool ok = text ? evaluation_client_post(validator->evaluations, validator->topic, span_of(text),
                                            error)
                   : FAIL(error, STATUS_FAILED, "out of memory");
    free(text);
    return ok;
}

/* In geo mode the rates are those of each trainer's copy. */
static bool apply_outcome(struct validator *validator, struct error *error)
{
    const struct job *job = validator->setup->job;
    update_steering(validator);
    Sounder__Order order = SOUNDER__ORDER__INIT;
    order.action = SOUNDER__ACTION__ACTION_SCALE_RATES;
    order.scale = validator->rate_scale;
    TRY(announce(validator, false, error));
    if (job->optimizer.lr_schedule == SCHEDULE_PLATEAU && job->cluster.mode != MODE_GEO) {
        return client_exchange(
            validator->client,
            &(struct exchange){.order = &order, .checkpoint_reply = &(struct checkpoint_reply){0}},
            error);
    }
    return true;
}

static bool evaluate_for(struct validator *validator, uint64_t trainer,
                         struct model_metrics *metrics, struct error *error)
{
    const struct setup *setup = validator->setup;
    struct shard share = {(uint32_t)trainer, setup->assignment.rank.count};
    return evaluate_share(setup, &setup->dev, share, validator->client,
                          job_control_deadline(validator->control), metrics, error);
}

/* Waits a little for the chief's next message, and sets *calls if that calls for an evaluation. */
static bool read_message(struct validator *validator, bool *calls, struct error *error)
{
    uint64_t topic;
    *calls = false;
    TRY(evaluation_client_read(validator->evaluations,
                               (struct evaluation_query){0, validator->topic, true, FOLLOW_MS},
                               &topic, &validator->message, error));
    if (topic) {
        json_t *message = json_loadb(validator->message.items, validator->message.count, 0, NULL);
        validation_from_json(&validator->state, json_object_get(message, "state"));
        *calls = json_is_true(json_object_get(message, "calls"));
        validator->recalls = json_is_true(json_object_get(message, "recalls"));
        json_decref(message);
        validator->topic = topic;
        update_steering(validator);
    }
    return deadline_check_abandoned(job_control_deadline(validator->control), error);
}

static bool post_share(struct validator *validator, struct model_metrics *metrics,
                       struct error *error)
{
    struct chars *message = &validator->message;
    TRY(evaluate_for(validator, validator->setup->assignment.rank.index, metrics, error));
    TRY(model_metrics_pack(metrics, message, error));
    return evaluation_client_post(validator->evaluations, validator->topic,
                                  (struct span){message->items, message->count}, error);
}

static bool follow_once(struct validator *validator, struct error *error)
{
    bool calls;
    TRY(read_message(validator, &calls, error));
    struct model_metrics metrics = {.model = &validator->setup->model};
    bool ok = !calls || post_share(validator, &metrics, error);
    model_metrics_close(&metrics);
    return ok;
}

static void keep_following(void *context)
{
    struct validator *validator = context;
    struct error error;
    while (follow_once(validator, &error)) {
    }
    job_control_fail(validator->control, &error);
}

/* The coordinator keeps the deadline for the chief, and that one for its own waits. */
static bool follow_to_outcome(struct validator *validator, struct error *error)
{
    struct wait wait = wait_begin(job_control_deadline(validator->control));
    for (uint64_t before = validator->state.evaluations; validator->state.evaluations == before;) {
        if (wait_notice_due(&wait)) {
            log_info("waiting for %s (evaluating)",
                     validator->setup->assignment.number ? "the chief" : "trainer 0");
        }
        TRY(follow_once(validator, error));
    }
    return true;
}

bool validator_init(struct validator *validator, const struct setup *setup,
                    struct job_control *control, struct client *client, const struct schema *schema,
                    const struct validation *start, struct error *error)
{
    const struct job *job = setup->job;
    if (setup->dev.paths.count == 0 && !job_is_steered(job)) {
        return true;
    }
    validator->setup = setup;
    validator->control = control;
    validator->client =
        control->member ? client_create_remote(&job->cluster, (enum precision)job->model.precision,
                                               schema, control->member, &validator->meter, error)
                        : client_fork(client, error);
    TRY(validator->client);
    if (control->member) {
        validator->evaluations = evaluation_client_create(&job->cluster, control->member, error);
        TRY(validator->evaluations);
    }
    bool calls = false;
    if (start) {
        validator->state = *start;
    } else {
        TRY(read_message(validator, &calls, error));
    }
    if (validator_leads(validator)) {
        return apply_outcome(validator, error);
    }
    validator->topic = calls ? 0 : validator->topic; /* so that the call is heard again */
    bool keeps_step = job->cluster.mode == MODE_SYNC && setup->slices.begin < setup->slices.end;
    return keeps_step ||
           thread_start(&validator->follower, "evaluate", keep_following, validator, error);
}

void validator_close(struct validator *validator)
{
    thread_join(&validator->follower);
    evaluation_client_destroy(validator->evaluations);
    client_destroy(validator->client);
    free(validator->message.items);
}

static bool gather(struct validator *validator, struct model_metrics *metrics, struct error *error)
{
    uint64_t start_ms = clock_ms();
    TRY(announce(validator, true, error));
    TRY(evaluate_for(validator, 0, metrics, error));
    uint64_t until_ms = 2 * clock_ms() - start_ms + GRACE_MS;
    for (uint32_t t = 1; t < validator->setup->assignment.rank.count; t++) {
        struct chars *message = &validator->message;
        uint64_t topic = 0;
        uint64_t now_ms = clock_ms();
        struct evaluation_query query = {.trainer = t,
                                         .topic = validator->topic,
                                         .wait_ms = (uint32_t)(MAX(until_ms, now_ms) - now_ms)};
        TRY(evaluation_client_read(validator->evaluations, query, &topic, message, error));
        if (topic) {
            TRY(model_metrics_merge(metrics, (struct span){message->items, message->count}, error));
        } else {
            log_warning("%s %u is late with its share of --dev, which is evaluated here",
                        validator->setup->assignment.number ? "the trainer of rank" : "trainer", t);
            TRY(evaluate_for(validator, t, metrics, error));
        }
    }
    return true;
}

/* A model that could not be saved does not become the best. */
static bool record_evaluation(struct validator *validator, struct saver *saver,
                              const struct position *cut, struct quality quality,
                              struct error *error)
{
    const struct job *job = validator->setup->job;
    struct validation *state = &validator->state;
    if (job_is_steered(job) && isinf(quality_score(&quality, &job->evaluation))) {
        struct criterion criterion = quality_criterion(&quality, &job->evaluation);
        bool has_labels = criterion.head && criterion.head->figures.examples > 0;
        return FAIL(error, STATUS_INVALID,
                    "--metric is undefined on --dev, so it cannot steer the job; %s",
                    has_labels ? "try logloss" : "its labels are missing there");
    }
    struct evaluation former = state->best;
    uint64_t former_id = state->best_id;
    bool improves = validation_add(state, &(struct evaluation){cut->steps, cut->examples, quality},
                                   &job->evaluation);
    log_info("dev at step %" PRIu64 ": %s%s", cut->steps, quality_describe(&quality).text,
             improves ? ", the best so far" : "");
    if (!improves && job->optimizer.lr_schedule == SCHEDULE_PLATEAU) {
        log_info("the learning rates fall to %g of those given",
                 validation_rate_scale(state, &job->optimizer));
    }
    if (validation_stops(state, &job->evaluation)) {
        log_info("stopping early, after %" PRIu64 " evaluation%s with no improvement",
                 state->misses, text_plural(state->misses));
    }
    if (!improves || job->evaluation.early_stop == UNSET) {
        return true;
    }
    bool kept = true;
    state->best_id = random_identity() >> 1;
    bool ok =
        saver_saves(saver)
            ? saver_keep_best(saver, cut, &kept, error)
            : client_checkpoint_request(validator->client, SOUNDER__ACTION__ACTION_KEEP,
                                        state->best_id, NULL, &(struct checkpoint_reply){0}, error);
    if (!kept) {
        state->best = former;
        state->best_id = former_id;
    }
    return ok;
}

bool validator_run(struct validator *validator, struct saver *saver, struct training_log *log,
                   const struct position *cut, struct error *error)
{
    const struct validation *state = &validator->state;
    if (!validator->client || validator->setup->dev.paths.count == 0 ||
        validator->follower.started || validator->stops ||
        (state->evaluations > 0 && state->latest.trained_examples == cut->examples)) {
        return true;
    }
    if (!validator_leads(validator)) {
        return follow_to_outcome(validator, error);
    }
    double start_s = clock_seconds();
    struct model_metrics metrics = {.model = &validator->setup->model};
    struct quality quality;
    bool ok = gather(validator, &metrics, error) &&
              evaluate_conclude(&validator->setup->bad_lines->limit,
                                validator->setup->dev.holdout.reads_held ? "--dev-share" : "--dev",
                                &metrics, &quality, error);
    model_metrics_close(&metrics);
    TRY(ok);
    TRY(record_evaluation(validator, saver, cut, quality, error));
    TRY(apply_outcome(validator, error));
    log->start_s += clock_seconds() - start_s;
    return training_log_quality(log, "dev", cut->steps, &quality, error);
}

bool validator_begin_recall(struct validator *validator, struct error *error)
{
    validator->recalls = true;
    return announce(validator, false, error);
}
