// Processes that train together.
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
  Group();

  /// All processes that mpirun or srun has started. Unless the program has initialised MPI, this does, and finalises
  /// it at exit. It is collective.
  static absl::StatusOr<Group> join();
  /// The same for MPI_Comm_c2f(communicator). The group talks on a duplicate of it.
  static absl::StatusOr<Group> join(int communicator);

  int rank() const;
  int size() const;
  /// The same among the ranks on this machine.
  int local_rank() const;
  int local_size() const;

  /// OK if `own` is on every rank, and else the lowest such rank's error. It is collective, but an error may also meet
  /// whichever collective call the others make next. An error that came from such a call is returned at once. So
  /// `group.agree(train())` ends all ranks with one message, wherever one of them fails.
  absl::Status agree(const absl::Status& own) const;

 private:
  friend class Collectives;
  explicit Group(std::shared_ptr<Collectives> collectives);

  std::shared_ptr<Collectives> collectives_;
};

}  // namespace lazuli
