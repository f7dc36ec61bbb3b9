#include "common/store/slice_tree.h"

#include <assert.h>

bool slice_tree_has_node(const struct push *push, uint32_t slice_count)
{
    if (push->slices == 0 || push->first_slice >= slice_count ||
        push->slices > slice_count - push->first_slice) {
        return false;
    }
    uint32_t span = 1;
    while (span < push->slices) {
        span *= 2;
    }
    return push->first_slice % span == 0 &&
           push->slices == MIN(span, slice_count - push->first_slice);
}

static bool are_siblings(const struct push *left, const struct push *right, uint32_t slice_count)
{
    return left->first_slice % (2 * left->slices) == 0 &&
           right->first_slice == left->first_slice + left->slices &&
           right->slices == MIN(left->slices, slice_count - right->first_slice);
}

bool slice_tree_sum(struct push **pushes, size_t *count, uint32_t slice_count,
                    struct gradient *scratch, const struct schema *schema, struct error *error)
{
    size_t depth = 0; /* pushes[0 .. depth) is a stack of finished subtrees */
    for (size_t i = 0; i < *count; i++) {
        assert(slice_tree_has_node(pushes[i], slice_count));
        pushes[depth++] = pushes[i];
        while (depth >= 2 && are_siblings(pushes[depth - 2], pushes[depth - 1], slice_count)) {
            struct push *left = pushes[depth - 2];
            struct push *right = pushes[--depth];
            TRY(gradient_add(&left->gradient, &right->gradient, scratch, schema, error));
            left->slices += right->slices;
            left->bad_lines += right->bad_lines;
            left->end_of_epoch = left->end_of_epoch && right->end_of_epoch;
        }
    }
    *count = depth;
    return true;
}

struct round_result push_result(const struct push *push)
{
    return (struct round_result){.examples = push->gradient.examples,
                                 .loss = push->gradient.loss,
                                 .end_of_epoch = push->end_of_epoch,
                                 .bad_lines = push->bad_lines};
}
