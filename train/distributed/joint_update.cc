#include "lazuli/train/distributed/joint_update.h"

#include <algorithm>
#include <numeric>

#include "lazuli/base/status.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/train/distributed/all_reduce.h"

namespace lazuli {
namespace {

std::vector<size_t> find_all_reduces(const OperationList& operations) {
  std::vector<size_t> places;
  for (size_t i = 0; i < operations.steps.size(); ++i) {
    if (dynamic_cast<const AllReduce*>(operations.steps[i].operation.get()) != nullptr) places.push_back(i);
  }
  return places;
}

/// The numbers of the AllReduces, in the order in which their terms are ready. A term is ready soon after the last step
/// behind it that reads samples, wherever the steps between the two stand.
std::vector<size_t> order_of_readiness(const OperationList& operations) {
  std::vector<size_t> ready_after(operations.tensors.size());
  for (size_t i = 0; i < operations.steps.size(); ++i) {
    size_t last = 0;
    for (const int input : operations.steps[i].inputs)
      last = std::max(last, operations.tensors[input].type.shape.batched() ? i : ready_after[input]);
    for (const int output : operations.steps[i].outputs) ready_after[output] = std::max(ready_after[output], last);
  }

  const std::vector<size_t> places = find_all_reduces(operations);
  std::vector<size_t> order(places.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](size_t number) { return ready_after[operations.steps[places[number]].outputs[0]]; });
  return order;
}

}  // namespace

absl::StatusOr<std::unique_ptr<JointUpdate>> JointUpdate::split_from(OperationList& operations,
                                                                     const Parameters& parameters, const Group& group,
                                                                     bool optimize, Shared& shared) {
  auto& [buckets, order, workspace] = shared;
  // Both parts start with all steps. In the head, each AllReduce writes to a new external tensor. In the update, a copy
  // from that tensor takes its place.
  std::vector<int> summed;
  std::vector<TensorType> types;
  OperationList update = {.steps = operations.steps, .updates = std::exchange(operations.updates, {})};
  // The steps of all sizes have to put each tensor in the same place.
  if (order.empty()) order = order_of_readiness(operations);
  const std::vector<size_t> places = find_all_reduces(operations);
  for (const size_t number : order) {
    const size_t i = places[number];
    OperationList::Step& step = operations.steps[i];
    types.push_back(operations.tensors[step.outputs[0]].type);
    summed.push_back(operations.add_tensor({.type = types.back(), .role = TensorRole::kExternal}));
    update.steps[i] = {.operation = std::make_shared<Copy>(), .inputs = {summed.back()}, .outputs = step.outputs};
    step.outputs = {summed.back()};
  }

  // The program's outputs stay results of the head, and the values to commit become results of the update. Each part
  // then drops the steps that lead to none of its own results.
  update.tensors = operations.tensors;
  for (TensorInfo& tensor : update.tensors) {
    if (tensor.role == TensorRole::kResult) tensor.role = TensorRole::kTemporary;
  }
  for (const auto& [state, value] : update.updates)
    std::swap(update.tensors[value].role, operations.tensors[value].role);
  operations.drop_unread_steps();
  update.drop_unread_steps();

  for (const OperationList::Step& step : update.steps) {
    const auto is_batched = [&](int tensor) { return update.tensors[tensor].type.shape.batched(); };
    if (std::ranges::any_of(step.inputs, is_batched) || std::ranges::any_of(step.outputs, is_batched))
      return invalid("with several ranks, an update cannot read the samples");
  }

  if (buckets == nullptr) {
    LZ_ASSIGN_OR_RETURN(Buckets created, Buckets::create(parameters.device(), group, types));
    buckets = std::make_shared<Buckets>(std::move(created));
  }
  for (size_t i = 0; i < summed.size(); ++i) operations.tensors[summed[i]].milestone = buckets->milestone_of(i);
  std::unique_ptr<JointUpdate> joint(new JointUpdate(parameters, group, buckets));
  joint->summed_ = std::move(summed);
  LZ_ASSIGN_OR_RETURN(joint->runner_, Runner::create(parameters.device(), std::move(update), optimize, workspace));
  return joint;
}

void JointUpdate::attach(Runner& head) {
  head_ = &head;
  for (size_t i = 0; i < summed_.size(); ++i) head.bind(summed_[i], buckets_->address_of(i));
}

absl::Status JointUpdate::sum_early_buckets(absl::Status own, bool has_samples) {
  for (int milestone = 1; milestone <= buckets_->count_early(); ++milestone) {
    if (own.ok() && has_samples) own = head_->queue().wait_for_milestone(milestone);
    LZ_RETURN_IF_ERROR(group_.agree(own));
    LZ_RETURN_IF_ERROR(buckets_->sum_early(milestone));
  }
  return absl::OkStatus();
}

absl::StatusOr<double> JointUpdate::run(const absl::Status& launched,
                                        absl::FunctionRef<absl::StatusOr<double>()> finish, bool has_samples) {
  // A fault in the samples shows only at the end. What has been summed by then is never committed.
  const absl::Status started =
      launched.ok() && !has_samples ? buckets_->offer(runner_->queue(), /*has_values=*/false) : launched;
  const absl::Status early = sum_early_buckets(started, has_samples);
  absl::StatusOr<double> own_loss = launched.ok() ? finish() : launched;
  LZ_RETURN_IF_ERROR(early);

  if (!started.ok()) own_loss = started;
  const absl::Status offered =
      own_loss.ok() && has_samples ? buckets_->offer(runner_->queue(), /*has_values=*/true) : own_loss.status();
  LZ_ASSIGN_OR_RETURN(const auto losses, Collectives::of(group_).gather(offered.ok() ? own_loss : offered));
  const double loss = std::accumulate(losses.begin(), losses.end(), 0.0);

  // No rank commits unless the checks of the update have passed on all of them.
  LZ_RETURN_IF_ERROR(group_.agree(compute()));
  {
    const auto lock = ParameterStore::of(parameters_).lock_for_writing();
    LZ_RETURN_IF_ERROR(runner_->commit());
  }
  LZ_RETURN_IF_ERROR(runner_->wait());
  return loss;
}

absl::Status JointUpdate::compute() {
  LZ_RETURN_IF_ERROR(buckets_->sum(runner_->queue()));

  // The update finds its parameters, state, inputs and buckets where the head has them.
  const std::vector<TensorInfo>& tensors = runner_->operations().tensors;
  for (int tensor = 0; tensor < std::ssize(tensors); ++tensor) {
    if (tensors[tensor].role == TensorRole::kExternal) runner_->bind(tensor, head_->address_of(tensor));
  }

  ParameterStore& store = ParameterStore::of(parameters_);
  const auto lock = store.lock_for_reading();
  LZ_RETURN_IF_ERROR(runner_->compute(/*batch=*/0, store.version()));
  return runner_->wait();
}

}  // namespace lazuli
