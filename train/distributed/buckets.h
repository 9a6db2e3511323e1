#pragma once

#include <array>
#include <memory>
#include <vector>

#include "lazuli/device/runtime/backend.h"
#include "lazuli/device/runtime/device.h"
#include "lazuli/train/distributed/collectives.h"

namespace lazuli {

/// Memory for the tensors that are all-reduced. Those of one element type lie together in one bucket, so that a step
/// needs few messages.
class Buckets {
 public:
  static absl::StatusOr<Buckets> create(const Device& device, const Group& group, const std::vector<TensorType>& types);

  /// The address of the tensor with this index in `types`.
  Address address_of(size_t tensor) const { return addresses_[tensor]; }

  /// Collective. On CUDA it opens NCCL, which sums the device's memory directly. Other devices sum through the host.
  absl::Status connect();
  /// Prepares this rank's values for sum(), or zeros if it has none. All work on them must have finished.
  absl::Status offer(Queue& queue, bool has_values);
  /// Collective. Sums the buckets over the ranks. Like Collectives::sum, it has to follow a successful exchange.
  absl::Status sum(Queue& queue);

 private:
  struct Bucket {
    DType dtype = DType::kF32;
    int64_t bytes = 0;
    std::shared_ptr<void> memory;
    /// A copy on the host, if the device's memory is not the host's. With a device's own transport it stays all zeros.
    Array on_host;
  };

  Buckets(Device device, Group group) : device_(std::move(device)), group_(std::move(group)) {}

  Device device_;
  Group group_;
  std::unique_ptr<Transport> on_device_;
  std::array<Bucket, 2> buckets_ = {{{DType::kF32}, {DType::kF64}}};
  std::vector<Address> addresses_;
};

}  // namespace lazuli
