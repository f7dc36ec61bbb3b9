/* The CPU back end's operations that are plain C, and so give the same bits on any CPU. backend.h
 * describes each. */
#pragma once

#include "common/model/backend/backend.h"

void plain_multiply_add(struct matrix out, struct matrix a, struct matrix b, struct matrix c);
void plain_dropout(struct matrix x, struct dropout dropout);
void plain_norm_forward(struct matrix y, struct matrix x, struct normaliser layer,
                        struct normaliser batch, float *inverses, float factor);
void plain_norm_backward(struct matrix deltas, struct matrix x, struct normaliser layer,
                         struct normaliser gradients, const float *inverses);
void plain_id_fm_forward(struct matrix y, struct matrix sums, const float *rows,
                         const struct id_group *ids);
void plain_id_fm_backward(float *row_gradients, struct matrix dy, struct matrix sums,
                          const float *rows, const struct id_group *ids);
void plain_dots_forward(struct matrix y, struct matrix x, size_t width);
void plain_dots_backward(struct matrix dx, struct matrix dy, struct matrix x, size_t width);
