#include "lazuli/io/files/json.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <vector>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli {
namespace {

/// A parsed value takes about a hundred bytes, so this bounds the memory that a file can demand.
constexpr size_t kMaxValues = 10'000'000;
constexpr size_t kMaxDepth = 32;

/// The library's message, without its "[json.exception...]" in front, and cut short if it quotes a long token.
std::string message_of(const Json::exception& failure) {
  const std::string_view text = failure.what();
  return without_raw_bytes(text.substr(text.find("] ") + 2, 240));
}

/// Checks the limits and looks for repeated keys while the text is parsed, without building any values.
class Validator final : public Json::json_sax_t {
 public:
  const absl::Status& status() const { return status_; }

  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(number_integer_t /*value*/) override { return count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
  bool string(string_t& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) status_ = invalid("the key %s stands twice in one object", quote(name));
    return status_.ok();
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& failure) override {
    status_ = invalid("%s", message_of(failure));
    return false;
  }

 private:
  bool count() {
    if (++values_ > kMaxValues) status_ = invalid("the JSON has more than %d values", kMaxValues);
    return status_.ok();
  }

  bool enter() {
    keys_.emplace_back();
    if (keys_.size() > kMaxDepth) status_ = invalid("the JSON is nested more than %d deep", kMaxDepth);
    return count();
  }

  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::unordered_set<std::string>> keys_;
  size_t values_ = 0;
  absl::Status status_;
};

}  // namespace

absl::Status check_json(std::string_view text) {
  if (std::ssize(text) > kMaxJsonBytes)
    return invalid("the JSON has %d bytes, and the limit is %d", text.size(), kMaxJsonBytes);
  // The parser would take a zero byte for the end of the text.
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    return invalid("byte %d is zero, so this is not UTF-8 text", zero);
  }
  Validator validator;
  Json::sax_parse(text, &validator);
  return validator.status();
}

absl::StatusOr<Json> parse_json(std::string_view text) {
  LZ_RETURN_IF_ERROR(check_json(text));
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
}

absl::StatusOr<std::string> json_text(const Json& value) {
  try {
    return value.dump();
  } catch (const Json::exception& failure) {
    return invalid("names must be UTF-8: %s", message_of(failure));
  }
}

std::optional<int64_t> integer_in(const Json& value) {
  if (!value.is_number()) return std::nullopt;
  if (value.is_number_integer() && (!value.is_number_unsigned() || value.get<uint64_t>() <= INT64_MAX))
    return value.get<int64_t>();
  const auto number = value.get<double>();
  return std::abs(number) < 0x1p63 && number == std::trunc(number) ? std::optional(value.get<int64_t>()) : std::nullopt;
}

absl::Status check_keys(const Json& object, const std::vector<std::string>& known) {
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::count(known, key) == 0)
      return invalid("unknown key %s; the keys are: %s", quote(key), absl::StrJoin(known, ", "));
  }
  return absl::OkStatus();
}

const Json& member(const Json& object, const char* key) {
  static const Json kMissing;
  const auto found = object.find(key);
  return found == object.end() ? kMissing : *found;
}

}  // namespace lazuli
