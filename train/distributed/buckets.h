#pragma once

#include <array>
#include <memory>
#include <vector>

#include "lazuli/device/runtime/backend.h"
#include "lazuli/device/runtime/device.h"
#include "lazuli/train/distributed/collectives.h"

namespace lazuli {

/// Tensors that are summed over the ranks. Those of one element type lie together, so a step needs few messages.
class Buckets {
 public:
  static absl::StatusOr<Buckets> create(const Device& device, const Group& group, const std::vector<TensorType>& types);

  /// Of the tensor with this place among `types`.
  Address address_of(size_t tensor) const { return addresses_[tensor]; }

  /// Collective. After it the sums take the memory of a CUDA device as it is, where others go through the host.
  absl::Status connect();
  /// Gets this rank's values ready for sum(), or zeros in their place. All work on them has finished.
  absl::Status offer(Queue& queue, bool has_values);
  /// Collective, and as Collectives::sum.
  absl::Status sum(Queue& queue);

 private:
  struct Bucket {
    DType dtype = DType::kF32;
    int64_t bytes = 0;
    std::shared_ptr<void> memory;
    /// Where the device's memory is not the host's. With a transport for that, it stays all zeros.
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
