#include "common/checkpoint/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/file_io.h"
#include "common/base/text.h"
#include "common/base/watch.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "values are read as they lie");

static bool read_count(const json_t *list, size_t i, uint64_t *count)
{
    const json_t *item = json_array_get(list, i);
    *count = (uint64_t)json_integer_value(item);
    return json_is_integer(item) && json_integer_value(item) >= 0;
}

/* `data` is the part of the file after the header. */
static bool read_entry(const json_t *entry, uint64_t data_offset, uint64_t data_bytes,
                       struct stored_tensor *tensor, struct error *error)
{
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape");
    const json_t *offsets = json_object_get(entry, "data_offsets");
    uint64_t begin = 0;
    uint64_t end = 0;
    bool ok = dtype && json_is_array(shape) && json_array_size(shape) <= TENSOR_RANK_MAX &&
              read_count(offsets, 0, &begin) && read_count(offsets, 1, &end) && begin <= end;
    text_format(tensor->dtype, sizeof tensor->dtype, "%s", dtype ? dtype : "");
    tensor->item_bytes = strcmp(tensor->dtype, "F32") == 0 ? sizeof(float) : 0;
    if (strcmp(tensor->dtype, "I64") == 0 || strcmp(tensor->dtype, "U64") == 0) {
        tensor->item_bytes = sizeof(uint64_t);
    }
    tensor->rank = json_array_size(shape);
    tensor->offset = data_offset + begin;
    uint64_t bytes = tensor->item_bytes;
    for (size_t i = 0; ok && i < tensor->rank; i++) {
        ok = read_count(shape, i, &tensor->shape[i]) &&
             !__builtin_mul_overflow(bytes, tensor->shape[i], &bytes);
    }
    if (!ok || (tensor->item_bytes && bytes != end - begin)) {
        return FAIL(error, STATUS_INVALID, "the header's entry for %s is damaged", tensor->name);
    }
    if (end > data_bytes) {
        return FAIL(error, STATUS_INVALID, "it is cut short, within %s", tensor->name);
    }
    return true;
}

static bool read_header(struct safetensors *file, size_t header_bytes, uint64_t data_bytes,
                        struct error *error)
{
    char *text = allocate(header_bytes, 1, error);
    bool ok =
        text && file_read_at(file->fd, file->path, sizeof(uint64_t), text, header_bytes, error);
    json_t *header = ok ? json_loadb(text, header_bytes, JSON_REJECT_DUPLICATES, NULL) : NULL;
    free(text);
    if (ok && !json_is_object(header)) {
        ok = FAIL(error, STATUS_INVALID, "its header is damaged");
    }
    for (void *at = json_object_iter(header); ok && at; at = json_object_iter_next(header, at)) {
        struct stored_tensor tensor = {0};
        text_format(tensor.name, sizeof tensor.name, "%s", json_object_iter_key(at));
        if (strcmp(tensor.name, "__metadata__") != 0) {
            ok = read_entry(json_object_iter_value(at), sizeof(uint64_t) + header_bytes, data_bytes,
                            &tensor, error) &&
                 ARRAY_PUSH(&file->tensors, tensor, error);
        }
    }
    file->metadata = json_incref(json_object_get(header, "__metadata__"));
    json_decref(header);
    return ok;
}

bool safetensors_open(struct safetensors *file, const char *path, struct error *error)
{
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, path);
    *file = (struct safetensors){path, .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat status;
    bool opened = file->fd >= 0 && fstat(file->fd, &status) == 0;
    watch_end(&watch);
    if (!opened) {
        return FAIL(error, STATUS_INVALID, "%s", strerror(errno));
    }
    uint64_t size = file->bytes = (uint64_t)status.st_size;
    uint64_t header_bytes = 0;
    char brace = 0;
    if (!S_ISREG(status.st_mode) ||
        !file_read_at(file->fd, file->path, 0, &header_bytes, sizeof header_bytes, error) ||
        !file_read_at(file->fd, file->path, sizeof header_bytes, &brace, 1, error) ||
        brace != '{') {
        return FAIL(error, STATUS_INVALID, "it is not a safetensors file");
    }
    if (header_bytes > SAFETENSORS_HEADER_BYTES_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "its header is damaged, or past the limit of %d MiB",
                    SAFETENSORS_HEADER_BYTES_MAX >> 20);
    }
    return read_header(file, header_bytes, size - MIN(size, sizeof header_bytes + header_bytes),
                       error);
}

void safetensors_close(struct safetensors *file)
{
    if (file->path && file->fd >= 0) {
        close(file->fd);
    }
    json_decref(file->metadata);
    free(file->tensors.items);
    *file = (struct safetensors){0};
}

const struct stored_tensor *safetensors_find(const struct safetensors *file, const char *name)
{
    for (size_t i = 0; i < file->tensors.count; i++) {
        if (strcmp(file->tensors.items[i].name, name) == 0) {
            return &file->tensors.items[i];
        }
    }
    return NULL;
}

bool safetensors_read(const struct safetensors *file, const struct stored_tensor *tensor,
                      uint64_t first, size_t count, void *values, struct error *error)
{
    return file_read_at(file->fd, file->path, tensor->offset + first * tensor->item_bytes, values,
                        count * tensor->item_bytes, error);
}
