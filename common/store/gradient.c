#include "common/store/gradient.h"

#include <inttypes.h>
#include <math.h>

enum {
    MERGE_ROWS = 256,
    KEY_COST = 16,           /* in values */
    THREAD_COST = 192 * 1024 /* about 0.2 ms of work, or ten times what waking a thread costs */
};

bool gradient_size_tables(struct gradient *gradient, size_t count, struct error *error)
{
    if (count <= gradient->table_count) {
        return true;
    }
    struct sparse_gradient *tables = allocate(count, sizeof *tables, error);
    TRY(tables);
    array_copy(tables, 0, gradient->tables, gradient->table_count, sizeof *tables);
    free(gradient->tables);
    gradient->tables = tables;
    gradient->table_count = count;
    return true;
}

struct scaling gradient_mean(const struct gradient *gradient)
{
    return (struct scaling){
        .factor = 1 / (double)MAX(gradient->examples, 1), .means = 1, .batches = 1};
}

void gradient_clear(struct gradient *gradient)
{
    gradient->examples = 0;
    gradient->loss = 0;
    gradient->version = 0;
    gradient->dense.count = 0;
    gradient_clear_rows(gradient);
}

void gradient_clear_rows(struct gradient *gradient)
{
    for (size_t t = 0; t < gradient->table_count; t++) {
        gradient->tables[t].keys.count = 0;
        gradient->tables[t].values.count = 0;
        gradient->tables[t].handles.count = 0;
    }
}

void sparse_gradient_close(struct sparse_gradient *rows)
{
    free(rows->keys.items);
    free(rows->values.items);
    free(rows->handles.items);
}

void gradient_close(struct gradient *gradient)
{
    free(gradient->dense.items);
    for (size_t t = 0; t < gradient->table_count; t++) {
        sparse_gradient_close(&gradient->tables[t]);
    }
    free(gradient->tables);
    *gradient = (struct gradient){0};
}

double gradient_threads_worth(const struct gradient *gradient)
{
    size_t cost = gradient->dense.count;
    for (size_t t = 0; t < gradient->table_count; t++) {
        cost += gradient->tables[t].keys.count * KEY_COST + gradient->tables[t].values.count;
    }
    return (double)cost / THREAD_COST;
}

bool gradient_is_finite(const struct gradient *gradient)
{
    bool finite =
        isfinite(gradient->loss) && simd->all_finite(gradient->dense.items, gradient->dense.count);
    for (size_t t = 0; finite && t < gradient->table_count; t++) {
        const struct floats *values = &gradient->tables[t].values;
        finite = simd->all_finite(values->items, values->count);
    }
    return finite;
}

bool gradient_check(const struct gradient *gradient, uint64_t step, struct error *error)
{
    if (!gradient_is_finite(gradient)) {
        return FAIL(error, STATUS_INVALID,
                    "step %" PRIu64 ": the loss or its gradient is not finite" DIVERGED, step);
    }
    return true;
}

bool gradient_check_sum(const struct gradient *sum, struct error *error)
{
    if (!gradient_is_finite(sum)) {
        return FAIL(error, STATUS_INVALID, "the sum of the gradients is not finite" DIVERGED);
    }
    return true;
}

/* Appends the rows of `from` after its first `skipped`. */
static bool append_rest(struct sparse_gradient *out, const struct sparse_gradient *from,
                        size_t skipped, size_t width, struct error *error)
{
    size_t count = from->keys.count - skipped;
    if (count != 0 && out->handles.origin) {
        TRY(ARRAY_APPEND(&out->handles, from->handles.items + skipped, count, error));
    }
    if (count != 0) {
        TRY(ARRAY_APPEND(&out->keys, from->keys.items + skipped, count, error));
        TRY(ARRAY_APPEND(&out->values, from->values.items + skipped * width, count * width, error));
    }
    return true;
}

static uint64_t origin_of_handles(const struct sparse_gradient *rows)
{
    return rows->handles.count == rows->keys.count ? rows->handles.origin : 0;
}

struct sparse_gradient sparse_gradient_within(const struct sparse_gradient *rows, size_t width,
                                              struct range partitions)
{
    struct range own = keys_in_partitions(partitions, rows->keys.items, rows->keys.count);
    size_t count = own.end - own.begin;
    struct sparse_gradient part = {.handles.origin = origin_of_handles(rows)};
    if (count > 0) {
        part.keys = (struct keys){.items = rows->keys.items + own.begin, .count = count};
        part.values = (struct floats){.items = rows->values.items + own.begin * width,
                                      .count = count * width};
    }
    if (count > 0 && part.handles.origin) {
        part.handles.items = rows->handles.items + own.begin;
        part.handles.count = count;
    }
    return part;
}

/* A key that one side lacks is added to a row of zeros, so that the loop has no branch for the
 * processor to guess. */
bool sparse_gradient_merge(struct sparse_gradient *out, const struct sparse_gradient *a,
                           const struct sparse_gradient *b, size_t width, struct error *error)
{
    static const float ZEROS[ROW_WIDTH_MAX];
    size_t most = a->keys.count + b->keys.count;
    out->keys.count = 0;
    out->values.count = 0;
    TRY(ARRAY_RESERVE(&out->keys, most, error));
    TRY(ARRAY_RESERVE(&out->values, most * width, error));
    uint64_t origin = origin_of_handles(a) == origin_of_handles(b) ? origin_of_handles(a) : 0;
    out->handles.origin = origin;
    out->handles.count = 0;
    TRY(ARRAY_RESERVE(&out->handles, origin ? most : 0, error));
    const struct keys a_keys = a->keys;
    const struct keys b_keys = b->keys;
    size_t i = 0;
    size_t j = 0;
    while (i < a_keys.count && j < b_keys.count) {
        const float *left[MERGE_ROWS];
        const float *right[MERGE_ROWS];
        uint64_t *keys = out->keys.items + out->keys.count;
        size_t n = 0;
        for (; n < MERGE_ROWS && i < a_keys.count && j < b_keys.count; n++) {
            uint64_t a_key = a_keys.items[i];
            uint64_t b_key = b_keys.items[j];
            const float *a_choices[] = {ZEROS, a->values.items + i * width};
            const float *b_choices[] = {ZEROS, b->values.items + j * width};
            keys[n] = MIN(a_key, b_key);
            left[n] = a_choices[a_key <= b_key];
            right[n] = b_choices[b_key <= a_key];
            if (origin) {
                float *choices[] = {b->handles.items[j], a->handles.items[i]};
                out->handles.items[out->handles.count + n] = choices[a_key <= b_key];
            }
            i += a_key <= b_key;
            j += b_key <= a_key;
        }
        simd->add_rows(out->values.items + out->values.count, left, right, n, width);
        out->keys.count += n;
        out->handles.count += origin ? n : 0;
        out->values.count += n * width;
    }
    TRY(append_rest(out, a, i, width, error));
    return append_rest(out, b, j, width, error);
}

bool gradient_add(struct gradient *sum, struct gradient *addend, struct gradient *scratch,
                  const struct schema *schema, struct error *error)
{
    if (addend->examples == 0) {
        return true;
    }
    if (sum->examples == 0) {
        SWAP(struct gradient, *sum, *addend);
        return true;
    }
    TRY(gradient_size_tables(scratch, schema->table_count, error));
    for (size_t t = 0; t < schema->table_count; t++) {
        TRY(sparse_gradient_merge(&scratch->tables[t], &sum->tables[t], &addend->tables[t],
                                  schema->tables[t].width, error));
        SWAP(struct sparse_gradient, sum->tables[t], scratch->tables[t]);
    }
    simd->add(sum->dense.items, addend->dense.items, sum->dense.count);
    sum->examples += addend->examples;
    sum->loss += addend->loss;
    sum->version = MIN(sum->version, addend->version);
    return true;
}

/* In a fixed order, and eight sums at a time for speed. */
static double sum_of_squares(const float *values, size_t count)
{
    double sums[8] = {0};
    size_t done = 0;
    for (; done + COUNT_OF(sums) <= count; done += COUNT_OF(sums)) {
        for (size_t i = 0; i < COUNT_OF(sums); i++) {
            sums[i] += (double)values[done + i] * values[done + i];
        }
    }
    for (; done < count; done++) {
        sums[0] += (double)values[done] * values[done];
    }
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

static void scale(float *values, size_t count, float factor)
{
    for (size_t i = 0; i < count; i++) {
        values[i] *= factor;
    }
}

void gradient_clip(struct gradient *gradient, const struct schema *schema, double most)
{
    double squares = 0;
    for (size_t t = 0; t < gradient->table_count; t++) {
        const struct floats *values = &gradient->tables[t].values;
        squares += sum_of_squares(values->items, values->count);
    }
    for (size_t i = 0, offset = 0; i < schema->tensor_count; i++) {
        size_t count = tensor_size(&schema->tensors[i]);
        if (schema->tensors[i].kind != TENSOR_STATISTIC) {
            squares += sum_of_squares(gradient->dense.items + offset, count);
        }
        offset += count;
    }
    if (!(squares > most * most)) {
        return;
    }
    float factor = (float)(most / sqrt(squares));
    for (size_t t = 0; t < gradient->table_count; t++) {
        scale(gradient->tables[t].values.items, gradient->tables[t].values.count, factor);
    }
    for (size_t i = 0, offset = 0; i < schema->tensor_count; i++) {
        size_t count = tensor_size(&schema->tensors[i]);
        if (schema->tensors[i].kind != TENSOR_STATISTIC) {
            scale(gradient->dense.items + offset, count, factor);
        }
        offset += count;
    }
}
