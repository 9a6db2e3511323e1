#include "lazuli/io/tables/table_text.h"

#include <absl/cleanup/cleanup.h>
#include <iconv.h>

#include "lazuli/base/status.h"
#include "lazuli/io/files/decompression.h"
#include "lazuli/io/files/input_file.h"

namespace lazuli {
namespace {

absl::StatusOr<std::string> decompress_all(std::string_view input, Decompressor& decompressor) {
  constexpr size_t kBlockBytes = 1 << 16;
  std::string output;
  while (true) {
    const bool is_at_end = input.empty();
    output.resize(output.size() + kBlockBytes);
    std::span<char> room = std::span(output).last(kBlockBytes);
    LZ_ASSIGN_OR_RETURN(const bool may_end, decompressor.decompress(input, room));
    output.resize(output.size() - room.size());

    if (is_at_end && may_end) return output;
    if (is_at_end && room.size() == kBlockBytes) return invalid("its compressed data is cut off");
  }
}

absl::StatusOr<std::string> utf8_from_utf16(std::string_view bytes) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return invalid("it is UTF-16, and has to be saved as UTF-8");
  const absl::Cleanup close = [converter] { iconv_close(converter); };

  std::string text(bytes.size() / 2 * 3, '\0');  // Two bytes become at most three.
  char* input = const_cast<char*>(bytes.data());
  char* output = text.data();
  size_t input_left = bytes.size();
  size_t output_left = text.size();
  iconv(converter, &input, &input_left, &output, &output_left);
  if (input_left > 0) return invalid("offset %d: its UTF-16 text is damaged or cut off", input - bytes.data());
  text.resize(text.size() - output_left);
  return text;
}

}  // namespace

absl::StatusOr<std::string_view> text_of_table(std::string_view bytes, std::string& storage) {
  constexpr size_t kExaminedBytes = 1024;
  if (const std::unique_ptr<Decompressor> decompressor = Decompressor::for_file(bytes)) {
    LZ_ASSIGN_OR_RETURN(storage, decompress_all(bytes, *decompressor));
    bytes = storage;
  }
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    LZ_ASSIGN_OR_RETURN(storage, utf8_from_utf16(bytes));
    bytes = storage;
  }
  if (bytes.starts_with(kUtf8ByteOrderMark)) bytes.remove_prefix(kUtf8ByteOrderMark.size());

  LZ_RETURN_IF_ERROR(check_is_not_placeholder(bytes));
  if (bytes.substr(0, kExaminedBytes).find('\0') == std::string_view::npos) return bytes;
  return invalid(
      "it is neither a safetensors nor an npz file, nor a table in UTF-8 or in UTF-16 with a byte-order mark");
}

}  // namespace lazuli
