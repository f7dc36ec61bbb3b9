#include "trainer/eval/segments.h"

#include "common/base/log.h"

struct segment {
    struct chars cell; /* as kept_cells.h writes it; the last segment has none */
    struct model_metrics metrics;
};

struct segmentation {
    const struct model *model;
    json_t *places; /* from a cell to its segment's position */
    size_t count;
    struct segment *list[SEGMENTS_MAX + 1];
    size_t bins_max; /* of each head of each */
};

struct segmentation *segments_create(const struct model *model, struct error *error)
{
    struct segmentation *segments = allocate(1, sizeof *segments, error);
    if (segments) {
        *segments = (struct segmentation){model, json_object(), .bins_max = METRICS_BINS_MAX};
    }
    return segments;
}

void segments_destroy(struct segmentation *segments)
{
    if (!segments) {
        return;
    }
    for (size_t i = 0; i < segments->count; i++) {
        free(segments->list[i]->cell.items);
        model_metrics_close(&segments->list[i]->metrics);
        free(segments->list[i]);
    }
    json_decref(segments->places);
    free(segments);
}

static bool add_segment(struct segmentation *segments, struct span cell, struct error *error)
{
    struct segment *segment = allocate(1, sizeof *segment, error);
    TRY(segment);
    size_t place = segments->count++;
    segments->list[place] = segment;
    segment->metrics.model = segments->model;
    for (size_t h = 0; h < segments->model->heads.count; h++) {
        segment->metrics.heads[h].bins_max = segments->bins_max;
    }
    if (place == SEGMENTS_MAX) {
        log_warning("--by: the limit is %d values, so those that come later share one segment",
                    SEGMENTS_MAX);
        return true;
    }
    if (json_object_setn_new_nocheck(segments->places, cell.bytes, cell.length,
                                     json_integer((json_int_t)place)) != 0) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    return ARRAY_APPEND(&segment->cell, cell.bytes, cell.length, error);
}

static struct segment *find_segment(struct segmentation *segments, struct span cell,
                                    struct error *error)
{
    const json_t *place = json_object_getn(segments->places, cell.bytes, cell.length);
    if (place) {
        return segments->list[json_integer_value(place)];
    }
    bool ok = segments->count > SEGMENTS_MAX || add_segment(segments, cell, error);
    return ok ? segments->list[segments->count - 1] : NULL;
}

static size_t count_bins(const struct segmentation *segments)
{
    size_t bins = 0;
    for (size_t i = 0; i < segments->count; i++) {
        for (size_t h = 0; h < segments->model->heads.count; h++) {
            bins += segments->list[i]->metrics.heads[h].all.bins.count;
        }
    }
    return bins;
}

static bool bound_memory(struct segmentation *segments, struct error *error)
{
    while (count_bins(segments) > SEGMENTS_BINS_MAX) {
        segments->bins_max /= 2;
        for (size_t i = 0; i < segments->count; i++) {
            for (size_t h = 0; h < segments->model->heads.count; h++) {
                TRY(metrics_narrow(&segments->list[i]->metrics.heads[h], segments->bins_max,
                                   error));
            }
        }
    }
    return true;
}

bool segments_add(struct segmentation *segments, const struct batch *batch, struct error *error)
{
    struct model_metrics *targets[EVALUATION_BATCH];
    const struct indexes *bad = &batch->bad_places;
    struct span rest = {batch->kept.items, batch->kept.count};
    for (size_t example = 0, skipped = 0; example < batch->examples;) {
        struct span cell;
        span_split(&rest, '\n', &cell);
        if (skipped < bad->count && bad->items[skipped] == example + skipped) {
            skipped++;
            continue;
        }
        cell.length--; /* its tab */
        struct segment *segment = find_segment(segments, cell, error);
        TRY(segment);
        targets[example++] = &segment->metrics;
    }
    TRY(model_metrics_add_each(targets, batch->logits.items, batch, error));
    return bound_memory(segments, error);
}

static bool is_utf8(const struct chars *text)
{
    json_t *string = json_stringn(text->count ? text->items : "", text->count);
    bool is_valid = string != NULL;
    json_decref(string);
    return is_valid;
}

/* The value's own text, but for what a key cannot hold: a zero byte is \0, and in text that is not
 * UTF-8 a byte beyond ASCII is \xE9 or the like. */
static bool name_value(const struct chars *cell, struct chars *name, struct error *error)
{
    static const char ESCAPES[] = "tnr\\";
    bool is_text = is_utf8(cell);
    for (size_t i = 0; i < cell->count; i++) {
        char spelling[sizeof "\\xFF"] = {cell->items[i]};
        const char *escape = *spelling == '\\' ? strchr(ESCAPES, cell->items[i + 1]) : NULL;
        if (escape) {
            *spelling = "\t\n\r\\"[escape - ESCAPES];
            i++;
        } else if (!is_text && *spelling & 0x80) {
            text_format(spelling, sizeof spelling, "\\x%02X", (unsigned char)cell->items[i]);
        }
        TRY(ARRAY_APPEND(name, spelling, strlen(spelling), error));
    }
    return true;
}

static bool add_figures(json_t *object, struct segment *segment, bool is_rest, struct chars *name,
                        struct error *error)
{
    name->count = 0;
    TRY(is_rest ? ARRAY_APPEND(name, "(other)", strlen("(other)"), error)
                : name_value(&segment->cell, name, error));
    TRY(ARRAY_PUSH(name, '\0', error));
    while (json_object_get(object, name->items)) {
        name->items[name->count - 1] = '*';
        TRY(ARRAY_PUSH(name, '\0', error));
    }
    struct quality quality;
    TRY(model_metrics_quality(&segment->metrics, &quality, error));
    json_t *figures = quality_to_json(&quality);
    json_object_del(figures, "bad_lines");
    return json_object_set_new(object, name->items, figures) == 0 ||
           FAIL(error, STATUS_FAILED, "out of memory");
}

json_t *segments_json(struct segmentation *segments, struct error *error)
{
    /* Ties keep their order, and the rest stays last. */
    struct segment *order[SEGMENTS_MAX + 1];
    memcpy(order, segments->list, sizeof order);
    for (size_t i = 1; i < MIN(segments->count, SEGMENTS_MAX); i++) {
        for (size_t j = i; j > 0 && order[j]->metrics.examples > order[j - 1]->metrics.examples;
             j--) {
            SWAP(struct segment *, order[j], order[j - 1]);
        }
    }
    json_t *object = json_object();
    struct chars name = {0};
    for (size_t i = 0; i < segments->count; i++) {
        if (!add_figures(object, order[i], i == SEGMENTS_MAX, &name, error)) {
            json_decref(object);
            object = NULL;
            break;
        }
    }
    free(name.items);
    return object;
}
