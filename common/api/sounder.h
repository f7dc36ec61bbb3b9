/* Sounder for your own programs.
 *
 *   libsounder         trains a model of your own on pservers     pkg-config sounder
 *   libsounder-score   scores examples with an exported model     pkg-config sounder-score
 *
 * Neither exits nor prints. A call that fails returns false or NULL, and fills in *error unless
 * `error` is NULL. No call keeps a pointer that it is given. */
#ifndef SOUNDER_H
#define SOUNDER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum sounder_status {
    SOUNDER_OK = 0,
    SOUNDER_FAILED = 1,     /* a restart may help: a deadline, a full disk */
    SOUNDER_INVALID = 2,    /* a restart cannot help: a bad argument, option or file */
    SOUNDER_START_OVER = 3, /* a member was restarted: call sounder_declare() again */
    SOUNDER_STOPPED = 4     /* a pserver was asked to stop, and the job has */
};

struct sounder_error {
    enum sounder_status status;
    char message[1024];
};

/* ---- libsounder ----
 *
 * A client is one trainer of a job. One thread at a time may use it, and not across fork(). With
 * --checkpoints, trainer 0's pulls and pushes also make the saves that are due. */
struct sounder;

/* Takes the trainer's flags, such as "--endpoints=a:7164", "--lr=0.1" or "--config=job.env", ending
 * in NULL; and its variables. With no endpoints, the tables are in this process. */
struct sounder *sounder_connect(const char *const *flags, struct sounder_error *error);

/* A table has an embedding ("row") of `columns` values for any 64-bit id, and no `rows`. A tensor
 * is dense: `rows` x `columns` values or, with no columns, a vector that --weight-decay spares. The
 * values start uniform in center +- radius. */
struct sounder_spec {
    const char *name;
    size_t rows;
    size_t columns;
    float center;
    float radius;
};

/* This trainer's part in the job. */
struct sounder_place {
    uint64_t steps;       /* done already, if the job resumes; --continue-from starts at 0 */
    uint32_t slices;      /* of the job */
    uint32_t first_slice; /* of those that this trainer computes */
    uint32_t own_slices;
    bool finished; /* an earlier process has called sounder_finish() in its place */
};

/* Every trainer declares the same 1 to 1,024 tables and up to 4,096 tensors. Waits for the job's
 * other members, and for any checkpoint, --continue-from or --init-params to be loaded. */
bool sounder_declare(struct sounder *client, const struct sounder_spec *tables, size_t table_count,
                     const struct sounder_spec *tensors, size_t tensor_count,
                     struct sounder_place *place, struct sounder_error *error);

/* Like sounder_declare(), but the tensors start as trainer 0's `dense`, where they lie end to end.
 * A checkpoint, --continue-from and what --init-params holds still come first. */
bool sounder_declare_from(struct sounder *client, const struct sounder_spec *tables,
                          size_t table_count, const struct sounder_spec *tensors,
                          size_t tensor_count, const float *dense, struct sounder_place *place,
                          struct sounder_error *error);

/* Some rows of a table. The ids may repeat, and come in any order. */
struct sounder_rows {
    const uint64_t *ids;
    size_t count;
    float *values; /* a row for each id */
};

/* Reads rows[t] of each table t, and the tensors end to end, in one round trip. Either may be NULL.
 * An id that has never been pushed gives its initial row. */
bool sounder_pull(struct sounder *client, const struct sounder_rows *rows, float *dense,
                  struct sounder_error *error);

/* The loss of some examples and its gradient, both summed over them. */
struct sounder_gradient {
    uint64_t examples;               /* with none, the rest is not read */
    double loss;                     /* for the loss log and `sounder status` */
    const struct sounder_rows *rows; /* for each table; those of one id are added up */
    const float *dense;              /* NULL if there are no tensors */
};

/* In sync mode, push each own slice in turn. The last one waits for the other trainers' and for the
 * step, which is on the mean over all examples. Otherwise the push is queued for the communicator.
 * A gradient that is refused as SOUNDER_INVALID changes nothing, and the job goes on. */
bool sounder_push(struct sounder *client, const struct sounder_gradient *gradient,
                  struct sounder_error *error);

/* Waits until this trainer's queued pushes have been applied. */
bool sounder_wait(struct sounder *client, struct sounder_error *error);

/* Needs --checkpoints, and waits likewise. On trainer 0 it then saves a whole checkpoint; in geo
 * mode that may wait for the other trainers' next calls. If it cannot be written, the call
 * fails and the job goes on. */
bool sounder_save(struct sounder *client, struct sounder_error *error);

/* Says that this trainer has no more to push, and waits until all have said so; their steps do not
 * wait for it. Trainer 0 then saves, with --checkpoints, and may go on pulling. */
bool sounder_finish(struct sounder *client, struct sounder_error *error);

/* After sounder_finish(), trainer 0's call ends the job, and the others' wait for that. Before, it
 * ends the job as failed. `client` may be NULL. */
void sounder_close(struct sounder *client);

/* Hands over the lines that a trainer would log, such as whom it waits for. Call it before the
 * first sounder_connect(). The listener is called on any thread, and must not call libsounder. */
void sounder_listen(void (*listener)(const char *line));

/* ---- libsounder-score ----
 *
 * Any number of threads may use a scorer at once. */
struct sounder_scorer;

/* Maps a file from `sounder export`. While it is open, replace it only by renaming. */
struct sounder_scorer *sounder_scorer_open(const char *path, struct sounder_error *error);

/* Gives each line the probability that `sounder predict` does or, for a model file, the value of
 * its first head. A line is an example as in the model's data files. A model of any table, Parquet
 * too, takes CSV or TSV lines with a `header` that names their cells, or JSON objects with NULL.
 * For other formats `header` may be NULL. One bad line fails the call. */
bool sounder_score(struct sounder_scorer *scorer, const char *header, const char *const *lines,
                   size_t count, double *probabilities, struct sounder_error *error);

enum sounder_head_type {
    SOUNDER_HEAD_BINARY = 0,     /* gives a probability */
    SOUNDER_HEAD_REGRESSION = 1, /* gives a prediction of the label, after its transform */
    SOUNDER_HEAD_RETRIEVAL = 2   /* gives the query's score for the line's own item */
};

struct sounder_head {
    char name[64];
    enum sounder_head_type type;
};

/* Returns how many heads the model has, which is at most 32, and describes the first `capacity` of
 * them, in the model file's order. A built-in model has one, called "probability". A NULL scorer
 * has none. */
size_t sounder_scorer_heads(struct sounder_scorer *scorer, struct sounder_head *heads,
                            size_t capacity);

/* Like sounder_score(), for the heads of those names: line i gets values[i * head_count + h] from
 * heads[h]. It fails if the model lacks one of them, as it may after a swap. */
bool sounder_score_heads(struct sounder_scorer *scorer, const char *header,
                         const char *const *lines, size_t count, const char *const *heads,
                         size_t head_count, double *values, struct sounder_error *error);

/* A record batch in Apache Arrow's C data interface: an array of structs, whose fields are the
 * columns. The caller releases both. */
struct ArrowSchema;
struct ArrowArray;
struct sounder_arrow {
    const struct ArrowSchema *schema;
    const struct ArrowArray *batch;
    uint64_t earlier_rows; /* of its table, so that an error gives the row's number there */
};

struct sounder_warning {
    char message[2048]; /* a line for each warning; empty if there are none */
};

/* Like sounder_score_heads(), for a model of any table and the rows of a record batch, which are
 * read as those of a Parquet file are. Unless it is NULL, *warning names the columns in which the
 * model knows no value. */
bool sounder_score_arrow(struct sounder_scorer *scorer, const struct sounder_arrow *table,
                         const char *const *heads, size_t head_count, double *values,
                         struct sounder_warning *warning, struct sounder_error *error);

/* Opens another file, turns new calls to it, and returns once the old model's calls have ended. If
 * it fails, the old model stays. */
bool sounder_scorer_swap(struct sounder_scorer *scorer, const char *path,
                         struct sounder_error *error);

/* No call may be under way. `scorer` may be NULL. */
void sounder_scorer_close(struct sounder_scorer *scorer);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
