#include "lazuli/io/onnx/input_shapes.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"

namespace lazuli::onnx_import {
namespace {

/// Whether the data gives an input another shape than its default has, and the model allows that one.
bool outgrows_default(const onnx::ValueInfoProto& input, const onnx::TensorProto& fallback, const Shape& in_data) {
  if (in_data == Shape(Sizes(fallback.dims().begin(), fallback.dims().end()))) return false;
  const onnx::TypeProto::Tensor& type = input.type().tensor_type();
  if (!type.has_shape()) return true;
  for (int axis = 0; axis < std::min(type.shape().dim_size(), in_data.rank()); ++axis) {
    const bool is_default_size = axis < fallback.dims_size() && fallback.dims(axis) == in_data[axis];
    if (!type.shape().dim(axis).has_dim_value() && !is_default_size) return true;
  }
  return false;
}

}  // namespace

InputShapes::InputShapes(const Model& model, const LoadOptions& options) : sizes_(options.dims) {
  for (const onnx::ValueInfoProto& input : model.graph().input()) {
    const auto data = options.shapes.find(input.name());
    const Shape* const in_data = data == options.shapes.end() ? nullptr : &data->second;
    const onnx::TensorProto* const fallback = model.initializer(input.name());
    if (fallback == nullptr || (in_data != nullptr && outgrows_default(input, *fallback, *in_data)))
      read_input(input, in_data);
  }
  choose_batch(options);

  std::set<std::string> symbols;
  for (auto& [name, dimensions] : inputs_) {
    for (auto& [symbol, size] : dimensions) {
      if (symbol.empty()) continue;
      const bool is_new = symbols.insert(symbol).second;
      if (sizes_.contains(symbol) && (!size || options.dims.contains(symbol))) size = sizes_[symbol];
      if (!size && is_new && std::ranges::count(batch_symbols_, symbol) == 0) missing_.push_back(symbol);
    }
  }
  for (const auto& [symbol, size] : options.dims) {
    if (size < 0) refuse("the dimension %s cannot be %d", quote(symbol), size);
    if (symbols.contains(symbol)) continue;
    refuse("its inputs have no dimension %s; the symbolic ones are [%s]", quote(symbol), quoted_list(symbols));
  }
}

void InputShapes::read_input(const onnx::ValueInfoProto& input, const Shape* in_data) {
  const onnx::TypeProto::Tensor& type = input.type().tensor_type();
  if (input.type().has_tensor_type() && !type.has_shape() && in_data == nullptr)
    throw Refusal(
        error(absl::StatusCode::kFailedPrecondition, "input %s has no shape, so it needs data", quote(input.name())));
  const int rank = type.has_shape() || in_data == nullptr ? type.shape().dim_size() : in_data->rank();
  if (in_data != nullptr && in_data->rank() != rank)
    refuse("input %s has %d axes, but its data is %s", quote(input.name()), rank, in_data->to_string());

  std::vector<Dimension>& dimensions = inputs_.emplace_back(input.name(), rank).second;
  for (int axis = 0; axis < rank; ++axis) {
    const auto& given =
        type.has_shape() ? type.shape().dim(axis) : onnx::TensorShapeProto::Dimension::default_instance();
    auto& [symbol, size] = dimensions[axis];
    if (given.has_dim_value() && given.dim_value() >= 0) {
      size = given.dim_value();
      continue;
    }
    symbol = given.dim_param();
    if (symbol.empty() || symbol == "?") symbol = formatted("%s:%d", input.name(), axis);
    if (in_data != nullptr && (*in_data)[axis] != kBatch) sizes_.try_emplace(symbol, size.emplace((*in_data)[axis]));
  }
}

void InputShapes::choose_batch(const LoadOptions& options) {
  std::set<std::string> unfit = {""};
  for (const auto& [symbol, size] : options.dims) unfit.insert(symbol);
  for (const auto& [name, dimensions] : inputs_) {
    for (size_t axis = 0; axis < dimensions.size(); ++axis) {
      const auto& [symbol, size] = dimensions[axis];
      if (axis > 0 || (!symbol.empty() && size && *size != sizes_[symbol])) unfit.insert(symbol);
    }
  }
  for (const auto& [name, dimensions] : inputs_) {
    if (dimensions.empty() || !unfit.insert(dimensions[0].symbol).second) continue;
    const auto size = sizes_.find(dimensions[0].symbol);
    if (size != sizes_.end() && !batch_in_data_) batch_in_data_ = size->second;
    if (size == sizes_.end() || size->second == batch_in_data_) batch_symbols_.push_back(dimensions[0].symbol);
  }
}

std::map<std::string, Shape> InputShapes::with_batch(int64_t batch) const {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, dimensions] : inputs_) {
    Sizes sizes;
    for (const auto& [symbol, size] : dimensions) {
      const bool is_batch = std::ranges::count(batch_symbols_, symbol) > 0;
      if (is_batch || size) sizes.push_back(is_batch ? batch : *size);
    }
    if (sizes.size() == dimensions.size()) shapes[name] = Shape(sizes);
  }
  return shapes;
}

}  // namespace lazuli::onnx_import
