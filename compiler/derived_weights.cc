#include "lazuli/compiler/derived_weights.h"

#include <algorithm>
#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recording.h"

namespace lazuli {
namespace {

/// When a tensor's values change, from the rarest to the most frequent. The steps that compute constants are put in
/// both parts, so that each part can fuse them into its own kernels.
enum class Changes : uint8_t { kNever, kWithParameters, kWithRun };

bool reads_batch_size(const OperationList& list, const OperationList::Step& step, Plan& scratch) {
  const Limits no_limits;
  Recording recording(scratch, no_limits);
  recording.emit(0, *step.operation, list.operands(step));
  return std::ranges::any_of(std::move(recording).kernels(), [](const Kernel& kernel) {
    return kernel.batched ||
           std::ranges::find(kernel.formula, Opcode::kBatchSize, &Instruction::opcode) != kernel.formula.end();
  });
}

std::vector<Changes> classify(const OperationList& list, absl::FunctionRef<bool(const TensorInfo&)> is_parameter) {
  std::vector<Changes> changes;
  changes.reserve(list.tensors.size());
  for (const TensorInfo& tensor : list.tensors) {
    const bool is_weight = tensor.role == TensorRole::kExternal && is_parameter(tensor);
    const Changes if_kept = is_weight ? Changes::kWithParameters : Changes::kWithRun;
    changes.push_back(tensor.role == TensorRole::kTemporary ? Changes::kNever : if_kept);
  }

  // A step's outputs change as often as the most changeable tensor that it touches.
  Plan scratch = {.tensors = list.tensors};
  for (const OperationList::Step& step : list.steps) {
    Changes most = Changes::kNever;
    for (const int input : step.inputs) most = std::max(most, changes[input]);
    for (const int output : step.outputs) most = std::max(most, changes[output]);
    if (most != Changes::kWithRun && reads_batch_size(list, step, scratch)) most = Changes::kWithRun;
    for (const int output : step.outputs) changes[output] = most;
  }
  return changes;
}

}  // namespace

absl::StatusOr<std::optional<DerivedWeights>> DerivedWeights::split_from(
    OperationList& operations, const Device& device, absl::FunctionRef<bool(const TensorInfo&)> is_parameter) {
  const std::vector<Changes> changes = classify(operations, is_parameter);
  DerivedWeights derived;
  OperationList part = {.tensors = operations.tensors};

  // A program that updates its parameters changes them in every run, so none of them is steady.
  for (size_t tensor = 0; tensor < changes.size() && operations.updates.empty(); ++tensor) {
    operations.tensors[tensor].is_steady = changes[tensor] == Changes::kWithParameters;
  }

  for (const OperationList::Step& step : std::exchange(operations.steps, {})) {
    if (changes[step.outputs[0]] != Changes::kWithRun) part.steps.push_back(step);
    if (changes[step.outputs[0]] == Changes::kWithParameters) continue;
    operations.steps.push_back(step);

    // Derived weights that this step reads become results of the derived part, and external tensors here.
    for (const int input : step.inputs) {
      if (changes[input] != Changes::kWithParameters || operations.tensors[input].role == TensorRole::kExternal)
        continue;
      operations.tensors[input].role = TensorRole::kExternal;
      part.tensors[input].role = TensorRole::kResult;
      derived.results_.push_back(input);
    }
  }

  if (derived.results_.empty()) return std::nullopt;
  part.drop_unread_steps();
  operations.drop_unread_steps();
  LZ_ASSIGN_OR_RETURN(derived.runner_, Runner::create(device, std::move(part), /*optimize=*/true));
  return derived;
}

absl::Status DerivedWeights::refresh(uint64_t version, Runner& reader) {
  if (version_ == version) return absl::OkStatus();
  LZ_RETURN_IF_ERROR(runner_->compute(/*batch=*/0));
  LZ_RETURN_IF_ERROR(runner_->wait());
  for (const int tensor : results_) reader.bind(tensor, runner_->address_of(tensor));
  version_ = version;
  return absl::OkStatus();
}

}  // namespace lazuli
