#include "lazuli/train/trainer.h"

#include "lazuli/device/status.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/objective.h"
#include "lazuli/train/update_rules.h"

namespace lazuli {
namespace {

constexpr const char* kRateName = "lazuli.rate";

}  // namespace

absl::StatusOr<Trainer> Trainer::create(const Graph& graph, const Device& device, const Optimizer& optimizer,
                                        const TrainerOptions& options) {
  LZ_ASSIGN_OR_RETURN(const Parameters parameters, Parameters::create(graph, device));
  return create(graph, parameters, optimizer, options);
}

absl::StatusOr<Trainer> Trainer::create(const Graph& graph, const Parameters& parameters, const Optimizer& optimizer,
                                        const TrainerOptions& options) {
  LZ_RETURN_IF_ERROR(check_settings(optimizer));
  const Graph step = graph.clone();
  GraphData& data = GraphData::of(step);
  LZ_ASSIGN_OR_RETURN(const TensorRef objective, add_objective(step));
  data.name_internally(kObjectiveName, require_finite(objective));
  add_updates(optimizer, objective, data.append({.kind = NodeKind::kInput, .name = kRateName}));

  std::vector<std::string> outputs = options.outputs;
  outputs.emplace_back(kObjectiveName);
  LZ_ASSIGN_OR_RETURN(Program program, Program::compile(step, parameters, {outputs, options.optimize}));
  LZ_ASSIGN_OR_RETURN(const Array rate, Array::zeros(DType::kF32, {}));
  LZ_RETURN_IF_ERROR(program.bind(kRateName, rate));
  Trainer trainer(graph.clone(), optimizer, options, std::move(program), rate);
  LZ_RETURN_IF_ERROR(trainer.set_rate(std::visit([](const auto& settings) { return settings.rate; }, optimizer)));
  return trainer;
}

absl::Status Trainer::set_rate(double rate) {
  LZ_RETURN_IF_ERROR(check_rate(rate));
  rate_.values()[0] = static_cast<float>(rate);
  return absl::OkStatus();
}

absl::Status Trainer::step(absl::FunctionRef<void()> meanwhile) {
  absl::Status status = program_.launch();
  if (status.ok()) {
    meanwhile();
    status = program_.wait();
  }
  if (status.ok()) status = program_.read(kObjectiveName, {&loss_, 1});
  if (!status.ok()) return within(absl::StrFormat("step %d", steps_ + 1), status);
  ++steps_;
  return absl::OkStatus();
}

}  // namespace lazuli
