/* C++. Reads the old 96-bit timestamps, which are a Julian day and the nanoseconds into it, as
 * microseconds. Before 1970 pyarrow 20 writes negative nanoseconds, which Arrow's own arrays take
 * for unsigned ones, and so for a time 584 years later. */
#pragma once

#include <parquet/arrow/schema.h>
#include <parquet/column_reader.h>

#include "common/data/io/parquet/flat_column.h"

class Int96Column : public FlatColumn
{
  public:
    static bool suits(const parquet::arrow::SchemaField &field,
                      const parquet::SchemaDescriptor &schema);
    static std::shared_ptr<arrow::DataType> type();

    Int96Column(std::shared_ptr<parquet::ColumnReader> reader, arrow::MemoryPool *pool);

    std::shared_ptr<arrow::ArrayData> read(int rows) override;

  private:
    std::shared_ptr<parquet::Int96Reader> reader_;
    arrow::MemoryPool *pool_;
};
