// The shuffle buffer. An epoch takes a source's blocks in random order, and cuts that order into windows of about
// BatchOptions::shuffle_buffer samples. Each block is shuffled as it is read, and a window interleaves the samples of
// its blocks evenly. So any place in an epoch is reached by reading one window, and records are copied in runs instead
// of one by one.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "lazuli/train/data/batches.h"
#include "lazuli/train/data/prefetcher.h"

namespace lazuli {

struct ShuffleWindow {
  Place begin;
  Place end;
  std::vector<DataSource::Block> blocks;
  int64_t samples = 0;

  /// Appends the runs of records that make up the samples [first, last).
  void take(int64_t first, int64_t last, size_t record_size, std::vector<DataSource::Block>& runs) const;
};

class ShuffleBuffer {
 public:
  /// The first window starts at the block of options.start.
  ShuffleBuffer(std::shared_ptr<const DataSource> source, const BatchOptions& options, Prefetcher& prefetcher)
      : source_(std::move(source)),
        options_(options),
        prefetcher_(prefetcher),
        next_to_take_{options.start.epoch, options.start.block},
        next_to_read_(next_to_take_) {}

  /// Returns the next window, which is never empty.
  absl::StatusOr<ShuffleWindow> next();

 private:
  using Read = absl::StatusOr<DataSource::Block>;

  Place after(const Place& place) const;
  /// Starts jobs that read and shuffle the next blocks, until `reading_` holds this many.
  void read_ahead(int64_t blocks);

  std::shared_ptr<const DataSource> source_;
  BatchOptions options_;
  Prefetcher& prefetcher_;
  Place next_to_take_;
  Place next_to_read_;
  /// The order of the blocks in the epoch of next_to_read_.
  std::vector<int64_t> order_;
  std::deque<std::shared_ptr<JobFor<Read>>> reading_;
};

}  // namespace lazuli
