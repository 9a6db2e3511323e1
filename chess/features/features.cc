#include "lazuli/chess/features/features.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/chess/features/index_set.h"
#include "lazuli/graph/introspection.h"

namespace lazuli::chess {
namespace {

constexpr std::array<const char*, 2> kBucketRuleNames = {"bullet", "stockfish"};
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
  if (set.output_buckets < 1 || set.output_buckets > kMaxPieces)
    return invalid("output_buckets must be 1 to %d, not %d", kMaxPieces, set.output_buckets);

  LZ_RETURN_IF_ERROR(within("set", compose_sets(set.set, set).status()));
  LZ_RETURN_IF_ERROR(within("threat_set", compose_sets(set.threat_set, set).status()));
  const bool has_piece_square = names_set(set.set, "piece_square") || names_set(set.threat_set, "piece_square");
  if (has_piece_square || (!set.mirror && set.king_buckets.empty())) return absl::OkStatus();
  return invalid(R"(king_buckets and mirror belong to the set "piece_square", not to %s)", quote(set.set));
}

absl::Status read_feature_setting(const std::string& name, const Attribute& value, FeatureSet& set) {
  const auto must_be = [&](const char* what) { return invalid("the attribute %s must be %s", quote(name), what); };
  const auto* const text = std::get_if<std::string>(&value);
  const auto* const integer = std::get_if<int64_t>(&value);
  if (name == "king_buckets") {
    const auto* const list = std::get_if<Sizes>(&value);
    if (list == nullptr || std::ranges::count(*list, kBatch) > 0) return must_be("a list of integers");
    set.king_buckets.assign(list->begin(), list->end());
  } else if (name == "mirror") {
    if (!std::holds_alternative<bool>(value)) return must_be("true or false");
    set.mirror = std::get<bool>(value);
  } else if (name == "output_buckets") {
    if (integer == nullptr) return must_be("an integer");
    set.output_buckets = *integer;
  } else if (name == "set" || name == "threat_set") {
    if (text == nullptr) return must_be("the names of sets, joined with +");
    (name == "set" ? set.set : set.threat_set) = *text;
  } else if (name == "bucket_rule") {
    const auto* const rule = std::ranges::find(kBucketRuleNames, text != nullptr ? *text : "");
    if (rule == kBucketRuleNames.end()) return must_be(R"("bullet" or "stockfish")");
    set.bucket_rule = static_cast<BucketRule>(rule - kBucketRuleNames.begin());
  } else if (name == "wdl" || name == "eval_scale") {
    if (integer == nullptr && !std::holds_alternative<double>(value)) return must_be("a number");
    (name == "wdl" ? set.wdl : set.eval_scale) =
        integer != nullptr ? static_cast<double>(*integer) : std::get<double>(value);
  } else {
    return invalid(
        "unknown key %s; its attributes are: kind, king_buckets, mirror, output_buckets, set, threat_set, bucket_rule, "
        "wdl, eval_scale",
        quote(name));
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
  Attributes settings;
  if (features.set != FeatureSet().set) settings.emplace_back("set", features.set);
  if (features.threat_set != FeatureSet().threat_set) settings.emplace_back("threat_set", features.threat_set);
  if (names_set(features.set, "piece_square") || names_set(features.threat_set, "piece_square")) {
    settings.emplace_back("king_buckets", Sizes(features.king_buckets.begin(), features.king_buckets.end()));
    settings.emplace_back("mirror", features.mirror);
  }
  settings.emplace_back("output_buckets", features.output_buckets);
  if (features.bucket_rule)
    settings.emplace_back("bucket_rule", kBucketRuleNames[static_cast<size_t>(*features.bucket_rule)]);
  if (features.wdl) settings.emplace_back("wdl", *features.wdl);
  if (features.eval_scale) settings.emplace_back("eval_scale", *features.eval_scale);
  return set_features_entry(graph, {kStandardKind, settings});
}

absl::Status set_own_features(Graph& graph, const Features& features) {
  if (features.name.empty() || features.name == kStandardKind)
    return invalid("features of your own cannot be named %s", quote(features.name));
  return set_features_entry(graph, {kOwnKind, {{"name", features.name}}});
}

absl::StatusOr<FeatureSet> feature_set_of(const Graph& graph) { return within("features", stored_feature_set(graph)); }

}  // namespace lazuli::chess
