#include "common/checkpoint/manifest.h"

#include <inttypes.h>

#include "common/base/hash.h"

/* The text starts with the checksum of everything after it. */
#define OPENING "{\n  \"checksum\": \""
enum {
    HEX_DIGITS = 16,
    CHECKED_FROM = sizeof OPENING - 1 + HEX_DIGITS
};

static const struct {
    const char *key;
    size_t offset;
} COUNTS[] = {
    {"number", offsetof(struct manifest, number)},
    {"id", offsetof(struct manifest, id)},
    {"time", offsetof(struct manifest, time)},
    {"shards", offsetof(struct manifest, shards)},
    {"bytes", offsetof(struct manifest, bytes)},
    {"steps", offsetof(struct manifest, position.steps)},
    {"examples", offsetof(struct manifest, position.examples)},
    {"epoch", offsetof(struct manifest, position.epoch)},
    {"round", offsetof(struct manifest, position.round)},
    {"slices", offsetof(struct manifest, position.slices)},
    {"epoch_examples", offsetof(struct manifest, epoch_examples)},
};

json_t *terms_to_json(const struct terms *terms)
{
    json_t *object = json_object();
    for (size_t i = 0; i < terms->count; i++) {
        json_object_set_new(object, terms->items[i].name, json_string(terms->items[i].value));
    }
    return object;
}

bool terms_from_json(struct terms *terms, const json_t *object)
{
    json_t *items = (json_t *)object;
    terms->count = 0;
    for (void *at = json_object_iter(items); at; at = json_object_iter_next(items, at)) {
        const char *value = json_string_value(json_object_iter_value(at));
        if (!value) {
            return false;
        }
        terms_add(terms, json_object_iter_key(at), value);
    }
    return terms->count > 0;
}

static void write_opening(const char *text, char opening[CHECKED_FROM + 1])
{
    text_format(opening, CHECKED_FROM + 1, OPENING "%016" PRIx64,
                hash_string(text + CHECKED_FROM, 0));
}

char *manifest_format(const struct manifest *manifest, struct error *error)
{
    json_t *object =
        json_pack("{sssi}", "checksum", "0000000000000000", "format", CHECKPOINT_FORMAT);
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++) {
        const uint64_t *count = (const void *)((const char *)manifest + COUNTS[i].offset);
        json_object_set_new(object, COUNTS[i].key, json_integer((json_int_t)*count));
    }
    int failed = json_object_update_new(
        object, json_pack("{sfsfssso}", "seconds", manifest->seconds, "loss", manifest->loss,
                          "inputs", manifest->inputs, "options", terms_to_json(&manifest->terms)));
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
    bool ok = true;
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++) {
        const json_t *count = json_object_get(object, COUNTS[i].key);
        ok &= json_is_integer(count) && json_integer_value(count) >= 0;
        *(uint64_t *)(void *)((char *)manifest + COUNTS[i].offset) =
            (uint64_t)json_integer_value(count);
    }
    const char *inputs = json_string_value(json_object_get(object, "inputs"));
    text_format(manifest->inputs, sizeof manifest->inputs, "%s", inputs ? inputs : "");
    text_make_printable(manifest->inputs);
    manifest->seconds = json_number_value(json_object_get(object, "seconds"));
    manifest->loss = json_number_value(json_object_get(object, "loss"));
    return ok && manifest->shards >= 1 && manifest->shards <= SERVERS_MAX &&
           manifest->position.slices >= 1 && manifest->position.slices <= SLICES_MAX &&
           terms_from_json(&manifest->terms, json_object_get(object, "options"));
}

bool manifest_parse(struct manifest *manifest, const char *text, struct error *error)
{
    char opening[CHECKED_FROM + 1] = "";
    if (strlen(text) > CHECKED_FROM) {
        write_opening(text, opening);
    }
    json_t *object = *opening && CHECKSUM_HOLDS(strncmp(text, opening, CHECKED_FROM) == 0)
                         ? json_loads(text, 0, NULL)
                         : NULL;
    json_int_t format = json_integer_value(json_object_get(object, "format"));
    bool ok = format == CHECKPOINT_FORMAT && read_fields(manifest, object);
    json_decref(object);
    if (format > CHECKPOINT_FORMAT) {
        return FAIL(error, STATUS_REFUSED,
                    "it is of format %lld, from a newer Sounder; this one reads format %d",
                    (long long)format, CHECKPOINT_FORMAT);
    }
    return ok || FAIL(error, STATUS_INVALID, "it is damaged or cut short");
}
