#include "lazuli/compiler/passes/raise_attention.h"

#include <algorithm>
#include <cmath>

#include "lazuli/compiler/passes/decompose_attention.h"
#include "lazuli/compiler/rewrite/derivative_needs.h"
#include "lazuli/compiler/rewrite/operation_patterns.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/reduction/softmax.h"
#include "lazuli/ops/shape/matrix_transpose.h"

namespace lazuli {
namespace {

/// The parts of one attention, as nodes of the source.
struct WrittenAttention {
  TensorRef q;
  TensorRef transposed_k;
  TensorRef v;
  std::vector<TensorRef> masks;
  double scale = 1;
  AttentionRule rule = AttentionRule::kPlain;
};

/// If `x` is a tensor times or over a positive number, returns that tensor and moves the factor into `scale`.
TensorRef without_factor(const TensorRef& x, double& scale) {
  const m::Variable tensor;
  const m::Variable number;
  const std::optional<m::Match> product = m::mul(tensor, m::scalar(number)).match(x);
  const std::optional<m::Match> found = product ? product : m::div(tensor, m::scalar(number)).match(x);
  if (!found) return x;

  const double combined = product ? scale * found->number(number) : scale / found->number(number);
  if (combined < 0 || !std::isnormal(static_cast<float>(combined))) return x;
  scale = combined;
  return (*found)[tensor];
}

class AttentionRaising {
 public:
  AttentionRaising(const Computation& source, const Limits& limits)
      : graph_(GraphData::of(source.graph)),
        limits_(limits),
        uses_(source.count_uses()),
        needs_(source),
        rewriter_(source) {}

  absl::StatusOr<Computation> run() {
    return rewriter_.run([this](const TensorRef& /*node*/) {
      const int index = rewriter_.current_source_node();
      const std::optional<WrittenAttention> found = find_ending_in(graph_.ref(index));
      return found ? raised(*found, needs_.order(index)) : TensorRef();
    });
  }

 private:
  int uses_of(const TensorRef& x) const { return uses_[GraphData::node_of(x)]; }

  std::optional<WrittenAttention> find_ending_in(const TensorRef& node) const {
    if (operation_as<Matmul>(node) == nullptr) return std::nullopt;
    WrittenAttention found = {.v = GraphData::input_of(node, 1)};
    TensorRef weights = GraphData::input_of(node, 0);
    if (uses_of(weights) != 1) return std::nullopt;

    const m::Variable spread;
    const auto is_private = [this](const TensorRef& x) { return uses_of(x) == 1; };
    const m::Pattern is_nan = m::Pattern::any_of(
        {m::not_equal(spread, spread), m::equal(m::equal(spread, spread).where(is_private), m::scalar(0))});
    const std::optional<m::Match> cleared = m::where(is_nan.where(is_private), m::scalar(0), spread).match(weights);
    if (cleared) weights = (*cleared)[spread];

    const auto* const softmax = operation_as<Softmax>(weights);
    const Shape shape = weights.shape();
    if (softmax == nullptr || uses_of(weights) != (cleared ? 3 : 1)) return std::nullopt;
    if (from_front(*softmax->row_axis(), shape) != shape.rank() - 1) return std::nullopt;
    if (softmax->empty_row() == EmptyRow::kZeros) {
      if (cleared) return std::nullopt;
      found.rule = AttentionRule::kPlainZeroIfEmpty;
    } else if (cleared) {
      found.rule = AttentionRule::kPlainZeroIfNan;
    }

    constexpr int kMaxMasks = 2;
    return find_scores(GraphData::input_of(weights, 0), kMaxMasks, found) ? std::optional(found) : std::nullopt;
  }

  /// Whether `scores` are a scaled matmul plus up to `max_masks` terms. If so, it notes their parts in `found`.
  bool find_scores(const TensorRef& scores, int max_masks, WrittenAttention& found) const {
    if (uses_of(scores) != 1) return false;
    if (max_masks > 0 && is_addition(GraphData::node_behind(scores))) {
      for (const int side : {0, 1}) {
        const TensorRef term = GraphData::input_of(scores, side);
        if (term.shape() != scores.shape() || !find_scores(term, max_masks - 1, found)) continue;
        found.masks.push_back(GraphData::input_of(scores, 1 - side));
        return true;
      }
      return false;
    }

    double scale = 1;
    const TensorRef products = without_factor(scores, scale);
    if (operation_as<Matmul>(products) == nullptr || uses_of(products) != 1) return false;
    found.q = without_factor(GraphData::input_of(products, 0), scale);
    found.transposed_k = without_factor(GraphData::input_of(products, 1), scale);
    found.scale = scale;
    return true;
  }

  /// It is not valid unless the device has the kernels for derivatives up to this order.
  TensorRef raised(const WrittenAttention& found, int order) const {
    const auto has_gradient = [&](const TensorRef& mask) { return needs_.depends_on_target(GraphData::node_of(mask)); };
    if (order > 0 && std::ranges::any_of(found.masks, has_gradient)) return {};

    const auto copy_of = [&](const TensorRef& x) { return rewriter_.rewritten(GraphData::node_of(x)); };
    const Shape keys = found.transposed_k.shape();
    if (keys.rank() == 2 && keys.batched()) return {};
    std::vector inputs = {copy_of(found.q), with_last_axes_swapped(copy_of(found.transposed_k)), copy_of(found.v)};
    TensorRef mask;
    for (const TensorRef& term : found.masks) mask = mask.valid() ? mask + copy_of(term) : copy_of(term);
    if (mask.valid()) inputs.push_back(mask);

    const AttentionSettings settings = {.scale = found.scale, .rule = found.rule};
    const auto attention = std::make_shared<Attention>(settings);
    std::vector<Operand> operands;
    operands.reserve(inputs.size());
    for (const TensorRef& input : inputs) operands.push_back({.type = input.type()});
    if (!attention->result_type(operands).ok() || !has_kernels_for(*attention, operands, order, limits_)) return {};

    if (order > 0) return differentiable_attention(inputs, settings);
    return add_builtin(attention, std::vector<Arg>(inputs.begin(), inputs.end()), {});
  }

  GraphData& graph_;
  const Limits& limits_;
  std::vector<int> uses_;
  DerivativeNeeds needs_;
  GraphRewriter rewriter_;
};

}  // namespace

absl::StatusOr<Computation> raise_attention(const Computation& source, const CompileMode& mode) {
  if (!mode.limits.has_plain_attention || !source.contains<Softmax>()) return source;
  return AttentionRaising(source, mode.limits).run();
}

}  // namespace lazuli
