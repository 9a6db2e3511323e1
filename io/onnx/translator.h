// One pass over a model's nodes, for given shapes of its inputs.
#pragma once

#include <map>
#include <string>

#include "lazuli/io/onnx/diagnostics.h"
#include "lazuli/io/onnx/model/weights.h"

namespace lazuli::onnx_import {

/// What becomes of the defaults of inputs, where they are integers or single numbers that are not settings.
enum class Defaults : uint8_t { kFeedable, kFolded };

/// It goes on after a refusal, with the nodes that do not depend on it, so that `diagnostics` gets all that can be
/// found. The graph is whole only if that stays empty.
Graph translate(const Model& model, const Weights& weights, const std::map<std::string, Shape>& input_shapes,
                Defaults defaults, Diagnostics& diagnostics);

}  // namespace lazuli::onnx_import
