// Each tensor is classified by what is known of it before the first step, in one pass over the graph. The question is
// whether anything breaks the symmetry between the units of a layer.
#include "lazuli/train/learnability.h"

#include <algorithm>
#include <set>
#include <span>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/device/runtime/buffer_chunks.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/nn/batch_statistics.h"
#include "lazuli/ops/nn/composites.h"
#include "lazuli/ops/ops.h"
#include "lazuli/train/step/step_graphs.h"

namespace lazuli {
namespace {

constexpr const char* kInitAdvice =
    R"(Give weights other initial values, as "init": {"uniform": 0.05} or Init::uniform does)";

/// What is known of a tensor before the first step.
struct Symmetry {
  /// A result has the last of these kinds that any of its inputs has.
  enum class Kind : uint8_t {
    kUniform,      ///< A number, or a parameter that has one value throughout. It tells no units apart.
    kZeroWeights,  ///< A trained matrix of zeros, or what is made of those and kUniform tensors alone.
    kSymmetric,    ///< What a layer of kZeroWeights gives: the same for all its units, whatever its input.
    kVaried,
  };

  Kind kind = Kind::kVaried;
  /// For kZeroWeights and kSymmetric, the node of such a matrix.
  int matrix = kNoNode;
  /// Whether every element is 0 for every input.
  bool is_zero = false;
};

bool is_unary(const Node& node, std::initializer_list<UnaryKind> kinds) {
  const auto* const unary = operation_as<Unary>(node);
  return unary != nullptr && std::ranges::count(kinds, unary->kind()) > 0;
}

bool is_binary(const Node& node, std::initializer_list<BinaryKind> kinds) {
  const auto* const binary = operation_as<Binary>(node);
  return binary != nullptr && std::ranges::count(kinds, binary->kind()) > 0;
}

bool is_rectifier(const Node& node) {
  return is_unary(node, {UnaryKind::kRelu, UnaryKind::kCrelu, UnaryKind::kScrelu, UnaryKind::kSqrrelu});
}

bool is_convolution(const Node& node) { return is_a<ConvolutionLayer>(node); }

bool applies_weights(const Node& node) { return is_a<Matmul, SparseMatmul, Embedding, ConvolutionLayer>(node); }

bool gives_zeros(const Node& node, const std::vector<Symmetry>& known) {
  const auto is_zero = [&](int input) { return known[input].is_zero; };
  const std::span<const int> inputs = node.inputs;
  // The weights or the scale come second, and a bias may follow.
  if (is_a<ConvolutionLayer, RowNormLayer, BatchNorm>(node))
    return is_zero(inputs[1]) && (inputs.size() == 2 || is_zero(inputs[2]));
  if (applies_weights(node)) return is_zero(inputs[0]) || is_zero(inputs[1]);
  if (is_a<Select>(node)) return is_zero(inputs[0]);
  const bool keeps_zeros = is_a<Concat, Slice, Repeat, Reshape, Transpose, Identity, Dropout, Pool>(node) ||
                           is_binary(node, {BinaryKind::kAdd, BinaryKind::kSub}) ||
                           is_unary(node, {UnaryKind::kFakeQuantize});
  return keeps_zeros && std::ranges::all_of(inputs, is_zero);
}

/// The derivative of a rectifier is 0 at 0. So zeros that reach the loss only through a rectifier of zeros never
/// change.
absl::Status check_zeros_get_gradients(const GraphData& graph, const std::vector<Symmetry>& known,
                                       const std::set<std::string>& trained) {
  std::vector<bool> gets_gradient(graph.size());
  gets_gradient[graph.loss] = true;
  for (int index = graph.loss; index >= 0; --index) {
    const Node& node = graph.nodes[index];
    const bool is_dead = is_rectifier(node) && known[node.inputs[0]].is_zero;
    if (!gets_gradient[index] || is_dead) continue;
    for (const int input : node.inputs) gets_gradient[input] = true;
  }

  std::vector<std::string> stuck;
  for (int index = 0; index < graph.size(); ++index) {
    const std::string& name = graph.nodes[index].name;
    if (known[index].is_zero && !gets_gradient[index] && trained.contains(name)) stuck.push_back(name);
  }
  if (stuck.empty()) return absl::OkStatus();
  return invalid("the network cannot learn: the zeros of %s meet a rectifier, which passes no gradient at 0. %s",
                 quoted_list(stuck), kInitAdvice);
}

absl::StatusOr<Symmetry> symmetry_of_parameter(const Buffer& buffer, int node, bool is_trained) {
  const auto size = static_cast<size_t>(size_of(buffer.type().dtype));
  std::vector<std::byte> first;

  // A chunk repeats one value if it equals itself shifted by one element. Reading stops at the first that does not.
  const absl::Status is_uniform = read_in_chunks(buffer, [&](std::span<const std::byte> chunk) {
    if (first.empty()) first.assign(chunk.begin(), chunk.begin() + size);
    const bool repeats = std::ranges::equal(chunk.first(size), first) &&
                         std::ranges::equal(chunk.subspan(size), chunk.first(chunk.size() - size));
    return repeats ? absl::OkStatus() : absl::CancelledError();
  });
  if (absl::IsCancelled(is_uniform)) return Symmetry{};
  LZ_RETURN_IF_ERROR(is_uniform);

  const bool is_zero = std::ranges::count(first, std::byte{0}) == std::ssize(first);
  if (is_zero && is_trained && buffer.type().shape.rank() >= 2)
    return Symmetry{Symmetry::Kind::kZeroWeights, node, is_zero};
  return Symmetry{Symmetry::Kind::kUniform, kNoNode, is_zero};
}

absl::Status stays_symmetric(const GraphData& graph, int first, int second) {
  return invalid(
      "the network cannot learn: %s and %s are both all zeros, so the units between them can never differ. %s",
      quote(graph.nodes[first].name), quote(graph.nodes[second].name), kInitAdvice);
}

absl::StatusOr<Symmetry> symmetry_of_operation(const GraphData& graph, const Node& node,
                                               const std::vector<Symmetry>& known) {
  using enum Symmetry::Kind;
  if (applies_weights(node)) {
    const int left = node.inputs[0];
    const int right = node.inputs[1];
    for (const auto& [weights, features] : {std::pair(right, left), std::pair(left, right)}) {
      if (known[weights].kind != kZeroWeights) continue;
      const bool has_units =
          graph.nodes[features].type.shape.count().substituted([](Dim name) { return name == kBatch ? 1 : name; }) != 1;
      if (known[features].matrix != kNoNode && has_units)
        return stays_symmetric(graph, known[features].matrix, known[weights].matrix);
      const bool has_varied_bias =
          is_convolution(node) && node.inputs.size() > 2 && known[node.inputs[2]].kind == kVaried;
      return has_varied_bias ? Symmetry{} : Symmetry{kSymmetric, known[weights].matrix};
    }
  }

  // In a product of two layers of zeros, each one's gradient is a multiple of the other, and so stays 0.
  const auto is_zero_layer = [&](int input) {
    return known[input].kind == kSymmetric && applies_weights(graph.nodes[input]);
  };
  if ((applies_weights(node) || is_binary(node, {BinaryKind::kMul})) && std::ranges::all_of(node.inputs, is_zero_layer))
    return stays_symmetric(graph, known[node.inputs[0]].matrix, known[node.inputs[1]].matrix);

  if (is_a<Select>(node)) return known[node.inputs[0]];  // Every bucket is as symmetric as the others.

  Symmetry most_varied = {kUniform};
  for (const int input : node.inputs) {
    if (known[input].kind > most_varied.kind) most_varied = known[input];
  }
  return most_varied;
}

}  // namespace

absl::Status check_can_learn(const Trainer& trainer) {
  const TrainerOptions& options = trainer.options();
  LZ_ASSIGN_OR_RETURN(const Graph with_loss, with_chosen_loss(trainer.graph(), options));
  const GraphData& graph = GraphData::of(with_loss);
  LZ_ASSIGN_OR_RETURN(const auto settings, trained_parameters(with_loss, trainer.optimizer(), options));
  std::set<std::string> trained;
  for (const TrainedParameter& parameter : settings) trained.insert(parameter.name);

  ParameterStore& store = ParameterStore::of(trainer.parameters());
  const auto lock = store.lock_for_reading();
  const std::vector<bool> is_needed = graph.ancestors({graph.loss});
  std::vector<Symmetry> known(graph.size());
  bool trains_anything = !batch_normalizations(graph, {graph.loss}).empty();
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (!is_needed[index]) continue;
    if (node.kind == NodeKind::kParameter) {
      trains_anything |= trained.contains(node.name);
      LZ_ASSIGN_OR_RETURN(const Buffer buffer, store.find(node.name));
      LZ_ASSIGN_OR_RETURN(known[index], symmetry_of_parameter(buffer, index, trained.contains(node.name)));
    } else if (node.kind == NodeKind::kOperation) {
      LZ_ASSIGN_OR_RETURN(known[index], symmetry_of_operation(graph, node, known));
      known[index].is_zero = gives_zeros(node, known);
    }
  }
  LZ_RETURN_IF_ERROR(check_zeros_get_gradients(graph, known, trained));

  const auto freezes = [](const ParameterSettings& entry) { return entry.frozen.value_or(false); };
  if (trains_anything || std::ranges::any_of(options.settings, freezes)) return absl::OkStatus();
  return invalid("the network cannot learn: its loss depends on no parameter that is trained");
}

}  // namespace lazuli
