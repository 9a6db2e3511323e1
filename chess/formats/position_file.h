// A file of positions in any format, which may be compressed or a pipe.
#pragma once

#include <optional>

#include "lazuli/chess/formats/format.h"
#include "lazuli/chess/formats/readers.h"

namespace lazuli::chess {

/// Any thread may read it. Errors start with the path.
class PositionFile {
 public:
  /// Without a `format`, it follows from the contents. This checks the file's layout, and reads no positions yet.
  static absl::StatusOr<PositionFile> open(const std::filesystem::path& path, std::optional<Format> format,
                                           Unpacker& unpacker);

  Format format() const { return format_; }
  /// After any unpacking.
  const LargeFile& contents() const { return contents_; }
  const std::vector<Extent>& extents() const { return reader_.extents; }
  absl::StatusOr<std::vector<Position>> read(Extent extent) const;

  /// Whether consecutive positions are from the same game.
  bool has_games() const { return format_ != Format::kText && format_ != Format::kBulletformat; }
  /// Whether kNoScore stands for no score.
  bool marks_unscored() const { return format_ == Format::kBinpack || format_ == Format::kPlain; }

 private:
  PositionFile(LargeFile contents, Format format) : contents_(std::move(contents)), format_(format) {}

  absl::Status in_file(const absl::Status& status) const;

  LargeFile contents_;
  Format format_;
  FormatReader reader_;
};

}  // namespace lazuli::chess
