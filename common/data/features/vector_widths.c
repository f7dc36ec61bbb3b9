#include "common/data/features/vector_widths.h"

#include "common/data/features/roles.h"

enum {
    SAMPLED_EXAMPLES = 200,
    SINGLE = 0, /* the width of a plain number, as against a list of one */
};

/* Boyer and Moore's vote, which finds a majority in one pass. */
struct vote {
    uint32_t width;
    size_t lead;
};

struct width_votes {
    struct vote *votes; /* by column */
    struct example example;
};

/* False for a cell that says nothing. */
static bool width_of(struct cell cell, const struct feature_schema *features,
                     struct example *example, uint32_t *width)
{
    struct error unused;
    double number;
    struct cell pointed = cell;
    pointed.decimal = (char)(cell.decimal ? cell.decimal : '.');
    TRY(cell.kind == CELL_LIST || !cell_is_missing(cell));
    *width = SINGLE;
    if (cell_to_number(pointed, &number, &unused) || cell_to_number(cell, &number, &unused)) {
        return true;
    }
    TRY(example_split_numbers(example, features, cell, &unused));
    for (size_t i = 0; i < example->items.count; i++) {
        TRY(cell_to_number(example->items.items[i], &number, &unused));
    }
    *width = (uint32_t)example->items.count;
    /* "(5)" is a negative amount, and "1 234" or "1,5" may be one number in another locale. */
    bool is_list = cell.kind == CELL_LIST || cell.text.bytes[0] == '[';
    return *width > 0 &&
           (is_list || *width > 2 || (*width == 2 && span_count(cell.text, '.') == 2));
}

/* A bad line is for training to report. */
static bool count_votes(void *context, struct span line, struct record record, struct error *error)
{
    struct width_votes *all = context;
    const struct feature_schema *features = record.dialect->features;
    if (!format_note_cells(line, record.dialect, &all->example, error)) {
        return true;
    }
    for (size_t i = 0; i < features->columns.count; i++) {
        struct vote *vote = &all->votes[i];
        uint32_t width;
        if (features->columns.items[i].role == ROLE_NUMBER &&
            width_of(example_latest_cell(&all->example, i)->cell, features, &all->example,
                     &width)) {
            vote->width = vote->lead == 0 ? width : vote->width;
            vote->lead = width == vote->width ? vote->lead + 1 : vote->lead - 1;
        }
    }
    return true;
}

bool vector_widths_discover(struct feature_schema *features, struct scanner like, size_t file,
                            struct span head, struct error *error)
{
    if (!features->format->is_table || features->format == &FORMAT_CRITEO ||
        !feature_schema_find_role(features, ROLE_NUMBER)) {
        return true;
    }
    struct width_votes all = {.votes =
                                  allocate(features->columns.count, sizeof(struct vote), error)};
    TRY(all.votes);
    bool ok = scanner_visit_head(like, file, head, SAMPLED_EXAMPLES, count_votes, &all, error);
    for (size_t i = 0; i < features->columns.count; i++) {
        if (all.votes[i].width != SINGLE) {
            features->columns.items[i].multi = true;
            features->columns.items[i].width = all.votes[i].width;
        }
    }
    free(all.votes);
    example_close(&all.example);
    return ok && roles_settle_widths(features, error) && feature_schema_finish(features, error);
}
