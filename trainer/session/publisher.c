#include "trainer/session/publisher.h"

#include "common/base/log.h"
#include "common/base/random.h"

bool publisher_claim(struct client *client, struct error *error)
{
    Sounder__Order order = SOUNDER__ORDER__INIT;
    order.id = random_identity();
    order.publication = true;
    struct exchange exchange = {.order = &order, .checkpoint_reply = &(struct checkpoint_reply){0}};
    order.action = SOUNDER__ACTION__ACTION_CLAIM;
    TRY(client_exchange(client, &exchange, error));
    order.action = SOUNDER__ACTION__ACTION_PROBE;
    return client_exchange(client, &exchange, error);
}

/* The gates judge only the final model, so none before it may reach serving. */
bool publisher_init(struct publisher *publisher, struct background_save like, uint64_t steps,
                    struct error *error)
{
    like.publishes = true;
    publisher->is_periodic = !evaluation_has_gates(&like.setup->job->evaluation);
    publisher->last_s = clock_seconds();
    publisher->last_steps = steps;
    if (!publisher->is_periodic) {
        log_info("the job has a gate, so it publishes only its final model, if that passes");
    }
    return background_save_init(&publisher->publication, like, error);
}

void publisher_close(struct publisher *publisher)
{
    background_save_close(&publisher->publication);
}

bool publisher_is_due_by_clock(const struct publisher *publisher)
{
    const struct background_save *publication = &publisher->publication;
    return publisher->is_periodic && !publication->is_under_way &&
           publication->log->position.steps > publisher->last_steps &&
           clock_seconds() - publisher->last_s >= publication->setup->job->saving.publish_seconds;
}

bool publisher_publish(struct publisher *publisher, const struct position *cut, struct error *error)
{
    struct background_save *publication = &publisher->publication;
    background_save_make_way(publication);
    publisher->last_s = clock_seconds();
    publisher->last_steps = publication->log->position.steps;
    if (background_save_has(publication, cut)) {
        return true;
    }
    struct manifest manifest;
    background_save_describe(publication, cut, random_identity() >> 1, &manifest);
    return background_save_begin(publication, &manifest, error);
}

bool publisher_poll(struct publisher *publisher, struct error *error)
{
    if (!publisher->is_periodic) {
        return true;
    }
    const struct background_save *publication = &publisher->publication;
    const struct position *position = &publication->log->position;
    bool is_due = position->steps > publisher->last_steps &&
                  (position->steps % publication->setup->job->saving.publish_steps == 0 ||
                   publisher_is_due_by_clock(publisher));
    return !is_due || publisher_publish(publisher, position, error);
}

bool publisher_finish(struct publisher *publisher, const struct position *cut, struct error *error)
{
    struct background_save *publication = &publisher->publication;
    if (!publication->client) {
        return true;
    }
    do {
        TRY(publisher_publish(publisher, cut, error));
        background_save_wait(publication);
    } while (background_save_lost_delta(publication));
    return publication->is_whole ||
           FAIL(error, STATUS_FAILED, "the final model could not be published%s%s",
                *publication->failure ? ": " : "", publication->failure);
}
