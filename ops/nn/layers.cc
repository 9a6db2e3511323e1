#include "lazuli/ops/nn/layers.h"

#include <cmath>
#include <string>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/linear/affine.h"
#include "lazuli/ops/nn/normalization.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/shape/windows.h"
#include "lazuli/ops/sparse/embedding.h"

namespace lazuli {
namespace {

/// Adds one layer's parameters, and reports its mistakes.
class LayerParameters {
 public:
  LayerParameters(std::string_view name, const Arg& x) : name_(name), x_(x) {}

  std::string name_of(const char* part) const { return name_ + '.' + part; }

  TensorRef add(const char* part, const Shape& shape, Init init = {}) const {
    // If x is not of a float type, the operation will say so.
    const DType dtype = is_float(x_.tensor().dtype()) ? x_.tensor().dtype() : DType::kF32;
    return x_.tensor().graph().parameter(name_of(part), shape, init, dtype, x_.caller());
  }

  TensorRef add_frozen(const char* part, const Shape& shape, Init init) const {
    TensorRef parameter = add(part, shape, init);
    parameter.graph().freeze(parameter);
    return parameter;
  }

  TensorRef fail(const char* call, const absl::Status& cause) const {
    return GraphData::of(x_.tensor().graph()).fail(call, cause, x_.caller());
  }

 private:
  std::string name_;
  const Arg& x_;
};

/// The size of an axis of x, as a shape of rank 1. If x has no such axis this gives [1], and leaves it to the operation
/// to report what is wrong with x.
Shape size_along(const Arg& x, int axis) {
  const Shape shape = x.tensor().shape();
  const absl::StatusOr<int> resolved = resolve_sample_axis(axis, shape);
  return {resolved.ok() ? shape[*resolved] : 1};
}

struct ConvolutionKind {
  const char* name;
  TensorRef (*apply)(const Arg&, const Arg&, const Arg&, const ConvOptions&);
  int axes;
  bool transposed;
};

TensorRef add_convolution_layer(const ConvolutionKind& kind, std::string_view name, const Arg& x, int64_t filters,
                                const PerAxis& kernel, const ConvOptions& options) {
  const LayerParameters layer(name, x);
  Sizes sizes = kernel.for_axes(kind.axes);
  const int64_t channels = size_along(x, 1)[0];
  const int64_t groups = options.groups;

  if (const absl::Status valid = check_per_axis("the kernel", sizes, kind.axes, 1); !valid.ok())
    return layer.fail(kind.name, valid);
  if (!Dim(channels).is_fixed()) return layer.fail(kind.name, invalid("the channels of x have to be fixed"));
  if (groups < 1 || channels % groups != 0 || filters % groups != 0) {
    return layer.fail(kind.name,
                      invalid("%d groups do not divide both %d channels and %d filters", groups, channels, filters));
  }

  // The fan-in is channels / groups times the number of kernel positions.
  const double bound = 1 / std::sqrt(channels / groups) / std::sqrt(Shape(sizes).elements());

  // The weights are [filters, channels / groups, kernel...], or if transposed [channels, filters / groups, kernel...].
  const int64_t outer = kind.transposed ? channels : filters;
  const int64_t inner = kind.transposed ? filters : channels;
  sizes.insert(sizes.begin(), {outer, inner / groups});
  const TensorRef weight = layer.add("weight", Shape(sizes), Init::uniform(bound));
  return kind.apply(x, weight, layer.add("bias", {filters}), options);
}

TensorRef add_self_attention(std::string_view name, const Arg& x, int64_t heads, const Arg* mask,
                             const AttentionOptions& options) {
  const LayerParameters layer(name, x);
  const Shape shape = x.tensor().shape();
  if (shape.rank() != 3)
    return layer.fail("self_attention", invalid("x must be [batch, length, width], not %s", shape.to_string()));
  const int64_t width = shape[2];
  if (!shape.dim(2).is_fixed())
    return layer.fail("self_attention", invalid("the width of %s has to be fixed", shape.to_string()));
  if (heads < 1 || width % heads != 0)
    return layer.fail("self_attention", invalid("%d heads do not divide a width of %d", heads, width));

  // Projects x, and splits the result into [batch, heads, length, width / heads].
  const auto by_head = [&](const char* part) {
    const TensorRef projected = affine(layer.name_of(part), x, width);
    const TensorRef split_width = reshape(projected, {shape[0], shape[1], heads, width / heads});
    return transpose(split_width, {0, 2, 1, 3});
  };
  const TensorRef q = by_head("query");
  const TensorRef k = by_head("key");
  const TensorRef v = by_head("value");

  const TensorRef attended = mask == nullptr ? attention(q, k, v, options) : attention(q, k, v, *mask, options);
  const TensorRef joined = reshape(transpose(attended, {0, 2, 1, 3}), shape);
  return affine(layer.name_of("out"), {joined, x.caller()}, width);
}

}  // namespace

TensorRef conv2d(std::string_view name, const Arg& x, int64_t filters, const PerAxis& kernel,
                 const ConvOptions& options) {
  return add_convolution_layer({"conv2d", conv2d, 2, false}, name, x, filters, kernel, options);
}
TensorRef conv1d(std::string_view name, const Arg& x, int64_t filters, int64_t kernel, const ConvOptions& options) {
  return add_convolution_layer({"conv1d", conv1d, 1, false}, name, x, filters, kernel, options);
}
TensorRef conv3d(std::string_view name, const Arg& x, int64_t filters, const PerAxis& kernel,
                 const ConvOptions& options) {
  return add_convolution_layer({"conv3d", conv3d, 3, false}, name, x, filters, kernel, options);
}

TensorRef conv_transpose3d(std::string_view name, const Arg& x, int64_t filters, const PerAxis& kernel,
                           const ConvOptions& options) {
  return add_convolution_layer({"conv_transpose3d", conv_transpose3d, 3, true}, name, x, filters, kernel, options);
}

TensorRef conv_transpose2d(std::string_view name, const Arg& x, int64_t filters, const PerAxis& kernel,
                           const ConvOptions& options) {
  return add_convolution_layer({"conv_transpose2d", conv_transpose2d, 2, true}, name, x, filters, kernel, options);
}
TensorRef conv_transpose1d(std::string_view name, const Arg& x, int64_t filters, int64_t kernel,
                           const ConvOptions& options) {
  return add_convolution_layer({"conv_transpose1d", conv_transpose1d, 1, true}, name, x, filters, kernel, options);
}

// Below, each parameter is added in a statement of its own. Graph files list parameters in the order in which they were
// added, and C++ does not specify the order in which arguments are evaluated.

TensorRef batch_norm(std::string_view name, const Arg& x, const BatchNormOptions& options) {
  const LayerParameters layer(name, x);
  const Shape channels = size_along(x, 1);
  const TensorRef scale = layer.add("weight", channels, Init::constant(1));
  const TensorRef bias = layer.add("bias", channels);
  const TensorRef running_mean = layer.add_frozen("running_mean", channels, Init::constant(0));
  return batch_norm(x, scale, bias, running_mean, layer.add_frozen("running_var", channels, Init::constant(1)),
                    options);
}

TensorRef layer_norm(std::string_view name, const Arg& x, double epsilon) {
  const LayerParameters layer(name, x);
  const TensorRef scale = layer.add("weight", size_along(x, -1), Init::constant(1));
  return layer_norm(x, scale, layer.add("bias", size_along(x, -1)), epsilon);
}

TensorRef rms_norm(std::string_view name, const Arg& x, std::optional<double> epsilon) {
  return rms_norm(x, LayerParameters(name, x).add("weight", size_along(x, -1), Init::constant(1)), epsilon);
}

TensorRef embedding(std::string_view name, const Arg& indices, int64_t count, int64_t width, DType dtype) {
  Graph graph = indices.tensor().graph();
  return embedding(indices, graph.parameter(std::string(name) + ".weight", {count, width}, Init::normal(1), dtype,
                                            indices.caller()));
}

TensorRef self_attention(std::string_view name, const Arg& x, int64_t heads, const AttentionOptions& options) {
  return add_self_attention(name, x, heads, nullptr, options);
}
TensorRef self_attention(std::string_view name, const Arg& x, int64_t heads, const Arg& mask,
                         const AttentionOptions& options) {
  return add_self_attention(name, x, heads, &mask, options);
}

}  // namespace lazuli
