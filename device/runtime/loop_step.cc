#include "lazuli/device/runtime/loop_step.h"

#include <algorithm>
#include <atomic>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/runtime/runner.h"

namespace lazuli {
namespace {

/// Inputs: x.
class CopyBack final : public DeviceOperation {
 public:
  CopyBack() : DeviceOperation("Copy") {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs[0].type; }
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    recorder.copy(output.shape(), dense_view(inputs[0]), dense_view(output));
  }
};

/// A version of the weights that no other launch has had.
uint64_t fresh_weights_version() {
  static std::atomic<uint64_t> next = uint64_t{1} << 63;
  return next++;
}

absl::StatusOr<int32_t> read_scalar(Queue& queue, Address address) {
  int32_t value = 0;
  LZ_RETURN_IF_ERROR(queue.download(std::as_writable_bytes(std::span(&value, 1)), address));
  return value;
}

/// Each state has two tensors, which take turns as its current and its next value. The first is also the result.
class LoopStep final : public HostStep {
 public:
  LoopStep(const Context& context, const Loop& loop)
      : range_(loop.range()),
        body_(loop.body()),
        kernel_(context.kernel),
        queue_(context.queue),
        is_outermost_(context.workspace.loop_steps == nullptr),
        steps_taken_(is_outermost_ ? std::make_shared<int64_t>() : context.workspace.loop_steps) {
    const std::string& name = context.operations.steps[kernel_.steps[0]].subject.name;
    place_ = name.empty() ? "a loop" : "the loop of " + quote(name);
  }

  absl::Status compile(const Context& context) {
    // The body has an arena of its own, but shares the threads' memory and the packed weights.
    const auto workspace =
        std::make_shared<Workspace>(Workspace{.of_backend = context.workspace.of_backend, .loop_steps = steps_taken_});
    LZ_ASSIGN_OR_RETURN(runner_, Runner::create(context.device, operations_in(context), context.optimize, workspace));
    context.workspace.of_backend = workspace->of_backend;
    if (body_.states.empty()) return absl::OkStatus();

    OperationList copies = {.sizes_vary = context.operations.sizes_vary};
    for (const LoopBody::State& state : body_.states) {
      const TensorInfo tensor = {body_.operations.tensors[state.next].type, TensorRole::kExternal};
      const int from = copies.add_tensor(tensor);
      const int to = copies.add_tensor(tensor);
      copies.steps.push_back({.operation = std::make_shared<CopyBack>(), .inputs = {from}, .outputs = {to}});
    }
    LZ_ASSIGN_OR_RETURN(copy_back_, Runner::create(context.device, std::move(copies), context.optimize, workspace));
    return absl::OkStatus();
  }

  absl::Status prepare(const Launch& launch) override {
    if (!has_steady_weights_) return absl::OkStatus();
    bind_invariants(launch);
    return runner_->prepare(launch.weights_version);
  }

  absl::Status run(const Launch& launch) override {
    LZ_ASSIGN_OR_RETURN(const int64_t count, count_steps(launch));
    if (is_outermost_) *steps_taken_ = 0;
    const absl::StatusOr<int64_t> taken = take_steps(launch, count);
    // A fault would otherwise stay on the queue, and it is the cause of any later error.
    LZ_RETURN_IF_ERROR(runner_->wait());
    LZ_RETURN_IF_ERROR(taken.status());
    if (*taken % 2 == 0 || copy_back_ == nullptr) return absl::OkStatus();

    for (int i = 0; i < std::ssize(body_.states); ++i) {
      copy_back_->bind(2 * i, state_address(launch, i, /*turn=*/1), launch.batch);
      copy_back_->bind(2 * i + 1, state_address(launch, i, /*turn=*/0), launch.batch);
    }
    LZ_RETURN_IF_ERROR(copy_back_->compute(launch.batch));
    return copy_back_->wait();
  }

  const Runner* body() const override { return runner_.get(); }

 private:
  /// The body's operations, with the tensors marked that a back end may pack once for all steps. In inference those are
  /// the steady ones. Without any, as in training, they are all invariants, which each run of the loop packs anew.
  OperationList operations_in(const Context& context) {
    OperationList operations = body_.operations;
    operations.matmul_precision = context.operations.matmul_precision;
    operations.sizes_vary = context.operations.sizes_vary;
    operations.is_loop_body = true;

    const auto outer = [&](size_t i) -> const TensorInfo& { return context.plan.tensors[kernel_.inputs[i].tensor]; };
    const auto is_steady = [&](size_t i) { return outer(i).is_steady && outer(i).role == TensorRole::kExternal; };
    for (size_t i = 0; i < body_.invariants.size(); ++i) has_steady_weights_ |= is_steady(i);
    for (size_t i = 0; i < body_.invariants.size(); ++i) {
      if (body_.invariants[i] < 0) continue;
      TensorInfo& tensor = operations.tensors[body_.invariants[i]];
      tensor.is_steady = has_steady_weights_ ? is_steady(i) : !tensor.type.shape.batched();
      // No parameter has a negative number.
      tensor.weights_number = has_steady_weights_ ? outer(i).weights_number : -1 - static_cast<int>(i);
    }
    return operations;
  }

  Address input_address(const Launch& launch, size_t input) const {
    return launch.tensors[kernel_.inputs[input].tensor];
  }
  Address output_address(const Launch& launch, size_t output) const {
    return launch.tensors[kernel_.outputs[output].tensor];
  }
  Address state_address(const Launch& launch, size_t state, int64_t turn) const {
    return output_address(launch, turn % 2 == 0 ? state : kernel_.outputs.size() - body_.states.size() + state);
  }

  void bind(int tensor, Address address, const Launch& launch, int64_t further_bytes = 0) {
    if (tensor >= 0) runner_->bind(tensor, {address.memory, address.offset + further_bytes}, launch.batch);
  }

  void bind_invariants(const Launch& launch) {
    for (size_t i = 0; i < body_.invariants.size(); ++i) {
      bind(body_.invariants[i], input_address(launch, i), launch);
      if (body_.invariants[i] >= 0)
        runner_->set_mapped(body_.invariants[i], launch.is_mapped[kernel_.inputs[i].tensor] != 0);
    }
  }

  absl::StatusOr<int64_t> count_steps(const Launch& launch) const {
    if (!range_.has_count) return range_.length;
    const size_t input = body_.invariants.size() + body_.sliced.size() + body_.states.size();
    LZ_ASSIGN_OR_RETURN(const int32_t count, read_scalar(queue_, input_address(launch, input)));
    if (count >= 0 && count <= range_.length) return count;
    return error(absl::StatusCode::kOutOfRange, "%s cannot take %d%s steps; it has 0 to %d", place_, count,
                 count == INT32_MAX ? " or more" : "", range_.length);
  }

  /// Returns how many it has taken.
  absl::StatusOr<int64_t> take_steps(const Launch& launch, int64_t count) {
    const uint64_t version = has_steady_weights_ ? launch.weights_version : fresh_weights_version();
    const size_t first_stack = body_.states.size();
    bind_invariants(launch);
    for (size_t i = 0; i < body_.sums.size(); ++i)
      bind(body_.sums[i], output_address(launch, first_stack + body_.stacked.size() + i), launch);

    for (int64_t turn = 0; turn < count; ++turn) {
      if (++*steps_taken_ > kMaxLoopSteps) {
        return error(absl::StatusCode::kResourceExhausted,
                     "%s does not end: with the loops around it, it may take %d steps", place_, kMaxLoopSteps);
      }
      const int64_t step = range_.reverse ? count - 1 - turn : turn;
      for (size_t i = 0; i < body_.sliced.size(); ++i) {
        const auto [tensor, step_bytes] = body_.sliced[i];
        bind(tensor, input_address(launch, body_.invariants.size() + i), launch, step * step_bytes);
      }
      for (size_t i = 0; i < body_.states.size(); ++i) {
        bind(body_.states[i].current, state_address(launch, i, turn), launch);
        bind(body_.states[i].next, state_address(launch, i, turn + 1), launch);
      }
      for (size_t i = 0; i < body_.stacked.size(); ++i) {
        const auto [tensor, step_bytes] = body_.stacked[i];
        bind(tensor, output_address(launch, first_stack + i), launch, step * step_bytes);
      }
      LZ_RETURN_IF_ERROR(runner_->compute(launch.batch, version));

      if (!body_.proceeds) continue;
      LZ_RETURN_IF_ERROR(runner_->wait());
      LZ_ASSIGN_OR_RETURN(const int32_t proceeds, read_scalar(runner_->queue(), runner_->address_of(*body_.proceeds)));
      if (proceeds == 0) return turn + 1;
    }
    return count;
  }

  const LoopRange& range_;
  const LoopBody& body_;
  const Kernel& kernel_;
  Queue& queue_;
  bool is_outermost_;
  std::shared_ptr<int64_t> steps_taken_;
  std::string place_;
  bool has_steady_weights_ = false;
  std::unique_ptr<Runner> runner_;
  /// After an odd number of steps, it brings the states to their results.
  std::unique_ptr<Runner> copy_back_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HostStep>> make_loop_step(const HostStep::Context& context, const Loop& loop) {
  auto step = std::make_unique<LoopStep>(context, loop);
  LZ_RETURN_IF_ERROR(step->compile(context));
  return step;
}

}  // namespace lazuli
