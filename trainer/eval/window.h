/* The latest training examples' scores, from before they were trained on. Any thread may call. */
#pragma once

#include "common/model/pass.h"
#include "trainer/eval/metrics.h"

struct window;

struct window *window_create(size_t examples, struct error *error);
void window_destroy(struct window *window);

/* Takes the batch that the pass has just trained on. A NULL window takes nothing. */
void window_add(struct window *window, const struct pass *pass, const struct batch *batch);

bool window_quality(struct window *window, struct quality *quality, struct error *error);
