#include "lazuli/io/onnx/input_shapes.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>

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

InputShapes::InputShapes(const Model& model, const LoadOptions& options) : sizes_(options.dims) {
  for (const onnx::ValueInfoProto& input : model.graph().input()) {
    const auto data = options.shapes.find(input.name());
    const Shape* const in_data = data == options.shapes.end() ? nullptr : &data->second;
    const onnx::TensorProto* const initializer = model.initializer(input.name());
    if (initializer == nullptr || (in_data != nullptr && is_resized_by_data(input, *initializer, *in_data)))
      read_input(input, in_data);
  }

  choose_batch(options);
  const std::set<std::string> symbols = resolve_symbols(options);

  for (const auto& [symbol, size] : options.dims) {
    if (size < 0) refuse("the dimension %s cannot be %d", quote(symbol), size);
    if (!symbols.contains(symbol))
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
    const auto& declared =
        type.has_shape() ? type.shape().dim(axis) : onnx::TensorShapeProto::Dimension::default_instance();
    auto& [symbol, size] = dimensions[axis];
    if (declared.has_dim_value() && declared.dim_value() >= 0) {
      size = declared.dim_value();
      continue;
    }

    symbol = declared.dim_param();
    if (symbol.empty() || symbol == "?") symbol = formatted("%s:%d", input.name(), axis);
    if (in_data != nullptr && (*in_data)[axis] != kBatch) {
      size = (*in_data)[axis];
      sizes_.try_emplace(symbol, *size);
    }
  }
}

void InputShapes::choose_batch(const LoadOptions& options) {
  // A symbol cannot be the batch if the user has fixed it, if it also occurs on a later axis, or if two inputs have
  // different sizes for it in the data. The empty symbol stands for a number.
  std::set<std::string> excluded = {""};
  for (const auto& [symbol, size] : options.dims) excluded.insert(symbol);
  for (const auto& [name, dimensions] : inputs_) {
    for (size_t axis = 0; axis < dimensions.size(); ++axis) {
      const auto& [symbol, size] = dimensions[axis];
      if (axis > 0 || (!symbol.empty() && size && *size != sizes_[symbol])) excluded.insert(symbol);
    }
  }

  // The first remaining symbol that has data decides the batch size. Others join it unless their data disagrees.
  for (const auto& [name, dimensions] : inputs_) {
    if (dimensions.empty()) continue;
    const std::string& symbol = dimensions[0].symbol;
    if (excluded.contains(symbol) || is_batch_symbol(symbol)) continue;

    const auto size = sizes_.find(symbol);
    const bool has_size = size != sizes_.end();
    if (has_size && !batch_in_data_) batch_in_data_ = size->second;
    if (!has_size || size->second == batch_in_data_) batch_symbols_.push_back(symbol);
  }
}

std::set<std::string> InputShapes::resolve_symbols(const LoadOptions& options) {
  std::set<std::string> symbols;
  for (auto& [name, dimensions] : inputs_) {
    for (auto& [symbol, size] : dimensions) {
      if (symbol.empty()) continue;
      const bool is_new = symbols.insert(symbol).second;

      // `dims` comes first, then this input's own data, and then the data of other inputs.
      const bool keeps_own_size = size && !options.dims.contains(symbol);
      if (!keeps_own_size && sizes_.contains(symbol)) size = sizes_[symbol];
      if (!size && is_new && !is_batch_symbol(symbol)) missing_.push_back(symbol);
    }
  }
  return symbols;
}

bool InputShapes::is_batch_symbol(const std::string& symbol) const {
  return std::ranges::count(batch_symbols_, symbol) > 0;
}

std::map<std::string, Shape> InputShapes::with_batch(int64_t batch) const {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, dimensions] : inputs_) {
    Sizes sizes;
    for (const auto& [symbol, size] : dimensions) {
      if (is_batch_symbol(symbol)) {
        sizes.push_back(batch);
      } else if (size) {
        sizes.push_back(*size);
      }
    }
    if (sizes.size() == dimensions.size()) shapes[name] = Shape(sizes);
  }
  return shapes;
}

}  // namespace lazuli::onnx_import
