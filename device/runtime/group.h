// Processes that train together. This handle is here because open_device takes it. All that communicates, including
// join() and agree(), is defined in train/distributed.
#pragma once

#include <absl/status/statusor.h>

#include <memory>

namespace lazuli {

class Collectives;

/// The ranks of a job; see TrainerOptions::group. Copies are the same group, which one thread uses at a time.
///
/// A collective call is one that every rank makes, in the same order. If it fails on one rank, it returns that error on
/// all. Destroying the last copy is collective too, except that ranks that go on get an error which says who has left.
class Group {
 public:
  /// This process alone, without MPI.
  Group() = default;

  /// All processes that mpirun or srun has started. Unless the program has initialised MPI, this does, and finalises
  /// it at exit. It is collective.
  static absl::StatusOr<Group> join();
  /// The same for MPI_Comm_c2f(communicator). The group talks on a duplicate of it.
  static absl::StatusOr<Group> join(int communicator);

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// The rank and the number of ranks, counting only those on this machine.
  int local_rank() const { return local_rank_; }
  int local_size() const { return local_size_; }

  /// Returns OK if `own` is OK on every rank, and otherwise the error of the lowest rank that has one.
  ///
  /// The call is collective, but a rank that has failed may make it while the others are in any other collective call.
  /// An error that came from a collective call is returned at once. So `group.agree(train())` ends all ranks with one
  /// message, wherever one of them fails.
  absl::Status agree(const absl::Status& own) const;

 private:
  friend class Collectives;

  /// Internal: where a process stands in its job, and among the job's processes on its machine.
  struct Ranks {
    int rank = 0;
    int size = 1;
    int local_rank = 0;
    int local_size = 1;
  };

  std::shared_ptr<Collectives> collectives_;
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  int local_size_ = 1;
};

}  // namespace lazuli
