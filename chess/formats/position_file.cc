#include "lazuli/chess/formats/position_file.h"

#include <algorithm>

namespace lazuli::chess {
namespace {

absl::StatusOr<std::string> first_bytes(const LargeFile& file) {
  return file.read(0, std::min<int64_t>(file.size(), 1 << 16));
}

bool is_binary_positions(std::string_view start) {
  return count_valid_bulletformat(start) > 0 || count_valid_viriformat(start) > 0;
}

absl::StatusOr<Format> detect_format(std::string_view start) {
  const int as_bulletformat = count_valid_bulletformat(start);
  const int as_viriformat = count_valid_viriformat(start);
  if (as_bulletformat != as_viriformat)
    return as_bulletformat > as_viriformat ? Format::kBulletformat : Format::kViriformat;
  if (as_bulletformat > 0) return invalid("it could be bulletformat or viriformat, so --format has to say which");
  if (start.starts_with("BINP")) return Format::kBinpack;

  if (start.starts_with("BZh") || start.starts_with("PK\3\4") || start.starts_with("7z\xBC\xAF"))
    return invalid("it has to be unpacked first. Of the compressed formats, only gzip, xz and zstd are read");
  if (start.starts_with("version https://git-lfs"))
    return invalid("the file is a Git LFS pointer; `git lfs pull` fetches what it stands for");
  if (start.substr(0, 256).find('\0') == std::string_view::npos)
    return starts_like_plain(start) ? Format::kPlain : Format::kText;
  return invalid(
      "offset 0: it is not text, and does not start as bulletformat, viriformat or binpack. With --format, the error "
      "says more");
}

/// A board may start with any bytes, such as a byte-order mark or the magic number of gzip. So a file that starts with
/// a valid record is taken as it is.
absl::StatusOr<LargeFile> unpack(const std::filesystem::path& path, Unpacker& unpacker) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) {
    LZ_ASSIGN_OR_RETURN(LargeFile file, LargeFile::open(path));
    LZ_ASSIGN_OR_RETURN(const std::string start, first_bytes(file));
    if (is_binary_positions(start)) return file;
  }

  LZ_ASSIGN_OR_RETURN(LargeFile file, unpacker.open(path));
  LZ_ASSIGN_OR_RETURN(const std::string start, first_bytes(file));
  const bool has_utf16_mark = start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF");
  return has_utf16_mark && !is_binary_positions(start) ? unpacker.from_utf16(file) : file;
}

}  // namespace

absl::StatusOr<PositionFile> PositionFile::open(const std::filesystem::path& path, std::optional<Format> format,
                                                Unpacker& unpacker) {
  LZ_ASSIGN_OR_RETURN(const LargeFile contents, within(path.string(), unpack(path, unpacker)));
  if (contents.size() == 0) return invalid("%s: the file is empty", path.string());
  if (!format) {
    LZ_ASSIGN_OR_RETURN(const std::string start, within(path.string(), first_bytes(contents)));
    LZ_ASSIGN_OR_RETURN(format, within(path.string(), detect_format(start)));
  }

  constexpr std::array kOpeners = {open_text, open_bulletformat, open_viriformat, open_binpack, open_plain};
  PositionFile file(contents, *format);
  absl::StatusOr<FormatReader> reader = kOpeners[static_cast<size_t>(*format)](contents);
  if (!reader.ok()) return file.in_file(reader.status());
  file.reader_ = *std::move(reader);
  return file;
}

absl::StatusOr<std::vector<Position>> PositionFile::read(Extent extent) const {
  absl::StatusOr<std::vector<Position>> positions = reader_.decode(contents_, extent);
  if (!positions.ok()) return in_file(positions.status());
  return positions;
}

absl::Status PositionFile::in_file(const absl::Status& status) const {
  const Format likely = detect_format(first_bytes(contents_).value_or("")).value_or(format_);
  const std::string hint =
      likely == format_ ? "" : formatted(". The file looks like %s", kFormatNames[static_cast<size_t>(likely)]);
  return error(status.code(), "%s: %s%s", contents_.path().string(), status.message(), hint);
}

}  // namespace lazuli::chess
