#include "trainer/session/job_files.h"

#include <inttypes.h>

#include "common/base/log.h"
#include "common/checkpoint/file_lists.h"

enum {
    REPORT_MS = 100,
    REPORTED_FILES_MAX = 16384 /* in one request */
};

/* Sets *text, for free(), to the reply's piece of a list, or to NULL. */
static bool request(struct shared_list *shared, Sounder__Action action, Sounder__Order *order,
                    char **text, struct error *error)
{
    struct checkpoint_reply reply = {0};
    order->action = action;
    order->list = shared->number;
    bool ok = client_exchange(
        shared->client, &(struct exchange){.order = order, .checkpoint_reply = &reply}, error);
    *text = reply.files;
    return ok;
}

/* The list stays absent if the job has none. */
static bool fetch(struct shared_list *shared, struct file_list *list, struct error *error)
{
    bool ok = true;
    for (bool more = true; ok && more;) {
        Sounder__Order order = SOUNDER__ORDER__INIT;
        order.first_file = list->files.count;
        char *text;
        ok = request(shared, SOUNDER__ACTION__ACTION_GET_FILES, &order, &text, error);
        struct span piece = span_of(text ? text : "");
        ok = ok && file_list_parse(list, &piece, error);
        more = text && !file_list_is_whole(list);
        free(text);
    }
    if (ok && list->begun && !file_list_is_whole(list)) {
        return FAIL(error, STATUS_FAILED, "pserver 0 has lost the list of %s", shared->option);
    }
    return ok;
}

/* Makes this trainer's files the job's. A job that is not new had no list, so it began in an older
 * build. One that begins under a converter keeps its order of examples if it is resumed without. */
static bool post(struct shared_list *shared, bool is_new, struct file_list *list,
                 struct error *error)
{
    struct chars piece = {0};
    size_t next = 0;
    file_list_close(list);
    bool ok = files_to_list(shared->files, list, error);
    list->shared_by_bytes = is_new && !shared->files->command;
    for (bool more = true; ok && more; more = next < list->total) {
        Sounder__Order order = SOUNDER__ORDER__INIT;
        order.first_file = next;
        piece.count = 0;
        ok = file_list_format(list, &next, FILE_LIST_PIECE_BYTES, &piece, error) &&
             ARRAY_PUSH(&piece, '\0', error);
        order.files = piece.items;
        ok = ok && request(shared, SOUNDER__ACTION__ACTION_PUT_FILES, &order, &(char *){0}, error);
    }
    free(piece.items);
    return ok;
}

static void put_seek_points(Sounder__Order *order, const struct seek_points *seek_points)
{
    order->seek_points = (uint64_t *)seek_points->items;
    order->n_seek_points = seek_points->count * SEEK_POINT_NUMBERS;
}

/* The seek points go last, so that the job has the digests of the text up to them. */
static bool report_news(void *context, struct read_news news, struct error *error)
{
    struct shared_list *shared = context;
    size_t i = 0;
    do {
        shared->digests.count = 0;
        for (size_t end = MIN(news.count, i + REPORTED_FILES_MAX); i < end; i++) {
            struct read_entry entry = news.entries[news.places[i]];
            uint64_t numbers[DIGEST_NUMBERS] = {
                (uint64_t)entry.range << DIGEST_RANGE_SHIFT | entry.file, entry.digest.bytes,
                entry.digest.hash, entry.digest.whole};
            TRY(ARRAY_APPEND(&shared->digests, numbers, DIGEST_NUMBERS, error));
        }
        Sounder__Order order = SOUNDER__ORDER__INIT;
        order.id = shared->files->fingerprint;
        order.digests = shared->digests.items;
        order.n_digests = shared->digests.count;
        if (i == news.count) {
            put_seek_points(&order, news.seek_points);
        }
        TRY(request(shared, SOUNDER__ACTION__ACTION_ADD_DIGESTS, &order, &(char *){0}, error));
    } while (i < news.count);
    return true;
}

/* This trainer may have looked before the one that made the list did, so it looks once more. */
static bool match(struct shared_list *shared, const struct file_list *list, struct error *error)
{
    struct data_files *files = shared->files;
    if (!files_match_list(files, list, &shared->left_out, error)) {
        const char *command = files->command;
        struct holdout holdout = files->holdout;
        TRY(error->status == STATUS_REFUSED && !files->pipe);
        files_close(files);
        TRY(files_find(files, shared->patterns, command, error));
        files->holdout = holdout;
        TRY(files_match_list(files, list, &shared->left_out, error));
    }
    size_t count = shared->left_out.count;
    if (count > 0) {
        log_warning("%s has %zu new file%s since the job started, which it will not read: %s%s",
                    shared->option, count, text_plural(count), shared->left_out.first,
                    count > 1 ? ", ..." : "");
    }
    return true;
}

enum policy {
    REPLACE, /* the job's list with this trainer's */
    KEEP,    /* the job's list, if it has one */
    PREFER,  /* it, if this trainer has its files */
};

/* Sets *differs if the failure is that this trainer has other files. */
static bool choose_list(struct shared_list *shared, enum policy policy, struct file_list *list,
                        bool *differs, struct error *error)
{
    TRY(policy == REPLACE || fetch(shared, list, error));
    shared->was_listed = list->begun && match(shared, list, error);
    *differs = list->begun && !shared->was_listed && error->status == STATUS_REFUSED;
    if (!list->begun || (*differs && policy == PREFER)) {
        *differs = false;
        return post(shared, policy == REPLACE, list, error);
    }
    return shared->was_listed;
}

static bool settle(struct shared_list *shared, enum policy policy, bool *differs,
                   struct error *error)
{
    struct file_list list = {0};
    struct read_publisher publisher = {report_news, shared, shared->report_ms};
    bool ok = choose_list(shared, policy, &list, differs, error);
    if (ok) {
        shared->files->shared_by_bytes = list.shared_by_bytes;
        shared->files->log = read_log_create(&list, publisher, error);
        ok = shared->files->log != NULL;
    }
    file_list_close(&list);
    if (*differs) {
        return FAIL_WITHIN(error, "%s is not what the job started with", shared->option);
    }
    return ok;
}

static bool open_lists(struct job_files *files, struct setup *setup, struct job_control *control,
                       struct client *lone_client, struct error *error)
{
    const struct job *job = setup->job;
    uint32_t owner = job->data.split == SPLIT_NONE ? (uint32_t)job->cluster.trainer_id : 0;
    bool holds_out = job->data.dev_share > 0;
    *files = (struct job_files){
        .coordinator = job->cluster,
        .train = {"--train", &job->data.train, &setup->train, .number = LIST_OF_TRAIN + owner},
        .dev = {holds_out ? "--dev-share" : "--dev", holds_out ? &job->data.train : &job->data.dev,
                &setup->dev, .number = LIST_OF_DEV}};
    files->coordinator.endpoints.count = 1;
    struct shared_list *lists[] = {&files->train, &files->dev};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        lists[i]->report_ms = control->member ? REPORT_MS : 0;
        lists[i]->client = control->member
                               ? client_create_remote(&files->coordinator, PRECISION_FP32, NULL,
                                                      control->member, &files->meter, error)
                               : client_fork(lone_client, error);
        TRY(lists[i]->client);
    }
    return true;
}

/* A resumed job may have other dev data, unless that steers it; resume_check() sees to that. */
bool job_files_lead(struct job_files *files, struct setup *setup, struct job_control *control,
                    struct client *client, const struct manifest *resumed, struct error *error)
{
    if (setup->own_model) {
        return true;
    }
    bool differs = false;
    TRY(open_lists(files, setup, control, client, error));
    if (!settle(&files->train, resumed ? KEEP : REPLACE, &differs, error)) {
        if (differs && resumed) {
            error_prefix(error, "checkpoint %" PRIu64 " in %s is of another job", resumed->number,
                         setup->job->saving.checkpoints);
        }
        return false;
    }
    bool keeps_dev = resumed && job_is_steered(setup->job);
    return settle(&files->dev, keeps_dev ? PREFER : REPLACE, &differs, error);
}

bool job_files_follow(struct job_files *files, struct setup *setup, struct job_control *control,
                      struct error *error)
{
    if (setup->own_model) {
        return true;
    }
    bool differs = false;
    TRY(open_lists(files, setup, control, NULL, error));
    if (!settle(&files->train, KEEP, &differs, error)) {
        TRY(differs && setup->job->data.split != SPLIT_NONE);
        text_append(error->message, sizeof error->message,
                    "; it may differ only with --split none");
    } else if (settle(&files->dev, KEEP, &differs, error)) {
        return true;
    }
    if (differs && member_withdraw(control->member, error_exit_status(error))) {
        log_failure(error);
    }
    return false;
}

static bool parse_seek_points(struct span text, struct seek_points *seek_points,
                              struct error *error)
{
    for (struct span line; text.length > 0 && span_split(&text, '\n', &line);) {
        struct seek_point seek_point;
        TRY(seek_point_parse(&seek_point, line, error));
        TRY(ARRAY_PUSH(seek_points, seek_point, error));
    }
    return true;
}

bool job_files_fetch_seek_points(struct job_files *files, struct range slices,
                                 const struct position *start, struct error *error)
{
    struct shared_list *shared = &files->train;
    struct seek_points *seek_points = &shared->files->seek_points;
    for (size_t slice = slices.begin; slice < slices.end; slice++) {
        struct data_offset offset = position_offset(start, slice);
        struct seek_point wanted = {.slice = slice, .epoch = offset.epoch, .round = offset.round};
        TRY(offset.round == 0 || ARRAY_PUSH(seek_points, wanted, error));
    }
    if (seek_points->count == 0) {
        return true;
    }
    Sounder__Order order = SOUNDER__ORDER__INIT;
    put_seek_points(&order, seek_points);
    char *text;
    bool ok = request(shared, SOUNDER__ACTION__ACTION_FIND_SEEK_POINTS, &order, &text, error);
    seek_points->count = 0;
    ok = ok && parse_seek_points(span_of(text ? text : ""), seek_points, error);
    free(text);
    return ok;
}

void job_files_close(struct job_files *files)
{
    client_destroy(files->train.client);
    client_destroy(files->dev.client);
    free(files->train.digests.items);
    free(files->dev.digests.items);
}
