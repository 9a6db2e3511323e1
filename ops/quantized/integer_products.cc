// Processors multiply unsigned bytes by signed ones, and subtract nothing. So the factors are moved into those two
// types, and the zero points are multiplied out:
//
//   Σ (a - za)(b - zb) = Σ a b - za Σ b - zb (Σ a - n za)
//
// For weights, Σ b is derived once, and zb is usually 0.
#include "lazuli/ops/quantized/integer_products.h"

#include <numeric>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/convolution.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/linear/integer_sums.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/linear/matmul_views.h"
#include "lazuli/ops/nn/composites.h"
#include "lazuli/ops/nn/convolution_operation.h"
#include "lazuli/ops/reduction/reduce.h"
#include "lazuli/ops/shape/border.h"
#include "lazuli/ops/shape/channels_last.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

/// Sums the products of a view of u8 and one of i8 into `output`, which has these strides.
void record_byte_products(Recorder& recorder, const Shape& domain, const View& a, const View& b, const Operand& output,
                          const Sizes& strides) {
  if (Recording::of(recorder).limits().multiplies_bytes)
    return recorder.matmul(domain, a, b, strided_view(output, strides));
  record_integer_matmul(recorder, domain, {a, b}, output, strides);
}

/// Inputs: a of u8, b of i8.
class ByteMatmul final : public DeviceOperation {
 public:
  ByteMatmul() : DeviceOperation("ByteMatmul", Attributes()) {}
  bool takes_narrow_operands() const override { return true; }

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return Matmul().result_type(
        {{.type = {DType::kI32, inputs[0].shape()}}, {.type = {DType::kI32, inputs[1].shape()}}});
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    const MatmulViews views = matmul_views({inputs[0], inputs[1], output});
    record_byte_products(recorder, views.domain, views.of[0], views.of[1], output, views.of[2].strides);
  }
};

/// Inputs: x of u8 and the filter of i8, in the shapes of convolution_shapes. There is no padding.
class ByteConvolution final : public DeviceOperation {
 public:
  explicit ByteConvolution(const lz_convolution& geometry)
      : DeviceOperation("ByteConvolution",
                        Attributes{{"stride", along_spatial_axes(geometry, &lz_spatial_axis::stride)},
                                   {"dilation", along_spatial_axes(geometry, &lz_spatial_axis::dilation)},
                                   {"groups", geometry.groups}}),
        geometry_(geometry) {}
  bool takes_narrow_operands() const override { return true; }

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{DType::kI32, convolution_shapes(geometry_, inputs[0].shape()[0]).output};
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    const Kernel kernel = make_convolution(ConvolutionRole::kOutput, geometry_, {inputs[0], inputs[1], output});
    record_byte_products(recorder, domain_of(kernel), kernel.inputs[0], kernel.inputs[1], output,
                         kernel.outputs[0].strides);
  }

 private:
  lz_convolution geometry_;
};

/// A factor as it is multiplied, and as i32 beside its zero point.
struct ByteFactor {
  /// Moves both into the range of `dtype`, which leaves their difference as it is.
  ByteFactor(const TensorRef& given, const TensorRef& given_zero, DType dtype)
      : stored(given), values(cast(given, DType::kI32)), zero(cast(given_zero, DType::kI32)) {
    const Exact shift = traits_of(dtype).lowest - traits_of(given.dtype()).lowest;
    const std::optional<Exact> constant_zero = constant_value(GraphData::node_behind(given_zero));
    has_zero = !constant_zero || *constant_zero + shift != 0;
    if (shift == 0) return;
    values = values + shift;
    zero = zero + shift;
    stored = cast(values, dtype);
  }

  TensorRef stored;
  TensorRef values;
  TensorRef zero;
  bool has_zero;
};

TensorRef byte_ones(const TensorRef& beside, const Shape& shape) {
  return cast(add_constant(*GraphData::of(beside), 1, {DType::kI32, shape}), DType::kI8);
}

absl::Status expect_bytes(Operands inputs) {
  for (size_t factor = 0; factor < 2; ++factor) {
    const TensorType& type = inputs[factor].type;
    if ((type.dtype == DType::kI8 || type.dtype == DType::kU8) && inputs[factor + 2].type.dtype == type.dtype) continue;
    return invalid("a factor and its zero point must both be i8 or u8, not %s and %s", type.to_string(),
                   inputs[factor + 2].type.to_string());
  }
  return absl::OkStatus();
}

absl::Status expect_broadcast(const Operand& zero, const Shape& shape) {
  if (const absl::StatusOr<Shape> both = broadcast(zero.shape(), shape); both.ok() && *both == shape)
    return absl::OkStatus();
  return invalid("the zero point %s has to broadcast to %s", zero.shape().to_string(), shape.to_string());
}

/// Inputs: a, b, and their zero points.
class IntegerMatmul final : public Composite {
 public:
  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect_bytes(inputs));
    LZ_ASSIGN_OR_RETURN(TensorType type, ByteMatmul().result_type(inputs));
    LZ_RETURN_IF_ERROR(expect_broadcast(inputs[2], with_size(inputs[0].shape(), inputs[0].shape().rank() - 1, 1)));
    LZ_RETURN_IF_ERROR(expect_broadcast(inputs[3], with_size(inputs[1].shape(), inputs[1].shape().rank() - 2, 1)));
    return type;
  }

  TensorRef decompose(const Decomposition& node) const override {
    const Dim depth = node[0].shape().dim(-1);
    if (depth == 0) return add_constant(*GraphData::of(node[0]), 0, node.type);
    const ByteFactor a(node[0], node[2], DType::kU8);
    const ByteFactor b(node[1], node[3], DType::kI8);
    const auto times = [&](const TensorRef& right) {
      return add_builtin(std::make_shared<ByteMatmul>(), {a.stored, right}, nullptr);
    };

    // The corrections come first, so that they are ready for the epilogue of the matmul.
    const TensorRef of_columns = a.has_zero ? a.zero * sum(b.values, {-2}, /*keepdims=*/true) : TensorRef();
    const TensorRef of_rows = b.has_zero ? times(byte_ones(a.stored, {depth, 1})) - a.zero * depth.size() : TensorRef();
    TensorRef sums = times(b.stored);
    if (a.has_zero) sums = sums - of_columns;
    return b.has_zero ? sums - b.zero * of_rows : sums;
  }
};

/// Inputs: x, weights, and their zero points.
class IntegerConvolution final : public Composite {
 public:
  IntegerConvolution(int axes, const ConvOptions& options) : axes_(axes), layer_(axes, /*transposed=*/false, options) {}
  Attributes attributes() const { return layer_.attributes(); }

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect_bytes(inputs));
    LZ_ASSIGN_OR_RETURN(const TensorType type, layer_.result_type({{.type = {DType::kF32, inputs[0].shape()}},
                                                                   {.type = {DType::kF32, inputs[1].shape()}}}));
    LZ_RETURN_IF_ERROR(expect_broadcast(inputs[2], {}));
    LZ_RETURN_IF_ERROR(expect_broadcast(inputs[3], {type.shape[1]}));
    return TensorType{DType::kI32, type.shape};
  }

  TensorRef decompose(const Decomposition& node) const override {
    const Shape weights = node[1].shape();
    const int64_t depth = weights.elements() / weights[0];
    if (weights[1] == 1 && depth <= kMaxExactDepth) return in_floats(node);

    const ByteFactor x(node[0], node[2], DType::kU8);
    const ByteFactor w(node[1], node[3], DType::kI8);
    std::vector<int64_t> kernel_positions_first(axes_);
    std::iota(kernel_positions_first.begin(), kernel_positions_first.end(), 2);
    kernel_positions_first.insert(kernel_positions_first.end(), {1, 0});
    const TensorRef filters = cast(transpose(w.values, kernel_positions_first), DType::kI8);
    const TensorRef image = padded_image(x);

    const Shape& result = node.type.shape;
    const auto convolved = [&](const TensorRef& filter) {
      std::vector<Window> windows(axes_);
      for (int axis = 0; axis < axes_; ++axis) {
        windows[axis] = layer_.window(weights, axis);
        windows[axis].padding = 0;
      }
      const Shape output = with_axis(without_axis(result, 1), axes_ + 1, filter.shape()[-1]);
      const lz_convolution geometry =
          convolution_geometry({image.shape(), filter.shape(), output}, windows, layer_.options().groups);
      return add_builtin(std::make_shared<ByteConvolution>(geometry), {image, filter}, nullptr);
    };
    // Without groups, all filters see the same sum of a window.
    const Shape of_ones = with_size(filters.shape(), axes_ + 1, layer_.options().groups == 1 ? 1 : weights[0]);
    const TensorRef of_windows = w.has_zero ? convolved(byte_ones(image, of_ones)) - x.zero * depth : TensorRef();
    const TensorRef of_filters = x.zero * sum(reshape(w.values, {weights[0], depth}), {1});
    const TensorRef sums = convolved(filters) - of_filters;
    return channels_first(w.has_zero ? sums - w.zero * of_windows : sums);
  }

 private:
  /// So many products of two differences of bytes add up exactly in an f32.
  static constexpr int64_t kMaxExactDepth = (1 << 24) / (255 * 255);

  /// A filter of one channel is too thin for a matmul.
  TensorRef in_floats(const Decomposition& node) const {
    const auto centered = [](const TensorRef& q, const TensorRef& zero) {
      const TensorRef values = cast(q, DType::kF32);
      return values -
             reshape(cast(zero, DType::kF32), with_size(Shape(Sizes(q.shape().rank(), 1)), 0, zero.shape().count()));
    };
    const std::vector<TensorRef> floats = {centered(node[0], node[2]), centered(node[1], node[3])};
    return truncated(layer_.decompose({floats, {DType::kF32, node.type.shape}}));
  }

  /// With its channels last. The padding is the zero point.
  TensorRef padded_image(const ByteFactor& x) const {
    const Sizes padding = layer_.options().padding.for_axes(axes_);
    if (padding == Sizes(axes_, 0)) return cast(channels_last(x.values), DType::kU8);
    Border border(axes_ + 2);
    for (int axis = 0; axis < axes_; ++axis) border.before[1 + axis] = border.after[1 + axis] = padding[axis];
    return cast(with_border(channels_last(x.values) - x.zero, border, 0) + x.zero, DType::kU8);
  }

  int axes_;
  ConvolutionLayer layer_;
};

}  // namespace

TensorRef integer_matmul(const Arg& a, const Arg& b, const Arg& a_zero, const Arg& b_zero) {
  return add_node(
      {.name = "integer_matmul", .composite = std::make_shared<IntegerMatmul>(), .keeps_narrow_inputs = true},
      {a, b, typed_like("integer_matmul", a_zero, a), typed_like("integer_matmul", b_zero, b)});
}

TensorRef integer_conv(const Arg& x, const Arg& weights, const Arg& x_zero, const Arg& weights_zero,
                       const ConvOptions& options) {
  const auto layer = std::make_shared<IntegerConvolution>(
      std::clamp<int>(x.tensor().shape().rank() - 2, 1, LZ_MAX_SPATIAL_AXES), options);
  return add_node(
      {.name = "integer_conv", .attributes = layer->attributes(), .composite = layer, .keeps_narrow_inputs = true},
      {x, weights, typed_like("integer_conv", x_zero, x), typed_like("integer_conv", weights_zero, weights)});
}

}  // namespace lazuli
