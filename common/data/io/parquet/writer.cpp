/* Writes record batches as a Parquet file, which is how the Python package hands a frame to a job.
 * The file is read once or a few times and then removed, so it is neither compressed nor indexed.
 *
 * The package calls these through ctypes. They only borrow the schema and the batches, and one that
 * fails writes why to `fault`, which has PARQUET_FAULT_BYTES. */
#include <cstdio>

#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <parquet/arrow/writer.h>
#include <parquet/properties.h>

extern "C" {
#include "common/data/io/parquet/plugin.h"
}

struct parquet_writer {
    std::shared_ptr<arrow::Schema> schema;
    std::shared_ptr<arrow::io::FileOutputStream> file;
    std::unique_ptr<parquet::arrow::FileWriter> writer;
};

namespace
{

/* Trainers that share a file start reading at the start of a row group. */
constexpr int64_t ROW_GROUP_ROWS = 65536;

/* Arrow releases what it imports, so it is given a copy whose release does nothing. */
template <typename Exported> Exported borrow(const Exported *exported)
{
    Exported copy = *exported;
    copy.release = [](Exported *self) { self->release = nullptr; };
    return copy;
}

template <typename Work> bool attempt(Work work, char *fault)
{
    arrow::Status status;
    try {
        status = work();
    } catch (const std::exception &exception) {
        status = arrow::Status::Invalid(exception.what());
    }
    std::snprintf(fault, PARQUET_FAULT_BYTES, "%s", status.ok() ? "" : status.ToString().c_str());
    return status.ok();
}

arrow::Status open(parquet_writer &out, const char *path, ArrowSchema schema)
{
    arrow::MemoryPool *pool = arrow::system_memory_pool();
    parquet::WriterProperties::Builder properties;
    properties.memory_pool(pool)->max_row_group_length(ROW_GROUP_ROWS);
    properties.disable_statistics()->disable_write_page_index();
    ARROW_ASSIGN_OR_RAISE(out.schema, arrow::ImportSchema(&schema));
    ARROW_ASSIGN_OR_RAISE(out.file, arrow::io::FileOutputStream::Open(path));
    ARROW_ASSIGN_OR_RAISE(out.writer, parquet::arrow::FileWriter::Open(*out.schema, pool, out.file,
                                                                       properties.build()));
    return arrow::Status::OK();
}

arrow::Status add(parquet_writer &out, ArrowArray array)
{
    ARROW_ASSIGN_OR_RAISE(auto batch, arrow::ImportRecordBatch(&array, out.schema));
    return out.writer->WriteRecordBatch(*batch);
}

arrow::Status finish(parquet_writer &out)
{
    ARROW_RETURN_NOT_OK(out.writer->Close());
    return out.file->Close();
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

parquet_writer *sounder_parquet_create(const char *path, const ArrowSchema *schema, char *fault)
{
    auto out = std::make_unique<parquet_writer>();
    return attempt([&] { return open(*out, path, borrow(schema)); }, fault) ? out.release()
                                                                            : nullptr;
}

bool sounder_parquet_add(parquet_writer *out, const ArrowArray *batch, char *fault)
{
    return attempt([&] { return add(*out, borrow(batch)); }, fault);
}

/* Ends the file, and frees the writer even if that fails. */
bool sounder_parquet_close(parquet_writer *out, char *fault)
{
    std::unique_ptr<parquet_writer> owned(out);
    return attempt([&] { return finish(*owned); }, fault);
}
}
#pragma GCC visibility pop
