// PyTorch's exporters store equal tensors once. Training would then tie parameters that only happen to be equal, such
// as the untouched scales of a new network, to each other and to constants. A bias of zeros may be left out altogether.
#pragma once

#include <map>
#include <string>

#include "lazuli/io/onnx/model/model.h"

namespace lazuli::onnx_import {

/// Gives each such tensor an initializer of its own. Returns, for each copy whose name is not in the file, the name of
/// the one that it copies.
std::map<std::string, std::string> split_equal_parameters(Model& model);

}  // namespace lazuli::onnx_import
