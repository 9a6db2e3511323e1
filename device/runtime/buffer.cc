#include "lazuli/device/runtime/buffer.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/device/runtime/backend.h"
#include "lazuli/device/runtime/buffer_memory.h"
#include "lazuli/device/runtime/runner.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {
namespace {

/// Any axis may be empty, but only the batch may be free.
absl::Status check_buffer_shape(const Shape& shape) {
  Sizes sizes = shape.sizes();
  std::ranges::replace(sizes, 0, 1);
  return check_shape(Shape(sizes));
}

}  // namespace

absl::StatusOr<Buffer> Buffer::zeros(const Device& device, const TensorType& type, int64_t batch) {
  return filled(device, type, batch, [](const Array& /*zeros*/) {});
}

absl::StatusOr<Buffer> Buffer::filled(const Device& device, const TensorType& type, int64_t batch,
                                      absl::FunctionRef<void(const Array& piece)> fill) {
  if (batch < 0) return invalid("a batch cannot have %d samples", batch);
  LZ_RETURN_IF_ERROR(check_buffer_shape(type.shape));
  LZ_RETURN_IF_ERROR(check_concrete_shape(type.shape.at_batch(batch)));
  LZ_ASSIGN_OR_RETURN(std::shared_ptr<void> memory, allocate_shared(device.backend(), type.bytes(batch)));
  LZ_ASSIGN_OR_RETURN(const std::unique_ptr<Queue> queue, device.backend()->make_queue());

  constexpr int64_t kPieceElements = int64_t{1} << 16;
  const int64_t elements = type.shape.elements(batch);
  LZ_ASSIGN_OR_RETURN(const Array staging, Array::zeros(type.dtype, {std::min(elements, kPieceElements)}));
  for (int64_t first = 0; first < elements; first += kPieceElements) {
    LZ_ASSIGN_OR_RETURN(const Array piece, staging.rows(0, std::min(kPieceElements, elements - first)));
    fill(piece);
    LZ_RETURN_IF_ERROR(queue->upload({memory.get(), first * size_of(type.dtype)}, piece.bytes()));
  }
  LZ_RETURN_IF_ERROR(queue->wait().status());
  return Buffer(device, type, type.shape.batched() ? batch : 0, std::make_shared<BufferMemory>(std::move(memory)));
}

absl::StatusOr<Buffer> Buffer::from(const Device& device, const Shape& shape, const Array& values) {
  LZ_ASSIGN_OR_RETURN(const int64_t batch, count_samples({values.dtype(), shape}, values.type()));
  if (values.bytes().empty()) return zeros(device, {values.dtype(), shape}, batch);
  return from_bytes(device, {values.dtype(), shape}, values.bytes());
}

absl::StatusOr<Buffer> Buffer::from_bytes(const Device& device, const TensorType& type,
                                          std::span<const std::byte> bytes) {
  LZ_RETURN_IF_ERROR(check_buffer_shape(type.shape));
  LZ_ASSIGN_OR_RETURN(const int64_t batch, count_samples(type, type.dtype, std::ssize(bytes) / size_of(type.dtype)));
  LZ_ASSIGN_OR_RETURN(std::shared_ptr<void> memory, allocate_shared(device.backend(), std::ssize(bytes)));
  Buffer buffer(device, type, batch, std::make_shared<BufferMemory>(std::move(memory)));
  LZ_RETURN_IF_ERROR(buffer.upload(bytes));
  return buffer;
}

absl::StatusOr<Buffer> Buffer::of_weights(const Device& device, const Array& values) {
  const FileBytes* const file = FileBytes::mapped_behind(values.owner());
  if (file == nullptr || !file->is_read_only()) return from(device, values.shape(), values);

  LZ_RETURN_IF_ERROR(file->check_unchanged());
  if (device.backend()->info().reads_host_memory)
    return Buffer(device, values.type(), 0, std::make_shared<BufferMemory>(values.bytes(), values.owner()));
  LZ_ASSIGN_OR_RETURN(std::shared_ptr<void> memory, upload_mapped(device.backend(), values.bytes()));
  return Buffer(device, values.type(), 0, std::make_shared<BufferMemory>(std::move(memory)));
}

void* Buffer::memory() const { return memory_->handle(); }

absl::Status Buffer::make_own() const { return memory_->make_own(device_.backend()); }

absl::Status Buffer::check_readable() const {
  const FileBytes* const file = memory_->file();
  return file != nullptr ? file->check_unchanged() : absl::OkStatus();
}

absl::StatusOr<Array> Buffer::read() const {
  LZ_RETURN_IF_ERROR(check_readable());
  LZ_ASSIGN_OR_RETURN(Array values, Array::zeros(type_.dtype, type_.shape.at_batch(batch_)));
  LZ_ASSIGN_OR_RETURN(const std::unique_ptr<Queue> queue, device_.backend()->make_queue());
  LZ_RETURN_IF_ERROR(queue->download(values.bytes(), {memory()}));
  LZ_RETURN_IF_ERROR(queue->wait().status());
  return values;
}

absl::Status Buffer::write(const Array& values) const {
  LZ_RETURN_IF_ERROR(count_samples({type_.dtype, type_.shape.at_batch(batch_)}, values.type()).status());
  return upload(values.bytes());
}

absl::Status Buffer::upload(std::span<const std::byte> bytes) const {
  LZ_RETURN_IF_ERROR(make_own());
  LZ_ASSIGN_OR_RETURN(const std::unique_ptr<Queue> queue, device_.backend()->make_queue());
  LZ_RETURN_IF_ERROR(queue->upload({memory()}, bytes));
  return queue->wait().status();
}

absl::Status run(const DeviceOperation& operation, const std::vector<Buffer>& inputs, const Buffer& output,
                 Write write) {
  // Make a list of one step, whose tensors are the inputs in order and then the output.
  OperationList list;
  OperationList::Step step{.operation = {std::shared_ptr<void>(), &operation},
                           .accumulate = write == Write::kAccumulate};
  for (const Buffer& input : inputs) {
    const std::string origin = formatted("input %d", step.inputs.size());
    if (input.device() != output.device()) return invalid("%s: %s is on another device", operation.name(), origin);
    if (input.memory() == output.memory()) return invalid("%s: %s is also the output", operation.name(), origin);
    step.inputs.push_back(list.add_tensor({.type = input.type(), .role = TensorRole::kExternal, .origin = origin}));
  }

  const int output_tensor = list.add_tensor({.type = output.type(), .role = TensorRole::kExternal});
  step.outputs = {output_tensor};
  list.steps.push_back(step);

  LZ_ASSIGN_OR_RETURN(const std::unique_ptr<Runner> runner,
                      Runner::create(output.device(), std::move(list), /*optimize=*/true));
  int64_t batch = 0;
  for (int tensor = 0; tensor <= output_tensor; ++tensor) {
    const Buffer& buffer = tensor == output_tensor ? output : inputs[tensor];
    runner->bind(tensor, {buffer.memory()}, buffer.batch());
    if (buffer.type().shape.batched()) batch = buffer.batch();
  }

  LZ_RETURN_IF_ERROR(runner->compute(batch));
  return within(operation.name(), runner->wait());
}

}  // namespace lazuli
