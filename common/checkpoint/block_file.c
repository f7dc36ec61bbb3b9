/* Each block's checksum is seeded with the checkpoint's id, the shard's index and the block's
 * offset, and the last block is BLOCK_END. So a block that is damaged, moved or from another
 * checkpoint is noticed, as is a file that is cut short. */
#include "common/checkpoint/block_file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/base/file_sync.h"
#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/base/watch.h"
#include "common/checkpoint/file_format.h"
#include "common/checkpoint/manifest.h"

enum {
    PAYLOAD_BYTES_MAX = 4 << 20
};

void shard_path(struct shard_name name, char path[PATH_MAX])
{
    text_format(path, PATH_MAX, "%s/" SHARD_PREFIX "%u%s", name.folder, name.index,
                name.kind == SHARD_DELTA ? ".delta" : "");
    if (name.kind == SHARD_INHERITED) {
        text_append(path, PATH_MAX, ".%016" PRIx64, name.checkpoint_id);
    }
}

static bool file_error(const struct block_file *file, struct error *error)
{
    return FAIL(error, STATUS_FAILED, "%s: %s", file->path, strerror(errno));
}

bool block_file_open(struct block_file *file, struct shard_name name, const char *mode,
                     struct error *error)
{
    uint64_t number = name.index + (name.kind == SHARD_DELTA ? (uint64_t)1 << 32 : 0);
    *file = (struct block_file){.borrowed = name.unnamed != NULL,
                                .seed = hash_mix(name.checkpoint_id + number)};
    shard_path(name, file->path);
    struct watch watch;
    watch_begin(&watch, mode[0] == 'w' ? WATCH_WRITE : WATCH_READ, file->path);
    if (name.unnamed) {
        rewind(name.unnamed);
    }
    file->stream = name.unnamed ? name.unnamed : fopen(file->path, mode);
    watch_end(&watch);
    bool is_missing = !file->stream && errno == ENOENT && mode[0] == 'r';
    return file->stream || FAIL(error, is_missing ? STATUS_INVALID : STATUS_FAILED, "%s: %s",
                                file->path, strerror(errno));
}

bool block_file_close(struct block_file *file, bool ok, struct error *error)
{
    if (!file->stream) {
        return ok;
    }
    struct watch watch;
    watch_begin(&watch, WATCH_WRITE, file->path);
    bool closed = (file->borrowed ? fflush : fclose)(file->stream) == 0;
    watch_end(&watch);
    file->stream = NULL;
    return ok && !closed ? file_error(file, error) : ok;
}

static uint64_t checksum(const struct block_file *file, const struct block_header *header,
                         const struct chars *payload)
{
    uint64_t seed = hash_bytes(header, sizeof *header, file->seed + file->offset);
    return hash_bytes(payload->items, payload->count, seed);
}

static void step_past_block(struct block_file *file, size_t payload_bytes)
{
    file->offset += sizeof(struct block_header) + payload_bytes + sizeof(uint64_t);
}

bool block_file_write(struct block_file *file, struct block_header header,
                      const struct chars *payload, struct error *error)
{
    uint64_t sum = checksum(file, &header, payload);
    struct watch watch;
    watch_begin(&watch, WATCH_WRITE, file->path);
    bool ok =
        fwrite(&header, sizeof header, 1, file->stream) == 1 &&
        (payload->count == 0 || fwrite(payload->items, payload->count, 1, file->stream) == 1) &&
        fwrite(&sum, sizeof sum, 1, file->stream) == 1 &&
        (header.kind != BLOCK_END || fflush(file->stream) == 0);
    watch_end(&watch);
    step_past_block(file, payload->count);
    return ok ? watch_continue(error) : file_error(file, error);
}

bool block_file_sync(struct block_file *file, struct error *error)
{
    return file_sync(fileno(file->stream), file->path, error);
}

static bool damaged(const struct block_file *file, struct error *error)
{
    if (ferror(file->stream)) {
        return file_error(file, error);
    }
    return FAIL(error, STATUS_INVALID, "%s is %s, in the block at byte %" PRIu64, file->path,
                feof(file->stream) ? "cut short" : "damaged", file->offset);
}

/* More than PAYLOAD_BYTES_MAX if the header makes no sense. */
static uint64_t payload_bytes(const struct block_header *header)
{
    uint64_t values =
        (uint64_t)MIN(header->count, PAYLOAD_BYTES_MAX) * header->values * sizeof(float);
    switch (header->kind) {
    case BLOCK_COUNTERS:
        return sizeof(struct block_counters) +
               ((uint64_t)FORMAT_1_TABLES + header->count) * sizeof(double);
    case BLOCK_DENSE:
        return header->values ? values : UINT64_MAX;
    case BLOCK_ROWS:
        return header->count * sizeof(uint64_t) + values;
    case BLOCK_REMOVALS:
        return header->count * sizeof(uint64_t);
    case BLOCK_RETENTION:
        return header->count;
    case BLOCK_EVICTED:
        return sizeof(uint64_t);
    case BLOCK_END:
        return 0;
    default:
        return UINT64_MAX;
    }
}

bool block_file_read_header(struct block_file *file, struct block_header *header,
                            struct error *error)
{
    struct watch watch;
    watch_begin(&watch, WATCH_READ, file->path);
    bool ok = fread(header, sizeof *header, 1, file->stream) == 1;
    watch_end(&watch);
    return ok && payload_bytes(header) <= PAYLOAD_BYTES_MAX ? watch_continue(error)
                                                            : damaged(file, error);
}

bool block_file_read_payload(struct block_file *file, struct block_header header,
                             struct chars *payload, struct block *block, struct error *error)
{
    size_t bytes = payload_bytes(&header);
    payload->count = 0;
    TRY(ARRAY_RESERVE(payload, bytes + 1, error));
    uint64_t sum;
    struct watch watch;
    watch_begin(&watch, WATCH_READ, file->path);
    payload->count = fread(payload->items, 1, bytes, file->stream);
    bool ok = fread(&sum, sizeof sum, 1, file->stream) == 1 &&
              (header.kind != BLOCK_END || fgetc(file->stream) == EOF);
    watch_end(&watch);
    if (!ok || !CHECKSUM_HOLDS(sum == checksum(file, &header, payload))) {
        return damaged(file, error);
    }
    step_past_block(file, bytes);
    const void *start = payload->items;
    size_t keys = header.kind == BLOCK_ROWS ? header.count : 0;
    *block = (struct block){header, start, start, (const void *)((const uint64_t *)start + keys)};
    return true;
}

static bool seek(struct block_file *file, uint64_t offset, int whence, struct error *error)
{
    struct watch watch;
    watch_begin(&watch, WATCH_READ, file->path);
    bool ok = fseek(file->stream, (long)offset, whence) == 0;
    watch_end(&watch);
    return ok || file_error(file, error);
}

bool block_file_skip_payload(struct block_file *file, struct block_header header,
                             struct error *error)
{
    step_past_block(file, payload_bytes(&header));
    return seek(file, payload_bytes(&header) + sizeof(uint64_t), SEEK_CUR, error);
}

bool block_file_seek(struct block_file *file, uint64_t offset, struct error *error)
{
    bool is_there = offset == file->offset;
    file->offset = offset;
    return is_there || seek(file, offset, SEEK_SET, error);
}

static bool visit_blocks(struct block_file *file, const struct block_visitor *visitor,
                         struct chars *payload, struct error *error)
{
    for (struct block_header header = {0}; header.kind != BLOCK_END;) {
        TRY(block_file_read_header(file, &header, error));
        if (header.kind != BLOCK_END && visitor->wants &&
            !visitor->wants(visitor->context, &header)) {
            TRY(block_file_skip_payload(file, header, error));
            continue;
        }
        struct block block;
        TRY(block_file_read_payload(file, header, payload, &block, error));
        if (header.kind != BLOCK_END && visitor->take &&
            !visitor->take(visitor->context, &block, error)) {
            return FAIL_WITHIN(error, "%s", file->path);
        }
    }
    return true;
}

bool block_file_visit(struct shard_name name, const struct block_visitor *visitor,
                      struct error *error)
{
    struct block_file file;
    struct chars payload = {0};
    bool ok =
        block_file_open(&file, name, "rbe", error) && visit_blocks(&file, visitor, &payload, error);
    free(payload.items);
    return block_file_close(&file, ok, error);
}
