#include "lazuli/io/onnx/write_back.h"

#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "lazuli/device/text.h"
#include "lazuli/io/onnx/weights.h"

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
  onnx::GraphProto& graph = *model.proto().mutable_graph();
  // Ties are told from the old values, so nothing changes until all are known.
  std::vector<std::pair<onnx::TensorProto*, std::string>> changes;
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
    const onnx::TensorProto* const table = weights.contains(tensor.name()) ? nullptr : original.tied_to(tensor);
    const onnx::TensorProto& source = table != nullptr ? *table : tensor;
    const auto found = weights.find(source.name());
    if (found == weights.end()) continue;
    const Shape shape(Sizes(source.dims().begin(), source.dims().end()));
    if (found->second.shape() != shape || type_of(source.data_type()) > Type::kDouble) {
      refuse("its %s is not floats of the parameter's shape, %s", quote(source.name()),
             found->second.shape().to_string());
    }
    changes.emplace_back(&tensor, encoded(found->second, tensor.data_type(), table != nullptr));
  }
  if (changes.empty()) refuse("none of its initializers has the name of a parameter");
  for (auto& [tensor, bytes] : changes) {
    set_bytes(*tensor, std::move(bytes));
    weights.erase(tensor->name());
  }
  take_in_external_tensors(model, graph);
  return weights;
}

}  // namespace lazuli::onnx_import
