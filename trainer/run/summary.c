#include "trainer/run/summary.h"

#include <inttypes.h>

#include "common/base/json.h"

double summary_speed(const struct summary *summary)
{
    return summary->seconds > 0 ? (double)summary->examples / summary->seconds : 0;
}

void summary_print(const struct summary *summary)
{
    printf("train: examples=%" PRIu64 " steps=%" PRIu64 " rows=%" PRIu64 " model_hash=%s\n",
           summary->examples, summary->steps, summary->digest.rows,
           digest_hex(&summary->digest).text);
    const struct quality *test = &summary->test;
    if (test->examples > 0) {
        printf("test: examples=%" PRIu64 " auc=%.4f logloss=%.4f accuracy=%.4f calibration=%.3f\n",
               test->examples, test->auc, test->logloss, test->accuracy, test->calibration);
    }
    fflush(stdout);
}

static json_t *count(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static json_t *quality_json(const struct quality *quality)
{
    json_t *object = json_object();
    json_object_set_new(object, "examples", count(quality->examples));
    json_object_set_new(object, "auc", json_figure(quality->auc));
    json_object_set_new(object, "logloss", json_figure(quality->logloss));
    json_object_set_new(object, "accuracy", json_figure(quality->accuracy));
    json_object_set_new(object, "calibration", json_figure(quality->calibration));
    return object;
}

static json_t *summary_json(const struct summary *summary)
{
    json_t *object = json_object();
    json_object_set_new(object, "examples", count(summary->examples));
    json_object_set_new(object, "steps", count(summary->steps));
    json_object_set_new(object, "seconds", json_figure(summary->seconds));
    json_object_set_new(object, "examples_per_s", json_figure(summary_speed(summary)));
    json_object_set_new(object, "model_hash", json_string(digest_hex(&summary->digest).text));
    json_object_set_new(object, "rows", count(summary->digest.rows));
    json_object_set_new(object, "pushes", count(summary->totals.pushes));
    json_object_set_new(object, "bytes_sent", count(summary->totals.bytes_sent));
    json_object_set_new(object, "bytes_received", count(summary->totals.bytes_received));
    json_object_set_new(object, "staleness_max", count(summary->totals.staleness_max));
    json_object_set_new(object, "recoveries", count(summary->totals.recoveries));
    json_object_set_new(object, "repeated_batches", count(summary->totals.repeated_batches));
    json_object_set_new(object, "bad_lines", count(summary->bad_lines));
    if (summary->epoch_examples > 0) {
        json_object_set_new(object, "epoch_examples", count(summary->epoch_examples));
    }
    if (summary->test.examples > 0) {
        json_t *test = quality_json(&summary->test);
        json_object_set_new(test, "bad_lines", count(summary->test_bad_lines));
        json_object_set_new(object, "test", test);
    }
    return object;
}

bool summary_write(const struct summary *summary, const char *path, const struct patience *patience,
                   struct error *error)
{
    return json_write_file(summary_json(summary), path, patience, error);
}
