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

/// Nothing if the graph has no such input.
std::optional<TensorType> type_of_input(const Graph& graph, const std::string& name) {
  if (std::ranges::count(graph.inputs(), name, &TensorRef::name) == 0) return std::nullopt;
  return graph.find(name).type();
}

}  // namespace

absl::StatusOr<Encoder> Encoder::create(const Graph& graph, const PositionOptions& options) {
  Encoder encoder;
  LZ_RETURN_IF_ERROR(encoder.choose_features(graph, options));
  encoder.choose_labels(graph);

  encoder.wdl_ = options.wdl.value_or(encoder.wdl_);
  encoder.final_wdl_ = options.final_wdl.value_or(encoder.wdl_);
  const double scale = encoder.eval_scale_ = options.eval_scale.value_or(encoder.eval_scale_);
  LZ_RETURN_IF_ERROR(check_wdl("wdl", encoder.wdl_));
  LZ_RETURN_IF_ERROR(check_wdl("the final wdl", encoder.final_wdl_));
  const bool has_good_scale = scale > 0 && std::isfinite(static_cast<float>(scale));
  if (!has_good_scale) return invalid("the eval scale must be finite and above 0, not %g", scale);

  for (int bits = 0; bits <= UINT16_MAX; ++bits)
    encoder.expected_results_.push_back(1 / (1 + std::exp(-static_cast<int16_t>(bits) / scale)));
  return encoder;
}

absl::Status Encoder::choose_features(const Graph& graph, const PositionOptions& options) {
  if (options.features) {
    own_features_ = options.features;
    inputs_ = own_features_->inputs;
    return check_own_features(*own_features_, graph);
  }

  LZ_ASSIGN_OR_RETURN(const FeatureSet set, feature_set_of(graph));
  LZ_ASSIGN_OR_RETURN(standard_features_, StandardInputs::create(set, graph));
  inputs_ = standard_features_->inputs();
  wdl_ = set.wdl.value_or(wdl_);
  eval_scale_ = set.eval_scale.value_or(eval_scale_);
  return absl::OkStatus();
}

void Encoder::choose_labels(const Graph& graph) {
  const TensorType column = {DType::kF32, {kBatch, 1}};
  const auto is_label = [&](const std::string& name) { return std::ranges::count(labels_, name) > 0; };
  for (const std::string name : {"target", "score", "result", "wdl"}) {
    const std::optional<TensorType> declared = type_of_input(graph, name);
    const bool is_own_feature = std::ranges::count(inputs_, name, &NamedType::name) > 0;
    if (is_own_feature || (!declared && name != "target" && name != "score")) continue;

    // A label takes the type that the graph has for it, if that holds one such value for each position.
    const TensorType usual = name == "score" ? TensorType{DType::kI32, {kBatch}} : column;
    const bool fits = declared && declared->shape.batched() && declared->shape.count() == kBatch &&
                      (declared->dtype == DType::kF32 || declared->dtype == usual.dtype);
    inputs_.push_back({name, fits ? *declared : usual});
    labels_.push_back(name);
  }
  needs_score_ = is_label("score") && type_of_input(graph, "score") && !is_label("wdl");
  needs_result_ = is_label("result") && !is_label("wdl");
}

std::map<std::string, std::string> Encoder::settings() const {
  return {{"features", own_features_ ? own_features_->name : kStandardKind},
          {"wdl", exact_text(wdl_) + (follows_progress() ? " to " + exact_text(final_wdl_) : "")},
          {"eval_scale", exact_text(eval_scale_)}};
}

absl::Status Encoder::encode(std::span<const Position> positions, double progress, const Arrays& wanted) const {
  LZ_RETURN_IF_ERROR(own_features_ ? fill_own_features(positions, wanted)
                                   : standard_features_->fill(positions, wanted));
  for (const std::string& name : labels_) {
    if (wanted.contains(name))
      LZ_RETURN_IF_ERROR(fill_label(name, positions, std::lerp(wdl_, final_wdl_, progress), wanted.at(name)));
  }
  return absl::OkStatus();
}

absl::Status Encoder::fill_own_features(std::span<const Position> positions, const Arrays& wanted) const {
  // `fill` needs an array for every feature, so those that are not wanted get a temporary one.
  Arrays features;
  for (const auto& [name, type] : own_features_->inputs) {
    LZ_ASSIGN_OR_RETURN(features[name], wanted.contains(name)
                                            ? wanted.at(name)
                                            : Array::zeros(type.dtype, type.shape.at_batch(std::ssize(positions))));
  }
  own_features_->fill(positions, features);
  return absl::OkStatus();
}

absl::Status Encoder::fill_label(const std::string& name, std::span<const Position> positions, double wdl,
                                 const Array& values) const {
  const auto fill = [&](const auto& label_of) { std::ranges::transform(positions, values.values().begin(), label_of); };
  // A position that has only one of the two labels is judged by that one alone.
  const auto wdl_of = [=](const Position& position) {
    return position.has_score ? (position.has_result ? wdl : 0) : 1;
  };

  if (name == "wdl") {
    fill(wdl_of);
  } else if (name == "target") {
    fill([&](const Position& position) {
      const double share = wdl_of(position);
      return share * position.result / 2 + (1 - share) * expected_results_[static_cast<uint16_t>(position.score)];
    });
  } else if (name == "result") {
    fill([](const Position& position) { return position.result / 2.0; });
  } else if (values.dtype() == DType::kF32) {
    fill(&Position::score);
  } else {
    std::ranges::transform(positions, values.values<int32_t>().begin(), &Position::score);
  }

  const auto is_missing = [&](const Position& position) {
    return name == "score" ? !position.has_score : !position.has_result;
  };
  const bool is_needed = (name == "score" && needs_score_) || (name == "result" && needs_result_);
  if (!is_needed || std::ranges::none_of(positions, is_missing)) return absl::OkStatus();
  return invalid(
      R"(the graph takes %s, but a position has none. With an input "wdl" too, it would need only one label)",
      quote(name));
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
