#include "lazuli/chess/positions.h"

#include <absl/strings/str_join.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"
#include "lazuli/chess/encoder.h"
#include "lazuli/chess/position_opener.h"

namespace lazuli::chess {
namespace {

/// Hashes the sizes of the files, and pieces from all over them. Their names are left out, so that files may move.
absl::StatusOr<uint64_t> fingerprint_of(const SharedFiles& files) {
  constexpr int64_t kPieces = 16;
  const int64_t piece_bytes = std::max<int64_t>((int64_t{1} << 20) / std::ssize(files), 4096);
  uint64_t hash = 0;
  for (const auto& opened : files) {
    const LargeFile& file = opened->contents();
    hash += file.size();
    const int64_t stride = std::max(piece_bytes, file.size() / kPieces);
    for (int64_t end = file.size(); end > 0; end -= stride) {
      LZ_ASSIGN_OR_RETURN(const std::string piece,
                          within(file.path().string(), file.read(std::max<int64_t>(end - piece_bytes, 0), end)));
      hash = XXH3_64bits_withSeed(piece.data(), piece.size(), hash);
    }
  }
  return hash;
}

/// Checkpoints hold this text, so its form must never change.
absl::StatusOr<std::string> identity_of(const SharedFiles& files, const std::vector<double>& weights,
                                        const PositionOptions& options) {
  int64_t bytes = 0;
  std::vector<std::string> formats;
  for (const auto& file : files) {
    bytes += file->contents().size();
    const char* const format = kFormatNames[static_cast<size_t>(file->format())];
    if (std::ranges::count(formats, format) == 0) formats.emplace_back(format);
  }

  LZ_ASSIGN_OR_RETURN(const uint64_t fingerprint, fingerprint_of(files));
  std::string text =
      formatted("%d bytes of %s with the fingerprint %016x", bytes, absl::StrJoin(formats, " and "), fingerprint);
  if (!weights.empty()) text += ", weighted";
  for (const double weight : weights) text += ' ' + exact_text(weight);
  if (options.filter) text += ", filtered as " + quote(options.filter->name);
  if (options.rules != FilterRules()) text += ", filtered as " + quote(name_of(options.rules));
  if (options.unscored && std::ranges::any_of(files, &PositionFile::marks_unscored)) text += ", unscored too";
  return text;
}

/// The weight of each part, or none if they would have no effect.
absl::StatusOr<std::vector<double>> weights_of(const std::vector<PositionFiles>& parts) {
  std::vector<double> weights;
  for (const PositionFiles& part : parts) {
    if (part.paths.empty()) return invalid("there are no files of positions");
    if (part.weight.has_value() != parts[0].weight.has_value())
      return invalid("either all parts of the data have a weight, or none has");
    if (!part.weight) continue;
    if (!(*part.weight > 0) || std::isinf(*part.weight))
      return invalid("%s: a weight must be finite and above 0, not %g", part.paths[0].string(), *part.weight);
    weights.push_back(*part.weight);
  }
  return weights.size() > 1 ? weights : std::vector<double>();
}

/// An epoch has one pass over the part that is largest for its weight, and enough over the others to fill their shares.
absl::Status choose_passes(std::vector<MixturePart>& parts, const std::vector<double>& weights) {
  constexpr double kMaxPasses = 100'000;
  const auto name_of_part = [&](size_t part) { return parts[part].files()[0]->contents().path().string(); };

  std::vector<double> weight_per_position;
  for (size_t part = 0; part < parts.size(); ++part) {
    LZ_ASSIGN_OR_RETURN(const double positions, parts[part].survey());
    if (positions == 0)
      return invalid("%s: it has a weight, but no positions that pass the filter", name_of_part(part));
    weight_per_position.push_back(weights[part] / positions);
  }
  for (size_t part = 0; part < parts.size(); ++part) {
    const double passes = weight_per_position[part] / std::ranges::min(weight_per_position);
    if (!(passes <= kMaxPasses))
      return invalid("%s: for its weight it would be read %.3g times an epoch; the most is %g", name_of_part(part),
                     passes, kMaxPasses);
    parts[part].set_passes(passes);
  }
  return absl::OkStatus();
}

class Mixture final : public RecordSource<Position> {
 public:
  struct Facts {
    std::string identity;
    std::optional<int64_t> samples;
    bool is_random = false;
  };

  Mixture(std::vector<MixturePart> parts, Encoder encoder, Facts facts)
      : parts_(std::move(parts)), encoder_(std::move(encoder)), facts_(std::move(facts)) {
    for (const MixturePart& part : parts_) blocks_ += part.blocks();
  }

  std::vector<NamedType> inputs() const override { return encoder_.inputs(); }
  int64_t blocks() const override { return blocks_; }
  std::map<std::string, std::string> settings() const override { return encoder_.settings(); }
  bool follows_progress() const override { return encoder_.follows_progress(); }
  std::string identity() const override { return facts_.identity; }
  std::optional<int64_t> samples() const override { return facts_.samples; }
  bool is_random() const override { return facts_.is_random; }

  absl::StatusOr<std::vector<Position>> read(int64_t block) const override { return read_at_random(block, 0); }

  absl::StatusOr<std::vector<Position>> read_at_random(int64_t block, uint64_t seed) const override {
    if (block < 0 || block >= blocks_) return invalid("there is no block %d", block);
    size_t part = 0;
    while (block >= parts_[part].blocks()) block -= parts_[part++].blocks();
    return parts_[part].read(block, seed + part);
  }

  absl::Status encode(std::span<const Position> positions, double progress, const Arrays& inputs) const override {
    return encoder_.encode(positions, progress, inputs);
  }

 private:
  std::vector<MixturePart> parts_;
  Encoder encoder_;
  Facts facts_;
  int64_t blocks_ = 0;
};

}  // namespace

absl::StatusOr<SharedFiles> PositionOpener::open_files(const PositionFiles& part) {
  SharedFiles files;
  for (const std::filesystem::path& path : part.paths) {
    std::shared_ptr<const PositionFile>& known = files_[{path, part.format}];
    if (known == nullptr) {
      LZ_ASSIGN_OR_RETURN(PositionFile file, PositionFile::open(path, part.format, unpacker_));
      known = std::make_shared<PositionFile>(std::move(file));
    }
    files.push_back(known);
  }
  return files;
}

absl::StatusOr<PositionOpener::Opened> PositionOpener::open(const std::vector<PositionFiles>& parts, const Graph& graph,
                                                            const PositionOptions& options) {
  if (parts.empty()) return invalid("there are no files of positions");
  LZ_ASSIGN_OR_RETURN(const std::vector<double> weights, weights_of(parts));
  LZ_ASSIGN_OR_RETURN(const Sieve sieve, Sieve::create(options));
  LZ_ASSIGN_OR_RETURN(Encoder encoder, Encoder::create(graph, options));

  // Without weights, all files are one part.
  SharedFiles all_files;
  std::vector<MixturePart> mixed;
  for (const PositionFiles& part : parts) {
    LZ_ASSIGN_OR_RETURN(const SharedFiles files, open_files(part));
    all_files.insert(all_files.end(), files.begin(), files.end());
    if (!weights.empty()) mixed.emplace_back(files, sieve);
  }
  if (!weights.empty()) {
    LZ_RETURN_IF_ERROR(choose_passes(mixed, weights));
  } else {
    mixed.emplace_back(all_files, sieve);
    if (sieve.evens_out_pieces()) LZ_RETURN_IF_ERROR(mixed[0].survey().status());
  }

  Mixture::Facts facts = {.is_random = sieve.is_random() || !weights.empty()};
  LZ_ASSIGN_OR_RETURN(facts.identity, identity_of(all_files, weights, options));
  const bool reads_each_once = weights.empty() && !options.filter && options.rules == FilterRules();
  const bool has_equal_records =
      std::ranges::count(all_files, Format::kBulletformat, &PositionFile::format) == std::ssize(all_files);
  if (reads_each_once && has_equal_records) facts.samples = mixed[0].bytes() / kBulletformatBytes;

  return Opened{std::make_shared<Mixture>(std::move(mixed), std::move(encoder), std::move(facts)),
                std::ranges::any_of(all_files, &PositionFile::has_games)};
}

absl::StatusOr<Positions> open_mixture(const std::vector<PositionFiles>& parts, const Graph& graph,
                                       const PositionOptions& options) {
  LZ_ASSIGN_OR_RETURN(PositionOpener::Opened opened, PositionOpener().open(parts, graph, options));
  return std::move(opened.source);
}

}  // namespace lazuli::chess
