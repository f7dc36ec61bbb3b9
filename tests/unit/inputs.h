/* Builds a model file's inputs by hand, and reads text by them. */
#pragma once

#include "common/data/dedup.h"
#include "common/data/features/inference.h"
#include "common/data/io/lines.h"
#include "tests/unit/support.h"

/* Lays the input out after those before it. `columns` are between commas; NULL is its own name. */
static inline void add_input(struct inputs *inputs, struct input input, const char *columns)
{
    assert_ok(strings_split(&input.columns, columns ? columns : input.name, &error));
    input.length = MAX(input.length, 1);
    if (input_is_label(&input)) {
        input.place = (uint32_t)inputs->labels++;
    } else if (input_gives_numbers(&input)) {
        input.place = (uint32_t)inputs->numbers;
        inputs->numbers += input.length;
    } else {
        if (!*input.table) {
            memcpy(input.table, input.name, sizeof input.table);
        }
        input.group = (uint32_t)inputs->slots.count;
        for (size_t i = 0; i < inputs->list.count; i++) {
            if (strcmp(inputs->list.items[i].table, input.table) == 0) {
                input.group = inputs->list.items[i].group;
            }
        }
        assert_ok(input.group < inputs->slots.count || ARRAY_PUSH(&inputs->slots, 0, &error));
        input.place = inputs->slots.items[input.group]++;
    }
    assert_ok(ARRAY_PUSH(&inputs->list, input, &error));
}

#define ADD(features, columns, ...) \
    add_input(&(features)->inputs, (struct input){.name = __VA_ARGS__}, columns)

static inline bool infer(struct feature_schema *features, struct column_settings settings,
                         const char *text)
{
    return infer_schema_from_text(features, &settings, span_of(text), true, &error);
}

/* Each line is in a block of its exact size, so that ASan sees a read past its end. */
static inline bool read_text(const struct feature_schema *features, enum purpose purpose,
                             const char *text, struct batch *batch)
{
    struct dialect dialect = dialect_of("text", features, purpose);
    struct example example = {0};
    struct dedup dedup = {0};
    assert_ok(feature_schema_begin_batch(features, batch, &error));
    bool ok = format_learn_dialect(span_of(text), &dialect, &error);
    struct lines lines = lines_of_text(span_of(text), dialect_quoting(&dialect));
    lines.keeps_empty_rows = true;
    for (struct span line; ok && lines_next_in_text(&lines, &line);) {
        char *exact = memcpy(malloc(line.length), line.bytes, line.length);
        ok = lines.number <= dialect.header_line ||
             format_read_line((struct span){exact, line.length}, &dialect, &example, batch, &error);
        free(exact);
    }
    ok = ok && dedup_batch(&dedup, batch, &error);
    dedup_close(&dedup);
    example_close(&example);
    dialect_close(&dialect);
    return ok;
}

static inline uint64_t key_in(const char *table, const char *id)
{
    return category_key(hash_string(table, 0), span_of(id));
}

/* `ids` are between spaces, and "?" is the missing one. Returns where the first is in its group. */
static inline size_t assert_ids(const struct batch *batch, size_t e, const struct input *input,
                                const char *ids)
{
    const struct id_group *group = &batch->groups[input->group];
    size_t cell = e * group->slots + input->place;
    size_t at = id_group_cell(group, cell);
    for (struct span rest = span_of(ids), id; span_next_word(&rest, &id); at++) {
        id.length -= span_is(id, "?");
        assert_true(at < id_group_cell(group, cell + 1));
        assert_int_equal(group->distinct.items[group->index.items[at]],
                         category_key(hash_string(input->table, 0), id));
    }
    assert_int_equal(at, id_group_cell(group, cell + 1));
    return id_group_cell(group, cell);
}
