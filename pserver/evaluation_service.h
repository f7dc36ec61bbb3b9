/* The evaluation service of pserver 0 (Board on the wire). Each trainer has a mailbox there that
 * holds one message, which the others read: a call for an evaluation, or a share of one. */
#pragma once

#include "common/rpc/server.h"
#include "pserver/spool.h"

struct evaluation_service;

/* It serves the members of one generation. */
struct evaluation_service *evaluation_service_create(uint64_t generation, struct spool_pool *pool,
                                                     size_t piece_bytes, struct error *error);
void evaluation_service_destroy(struct evaluation_service *service);
struct rpc_service evaluation_service_hooks(struct evaluation_service *service);

/* Answers the readers whose time is up. */
void evaluation_service_tick(struct evaluation_service *service);
