/* A line has an id, or for a cross one for each of its columns, and then either a cell for each
 * value or one cell with all of them. The first line tells the separator, and may be a header.
 * A row of Parquet gives the same cells. */
#include "trainer/session/vector_file.h"

#include <inttypes.h>

#include "common/data/features/values.h"
#include "common/data/formats/list_cell.h"

bool vector_file_open(struct vector_file *file, const struct deadline *deadline,
                      struct error *error)
{
    if (parquet_vectors_suit(file->path)) {
        file->parquet = parquet_vectors_open(file->path, &file->input->columns, error);
        return file->parquet || FAIL_WITHIN(error, "%s", file->path);
    }
    struct source *source = source_create(file->path, NULL, UNSIZED, deadline, error);
    return source && lines_open(&file->lines, source, error);
}

void vector_file_close(struct vector_file *file)
{
    lines_close(&file->lines);
    parquet_vectors_close(file->parquet);
    free(file->cells.items);
    free(file->items.items);
    free(file->spelling.items);
}

/* The one that ends the first cell soonest, since a vector's cell may hold any of the others. */
static char find_separator(struct span line)
{
    char best = ',';
    size_t most_left = 0;
    for (const char *separator = "\t,;|"; *separator; separator++) {
        struct span rest = line;
        cells_next(&rest, (struct punctuation){*separator, QUOTING_STANDARD, ""},
                   &(struct cell){0});
        bool was_quoted =
            rest.bytes && span_count((struct span){line.bytes, line.length - rest.length}, '"') % 2;
        if (rest.bytes && !was_quoted && rest.length > most_left) {
            best = *separator;
            most_left = rest.length;
        }
    }
    return best;
}

static size_t id_cells(const struct vector_file *file)
{
    return file->input->columns.count;
}

/* Sets file->items to the values among file->cells. */
static bool find_values(struct vector_file *file, struct error *error)
{
    const struct cells *cells = &file->cells;
    size_t count = cells->count - MIN(cells->count, id_cells(file));
    file->items.count = 0;
    if (count != 1) {
        return ARRAY_APPEND(&file->items, cells->items + cells->count - count, count, error);
    }
    struct cell vector = cells->items[cells->count - 1];
    const char *separator = span_count(vector.text, '|')   ? "|"
                            : span_count(vector.text, '^') ? "^"
                            : span_count(vector.text, ';') ? ";"
                                                           : "";
    return cell_split_numbers(vector, separator, &file->items, error);
}

static bool split_line(struct vector_file *file, struct span line, struct error *error)
{
    struct cells *cells = &file->cells;
    cells->count = 0;
    for (struct cell cell; cells_next(&line, file->punctuation, &cell);) {
        bool has_decimal_comma = cells->count >= id_cells(file) &&
                                 file->punctuation.separator != ',' &&
                                 span_count(cell.text, ',') > 0;
        cell.decimal = has_decimal_comma ? ',' : '.';
        TRY(ARRAY_PUSH(cells, cell, error));
    }
    return find_values(file, error);
}

/* pandas calls a frame's columns 0, 1, 2 and so on, so then only the id's name can tell. */
static bool is_header(const struct vector_file *file)
{
    const struct input *input = file->input;
    const char *const names[] = {"", "id", input->table, input->columns.items[0], NULL};
    bool has_number = false;
    bool counts_up = cell_find_word(file->cells.items[0].text, names) >= 0;
    for (size_t j = 0; j < file->items.count; j++) {
        struct cell item = file->items.items[j];
        double number;
        uint64_t place;
        has_number |= cell_to_number(item, &number, &(struct error){0});
        counts_up &= span_to_unsigned(item.text, &place) && place == j;
    }
    return file->items.count > 0 && (!has_number || counts_up);
}

static bool read_key(struct vector_file *file, uint64_t *key, struct error *error)
{
    uint64_t id = input_seed(file->input);
    for (size_t c = 0; c < id_cells(file); c++) {
        struct span category;
        TRY(cell_to_category(file->cells.items[c], &file->spelling, &category, error));
        id = cross_extend(id, category);
    }
    *key = key_of_id(id);
    return true;
}

static bool read_row(struct vector_file *file, struct keys *keys, struct floats *values,
                     struct error *error)
{
    size_t count = file->items.count;
    if (count != file->width) {
        return FAIL(error, STATUS_INVALID,
                    "it has %zu value%s after the id, and the table's dim is %zu", count,
                    text_plural(count), file->width);
    }
    for (size_t j = 0; j < count; j++) {
        struct cell item = file->items.items[j];
        double number;
        TRY(cell_to_number(item, &number, error));
        if (!(fabs(number) <= FLT_MAX)) {
            return FAIL(error, STATUS_INVALID, "value %zu is missing, or not finite", j + 1);
        }
        TRY(ARRAY_PUSH(values, (float)number, error));
    }
    uint64_t key;
    TRY(read_key(file, &key, error));
    return ARRAY_PUSH(keys, key, error);
}

static bool read_line(struct vector_file *file, struct span line, struct keys *keys,
                      struct floats *values, struct error *error)
{
    bool is_first = file->punctuation.separator == '\0';
    if (is_first) {
        file->punctuation = (struct punctuation){find_separator(line), QUOTING_STANDARD, ""};
        file->lines.quoting = file->punctuation;
    }
    TRY(split_line(file, line, error));
    return (is_first && is_header(file)) || read_row(file, keys, values, error);
}

static bool read_parquet(struct vector_file *file, size_t most, struct keys *keys,
                         struct floats *values, struct error *error)
{
    for (size_t i = 0; i < most; i++, file->rows++) {
        bool ok = parquet_vectors_next(file->parquet, &file->cells, error);
        if (ok && file->cells.count == 0) {
            break;
        }
        if (!ok || !find_values(file, error) || !read_row(file, keys, values, error)) {
            return FAIL_WITHIN(error, "%s: row %" PRIu64, file->path, file->rows + 1);
        }
    }
    return true;
}

bool vector_file_read(struct vector_file *file, size_t most, struct keys *keys,
                      struct floats *values, struct error *error)
{
    if (file->parquet) {
        return read_parquet(file, most, keys, values, error);
    }
    for (size_t end = keys->count + most; file->lines.source && keys->count < end;) {
        struct span line;
        TRY(lines_next(&file->lines, &line, error));
        if (line.bytes && !read_line(file, line, keys, values, error)) {
            return FAIL_WITHIN(error, "%s: line %" PRIu64, file->path, file->lines.number);
        }
    }
    return true;
}
