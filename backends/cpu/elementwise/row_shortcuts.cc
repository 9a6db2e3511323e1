#include "lazuli/backends/cpu/elementwise/row_shortcuts.h"

#include <algorithm>
#include <bit>

namespace lazuli::cpu {
namespace {

int32_t selector_of(Source selectors, int64_t row) {
  return std::bit_cast<int32_t>(selectors.data[row * selectors.row_stride]);
}

}  // namespace

void apply_fixup(RowFixup::Kind kind, const Block& result, int64_t first_column, Source selectors, Source values) {
  for (int64_t row = 0; row < result.rows; ++row) {
    const float value = values.data[row * values.row_stride];
    const int32_t selector = selector_of(selectors, row);
    float* const start = result.data + row * result.row_stride;
    switch (kind) {
      case RowFixup::Kind::kFillRow:
        if (selector != 0) std::fill_n(start, result.columns, value);
        break;
      case RowFixup::Kind::kSubtractAtColumn:
        if (selector >= first_column && selector < first_column + result.columns)
          start[selector - first_column] -= value;
        break;
    }
  }
}

void select_column(float* out, Source in, int64_t rows, int64_t first_column, int64_t columns, Source selectors) {
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t column = selector_of(selectors, row) - first_column;
    if (first_column == 0) out[row] = 0;
    if (column >= 0 && column < columns) out[row] += in.data[row * in.row_stride + column];
  }
}

}  // namespace lazuli::cpu
