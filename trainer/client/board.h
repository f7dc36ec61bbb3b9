/* A trainer's way to the notes on pserver 0. One thread at a time may use it. */
#pragma once

#include "common/cluster/member.h"

struct board;

/* The arguments outlive it. */
struct board *board_create(const struct job *job, struct member *member, struct error *error);
void board_destroy(struct board *board);

/* Replaces this trainer's note. Neither the topic nor the length is 0. */
bool board_post(struct board *board, uint64_t topic, struct span content, struct error *error);

struct board_query {
    uint32_t trainer;
    uint64_t topic;
    bool other; /* any topic but that one */
    uint32_t wait_ms;
};

/* Sets *topic to the note's, or to 0 if the wait was in vain. */
bool board_read(struct board *board, struct board_query query, uint64_t *topic,
                struct chars *content, struct error *error);
