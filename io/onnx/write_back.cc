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

/// Rounds `value` to a float of 16 bits with the given width of fraction, and returns its encoding.
uint16_t encode_16_bit_float(double value, int fraction_bits) {
  const int exponent_bits = 15 - fraction_bits;
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int infinity = ((1 << exponent_bits) - 1) << fraction_bits;
  const int sign = std::signbit(value) ? 0x8000 : 0;

  if (std::isnan(value)) return static_cast<uint16_t>(sign | infinity | (1 << (fraction_bits - 1)));
  if (std::isinf(value)) return static_cast<uint16_t>(sign | infinity);

  // The significand includes its leading 1, which adds one to the exponent field. This also handles denormals, which
  // have no leading 1, and a significand that rounds up to the next power of two.
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  const auto significand = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  const int magnitude = ((exponent + bias - 1) << fraction_bits) + significand;
  return static_cast<uint16_t>(sign | std::min(magnitude, infinity));
}

void check_fits_type(const std::string& name, const Array& values, Type type) {
  if (type == Type::kDouble) return;

  const ShortFloat format = type == Type::kFloat16 ? ShortFloat::kF16 : ShortFloat::kBf16;
  for (int64_t i = 0; i < values.shape().elements(); ++i) {
    const double value = values.at(i);
    const double stored = type == Type::kFloat ? converted(value, DType::kF32) : rounded_to(value, format);
    if (std::isfinite(value) && !std::isfinite(stored))
      refuse("parameter %s holds %g, which is too large for the type that the model has it in", quote(name), value);
  }
}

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

/// The raw data of an ONNX tensor of `data_type` that holds `values`, or their transpose.
std::string encoded(const Array& values, int data_type, bool is_transposed) {
  std::string bytes;
  const auto append = [&](auto value) { bytes.append(reinterpret_cast<const char*>(&value), sizeof(value)); };
  const auto transposed_offset = [&](int64_t i) {
    const int64_t rows = values.shape()[0];
    const int64_t columns = values.shape()[1];
    return i % rows * columns + i / rows;
  };

  for (int64_t i = 0; i < values.shape().elements(); ++i) {
    const double value = values.at(is_transposed ? transposed_offset(i) : i);
    if (data_type == onnx::TensorProto::DOUBLE) {
      append(value);
    } else if (data_type == onnx::TensorProto::FLOAT) {
      append(static_cast<float>(value));
    } else {
      const int fraction_bits = data_type == onnx::TensorProto::FLOAT16 ? 10 : 7;
      append(encode_16_bit_float(value, fraction_bits));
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

/// Moves the data of external tensors into the model, since its copy may be saved in another folder than their files.
void inline_external_tensors(const Model& model, onnx::GraphProto& graph) {
  const auto make_inline = [&](onnx::TensorProto& tensor) {
    if (tensor.data_location() == onnx::TensorProto::EXTERNAL) set_bytes(tensor, model.external_bytes(tensor));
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
    if (values.shape() != shape_of(*source->tensor) || !is_float_type(type))
      refuse("its %s is not floats of the parameter's shape, %s", quote(name), values.shape().to_string());
    check_fits_type(parameter, values, type);
    changes.emplace_back(tensor, encoded(values, tensor->data_type(), is_transposed));
    written.push_back(parameter);
  }
  if (changes.empty()) refuse("none of its initializers has the name of a parameter");

  for (auto& [tensor, bytes] : changes) set_bytes(*tensor, std::move(bytes));
  inline_external_tensors(model, *model.proto().mutable_graph());

  for (const std::string& name : written) weights.erase(name);
  return weights;
}

}  // namespace lazuli::onnx_import
