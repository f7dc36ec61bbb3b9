#include "common/data/formats/scanner.h"

#include <assert.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "common/data/formats/table.h"

enum {
    HEAD_BYTES = 256 << 10,
    LONG_HEAD_BYTES = LINE_BYTES_MAX + 2, /* for a long first line */
    MARK_BYTES = 3                        /* of a byte-order mark, which is not part of a head */
};

static uint64_t bytes_of(const struct scanner *scanner, const struct file_part *part)
{
    return part->range ? part->range->end - part->range->begin
                       : scanner->files->sizes.items[part->file];
}

void scanner_rewind(struct scanner *scanner)
{
    scanner->position = 0;
    scanner->opened = 0;
    scanner->start = (struct scan_place){0};
    scanner->finished_bytes = 0;
    scanner->total_bytes = 0;
    for (size_t i = 0; i < scanner->parts.count; i++) {
        scanner->total_bytes += bytes_of(scanner, &scanner->parts.items[i]);
    }
}

struct scan_place scanner_place(const struct scanner *scanner)
{
    return (struct scan_place){.examples = scanner->position,
                               .part = scanner->opened - 1,
                               .part_examples = scanner->part_position,
                               .text = scanner->parquet ? (struct text_place){.lines = scanner->row}
                                                        : lines_place(&scanner->lines)};
}

void scanner_seek(struct scanner *scanner, struct scan_place place)
{
    assert(scanner->opened == 0 && place.part < scanner->parts.count);
    for (; scanner->opened < place.part; scanner->opened++) {
        scanner->finished_bytes += bytes_of(scanner, &scanner->parts.items[scanner->opened]);
    }
    scanner->position = place.examples;
    scanner->start = place;
}

void scanner_close(struct scanner *scanner)
{
    lines_close(&scanner->lines);
    parquet_reader_destroy(scanner->parquet);
    free(scanner->parts.items);
}

bool scanner_peek(struct source *source, bool fills, struct span *head, struct error *error)
{
    TRY(source_peek(source, HEAD_BYTES, fills, head, error));
    return head->length > 0 || source_peek(source, LONG_HEAD_BYTES, fills, head, error);
}

static bool learn_dialect(const struct scanner *scanner, size_t file, struct span head,
                          struct dialect *dialect, struct error *error)
{
    const char *path = scanner->files->paths.items[file];
    *dialect = dialect_of(path, scanner->features, scanner->purpose);
    if (!format_learn_dialect(head, dialect, error)) {
        return FAIL_WITHIN(error, "%s", files_display_name(path));
    }
    return true;
}

/* Finds where the range's lines are, and how much of the header lies within it. */
static bool learn_range(struct scanner *scanner, const struct file_part *part, struct error *error)
{
    struct dialect *dialect = part->dialect;
    char terminator;
    uint64_t before = 0;
    TRY(lines_find_terminator(&scanner->lines, &terminator, error));
    if (!text_range_align(part->range, dialect->path, scanner->files->sizes.items[part->file],
                          terminator, error) ||
        (dialect->header_line > 0 &&
         !text_range_count_before(part->range, dialect->path, MARK_BYTES + LONG_HEAD_BYTES, &before,
                                  error))) {
        return FAIL_WITHIN(error, "%s", dialect->path);
    }
    dialect->range = part->range;
    dialect->header_line -= MIN(dialect->header_line, before);
    return true;
}

static bool open_text(struct scanner *scanner, const struct file_part *part, struct error *error)
{
    struct dialect *dialect = part->dialect;
    struct lines *lines = &scanner->lines;
    struct source *source = files_open(scanner->files, part->file, scanner->deadline, error);
    TRY(source);
    TRY(lines_open(lines, source, error));
    if (!dialect->path) {
        struct span head;
        const struct format *format = scanner->features->format;
        TRY(scanner_peek(source, format == &FORMAT_CSV || format == &FORMAT_PARQUET, &head, error));
        TRY(learn_dialect(scanner, part->file, head, dialect, error));
        TRY(!part->range || learn_range(scanner, part, error));
    }
    TRY(!part->range || lines_narrow(lines, part->range, error));
    bool rereadable = scanner->files->stamps.items[part->file].kind != FILE_PIPE;
    TRY(text_check_open(&lines->check, rereadable ? scanner->files->log : NULL, part->file,
                        part->range ? part->range->number : 0, error));
    lines->quoting = dialect_quoting(dialect);
    lines->keeps_empty_rows = dialect_keeps_empty_rows(dialect);
    return true;
}

/* A dialect is learnt once: in a later epoch, other threads may still be parsing by it. */
static bool open_next_part(struct scanner *scanner, struct error *error)
{
    const struct file_part *part = &scanner->parts.items[scanner->opened++];
    struct text_place start = scanner->start.text;
    scanner->part_position = scanner->start.part_examples;
    scanner->start = (struct scan_place){0};
    if (!scanner->files->stamps.items[part->file].is_parquet) {
        TRY(open_text(scanner, part, error));
        return start.bytes == 0 || lines_skip_to(&scanner->lines, start, error);
    }
    struct parquet_request request = {scanner->files,    part->file,       part->range,
                                      scanner->features, scanner->purpose, scanner->prepares};
    scanner->parquet = parquet_reader_create(&request, part->dialect, error);
    TRY(scanner->parquet);
    parquet_reader_skip_to(scanner->parquet, start.lines);
    return true;
}

static enum table_line classify(struct span line, uint64_t number, const struct dialect *dialect)
{
    if (dialect->format->is_table ? number <= dialect->header_line : line.bytes[0] == '#') {
        return TABLE_SAME_HEADER;
    }
    return dialect->has_header ? table_classify(line, dialect) : TABLE_EXAMPLE;
}

/* The first example is parsed here as well, so that a file in the wrong format is reported at its
 * top rather than wherever the shuffle starts. */
static bool try_first_example(struct scanner *scanner, struct span line, uint64_t number,
                              const struct dialect *dialect, struct error *error)
{
    struct example trial = {0};
    bool ok = scanner->tolerant || format_read_example(line, dialect, &trial, error);
    example_close(&trial);
    if (!ok) {
        return FAIL_WITHIN(error, "%s", dialect_line_name(dialect, number).text);
    }
    return true;
}

/* At the end of the part, line->bytes is NULL and the file is closed. */
static bool next_in_part(struct scanner *scanner, struct span *line, uint64_t *number,
                         struct error *error)
{
    if (!scanner->parquet) {
        TRY(lines_next(&scanner->lines, line, error));
        *number = scanner->lines.number;
        return true;
    }
    TRY(parquet_reader_next(scanner->parquet, line, number, error));
    scanner->row = *number;
    if (!line->bytes) {
        parquet_reader_destroy(scanner->parquet);
        scanner->parquet = NULL;
    }
    return true;
}

static bool has_open_part(const struct scanner *scanner)
{
    return scanner->lines.source || scanner->parquet;
}

/* The draw goes by where the latest example is in its file, which every reader knows however the
 * file is shared out. By its text alone, all copies of a common example would fall on one side.
 * Parquet's records depend on the feature schema, so there the file's size stands in for the text.
 */
static bool is_in_other_part(const struct scanner *scanner, struct span line)
{
    const struct holdout *holdout = &scanner->files->holdout;
    if (holdout->share == 0) {
        return false;
    }
    const struct lines *lines = &scanner->lines;
    struct random draw;
    if (scanner->parquet) {
        uint64_t size = scanner->files->sizes.items[scanner_part(scanner)->file];
        draw = (struct random){random_at(holdout->seed, size), scanner->row};
    } else {
        draw =
            (struct random){hash_bytes(line.bytes, line.length, holdout->seed),
                            source_text_start(lines->source) + lines->earlier_bytes + lines->next};
    }
    return (random_unit(&draw) < holdout->share) != holdout->reads_held;
}

bool scanner_next(struct scanner *scanner, struct record *record, const char **text,
                  struct error *error)
{
    *text = NULL;
    while (has_open_part(scanner) || scanner->opened < scanner->parts.count) {
        struct span line;
        uint64_t number;
        TRY(has_open_part(scanner) || open_next_part(scanner, error));
        TRY(next_in_part(scanner, &line, &number, error));
        const struct file_part *part = scanner_part(scanner);
        const struct dialect *dialect = part->dialect;
        enum table_line kind = line.bytes ? classify(line, number, dialect) : TABLE_SAME_HEADER;
        if (kind == TABLE_OTHER_HEADER) {
            return FAIL(error, STATUS_INVALID,
                        "%s: this header differs from the first; give the files apart, not joined",
                        dialect_line_name(dialect, number).text);
        }
        if (!line.bytes) {
            TRY(files_check(scanner->files, part->file, AFTER_READING, error));
            scanner->finished_bytes += bytes_of(scanner, part);
        } else if (kind == TABLE_EXAMPLE && !is_in_other_part(scanner, line)) {
            *record = (struct record){0, (uint32_t)line.length, number, dialect};
            *text = line.bytes;
            scanner->position++;
            return scanner->part_position++ > 0 ||
                   try_first_example(scanner, line, number, dialect, error);
        }
    }
    return true;
}

double scanner_progress(const struct scanner *scanner)
{
    const struct source *source = scanner->lines.source;
    uint64_t bytes = scanner->finished_bytes + (source ? source_offset(source) : 0);
    if (scanner->parquet) {
        bytes += (uint64_t)(parquet_reader_progress(scanner->parquet) *
                            (double)bytes_of(scanner, scanner_part(scanner)));
    }
    return scanner->files->pipe || scanner->files->command || !bytes
               ? 0
               : (double)bytes / (double)scanner->total_bytes;
}

static bool visit_examples(struct scanner *scanner, uint64_t most, line_visitor *visit,
                           void *context, struct error *error)
{
    for (const char *text = ""; text && scanner->position < most;) {
        struct record record;
        TRY(scanner_next(scanner, &record, &text, error));
        TRY(!text || visit(context, (struct span){text, record.length}, record, error));
    }
    return true;
}

bool scanner_visit_file(struct scanner like, size_t file, uint64_t most, line_visitor *visit,
                        void *context, struct error *error)
{
    struct dialect dialect = {0};
    struct file_part part = {(uint32_t)file, &dialect, NULL};
    bool ok =
        ARRAY_PUSH(&like.parts, part, error) && visit_examples(&like, most, visit, context, error);
    scanner_close(&like);
    dialect_close(&dialect);
    return ok;
}

bool scanner_visit_head(struct scanner like, size_t file, struct span head, uint64_t most,
                        line_visitor *visit, void *context, struct error *error)
{
    if (like.files->stamps.items[file].is_parquet) {
        return scanner_visit_file(like, file, most, visit, context, error);
    }
    struct dialect dialect;
    bool ok = learn_dialect(&like, file, head, &dialect, error);
    struct lines lines = lines_of_text(head, dialect_quoting(&dialect));
    for (struct span line; ok && like.position < most && lines_next_in_text(&lines, &line);) {
        if (classify(line, lines.number, &dialect) == TABLE_EXAMPLE) {
            like.position++;
            ok = visit(context, line, (struct record){.line = lines.number, .dialect = &dialect},
                       error);
        }
    }
    dialect_close(&dialect);
    return ok;
}

static bool warn_of_weights(void *context, struct span line, struct record record,
                            struct error *error)
{
    (void)context;
    (void)line;
    (void)error;
    if (record.dialect->lacks_weights) {
        log_warning("%s has no --weight column, so its examples count equally",
                    record.dialect->path);
    }
    return true;
}

bool scanner_try_files(struct scanner like, struct error *error)
{
    for (size_t file = 0; file < like.files->paths.count; file++) {
        if (like.files->sizes.items[file] > 0) {
            TRY(scanner_visit_file(like, file, 1, warn_of_weights, NULL, error));
        }
    }
    return true;
}
