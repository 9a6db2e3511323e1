#include "lazuli/train/validation.h"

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
  const BatchOptions batching = {.batch = (options.batch - 1) / trainer.options().parts + 1,
                                 .shuffle = false,
                                 .decode_threads = options.decode_threads,
                                 .epochs = 1};
  LZ_ASSIGN_OR_RETURN(const auto batches, Batches::open(data, program.inputs(), batching));
  LZ_ASSIGN_OR_RETURN(const Batch first, batches->next());
  if (!first.ends_epoch()) LZ_RETURN_IF_ERROR(check_metrics(graph, options.metrics));

  LZ_ASSIGN_OR_RETURN(std::string identity, identity_of(data, program.inputs()));
  if (const auto* source = std::get_if<std::shared_ptr<const DataSource>>(&data)) {
    for (const auto& [name, value] : (*source)->settings()) absl::StrAppendFormat(&identity, ", %s %s", name, value);
  }
  return Validation(std::move(program), data, batching, std::move(identity));
}

absl::Status Validation::measure(Progress& progress, const std::function<bool()>& should_stop) {
  LZ_ASSIGN_OR_RETURN(const auto batches, Batches::open(data_, program_.inputs(), batching_));
  std::map<std::string, double> sums;
  int64_t samples = 0;
  for (Batch batch; !batch.ends_epoch(); samples += batch.samples) {
    if (samples > 0 && should_stop && should_stop()) return absl::OkStatus();
    LZ_ASSIGN_OR_RETURN(batch, batches->next());
    LZ_RETURN_IF_ERROR(program_.bind(batch.inputs));
    LZ_RETURN_IF_ERROR(with_data_row(program_.run(), batch));
    for (const NamedType& output : program_.outputs()) {
      LZ_ASSIGN_OR_RETURN(const Array values, program_.read(output.name));
      sums[output.name] += static_cast<double>(batch.samples) * mean_of(values);
    }
  }
  for (const auto& [name, total] : sums) progress.metrics[name] = total / static_cast<double>(samples);
  progress.validation_loss = progress.metrics.extract(kObjectiveName).mapped();
  return absl::OkStatus();
}

}  // namespace lazuli
