#include "lazuli/ops/registry.h"

#include <algorithm>
#include <array>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/basic_operations.h"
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

template <WithoutBias kWithout, WithBias kWith, size_t kAxes, bool kTransposed>
TensorRef convolution(In in) {
  const auto setting = [&](const char* name, int64_t otherwise) {
    return PerAxis(in.integers(name, kAxes, Sizes(kAxes, otherwise)));
  };
  const ConvOptions options = {setting("stride", 1), setting("padding", 0), setting("dilation", 1),
                               in.integer("groups", 1), kTransposed ? setting("output_padding", 0) : 0};
  return in.input_count() > 2 ? kWith(in[0], in[1], in[2], options) : kWithout(in[0], in[1], options);
}

template <TensorRef (*kBuild)(const Arg&, const PerAxis&, const PoolOptions&)>
TensorRef pool(In in) {
  const Sizes size = in.integers("size", 2);
  return kBuild(in[0], PerAxis(size),
                {PerAxis(in.integers("stride", 2, size)), PerAxis(in.integers("padding", 2, Sizes{0, 0}))});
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
    {"add", of_two<add>},
    {"arange", [](In in) { return arange(in.graph(), in.size("count")); }},
    {"argmax", [](In in) { return argmax(in[0], in.integer("axis", -1), in.flag("keepdims", false)); }},
    {"attention", read_attention},
    {"avg_pool2d", pool<avg_pool2d>},
    {"batch_norm", read_batch_norm},
    {"binary_cross_entropy_with_logits", of_two<binary_cross_entropy_with_logits>},
    {"broadcast_to", [](In in) { return broadcast_to(in[0], in.shape("shape")); }},
    {"cast", [](In in) { return cast(in[0], in.dtype("dtype")); }},
    {"check_finite", [](In in) { return check_finite(in[0], in.text("subject")); }},
    {"clamp", [](In in) { return clamp(in[0], in.number("min"), in.number("max")); }},
    {"concat", [](In in) { return concat(in.all_inputs(), in.integer("axis")); }},
    {"constant", read_constant},
    {"conv1d", convolution<conv1d, conv1d, 1, false>},
    {"conv2d", convolution<conv2d, conv2d, 2, false>},
    {"conv_transpose1d", convolution<conv_transpose1d, conv_transpose1d, 1, true>},
    {"conv_transpose2d", convolution<conv_transpose2d, conv_transpose2d, 2, true>},
    {"cos", of_one<cos>},
    {"crelu", of_one<crelu>},
    {"cross_entropy", of_two<cross_entropy>},
    {"cumsum", [](In in) { return cumsum(in[0], in.integer("axis")); }},
    {"div", of_two<div>},
    {"dropout", [](In in) { return dropout(in[0], in.number("p", 0.5)); }},
    {"embedding", of_two<embedding>},
    {"ensure_shape", [](In in) { return ensure_shape(in[0], in.shape("shape")); }},
    {"equal", of_two<equal>},
    {"erf", of_one<erf>},
    {"exp", of_one<exp>},
    {"fake_quantize", read_fake_quantize},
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
    {"index_select", [](In in) { return index_select(in[0], in[1], in.integer("axis")); }},
    {"layer_norm", [](In in) { return layer_norm(in[0], in[1], in[2], in.number("epsilon", 1e-5)); }},
    {"leaky_relu", [](In in) { return leaky_relu(in[0], in.number("negative_slope", 0.01)); }},
    {"less", of_two<less>},
    {"less_equal", of_two<less_equal>},
    {"log", of_one<log>},
    {"log_softmax", over_rows<log_softmax>},
    {"matmul", of_two<matmul>},
    {"max", reduction<max>},
    {"max_pool2d", pool<max_pool2d>},
    {"maximum", of_two<maximum>},
    {"mean", reduction<mean>},
    {"mean_over_labels", of_two<mean_over_labels>},
    {"min", reduction<min>},
    {"minimum", of_two<minimum>},
    {"mul", of_two<mul>},
    {"neg", of_one<neg>},
    {"nll_loss", [](In in) { return nll_loss(in[0], in[1], in.integer("axis", -1)); }},
    {"not_equal", of_two<not_equal>},
    {"pad", read_pad},
    {"pairwise_mul", of_one<pairwise_mul>},
    {"pow", of_two<pow>},
    {"relu", of_one<relu>},
    {"remainder", of_two<remainder>},
    {"repeat", [](In in) { return repeat(in[0], in.integer("axis"), in.size("times")); }},
    {"reshape", [](In in) { return reshape(in[0], in.shape("shape")); }},
    {"resize", read_resize},
    {"rms_norm", read_rms_norm},
    {"screlu", of_one<screlu>},
    {"select", [](In in) { return select(in[0], in[1], in.integer("buckets")); }},
    {"sigmoid", of_one<sigmoid>},
    {"silu", of_one<silu>},
    {"sin", of_one<sin>},
    {"slice", [](In in) { return slice(in[0], in.integer("axis"), in.size("start"), in.size("stop")); }},
    {"softmax", over_rows<softmax>},
    {"softmax_cross_entropy", of_two<softmax_cross_entropy>},
    {"softplus", [](In in) { return softplus(in[0], in.number("beta", 1), in.number("threshold", 20)); }},
    {"sparse_matmul",
     [](In in) { return in.input_count() > 2 ? sparse_matmul(in[0], in[1], in[2]) : sparse_matmul(in[0], in[1]); }},
    {"sqrrelu", of_one<sqrrelu>},
    {"sqrt", of_one<sqrt>},
    {"square", of_one<square>},
    {"stop_gradient", of_one<stop_gradient>},
    {"sub", of_two<sub>},
    {"sum", reduction<sum>},
    {"take", [](In in) { return take(in[0], in[1], in.number("fill", 0)); }},
    {"tanh", of_one<tanh>},
    {"transpose", [](In in) { return transpose(in[0], in.integers("axes")); }},
    {"where", [](In in) { return where(in[0], in[1], in[2]); }},
    {"win_rate_loss", read_win_rate_loss},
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
