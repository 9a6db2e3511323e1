#pragma once

#include "lazuli/device/kernel/recorder.h"

namespace lazuli {

/// Sums the products of two views of integers into `output`, which has these strides over the domain. The sums are of
/// i64, which every back end can reduce, and wrap around to the same i32.
inline void record_integer_matmul(Recorder& recorder, const Shape& domain, const std::vector<View>& factors,
                                  const Operand& output, const Sizes& strides) {
  const Operand sums = recorder.temporary({DType::kI64, output.shape()});
  recorder.reduce(Opcode::kAdd, domain, factors, strided_view(sums, strides),
                  [](auto x) { return cast(x[0], DType::kI64) * cast(x[1], DType::kI64); });
  recorder.convert(sums, output);
}

}  // namespace lazuli
