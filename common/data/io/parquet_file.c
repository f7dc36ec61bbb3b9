#include "common/data/io/parquet_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "common/base/plugin.h"
#include "common/base/text.h"
#include "common/base/watch.h"
#include "common/data/io/parquet/plugin.h"

/* Each column needs a page and a dictionary at once, so a wide table needs much memory. But then
 * its file is large too: a small file that asks for as much is refused. */
enum {
    MEMORY_GIB_MIN = 1,
    MEMORY_GIB_MAX = 16,
    FILE_BYTES_PER_GIB = 128 << 20,
};

struct parquet_file {
    const char *path;
    int memory_gib; /* the limit */
    int fd;
    struct error read_fault; /* it explains what Arrow then reports */
    struct parquet_decoder *decoder;
    struct ArrowSchema schema;
    struct keys starts; /* the first row of each row group, and then the end of all */

    const bool *wanted;
    uint64_t first_row;
    uint64_t end_row;
    size_t next_group;
    uint64_t decoded; /* the row after the latest batch */
    struct ArrowArrayStream stream;
    struct ArrowArray batch;
};

static pthread_once_t plugin_once = PTHREAD_ONCE_INIT;
static const struct parquet_plugin *plugin;
static struct error plugin_fault;

static void load_plugin(void)
{
    plugin =
        plugin_load(PARQUET_PLUGIN_FILE, "SOUNDER_PARQUET_PLUGIN",
                    "install sounder-parquet, or run `make deps` before `make`", &plugin_fault);
    if (plugin && plugin->layout != PARQUET_PLUGIN_LAYOUT) {
        error_set(&plugin_fault, STATUS_INVALID, PARQUET_PLUGIN_FILE " is from another build");
        plugin = NULL;
    }
}

static bool read_bytes(void *context, uint64_t offset, size_t count, void *to)
{
    struct parquet_file *file = context;
    for (size_t done = 0; done < count;) {
        struct watch watch;
        watch_begin(&watch, WATCH_READ, file->path);
        ssize_t added = pread(file->fd, (char *)to + done, count - done, (off_t)(offset + done));
        watch_end(&watch);
        if (added == 0) {
            return FAIL(&file->read_fault, STATUS_REFUSED, "it has shrunk while it was being read");
        }
        if (added < 0 && errno != EINTR) {
            return FAIL(&file->read_fault, STATUS_FAILED, "cannot read it: %s", strerror(errno));
        }
        done += (size_t)MAX(added, 0);
    }
    return true;
}

static bool explain(const struct parquet_file *file, const char *fault, struct error *error)
{
    if (file->read_fault.status != STATUS_OK) {
        *error = file->read_fault;
        return false;
    }
    char text[PARQUET_FAULT_BYTES];
    text_format(text, sizeof text, "%.*s", (int)strcspn(fault, "\n"), fault);
    text_make_printable(text);
    if (strstr(text, "cap exceeded")) {
        return FAIL(error, STATUS_TOO_LARGE,
                    "its pages take more than the limit of %d GiB to decode; write it with smaller "
                    "ones, or read fewer columns",
                    file->memory_gib);
    }
    return FAIL(error, STATUS_INVALID, "the Parquet file is damaged, cut short or encrypted (%s)",
                text);
}

static bool read_footer(struct parquet_file *file, uint64_t size, struct error *error)
{
    pthread_once(&plugin_once, load_plugin);
    if (!plugin) {
        *error = plugin_fault;
        return FAIL_WITHIN(error, "it is a Parquet file");
    }
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, file->path);
    file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    watch_end(&watch);
    if (file->fd < 0) {
        return FAIL(error, STATUS_INVALID, "cannot open it: %s", strerror(errno));
    }
    char fault[PARQUET_FAULT_BYTES];
    file->memory_gib = (int)MIN(MEMORY_GIB_MIN + size / FILE_BYTES_PER_GIB, MEMORY_GIB_MAX);
    struct parquet_bytes bytes = {size, (int64_t)file->memory_gib << 30, read_bytes, file};
    file->decoder = plugin->open(bytes, &file->schema, fault);
    TRY(file->decoder || explain(file, fault, error));
    uint64_t rows = 0;
    for (size_t group = 0; group < plugin->row_groups(file->decoder); group++) {
        int64_t added = plugin->rows_in(file->decoder, group);
        TRY((added >= 0 && (uint64_t)added <= INT64_MAX - rows) ||
            explain(file, "a row group's size is impossible", error));
        TRY(ARRAY_PUSH(&file->starts, rows, error));
        rows += (uint64_t)added;
    }
    return ARRAY_PUSH(&file->starts, rows, error);
}

struct parquet_file *parquet_file_open(const char *path, uint64_t size, struct error *error)
{
    struct parquet_file *file = allocate(1, sizeof *file, error);
    if (!file) {
        return NULL;
    }
    file->path = path;
    file->fd = -1;
    if (!read_footer(file, size, error)) {
        parquet_file_close(file);
        return NULL;
    }
    return file;
}

#define RELEASE(exported) ((exported)->release ? (exported)->release(exported) : (void)0)

void parquet_file_close(struct parquet_file *file)
{
    if (!file) {
        return;
    }
    RELEASE(&file->batch);
    RELEASE(&file->stream);
    RELEASE(&file->schema);
    if (file->decoder) {
        plugin->close(file->decoder);
    }
    if (file->fd >= 0) {
        close(file->fd);
    }
    free(file->starts.items);
    free(file);
}

const struct ArrowSchema *parquet_file_schema(const struct parquet_file *file)
{
    return &file->schema;
}

uint64_t parquet_file_rows(const struct parquet_file *file)
{
    return file->starts.items[file->starts.count - 1];
}

uint64_t parquet_file_snap(const struct parquet_file *file, uint64_t row, uint64_t slack)
{
    uint64_t nearest = row;
    for (size_t i = 0; i < file->starts.count; i++) {
        uint64_t start = file->starts.items[i];
        uint64_t distance = MAX(start, row) - MIN(start, row);
        if (distance <= slack) {
            nearest = start;
            slack = distance;
        }
    }
    return nearest;
}

void parquet_file_select(struct parquet_file *file, uint64_t first_row, uint64_t end_row,
                         const bool *wanted)
{
    file->wanted = wanted;
    file->first_row = first_row;
    file->end_row = first_row < end_row ? end_row : 0;
    while (file->next_group + 1 < file->starts.count &&
           file->starts.items[file->next_group + 1] <= first_row) {
        file->next_group++;
    }
    file->decoded = file->starts.items[file->next_group];
}

/* Decodes at least one more row, of which there is one. */
static bool decode_batch(struct parquet_file *file, struct error *error)
{
    const uint64_t *starts = file->starts.items;
    if (file->decoded == starts[file->next_group]) {
        char fault[PARQUET_FAULT_BYTES];
        while (starts[file->next_group + 1] == file->decoded) {
            file->next_group++;
        }
        RELEASE(&file->stream);
        TRY(plugin->stream(file->decoder, file->next_group++, file->wanted, &file->stream, fault) ||
            explain(file, fault, error));
    }
    if (file->stream.get_next(&file->stream, &file->batch) != 0) {
        const char *fault = file->stream.get_last_error(&file->stream);
        return explain(file, fault ? fault : "", error);
    }
    uint64_t rows = file->batch.release ? (uint64_t)file->batch.length : 0;
    TRY((rows > 0 && rows <= starts[file->next_group] - file->decoded) ||
        explain(file, "a row group has other rows than the footer says", error));
    file->decoded += rows;
    watch_note_progress();
    return true;
}

bool parquet_file_next(struct parquet_file *file, struct parquet_batch *batch, struct error *error)
{
    *batch = (struct parquet_batch){0};
    while (batch->first >= batch->end && file->decoded < file->end_row) {
        uint64_t earlier = file->decoded;
        struct ArrowArray previous = file->batch;
        file->batch.release = NULL;
        bool ok = decode_batch(file, error);
        RELEASE(&previous);
        if (!ok) {
            return FAIL_WITHIN(error, "after row %" PRIu64, earlier);
        }
        *batch = (struct parquet_batch){
            file->batch.children, (int64_t)(MAX(file->first_row, earlier) - earlier),
            (int64_t)(MIN(file->end_row, file->decoded) - earlier), earlier};
    }
    return true;
}
