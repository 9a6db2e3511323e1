#include "lazuli/io/block_quantization.h"

#include <algorithm>
#include <array>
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
  const std::span<float> scales = result.scales.values();

  const auto quantize_block = [&](int64_t row, int64_t block) {
    std::array<float, kScaledBlock> elements{};
    const int64_t begin = block * kScaledBlock;
    for (int64_t k = begin; k < std::min(depth, begin + kScaledBlock); ++k)
      elements[k - begin] = floats[transposes ? k * rows + row : row * depth + k];
    float largest = 0;
    for (const float element : elements) largest = std::max(largest, std::abs(element));

    const float scale = largest / INT8_MAX;
    if (!std::isnormal(scale)) return;
    scales[row * blocks + block] = scale;
    std::ranges::transform(elements, &steps[(row * blocks + block) * kScaledBlock],
                           [&](float element) { return static_cast<int8_t>(std::rint(element / scale)); });
  };
  // In the order in which the floats lie.
  for (int64_t i = 0; i < rows * blocks; ++i)
    quantize_block(transposes ? i % rows : i / blocks, transposes ? i / rows : i % blocks);
  return result;
}

}  // namespace lazuli
