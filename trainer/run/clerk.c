#include "trainer/run/clerk.h"

struct clerk {
    struct fate *fate;
    struct saver *saver;
    struct progress *progress;
    struct books *books;
    struct async *async; /* NULL with nothing to train */
    struct books_news news;
    bool reported;
    bool all_trained;
    bool calls_pause;
    bool is_last_pause;
    struct wait pause_wait;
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

static bool save_is_due(struct clerk *clerk)
{
    return clerk->all_trained || clerk->news.at_limit || saver_is_due_by_clock(clerk->saver) ||
           fate_stop_status(clerk->fate);
}

static bool await_rest(struct clerk *clerk, struct error *error)
{
    const struct patience *patience = fate_patience(clerk->fate);
    if (patience->held_up && atomic_load(patience->held_up)) {
        clerk->pause_wait = wait_begin(patience);
    }
    return wait_continue(&clerk->pause_wait, "the batches in flight, to save", error);
}

/* Sets *done with the cut of a pause that was called after all had trained. */
static bool tend_saves(struct clerk *clerk, struct position *cut, bool *done, struct error *error)
{
    if (!clerk->calls_pause) {
        clerk->calls_pause = save_is_due(clerk);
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
    if (!*done && !saver_save(clerk->saver, clerk->progress, cut, error)) {
        return false;
    }
    books_set_limit(clerk->books, clerk->saver->setup->job->save_steps);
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
        follow_the_end(clerk);
        if (!clerk->saver->client) {
            done = clerk->all_trained;
        } else if (!tend_saves(clerk, end, &done, error)) {
            return false;
        }
    }
    return true;
}

bool clerk_see_through(const struct setup *setup, struct client *client, struct fate *fate,
                       struct saver *saver, struct progress *progress, bool trains,
                       struct position *end, struct error *error)
{
    struct clerk clerk = {fate, saver, progress,
                          .books = books_create(fate, setup->slices, &progress->position, error)};
    bool ok = clerk.books != NULL;
    if (ok && saver->client) {
        books_set_limit(clerk.books, setup->job->save_steps);
    }
    if (ok && trains) {
        clerk.async = async_start(setup, client, fate, clerk.books, &progress->position, error);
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
