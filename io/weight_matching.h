// Which tensor of a file a parameter starts from. That is the one of its name, unless the ONNX importer has renamed
// one of the two.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <optional>
#include <set>
#include <string>

#include "lazuli/compiler/parameters.h"

namespace lazuli {

/// Maps each of `parameters` for which a file has values to the name of that tensor in the file. `held` are the names
/// in the file, and `graph` is its graph, if it has one. `shape_of` gives the shape of a held tensor, if it can be
/// read.
///
/// It is an error if the file's graph has a trained parameter where ours has only a tied copy, since those values would
/// be lost.
absl::StatusOr<std::map<std::string, std::string>> match_weights(
    const Parameters& parameters, const std::set<std::string>& held, const std::optional<Graph>& graph,
    absl::FunctionRef<std::optional<Shape>(const std::string&)> shape_of);

}  // namespace lazuli
