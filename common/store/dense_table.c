/* The dense weights of one shard, in blocks that each have a lock. An update goes through them in
 * order and holds one lock at a time, so concurrent updates follow each other like a pipeline. A
 * reader sees each block before or after an update, never in between. */
#include "common/store/dense_table.h"

#include <pthread.h>
#include <string.h>

#include "common/base/array.h"
#include "common/base/hash.h"

/* To an optimizer's kernel, a block is one wide row. */
struct block {
    pthread_mutex_t lock;
    size_t first; /* in the whole model's dense weights */
    size_t count;
    float *row;
    size_t first_stretch;
    uint8_t marks; /* only the parities count: a snapshot has every block */
};

/* Values of one kind within one block. */
struct stretch {
    struct block *block;
    size_t offset;
    size_t count;
    enum tensor_kind kind;
};

struct dense_table {
    struct changes *changes;
    size_t copies; /* of each weight, with its state */
    struct floats memory;
    struct ARRAY_OF(struct block) blocks;
    struct ARRAY_OF(struct stretch) stretches;
};

static bool fill_block(struct dense_table *table, const struct schema *schema, struct block *block,
                       struct error *error)
{
    for (size_t t = 0, offset = 0; t < schema->tensor_count; t++) {
        const struct tensor_spec *tensor = &schema->tensors[t];
        size_t begin = MAX(offset, block->first);
        size_t end = MIN(offset + tensor_size(tensor), block->first + block->count);
        if (begin < end) {
            struct stretch stretch = {block, begin - block->first, end - begin, tensor->kind};
            initializer_fill(tensor->initializer, hash_string(tensor->name, schema->seed),
                             begin - offset, block->row + stretch.offset, stretch.count);
            TRY(ARRAY_PUSH(&table->stretches, stretch, error));
        }
        offset += tensor_size(tensor);
    }
    return true;
}

struct dense_table *dense_table_create(const struct schema *schema, struct shard shard,
                                       struct changes *changes, struct error *error)
{
    struct range range = shard_dense(shard, schema_dense_count(schema));
    size_t count = range.end - range.begin;
    size_t copies = 1 + schema->dense_rule.optimizer->state_values;
    struct dense_table *table = allocate(1, sizeof *table, error);
    if (!table || !ARRAY_RESIZE(&table->memory, count * copies, error) ||
        !ARRAY_RESIZE(&table->blocks, howmany(count, DENSE_BLOCK_VALUES), error)) {
        dense_table_destroy(table);
        return NULL;
    }
    table->changes = changes;
    table->copies = copies;
    for (size_t b = 0; b < table->blocks.count; b++) {
        size_t at = b * DENSE_BLOCK_VALUES;
        struct block *block = &table->blocks.items[b];
        *block = (struct block){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .first = range.begin + at,
                                .count = MIN(count - at, DENSE_BLOCK_VALUES),
                                .row = table->memory.items + at * copies,
                                .first_stretch = table->stretches.count};
        memset(block->row, 0, block->count * copies * sizeof(float));
        if (!fill_block(table, schema, block, error)) {
            dense_table_destroy(table);
            return NULL;
        }
    }
    return table;
}

void dense_table_destroy(struct dense_table *table)
{
    if (table) {
        free(table->memory.items);
        free(table->blocks.items);
        free(table->stretches.items);
        free(table);
    }
}

static void show_block(const struct dense_table *table, struct block *block, enum series series,
                       struct chars *own)
{
    if (!changes_await(table->changes, series, block->marks)) {
        return;
    }
    block->marks ^= mark_parity(series);
    struct capture *capture = table->changes->series[series].capture;
    size_t copies = capture->scope.weights_only ? 1 : table->copies;
    capture_add(
        capture, own,
        (struct captured){CAPTURED_DENSE, true, .key = block->first / DENSE_BLOCK_VALUES},
        (struct captured_values){block->row, block->count * copies * sizeof(float), NULL, 0});
}

static void lock_for_update(const struct dense_table *table, struct block *block)
{
    pthread_mutex_lock(&block->lock);
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        show_block(table, block, series, NULL);
    }
}

bool dense_table_scan(struct dense_table *table, enum series series, size_t number,
                      struct chars *buffer)
{
    struct block *block = &table->blocks.items[number];
    TRY(capture_try_lock(&block->lock));
    show_block(table, block, series, buffer);
    pthread_mutex_unlock(&block->lock);
    return true;
}

/* Copies weights out to `out`, or else in from `in`. */
static void transfer(struct dense_table *table, size_t first, size_t count, float *out,
                     const float *in)
{
    for (size_t done = 0, taken; done < count; done += taken) {
        struct block *block = &table->blocks.items[(first + done) / DENSE_BLOCK_VALUES];
        size_t within = (first + done) % DENSE_BLOCK_VALUES;
        taken = MIN(count - done, block->count - within);
        pthread_mutex_lock(&block->lock);
        if (out) {
            memcpy(out + done, block->row + within, taken * sizeof(float));
        } else if (in) {
            memcpy(block->row + within, in + done, taken * sizeof(float));
        }
        pthread_mutex_unlock(&block->lock);
    }
}

void dense_table_read(struct dense_table *table, size_t first, size_t count, float *weights)
{
    transfer(table, first, count, weights, NULL);
}

void dense_table_write(struct dense_table *table, size_t first, size_t count, const float *weights)
{
    transfer(table, first, count, NULL, weights);
}

void dense_table_update(struct dense_table *table, const struct step steps[TENSOR_KINDS],
                        struct range part, const float *gradients)
{
    if (part.begin == part.end) {
        return;
    }
    const struct stretch *stretch =
        table->stretches.items + table->blocks.items[part.begin / DENSE_BLOCK_VALUES].first_stretch;
    for (size_t at = part.begin; at < part.end; at += stretch->count, stretch++) {
        struct block *block = stretch->block;
        struct step step = steps[stretch->kind];
        step.update.stride = block->count;
        if (stretch->offset == 0) {
            lock_for_update(table, block);
        }
        step.kernel(&step.update, &(float *){block->row + stretch->offset}, gradients, 1,
                    stretch->count);
        if (stretch->offset + stretch->count == block->count) {
            pthread_mutex_unlock(&block->lock);
        }
        gradients += stretch->count;
    }
}

void dense_table_digest(struct dense_table *table, struct digest *digest)
{
    for (size_t b = 0; b < table->blocks.count; b++) {
        struct block *block = &table->blocks.items[b];
        pthread_mutex_lock(&block->lock);
        digest_add_weights(digest, block->first, block->row, block->count);
        pthread_mutex_unlock(&block->lock);
    }
}

float *dense_table_block(struct dense_table *table, size_t first)
{
    return table->blocks.items[first / DENSE_BLOCK_VALUES].row;
}
