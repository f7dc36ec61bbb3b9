#include "common/api/call.h"

#include <pthread.h>

#include "common/base/text.h"
#include "common/simd/simd.h"

static locale_t plain_locale;

static void prepare(void)
{
    plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    simd_select("auto", &(struct error){0});
}

void call_begin(struct call *call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    call->status = SOUNDER_OK;
    call->callers_locale = uselocale(plain_locale);
}

bool call_end(struct call *call, bool ok, struct sounder_error *error)
{
    if (!ok && error) {
        error->status =
            call->status ? call->status : (enum sounder_status)error_exit_status(&call->error);
        text_format(error->message, sizeof error->message, "%s", call->error.message);
    }
    uselocale(call->callers_locale);
    return ok;
}
