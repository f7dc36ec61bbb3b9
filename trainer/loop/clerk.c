#include "trainer/loop/clerk.h"

struct clerk {
    const struct job *job;
    struct fate *fate;
    struct saver *saver;
    struct validator *validator;
    struct progress *progress;
    struct books *books;
    struct async *async; /* NULL with nothing to train */
    struct books_news news;
    bool reported;
    bool all_trained;
    bool calls_pause;
    bool is_last_pause;
    struct wait pause_wait;
    uint64_t next_save;
    struct reach next_evaluation;
};

static bool log_steps(struct clerk *clerk, struct error *error)
{
    if (clerk->async) {
        clerk->progress->place = async_place(clerk->async);
    }
    for (size_t i = 0; i < clerk->news.step_count; i++) {
        if (!progress_step(clerk->progress, clerk->news.steps[i], error)) {
            return false;
        }
    }
    return progress_flush(clerk->progress, error);
}

static void follow_the_end(struct clerk *clerk)
{
    struct member *member = clerk->fate->member;
    if (member && clerk->news.retired && !clerk->reported) {
        member_report_trained(member);
        clerk->reported = true;
    }
    bool was = clerk->all_trained;
    clerk->all_trained =
        clerk->news.retired && (!member || member_totals(member, &(struct totals){0}));
    /* A step is logged before it is applied. */
    if (clerk->all_trained && !was && clerk->async) {
        clerk->progress->position.seconds = clock_seconds() - clerk->progress->start_s;
    }
}

static bool calls_pauses(const struct clerk *clerk)
{
    return clerk->saver->client || validator_leads(clerk->validator);
}

static bool is_time_to_save(struct clerk *clerk)
{
    return saver_is_due_by_clock(clerk->saver, clerk->progress) ||
           (clerk->saver->client && fate_stop_status(clerk->fate));
}

static uint64_t next_multiple(uint64_t reached, uint64_t steps)
{
    return steps == UNSET ? UINT64_MAX : (reached / steps + 1) * steps;
}

static void plan_pauses(struct clerk *clerk, struct reach reach)
{
    struct reach *evaluation = &clerk->next_evaluation;
    bool evaluates = validator_leads(clerk->validator) && !clerk->validator->stops;
    clerk->next_save =
        next_multiple(reach.steps, clerk->saver->client ? clerk->job->save_steps : UNSET);
    evaluation->steps =
        next_multiple(reach.steps, evaluates ? clerk->job->validation_steps : UNSET);
    evaluation->epoch = evaluates ? MAX(reach.epoch + 1, evaluation->epoch) : UINT64_MAX;
    books_set_limit(clerk->books,
                    (struct reach){MIN(clerk->next_save, evaluation->steps), evaluation->epoch});
}

/* The save at the job's end is not the clerk's. */
static bool use_pause(struct clerk *clerk, const struct position *cut, struct error *error)
{
    struct reach reach = books_reach(clerk->books);
    bool evaluates = clerk->is_last_pause || reach.steps >= clerk->next_evaluation.steps ||
                     reach.epoch >= clerk->next_evaluation.epoch;
    bool saves =
        !clerk->is_last_pause && (reach.steps >= clerk->next_save || is_time_to_save(clerk));
    bool ok = (!evaluates ||
               validator_run(clerk->validator, clerk->saver, clerk->progress, cut, error)) &&
              (!saves || saver_save(clerk->saver, clerk->progress, cut, error));
    plan_pauses(clerk, reach);
    return ok;
}

static void follow_validator(struct clerk *clerk)
{
    if (clerk->async && clerk->validator->client) {
        async_steer(clerk->async, clerk->validator->rate_scale, clerk->validator->stops);
    }
}

static bool await_rest(struct clerk *clerk, struct error *error)
{
    const struct patience *patience = fate_patience(clerk->fate);
    if (patience->held_up && atomic_load(patience->held_up)) {
        clerk->pause_wait = wait_begin(patience);
    }
    return wait_continue(&clerk->pause_wait, "the batches in flight, to save or evaluate", error);
}

/* Sets *done with the cut of a pause that was called after all had trained. */
static bool tend_pauses(struct clerk *clerk, struct position *cut, bool *done, struct error *error)
{
    if (!clerk->calls_pause) {
        clerk->calls_pause = clerk->all_trained || clerk->news.at_limit || is_time_to_save(clerk);
        clerk->is_last_pause = clerk->all_trained;
        if (clerk->calls_pause) {
            books_ask_pause(clerk->books, true);
            clerk->pause_wait = wait_begin(fate_patience(clerk->fate));
        }
        return true;
    }
    if (!clerk->news.has_cut) {
        return await_rest(clerk, error);
    }
    books_read_cut(clerk->books, cut);
    *done = clerk->is_last_pause;
    if (!use_pause(clerk, cut, error)) {
        return false;
    }
    follow_validator(clerk);
    books_ask_pause(clerk->books, false);
    clerk->calls_pause = false;
    return true;
}

static bool keep_books(struct clerk *clerk, struct position *end, struct error *error)
{
    for (bool done = false; !done;) {
        if (!books_await_news(clerk->books, &clerk->news, error) || !log_steps(clerk, error) ||
            (clerk->async && !async_follow_pause(clerk->async, &clerk->news, error))) {
            return false;
        }
        follow_validator(clerk);
        follow_the_end(clerk);
        if (!calls_pauses(clerk)) {
            done = clerk->all_trained;
        } else if (!tend_pauses(clerk, end, &done, error)) {
            return false;
        }
    }
    return true;
}

bool clerk_see_through(const struct setup *setup, struct client *client, struct fate *fate,
                       struct saver *saver, struct validator *validator, struct progress *progress,
                       bool trains, struct position *end, struct error *error)
{
    struct clerk clerk = {
        setup->job, fate,
        saver,      validator,
        progress,   .books = books_create(fate, setup->slices, &progress->position, error)};
    bool ok = clerk.books != NULL;
    if (ok && calls_pauses(&clerk)) {
        clerk.next_evaluation.epoch =
            position_mark(&progress->position, setup->slices.begin).epoch + 1;
        plan_pauses(&clerk, books_reach(clerk.books));
    }
    if (ok && trains) {
        clerk.async = async_start(setup, client, fate, clerk.books, &progress->position,
                                  validator->client ? validator->rate_scale : 1, error);
        ok = clerk.async != NULL;
    } else if (ok) {
        books_retire(clerk.books, 0);
    }
    ok = ok && keep_books(&clerk, end, error);
    if (!ok) {
        fate_fail(fate, error);
    }
    async_destroy(clerk.async);
    books_destroy(clerk.books);
    return ok;
}
