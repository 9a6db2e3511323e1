#include "lazuli/compiler/passes/fold_constants.h"

#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/binary.h"

namespace lazuli {
namespace {

/// The value of the operation's formula at these values of its inputs. There is none if it needs the batch size.
std::optional<Exact> evaluate_formula(const FormulaOperation& operation, Operands inputs, std::span<const Exact> values,
                                      DType result) {
  // The formula is written over loads first, because one that differentiates must be able to tell its inputs apart.
  std::vector<View> views;
  views.reserve(inputs.size());
  for (const Operand& input : inputs) views.push_back(dense_view(input));
  Kernel general = {.outputs = {{.dtype = result}}};
  write_formula(general, views, [&](std::span<const Scalar> loads) { return operation.formula({loads, 0}); });

  // A Formula folds each instruction whose operands are constants, so copying it with constants for the loads is
  // enough.
  Formula folded;
  std::vector<int> renamed;
  for (const Instruction& instruction : general.formula) {
    const bool is_load = instruction.opcode == Opcode::kLoad;
    renamed.push_back(is_load ? folded.add_constant(values[instruction.input], instruction.dtype)
                              : folded.add_renamed(instruction, renamed));
  }
  const Instruction& value = folded[renamed[general.results[0]]];
  return value.opcode == Opcode::kConstant ? std::optional(value.exact_constant()) : std::nullopt;
}

TensorRef fold_if_constant(const TensorRef& tensor) {
  GraphData& graph = *GraphData::of(tensor);
  const Node& node = GraphData::node_behind(tensor);
  const auto* const operation = operation_as<FormulaOperation>(node);
  if (operation == nullptr || operation->row_axis() || node.inputs.empty() || is_narrow(node.type.dtype)) return {};
  if (const auto* const binary = operation_as<Binary>(node);
      binary != nullptr && binary->checks_divisor(node.type.dtype))
    return {};

  std::vector<Exact> values;
  for (const int input : node.inputs) {
    const std::optional<Exact> value = constant_value(graph.nodes[input]);
    if (!value || is_narrow(graph.nodes[input].type.dtype)) return {};
    values.push_back(*value);
  }
  const std::optional<Exact> result = evaluate_formula(*operation, graph.operands(node), values, node.type.dtype);
  return result ? add_constant(graph, *result, tensor.type()) : TensorRef();
}

}  // namespace

absl::StatusOr<Computation> fold_constants(const Computation& source, const CompileMode& /*mode*/) {
  return GraphRewriter(source).run([](const TensorRef& node) { return fold_if_constant(node); });
}

}  // namespace lazuli
