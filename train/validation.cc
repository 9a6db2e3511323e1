#include "lazuli/train/validation.h"

#include <ranges>
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/runtime/fault_status.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/loss/composites.h"
#include "lazuli/ops/loss/mean_over_labels.h"
#include "lazuli/ops/loss/objective.h"
#include "lazuli/ops/reduction/reduce.h"
#include "lazuli/train/data/batch_kinds.h"
#include "lazuli/train/distributed/collectives.h"
#include "lazuli/train/step/batch_parts.h"
#include "lazuli/train/step/step_graphs.h"

namespace lazuli {
namespace {

double mean_of(const Array& values) {
  const int64_t count = values.shape().elements();
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += values.at(i);
  return sum / static_cast<double>(count);
}

/// Refuses a metric that mixes samples. A final mean is allowed, since averaging the batches' results by their sizes
/// gives the same.
absl::Status check_metrics(const Graph& graph, const std::vector<std::string>& metrics) {
  std::vector<int> roots;
  for (const std::string& name : metrics) {
    const TensorRef metric = graph.find(name);
    const Node& node = GraphData::node_behind(metric);
    const auto* const reduce = operation_as<Reduce>(node);
    const bool is_mean = reduce != nullptr && reduce->kind() == ReduceKind::kMean;
    roots.push_back(is_mean ? node.inputs[0] : GraphData::node_of(metric));
  }
  return check_divisible(GraphData::of(graph), roots);
}

/// If the samples reach `loss` only through one mean over labels, as when a penalty is added to it, returns that mean.
/// Otherwise it returns `loss`.
TensorRef sole_mean_over_labels(const TensorRef& loss) {
  GraphData& graph = *GraphData::of(loss);
  std::vector<bool> is_reached(graph.size());
  is_reached[GraphData::node_of(loss)] = true;
  std::vector<int> means;
  for (int index = GraphData::node_of(loss); index >= 0; --index) {
    const Node& node = graph.nodes[index];
    if (!is_reached[index]) continue;
    if (node.type.shape.count().depends_on(kBatch)) return loss;
    if (is_a<MeanOverLabels>(node)) {
      means.push_back(index);
    } else {
      for (const int input : node.inputs) is_reached[input] = true;
    }
  }
  return means.size() == 1 ? graph.ref(means[0]) : loss;
}

/// Runs a batch only so that a lack of memory, or a size that the graph cannot take, shows before the training. Failed
/// checks of values are left to the real pass, since the weights may yet change.
absl::Status try_batch(Program& program, const Arrays& inputs) {
  LZ_RETURN_IF_ERROR(program.bind(inputs));
  const absl::Status status = program.run();
  return absl::IsResourceExhausted(status) || absl::IsInvalidArgument(status) ? status : absl::OkStatus();
}

}  // namespace

Validation::Quantity Validation::add_quantity(const std::string& name, const TensorRef& values,
                                              const TensorRef& labels) {
  GraphData& graph = *GraphData::of(values);
  Quantity quantity = {.name = name, .values = "lazuli.values:" + name};
  graph.name_internally(quantity.values, values);
  if (labels.valid()) {
    quantity.labels = "lazuli.labels:" + name;
    graph.name_internally(quantity.labels, labels);
  }
  return quantity;
}

absl::StatusOr<Validation> Validation::create(const Trainer& trainer, const FitOptions& options) {
  LZ_ASSIGN_OR_RETURN(const Graph graph, with_chosen_loss(trainer.graph(), trainer.options()));
  std::vector<Quantity> quantities;
  for (const std::string& name : options.metrics) {
    TensorRef metric = graph.find(name);
    if (!metric.valid()) return error(absl::StatusCode::kNotFound, "the graph has no tensor %s", quote(name));
    if (const TensorRef labels = labels_behind(metric); labels.valid()) metric = mean_over_labels(metric, labels);
    quantities.push_back(add_quantity(name, metric, add_label_count(metric)));
  }
  LZ_ASSIGN_OR_RETURN(const TensorRef objective, add_objective(graph));
  quantities.push_back(add_quantity(kObjectiveName, objective, add_label_count(sole_mean_over_labels(graph.loss()))));

  std::vector<std::string> outputs;
  for (const Quantity& quantity : quantities) {
    outputs.push_back(quantity.values);
    if (!quantity.labels.empty()) outputs.push_back(quantity.labels);
  }
  LZ_ASSIGN_OR_RETURN(Program program,
                      Program::compile(graph, trainer.parameters(), {outputs, trainer.options().optimize}));

  const Data& data = *options.validation;
  const Group& group = trainer.options().group;
  const BatchOptions batching = {.batch = (options.batch - 1) / trainer.options().parts + 1,
                                 .shuffle = false,
                                 .decode_threads = options.decode_threads,
                                 .epochs = 1,
                                 .ranks = group.size(),
                                 .rank = group.rank()};
  LZ_ASSIGN_OR_RETURN(const auto batches, Batches::open(data, inputs_in(data, program), batching));
  LZ_ASSIGN_OR_RETURN(const Batch first, batches->next());
  if (!first.ends_epoch() || group.size() > 1) LZ_RETURN_IF_ERROR(check_metrics(graph, options.metrics));
  LZ_RETURN_IF_ERROR(try_batch(program, first.inputs));
  if (const auto* const groups = std::get_if<ArrayGroups>(&data)) {
    for (const Arrays& other : *groups | std::views::drop(1)) {
      LZ_ASSIGN_OR_RETURN(const auto of_group, Batches::open(other, inputs_in(other, program), batching));
      LZ_ASSIGN_OR_RETURN(const Batch batch, of_group->next());
      LZ_RETURN_IF_ERROR(try_batch(program, batch.inputs));
    }
  }

  LZ_ASSIGN_OR_RETURN(std::string identity, identity_of(data, inputs_in(data, program)));
  if (const auto* source = std::get_if<std::shared_ptr<const DataSource>>(&data)) {
    for (const auto& [name, value] : (*source)->settings()) identity += formatted(", %s %s", name, value);
  }
  return Validation(std::move(program), std::move(quantities), group, data, batching, std::move(identity));
}

absl::Status Validation::measure(Progress& progress, const std::function<bool()>& should_stop) {
  // One all-reduce sums everything: a weighted sum and its weight for each quantity, and last the number of ranks that
  // were told to stop.
  std::vector<double> sums(2 * quantities_.size() + 1);
  LZ_ASSIGN_OR_RETURN(const auto batches, Batches::open(data_, inputs_in(data_, program_), batching_));
  for (Batch batch; !batch.ends_epoch() && sums.back() == 0;) {
    LZ_ASSIGN_OR_RETURN(batch, batches->next());
    if (batch.share_end > batch.share_begin) LZ_RETURN_IF_ERROR(add_share(batch, sums));
    if (!batch.ends_epoch() && should_stop && should_stop()) sums.back() = 1;
  }

  LZ_RETURN_IF_ERROR(sum_on_all(group_, sums));
  if (sums.back() > 0) return absl::OkStatus();
  for (size_t i = 0; i < quantities_.size(); ++i) progress.metrics[quantities_[i].name] = sums[2 * i] / sums[2 * i + 1];
  progress.validation_loss = progress.metrics.extract(kObjectiveName).mapped();
  return absl::OkStatus();
}

absl::Status Validation::add_share(const Batch& batch, std::span<double> sums) {
  const auto in_batch = [&](int64_t row) { return batch.share_begin + row; };
  LZ_RETURN_IF_ERROR(program_.bind(batch.inputs));
  LZ_RETURN_IF_ERROR(with_data_row(renumber_sample(program_.run(), in_batch), batch));
  for (size_t i = 0; i < quantities_.size(); ++i) {
    auto weight = static_cast<double>(batch.share_end - batch.share_begin);
    if (!quantities_[i].labels.empty()) {
      LZ_ASSIGN_OR_RETURN(const Array labels, program_.read(quantities_[i].labels));
      weight = labels.at(0);
    }
    LZ_ASSIGN_OR_RETURN(const Array values, program_.read(quantities_[i].values));
    sums[2 * i] += weight * mean_of(values);
    sums[2 * i + 1] += weight;
  }
  return absl::OkStatus();
}

}  // namespace lazuli
