// Tensors in device memory, and running a DeviceOperation on them without a graph.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/device/runtime/device.h"
#include "lazuli/device/tensor/array.h"

namespace lazuli {

class BufferMemory;

/// A tensor on a device. If its shape is batched, it holds a known number of samples. Copies share the memory.
class Buffer {
 public:
  /// A buffer of zeros. If `type` is batched, it has `batch` samples.
  static absl::StatusOr<Buffer> zeros(const Device& device, const TensorType& type, int64_t batch = 0);

  /// A copy of `values`, which must have `shape`. They decide the size of its batch, if it has one.
  static absl::StatusOr<Buffer> from(const Device& device, const Shape& shape, const Array& values);
  template <Element T>
  static absl::StatusOr<Buffer> from(const Device& device, const Shape& shape, const std::vector<T>& values) {
    return from_bytes(device, {kDTypeOf<T>, shape}, std::as_bytes(std::span(values)));
  }

  const Device& device() const { return device_; }
  const TensorType& type() const { return type_; }
  /// 0 if the shape is not batched.
  int64_t batch() const { return batch_; }

  /// A copy on the host, with a number in place of kBatch.
  absl::StatusOr<Array> read() const;
  /// Replaces the values with others of the same type and shape.
  absl::Status write(const Array& values) const;

  // The rest is internal.
  /// The back end's handle to the memory.
  void* memory() const;
  /// The same as from(), for values that never change. Those of a mapped file may be used where they lie.
  static absl::StatusOr<Buffer> of_weights(const Device& device, const Array& values);
  BufferMemory& storage() const { return *memory_; }
  /// Makes memory() aligned and writable, for which it may change.
  absl::Status make_own() const;
  /// Fails if the values lie in a file that has been written to.
  absl::Status check_readable() const;
  /// Makes a buffer whose values `fill` writes one piece at a time, in order, so that the host never holds them all.
  /// The pieces are flat, and share their memory, which starts as zeros.
  static absl::StatusOr<Buffer> filled(const Device& device, const TensorType& type, int64_t batch,
                                       absl::FunctionRef<void(const Array& piece)> fill);
  /// Replaces all values. `bytes` has the size of the whole buffer.
  absl::Status upload(std::span<const std::byte> bytes) const;

 private:
  Buffer(Device device, TensorType type, int64_t batch, std::shared_ptr<BufferMemory> memory)
      : device_(std::move(device)), type_(std::move(type)), batch_(batch), memory_(std::move(memory)) {}

  static absl::StatusOr<Buffer> from_bytes(const Device& device, const TensorType& type,
                                           std::span<const std::byte> bytes);

  Device device_;
  TensorType type_;
  int64_t batch_;
  std::shared_ptr<BufferMemory> memory_;
};

enum class Write : uint8_t { kOverwrite, kAccumulate };

/// Checks the buffers, runs `operation` on their device and waits for it. `output` must not be one of the inputs.
absl::Status run(const DeviceOperation& operation, const std::vector<Buffer>& inputs, const Buffer& output,
                 Write write = Write::kOverwrite);

}  // namespace lazuli
