#include "lazuli/compiler/derived_weights.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/host_operations.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/conversion.h"
#include "lazuli/ops/indexing/gather.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/nn/convolution_operation.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/sparse/embedding.h"
#include "lazuli/ops/sparse/sparse_matmul.h"

namespace lazuli {
namespace {

/// When a tensor's values change, from the rarest to the most frequent. The steps that compute constants are put in
/// both parts, so that each part can fuse them into its own kernels.
enum class Changes : uint8_t { kNever, kWithParameters, kWithRun };

template <typename... Classes>
bool is_step_of(const OperationList::Step& step) {
  return (... || (dynamic_cast<const Classes*>(step.operation.get()) != nullptr));
}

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
    if (is_step_of<EachRun, Loop>(step)) most = Changes::kWithRun;
    for (const int output : step.outputs) most = std::max(most, changes[output]);
    if (most != Changes::kWithRun && reads_batch_size(list, step, scratch)) most = Changes::kWithRun;
    for (const int output : step.outputs) changes[output] = most;
  }
  return changes;
}

/// A convolution in groups may be too thin for matrices.
bool multiplies_matrices(const OperationList::Step& step) {
  const auto* const convolution = dynamic_cast<const Convolution*>(step.operation.get());
  if (convolution == nullptr) return is_step_of<Matmul>(step);
  return convolution->result() == ConvolutionRole::kOutput && convolution->geometry().groups == 1;
}

/// Marks the forms of weights that their readers can do without, so that keeping them would only waste memory. Matmuls
/// and look-ups take narrow weights in place of wide ones, and a back end that packs a matrix transposes it on the way.
std::vector<bool> find_weights_read_at_source(const OperationList& list, const Limits& limits) {
  const auto rearranges = is_step_of<Copy, Reshape, Transpose>;
  // For each tensor, whether only such steps read it, be it through rearrangements.
  const auto find_read_only_by = [&](bool (*is_reader)(const OperationList::Step&)) {
    std::vector<bool> found(list.tensors.size(), true);
    for (const OperationList::Step& step : std::views::reverse(list.steps)) {
      const bool fits = is_reader(step) || (rearranges(step) && found[step.outputs[0]]);
      for (const int input : step.inputs) found[input] = found[input] && fits;
    }
    return found;
  };
  const std::vector<bool> can_be_narrow =
      find_read_only_by(is_step_of<Matmul, Embedding, SparseMatmul, Gather, EachRun>);
  const std::vector<bool> is_only_multiplied = find_read_only_by(multiplies_matrices);

  std::vector<bool> is_skipped(list.tensors.size());
  for (const OperationList::Step& step : list.steps) {
    if (step.inputs.size() != 1) continue;
    const TensorInfo& from = list.tensors[step.inputs[0]];
    const TensorType& to = list.tensors[step.outputs[0]].type;
    const bool widens = is_step_of<Cast>(step) && is_narrow(from.type.dtype) && to.dtype == widened(from.type.dtype);
    const bool stays_narrow =
        can_be_narrow[step.outputs[0]] && (widens || (rearranges(step) && is_skipped[step.inputs[0]]));
    const bool is_filter = !can_be_narrow[step.outputs[0]];
    const bool is_packed = limits.packs_weights && rearranges(step) && is_only_multiplied[step.outputs[0]] &&
                           from.role == TensorRole::kExternal && to.bytes() >= kLargeWeightBytes &&
                           (to.shape.rank() == 2 || is_filter);
    is_skipped[step.outputs[0]] = stays_narrow || is_packed;
  }
  return is_skipped;
}

}  // namespace

Derivation Derivation::split_from(OperationList& operations, const Limits& limits,
                                  absl::FunctionRef<bool(const TensorInfo&)> is_parameter) {
  const std::vector<Changes> changes = classify(operations, is_parameter);
  const std::vector<bool> is_skipped = find_weights_read_at_source(operations, limits);
  const auto is_derived = [&](int tensor) {
    return changes[tensor] == Changes::kWithParameters && !is_skipped[tensor];
  };
  Derivation derivation = {.operations = {.tensors = operations.tensors}};
  OperationList& part = derivation.operations;

  // A program that updates its parameters changes them in every run, so none of them is steady.
  for (size_t tensor = 0; tensor < changes.size() && operations.updates.empty(); ++tensor) {
    operations.tensors[tensor].is_steady = changes[tensor] == Changes::kWithParameters;
  }

  for (OperationList::Step& step : std::exchange(operations.steps, {})) {
    if (changes[step.outputs[0]] != Changes::kWithRun) part.steps.push_back(step);
    if (is_derived(step.outputs[0])) continue;

    // Derived weights that this step reads become results of the derived part, and external tensors here.
    for (const int input : step.inputs) {
      if (!is_derived(input) || operations.tensors[input].role == TensorRole::kExternal) continue;
      operations.tensors[input].role = TensorRole::kExternal;
      part.tensors[input].role = TensorRole::kResult;
      derivation.results.push_back(input);
    }
    operations.steps.push_back(std::move(step));
  }
  if (derivation.results.empty()) return {};

  part.drop_unread_steps();
  operations.drop_unread_steps();
  return derivation;
}

absl::StatusOr<std::shared_ptr<DerivedWeights>> DerivedWeights::create(Derivation derivation, const Device& device) {
  auto derived = std::make_shared<DerivedWeights>();
  derived->results_ = std::move(derivation.results);
  LZ_ASSIGN_OR_RETURN(derived->runner_, Runner::create(device, std::move(derivation.operations), /*optimize=*/true));
  return derived;
}

bool DerivedWeights::computes(const Derivation& other) const {
  const OperationList& own = runner_->operations();
  // For each tensor that a step has written, the other list's.
  std::vector<int> counterparts(own.tensors.size(), -1);
  const auto is_same_tensor = [&](int mine, int theirs) {
    const TensorInfo& leaf = other.operations.tensors[theirs];
    if (own.tensors[mine].role != TensorRole::kExternal) return counterparts[mine] == theirs;
    return leaf.role == TensorRole::kExternal && leaf.name == own.tensors[mine].name;
  };

  const auto is_same_step = [&](const OperationList::Step& mine, const OperationList::Step& theirs) {
    if (!mine.operation->equals(*theirs.operation) || mine.accumulate != theirs.accumulate) return false;
    if (!std::ranges::equal(mine.inputs, theirs.inputs, is_same_tensor)) return false;
    return std::ranges::equal(mine.outputs, theirs.outputs, [&](int output, int counterpart) {
      counterparts[output] = counterpart;
      return own.tensors[output].type == other.operations.tensors[counterpart].type;
    });
  };
  return std::ranges::equal(own.steps, other.operations.steps, is_same_step) &&
         std::ranges::equal(results_, other.results, is_same_tensor);
}

absl::Status DerivedWeights::refresh(uint64_t version) {
  if (version_ == version) return absl::OkStatus();
  version_.reset();
  LZ_RETURN_IF_ERROR(runner_->compute(/*batch=*/0));
  LZ_RETURN_IF_ERROR(runner_->wait());
  runner_->release_mapped_weights();
  version_ = version;
  return absl::OkStatus();
}

}  // namespace lazuli
