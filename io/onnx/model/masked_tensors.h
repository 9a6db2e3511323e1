// ONNX leaves some integers undefined, such as log(0) cast to int64, or a quotient by 0. Such an integer fails the run,
// rather than pass for a result. But models do compute them on purpose, and then clip or mask them, as T5 does in its
// buckets of relative positions.
#pragma once

#include <onnx/onnx_pb.h>

#include <set>
#include <string>

namespace lazuli::onnx_import {

/// The tensors that reach an output, or an operator that is not elementwise, only through a clip or a mask.
std::set<std::string> masked_tensors(const onnx::GraphProto& graph);

}  // namespace lazuli::onnx_import
