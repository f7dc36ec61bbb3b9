/* The Board service of pserver 0, where trainers leave notes for each other. */
#pragma once

#include "common/rpc/server.h"

struct evaluation_service;

/* It serves the members of one generation. */
struct evaluation_service *evaluation_service_create(uint64_t generation, struct error *error);
void evaluation_service_destroy(struct evaluation_service *service);
struct rpc_service evaluation_service_hooks(struct evaluation_service *service);

/* Answers the readers whose time is up. */
void evaluation_service_tick(struct evaluation_service *service);
