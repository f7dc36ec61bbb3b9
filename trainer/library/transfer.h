/* A session's pulls, pushes and saves. Each is as its namesake in sounder.h. */
#pragma once

#include "trainer/library/session.h"

bool transfer_init(struct session *session, struct error *error);
void transfer_close(struct session *session);

/* These two check and take in the caller's arguments, and send nothing. */
bool transfer_take_ids(struct session *session, const struct sounder_rows *rows,
                       struct error *error);
bool transfer_take_gradient(struct session *session, const struct sounder_gradient *gradient,
                            struct error *error);

/* Each follows the one of those that is in its place. */
bool transfer_pull(struct session *session, const struct sounder_rows *rows, float *dense,
                   struct error *error);
bool transfer_push(struct session *session, struct error *error);

bool transfer_wait(struct session *session, struct error *error);
/* After transfer_wait(). A `final` checkpoint is never pruned. */
bool transfer_save(struct session *session, bool final, struct error *error);
/* Up to the point at which every trainer has finished. */
bool transfer_finish(struct session *session, struct error *error);
