/* A file is a run of records: a 64-bit length, its checksum, an Event, and its checksum. */
#include "trainer/report/events.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <time.h>

#include "common/base/output_file.h"
#include "proto/events.pb-c.h"

/* CRC-32C, rotated and offset as the format asks. Records are too short to need a table. */
static void write_checked(FILE *stream, const void *bytes, size_t length)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < length; i++) {
        crc ^= ((const uint8_t *)bytes)[i];
        for (int bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ (0x82f63b78 & -(crc & 1));
        }
    }
    uint32_t masked = (~crc >> 15 | ~crc << 17) + 0xa282ead8;
    fwrite(bytes, 1, length, stream);
    fwrite(&masked, sizeof masked, 1, stream);
}

static void write_event(FILE *stream, SounderEvents__Event *event, uint64_t step)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    event->wall_time = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
    event->step = (int64_t)step;
    uint8_t packed[256];
    assert(sounder_events__event__get_packed_size(event) <= sizeof packed);
    uint64_t length = sounder_events__event__pack(event, packed);
    write_checked(stream, &length, sizeof length);
    write_checked(stream, packed, length);
}

FILE *events_open(const char *folder, uint64_t first_step, struct error *error)
{
    if (!output_make_folder(folder, error)) {
        return NULL;
    }
    /* TensorBoard reads the files in order of name. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/events.out.tfevents.%010lld.%09ld.sounder", folder,
                (long long)now.tv_sec, now.tv_nsec);
    FILE *stream = fopen(path, "we");
    if (!stream) {
        error_set(error, STATUS_INVALID, "cannot write %s: %s", path, strerror(errno));
        return NULL;
    }
    SounderEvents__Event event = SOUNDER_EVENTS__EVENT__INIT;
    event.file_version = "brain.Event:2";
    write_event(stream, &event, 0);
    SounderEvents__SessionLog start = SOUNDER_EVENTS__SESSION_LOG__INIT;
    start.status = 1;
    event.file_version = NULL;
    event.session_log = &start;
    write_event(stream, &event, first_step);
    return stream;
}

void events_add(FILE *stream, const char *tag, uint64_t step, double value)
{
    SounderEvents__Scalar scalar = SOUNDER_EVENTS__SCALAR__INIT;
    SounderEvents__Summary summary = SOUNDER_EVENTS__SUMMARY__INIT;
    SounderEvents__Event event = SOUNDER_EVENTS__EVENT__INIT;
    scalar.tag = (char *)tag;
    scalar.simple_value = (float)value;
    summary.value = &scalar;
    event.summary = &summary;
    if (!isnan(value)) {
        write_event(stream, &event, step);
    }
}
