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
#include "lazuli/graph/graph.h"

namespace lazuli {

/// A setting as a graph file holds it. In Sizes, kBatch stands for "batch".
using Attribute = std::variant<bool, int64_t, double, std::string, Sizes>;
using Attributes = std::vector<std::pair<std::string, Attribute>>;

/// What a gradient rule is asked.
struct Backward {
  std::vector<TensorRef> inputs;
  TensorRef output;
  /// Of the output, with its shape.
  TensorRef gradient;
  /// Which input's gradient is wanted. It is an f32 input.
  int which = 0;

  const TensorRef& input() const { return inputs[which]; }
};

/// Builds the input's gradient, with the input's shape, out of operations. It returns TensorRef() if none flows there.
/// It must not hold on to a TensorRef.
using GradientRule = std::function<TensorRef(const Backward& backward)>;

struct Operation {
  /// As in graph files. Empty for an operation that only the compiler adds.
  std::string name;
  Attributes attributes;
  /// What the node lowers to. Its shape rule is the node's.
  std::shared_ptr<const DeviceOperation> lowered;
  /// Empty if no gradient flows through the node.
  GradientRule gradient;
};

/// Adds a node to the graph of its inputs, or records there why it cannot be added.
TensorRef add_node(Operation operation, absl::Span<const Arg> inputs);

}  // namespace lazuli
