#include "lazuli/compiler/specializer.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/control/sizes.h"
#include "lazuli/ops/registry.h"

namespace lazuli {
namespace {

TensorRef in_each_run(const TensorRef& x) { return add_builtin(std::make_shared<EachRun>(), {x}, pass_gradient); }

}  // namespace

class Specializer::Run {
 public:
  Run(const Specializer& specializer, std::span<const int64_t> sizes)
      : specializer_(specializer),
        sizes_(sizes),
        source_(GraphData::of(specializer.source_.graph)),
        target_(GraphData::of(graph_)) {
    target_.nodes.reserve(source_.nodes.size());
    if (std::ranges::count(specializer.dims_, kBatch) == 0) target_.dims = {kBatch};
  }

  absl::StatusOr<Computation> run() {
    const std::vector<bool> is_needed = find_needed_nodes();
    for (int index = 0; index < source_.size(); ++index) {
      const absl::StatusOr<TensorRef> copy = is_needed[index] ? copy_node(index) : TensorRef();
      if (!copy.ok()) {
        const std::string& name = source_.nodes[index].name;
        return name.empty() ? copy.status() : within("node " + quote(name), copy.status());
      }
      copies_.push_back(GraphData::node_of(*copy));
    }

    Computation result = {graph_};
    for (const int root : specializer_.source_.roots) result.roots.push_back(copies_[root]);
    return result;
  }

 private:
  /// The input that a Choice takes at these sizes, or kNoNode for any other node.
  int chosen_input(const Node& node) const {
    if (!specializer_.has_choices_) return kNoNode;
    const auto* const choice = operation_as<Choice>(node);
    return choice == nullptr ? kNoNode : node.inputs[sized({choice->condition()})[0] > 0 ? 0 : 1];
  }

  /// All but those of the branches that are not taken.
  std::vector<bool> find_needed_nodes() const {
    std::vector<bool> is_needed(source_.size(), !specializer_.has_choices_);
    if (!specializer_.has_choices_) return is_needed;
    for (const int root : specializer_.source_.roots) is_needed[root] = true;
    for (int index = source_.size() - 1; index >= 0; --index) {
      if (!is_needed[index]) continue;
      const int chosen = chosen_input(source_.nodes[index]);
      for (const int input : source_.nodes[index].inputs)
        is_needed[input] = is_needed[input] || chosen == kNoNode || chosen == input;
    }
    return is_needed;
  }

  absl::StatusOr<TensorRef> copy_node(int index) {
    if (const int chosen = chosen_input(source_.nodes[index]); chosen != kNoNode)
      return identity(target_.ref(copies_[chosen]));
    const NodeFacts& facts = specializer_.facts_[index];
    if (facts.has_free_attributes) return rebuild(source_.nodes[index]);

    Node node = source_.nodes[index];
    const bool reads_free_type =
        std::ranges::any_of(node.inputs, [&](int input) { return specializer_.facts_[input].has_free_type; });
    for (int& input : node.inputs) input = copies_[input];
    if (node.inputs.empty() && facts.has_free_type) {
      node.type.shape = sized(node.type.shape);
      LZ_RETURN_IF_ERROR(check_graph_shape(node.type.shape));
    } else if (reads_free_type && !is_a<GetResult>(node)) {
      const absl::StatusOr<TensorType> type = infer_type(target_, node);
      if (!type.ok()) return within(kind_name(node), type.status());
      node.type.shape = type->shape;
    } else if (is_a<GetResult>(node)) {
      const Node& tuple = target_.nodes[node.inputs[0]];
      LZ_ASSIGN_OR_RETURN(const TensorTypes types, primitive_of(tuple)->result_types(target_.operands(tuple)));
      node.type = types[operation_as<GetResult>(node)->index()];
    }
    return target_.append(std::move(node));
  }

  /// Builds a node anew, from its attributes with the sizes in them.
  absl::StatusOr<TensorRef> rebuild(const Node& node) {
    Attributes attributes = node.operation->attributes;
    for (auto& [name, value] : attributes) {
      if (const auto* const sizes = std::get_if<Sizes>(&value)) value = sized(Shape(*sizes)).sizes();
      if (const auto* const size = std::get_if<Dim>(&value)) value = attribute_of(sized({*size}).dim(0));
    }
    LZ_RETURN_IF_ERROR(within(kind_name(node), check_sizes(node, attributes)));

    // Weights that are cut or repeated to a size are not kept for each size.
    std::vector<Arg> inputs;
    for (const int input : node.inputs) {
      const TensorRef copy = target_.ref(copies_[input]);
      const bool is_weight = !specializer_.facts_[input].changes_with_run;
      inputs.emplace_back(is_weight ? in_each_run(copy) : copy);
    }

    const int first_new_node = target_.size();
    target_.subject_of_new_nodes = node.subject;
    LZ_ASSIGN_OR_RETURN(TensorRef result, add_operation(graph_, node.operation->name, inputs, attributes));
    if (inputs.empty()) result = in_each_run(result);
    // An operation that has nothing to do returns its input, from which a gradient has to be able to tell it.
    if (GraphData::node_of(result) < first_new_node) result = identity(result);
    target_.subject_of_new_nodes = {};
    target_.nodes[GraphData::node_of(result)].name = node.name;
    return result;
  }

  /// A free size has to have a value. One that comes out negative must not be taken for a -1, or for a position from
  /// the end.
  static absl::Status check_sizes(const Node& node, const Attributes& sized) {
    for (size_t i = 0; i < sized.size(); ++i) {
      const auto as_list = [](const Attribute& value) -> Sizes {
        if (const auto* const size = std::get_if<Dim>(&value)) return {size->size()};
        if (const auto* const number = std::get_if<int64_t>(&value)) return {*number};
        return std::holds_alternative<Sizes>(value) ? std::get<Sizes>(value) : Sizes();
      };
      const Sizes before = as_list(node.operation->attributes[i].second);
      const Sizes after = as_list(sized[i].second);
      for (size_t axis = 0; axis < before.size(); ++axis) {
        if (after[axis] == before[axis]) continue;
        if (after[axis] == Dim::kUndefined)
          return invalid("%s overflows, or divides by 0", Dim(before[axis]).to_string());
        if (after[axis] < 0 && node.operation->name != "constant")
          return invalid("%s is %d, but cannot be negative", Dim(before[axis]).to_string(), after[axis]);
      }
    }
    return absl::OkStatus();
  }

  Shape sized(const Shape& shape) const {
    const Dims& dims = specializer_.dims_;
    return shape.substituted([&](Dim name) {
      const auto* const found = std::ranges::find(dims, name);
      return found == dims.end() ? name : Dim(sizes_[found - dims.begin()]);
    });
  }

  const Specializer& specializer_;
  std::span<const int64_t> sizes_;
  const GraphData& source_;
  Graph graph_;
  GraphData& target_;
  /// For each node of the source, the one that stands for it.
  std::vector<int> copies_;
};

Dims dims_of(const Computation& source) {
  const std::vector<int> uses = source.count_uses();
  Dims dims;
  for (int index = 0; index < std::ssize(uses); ++index) {
    if (uses[index] > 0) add_dims_to(dims, GraphData::of(source.graph).nodes[index]);
  }
  return dims;
}

Specializer::Specializer(const Computation& source) : source_(source) {
  const std::vector<int> uses = source.count_uses();
  bool fixes_batch = false;
  for (int index = 0; index < std::ssize(uses); ++index)
    fixes_batch |= uses[index] > 0 && needs_batch_size(GraphData::of(source.graph).nodes[index]);
  std::ranges::copy_if(dims_of(source), std::back_inserter(dims_),
                       [&](Dim name) { return name != kBatch || fixes_batch; });
  if (dims_.empty()) return;

  // Keep a copy of the live nodes alone, without the values that parameters start from. Copying cannot fail.
  source_ = *GraphRewriter(source).run([](const TensorRef& /*node*/) { return TensorRef(); });
  has_choices_ = source_.contains<Choice>();
  const auto needs_sizes = [&](const Dims& found) { return std::ranges::find_first_of(found, dims_) != found.end(); };
  for (Node& node : GraphData::of(source_.graph).nodes) {
    node.initial_values = nullptr;
    Dims of_type;
    Dims of_attributes;
    for (const Dim size : node.type.shape.sizes()) size.add_names_to(of_type);
    if (node.operation != nullptr) add_dims_to(of_attributes, node.operation->attributes);

    NodeFacts facts = {.has_free_type = needs_sizes(of_type), .has_free_attributes = needs_sizes(of_attributes)};
    facts.changes_with_run =
        node.kind == NodeKind::kInput || facts.has_free_attributes ||
        std::ranges::any_of(node.inputs, [&](int input) { return facts_[input].changes_with_run; });
    facts_.push_back(facts);
  }
}

absl::StatusOr<Computation> Specializer::specialize(std::span<const int64_t> sizes) {
  return dims_.empty() ? std::exchange(source_, {}) : Run(*this, sizes).run();
}

std::string Specializer::sizes_text(std::span<const int64_t> sizes) const {
  std::string text;
  for (size_t i = 0; i < dims_.size(); ++i)
    text += formatted("%s%s=%d", i == 0 ? "at " : ", ", printable(dims_[i].name()), sizes[i]);
  return text;
}

}  // namespace lazuli
