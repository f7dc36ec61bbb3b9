#include "trainer/data/lines.h"

#include <inttypes.h>
#include <string.h>

#include "trainer/data/files.h"

enum {
    READ_BYTES = 128 << 10
};

bool lines_open(struct lines *lines, const char *path, const struct patience *patience,
                struct error *error)
{
    source_destroy(lines->source);
    *lines = (struct lines){.source = source_create(path, patience, error),
                            .name = files_display_name(path),
                            .buffer = lines->buffer};
    lines->buffer.count = 0;
    return (lines->source && ARRAY_RESERVE(&lines->buffer, READ_BYTES, error)) ||
           FAIL_WITHIN(error, "%s", lines->name);
}

void lines_close(struct lines *lines)
{
    source_destroy(lines->source);
    free(lines->buffer.items);
    *lines = (struct lines){0};
}

static bool read_more(struct lines *lines, struct error *error)
{
    struct chars *buffer = &lines->buffer;
    buffer->count -= lines->next;
    memmove(buffer->items, buffer->items + lines->next, buffer->count);
    lines->next = 0;
    size_t added;
    if (!ARRAY_RESERVE(buffer, buffer->count + READ_BYTES, error) ||
        !source_read(lines->source, buffer->items + buffer->count, READ_BYTES, &added, error)) {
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

static bool next_raw_line(struct lines *lines, struct span *line, struct error *error)
{
    for (;;) {
        const char *start = lines->buffer.items + lines->next;
        size_t unread = lines->buffer.count - lines->next;
        if (!lines->terminator) {
            lines->terminator = find_terminator(start, unread);
        }
        const char *end = lines->terminator ? memchr(start, lines->terminator, unread) : NULL;
        size_t length = end ? (size_t)(end - start) : unread;
        if (length > LINE_BYTES_MAX) {
            return FAIL(error, STATUS_TOO_LARGE, "%s:%" PRIu64 ": the line is longer than %d MiB",
                        lines->name, lines->number + 1, LINE_BYTES_MAX >> 20);
        }
        if (end || lines->at_end) {
            *line = (struct span){end || length ? start : NULL, length};
            lines->next += length + (end != NULL);
            lines->number++;
            return true;
        }
        if (!read_more(lines, error)) {
            return false;
        }
    }
}

/* A spreadsheet saves an empty row as bare separators, and DOS ends a file with Ctrl-Z. */
static bool is_blank(struct span line)
{
    for (size_t i = 0; i < line.length; i++) {
        if (line.bytes[i] > ';' || !line.bytes[i] || !strchr(" \t\r\n,;\"\x1a", line.bytes[i])) {
            return false;
        }
    }
    return true;
}

bool lines_next(struct lines *lines, struct span *line, struct error *error)
{
    do {
        if (!next_raw_line(lines, line, error)) {
            return false;
        }
        if (!line->bytes) {
            source_destroy(lines->source);
            lines->source = NULL;
            return true;
        }
        /* Files that were joined have their byte-order marks in the middle. */
        if (line->length >= 3 && memcmp(line->bytes, "\xef\xbb\xbf", 3) == 0) {
            *line = (struct span){line->bytes + 3, line->length - 3};
        }
    } while (is_blank(*line));
    while (line->bytes[line->length - 1] == '\r') {
        line->length--;
    }
    return true;
}
