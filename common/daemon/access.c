#include "common/daemon/access.h"

bool access_is_guarded(const struct access_settings *access)
{
    return access->token_file || access->tls_cert || access->insecure;
}

bool access_allows(const struct access_settings *access, const struct resolution *addresses)
{
    bool is_loopback = true;
    for (size_t i = 0; i < addresses->count; i++) {
        is_loopback &= addresses->items[i].loopback;
    }
    return is_loopback || access_is_guarded(access);
}
