#include "lazuli/chess/features.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/chess/encoder.h"
#include "lazuli/chess/piece_square_features.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/node_reader.h"

namespace lazuli::chess {
namespace {

constexpr const char* kUsualKind = "chess";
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

/// Or the run would fail when a king first reaches the last bucket, which can be hours away.
absl::Status check_tables(const FeatureSet& set, const GraphData& graph) {
  const int64_t features = 768 * (set.king_buckets.empty() ? 1 : 1 + std::ranges::max(set.king_buckets));
  for (const Node& node : graph.nodes) {
    if (kind_name(node) != "sparse_matmul") continue;
    const std::string& indices = graph.nodes[node.inputs[0]].name;
    const Shape& table = graph.nodes[node.inputs[1]].type.shape;
    if ((indices == "stm" || indices == "ntm") && table[0] < features)
      return invalid("there are %d, but %s indexes a table of %s", features, quote(indices), table.to_string());
  }
  return absl::OkStatus();
}

absl::StatusOr<FeatureSet> stored_feature_set(const Graph& graph) {
  if (const std::string stored = stored_features(graph); !stored.empty() && stored != kUsualKind)
    return invalid("the graph is for %s, which only the program that defines them can make", quote(stored));
  const std::vector<Arg> no_inputs;
  NodeReader reader(graph, no_inputs, GraphData::of(graph).features);
  reader.has("kind");
  FeatureSet set;
  if (reader.has("king_buckets")) set.king_buckets = reader.integers("king_buckets");
  set.mirror = reader.flag("mirror", set.mirror);
  set.output_buckets = reader.integer("output_buckets", set.output_buckets);
  LZ_RETURN_IF_ERROR(reader.finish());
  LZ_RETURN_IF_ERROR(check_feature_set(set));
  LZ_RETURN_IF_ERROR(check_tables(set, GraphData::of(graph)));
  return set;
}

}  // namespace

std::string stored_features(const Graph& graph) {
  const Attributes& stored = GraphData::of(graph).features;
  if (stored.empty()) return "";
  const auto& kind = std::get<std::string>(stored.front().second);
  const auto name = std::ranges::find(stored, "name", &Attributes::value_type::first);
  const auto* const text = name == stored.end() ? nullptr : std::get_if<std::string>(&name->second);
  return kind == kOwnKind && text != nullptr && !text->empty() ? *text : kind;
}

absl::Status set_features(Graph& graph, const FeatureSet& features) {
  LZ_RETURN_IF_ERROR(check_feature_set(features));
  GraphData::of(graph).features = {{"kind", kUsualKind},
                                   {"king_buckets", Sizes(features.king_buckets.begin(), features.king_buckets.end())},
                                   {"mirror", features.mirror},
                                   {"output_buckets", features.output_buckets}};
  return absl::OkStatus();
}

absl::Status set_own_features(Graph& graph, const Features& features) {
  if (features.name.empty() || features.name == kUsualKind)
    return invalid("features of your own cannot be named %s", quote(features.name));
  GraphData::of(graph).features = {{"kind", kOwnKind}, {"name", features.name}};
  return absl::OkStatus();
}

absl::StatusOr<Features> features_of(const Graph& graph) {
  LZ_ASSIGN_OR_RETURN(const FeatureSet set, within("features", stored_feature_set(graph)));
  const TensorType indices = {DType::kI32, {kBatch, kMaxPieces}};
  return Features{kUsualKind,
                  {{"stm", indices}, {"ntm", indices}, {"bucket", {DType::kI32, {kBatch}}}},
                  std::bind_front(fill_usual_features, set)};
}

}  // namespace lazuli::chess
