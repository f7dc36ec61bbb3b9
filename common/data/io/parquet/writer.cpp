/* Writes record batches as a Parquet file, which is how the Python package hands a frame to a job.
 * The file is read once or a few times and then removed, so it is neither compressed nor indexed.
 *
 * The package calls these through ctypes. They only borrow the schema and the batches, and one that
 * fails writes why to `fault`, which has PARQUET_FAULT_BYTES. */
#include <cstdio>

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/writer.h>
#include <parquet/properties.h>

extern "C" {
#include "common/data/io/parquet/plugin.h"
}

struct parquet_writer {
    std::shared_ptr<arrow::Schema> schema; /* of the batches, as they come */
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

/* Polars' categoricals are dictionaries of views, which Arrow's writer does not take. */
bool is_view_dictionary(const arrow::DataType &type)
{
    return type.id() == arrow::Type::DICTIONARY &&
           arrow::is_binary_view_like(
               static_cast<const arrow::DictionaryType &>(type).value_type()->id());
}

arrow::FieldVector writable_fields(arrow::FieldVector fields);

std::shared_ptr<arrow::DataType> writable_type(const std::shared_ptr<arrow::DataType> &type)
{
    if (is_view_dictionary(*type)) {
        auto index = static_cast<const arrow::DictionaryType &>(*type).index_type();
        return arrow::dictionary(index, arrow::large_binary());
    }
    arrow::FieldVector fields = writable_fields(type->fields());
    switch (type->id()) {
    case arrow::Type::STRUCT:
        return arrow::struct_(fields);
    case arrow::Type::LIST:
        return arrow::list(fields[0]);
    case arrow::Type::LARGE_LIST:
        return arrow::large_list(fields[0]);
    case arrow::Type::FIXED_SIZE_LIST:
        return arrow::fixed_size_list(
            fields[0], static_cast<const arrow::FixedSizeListType &>(*type).list_size());
    default:
        return type;
    }
}

arrow::FieldVector writable_fields(arrow::FieldVector fields)
{
    for (auto &field : fields) {
        field = field->WithType(writable_type(field->type()));
    }
    return fields;
}

/* Gives the array its writable_type(). Only such dictionaries are copied. */
arrow::Status make_writable(std::shared_ptr<arrow::ArrayData> &array)
{
    auto type = writable_type(array->type);
    if (type->Equals(array->type)) {
        return arrow::Status::OK();
    }
    array = array->Copy();
    if (is_view_dictionary(*array->type)) {
        auto views =
            std::static_pointer_cast<arrow::BinaryViewArray>(arrow::MakeArray(array->dictionary));
        arrow::LargeBinaryBuilder texts(arrow::system_memory_pool());
        for (auto text : *views) {
            ARROW_RETURN_NOT_OK(texts.AppendOrNull(text));
        }
        ARROW_RETURN_NOT_OK(texts.FinishInternal(&array->dictionary));
    }
    array->type = type;
    for (auto &child : array->child_data) {
        ARROW_RETURN_NOT_OK(make_writable(child));
    }
    return arrow::Status::OK();
}

arrow::Status open(parquet_writer &out, const char *path, ArrowSchema schema)
{
    arrow::MemoryPool *pool = arrow::system_memory_pool();
    parquet::WriterProperties::Builder properties;
    properties.memory_pool(pool)->max_row_group_length(ROW_GROUP_ROWS);
    properties.disable_statistics()->disable_write_page_index();
    ARROW_ASSIGN_OR_RAISE(out.schema, arrow::ImportSchema(&schema));
    ARROW_ASSIGN_OR_RAISE(out.file, arrow::io::FileOutputStream::Open(path));
    arrow::Schema written(writable_fields(out.schema->fields()));
    ARROW_ASSIGN_OR_RAISE(
        out.writer, parquet::arrow::FileWriter::Open(written, pool, out.file, properties.build()));
    return arrow::Status::OK();
}

arrow::Status add(parquet_writer &out, ArrowArray array)
{
    ARROW_ASSIGN_OR_RAISE(auto batch, arrow::ImportRecordBatch(&array, out.schema));
    arrow::ArrayDataVector columns = batch->column_data();
    for (auto &column : columns) {
        ARROW_RETURN_NOT_OK(make_writable(column));
    }
    return out.writer->WriteRecordBatch(
        *arrow::RecordBatch::Make(out.writer->schema(), batch->num_rows(), columns));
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
