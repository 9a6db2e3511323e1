#include "lazuli/backends/conformance/case.h"
#include <algorithm>
#include <array>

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

void add_misaligned_cases(Cases& cases) {
  constexpr std::array kFamilies = {"map/", "row/", "chain/", "matmul/epilogue"};
  Cases copies;
  for (const Case& aligned : cases) {
    const auto names_it = [&](const char* family) { return aligned.name.starts_with(family); };
    if (std::ranges::none_of(kFamilies, names_it)) continue;
    copies.push_back(aligned);
    copies.back().name.insert(0, "misaligned ");
    copies.back().is_misaligned = true;
  }
  cases.insert(cases.end(), copies.begin(), copies.end());
}

}  // namespace lazuli::conformance
