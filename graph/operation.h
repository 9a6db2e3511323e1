// How an operation adds itself to a graph.
#pragma once

#include <absl/types/span.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/gradient_rule.h"

namespace lazuli {

struct Rewrite;
using RewriteRule = std::function<TensorRef(const Rewrite& rewrite)>;
using ShapeRule = std::function<absl::StatusOr<TensorType>(Operands inputs)>;

struct Operation {
  /// As in graph files. Empty for a user's own operation, and for one that only the compiler adds.
  std::string name;
  Attributes attributes;
  /// What the node lowers to. Its shape rule is the node's. Null for a composite.
  std::shared_ptr<const DeviceOperation> lowered;
  /// Empty if no gradient flows through the node.
  GradientRule gradient;
  /// See rewrite.h. Beside `lowered` it is an optimisation, which returns TensorRef() to leave the node as it is.
  RewriteRule rewrite;
  /// For a composite.
  ShapeRule shape_rule;
  /// Whether `rewrite` makes the result more accurate rather than faster, and so also runs without optimisation.
  bool rewrites_for_accuracy = false;
  /// Whether `lowered` is a user's own, whose name and settings tell the compiler nothing about what it computes.
  bool is_custom = false;
};

/// Adds a node to the graph of its inputs, or records there why it cannot be added.
TensorRef add_node(Operation operation, absl::Span<const Arg> inputs);

/// Adds a composite: one node in graphs and files, which the compiler replaces with the operations that `rewrite`
/// builds. Those bring their gradients with them.
TensorRef add_composite(std::string name, Attributes attributes, absl::Span<const Arg> inputs, ShapeRule shape_rule,
                        RewriteRule rewrite);

}  // namespace lazuli
