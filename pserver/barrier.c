/* The sum of a round has the same bits however its pushes arrive, since they are kept by slice and
 * added only when all are here, in the order of slice_tree.h. A client that lost its connection may
 * push again: a repeat within the round replaces the original, and a repeat of the round that has
 * just ended is answered with that round's result. */
#include "pserver/barrier.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "pserver/spooled_push.h"

bool barrier_init(struct barrier *barrier, uint32_t slices, struct error *error)
{
    *barrier = (struct barrier){.slices = slices,
                                .pushes = allocate(slices, sizeof(struct push), error),
                                .covered = allocate(slices, sizeof(bool), error),
                                .order = allocate(slices, sizeof(struct push *), error)};
    return barrier->pushes && barrier->covered && barrier->order;
}

void barrier_close(struct barrier *barrier)
{
    for (size_t i = 0; barrier->pushes && i < barrier->slices; i++) {
        gradient_close(&barrier->pushes[i].gradient);
        spooled_gradient_destroy(barrier->pushes[i].spooled);
    }
    tree_adder_close(&barrier->adder);
    free(barrier->pushes);
    free(barrier->covered);
    free(barrier->order);
    *barrier = (struct barrier){0};
}

static bool is_repeat(const struct barrier *barrier, const struct push *push)
{
    return barrier->pushes[push->first_slice].slices == push->slices;
}

static bool check_push(const struct barrier *barrier, const struct push *push, struct error *error)
{
    if (!slice_tree_has_node(push, barrier->slices)) {
        return FAIL(error, STATUS_INVALID,
                    "%u slices from slice %u are not a node of the tree over %u slices",
                    push->slices, push->first_slice, barrier->slices);
    }
    if (!is_repeat(barrier, push) &&
        memchr(barrier->covered + push->first_slice, true, push->slices)) {
        return FAIL(error, STATUS_REFUSED, "the push from slice %u overlaps another",
                    push->first_slice);
    }
    return true;
}

bool barrier_offer(struct barrier *barrier, uint64_t round, struct push *pushes, size_t count,
                   uint64_t now_ms, enum barrier_verdict *verdict, struct error *error)
{
    bool repeats_last_round = count > 0 && barrier->round > 0 && round == barrier->round - 1;
    if (round != barrier->round && !repeats_last_round) {
        return FAIL(error, STATUS_FAILED,
                    "the trainer is at round %" PRIu64 " and the pserver at %" PRIu64
                    ", so one of them has lost its state",
                    round, barrier->round);
    }
    *verdict = BARRIER_PASSED;
    if (count == 0 || repeats_last_round) {
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        TRY(check_push(barrier, &pushes[i], error));
    }
    if (barrier->arrived == 0) {
        barrier->first_arrival_ms = now_ms;
    }
    for (size_t i = 0; i < count; i++) {
        struct push *place = &barrier->pushes[pushes[i].first_slice];
        /* A repeat replaces the original, which may be from a process that has since been
         * restarted. */
        barrier->arrived += is_repeat(barrier, &pushes[i]) ? 0 : pushes[i].slices;
        SWAP(struct push, *place, pushes[i]);
        memset(barrier->covered + place->first_slice, true, place->slices);
    }
    assert(barrier->arrived <= barrier->slices);
    *verdict = barrier->arrived == barrier->slices ? BARRIER_FULL : BARRIER_WAIT;
    return true;
}

size_t barrier_list_pushes(struct barrier *barrier)
{
    assert(barrier->arrived == barrier->slices);
    size_t count = 0;
    for (size_t slice = 0; slice < barrier->slices; slice += barrier->pushes[slice].slices) {
        barrier->order[count++] = &barrier->pushes[slice];
    }
    return count;
}

void barrier_start_over(struct barrier *barrier)
{
    for (size_t slice = 0; slice < barrier->slices; slice++) {
        barrier->pushes[slice].slices = 0;
        barrier->covered[slice] = false;
    }
    barrier->arrived = 0;
}

const struct gradient *barrier_sum(struct barrier *barrier, const struct schema *schema,
                                   struct error *error)
{
    size_t count = barrier_list_pushes(barrier);
    const struct push *root = &barrier->pushes[0];
    bool ok =
        slice_tree_sum(barrier->order, &count, barrier->slices, &barrier->adder, schema, error) &&
        gradient_check_sum(&root->gradient, error);
    assert(!ok || count == 1);
    barrier_start_over(barrier);
    if (!ok) {
        return NULL;
    }
    barrier->round++;
    barrier->last = push_result(root);
    return &root->gradient;
}

struct stall barrier_stall(const struct barrier *barrier)
{
    if (barrier->arrived == 0) {
        return (struct stall){0};
    }
    const bool *missing = memchr(barrier->covered, false, barrier->slices);
    assert(missing);
    return (struct stall){.stalled = true,
                          .slice = (uint32_t)(missing - barrier->covered),
                          .slices = barrier->slices,
                          .since_ms = barrier->first_arrival_ms};
}
