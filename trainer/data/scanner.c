#include "trainer/data/scanner.h"

#include <inttypes.h>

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

/* The first example is parsed here as well, so that a file in the wrong format is reported at its
 * top rather than wherever the shuffle starts. */
static bool read_top(struct scanner *scanner, uint32_t file, struct span line, struct error *error)
{
    const struct format *format = scanner->format;
    struct dialect dialect = {.path = scanner->files->paths.items[file],
                              .unlabelled = scanner->labels_optional};
    struct batch trial = {0};
    bool ok = format->begin(line, &dialect, &scanner->in_examples, error) &&
              (!scanner->in_examples || format->parse(line, &dialect, &trial, error));
    batch_close(&trial);
    /* It is set once: in a later epoch, other threads may still be parsing by it. */
    if (ok && scanner->in_examples && !scanner->dialects[file].path) {
        scanner->dialects[file] = dialect;
    }
    return ok || FAIL_WITHIN(error, "%s:%" PRIu64, scanner->lines.name, scanner->lines.number);
}

bool scanner_next(struct scanner *scanner, struct record *record, const char **text,
                  struct error *error)
{
    struct lines *lines = &scanner->lines;
    *text = NULL;
    while (lines->source || scanner->opened < scanner->order.count) {
        if (!lines->source) {
            const char *path = scanner->files->paths.items[scanner->order.items[scanner->opened++]];
            scanner->in_examples = false;
            if (!lines_open(lines, path, scanner->patience, error)) {
                return false;
            }
        }
        uint32_t file = scanner->order.items[scanner->opened - 1];
        struct span line;
        if (!lines_next(lines, &line, error) ||
            (line.bytes && !scanner->in_examples && !read_top(scanner, file, line, error))) {
            return false;
        }
        if (!line.bytes) {
            scanner->finished_bytes += scanner->files->sizes.items[file];
        } else if (scanner->in_examples) {
            *record =
                (struct record){0, (uint32_t)line.length, lines->number, &scanner->dialects[file]};
            *text = line.bytes;
            scanner->position++;
            break;
        }
    }
    return true;
}

double scanner_progress(const struct scanner *scanner)
{
    const struct source *source = scanner->lines.source;
    uint64_t bytes = scanner->finished_bytes + (source ? source_offset(source) : 0);
    return scanner->files->pipe || !bytes ? 0 : (double)bytes / (double)scanner->total_bytes;
}

bool scanner_try_files(const struct data_files *files, const struct format *format,
                       struct error *error)
{
    static const struct patience PATIENCE = {.timeout_ms = UINT32_MAX};
    struct dialect *dialects = allocate(files->paths.count, sizeof *dialects, error);
    bool ok = dialects != NULL;
    for (uint32_t file = 0; ok && file < files->paths.count; file++) {
        struct scanner scanner = {files, format, &PATIENCE, .dialects = dialects};
        struct record record;
        const char *text;
        ok = files->sizes.items[file] == 0 || (ARRAY_PUSH(&scanner.order, file, error) &&
                                               scanner_next(&scanner, &record, &text, error));
        scanner_close(&scanner);
    }
    free(dialects);
    return ok;
}
