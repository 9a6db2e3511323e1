// Undoes two optimisations of PyTorch's exporters that are harmless for inference, but would change training:
//
//   - Equal tensors are stored only once. Training would then tie parameters that merely happen to be equal, such as
//   the
//     untouched scales of a new network, to each other and to constants.
//   - A bias of zeros is dropped, so it could not be trained.
#pragma once

#include <map>
#include <string>

#include "lazuli/io/onnx/model/model.h"

namespace lazuli::onnx_import {

/// Edits the model's graph so that each such parameter has its own initializer. Returns a map from each copy whose name
/// is not in the file to the initializer that it copies.
std::map<std::string, std::string> split_equal_parameters(Model& model);

}  // namespace lazuli::onnx_import
