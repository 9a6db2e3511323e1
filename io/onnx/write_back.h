#pragma once

#include "lazuli/io/onnx/model.h"

namespace lazuli::onnx_import {

/// Puts each of `weights` into the float initializer of its name, in that one's type, and into those that are tied to
/// it. All other external tensors move into the model too. Returns the weights that have no initializer.
Arrays write_back(Model& model, Arrays weights);

}  // namespace lazuli::onnx_import
