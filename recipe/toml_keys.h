// Typed access to the keys of a TOML table. Only source files include this: the library is slow to compile.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "lazuli/recipe/toml_library.h"

namespace lazuli {

absl::StatusOr<toml::table> parse_toml(std::string_view text);

/// Hands out the values of a table, and those of `defaults` for the keys that it lacks. After a mistake it hands out
/// nothing for that key, and `status` has the first mistake, with its line. The arguments have to outlive this.
class TomlKeys {
 public:
  TomlKeys(const toml::table& table, absl::Status& status, TomlKeys* defaults = nullptr)
      : table_(table), status_(status), defaults_(defaults) {}

  /// Null if the key is missing. Either way, the key is known from then on.
  const toml::node* find(const std::string& key);
  /// Whether the table has the key itself.
  bool owns(const std::string& key) const { return table_.contains(key); }

  std::optional<double> number(const std::string& key);
  /// A whole number from `least` up, which may be written as a float, such as 25e9.
  std::optional<int64_t> count(const std::string& key, int64_t least, int64_t most = INT64_MAX);
  std::optional<bool> flag(const std::string& key);
  std::optional<std::string> text(const std::string& key);
  /// A list of strings, or one string.
  std::vector<std::string> texts(const std::string& key);
  /// The index of a string among `choices`.
  std::optional<size_t> choice(const std::string& key, const std::vector<std::string>& choices);
  /// The entries of a table of numbers, in the order in which they are written. A dotted key is one name.
  std::vector<std::pair<std::string, double>> numbers_by_name(const std::string& key);

  /// Records a mistake in the value of `key`, or in the table if it has no such key.
  void reject(const std::string& key, const std::string& reason);
  /// Records a mistake if the table has a key that nobody has asked for.
  void reject_unknown_keys();
  /// The keys of a table that is nested in this one, whose mistakes count as this one's.
  TomlKeys nested(const toml::table& table) const { return {table, status_}; }

 private:
  const toml::table& table_;
  absl::Status& status_;
  TomlKeys* defaults_;
  std::set<std::string> known_;
};

}  // namespace lazuli
