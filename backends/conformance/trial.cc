#include "lazuli/backends/conformance/trial.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/arithmetic.h"

namespace lazuli::conformance {
namespace {

int64_t guard_bytes(const TensorType& type) { return kGuardElements * size_of(type.dtype); }
int64_t image_bytes(const TensorType& type) { return type.bytes(kLargestBatch) + 2 * guard_bytes(type); }

/// Planning goes by the kernels' views, so it does no harm that all tensors but the last pass for inputs.
class CaseOperation final : public DeviceOperation {
 public:
  explicit CaseOperation(const Case& tested) : DeviceOperation("it"), case_(tested) {}

  absl::StatusOr<TensorType> result_type(Operands /*inputs*/) const override { return case_.tensors.back().type; }

  void emit(Recorder& recorder, Operands inputs, const Operand& last) const override {
    std::vector operands(inputs.begin(), inputs.end());
    operands.push_back(last);
    for (size_t i = 0; i < case_.tensors.size(); ++i) operands[i].accumulate = case_.tensors[i].accumulate;
    case_.emit(recorder, operands);
  }

 private:
  const Case& case_;
};

/// The cases' own tensors are numbered first.
OperationList operations_of(std::span<const Case> cases) {
  OperationList list;
  for (const Case& tested : cases) {
    OperationList::Step& step = list.steps.emplace_back(std::make_shared<CaseOperation>(tested));
    for (const Tensor& tensor : tested.tensors) {
      const std::string origin = "tensor " + std::to_string(step.inputs.size());
      step.inputs.push_back(list.add_tensor({.type = tensor.type, .role = TensorRole::kExternal, .origin = origin}));
    }
  }
  for (size_t i = 0; i < cases.size(); ++i) {
    OperationList::Step& step = list.steps[i];
    if (cases[i].commits) {
      step.outputs = {list.add_tensor({cases[i].tensors.back().type, TensorRole::kResult})};
      list.updates.push_back({step.inputs.back(), step.outputs[0]});
    } else {
      step.outputs = {step.inputs.back()};
      step.inputs.pop_back();
    }
  }
  return list;
}

}  // namespace

Image initial_image(const Tensor& tensor, int64_t batch, uint32_t seed) {
  Image image(image_bytes(tensor.type));
  // A narrow element has only the first bytes of the pattern.
  const size_t period = std::min<size_t>(sizeof kGuardBits, size_of(tensor.type.dtype));
  for (size_t i = 0; i < image.size(); i += period) std::memcpy(&image[i], &kGuardBits, period);

  std::mt19937 random(seed);
  for (int64_t i = 0; tensor.values && i < tensor.type.shape.elements(batch); ++i) {
    write_element(image.data(), tensor.type.dtype, kGuardElements + i, tensor.values(i, random()));
  }
  return image;
}

absl::StatusOr<Trial> Trial::create(const Device& device, std::span<const Case> cases, bool optimize) {
  Trial trial;
  LZ_ASSIGN_OR_RETURN(trial.runner_, Runner::create(device, operations_of(cases), optimize));
  for (const Case& tested : cases) {
    for (const Tensor& tensor : tested.tensors) {
      const int64_t offset = tested.is_misaligned ? size_of(tensor.type.dtype) : 0;
      LZ_ASSIGN_OR_RETURN(trial.memories_.emplace_back(),
                          allocate_shared(device.backend(), offset + image_bytes(tensor.type)));
      trial.addresses_.push_back({trial.memories_.back().get(), offset});
    }
  }
  return trial;
}

absl::StatusOr<Outcome> Trial::run(int64_t batch, std::vector<Image> images) {
  for (int i = 0; i < std::ssize(images); ++i) {
    LZ_RETURN_IF_ERROR(runner_->queue().upload(addresses_[i], images[i]));
    runner_->bind(i, {addresses_[i].memory, addresses_[i].offset + guard_bytes(runner_->plan().tensors[i].type)},
                  batch);
  }
  LZ_RETURN_IF_ERROR(runner_->compute(batch));
  LZ_RETURN_IF_ERROR(runner_->commit());
  const absl::Status checks = runner_->wait();
  for (size_t i = 0; i < images.size(); ++i) {
    LZ_RETURN_IF_ERROR(runner_->queue().download(images[i], addresses_[i]));
  }
  return Outcome{checks, std::move(images)};
}

}  // namespace lazuli::conformance
