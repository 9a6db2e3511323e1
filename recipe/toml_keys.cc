#include "lazuli/recipe/toml_keys.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli {
namespace {

std::optional<double> number_in(const toml::node& node) {
  if (const auto* const integer = node.as_integer()) return static_cast<double>(integer->get());
  return node.value_exact<double>();
}

using NamedNodes = std::vector<std::pair<std::string, const toml::node*>>;

void list_leaves(const toml::table& table, const std::string& prefix, NamedNodes& leaves) {
  for (const auto& [key, node] : table) {
    const std::string name = prefix + std::string(key.str());
    if (node.is_table()) {
      list_leaves(*node.as_table(), name + '.', leaves);
    } else {
      leaves.emplace_back(name, &node);
    }
  }
}

/// The parser recurses for each part of a dotted key, and has no limit of its own for that.
absl::Status check_toml_limits(std::string_view text) {
  constexpr size_t kMaxBytes = 1 << 20;
  constexpr int kMaxDotsInLine = 1000;
  if (text.size() > kMaxBytes) return invalid("it has %d bytes; the most is %d", text.size(), kMaxBytes);
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos)
    return invalid("byte %d is zero, so this is not UTF-8 text", zero);

  int line = 1;
  int dots = 0;
  for (const char letter : text) {
    line += letter == '\n' ? 1 : 0;
    dots = letter == '\n' ? 0 : dots + (letter == '.' ? 1 : 0);
    if (dots > kMaxDotsInLine) return invalid("line %d: it has more than %d dots. Break it up", line, kMaxDotsInLine);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<toml::table> parse_toml(std::string_view text) {
  LZ_RETURN_IF_ERROR(check_toml_limits(text));
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& failure) {
    return invalid("line %d: it is not valid TOML. %s", failure.source().begin.line,
                   without_raw_bytes(failure.description()));
  }
}

const toml::node* TomlKeys::find(const std::string& key) {
  known_.insert(key);
  const toml::node* const inherited = defaults_ != nullptr ? defaults_->find(key) : nullptr;
  return owns(key) ? table_.get(key) : inherited;
}

std::optional<double> TomlKeys::number(const std::string& key) {
  const toml::node* const node = find(key);
  if (node != nullptr && !node->is_number()) reject(key, "must be a number");
  return node != nullptr ? number_in(*node) : std::nullopt;
}

std::optional<int64_t> TomlKeys::count(const std::string& key, int64_t least, int64_t most) {
  const toml::node* const node = find(key);
  if (node == nullptr) return std::nullopt;
  std::optional<int64_t> whole = node->value_exact<int64_t>();
  if (const auto value = node->value_exact<double>();
      value && std::abs(*value) < 0x1p63 && *value == std::trunc(*value))
    whole = static_cast<int64_t>(*value);
  if (whole && *whole >= least && *whole <= most) return whole;
  reject(key, formatted("must be a whole number from %d%s", least, most < INT64_MAX ? formatted(" to %d", most) : ""));
  return std::nullopt;
}

std::optional<bool> TomlKeys::flag(const std::string& key) {
  const toml::node* const node = find(key);
  if (node != nullptr && !node->is_boolean()) reject(key, "must be true or false");
  return node != nullptr ? node->value_exact<bool>() : std::nullopt;
}

std::optional<std::string> TomlKeys::text(const std::string& key) {
  const toml::node* const node = find(key);
  if (node != nullptr && !node->is_string()) reject(key, "must be a string in quotes");
  return node != nullptr ? node->value_exact<std::string>() : std::nullopt;
}

std::vector<std::string> TomlKeys::texts(const std::string& key) {
  const toml::node* const node = find(key);
  if (node == nullptr) return {};
  if (node->is_string()) return {*node->value_exact<std::string>()};

  std::vector<std::string> all;
  const toml::array* const list = node->as_array();
  if (list == nullptr || !std::ranges::all_of(*list, [](const toml::node& entry) { return entry.is_string(); })) {
    reject(key, "must be a string or a list of strings");
    return all;
  }
  for (const toml::node& entry : *list) all.push_back(*entry.value_exact<std::string>());
  return all;
}

std::optional<size_t> TomlKeys::choice(const std::string& key, const std::vector<std::string>& choices) {
  const toml::node* const node = find(key);
  if (node == nullptr) return std::nullopt;
  const auto found = std::ranges::find(choices, node->value_exact<std::string>().value_or(""));
  if (found != choices.end()) return found - choices.begin();
  reject(key, "must be one of " + quoted_list(choices));
  return std::nullopt;
}

std::vector<std::pair<std::string, double>> TomlKeys::numbers_by_name(const std::string& key) {
  const toml::node* const node = find(key);
  if (node == nullptr) return {};
  NamedNodes leaves;
  if (node->is_table()) list_leaves(*node->as_table(), "", leaves);
  if (!node->is_table() || !std::ranges::all_of(leaves, [](const auto& leaf) { return leaf.second->is_number(); })) {
    reject(key, R"(must be a table of numbers, such as {"name" = 0.5})");
    return {};
  }

  std::ranges::sort(leaves, {}, [](const auto& leaf) {
    return std::pair(leaf.second->source().begin.line, leaf.second->source().begin.column);
  });
  std::vector<std::pair<std::string, double>> numbers;
  numbers.reserve(leaves.size());
  for (const auto& [name, leaf] : leaves) numbers.emplace_back(name, *number_in(*leaf));
  return numbers;
}

void TomlKeys::reject(const std::string& key, const std::string& reason) {
  const toml::node* const node = find(key);
  status_.Update(
      invalid("line %d: %s %s", (node != nullptr ? node->source() : table_.source()).begin.line, quote(key), reason));
}

void TomlKeys::reject_unknown_keys() {
  for (const auto& [key, node] : table_) {
    if (known_.contains(std::string(key.str()))) continue;
    status_.Update(invalid("line %d: unknown key %s; the keys here are: %s", key.source().begin.line, quote(key.str()),
                           absl::StrJoin(known_, ", ")));
  }
}

}  // namespace lazuli
