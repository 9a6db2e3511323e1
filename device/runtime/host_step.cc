#include "lazuli/device/runtime/host_step.h"

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/host_operations.h"
#include "lazuli/device/runtime/loop_step.h"

namespace lazuli {
namespace {

class ComputeStep final : public HostStep {
 public:
  ComputeStep(const Context& context, const OperationList::Step& step, const HostOperation& operation)
      : operation_(operation),
        queue_(context.queue),
        is_in_place_(context.device.backend()->info().reads_host_memory),
        place_(step.subject.name.empty() ? operation.name() : "node " + quote(step.subject.name)) {
    // The kernel may read a tensor of which the step's own is a reshaped or widened copy.
    const auto add = [&](const View& view, int tensor) {
      slots_.push_back({.tensor = view.tensor, .shape = context.operations.tensors[tensor].type.shape});
      tensors_.push_back({.type = {view.dtype}});
    };
    for (size_t i = 0; i < step.inputs.size(); ++i) add(context.kernel.inputs[i], step.inputs[i]);
    add(context.kernel.outputs[0], step.outputs[0]);
  }

  absl::Status run(const Launch& launch) override {
    const size_t output = slots_.size() - 1;
    for (size_t i = 0; i < slots_.size(); ++i) {
      tensors_[i].type.shape = slots_[i].shape.at_batch(launch.batch);
      LZ_RETURN_IF_ERROR(locate(i, launch));
      if (!is_in_place_ && i != output) LZ_RETURN_IF_ERROR(queue_.download(bytes_of(i), address_of(i, launch)));
    }
    if (bytes_of(output).empty()) return absl::OkStatus();

    LZ_RETURN_IF_ERROR(within(place_, operation_.compute(std::span(tensors_).first(output), tensors_[output])));
    return is_in_place_ ? absl::OkStatus() : queue_.upload(address_of(output, launch), bytes_of(output));
  }

 private:
  struct Slot {
    int tensor = 0;
    Shape shape;
    /// The host's copy, if the device has memory of its own. It only grows.
    HostMemory copy;
    int64_t copy_bytes = -1;
  };

  Address address_of(size_t slot, const Launch& launch) const { return launch.tensors[slots_[slot].tensor]; }

  std::span<std::byte> bytes_of(size_t slot) const {
    return {static_cast<std::byte*>(tensors_[slot].data), static_cast<size_t>(tensors_[slot].type.bytes())};
  }

  absl::Status locate(size_t index, const Launch& launch) {
    Slot& slot = slots_[index];
    if (const int64_t bytes = tensors_[index].type.bytes(); !is_in_place_ && bytes > slot.copy_bytes) {
      LZ_ASSIGN_OR_RETURN(slot.copy, within(place_, allocate_host_memory(bytes)));
      slot.copy_bytes = bytes;
    }
    const Address address = address_of(index, launch);
    tensors_[index].data = is_in_place_ ? static_cast<std::byte*>(address.memory) + address.offset : slot.copy.get();
    return absl::OkStatus();
  }

  const HostOperation& operation_;
  Queue& queue_;
  bool is_in_place_;
  std::string place_;
  /// The inputs, and then the output.
  std::vector<Slot> slots_;
  std::vector<HostTensor> tensors_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HostStep>> HostStep::create(const Context& context) {
  const OperationList::Step& step = context.operations.steps[context.kernel.steps[0]];
  if (const auto* const loop = dynamic_cast<const Loop*>(step.operation.get())) return make_loop_step(context, *loop);
  return std::make_unique<ComputeStep>(context, step, dynamic_cast<const HostOperation&>(*step.operation));
}

}  // namespace lazuli
