// A summary of some samples is a tensor [1, 3, channels]. Its rows are their share of the batch, their mean and their
// biased variance. Summaries can be pooled without the cancellation that sums of squares would suffer.
#include "lazuli/train/running_statistics.h"

#include <map>

#include "lazuli/base/text.h"
#include "lazuli/compiler/all_reduce.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/loss/objective.h"
#include "lazuli/ops/nn/batch_statistics.h"
#include "lazuli/ops/ops.h"
#include "lazuli/ops/shape/broadcast.h"
#include "lazuli/ops/shape/positions.h"
#include "lazuli/train/step_values.h"

namespace lazuli {
namespace {

enum SummaryRow : uint8_t { kShareRow, kMeanRow, kVarianceRow };

TensorRef row_of(const TensorRef& summaries, SummaryRow row) { return slice(summaries, 1, row, row + 1); }

TensorRef summary_of(const BatchStatistics& statistics) {
  const Shape row = {1, 1, statistics.mean.shape()[0]};
  const TensorRef share = StepValues::node(statistics.mean.graph(), StepValues::kShare, statistics.mean.dtype());
  return concat({broadcast_to(share, row), reshape(statistics.mean, row), reshape(statistics.variance, row)}, 1);
}

/// One summary of all that lie along the first axis. The variance is that within them plus that between their means.
TensorRef pooled(const TensorRef& summaries) {
  const TensorRef shares = row_of(summaries, kShareRow);
  const TensorRef means = row_of(summaries, kMeanRow);
  const TensorRef share = sum(shares, {0}, /*keepdims=*/true);
  const TensorRef weights = shares / share;
  const TensorRef average = sum(weights * means, {0}, /*keepdims=*/true);
  const TensorRef distances = where(weights, means - average, 0);
  const TensorRef spread = row_of(summaries, kVarianceRow) + square(distances);
  return concat({share, average, sum(weights * spread, {0}, /*keepdims=*/true)}, 1);
}

/// Every rank's summary. Each puts its own among zeros, so the sum over the ranks is exact.
TensorRef gathered(const TensorRef& summary, int ranks) {
  const Graph graph = summary.graph();
  const TensorRef is_own =
      equal(positions(graph, {ranks, 1, 1}), StepValues::node(graph, StepValues::kRank, DType::kI32));
  return all_reduce(where(is_own, summary, 0));
}

/// Replaces the mean and the variance of one part with those of the whole batch.
void pool_over_batch(BatchStatistics& statistics, const std::string& name, PartRole role, int ranks) {
  if (role == PartRole::kOnly && ranks == 1) return;
  TensorRef summary = carry(role, name, summary_of(statistics), [](const TensorRef& before, const TensorRef& own) {
    return pooled(concat({before, own}, 0));
  });
  if (ranks > 1) summary = pooled(gathered(summary, ranks));
  const Shape channels = statistics.mean.shape();
  statistics.mean = reshape(row_of(summary, kMeanRow), channels);
  statistics.variance = reshape(row_of(summary, kVarianceRow), channels);
}

/// The variance times n / (n - 1), for the n values that a channel has in the whole batch.
TensorRef unbiased_variance(const BatchStatistics& statistics) {
  const TensorRef& variance = statistics.variance;
  const auto per_sample = static_cast<double>(without_axis(statistics.input, 1).elements());
  if (!statistics.input.batched()) return variance * (per_sample / (per_sample - 1));
  const TensorRef count = per_sample * StepValues::node(variance.graph(), StepValues::kSamples, variance.dtype());
  return variance * (count / (count - 1));
}

}  // namespace

void add_running_statistics(const Graph& graph, const std::vector<int>& roots, PartRole role, int ranks) {
  GraphData& data = GraphData::of(graph);
  // By the parameter's node. Layers that share running statistics move them one after another.
  std::map<int, TensorRef> next_values;
  const auto move = [&](const TensorRef& running, const TensorRef& towards, double momentum) {
    TensorRef& value = next_values.try_emplace(GraphData::node_of(running), running).first->second;
    value = (1 - momentum) * value + momentum * towards;
  };
  for (const int node : batch_normalizations(data, roots)) {
    BatchStatistics statistics = add_batch_statistics(data.ref(node));
    pool_over_batch(statistics, "statistics." + std::to_string(node), role, ranks);
    move(statistics.running_mean, statistics.mean, statistics.momentum);
    move(statistics.running_variance, unbiased_variance(statistics), statistics.momentum);
  }

  // Only the last part commits, so that a step in which a part fails changes nothing.
  if (role == PartRole::kEarlier) return;
  for (const auto& [node, value] : next_values) {
    const TensorRef running = data.ref(node);
    GraphData::commit(running, require_finite(value, "the next value of " + quote(running.name())));
  }
}

}  // namespace lazuli
