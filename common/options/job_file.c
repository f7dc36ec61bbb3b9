/* A value is what a shell that sourced the file would get, or else it is marked with a problem.
 * That is an error only if Sounder needs the value, so a file can be shared with a launch script.
 * The nesting, the assignments and the expanded bytes all have limits. */
#include "common/options/job_file.h"

#include <ctype.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/text_file.h"

enum {
    ASSIGNMENTS_MAX = 10000,
    NESTING_MAX = 16,
    EXPANDED_BYTES_MAX = 4 << 20
};

struct parser {
    const char *at; /* the text ends in a NUL, and its lines in '\n' */
    struct job_file *file;
    struct assignment next;
    struct chars value;
    size_t expanded_bytes;
    unsigned nesting;
    struct error *error;
};

static size_t name_length(const char *at)
{
    size_t length = 0;
    while (isalnum((unsigned char)at[length]) || at[length] == '_') {
        length++;
    }
    return length;
}

static const char *after_blanks(const char *at)
{
    return at + strspn(at, " \t");
}

static bool emit(struct parser *parser, const char *bytes, size_t length)
{
    parser->expanded_bytes += length;
    if (parser->expanded_bytes > EXPANDED_BYTES_MAX) {
        return FAIL(parser->error, STATUS_TOO_LARGE, "the values expand to more than %d MiB",
                    EXPANDED_BYTES_MAX >> 20);
    }
    return ARRAY_APPEND(&parser->value, bytes, length, parser->error);
}

#define NOTE_PROBLEM(parser, ...) \
    text_format((parser)->next.problem, sizeof(parser)->next.problem, __VA_ARGS__)

/* As in a shell: the file's latest assignment, else the environment. NULL if it is unset. */
static const char *look_up(struct parser *parser, const char *name)
{
    for (size_t i = parser->file->count; i-- > 0;) {
        struct assignment *earlier = &parser->file->items[i];
        if (strcmp(earlier->key, name) == 0) {
            earlier->referenced = true;
            if (*earlier->problem) {
                NOTE_PROBLEM(parser, "%s", earlier->problem);
            }
            return earlier->value;
        }
    }
    return getenv(name);
}

/* Skips what only a shell can work out. That is an error only if Sounder needs the value. */
static bool skip_shell_work(struct parser *parser, char open, char close, const char *problem)
{
    unsigned depth = 1;
    for (parser->at++; *parser->at && depth > 0; parser->at++) {
        if (*parser->at == close) {
            depth--;
        } else if (*parser->at == open) {
            depth++;
        }
    }
    NOTE_PROBLEM(parser, "%s", problem);
    if (depth != 0) {
        return FAIL(parser->error, STATUS_INVALID, "a %c is never closed", open);
    }
    return true;
}

static bool read_piece(struct parser *parser, bool quoted);

/* Reads pieces up to and including `close`. */
static bool read_until(struct parser *parser, char close, bool quoted)
{
    if (++parser->nesting > NESTING_MAX) {
        return FAIL(parser->error, STATUS_TOO_LARGE, "the value nests more than %d deep",
                    NESTING_MAX);
    }
    while (*parser->at != close) {
        if (!*parser->at) {
            return FAIL(parser->error, STATUS_INVALID, "a closing %c is missing", close);
        }
        TRY(read_piece(parser, quoted));
    }
    parser->at++;
    parser->nesting--;
    return true;
}

/* Reads "default}", and keeps the default only if `value` is NULL. */
static bool read_default(struct parser *parser, const char *value)
{
    struct assignment before = parser->next;
    size_t count = parser->value.count;
    TRY(read_until(parser, '}', false));
    if (!value) {
        return true;
    }
    parser->next = before;
    parser->value.count = count;
    return emit(parser, value, strlen(value));
}

/* Reads what follows a '$'. */
static bool read_expansion(struct parser *parser)
{
    if (*parser->at == '(') {
        return skip_shell_work(parser, '(', ')', "it needs $(...), and a job file runs nothing");
    }
    bool braced = *parser->at == '{';
    size_t length = name_length(parser->at + braced);
    const char *after = parser->at + braced + length;
    bool empty_counts_as_unset = after[0] == ':' && after[1] == '-';
    bool has_default = empty_counts_as_unset || *after == '-';
    if (braced && (length == 0 || (*after != '}' && !has_default))) {
        return skip_shell_work(parser, '{', '}', "only ${NAME} and ${NAME:-default} are expanded");
    }
    if (length == 0) {
        return emit(parser, "$", 1);
    }
    char name[128];
    text_format(name, sizeof name, "%.*s", (int)length, parser->at + braced);
    const char *value = look_up(parser, name);
    if (braced && has_default) {
        parser->at = after + 1 + empty_counts_as_unset;
        return read_default(parser, value && !*value && empty_counts_as_unset ? NULL : value);
    }
    parser->at = after + braced;
    if (!value) {
        NOTE_PROBLEM(parser, "$%s is not set (write ${%s:-} if it may be missing)", name, name);
        return true;
    }
    return emit(parser, value, strlen(value));
}

static bool read_single_quoted(struct parser *parser)
{
    const char *start = parser->at;
    const char *end = strchr(start, '\'');
    if (!end) {
        return FAIL(parser->error, STATUS_INVALID, "a closing ' is missing");
    }
    parser->at = end + 1;
    return emit(parser, start, (size_t)(end - start));
}

/* Reads one character, escape, expansion or quoted string. */
static bool read_piece(struct parser *parser, bool quoted)
{
    if (*parser->at == '`') {
        return skip_shell_work(parser, '`', '`', "it needs `...`, and a job file runs nothing");
    }
    const char *c = parser->at++;
    if (*c == '$') {
        return read_expansion(parser);
    }
    if (*c == '\\' && c[1] && (!quoted || strchr("$`\"\\\n", c[1]))) {
        parser->at++;
        return c[1] == '\n' || emit(parser, c + 1, 1);
    }
    if (!quoted && *c == '"') {
        return read_until(parser, '"', true);
    }
    if (!quoted && *c == '\'') {
        return read_single_quoted(parser);
    }
    return emit(parser, c, 1);
}

/* Blanks inside an unquoted value are kept, as systemd keeps them, unless a comment or the next
 * assignment follows. */
static bool at_end_of_value(const char *at)
{
    const char *next = after_blanks(at);
    if (!*next || *next == '\n' || *next == ';') {
        return true;
    }
    size_t length = name_length(next);
    return next > at && (*next == '#' || (length > 0 && next[length] == '='));
}

static bool read_value(struct parser *parser)
{
    parser->value.count = 0;
    if (!at_end_of_value(parser->at)) {
        parser->at = after_blanks(parser->at);
    }
    const char *home = getenv("HOME");
    if (home && strncmp(parser->at, "~/", 2) == 0) {
        parser->at++;
        TRY(emit(parser, home, strlen(home)));
    }
    while (!at_end_of_value(parser->at)) {
        TRY(read_piece(parser, false));
    }
    return ARRAY_PUSH(&parser->value, '\0', parser->error);
}

static bool read_assignment(struct parser *parser, struct span key)
{
    if (parser->file->count == ASSIGNMENTS_MAX) {
        return FAIL(parser->error, STATUS_TOO_LARGE, "the limit is %d assignments",
                    ASSIGNMENTS_MAX);
    }
    TRY(read_value(parser));
    TRY(ARRAY_PUSH(parser->file, parser->next, parser->error));
    struct assignment *added = &parser->file->items[parser->file->count - 1];
    added->key = strndup(key.bytes, key.length);
    added->value = strdup(parser->value.items);
    if (!added->key || !added->value) {
        return FAIL(parser->error, STATUS_FAILED, "out of memory");
    }
    return true;
}

/* Such as "test: examples=100 auc=0.75". The results follow the job file that sounder run --auto
 * prints, and all of that output may be saved as one. */
static bool is_result(const char *line)
{
    static const char *const STARTS[] = {"train: examples=", "dev: examples=", "test: examples="};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(STARTS); i++) {
        found |= strncmp(line, STARTS[i], strlen(STARTS[i])) == 0;
    }
    return found;
}

static bool read_statement(struct parser *parser)
{
    const char *line_end = strchrnul(parser->at, '\n');
    /* "set -eu" changes no value. */
    if (*parser->at == '#' || strncmp(parser->at, "set -", 5) == 0 || is_result(parser->at)) {
        parser->at = line_end;
        return true;
    }
    bool exported = strncmp(parser->at, "export", 6) == 0 && isblank((unsigned char)parser->at[6]);
    struct span key = {exported ? after_blanks(parser->at + 6) : parser->at, 0};
    key.length = strcspn(key.bytes, "= \t\n;#\"'");
    const char *after = after_blanks(key.bytes + key.length);
    if (key.length > 0 && *after == '=') {
        parser->at = after + 1;
        return read_assignment(parser, key);
    }
    struct span rest = {parser->at, (size_t)(line_end - parser->at)};
    if (exported && !memchr(rest.bytes, '=', rest.length)) {
        parser->at = line_end;
        return true;
    }
    return FAIL(parser->error, STATUS_INVALID, "%s is not KEY=value", span_quote(rest).text);
}

static bool parse(struct job_file *file, const char *path, const char *text, struct error *error)
{
    struct parser parser = {.at = text, .file = file, .error = error};
    unsigned line = 1;
    bool ok = true;
    while (ok && *(parser.at += strspn(parser.at, " \t\n;"))) {
        line += (unsigned)span_count((struct span){text, (size_t)(parser.at - text)}, '\n');
        text = parser.at;
        parser.next = (struct assignment){.line = line};
        if (!read_statement(&parser)) {
            ok = FAIL_WITHIN(error, "%s:%u", path, line);
        }
    }
    free(parser.value.items);
    return ok;
}

bool job_file_read(struct job_file *file, const char *path, struct error *error)
{
    *file = (struct job_file){0};
    char *text = text_file_read(path, JOB_FILE_BYTES_MAX, error);
    bool ok = text ? parse(file, path, text, error) : FAIL_WITHIN(error, "job file %s", path);
    free(text);
    return ok;
}

void job_file_close(struct job_file *file)
{
    for (size_t i = 0; i < file->count; i++) {
        free(file->items[i].key);
        free(file->items[i].value);
    }
    free(file->items);
    *file = (struct job_file){0};
}
