/* The kernels that the CPU and the GPU have from one source. The including file defines:
 *
 *   KERNEL_CONTEXT                              a kernel's first parameter
 *   EACH(rows, columns, r, c, statements)       for every value
 *   EACH_ROW(rows, r, statements)               for every row
 *   EACH_ITEM(segments, columns, e, i, c, ...)  for every example, item and column
 *   EACH_ITEM_IN_ORDER(...)                     the same, but an example's items take turns
 *   IN_PARALLEL                                 whether those run their statements all at once
 *   IN_KERNEL                                   marks a function that only those statements call
 *
 * So no run of the statements may touch what another one writes, except in turn. They get copies of
 * the kernel's variables, and cannot follow a pointer to the host's memory, such as `slots.ids`. */

static inline IN_KERNEL float *row_of(struct matrix matrix, size_t r)
{
    return matrix.values + r * matrix.stride;
}

/* Four sums at a time, which a CPU keeps in one vector. */
static inline IN_KERNEL float dot(const float *a, const float *b, size_t width)
{
    float sums[4] = {0};
    size_t done = 0;
    for (; done + 4 <= width; done += 4) {
        for (size_t i = 0; i < 4; i++) {
            sums[i] += a[done + i] * b[done + i];
        }
    }
    for (size_t i = 0; i < width % 4; i++) {
        sums[0] += a[done + i] * b[done + i];
    }
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

static inline IN_KERNEL void add_times(float *restrict sum, const float *restrict addend,
                                       size_t count, float factor)
{
    for (size_t i = 0; i < count; i++) {
        sum[i] += factor * addend[i];
    }
}

/* ---- Value by value ---- */

static void scale(KERNEL_CONTEXT, struct matrix y, struct matrix x, float factor)
{
    EACH(y.rows, y.columns, r, c, row_of(y, r)[c] = factor * row_of(x, r)[c]);
}

static void multiply_add(KERNEL_CONTEXT, struct matrix y, struct matrix a, struct matrix b,
                         struct matrix addend)
{
    if (addend.values) {
        EACH(y.rows, y.columns, r, c,
             row_of(y, r)[c] = row_of(a, r)[c] * row_of(b, r)[c] + row_of(addend, r)[c]);
    } else {
        EACH(y.rows, y.columns, r, c, row_of(y, r)[c] = row_of(a, r)[c] * row_of(b, r)[c]);
    }
}

static inline IN_KERNEL float sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

/* The share of a standard normal distribution that lies below x. */
static inline IN_KERNEL float normal_below(float x)
{
    return 0.5F * erfcf(-x * 0.70710678F);
}

static inline IN_KERNEL float activated(float x, enum activation activation)
{
    switch (activation) {
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_TANH:
        return tanhf(x);
    case ACTIVATION_GELU:
        return x * normal_below(x);
    case ACTIVATION_SILU:
        return x * sigmoid(x);
    default:
        return x < 0 ? 0 : x;
    }
}

static inline IN_KERNEL float slope(float x, float y, enum activation activation)
{
    switch (activation) {
    case ACTIVATION_SIGMOID:
        return y * (1 - y);
    case ACTIVATION_TANH:
        return 1 - y * y;
    case ACTIVATION_GELU:
        return normal_below(x) + x * expf(-0.5F * x * x) * 0.39894228F;
    case ACTIVATION_SILU:
        return y + sigmoid(x) * (1 - y);
    default:
        return x > 0 ? 1.0F : 0.0F;
    }
}

static void activate_forward(KERNEL_CONTEXT, struct matrix y, struct matrix x,
                             enum activation activation)
{
    EACH(y.rows, y.columns, r, c, row_of(y, r)[c] = activated(row_of(x, r)[c], activation));
}

static void activate_backward(KERNEL_CONTEXT, struct matrix dx, struct matrix dy, struct matrix x,
                              struct matrix y, enum activation activation)
{
    EACH(y.rows, y.columns, r, c,
         row_of(dx, r)[c] = row_of(dy, r)[c] * slope(row_of(x, r)[c], row_of(y, r)[c], activation));
}

/* The odds against both of two events are e^-a + e^-b + e^-(a + b). */
struct joint_odds {
    double log_scale;
    double with_a; /* the first and the last term, over e^log_scale */
    double all;
};

static inline IN_KERNEL struct joint_odds joint_odds_of(double a, double b)
{
    struct joint_odds odds;
    odds.log_scale = fmax(fmax(-a, -b), -a - b);
    odds.with_a = exp(-a - odds.log_scale) + exp(-a - b - odds.log_scale);
    odds.all = odds.with_a + exp(-b - odds.log_scale);
    return odds;
}

static void joint_logit_forward(KERNEL_CONTEXT, struct matrix y, struct matrix a, struct matrix b)
{
    EACH_ROW(y.rows, r, {
        struct joint_odds odds = joint_odds_of(*row_of(a, r), *row_of(b, r));
        *row_of(y, r) = (float)(-odds.log_scale - log(odds.all));
    });
}

static void joint_logit_backward(KERNEL_CONTEXT, struct matrix da, struct matrix dy,
                                 struct matrix a, struct matrix b)
{
    EACH_ROW(dy.rows, r, {
        struct joint_odds odds = joint_odds_of(*row_of(a, r), *row_of(b, r));
        *row_of(da, r) = (float)(*row_of(dy, r) * odds.with_a / odds.all);
    });
}

/* ---- Across a row ---- */

static void scale_rows(KERNEL_CONTEXT, struct matrix y, struct matrix x, struct matrix factors)
{
    EACH(y.rows, y.columns, r, c, row_of(y, r)[c] = row_of(x, r)[c] * *row_of(factors, r));
}

static void row_dots(KERNEL_CONTEXT, struct matrix y, struct matrix a, struct matrix b)
{
    EACH_ROW(y.rows, r, *row_of(y, r) = dot(row_of(a, r), row_of(b, r), a.columns));
}

/* The values that one softmax is over: a row, or an example's part of a column. */
struct run {
    float *first;
    size_t count;
    size_t step;
};

static inline IN_KERNEL struct run run_of(struct matrix x, struct segments segments, size_t number)
{
    struct run run = {row_of(x, number), x.columns, 1};
    if (segments.count > 0) {
        run.first = row_of(x, segment_start(segments, number));
        run.count = segment_length(segments, number);
        run.step = x.stride;
    }
    return run;
}

/* Returns the logarithm of the sum of the exponentials. y may be x. */
static inline IN_KERNEL double softmax_of(struct run y, struct run x)
{
    float largest = -INFINITY;
    for (size_t i = 0; i < x.count; i++) {
        largest = x.first[i * x.step] > largest ? x.first[i * x.step] : largest;
    }
    double sum = 0;
    for (size_t i = 0; i < x.count; i++) {
        y.first[i * y.step] = expf(x.first[i * x.step] - largest);
        sum += y.first[i * y.step];
    }
    float inverse = (float)(1 / sum);
    for (size_t i = 0; i < x.count; i++) {
        y.first[i * y.step] *= inverse;
    }
    return largest + log(sum);
}

static void softmax_forward(KERNEL_CONTEXT, struct matrix y, struct matrix x,
                            struct segments segments)
{
    EACH_ROW(segments.count ? segments.count : y.rows, n,
             softmax_of(run_of(y, segments, n), run_of(x, segments, n)));
}

static void softmax_backward(KERNEL_CONTEXT, struct matrix dx, struct matrix dy, struct matrix y,
                             struct segments segments)
{
    EACH_ROW(segments.count ? segments.count : y.rows, n, {
        struct run out = run_of(dx, segments, n);
        struct run deltas = run_of(dy, segments, n);
        struct run shares = run_of(y, segments, n);
        float mean = 0;
        for (size_t i = 0; i < shares.count; i++) {
            mean += deltas.first[i * deltas.step] * shares.first[i * shares.step];
        }
        for (size_t i = 0; i < shares.count; i++) {
            out.first[i * out.step] =
                shares.first[i * shares.step] * (deltas.first[i * deltas.step] - mean);
        }
    });
}

static inline IN_KERNEL float mean_of(const float *values, size_t count)
{
    float sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += values[i];
    }
    return sum / (float)count;
}

/* The constants are PyTorch's. */
static void normalize_forward(KERNEL_CONTEXT, struct matrix y, float *inverses, struct matrix x,
                              bool centers)
{
    EACH_ROW(y.rows, r, {
        float *out = row_of(y, r);
        float mean = centers ? mean_of(row_of(x, r), x.columns) : 0;
        for (size_t c = 0; c < y.columns; c++) {
            out[c] = row_of(x, r)[c] - mean;
        }
        float squares = dot(out, out, y.columns);
        float length = sqrtf(centers ? squares / (float)y.columns + NORM_EPSILON : squares);
        inverses[r] = 1 / (length < 1e-12F ? 1e-12F : length);
        for (size_t c = 0; c < y.columns; c++) {
            out[c] *= inverses[r];
        }
    });
}

static void normalize_backward(KERNEL_CONTEXT, struct matrix dx, struct matrix dy, struct matrix y,
                               const float *inverses, bool centers)
{
    EACH_ROW(y.rows, r, {
        const float *deltas = row_of(dy, r);
        float mean = centers ? mean_of(deltas, y.columns) : 0;
        float along = dot(deltas, row_of(y, r), y.columns) / (centers ? (float)y.columns : 1);
        for (size_t c = 0; c < y.columns; c++) {
            row_of(dx, r)[c] = (deltas[c] - mean - along * row_of(y, r)[c]) * inverses[r];
        }
    });
}

/* ---- Along a sequence ---- */

static void items_forward(KERNEL_CONTEXT, struct matrix y, const float *rows, struct slots slots,
                          struct segments segments)
{
    struct id_group ids = *slots.ids;
    size_t slot = slots.first;
    EACH_ITEM(segments, y.columns, e, i, c, {
        size_t place = id_group_cell(&ids, e * ids.slots + slot) + i - segment_start(segments, e);
        row_of(y, i)[c] = rows[ids.index.items[place] * y.columns + c];
    });
}

static inline IN_KERNEL float item_share(struct segments segments, size_t e, bool means)
{
    return means ? 1 / (float)segment_length(segments, e) : 1;
}

static void sum_items(KERNEL_CONTEXT, struct matrix y, struct matrix items,
                      struct segments segments, bool means)
{
    EACH(y.rows, y.columns, e, c, row_of(y, e)[c] = 0);
    EACH_ITEM_IN_ORDER(segments, y.columns, e, i, c,
                       row_of(y, e)[c] += row_of(items, i)[c] * item_share(segments, e, means));
}

static void repeat(KERNEL_CONTEXT, struct matrix items, struct matrix x, struct segments segments,
                   bool means)
{
    EACH_ITEM(segments, x.columns, e, i, c,
              row_of(items, i)[c] = row_of(x, e)[c] * item_share(segments, e, means));
}

static void append(KERNEL_CONTEXT, struct matrix whole, struct matrix items, struct matrix last,
                   struct segments segments, bool splits)
{
    EACH_ITEM(segments, whole.columns, e, i, c, {
        float *part =
            i + 1 == segment_start(segments, e + 1) ? row_of(last, e) : row_of(items, i - e);
        float *to = splits ? part : row_of(whole, i);
        to[c] = (splits ? row_of(whole, i) : part)[c];
    });
}

static void positions(KERNEL_CONTEXT, struct matrix y, struct segments segments)
{
    EACH_ITEM(segments, y.columns, e, i, c,
              row_of(y, i)[c] = i + c + 1 == segment_start(segments, e + 1) ? 1.0F : 0.0F);
}

static void compare_forward(KERNEL_CONTEXT, struct matrix y, struct matrix query,
                            struct matrix keys, struct segments segments)
{
    size_t width = keys.columns;
    EACH_ITEM(segments, width, e, i, c, {
        float q = row_of(query, e)[c];
        float k = row_of(keys, i)[c];
        float *out = row_of(y, i) + c;
        out[0] = q;
        out[width] = k;
        out[2 * width] = q - k;
        out[3 * width] = q * k;
    });
}

static void compare_backward(KERNEL_CONTEXT, struct matrix dquery, struct matrix dkeys,
                             struct matrix dy, struct matrix query, struct matrix keys,
                             struct segments segments)
{
    size_t width = keys.columns;
    EACH(query.rows, width, e, c, row_of(dquery, e)[c] = 0);
    EACH_ITEM_IN_ORDER(segments, width, e, i, c, {
        const float *d = row_of(dy, i) + c;
        row_of(dquery, e)[c] += d[0] + d[2 * width] + d[3 * width] * row_of(keys, i)[c];
        row_of(dkeys, i)[c] = d[width] - d[2 * width] + d[3 * width] * row_of(query, e)[c];
    });
}

/* No matrix of scores is stored. The forward pass rescales its sums whenever it meets a larger
 * score, and the backward pass works each share out again from the logarithm of their total. */
static void attention_forward(KERNEL_CONTEXT, struct matrix y, struct matrix log_totals,
                              struct matrix x, struct segments segments)
{
    size_t width = y.columns / log_totals.columns;
    float factor = 1 / sqrtf((float)width);
    EACH_ITEM(segments, log_totals.columns, e, i, head, {
        const float *query = row_of(x, i) + head * width;
        float *out = row_of(y, i) + head * width;
        float largest = -INFINITY;
        float total = 0;
        memset(out, 0, width * sizeof(float));
        for (size_t j = segment_start(segments, e); j < segment_start(segments, e + 1); j++) {
            const float *key = row_of(x, j) + y.columns + head * width;
            float score = factor * dot(query, key, width);
            if (score > largest) {
                float shrink = expf(largest - score);
                for (size_t c = 0; c < width; c++) {
                    out[c] *= shrink;
                }
                total *= shrink;
                largest = score;
            }
            float share = expf(score - largest);
            total += share;
            add_times(out, key + y.columns, width, share);
        }
        for (size_t c = 0; c < width; c++) {
            out[c] /= total;
        }
        row_of(log_totals, i)[head] = largest + logf(total);
    });
}

/* The share of one item's value in another's output, and the delta of the product of their key and
 * query. */
struct link {
    float share;
    float dscore;
};

/* `mean` is the dot product of the query's item's output and its `deltas`. The value lies `step`
 * after the key. */
static inline IN_KERNEL struct link link_of(const float *query, const float *deltas, float mean,
                                            float log_total, const float *key, size_t step,
                                            size_t width, float factor)
{
    struct link link;
    link.share = expf(factor * dot(query, key, width) - log_total);
    link.dscore = factor * link.share * (dot(deltas, key + step, width) - mean);
    return link;
}

/* Item i's query meets item j's key, and both get deltas. In parallel, i may write only its own, so
 * it works out the link from j's query to its key as well. */
static void attention_backward(KERNEL_CONTEXT, struct matrix dx, struct matrix dy, struct matrix y,
                               struct matrix log_totals, struct matrix x, struct segments segments)
{
    size_t step = y.columns;
    size_t width = step / log_totals.columns;
    float factor = 1 / sqrtf((float)width);
    EACH_ITEM(segments, log_totals.columns, e, i, head, {
        size_t first = head * width;
        float mean = dot(row_of(dy, i) + first, row_of(y, i) + first, width);
        for (size_t j = segment_start(segments, e); j < segment_start(segments, e + 1); j++) {
            const float *query = row_of(x, i) + first;
            const float *deltas = row_of(dy, i) + first;
            const float *key = row_of(x, j) + step + first;
            struct link link =
                link_of(query, deltas, mean, row_of(log_totals, i)[head], key, step, width, factor);
            add_times(row_of(dx, i) + first, key, width, link.dscore);
            if (IN_PARALLEL) {
                query = row_of(x, j) + first;
                deltas = row_of(dy, j) + first;
                link = link_of(query, deltas, dot(deltas, row_of(y, j) + first, width),
                               row_of(log_totals, j)[head], row_of(x, i) + step + first, step,
                               width, factor);
            }
            float *dkey = row_of(dx, IN_PARALLEL ? i : j) + step + first;
            add_times(dkey, query, width, link.dscore);
            add_times(dkey + step, deltas, width, link.share);
        }
    });
}

/* ---- Losses ---- */

static inline IN_KERNEL double weight_of(struct loss_terms terms, size_t e)
{
    return terms.weight * (terms.example_weights ? terms.example_weights[e] : 1);
}

static void binary_loss(KERNEL_CONTEXT, struct matrix deltas, struct matrix logits,
                        struct matrix labels, struct loss_terms terms)
{
    EACH_ROW(logits.rows, e, {
        float label = *row_of(labels, e);
        *row_of(deltas, e) = 0;
        if (!isnan(label)) {
            struct logistic outcome = logistic(*row_of(logits, e), label);
            double weight = weight_of(terms, e);
            *row_of(deltas, e) =
                (float)(terms.example_share * weight * (outcome.probability - label));
            terms.losses[e] += weight * outcome.loss;
        }
    });
}

static void squared_loss(KERNEL_CONTEXT, struct matrix deltas, struct matrix x,
                         struct matrix labels, struct loss_terms terms)
{
    EACH_ROW(x.rows, e, {
        float label = *row_of(labels, e);
        double miss = isnan(label) ? 0 : (double)*row_of(x, e) - label;
        *row_of(deltas, e) = (float)(terms.example_share * weight_of(terms, e) * 2 * miss);
        terms.losses[e] += weight_of(terms, e) * miss * miss;
    });
}

static inline IN_KERNEL uint32_t id_in(const struct id_group *ids, size_t e, size_t slot)
{
    return ids->index.items[id_group_cell(ids, e * ids->slots + slot)];
}

/* An item's frequency counts this batch too, so that it is never 0. */
static inline IN_KERNEL float log_frequency(float before, float repeats, size_t examples)
{
    return logf(fabsf(before) + repeats / (float)examples);
}
