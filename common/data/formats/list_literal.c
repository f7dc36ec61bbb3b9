#include "common/data/formats/list_literal.h"

#include <ctype.h>

#include "common/data/formats/string_literal.h"

static struct span after(struct span text, size_t count)
{
    return (struct span){text.bytes + count, text.length - count};
}

static bool starts_with(struct span text, const char *start)
{
    return text.length >= strlen(start) && memcmp(text.bytes, start, strlen(start)) == 0;
}

/* Leaves what is between the brackets. */
static bool take_brackets(struct span *text)
{
    if (starts_with(*text, "array([") && text->bytes[text->length - 1] == ')') {
        const char *close = memrchr(text->bytes, ']', text->length);
        TRY(close);
        *text =
            after((struct span){text->bytes, (size_t)(close + 1 - text->bytes)}, strlen("array("));
    }
    TRY(text->length >= 2 && text->bytes[0] == '[' && text->bytes[text->length - 1] == ']');
    *text = span_trim((struct span){text->bytes + 1, text->length - 2});
    return true;
}

/* The length of the quote that the text starts with, or 0. The table's own escape may precede it.
 */
static size_t quote_length(struct span text, char escape)
{
    if (escape && text.length >= 2 && text.bytes[0] == escape && text.bytes[1] == '"') {
        return 2;
    }
    return text.length > 0 && (text.bytes[0] == '\'' || text.bytes[0] == '"');
}

static bool take_string(struct span *rest, size_t quote, struct cell *item)
{
    bool follows_backslash = false;
    for (size_t at = quote; at + quote <= rest->length; at++) {
        if (!follows_backslash && memcmp(rest->bytes + at, rest->bytes, quote) == 0) {
            item->text = span_trim((struct span){rest->bytes + quote, at - quote});
            *rest = after(*rest, at + quote);
            return true;
        }
        at += item->escape && rest->bytes[at] == item->escape && at + 1 < rest->length;
        follows_backslash = !follows_backslash && rest->bytes[at] == '\\';
        item->is_string_literal |= follows_backslash;
    }
    return false;
}

/* Where there are commas, a word may hold spaces. */
static struct span take_word(struct span *rest, bool has_commas, bool is_wrapped)
{
    size_t end = 0;
    while (end < rest->length && rest->bytes[end] != ',' &&
           !(is_wrapped && rest->bytes[end] == ')') &&
           (has_commas || !isspace((unsigned char)rest->bytes[end]))) {
        end++;
    }
    struct span word = span_trim((struct span){rest->bytes, end});
    *rest = after(*rest, end);
    return word;
}

struct literal {
    struct span rest;
    bool has_commas;
    bool takes_words;
    bool is_cut; /* NumPy and pandas print only the ends of a long one */
};

/* NumPy 2 wraps the items of a list, as in np.str_('a'), and prints the float 1.0 as "1.". */
static bool take_item(struct literal *literal, struct cell *item)
{
    struct span *rest = &literal->rest;
    const char *open = starts_with(*rest, "np.") ? memchr(rest->bytes, '(', rest->length) : NULL;
    if (open) {
        *rest = after(*rest, (size_t)(open + 1 - rest->bytes));
    }
    size_t quote = quote_length(*rest, item->escape);
    if (quote > 0) {
        TRY(take_string(rest, quote, item));
    } else {
        struct span word = take_word(rest, literal->has_commas, open != NULL);
        bool is_number = span_to_double(word, &(double){0});
        bool is_null = span_is(word, "nan") || span_is(word, "None") || span_is(word, "null");
        literal->is_cut |= span_is(word, "...");
        TRY(literal->takes_words || is_number || is_null || span_is(word, "..."));
        word.length -= is_number && word.bytes[word.length - 1] == '.';
        item->text = is_null ? span_of("null") : word;
        item->missing = is_null ? NULL : item->missing;
    }
    TRY(!open || starts_with(*rest, ")"));
    *rest = after(*rest, open != NULL);
    TRY(rest->length == 0 || rest->bytes[0] == ',' || isspace((unsigned char)rest->bytes[0]));
    *rest = span_trim(*rest);
    *rest = span_trim(after(*rest, starts_with(*rest, ",")));
    return true;
}

/* "[a], [b]" is two categories. */
static bool closes_early(struct span inside)
{
    const char *close = inside.length > 0 ? memchr(inside.bytes, ']', inside.length) : NULL;
    return close && !memchr(inside.bytes, '[', (size_t)(close - inside.bytes));
}

static bool add_unless_blank(struct cells *items, struct cell item, struct error *error)
{
    size_t length = item.text.length;
    if (item.is_string_literal) {
        struct chars decoded = {0};
        TRY(string_literal_decode(item, &decoded, error));
        length = span_trim((struct span){decoded.items, decoded.count}).length;
        free(decoded.items);
    }
    return length == 0 || ARRAY_PUSH(items, item, error);
}

bool list_literal_split(struct cell cell, const char *separator, struct cells *items,
                        bool *is_literal, struct error *error)
{
    struct literal literal = {.rest = cell.text};
    *is_literal = cell.text.length >= 2 &&
                  (cell.text.bytes[0] == '[' || cell.text.bytes[0] == 'a') &&
                  take_brackets(&literal.rest);
    if (!*is_literal) {
        return true;
    }
    literal.has_commas = span_count(literal.rest, ',') > 0;
    literal.takes_words = !separator[strspn(separator, ", ")] && !closes_early(literal.rest);
    /* Spark's "[New York]" has one item, and NumPy's "[1 2]" two. */
    if (!literal.has_commas && literal.takes_words && *separator != ' ' &&
        literal.rest.length > 0) {
        literal.has_commas = isalpha((unsigned char)literal.rest.bytes[0]) &&
                             !starts_with(literal.rest, "nan ") &&
                             !starts_with(literal.rest, "None ");
    }
    items->count = 0;
    while (*is_literal && literal.rest.length > 0) {
        struct cell item = {.escape = cell.escape, .decimal = '.', .missing = cell.missing};
        *is_literal = take_item(&literal, &item);
        TRY(add_unless_blank(items, item, error));
    }
    if (*is_literal && literal.is_cut) {
        return FAIL(error, STATUS_INVALID,
                    "the list was printed with ... in place of most of its items; save it with "
                    "tolist(), or as Parquet");
    }
    return true;
}
