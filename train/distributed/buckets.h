#pragma once

#include <memory>
#include <vector>

#include "lazuli/device/runtime/backend.h"
#include "lazuli/device/runtime/device.h"
#include "lazuli/train/distributed/collectives.h"

namespace lazuli {

/// Memory for the tensors that are all-reduced. They lie together in buckets, so that a step needs few messages.
///
/// Where the sums can run beside the device's other work, the tensors that are ready first form a few early buckets,
/// each with a milestone. The rest have one bucket for each element type.
class Buckets {
 public:
  /// `types` are in the order in which their tensors are ready.
  static absl::StatusOr<Buckets> create(const Device& device, const Group& group, const std::vector<TensorType>& types);

  /// For TensorInfo::milestone.
  int milestone_of(size_t tensor) const { return milestones_[tensor]; }
  int count_early() const { return early_count_; }
  /// The address of the tensor with this index in `types`.
  Address address_of(size_t tensor) const { return addresses_[tensor]; }

  /// Collective. On CUDA it opens NCCL, which sums the device's memory directly. Other devices sum through the host.
  absl::Status connect();
  /// Prepares this rank's values for sum(), or zeros if it has none. All work on them must have finished, except
  /// that an early bucket's values need no preparing.
  absl::Status offer(Queue& queue, bool has_values);
  /// Collective. These sum one early bucket over the ranks, and all the others. Like Collectives::sum, each has to
  /// follow a successful exchange.
  absl::Status sum_early(int milestone);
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
  /// The early ones come first.
  std::vector<Bucket> buckets_;
  int early_count_ = 0;
  std::vector<int> milestones_;
  std::vector<Address> addresses_;
};

}  // namespace lazuli
