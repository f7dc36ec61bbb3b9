/* The Board service of pserver 0, where trainers leave notes for each other. */
#pragma once

#include "common/rpc/server.h"

struct board_service;

/* It serves the members of one generation. */
struct board_service *board_service_create(uint64_t generation, struct error *error);
void board_service_destroy(struct board_service *service);
struct rpc_service board_service_hooks(struct board_service *service);

/* Answers the readers whose time is up. */
void board_service_tick(struct board_service *service);
