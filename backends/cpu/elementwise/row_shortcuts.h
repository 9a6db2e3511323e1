// Operations that concern one element of each row, or the whole of a rare row. The gradient of a cross-entropy has
// both: it is softmax(x) - one_hot(label), and 0 in rows whose label is absent. Done here, they cost a few instructions
// for each row, where an elementwise loop would go through every element.
#pragma once

#include "lazuli/backends/cpu/runtime/blocks.h"

namespace lazuli::cpu {

/// A change that is made in place to the result of a loop.
struct RowFixup {
  enum class Kind : uint8_t {
    kFillRow,           ///< result = where(selector, value, result)
    kSubtractAtColumn,  ///< result = result - where(column == selector, value, 0)
  };

  Kind kind;
  /// Instructions that have at most one value for each row. The selector is an i32.
  int selector;
  int value;
};

/// Applies a RowFixup to `result`, which is the piece of its rows that begins at `first_column`.
void apply_fixup(RowFixup::Kind kind, const Block& result, int64_t first_column, Source selectors, Source values);

/// out[row] = in[row][selectors[row]], or 0 if there is no such column. `in` is the piece of its rows that begins at
/// `first_column`, and the pieces have to come in order.
void select_column(float* out, Source in, int64_t rows, int64_t first_column, int64_t columns, Source selectors);

}  // namespace lazuli::cpu
