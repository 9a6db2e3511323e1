#include "lazuli/train/data/shuffle_buffer.h"

#include <algorithm>
#include <cstring>

#include "lazuli/base/random.h"
#include "lazuli/base/status.h"
#include "lazuli/train/data/batch_kinds.h"

namespace lazuli {
namespace {

/// Swaps two records of `size` bytes, 16 bytes at a time as far as possible. They may be the same record.
void swap_records(std::byte* a, std::byte* b, int64_t size) {
  using Piece = std::array<std::byte, 16>;
  for (; size >= int64_t{sizeof(Piece)}; size -= sizeof(Piece), a += sizeof(Piece), b += sizeof(Piece)) {
    Piece held;
    std::memcpy(&held, a, sizeof held);
    std::memmove(a, b, sizeof held);
    std::memcpy(b, &held, sizeof held);
  }
  for (; size > 0; --size) std::swap(*a++, *b++);
}

/// A Fisher-Yates shuffle of records of `size` bytes. It draws and prefetches several partners before it swaps any, so
/// that their cache misses overlap.
void shuffle_records(std::span<std::byte> bytes, int64_t size, Random random) {
  std::array<std::byte*, 32> partners;
  for (int64_t left = std::ssize(bytes) / size; left > 1;) {
    const int64_t count = std::min(std::ssize(partners), left - 1);
    for (int64_t i = 0; i < count; ++i) {
      partners[i] = &bytes[random.below(left - i) * size];
      __builtin_prefetch(partners[i]);
    }
    for (int64_t i = 0; i < count; ++i) swap_records(&bytes[--left * size], partners[i], size);
  }
}

}  // namespace

void ShuffleWindow::take(int64_t first, int64_t last, size_t record_size, std::vector<DataSource::Block>& runs) const {
  // Of the window's first n samples, the first block provides n * count / left, rounded down, and the later blocks
  // divide the rest in the same way. Both numbers grow with n, so every record is taken exactly once, however the
  // window is cut into batches.
  int64_t left = samples;
  for (const auto& [bytes, owner] : blocks) {
    const auto count = static_cast<int64_t>(bytes.size() / record_size);
    const int64_t from = first * count / left;
    const int64_t to = last * count / left;
    if (to > from) runs.push_back({bytes.subspan(from * record_size, (to - from) * record_size), owner});
    first -= from;
    last -= to;
    left -= count;
  }
}

absl::StatusOr<ShuffleWindow> ShuffleBuffer::next() {
  if (next_to_take_.epoch >= options_.epochs) return absl::OutOfRangeError("the last epoch has ended");
  if (next_to_take_.block >= source_->blocks()) return invalid("the place to start from lies outside the data");

  const int64_t wanted = options_.shuffle ? options_.shuffle_buffer : 1;
  ShuffleWindow window = {.begin = next_to_take_};
  while (next_to_take_.epoch == window.begin.epoch) {
    read_ahead(prefetcher_.threads() + 1);
    const Read& block = reading_.front()->result();

    // A full window still takes empty blocks, or an epoch could end in a window of nothing else.
    const bool is_empty = block.ok() && block->bytes.empty();
    if (window.samples >= wanted && !is_empty) break;
    LZ_RETURN_IF_ERROR(block.status());
    if (!is_empty) window.blocks.push_back(*block);
    window.samples += static_cast<int64_t>(block->bytes.size() / source_->record_size());
    reading_.pop_front();
    next_to_take_ = after(next_to_take_);
  }
  if (window.samples == 0) return invalid("there are no samples");

  window.end = next_to_take_;
  read_ahead(std::ssize(window.blocks));
  return window;
}

Place ShuffleBuffer::after(const Place& place) const {
  return place.block + 1 == source_->blocks() ? Place{place.epoch + 1} : Place{place.epoch, place.block + 1};
}

void ShuffleBuffer::read_ahead(int64_t blocks) {
  for (; std::ssize(reading_) < blocks && next_to_read_.epoch < options_.epochs; next_to_read_ = after(next_to_read_)) {
    const int64_t epoch = next_to_read_.epoch;
    if (next_to_read_.block == 0 || order_.empty()) order_ = order_in_epoch(source_->blocks(), epoch, options_);

    const auto read = [source = source_, options = options_, epoch, number = order_[next_to_read_.block]] {
      Read block = source->read_block(number, Random(options.seed, formatted("lazuli.epoch.%d.draws", epoch)).bits());
      if (!block.ok() || !options.shuffle) return block;
      shuffle_records(block->bytes, static_cast<int64_t>(source->record_size()),
                      Random(options.seed, formatted("lazuli.epoch.%d.block.%d", epoch, number)));
      return block;
    };
    reading_.push_back(prefetcher_.add<Read>(Prefetcher::Need::kLater, read));
  }
}

}  // namespace lazuli
