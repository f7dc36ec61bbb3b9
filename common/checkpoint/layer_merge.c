/* One pass over the headers lists where each layer has the blocks of each table's partitions. Then
 * the partitions are read one by one, newest layer first. So the only keys in memory are those that
 * one partition has in the deltas. */
#include "common/checkpoint/layer_merge.h"

#include <string.h>

#include "common/store/shard.h"

struct listed_block {
    uint64_t offset;
    uint32_t group; /* the table and the partition; retention comes after all rows */
    uint32_t count;
    uint16_t age; /* of the layer */
    uint16_t shard;
    bool removes;
};

struct merge {
    const struct checkpoint *checkpoint;
    const struct block_visitor *visitor;
    struct ARRAY_OF(struct listed_block) blocks;
    struct chars payload;
    struct keys settled; /* a hash set of the group's keys that newer layers have */
    struct open_layer {
        struct block_file file;
        uint32_t shard;
    } * layers; /* by age */
};

static bool take(const struct merge *merge, const struct block_file *file,
                 const struct block *block, struct error *error)
{
    const struct block_visitor *visitor = merge->visitor;
    return visitor->take(visitor->context, block, error) || FAIL_WITHIN(error, "%s", file->path);
}

static bool is_wanted(const struct merge *merge, struct block_header header, size_t age)
{
    header.kind = header.kind == BLOCK_REMOVALS ? BLOCK_ROWS : header.kind;
    return (age == 0 || header.kind == BLOCK_ROWS) &&
           (!merge->visitor->wants || merge->visitor->wants(merge->visitor->context, &header));
}

/* What needs no merging, and comes before the rows, is visited at once. */
static bool list_file(struct merge *merge, struct block_file *file, struct listed_block listed,
                      struct error *error)
{
    for (struct block_header header = {0}; header.kind != BLOCK_END;) {
        listed.offset = file->offset;
        TRY(block_file_read_header(file, &header, error));
        bool wanted = header.kind == BLOCK_END || is_wanted(merge, header, listed.age);
        bool is_retention = header.kind == BLOCK_RETENTION;
        listed.removes = header.kind == BLOCK_REMOVALS;
        if (wanted && !is_retention && !listed.removes && header.kind != BLOCK_ROWS) {
            struct block block;
            TRY(block_file_read_payload(file, header, &merge->payload, &block, error));
            TRY(header.kind == BLOCK_END || take(merge, file, &block, error));
            continue;
        }
        listed.group = is_retention
                           ? UINT32_MAX
                           : header.table % TABLES_MAX * PARTITIONS + header.place % PARTITIONS;
        listed.count = is_retention ? 0 : header.count;
        TRY(!wanted || ARRAY_PUSH(&merge->blocks, listed, error));
        TRY(block_file_skip_payload(file, header, error));
    }
    return true;
}

static bool open_layer(struct merge *merge, size_t age, uint32_t shard, struct error *error)
{
    struct open_layer *layer = &merge->layers[age];
    if (layer->file.stream && layer->shard == shard) {
        return true;
    }
    char folder[PATH_MAX];
    layer->shard = shard;
    TRY(block_file_close(&layer->file, true, error));
    return block_file_open(&layer->file, checkpoint_shard(merge->checkpoint, age, shard, folder),
                           "rbe", error);
}

static int compare_blocks(const void *first, const void *second)
{
    const struct listed_block *a = first;
    const struct listed_block *b = second;
    const uint64_t ranks[][2] = {{a->group, b->group},
                                 {a->age, b->age},
                                 {a->removes, b->removes},
                                 {a->shard, b->shard},
                                 {a->offset, b->offset}};
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        if (ranks[i][0] != ranks[i][1]) {
            return ranks[i][0] < ranks[i][1] ? -1 : 1;
        }
    }
    return 0;
}

static bool list_blocks(struct merge *merge, struct error *error)
{
    const struct manifest *manifest = &merge->checkpoint->manifest;
    for (size_t age = 0; age <= manifest->layer_count; age++) {
        for (uint32_t shard = 0; shard < manifest_layer(manifest, age).shards; shard++) {
            TRY(open_layer(merge, age, shard, error));
            TRY(list_file(merge, &merge->layers[age].file,
                          (struct listed_block){.age = (uint16_t)age, .shard = (uint16_t)shard},
                          error));
        }
    }
    if (merge->blocks.count > 0) {
        qsort(merge->blocks.items, merge->blocks.count, sizeof *merge->blocks.items,
              compare_blocks);
    }
    return true;
}

/* Where the key is in the set, or the 0 where it belongs. Its top byte is the whole group's. */
static uint64_t *find_settled(const struct keys *settled, uint64_t key)
{
    size_t mask = settled->count - 1;
    size_t at = key & mask;
    while (settled->items[at] && settled->items[at] != (key << 8 | 1)) {
        at = (at + 1) & mask;
    }
    return &settled->items[at];
}

/* Leaves in the block only what no newer layer has settled. */
static void sift(struct merge *merge, struct block *block, bool settles)
{
    size_t width = block->header.kind == BLOCK_ROWS ? block->header.values : 0;
    uint64_t *keys = (void *)merge->payload.items;
    float *values = (void *)(keys + block->header.count);
    uint32_t kept = 0;
    for (size_t i = 0; i < block->header.count; i++) {
        uint64_t *entry = find_settled(&merge->settled, keys[i]);
        if (*entry) {
            continue;
        }
        *entry = settles ? keys[i] << 8 | 1 : 0;
        if (kept < i) {
            keys[kept] = keys[i];
            memcpy(values + kept * width, values + i * width, width * sizeof(float));
        }
        kept++;
    }
    block->header.count = kept;
}

static bool read_listed(struct merge *merge, const struct listed_block *listed, struct error *error)
{
    struct block_file *file = &merge->layers[listed->age].file;
    struct block_header header;
    struct block block;
    TRY(open_layer(merge, listed->age, listed->shard, error));
    TRY(block_file_seek(file, listed->offset, error));
    TRY(block_file_read_header(file, &header, error));
    TRY(block_file_read_payload(file, header, &merge->payload, &block, error));
    if (listed->group == UINT32_MAX) {
        return take(merge, file, &block, error);
    }
    if (header.count != listed->count ||
        header.kind != (listed->removes ? BLOCK_REMOVALS : BLOCK_ROWS)) {
        return FAIL(error, STATUS_INVALID, "%s has changed while it was being read", file->path);
    }
    sift(merge, &block, listed->age < merge->checkpoint->manifest.layer_count);
    return listed->removes || block.header.count == 0 || take(merge, file, &block, error);
}

static bool read_groups(struct merge *merge, struct error *error)
{
    const struct listed_block *blocks = merge->blocks.items;
    for (size_t first = 0, end = 0; first < merge->blocks.count; first = end) {
        size_t keys = 0;
        for (; end < merge->blocks.count && blocks[end].group == blocks[first].group; end++) {
            keys +=
                blocks[end].age < merge->checkpoint->manifest.layer_count ? blocks[end].count : 0;
        }
        size_t slots = 1;
        while (slots <= 2 * keys) {
            slots *= 2;
        }
        TRY(ARRAY_RESIZE(&merge->settled, slots, error));
        memset(merge->settled.items, 0, slots * sizeof(uint64_t));
        for (size_t i = first; i < end; i++) {
            TRY(read_listed(merge, &blocks[i], error));
        }
    }
    return true;
}

bool checkpoint_read(const struct checkpoint *checkpoint, const struct block_visitor *visitor,
                     struct error *error)
{
    size_t layers = checkpoint->manifest.layer_count + 1;
    if (layers == 1) {
        return checkpoint_visit_layer(checkpoint, 0, visitor, error);
    }
    struct merge merge = {checkpoint, visitor,
                          .layers = allocate(layers, sizeof *merge.layers, error)};
    TRY(merge.layers);
    bool ok = list_blocks(&merge, error) && read_groups(&merge, error);
    for (size_t age = 0; age < layers; age++) {
        ok = block_file_close(&merge.layers[age].file, ok, error);
    }
    free(merge.layers);
    free(merge.blocks.items);
    free(merge.payload.items);
    free(merge.settled.items);
    return ok;
}
