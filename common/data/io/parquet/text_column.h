/* C++. Reads a column of text, outside any list, as dictionary arrays. While the file's pages use
 * its dictionary, the arrays share one copy of that, so the caller need hash each entry only once.
 * Arrow's own arrays copy every value, or else the whole dictionary for every batch. It throws if
 * the column is damaged. */
#pragma once

#include <arrow/buffer_builder.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/encoding.h>

#include "common/data/io/parquet/flat_column.h"

class TextColumn : public FlatColumn
{
  public:
    static bool suits(const parquet::arrow::SchemaField &field);
    static std::shared_ptr<arrow::DataType> type();

    TextColumn(const parquet::ColumnDescriptor *column, std::unique_ptr<parquet::PageReader> pages,
               arrow::MemoryPool *pool);

    std::shared_ptr<arrow::ArrayData> read(int rows) override;

  private:
    class Texts;

    void next_page();
    void take_dictionary(const parquet::DictionaryPage &page);
    void begin_values(const parquet::DataPage &page, int64_t level_bytes);
    int read_levels(int16_t *levels, int rows);
    void spell_out(int32_t *indexes, int count, Texts &own);

    const parquet::ColumnDescriptor *column_;
    std::unique_ptr<parquet::PageReader> pages_;
    arrow::MemoryPool *pool_;
    std::shared_ptr<arrow::ArrayData> dictionary_;
    int64_t own_bytes_ = 0; /* of the latest batch, as a guess for the next */

    std::shared_ptr<parquet::Page> page_;
    int rows_left_ = 0; /* in the page */
    parquet::LevelDecoder levels_;
    /* The page has one of these two. */
    std::unique_ptr<parquet::DictDecoder<parquet::ByteArrayType>> indexes_;
    std::unique_ptr<parquet::TypedDecoder<parquet::ByteArrayType>> values_;
};
