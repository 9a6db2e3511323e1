#include "lazuli/train/validation.h"

#include "lazuli/device/collectives.h"
#include "lazuli/device/fault_status.h"
#include "lazuli/device/status.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/objective.h"
#include "lazuli/train/batch_kinds.h"
#include "lazuli/train/parts.h"
#include "lazuli/train/step_graphs.h"

namespace lazuli {
namespace {

double mean_of(const Array& values) {
  const int64_t count = values.shape().elements();
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += values.at(i);
  return sum / static_cast<double>(count);
}

/// The parts' results are averaged by their sizes, which is right for a mean over the batch too.
absl::Status check_metrics(const Graph& graph, const std::vector<std::string>& metrics) {
  std::vector<int> roots;
  for (const std::string& name : metrics) {
    const TensorRef metric = graph.find(name);
    const Node& node = GraphData::node_behind(metric);
    roots.push_back(kind_name(node) == "mean" ? node.inputs[0] : GraphData::node_of(metric));
  }
  return check_divisible(GraphData::of(graph), roots);
}

}  // namespace

absl::StatusOr<Validation> Validation::create(const Trainer& trainer, const FitOptions& options) {
  std::vector<std::string> metrics = options.metrics;
  LZ_ASSIGN_OR_RETURN(const Graph graph, with_chosen_loss(trainer.graph(), trainer.options()));
  LZ_ASSIGN_OR_RETURN(const TensorRef objective, add_objective(graph));
  GraphData::of(graph).name_internally(kObjectiveName, objective);
  metrics.emplace_back(kObjectiveName);
  LZ_ASSIGN_OR_RETURN(Program program,
                      Program::compile(graph, trainer.parameters(), {metrics, trainer.options().optimize}));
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

  LZ_ASSIGN_OR_RETURN(std::string identity, identity_of(data, inputs_in(data, program)));
  if (const auto* source = std::get_if<std::shared_ptr<const DataSource>>(&data)) {
    for (const auto& [name, value] : (*source)->settings()) identity += formatted(", %s %s", name, value);
  }
  return Validation(std::move(program), group, data, batching, std::move(identity));
}

absl::Status Validation::measure(Progress& progress, const std::function<bool()>& should_stop) {
  const std::vector<NamedType>& outputs = program_.outputs();
  // For each output, and then the samples, and the ranks that have broken off.
  std::vector<double> sums(outputs.size() + 2);
  double& samples = sums[outputs.size()];
  LZ_ASSIGN_OR_RETURN(const auto batches, Batches::open(data_, inputs_in(data_, program_), batching_));
  for (Batch batch; !batch.ends_epoch() && sums.back() == 0;) {
    LZ_ASSIGN_OR_RETURN(batch, batches->next());
    if (batch.share_end > batch.share_begin) LZ_RETURN_IF_ERROR(add_share(batch, sums));
    if (!batch.ends_epoch() && should_stop && should_stop()) sums.back() = 1;
  }
  LZ_RETURN_IF_ERROR(sum_on_all(group_, sums));
  if (sums.back() > 0) return absl::OkStatus();
  for (size_t i = 0; i < outputs.size(); ++i) progress.metrics[outputs[i].name] = sums[i] / samples;
  progress.validation_loss = progress.metrics.extract(kObjectiveName).mapped();
  return absl::OkStatus();
}

absl::Status Validation::add_share(const Batch& batch, std::span<double> sums) {
  const auto samples = static_cast<double>(batch.share_end - batch.share_begin);
  const auto in_batch = [&](int64_t row) { return batch.share_begin + row; };
  LZ_RETURN_IF_ERROR(program_.bind(batch.inputs));
  LZ_RETURN_IF_ERROR(with_data_row(renumber_sample(program_.run(), in_batch), batch));
  auto sum = sums.begin();
  for (const NamedType& output : program_.outputs()) {
    LZ_ASSIGN_OR_RETURN(const Array values, program_.read(output.name));
    *sum++ += samples * mean_of(values);
  }
  *sum += samples;
  return absl::OkStatus();
}

}  // namespace lazuli
