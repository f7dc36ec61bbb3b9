#include "cli/evaluate_print.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/checkpoint/quality.h"

enum {
    PRINTED_SEGMENTS_MAX = 50
};

static void print_quality(const json_t *figures)
{
    struct quality quality = quality_from_json(figures);
    puts(quality_describe(&quality).text);
}

static void print_difference(const json_t *against, const char *key)
{
    const json_t *difference = json_object_get(against, key);
    if (difference) {
        printf("%s: %+.5f, 95%% interval %+.5f to %+.5f\n", key,
               json_figure_at(difference, "value"), json_figure_at(difference, "low"),
               json_figure_at(difference, "high"));
    }
}

static void print_segments(json_t *segments)
{
    size_t printed = 0;
    for (void *at = json_object_iter(segments); at && printed < PRINTED_SEGMENTS_MAX;
         at = json_object_iter_next(segments, at), printed++) {
        struct quoted value = span_quote(span_of(json_object_iter_key(at)));
        text_make_printable(value.text);
        printf("segment %s: ", value.text);
        print_quality(json_object_iter_value(at));
    }
    if (printed < json_object_size(segments)) {
        printf("and %zu more, which --summary and --report have\n",
               json_object_size(segments) - printed);
    }
}

static void print_importance(const json_t *summary)
{
    json_t *losses = json_object_get(summary, "importance");
    if (losses) {
        printf("importance: how much worse the %s of %" PRIu64
               " examples is with each column shuffled\n",
               json_string_value(json_object_get(summary, "importance_metric")),
               json_count_at(summary, "importance_examples"));
    }
    for (void *at = json_object_iter(losses); at; at = json_object_iter_next(losses, at)) {
        char name[256];
        text_format(name, sizeof name, "%s", json_object_iter_key(at));
        text_make_printable(name);
        printf("%10.5f  %s\n", json_figure_at(losses, json_object_iter_key(at)), name);
    }
}

void evaluate_print(json_t *summary)
{
    fputs("test: ", stdout);
    print_quality(json_object_get(summary, "test"));
    const json_t *against = json_object_get(summary, "against");
    if (against) {
        fputs("against: ", stdout);
        print_quality(json_object_get(against, "test"));
        print_difference(against, "auc_difference");
        print_difference(against, "logloss_difference");
    }
    print_segments(json_object_get(summary, "segments"));
    print_importance(summary);
    fflush(stdout);
}
