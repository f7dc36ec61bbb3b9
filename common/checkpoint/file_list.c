#include "common/checkpoint/file_list.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum {
    HEADING_NUMBERS = 2,
    FILE_NUMBERS = 5,
    DIGITS_MAX = 20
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
    *list = (struct file_list){0};
}

bool file_list_format(const struct file_list *list, size_t *next, size_t bytes, struct chars *text,
                      struct error *error)
{
    char line[FILE_NUMBERS * (DIGITS_MAX + 1) + PATH_MAX + 2];
    if (*next == 0) {
        text_format(line, sizeof line, "%" PRIu64 "\t%" PRIu64 "\n", list->total,
                    list->fingerprint);
        TRY(ARRAY_APPEND(text, line, strlen(line), error));
    }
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

bool file_list_parse(struct file_list *list, struct span *text, struct error *error)
{
    struct span line;
    while (!file_list_is_whole(list) && text->length > 0 && span_split(text, '\n', &line)) {
        uint64_t n[FILE_NUMBERS];
        if (!take_numbers(&line, n, list->begun ? FILE_NUMBERS : HEADING_NUMBERS) ||
            (list->begun && line.length == 0)) {
            return FAIL(error, STATUS_INVALID, "the list of files is damaged");
        }
        if (list->begun) {
            struct listed_file file = {.size = n[0], .samples = n[1], .read = {n[2], n[3], n[4]}};
            TRY(file_list_add(list, file, line, error));
        } else {
            *list = (struct file_list){.begun = true, .total = n[0], .fingerprint = n[1]};
        }
    }
    return true;
}
