// Data in batches, epoch after epoch, for fit() or a loop of the user's own.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "lazuli/train/data/data_source.h"

namespace lazuli {

/// A position in the data, between two batches. It is valid only for the same data, seed and shuffling.
struct Place {
  int64_t epoch = 0;  ///< The number of epochs that are done.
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
  /// The number of steps before `start`, and in the whole run. A source's `progress` is computed from them.
  int64_t steps_done = 0;
  int64_t total_steps = 0;
  /// Each batch is cut into `ranks` consecutive shares, as evenly as possible, and only the share of `rank` is made.
  int ranks = 1;
  int rank = 0;
};

struct Batch {
  /// The values stay valid until the next batch is asked for.
  Arrays inputs;
  int64_t samples = 0;
  /// The range of those samples that `inputs` hold: all of them, or one rank's share.
  int64_t share_begin = 0;
  int64_t share_end = 0;
  Place begin;
  /// Where the next batch begins.
  Place end;
  /// For arrays, the row that each sample has in them. Rows are counted on from one group to the next.
  std::vector<int64_t> rows;

  bool ends_epoch() const { return end.epoch > begin.epoch; }
};

/// An iterator over batches. Only the library derives from this class.
class Batches {
 public:
  /// Batches of `inputs`, such as Program::inputs(). Data without samples is an error.
  static absl::StatusOr<std::unique_ptr<Batches>> open(const Data& data, const std::vector<NamedType>& inputs,
                                                       const BatchOptions& options = {});
  virtual ~Batches() = default;

  /// OutOfRange after the last epoch. After any error, every call gives that error.
  virtual absl::StatusOr<Batch> next() = 0;
};

}  // namespace lazuli
