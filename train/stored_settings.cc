#include "lazuli/train/stored_settings.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <charconv>
#include <string_view>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"

namespace lazuli {
namespace {

/// Reads the text of one setting from left to right. A mistake is remembered, and makes is_complete() false.
class SettingReader {
 public:
  explicit SettingReader(std::string_view text) : rest_(text) {}

  bool at_end() const { return rest_.empty(); }
  bool is_complete() const { return at_end() && !has_failed_; }

  /// Skips `keyword` and returns true if it comes next.
  bool accept(std::string_view keyword) {
    if (!rest_.starts_with(keyword)) return false;
    rest_.remove_prefix(keyword.size());
    return true;
  }

  void expect(std::string_view keyword) { has_failed_ |= !accept(keyword); }

  template <typename Number>
  Number number() {
    Number value = 0;
    const auto [end, failure] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    has_failed_ |= failure != std::errc();
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  /// Reads what quote() has written.
  std::string quoted() {
    expect("\"");
    size_t end = 0;
    while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
    end = std::min(end, rest_.size());

    std::string text;
    has_failed_ |= !absl::CUnescape(std::string(rest_.substr(0, end)), &text);
    rest_.remove_prefix(end);
    expect("\"");
    return text;
  }

  std::string remainder() { return std::string(std::exchange(rest_, {})); }

 private:
  std::string_view rest_;
  bool has_failed_ = false;
};

std::string encode(int64_t value) { return std::to_string(value); }
void decode(SettingReader& reader, int64_t& value) { value = reader.number<int64_t>(); }

std::string encode(const std::optional<double>& value) { return value ? exact_text(*value) : ""; }
void decode(SettingReader& reader, std::optional<double>& value) {
  if (!reader.at_end()) value = reader.number<double>();
}

std::string encode(const std::string& value) { return value; }
void decode(SettingReader& reader, std::string& value) { value = reader.remainder(); }

std::string encode(const RunLength& length) {
  return formatted("%d %s", length.count, length.is_in_epochs ? "epochs" : "steps");
}

void decode(SettingReader& reader, RunLength& length) {
  length.count = reader.number<int64_t>();
  length.is_in_epochs = reader.accept(" epochs");
  if (!length.is_in_epochs) reader.expect(" steps");
}

std::string encode(const SampleOrder& order) {
  if (!order.seed) return "unshuffled";
  std::string text = formatted("seed %d", *order.seed);
  if (order.shuffle_buffer) text += formatted(" with a buffer of %d", *order.shuffle_buffer);
  return text;
}

void decode(SettingReader& reader, SampleOrder& order) {
  if (reader.accept("unshuffled")) return;
  reader.expect("seed ");
  order.seed = reader.number<uint64_t>();
  if (reader.accept(" with a buffer of ")) order.shuffle_buffer = reader.number<int64_t>();
}

std::string encode(const RateSchedule& schedule) {
  std::string text = Schedule::kNames[static_cast<size_t>(schedule.kind)];
  if (schedule.kind == Schedule::Kind::kStep) {
    text += formatted(" by %s every %s", exact_text(schedule.target), encode(schedule.length));
  } else if (schedule.kind != Schedule::Kind::kConstant) {
    text += formatted(" to %s over %s", exact_text(schedule.target), encode(schedule.length));
  }
  if (schedule.warmup > 0) text += formatted(" with a warm-up of %d steps", schedule.warmup);
  return text;
}

void decode(SettingReader& reader, RateSchedule& schedule) {
  size_t kind = 0;
  while (kind + 1 < Schedule::kNames.size() && !reader.accept(Schedule::kNames[kind])) ++kind;
  if (kind + 1 == Schedule::kNames.size()) reader.expect(Schedule::kNames.back());
  schedule.kind = static_cast<Schedule::Kind>(kind);

  if (schedule.kind != Schedule::Kind::kConstant) {
    const bool is_step = schedule.kind == Schedule::Kind::kStep;
    reader.expect(is_step ? " by " : " to ");
    schedule.target = reader.number<double>();
    reader.expect(is_step ? " every " : " over ");
    decode(reader, schedule.length);
  }
  if (reader.accept(" with a warm-up of ")) {
    schedule.warmup = reader.number<int64_t>();
    reader.expect(" steps");
  }
}

std::string encode(const ParameterRules& rules) {
  std::vector<std::string> entries;
  entries.reserve(rules.trained.size() + rules.settings.size());
  for (const std::string& pattern : rules.trained) entries.push_back(quote(pattern) + " trained");
  for (const ParameterSettings& settings : rules.settings) {
    std::string& entry = entries.emplace_back(quote(settings.pattern));
    if (settings.rate_factor) entry += " rate factor " + exact_text(*settings.rate_factor);
    if (settings.weight_decay) entry += " weight decay " + exact_text(*settings.weight_decay);
    if (settings.clamp) entry += " clamp " + exact_text(*settings.clamp);
    if (settings.frozen) entry += *settings.frozen ? " frozen" : " not frozen";
  }
  return absl::StrJoin(entries, ", ");
}

void decode(SettingReader& reader, ParameterRules& rules) {
  if (reader.at_end()) return;
  do {
    const std::string pattern = reader.quoted();
    if (reader.accept(" trained")) {
      rules.trained.push_back(pattern);
      continue;
    }

    ParameterSettings& settings = rules.settings.emplace_back(ParameterSettings{pattern});
    if (reader.accept(" rate factor ")) settings.rate_factor = reader.number<double>();
    if (reader.accept(" weight decay ")) settings.weight_decay = reader.number<double>();
    if (reader.accept(" clamp ")) settings.clamp = reader.number<double>();
    if (reader.accept(" frozen")) settings.frozen = true;
    if (reader.accept(" not frozen")) settings.frozen = false;
  } while (reader.accept(", "));
}

std::string encode_setting(const Setting& setting) {
  return std::visit([](const auto& value) { return encode(value); }, setting);
}

bool has_saved_value(const Setting& setting, std::string_view saved_text) {
  const auto equals_saved = [&]<typename Value>(const Value& value) {
    SettingReader reader(saved_text);
    Value saved = {};
    decode(reader, saved);
    // The second comparison is for a NaN, which is not equal to itself.
    return reader.is_complete() && (saved == value || encode(saved) == encode(value));
  };
  return std::visit(equals_saved, setting);
}

}  // namespace

Trainer::Texts encode_settings(const RunSettings& settings) {
  Trainer::Texts texts;
  for (const auto& [name, setting] : settings) texts[name] = encode_setting(setting);
  return texts;
}

Trainer::Texts changed_settings(const RunSettings& settings, const Trainer::Texts& saved) {
  Trainer::Texts changed;
  for (const auto& [name, setting] : settings) {
    const std::string saved_text = saved.contains(name) ? saved.at(name) : "";
    if (!has_saved_value(setting, saved_text)) changed[name] = encode_setting(setting);
  }
  if (saved.contains(kPrecisionSetting) && !settings.contains(kPrecisionSetting))
    changed[kPrecisionSetting] = name_of(DType::kF32);
  return changed;
}

bool are_same_settings(const RunSettings& settings, const Trainer::Texts& saved) {
  return saved.size() == settings.size() && changed_settings(settings, saved).empty();
}

}  // namespace lazuli
