/* A file is known by its size and samples, so trainers may mount the data anywhere. Names only
 * decide between equal files, such as a part and a new copy of it, and find one that has grown. */
#include "common/data/io/file_match.h"

#include <inttypes.h>

#include "common/base/hash.h"

#define UNMATCHED UINT32_MAX

bool files_to_list(const struct data_files *files, struct file_list *list, struct error *error)
{
    *list = (struct file_list){
        .begun = true, .total = files->paths.count, .fingerprint = files->fingerprint};
    for (size_t i = 0; i < files->paths.count; i++) {
        struct listed_file file = {.size = files->sizes.items[i],
                                   .samples = files->stamps.items[i].samples};
        TRY(file_list_add(list, file, span_of(files->paths.items[i]), error));
    }
    return true;
}

struct keyed_file {
    uint64_t key;
    uint32_t place; /* in its list */
};

struct matching {
    const struct data_files *files;
    struct file_list own; /* the same files, in the list's terms */
    const struct file_list *job;
    uint32_t *partners; /* for each of the job's files, the place of the own one, or UNMATCHED */
    bool *taken;        /* by own file */
    struct keyed_file *own_keys;
    struct keyed_file *job_keys;
};

typedef uint64_t key_function(const struct listed_file *file);

static uint64_t by_contents_and_path(const struct listed_file *file)
{
    return hash_string(file->path, file->samples);
}

static uint64_t by_contents_and_name(const struct listed_file *file)
{
    return hash_string(basename(file->path), file->samples);
}

static uint64_t by_contents(const struct listed_file *file)
{
    return file->samples;
}

static uint64_t by_path(const struct listed_file *file)
{
    return hash_string(file->path, 0);
}

static uint64_t by_name(const struct listed_file *file)
{
    return hash_string(basename(file->path), 0);
}

static int compare_keys(const void *a, const void *b)
{
    const struct keyed_file *x = a;
    const struct keyed_file *y = b;
    return x->key != y->key ? (x->key > y->key) - (x->key < y->key)
                            : (x->place > y->place) - (x->place < y->place);
}

/* Pairs off the files without a partner that have equal keys, in order. */
static void pair_off(struct matching *matching, key_function *key_of)
{
    size_t own_count = 0;
    size_t job_count = 0;
    for (uint32_t i = 0; i < matching->own.files.count; i++) {
        if (!matching->taken[i]) {
            matching->own_keys[own_count++] =
                (struct keyed_file){key_of(&matching->own.files.items[i]), i};
        }
    }
    for (uint32_t i = 0; i < matching->job->files.count; i++) {
        if (matching->partners[i] == UNMATCHED) {
            matching->job_keys[job_count++] =
                (struct keyed_file){key_of(&matching->job->files.items[i]), i};
        }
    }
    qsort(matching->own_keys, own_count, sizeof(struct keyed_file), compare_keys);
    qsort(matching->job_keys, job_count, sizeof(struct keyed_file), compare_keys);
    for (size_t o = 0, j = 0; o < own_count && j < job_count;) {
        struct keyed_file own = matching->own_keys[o];
        struct keyed_file job = matching->job_keys[j];
        if (own.key == job.key) {
            matching->partners[job.place] = own.place;
            matching->taken[own.place] = true;
        }
        o += own.key <= job.key;
        j += job.key <= own.key;
    }
}

static bool check_partners(const struct matching *matching, struct error *error)
{
    for (size_t i = 0; i < matching->job->files.count; i++) {
        const struct listed_file *file = &matching->job->files.items[i];
        uint32_t own = matching->partners[i];
        if (own == UNMATCHED) {
            return FAIL(error, STATUS_REFUSED, "%s, of %" PRIu64 " bytes, is missing", file->path,
                        file->size);
        }
        if (matching->own.files.items[own].samples != file->samples &&
            !files_check_start(matching->files, own, file->size, file->samples, error)) {
            return FAIL_WITHIN(error, "%s", matching->own.files.items[own].path);
        }
    }
    return true;
}

static bool find_new(const struct matching *matching, struct new_files *left_out,
                     struct error *error)
{
    for (size_t own = 0; own < matching->own.files.count; own++) {
        const char *path = matching->own.files.items[own].path;
        if (matching->taken[own]) {
            continue;
        }
        if (matching->files->stamps.items[own].named || matching->job->total == 0) {
            return FAIL(error, STATUS_REFUSED, "%s is not one of the job's files", path);
        }
        if (left_out->count++ == 0) {
            text_format(left_out->first, sizeof left_out->first, "%s", path);
        }
    }
    return true;
}

static bool find_partners(struct matching *matching, struct new_files *left_out,
                          struct error *error)
{
    static key_function *const KEYS[] = {by_contents_and_path, by_contents_and_name, by_contents,
                                         by_path, by_name};
    TRY(matching->partners && matching->taken && matching->own_keys && matching->job_keys);
    TRY(files_to_list(matching->files, &matching->own, error));
    for (size_t i = 0; i < matching->job->files.count; i++) {
        matching->partners[i] = UNMATCHED;
    }
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        pair_off(matching, KEYS[i]);
    }
    TRY(check_partners(matching, error));
    return find_new(matching, left_out, error);
}

bool files_match_list(struct data_files *files, const struct file_list *list,
                      struct new_files *left_out, struct error *error)
{
    size_t own_count = files->paths.count;
    size_t job_count = list->files.count;
    struct matching matching = {.files = files,
                                .job = list,
                                .partners = allocate(job_count, sizeof(uint32_t), error),
                                .taken = allocate(own_count, sizeof(bool), error),
                                .own_keys = allocate(own_count, sizeof(struct keyed_file), error),
                                .job_keys = allocate(job_count, sizeof(struct keyed_file), error)};
    *left_out = (struct new_files){0};
    bool ok = find_partners(&matching, left_out, error) &&
              files_narrow(files, list, matching.partners, error);
    file_list_close(&matching.own);
    free(matching.partners);
    free(matching.taken);
    free(matching.own_keys);
    free(matching.job_keys);
    return ok;
}
