#include "lazuli/train/distributed/buckets.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"

namespace lazuli {

namespace {

constexpr std::string_view kCuda = "cuda:";

/// For each tensor, the number of its early bucket from 1 on, or 0. Each such bucket has about a quarter of all bytes.
std::vector<int> choose_milestones(const std::vector<TensorType>& types) {
  constexpr int64_t kQuarters = 4;
  // A shorter message would take mostly latency.
  constexpr int64_t kMinEarlyBytes = int64_t{1} << 20;
  int64_t total = 0;
  for (const TensorType& type : types) total += type.bytes();

  std::vector<int> milestones(types.size());
  int milestone = 0;
  int64_t bytes = 0;
  // The last tensor has nothing left to overlap with.
  for (size_t i = 0, first = 0; i + 1 < types.size() && milestone + 1 < kQuarters; ++i) {
    bytes += types[i].dtype == DType::kF32 ? types[i].bytes() : 0;
    if (bytes < std::max(total / kQuarters, kMinEarlyBytes)) continue;
    ++milestone;
    for (; first <= i; ++first) milestones[first] = types[first].dtype == DType::kF32 ? milestone : 0;
    bytes = 0;
  }
  return milestones;
}

}  // namespace

absl::StatusOr<Buckets> Buckets::create(const Device& device, const Group& group,
                                        const std::vector<TensorType>& types) {
  Buckets all(device, group);
  const bool overlaps = device.name().starts_with(kCuda) && device.backend()->info().has_milestones;
  all.milestones_ = overlaps ? choose_milestones(types) : std::vector<int>(types.size());
  for (const int milestone : all.milestones_) all.early_count_ = std::max(all.early_count_, milestone);
  all.buckets_.resize(all.early_count_ + 2);
  all.buckets_.back().dtype = DType::kF64;

  all.addresses_.resize(types.size());
  LZ_ASSIGN_OR_RETURN(const std::unique_ptr<Queue> queue, device.backend()->make_queue());
  for (int number = 0; number < std::ssize(all.buckets_); ++number) {
    Bucket& bucket = all.buckets_[number];
    const auto holds = [&](size_t i) {
      return types[i].dtype == bucket.dtype && all.milestones_[i] == (number < all.early_count_ ? number + 1 : 0);
    };
    for (size_t i = 0; i < types.size(); ++i) {
      if (!holds(i)) continue;
      all.addresses_[i].offset = bucket.bytes;
      bucket.bytes += round_up(types[i].bytes(), kAlignment);
    }

    if (bucket.bytes == 0) continue;
    LZ_ASSIGN_OR_RETURN(bucket.memory, allocate_shared(device.backend(), bucket.bytes));
    if (!device.backend()->info().reads_host_memory) {
      LZ_ASSIGN_OR_RETURN(bucket.on_host, Array::zeros(bucket.dtype, {bucket.bytes / size_of(bucket.dtype)}));
      LZ_RETURN_IF_ERROR(queue->upload({bucket.memory.get()}, bucket.on_host.bytes()));
    }
    for (size_t i = 0; i < types.size(); ++i) {
      if (holds(i)) all.addresses_[i].memory = bucket.memory.get();
    }
  }
  LZ_RETURN_IF_ERROR(all.offer(*queue, /*has_values=*/false));  // The gaps between the tensors are summed too.
  return all;
}

absl::Status Buckets::connect() {
  int index = 0;
  const bool is_cuda =
      device_.name().starts_with(kCuda) && absl::SimpleAtoi(device_.name().substr(kCuda.size()), &index);
  LZ_RETURN_IF_ERROR(check_same_on_all(group_, "transport", is_cuda ? "NCCL, for CUDA" : "MPI"));

  if (is_cuda) {
    LZ_ASSIGN_OR_RETURN(on_device_, Collectives::of(group_).open_nccl(index));
  }
  return absl::OkStatus();
}

absl::Status Buckets::offer(Queue& queue, bool has_values) {
  for (const Bucket& bucket : buckets_) {
    const std::span<std::byte> copy = bucket.on_host.bytes();
    if (copy.empty()) {
      // The bucket is in host memory, and is summed where it is.
      if (!has_values) std::fill_n(static_cast<std::byte*>(bucket.memory.get()), bucket.bytes, std::byte{0});
    } else if (on_device_ != nullptr) {
      // The bucket is summed on the device, so it only has to be cleared if it has no values.
      if (has_values) continue;
      // The transport has a stream of its own, and only a download waits for the upload to arrive.
      LZ_RETURN_IF_ERROR(queue.upload({bucket.memory.get()}, copy));
      LZ_RETURN_IF_ERROR(queue.download(copy.first(1), {bucket.memory.get()}));
    } else if (has_values) {
      LZ_RETURN_IF_ERROR(queue.download(copy, {bucket.memory.get()}));
    } else {
      std::ranges::fill(copy, std::byte{0});
    }
  }
  return absl::OkStatus();
}

absl::Status Buckets::sum_early(int milestone) {
  const Bucket& bucket = buckets_[milestone - 1];
  return Collectives::of(group_).sum(bucket.memory.get(), bucket.bytes / size_of(bucket.dtype), bucket.dtype,
                                     on_device_.get());
}

absl::Status Buckets::sum(Queue& queue) {
  const auto is_copied = [&](const Bucket& bucket) { return !bucket.on_host.bytes().empty() && on_device_ == nullptr; };
  for (const Bucket& bucket : std::span(buckets_).subspan(early_count_)) {
    void* const values = is_copied(bucket) ? bucket.on_host.bytes().data() : bucket.memory.get();
    LZ_RETURN_IF_ERROR(
        Collectives::of(group_).sum(values, bucket.bytes / size_of(bucket.dtype), bucket.dtype, on_device_.get()));
  }
  for (const Bucket& bucket : buckets_) {
    if (is_copied(bucket)) LZ_RETURN_IF_ERROR(queue.upload({bucket.memory.get()}, bucket.on_host.bytes()));
  }
  return absl::OkStatus();
}

}  // namespace lazuli
