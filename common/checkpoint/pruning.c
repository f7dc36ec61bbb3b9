#include "common/checkpoint/pruning.h"

#include <unistd.h>

#include "common/checkpoint/version_pin.h"

enum {
    KEPT_BASES = 2 /* so that a follower that is a little behind need not start again */
};

/* A damaged checkpoint does not count towards those that are kept. A final one stays. The best
 * model of one that is kept stays too, as does that of the one before the newest: a chief that
 * dies now has not told its successor of the change. */
static void choose_checkpoints(const struct folder *folder, const struct keys *numbers,
                               struct keys *doomed)
{
    struct keys bests = {0};
    uint64_t kept = 0;
    bool ok = true;
    for (size_t i = numbers->count; ok && i-- > 0;) {
        uint64_t number = numbers->items[i];
        struct checkpoint checkpoint;
        struct error ignored;
        bool opened = checkpoint_open(&checkpoint, folder_entry(folder, number).text, &ignored);
        bool is_best = false;
        for (size_t j = 0; opened && j < bests.count; j++) {
            is_best |= bests.items[j] == checkpoint.manifest.id;
        }
        if (opened && (kept < folder->keep || i + 2 == numbers->count)) {
            ok = ARRAY_PUSH(&bests, checkpoint.manifest.validation.best_id, &ignored);
            is_best |= checkpoint.manifest.validation.best_id == checkpoint.manifest.id;
        }
        if (kept < folder->keep) {
            kept += number < folder->damaged.begin || number >= folder->damaged.end;
        } else if (!is_best && !(opened && checkpoint.manifest.final)) {
            ok = ok && ARRAY_PUSH(doomed, number, &ignored);
        }
    }
    free(bests.items);
}

static bool has_base(const struct folder *folder, uint64_t number)
{
    struct path version = folder_entry(folder, number);
    char base[PATH_MAX];
    shard_path((struct shard_name){.folder = version.text}, base);
    return access(base, F_OK) == 0;
}

static bool may_go(const struct folder *folder, uint64_t number, struct pruning *pruning)
{
    if (!has_base(folder, number)) {
        return true;
    }
    int bar;
    TRY(pruning->bar_count < PRUNED_BASES_MAX);
    TRY(version_bar_pins(folder_entry(folder, number).text, &bar));
    if (bar >= 0) {
        pruning->bars[pruning->bar_count++] = bar;
    }
    return true;
}

/* A delta goes before the versions that it needs, so that those that are left are whole. */
static void choose_versions(const struct folder *folder, const struct keys *numbers,
                            struct pruning *pruning)
{
    size_t first_kept = numbers->count;
    for (size_t bases = 0; bases < KEPT_BASES && first_kept > 0;) {
        bases += has_base(folder, numbers->items[--first_kept]);
    }
    size_t end = 0;
    while (end < first_kept && may_go(folder, numbers->items[end], pruning)) {
        end++;
    }
    struct error ignored;
    while (end > 0 && ARRAY_PUSH(&pruning->doomed, numbers->items[end - 1], &ignored)) {
        end--;
    }
}

void pruning_begin(struct pruning *pruning, const struct folder *folder, const struct keys *numbers)
{
    *pruning = (struct pruning){0};
    if (folder->publishes) {
        choose_versions(folder, numbers, pruning);
    } else {
        choose_checkpoints(folder, numbers, &pruning->doomed);
    }
}

void pruning_end(struct pruning *pruning)
{
    for (size_t i = 0; i < pruning->bar_count; i++) {
        close(pruning->bars[i]);
    }
    free(pruning->doomed.items);
}
