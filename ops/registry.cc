#include "lazuli/ops/registry.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/loop.h"
#include "lazuli/ops/control/sizes.h"
#include "lazuli/ops/node_reader.h"
#include "lazuli/ops/ops.h"

namespace lazuli {
namespace {

using In = NodeReader&;

template <TensorRef (*kBuild)(const Arg&)>
TensorRef of_one(In in) {
  return kBuild(in[0]);
}

template <TensorRef (*kBuild)(const Arg&, const Arg&)>
TensorRef of_two(In in) {
  return kBuild(in[0], in[1]);
}

template <TensorRef (*kBuild)(const Arg&, const Arg&, const Arg&)>
TensorRef of_three(In in) {
  return kBuild(in[0], in[1], in[2]);
}

template <TensorRef (*kBuild)(const Arg&, const Arg&, const Arg&, int64_t, ScatterReduction)>
TensorRef scattering(In in) {
  return kBuild(in[0], in[1], in[2], in.integer("axis"),
                static_cast<ScatterReduction>(in.choice("reduction", kScatterReductionNames, 0)));
}

template <TensorRef (*kBuild)(const Arg&, const std::vector<int64_t>&, bool)>
TensorRef reduction(In in) {
  return kBuild(in[0], in.integers("axes"), in.flag("keepdims", false));
}

template <TensorRef (*kBuild)(const Arg&, int64_t, EmptyRow)>
TensorRef over_rows(In in) {
  return kBuild(in[0], in.integer("axis", -1), static_cast<EmptyRow>(in.choice("empty_row", kEmptyRowNames, 0)));
}

using WithoutBias = TensorRef (*)(const Arg&, const Arg&, const ConvOptions&);
using WithBias = TensorRef (*)(const Arg&, const Arg&, const Arg&, const ConvOptions&);

ConvOptions read_conv_options(In in, size_t axes, bool is_transposed) {
  const auto setting = [&](const char* name, int64_t otherwise) {
    return PerAxis(in.integers(name, axes, Sizes(axes, otherwise)));
  };
  return {setting("stride", 1), setting("padding", 0), setting("dilation", 1), in.integer("groups", 1),
          is_transposed ? setting("output_padding", 0) : 0};
}

template <WithoutBias kWithout, WithBias kWith, size_t kAxes, bool kTransposed>
TensorRef convolution(In in) {
  const ConvOptions options = read_conv_options(in, kAxes, kTransposed);
  return in.input_count() > 2 ? kWith(in[0], in[1], in[2], options) : kWithout(in[0], in[1], options);
}

template <TensorRef (*kBuild)(const Arg&, const PerAxis&, const PoolOptions&), size_t kAxes>
TensorRef pool(In in) {
  const Sizes size = in.integers("size", kAxes);
  return kBuild(in[0], PerAxis(size),
                {PerAxis(in.integers("stride", kAxes, size)), PerAxis(in.integers("padding", kAxes, Sizes(kAxes, 0)))});
}

TensorRef read_argsort(In in) {
  const std::optional<Dim> count = in.has("count") ? std::optional(in.size("count")) : std::nullopt;
  return argsort(in[0], in.integer("axis", -1), in.flag("descending", false), count);
}

TensorRef read_attention(In in) {
  const AttentionOptions options = {in.flag("causal", false)};
  return in.input_count() > 3 ? attention(in[0], in[1], in[2], in[3], options)
                              : attention(in[0], in[1], in[2], options);
}

TensorRef read_batch_norm(In in) {
  const auto [momentum, epsilon, frozen] = BatchNormOptions();
  return batch_norm(
      in[0], in[1], in[2], in[3], in[4],
      {in.number("momentum", momentum), in.number("epsilon", epsilon), in.flag("frozen_statistics", frozen)});
}

TensorRef read_constant(In in) {
  const DType dtype = in.dtype("dtype", DType::kF32);
  return in.is_size("value") ? in.graph().constant(in.size("value"), dtype)
                             : in.graph().constant(in.exact_number("value"), dtype);
}

TensorRef read_fake_quantize(In in) {
  return fake_quantize(in[0], in.number("scale"), static_cast<Rounding>(in.choice("rounding", kRoundingNames, 0)));
}

TensorRef read_integer_conv(In in) {
  const int axes = std::max(in[0].tensor().shape().rank() - 2, 1);
  return integer_conv(in[0], in[1], in[2], in[3], read_conv_options(in, axes, /*is_transposed=*/false));
}

TensorRef read_loop(In in) {
  const Dim length = in.size("length");
  return begin_loop(in.graph(), length, in.flag("reverse", false), in.input_count() > 0 ? in[0].tensor() : TensorRef());
}

TensorRef read_pad(In in) {
  const Sizes widths = in.shape("padding").sizes();
  return pad(in[0], {widths.begin(), widths.end()}, static_cast<PadMode>(in.choice("mode", kPadModeNames, 0)),
             in.exact_number("value", 0));
}

TensorRef read_resize(In in) {
  const auto mode = static_cast<ResizeMode>(in.choice("mode", kResizeModeNames, 0));
  return resize(in[0], PerAxis(in.sizes("size", 2)), mode, in.flag("align_corners", false));
}

TensorRef read_rms_norm(In in) {
  return in.has("epsilon") ? rms_norm(in[0], in[1], in.number("epsilon")) : rms_norm(in[0], in[1]);
}

/// The length is that of the loop. Files repeat it, so that the node shows which free dimensions it needs.
TensorRef read_stack_steps(In in) {
  const int64_t axis = in.integer("axis");
  TensorRef stack = stack_steps(in[0], in[1], axis);
  if (!in.has("length")) return stack;
  const Dim length = in.size("length");
  if (!stack.valid() || stack.shape().dim(static_cast<int>(axis)) == length) return stack;
  return GraphData::of(stack)->fail("stack_steps", invalid("the length must be that of the loop"), {});
}

TensorRef read_win_rate_loss(In in) {
  if (in.input_count() <= 4) return win_rate_loss(in[0], in[1], in[2], in[3]);
  return win_rate_loss(in[0], in[1], in[2], in[3], {in[4], in[5], in[6], in[7], in[8], in[9]});
}

struct Entry {
  std::string_view name;
  /// Its inputs and attributes, in the order of the C++ function, for bindings in other languages. After "=" stands
  /// the default, or nothing if it may just be left out. "..." marks a list of inputs, and "graph" stands for the
  /// graph.
  std::string_view parameters;
  TensorRef (*build)(In in);
};

constexpr std::string_view kOverAxes = "x, axes, keepdims=false";
constexpr std::string_view kOverWindows = "x, size, stride=, padding=0";
constexpr std::string_view kWithFilters = "x, weights, bias=, stride=1, padding=0, dilation=1, groups=1";
constexpr std::string_view kWithTransposedFilters =
    "x, weights, bias=, stride=1, padding=0, dilation=1, groups=1, output_padding=0";
constexpr std::string_view kWinRates =
    "prediction, score, result, wdl, prediction_offset=270, prediction_scale=340, score_offset=270, score_scale=380, "
    "power=2.5, asymmetry=0";

constexpr auto kOperations = std::to_array<Entry>({
    {"abs", "x", of_one<abs>},
    {"abs_pow", "x, power", [](In in) { return abs_pow(in[0], in.number("power")); }},
    {"abs_power_error", "a, b, power", [](In in) { return abs_power_error(in[0], in[1], in.number("power")); }},
    {"accuracy", "scores, labels", of_two<accuracy>},
    {"acos", "x", of_one<acos>},
    {"acosh", "x", of_one<acosh>},
    {"add", "a, b", of_two<add>},
    {"arange", "graph, count", [](In in) { return arange(in.graph(), in.size("count")); }},
    {"argmax", "x, axis=-1, keepdims=false",
     [](In in) { return argmax(in[0], in.integer("axis", -1), in.flag("keepdims", false)); }},
    {"argsort", "x, axis=-1, descending=false, count=", read_argsort},
    {"asin", "x", of_one<asin>},
    {"asinh", "x", of_one<asinh>},
    {"atan", "x", of_one<atan>},
    {"atan2", "y, x", of_two<atan2>},
    {"atanh", "x", of_one<atanh>},
    {"attention", "q, k, v, mask=, causal=false", read_attention},
    {"avg_pool2d", kOverWindows, pool<avg_pool2d, 2>},
    {"avg_pool3d", kOverWindows, pool<avg_pool3d, 3>},
    {"batch_norm",
     "x, scale, bias, running_mean, running_variance, momentum=0.1, epsilon=1e-5, frozen_statistics=false",
     read_batch_norm},
    {"binary_cross_entropy_with_logits", "logits, target", of_two<binary_cross_entropy_with_logits>},
    {"bitwise_and", "a, b", of_two<bitwise_and>},
    {"bitwise_or", "a, b", of_two<bitwise_or>},
    {"bitwise_xor", "a, b", of_two<bitwise_xor>},
    {"broadcast_to", "x, shape", [](In in) { return broadcast_to(in[0], in.shape("shape")); }},
    {"carry", "loop, initial", of_two<carry>},
    {"cast", "x, dtype", [](In in) { return cast(in[0], in.dtype("dtype")); }},
    {"check_finite", "x, subject", [](In in) { return check_finite(in[0], in.text("subject")); }},
    {"choose", "condition, a, b", [](In in) { return choose(in.size("condition"), in[0], in[1]); }},
    {"clamp", "x, min, max", [](In in) { return clamp(in[0], in.number("min"), in.number("max")); }},
    {"concat", "parts..., axis", [](In in) { return concat(in.all_inputs(), in.integer("axis")); }},
    {"constant", "graph, value, dtype=f32", read_constant},
    {"conv1d", kWithFilters, convolution<conv1d, conv1d, 1, false>},
    {"conv2d", kWithFilters, convolution<conv2d, conv2d, 2, false>},
    {"conv3d", kWithFilters, convolution<conv3d, conv3d, 3, false>},
    {"conv_transpose1d", kWithTransposedFilters, convolution<conv_transpose1d, conv_transpose1d, 1, true>},
    {"conv_transpose2d", kWithTransposedFilters, convolution<conv_transpose2d, conv_transpose2d, 2, true>},
    {"conv_transpose3d", kWithTransposedFilters, convolution<conv_transpose3d, conv_transpose3d, 3, true>},
    {"cos", "x", of_one<cos>},
    {"cosh", "x", of_one<cosh>},
    {"crelu", "x", of_one<crelu>},
    {"cross_entropy", "p, target", of_two<cross_entropy>},
    {"cumsum", "x, axis", [](In in) { return cumsum(in[0], in.integer("axis")); }},
    {"dequantize", "q, scale, zero_point", of_three<dequantize>},
    {"dequantize_blocks", "q, scales", of_two<dequantize_blocks>},
    {"dft", "x, inverse=false, onesided=false",
     [](In in) { return dft(in[0], in.flag("inverse", false), in.flag("onesided", false)); }},
    {"div", "a, b", of_two<div>},
    {"dropout", "x, p=0.5", [](In in) { return dropout(in[0], in.number("p", 0.5)); }},
    {"einsum", "equation, operands...", [](In in) { return einsum(in.text("equation"), in.all_inputs()); }},
    {"embedding", "indices, table", of_two<embedding>},
    {"end_loop", "tensors...", [](In in) { return end_loop(in.all_inputs()); }},
    {"ensure_shape", "x, shape", [](In in) { return ensure_shape(in[0], in.shape("shape")); }},
    {"equal", "a, b", of_two<equal>},
    {"erf", "x", of_one<erf>},
    {"exp", "x", of_one<exp>},
    {"expm1", "x", of_one<expm1>},
    {"fake_quantize", "x, scale, rounding=nearest", read_fake_quantize},
    {"final_state", "end, carry", of_two<final_state>},
    {"fmod", "a, b", of_two<fmod>},
    {"gather", "x, indices, axis", [](In in) { return gather(in[0], in[1], in.integer("axis")); }},
    {"gelu", "x", of_one<gelu>},
    {"gelu_tanh", "x", of_one<gelu_tanh>},
    {"global_avg_pool", "x, keepdims=false", [](In in) { return global_avg_pool(in[0], in.flag("keepdims", false)); }},
    {"global_max_pool", "x, keepdims=false", [](In in) { return global_max_pool(in[0], in.flag("keepdims", false)); }},
    {"gradient", "y, x", of_two<gradient>},
    {"greater", "a, b", of_two<greater>},
    {"greater_equal", "a, b", of_two<greater_equal>},
    {"identity", "x", of_one<identity>},
    {"index_scatter", "x, indices, updates, axis, reduction=none", scattering<index_scatter>},
    {"index_select", "x, indices, axis", [](In in) { return index_select(in[0], in[1], in.integer("axis")); }},
    {"integer_conv", "x, weights, x_zero=0, weights_zero=0, stride=1, padding=0, dilation=1, groups=1",
     read_integer_conv},
    {"integer_matmul", "a, b, a_zero=0, b_zero=0", [](In in) { return integer_matmul(in[0], in[1], in[2], in[3]); }},
    {"layer_norm", "x, scale, bias, epsilon=1e-5",
     [](In in) { return layer_norm(in[0], in[1], in[2], in.number("epsilon", 1e-5)); }},
    {"leaky_relu", "x, negative_slope=0.01",
     [](In in) { return leaky_relu(in[0], in.number("negative_slope", 0.01)); }},
    {"less", "a, b", of_two<less>},
    {"less_equal", "a, b", of_two<less_equal>},
    {"log", "x", of_one<log>},
    {"log1p", "x", of_one<log1p>},
    {"log_softmax", "x, axis=-1, empty_row=zeros", over_rows<log_softmax>},
    {"loop", "graph, length, reverse=false, count=", read_loop},
    {"matmul", "a, b", of_two<matmul>},
    {"max", kOverAxes, reduction<max>},
    {"max_pool2d", kOverWindows, pool<max_pool2d, 2>},
    {"max_pool3d", kOverWindows, pool<max_pool3d, 3>},
    {"maximum", "a, b", of_two<maximum>},
    {"mean", kOverAxes, reduction<mean>},
    {"mean_over_labels", "x, labels", of_two<mean_over_labels>},
    {"measure", "count, dim", [](In in) { return measure(in[0], in.text("dim")); }},
    {"min", kOverAxes, reduction<min>},
    {"minimum", "a, b", of_two<minimum>},
    {"mul", "a, b", of_two<mul>},
    {"neg", "x", of_one<neg>},
    {"nll_loss", "log_p, labels, axis=-1", [](In in) { return nll_loss(in[0], in[1], in.integer("axis", -1)); }},
    {"non_max_suppression", "boxes, scores, count, max_overlap, min_score=-inf",
     [](In in) { return non_max_suppression(in[0], in[1], in.size("count"), in[2], in[3]); }},
    {"nonzero", "x, count=", [](In in) { return in.has("count") ? nonzero(in[0], in.size("count")) : nonzero(in[0]); }},
    {"not_equal", "a, b", of_two<not_equal>},
    {"pad", "x, padding, mode=constant, value=0", read_pad},
    {"pairwise_mul", "x", of_one<pairwise_mul>},
    {"pow", "a, b", of_two<pow>},
    {"quantize", "x, scale, zero_point", of_three<quantize>},
    {"random_normal", "like", of_one<random_normal>},
    {"random_uniform", "like", of_one<random_uniform>},
    {"relu", "x", of_one<relu>},
    {"remainder", "a, b", of_two<remainder>},
    {"repeat", "x, axis, times", [](In in) { return repeat(in[0], in.integer("axis"), in.size("times")); }},
    {"reshape", "x, shape", [](In in) { return reshape(in[0], in.shape("shape")); }},
    {"resize", "x, size, mode=nearest, align_corners=false", read_resize},
    {"rms_norm", "x, scale, epsilon=", read_rms_norm},
    {"scatter", "x, indices, updates, axis, reduction=none", scattering<scatter>},
    {"screlu", "x", of_one<screlu>},
    {"select", "x, index, buckets", [](In in) { return select(in[0], in[1], in.integer("buckets")); }},
    {"sigmoid", "x", of_one<sigmoid>},
    {"silu", "x", of_one<silu>},
    {"sin", "x", of_one<sin>},
    {"sinh", "x", of_one<sinh>},
    {"slice", "x, axis, start, stop",
     [](In in) { return slice(in[0], in.integer("axis"), in.size("start"), in.size("stop")); }},
    {"softmax", "x, axis=-1, empty_row=zeros", over_rows<softmax>},
    {"softmax_cross_entropy", "logits, target", of_two<softmax_cross_entropy>},
    {"softplus", "x, beta=1, threshold=20",
     [](In in) { return softplus(in[0], in.number("beta", 1), in.number("threshold", 20)); }},
    {"sparse_matmul", "indices, weights, values=",
     [](In in) { return in.input_count() > 2 ? sparse_matmul(in[0], in[1], in[2]) : sparse_matmul(in[0], in[1]); }},
    {"sqrrelu", "x", of_one<sqrrelu>},
    {"sqrt", "x", of_one<sqrt>},
    {"square", "x", of_one<square>},
    {"stack_steps", "end, x, axis, length=", read_stack_steps},
    {"step_slice", "loop, x, axis", [](In in) { return step_slice(in[0], in[1], in.integer("axis")); }},
    {"stft", "signal, window, hop, onesided=true",
     [](In in) { return stft(in[0], in[1], in.integer("hop"), in.flag("onesided", true)); }},
    {"stop_gradient", "x", of_one<stop_gradient>},
    {"sub", "a, b", of_two<sub>},
    {"sum", kOverAxes, reduction<sum>},
    {"take", "x, indices, fill=0", [](In in) { return take(in[0], in[1], in.number("fill", 0)); }},
    {"tan", "x", of_one<tan>},
    {"tanh", "x", of_one<tanh>},
    {"transpose", "x, axes", [](In in) { return transpose(in[0], in.integers("axes")); }},
    {"unique_inverse", "x, axis=0, sorted=true",
     [](In in) { return unique_inverse(in[0], in.integer("axis", 0), in.flag("sorted", true)); }},
    {"where", "condition, a, b", of_three<where>},
    {"win_rate_loss", kWinRates, read_win_rate_loss},
    {"zeros", "graph, shape, dtype=f32",
     [](In in) { return zeros(in.graph(), in.shape("shape"), in.dtype("dtype", DType::kF32)); }},
});

}  // namespace

absl::StatusOr<TensorRef> add_operation(const Graph& graph, std::string_view name, const std::vector<Arg>& inputs,
                                        const Attributes& attributes, const FixedDims& fixed) {
  const auto* const entry = std::ranges::find(kOperations, name, &Entry::name);
  if (entry == kOperations.end()) return invalid("unknown operation %s", quote(name));
  NodeReader reader(graph, inputs, attributes, fixed);
  TensorRef result = entry->build(reader);
  LZ_RETURN_IF_ERROR(within(name, reader.finish()));
  LZ_RETURN_IF_ERROR(GraphData::of(graph).failure);
  return result;
}

std::vector<OperationParameter> parameters_of(std::string_view operation) {
  const Entry& entry = *std::ranges::find(kOperations, operation, &Entry::name);
  std::vector<OperationParameter> parameters;
  Attributes all_names;
  for (const std::string& text : std::vector<std::string>(absl::StrSplit(std::string(entry.parameters), ", "))) {
    const size_t end = text.find_first_of("=.");
    OperationParameter& parameter = parameters.emplace_back(OperationParameter{text.substr(0, end)});
    parameter.is_list = text.ends_with("...");
    if (end != std::string::npos && !parameter.is_list) parameter.otherwise = text.substr(end + 1);
    all_names.emplace_back(parameter.name, true);
  }

  // The builder shows which of them are attributes, and their types, by asking for them.
  const Graph graph;
  const std::vector<Arg> no_inputs;
  const FixedDims no_dims;
  NodeReader reader(graph, no_inputs, all_names, no_dims);
  entry.build(reader);
  for (OperationParameter& parameter : parameters) parameter.attribute = reader.form_of(parameter.name);
  return parameters;
}

std::vector<std::string_view> operation_names() {
  std::vector<std::string_view> names;
  names.reserve(kOperations.size());
  for (const Entry& entry : kOperations) names.push_back(entry.name);
  return names;
}

}  // namespace lazuli
