#include "lazuli/chess/features/index_set.h"

#include <absl/strings/str_split.h>

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli::chess {

// The build writes a line LZ_FEATURE_SET(name) for each file in sets/.
#define LZ_FEATURE_SET(name) IndexSet name##_set(const FeatureSet& settings);
#include "feature_sets.inc"
#undef LZ_FEATURE_SET

namespace {

struct NamedSet {
  std::string_view name;
  IndexSet (*make)(const FeatureSet& settings);
};

constexpr auto kIndexSets = std::to_array<NamedSet>({
#define LZ_FEATURE_SET(name) {#name, name##_set},
#include "feature_sets.inc"
#undef LZ_FEATURE_SET
});

std::vector<std::string> split_names(std::string_view names) {
  return absl::StrSplit(std::string(names), absl::ByAnyChar("+ "), absl::SkipEmpty());
}

IndexSet followed_by(const IndexSet& first, const IndexSet& second) {
  const auto list = [first, second](MappedPosition& position, int first_row, int32_t* white, int32_t* black) {
    const int count = first.list(position, first_row, white, black);
    return count + second.list(position, first_row + first.rows, white + count, black + count);
  };
  return {first.rows + second.rows, first.max_slots + second.max_slots, list};
}

}  // namespace

absl::StatusOr<IndexSet> compose_sets(std::string_view names, const FeatureSet& settings) {
  const std::vector<std::string> parts = split_names(names);
  if (parts.empty()) return invalid("it names no set");

  IndexSet all;
  for (const std::string& name : parts) {
    const auto* const found = std::ranges::find(kIndexSets, name, &NamedSet::name);
    if (found == kIndexSets.end()) {
      std::vector<std::string_view> known;
      known.reserve(kIndexSets.size());
      for (const NamedSet& set : kIndexSets) known.push_back(set.name);
      return invalid("there is no set %s; the sets are %s", quote(name), quoted_list(known));
    }
    if (std::ranges::count(parts, name) > 1) return invalid("%s stands twice", quote(name));
    all = all.list ? followed_by(all, found->make(settings)) : found->make(settings);
  }
  return all;
}

bool names_set(std::string_view names, std::string_view name) {
  return std::ranges::count(split_names(names), name) > 0;
}

}  // namespace lazuli::chess
