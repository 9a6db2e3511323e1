#include <absl/cleanup/cleanup.h>
#include <iconv.h>

#include <algorithm>
#include <functional>

#include "lazuli/base/status.h"
#include "lazuli/io/files/decompression.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/files/input_file.h"
#include "lazuli/io/files/spool.h"

namespace lazuli {
namespace {

constexpr int64_t kUnpackedBlockBytes = 1 << 18;

/// Reads the next block, which is short only at the end of the file.
absl::StatusOr<std::string> read_next_block(const platform::File& file) {
  std::string block(kUnpackedBlockBytes, '\0');
  int64_t size = 0;
  for (int64_t count = 1; count > 0 && size < kUnpackedBlockBytes; size += count)
    LZ_RETURN_IF_ERROR(status_of_call("read", file.read(std::span(block).subspan(size), count)));
  block.resize(size);
  return block;
}

/// Decompresses `file`, of which `block` has been read already.
absl::Status decompress_file(const platform::File& file, std::string block, Decompressor& decompressor,
                             const std::function<absl::Status(std::string_view)>& write) {
  std::string buffer(kUnpackedBlockBytes, '\0');
  std::string_view input = block;
  for (int64_t offset = std::ssize(block);;) {
    if (input.empty()) {
      LZ_ASSIGN_OR_RETURN(block, read_next_block(file));
      input = block;
      offset += std::ssize(block);
    }

    const bool is_at_end = input.empty();
    std::span<char> room = buffer;
    const absl::StatusOr<bool> may_end = decompressor.decompress(input, room);
    if (!may_end.ok()) return within(formatted("offset %d", offset - std::ssize(input)), may_end.status());
    LZ_RETURN_IF_ERROR(write({buffer.data(), buffer.size() - room.size()}));

    if (is_at_end && *may_end) return absl::OkStatus();
    if (is_at_end && room.size() == buffer.size()) return invalid("offset %d: its compressed data is cut off", offset);
  }
}

}  // namespace

absl::StatusOr<LargeFile> Unpacker::open(const std::filesystem::path& path) {
  platform::File file;
  platform::FileInfo info;
  const bool is_standard_input = path == "-";
  LZ_RETURN_IF_ERROR(status_of_call(
      "read", file.open(is_standard_input ? platform::standard_input_path() : path, platform::File::Mode::kRead)));
  LZ_RETURN_IF_ERROR(status_of_call("read", file.get_info(info)));
  if (!info.is_regular && !info.is_pipe) return invalid("cannot read: it is neither a regular file nor a pipe");

  LZ_ASSIGN_OR_RETURN(std::string block, read_next_block(file));
  const std::unique_ptr<Decompressor> decompressor = Decompressor::for_file(block);
  if (decompressor == nullptr && info.is_regular && !is_standard_input) return LargeFile::open(path);

  LZ_ASSIGN_OR_RETURN(LargeFile copy, start_copy(path));
  if (decompressor != nullptr) {
    const auto write = [&](std::string_view bytes) { return append_to(copy, bytes); };
    LZ_RETURN_IF_ERROR(decompress_file(file, std::move(block), *decompressor, write));
    return copy;
  }
  while (!block.empty()) {
    LZ_RETURN_IF_ERROR(append_to(copy, block));
    LZ_ASSIGN_OR_RETURN(block, read_next_block(file));
  }
  return copy;
}

absl::StatusOr<LargeFile> Unpacker::from_utf16(const LargeFile& file) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return invalid("it is UTF-16, and has to be saved as UTF-8");
  const absl::Cleanup close = [converter] { iconv_close(converter); };

  LZ_ASSIGN_OR_RETURN(LargeFile copy, start_copy(file.path()));
  std::string buffer(2 * kUnpackedBlockBytes, '\0');
  for (int64_t offset = 0; offset < file.size();) {
    LZ_ASSIGN_OR_RETURN(std::string block, file.read(offset, std::min(offset + kUnpackedBlockBytes, file.size())));
    char* input = block.data();
    char* output = buffer.data();
    size_t input_left = block.size();
    size_t output_left = buffer.size();

    // It stops before a character that the block cuts in two, or that is not valid. The next block starts there.
    iconv(converter, &input, &input_left, &output, &output_left);
    if (input == block.data()) return invalid("offset %d: its UTF-16 text is damaged or cut off", offset);
    offset += input - block.data();
    LZ_RETURN_IF_ERROR(append_to(copy, {buffer.data(), output}));
  }
  return copy;
}

absl::StatusOr<LargeFile> Unpacker::start_copy(const std::filesystem::path& path) {
  if (spool_ == nullptr) {
    auto spool = std::make_shared<Spool>();
    LZ_RETURN_IF_ERROR(spool->open());
    spool_ = std::move(spool);
  }
  LargeFile copy(path, 0);
  copy.spool_ = spool_;
  copy.spool_offset_ = spool_->size();
  return copy;
}

absl::Status Unpacker::append_to(LargeFile& copy, std::string_view bytes) {
  copy.size_ += std::ssize(bytes);
  return spool_->append(bytes);
}

}  // namespace lazuli
