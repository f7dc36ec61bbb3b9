/* Arrow throws on some damage and returns a status on other, and neither may reach C. Pages are
 * read one at a time, so memory follows the number of columns and not the size of a row group. */
#include <algorithm>
#include <cstdio>

#include <arrow/buffer.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>

#include "common/data/io/parquet/int96_column.h"
#include "common/data/io/parquet/text_column.h"

extern "C" {
#include "common/data/io/parquet/plugin.h"
}

namespace
{

constexpr int64_t BATCH_ROWS_MAX = 4096;
constexpr int64_t BATCH_BYTES = 4 << 20;
constexpr int64_t READ_BYTES = 64 << 10;

class CallerFile : public arrow::io::RandomAccessFile
{
  public:
    CallerFile(parquet_bytes bytes, arrow::MemoryPool *pool) : bytes_(bytes), pool_(pool)
    {
    }

    arrow::Result<int64_t> Read(int64_t count, void *to) override
    {
        count = std::min(count, left());
        if (count < 0 || !bytes_.read(bytes_.context, position_, count, to)) {
            return arrow::Status::IOError("a read lies outside the file");
        }
        position_ += count;
        return count;
    }

    arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t count) override
    {
        ARROW_ASSIGN_OR_RAISE(auto buffer, arrow::AllocateBuffer(std::min(count, left()), pool_));
        ARROW_RETURN_NOT_OK(Read(buffer->size(), buffer->mutable_data()));
        return buffer;
    }

    arrow::Status Seek(int64_t position) override
    {
        position_ = std::clamp<int64_t>(position, 0, bytes_.size);
        return arrow::Status::OK();
    }

    arrow::Result<int64_t> Tell() const override
    {
        return position_;
    }

    arrow::Result<int64_t> GetSize() override
    {
        return bytes_.size;
    }

    arrow::Status Close() override
    {
        return arrow::Status::OK();
    }

    bool closed() const override
    {
        return false;
    }

  private:
    int64_t left() const
    {
        return bytes_.size - position_;
    }

    parquet_bytes bytes_;
    arrow::MemoryPool *pool_;
    int64_t position_ = 0;
};

template <typename Work> arrow::Status catching(Work work)
{
    try {
        return work();
    } catch (const std::exception &exception) {
        return arrow::Status::Invalid(exception.what());
    }
}

bool report(const arrow::Status &status, char *fault)
{
    std::snprintf(fault, PARQUET_FAULT_BYTES, "%s", status.message().c_str());
    return status.ok();
}

/* A row group's batches: some flat columns from their own readers, and the others from Arrow's.
 * It lets through only those whose columns are as long as they claim. */
struct Batches : arrow::RecordBatchReader {
    std::shared_ptr<arrow::Schema> columns;
    std::vector<std::unique_ptr<FlatColumn>> flats;   /* by column; null for the others */
    std::unique_ptr<arrow::RecordBatchReader> others; /* null if there are none */
    int64_t batch_rows = 0;
    int64_t rows_left = 0;

    std::shared_ptr<arrow::Schema> schema() const override
    {
        return columns;
    }

    arrow::Status read(std::shared_ptr<arrow::RecordBatch> *batch)
    {
        std::shared_ptr<arrow::RecordBatch> other;
        int64_t rows = std::min(batch_rows, rows_left);
        if (others) {
            ARROW_RETURN_NOT_OK(others->ReadNext(&other));
            rows = other ? other->num_rows() : 0;
        }
        if (rows <= 0) {
            *batch = nullptr;
            return arrow::Status::OK();
        }
        rows_left -= rows;
        arrow::ArrayDataVector arrays;
        int next_other = 0;
        for (const auto &flat : flats) {
            arrays.push_back(flat ? flat->read(rows) : other->column_data(next_other++));
        }
        *batch = arrow::RecordBatch::Make(columns, rows, std::move(arrays));
        return other ? other->Validate() : arrow::Status::OK();
    }

    arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch> *batch) override
    {
        return catching([&] { return read(batch); });
    }
};

std::shared_ptr<arrow::Field> exported_field(const parquet::arrow::SchemaField &field,
                                             const parquet::SchemaDescriptor &schema)
{
    if (Int96Column::suits(field, schema)) {
        return field.field->WithType(Int96Column::type());
    }
    return TextColumn::suits(field) ? field.field->WithType(TextColumn::type()) : field.field;
}

void add_leaves(const parquet::arrow::SchemaField &field, std::vector<int> &leaves)
{
    if (field.is_leaf()) {
        leaves.push_back(field.column_index);
    }
    for (const auto &child : field.children) {
        add_leaves(child, leaves);
    }
}

} // namespace

struct parquet_decoder {
    arrow::CappedMemoryPool pool;
    std::unique_ptr<parquet::arrow::FileReader> reader;
    std::vector<int64_t> rows; /* of each row group */

    explicit parquet_decoder(int64_t memory_max) : pool(arrow::system_memory_pool(), memory_max)
    {
    }

    arrow::Status open(parquet_bytes bytes, ArrowSchema *exported)
    {
        parquet::ReaderProperties pages(&pool);
        pages.enable_buffered_stream();
        pages.set_buffer_size(READ_BYTES);
        pages.set_page_checksum_verification(true);
        parquet::ArrowReaderProperties arrays(/*use_threads=*/false);
        arrays.set_pre_buffer(false);
        /* Nanoseconds would overflow for Spark's dates, such as 9999-12-31. */
        arrays.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
        parquet::arrow::FileReaderBuilder builder;
        ARROW_RETURN_NOT_OK(builder.Open(std::make_shared<CallerFile>(bytes, &pool), pages));
        ARROW_ASSIGN_OR_RAISE(reader, builder.memory_pool(&pool)->properties(arrays)->Build());
        auto metadata = reader->parquet_reader()->metadata();
        int64_t missing = metadata->num_rows();
        for (int group = 0; group < metadata->num_row_groups(); group++) {
            rows.push_back(metadata->RowGroup(group)->num_rows());
            missing -= std::max<int64_t>(std::min(rows.back(), missing), 0);
        }
        if (missing > 0) {
            return arrow::Status::Invalid("its row groups have fewer rows than the footer says");
        }
        arrow::FieldVector fields;
        for (const auto &field : reader->manifest().schema_fields) {
            fields.push_back(exported_field(field, *reader->manifest().descr));
        }
        return arrow::ExportSchema(arrow::Schema(fields), exported);
    }

    /* A value may take far more room decoded than stored, so the count of values counts too. */
    int64_t batch_rows(int group, const std::vector<int> &leaves) const
    {
        auto chunks = reader->parquet_reader()->metadata()->RowGroup(group);
        double bytes = 1;
        for (int leaf : leaves) {
            auto chunk = chunks->ColumnChunk(leaf);
            bytes += std::max<double>(chunk->total_uncompressed_size(), 8.0 * chunk->num_values());
        }
        return std::clamp<double>(BATCH_BYTES * (rows[group] / bytes), 1, BATCH_ROWS_MAX);
    }

    arrow::Status stream(int group, const bool *wanted, ArrowArrayStream *exported)
    {
        auto batches = std::make_shared<Batches>();
        auto chunks = reader->parquet_reader()->RowGroup(group);
        arrow::FieldVector fields;
        std::vector<int> leaves, other_leaves;
        for (const auto &field : reader->manifest().schema_fields) {
            if (!*wanted++) {
                continue;
            }
            fields.push_back(exported_field(field, *reader->manifest().descr));
            add_leaves(field, leaves);
            auto &flat = batches->flats.emplace_back();
            if (Int96Column::suits(field, *reader->manifest().descr)) {
                flat = std::make_unique<Int96Column>(chunks->Column(field.column_index), &pool);
            } else if (TextColumn::suits(field)) {
                flat = std::make_unique<TextColumn>(
                    reader->manifest().descr->Column(field.column_index),
                    chunks->GetColumnPageReader(field.column_index), &pool);
            } else {
                add_leaves(field, other_leaves);
            }
        }
        batches->columns = arrow::schema(fields);
        batches->rows_left = rows[group];
        batches->batch_rows = batch_rows(group, leaves);
        reader->set_batch_size(batches->batch_rows);
        if (!other_leaves.empty()) {
            ARROW_ASSIGN_OR_RAISE(batches->others,
                                  reader->GetRecordBatchReader({group}, other_leaves));
        }
        return arrow::ExportRecordBatchReader(batches, exported);
    }
};

extern "C" __attribute__((visibility("default"))) const parquet_plugin SOUNDER_PARQUET_PLUGIN;

const parquet_plugin SOUNDER_PARQUET_PLUGIN = {
    .layout = PARQUET_PLUGIN_LAYOUT,
    .open =
        [](parquet_bytes bytes, ArrowSchema *schema, char *fault) {
            std::unique_ptr<parquet_decoder> decoder;
            auto status = catching([&] {
                decoder = std::make_unique<parquet_decoder>(bytes.memory_max);
                return decoder->open(bytes, schema);
            });
            return report(status, fault) ? decoder.release() : nullptr;
        },
    .close = [](parquet_decoder *decoder) { delete decoder; },
    .row_groups = [](const parquet_decoder *decoder) { return decoder->rows.size(); },
    .rows_in = [](const parquet_decoder *decoder, size_t group) { return decoder->rows[group]; },
    .stream =
        [](parquet_decoder *decoder, size_t group, const bool *wanted, ArrowArrayStream *stream,
           char *fault) {
            return report(catching([&] { return decoder->stream(group, wanted, stream); }), fault);
        },
};
