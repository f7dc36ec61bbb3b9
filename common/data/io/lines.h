/* A file's lines, whether they end in LF, CRLF or CR. Blank ones are skipped. */
#pragma once

#include "common/data/formats/cell.h"
#include "common/data/io/read_log.h"
#include "common/data/io/source.h"
#include "common/data/io/text_range.h"

enum {
    LINE_BYTES_MAX = 1 << 20
};

/* A zeroed one has no file open. It keeps its buffer from one file to the next. */
struct lines {
    struct source *source;
    const char *name;
    struct text_range *range;   /* or NULL for the whole file */
    uint64_t number;            /* of the line where the last one began, from 1 */
    uint64_t passed;            /* how many lines have been read */
    struct punctuation quoting; /* with a separator, a line goes on until its quotes close */
    bool keeps_empty_rows;      /* of bare separators */
    struct text_check check;    /* open it after each file, or never */
    struct chars buffer;
    uint64_t earlier_bytes; /* of the text, before the buffer */
    size_t next;
    char terminator; /* '\0' until the first line has shown it */
    bool at_end;
};

/* Takes over the source, and closes the one that was open, if any. */
bool lines_open(struct lines *lines, struct source *source, struct error *error);
void lines_close(struct lines *lines);

/* These two come before the first line. The second leaves only an aligned range to be read. */
bool lines_find_terminator(struct lines *lines, char *terminator, struct error *error);
bool lines_narrow(struct lines *lines, struct text_range *range, struct error *error);

/* The place after the latest line. */
struct text_place lines_place(const struct lines *lines);
/* Before the first line, and with `check` open: goes to a place that an earlier pass gave. It seeks
 * if the source can, and otherwise reads up to there. */
bool lines_skip_to(struct lines *lines, struct text_place place, struct error *error);

/* *line is valid until the next call. At the end its `bytes` is NULL, and the file is closed. */
bool lines_next(struct lines *lines, struct span *line, struct error *error);

/* The same for text in memory, which needs no closing. A line that would fail ends the text. */
#define NO_CELLS ((struct punctuation){0})
struct lines lines_of_text(struct span text, struct punctuation quoting);
bool lines_next_in_text(struct lines *lines, struct span *line);
bool lines_any_in_text(struct span text);
