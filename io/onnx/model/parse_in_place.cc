#include "lazuli/io/onnx/model/parse_in_place.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <string>

#include "lazuli/device/kernel/plan.h"

namespace lazuli::onnx_import {
namespace {

using Parts = std::vector<std::string_view>;

/// Merges the fields of `bytes` into `message`, other than those numbered `field`, whose contents it returns.
std::optional<Parts> merge_all_but(int field, std::string_view bytes, google::protobuf::MessageLite& message) {
  using Wire = google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  Parts left_out;
  std::string others;
  while (stream.CurrentPosition() < std::ssize(bytes)) {
    const int start = stream.CurrentPosition();
    const uint32_t tag = stream.ReadTag();
    if (tag == Wire::MakeTag(field, Wire::WIRETYPE_LENGTH_DELIMITED)) {
      int length = 0;
      if (!stream.ReadVarintSizeAsInt(&length) || !stream.Skip(length)) return std::nullopt;
      left_out.push_back(bytes.substr(stream.CurrentPosition() - length, length));
    } else {
      if (!Wire::SkipField(&stream, tag)) return std::nullopt;
      others += bytes.substr(start, stream.CurrentPosition() - start);
    }
  }
  return message.MergeFromString(others) ? std::optional(left_out) : std::nullopt;
}

}  // namespace

std::optional<Parts> parse_in_place(std::string_view bytes, onnx::ModelProto& model) {
  const std::optional<Parts> graphs = merge_all_but(onnx::ModelProto::kGraphFieldNumber, bytes, model);
  if (!graphs) return std::nullopt;

  Parts left_in_place;
  for (const std::string_view graph : *graphs) {
    const auto tensors = merge_all_but(onnx::GraphProto::kInitializerFieldNumber, graph, *model.mutable_graph());
    if (!tensors) return std::nullopt;
    for (const std::string_view encoded : *tensors) {
      onnx::TensorProto& tensor = *model.mutable_graph()->add_initializer();
      const std::optional<Parts> data = merge_all_but(onnx::TensorProto::kRawDataFieldNumber, encoded, tensor);
      if (!data) return std::nullopt;
      if (data->empty() || tensor.data_location() == onnx::TensorProto::EXTERNAL) continue;

      if (std::ssize(data->back()) < kLargeWeightBytes) {
        tensor.set_raw_data(std::string(data->back()));
        continue;
      }
      tensor.set_data_location(onnx::TensorProto::EXTERNAL);
      tensor.clear_external_data();
      tensor.add_external_data()->set_key(kLeftInPlaceKey);
      tensor.mutable_external_data(0)->set_value(std::to_string(left_in_place.size()));
      left_in_place.push_back(data->back());
    }
  }
  return left_in_place;
}

}  // namespace lazuli::onnx_import
