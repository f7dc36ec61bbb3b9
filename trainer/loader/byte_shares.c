/* With 3 slices and two files of one size, slice 0 has two thirds of the first file, slice 2 two
 * thirds of the second, and slice 1 a third of each.
 *
 * Of plain text in which every line is an example, a part is a range of bytes, and of Parquet
 * a range of rows. A compressed file,
 * or a table whose quotes may hold line breaks, can be read only from its start. The slices that
 * share one each read all of it, and take its runs of examples in proportion to their parts.
 *
 * Checkpoints hold places in these shares, so the rules and constants here must not change. */
#include "trainer/loader/byte_shares.h"

enum {
    COMPRESSION_RATIO = 3,
    /* Less data costs little to read many times, and is more evenly shared run by run. */
    TEXT_BYTES_MIN = 16 << 20,
    /* A slice does not read a whole file for less than 1 / SLIVER of its share. */
    SLIVER = 16,
    /* To decode a row group once, a share may gain or lose 1 / UNEVENNESS at each end. */
    UNEVENNESS = 4,
};

static uint64_t length_of(const struct data_files *files, size_t file)
{
    return files->sizes.items[file] * (files->stamps.items[file].is_plain ? 1 : COMPRESSION_RATIO);
}

static bool has_ranges(const struct data_plan *plan, size_t file)
{
    const struct file_stamp *stamp = &plan->files->stamps.items[file];
    const struct feature_schema *features = plan->features;
    bool may_be_csv = (features->format == &FORMAT_CSV || features->format->has_types) &&
                      !(stamp->is_json_lines && features->names.count == 0);
    return stamp->is_parquet || (stamp->is_plain && !may_be_csv);
}

/* Without a shuffle, the slices go through the files together, in their order. */
bool byte_shares_suit(const struct data_plan *plan)
{
    const struct data_files *files = plan->files;
    TRY(files->shared_by_bytes && !files->pipe);
    TRY(plan->split == SPLIT_CHUNK && plan->shuffle_window > 0);
    uint64_t length = 0;
    for (size_t file = 0; file < files->paths.count; file++) {
        length += length_of(files, file);
    }
    return length >= TEXT_BYTES_MIN && (files->paths.count > 1 || has_ranges(plan, 0));
}

/* The last of the ascending `bounds`, other than the final one, that is not past `place`. */
static size_t find_interval(const struct keys *bounds, uint64_t place)
{
    size_t low = 0;
    for (size_t high = bounds->count - 1; high - low > 1;) {
        size_t middle = (low + high) / 2;
        if (bounds->items[middle] <= place) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

static void space_evenly(uint64_t *cuts, size_t first, size_t last)
{
    for (size_t k = first + 1; k < last; k++) {
        cuts[k] = cuts[first] + (cuts[last] - cuts[first]) * (k - first) / (last - first);
    }
}

/* Moves a cut that would leave a sliver of a file to that file's edge. */
static bool move_to_edge(const struct byte_shares *shares, uint64_t *cut, uint64_t share)
{
    size_t file = find_interval(&shares->starts, *cut);
    const uint64_t *edges = shares->starts.items + file;
    uint64_t nearer = *cut - edges[0] < edges[1] - *cut ? edges[0] : edges[1];
    TRY(!has_ranges(shares->plan, file) && MAX(nearer, *cut) - MIN(nearer, *cut) < share / SLIVER);
    *cut = nearer;
    return true;
}

bool byte_shares_init(struct byte_shares *shares, const struct data_plan *plan, struct error *error)
{
    size_t files = plan->files->paths.count;
    *shares = (struct byte_shares){.plan = plan};
    TRY(ARRAY_RESIZE(&shares->starts, files + 1, error));
    TRY(ARRAY_RESIZE(&shares->cuts, (size_t)plan->slices + 1, error));
    uint64_t *starts = shares->starts.items;
    uint64_t *cuts = shares->cuts.items;
    starts[0] = cuts[0] = 0;
    for (size_t file = 0; file < files; file++) {
        if (plan->files->command && has_ranges(plan, file)) {
            return FAIL(error, STATUS_REFUSED,
                        "%s: the job began without --pipe-command and seeks in this file, so it "
                        "must go on without one",
                        plan->files->paths.items[file]);
        }
        starts[file + 1] = starts[file] + length_of(plan->files, file);
    }
    cuts[plan->slices] = starts[files];
    space_evenly(cuts, 0, plan->slices);
    for (size_t k = 1, settled = 0; k <= plan->slices; k++) {
        if (k == plan->slices || move_to_edge(shares, &cuts[k], starts[files] / plan->slices)) {
            space_evenly(cuts, settled, k);
            settled = k;
        }
    }
    return true;
}

void byte_shares_close(struct byte_shares *shares)
{
    free(shares->starts.items);
    free(shares->cuts.items);
}

/* An empty file belongs to the slice whose share it starts in, or else to the last. */
struct range byte_shares_files(const struct byte_shares *shares, uint32_t slice)
{
    const uint64_t *starts = shares->starts.items;
    const uint64_t *cuts = shares->cuts.items + slice;
    size_t first = find_interval(&shares->starts, cuts[0]);
    while (first > 0 && starts[first - 1] == cuts[0]) {
        first--;
    }
    bool is_last = slice + 1 == shares->plan->slices;
    return (struct range){first, is_last ? shares->starts.count - 1
                                         : find_interval(&shares->starts, cuts[1] - 1) + 1};
}

/* Only a share's first file and its last can be cut, so a slice has two numbers for its ranges. */
bool byte_shares_find_range(const struct byte_shares *shares, uint32_t slice, size_t file,
                            struct text_range *range)
{
    const uint64_t *edges = shares->starts.items + file;
    const uint64_t *cuts = shares->cuts.items + slice;
    TRY(has_ranges(shares->plan, file) && (edges[0] < cuts[0] || cuts[1] < edges[1]));
    *range = (struct text_range){.begin = MAX(edges[0], cuts[0]) - edges[0],
                                 .end = MIN(edges[1], cuts[1]) - edges[0],
                                 .slack = shares->cuts.items[1] / UNEVENNESS,
                                 .number = 2 * slice + (edges[0] < cuts[0] ? 1 : 2)};
    if (shares->plan->files->stamps.items[file].is_parquet) {
        range->begin /= COMPRESSION_RATIO;
        range->end /= COMPRESSION_RATIO;
        range->slack /= COMPRESSION_RATIO;
    }
    return true;
}

/* Multiples of the golden ratio spread over the file more evenly than any others. */
uint32_t byte_shares_owner(const struct byte_shares *shares, size_t file, uint64_t run)
{
    __extension__ typedef unsigned __int128 product;
    const uint64_t *edges = shares->starts.items + file;
    uint64_t fraction = run * 0x9e3779b97f4a7c15;
    uint64_t place = edges[0] + (uint64_t)((product)fraction * (edges[1] - edges[0]) >> 64);
    return (uint32_t)find_interval(&shares->cuts, place);
}
