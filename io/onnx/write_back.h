#pragma once

#include "lazuli/io/onnx/model/model.h"

namespace lazuli::onnx_import {

/// Puts each of `weights` into the tensor that it came from, in that one's type, and into those that are tied to it. A
/// weight may have the name that the importer gives it, or the one in the file. It refuses one that is too large for
/// its type. All other external tensors move into the model too. Returns the weights that have no place.
Arrays write_back(Model& model, Arrays weights);

}  // namespace lazuli::onnx_import
