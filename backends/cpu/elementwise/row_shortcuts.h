// Operations that concern one element of a row, or all of a rare row, such as a label's part in a cross-entropy. They
// cost a few instructions a row, where a loop would go through every element.
#pragma once

#include "lazuli/backends/cpu/runtime/blocks.h"

namespace lazuli::cpu {

/// A change to a step's result, in place. `selector` and `value` are steps that do not vary along a row.
struct StripTouch {
  enum class Kind : uint8_t {
    kFillRow,           ///< where(selector, value, result)
    kSubtractAtColumn,  ///< result - where(column == selector, value, 0)
  };

  Kind kind;
  int selector;
  int value;
};

/// `result` begins at `first_column` of its rows.
void touch(StripTouch::Kind kind, const Block& result, int64_t first_column, Source selectors, Source values);

/// Adds the element at each row's selected column to `out`, which is cleared first if `first_column` is 0.
void pick(float* out, Source in, int64_t rows, int64_t first_column, int64_t columns, Source selectors);

}  // namespace lazuli::cpu
