// A model may compute a size from its data: how many boxes to keep, or how long a phoneme lasts. Such a number becomes
// a free dimension, which each run measures. From there on it is known, as the length of an input is.
#pragma once

#include <map>
#include <tuple>

#include "lazuli/io/onnx/values/value.h"

namespace lazuli::onnx_import {

enum class Sign : uint8_t {
  kNotNegative,  ///< A negative number fails the run.
  kAny,
};

class Measurer {
 public:
  /// A scalar or a short list of integers as a known value. Any other value is returned as it is.
  Value known(const Value& x, Sign sign = Sign::kNotNegative);

 private:
  Number measured(const Value& list, int64_t position, Sign sign);

  /// So that a number which is used twice is one dimension. The key has its node, its position there, and the code of
  /// the condition under which it was measured.
  std::map<std::tuple<int, int64_t, Sign, int64_t>, Number> numbers_;
};

}  // namespace lazuli::onnx_import
