// One part of a mixture of position files, and the blocks that it adds to an epoch.
#pragma once

#include <memory>
#include <vector>

#include "lazuli/chess/sieve.h"

namespace lazuli::chess {

using SharedFiles = std::vector<std::shared_ptr<const PositionFile>>;

class MixturePart {
 public:
  MixturePart(SharedFiles files, Sieve sieve);

  const SharedFiles& files() const { return files_; }
  int64_t bytes() const;

  /// Reads a sample of the extents. It fits the sieve to them, and returns about how many positions of all pass it.
  absl::StatusOr<double> survey();
  /// Makes an epoch read the part this many times, which need not be a whole number.
  void set_passes(double passes) { extents_per_epoch_ = passes * static_cast<double>(extents_.size()); }

  int64_t blocks() const;
  /// `seed` is the epoch's. It decides what the sieve keeps, and which extents an incomplete pass has.
  absl::StatusOr<std::vector<Position>> read(int64_t block, uint64_t seed) const;

 private:
  SharedFiles files_;
  Sieve sieve_;
  std::vector<std::pair<const PositionFile*, Extent>> extents_;
  double extents_per_epoch_ = 0;
};

}  // namespace lazuli::chess
