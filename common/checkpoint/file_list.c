#include "common/checkpoint/file_list.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum {
    HEADING_NUMBERS = 2,
    RANGE_NUMBERS = 3,
    FILE_NUMBERS = 5,
    DIGITS_MAX = 20
};

/* A heading's third number is a sum of these. */
enum {
    SHARED_BY_BYTES = 1,
    CHAINED_HASHES = 2
};

bool text_digest_merge(struct text_digest *known, struct text_digest other)
{
    if (other.bytes == known->bytes) {
        known->whole |= other.whole;
        return other.bytes == 0 || other.hash == known->hash;
    }
    if (other.bytes < known->bytes) {
        return !other.whole;
    }
    TRY(!known->whole);
    *known = other;
    return true;
}

bool file_list_add(struct file_list *list, struct listed_file file, struct span path,
                   struct error *error)
{
    TRY(ARRAY_RESERVE(&list->files, list->files.count + 1, error));
    file.path = allocate(path.length + 1, 1, error);
    TRY(file.path);
    array_copy(file.path, 0, path.bytes, path.length, 1);
    text_make_printable(file.path);
    list->files.items[list->files.count++] = file;
    return true;
}

struct text_digest *file_list_range(struct file_list *list, uint64_t number, struct error *error)
{
    if (number == 0 || number > TEXT_RANGES_MAX) {
        error_set(error, STATUS_INVALID, "a list of files has no range %" PRIu64, number);
        return NULL;
    }
    while (list->ranges.count < number) {
        if (!ARRAY_PUSH(&list->ranges, (struct text_digest){0}, error)) {
            return NULL;
        }
    }
    return &list->ranges.items[number - 1];
}

void file_list_cut(struct file_list *list, size_t count)
{
    while (list->files.count > count) {
        free(list->files.items[--list->files.count].path);
    }
}

void file_list_close(struct file_list *list)
{
    file_list_cut(list, 0);
    free(list->files.items);
    free(list->ranges.items);
    seek_point_history_close(&list->seek_points);
    *list = (struct file_list){0};
}

static bool format_heading(const struct file_list *list, struct chars *text, struct error *error)
{
    char part[RANGE_NUMBERS * (DIGITS_MAX + 1) + 1];
    text_format(part, sizeof part, "%" PRIu64 "\t%" PRIu64 "\t%d", list->total, list->fingerprint,
                CHAINED_HASHES + (list->shared_by_bytes ? SHARED_BY_BYTES : 0));
    TRY(ARRAY_APPEND(text, part, strlen(part), error));
    for (size_t i = 0; i < list->ranges.count; i++) {
        const struct text_digest *read = &list->ranges.items[i];
        text_format(part, sizeof part, "\t%" PRIu64 "\t%" PRIu64 "\t%d", read->bytes, read->hash,
                    read->whole);
        TRY(ARRAY_APPEND(text, part, strlen(part), error));
    }
    return ARRAY_PUSH(text, '\n', error);
}

bool file_list_format(const struct file_list *list, size_t *next, size_t bytes, struct chars *text,
                      struct error *error)
{
    char line[FILE_NUMBERS * (DIGITS_MAX + 1) + PATH_MAX + 2];
    TRY(*next > 0 || format_heading(list, text, error));
    for (; *next < list->files.count && text->count < bytes; ++*next) {
        const struct listed_file *file = &list->files.items[*next];
        text_format(line, sizeof line,
                    "%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%d\t%.*s\n", file->size,
                    file->samples, file->read.bytes, file->read.hash, file->read.whole, PATH_MAX,
                    file->path);
        TRY(ARRAY_APPEND(text, line, strlen(line), error));
    }
    return true;
}

static bool take_numbers(struct span *line, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct span digits;
        TRY(span_split(line, '\t', &digits) && span_to_unsigned(digits, &numbers[i]));
    }
    return true;
}

static bool damaged(struct error *error)
{
    return FAIL(error, STATUS_INVALID, "the list of files is damaged");
}

/* A hash of several blocks as one cannot be compared with today's, so that text counts as unread.
 */
static struct text_digest digest_of(const struct file_list *list, const uint64_t *numbers)
{
    bool is_void = list->has_unchained_hashes && numbers[0] > TEXT_BLOCK_BYTES;
    return is_void ? (struct text_digest){0}
                   : (struct text_digest){numbers[0], numbers[1], numbers[2]};
}

static bool parse_heading(struct file_list *list, struct span line, struct error *error)
{
    uint64_t n[RANGE_NUMBERS];
    uint64_t flags = 0;
    if (!take_numbers(&line, n, HEADING_NUMBERS) ||
        (line.bytes && !take_numbers(&line, &flags, 1)) ||
        flags > SHARED_BY_BYTES + CHAINED_HASHES) {
        return damaged(error);
    }
    *list = (struct file_list){.begun = true,
                               .total = n[0],
                               .fingerprint = n[1],
                               .shared_by_bytes = flags & SHARED_BY_BYTES,
                               .has_unchained_hashes = !(flags & CHAINED_HASHES)};
    while (line.bytes) {
        if (!take_numbers(&line, n, RANGE_NUMBERS)) {
            return damaged(error);
        }
        struct text_digest *read = file_list_range(list, list->ranges.count + 1, error);
        TRY(read);
        *read = digest_of(list, n);
    }
    return true;
}

static bool parse_file(struct file_list *list, struct span line, struct error *error)
{
    uint64_t n[FILE_NUMBERS];
    if (!take_numbers(&line, n, FILE_NUMBERS) || line.length == 0) {
        return damaged(error);
    }
    struct listed_file file = {.size = n[0], .samples = n[1], .read = digest_of(list, n + 2)};
    return file_list_add(list, file, line, error);
}

bool file_list_parse(struct file_list *list, struct span *text, struct error *error)
{
    struct span line;
    while (!file_list_is_whole(list) && text->length > 0 && span_split(text, '\n', &line)) {
        TRY(list->begun ? parse_file(list, line, error) : parse_heading(list, line, error));
    }
    return true;
}
