/* The lines and their numbers do not depend on how the reads happen to cut the text. No line is
 * longer than LINE_BYTES_MAX, so a quote that never closes is an error, not a growing buffer. */
#include "common/data/io/lines.h"

#include <assert.h>
#include <string.h>

enum {
    READ_BYTES = 128 << 10
};

static_assert(LINE_BYTES_MAX + 2 * READ_BYTES < (TEXT_SEEDS_KEPT - 1) * TEXT_BLOCK_BYTES,
              "the check has the seed of every block in the buffer");

bool lines_open(struct lines *lines, struct source *source, struct error *error)
{
    source_destroy(lines->source);
    *lines = (struct lines){source, source_name(source), .check.hasher = lines->check.hasher,
                            .buffer = lines->buffer};
    lines->buffer.count = 0;
    return ARRAY_RESERVE(&lines->buffer, READ_BYTES, error);
}

struct lines lines_of_text(struct span text, struct punctuation quoting)
{
    return (struct lines){.name = "",
                          .quoting = quoting,
                          .buffer = {(char *)(text.bytes ? text.bytes : ""), text.length, 0},
                          .at_end = true};
}

void lines_close(struct lines *lines)
{
    source_destroy(lines->source);
    text_check_close(&lines->check);
    free(lines->buffer.items);
    *lines = (struct lines){0};
}

static bool read_more(struct lines *lines, struct error *error)
{
    struct chars *buffer = &lines->buffer;
    lines->earlier_bytes += lines->next;
    buffer->count -= lines->next;
    memmove(buffer->items, buffer->items + lines->next, buffer->count);
    lines->next = 0;
    size_t added;
    if (!ARRAY_RESERVE(buffer, buffer->count + READ_BYTES, error) ||
        !source_read(lines->source, buffer->items + buffer->count, READ_BYTES, &added, error) ||
        !text_check_add(&lines->check, (struct span){buffer->items + buffer->count, added},
                        error)) {
        return FAIL_WITHIN(error, "%s", lines->name);
    }
    buffer->count += added;
    lines->at_end = added == 0;
    return true;
}

/* The file is taken to end its lines in CR if the first CR has text after it, and no LF before. */
static char find_terminator(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '\n') {
            return '\n';
        }
        if (i > 0 && text[i - 1] == '\r' && text[i] != '\r') {
            return '\r';
        }
    }
    return '\0';
}

bool lines_find_terminator(struct lines *lines, char *terminator, struct error *error)
{
    const struct chars *buffer = &lines->buffer;
    while (!lines->terminator && !lines->at_end && buffer->count <= LINE_BYTES_MAX) {
        TRY(read_more(lines, error));
        lines->terminator = find_terminator(buffer->items, buffer->count);
    }
    *terminator = (char)(lines->terminator ? lines->terminator : '\n');
    return true;
}

bool lines_narrow(struct lines *lines, struct text_range *range, struct error *error)
{
    lines->range = range;
    lines->terminator = range->terminator;
    lines->buffer.count = 0;
    lines->at_end = false;
    return source_narrow(lines->source, range->begin, range->end, error);
}

struct text_place lines_place(const struct lines *lines)
{
    uint64_t bytes = lines->earlier_bytes + lines->next;
    return (struct text_place){.bytes = bytes,
                               .lines = lines->passed,
                               .hash = text_check_seed(&lines->check, bytes - 1),
                               .terminator = (uint64_t)lines->terminator};
}

/* Reads until the buffer has that byte of the text, or the text ends. It keeps the byte before. */
static bool read_up_to(struct lines *lines, uint64_t byte, struct error *error)
{
    while (lines->earlier_bytes + lines->buffer.count <= byte && !lines->at_end) {
        lines->next = lines->buffer.count - MIN(lines->buffer.count, 1);
        TRY(read_more(lines, error));
    }
    return true;
}

bool lines_skip_to(struct lines *lines, struct text_place place, struct error *error)
{
    assert(lines->buffer.count == 0 && place.bytes > 0);
    uint64_t last = place.bytes - 1;
    if (source_can_seek(lines->source)) {
        uint64_t blocks = last / TEXT_BLOCK_BYTES;
        lines->earlier_bytes = blocks * TEXT_BLOCK_BYTES;
        text_check_skip(&lines->check, blocks, place.hash);
        TRY(source_seek(lines->source, lines->earlier_bytes, error));
    }
    TRY(read_up_to(lines, place.bytes, error));
    lines->terminator = (char)place.terminator;
    lines->passed = place.lines;
    lines->next = MIN(place.bytes - lines->earlier_bytes, lines->buffer.count);

    /* The last line may lack its terminator. */
    bool is_there = lines->earlier_bytes + lines->next == place.bytes &&
                    (lines->at_end || lines->buffer.items[lines->next - 1] == lines->terminator);
    if (!is_there || (lines->check.log && text_check_seed(&lines->check, last) != place.hash)) {
        text_check_fail(error);
        return FAIL_WITHIN(error, "%s", lines->name);
    }
    return true;
}

/* Takes a line that ends at `end` on to where its quotes close; NULL if that is not in the text.
 * Adds the line breaks on the way to *breaks. */
static const char *find_quoted_end(const struct lines *lines, struct span text, const char *end,
                                   uint64_t *breaks)
{
    const char *limit = text.bytes + text.length;
    const char *from = text.bytes;
    bool open = false;
    for (;;) {
        struct span part = span_trim((struct span){from, (size_t)((end ? end : limit) - from)});
        open = cells_end_in_quotes(part, lines->quoting, open);
        if (!open && end) {
            return end;
        }
        if (!end) {
            return !open && lines->at_end ? limit : NULL;
        }
        ++*breaks;
        from = end + 1;
        end = memchr(from, lines->terminator, (size_t)(limit - from));
    }
}

static bool next_raw_line(struct lines *lines, struct span *line, struct error *error)
{
    for (;;) {
        const char *start = lines->buffer.items + lines->next;
        size_t unread = lines->buffer.count - lines->next;
        if (!lines->terminator) {
            lines->terminator = find_terminator(start, unread);
        }
        const char *end = lines->terminator ? memchr(start, lines->terminator, unread) : NULL;
        uint64_t breaks = 0;
        bool quoted = lines->quoting.separator && end && memchr(start, '"', (size_t)(end - start));
        if (quoted) {
            end = find_quoted_end(lines, (struct span){start, unread}, end, &breaks);
        }
        size_t length = end ? (size_t)(end - start) : unread;
        lines->number = lines->passed + 1;
        if (quoted && (length > LINE_BYTES_MAX || (!end && lines->at_end)) && breaks > 0) {
            return FAIL(error, STATUS_INVALID,
                        "%s: a quote is not closed within %d MiB or the file (see --quoting)",
                        line_name(lines->name, lines->range, lines->number).text,
                        LINE_BYTES_MAX >> 20);
        }
        if (length > LINE_BYTES_MAX) {
            return FAIL(error, STATUS_TOO_LARGE, "%s: the line is longer than %d MiB",
                        line_name(lines->name, lines->range, lines->number).text,
                        LINE_BYTES_MAX >> 20);
        }
        if (end || lines->at_end) {
            *line = (struct span){end || length ? start : NULL, length};
            lines->next += MIN(length + 1, unread);
            lines->passed += 1 + breaks;
            return true;
        }
        TRY(read_more(lines, error));
    }
}

/* A spreadsheet saves an empty row as bare separators, and DOS ends a file with Ctrl-Z. */
static bool is_blank(struct span line, bool keeps_empty_rows)
{
    const char *blanks = keeps_empty_rows ? " \r\n\x1a" : " \t\r\n,;\"\x1a";
    for (size_t i = 0; i < line.length; i++) {
        if (line.bytes[i] > ';' || !line.bytes[i] || !strchr(blanks, line.bytes[i])) {
            return false;
        }
    }
    return true;
}

bool lines_next(struct lines *lines, struct span *line, struct error *error)
{
    do {
        TRY(next_raw_line(lines, line, error));
        if (!line->bytes) {
            source_destroy(lines->source);
            lines->source = NULL;
            return true;
        }
        /* Files that were joined have their byte-order marks in the middle. */
        if (line->length >= 3 && memcmp(line->bytes, "\xef\xbb\xbf", 3) == 0) {
            *line = (struct span){line->bytes + 3, line->length - 3};
        }
    } while (is_blank(*line, lines->keeps_empty_rows));
    while (line->bytes[line->length - 1] == '\r') {
        line->length--;
    }
    return true;
}

bool lines_next_in_text(struct lines *lines, struct span *line)
{
    struct error ignored;
    return lines_next(lines, line, &ignored) && line->bytes;
}

bool lines_any_in_text(struct span text)
{
    struct lines lines = lines_of_text(text, NO_CELLS);
    return lines_next_in_text(&lines, &text);
}
