#include "common/data/io/parquet/int96_column.h"

#include <cstring>

#include <arrow/array/builder_primitive.h>
#include <parquet/exception.h>

bool Int96Column::suits(const parquet::arrow::SchemaField &field,
                        const parquet::SchemaDescriptor &schema)
{
    return field.is_leaf() &&
           schema.Column(field.column_index)->physical_type() == parquet::Type::INT96;
}

std::shared_ptr<arrow::DataType> Int96Column::type()
{
    return arrow::timestamp(arrow::TimeUnit::MICRO);
}

Int96Column::Int96Column(std::shared_ptr<parquet::ColumnReader> reader, arrow::MemoryPool *pool)
    : reader_(std::static_pointer_cast<parquet::Int96Reader>(reader)), pool_(pool)
{
}

/* The sum wraps around, as Spark's does when it writes a far date. */
static int64_t microseconds_of(parquet::Int96 time)
{
    int64_t nanoseconds;
    std::memcpy(&nanoseconds, time.value.data(), sizeof nanoseconds);
    uint64_t days = static_cast<int32_t>(time.value[2]) - parquet::kJulianToUnixEpochDays;
    return days * parquet::kMicrosecondsPerDay + nanoseconds / 1000 - (nanoseconds % 1000 < 0);
}

std::shared_ptr<arrow::ArrayData> Int96Column::read(int rows)
{
    arrow::TimestampBuilder builder(type(), pool_);
    PARQUET_THROW_NOT_OK(builder.Reserve(rows));
    int16_t valid_level = reader_->descr()->max_definition_level();
    std::vector<int16_t> levels(rows);
    std::vector<parquet::Int96> times(rows);
    while (builder.length() < rows) {
        int64_t values = 0;
        int64_t run = reader_->ReadBatch(rows - builder.length(), levels.data(), nullptr,
                                         times.data(), &values);
        if (run <= 0) {
            throw parquet::ParquetException("a column of timestamps ends early");
        }
        for (int64_t row = 0, next = 0; row < run; row++) {
            if (levels[row] == valid_level) {
                builder.UnsafeAppend(microseconds_of(times[next++]));
            } else {
                builder.UnsafeAppendNull();
            }
        }
    }
    PARQUET_ASSIGN_OR_THROW(auto array, builder.Finish());
    return array->data();
}
