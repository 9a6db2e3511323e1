// What a node does, and how builders such as matmul() add one to a graph.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/composite.h"
#include "lazuli/graph/gradient_rule.h"

namespace lazuli {

/// See graph/loop.h.
enum class LoopRole : uint8_t { kNone, kOpens, kCloses };

/// A node is either a primitive, which has a DeviceOperation, or a composite.
struct Operation {
  /// How a graph file spells the node. The name is empty if files cannot hold it, as for a user's own operation or one
  /// that only the compiler adds.
  std::string name;
  Attributes attributes;

  /// For a primitive: its shape rule and its kernels.
  std::shared_ptr<const DeviceOperation> primitive;
  /// For a primitive. It is empty if no gradient flows through the node.
  GradientRule gradient;
  std::shared_ptr<const Composite> composite;

  /// Whether the result and the gradients work point by point on inputs that broadcast, whatever the order of the axes.
  bool is_elementwise = false;
  /// Whether `primitive` and `gradient` are a user's own.
  bool is_custom = false;
  /// Whether it picks some samples out of the batch, or joins others to them.
  bool crosses_samples = false;
  /// The input, if any, whose integers are indices or labels. They may be of any type, and are i32 by the time that a
  /// shape rule or a kernel sees them.
  std::optional<int> index_input;
  /// Whether its inputs stay in their narrow types, which others are given widened.
  bool keeps_narrow_inputs = false;
  LoopRole loop_role = LoopRole::kNone;
  /// A free dimension whose size is the node's value.
  std::optional<Dim> measures;
};

// Each of these adds a node to the graph of its inputs, or records in that graph why it cannot.

TensorRef add_node(Operation operation, absl::Span<const Arg> inputs);

/// The same, with `index_input` set.
TensorRef add_indexed(int index_input, Operation operation, absl::Span<const Arg> inputs);
/// The same, with `is_elementwise` set.
TensorRef add_elementwise(Operation operation, absl::Span<const Arg> inputs);

/// For a primitive of the library's that graph files never hold, such as a backward operation.
TensorRef add_builtin(std::shared_ptr<const DeviceOperation> primitive, absl::Span<const Arg> inputs,
                      GradientRule gradient);

TensorRef add_composite(std::string name, Attributes attributes, std::shared_ptr<const Composite> composite,
                        absl::Span<const Arg> inputs);

/// The same with `index_input` set.
TensorRef add_indexed_composite(int index_input, std::string name, Attributes attributes,
                                std::shared_ptr<const Composite> composite, absl::Span<const Arg> inputs);
/// For an operation without inputs, whose result is of `type`.
TensorRef add_source(const Graph& graph, Operation operation, const TensorType& type, const Caller& caller);
/// For a primitive that is a TupleOperation. It returns the `count` results, none of which is valid after an error.
std::vector<TensorRef> add_tuple(Operation operation, absl::Span<const Arg> inputs, int count);

/// If `argument` is a plain number and `other` is a tensor, makes the number a constant of that tensor's type. An
/// integer type has to hold it exactly. Any other argument is returned as it is.
Arg typed_like(const char* call, const Arg& argument, const Arg& other);

}  // namespace lazuli
