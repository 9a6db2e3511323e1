#include "lazuli/ops/registry.h"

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
  if (!in.has("length") || !stack.valid() || stack.shape().dim(static_cast<int>(axis)) == in.size("length"))
    return stack;
  return GraphData::of(stack)->fail("stack_steps", invalid("the length must be that of the loop"), {});
}

TensorRef read_win_rate_loss(In in) {
  if (in.input_count() <= 4) return win_rate_loss(in[0], in[1], in[2], in[3]);
  return win_rate_loss(in[0], in[1], in[2], in[3], {in[4], in[5], in[6], in[7], in[8], in[9]});
}

struct Entry {
  std::string_view name;
  TensorRef (*build)(In in);
};

constexpr auto kOperations = std::to_array<Entry>({
    {"abs", of_one<abs>},
    {"abs_pow", [](In in) { return abs_pow(in[0], in.number("power")); }},
    {"abs_power_error", [](In in) { return abs_power_error(in[0], in[1], in.number("power")); }},
    {"accuracy", of_two<accuracy>},
    {"acos", of_one<acos>},
    {"acosh", of_one<acosh>},
    {"add", of_two<add>},
    {"arange", [](In in) { return arange(in.graph(), in.size("count")); }},
    {"argmax", [](In in) { return argmax(in[0], in.integer("axis", -1), in.flag("keepdims", false)); }},
    {"argsort", read_argsort},
    {"asin", of_one<asin>},
    {"asinh", of_one<asinh>},
    {"atan", of_one<atan>},
    {"atan2", of_two<atan2>},
    {"atanh", of_one<atanh>},
    {"attention", read_attention},
    {"avg_pool2d", pool<avg_pool2d, 2>},
    {"avg_pool3d", pool<avg_pool3d, 3>},
    {"batch_norm", read_batch_norm},
    {"binary_cross_entropy_with_logits", of_two<binary_cross_entropy_with_logits>},
    {"bitwise_and", of_two<bitwise_and>},
    {"bitwise_or", of_two<bitwise_or>},
    {"bitwise_xor", of_two<bitwise_xor>},
    {"broadcast_to", [](In in) { return broadcast_to(in[0], in.shape("shape")); }},
    {"carry", of_two<carry>},
    {"cast", [](In in) { return cast(in[0], in.dtype("dtype")); }},
    {"check_finite", [](In in) { return check_finite(in[0], in.text("subject")); }},
    {"choose", [](In in) { return choose(in.size("condition"), in[0], in[1]); }},
    {"clamp", [](In in) { return clamp(in[0], in.number("min"), in.number("max")); }},
    {"concat", [](In in) { return concat(in.all_inputs(), in.integer("axis")); }},
    {"constant", read_constant},
    {"conv1d", convolution<conv1d, conv1d, 1, false>},
    {"conv2d", convolution<conv2d, conv2d, 2, false>},
    {"conv3d", convolution<conv3d, conv3d, 3, false>},
    {"conv_transpose1d", convolution<conv_transpose1d, conv_transpose1d, 1, true>},
    {"conv_transpose2d", convolution<conv_transpose2d, conv_transpose2d, 2, true>},
    {"conv_transpose3d", convolution<conv_transpose3d, conv_transpose3d, 3, true>},
    {"cos", of_one<cos>},
    {"cosh", of_one<cosh>},
    {"crelu", of_one<crelu>},
    {"cross_entropy", of_two<cross_entropy>},
    {"cumsum", [](In in) { return cumsum(in[0], in.integer("axis")); }},
    {"dequantize", of_three<dequantize>},
    {"dequantize_blocks", of_two<dequantize_blocks>},
    {"dft", [](In in) { return dft(in[0], in.flag("inverse", false), in.flag("onesided", false)); }},
    {"div", of_two<div>},
    {"dropout", [](In in) { return dropout(in[0], in.number("p", 0.5)); }},
    {"einsum", [](In in) { return einsum(in.text("equation"), in.all_inputs()); }},
    {"embedding", of_two<embedding>},
    {"end_loop", [](In in) { return end_loop(in.all_inputs()); }},
    {"ensure_shape", [](In in) { return ensure_shape(in[0], in.shape("shape")); }},
    {"equal", of_two<equal>},
    {"erf", of_one<erf>},
    {"exp", of_one<exp>},
    {"expm1", of_one<expm1>},
    {"fake_quantize", read_fake_quantize},
    {"final_state", of_two<final_state>},
    {"fmod", of_two<fmod>},
    {"gather", [](In in) { return gather(in[0], in[1], in.integer("axis")); }},
    {"gelu", of_one<gelu>},
    {"gelu_tanh", of_one<gelu_tanh>},
    {"global_avg_pool", [](In in) { return global_avg_pool(in[0], in.flag("keepdims", false)); }},
    {"global_max_pool", [](In in) { return global_max_pool(in[0], in.flag("keepdims", false)); }},
    {"gradient", of_two<gradient>},
    {"greater", of_two<greater>},
    {"greater_equal", of_two<greater_equal>},
    {"identity", of_one<identity>},
    {"index_scatter", scattering<index_scatter>},
    {"index_select", [](In in) { return index_select(in[0], in[1], in.integer("axis")); }},
    {"integer_conv", read_integer_conv},
    {"integer_matmul", [](In in) { return integer_matmul(in[0], in[1], in[2], in[3]); }},
    {"layer_norm", [](In in) { return layer_norm(in[0], in[1], in[2], in.number("epsilon", 1e-5)); }},
    {"leaky_relu", [](In in) { return leaky_relu(in[0], in.number("negative_slope", 0.01)); }},
    {"less", of_two<less>},
    {"less_equal", of_two<less_equal>},
    {"log", of_one<log>},
    {"log1p", of_one<log1p>},
    {"log_softmax", over_rows<log_softmax>},
    {"loop", read_loop},
    {"matmul", of_two<matmul>},
    {"max", reduction<max>},
    {"max_pool2d", pool<max_pool2d, 2>},
    {"max_pool3d", pool<max_pool3d, 3>},
    {"maximum", of_two<maximum>},
    {"mean", reduction<mean>},
    {"mean_over_labels", of_two<mean_over_labels>},
    {"measure", [](In in) { return measure(in[0], in.text("dim")); }},
    {"min", reduction<min>},
    {"minimum", of_two<minimum>},
    {"mul", of_two<mul>},
    {"neg", of_one<neg>},
    {"nll_loss", [](In in) { return nll_loss(in[0], in[1], in.integer("axis", -1)); }},
    {"non_max_suppression", [](In in) { return non_max_suppression(in[0], in[1], in.size("count"), in[2], in[3]); }},
    {"nonzero", [](In in) { return nonzero(in[0], in.size("count")); }},
    {"not_equal", of_two<not_equal>},
    {"pad", read_pad},
    {"pairwise_mul", of_one<pairwise_mul>},
    {"pow", of_two<pow>},
    {"quantize", of_three<quantize>},
    {"random_normal", of_one<random_normal>},
    {"random_uniform", of_one<random_uniform>},
    {"relu", of_one<relu>},
    {"remainder", of_two<remainder>},
    {"repeat", [](In in) { return repeat(in[0], in.integer("axis"), in.size("times")); }},
    {"reshape", [](In in) { return reshape(in[0], in.shape("shape")); }},
    {"resize", read_resize},
    {"rms_norm", read_rms_norm},
    {"scatter", scattering<scatter>},
    {"screlu", of_one<screlu>},
    {"select", [](In in) { return select(in[0], in[1], in.integer("buckets")); }},
    {"sigmoid", of_one<sigmoid>},
    {"silu", of_one<silu>},
    {"sin", of_one<sin>},
    {"sinh", of_one<sinh>},
    {"slice", [](In in) { return slice(in[0], in.integer("axis"), in.size("start"), in.size("stop")); }},
    {"softmax", over_rows<softmax>},
    {"softmax_cross_entropy", of_two<softmax_cross_entropy>},
    {"softplus", [](In in) { return softplus(in[0], in.number("beta", 1), in.number("threshold", 20)); }},
    {"sparse_matmul",
     [](In in) { return in.input_count() > 2 ? sparse_matmul(in[0], in[1], in[2]) : sparse_matmul(in[0], in[1]); }},
    {"sqrrelu", of_one<sqrrelu>},
    {"sqrt", of_one<sqrt>},
    {"square", of_one<square>},
    {"stack_steps", read_stack_steps},
    {"step_slice", [](In in) { return step_slice(in[0], in[1], in.integer("axis")); }},
    {"stft", [](In in) { return stft(in[0], in[1], in.integer("hop"), in.flag("onesided", true)); }},
    {"stop_gradient", of_one<stop_gradient>},
    {"sub", of_two<sub>},
    {"sum", reduction<sum>},
    {"take", [](In in) { return take(in[0], in[1], in.number("fill", 0)); }},
    {"tan", of_one<tan>},
    {"tanh", of_one<tanh>},
    {"transpose", [](In in) { return transpose(in[0], in.integers("axes")); }},
    {"unique_inverse", [](In in) { return unique_inverse(in[0], in.integer("axis", 0), in.flag("sorted", true)); }},
    {"where", of_three<where>},
    {"win_rate_loss", read_win_rate_loss},
    {"zeros", [](In in) { return zeros(in.graph(), in.shape("shape"), in.dtype("dtype", DType::kF32)); }},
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

std::vector<std::string_view> operation_names() {
  std::vector<std::string_view> names;
  names.reserve(kOperations.size());
  for (const Entry& entry : kOperations) names.push_back(entry.name);
  return names;
}

}  // namespace lazuli
