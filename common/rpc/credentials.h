/* What a process proves itself with, and demands of its callers. */
#pragma once

#include "common/base/address.h"
#include "common/base/text.h"
#include "common/settings/cluster.h"

enum {
    TOKEN_BYTES_MIN = 16,
    TOKEN_BYTES_MAX = 1024
};

/* A zeroed one has neither a token nor TLS. */
struct credentials {
    char *authorization; /* "Bearer TOKEN" */
    char *cert;
    char *key;
    char *ca;
    char peer_name[ADDRESS_BYTES]; /* that a server's certificate must have, or "" for its host */
};

/* Checks what can be checked alone, so that a mistake is named here rather than seen as a failed
 * connection. Errors hold no secret. Call credentials_close() afterwards, also on failure. */
bool credentials_read(struct credentials *credentials, const struct access_settings *access,
                      struct error *error);
void credentials_close(struct credentials *credentials);

/* Takes the value of a call's authorization header. Its time does not depend on the token. */
bool credentials_admit(const struct credentials *credentials, struct span authorization,
                       struct error *error);
