#include "common/checkpoint/manifest.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/base/intern.h"
#include "common/base/version.h"

/* The text starts with the checksum of everything after it. */
#define OPENING "{\n  \"checksum\": \""
enum {
    HEX_DIGITS = 16,
    CHECKED_FROM = sizeof OPENING - 1 + HEX_DIGITS
};

#define FIELD(name, field) .key = (name), .offset = offsetof(struct manifest, field)

static const struct {
    const char *key;
    size_t offset;
    bool optional; /* it is then 0 */
} COUNTS[] = {
    {FIELD("number", number)},
    {FIELD("id", id)},
    {FIELD("time", time)},
    {FIELD("shards", shards)},
    {FIELD("bytes", bytes)},
    {FIELD("steps", position.steps)},
    {FIELD("examples", position.examples)},
    {FIELD("epoch", position.epoch)},
    {FIELD("round", position.round)},
    {FIELD("slices", position.slices)},
    {FIELD("epoch_examples", epoch_examples)},
    {FIELD("bad_lines", position.bad_lines), .optional = true},
    {FIELD("final", final), .optional = true},
    {FIELD("earlier_steps", position.earlier_steps), .optional = true},
    {FIELD("earlier_examples", position.earlier_examples), .optional = true},
    {FIELD("source_id", position.source_id), .optional = true},
    {FIELD("total_steps", position.total_steps), .optional = true},
    {FIELD("batches_per_step", batches_per_step), .optional = true},
    {FIELD("pushes", position.totals.pushes), .optional = true},
    {FIELD("bytes_sent", position.totals.bytes_sent), .optional = true},
    {FIELD("bytes_received", position.totals.bytes_received), .optional = true},
    {FIELD("staleness_max", position.totals.staleness_max), .optional = true},
    {FIELD("recoveries", position.totals.recoveries), .optional = true},
    {FIELD("repeated_batches", position.totals.repeated_batches), .optional = true},
};

json_t *signature_to_json(const struct config_signature *signature)
{
    json_t *object = json_object();
    for (size_t i = 0; i < signature->count; i++) {
        json_object_set_new(object, signature->items[i].name,
                            json_string(signature->items[i].value));
    }
    return object;
}

bool signature_from_json(struct config_signature *signature, const json_t *object)
{
    json_t *items = (json_t *)object;
    signature->count = 0;
    for (void *at = json_object_iter(items); at; at = json_object_iter_next(items, at)) {
        const char *value = json_string_value(json_object_iter_value(at));
        TRY(value);
        signature_add(signature, json_object_iter_key(at), value);
    }
    return signature->count > 0;
}

static void write_opening(const char *text, char opening[CHECKED_FROM + 1])
{
    text_format(opening, CHECKED_FROM + 1, OPENING "%016" PRIx64,
                hash_string(text + CHECKED_FROM, 0));
}

static json_t *offsets_to_json(const struct position *position)
{
    json_t *list = json_array();
    for (size_t i = 0; i < position->offset_count; i++) {
        const struct data_offset *offset = &position->offsets[i];
        json_array_append_new(
            list, json_pack("[IIIII]", (json_int_t)offset->epoch, (json_int_t)offset->round,
                            (json_int_t)offset->batches, (json_int_t)offset->examples,
                            (json_int_t)offset->bad_lines));
    }
    return list;
}

static bool offsets_from_json(struct position *position, const json_t *list)
{
    position->offset_count = json_array_size(list);
    TRY(position->offset_count == 0 || position->offset_count == position->slices);
    for (size_t i = 0; i < position->offset_count; i++) {
        json_int_t n[5] = {0};
        TRY(json_unpack(json_array_get(list, i), "[IIIII]", n, n + 1, n + 2, n + 3, n + 4) == 0);
        TRY((n[0] | n[1] | n[2] | n[3] | n[4]) >= 0);
        position->offsets[i] = (struct data_offset){.epoch = (uint64_t)n[0],
                                                    .round = (uint64_t)n[1],
                                                    .batches = (uint64_t)n[2],
                                                    .examples = (uint64_t)n[3],
                                                    .bad_lines = (uint64_t)n[4]};
    }
    return true;
}

uint64_t manifest_chain_bytes(const struct manifest *manifest)
{
    uint64_t bytes = 0;
    for (size_t age = 0; age <= manifest->layer_count; age++) {
        bytes += manifest_layer(manifest, age).bytes;
    }
    return bytes;
}

/* A reader of format 1 would take a delta for the whole model. */
static int add_layers(json_t *object, const struct manifest *manifest)
{
    if (!manifest->published && manifest->layer_count == 0) {
        return 0;
    }
    json_t *list = json_array();
    for (size_t i = 0; i < manifest->layer_count; i++) {
        const struct layer *layer = &manifest->layers[i];
        json_array_append_new(list, json_pack("[III]", (json_int_t)layer->id,
                                              (json_int_t)layer->shards, (json_int_t)layer->bytes));
    }
    return json_object_update_new(
        object, json_pack("{sisIsbsIso}", "format", CHECKPOINT_FORMAT, "model_format",
                          (json_int_t)manifest->format, "published", manifest->published != 0,
                          "parent", (json_int_t)manifest->parent_id, "layers", list));
}

static bool read_layers(struct manifest *manifest, const json_t *object)
{
    const json_t *list = json_object_get(object, "layers");
    manifest->published = json_is_true(json_object_get(object, "published"));
    manifest->parent_id = (uint64_t)json_integer_value(json_object_get(object, "parent"));
    manifest->layer_count = json_array_size(list);
    if (list) {
        manifest->format = (uint64_t)json_integer_value(json_object_get(object, "model_format"));
    }
    TRY(manifest->layer_count < LAYERS_MAX && manifest->format >= 1 &&
        manifest->format <= EXPORT_FORMAT);
    for (size_t i = 0; i < manifest->layer_count; i++) {
        json_int_t n[3] = {0};
        TRY(json_unpack(json_array_get(list, i), "[III]", n, n + 1, n + 2) == 0);
        TRY((n[0] | n[2]) >= 0 && n[1] >= 1 && n[1] <= SERVERS_MAX);
        manifest->layers[i] = (struct layer){(uint64_t)n[0], (uint64_t)n[1], (uint64_t)n[2]};
    }
    return true;
}

char *manifest_format(const struct manifest *manifest, struct error *error)
{
    json_t *object =
        json_pack("{sssI}", "checksum", "0000000000000000", "format", (json_int_t)manifest->format);
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++) {
        const uint64_t *count = (const void *)((const char *)manifest + COUNTS[i].offset);
        json_object_set_new(object, COUNTS[i].key, json_integer((json_int_t)*count));
    }
    int failed = json_object_update_new(
        object,
        json_pack("{sfsfsosssoso}", "seconds", manifest->position.seconds, "loss",
                  manifest->position.loss, "test",
                  manifest->test.examples ? quality_to_json(&manifest->test) : json_null(),
                  "inputs", manifest->inputs, "options", signature_to_json(&manifest->signature),
                  "marks", offsets_to_json(&manifest->position)));
    failed |= add_layers(object, manifest);
    if (manifest->position.features) {
        failed |= json_object_set_new(object, "columns",
                                      json_loads(manifest->position.features, 0, NULL));
    }
    if (manifest->validation.evaluations > 0) {
        failed |=
            json_object_set_new(object, "validation", validation_to_json(&manifest->validation));
    }
    if (manifest->curve.count > 0) {
        failed |= json_object_set_new(object, "curve", curve_to_json(&manifest->curve));
    }
    char *text = failed ? NULL : json_dumps(object, JSON_INDENT(2));
    json_decref(object);
    if (!text) {
        error_set(error, STATUS_FAILED, "out of memory");
        return NULL;
    }
    char opening[CHECKED_FROM + 1];
    write_opening(text, opening);
    array_copy(text, 0, opening, CHECKED_FROM, 1);
    return text;
}

static bool read_fields(struct manifest *manifest, const json_t *object)
{
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++) {
        const json_t *count = json_object_get(object, COUNTS[i].key);
        TRY(count ? json_is_integer(count) && json_integer_value(count) >= 0 : COUNTS[i].optional);
        *(uint64_t *)(void *)((char *)manifest + COUNTS[i].offset) =
            (uint64_t)json_integer_value(count);
    }
    const char *inputs = json_string_value(json_object_get(object, "inputs"));
    text_format(manifest->inputs, sizeof manifest->inputs, "%s", inputs ? inputs : "");
    text_make_printable(manifest->inputs);
    char *features = json_dumps(json_object_get(object, "columns"), JSON_COMPACT);
    manifest->position.features = intern(features);
    free(features);
    manifest->test = quality_from_json(json_object_get(object, "test"));
    validation_from_json(&manifest->validation, json_object_get(object, "validation"));
    curve_from_json(&manifest->curve, json_object_get(object, "curve"));
    manifest->position.seconds = json_number_value(json_object_get(object, "seconds"));
    manifest->position.loss = json_number_value(json_object_get(object, "loss"));
    TRY(manifest->shards >= 1 && manifest->shards <= SERVERS_MAX);
    TRY(manifest->position.slices >= 1 && manifest->position.slices <= SLICES_MAX);
    TRY(offsets_from_json(&manifest->position, json_object_get(object, "marks")));
    TRY(read_layers(manifest, object));
    return signature_from_json(&manifest->signature, json_object_get(object, "options"));
}

bool manifest_parse(struct manifest *manifest, const char *text, struct error *error)
{
    char opening[CHECKED_FROM + 1] = "";
    if (strlen(text) > CHECKED_FROM) {
        write_opening(text, opening);
    }
    bool whole = *opening && CHECKSUM_HOLDS(strncmp(text, opening, CHECKED_FROM) == 0);
    json_t *object = whole ? json_loads(text, 0, NULL) : NULL;
    json_int_t format = json_integer_value(json_object_get(object, "format"));
    manifest->format = (uint64_t)format;
    bool ok = format >= 1 && format <= CHECKPOINT_FORMAT && read_fields(manifest, object);
    json_decref(object);
    if (format > CHECKPOINT_FORMAT) {
        return FAIL(error, STATUS_REFUSED,
                    "it is of format %lld, from a newer Sounder; this one reads up to format %d",
                    (long long)format, CHECKPOINT_FORMAT);
    }
    if (!ok) {
        return FAIL(error, STATUS_INVALID, "it is damaged or cut short");
    }
    return true;
}
