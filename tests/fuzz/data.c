/* The input as a data file: its schema inferred, and then read into batches. $FUZZ_FORMAT names the
 * format, or "any" to detect it. What is read must be finite and stay within its slots. */
#include <assert.h>
#include <string.h>

#include "common/data/formats/scanner.h"
#include "common/simd/simd.h"
#include "tests/fuzz/fuzz.h"

struct reading {
    struct example example;
    struct batch batch;
};

static bool read_line(void *context, struct span line, struct record record, struct error *error)
{
    const struct dialect *dialect = record.dialect;
    struct reading *reading = context;
    struct batch *batch = &reading->batch;
    const struct feature_schema *features = dialect->features;
    if (!format_read_line(line, dialect, &reading->example, batch, error)) {
        return error->status == STATUS_INVALID;
    }
    const struct id_group *ids = &batch->groups[0];
    assert(batch->labels.count == batch->examples &&
           batch->numbers.count == batch->examples * features->numbers);
    assert((features->ragged ? ids->ends.count : ids->keys.count) ==
           batch->examples * features->slots[0]);
    assert(simd->all_finite(batch->numbers.items, batch->numbers.count) &&
           simd->all_finite(ids->values.items, ids->values.count));
    return true;
}

static struct column_settings columns_for(const char *format, size_t variant)
{
    bool is_csv = strcmp(format, "csv") == 0;
    return (struct column_settings){
        .format = strcmp(format, "any") == 0 ? NULL : format,
        .pooling = variant % 2 ? "mean" : "sum",
        .names = strcmp(format, "multislot") == 0 ? "click,1,2,dense_feature" : NULL,
        .dense = is_csv && variant % 2 ? "price,age:bucket" : NULL,
        .multi = is_csv && variant % 2 ? "tags" : NULL,
        .multi_separator = "^"};
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    const char *format = getenv("FUZZ_FORMAT");
    struct column_settings columns = columns_for(format ? format : "any", length);
    struct deadline deadline = {.timeout_ms = 1000};
    struct data_files files;
    struct feature_schema features = {0};
    struct reading reading = {0};
    struct error error;
    size_t file;
    write_input("data", bytes, length);
    enum purpose purpose = length % 3 ? FOR_TRAINING : FOR_PREDICTION;
    if (files_find(&files, &(struct strings){(char *[]){"data"}, 1, 1}, NULL, &error) &&
        infer_schema(&features, &columns, &files, purpose, &deadline, &file, &error) &&
        feature_schema_begin_batch(&features, &reading.batch, &error)) {
        struct scanner like = {&files, &features, &deadline, purpose, .tolerant = true};
        scanner_visit_file(like, 0, 200, read_line, &reading, &error);
    }
    example_close(&reading.example);
    batch_close(&reading.batch);
    feature_schema_close(&features);
    files_close(&files);
    return 0;
}
