#include "serving/server/http_upload.h"

#include <string.h>
#include <sys/mman.h>

#include "serving/server/inference.h"

enum {
    SMALL_BYTES_MAX = 512 << 10
};

bool upload_check_size(uint64_t bytes, struct error *error)
{
    if (bytes > REQUEST_BYTES_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "a request's body may have %d MiB",
                    REQUEST_BYTES_MAX >> 20);
    }
    return true;
}

static bool move_to_mapping(struct upload *upload, struct error *error)
{
    char *mapping = mmap(NULL, REQUEST_BYTES_MAX, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    madvise(mapping, REQUEST_BYTES_MAX, MADV_NOHUGEPAGE);
    array_copy(mapping, 0, upload->small.items, upload->small.count, 1);
    free(upload->small.items);
    *upload = (struct upload){{mapping, upload->bytes.length}, .mapping = mapping};
    return true;
}

bool upload_append(struct upload *upload, struct span piece, struct error *error)
{
    size_t length = upload->bytes.length + piece.length;
    TRY(upload_check_size(length, error));
    if (length <= SMALL_BYTES_MAX) {
        TRY(ARRAY_APPEND(&upload->small, piece.bytes, piece.length, error));
        upload->bytes = (struct span){upload->small.items, length};
        return true;
    }
    TRY(upload->mapping || move_to_mapping(upload, error));
    memcpy(upload->mapping + upload->bytes.length, piece.bytes, piece.length);
    upload->bytes.length = length;
    return true;
}

void upload_close(struct upload *upload)
{
    if (upload->mapping) {
        munmap(upload->mapping, REQUEST_BYTES_MAX);
    }
    free(upload->small.items);
    *upload = (struct upload){0};
}
