/* The sampler's n-th record batch is parsed into slot n modulo the ring's size, and the slots are
 * taken in turn. So batches and errors come out in the sampler's order, whichever thread finishes
 * first, and the ring bounds the memory: a parser waits for its slot to be released.
 *
 * Only the dealing of batches is serial. Parsing and de-duplication run on every thread at once,
 * and where there are several, as many more read and decompress ahead. */
#include "trainer/loader/data_loader.h"

#include <assert.h>

#include "common/base/thread.h"
#include "common/base/watch.h"
#include "common/data/dedup.h"
#include "common/data/formats/kept_cells.h"

enum {
    BATCHES_AHEAD_MIN = 4
};

enum slot_state {
    FREE,
    FILLING,
    READY,
    FAILED,
    END,
    LENT
};

struct slot {
    struct batch batch; /* first, so that a batch leads back to its slot */
    enum slot_state state;
    struct error error;
};

struct parser {
    struct data_loader *loader;
    struct thread thread;
    struct record_batch records;
    struct example example;
    struct dedup dedup;
};

struct data_loader {
    struct data_plan plan;
    struct loader_task task;
    const struct deadline *deadline;
    atomic_bool closing;
    struct deadline reading; /* gives up on a silent pipe once the loader is closing */
    size_t parser_count;
    struct parser *parsers;

    pthread_mutex_t sampler_lock; /* guards the next three */
    struct sampler *sampler;
    uint64_t sampled;
    bool exhausted;

    struct monitor monitor; /* guards `taken` and the slots' states */
    uint64_t taken;
    bool halted;
    size_t slot_count;
    struct slot *slots;
};

static bool set_aside(struct batch *batch, size_t place, struct span line,
                      const struct dialect *dialect, struct error *error)
{
    if (batch->bad_places.count == 0) {
        batch->first_fault = *error;
    }
    TRY(ARRAY_PUSH(&batch->bad_places, (uint32_t)place, error));
    TRY(format_append_text(line, dialect, &batch->bad_text, error));
    return ARRAY_PUSH(&batch->bad_text, '\n', error);
}

static bool parse_records(struct parser *parser, struct batch *batch, struct error *error)
{
    const struct data_plan *plan = &parser->loader->plan;
    TRY(feature_schema_begin_batch(plan->features, batch, error));
    for (size_t i = 0; i < parser->records.count; i++) {
        const struct record *record = record_batch_at(&parser->records, i);
        struct span line = record_batch_text(&parser->records, i);
        TRY(plan->features->kept.count == 0 ||
            kept_cells_append(line, record->dialect, &parser->example, &batch->kept, error));
        if (format_read_line(line, record->dialect, &parser->example, batch, error)) {
            continue;
        }
        error_prefix(error, "%s", dialect_line_name(record->dialect, record->line).text);
        if (error->status != STATUS_INVALID || !bad_lines_are_allowed(plan->bad_lines)) {
            return false;
        }
        TRY(set_aside(batch, i, line, record->dialect, error));
    }
    return dedup_batch(&parser->dedup, batch, error);
}

static bool run_task(struct parser *parser, struct batch *batch, struct error *error)
{
    const struct data_loader *loader = parser->loader;
    size_t thread = (size_t)(parser - loader->parsers);
    return !loader->task.run || loader->task.run(loader->task.context, thread, batch, error);
}

/* The caller holds `sampler_lock`. NULL if the loader is closing. */
static struct slot *claim_slot(struct data_loader *loader)
{
    struct slot *slot = &loader->slots[loader->sampled++ % loader->slot_count];
    monitor_enter(&loader->monitor);
    while (slot->state != FREE && !atomic_load(&loader->closing)) {
        monitor_wait(&loader->monitor);
    }
    bool claimed = !atomic_load(&loader->closing);
    if (claimed) {
        slot->state = FILLING;
    }
    monitor_leave(&loader->monitor);
    return claimed ? slot : NULL;
}

static void set_state(struct data_loader *loader, struct slot *slot, enum slot_state state)
{
    monitor_enter(&loader->monitor);
    assert(slot->state == (state == FREE ? LENT : FILLING));
    slot->state = state;
    monitor_notify_and_leave(&loader->monitor);
}

/* Returns false once there is nothing more to do. */
static bool fill_slot(struct parser *parser)
{
    struct data_loader *loader = parser->loader;
    pthread_mutex_lock(&loader->sampler_lock);
    struct slot *slot = loader->exhausted ? NULL : claim_slot(loader);
    enum slot_state state = END;
    while (slot && state == END && !sampler_is_done(loader->sampler)) {
        if (!sampler_next(loader->sampler, &parser->records, &slot->batch.place, &slot->error)) {
            state = FAILED;
        } else if (parser->records.count > 0 || !loader->plan.own_batches) {
            state = READY;
        }
    }
    loader->exhausted = state != READY;
    pthread_mutex_unlock(&loader->sampler_lock);
    if (state == READY && !parse_records(parser, &slot->batch, &slot->error)) {
        state = FAILED;
    }
    sampler_give_back(loader->sampler, &parser->records);
    if (state == READY && !run_task(parser, &slot->batch, &slot->error)) {
        state = FAILED;
    }
    if (slot) {
        set_state(loader, slot, state);
    }
    return state == READY;
}

static void parse_ahead(void *context)
{
    while (fill_slot(context)) {
    }
}

struct data_loader *data_loader_create(const struct data_plan *plan, size_t threads, size_t held,
                                       const struct deadline *deadline, struct error *error)
{
    return data_loader_create_with_task(plan, threads, held, (struct loader_task){0}, deadline,
                                        error);
}

struct data_loader *data_loader_create_with_task(const struct data_plan *plan, size_t threads,
                                                 size_t held, struct loader_task task,
                                                 const struct deadline *deadline,
                                                 struct error *error)
{
    struct data_loader *loader = allocate(1, sizeof *loader, error);
    if (!loader) {
        return NULL;
    }
    size_t slot_count = held + MAX(held, BATCHES_AHEAD_MIN);
    *loader = (struct data_loader){
        .plan = *plan,
        .task = task,
        .deadline = deadline,
        .reading = {.timeout_ms = deadline->timeout_ms, .abandoned = &loader->closing},
        .parsers = allocate(threads, sizeof(struct parser), error),
        .sampler_lock = PTHREAD_MUTEX_INITIALIZER,
        .sampler = sampler_create(plan, &loader->reading, error),
        .monitor = MONITOR_INIT,
        .slots = allocate(slot_count, sizeof(struct slot), error)};
    bool ok = loader->parsers && loader->sampler && loader->slots;
    loader->slot_count = ok ? slot_count : 0;
    ok = ok && (threads == 1 || sampler_read_ahead(loader->sampler, threads, error));
    while (ok && loader->parser_count < threads) {
        struct parser *parser = &loader->parsers[loader->parser_count++];
        parser->loader = loader;
        ok = thread_start(&parser->thread, "parse", parse_ahead, parser, error);
    }
    if (!ok) {
        data_loader_destroy(loader);
        return NULL;
    }
    return loader;
}

void data_loader_destroy(struct data_loader *loader)
{
    if (!loader) {
        return;
    }
    monitor_enter(&loader->monitor);
    atomic_store(&loader->closing, true);
    monitor_notify_and_leave(&loader->monitor);
    for (size_t i = 0; i < loader->parser_count; i++) {
        thread_join(&loader->parsers[i].thread);
        records_close(&loader->parsers[i].records.copies);
        example_close(&loader->parsers[i].example);
        dedup_close(&loader->parsers[i].dedup);
    }
    for (size_t i = 0; i < loader->slot_count; i++) {
        batch_close(&loader->slots[i].batch);
    }
    sampler_destroy(loader->sampler);
    free(loader->parsers);
    free(loader->slots);
    free(loader);
}

bool data_loader_take(struct data_loader *loader, enum loader_wait wait, struct batch **batch,
                      struct error *error)
{
    *batch = NULL;
    monitor_enter(&loader->monitor);
    bool ok;
    while ((ok = deadline_check_abandoned(loader->deadline, error)) && !loader->halted) {
        struct slot *slot = &loader->slots[loader->taken % loader->slot_count];
        if (slot->state == READY) {
            slot->state = LENT;
            loader->taken++;
            *batch = &slot->batch;
        } else if (slot->state == FAILED) {
            *error = slot->error;
            ok = false;
        } else if (slot->state != END && wait == LOADER_WAIT) {
            monitor_wait_for(&loader->monitor, WAIT_CHECK_MS);
            continue;
        }
        break;
    }
    monitor_leave(&loader->monitor);
    if (*batch && bad_lines_are_allowed(loader->plan.bad_lines)) {
        return bad_lines_take(loader->plan.bad_lines, *batch, error);
    }
    return ok;
}

void data_loader_release(struct data_loader *loader, struct batch *batch)
{
    set_state(loader, (struct slot *)batch, FREE);
    watch_note_progress(); /* a slow model may take long over what has been read already */
}

/* The caller is in the monitor. */
static bool has_ready(const struct data_loader *loader, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        enum slot_state state = loader->slots[(loader->taken + i) % loader->slot_count].state;
        if (state != READY) {
            return state == FAILED || state == END;
        }
    }
    return true;
}

bool data_loader_await(struct data_loader *loader, size_t count, uint64_t timeout_ms)
{
    uint64_t until_ms = clock_ms() + timeout_ms;
    monitor_enter(&loader->monitor);
    for (uint64_t now_ms; !has_ready(loader, count) && (now_ms = clock_ms()) < until_ms;) {
        monitor_wait_for(&loader->monitor, until_ms - now_ms);
    }
    bool ready = has_ready(loader, count);
    monitor_leave(&loader->monitor);
    return ready || !deadline_check_abandoned(loader->deadline, &(struct error){0});
}

void data_loader_halt(struct data_loader *loader)
{
    monitor_enter(&loader->monitor);
    loader->halted = true;
    monitor_notify_and_leave(&loader->monitor);
}
