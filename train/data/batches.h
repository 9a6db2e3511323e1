// Data in batches, epoch after epoch, for fit() or a loop of the user's own.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "lazuli/train/data/data_source.h"

namespace lazuli {

/// A place between two batches. It holds for the same data, seed and shuffling.
struct Place {
  int64_t epoch = 0;  ///< The epochs that are done, so from 0.
  int64_t block = 0;
  int64_t sample = 0;
};

struct BatchOptions {
  /// The last batch of an epoch may be shorter.
  int64_t batch = 128;
  /// Each epoch's order depends on the seed and the epoch's number, and never on threads. Unshuffled, it is the data's.
  bool shuffle = true;
  uint64_t seed = 0;
  /// A source's blocks are taken in random order until they have this many records, which are then mixed. Meanwhile
  /// the next are read, so about twice as many are in memory.
  int64_t shuffle_buffer = 1 << 20;
  /// How many threads read and encode a source ahead of the caller. With 0, next() does all the work.
  int decode_threads = 2;
  Place start;
  /// No batch follows this many epochs.
  int64_t epochs = std::numeric_limits<int64_t>::max();
  /// For a source's `progress`: the steps before `start`, and those of the whole run.
  int64_t steps_done = 0;
  int64_t total_steps = 0;
  /// Each batch is cut into this many runs of samples, as evenly as it can be, and only that of `rank` is made.
  int ranks = 1;
  int rank = 0;
};

struct Batch {
  /// Their values last until the next batch is asked for.
  Arrays inputs;
  int64_t samples = 0;
  /// Those of them that `inputs` hold: all, or a rank's share.
  int64_t share_begin = 0;
  int64_t share_end = 0;
  Place begin;
  /// Where the next batch begins.
  Place end;
  /// For arrays, the row that each sample has in them.
  std::vector<int64_t> rows;

  bool ends_epoch() const { return end.epoch > begin.epoch; }
};

/// Only the library derives from it.
class Batches {
 public:
  /// Batches of `inputs`, such as Program::inputs(). Data without samples is an error.
  static absl::StatusOr<std::unique_ptr<Batches>> open(const Data& data, const std::vector<NamedType>& inputs,
                                                       const BatchOptions& options = {});
  virtual ~Batches() = default;

  /// OutOfRange after the last epoch. After any error, every call gives that error.
  virtual absl::StatusOr<Batch> next() = 0;
};

/// All of a source's samples, in its order, in memory.
absl::StatusOr<Arrays> read_all(std::shared_ptr<const DataSource> source, const std::vector<NamedType>& inputs);

}  // namespace lazuli
