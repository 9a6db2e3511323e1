#include "lazuli/chess/encoder.h"

#include <algorithm>
#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli::chess {
namespace {

absl::Status check_wdl(const char* name, double value) {
  return value >= 0 && value <= 1 ? absl::OkStatus() : invalid("%s must be 0 to 1, not %g", name, value);
}

absl::Status check_own_features(const Features& features, const Graph& graph) {
  if (features.name.empty() || !features.fill) return invalid("features need a name and a function to fill them");
  if (const std::string stored = stored_features(graph); !stored.empty() && stored != features.name)
    return invalid("the graph is for the features %s, not %s", quote(stored), quote(features.name));
  for (const auto& [name, type] : features.inputs) {
    if (!type.shape.batched()) return invalid("the features' input %s has no batch", quote(name));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Encoder> Encoder::create(const Graph& graph, const PositionOptions& options) {
  Encoder encoder;
  encoder.wdl_ = options.wdl;
  encoder.final_wdl_ = options.final_wdl.value_or(options.wdl);
  encoder.eval_scale_ = options.eval_scale;
  LZ_RETURN_IF_ERROR(check_wdl("wdl", encoder.wdl_));
  LZ_RETURN_IF_ERROR(check_wdl("the final wdl", encoder.final_wdl_));
  const bool has_good_scale = options.eval_scale > 0 && std::isfinite(static_cast<float>(options.eval_scale));
  if (!has_good_scale) return invalid("the eval scale must be finite and above 0, not %g", options.eval_scale);

  if (options.features) LZ_RETURN_IF_ERROR(check_own_features(*options.features, graph));
  LZ_ASSIGN_OR_RETURN(encoder.features_, options.features ? *options.features : features_of(graph));

  for (int bits = 0; bits <= UINT16_MAX; ++bits)
    encoder.expected_results_.push_back(1 / (1 + std::exp(-static_cast<int16_t>(bits) / options.eval_scale)));

  encoder.inputs_ = encoder.features_.inputs;
  for (const NamedType& label : {NamedType{"target", {DType::kF32, {kBatch, 1}}}, {"score", {DType::kI32, {kBatch}}}}) {
    if (std::ranges::count(encoder.inputs_, label.name, &NamedType::name) == 0) encoder.inputs_.push_back(label);
  }
  return encoder;
}

std::map<std::string, std::string> Encoder::settings() const {
  return {{"features", features_.name},
          {"wdl", exact_text(wdl_) + (follows_progress() ? " to " + exact_text(final_wdl_) : "")},
          {"eval_scale", exact_text(eval_scale_)}};
}

absl::Status Encoder::encode(std::span<const Position> positions, double progress, const Arrays& wanted) const {
  // The wanted arrays are features or labels. `fill` needs an array for every feature, so those that are not wanted get
  // a temporary one.
  Arrays labels = wanted;
  Arrays features;
  for (const auto& [name, type] : features_.inputs) {
    if (features.insert(labels.extract(name)).inserted) continue;
    LZ_ASSIGN_OR_RETURN(features[name], Array::zeros(type.dtype, type.shape.at_batch(std::ssize(positions))));
  }
  features_.fill(positions, features);

  if (const auto scores = labels.find("score"); scores != labels.end())
    std::ranges::transform(positions, scores->second.values<int32_t>().begin(), &Position::score);
  if (const auto targets = labels.find("target"); targets != labels.end()) {
    const double wdl = std::lerp(wdl_, final_wdl_, progress);
    std::ranges::transform(positions, targets->second.values().begin(), [&](const Position& position) {
      return static_cast<float>(wdl * position.result / 2 +
                                (1 - wdl) * expected_results_[static_cast<uint16_t>(position.score)]);
    });
  }
  return absl::OkStatus();
}

absl::StatusOr<Arrays> encode_positions(std::span<const Position> positions, const Graph& graph,
                                        const PositionOptions& options) {
  LZ_ASSIGN_OR_RETURN(const Encoder encoder, Encoder::create(graph, options));
  Arrays arrays;
  for (const auto& [name, type] : encoder.inputs()) {
    LZ_ASSIGN_OR_RETURN(arrays[name], Array::zeros(type.dtype, type.shape.at_batch(std::ssize(positions))));
  }
  LZ_RETURN_IF_ERROR(encoder.encode(positions, 1, arrays));
  return arrays;
}

}  // namespace lazuli::chess
