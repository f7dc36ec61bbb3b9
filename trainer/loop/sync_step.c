#include "trainer/loop/sync_step.h"

#include <stdlib.h>

bool sync_step_init(struct sync_step *step, struct session *session, struct error *error)
{
    size_t count = session->setup.slices.end - session->setup.slices.begin;
    *step = (struct sync_step){.session = session,
                               .pushes = allocate(count, sizeof(struct push), error),
                               .sums = allocate(count, sizeof(struct push *), error),
                               .adder.shard = {0, 1}};
    step->slice_count = step->pushes ? count : 0;
    step->exchange.pushes = step->sums;
    return step->pushes && step->sums;
}

void sync_step_close(struct sync_step *step)
{
    for (size_t i = 0; i < step->slice_count; i++) {
        gradient_close(&step->pushes[i].gradient);
    }
    tree_adder_close(&step->adder);
    free(step->pushes);
    free(step->sums);
    free(step->exchange.pulls.items);
}

bool sync_step_sum(struct sync_step *step, bool end_of_epoch, struct error *error)
{
    const struct setup *setup = &step->session->setup;
    for (size_t i = 0; i < step->slice_count; i++) {
        step->sums[i] = &step->pushes[i];
        step->pushes[i].first_slice = (uint32_t)(setup->slices.begin + i);
        step->pushes[i].slices = 1;
        step->pushes[i].end_of_epoch = end_of_epoch;
    }
    step->exchange.push_count = step->slice_count;
    TRY(slice_tree_sum(step->sums, &step->exchange.push_count, (uint32_t)setup->job->cluster.slices,
                       &step->adder, &setup->model.schema, error));
    for (size_t i = 0; i < step->exchange.push_count; i++) {
        TRY(gradient_check(&step->sums[i]->gradient, step->session->log.position.steps + 1, error));
    }
    return true;
}

bool sync_step_exchange(struct sync_step *step, struct error *error)
{
    struct training_log *log = &step->session->log;
    TRY(client_exchange(step->session->client, &step->exchange, error));
    struct round_result result = step->exchange.result;
    struct loss loss = {
        .examples = result.examples, .sum = result.loss, .bad_lines = result.bad_lines};
    return loss.examples == 0 ? training_log_skip_lines(log, loss.bad_lines, error)
                              : training_log_step(log, loss, error);
}

bool sync_finish(struct session *session, struct error *error)
{
    struct member *member = session->control.member;
    session->end = session->log.position;
    TRY(validator_run(&session->validator, &session->saver, &session->log, &session->end, error));
    if (member) {
        member_report_trained(member);
        TRY(member_await_all_trained(member, error));
    }
    return true;
}
