// First and second derivatives against central differences in f64, at points that are away from kinks.
#pragma once

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

inline constexpr int64_t kSamples = 3;

/// Makes the inputs of a function, with the same values in either type of float.
class Inputs {
 public:
  explicit Inputs(DType floats) : dtype(floats) {}

  /// An input to differentiate by. Its values are in [0.2, 0.8) or, if `signed_values`, of either sign.
  TensorRef operator()(const Shape& shape, bool signed_values = true);
  TensorRef indices(const Shape& shape, const std::vector<int32_t>& values);
  TensorRef fixed(const Shape& shape, const Array& values);
  TensorRef frozen(const Shape& shape);
  /// `y` times random weights, so that each of its elements counts differently.
  TensorRef weighted(const TensorRef& y);

  DType dtype;
  Graph graph;
  Arrays data;
  std::vector<TensorRef> varied;
};

/// In training mode, to 1e-7 in f64 and to 1e-4 in f32. A chosen device is given f32 alone.
void check_derivatives(const std::string& name, const std::function<TensorRef(Inputs&)>& function);

}  // namespace lazuli::testing
