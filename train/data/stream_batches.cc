// Batches of a DataSource. The caller's thread decides which records make each batch, and other threads only encode
// them, so the order does not depend on threads or timing.
#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/train/data/batch_kinds.h"
#include "lazuli/train/data/shuffle_buffer.h"

namespace lazuli {
namespace {

/// The memory of one batch, which a later batch uses again.
struct BatchMemory {
  std::vector<std::byte> records;
  Arrays inputs;
};

/// The free sizes follow from the whole batch, so that they do not depend on how it is shared among ranks.
absl::StatusOr<Shape> shape_for(const DataSource& source, const std::vector<DataSource::Block>& runs,
                                const Shape& declared, int64_t samples) {
  Sizes sizes = declared.at_batch(samples).sizes();
  for (int64_t& size : sizes) {
    const Dim dimension = size;
    if (dimension.is_fixed()) continue;
    size = -1;
    for (const DataSource::Block& run : runs) size = std::max(size, source.largest_size(run.bytes, dimension));
    if (size < 0)
      return invalid("the source gives no size for %s; see RecordSource::size_along", quote(dimension.name()));
  }
  return Shape(sizes);
}

absl::StatusOr<Batch> encode_batch(const DataSource& source, const std::vector<NamedType>& inputs,
                                   const std::vector<DataSource::Block>& runs, double progress, BatchMemory& memory,
                                   Batch batch) {
  // Copy this rank's share of the records into one piece of memory.
  const int64_t samples = batch.share_end - batch.share_begin;
  const size_t bytes = samples * source.record_size();
  size_t skipped = batch.share_begin * source.record_size();
  memory.records.clear();
  memory.records.reserve(bytes);
  for (const DataSource::Block& run : runs) {
    const std::span<const std::byte> rest = run.bytes.subspan(std::min(skipped, run.bytes.size()));
    const std::span<const std::byte> own = rest.first(std::min(rest.size(), bytes - memory.records.size()));
    memory.records.insert(memory.records.end(), own.begin(), own.end());
    skipped -= run.bytes.size() - rest.size();
  }

  // Encode them into arrays that only grow.
  for (const auto& [name, type] : inputs) {
    Array& values = memory.inputs[name];
    LZ_ASSIGN_OR_RETURN(const Shape shape, shape_for(source, runs, type.shape, samples));
    if (values.shape()[0] < std::max<int64_t>(samples, 1) || with_size(values.shape(), 0, samples) != shape) {
      LZ_ASSIGN_OR_RETURN(values, Array::zeros(type.dtype, shape));
    }
    LZ_ASSIGN_OR_RETURN(batch.inputs[name], values.rows(0, samples));
  }
  if (samples > 0) LZ_RETURN_IF_ERROR(source.encode_bytes(memory.records, progress, batch.inputs));
  return batch;
}

class StreamBatches final : public Batches {
 public:
  StreamBatches(std::shared_ptr<const DataSource> source, std::vector<NamedType> inputs, const BatchOptions& options,
                std::unique_ptr<Prefetcher> prefetcher)
      : source_(std::move(source)),
        inputs_(std::move(inputs)),
        options_(options),
        memories_(prefetcher->threads() + 1),
        prefetcher_(std::move(prefetcher)),
        shuffle_buffer_(source_, options, *prefetcher_),
        place_(options.start) {}

  absl::StatusOr<Batch> next() override {
    // The batch that was returned last is no longer needed, so every memory can hold a planned batch.
    while (planning_.ok() && planned_.size() < memories_.size()) planning_ = plan_batch();
    if (planned_.empty()) return planning_;
    absl::StatusOr<Batch> batch = planned_.front()->result();
    if (batch.ok()) planned_.pop_front();
    return batch;
  }

 private:
  /// Chooses the records of the next batch, and has a thread encode them.
  absl::Status plan_batch() {
    Batch batch = {.begin = place_};
    std::vector<DataSource::Block> runs;
    while (batch.samples < options_.batch && place_.epoch == batch.begin.epoch) {
      if (window_.blocks.empty()) {
        LZ_ASSIGN_OR_RETURN(window_, shuffle_buffer_.next());
        if (place_.sample >= window_.samples) return invalid("the place to start from lies outside the data");
      }
      const int64_t count = std::min(options_.batch - batch.samples, window_.samples - place_.sample);
      window_.take(place_.sample, place_.sample + count, source_->record_size(), runs);
      batch.samples += count;
      place_.sample += count;

      if (place_.sample >= window_.samples) {  // The window is used up.
        place_ = window_.end;
        window_ = {};
      }
    }

    batch.end = place_;
    choose_share(batch, options_);

    // Progress goes from 0 at the run's first step to 1 at its last.
    const int64_t done = options_.steps_done + batches_;
    const int64_t last = options_.total_steps - 1;
    const double progress = done < last ? static_cast<double>(done) / static_cast<double>(last) : 1;

    BatchMemory& memory = memories_[batches_++ % memories_.size()];
    planned_.push_back(prefetcher_->add<absl::StatusOr<Batch>>(
        Prefetcher::Need::kSoon, [this, runs = std::move(runs), progress, &memory, batch] {
          return encode_batch(*source_, inputs_, runs, progress, memory, batch);
        }));
    return absl::OkStatus();
  }

  // Jobs use these members. They are declared before the prefetcher, so that they outlive its threads.
  std::shared_ptr<const DataSource> source_;
  std::vector<NamedType> inputs_;
  BatchOptions options_;
  std::vector<BatchMemory> memories_;

  std::unique_ptr<Prefetcher> prefetcher_;
  ShuffleBuffer shuffle_buffer_;
  ShuffleWindow window_;
  Place place_;
  int64_t batches_ = 0;
  std::deque<std::shared_ptr<JobFor<absl::StatusOr<Batch>>>> planned_;
  /// The error, or the end of the data, that follows the planned batches.
  absl::Status planning_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Batches>> open_stream(std::shared_ptr<const DataSource> source,
                                                     const std::vector<NamedType>& inputs,
                                                     const BatchOptions& options) {
  LZ_ASSIGN_OR_RETURN(auto prefetcher, Prefetcher::start(options.decode_threads));
  return std::make_unique<StreamBatches>(std::move(source), inputs, options, std::move(prefetcher));
}

}  // namespace lazuli
