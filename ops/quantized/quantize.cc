#include "lazuli/ops/quantized/quantize.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/quantized/composites.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

/// Inputs: x, scale, zero point.
class Quantize final : public FormulaOperation {
 public:
  Quantize() : FormulaOperation("Quantize", Attributes(), 3) {}
  bool takes_narrow_operands() const override { return true; }

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect_floats(inputs.first(2)));
    const DType dtype = inputs[2].type.dtype;
    if (dtype != DType::kI8 && dtype != DType::kU8)
      return invalid("the zero point must be i8 or u8, not %s", inputs[2].type.to_string());
    LZ_ASSIGN_OR_RETURN(const Shape shape, broadcast_shape(inputs));
    return TensorType{dtype, shape};
  }

  Scalar formula(const Point& point) const override {
    const DType dtype = point[2].dtype();
    const Scalar steps = round(point[0] / point[1]) + cast(point[2], point[0].dtype());
    const Exact lowest = traits_of(dtype).lowest;
    return cast(cast(where(steps > lowest, min(steps, traits_of(dtype).highest), lowest), DType::kI32), dtype);
  }
};

/// Inputs: x [..., depth], q [columns, depth], scales.
class BlockScaledMatmul final : public DeviceOperation {
 public:
  BlockScaledMatmul() : DeviceOperation("BlockScaledMatmul", Attributes()) {}
  bool takes_narrow_operands() const override { return true; }

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    const Shape& x = inputs[0].shape();
    return TensorType{DType::kF32, with_size(x, x.rank() - 1, inputs[1].shape()[0])};
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    const int64_t columns = inputs[1].shape()[0];
    const int64_t depth = inputs[1].shape()[1];
    const int64_t blocks = depth / kScaledBlock;
    Kernel kernel = make_kernel(
        KernelKind::kBlockScaledMatmul, {inputs[0].shape().elements() / depth, columns, blocks, kScaledBlock},
        {strided_view(inputs[0], {depth, 0, kScaledBlock, 1}), strided_view(inputs[1], {0, depth, kScaledBlock, 1}),
         strided_view(inputs[2], {0, blocks, 1, 0})},
        {strided_view(output, {columns, 1, 0, 0})});
    kernel.batched = output.shape().batched();
    Recording::of(recorder).record(std::move(kernel));
  }
};

TensorRef add_with_narrow_inputs(const char* name, std::shared_ptr<const Composite> composite,
                                 absl::Span<const Arg> inputs) {
  return add_node({.name = name, .composite = std::move(composite), .keeps_narrow_inputs = true}, inputs);
}

}  // namespace

absl::StatusOr<TensorType> Dequantize::result_type(Operands inputs) const {
  const DType dtype = inputs[0].type.dtype;
  if (!is_integer(dtype)) return invalid("it takes integers, not %s", inputs[0].type.to_string());
  LZ_RETURN_IF_ERROR(expect(inputs, {dtype, kAnyFloat, dtype}));
  LZ_ASSIGN_OR_RETURN(const Shape shape, broadcast_shape(inputs));
  return TensorType{inputs[1].type.dtype, shape};
}

TensorRef Dequantize::decompose(const Decomposition& node) const {
  const TensorRef values = cast(node[0], widened(node[0].dtype()));
  return cast(values - cast(node[2], values.dtype()), node.type.dtype) * node[1];
}

absl::StatusOr<TensorType> DequantizeBlocks::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {DType::kI8, kAnyFloat}));
  const Shape& q = inputs[0].shape();
  const Shape& scales = inputs[1].shape();
  const bool fits = q.rank() > 0 && q.rank() < kMaxRank && scales.rank() == q.rank() &&
                    with_size(q, q.rank() - 1, scales.dim(-1)) == scales && q.dim(-1).is_fixed() && scales[-1] > 0 &&
                    q[-1] % scales[-1] == 0;
  if (fits) return TensorType{inputs[1].type.dtype, q};
  return invalid("the scales %s do not divide the last axis of %s into blocks", scales.to_string(), q.to_string());
}

TensorRef DequantizeBlocks::decompose(const Decomposition& node) const {
  const Shape scales = node[1].shape();
  const TensorRef blocks =
      reshape(cast(node[0], node.type.dtype), with_axis(scales, scales.rank(), node.type.shape[-1] / scales[-1]));
  return reshape(blocks * reshape(node[1], with_axis(scales, scales.rank(), 1)), node.type.shape);
}

TensorRef quantize(const Arg& x, const Arg& scale, const Arg& zero_point) {
  return add_elementwise({.name = "quantize", .primitive = std::make_shared<Quantize>(), .keeps_narrow_inputs = true},
                         {x, scale, zero_point});
}

TensorRef dequantize(const Arg& q, const Arg& scale, const Arg& zero_point) {
  return add_with_narrow_inputs("dequantize", std::make_shared<Dequantize>(),
                                {q, scale, typed_like("dequantize", zero_point, q)});
}

TensorRef dequantize_blocks(const Arg& q, const Arg& scales) {
  return add_with_narrow_inputs("dequantize_blocks", std::make_shared<DequantizeBlocks>(), {q, scales});
}

TensorRef block_scaled_matmul(const TensorRef& x, const TensorRef& q, const TensorRef& scales) {
  return add_builtin(std::make_shared<BlockScaledMatmul>(), {x, q, scales}, nullptr);
}

}  // namespace lazuli
