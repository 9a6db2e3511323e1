#include "lazuli/io/onnx/operators/call.h"
#include "lazuli/io/onnx/values/elementwise.h"

#include <algorithm>

namespace lazuli::onnx_import {

bool Call::has(size_t input) const {
  if (input >= inputs.size()) return false;
  asked_.resize(inputs.size());
  asked_[input] = true;
  return inputs[input].has_value();
}

const Value& Call::operator[](size_t input) const {
  if (!has(input)) refuse("input %d is missing", input + 1);
  if (inputs[input]->sequence != nullptr) refuse("input %d is a sequence", input + 1);
  return *inputs[input];
}

const Sequence& Call::sequence(size_t input) const {
  if (!has(input) || inputs[input]->sequence == nullptr) refuse("input %d should be a sequence", input + 1);
  return *inputs[input]->sequence;
}

Dim Call::size(size_t input) const {
  return single_number(measurer->known(cast_to((*this)[input], Type::kInt64))).whole();
}

std::vector<Value> Call::inputs_from(size_t first) const {
  std::vector<Value> all;
  for (size_t input = first; input < inputs.size(); ++input) {
    if (!has(input)) refuse("input %d is missing", input + 1);
    all.push_back(*inputs[input]);
  }
  return all;
}

std::vector<Value> Call::all_inputs() const {
  std::vector<Value> all = {(*this)[0]};
  for (size_t input = 1; input < inputs.size(); ++input) all.push_back((*this)[input]);
  return all;
}

std::optional<size_t> Call::unread_input() const {
  asked_.resize(inputs.size());
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (inputs[input] && !asked_[input]) return input;
  }
  return std::nullopt;
}

double Call::number(std::string_view name, double otherwise) const {
  const auto found = attributes.find(name);
  const auto* const whole = found == attributes.end() ? nullptr : std::get_if<int64_t>(&found->second);
  return whole != nullptr ? static_cast<double>(*whole) : get<double>(name, otherwise);
}

int Call::axis(int64_t otherwise) const {
  const Value& x = (*this)[0];
  if (!x.is_merged) return x.axis(integer("axis", otherwise));

  // ONNX's axis 0 is the merged one, which is refused. Its later axes are one further on in our shape.
  return 1 + require(resolve_sample_axis(integer("axis", otherwise), without_axis(x.shape(), 1)));
}

std::optional<Value> Call::attribute_or_input(std::string_view name, size_t input) const {
  const auto found = attributes.find(name);
  if (found == attributes.end()) return has(input) ? std::optional((*this)[input]) : std::nullopt;

  if (const auto* const value = std::get_if<double>(&found->second)) return scalar(*value);
  if (const auto* const values = std::get_if<std::vector<double>>(&found->second))
    return list_of(graph, Type::kFloat, std::vector<Exact>(values->begin(), values->end()));

  const auto values = get<Sizes>(name);
  return list_of(graph, Type::kInt64, std::vector<Exact>(values.begin(), values.end()));
}

Sizes Call::integers(std::string_view name, size_t input) const {
  const std::optional<Value> list = attribute_or_input(name, input);
  return list ? integers_of(*list) : Sizes();
}

Sizes integers_of(const Value& list) {
  Sizes values(list.numbers().size());
  std::ranges::transform(list.numbers(), values.begin(), &Number::integer);
  return values;
}

Number single_number(const Value& x) {
  if (x.numbers().size() != 1) refuse("%s should be one number", x.shape().to_string());
  return x.numbers()[0];
}

Shape shape_from(const Value& list) {
  Sizes sizes;
  for (const Number& size : list.numbers()) sizes.push_back(size.whole().size());
  return Shape(sizes);
}

}  // namespace lazuli::onnx_import
