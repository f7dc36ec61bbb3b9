/* What every call into a library begins and ends with. */
#pragma once

#include <locale.h>

#include "common/api/sounder.h"
#include "common/base/error.h"

struct call {
    struct error error;
    enum sounder_status status; /* of a failure, where the error's does not tell */
    locale_t callers_locale;
};

/* Until call_end(), this thread reads and writes numbers as C does, whatever the program's locale.
 */
void call_begin(struct call *call);
/* Returns `ok`, and tells the caller of a failure. */
bool call_end(struct call *call, bool ok, struct sounder_error *error);

/* Refuses an argument that is NULL. */
static inline bool call_has(struct call *call, bool given, const char *what)
{
    return given ? true : FAIL(&call->error, STATUS_INVALID, "%s is NULL", what);
}
