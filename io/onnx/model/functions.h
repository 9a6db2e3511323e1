// The functions that a model defines.
#pragma once

#include <onnx/onnx_pb.h>

namespace lazuli::onnx_import {

/// Replaces each call with the function's nodes, so that nothing else has to know of functions. Their tensors get the
/// name of the call in front of their own.
void inline_functions(onnx::ModelProto& model);

}  // namespace lazuli::onnx_import
