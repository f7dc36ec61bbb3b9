#include "common/cluster/ledger.h"

#include <string.h>

void ledger_open(struct ledger *ledger, uint32_t trainers, const struct position *start)
{
    uint64_t steps = start->steps;
    ledger->trainers = trainers;
    ledger->steps.first = steps;
    ledger->logged_examples = start->examples;
    ledger->logged_bad_lines = start->bad_lines;
    ledger->cut = *start;
    ledger->cut.mark_count = start->slices;
    for (size_t slice = 0; slice < start->slices; slice++) {
        ledger->cut.marks[slice] = position_mark(start, slice);
    }
    for (uint32_t t = 0; t < trainers; t++) {
        ledger->accounts[t] = (struct account){steps, steps, steps, steps, 0, false, false};
    }
    ledger_balance(ledger);
}

void ledger_close(struct ledger *ledger)
{
    loss_queue_close(&ledger->steps);
}

static bool take_marks(struct position *cut, const Sounder__Tally *tally, struct error *error)
{
    size_t count = tally->n_marks / MARK_NUMBERS;
    if (tally->first_slice + count > SLICES_MAX) {
        return FAIL(error, STATUS_INVALID, "the tally's slices are out of range");
    }
    for (size_t i = 0; i < count; i++) {
        struct mark *mark = &cut->marks[tally->first_slice + i];
        cut->examples -= mark->examples;
        cut->bad_lines -= mark->bad_lines;
        memcpy(mark, tally->marks + i * MARK_NUMBERS, sizeof *mark);
        cut->examples += mark->examples;
        cut->bad_lines += mark->bad_lines;
    }
    cut->mark_count = MAX(cut->mark_count, tally->first_slice + count);
    return true;
}

bool ledger_enter(struct ledger *ledger, uint32_t trainer, const Sounder__Tally *tally,
                  struct error *error)
{
    struct account *account = &ledger->accounts[trainer];
    ledger->bounded = tally->bounded;
    for (struct loss step; trainer == 0 &&
                           ledger->steps.first < MIN(tally->steps_logged, ledger->complete) &&
                           loss_queue_pop(&ledger->steps, &step);) {
        ledger->logged_examples += step.examples;
        ledger->logged_bad_lines += step.bad_lines;
        ledger->cut.loss = step.examples ? step.sum / (double)step.examples : ledger->cut.loss;
    }
    if (account->closed) {
        return true;
    }
    account->begun = MAX(account->begun, tally->begun);
    account->finished = MAX(account->finished, tally->finished);
    if (!loss_queue_read(&ledger->steps, tally->batches, &account->received, error)) {
        return false;
    }
    /* A batch that is settled is never trained on again, so its loss must be here first. */
    if (tally->settled < account->settled || tally->settled > account->received) {
        return true;
    }
    account->settled = tally->settled;
    account->paused = tally->paused ? tally->paused : account->paused;
    return take_marks(&ledger->cut, tally, error);
}

static uint64_t in_flight(const struct account *account)
{
    return account->begun - MIN(account->settled, account->begun);
}

void ledger_replace(struct ledger *ledger, uint32_t trainer)
{
    struct account *account = &ledger->accounts[trainer];
    ledger->repeated_batches += in_flight(account);
    account->begun = account->settled;
    account->paused = 0;
    ledger->pause_wanted = trainer == 0 ? 0 : ledger->pause_wanted;
}

/* Returns whether the slowest trainers have moved. */
static bool rank_trainers(struct ledger *ledger)
{
    struct pacer slowest[2] = {{UINT64_MAX, 0}, {UINT64_MAX, 0}};
    uint64_t fastest = 0;
    for (uint32_t t = 0; t < ledger->trainers; t++) {
        const struct account *account = &ledger->accounts[t];
        struct pacer pacer = {account->finished, t};
        fastest = MAX(fastest, account->finished);
        for (size_t rank = 0; rank < 2 && !account->closed && !account->away; rank++) {
            if (pacer.finished < slowest[rank].finished) {
                SWAP(struct pacer, pacer, slowest[rank]);
            }
        }
    }
    if (slowest[0].finished < fastest) {
        ledger->staleness_max = MAX(ledger->staleness_max, fastest - slowest[0].finished);
    }
    bool moved = slowest[0].finished != ledger->slowest[0].finished ||
                 slowest[1].finished != ledger->slowest[1].finished;
    memcpy(ledger->slowest, slowest, sizeof slowest);
    return moved;
}

bool ledger_balance(struct ledger *ledger)
{
    uint64_t pause = ledger->accounts[0].away ? 0 : ledger->pause_wanted;
    bool at_rest = pause != 0;
    ledger->complete = loss_queue_end(&ledger->steps);
    ledger->cut.steps = ledger->complete;
    ledger->cut.totals = (struct totals){0};
    for (uint32_t t = 0; t < ledger->trainers; t++) {
        struct account *account = &ledger->accounts[t];
        account->paused = pause == ledger->pause ? account->paused : 0;
        if (!account->closed) {
            ledger->complete = MIN(ledger->complete, account->received);
            ledger->cut.steps = MIN(ledger->cut.steps, account->settled);
            ledger->cut.totals.repeated_batches += in_flight(account);
            at_rest &= account->away || account->paused == pause;
        }
    }
    bool news = pause != ledger->pause || at_rest != ledger->at_rest;
    ledger->pause = pause;
    ledger->at_rest = at_rest;
    return (rank_trainers(ledger) && ledger->bounded) || news;
}

bool ledger_is_delivered(const struct ledger *ledger)
{
    return ledger->steps.first == loss_queue_end(&ledger->steps);
}

Sounder__Standing *ledger_write(const struct ledger *ledger, uint32_t trainer,
                                struct standing_message *out)
{
    struct pacer other = ledger->slowest[ledger->slowest[0].trainer == trainer];
    sounder__standing__init(&out->message);
    out->message.batches_received = ledger->accounts[trainer].received;
    out->message.settled = ledger->accounts[trainer].settled;
    out->message.slowest = other.finished;
    out->message.slowest_trainer = other.trainer;
    out->message.logged = ledger->steps.first;
    out->message.pause = ledger->pause;
    if (trainer == 0) {
        out->message.steps = loss_queue_write(&ledger->steps, ledger->complete, &out->steps);
        out->message.cut = ledger->at_rest ? position_write(&ledger->cut, &out->cut) : NULL;
    }
    return &out->message;
}

Sounder__Position *ledger_write_start(const struct ledger *ledger, struct position_message *out)
{
    Sounder__Position *start = position_write(&ledger->cut, out);
    start->steps = ledger->steps.first;
    start->examples = ledger->logged_examples;
    start->bad_lines = ledger->logged_bad_lines;
    return start;
}
