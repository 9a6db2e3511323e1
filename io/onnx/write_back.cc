#include "lazuli/io/onnx/write_back.h"

#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "lazuli/base/text.h"
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/io/onnx/model/weights.h"

namespace lazuli::onnx_import {
namespace {

/// Finds the new values for the stored tensor `name`. A checkpoint may have them under the name in the file instead of
/// the importer's name, if it comes from a release that did not rename or split such tensors.
Arrays::const_iterator find_weight(const Arrays& weights, const std::string& name, const Weight& weight) {
  // A tied copy is matched only by its own name. Otherwise it takes the values of its original.
  if (!weight.tied_to.empty()) return weights.find(name);
  for (const std::string& candidate : {weight.name, name, weight.name_in_file}) {
    if (const auto found = weights.find(candidate); found != weights.end()) return found;
  }
  return weights.end();
}

/// The raw data of an ONNX tensor of `dtype` that holds the values of a parameter, or their transpose.
std::string encoded(const std::string& parameter, const Array& values, DType dtype, bool is_transposed) {
  const int64_t count = values.shape().elements();
  const Array stored = require(Array::zeros(dtype, {count}));
  for (int64_t i = 0; i < count; ++i) {
    const double value =
        values.at(is_transposed ? i % values.shape()[0] * values.shape()[1] + i / values.shape()[0] : i);
    if (!keeps_meaning(value, dtype))
      refuse("parameter %s holds %g, which is too large for the type that the model has it in", quote(parameter),
             value);
    stored.set(i, value);
  }
  return {reinterpret_cast<const char*>(stored.bytes().data()), stored.bytes().size()};
}

void set_bytes(onnx::TensorProto& tensor, std::string bytes) {
  tensor.clear_float_data();
  tensor.clear_double_data();
  tensor.clear_int32_data();
  tensor.clear_external_data();
  tensor.clear_data_location();
  tensor.set_raw_data(std::move(bytes));
}

/// Moves the data of external tensors into the model, since its copy may be saved in another folder than their files.
void inline_external_tensors(const Model& model, onnx::GraphProto& graph) {
  const auto make_inline = [&](onnx::TensorProto& tensor) {
    if (tensor.data_location() == onnx::TensorProto::EXTERNAL)
      set_bytes(tensor, std::string(model.external_bytes(tensor).bytes));
  };
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) make_inline(tensor);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) make_inline(*attribute.mutable_t());
      if (attribute.has_g()) inline_external_tensors(model, *attribute.mutable_g());
    }
  }
}

}  // namespace

Arrays write_back(Model& model, Arrays weights) {
  const Weights original(model);

  // Ties are recognised from the old values, so no tensor changes until all new values are known.
  std::vector<std::pair<onnx::TensorProto*, std::string>> changes;
  std::vector<std::string> written;
  for (const auto& [name, tensor, is_in_node] : model.stored()) {
    // Follow the chain of ties until it reaches a tensor that has new values.
    const Weight* source = original.find(name);
    auto found = find_weight(weights, name, *source);
    bool is_transposed = false;
    while (found == weights.end() && !source->tied_to.empty()) {
      is_transposed = is_transposed != source->is_transposed_copy;
      const std::string& source_name = source->tied_to;
      source = original.find(source_name);
      found = find_weight(weights, source_name, *source);
    }
    if (found == weights.end()) continue;

    const auto& [parameter, values] = *found;
    const Type type = type_of(tensor->data_type());
    if (values.shape() != shape_of(*source->tensor) || is_float_type(type) != is_float(values.dtype()))
      refuse("its %s is not of the parameter's kind and shape, %s", quote(name), values.shape().to_string());
    changes.emplace_back(tensor, encoded(parameter, values, stored_dtype_of(type), is_transposed));
    written.push_back(parameter);
  }
  if (changes.empty()) refuse("none of its initializers has the name of a parameter");

  for (auto& [tensor, bytes] : changes) set_bytes(*tensor, std::move(bytes));
  inline_external_tensors(model, *model.proto().mutable_graph());

  for (const std::string& name : written) weights.erase(name);
  return weights;
}

}  // namespace lazuli::onnx_import
