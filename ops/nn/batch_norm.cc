#include "lazuli/ops/nn/batch_norm.h"

#include "lazuli/base/text.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/nn/batch_statistics.h"
#include "lazuli/ops/nn/channel_moments.h"
#include "lazuli/ops/nn/composites.h"
#include "lazuli/ops/nn/epsilon.h"
#include "lazuli/ops/shape/batch_check.h"
#include "lazuli/ops/shape/channels_last.h"

namespace lazuli {
namespace {

bool is_frozen_parameter(const TensorRef& tensor) {
  return tensor.valid() && GraphData::node_behind(tensor).kind == NodeKind::kParameter && !tensor.trainable();
}

/// Returns `statistic` behind a check. The check fails the run if each channel of `x` has only one value at that batch
/// size, since the variance would then be 0. `name` is the node's name, for the message.
TensorRef with_enough_values(const TensorRef& statistic, const Shape& x, const std::string& name) {
  const std::string subject = name.empty() ? "batch_norm" : "batch_norm " + quote(name);
  return with_batch_check(statistic, {{"", subject}, {"", x.sizes()}}, [=](int64_t batch) {
    const int64_t values = x.elements(batch) / x[1];
    if (values > 1) return absl::OkStatus();
    return invalid("%s: training needs at least 2 values a channel, but %s has %d", subject,
                   x.at_batch(batch).to_string(), values);
  });
}

/// The mean or the variance of each channel. It decomposes into the very nodes that BatchNorm does, so that common
/// subexpression elimination computes them once. Inputs: x.
class BatchMoment final : public Composite {
 public:
  explicit BatchMoment(TensorRef ChannelMoments::* moment) : moment_(moment) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{inputs[0].type.dtype, {inputs[0].shape()[1]}};
  }
  TensorRef decompose(const Decomposition& node) const override { return moments_of(channels_last(node[0])).*moment_; }

 private:
  TensorRef ChannelMoments::* moment_;
};

}  // namespace

absl::StatusOr<TensorType> BatchNorm::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_floats(inputs));
  LZ_RETURN_IF_ERROR(check_epsilon(options_.epsilon));
  const bool is_share = options_.momentum >= 0 && options_.momentum <= 1;
  if (!is_share) return invalid("momentum must be 0 to 1, not %g", options_.momentum);

  const Shape& x = inputs[kX].shape();
  if (x.rank() < 2) return invalid("x must be [batch, channels, ...], not %s", x.to_string());
  constexpr std::array kRoles = {"x", "the scale", "the bias", "the running mean", "the running variance"};
  for (int i = kScale; i <= kRunningVariance; ++i) LZ_RETURN_IF_ERROR(expect_shape(kRoles[i], inputs[i], {x[1]}));

  if (!can_update_statistics_ && !options_.frozen_statistics)
    return invalid("the running mean and variance must be frozen parameters");
  return inputs[kX].type;
}

TensorRef BatchNorm::decompose(const Decomposition& node) const {
  if (node.training && !options_.frozen_statistics) {
    const TensorRef x = channels_last(node[kX]);
    const ChannelMoments moments = moments_of(x);
    const TensorRef deviation =
        with_enough_values(moments.deviation_in_units(options_.epsilon), node[kX].shape(), node.name);
    return channels_first(normalize_channels(x, node[kScale], node[kBias], moments, deviation));
  }

  // Normalise with the running statistics. The factor is not folded into the weights of the layer before, since that
  // would scale the layer's rounding error before the mean is subtracted. These operations cost little once they are
  // fused into a matmul's epilogue. The mean is negated and added because a matmul kernel can add a bias itself.
  const TensorRef factor = node[kScale] / sqrt(node[kRunningVariance] + options_.epsilon);
  const Shape x = node[kX].shape();
  const auto along_channels = [&](const TensorRef& values) {
    return reshape(values, with_size(Shape(Sizes(x.rank() - 1, 1)), 0, x[1]));
  };
  return (node[kX] + along_channels(-node[kRunningMean])) * along_channels(factor) + along_channels(node[kBias]);
}

TensorRef batch_norm(const Arg& x, const Arg& scale, const Arg& bias, const Arg& running_mean,
                     const Arg& running_variance, const BatchNormOptions& options) {
  Attributes attributes = {{"momentum", options.momentum}, {"epsilon", options.epsilon}};
  if (options.frozen_statistics) attributes.emplace_back("frozen_statistics", true);

  const bool can_update_statistics =
      is_frozen_parameter(running_mean.tensor()) && is_frozen_parameter(running_variance.tensor());
  return add_composite("batch_norm", attributes, std::make_shared<BatchNorm>(options, can_update_statistics),
                       {x, scale, bias, running_mean, running_variance});
}

std::vector<int> batch_normalizations(const GraphData& graph, const std::vector<int>& roots) {
  const std::vector<bool> is_needed = graph.ancestors(roots);
  std::vector<int> found;
  for (int index = 0; index < graph.size(); ++index) {
    const auto* const norm = operation_as<BatchNorm>(graph.nodes[index]);
    if (is_needed[index] && norm != nullptr && !norm->options().frozen_statistics) found.push_back(index);
  }
  return found;
}

BatchStatistics add_batch_statistics(const TensorRef& normalized) {
  const std::vector<TensorRef> inputs = inputs_of(normalized);
  const TensorRef& given = inputs[BatchNorm::kX];
  const TensorRef x = is_narrow(given.dtype()) ? cast(given, DType::kF32) : given;
  return {
      .input = x.shape(),
      .mean = add_composite("batch_mean", {}, std::make_shared<BatchMoment>(&ChannelMoments::mean), {x}),
      .variance = add_composite("batch_variance", {}, std::make_shared<BatchMoment>(&ChannelMoments::variance), {x}),
      .running_mean = inputs[BatchNorm::kRunningMean],
      .running_variance = inputs[BatchNorm::kRunningVariance],
      .momentum = operation_as<BatchNorm>(normalized)->options().momentum};
}

}  // namespace lazuli
