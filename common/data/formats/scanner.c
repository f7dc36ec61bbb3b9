#include "common/data/formats/scanner.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "common/data/formats/table.h"

enum {
    HEAD_BYTES = 256 << 10
};

void scanner_rewind(struct scanner *scanner)
{
    scanner->position = 0;
    scanner->opened = 0;
    scanner->finished_bytes = 0;
    scanner->total_bytes = 0;
    for (size_t i = 0; i < scanner->order.count; i++) {
        scanner->total_bytes += scanner->files->sizes.items[scanner->order.items[i]];
    }
}

void scanner_close(struct scanner *scanner)
{
    lines_close(&scanner->lines);
    free(scanner->order.items);
}

bool scanner_peek(struct source *source, bool fills, struct span *head, struct error *error)
{
    TRY(source_peek(source, HEAD_BYTES, fills, head, error));
    return head->length > 0 || source_peek(source, LINE_BYTES_MAX + 2, fills, head, error);
}

static bool learn_dialect(const struct scanner *scanner, size_t file, struct span head,
                          struct dialect *dialect, struct error *error)
{
    const char *path = scanner->files->paths.items[file];
    *dialect = (struct dialect){path, scanner->features, .purpose = scanner->purpose};
    if (!format_learn_dialect(head, dialect, error)) {
        return FAIL_WITHIN(error, "%s", files_display_name(path));
    }
    return true;
}

/* A dialect is learnt once: in a later epoch, other threads may still be parsing by it. */
static bool open_next_file(struct scanner *scanner, struct error *error)
{
    size_t file = scanner->order.items[scanner->opened++];
    struct dialect *dialect = &scanner->dialects[file - scanner->first_file];
    struct source *source = files_open(scanner->files, file, scanner->deadline, error);
    TRY(source);
    TRY(lines_open(&scanner->lines, source, error));
    bool rereadable = scanner->files->stamps.items[file].kind != FILE_PIPE;
    TRY(text_check_open(&scanner->lines.check, rereadable ? scanner->files->log : NULL,
                        (uint32_t)file, error));
    if (!dialect->path) {
        struct span head;
        TRY(scanner_peek(source, scanner->features->format == &FORMAT_CSV, &head, error));
        TRY(learn_dialect(scanner, file, head, dialect, error));
    }
    scanner->lines.quoting = dialect_quoting(dialect);
    scanner->lines.keeps_empty_rows = dialect_keeps_empty_rows(dialect);
    scanner->in_examples = false;
    return true;
}

static enum table_line classify(struct span line, uint64_t number, const struct dialect *dialect)
{
    if (dialect->features->format->is_table ? number <= dialect->header_line
                                            : line.bytes[0] == '#') {
        return TABLE_SAME_HEADER;
    }
    return dialect->has_header ? table_classify(line, dialect) : TABLE_EXAMPLE;
}

/* The first example is parsed here as well, so that a file in the wrong format is reported at its
 * top rather than wherever the shuffle starts. */
static bool try_first_example(struct scanner *scanner, struct span line,
                              const struct dialect *dialect, struct error *error)
{
    struct example trial = {0};
    bool ok = scanner->tolerant || format_read_example(line, dialect, &trial, error);
    example_close(&trial);
    scanner->in_examples = true;
    if (!ok) {
        return FAIL_WITHIN(error, "%s:%" PRIu64, scanner->lines.name, scanner->lines.number);
    }
    return true;
}

bool scanner_next(struct scanner *scanner, struct record *record, const char **text,
                  struct error *error)
{
    struct lines *lines = &scanner->lines;
    *text = NULL;
    while (lines->source || scanner->opened < scanner->order.count) {
        struct span line;
        if (!lines->source) {
            TRY(open_next_file(scanner, error));
        }
        TRY(lines_next(lines, &line, error));
        uint32_t file = scanner->order.items[scanner->opened - 1];
        const struct dialect *dialect = &scanner->dialects[file - scanner->first_file];
        enum table_line kind =
            line.bytes ? classify(line, lines->number, dialect) : TABLE_SAME_HEADER;
        if (kind == TABLE_OTHER_HEADER) {
            return FAIL(error, STATUS_INVALID,
                        "%s:%" PRIu64
                        ": this header differs from the first; give the files apart, not joined",
                        lines->name, lines->number);
        }
        if (!line.bytes) {
            TRY(files_check(scanner->files, file, AFTER_READING, error));
            scanner->finished_bytes += scanner->files->sizes.items[file];
        } else if (kind == TABLE_EXAMPLE) {
            *record = (struct record){0, (uint32_t)line.length, lines->number, dialect};
            *text = line.bytes;
            scanner->position++;
            return scanner->in_examples || try_first_example(scanner, line, dialect, error);
        }
    }
    return true;
}

double scanner_progress(const struct scanner *scanner)
{
    const struct source *source = scanner->lines.source;
    uint64_t bytes = scanner->finished_bytes + (source ? source_offset(source) : 0);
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
    like.dialects = &dialect;
    like.first_file = file;
    bool ok = ARRAY_PUSH(&like.order, (uint32_t)file, error) &&
              visit_examples(&like, most, visit, context, error);
    scanner_close(&like);
    dialect_close(&dialect);
    return ok;
}

bool scanner_visit_head(struct scanner like, size_t file, struct span head, uint64_t most,
                        line_visitor *visit, void *context, struct error *error)
{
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
