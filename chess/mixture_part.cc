#include "lazuli/chess/mixture_part.h"

#include <algorithm>
#include <cmath>

namespace lazuli::chess {

MixturePart::MixturePart(SharedFiles files, Sieve sieve) : files_(std::move(files)), sieve_(std::move(sieve)) {
  for (const auto& file : files_) {
    for (const Extent& extent : file->extents()) extents_.emplace_back(file.get(), extent);
  }
  set_passes(1);
}

int64_t MixturePart::bytes() const {
  int64_t bytes = 0;
  for (const auto& [file, extent] : extents_) bytes += extent.end - extent.begin;
  return bytes;
}

absl::StatusOr<double> MixturePart::survey() {
  // Files of different formats hold very different numbers of positions in a byte, so each format has its own sample.
  constexpr size_t kMaxSampled = 8;
  ByPieces expected = {};
  for (size_t format = 0; format < kFormatNames.size(); ++format) {
    auto extents = extents_;
    std::erase_if(extents, [&](const auto& entry) { return entry.first->format() != static_cast<Format>(format); });
    const auto size_of = [](Extent extent) { return static_cast<double>(extent.end - extent.begin); };

    ByPieces in_sample = {};
    double sampled_bytes = 0;
    const size_t sampled = std::min(kMaxSampled, extents.size());
    for (size_t i = 0; i < sampled; ++i) {
      const auto [file, extent] = extents[i * extents.size() / sampled];
      LZ_ASSIGN_OR_RETURN(const std::vector<Position> positions, file->read(extent));
      sieve_.count(*file, positions, in_sample);
      sampled_bytes += size_of(extent);
    }
    if (sampled_bytes == 0) continue;

    double all_bytes = 0;
    for (const auto& [file, extent] : extents) all_bytes += size_of(extent);
    for (size_t pieces = 0; pieces < expected.size(); ++pieces)
      expected[pieces] += in_sample[pieces] * all_bytes / sampled_bytes;
  }
  return sieve_.calibrate(expected);
}

int64_t MixturePart::blocks() const { return static_cast<int64_t>(std::ceil(extents_per_epoch_)); }

absl::StatusOr<std::vector<Position>> MixturePart::read(int64_t block, uint64_t seed) const {
  // The blocks go round the extents. If they do not come out even, they start at another one in each epoch, and the
  // last block may have only a share of its extent.
  const bool is_even = std::fmod(extents_per_epoch_, extents_.size()) == 0;
  const auto [file, extent] = extents_[(block + (is_even ? 0 : seed % extents_.size())) % extents_.size()];
  const double share = std::min(1.0, extents_per_epoch_ - static_cast<double>(block));

  LZ_ASSIGN_OR_RETURN(std::vector<Position> positions, file->read(extent));
  std::seed_seq seeds = {seed, seed >> 32, static_cast<uint64_t>(block), static_cast<uint64_t>(block) >> 32};
  std::mt19937_64 random(seeds);
  sieve_.sift(*file, share, random, positions);
  return positions;
}

}  // namespace lazuli::chess
