#include "common/cluster/position_wire.h"

#include "common/base/array.h"
#include "common/base/intern.h"

/* The fields that have one name in a struct and in its message. One list serves both directions. */
#define TOTALS_FIELDS(EACH)                                                                      \
    EACH(pushes), EACH(bytes_sent), EACH(bytes_received), EACH(staleness_max), EACH(recoveries), \
        EACH(repeated_batches)
#define POSITION_FIELDS(EACH)                                                            \
    EACH(steps), EACH(examples), EACH(epoch), EACH(round), EACH(seconds), EACH(loss),    \
        EACH(bad_lines), EACH(total_steps), EACH(earlier_steps), EACH(earlier_examples), \
        EACH(source_id)
#define COPY(field) to->field = from->field

Sounder__Totals totals_write(const struct totals *from)
{
    Sounder__Totals *to = &(Sounder__Totals)SOUNDER__TOTALS__INIT;
    TOTALS_FIELDS(COPY);
    return *to;
}

struct totals totals_read(const Sounder__Totals *from)
{
    struct totals *to = &(struct totals){0};
    if (from) {
        TOTALS_FIELDS(COPY);
    }
    return *to;
}

Sounder__Position *position_write(const struct position *from, struct position_message *out)
{
    Sounder__Position *to = &out->message;
    sounder__position__init(to);
    POSITION_FIELDS(COPY);
    to->slices = from->slices;
    to->marks = (uint64_t *)from->offsets;
    to->n_marks = from->offset_count * OFFSET_NUMBERS;
    to->layout = from->features ? (char *)from->features : to->layout;
    out->totals = totals_write(&from->totals);
    to->totals = &out->totals;
    return to;
}

void position_read(struct position *to, const Sounder__Position *from)
{
    POSITION_FIELDS(COPY);
    to->slices = MIN(from->slices, SLICES_MAX);
    to->features = intern(from->layout);
    to->totals = totals_read(from->totals);
    to->offset_count = MIN(from->n_marks / OFFSET_NUMBERS, SLICES_MAX);
    array_copy(to->offsets, 0, from->marks, to->offset_count, sizeof(struct data_offset));
}
