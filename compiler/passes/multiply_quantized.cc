#include "lazuli/compiler/passes/multiply_quantized.h"

#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/nn/composites.h"
#include "lazuli/ops/quantized/composites.h"
#include "lazuli/ops/quantized/integer_products.h"
#include "lazuli/ops/quantized/quantize.h"
#include "lazuli/ops/shape/border.h"
#include "lazuli/ops/shape/concat.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/sparse/embedding.h"

namespace lazuli {
namespace {

/// So many products of two differences of bytes fit an i32.
constexpr int64_t kMaxIntegerDepth = INT32_MAX / (255 * 255);

/// What a tensor is a copy of, or as a matrix the transpose.
struct Origin {
  TensorRef tensor;
  bool is_transposed = false;
};

Origin origin_of(const TensorRef& x) {
  GraphData& graph = *GraphData::of(x);
  Origin origin = {x};
  for (;;) {
    origin.tensor = graph.ref(behind_copies(graph, GraphData::node_of(origin.tensor)));
    const auto* const transposition = operation_as<Transpose>(origin.tensor);
    if (transposition == nullptr || transposition->axes() != std::vector<int64_t>{1, 0}) return origin;
    origin = {GraphData::input_of(origin.tensor, 0), !origin.is_transposed};
  }
}

/// Moves bytes about as i32, as widen_narrow_types has all operations do.
TensorRef moved_as_i32(const TensorRef& bytes, absl::FunctionRef<TensorRef(const TensorRef&)> move) {
  return cast(move(cast(bytes, widened(bytes.dtype()))), bytes.dtype());
}

// ---- Weights in blocks ----

/// The inputs of the dequantize_blocks that gives an f32 matrix, whose rows may then be cut short. Otherwise none.
std::vector<TensorRef> blocks_behind(TensorRef matrix) {
  if (matrix.shape().rank() != 2 || matrix.dtype() != DType::kF32) return {};
  if (const auto* const cut = operation_as<Slice>(matrix); cut != nullptr && cut->axis() == 1 && cut->start() == 0)
    matrix = GraphData::input_of(matrix, 0);
  if (operation_as<DequantizeBlocks>(matrix) == nullptr || matrix.shape().batched()) return {};
  return inputs_of(matrix);
}

TensorRef multiply_blocks(const TensorRef& x, const TensorRef& right) {
  const auto [matrix, is_transposed] = origin_of(right);
  const std::vector<TensorRef> stored = blocks_behind(matrix);
  if (!is_transposed || stored.empty() || stored[0].shape()[1] != stored[1].shape()[1] * kScaledBlock) return {};

  Border zeros(x.shape().rank());
  zeros.after.back() = stored[0].shape()[1] - x.shape()[-1];
  return block_scaled_matmul(zeros.after.back() == 0 ? x : with_border(x, zeros, 0), stored[0], stored[1]);
}

TensorRef look_up_blocks(const TensorRef& indices, const TensorRef& table) {
  const auto [matrix, is_transposed] = origin_of(table);
  const std::vector<TensorRef> stored = blocks_behind(matrix);
  if (is_transposed || stored.empty() || indices.shape().rank() + 2 > kMaxRank) return {};

  const auto look_up = [&](const TensorRef& rows) { return embedding(indices, rows); };
  const TensorRef steps = moved_as_i32(stored[0], look_up);
  const TensorRef rows = dequantize_blocks(steps, look_up(stored[1]));
  return rows.shape()[-1] == table.shape()[1] ? rows : slice(rows, -1, 0, table.shape()[1]);
}

// ---- Products in integers ----

/// The inputs of a dequantize.
struct QuantizedFactor {
  TensorRef bytes;
  TensorRef scale;
  TensorRef zero;
};

/// The factor must have one scale and one zero point, or one for each position along `varying_axis`.
std::optional<QuantizedFactor> quantized_behind(const TensorRef& x, std::optional<int> varying_axis) {
  const auto [floats, is_transposed] = origin_of(x);
  if (operation_as<Dequantize>(floats) == nullptr || floats.dtype() != DType::kF32) return std::nullopt;
  std::vector<TensorRef> parts = inputs_of(floats);
  if (!is_narrow(parts[0].dtype()) || parts[0].shape() != floats.shape()) return std::nullopt;

  for (TensorRef& part : parts) {
    if (!is_transposed || part.shape().rank() == 0) continue;
    part = moved_as_i32(part, [](const TensorRef& wide) {
      return wide.shape().rank() == 2 ? transpose(wide, {1, 0}) : reshape(wide, {wide.shape()[0], 1});
    });
  }
  const auto varies_as_allowed = [&](const Shape& shape) {
    const int axis = varying_axis.value_or(-1) - (x.shape().rank() - shape.rank());
    return !shape.batched() && shape.elements() == (varying_axis && axis >= 0 ? shape[axis] : 1);
  };
  if (!varies_as_allowed(parts[1].shape()) || !varies_as_allowed(parts[2].shape())) return std::nullopt;
  return QuantizedFactor{parts[0], parts[1], parts[2]};
}

TensorRef multiply_integers(const TensorRef& left, const TensorRef& right) {
  const std::optional<QuantizedFactor> a = quantized_behind(left, std::nullopt);
  const std::optional<QuantizedFactor> b = quantized_behind(right, right.shape().rank() - 1);
  if (!a || !b || left.shape()[-1] > kMaxIntegerDepth) return {};
  const TensorRef scale = a->scale * b->scale;
  return cast(integer_matmul(a->bytes, b->bytes, a->zero, b->zero), DType::kF32) * scale;
}

TensorRef convolve_integers(const ConvolutionLayer& layer, const std::vector<TensorRef>& inputs) {
  const Shape filters = inputs[1].shape();
  // A filter of one channel is no faster in integers.
  if (layer.is_transposed() || filters[1] == 1 || filters.elements() / filters[0] > kMaxIntegerDepth) return {};
  const std::optional<QuantizedFactor> x = quantized_behind(inputs[0], std::nullopt);
  const std::optional<QuantizedFactor> w = quantized_behind(inputs[1], 0);
  if (!x || !w || x->zero.shape().rank() > 0) return {};

  const auto along_channels = [&](const TensorRef& values) {
    return reshape(values, with_size(Shape(Sizes(filters.rank() - 1, 1)), 0, values.shape().elements()));
  };
  const auto as_list = [](const TensorRef& values) { return reshape(values, {values.shape().elements()}); };
  const TensorRef zeros = w->zero.shape().rank() == 0 ? w->zero : moved_as_i32(w->zero, as_list);
  const TensorRef scale = along_channels(x->scale * w->scale);
  const TensorRef sums = cast(integer_conv(x->bytes, w->bytes, x->zero, zeros, layer.options()), DType::kF32) * scale;
  return inputs.size() > 2 ? sums + along_channels(inputs[2]) : sums;
}

}  // namespace

absl::StatusOr<Computation> multiply_quantized(const Computation& source, const CompileMode& mode) {
  const auto& nodes = GraphData::of(source.graph).nodes;
  const bool has_kernels = mode.limits.multiplies_bytes && mode.limits.has(KernelKind::kBlockScaledMatmul);
  if (!has_kernels || !source.contains<Dequantize, DequantizeBlocks>() ||
      std::ranges::count(nodes, NodeKind::kGradient, &Node::kind) > 0)
    return source;

  return GraphRewriter(source).run([](const TensorRef& node) -> TensorRef {
    const std::vector<TensorRef> inputs = inputs_of(node);
    if (const auto* const layer = operation_as<ConvolutionLayer>(node)) return convolve_integers(*layer, inputs);
    if (operation_as<Embedding>(node) != nullptr) return look_up_blocks(inputs[0], inputs[1]);
    if (operation_as<Matmul>(node) == nullptr) return {};
    const TensorRef of_blocks = multiply_blocks(inputs[0], inputs[1]);
    return of_blocks.valid() ? of_blocks : multiply_integers(inputs[0], inputs[1]);
  });
}

}  // namespace lazuli
