#include "lazuli/io/safetensors.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#define XXH_STATIC_LINKING_ONLY  // For a state on the stack.
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "lazuli/device/status.h"
#include "lazuli/device/text.h"
#include "lazuli/io/files.h"
#include "lazuli/io/json.h"

namespace lazuli {
namespace {

using Kind = StoredType::Kind;

constexpr const char* kMetadataKey = "__metadata__";
constexpr const char* kChecksumKey = "lazuli.checksum";
constexpr size_t kLengthBytes = 8;

StoredType type_named(const std::string& name) {
  static const std::array<StoredType, 13> kTypes = {{
      {"F64", Kind::kFloat, 8},
      {"F32", Kind::kFloat, 4},
      {"F16", Kind::kFloat, 2},
      {"BF16", Kind::kBrainFloat, 2},
      {"I64", Kind::kSigned, 8},
      {"I32", Kind::kSigned, 4},
      {"I16", Kind::kSigned, 2},
      {"I8", Kind::kSigned, 1},
      {"U64", Kind::kUnsigned, 8},
      {"U32", Kind::kUnsigned, 4},
      {"U16", Kind::kUnsigned, 2},
      {"U8", Kind::kUnsigned, 1},
      {"BOOL", Kind::kBool, 1},
  }};
  const auto* const found = std::ranges::find(kTypes, name, &StoredType::name);
  return found == kTypes.end() ? StoredType{name} : *found;
}

/// Covers the contents but not their order in the file, so another tool may save them again. docs/file-format.md
/// specifies it.
std::string checksum_of(const Safetensors& file) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  const auto add = [&](std::string_view bytes) {
    const uint64_t size = bytes.size();
    XXH3_64bits_update(&state, &size, sizeof size);
    XXH3_64bits_update(&state, bytes.data(), bytes.size());
  };
  for (const auto& [key, value] : file.metadata) {
    if (key == kChecksumKey || !key.starts_with("lazuli.")) continue;
    add(key);
    add(value);
  }
  for (const auto& [name, tensor] : file.tensors) {
    add(name);
    add(tensor.type.name);
    add(absl::StrJoin(tensor.shape.sizes(), ","));
    add(tensor.bytes);
  }
  return formatted("xxh3:%016x", XXH3_64bits_digest(&state));
}

absl::Status damaged(const std::string& reason) {
  return error(absl::StatusCode::kDataLoss, "the safetensors file is cut off or damaged: %s", reason);
}

std::optional<Sizes> sizes_in(const Json& list) {
  if (!list.is_array()) return std::nullopt;
  Sizes sizes;
  for (const Json& element : list) sizes.push_back(integer_in(element).value_or(-1));
  return std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }) ? std::optional(sizes) : std::nullopt;
}

absl::StatusOr<StoredTensor> parse_entry(const std::string& name, const Json& entry, std::string_view data) {
  const Json& dtype = member(entry, "dtype");
  const std::optional<Sizes> shape = sizes_in(member(entry, "shape"));
  const Sizes offsets = sizes_in(member(entry, "data_offsets")).value_or(Sizes());
  if (!dtype.is_string() || !shape || offsets.size() != 2 || offsets[0] > offsets[1]) {
    return damaged(formatted("tensor %s lacks a valid dtype, shape or data_offsets", quote(name)));
  }
  if (offsets[1] > std::ssize(data)) {
    return damaged(
        formatted("tensor %s ends at byte %d of the data, which has %d", quote(name), offsets[1], data.size()));
  }
  return StoredTensor{.type = type_named(dtype.get<std::string>()),
                      .shape = Shape(*shape),
                      .bytes = data.substr(offsets[0], offsets[1] - offsets[0])};
}

/// Calls `use` with the pieces of the file, in order.
template <typename Use>
absl::Status with_pieces(const Arrays& arrays, const Metadata& metadata, Use use) {
  Safetensors file{.metadata = metadata};
  Json header;
  std::vector<std::string_view> pieces(1);
  size_t offset = 0;
  for (const auto& [name, array] : arrays) {
    if (name == kMetadataKey) return invalid("the name %s is reserved", quote(name));
    const std::string_view bytes(reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size());
    const std::string dtype = absl::AsciiStrToUpper(name_of(array.dtype()));
    const Sizes& sizes = array.shape().sizes();
    file.tensors[name] = {.type = type_named(dtype), .shape = array.shape(), .bytes = bytes};
    header[name] = {{"dtype", dtype},
                    {"shape", std::vector(sizes.begin(), sizes.end())},
                    {"data_offsets", {offset, offset + bytes.size()}}};
    offset += bytes.size();
    pieces.push_back(bytes);
  }
  header[kMetadataKey] = metadata;
  header[kMetadataKey][kChecksumKey] = checksum_of(file);

  LZ_ASSIGN_OR_RETURN(std::string text, json_text(header));
  text.resize((text.size() + 7) / 8 * 8, ' ');  // This aligns the data.
  LZ_RETURN_IF_ERROR(within("the header cannot be written", check_json(text)));
  const uint64_t length = text.size();
  text.insert(0, reinterpret_cast<const char*>(&length), kLengthBytes);
  pieces[0] = text;
  return use(pieces);
}

}  // namespace

bool looks_like_safetensors(std::string_view bytes) {
  return bytes.size() >= kLengthBytes && bytes.substr(4, 4) == std::string_view("\0\0\0\0", 4);
}

absl::StatusOr<Safetensors> parse_safetensors(std::string_view bytes) {
  if (!looks_like_safetensors(bytes)) return damaged("it does not start with the length of a header");
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), kLengthBytes);
  bytes.remove_prefix(kLengthBytes);
  if (length > bytes.size())
    return damaged(formatted("the header takes %d bytes, but %d follow", length, bytes.size()));
  const absl::StatusOr<Json> header = parse_json(bytes.substr(0, length));
  if (!header.ok()) return damaged(formatted("in the header: %s", header.status().message()));
  if (!header->is_object()) return damaged("the header is not an object");
  bytes.remove_prefix(length);

  Safetensors file;
  size_t used = 0;
  for (const auto& [name, entry] : header->items()) {
    if (name == kMetadataKey) continue;
    LZ_ASSIGN_OR_RETURN(file.tensors[name], parse_entry(name, entry, bytes));
    used += file.tensors[name].bytes.size();
  }
  if (used != bytes.size())
    return damaged(formatted("its tensors take %d bytes, but there are %d", used, bytes.size()));
  for (const auto& [key, value] : member(*header, kMetadataKey).items()) {
    if (!value.is_string()) return damaged(formatted("the metadata %s is not a string", quote(key)));
    file.metadata[key] = value.get<std::string>();
  }
  if (file.metadata.contains(kChecksumKey) && file.metadata[kChecksumKey] != checksum_of(file)) {
    return error(absl::StatusCode::kDataLoss,
                 "the checksum does not match, so the file has changed since it was written. After an edit on purpose, "
                 "remove the metadata key %s",
                 kChecksumKey);
  }
  return file;
}

absl::StatusOr<std::string> serialize_safetensors(const Arrays& arrays, const Metadata& metadata) {
  std::string bytes;
  LZ_RETURN_IF_ERROR(with_pieces(arrays, metadata, [&](std::span<const std::string_view> pieces) {
    for (const std::string_view piece : pieces) bytes += piece;
    return absl::OkStatus();
  }));
  return bytes;
}

absl::Status check_safetensors_path(const std::filesystem::path& path) {
  for (const char* other : {".json", ".npy", ".npz"}) {
    if (path.extension() == other)
      return invalid("%s: this is written as safetensors, not as %s", path.string(), other);
  }
  return check_writable(path);
}

absl::Status write_safetensors(const std::filesystem::path& path, const Arrays& arrays, const Metadata& metadata) {
  LZ_RETURN_IF_ERROR(check_safetensors_path(path));
  return with_pieces(arrays, metadata,
                     [&](std::span<const std::string_view> pieces) { return write_file(path, pieces); });
}

}  // namespace lazuli
