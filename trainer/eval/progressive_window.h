/* The main head's scores of the latest training examples, from before they were trained on. A
 * retrieval head has none. Any thread may call. */
#pragma once

#include "common/model/pass.h"
#include "trainer/eval/metrics.h"

struct progressive_window;

struct progressive_window *progressive_window_create(size_t examples, struct error *error);
void progressive_window_destroy(struct progressive_window *window);

/* Takes the batch that the pass has just trained on. A NULL window takes nothing. */
void progressive_window_add(struct progressive_window *window, const struct pass *pass,
                            const struct batch *batch);

bool progressive_window_quality(struct progressive_window *window, struct quality *quality,
                                struct error *error);
