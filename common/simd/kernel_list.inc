/* The fields of struct simd, for a file that has defined each kernel under its field's name. */
#define KERNEL_LIST                                                                     \
    .all_finite = all_finite, .add = add, .copy_rows = copy_rows, .add_rows = add_rows, \
    .sgd = sgd, .adagrad = adagrad, .adam = adam, .momentum = momentum, .ftrl = ftrl,   \
    .gather = gather, .scatter_add = scatter_add, .add_bias = add_bias,                 \
    .relu_backward = relu_backward, .sum_columns = sum_columns,                         \
    .rowwise_adagrad = rowwise_adagrad, .match_tags = match_tags, .narrow = narrow,     \
    .widen = widen, .fill_uniform = fill_uniform, .round_to_bf16 = round_to_bf16,       \
    .fm_forward = fm_forward, .fm_backward = fm_backward, .dot_rows = dot_rows
