// Translates the nodes of an ONNX model into a Graph, in one pass, for given shapes of its inputs.
#pragma once

#include <map>
#include <string>

#include "lazuli/io/onnx/diagnostics.h"
#include "lazuli/io/onnx/model/weights.h"

namespace lazuli::onnx_import {

/// How to treat an optional input whose default would otherwise be a plain constant, such as integers or a single
/// number. A default that a shape or an axis depends on is always folded.
enum class Defaults : uint8_t {
  kFeedable,  ///< The default becomes a frozen parameter, and a run may feed other values.
  kFolded,    ///< The default is constant-folded, and feeding other values is an error.
};

/// After an error, the translation continues with the nodes that do not depend on the failed one, so that `diagnostics`
/// receives as many errors as possible. The graph is usable only if `diagnostics` stays empty.
Graph translate(const Model& model, const Weights& weights, const std::map<std::string, Shape>& input_shapes,
                Defaults defaults, Diagnostics& diagnostics);

}  // namespace lazuli::onnx_import
