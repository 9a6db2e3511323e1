#include "lazuli/ops/nn/batch_norm.h"

#include "lazuli/base/text.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/nn/batch_statistics.h"
#include "lazuli/ops/nn/channel_moments.h"
#include "lazuli/ops/nn/epsilon.h"
#include "lazuli/ops/ops.h"
#include "lazuli/ops/shape/channels_last.h"

namespace lazuli {
namespace {

enum BatchNormInput : uint8_t { kX, kScale, kBias, kMean, kVariance };

bool is_frozen_parameter(const TensorRef& tensor) {
  return tensor.valid() && GraphData::node_behind(tensor).kind == NodeKind::kParameter && !tensor.trainable();
}

absl::StatusOr<TensorType> batch_norm_type(const BatchNormOptions& options, bool can_move_statistics, Operands inputs) {
  LZ_RETURN_IF_ERROR(expect_floats(inputs));
  LZ_RETURN_IF_ERROR(check_epsilon(options.epsilon));
  const bool is_share = options.momentum >= 0 && options.momentum <= 1;
  if (!is_share) return invalid("momentum must be 0 to 1, not %g", options.momentum);
  const Shape& x = inputs[kX].shape();
  if (x.rank() < 2) return invalid("x must be [batch, channels, ...], not %s", x.to_string());
  constexpr std::array kRoles = {"x", "the scale", "the bias", "the running mean", "the running variance"};
  for (int i = kScale; i <= kVariance; ++i) LZ_RETURN_IF_ERROR(expect_shape(kRoles[i], inputs[i], {x[1]}));
  if (!can_move_statistics && !options.frozen_statistics)
    return invalid("the running mean and variance must be frozen parameters");
  return inputs[kX].type;
}

TensorRef with_enough_values(const TensorRef& statistic, const Shape& x, const std::string& name) {
  const std::string subject = name.empty() ? "batch_norm" : "batch_norm " + quote(name);
  return with_batch_check(statistic, subject + ", " + x.to_string(), [=](int64_t batch) {
    const int64_t values = x.elements(batch) / x[1];
    if (values > 1) return absl::OkStatus();
    return invalid("%s: training needs at least 2 values a channel, but %s has %d", subject,
                   x.at_batch(batch).to_string(), values);
  });
}

TensorRef add_moment(const TensorRef& x, TensorRef ChannelMoments::* moment) {
  const auto shape_rule = [](Operands inputs) -> absl::StatusOr<TensorType> {
    return TensorType{inputs[kX].type.dtype, {inputs[kX].shape()[1]}};
  };
  const auto rewrite = [moment](const Rewrite& in) { return moments_of(channels_last(in[kX])).*moment; };
  return add_composite("batch_moment", {}, {x}, shape_rule, rewrite);
}

const Attribute* find_setting(const Node& node, std::string_view name) {
  const Attributes& attributes = node.operation->attributes;
  const auto found = std::ranges::find(attributes, name, &Attributes::value_type::first);
  return found == attributes.end() ? nullptr : &found->second;
}

TensorRef by_batch(const BatchNormOptions& options, const Rewrite& in, const TensorRef& x) {
  const ChannelMoments moments = moments_of(x);
  const TensorRef deviation =
      with_enough_values(moments.deviation_in_units(options.epsilon), in[kX].shape(), in.node.name);
  return normalize_channels(x, in[kScale], in[kBias], moments, deviation);
}

/// It is not folded into the weights before it: that would scale a layer's rounding error before the mean is
/// subtracted. As a product's epilogue it costs little, and adding is what the product can take on itself.
TensorRef by_running_statistics(const BatchNormOptions& options, const Rewrite& in, const TensorRef& x) {
  const TensorRef factor = in[kScale] / sqrt(in[kVariance] + options.epsilon);
  return (x + -in[kMean]) * factor + in[kBias];
}

}  // namespace

TensorRef batch_norm(const Arg& x, const Arg& scale, const Arg& bias, const Arg& running_mean,
                     const Arg& running_variance, const BatchNormOptions& options) {
  const bool frozen = is_frozen_parameter(running_mean.tensor()) && is_frozen_parameter(running_variance.tensor());
  const auto rewrite = [options](const Rewrite& in) {
    const bool goes_by_batch = in.context.mode().training && !options.frozen_statistics;
    return channels_first((goes_by_batch ? by_batch : by_running_statistics)(options, in, channels_last(in[kX])));
  };
  Attributes attributes = {{"momentum", options.momentum}, {"epsilon", options.epsilon}};
  if (options.frozen_statistics) attributes.emplace_back("frozen_statistics", true);
  return add_composite("batch_norm", attributes, {x, scale, bias, running_mean, running_variance},
                       std::bind_front(batch_norm_type, options, frozen), rewrite);
}

std::vector<int> batch_normalizations(const GraphData& graph, const std::vector<int>& roots) {
  const std::vector<bool> is_needed = graph.ancestors(roots);
  std::vector<int> found;
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (is_needed[index] && is_operation(node, "batch_norm") && find_setting(node, "frozen_statistics") == nullptr)
      found.push_back(index);
  }
  return found;
}

BatchStatistics add_batch_statistics(const TensorRef& normalized) {
  const TensorRef x = GraphData::input_of(normalized, kX);
  const double momentum = std::get<double>(*find_setting(GraphData::node_behind(normalized), "momentum"));
  return {.input = x.shape(),
          .mean = add_moment(x, &ChannelMoments::mean),
          .variance = add_moment(x, &ChannelMoments::variance),
          .running_mean = GraphData::input_of(normalized, kMean),
          .running_variance = GraphData::input_of(normalized, kVariance),
          .momentum = momentum};
}

}  // namespace lazuli
