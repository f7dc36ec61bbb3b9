/* C++. A column outside any list, which the plug-in reads in place of Arrow's reader of arrays. */
#pragma once

#include <arrow/array/data.h>

class FlatColumn
{
  public:
    virtual ~FlatColumn() = default;

    /* The next rows. It throws if the column is damaged. */
    virtual std::shared_ptr<arrow::ArrayData> read(int rows) = 0;
};
