/* The pushes go onto a stack in ascending order, and the top two are added whenever they are
 * siblings. That order is planned once. Each thread then follows it for its own part of the keys
 * and of the dense values, so the bits do not depend on the number of threads. */
#include "common/store/slice_tree.h"

#include <assert.h>

#include "common/base/limits.h"

enum {
    DEPTH_MAX = 26 /* a run of slices is at most two nodes of each level */
};

_Static_assert(SLICES_MAX <= 1 << (DEPTH_MAX / 2 - 1), "the stack is deep enough");

bool slice_tree_has_node(const struct push *push, uint32_t slice_count)
{
    if (push->slices == 0 || push->first_slice >= slice_count ||
        push->slices > slice_count - push->first_slice) {
        return false;
    }
    uint32_t span = 1;
    while (span < push->slices) {
        span *= 2;
    }
    return push->first_slice % span == 0 &&
           push->slices == MIN(span, slice_count - push->first_slice);
}

struct node {
    uint32_t first_slice;
    uint32_t slices;
};

static bool are_siblings(struct node left, struct node right, uint32_t slice_count)
{
    return left.first_slice % (2 * left.slices) == 0 &&
           right.first_slice == left.first_slice + left.slices &&
           right.slices == MIN(left.slices, slice_count - right.first_slice);
}

void tree_adder_close(struct tree_adder *adder)
{
    for (size_t i = 0; i < adder->sums.count; i++) {
        sparse_gradient_close(&adder->sums.items[i]);
    }
    free(adder->sums.items);
}

struct summation {
    struct push **pushes;
    size_t count;
    const struct schema *schema;
    struct tree_adder *adder;
    uint32_t parts;
    size_t dense_count;
    uint8_t additions[SLICES_MAX]; /* that follow each push's arrival on the stack */
    size_t depth;                  /* of the stack at the end, which then holds the roots */
    size_t roots[DEPTH_MAX + 1];   /* each one's first push, and then `count` */
};

static void plan_additions(struct summation *sum, uint32_t slice_count)
{
    struct node stack[DEPTH_MAX];
    size_t depth = 0;
    double threads = 0;
    for (size_t i = 0; i < sum->count; i++) {
        const struct push *push = sum->pushes[i];
        assert(slice_tree_has_node(push, slice_count) && depth < DEPTH_MAX);
        threads += gradient_threads_worth(&push->gradient);
        sum->dense_count = MAX(sum->dense_count, push->gradient.dense.count);
        sum->roots[depth] = i;
        stack[depth++] = (struct node){push->first_slice, push->slices};
        for (; depth >= 2 && are_siblings(stack[depth - 2], stack[depth - 1], slice_count);
             depth--) {
            stack[depth - 2].slices += stack[depth - 1].slices;
            sum->additions[i]++;
        }
    }
    sum->depth = depth;
    sum->roots[depth] = sum->count;
    sum->parts = (uint32_t)MAX(MIN(threads, (double)pool_size(sum->adder->pool)), 1);
}

/* One part's sums of one table: one for each level of the stack, and a spare. */
static struct sparse_gradient *sums_of(const struct summation *sum, size_t part, size_t table)
{
    return sum->adder->sums.items + (part * sum->schema->table_count + table) * (DEPTH_MAX + 1);
}

static bool add_rows(const struct summation *sum, size_t part, size_t table,
                     struct range partitions, struct error *error)
{
    size_t width = sum->schema->tables[table].width;
    struct sparse_gradient *sums = sums_of(sum, part, table);
    struct sparse_gradient stack[DEPTH_MAX]; /* each borrows from a push, or from `sums` */
    for (size_t i = 0, depth = 0; i < sum->count; i++) {
        stack[depth++] =
            sparse_gradient_within(&sum->pushes[i]->gradient.tables[table], width, partitions);
        for (size_t n = 0; n < sum->additions[i]; n++, depth--) {
            assert(depth >= 2);
            TRY(sparse_gradient_merge(&sums[DEPTH_MAX], &stack[depth - 2], &stack[depth - 1], width,
                                      error));
            SWAP(struct sparse_gradient, sums[depth - 2], sums[DEPTH_MAX]);
            stack[depth - 2] = sums[depth - 2];
        }
    }
    return true;
}

/* In place: a subtree's sum ends up in the first of its pushes that has examples. */
static void add_dense(const struct summation *sum, struct range range)
{
    float *stack[DEPTH_MAX];
    for (size_t i = 0, depth = 0; i < sum->count; i++) {
        const struct floats *dense = &sum->pushes[i]->gradient.dense;
        stack[depth++] = dense->count > 0 ? dense->items + range.begin : NULL;
        for (size_t n = 0; n < sum->additions[i]; n++, depth--) {
            assert(depth >= 2);
            if (!stack[depth - 2]) {
                stack[depth - 2] = stack[depth - 1];
            } else if (stack[depth - 1]) {
                simd->add(stack[depth - 2], stack[depth - 1], range.end - range.begin);
            }
        }
    }
}

static bool add_part(void *context, size_t thread, size_t index, struct error *error)
{
    (void)thread;
    const struct summation *sum = context;
    struct shard shard = sum->adder->pool ? sum->adder->shard : (struct shard){0, 1};
    struct shard_part part =
        shard_divide(shard, sum->dense_count, (struct shard){(uint32_t)index, sum->parts});
    add_dense(sum, part.dense);
    for (size_t t = 0; t < sum->schema->table_count; t++) {
        TRY(add_rows(sum, index, t, part.partitions, error));
    }
    return true;
}

/* Makes room for the parts' rows, end to end. A single part is just swapped in. */
static bool size_rows(const struct summation *sum, size_t root, size_t table, struct error *error)
{
    struct sparse_gradient *rows = &sum->pushes[sum->roots[root]]->gradient.tables[table];
    if (sum->parts == 1) {
        SWAP(struct sparse_gradient, *rows, sums_of(sum, 0, table)[root]);
        return true;
    }
    size_t keys = 0;
    uint64_t origin = sums_of(sum, 0, table)[root].handles.origin; /* the same in every part */
    for (size_t part = 0; part < sum->parts; part++) {
        keys += sums_of(sum, part, table)[root].keys.count;
    }
    rows->handles.origin = origin;
    TRY(ARRAY_RESIZE(&rows->keys, keys, error));
    TRY(ARRAY_RESIZE(&rows->handles, origin ? keys : 0, error));
    return ARRAY_RESIZE(&rows->values, keys * sum->schema->tables[table].width, error);
}

static bool is_lone_push(const struct summation *sum, size_t root)
{
    return sum->roots[root + 1] - sum->roots[root] == 1;
}

static bool copy_part(void *context, size_t thread, size_t index, struct error *error)
{
    (void)thread;
    (void)error;
    const struct summation *sum = context;
    for (size_t root = 0; root < sum->depth; root++) {
        for (size_t t = 0; !is_lone_push(sum, root) && t < sum->schema->table_count; t++) {
            struct sparse_gradient *to = &sum->pushes[sum->roots[root]]->gradient.tables[t];
            const struct sparse_gradient *from = &sums_of(sum, index, t)[root];
            size_t first = 0;
            for (size_t part = 0; part < index; part++) {
                first += sums_of(sum, part, t)[root].keys.count;
            }
            array_copy(to->keys.items, first, from->keys.items, from->keys.count, sizeof(uint64_t));
            array_copy(to->handles.items, first, from->handles.items, from->handles.count,
                       sizeof(float *));
            array_copy(to->values.items, first * sum->schema->tables[t].width, from->values.items,
                       from->values.count, sizeof(float));
        }
    }
    return true;
}

static void add_totals(struct push *left, struct push *right)
{
    struct gradient *sum = &left->gradient;
    struct gradient *addend = &right->gradient;
    if (sum->examples == 0) {
        SWAP(struct floats, sum->dense, addend->dense);
        sum->version = addend->version;
    } else if (addend->examples > 0) {
        sum->version = MIN(sum->version, addend->version);
    }
    sum->examples += addend->examples;
    sum->loss += addend->loss;
    left->slices += right->slices;
    left->bad_lines += right->bad_lines;
    left->end_of_epoch = left->end_of_epoch && right->end_of_epoch;
}

static bool add_values(struct summation *sum, struct error *error)
{
    struct tree_adder *adder = sum->adder;
    for (size_t i = 0; i < sum->count; i++) {
        TRY(gradient_size_tables(&sum->pushes[i]->gradient, sum->schema->table_count, error));
    }
    size_t needed = sum->parts * sum->schema->table_count * (DEPTH_MAX + 1);
    while (adder->sums.count < needed) {
        TRY(ARRAY_PUSH(&adder->sums, (struct sparse_gradient){0}, error));
    }
    TRY(pool_run(adder->pool, add_part, sum, sum->parts, error));
    for (size_t root = 0; root < sum->depth; root++) {
        for (size_t t = 0; !is_lone_push(sum, root) && t < sum->schema->table_count; t++) {
            TRY(size_rows(sum, root, t, error));
        }
    }
    return sum->parts == 1 || pool_run(adder->pool, copy_part, sum, sum->parts, error);
}

bool slice_tree_sum(struct push **pushes, size_t *count, uint32_t slice_count,
                    struct tree_adder *adder, const struct schema *schema, struct error *error)
{
    struct summation sum = {.pushes = pushes, .count = *count, .schema = schema, .adder = adder};
    plan_additions(&sum, slice_count);
    if (sum.depth == sum.count) {
        return true;
    }
    TRY(add_values(&sum, error));
    for (size_t i = 0, depth = 0; i < sum.count; i++) {
        pushes[depth++] = pushes[i];
        for (size_t n = 0; n < sum.additions[i]; n++, depth--) {
            add_totals(pushes[depth - 2], pushes[depth - 1]);
        }
    }
    *count = sum.depth;
    return true;
}

struct round_result push_result(const struct push *push)
{
    return (struct round_result){.examples = push->gradient.examples,
                                 .loss = push->gradient.loss,
                                 .end_of_epoch = push->end_of_epoch,
                                 .bad_lines = push->bad_lines};
}
