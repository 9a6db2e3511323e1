#include "lazuli/chess/positions.h"

#include <xxhash.h>

#include <algorithm>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"
#include "lazuli/chess/encoder.h"
#include "lazuli/chess/formats.h"

namespace lazuli::chess {
namespace {

FormatReader reader_of(Format format) {
  constexpr std::array kReaders = {text_reader, bulletformat_reader, viriformat_reader, binpack_reader};
  return kReaders[static_cast<size_t>(format)]();
}

/// A hint for the error of a file that could not be read, if it starts as another kind of file does. That alone would
/// be no reason to refuse the file, since a board can start with any bytes.
std::string likely_cause(std::string_view start, Format format) {
  // The magic numbers of xz, zstd, gzip and bzip2.
  for (const char* sign : {"\3757zXZ", "\x28\xB5\x2F\xFD", "\x1F\x8B\x08", "BZh"}) {
    if (start.starts_with(sign)) return ". The file looks compressed, and has to be unpacked first";
  }
  if (start.starts_with("BINP")) return format == Format::kBinpack ? "" : ". The file looks like binpack";

  const bool is_text = start.find('\0') == std::string_view::npos;
  if (format != Format::kText)
    return is_text && start.find('/') != std::string_view::npos ? ". The file looks like text" : "";
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF"))
    return ". The file looks like UTF-16, and has to be saved as UTF-8";
  return is_text ? "" : ". The file does not look like text";
}

absl::Status in_file(const LargeFile& file, Format format, const absl::Status& status) {
  const std::string start = file.read(0, std::min<int64_t>(file.size(), 256)).value_or("");
  return error(status.code(), "%s: %s%s", file.path().string(), status.message(), likely_cause(start, format));
}

/// Hashes the sizes of the files, and pieces from all over them. Their names are left out, so that files may move.
absl::StatusOr<uint64_t> fingerprint_of(const std::vector<LargeFile>& files) {
  constexpr int64_t kPieces = 16;
  const int64_t piece_bytes = std::max<int64_t>((int64_t{1} << 20) / std::ssize(files), 4096);
  uint64_t hash = 0;
  for (const LargeFile& file : files) {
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

class PositionFiles final : public RecordSource<Position> {
 public:
  PositionFiles(Format format, Encoder encoder, const PositionOptions& options)
      : format_(format),
        encoder_(std::move(encoder)),
        filter_(options.filter),
        skips_unscored_(format == Format::kBinpack && !options.unscored) {}

  absl::Status open(const std::vector<std::filesystem::path>& paths) {
    if (paths.empty()) return invalid("there are no files of positions");
    for (const std::filesystem::path& path : paths) {
      LZ_ASSIGN_OR_RETURN(const LargeFile file, within(path.string(), LargeFile::open(path)));
      if (file.size() == 0) return invalid("%s: the file is empty", path.string());
      const absl::StatusOr<std::vector<Extent>> extents = reader_of(format_).cut(file);
      if (!extents.ok()) return in_file(file, format_, extents.status());
      for (const Extent& extent : *extents) blocks_.emplace_back(files_.size(), extent);
      files_.push_back(file);
      bytes_ += file.size();
    }
    LZ_ASSIGN_OR_RETURN(fingerprint_, fingerprint_of(files_));
    return absl::OkStatus();
  }

  std::vector<NamedType> inputs() const override { return encoder_.inputs(); }
  int64_t blocks() const override { return std::ssize(blocks_); }
  std::map<std::string, std::string> settings() const override { return encoder_.settings(); }
  bool follows_progress() const override { return encoder_.follows_progress(); }

  std::string identity() const override {
    const bool keeps_unscored = format_ == Format::kBinpack && !skips_unscored_;
    return formatted("%d bytes of %s with the fingerprint %016x%s%s", bytes_,
                     kFormatNames[static_cast<size_t>(format_)], fingerprint_,
                     filter_ ? ", filtered as " + quote(filter_->name) : "", keeps_unscored ? ", unscored too" : "");
  }

  std::optional<int64_t> samples() const override {
    return format_ == Format::kBulletformat && !filter_ ? std::optional(bytes_ / kBulletformatBytes) : std::nullopt;
  }

  absl::StatusOr<std::vector<Position>> read(int64_t block) const override {
    if (block < 0 || block >= blocks()) return invalid("there is no block %d", block);
    const auto [file, extent] = blocks_[block];
    absl::StatusOr<std::vector<Position>> positions = reader_of(format_).decode(files_[file], extent);
    if (!positions.ok()) return in_file(files_[file], format_, positions.status());
    std::erase_if(*positions, [&](const Position& position) {
      return (skips_unscored_ && position.score == kNoScore) || (filter_ && !filter_->accepts(position));
    });

    // Otherwise a strict filter would fill the shuffle buffer with unused capacity.
    if (positions->size() < positions->capacity() / 4 * 3) positions->shrink_to_fit();
    return positions;
  }

  absl::Status encode(std::span<const Position> positions, double progress, const Arrays& inputs) const override {
    return encoder_.encode(positions, progress, inputs);
  }

 private:
  Format format_;
  Encoder encoder_;
  std::optional<Filter> filter_;
  bool skips_unscored_;
  std::vector<LargeFile> files_;
  std::vector<std::pair<size_t, Extent>> blocks_;
  int64_t bytes_ = 0;
  uint64_t fingerprint_ = 0;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const RecordSource<Position>>> open_positions(
    const std::vector<std::filesystem::path>& files, Format format, const Graph& graph,
    const PositionOptions& options) {
  if (options.filter && !options.filter->accepts) return invalid("a filter needs a function");
  LZ_ASSIGN_OR_RETURN(Encoder encoder, Encoder::create(graph, options));
  auto source = std::make_shared<PositionFiles>(format, std::move(encoder), options);
  LZ_RETURN_IF_ERROR(source->open(files));
  return source;
}

}  // namespace lazuli::chess
