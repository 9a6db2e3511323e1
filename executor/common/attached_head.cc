#include "lazuli/executor/common/attached_head.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/executor/common/chosen_tensor.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli::executor {
namespace {

/// In all of these, 0 marks the padding. Masks of other names, such as PyTorch's src_key_padding_mask, may mean the
/// opposite.
constexpr std::array kUsualMasks = {"attention_mask", "input_mask", "mask"};

/// The tensor that the head reads, as [samples, positions..., features] in a type that sums well.
absl::StatusOr<TensorRef> find_features(const Graph& graph, const HeadFlags& flags) {
  LZ_ASSIGN_OR_RETURN(const TensorRef x, choose_floats(graph, flags.features, "--head-on"));
  const Shape shape = x.shape();
  const std::string subject = "its input is " + x.type().to_string();
  if (shape.rank() < 2) return invalid("%s, with no axis of features", subject);

  const int64_t asked = flags.feature_axis.value_or(shape.rank() > 3 ? 1 : -1);
  const int axis = resolve_axis(asked, shape).value_or(0);
  if (axis == 0 || !shape.dim(axis).is_fixed())
    return invalid("%s, so its features cannot be on axis %d. --feature-axis says where they are", subject, asked);
  return with_axis_last(x, axis);
}

/// An input that suggests that some of the `positions` are padding, if there is one.
std::optional<TensorRef> sign_of_padding(const Graph& graph, const Shape& positions) {
  const bool is_sequence = positions.rank() == 2;
  for (const TensorRef& input : graph.inputs()) {
    const Shape shape = input.shape();
    if (absl::StrContains(absl::AsciiStrToLower(input.name()), "mask")) return input;

    // Tokens and frames are padded. The patches into which a model cuts an image are not.
    const bool is_image = shape.rank() > 3;
    if (!is_sequence || is_image || shape.rank() < 2) continue;
    if (!positions.dim(1).is_fixed() || std::ranges::count(shape.sizes(), positions[1]) > 0) return input;
  }
  return std::nullopt;
}

bool could_have_shape(const TensorRef& tensor, const Shape& shape) {
  const auto could_be_equal = [](Dim a, Dim b) { return a == b || !a.is_fixed() || !b.is_fixed(); };
  return std::ranges::equal(tensor.shape().sizes(), shape.sizes(), could_be_equal);
}

/// The tensor that is 0 at the padding among `positions`. It is not valid if all of them count.
absl::StatusOr<TensorRef> find_mask(const Graph& graph, const Shape& positions, const std::string& name,
                                    Pooling pooling) {
  if (name == "none") return TensorRef();
  if (!name.empty()) {
    const TensorRef mask = graph.find(name);
    if (!mask.valid()) return add_input_like(graph, name, {DType::kI32, positions});
    if (could_have_shape(mask, positions)) return ensure_shape(mask, positions);
    return invalid("the mask %s is %s, but the positions are %s", quote(name), mask.shape().to_string(),
                   positions.to_string());
  }

  for (const char* usual : kUsualMasks) {
    const TensorRef mask = graph.find(usual);
    const bool is_input = std::ranges::count(graph.inputs(), usual, &TensorRef::name) > 0;
    if (is_input && could_have_shape(mask, positions)) return ensure_shape(mask, positions);
  }

  const std::optional<TensorRef> padded = sign_of_padding(graph, positions);
  if (!padded || pooling == Pooling::kFirst) return TensorRef();
  return invalid(
      "input %s suggests that some of the positions %s are padding, which would be pooled too. --mask NAME gives an "
      "input that is 0 there, and --mask none says that all count",
      quote(padded->name()), positions.to_string());
}

/// The axes between the samples and the features.
std::vector<int64_t> position_axes(const TensorRef& x) {
  std::vector<int64_t> axes(x.shape().rank() - 2);
  std::iota(axes.begin(), axes.end(), 1);
  return axes;
}

TensorRef pool_all(const TensorRef& x, Pooling pooling) {
  if (pooling == Pooling::kFirst) return sum(slice(x, 1, 0, 1), {1});
  return pooling == Pooling::kMax ? max(x, position_axes(x)) : mean(x, position_axes(x));
}

/// Padding contributes nothing, even if it is NaN. A sample that is all padding gives zeros.
TensorRef pool_present(const TensorRef& x, const TensorRef& mask, Pooling pooling) {
  const std::vector<int64_t> axes = position_axes(x);
  const TensorRef present = reshape(not_equal(mask, 0), with_size(x.shape(), x.shape().rank() - 1, 1));
  if (pooling == Pooling::kFirst) {
    // That is not position 0 if the padding comes first.
    const TensorRef is_first = present * equal(cumsum(present, 1), 1);
    return sum(where(is_first, x, 0), axes);
  }

  const TensorRef count = sum(cast(present, x.dtype()), axes);
  if (pooling == Pooling::kMean) return sum(where(present, x, 0), axes) / maximum(count, 1);
  return where(count, max(where(present, x, -std::numeric_limits<double>::infinity()), axes), 0);
}

absl::StatusOr<TensorRef> pool_features(const TensorRef& x, const HeadFlags& flags) {
  const Shape positions = without_axis(x.shape(), x.shape().rank() - 1);
  const Pooling pooling = flags.pooling.value_or(positions.rank() > 1 ? Pooling::kMean : Pooling::kNone);
  if (pooling == Pooling::kNone) {
    if (flags.mask.empty() || flags.mask == "none") return x;
    return invalid("nothing is pooled, so --mask has no use");
  }
  if (positions.rank() == 1) return invalid("its input is %s, with no positions to pool", x.type().to_string());
  if (pooling == Pooling::kFirst && positions.rank() > 2) return invalid("only a sequence has a first position");

  LZ_ASSIGN_OR_RETURN(const TensorRef mask, find_mask(x.graph(), positions, flags.mask, pooling));
  return mask.valid() ? pool_present(x, mask, pooling) : pool_all(x, pooling);
}

/// "head", or if the model has parameters of that name already, "head2" and so on.
std::string free_layer_name(const Graph& graph) {
  std::string name = "head";
  const auto is_taken = [&](const char* part) { return graph.find(name + part).valid(); };
  for (int number = 2; is_taken(".weight") || is_taken(".bias") || is_taken(".logits"); ++number)
    name = formatted("head%d", number);
  return name;
}

}  // namespace

absl::Status attach_head(Graph graph, const HeadFlags& flags) {
  if (graph.loss().valid()) return invalid("the graph has a loss already, which a new head would have no part in");
  LZ_ASSIGN_OR_RETURN(const TensorRef features, find_features(graph, flags));
  LZ_ASSIGN_OR_RETURN(const TensorRef pooled, pool_features(features, flags));

  const std::string layer = free_layer_name(graph);
  const TensorRef logits = affine(layer, pooled, *flags.outputs);
  GraphData::of(graph).outputs.clear();
  graph.add_output(graph.find("logits").valid() ? layer + ".logits" : "logits", logits);
  return graph.status();
}

}  // namespace lazuli::executor
