/* Sync mode in the simulation, through the real barrier. A shard's weights are a hash of the sums
 * that it has applied, so a round that is lost, repeated or mixed with another shows at once. */
#include "pserver/barrier.h"
#include "tests/unit/simulation.h"

enum {
    STEPS = 120,
    SAVE_STEPS = 3
};

struct shard_state {
    uint64_t steps;
    uint64_t weights;
};

static struct barrier barriers[SERVERS];
static struct shard_state shards[SERVERS], partial[SERVERS], saved[SERVERS];
static uint64_t resumes;

static struct trainer {
    uint64_t round;
    bool answered[SERVERS];
    size_t shards_to_write;
} trainers[MEMBERS];

static uint64_t weights_after(uint64_t steps)
{
    uint64_t weights = 0;
    for (uint64_t step = 0; step < steps; step++) {
        weights = hash_mix(weights + step * 3);
    }
    return weights;
}

static void start_afresh(size_t m)
{
    trainers[m] = (struct trainer){0};
    if (m < SERVERS) {
        barrier_close(&barriers[m]);
        require(barrier_init(&barriers[m], TRAINERS, &error));
        shards[m] = (struct shard_state){0};
    }
}

static void load(struct position *start)
{
    require(saved[0].steps == saved[1].steps);
    memcpy(shards, saved, sizeof saved);
    *start = (struct position){.steps = saved[0].steps, .slices = TRAINERS};
    resumes += start->steps > 0;
}

/* A trainer that gets no answer, or loses it, sends the same push again. */
static void push_to(size_t server, size_t m, uint64_t step)
{
    uint32_t slice = (uint32_t)(m - SERVERS);
    struct push push = {slice, 1, .gradient = {1, .loss = (double)(step * (slice + 1))}};
    enum barrier_verdict verdict;
    require(barrier_offer(&barriers[server], trainers[m].round, &push, 1, 0, &verdict, &error));
    if (verdict == BARRIER_FULL) {
        const struct gradient *sum = barrier_sum(&barriers[server], &(struct schema){0}, &error);
        struct shard_state *shard = &shards[server];
        shard->weights = hash_mix(shard->weights + (uint64_t)sum->loss);
        require(sum->examples == TRAINERS && shard->weights == weights_after(++shard->steps));
    }
    trainers[m].answered[server] = verdict != BARRIER_WAIT && !chance(8);
}

static void play(size_t m)
{
    struct trainer *trainer = &trainers[m];
    uint64_t step = world.processes[m].membership.start.steps + trainer->round;
    size_t server = trainer->shards_to_write ? trainer->shards_to_write - 1
                                             : random_below(&world.random, SERVERS);
    if (!serves(server, m)) {
        return;
    }
    if (trainer->shards_to_write) {
        partial[server] = shards[server];
        require(partial[server].steps == step);
        if (--trainer->shards_to_write == 0) {
            memcpy(saved, partial, sizeof saved);
        }
    } else if (trainer->answered[0] && trainer->answered[1]) {
        bool saves = is_chief(m) && (step + 1) % SAVE_STEPS == 0;
        *trainer = (struct trainer){trainer->round + 1, .shards_to_write = saves ? SERVERS : 0};
    } else if (!trainer->answered[server] && step < STEPS) {
        push_to(server, m, step);
    }
}

static bool is_over(void)
{
    return saved[0].steps == STEPS;
}

TEST(every_round_is_applied_once_and_the_job_always_gets_to_its_end)
{
    static const struct game GAME = {MODE_SYNC, false, start_afresh, load, play, is_over};
    uint64_t crashes = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        memset(saved, 0, sizeof saved);
        crashes += simulate(&GAME, seed);
        require(saved[1].weights == weights_after(STEPS));
    }
    assert_true(crashes > 3000 && resumes > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_round_is_applied_once_and_the_job_always_gets_to_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
