#include "lazuli/io/onnx/write_back.h"

#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "lazuli/base/text.h"
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/io/onnx/model/weights.h"
#include "lazuli/ops/elementwise/round_to.h"

namespace lazuli::onnx_import {
namespace {

/// The bits of the nearest float of 16 bits, `fraction_bits` of which follow the point.
uint16_t short_float(double value, int fraction_bits) {
  const int most_exponent = (1 << (14 - fraction_bits)) - 1;
  const int infinity = (2 * most_exponent + 1) << fraction_bits;
  int bits = std::isnan(value) ? infinity + (1 << (fraction_bits - 1)) : infinity;
  if (std::isfinite(value)) {
    const int exponent = std::max(std::ilogb(value), 1 - most_exponent);
    const auto digits = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    bits = std::min(((exponent + most_exponent - 1) << fraction_bits) + digits, infinity);
  }
  return static_cast<uint16_t>(bits | (std::signbit(value) ? 0x8000 : 0));
}

void check_fits_type(const std::string& name, const Array& values, Type type) {
  for (int64_t i = 0; i < values.shape().elements() && type != Type::kDouble; ++i) {
    const double value = values.at(i);
    const double stored = type == Type::kFloat
                              ? converted(value, DType::kF32)
                              : rounded_to(value, type == Type::kFloat16 ? ShortFloat::kF16 : ShortFloat::kBf16);
    if (std::isfinite(value) && !std::isfinite(stored))
      refuse("parameter %s holds %g, which is too large for the type that the model has it in", quote(name), value);
  }
}

/// Among `weights`, the one for the stored tensor `name`. A graph that was imported before such tensors were renamed
/// or split has it under its name in the file.
Arrays::const_iterator find_weight(const Arrays& weights, const std::string& name, const Weight& weight) {
  // A tied copy has no values but its own.
  if (!weight.tied_to.empty()) return weights.find(name);
  for (const std::string& candidate : {weight.name, name, weight.name_in_file}) {
    if (const auto found = weights.find(candidate); found != weights.end()) return found;
  }
  return weights.end();
}

std::string encoded(const Array& values, int data_type, bool is_transposed) {
  std::string bytes;
  const auto append = [&](auto value) { bytes.append(reinterpret_cast<const char*>(&value), sizeof(value)); };
  for (int64_t i = 0; i < values.shape().elements(); ++i) {
    const double value =
        values.at(is_transposed ? i % values.shape()[0] * values.shape()[1] + i / values.shape()[0] : i);
    if (data_type == onnx::TensorProto::DOUBLE) {
      append(value);
    } else if (data_type == onnx::TensorProto::FLOAT) {
      append(static_cast<float>(value));
    } else {
      append(short_float(value, data_type == onnx::TensorProto::FLOAT16 ? 10 : 7));
    }
  }
  return bytes;
}

void set_bytes(onnx::TensorProto& tensor, std::string bytes) {
  tensor.clear_float_data();
  tensor.clear_double_data();
  tensor.clear_int32_data();
  tensor.clear_external_data();
  tensor.clear_data_location();
  tensor.set_raw_data(std::move(bytes));
}

/// The copy may be in another folder than the files that the model refers to.
void take_in_external_tensors(const Model& model, onnx::GraphProto& graph) {
  const auto take_in = [&](onnx::TensorProto& tensor) {
    if (tensor.data_location() == onnx::TensorProto::EXTERNAL) set_bytes(tensor, model.external_bytes(tensor));
  };
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) take_in(tensor);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) take_in(*attribute.mutable_t());
      if (attribute.has_g()) take_in_external_tensors(model, *attribute.mutable_g());
    }
  }
}

}  // namespace

Arrays write_back(Model& model, Arrays weights) {
  const Weights original(model);
  // Ties are told from the old values, so nothing changes until all are known.
  std::vector<std::pair<onnx::TensorProto*, std::string>> changes;
  std::vector<std::string> placed;
  for (const auto& [name, tensor, is_in_node] : model.stored()) {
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
    if (values.shape() != Shape(Sizes(source->tensor->dims().begin(), source->tensor->dims().end())) ||
        !is_float_type(type))
      refuse("its %s is not floats of the parameter's shape, %s", quote(name), values.shape().to_string());
    check_fits_type(parameter, values, type);
    changes.emplace_back(tensor, encoded(values, tensor->data_type(), is_transposed));
    placed.push_back(parameter);
  }
  if (changes.empty()) refuse("none of its initializers has the name of a parameter");
  for (auto& [tensor, bytes] : changes) set_bytes(*tensor, std::move(bytes));
  for (const std::string& name : placed) weights.erase(name);
  take_in_external_tensors(model, *model.proto().mutable_graph());
  return weights;
}

}  // namespace lazuli::onnx_import
