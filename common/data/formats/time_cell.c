/* strptime() takes February 31, and timegm() takes a lock that all parsing threads would share. */
#include "common/data/formats/time_cell.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum {
    HOUR_SECONDS = 3600,
    DAY_SECONDS = 24 * HOUR_SECONDS,
    DAYS_BEFORE_1970 = 719162, /* from the year 1 */
};

static void advance(struct span *rest)
{
    *rest = (struct span){rest->bytes + 1, rest->length - 1};
}

static bool take_any(struct span *rest, const char *choices)
{
    TRY(rest->length > 0 && rest->bytes[0] != '\0' && strchr(choices, rest->bytes[0]));
    advance(rest);
    return true;
}

static bool starts_with_digit(struct span text)
{
    return text.length > 0 && isdigit((unsigned char)text.bytes[0]);
}

static bool take_digits(struct span *rest, size_t count, int most, int *value)
{
    *value = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(starts_with_digit(*rest));
        *value = *value * 10 + (rest->bytes[0] - '0');
        advance(rest);
    }
    return *value <= most;
}

static bool take_date(struct span *rest, int *days_since_1970)
{
    int year;
    int month;
    int day;
    TRY(take_digits(rest, 4, 9999, &year) && year >= 1 && take_any(rest, "-"));
    TRY(take_digits(rest, 2, 12, &month) && month >= 1 && take_any(rest, "-"));
    bool leaps = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    const int lengths[] = {31, 28 + leaps, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    TRY(take_digits(rest, 2, lengths[month - 1], &day) && day >= 1);
    int past = year - 1;
    *days_since_1970 = 365 * past + past / 4 - past / 100 + past / 400 + day - 1 - DAYS_BEFORE_1970;
    for (int m = 1; m < month; m++) {
        *days_since_1970 += lengths[m - 1];
    }
    return true;
}

/* A leap second stays in its minute, and a fraction of a second is dropped. */
static bool take_clock(struct span *rest, int *seconds)
{
    int hour;
    int minute = 0;
    int second = 0;
    TRY(take_digits(rest, 2, 23, &hour));
    TRY(!take_any(rest, ":") || take_digits(rest, 2, 59, &minute));
    if (take_any(rest, ":")) {
        TRY(take_digits(rest, 2, 60, &second));
        for (bool has_fraction = take_any(rest, ".,"); has_fraction && starts_with_digit(*rest);) {
            advance(rest);
        }
    }
    *seconds = hour * HOUR_SECONDS + minute * 60 + MIN(second, 59);
    return true;
}

static bool read_offset(struct span text, int *seconds)
{
    text = span_trim(text);
    *seconds = 0;
    if (text.length == 0 || span_is(text, "Z") || span_is(text, "UTC")) {
        return true;
    }
    int sign = text.bytes[0] == '-' ? -1 : 1;
    int hours;
    int minutes = 0;
    TRY(take_any(&text, "+-") && take_digits(&text, 2, 23, &hours));
    if (take_any(&text, ":") || text.length > 0) {
        TRY(take_digits(&text, 2, 59, &minutes));
    }
    *seconds = sign * (hours * HOUR_SECONDS + minutes * 60);
    return text.length == 0;
}

static bool read_iso_time(struct span text, double *seconds)
{
    int days;
    int clock = 0;
    int offset = 0;
    TRY(take_date(&text, &days));
    if (text.length > 0) {
        TRY(take_any(&text, "Tt ") && take_clock(&text, &clock));
        TRY(read_offset(text, &offset));
    }
    *seconds = (double)days * DAY_SECONDS + clock - offset;
    return true;
}

static bool count_to_seconds(double count, double *seconds)
{
    static const double UNITS_IN_A_SECOND[] = {1, 1e3, 1e6, 1e9};
    for (size_t i = 0; i < COUNT_OF(UNITS_IN_A_SECOND); i++) {
        *seconds = count / UNITS_IN_A_SECOND[i];
        if (isnan(count) || fabs(*seconds) < 1e11) {
            return true;
        }
    }
    return false;
}

bool cell_to_time(struct cell cell, double *seconds, struct error *error)
{
    double count;
    if ((cell.kind == CELL_TEXT && !cell_is_missing(cell) && read_iso_time(cell.text, seconds)) ||
        (cell_to_number(cell, &count, error) && count_to_seconds(count, seconds))) {
        return true;
    }
    struct real_text digits;
    TRY(cell_make_text(&cell, &digits, error));
    return FAIL(error, STATUS_INVALID,
                "%s is neither a Unix time nor an ISO 8601 one, such as 2026-12-01T09:30:00Z",
                span_quote(cell.text).text);
}
