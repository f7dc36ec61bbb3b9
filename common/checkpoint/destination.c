#include "common/checkpoint/destination.h"

void destination_close(struct save_destination *destination)
{
    shard_writer_stop(&destination->writer);
    folder_close(&destination->folder);
}

static enum series series_of(const struct save_destination *destination)
{
    return destination->folder.publishes ? SERIES_PUBLICATIONS : SERIES_SAVES;
}

static bool estimate(struct save_destination *destination, uint64_t parent, struct store *store,
                     struct checkpoint_reply *reply, struct error *error)
{
    struct snapshot_sizes sizes;
    bool is_idle = destination->writer.id == 0 || destination->writer.is_done;
    if (!is_idle || !snapshot_estimate(store, series_of(destination), parent,
                                       destination->folder.publishes, &sizes)) {
        return FAIL(error, STATUS_FAILED, "pserver %u does not know what has changed since then",
                    store->shard.index);
    }
    reply->bytes = sizes.whole;
    reply->delta_bytes = sizes.changes;
    return true;
}

static bool cut(struct save_destination *destination, const Sounder__Order *request,
                struct store *store, struct error *error)
{
    if (destination->writer.id == request->id && request->id != 0) {
        return true;
    }
    bool publishes = destination->folder.publishes;
    bool has_parent = request->parent != 0;
    shard_writer_stop(&destination->writer);
    TRY(!has_parent ||
        estimate(destination, request->parent, store, &(struct checkpoint_reply){0}, error));
    struct snapshot_request snapshot = {series_of(destination),
                                        {.whole = !has_parent || (publishes && request->with_base),
                                         .changes = has_parent,
                                         .weights_only = publishes},
                                        .baseline_id = request->counts_changes ? request->id : 0};
    return shard_writer_start(&destination->writer, store, request->id, snapshot,
                              folder_partial(&destination->folder, request->id).text, error);
}

static bool report_writing(struct save_destination *destination, uint64_t id, bool waits,
                           struct checkpoint_reply *reply, struct error *error)
{
    struct shard_writer *writer = &destination->writer;
    if (writer->id != id || writer->output_count == 0) {
        return FAIL(error, STATUS_FAILED, "that save has not been begun, or another has since");
    }
    reply->pending = !waits && !writer->is_done;
    if (reply->pending) {
        return true;
    }
    shard_writer_wait(writer);
    if (!writer->succeeded) {
        *error = writer->error;
        return false;
    }
    for (size_t i = 0; i < writer->output_count; i++) {
        *(writer->outputs[i].changes_only ? &reply->delta_bytes : &reply->bytes) =
            writer->outputs[i].bytes;
    }
    reply->waited_s = writer->waited_s;
    return true;
}

static bool commit(struct save_destination *destination, const Sounder__Order *request,
                   struct error *error)
{
    struct folder *folder = &destination->folder;
    TRY(folder->publishes || folder->newest_id == request->id ||
        file_lists_save(destination->file_lists, folder_partial(folder, request->id).text,
                        request->manifest, error));
    return folder_commit(folder, request->id, request->manifest, error);
}

static bool take_step(struct save_destination *destination, const Sounder__Order *request,
                      struct store *store, struct checkpoint_reply *reply, struct error *error)
{
    struct folder *folder = &destination->folder;
    bool leads = store->shard.index == 0;
    switch (request->action) {
    case SOUNDER__ACTION__ACTION_ESTIMATE:
        return estimate(destination, request->parent, store, reply, error);
    case SOUNDER__ACTION__ACTION_CUT:
        return cut(destination, request, store, error);
    case SOUNDER__ACTION__ACTION_POLL:
        return report_writing(destination, request->id, false, reply, error);
    case SOUNDER__ACTION__ACTION_WRITE:
        return cut(destination, request, store, error) &&
               report_writing(destination, request->id, true, reply, error);
    case SOUNDER__ACTION__ACTION_SYNC:
        return report_writing(destination, request->id, true, &(struct checkpoint_reply){0}, error);
    case SOUNDER__ACTION__ACTION_COMMIT:
        return !leads || commit(destination, request, error);
    case SOUNDER__ACTION__ACTION_AMEND:
        return !leads || folder_amend(folder, request->id, request->manifest, error);
    case SOUNDER__ACTION__ACTION_CANCEL:
        shard_writer_stop(&destination->writer);
        return true;
    default:
        return !leads || folder_discard(folder, request->id, error);
    }
}

bool destination_save(struct save_destination *destination, const Sounder__Order *request,
                      struct store *store, struct checkpoint_reply *reply, struct error *error)
{
    if (!take_step(destination, request, store, reply, error)) {
        TRY(error->status != STATUS_UNAVAILABLE); /* the pserver is stopping; the disk is fine */
        text_format(reply->failure, sizeof reply->failure, "%s", error->message);
        text_make_printable(reply->failure);
    }
    return true;
}
