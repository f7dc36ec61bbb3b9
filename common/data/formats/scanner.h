/* Reads the examples of a list of files, one file after another, without parsing them. */
#pragma once

#include "common/data/formats/format.h"
#include "common/data/formats/parquet.h"
#include "common/data/io/files.h"
#include "common/data/io/lines.h"
#include "common/data/io/records.h"

/* A file, or a range of it. Both pointers outlive the records. */
struct file_part {
    uint32_t file;
    struct dialect *dialect;  /* zeroed at first; records point at it */
    struct text_range *range; /* NULL for all of the file */
};

struct scanner {
    const struct data_files *files;
    const struct feature_schema *features;
    const struct deadline *deadline;
    enum purpose purpose;
    bool tolerant;                           /* of a bad first example */
    bool prepares;                           /* Parquet's records are only for format_read_line() */
    struct ARRAY_OF(struct file_part) parts; /* what to read; set it before scanner_rewind() */

    uint64_t position;      /* how many examples have been read */
    uint64_t part_position; /* and of the latest part */
    size_t opened;          /* how many of `parts` */
    uint64_t finished_bytes;
    uint64_t total_bytes;

    struct scan_place start; /* in the next part to be opened; zeroed for its top */
    uint64_t row;            /* the latest, in Parquet */

    struct lines lines;
    struct parquet_reader *parquet; /* in place of those, while such a file is open */
};

/* That of the latest example. */
static inline const struct file_part *scanner_part(const struct scanner *scanner)
{
    return &scanner->parts.items[scanner->opened - 1];
}

void scanner_rewind(struct scanner *scanner);
void scanner_close(struct scanner *scanner);

/* The place after the latest example. */
struct scan_place scanner_place(const struct scanner *scanner);
/* After scanner_rewind(): the next example is the one after a place that the same parts gave
 * before. No earlier part is opened. */
void scanner_seek(struct scanner *scanner, struct scan_place place);

/* *text is valid until the next call, and NULL at the end. */
bool scanner_next(struct scanner *scanner, struct record *record, const char **text,
                  struct error *error);

/* The share of the files' bytes that has been read; 0 if their size is unknown. */
double scanner_progress(const struct scanner *scanner);

/* The lines that a dialect is worked out from. `fills` is as for source_peek(). */
bool scanner_peek(struct source *source, bool fills, struct span *head, struct error *error);

typedef bool line_visitor(void *context, struct span line, struct record record,
                          struct error *error);

/* Visits the first `most` examples of a file. `like` has the first five fields of a scanner. */
bool scanner_visit_file(struct scanner like, size_t file, uint64_t most, line_visitor *visit,
                        void *context, struct error *error);

/* The same for the examples in a file's head, which leaves the file unread. Parquet has no
 * head, and is read. */
bool scanner_visit_head(struct scanner like, size_t file, struct span head, uint64_t most,
                        line_visitor *visit, void *context, struct error *error);

/* Reads the first example of each file that is not a pipe, to find a wrong format early. */
bool scanner_try_files(struct scanner like, struct error *error);
