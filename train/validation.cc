#include "lazuli/train/validation.h"

#include "lazuli/device/status.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/objective.h"
#include "lazuli/train/parts.h"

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
  const Graph graph = trainer.graph().clone();
  LZ_ASSIGN_OR_RETURN(const TensorRef objective, add_objective(graph));
  GraphData::of(graph).name_internally(kObjectiveName, objective);
  metrics.emplace_back(kObjectiveName);
  LZ_ASSIGN_OR_RETURN(Program program,
                      Program::compile(graph, trainer.parameters(), {metrics, trainer.options().optimize}));
  LZ_ASSIGN_OR_RETURN(DataSet set, DataSet::create_nonempty(*options.validation, program.inputs()));
  if (set.samples() > options.batch) LZ_RETURN_IF_ERROR(check_metrics(graph, options.metrics));
  return Validation(std::move(program), std::move(set));
}

absl::Status Validation::measure(int64_t batch, Progress& progress) {
  const auto collect = [&](const Part& part) -> absl::Status {
    for (const NamedType& output : program_.outputs()) {
      LZ_ASSIGN_OR_RETURN(const Array values, program_.read(output.name));
      progress.metrics[output.name] += part.share * mean_of(values);
    }
    return absl::OkStatus();
  };
  LZ_RETURN_IF_ERROR(run_in_parts(program_, data_, batch, /*seed=*/0, collect));
  progress.validation_loss = progress.metrics.extract(kObjectiveName).mapped();
  return absl::OkStatus();
}

}  // namespace lazuli
