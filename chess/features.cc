#include "lazuli/chess/features.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/chess/encoder.h"
#include "lazuli/chess/piece_square_features.h"
#include "lazuli/graph/introspection.h"

namespace lazuli::chess {
namespace {

constexpr const char* kStandardKind = "chess";
constexpr const char* kOwnKind = "custom";

absl::Status check_feature_set(const FeatureSet& set) {
  const size_t squares = set.mirror ? 32 : 64;
  if (!set.king_buckets.empty() && set.king_buckets.size() != squares) {
    return invalid("king_buckets needs %d entries %s mirroring, not %d", squares, set.mirror ? "with" : "without",
                   set.king_buckets.size());
  }
  for (const int64_t bucket : set.king_buckets) {
    if (bucket < 0 || bucket >= 64) return invalid("a king bucket must be 0 to 63, not %d", bucket);
  }
  if (set.output_buckets >= 1 && set.output_buckets <= kMaxPieces) return absl::OkStatus();
  return invalid("output_buckets must be 1 to %d, not %d", kMaxPieces, set.output_buckets);
}

/// Checks that the tables have a row for every feature. Otherwise a run would fail only when a king first reaches the
/// last bucket, which can be hours away.
absl::Status check_tables(const FeatureSet& set, const Graph& graph) {
  const int64_t buckets = set.king_buckets.empty() ? 1 : 1 + std::ranges::max(set.king_buckets);
  const int64_t features = 768 * buckets;
  const std::vector<NodeInfo> nodes = nodes_of(graph);
  for (const NodeInfo& node : nodes) {
    if (node.kind != "sparse_matmul") continue;
    const std::string indices = nodes[node.inputs[0]].tensor.name();
    const Shape table = nodes[node.inputs[1]].tensor.shape();
    if ((indices == "stm" || indices == "ntm") && table[0] < features)
      return invalid("there are %d, but %s indexes a table of %s", features, quote(indices), table.to_string());
  }
  return absl::OkStatus();
}

absl::Status read_feature_setting(const std::string& name, const Attribute& value, FeatureSet& set) {
  const auto must_be = [&](const char* what) { return invalid("the attribute %s must be %s", quote(name), what); };
  if (name == "king_buckets") {
    const auto* const list = std::get_if<Sizes>(&value);
    if (list == nullptr || std::ranges::count(*list, kBatch) > 0) return must_be("a list of integers");
    set.king_buckets.assign(list->begin(), list->end());
  } else if (name == "mirror") {
    if (!std::holds_alternative<bool>(value)) return must_be("true or false");
    set.mirror = std::get<bool>(value);
  } else if (name == "output_buckets") {
    if (!std::holds_alternative<int64_t>(value)) return must_be("an integer");
    set.output_buckets = std::get<int64_t>(value);
  } else {
    return invalid("unknown key %s; its attributes are: kind, king_buckets, mirror, output_buckets", quote(name));
  }
  return absl::OkStatus();
}

absl::StatusOr<FeatureSet> stored_feature_set(const Graph& graph) {
  if (const std::string stored = stored_features(graph); !stored.empty() && stored != kStandardKind)
    return invalid("the graph is for %s, which only the program that defines them can make", quote(stored));

  FeatureSet set;
  const FeaturesEntry entry = features_entry(graph);
  for (const auto& [name, value] : entry.settings) LZ_RETURN_IF_ERROR(read_feature_setting(name, value, set));
  LZ_RETURN_IF_ERROR(check_feature_set(set));
  LZ_RETURN_IF_ERROR(check_tables(set, graph));
  return set;
}

}  // namespace

std::string stored_features(const Graph& graph) {
  const FeaturesEntry entry = features_entry(graph);
  if (entry.kind != kOwnKind) return entry.kind;
  for (const auto& [key, value] : entry.settings) {
    const auto* const name = std::get_if<std::string>(&value);
    if (key == "name" && name != nullptr && !name->empty()) return *name;
  }
  return entry.kind;
}

absl::Status set_features(Graph& graph, const FeatureSet& features) {
  LZ_RETURN_IF_ERROR(check_feature_set(features));
  const Attributes settings = {{"king_buckets", Sizes(features.king_buckets.begin(), features.king_buckets.end())},
                               {"mirror", features.mirror},
                               {"output_buckets", features.output_buckets}};
  return set_features_entry(graph, {kStandardKind, settings});
}

absl::Status set_own_features(Graph& graph, const Features& features) {
  if (features.name.empty() || features.name == kStandardKind)
    return invalid("features of your own cannot be named %s", quote(features.name));
  return set_features_entry(graph, {kOwnKind, {{"name", features.name}}});
}

absl::StatusOr<Features> features_of(const Graph& graph) {
  LZ_ASSIGN_OR_RETURN(const FeatureSet set, within("features", stored_feature_set(graph)));
  const TensorType indices = {DType::kI32, {kBatch, kMaxPieces}};
  return Features{kStandardKind,
                  {{"stm", indices}, {"ntm", indices}, {"bucket", {DType::kI32, {kBatch}}}},
                  std::bind_front(fill_piece_square_features, set)};
}

}  // namespace lazuli::chess
