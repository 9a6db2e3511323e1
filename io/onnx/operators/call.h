// One node of a model, as its operator's translation sees it: inputs as Values, and typed attributes. Asking for an
// input or attribute that is missing, or has the wrong type, throws a Refusal, so translations need no checks for that.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lazuli/io/onnx/values/integers.h"
#include "lazuli/io/onnx/values/measurer.h"
#include "lazuli/io/onnx/values/value.h"

namespace onnx {
class GraphProto;
class NodeProto;
}  // namespace onnx

namespace lazuli::onnx_import {

/// An attribute that is a graph, such as the body of a loop.
struct Subgraph {
  const onnx::GraphProto* proto = nullptr;
  /// Translates it for these inputs, and gives its outputs. It may be called again. In a loop, `step` is the step's
  /// index.
  std::function<std::vector<Value>(const std::vector<Value>& inputs, const TensorRef& step)> translate;
  /// A tensor that is computed before the node, by its name.
  std::function<Value(const std::string& name)> find;
};

/// A tensor attribute holds a Value, and one that names an element type holds a Type.
using Attribute = std::variant<int64_t, double, std::string, Sizes, std::vector<double>, Value, Type, Subgraph,
                               std::vector<std::string>>;

class Call {
 public:
  Graph graph;
  int64_t opset = 0;
  const onnx::NodeProto* node = nullptr;
  Measurer* measurer = nullptr;
  /// The indices of the steps of the loops around the node.
  std::vector<TensorRef> steps;
  /// An optional input that the node leaves out has no value.
  std::vector<std::optional<Value>> inputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  /// For each output, whether anything reads it.
  std::vector<bool> wanted;
  /// For the node's results.
  Undefined undefined = Undefined::kFailsRun;

  // Inputs and outputs.

  bool has(size_t input) const;
  const Value& operator[](size_t input) const;
  TensorRef tensor(size_t input) const { return (*this)[input].tensor(); }
  const Sequence& sequence(size_t input) const;
  /// An input of integers that are sizes, which is known even if it depends on the data.
  Value sizes(size_t input, Sign sign = Sign::kNotNegative) const { return measurer->known((*this)[input], sign); }
  /// The same for one number.
  Dim size(size_t input) const;
  /// All inputs from `first` on, whether tensors or sequences.
  std::vector<Value> inputs_from(size_t first) const;
  /// For a variadic operator, which has at least one.
  std::vector<Value> all_inputs() const;
  /// An input that the node has, but that the translation has never asked about.
  std::optional<size_t> unread_input() const;
  bool wants(size_t output) const { return output < wanted.size() && wanted[output]; }

  // Attributes.

  /// Null if the node does not have the attribute.
  template <typename T>
  const T* find(std::string_view name) const {
    const auto found = attributes.find(name);
    if (found == attributes.end()) return nullptr;
    if (!std::holds_alternative<T>(found->second)) refuse("the attribute %s has the wrong type", name);
    return &std::get<T>(found->second);
  }

  /// Without a default, the attribute is required.
  template <typename T>
  T get(std::string_view name, const std::optional<T>& otherwise = std::nullopt) const {
    const T* const found = find<T>(name);
    if (found == nullptr && !otherwise) refuse("the attribute %s is missing", name);
    return found != nullptr ? *found : *otherwise;
  }

  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const { return get(name, otherwise); }
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise ? 1 : 0) != 0; }
  /// A float attribute. It may also be an integer, as some exporters write whole numbers.
  double number(std::string_view name, double otherwise) const;
  std::string text(std::string_view name, const char* otherwise) const { return get<std::string>(name, otherwise); }
  /// The attribute "axis", as an axis of the first input's shape(). If that input is merged, it has one more axis than
  /// ONNX counts, and the result allows for that.
  int axis(int64_t otherwise) const;

  /// An operand that older opsets give as the attribute `name`, and newer ones as an input.
  std::optional<Value> attribute_or_input(std::string_view name, size_t input) const;
  /// The same for a list of integers, which must be known. The result is empty if the node has neither.
  Sizes integers(std::string_view name, size_t input) const;

  /// A known scalar of the first input's type.
  Value scalar(const Number& value) const { return scalar_value(graph, (*this)[0].type(), value); }

 private:
  /// For each input, whether has() has been called for it.
  mutable std::vector<bool> asked_;
};

// These read a value that must be known.

Sizes integers_of(const Value& list);
Number single_number(const Value& x);
/// Its sizes may be free.
Shape shape_from(const Value& list);

}  // namespace lazuli::onnx_import
