// A summary of some samples is a tensor [1, 3, channels]. Its rows are their share of the batch, their mean and their
// biased variance. Summaries can be pooled without the cancellation that sums of squares would suffer.
#include "lazuli/train/step/running_statistics.h"

#include <map>

#include "lazuli/base/text.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/loss/objective.h"
#include "lazuli/ops/nn/batch_statistics.h"
#include "lazuli/ops/ops.h"
#include "lazuli/ops/shape/positions.h"
#include "lazuli/ops/shape/sum_to.h"
#include "lazuli/train/distributed/all_reduce.h"
#include "lazuli/train/step/step_values.h"

namespace lazuli {
namespace {

enum SummaryRow : uint8_t { kShareRow, kMeanRow, kVarianceRow };

TensorRef row_of(const TensorRef& summaries, SummaryRow row) { return slice(summaries, 1, row, row + 1); }

TensorRef summary_of(const BatchStatistics& statistics) {
  const Shape row = {1, 1, statistics.mean.shape()[0]};
  const TensorRef share = StepValues::node(statistics.mean.graph(), StepValues::kShare, statistics.mean.dtype());
  return concat({broadcast_to(share, row), reshape(statistics.mean, row), reshape(statistics.variance, row)}, 1);
}

/// Merges the summaries that lie along the first axis. By the law of total variance,
///
///   mean = sum(w * means)
///   variance = sum(w * (variances + (means - mean)^2))
///
/// where w are their shares, scaled to sum to 1.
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

/// An all-gather of every rank's summary. Each rank puts its own among zeros, so the sum over the ranks is exact.
TensorRef gathered(const TensorRef& summary, int ranks) {
  const Graph graph = summary.graph();
  const TensorRef is_own =
      equal(positions(graph, {ranks, 1, 1}), StepValues::node(graph, StepValues::kRank, DType::kI32));
  return all_reduce(where(is_own, summary, 0));
}

/// Replaces the mean and the variance of one part with those of the whole batch.
void pool_over_batch(BatchStatistics& statistics, const std::string& name, PartRole role, int ranks) {
  if (role == PartRole::kOnly && ranks == 1) return;
  TensorRef summary = accumulate(role, name, summary_of(statistics), [](const TensorRef& before, const TensorRef& own) {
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
  Graph graph = variance.graph();
  const bool is_batched = statistics.input.batched();
  const Dim per_sample = without_axis(is_batched ? with_size(statistics.input, 0, 1) : statistics.input, 1).count();
  TensorRef count = graph.constant(per_sample, variance.dtype());
  if (is_batched) count = count * StepValues::node(graph, StepValues::kSamples, variance.dtype());
  return variance * (count / (count - 1));
}

}  // namespace

void add_running_statistics(const Graph& graph, const std::vector<int>& roots, PartRole role, int ranks) {
  GraphData& data = GraphData::of(graph);

  // The next value of each running statistic, by its parameter's node. Layers that share running statistics update them
  // one after another.
  std::map<int, TensorRef> next_values;
  const auto move = [&](const TensorRef& running, const TensorRef& towards, double momentum) {
    TensorRef& value = next_values[GraphData::node_of(running)];
    if (!value.valid()) value = is_narrow(running.dtype()) ? cast(running, towards.dtype()) : running;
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
    const TensorRef stored = is_narrow(running.dtype()) ? cast(value, running.dtype()) : value;
    GraphData::commit(running, require_finite(stored, "the next value of " + quote(running.name())));
  }
}

}  // namespace lazuli
