// One node of a model, as its operator's translation sees it. Asking for what is not there is a refusal.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lazuli/io/onnx/values/value.h"

namespace lazuli::onnx_import {

/// An attribute. Those that name an element type hold a Type.
using Attribute = std::variant<int64_t, double, std::string, Sizes, std::vector<double>, Value, Type>;

class Call {
 public:
  Graph graph;
  int64_t opset = 0;
  std::vector<std::optional<Value>> inputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  /// For each output, whether anything reads it.
  std::vector<bool> wanted;

  bool has(size_t input) const;
  const Value& operator[](size_t input) const;
  TensorRef tensor(size_t input) const { return (*this)[input].tensor(); }
  const std::vector<Value>& sequence(size_t input) const;
  /// Of an operator that takes any number.
  std::vector<Value> all_inputs() const;
  /// An input that the translation did not ask for.
  std::optional<size_t> unread_input() const;
  bool wants(size_t output) const { return output < wanted.size() && wanted[output]; }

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
  /// Exporters also write a whole number as an integer.
  double number(std::string_view name, double otherwise) const;
  std::string text(std::string_view name, const char* otherwise) const { return get<std::string>(name, otherwise); }
  /// The attribute "axis", as an axis of the first input's tensor. A merged one has an axis more than ONNX counts.
  int axis(int64_t otherwise) const;

  /// What older opsets have as the attribute `name`, and newer ones as an input.
  std::optional<Value> attribute_or_input(std::string_view name, size_t input) const;
  /// The same for a list of integers that has to be known. It is empty if there is none.
  Sizes integers(std::string_view name, size_t input) const;

  Value scalar(double value) const { return scalar_value(graph, (*this)[0].type(), value); }

 private:
  mutable std::vector<bool> asked_;
};

/// The elements of a known value.
Sizes integers_of(const Value& list);
Number single_number(const Value& x);
/// As sizes, of which the first may be the batch.
Shape shape_from(const Value& list);

}  // namespace lazuli::onnx_import
