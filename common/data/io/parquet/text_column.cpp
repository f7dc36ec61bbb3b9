/* Arrow decompresses the pages and decodes their levels, indexes and values. A writer gives up its
 * dictionary when that grows large, so a batch with any other page gets a dictionary of its own,
 * with an entry for each of its values. */
#include "common/data/io/parquet/text_column.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include <arrow/type_traits.h>
#include <parquet/exception.h>

using parquet::ByteArray;
using parquet::ByteArrayType;
using parquet::Encoding;

static void require(bool holds)
{
    if (!holds) {
        throw parquet::ParquetException("a column of text contradicts itself");
    }
}

/* Most values are short, and a call to memcpy() would cost more than all the rest. */
static void copy(uint8_t *to, ByteArray value)
{
    if (value.len >= 8 && value.len <= 16) {
        std::memcpy(to, value.ptr, 8);
        std::memcpy(to + value.len - 8, value.ptr + value.len - 8, 8);
    } else if (value.len > 0) {
        std::memcpy(to, value.ptr, value.len);
    }
}

/* Builds an array of bytes. */
class TextColumn::Texts
{
  public:
    explicit Texts(arrow::MemoryPool *pool) : offsets_(pool), bytes_(pool)
    {
    }

    int32_t count() const
    {
        return offsets_.length();
    }

    void reserve(int64_t count, int64_t bytes)
    {
        PARQUET_THROW_NOT_OK(offsets_.Reserve(count + 1));
        PARQUET_THROW_NOT_OK(bytes_.Reserve(bytes));
    }

    void add(const ByteArray *values, int count)
    {
        int64_t added = 0;
        for (int i = 0; i < count; i++) {
            added += values[i].len;
        }
        if (bytes_.length() + added > INT32_MAX) {
            throw parquet::ParquetException("a batch has more than 2 GiB of text in one column");
        }
        reserve(count, added);
        int32_t *offsets = offsets_.mutable_data() + offsets_.length();
        uint8_t *bytes = bytes_.mutable_data();
        int32_t end = bytes_.length();
        for (int i = 0; i < count; i++) {
            ByteArray value = values[i];
            offsets[i] = end;
            copy(bytes + end, value);
            end += value.len;
        }
        offsets_.bytes_builder()->UnsafeAdvance(count * sizeof(int32_t));
        bytes_.UnsafeAdvance(added);
    }

    void decode(parquet::TypedDecoder<ByteArrayType> &decoder, int count)
    {
        constexpr int RUN = 512;
        ByteArray values[RUN];
        for (int run; (run = std::min(count, RUN)) > 0; count -= run) {
            require(decoder.Decode(values, run) == run);
            add(values, run);
        }
    }

    std::shared_ptr<arrow::ArrayData> finish()
    {
        int32_t length = count();
        PARQUET_THROW_NOT_OK(offsets_.Append(bytes_.length()));
        PARQUET_ASSIGN_OR_THROW(auto offsets, offsets_.Finish(/*shrink_to_fit=*/false));
        PARQUET_ASSIGN_OR_THROW(auto bytes, bytes_.Finish(/*shrink_to_fit=*/false));
        return arrow::ArrayData::Make(arrow::binary(), length, {nullptr, offsets, bytes}, 0);
    }

  private:
    arrow::TypedBufferBuilder<int32_t> offsets_;
    arrow::BufferBuilder bytes_;
};

bool TextColumn::suits(const parquet::arrow::SchemaField &field)
{
    const arrow::DataType *held = field.field->type().get();
    if (held->id() == arrow::Type::DICTIONARY) {
        held = static_cast<const arrow::DictionaryType *>(held)->value_type().get();
    }
    return field.is_leaf() &&
           (arrow::is_base_binary_like(held->id()) || arrow::is_binary_view_like(held->id()));
}

std::shared_ptr<arrow::DataType> TextColumn::type()
{
    return arrow::dictionary(arrow::int32(), arrow::binary());
}

TextColumn::TextColumn(const parquet::ColumnDescriptor *column,
                       std::unique_ptr<parquet::PageReader> pages, arrow::MemoryPool *pool)
    : column_(column), pages_(std::move(pages)), pool_(pool), dictionary_(Texts(pool).finish())
{
    require(column->physical_type() == parquet::Type::BYTE_ARRAY &&
            column->max_repetition_level() == 0 && column->max_definition_level() <= 1);
}

/* In the page, each entry follows four bytes for its length. */
void TextColumn::take_dictionary(const parquet::DictionaryPage &page)
{
    int64_t bytes = page.size() - int64_t{4} * page.num_values();
    require(dictionary_->length == 0 && page.num_values() >= 0 && bytes >= 0);
    auto decoder = parquet::MakeTypedDecoder<ByteArrayType>(Encoding::PLAIN, column_, pool_);
    decoder->SetData(page.num_values(), page.data(), page.size());
    Texts entries(pool_);
    entries.reserve(page.num_values(), bytes);
    entries.decode(*decoder, page.num_values());
    dictionary_ = entries.finish();
}

void TextColumn::begin_values(const parquet::DataPage &page, int64_t level_bytes)
{
    require(page.num_values() >= 0 && level_bytes >= 0 && level_bytes <= page.size());
    rows_left_ = page.num_values();
    const uint8_t *data = page.data() + level_bytes;
    int size = page.size() - level_bytes;
    indexes_.reset();
    values_.reset();
    if (page.encoding() == Encoding::RLE_DICTIONARY ||
        page.encoding() == Encoding::PLAIN_DICTIONARY) {
        indexes_ = parquet::MakeDictDecoder<ByteArrayType>(column_, pool_);
        indexes_->SetData(rows_left_, data, size);
    } else {
        values_ = parquet::MakeTypedDecoder<ByteArrayType>(page.encoding(), column_, pool_);
        require(values_ != nullptr);
        values_->SetData(rows_left_, data, size);
    }
}

void TextColumn::next_page()
{
    page_ = pages_->NextPage();
    require(page_ != nullptr);
    bool has_levels = column_->max_definition_level() > 0;
    if (page_->type() == parquet::PageType::DICTIONARY_PAGE) {
        take_dictionary(static_cast<const parquet::DictionaryPage &>(*page_));
    } else if (page_->type() == parquet::PageType::DATA_PAGE) {
        const auto &page = static_cast<const parquet::DataPageV1 &>(*page_);
        begin_values(page, has_levels ? levels_.SetData(page.definition_level_encoding(), 1,
                                                        page.num_values(), page.data(), page.size())
                                      : 0);
    } else if (page_->type() == parquet::PageType::DATA_PAGE_V2) {
        const auto &page = static_cast<const parquet::DataPageV2 &>(*page_);
        int64_t skipped = page.repetition_levels_byte_length();
        int32_t length = page.definition_levels_byte_length();
        require(skipped >= 0 && length >= 0);
        begin_values(page, skipped + length);
        if (has_levels) {
            levels_.SetDataV2(length, 1, page.num_values(), page.data() + skipped);
        }
    }
}

/* A row's level is 1 if it has a value, and 0 if it is null. Returns how many have one. */
int TextColumn::read_levels(int16_t *levels, int rows)
{
    if (column_->max_definition_level() == 0) {
        std::fill_n(levels, rows, 1);
        return rows;
    }
    require(levels_.Decode(rows, levels) == rows);
    require(std::accumulate(levels, levels + rows, 0, std::bit_or<>()) >> 1 == 0);
    return std::accumulate(levels, levels + rows, 0);
}

/* Copies entries of the file's dictionary into the batch's own. */
void TextColumn::spell_out(int32_t *indexes, int count, Texts &own)
{
    const int32_t *offsets = dictionary_->GetValues<int32_t>(1);
    for (int i = 0; i < count; i++) {
        int32_t entry = indexes[i];
        require(entry >= 0 && entry < dictionary_->length);
        ByteArray value(offsets[entry + 1] - offsets[entry],
                        dictionary_->GetValues<uint8_t>(2) + offsets[entry]);
        own.add(&value, 1);
    }
}

/* Moves the first `count` indexes to the rows that have values, and returns the bitmap of those. */
static std::shared_ptr<arrow::Buffer>
spread(int32_t *indexes, int count, const std::vector<int16_t> &levels, arrow::MemoryPool *pool)
{
    PARQUET_ASSIGN_OR_THROW(auto validity, arrow::AllocateEmptyBitmap(levels.size(), pool));
    uint8_t *bits = validity->mutable_data();
    unsigned byte = 0;
    for (int row = levels.size() - 1; row >= 0; row--) {
        int level = levels[row];
        count -= level;
        indexes[row] = indexes[count] & -level;
        byte = byte << 1 | level;
        bits[row >> 3] = byte;
    }
    return validity;
}

std::shared_ptr<arrow::ArrayData> TextColumn::read(int rows)
{
    PARQUET_ASSIGN_OR_THROW(std::shared_ptr<arrow::Buffer> buffer,
                            arrow::AllocateBuffer(rows * sizeof(int32_t), pool_));
    int32_t *indexes = buffer->mutable_data_as<int32_t>();
    std::vector<int16_t> levels(rows);
    Texts own(pool_);
    bool has_own = false;
    int count = 0; /* of the values so far */
    for (int row = 0; row < rows;) {
        while (rows_left_ == 0) {
            next_page();
        }
        int run = std::min(rows - row, rows_left_);
        int added = read_levels(&levels[row], run);
        require(!indexes_ || added == 0 ||
                indexes_->DecodeIndices(added, indexes + count) == added);
        has_own |= values_ != nullptr;
        if (has_own) {
            int indexed = count + (indexes_ ? added : 0);
            own.reserve(rows - own.count(), own.count() > 0 ? 0 : own_bytes_);
            spell_out(indexes + own.count(), indexed - own.count(), own);
        }
        if (values_) {
            own.decode(*values_, added);
        }
        row += run;
        rows_left_ -= run;
        count += added;
    }
    if (has_own) {
        std::iota(indexes, indexes + count, 0);
    }
    auto validity = count < rows ? spread(indexes, count, levels, pool_) : nullptr;
    auto array = arrow::ArrayData::Make(type(), rows, {validity, buffer}, rows - count);
    array->dictionary = has_own ? own.finish() : dictionary_;
    own_bytes_ = has_own ? array->dictionary->buffers[2]->size() : 0;
    return array;
}
