#include "common/data/formats/format.h"

#include <string.h>

#include "common/data/formats/criteo.h"
#include "common/data/io/lines.h"

enum {
    VOTING_LINES = 50
};

/* Of two that the lines resemble equally, the earlier is chosen. */
static const struct format *const FORMATS[] = {&FORMAT_CRITEO, &FORMAT_CSV,      &FORMAT_CTR,
                                               &FORMAT_LIBFFM, &FORMAT_LIBSVM,   &FORMAT_VW,
                                               &FORMAT_SLOT,   &FORMAT_MULTISLOT};

void dialect_close(struct dialect *dialect)
{
    free(dialect->cells.items);
}

const struct format *format_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        if (strcmp(FORMATS[i]->name, strcmp(name, "tsv") == 0 ? "csv" : name) == 0) {
            return FORMATS[i];
        }
    }
    return NULL;
}

bool format_each_line(struct span head,
                      bool (*visit)(struct span line, void *context, struct error *error),
                      void *context, struct error *error)
{
    struct lines lines = lines_of_text(head, NO_CELLS);
    bool ok = true;
    for (struct span line; ok && lines_next_in_text(&lines, &line);) {
        ok = line.bytes[0] == '#' || visit(line, context, error);
    }
    return ok;
}

struct poll {
    size_t lines;
    size_t votes[COUNT_OF(FORMATS)];
};

static bool vote(struct span line, void *context, struct error *error)
{
    struct poll *poll = context;
    (void)error;
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        poll->votes[i] += FORMATS[i]->resembles && FORMATS[i]->resembles(line);
    }
    return ++poll->lines < VOTING_LINES;
}

const struct format *format_resembled(struct span head)
{
    struct poll poll = {0};
    struct error unused;
    format_each_line(head, vote, &poll, &unused);
    size_t best = 0;
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        best = poll.votes[i] > poll.votes[best] ? i : best;
    }
    return poll.votes[best] > 0 && 2 * poll.votes[best] >= poll.lines ? FORMATS[best] : NULL;
}

bool format_learn_dialect(struct span head, struct dialect *dialect, struct error *error)
{
    const struct format *format = dialect->features->format;
    struct lines lines = lines_of_text(head, NO_CELLS);
    struct span first;
    return !format->begin || !lines_next_in_text(&lines, &first) ||
           format->begin(head, dialect, error);
}

bool format_read_example(struct span line, const struct dialect *dialect, struct example *example,
                         struct error *error)
{
    TRY(example_clear(example, dialect->features, error));
    return dialect->features->format->parse(line, dialect, example, error);
}

bool format_read_line(struct span line, const struct dialect *dialect, struct example *scratch,
                      struct batch *batch, struct error *error)
{
    if (!dialect->is_plain_criteo || !criteo_read_plain(line, batch)) {
        TRY(format_read_example(line, dialect, scratch, error));
        TRY(example_store(scratch, dialect->features, batch, error));
    }
    return true;
}

bool format_is_negative(struct span line, const struct dialect *dialect, struct example *scratch)
{
    if (dialect->is_plain_criteo && line.length > 1 && line.bytes[1] == '\t' &&
        (line.bytes[0] == '0' || line.bytes[0] == '1')) {
        return line.bytes[0] == '0';
    }
    struct error unused;
    return format_read_example(line, dialect, scratch, &unused) && scratch->label == 0;
}
