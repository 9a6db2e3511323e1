#include "lazuli/compiler/outline_loops.h"

#include <map>
#include <set>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/lowering.h"
#include "lazuli/device/kernel/host_operations.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/loop.h"
#include "lazuli/ops/elementwise/binary.h"

namespace lazuli {
namespace {

absl::StatusOr<Computation> outline_at_depth(const Computation& source, const CompileMode& mode, int depth);

int64_t step_bytes_of(const TensorType& whole, int64_t axis) {
  return dense_strides(whole.shape)[from_front(axis, whole.shape)] * size_of(whole.dtype);
}

/// The kernel of a StepSlice or StackSteps, in a node that is no part of a loop. Inputs: the tensor that it copies.
class StepCopy final : public DeviceOperation {
 public:
  explicit StepCopy(std::shared_ptr<const DeviceOperation> original)
      : DeviceOperation(original->name()), original_(std::move(original)) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return original_->result_type({inputs[0], inputs[0]});
  }
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    original_->emit(recorder, {inputs[0], inputs[0]}, output);
  }

 private:
  std::shared_ptr<const DeviceOperation> original_;
};

/// The body of one loop, as far as some of its results need it.
class BodyCutter {
 public:
  /// `results` are nodes of loop results, and perhaps the end itself, for its number of steps.
  BodyCutter(const GraphData& graph, int end, const std::vector<int>& results) : graph_(graph), parts_(graph, end) {
    if (parts_.proceeds != kNoNode) waiting_.push_back(parts_.proceeds);
    for (const int result : results) {
      const Node& node = graph.nodes[result];
      if (result == end) {
        counts_steps_ = true;
        continue;
      }
      waiting_.push_back(node.inputs[1]);
      if (is_a<StackSteps>(node)) stacks_.push_back(result);
      if (is_a<SumSteps>(node)) sums_.push_back(result);
    }
    while (!waiting_.empty()) {
      const int index = waiting_.back();
      waiting_.pop_back();
      visit(index);
    }
  }

  /// The nodes that the Loop takes, but for the initial value of the counter of steps.
  std::vector<int> operands() const {
    std::vector<int> nodes(invariants_.begin(), invariants_.end());
    for (const int slice : slices_) nodes.push_back(graph_.nodes[slice].inputs[1]);
    for (const int state : states_) nodes.push_back(graph_.nodes[state].inputs[1]);
    if (parts_.count != kNoNode) nodes.push_back(parts_.count);
    return nodes;
  }

  /// Where the counter's 0 goes among those, if there is one. It is the last state.
  std::optional<size_t> counter_operand() const {
    return counts_steps_ ? std::optional(invariants_.size() + slices_.size() + states_.size()) : std::nullopt;
  }

  /// Which of the Loop's results a node is.
  size_t place_of(int result) const {
    const Node& node = graph_.nodes[result];
    if (result == parts_.end) return states_.size();
    if (is_a<FinalState>(node))
      return std::distance(states_.begin(), states_.find(behind_copies(graph_, node.inputs[1])));
    const size_t first_stack = states_.size() + (counts_steps_ ? 1 : 0);
    if (is_a<StackSteps>(node)) return first_stack + (std::ranges::find(stacks_, result) - stacks_.begin());
    return first_stack + stacks_.size() + (std::ranges::find(sums_, result) - sums_.begin());
  }

  absl::StatusOr<std::shared_ptr<const Loop>> cut(const CompileMode& mode, int depth) {
    LZ_RETURN_IF_ERROR(status_);
    copy_body();
    const std::vector<int> roots = add_roots();
    LZ_RETURN_IF_ERROR(GraphData::of(body_).failure);
    LZ_ASSIGN_OR_RETURN(const Computation outlined, outline_at_depth({body_, roots}, mode, depth + 1));
    const LoopRange range = {parts_.length.size(), parts_.reverse, parts_.count != kNoNode};
    return std::make_shared<const Loop>(range, describe_body(lower(outlined, roots.size(), mode.optimize)));
  }

 private:
  template <typename... Classes>
  bool is_own(const Node& node) const {
    return is_a<Classes...>(node) && loop_of(graph_, node) == parts_.begin;
  }

  void visit(int index) {
    const Node& node = graph_.nodes[index];
    if (index == parts_.begin) {
      counts_steps_ = reads_index_ = true;
      if (parts_.count != kNoNode) invariants_.insert(parts_.count);
    } else if (is_own<StepSlice>(node)) {
      slices_.insert(index);
    } else if (is_own<Carry>(node)) {
      const int next = parts_.next_of(index);
      if (next == kNoNode) status_.Update(invalid("a loop gives one of its states no next value"));
      if (states_.insert(index).second && next != kNoNode) waiting_.push_back(next);
    } else if (node.loops.empty() && !constant_value(node)) {
      invariants_.insert(index);
    } else {
      include(index);
    }
  }

  /// The body gets a copy of the node. A result of an inner loop brings its end, even if that is invariant.
  void include(int index) {
    if (!computed_.insert(index).second) return;
    const Node& node = graph_.nodes[index];
    if (is_loop_result(node)) {
      include(behind_copies(graph_, node.inputs[0]));
      waiting_.push_back(node.inputs[1]);
    } else {
      waiting_.insert(waiting_.end(), node.inputs.begin(), node.inputs.end());
    }
  }

  /// An input of the body. Its number finds it in the lowered list, and `origin` names it in errors.
  TensorRef add_input(const TensorType& type, int origin) {
    origins_.push_back(origin);
    return GraphData::of(body_).append(
        {.kind = NodeKind::kInput, .type = type, .name = input_name(origins_.size() - 1)});
  }
  static std::string input_name(size_t number) { return formatted("lazuli.operand.%d", number); }

  TensorRef with_kernel_of(int index, const TensorRef& input) {
    return add_builtin(std::make_shared<StepCopy>(graph_.nodes[index].operation->primitive), {input}, nullptr);
  }

  void copy_body() {
    for (const int index : invariants_) copies_[index] = add_input(graph_.nodes[index].type, index);
    for (const int index : slices_) {
      const int whole = graph_.nodes[index].inputs[1];
      const TensorRef input = add_input(graph_.nodes[whole].type, whole);
      copies_[index] = with_kernel_of(index, input);
    }
    for (const int index : states_) copies_[index] = add_input(graph_.nodes[index].type, index);
    if (counts_steps_) counter_ = add_input({DType::kI32, {}}, parts_.begin);
    if (reads_index_) {
      const TensorRef count =
          parts_.count != kNoNode ? copies_.at(parts_.count) : body_.constant(parts_.length, DType::kI32);
      copies_[parts_.begin] = parts_.reverse ? count - 1 - counter_ : counter_;
    }

    for (const int index : computed_) {
      Node node = graph_.nodes[index];
      if (is_loop_result(node)) node.inputs[0] = behind_copies(graph_, node.inputs[0]);
      for (int& input : node.inputs) input = GraphData::node_of(copies_.at(input));
      copies_[index] = GraphData::of(body_).append(std::move(node));
    }
  }

  /// Each root is a step of its own, whose tensor can therefore be given other memory. It fuses with what it copies.
  std::vector<int> add_roots() {
    std::vector<int> roots;
    const auto add_copy = [&](const TensorRef& value) {
      roots.push_back(GraphData::node_of(add_builtin(std::make_shared<Copy>(), {value}, nullptr)));
    };
    for (const int state : states_) add_copy(copies_.at(parts_.next_of(state)));
    if (counts_steps_) add_copy(counter_ + 1);
    for (const int stack : stacks_)
      roots.push_back(GraphData::node_of(with_kernel_of(stack, copies_.at(graph_.nodes[stack].inputs[1]))));
    for (const int sum : sums_) add_copy(copies_.at(graph_.nodes[sum].inputs[1]));
    if (parts_.proceeds != kNoNode) add_copy(copies_.at(parts_.proceeds));
    return roots;
  }

  LoopBody describe_body(Lowered lowered) const {
    LoopBody body = {.operations = std::move(lowered.operations)};
    std::vector<TensorInfo>& tensors = body.operations.tensors;
    const std::vector<int> inputs = find_and_rename_inputs(tensors);

    auto input = inputs.begin();
    auto root = lowered.roots.begin();
    const auto take_root = [&] {
      tensors[*root].role = TensorRole::kExternal;
      return *root++;
    };
    for (size_t i = 0; i < invariants_.size(); ++i) body.invariants.push_back(*input++);
    for (const int slice : slices_) {
      const Node& node = graph_.nodes[slice];
      body.sliced.push_back(
          {*input++, step_bytes_of(graph_.nodes[node.inputs[1]].type, operation_as<StepSlice>(node)->axis())});
    }
    while (input != inputs.end()) body.states.push_back({*input++, take_root()});
    for (const int stack : stacks_) {
      const Node& node = graph_.nodes[stack];
      body.stacked.push_back({take_root(), step_bytes_of(node.type, operation_as<StackSteps>(node)->axis())});
    }
    for (size_t i = 0; i < sums_.size(); ++i) body.sums.push_back(take_root());
    if (parts_.proceeds != kNoNode) body.proceeds = *root;

    for (OperationList::Step& step : body.operations.steps)
      step.accumulate = step.accumulate || std::ranges::count(body.sums, step.outputs[0]) > 0;
    return body;
  }

  /// The tensor of each input, or -1. Listings and errors then call them what the graph calls them.
  std::vector<int> find_and_rename_inputs(std::vector<TensorInfo>& tensors) const {
    std::map<std::string, int> externals;
    for (int tensor = 0; tensor < std::ssize(tensors); ++tensor) {
      if (tensors[tensor].role == TensorRole::kExternal) externals[tensors[tensor].name] = tensor;
      if (!tensors[tensor].origin.empty()) tensors[tensor].origin = "a step of a loop";
    }
    std::vector<int> found(origins_.size(), -1);
    for (size_t i = 0; i < origins_.size(); ++i) {
      const auto external = externals.find(input_name(i));
      if (external == externals.end()) continue;
      found[i] = external->second;
      tensors[found[i]].name = graph_.nodes[origins_[i]].name;
    }
    return found;
  }

  const GraphData& graph_;
  LoopParts parts_;
  absl::Status status_;

  // Nodes of `graph_`.
  std::vector<int> waiting_;
  std::set<int> invariants_;
  std::set<int> slices_;
  std::set<int> states_;
  std::set<int> computed_;
  std::vector<int> stacks_;
  std::vector<int> sums_;
  std::vector<int> origins_;
  bool reads_index_ = false;
  bool counts_steps_ = false;

  Graph body_;
  TensorRef counter_;
  std::map<int, TensorRef> copies_;
};

/// Copies the nodes outside all loops, in their order, except that a loop may have to wait for an invariant.
class Outliner {
 public:
  Outliner(const Computation& source, const CompileMode& mode, int depth)
      : source_(source),
        from_(GraphData::of(source.graph)),
        mode_(mode),
        depth_(depth),
        copies_(from_.size(), kNoNode),
        uses_(source.count_uses()) {
    // An end is a result only if something reads its number of steps.
    for (int index = 0; index < from_.size(); ++index) {
      if (uses_[index] > 0 && is_loop_result(from_.nodes[index])) release(from_.nodes[index].inputs[0]);
    }
    for (int index = 0; index < from_.size(); ++index) {
      if (is_wanted(index) && end_of(index) != kNoNode) results_[end_of(index)].push_back(index);
    }
  }

  absl::StatusOr<Computation> run() {
    for (int index = 0; index < from_.size(); ++index) {
      if (is_wanted(index)) LZ_RETURN_IF_ERROR(copy_with_inputs(index));
    }
    Computation result = {graph_};
    for (const int root : source_.roots) {
      if (!from_.nodes[root].loops.empty()) return used_outside(root);
      result.roots.push_back(copies_[root]);
    }
    return result;
  }

 private:
  /// Takes back one use of an end, or of a copy of one.
  void release(int node) {
    while (--uses_[node] == 0 && !is_a<LoopEnd>(from_.nodes[node])) node = from_.nodes[node].inputs[0];
  }

  bool is_wanted(int index) const { return uses_[index] > 0 && from_.nodes[index].loops.empty(); }

  /// The end of the loop that the node is a result of, if it is one.
  int end_of(int index) const {
    const Node& node = from_.nodes[index];
    if (is_loop_result(node)) return behind_copies(from_, node.inputs[0]);
    return is_a<LoopEnd>(node) ? index : kNoNode;
  }

  absl::Status used_outside(int index) const {
    const std::string name = from_.subject_of(index).name;
    return invalid("%s depends on a step of a loop, which only the loop's results may",
                   name.empty() ? "a result" : quote(name));
  }

  absl::Status copy_with_inputs(int first) {
    // The nodes that wait for their inputs. One that is met again waits for itself.
    std::set<int> open;
    for (std::vector waiting = {first}; !waiting.empty();) {
      const int index = waiting.back();
      if (copies_[index] != kNoNode) {
        waiting.pop_back();
        continue;
      }
      if (!from_.nodes[index].loops.empty()) return used_outside(index);

      const int end = end_of(index);
      std::optional<BodyCutter> body;
      if (end != kNoNode) body.emplace(from_, end, results_.at(end));
      const auto& own_inputs = from_.nodes[index].inputs;
      std::vector<int> missing = body ? body->operands() : std::vector(own_inputs.begin(), own_inputs.end());
      std::erase_if(missing, [&](int input) { return copies_[input] != kNoNode; });

      if (!missing.empty()) {
        if (!open.insert(index).second) return invalid("the body of a loop reads a result of that loop");
        waiting.insert(waiting.end(), missing.begin(), missing.end());
      } else if (body) {
        LZ_RETURN_IF_ERROR(add_loop(end, *body));
      } else {
        Node node = from_.nodes[index];
        for (int& input : node.inputs) input = copies_[input];
        copies_[index] = GraphData::node_of(GraphData::of(graph_).append(std::move(node)));
      }
    }
    return absl::OkStatus();
  }

  absl::Status add_loop(int end, BodyCutter& body) {
    GraphData& graph = GraphData::of(graph_);
    Node node = {.subject = from_.subject_of(results_.at(end).back())};
    for (const int operand : body.operands()) node.inputs.push_back(copies_[operand]);
    if (const std::optional<size_t> place = body.counter_operand())
      node.inputs.insert(node.inputs.begin() + *place, GraphData::node_of(graph_.constant(0, DType::kI32)));

    LZ_ASSIGN_OR_RETURN(const std::shared_ptr<const Loop> loop, body.cut(mode_, depth_));
    LZ_ASSIGN_OR_RETURN(node.type, loop->result_type({}));
    node.operation = std::make_shared<Operation>(Operation{.primitive = loop});
    const std::vector<TensorRef> outputs = results_of(graph.append(std::move(node)));
    for (const int result : results_.at(end)) {
      copies_[result] = GraphData::node_of(outputs[body.place_of(result)]);
      graph.nodes[copies_[result]].name = from_.nodes[result].name;
    }
    return absl::OkStatus();
  }

  const Computation& source_;
  const GraphData& from_;
  const CompileMode& mode_;
  int depth_;
  Graph graph_;
  std::vector<int> copies_;
  std::vector<int> uses_;
  /// By the end of their loop.
  std::map<int, std::vector<int>> results_;
};

absl::StatusOr<Computation> outline_at_depth(const Computation& source, const CompileMode& mode, int depth) {
  if (!source.contains<LoopBegin>()) return source;
  if (depth >= kMaxLoopDepth) return invalid("loops may lie %d deep within each other", kMaxLoopDepth);
  return Outliner(source, mode, depth).run();
}

}  // namespace

absl::StatusOr<Computation> outline_loops(const Computation& source, const CompileMode& mode) {
  return outline_at_depth(source, mode, /*depth=*/0);
}

}  // namespace lazuli
