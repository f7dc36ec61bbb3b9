/* libsvm is a label and INDEX:VALUE words, which make one column. libffm's words are
 * FIELD:INDEX:VALUE, and each field is a column. A # starts a comment. */
#include <string.h>

#include "common/data/formats/dialect.h"

#define LIBSVM_COLUMN "features"

struct item {
    struct span field;
    struct span index;
    struct span value;
};

/* Without its leading zeros. */
static bool take_number(struct span *word, struct span *digits)
{
    uint64_t number;
    TRY(span_split(word, ':', digits) && word->bytes);
    TRY(span_to_unsigned(*digits, &number));
    while (digits->length > 1 && digits->bytes[0] == '0') {
        *digits = (struct span){digits->bytes + 1, digits->length - 1};
    }
    return true;
}

static bool split_item(struct span word, bool has_field, struct item *item)
{
    item->field = span_of(LIBSVM_COLUMN);
    item->value = word;
    TRY(!has_field || take_number(&item->value, &item->field));
    TRY(take_number(&item->value, &item->index));
    return !memchr(item->value.bytes, ':', item->value.length);
}

/* Passes over the query ids of ranking data. */
static bool next_item_word(struct span *line, struct span *word)
{
    while (span_next_word(line, word) && word->bytes[0] != '#') {
        if (word->length < 4 || memcmp(word->bytes, "qid:", 4) != 0) {
            return true;
        }
    }
    return false;
}

/* Gives no bytes if the line starts with an item. */
static struct span take_label(struct span *line)
{
    struct span rest = *line;
    struct span word;
    if (!span_next_word(&rest, &word) || memchr(word.bytes, ':', word.length)) {
        return (struct span){0};
    }
    *line = rest;
    return word;
}

static bool resembles(struct span line, bool has_field)
{
    struct item item;
    size_t items = 0;
    bool labelled = take_label(&line).bytes;
    for (struct span word; next_item_word(&line, &word); items++) {
        TRY(split_item(word, has_field, &item));
    }
    return items > 0 && (labelled || has_field);
}

static bool add_item(struct item item, struct destination to, struct example *example,
                     struct error *error)
{
    struct feature feature = {category_key(to.seed, item.index), to.slot, 0};
    TRY(example_read_value(item.value, &feature.value, error));
    return !to.wanted || example_add_feature(example, feature, error);
}

static bool parse(struct span line, const struct dialect *dialect, struct example *example,
                  struct error *error)
{
    bool has_field = dialect->features->format == &FORMAT_LIBFFM;
    struct span label = take_label(&line);
    if (dialect->purpose != FOR_PREDICTION &&
        !label_read(&dialect->features->label,
                    (struct cell){.text = label.bytes ? label : span_of("")}, &example->label,
                    error)) {
        return FAIL_WITHIN(error, "column label");
    }
    size_t column = label.bytes ? 2 : 1;
    for (struct span word; next_item_word(&line, &word); column++) {
        struct item item;
        if (!split_item(word, has_field, &item)) {
            return FAIL(error, STATUS_INVALID, "column %zu: %s is not %sINDEX:VALUE", column,
                        span_quote(word).text, has_field ? "FIELD:" : "");
        }
        if (!add_item(item, example_destination(dialect->features, item.field), example, error)) {
            return FAIL_WITHIN(error, "column %zu", column);
        }
    }
    return true;
}

/* An item may keep its field, if that is the column. */
static bool add_items(struct span name, const struct cells *items, const struct dialect *dialect,
                      struct example *example, struct error *error)
{
    struct destination to = example_destination(dialect->features, name);
    for (size_t i = 0; i < items->count; i++) {
        struct span word = items->items[i].text;
        struct item item;
        bool is_item = split_item(word, false, &item) ||
                       (split_item(word, true, &item) && item.field.length == name.length &&
                        memcmp(item.field.bytes, name.bytes, name.length) == 0);
        if (!is_item) {
            return FAIL(error, STATUS_INVALID, "column %s: %s is not INDEX:VALUE",
                        span_quote(name).text, span_quote(word).text);
        }
        if (!add_item(item, to, example, error)) {
            return FAIL_WITHIN(error, "column %s", span_quote(name).text);
        }
    }
    return true;
}

static bool resembles_libsvm(struct span line)
{
    return resembles(line, false);
}

static bool resembles_libffm(struct span line)
{
    return resembles(line, true);
}

static bool discover_fields(struct span line, struct feature_schema *features, struct error *error)
{
    struct item item;
    for (struct span word; next_item_word(&line, &word);) {
        if (split_item(word, true, &item)) {
            TRY(feature_schema_add(features, item.field, error));
        }
    }
    return true;
}

const struct format FORMAT_LIBSVM = {.name = "libsvm",
                                     .fixed_columns = {LIBSVM_COLUMN},
                                     .resembles = resembles_libsvm,
                                     .parse = parse,
                                     .add_items = add_items};

const struct format FORMAT_LIBFFM = {.name = "libffm",
                                     .takes_others = true,
                                     .resembles = resembles_libffm,
                                     .discover_line = discover_fields,
                                     .parse = parse,
                                     .add_items = add_items};
