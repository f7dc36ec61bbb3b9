/* libyaml keeps an alias as a second reference to a node, and the readers follow a fixed grammar,
 * so nothing is ever expanded. Its own work does grow with the square of the nesting and of the
 * anchors, so a first pass over its events holds those to their limits. */
#include "common/model/file/document.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/base/hash.h"

#define NO_BREAK_SPACE "\xc2\xa0"

/* A mark counts characters, not bytes. */
static char character_at(const char *text, yaml_mark_t mark)
{
    for (size_t line = 0; *text && line < mark.line; text++) {
        line += *text == '\n';
    }
    for (size_t column = 0; *text && column < mark.column;) {
        column += (*++text & 0xc0) != 0x80;
    }
    return *text;
}

/* libyaml's words do not help with the commonest mistakes. */
static const char *syntax_advice(const yaml_parser_t *parser, const char *text)
{
    char found = character_at(text, parser->problem_mark);
    if (found == '\t') {
        return "; indent with spaces, not tabs";
    }
    if (found == '`') {
        return "; leave out Markdown's backticks";
    }
    if (strstr(text, ":" NO_BREAK_SPACE) || strstr(text, "\n" NO_BREAK_SPACE)) {
        return "; the file has a no-break space where YAML needs a plain one";
    }
    return found && strchr("|>@%,-:", found)
               ? "; if that character is a value, such as a separator, it needs quotes"
               : "";
}

static bool report_syntax(const yaml_parser_t *parser, const char *text, struct error *error)
{
    if (parser->error == YAML_MEMORY_ERROR) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    if (parser->error == YAML_READER_ERROR) {
        return FAIL(error, STATUS_INVALID, "byte %zu: %s", parser->problem_offset + 1,
                    parser->problem);
    }
    error_set(error, STATUS_INVALID, "line %zu, column %zu: this is not YAML: %s",
              parser->problem_mark.line + 1, parser->problem_mark.column + 1, parser->problem);
    if (parser->context) {
        text_append(error->message, sizeof error->message, " (%s, from line %zu)", parser->context,
                    parser->context_mark.line + 1);
    }
    text_append(error->message, sizeof error->message, "%s", syntax_advice(parser, text));
    return false;
}

struct event_counts {
    size_t depth;
    size_t anchors;
    size_t aliases;
    size_t documents;
    uint64_t fingerprint;
};

static void count_event(struct event_counts *counts, const yaml_event_t *event)
{
    const yaml_char_t *anchor = NULL;
    counts->fingerprint = hash_mix(counts->fingerprint + event->type);
    switch (event->type) {
    case YAML_DOCUMENT_START_EVENT:
        counts->documents++;
        break;
    case YAML_SCALAR_EVENT:
        anchor = event->data.scalar.anchor;
        counts->fingerprint =
            hash_bytes(event->data.scalar.value, event->data.scalar.length, counts->fingerprint);
        break;
    case YAML_ALIAS_EVENT:
        counts->aliases++;
        counts->fingerprint =
            hash_string((const char *)event->data.alias.anchor, counts->fingerprint);
        break;
    case YAML_SEQUENCE_START_EVENT:
        anchor = event->data.sequence_start.anchor;
        counts->depth++;
        break;
    case YAML_MAPPING_START_EVENT:
        anchor = event->data.mapping_start.anchor;
        counts->depth++;
        break;
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT:
        counts->depth--;
        break;
    default:
        break;
    }
    if (anchor) {
        counts->anchors++;
        counts->fingerprint = hash_string((const char *)anchor, counts->fingerprint);
    }
}

/* One such as !include or !env, which asks for something that would not happen. */
static bool has_own_tag(const yaml_event_t *event)
{
    const yaml_char_t *tag =
        event->type == YAML_SCALAR_EVENT           ? event->data.scalar.tag
        : event->type == YAML_SEQUENCE_START_EVENT ? event->data.sequence_start.tag
        : event->type == YAML_MAPPING_START_EVENT  ? event->data.mapping_start.tag
                                                   : NULL;
    return tag && *tag == '!';
}

static bool check_events(yaml_parser_t *parser, const char *text, uint64_t *fingerprint,
                         struct error *error)
{
    struct event_counts counts = {0};
    for (bool ended = false; !ended;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event)) {
            return report_syntax(parser, text, error);
        }
        size_t line = event.start_mark.line + 1;
        ended = event.type == YAML_STREAM_END_EVENT;
        count_event(&counts, &event);
        bool is_tagged = has_own_tag(&event);
        yaml_event_delete(&event);
        if (is_tagged) {
            return FAIL(
                error, STATUS_INVALID,
                "line %zu: a model file takes no tags, so a value that starts with ! needs quotes",
                line);
        }
        if (counts.documents > 1) {
            return FAIL(error, STATUS_INVALID,
                        "line %zu: a second document starts here, and a file holds one model",
                        line);
        }
        if (counts.depth > DOCUMENT_DEPTH_MAX || counts.anchors > DOCUMENT_ANCHORS_MAX ||
            counts.aliases > DOCUMENT_ALIASES_MAX) {
            return FAIL(error, STATUS_TOO_LARGE,
                        "line %zu: the limits are %d levels of nesting, %d anchors and %d aliases",
                        line, DOCUMENT_DEPTH_MAX, DOCUMENT_ANCHORS_MAX, DOCUMENT_ALIASES_MAX);
        }
    }
    *fingerprint = counts.fingerprint;
    return true;
}

static bool parse(struct document *document, const char *text, bool loads, struct error *error)
{
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser)) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    bool ok;
    if (loads) {
        document->loaded = yaml_parser_load(&parser, &document->yaml);
        ok = document->loaded || report_syntax(&parser, text, error);
    } else {
        ok = check_events(&parser, text, &document->fingerprint, error);
    }
    yaml_parser_delete(&parser);
    return ok;
}

bool document_open(struct document *document, const char *text, struct error *error)
{
    *document = (struct document){.error = error};
    if (strlen(text) > DOCUMENT_BYTES_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the limit is %d KiB", DOCUMENT_BYTES_MAX >> 10);
    }
    TRY(parse(document, text, false, error));
    TRY(parse(document, text, true, error));
    return document_root(document) ? true : FAIL(error, STATUS_INVALID, "it is empty");
}

void document_close(struct document *document)
{
    if (document->loaded) {
        yaml_document_delete(&document->yaml);
    }
}

void document_complain(struct document *document, const yaml_node_t *node, const char *format, ...)
{
    char problem[ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    error_set(document->error, STATUS_INVALID, "line %zu: %s%s%s", node->start_mark.line + 1,
              document->subject, *document->subject ? ": " : "", problem);
}

const yaml_node_t *document_root(struct document *document)
{
    return yaml_document_get_root_node(&document->yaml);
}

const yaml_node_t *document_node(struct document *document, int index)
{
    return yaml_document_get_node(&document->yaml, index);
}

static struct span span_in(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE
               ? (struct span){(const char *)node->data.scalar.value, node->data.scalar.length}
               : span_of("");
}

static bool node_is(const yaml_node_t *node, const char *word)
{
    return span_in(node).length == strlen(word) && strcmp(span_in(node).bytes, word) == 0;
}

static bool is_unquoted(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

bool node_is_empty(const yaml_node_t *node)
{
    return is_unquoted(node) &&
           (node_is(node, "") || node_is(node, "~") || span_is(span_in(node), "null"));
}

size_t list_length(const yaml_node_t *list)
{
    return list->type == YAML_SEQUENCE_NODE
               ? (size_t)(list->data.sequence.items.top - list->data.sequence.items.start)
               : 1;
}

const yaml_node_t *list_item(struct document *document, const yaml_node_t *list, size_t index)
{
    return list->type == YAML_SEQUENCE_NODE
               ? document_node(document, list->data.sequence.items.start[index])
               : list;
}

/* ---- Suggestions ---- */

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
    size_t distance =
        span_is(span_of(suggestion->mistake), word) ? 0 : text_distance(suggestion->mistake, word);
    bool is_near = distance <= 1 + strlen(suggestion->mistake) / 3 ||
                   (strlen(word) > 2 && strstr(suggestion->mistake, word)) ||
                   (strlen(suggestion->mistake) > 2 && strstr(word, suggestion->mistake));
    if (is_near && (!suggestion->word || distance < suggestion->distance)) {
        suggestion->word = word;
        suggestion->distance = distance;
    }
}

struct hint suggestion_hint(const struct suggestion *suggestion)
{
    struct hint hint = {""};
    if (suggestion->word) {
        text_format(hint.text, sizeof hint.text, "; did you mean %s?", suggestion->word);
    }
    return hint;
}

/* The nearest of the words or, if none is near, all of them. */
static struct hint hint_among(const yaml_node_t *mistake, const char *const *words,
                              const char *const *more_words)
{
    struct suggestion suggestion = {.mistake = span_in(mistake).bytes};
    struct hint all = {"; choose from"};
    size_t listed = 0;
    for (size_t part = 0; part < 2; part++) {
        for (const char *const *word = part ? more_words : words; word && *word; word++) {
            suggestion_offer(&suggestion, *word);
            text_append(all.text, sizeof all.text, "%s %s", listed++ ? "," : "", *word);
        }
    }
    return suggestion.word ? suggestion_hint(&suggestion) : all;
}

static bool is_among(const yaml_node_t *node, const char *const *words)
{
    for (; words && *words; words++) {
        if (node_is(node, *words)) {
            return true;
        }
    }
    return false;
}

/* ---- Mappings ---- */

/* A mapping and those that it merges, in the order in which their keys count. */
struct merged {
    const yaml_node_t *mappings[MAPPING_KEYS_MAX];
    size_t count;
};

#define EACH_PAIR(pair, owner)                                             \
    for (const yaml_node_pair_t *pair = (owner)->data.mapping.pairs.start; \
         pair < (owner)->data.mapping.pairs.top; pair++)

/* Depth first, with a stack. The limit also ends a mapping that merges itself. */
static bool list_merged(struct mapping mapping, struct merged *merged)
{
    const yaml_node_t *stack[MAPPING_KEYS_MAX + 1] = {mapping.node};
    size_t depth = !node_is_empty(mapping.node);
    size_t entries = 0;
    for (merged->count = 0; depth > 0;) {
        const yaml_node_t *node = stack[--depth];
        if (node->type != YAML_MAPPING_NODE) {
            return FAIL_AT(mapping.document, node, "expected settings, such as {key: value}");
        }
        merged->mappings[merged->count++] = node;
        EACH_PAIR(pair, node)
        {
            const yaml_node_t *value = document_node(mapping.document, pair->value);
            size_t sources =
                node_is(document_node(mapping.document, pair->key), "<<") ? list_length(value) : 0;
            entries += 1 + sources;
            if (entries >= MAPPING_KEYS_MAX) {
                return FAIL_AT(mapping.document, mapping.node,
                               "the limit is %d keys, with those that << merges in",
                               MAPPING_KEYS_MAX);
            }
            while (sources-- > 0) {
                stack[depth++] = list_item(mapping.document, value, sources);
            }
        }
    }
    return true;
}

bool mapping_open(struct mapping *mapping, struct document *document, const yaml_node_t *node)
{
    struct merged merged;
    *mapping = (struct mapping){document, node};
    return list_merged(*mapping, &merged);
}

/* For a key that is none of the words. In braces, {input: a, b} makes b a key with no value. */
static struct hint hint_for_key(const yaml_node_t *key, const yaml_node_t *value,
                                const char *const *keys, const char *const *more_keys)
{
    if (strstr(span_in(key).bytes, NO_BREAK_SPACE)) {
        return (struct hint){"; it holds a no-break space"};
    }
    if (strchr(span_in(key).bytes, ':')) {
        return (struct hint){"; YAML needs a space after the colon"};
    }
    if (node_is_empty(value) && value->start_mark.index == key->end_mark.index) {
        return (struct hint){"; a list needs brackets, as in [a, b], and a key needs a colon"};
    }
    return hint_among(key, keys, more_keys);
}

static bool check_key(struct document *document, const yaml_node_t *mapping,
                      const yaml_node_pair_t *pair, const char *const *keys,
                      const char *const *more_keys)
{
    const yaml_node_t *key = document_node(document, pair->key);
    if (!node_is(key, "<<") && !is_among(key, keys) && !is_among(key, more_keys)) {
        const yaml_node_t *value = document_node(document, pair->value);
        return FAIL_AT(document, key, "%s is not a key here%s", span_quote(span_in(key)).text,
                       hint_for_key(key, value, keys, more_keys).text);
    }
    for (const yaml_node_pair_t *earlier = mapping->data.mapping.pairs.start; earlier < pair;
         earlier++) {
        if (node_is(document_node(document, earlier->key), span_in(key).bytes)) {
            return FAIL_AT(document, key, "%s is given twice", span_in(key).bytes);
        }
    }
    return true;
}

bool mapping_check_keys(struct mapping mapping, const char *const *keys,
                        const char *const *more_keys)
{
    struct merged merged;
    TRY(list_merged(mapping, &merged));
    for (size_t i = 0; i < merged.count; i++) {
        EACH_PAIR(pair, merged.mappings[i])
        {
            TRY(check_key(mapping.document, merged.mappings[i], pair, keys, more_keys));
        }
    }
    return true;
}

const yaml_node_t *mapping_find_written(struct mapping mapping, const char *key)
{
    struct merged merged;
    list_merged(mapping, &merged); /* mapping_open() has seen it succeed */
    for (size_t i = 0; i < merged.count; i++) {
        EACH_PAIR(pair, merged.mappings[i])
        {
            if (node_is(document_node(mapping.document, pair->key), key)) {
                return document_node(mapping.document, pair->value);
            }
        }
    }
    return NULL;
}

const yaml_node_t *mapping_find(struct mapping mapping, const char *key)
{
    const yaml_node_t *node = mapping_find_written(mapping, key);
    return node && node_is_empty(node) && span_in(node).length > 0 ? NULL : node;
}

const yaml_node_t *mapping_need(struct mapping mapping, const char *key)
{
    const yaml_node_t *node = mapping_find(mapping, key);
    if (!node) {
        document_complain(mapping.document, mapping.node, "the key %s is missing", key);
    }
    return node;
}

/* ---- Values ---- */

static bool need_scalar(struct document *document, const yaml_node_t *node, const char *key)
{
    if (node->type != YAML_SCALAR_NODE) {
        return FAIL_AT(document, node, "%s takes one value, not a %s", key,
                       node->type == YAML_SEQUENCE_NODE ? "list" : "mapping");
    }
    if (span_in(node).length == 0) {
        return FAIL_AT(document, node,
                       "%s is empty; a character such as , | # or a space needs quotes", key);
    }
    return true;
}

bool node_to_text(struct document *document, const yaml_node_t *node, const char *key,
                  size_t capacity, const char **text)
{
    TRY(need_scalar(document, node, key));
    struct span span = span_in(node);
    if (span.length >= capacity || strlen(span.bytes) != span.length) {
        return FAIL_AT(document, node, "%s %s is over %zu bytes long, or holds a NUL", key,
                       span_quote(span).text, capacity - 1);
    }
    if (is_unquoted(node) &&
        (strncmp(span.bytes, "\u201c", 3) == 0 || strncmp(span.bytes, "\u2018", 3) == 0)) {
        return FAIL_AT(document, node, "%s %s is in curly quotes; use straight ones", key,
                       span.bytes);
    }
    *text = span.bytes;
    return true;
}

/* A leading zero is octal in some YAML, and is what [1,024] leaves of its second item. */
bool node_to_count(struct document *document, const yaml_node_t *node, const char *key, size_t most,
                   size_t *count)
{
    double value;
    TRY(need_scalar(document, node, key));
    struct span text = span_in(node);
    if (!span_to_double(text, &value) || value < 1 || value > (double)most ||
        value != floor(value)) {
        return FAIL_AT(document, node, "%s is %s, not a whole number from 1 to %zu%s", key,
                       span_quote(text).text, most,
                       strchr(text.bytes, ',') ? "; a list needs brackets, as in [64, 32]" : "");
    }
    if (text.bytes[0] == '0') {
        return FAIL_AT(document, node,
                       "%s is %s; write it with no leading zero, and no comma within a number", key,
                       span_quote(text).text);
    }
    *count = (size_t)value;
    return true;
}

bool node_to_number(struct document *document, const yaml_node_t *node, const char *key,
                    double least, double most, double *number)
{
    TRY(need_scalar(document, node, key));
    if (!span_to_double(span_in(node), number) || *number < least || *number > most) {
        return FAIL_AT(document, node, "%s is %s, not a number from %g to %g", key,
                       span_quote(span_in(node)).text, least, most);
    }
    return true;
}

bool mapping_text(struct mapping mapping, const char *key, size_t capacity, const char **text)
{
    const yaml_node_t *node = mapping_find(mapping, key);
    return !node || node_to_text(mapping.document, node, key, capacity, text);
}

bool mapping_count(struct mapping mapping, const char *key, size_t most, size_t *count)
{
    const yaml_node_t *node = mapping_find(mapping, key);
    return !node || node_to_count(mapping.document, node, key, most, count);
}

bool mapping_number(struct mapping mapping, const char *key, double least, double most,
                    double *number)
{
    const yaml_node_t *node = mapping_find(mapping, key);
    return !node || node_to_number(mapping.document, node, key, least, most, number);
}

bool mapping_switch(struct mapping mapping, const char *key, bool *value)
{
    static const char *const WORDS[] = {"false", "true", "no", "yes", "off", "on"};
    const yaml_node_t *node = mapping_find(mapping, key);
    for (size_t i = 0; node && i < COUNT_OF(WORDS); i++) {
        if (span_is(span_in(node), WORDS[i])) {
            *value = i % 2;
            return true;
        }
    }
    return !node || FAIL_AT(mapping.document, node, "%s is %s, not true or false", key,
                            span_quote(span_in(node)).text);
}

bool mapping_choice(struct mapping mapping, const char *key, const char *const *words, int *choice)
{
    const yaml_node_t *node = mapping_find(mapping, key);
    if (!node) {
        return true;
    }
    TRY(need_scalar(mapping.document, node, key));
    for (*choice = 0; words[*choice]; ++*choice) {
        if (span_is(span_in(node), words[*choice])) {
            return true;
        }
    }
    return FAIL_AT(mapping.document, node, "there is no %s %s%s", key,
                   span_quote(span_in(node)).text, hint_among(node, words, NULL).text);
}
