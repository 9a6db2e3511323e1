// What the library does across ranks.
//
// Each call starts with the same small exchange, in which every rank says whether it is well. So a rank that has failed
// anywhere can meet the others with one call of agree(), whichever call they are in. After such a failure no rank may
// make another call on its way out.
#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lazuli/device/runtime/group.h"
#include "lazuli/device/tensor/array.h"
#include "lazuli/train/distributed/transport.h"

namespace lazuli {

class Collectives {
 public:
  static absl::StatusOr<Group> join(std::optional<int> communicator);
  /// Of a group that has several ranks.
  static Collectives& of(const Group& group) { return *group.collectives_; }

  explicit Collectives(std::unique_ptr<HostTransport> host);
  Collectives(const Collectives&) = delete;
  Collectives& operator=(const Collectives&) = delete;
  ~Collectives();

  const Ranks& ranks() const { return host_->ranks(); }

  /// Each rank's number, until the next call. It allocates nothing unless it fails.
  absl::StatusOr<std::span<const double>> gather(const absl::StatusOr<double>& own);
  absl::Status agree(const absl::Status& own);
  /// Gives every rank the bytes of rank 0.
  absl::Status broadcast(std::span<std::byte> bytes);

  /// Transport::sum for any number of values, on the host unless `through` is given. Being a part of each step, it
  /// alone skips the small exchange, so it has to follow a call that has succeeded.
  absl::Status sum(void* values, int64_t count, DType dtype, Transport* through = nullptr);
  /// For sum(). The communicator behind it belongs to the group, since all ranks have to end one together, so any rank
  /// may destroy the result on its own. After a failure it sums no more, but the group can open another.
  absl::StatusOr<std::unique_ptr<Transport>> open_nccl(int device);

 private:
  struct Communicator {
    int device = 0;
    std::shared_ptr<Transport> transport;
  };

  absl::Status exchange(double number, double health);
  absl::Status failure_of(int rank, const absl::Status& own);
  absl::Status send_from(int rank, std::span<std::byte> bytes);
  absl::Status close_if_failed(const TransportFailure& failure);
  /// What follows each call of a device's transport. If that has failed on any rank, all get its error, and end their
  /// communicators.
  absl::Status agree_on_device_call(const TransportFailure& failure);

  std::unique_ptr<HostTransport> host_;
  /// All ranks have the same number of them.
  std::vector<Communicator> communicators_;
  /// A number for each rank, and then each one's health: 0, kLeft, or the length of its error as text.
  std::vector<double> exchanged_;
  /// Why no call can succeed any more.
  absl::Status closed_;
};

// These take any group.

/// What `make` gives on rank 0, which alone calls it.
absl::StatusOr<std::string> from_rank_0(const Group& group, absl::FunctionRef<absl::StatusOr<std::string>()> make);
/// Fails with the first line in which some rank's `text` differs from that of rank 0.
absl::Status check_same_on_all(const Group& group, std::string_view subject, const std::string& text);
absl::Status sum_on_all(const Group& group, std::span<double> values);

}  // namespace lazuli
