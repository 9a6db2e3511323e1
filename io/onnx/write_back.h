// Writes trained weights back into the ONNX model that they came from.
#pragma once

#include "lazuli/io/onnx/model/model.h"

namespace lazuli::onnx_import {

/// Stores each of `weights` in the tensor that it came from, and in all tensors that are tied to that one. A weight may
/// have the name that the importer gave it, or its name in the file. It is rounded to the tensor's type, and refused if
/// it is too large for that. All external tensors are moved into the model too.
///
/// Returns the weights for which the model has no tensor.
Arrays write_back(Model& model, Arrays weights);

}  // namespace lazuli::onnx_import
