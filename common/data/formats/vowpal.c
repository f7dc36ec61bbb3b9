/* Vowpal Wabbit's text: LABEL [WEIGHT] ['TAG] |NAMESPACE[:SCALE] FEATURE[:VALUE] ... |...
 * Each namespace is a column. Its features with no name, as in ":0.5", are called 0, 1, 2 ... */
#include <math.h>
#include <string.h>

#include "common/data/formats/dialect.h"

#define DEFAULT_NAMESPACE "(default)"

/* Takes the next namespace's text off *rest, and its name, with any scale, off that. */
static bool next_namespace(struct span *rest, struct span *name, struct span *scale,
                           struct span *features)
{
    TRY(span_split(rest, '|', features));
    *scale = (struct span){0};
    *name = (struct span){0};
    if (features->length > 0 && features->bytes[0] != ' ' && features->bytes[0] != '\t' &&
        span_next_word(features, scale)) {
        span_split(scale, ':', name);
    }
    *name = name->length ? *name : span_of(DEFAULT_NAMESPACE);
    return true;
}

static bool resembles(struct span line)
{
    struct span start;
    struct span word;
    double number;
    span_split(&line, '|', &start);
    return line.bytes && memchr(line.bytes, ' ', line.length) &&
           (!span_next_word(&start, &word) || word.bytes[0] == '\'' ||
            span_to_double(word, &number));
}

static bool discover_namespaces(struct span line, struct feature_schema *features,
                                struct error *error)
{
    struct span start;
    span_split(&line, '|', &start);
    for (struct span name, scale, tokens; next_namespace(&line, &name, &scale, &tokens);) {
        if (span_trim(tokens).length > 0) {
            TRY(feature_schema_add(features, name, error));
        }
    }
    return true;
}

/* The tag starts with a quote, or touches the bar after a label. */
static bool parse_start(struct span start, const struct feature_schema *features,
                        struct example *example, struct error *error)
{
    struct span words[3] = {span_of(""), span_of("1"), span_of("0")};
    size_t count = 0;
    for (struct span word; span_next_word(&start, &word) && word.bytes[0] != '\'' &&
                           (count == 0 || start.length > 0);) {
        if (count == COUNT_OF(words)) {
            return FAIL(error, STATUS_INVALID, "%s comes after the label, the weight and the base",
                        span_quote(word).text);
        }
        words[count++] = word;
    }
    double base = 0;
    TRY(label_read(&features->label, (struct cell){.text = words[0]}, &example->label, error));
    TRY(example_read_weight(example, (struct cell){words[1], .decimal = '.'}, error));
    if (!span_to_double(words[2], &base) || base != 0) {
        return FAIL(error, STATUS_INVALID, "a base prediction, here %s, cannot be used",
                    span_quote(words[2]).text);
    }
    return true;
}

/* A namespace, while its features are being read. */
struct namespace_reader {
    struct destination to;
    enum reading_rules reading;
    float scale;
    uint64_t nameless; /* features so far */
};

static bool add_feature(struct span word, struct namespace_reader *reader, struct example *example,
                        struct error *error)
{
    struct span name;
    float value = 1;
    char digits[INTEGER_BYTES];
    span_split(&word, ':', &name);
    if (name.length == 0 && reader->reading >= READING_2) {
        name = text_put_integer(digits + sizeof digits, reader->nameless++, false);
    } else if (!span_is_ascii(name)) {
        TRY(cell_to_category((struct cell){.text = name}, &example->spelling, &name, error));
    }
    TRY(!word.bytes || example_read_value(word, &value, error));
    struct feature feature = {category_key(reader->to.seed, name), reader->to.slot,
                              value * reader->scale};
    if (!isfinite(feature.value)) {
        return FAIL(error, STATUS_INVALID, "a scaled value is too large for a 32-bit float");
    }
    return example_add_feature(example, feature, error);
}

static bool parse_features(struct span features, struct span scale_text, struct destination to,
                           enum reading_rules reading, struct example *example, struct error *error)
{
    struct namespace_reader reader = {to, reading, .scale = 1};
    TRY(!scale_text.bytes || example_read_value(scale_text, &reader.scale, error));
    for (struct span word; span_next_word(&features, &word);) {
        TRY(add_feature(word, &reader, example, error));
    }
    return true;
}

static bool add_items(struct span name, const struct cells *items, const struct dialect *dialect,
                      struct example *example, struct error *error)
{
    struct namespace_reader reader = {example_destination(dialect->features, name),
                                      dialect->features->reading, .scale = 1};
    for (size_t i = 0; reader.to.wanted && i < items->count; i++) {
        if (!add_feature(items->items[i].text, &reader, example, error)) {
            return FAIL_WITHIN(error, "column %s", span_quote(name).text);
        }
    }
    return true;
}

static bool parse(struct span line, const struct dialect *dialect, struct example *example,
                  struct error *error)
{
    struct span start;
    span_split(&line, '|', &start);
    if (!line.bytes) {
        return FAIL(error, STATUS_INVALID, "column label: no | follows it");
    }
    if (dialect->purpose != FOR_PREDICTION &&
        !parse_start(start, dialect->features, example, error)) {
        return FAIL_WITHIN(error, "column label");
    }
    for (struct span name, scale, features; next_namespace(&line, &name, &scale, &features);) {
        struct destination to = example_destination(dialect->features, name);
        if (to.wanted &&
            !parse_features(features, scale, to, dialect->features->reading, example, error)) {
            return FAIL_WITHIN(error, "column %s", span_quote(name).text);
        }
    }
    return true;
}

const struct format FORMAT_VW = {.name = "vw",
                                 .keeps_case = true,
                                 .takes_others = true,
                                 .has_weights = true,
                                 .resembles = resembles,
                                 .discover_line = discover_namespaces,
                                 .parse = parse,
                                 .add_items = add_items};
