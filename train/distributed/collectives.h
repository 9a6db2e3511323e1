// The collective operations that training needs, with errors that reach every rank.
//
// Each call starts with the same small exchange, in which every rank says whether it has failed. So a rank that has
// failed anywhere can join the others with one call of agree(), whichever collective call they are in. After such a
// failure, no rank may make another collective call on its way out.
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
  /// `group` must have several ranks.
  static Collectives& of(const Group& group) { return *group.collectives_; }

  explicit Collectives(std::unique_ptr<HostTransport> host);
  Collectives(const Collectives&) = delete;
  Collectives& operator=(const Collectives&) = delete;
  ~Collectives();

  const Ranks& ranks() const { return host_->ranks(); }

  /// All-gather: returns each rank's number, in a span that is valid until the next call. If any rank passes an error,
  /// all ranks get it. It allocates nothing unless it fails.
  absl::StatusOr<std::span<const double>> gather(const absl::StatusOr<double>& own);
  absl::Status agree(const absl::Status& own);
  /// Gives every rank the bytes of rank 0.
  absl::Status broadcast(std::span<std::byte> bytes);

  /// All-reduce: sums any number of values in place, on the host unless `through` is given. It runs in every step, so
  /// it alone skips the exchange of errors, and has to follow a call that has succeeded.
  absl::Status sum(void* values, int64_t count, DType dtype, Transport* through = nullptr);
  /// Opens a transport for sum() on a CUDA device's memory. The communicator behind it belongs to the group, since all
  /// ranks have to end one together, so any rank may destroy the result on its own. After a failure the transport is of
  /// no further use, but the group can open another.
  absl::StatusOr<std::unique_ptr<Transport>> open_nccl(int device);

 private:
  struct Communicator {
    int device = 0;
    std::shared_ptr<Transport> transport;
  };

  /// Fills exchanged_ with every rank's two numbers.
  absl::Status exchange(double number, double health);
  /// Receives the error that `rank` has announced in the last exchange.
  absl::Status failure_of(int rank, const absl::Status& own);
  absl::Status send_from(int rank, std::span<std::byte> bytes);
  absl::Status close_if_failed(const TransportFailure& failure);
  /// Follows each call of a device's transport. If that call has failed on any rank, all ranks get its error and end
  /// their communicators.
  absl::Status agree_on_device_call(const TransportFailure& failure);

  std::unique_ptr<HostTransport> host_;
  /// NCCL's communicators. Every rank has the same number of them.
  std::vector<Communicator> communicators_;
  /// Each rank's number, and then each rank's health. A health is 0 for a rank that is well, kLeft for one that has
  /// left, and otherwise the length of its error's text. The number of a failed rank is its status code.
  std::vector<double> exchanged_;
  /// Why no call can succeed any more.
  absl::Status closed_;
};

// These also take a group of one process.

/// Calls `make` on rank 0 alone, and returns its result on every rank.
absl::StatusOr<std::string> from_rank_0(const Group& group, absl::FunctionRef<absl::StatusOr<std::string>()> make);
/// Fails with the first line in which some rank's `text` differs from that of rank 0.
absl::Status check_same_on_all(const Group& group, std::string_view subject, const std::string& text);
absl::Status sum_on_all(const Group& group, std::span<double> values);

}  // namespace lazuli
