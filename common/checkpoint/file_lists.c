#include "common/checkpoint/file_lists.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/base/limits.h"
#include "common/base/output_file.h"
#include "common/base/text_file.h"
#include "common/checkpoint/manifest.h"

#define SEEK_POINT_PREFIX "@\t" /* of its line, which follows those of its list */

enum {
    LISTS_MAX = LIST_OF_TRAIN + TRAINERS_MAX,
    PUT_BYTES_MAX = 1 << 30,
    SAVED_BYTES_MAX = INT_MAX, /* digests lengthen the lines */
    CHECKSUM_BYTES = 17        /* its line */
};

static void clear(struct file_lists *lists)
{
    while (lists->lists.count > 0) {
        file_list_close(&lists->lists.items[--lists->lists.count]);
    }
    lists->bytes = 0;
}

void file_lists_close(struct file_lists *lists)
{
    clear(lists);
    free(lists->lists.items);
}

/* The functions from here that take no lock are called with it held. */
static struct file_list *find_or_add(struct file_lists *lists, uint64_t number, struct error *error)
{
    if (number >= LISTS_MAX) {
        error_set(error, STATUS_INVALID, "there is no list of files %" PRIu64, number);
        return NULL;
    }
    while (lists->lists.count <= number) {
        if (!ARRAY_PUSH(&lists->lists, (struct file_list){0}, error)) {
            return NULL;
        }
    }
    return &lists->lists.items[number];
}

static struct file_list *find_whole(const struct file_lists *lists, size_t number)
{
    bool found = number < lists->lists.count && file_list_is_whole(&lists->lists.items[number]);
    return found ? &lists->lists.items[number] : NULL;
}

static bool put(struct file_lists *lists, size_t number, size_t first, struct span text,
                struct error *error)
{
    struct file_list *list = find_or_add(lists, number, error);
    TRY(list);
    if (first > list->files.count) {
        return FAIL(error, STATUS_INVALID, "the piece does not fit its list of files");
    }
    if (lists->bytes + text.length > PUT_BYTES_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the lists of files are past the limit of 1 GiB");
    }
    lists->bytes += text.length;
    file_list_cut(list, first);
    if (first == 0) {
        file_list_close(list);
    }
    return file_list_parse(list, &text, error);
}

bool file_lists_put(struct file_lists *lists, size_t number, size_t first, struct span text,
                    struct error *error)
{
    pthread_mutex_lock(&lists->lock);
    bool ok = put(lists, number, first, text, error);
    pthread_mutex_unlock(&lists->lock);
    return ok;
}

bool file_lists_get(struct file_lists *lists, size_t number, size_t first, char **text,
                    struct error *error)
{
    struct chars piece = {0};
    pthread_mutex_lock(&lists->lock);
    const struct file_list *list = find_whole(lists, number);
    bool ok = !list || (file_list_format(list, &first, FILE_LIST_PIECE_BYTES, &piece, error) &&
                        ARRAY_PUSH(&piece, '\0', error));
    pthread_mutex_unlock(&lists->lock);
    if (!ok) {
        free(piece.items);
    }
    *text = ok ? piece.items : NULL;
    return ok;
}

static bool add_digests(struct file_list *list, const uint64_t *digests, size_t count,
                        struct error *error)
{
    for (size_t i = 0; i + DIGEST_NUMBERS <= count; i += DIGEST_NUMBERS) {
        const uint64_t *n = digests + i;
        uint32_t place = (uint32_t)n[0];
        uint64_t range = n[0] >> DIGEST_RANGE_SHIFT;
        if (place >= list->files.count) {
            return FAIL(error, STATUS_INVALID, "the list has no file %" PRIu32, place);
        }
        struct listed_file *file = &list->files.items[place];
        struct text_digest *known = range ? file_list_range(list, range, error) : &file->read;
        TRY(known);
        if (!text_digest_merge(known, (struct text_digest){n[1], n[2], n[3]})) {
            return FAIL(error, STATUS_REFUSED,
                        "%s: trainers have read different text in it; each must have the same "
                        "file, and a --pipe-command must write the same text each time",
                        file->path);
        }
    }
    return true;
}

/* A trainer of a generation that has ended may still be reading by another list. */
bool file_lists_add_digests(struct file_lists *lists, size_t number, uint64_t fingerprint,
                            const uint64_t *digests, size_t count, struct error *error)
{
    pthread_mutex_lock(&lists->lock);
    struct file_list *list = find_whole(lists, number);
    bool ok = !list || list->fingerprint != fingerprint || add_digests(list, digests, count, error);
    pthread_mutex_unlock(&lists->lock);
    return ok;
}

bool file_lists_add_seek_points(struct file_lists *lists, size_t number, uint64_t fingerprint,
                                const uint64_t *numbers, size_t count, struct error *error)
{
    bool ok = true;
    pthread_mutex_lock(&lists->lock);
    struct file_list *list = find_whole(lists, number);
    bool is_current = list && list->fingerprint == fingerprint;
    for (size_t i = 0; ok && is_current && i + SEEK_POINT_NUMBERS <= count;
         i += SEEK_POINT_NUMBERS) {
        struct seek_point seek_point;
        memcpy(&seek_point, numbers + i, sizeof seek_point);
        ok = seek_point_history_add(&list->seek_points, &seek_point, error);
    }
    pthread_mutex_unlock(&lists->lock);
    return ok;
}

bool file_lists_find_seek_points(struct file_lists *lists, size_t number, const uint64_t *numbers,
                                 size_t count, char **text, struct error *error)
{
    struct chars lines = {0};
    bool ok = true;
    count = MIN(count, (size_t)SLICES_MAX * SEEK_POINT_NUMBERS);
    pthread_mutex_lock(&lists->lock);
    const struct file_list *list = find_whole(lists, number);
    for (size_t i = 0; ok && list && i + SEEK_POINT_NUMBERS <= count; i += SEEK_POINT_NUMBERS) {
        struct seek_point wanted;
        memcpy(&wanted, numbers + i, sizeof wanted);
        struct data_offset offset = {.epoch = wanted.epoch, .round = wanted.round};
        const struct seek_point *found =
            seek_point_history_find(&list->seek_points, wanted.slice, offset);
        ok = !found || seek_point_format(found, &lines, error);
    }
    pthread_mutex_unlock(&lists->lock);
    ok = ok && ARRAY_PUSH(&lines, '\0', error);
    if (!ok) {
        free(lines.items);
    }
    *text = ok ? lines.items : NULL;
    return ok;
}

struct checksum {
    char line[CHECKSUM_BYTES + 1];
};

static struct checksum checksum_of(struct span text)
{
    struct checksum checksum;
    text_format(checksum.line, sizeof checksum.line, "%016" PRIx64 "\n",
                hash_bytes(text.bytes, text.length, 0));
    return checksum;
}

static bool format_seek_points(const struct file_list *list, const struct position *position,
                               struct chars *text, struct error *error)
{
    for (size_t slice = 0; slice < list->seek_points.slices.count; slice++) {
        const struct seek_point *seek_point =
            seek_point_history_find(&list->seek_points, slice, position_offset(position, slice));
        if (seek_point) {
            TRY(ARRAY_APPEND(text, SEEK_POINT_PREFIX, strlen(SEEK_POINT_PREFIX), error));
            TRY(seek_point_format(seek_point, text, error));
        }
    }
    return true;
}

static bool format(const struct file_lists *lists, const struct position *position,
                   struct chars *text, struct error *error)
{
    for (size_t number = 0; number < lists->lists.count; number++) {
        const struct file_list *list = find_whole(lists, number);
        if (list) {
            char prefix[32];
            text_format(prefix, sizeof prefix, "%zu\t", number);
            TRY(ARRAY_APPEND(text, prefix, strlen(prefix), error));
            TRY(file_list_format(list, &(size_t){0}, SIZE_MAX, text, error));
            TRY(format_seek_points(list, position, text, error));
        }
    }
    return true;
}

bool file_lists_save(struct file_lists *lists, const char *folder, const char *manifest_text,
                     struct error *error)
{
    static const struct deadline NO_WAIT = {0};
    struct manifest manifest = {0};
    TRY(manifest_parse(&manifest, manifest_text, error));
    struct chars text = {0};
    pthread_mutex_lock(&lists->lock);
    bool ok = format(lists, &manifest.position, &text, error);
    pthread_mutex_unlock(&lists->lock);
    if (ok && text.count > 0) {
        char path[PATH_MAX];
        text_format(path, sizeof path, "%s/" FILE_LISTS_FILE, folder);
        struct checksum checksum = checksum_of((struct span){text.items, text.count});
        ok = ARRAY_APPEND(&text, checksum.line, CHECKSUM_BYTES, error) &&
             output_replace(path, (struct span){text.items, text.count}, &NO_WAIT, error);
    }
    free(text.items);
    return ok;
}

static bool parse_seek_points(struct file_list *list, struct span *text, struct error *error)
{
    size_t prefix = strlen(SEEK_POINT_PREFIX);
    while (text->length > prefix && memcmp(text->bytes, SEEK_POINT_PREFIX, prefix) == 0) {
        struct span line;
        struct seek_point seek_point;
        *text = (struct span){text->bytes + prefix, text->length - prefix};
        span_split(text, '\n', &line);
        TRY(seek_point_parse(&seek_point, line, error));
        TRY(seek_point_history_add(&list->seek_points, &seek_point, error));
    }
    return true;
}

static bool parse(struct file_lists *lists, struct span text, struct error *error)
{
    text.length -= MIN(text.length, CHECKSUM_BYTES);
    bool whole = CHECKSUM_HOLDS(strcmp(text.bytes + text.length, checksum_of(text).line) == 0);
    while (whole && text.length > 0) {
        struct span digits;
        uint64_t number = LISTS_MAX;
        whole = span_split(&text, '\t', &digits) && span_to_unsigned(digits, &number);
        struct file_list *list = find_or_add(lists, number, error);
        TRY(list && file_list_parse(list, &text, error));
        TRY(parse_seek_points(list, &text, error));
        whole &= file_list_is_whole(list);
    }
    if (!whole) {
        return FAIL(error, STATUS_INVALID, "it is damaged or cut short");
    }
    return true;
}

bool file_lists_load(struct file_lists *lists, const char *folder, struct error *error)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/" FILE_LISTS_FILE, folder);
    if (access(path, F_OK) != 0 && errno == ENOENT) {
        return true;
    }
    char *text = text_file_read(path, SAVED_BYTES_MAX, error);
    pthread_mutex_lock(&lists->lock);
    clear(lists);
    bool ok = text && parse(lists, span_of(text), error);
    pthread_mutex_unlock(&lists->lock);
    free(text);
    if (!ok) {
        return FAIL_WITHIN(error, "%s", path);
    }
    return true;
}
