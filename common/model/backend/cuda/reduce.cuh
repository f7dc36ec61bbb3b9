/* Long sums in parallel, in an order that depends only on their shape.
 *
 * The input is a list of entries, sorted by key, and each run of one key is to be reduced, column
 * by column. A thread takes one column of a chunk of entries. Every run but the chunk's first
 * begins in that chunk, so no other thread of the launch stores to its key. The first run's result
 * is carried into a list with one entry for each chunk, which is sorted too. That list is reduced
 * in the same way, until it is one chunk. With chunks of 4:
 *
 *   keys      a a a a | a a b c | c c      stores b and c
 *   carries   a         a         c        stores a and c
 */
#pragma once

#include "common/model/backend/cuda/launch.cuh"

enum {
    CHUNK = 32
};

struct sum_of {
    __device__ float operator()(float a, float b) const
    {
        return a + b;
    }
};

struct larger_of {
    __device__ float operator()(float a, float b) const
    {
        return fmaxf(a, b);
    }
};

struct one_key {
    __device__ uint32_t operator()(size_t) const
    {
        return 0;
    }
};

struct value_in {
    struct matrix x;

    __device__ float operator()(size_t r, size_t c) const
    {
        return at(x, r, c);
    }
};

inline size_t chunk_count(size_t entries)
{
    return (entries + CHUNK - 1) / CHUNK;
}

/* Entry i has the key of the original list's entry i * step. */
template <class Combine, class Key, class Term, class Store>
void reduce_chunks(backend_context *gpu, matrix carries, size_t count, size_t step, Key key,
                   Term term, Store store)
{
    each(gpu, carries.rows, carries.columns, [=] __device__(size_t chunk, size_t c) {
        size_t end = chunk + 1 < carries.rows ? (chunk + 1) * CHUNK : count;
        bool is_carried = carries.rows > 1;
        bool begins = true;
        float result = 0;
        for (size_t i = chunk * CHUNK; i < end; i++) {
            result = begins ? term(i, c) : Combine()(result, term(i, c));
            begins = i + 1 == end || key((i + 1) * step) != key(i * step);
            if (begins && is_carried) {
                at(carries, chunk, c) = result;
                is_carried = false;
            } else if (begins) {
                store(key(i * step), c, result);
            }
        }
    });
}

/* Reduces term(i, c) over each run of key(i). A run's result comes in parts, one after the other,
 * as store(key, c, part). It uses the context's scratch memory. */
template <class Combine, class Key, class Term, class Store>
void reduce_runs(backend_context *gpu, size_t count, size_t columns, Key key, Term term,
                 Store store)
{
    /* Each list of carries is at most half as long as the one before. */
    size_t bytes = 2 * chunk_count(count) * columns * sizeof(float);
    matrix carries = {(float *)context_scratch(gpu, bytes), chunk_count(count), columns, columns};
    reduce_chunks<Combine>(gpu, carries, count, 1, key, term, store);
    for (size_t step = CHUNK; carries.rows > 1 && !gpu->failed; step *= CHUNK) {
        matrix list = carries;
        carries.values += list.rows * columns;
        carries.rows = chunk_count(list.rows);
        reduce_chunks<Combine>(gpu, carries, list.rows, step, key, value_in{list}, store);
    }
}

/* Reduces term(r, c) over at least one row, and calls store(c, result) once, after the column's
 * last term. */
template <class Combine, class Term, class Store>
void reduce_columns(backend_context *gpu, size_t rows, size_t columns, Term term, Store store)
{
    reduce_runs<Combine>(gpu, rows, columns, one_key(), term,
                         [=] __device__(uint32_t, size_t c, float result) { store(c, result); });
}
