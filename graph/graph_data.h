// The inside of a Graph, for the compiler and for file formats.
#pragma once

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "lazuli/device/subject.h"
#include "lazuli/graph/export_layout.h"
#include "lazuli/graph/graph.h"
#include "lazuli/graph/operation.h"

namespace lazuli {

inline constexpr int kNoNode = -1;
/// The limit on a graph's size. Each gradient of a gradient doubles a graph, so a short file could otherwise fill the
/// memory.
inline constexpr int kMaxNodes = 1 << 21;
inline constexpr std::string_view kReservedPrefix = "lazuli.";

enum class NodeKind : uint8_t {
  kInput,
  kParameter,
  kState,     ///< Like a parameter, but each program has its own: an optimiser's moments.
  kGradient,  ///< Of its first input with respect to its second.
  kOperation,
};

/// Why an importer has frozen a parameter.
enum class FrozenAs : uint8_t {
  kUnsaid,
  kDoubtful,  ///< It may be a weight, but the model does not say.
  kConstant,
};

/// In the order of FrozenAs, as documents spell them.
inline constexpr std::array<const char*, 3> kFrozenAsNames = {"", "doubtful", "constant"};

/// Starts the name of a parameter that an importer has computed itself, and that its model has no place for.
inline constexpr std::string_view kComputedConstantPrefix = "constant#";

/// What an importer has found out about a parameter.
struct Imported {
  /// Its name in the model, if it has been given another.
  std::string alias;
  FrozenAs frozen_as = FrozenAs::kUnsaid;
  /// If set, the parameter is the default of an optional input with elements of this type.
  std::optional<DType> input;
  /// Whether the graph was built for that default, so that the input can take no other values.
  bool is_folded = false;
};

/// The nodes of a graph are in topological order: `inputs` are indices of earlier nodes.
struct Node {
  NodeKind kind = NodeKind::kOperation;
  TensorType type;
  std::string name;
  absl::InlinedVector<int, 4> inputs;
  std::shared_ptr<const Operation> operation;

  /// A constant that stands for a plain number among the arguments of one operation.
  bool is_number = false;
  /// For a node that the compiler or a trainer has added.
  Subject subject;
  /// The loops in whose bodies it lies, as their first nodes, in order. GraphData::append sets this.
  absl::InlinedVector<int, 2> loops;

  // For parameters and state.
  Init init;
  std::shared_ptr<const Array> initial_values;  ///< If set, these replace `init`.
  bool trainable = false;
  Imported imported;
};

inline bool is_in_loop(const Node& node, int loop) { return std::ranges::binary_search(node.loops, loop); }

/// What a parameter is called in the model that it came from.
inline const std::string& imported_name(const Node& node) {
  return node.imported.alias.empty() ? node.name : node.imported.alias;
}

/// Null unless the node is a primitive, be it the library's or a user's.
inline const DeviceOperation* primitive_of(const Node& node) {
  return node.operation == nullptr ? nullptr : node.operation->primitive.get();
}

/// Whether the node has several results, which GetResult nodes read.
inline bool is_tuple(const Node& node) { return dynamic_cast<const TupleOperation*>(primitive_of(node)) != nullptr; }

/// The node's primitive or composite, if it is a T. Otherwise null. A user's own node is never a T: even if it uses one
/// of the library's classes, its gradient rule may be another.
template <typename T>
const T* operation_as(const Node& node) {
  if (node.operation == nullptr || node.operation->is_custom) return nullptr;
  if constexpr (std::derived_from<T, Composite>) {
    return dynamic_cast<const T*>(node.operation->composite.get());
  } else {
    return dynamic_cast<const T*>(node.operation->primitive.get());
  }
}

/// Whether the node's operation is one of these classes.
template <typename... Classes>
bool is_a(const Node& node) {
  return (... || (operation_as<Classes>(node) != nullptr));
}

struct GraphData : std::enable_shared_from_this<GraphData> {
  /// A run that succeeds stores the tensor of the node `value` in the parameter or state node `state`.
  struct Update {
    int state;
    int value;
  };

  std::vector<Node> nodes;
  std::unordered_map<std::string, int> named;
  std::vector<int> outputs;
  int loss = kNoNode;
  /// The free dimensions of the inputs, and those that are measured.
  std::vector<Dim> dims;
  /// The nodes whose values are the sizes of free dimensions.
  std::vector<int> measurements;
  /// While branches of `cond` are built: the product of their conditions, which is 1 in a run that takes them all.
  Dim branch_condition = 1;
  /// Inputs that a program keeps from run to run, with the node that gives each its next value.
  std::vector<Update> kept;
  /// How the inputs are made from raw data: nothing, or a "kind" that is a string and then that kind's settings. Files
  /// keep it for whoever reads that data.
  Attributes features;
  ExportLayout export_layout;
  /// What a run commits. Only a trainer's own copy of a graph has any.
  std::vector<Update> updates;
  /// How many nodes draw random numbers. They are numbered as they are added, and each uses the stream of its number.
  int32_t random_streams = 0;
  /// Set while a compiler pass writes this graph. It sees each node that a builder adds, and returns the tensor that
  /// the builder is to return.
  std::function<TensorRef(const TensorRef& added)> on_new_node;
  /// Is given to each new node that has no subject.
  Subject subject_of_new_nodes;

  /// The first error in building the graph, and the line of the user's program that caused it.
  absl::Status failure;
  Caller failed_at;

  static GraphData& of(const Graph& graph) { return *graph.data_; }
  /// Null for TensorRef().
  static GraphData* of(const TensorRef& tensor) { return tensor.graph_.get(); }
  static int node_of(const TensorRef& tensor) { return tensor.node_; }

  static const Node& node_behind(const TensorRef& tensor) { return of(tensor)->nodes[tensor.node_]; }

  static TensorRef input_of(const TensorRef& tensor, int which) {
    return of(tensor)->ref(node_behind(tensor).inputs[which]);
  }

  /// Has each run of their graph commit `value` to `state`.
  static void commit(const TensorRef& state, const TensorRef& value) {
    of(state)->updates.push_back({state.node_, value.node_});
  }

  int size() const { return static_cast<int>(nodes.size()); }
  absl::Status check_size() const;
  bool is_kept(int input) const { return std::ranges::count(kept, input, &Update::state) > 0; }
  TensorRef ref(int node) { return {shared_from_this(), node}; }
  /// Appends a node without checks, and enters its name.
  TensorRef append(Node node);
  /// Makes `name`, which is a reserved one, find `tensor`.
  void name_internally(const std::string& name, const TensorRef& tensor);
  /// Records `cause` as the graph's error, unless it has one already. Returns a handle that is not valid.
  TensorRef fail(std::string_view call, const absl::Status& cause, const Caller& caller);
  /// The index of the node that `argument` refers to. A plain number becomes a new constant of `number_type`. For a
  /// tensor that is not valid or belongs to another graph, this records an error and returns kNoNode.
  int resolve(std::string_view call, const Arg& argument, DType number_type = DType::kF32);

  /// The user's name for a node, or else what it was added for, or else a parameter that it reads.
  Subject subject_of(int node) const;
  /// The node that measures a free dimension, or kNoNode if it is one of the inputs'.
  int measurement_of(Dim name) const;

  /// For each node, whether one of `roots` depends on it, or on a size that it measures.
  std::vector<bool> ancestors(std::vector<int> roots) const;
  /// A node's inputs, for its DeviceOperation's shape rule.
  absl::InlinedVector<Operand, 4> operands(const Node& node) const;
};

/// operation_as for the node that computes `tensor`, which must be valid.
template <typename T>
const T* operation_as(const TensorRef& tensor) {
  return operation_as<T>(GraphData::node_behind(tensor));
}

/// Applies the shape rule of a node, whose inputs are nodes of `graph`. A tuple has the type of its first result.
absl::StatusOr<TensorType> infer_type(const GraphData& graph, const Node& node);
/// The inputs of the node that computes `tensor`.
std::vector<TensorRef> inputs_of(const TensorRef& tensor);

/// "add", "gradient", "input": the kind of a node as files and messages spell it.
std::string kind_name(const Node& node);

}  // namespace lazuli
