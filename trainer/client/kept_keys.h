/* What the pservers keep of a stream's last two pulls. A push for the keys of one of those names
 * it, and neither sends its keys nor has them looked up again. Two are kept, since an async worker
 * pulls one batch ahead. A zeroed one is ready. */
#pragma once

#include "trainer/client/client.h"

enum {
    KEPT_PULLS = 2
};

struct kept_keys {
    struct key_lists ARRAY_OF(struct keys) pulls[KEPT_PULLS]; /* by table */
    bool held[SERVERS_MAX][KEPT_PULLS];
    uint32_t latest;
};

/* The numbers for an exchange, as in the protocol. 0 is none. */
struct kept_numbers {
    uint32_t push;
    uint32_t pull;
};

struct kept_numbers kept_keys_choose(const struct kept_keys *kept, const struct schema *schema,
                                     const struct exchange *exchange);

/* Call it once every server has answered an exchange with a number for its pull. */
bool kept_keys_store(struct kept_keys *kept, uint32_t number, const struct schema *schema,
                     const struct row_pulls *pulls, struct error *error);
void kept_keys_close(struct kept_keys *kept);
