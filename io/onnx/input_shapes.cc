#include "lazuli/io/onnx/input_shapes.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>

#include <absl/strings/ascii.h>
#include "lazuli/base/format.h"
#include "lazuli/base/text.h"

namespace lazuli::onnx_import {
namespace {

/// Whether the data gives an optional input a shape other than its default's, on an axis that the model leaves free.
bool is_resized_by_data(const onnx::ValueInfoProto& input, const onnx::TensorProto& initializer, const Shape& in_data) {
  if (in_data == shape_of(initializer)) return false;
  const onnx::TypeProto::Tensor& type = input.type().tensor_type();
  if (!type.has_shape()) return true;

  for (int axis = 0; axis < std::min(type.shape().dim_size(), in_data.rank()); ++axis) {
    const bool is_free = !type.shape().dim(axis).has_dim_value();
    const bool has_default_size = axis < initializer.dims_size() && initializer.dims(axis) == in_data[axis];
    if (is_free && !has_default_size) return true;
  }
  return false;
}

}  // namespace

InputShapes::InputShapes(const Model& model, const LoadOptions& options) {
  for (const onnx::ValueInfoProto& input : model.graph().input()) {
    const auto data = options.shapes.find(input.name());
    const Shape* const in_data = data == options.shapes.end() ? nullptr : &data->second;
    const onnx::TensorProto* const initializer = model.initializer(input.name());
    if (initializer == nullptr || (in_data != nullptr && is_resized_by_data(input, *initializer, *in_data)))
      read_input(input, in_data, options);
  }

  choose_batch();

  for (const auto& [symbol, size] : options.dims) {
    if (size < 0) refuse("the dimension %s cannot be %d", quote(symbol), size);
    if (!symbols_.contains(symbol))
      refuse("its inputs have no dimension %s; the symbolic ones are [%s]", quote(symbol), quoted_list(symbols_));
  }
}

void InputShapes::read_input(const onnx::ValueInfoProto& input, const Shape* in_data, const LoadOptions& options) {
  const onnx::TypeProto::Tensor& type = input.type().tensor_type();
  if (input.type().has_tensor_type() && !type.has_shape() && in_data == nullptr)
    throw Refusal(
        error(absl::StatusCode::kFailedPrecondition, "input %s has no shape, so it needs data", quote(input.name())));

  const int rank = type.has_shape() || in_data == nullptr ? type.shape().dim_size() : in_data->rank();
  if (in_data != nullptr && in_data->rank() != rank)
    refuse("input %s has %d axes, but its data is %s", quote(input.name()), rank, in_data->to_string());

  std::vector<Dimension>& dimensions = inputs_.emplace_back(input.name(), rank).second;
  for (int axis = 0; axis < rank; ++axis) {
    const auto& declared =
        type.has_shape() ? type.shape().dim(axis) : onnx::TensorShapeProto::Dimension::default_instance();
    auto& [symbol, size] = dimensions[axis];
    if (declared.has_dim_value() && declared.dim_value() >= 0) {
      size = declared.dim_value();
      continue;
    }

    const std::string own_name = formatted("%s:%d", input.name(), axis);
    symbol = declared.dim_param().empty() || declared.dim_param() == "?" ? own_name : declared.dim_param();
    symbols_.insert(symbol);
    if (const auto fixed = options.dims.find(symbol); fixed != options.dims.end()) {
      dimensions[axis] = {.size = fixed->second};
    } else if (in_data != nullptr && in_data->dim(axis).is_fixed()) {
      // Some models use one symbol for sizes that differ.
      if (sizes_.try_emplace(symbol, (*in_data)[axis]).first->second != (*in_data)[axis]) symbol = own_name;
      sizes_[symbol] = (*in_data)[axis];
    }
  }
}

void InputShapes::choose_batch() {
  std::vector<std::string> on_first_axes;
  std::vector<std::string> on_later_axes;
  for (const auto& [name, dimensions] : inputs_) {
    for (size_t axis = 0; axis < dimensions.size(); ++axis) {
      if (!dimensions[axis].symbol.empty())
        (axis == 0 ? on_first_axes : on_later_axes).push_back(dimensions[axis].symbol);
    }
  }

  // A model may say that its samples lie along a later axis, as in [length, batch, width].
  const auto names_batch = [](const std::string& symbol) { return absl::AsciiStrToLower(symbol).starts_with("batch"); };
  if (const auto named = std::ranges::find_if(on_later_axes, names_batch); named != on_later_axes.end()) {
    batch_symbols_ = {*named};
    return;
  }

  // Otherwise it is all that occur only on first axes, unless their data disagrees with that of the first.
  std::ranges::stable_partition(on_first_axes, names_batch);
  std::optional<int64_t> batch;
  for (const std::string& symbol : on_first_axes) {
    if (std::ranges::count(on_later_axes, symbol) > 0 || is_batch_symbol(symbol)) continue;
    const auto size = sizes_.find(symbol);
    if (size != sizes_.end() && !batch) batch = size->second;
    if (size == sizes_.end() || size->second == batch) batch_symbols_.push_back(symbol);
  }
}

bool InputShapes::is_batch_symbol(const std::string& symbol) const {
  return std::ranges::count(batch_symbols_, symbol) > 0;
}

Dim InputShapes::size_of(const Dimension& dimension, Freedom freedom) const {
  const auto& [symbol, number] = dimension;
  if (number) return *number;

  const bool is_batch = is_batch_symbol(symbol) && (freedom != Freedom::kAllApart || symbol == batch_symbols_[0]);
  const bool is_fixed = freedom == Freedom::kNone || (freedom == Freedom::kBatch && !is_batch);
  if (is_fixed && sizes_.contains(symbol)) return sizes_.at(symbol);
  if (is_batch) return kBatch;
  return Dim(symbol == "batch" ? "batch'" : symbol);
}

std::map<std::string, Shape> InputShapes::with(Freedom freedom) const {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, dimensions] : inputs_) {
    Sizes sizes;
    for (const Dimension& dimension : dimensions) sizes.push_back(size_of(dimension, freedom).size());
    shapes[name] = Shape(sizes);
  }
  return shapes;
}

std::vector<std::string> InputShapes::without_size() const {
  std::vector<std::string> symbols;
  for (const auto& [name, dimensions] : inputs_) {
    for (const auto& [symbol, number] : dimensions) {
      if (!number && !sizes_.contains(symbol) && std::ranges::count(symbols, symbol) == 0) symbols.push_back(symbol);
    }
  }
  std::ranges::stable_partition(symbols, [&](const std::string& symbol) { return !is_batch_symbol(symbol); });
  return symbols;
}

}  // namespace lazuli::onnx_import
