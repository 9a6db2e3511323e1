// JSON without exceptions. Only source files include this: the library is slow to compile.
#pragma once

#include <absl/status/statusor.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lazuli {

using Json = nlohmann::json;

/// This is the safetensors format's own limit for a header.
inline constexpr int64_t kMaxJsonBytes = 100'000'000;

/// Checks the syntax and the limits in docs/file-format.md. It also refuses a key that stands twice in an object, since
/// one of its values would be lost. Writers call it too, so that no file is written that cannot be read.
absl::Status check_json(std::string_view text);
/// Parses text that passes check_json.
absl::StatusOr<Json> parse_json(std::string_view text);

/// Compact text. It fails on a string that is not UTF-8.
absl::StatusOr<std::string> json_text(const Json& value);

/// The value of a whole number that an int64_t holds, other than kBatch.
std::optional<int64_t> integer_in(const Json& value);

/// Refuses an object that has a key other than these.
absl::Status check_keys(const Json& object, const std::vector<std::string>& known);

/// Returns a member of an object, or JSON's null if it is missing or if `object` is not an object.
const Json& member(const Json& object, const char* key);

}  // namespace lazuli
