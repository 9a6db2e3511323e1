#include "lazuli/io/block_quantization.h"

#include <algorithm>
#include <cmath>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"

namespace lazuli {

absl::StatusOr<QuantizedBlocks> quantize_blocks(const Array& values, bool transposes) {
  const std::span<const float> floats = values.values();
  const auto unusable = std::ranges::find_if(floats, [](float value) { return !std::isfinite(value); });
  if (unusable != floats.end())
    return invalid("element %d is %g, which i8 cannot hold", unusable - floats.begin(), *unusable);

  const int64_t rows = values.shape()[transposes ? 1 : 0];
  const int64_t depth = std::ssize(floats) / rows;
  const int64_t blocks = divide_up(depth, kScaledBlock);
  QuantizedBlocks result;
  LZ_ASSIGN_OR_RETURN(result.steps, Array::zeros(DType::kI8, {rows, blocks * kScaledBlock}));
  LZ_ASSIGN_OR_RETURN(result.scales, Array::zeros(DType::kF32, {rows, blocks}));
  const std::span<int8_t> steps = result.steps.values<int8_t>();

  for (int64_t row = 0; row < rows; ++row) {
    const auto at = [&](int64_t k) { return floats[transposes ? k * rows + row : row * depth + k]; };
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t begin = block * kScaledBlock;
      const int64_t end = std::min(depth, begin + kScaledBlock);
      float largest = 0;
      for (int64_t k = begin; k < end; ++k) largest = std::max(largest, std::abs(at(k)));

      const float scale = largest / INT8_MAX;
      if (!std::isnormal(scale)) continue;
      result.scales.values()[row * blocks + block] = scale;
      for (int64_t k = begin; k < end; ++k)
        steps[row * blocks * kScaledBlock + k] = static_cast<int8_t>(std::lrint(at(k) / scale));
    }
  }
  return result;
}

}  // namespace lazuli
