// Parsing a model without a copy of its weights, which protobuf would make.
#pragma once

#include <onnx/onnx_pb.h>

#include <optional>
#include <string_view>
#include <vector>

namespace lazuli::onnx_import {

/// The key of an entry of external_data by which a tensor says where its raw data is in the model's own bytes. The
/// value is an index into the list that parse_in_place gives.
inline constexpr const char* kLeftInPlaceKey = "lazuli.left_in_place";

/// Parses `bytes` into `model`, but leaves the raw data of the main graph's large initializers where it is. Returns
/// those parts of `bytes`, or nothing if it is not a model.
std::optional<std::vector<std::string_view>> parse_in_place(std::string_view bytes, onnx::ModelProto& model);

}  // namespace lazuli::onnx_import
