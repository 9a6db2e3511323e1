#include "lazuli/io/arrays/safetensors_header.h"

#include <absl/strings/str_join.h>

#define XXH_STATIC_LINKING_ONLY  // For a state on the stack.
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/io/files/json.h"

namespace lazuli {
namespace {

using Kind = StoredType::Kind;

constexpr const char* kMetadataKey = "__metadata__";
constexpr const char* kChecksumKey = "lazuli.checksum";

/// These are the types that can be read, which are more than those that a tensor can have.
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

std::string checksum_text(uint64_t checksum) { return formatted("xxh3:%016x", checksum); }

absl::Status damaged(const std::string& reason) {
  return error(absl::StatusCode::kDataLoss, "the safetensors file is cut off or damaged: %s", reason);
}

std::optional<Sizes> sizes_in(const Json& list) {
  if (!list.is_array()) return std::nullopt;
  Sizes sizes;
  for (const Json& element : list) sizes.push_back(integer_in(element).value_or(-1));
  return std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }) ? std::optional(sizes) : std::nullopt;
}

absl::StatusOr<SafetensorsHeader::Entry> parse_entry(const std::string& name, const Json& entry, int64_t data_bytes) {
  const Json& dtype = member(entry, "dtype");
  const std::optional<Sizes> shape = sizes_in(member(entry, "shape"));
  const Sizes offsets = sizes_in(member(entry, "data_offsets")).value_or(Sizes());
  if (!dtype.is_string() || !shape || offsets.size() != 2 || offsets[0] > offsets[1]) {
    return damaged(formatted("tensor %s lacks a valid dtype, shape or data_offsets", quote(name)));
  }
  if (offsets[1] > data_bytes) {
    return damaged(
        formatted("tensor %s ends at byte %d of the data, which has %d", quote(name), offsets[1], data_bytes));
  }
  return SafetensorsHeader::Entry{type_named(dtype.get<std::string>()), Shape(*shape), offsets[0], offsets[1]};
}

}  // namespace

void SafetensorsHeader::append(const std::string& name, const TensorType& type) {
  const int64_t begin = data_bytes();
  entries[name] = {type_named(traits_of(type.dtype).safetensors_name), type.shape, begin, begin + type.bytes()};
}

bool looks_like_safetensors(std::string_view bytes) {
  return bytes.size() >= kHeaderLengthBytes && bytes.substr(4, 4) == std::string_view("\0\0\0\0", 4);
}

absl::StatusOr<int64_t> header_length(std::string_view start, int64_t file_bytes) {
  if (!looks_like_safetensors(start)) return damaged("it does not start with the length of a header");
  int64_t length = 0;
  std::memcpy(&length, start.data(), kHeaderLengthBytes);
  const int64_t rest = file_bytes - kHeaderLengthBytes;
  if (length > rest) return damaged(formatted("the header takes %d bytes, but %d follow", length, rest));
  return length;
}

absl::StatusOr<SafetensorsHeader> parse_header(std::string_view text, int64_t data_bytes) {
  const absl::StatusOr<Json> json = parse_json(text);
  if (!json.ok()) return damaged(formatted("in the header: %s", json.status().message()));
  if (!json->is_object()) return damaged("the header is not an object");

  SafetensorsHeader header;
  int64_t used = 0;
  for (const auto& [name, value] : json->items()) {
    if (name == kMetadataKey) continue;
    LZ_ASSIGN_OR_RETURN(SafetensorsHeader::Entry entry, parse_entry(name, value, data_bytes));
    used += entry.end - entry.begin;
    header.entries[name] = std::move(entry);
  }
  if (used != data_bytes) return damaged(formatted("its tensors take %d bytes, but there are %d", used, data_bytes));
  for (const auto& [key, value] : member(*json, kMetadataKey).items()) {
    if (!value.is_string()) return damaged(formatted("the metadata %s is not a string", quote(key)));
    header.metadata[key] = value.get<std::string>();
  }
  return header;
}

absl::StatusOr<std::string> encode_header(const SafetensorsHeader& header, uint64_t checksum) {
  Json json;
  for (const auto& [name, entry] : header.entries) {
    if (name == kMetadataKey) return invalid("the name %s is reserved", quote(name));
    const Sizes& sizes = entry.shape.sizes();
    json[name] = {{"dtype", entry.type.name},
                  {"shape", std::vector(sizes.begin(), sizes.end())},
                  {"data_offsets", {entry.begin, entry.end}}};
  }
  json[kMetadataKey] = header.metadata;
  json[kMetadataKey][kChecksumKey] = checksum_text(checksum);

  LZ_ASSIGN_OR_RETURN(std::string text, json_text(json));
  text.resize(round_up(std::ssize(text), 8), ' ');  // This aligns the data.
  LZ_RETURN_IF_ERROR(within("the header cannot be written", check_json(text)));
  const uint64_t length = text.size();
  text.insert(0, reinterpret_cast<const char*>(&length), kHeaderLengthBytes);
  return text;
}

absl::StatusOr<uint64_t> compute_checksum(const SafetensorsHeader& header, EntryReader read) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  const auto add_bytes = [&](std::string_view bytes) { XXH3_64bits_update(&state, bytes.data(), bytes.size()); };
  const auto add_length = [&](uint64_t length) { XXH3_64bits_update(&state, &length, sizeof length); };
  const auto add_text = [&](std::string_view text) {
    add_length(text.size());
    add_bytes(text);
  };
  for (const auto& [key, value] : header.metadata) {
    if (key == kChecksumKey || !key.starts_with("lazuli.")) continue;
    add_text(key);
    add_text(value);
  }
  for (const auto& [name, entry] : header.entries) {
    add_text(name);
    add_text(entry.type.name);
    add_text(absl::StrJoin(entry.shape.sizes(), ","));
    add_length(entry.end - entry.begin);
    LZ_RETURN_IF_ERROR(read(name, entry, add_bytes));
  }
  return XXH3_64bits_digest(&state);
}

absl::Status verify_checksum(const SafetensorsHeader& header, EntryReader read) {
  if (!header.metadata.contains(kChecksumKey)) return absl::OkStatus();
  LZ_ASSIGN_OR_RETURN(const uint64_t checksum, compute_checksum(header, read));
  if (checksum_text(checksum) == header.metadata.at(kChecksumKey)) return absl::OkStatus();
  return error(absl::StatusCode::kDataLoss,
               "the checksum does not match, so the file has changed since it was written. After an edit on purpose, "
               "remove the metadata key %s",
               kChecksumKey);
}

std::string checksum_in(const SafetensorsHeader& header) {
  return header.metadata.contains(kChecksumKey) ? header.metadata.at(kChecksumKey) : "";
}

}  // namespace lazuli
