#include "lazuli/train/trainer.h"

#include <algorithm>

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
  const auto is_trained_in_f64 = [](const TensorRef& weight) {
    return weight.trainable() && weight.dtype() == DType::kF64;
  };
  const DType rate_type = std::ranges::any_of(step.parameters(), is_trained_in_f64) ? DType::kF64 : DType::kF32;
  add_updates(optimizer, objective, data.append({.kind = NodeKind::kInput, .type = {rate_type}, .name = kRateName}));
  data.keeps_statistics = true;

  std::vector<std::string> outputs = options.outputs;
  outputs.emplace_back(kObjectiveName);
  LZ_ASSIGN_OR_RETURN(Program program,
                      Program::compile(step, parameters, {outputs, options.optimize, /*training=*/true}));
  LZ_ASSIGN_OR_RETURN(const Array rate, Array::zeros(rate_type, {}));
  LZ_RETURN_IF_ERROR(program.bind(kRateName, rate));
  Trainer trainer(graph.clone(), optimizer, options, std::move(program), rate);
  LZ_RETURN_IF_ERROR(trainer.set_rate(std::visit([](const auto& settings) { return settings.rate; }, optimizer)));
  return trainer;
}

absl::Status Trainer::set_rate(double rate) {
  LZ_RETURN_IF_ERROR(check_rate(rate));
  rate_.set(0, rate);
  return absl::OkStatus();
}

absl::Status Trainer::step(absl::FunctionRef<void()> meanwhile) {
  program_.set_random_key({options_.seed, steps_});
  absl::Status status = program_.launch();
  if (status.ok()) {
    meanwhile();
    status = program_.wait();
  }
  if (status.ok()) status = read_loss();
  if (!status.ok()) return within(absl::StrFormat("step %d", steps_ + 1), status);
  ++steps_;
  return absl::OkStatus();
}

absl::Status Trainer::read_loss() {
  if (graph_.loss().dtype() == DType::kF64) return program_.read(kObjectiveName, {&loss_, 1});
  float loss = 0;
  LZ_RETURN_IF_ERROR(program_.read(kObjectiveName, {&loss, 1}));
  loss_ = loss;
  return absl::OkStatus();
}

}  // namespace lazuli
