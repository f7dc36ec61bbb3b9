/* A file's lines, whether they end in LF, CRLF or CR. Blank ones are skipped. */
#pragma once

#include "common/base/array.h"
#include "common/base/text.h"
#include "trainer/data/source.h"

enum {
    LINE_BYTES_MAX = 1 << 20
};

/* A zeroed one has no file open. It keeps its buffer from one file to the next. */
struct lines {
    struct source *source;
    const char *name;
    uint64_t number; /* of the last line, from 1 */
    struct chars buffer;
    size_t next;
    char terminator; /* '\0' until the first line has shown it */
    bool at_end;
};

/* Closes the file that was open, if any. */
bool lines_open(struct lines *lines, const char *path, const struct patience *patience,
                struct error *error);
void lines_close(struct lines *lines);

/* *line is valid until the next call. At the end its `bytes` is NULL, and the file is closed. */
bool lines_next(struct lines *lines, struct span *line, struct error *error);
