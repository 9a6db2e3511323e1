#include "lazuli/io/onnx/model/masked_tensors.h"

#include <algorithm>
#include <ranges>
#include <string_view>

namespace lazuli::onnx_import {
namespace {

bool is_one_of(const onnx::NodeProto& node, std::initializer_list<std::string_view> operators) {
  return std::ranges::count(operators, node.op_type()) > 0;
}

/// Whether each element of its result comes from one element of each input.
bool passes_elements_on(const onnx::NodeProto& node) {
  return is_one_of(node, {"Abs", "Add", "Cast", "CastLike", "Div", "Equal", "Greater", "GreaterOrEqual", "Identity",
                          "Less", "LessOrEqual", "Mod", "Mul", "Neg", "Not", "Sub", "Transpose", "Unsqueeze", "Where"});
}

class MaskSearch {
 public:
  explicit MaskSearch(const onnx::GraphProto& graph) { visit(graph); }
  std::set<std::string> masked() && { return std::move(masked_); }

 private:
  /// Goes backwards, so that all readers of a tensor come before the node that computes it.
  void visit(const onnx::GraphProto& graph) {
    std::set<std::string> converted;
    for (const onnx::NodeProto& node : graph.node()) {
      if (is_one_of(node, {"Cast", "CastLike"})) converted.insert(node.output().begin(), node.output().end());
    }
    for (const onnx::ValueInfoProto& output : graph.output()) exposed_.insert(output.name());

    for (const onnx::NodeProto& node : std::views::reverse(graph.node())) {
      for (const onnx::AttributeProto& attribute : node.attribute()) visit(attribute.g());
      const bool is_masked = node.output_size() == 1 && !exposed_.contains(node.output(0));
      if (is_masked) masked_.insert(node.output(0));
      if (is_one_of(node, {"And", "Clip", "Max", "Min", "Or", "Shape", "Size"}) ||
          (is_masked && passes_elements_on(node)))
        continue;

      for (int input = 0; input < node.input_size(); ++input) {
        // A product masks one factor if the other may have been a bool.
        const bool is_times_mask =
            node.op_type() == "Mul" && node.input_size() == 2 && converted.contains(node.input(1 - input));
        const bool is_chosen = node.op_type() == "Where" && input > 0;
        if (!is_times_mask && !is_chosen) exposed_.insert(node.input(input));
      }
    }
  }

  std::set<std::string> exposed_;
  std::set<std::string> masked_;
};

}  // namespace

std::set<std::string> masked_tensors(const onnx::GraphProto& graph) { return MaskSearch(graph).masked(); }

}  // namespace lazuli::onnx_import
