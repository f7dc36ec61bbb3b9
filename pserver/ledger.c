#include "pserver/ledger.h"

bool ledger_enter(struct ledger *ledger, uint32_t trainer, const Sounder__Tally *tally,
                  struct error *error)
{
    struct account *account = &ledger->accounts[trainer];
    ledger->in_use = true;
    ledger->bounded = tally->bounded;
    if (trainer == 0) {
        loss_queue_drop(&ledger->steps, MIN(tally->steps_received, ledger->complete));
    }
    if (account->closed) {
        return true;
    }
    account->finished = MAX(account->finished, tally->finished);
    return loss_queue_read(&ledger->steps, tally->batches, &account->received, error);
}

bool ledger_balance(struct ledger *ledger, uint32_t trainers)
{
    struct pacer slowest[2] = {{UINT64_MAX, 0}, {UINT64_MAX, 0}};
    uint64_t fastest = 0;
    ledger->complete = loss_queue_end(&ledger->steps);
    for (uint32_t t = 0; t < trainers; t++) {
        const struct account *account = &ledger->accounts[t];
        struct pacer pacer = {account->finished, t};
        fastest = MAX(fastest, account->finished);
        if (!account->closed) {
            ledger->complete = MIN(ledger->complete, account->received);
        }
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
    ledger->slowest[0] = slowest[0];
    ledger->slowest[1] = slowest[1];
    return moved && ledger->bounded;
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
    out->message.slowest = other.finished;
    out->message.slowest_trainer = other.trainer;
    if (trainer == 0) {
        out->message.steps = loss_queue_write(&ledger->steps, ledger->complete, &out->steps);
    }
    return &out->message;
}

void ledger_close(struct ledger *ledger)
{
    loss_queue_close(&ledger->steps);
}
