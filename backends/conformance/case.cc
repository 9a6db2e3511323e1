#include "lazuli/backends/conformance/case.h"

namespace lazuli::conformance {
namespace {

double eighth(int64_t /*position*/, uint32_t random) { return (random % 33 - 16.0) / 8; }

}  // namespace

Tensor eighths(const Shape& shape) { return {{DType::kF32, shape}, eighth}; }

Tensor eighths_with(const Shape& shape, double value, int64_t period) {
  return {{DType::kF32, shape},
          [=](int64_t position, uint32_t random) { return (position + 1) % period == 0 ? value : eighth(0, random); }};
}

Tensor indices(const Shape& shape, int64_t limit) {
  return {{DType::kI32, shape},
          [=](int64_t, uint32_t random) { return random % 5 == 0 ? -1.0 : static_cast<double>(random / 5 % limit); }};
}

Tensor output(const Shape& shape, DType dtype) { return {{dtype, shape}}; }

Tensor accumulator(const Shape& shape) { return {{DType::kF32, shape}, eighth, true}; }

}  // namespace lazuli::conformance
