#include "lazuli/train/trainer.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/device/runtime/fault_status.h"
#include "lazuli/io/graph_file.h"
#include "lazuli/ops/loss/objective.h"
#include "lazuli/ops/nn/batch_statistics.h"
#include "lazuli/train/distributed/joint_update.h"
#include "lazuli/train/distributed/ranks.h"
#include "lazuli/train/optim/ranges.h"
#include "lazuli/train/step/step_graphs.h"

namespace lazuli {
namespace {

/// Reads a scalar output that has the type of the objective, which is the program's last output.
absl::StatusOr<double> read_scalar(Program& program, std::string_view output) {
  return visit_dtype(program.outputs().back().type.dtype, [&]<typename T>(T value) -> absl::StatusOr<double> {
    LZ_RETURN_IF_ERROR(program.read(output, std::span<T>(&value, 1)));
    return static_cast<double>(value);
  });
}

}  // namespace

absl::StatusOr<Trainer> Trainer::create(const Graph& graph, const Device& device, const Optimizer& optimizer,
                                        const TrainerOptions& options) {
  const absl::StatusOr<Parameters> parameters = Parameters::create(graph, device, options.seed);
  if (!parameters.ok()) return options.group.agree(parameters.status());
  return create(graph, *parameters, optimizer, options);
}

absl::StatusOr<Trainer> Trainer::create(const Graph& graph, const Parameters& parameters, const Optimizer& optimizer,
                                        const TrainerOptions& options) {
  absl::StatusOr<Trainer> trainer = compile(graph, parameters, optimizer, options);
  if (options.group.size() == 1) return trainer;
  LZ_RETURN_IF_ERROR(options.group.agree(trainer.status()));
  LZ_RETURN_IF_ERROR(options.group.agree(trainer->start_together()));
  LZ_ASSIGN_OR_RETURN(const bool are_alike, have_like_devices(options.group, parameters.device()));
  trainer->ranks_may_drift_ = !are_alike;
  return trainer;
}

JointUpdate* Trainer::joint_update() const { return static_cast<JointUpdate*>(CompiledProgram::of(program_).tail()); }

absl::Status Trainer::start_together() {
  const Group& group = options_.group;
  const std::string settings =
      formatted("optimizer %s\nrate %s\nseed %d", optimizer_.name, exact_text(rate_), options_.seed);

  // A graph with operations of the user's own has no document, but those operations show in the listing of the step.
  LZ_RETURN_IF_ERROR(check_same_on_all(group, "graph", graph_document(graph_).value_or("")));
  LZ_RETURN_IF_ERROR(check_same_on_all(group, "trainer", settings));
  LZ_RETURN_IF_ERROR(check_same_on_all(group, "step", program_.list_operations()));

  LZ_RETURN_IF_ERROR(joint_update()->buckets().connect());
  return broadcast_parameters(group, graph_, parameters());
}

absl::StatusOr<Trainer> Trainer::compile(const Graph& graph, const Parameters& parameters, const Optimizer& optimizer,
                                         const TrainerOptions& options) {
  LZ_RETURN_IF_ERROR(graph.status());
  LZ_RETURN_IF_ERROR(check_trainer_options(optimizer, options));
  LZ_ASSIGN_OR_RETURN(const std::vector<TrainedParameter> trained, trained_parameters(graph, optimizer, options));

  LZ_ASSIGN_OR_RETURN(StepValues values, StepValues::create(graph));
  LZ_ASSIGN_OR_RETURN(const StepGraphs graphs, build_step_graphs(graph, optimizer, options, trained, values));

  const CompileOptions compile = step_compile_options(graphs, options);

  // With several ranks the step is cut at its AllReduces, and run_step sums the gradients between the two parts.
  TailCutter cut;
  if (options.group.size() > 1) {
    cut = [parameters, options, shared = JointUpdate::Shared()](OperationList& operations) mutable {
      return JointUpdate::split_from(operations, parameters, options.group, options.optimize, shared);
    };
  }
  LZ_ASSIGN_OR_RETURN(Program program, CompiledProgram::compile(graphs.last, parameters, compile, cut));
  Trainer trainer(graph, optimizer, options, std::move(program));
  if (cut != nullptr && trainer.joint_update() == nullptr)
    return invalid("with several ranks, the graph's free dimensions have to allow a common size such as 32 or 256");
  LZ_RETURN_IF_ERROR(values.bind_to(trainer.program_));

  // The earlier parts accumulate their gradients in their program's state, which the last part reads as inputs.
  if (graphs.earlier) {
    LZ_ASSIGN_OR_RETURN(trainer.earlier_parts_, Program::compile(*graphs.earlier, parameters, compile));
    LZ_RETURN_IF_ERROR(values.bind_to(*trainer.earlier_parts_));
    for (const auto& [name, sum] : ParameterStore::of(trainer.earlier_parts_->state()).buffers())
      LZ_RETURN_IF_ERROR(trainer.program_.bind(name, sum));
  }

  trainer.values_ = std::make_shared<StepValues>(std::move(values));
  for (const TrainedParameter& parameter : trained) trainer.trained_.push_back(parameter.name);
  trainer.rate_ = optimizer.rate;
  trainer.weighs_by_labels_ = graphs.last.find(kLabelCountName).valid();
  const GraphData& last = GraphData::of(graphs.last);
  const bool is_cut = options.parts > 1 || options.group.size() > 1;
  trainer.normalizes_by_parts_ = is_cut && !batch_normalizations(last, {last.loss}).empty();
  return trainer;
}

Trainer::Handover Trainer::hand_over() const {
  return {optimizer_.name, program_.state(), steps_, state_start_, notes_, own_checkpoints_};
}

absl::Status Trainer::take_over(const Handover& earlier, bool keep_state) {
  steps_ = state_start_ = earlier.steps;
  notes_ = earlier.notes;
  own_checkpoints_ = earlier.own_checkpoints;
  if (!keep_state || earlier.optimizer != optimizer_.name) return absl::OkStatus();

  state_start_ = earlier.state_start;
  for (const auto& [name, buffer] : ParameterStore::of(program_.state()).buffers()) {
    if (!ParameterStore::of(earlier.state).buffers().contains(name)) {
      unstarted_.push_back(name);
      continue;
    }
    LZ_ASSIGN_OR_RETURN(const Array values, earlier.state.get(name));
    LZ_RETURN_IF_ERROR(program_.state().set_all({{name, values}}));
  }
  return absl::OkStatus();
}

absl::Status Trainer::set_rate(double rate) {
  LZ_RETURN_IF_ERROR(check_non_negative("the rate", rate));
  rate_ = rate;
  return absl::OkStatus();
}

absl::Status Trainer::step(absl::FunctionRef<void()> meanwhile) {
  values_->set(StepValues::kRate, rate_);
  values_->set(StepValues::kStartsState, steps_ == state_start_ || !unstarted_.empty() ? 1 : 0);
  values_->set_step(steps_ - state_start_ + 1);
  const absl::StatusOr<double> loss = run_step(meanwhile);
  if (!loss.ok()) return within(formatted("step %d", steps_ + 1), loss.status());
  loss_ = *loss;
  ++steps_;
  unstarted_.clear();
  return ranks_may_drift_ ? undo_drift(options_.group, graph_, parameters()) : absl::OkStatus();
}

absl::StatusOr<double> Trainer::run_step(absl::FunctionRef<void()> meanwhile) {
  LZ_ASSIGN_OR_RETURN(const Share share, find_share(options_.group, CompiledProgram::of(program_).bound_samples()));
  values_->set(StepValues::kSamples, static_cast<double>(share.whole_batch));
  values_->set(StepValues::kRank, options_.group.rank());
  StepTotals totals;
  const absl::Status launched = launch_parts(share, meanwhile, totals);
  const auto finish = [&]() -> absl::StatusOr<double> {
    LZ_RETURN_IF_ERROR(finish_part(program_, totals));
    return totals.loss;
  };

  const bool has_samples = share.samples > 0 || share.whole_batch == 0;
  if (joint_update() == nullptr) LZ_RETURN_IF_ERROR(launched);
  absl::StatusOr<double> loss =
      joint_update() != nullptr ? joint_update()->run(launched, finish, has_samples) : finish();
  if (!loss.ok() || !weighs_by_labels_) return loss;

  LZ_RETURN_IF_ERROR(sum_on_all(options_.group, {&totals.labels, 1}));
  return *loss / std::max(totals.labels, 1.0);
}

absl::Status Trainer::launch_parts(const Share& share, absl::FunctionRef<void()> meanwhile, StepTotals& totals) {
  int64_t begin = 0;
  for (int64_t left = std::clamp<int64_t>(share.samples, 1, options_.parts); left > 0; --left) {
    const int64_t size = (share.samples - begin) / left;
    const int64_t first = share.first + begin;

    // Without samples, as when no input is batched, every rank computes the same.
    const double weight = share.whole_batch == 0 ? 1.0 / options_.group.size()
                                                 : static_cast<double>(size) / static_cast<double>(share.whole_batch);
    values_->set(StepValues::kShare, weight);
    values_->set(StepValues::kHasEarlierParts, begin > 0 ? 1 : 0);

    // A rank with an empty share computes nothing, but its update still needs the unbatched inputs.
    Program& program = left > 1 ? *earlier_parts_ : program_;
    CompiledProgram& compiled = CompiledProgram::of(program);
    program.set_random_key({options_.seed, steps_, first});
    LZ_RETURN_IF_ERROR(weight > 0 ? compiled.launch(begin, begin + size) : compiled.feed_without_samples());
    totals.first_of_part = first;
    totals.weight_of_part = weight;
    if (left > 1) LZ_RETURN_IF_ERROR(finish_part(program, totals));
    begin += size;
  }
  meanwhile();
  return absl::OkStatus();
}

absl::Status Trainer::finish_part(Program& program, StepTotals& totals) const {
  LZ_RETURN_IF_ERROR(renumber_sample(program.wait(), [&](int64_t row) { return totals.first_of_part + row; }));
  if (totals.weight_of_part == 0) return absl::OkStatus();

  LZ_ASSIGN_OR_RETURN(const double objective, read_scalar(program, kObjectiveName));
  LZ_ASSIGN_OR_RETURN(const double labels, weighs_by_labels_ ? read_scalar(program, kLabelCountName) : 0.0);
  totals.loss += (weighs_by_labels_ ? labels : totals.weight_of_part) * objective;
  totals.labels += labels;
  return absl::OkStatus();
}

}  // namespace lazuli
