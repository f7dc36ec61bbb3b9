/* Takes loaded weights to a later version in place, while other threads score with them:
 *
 *   1. Read what differs into the overlays of `next`, which shares the tables of `current`.
 *   2. Give new requests `next`, and wait until nobody uses `current`.
 *   3. Merge the overlays into the tables. Readers look in an overlay first, so they see no change.
 *   4. Give new requests `next` without its overlays, wait likewise, and free those.
 *
 * So each request sees one version, and the memory is that of one model and its changes. */
#pragma once

#include "serving/weights.h"

/* Step 1, from the delta of the version after the current one. Call weights_abandon() if it fails.
 */
bool weights_read_delta(struct weights *next, const struct weights *current,
                        const struct checkpoint *version, struct error *error);

/* The same from a whole model of another history, which must have tables of the same shapes. */
bool weights_can_become(const struct weights *current, const struct saved_model *saved);
bool weights_read_difference(struct weights *next, const struct weights *current,
                             const struct saved_model *saved, struct error *error);

/* Closes weights whose tables live on in another version. */
void weights_abandon(struct weights *weights);

/* Step 3. If memory runs out, the weights are still right, and it can be tried again. */
bool weights_merge(const struct weights *weights, struct error *error);

/* The end of step 4, for the weights that had the overlays. */
void weights_free_overlays(const struct weights *weights);
