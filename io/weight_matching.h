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

/// For each of `parameters` that a file has values for, the name of the tensor among those that are `held`. `graph` is
/// the file's, if it has one. `shape_of` gives the shape of a tensor that is held and can be read. It is an error
/// if that graph has a parameter where ours has only a tied copy, since its values would be lost.
absl::StatusOr<std::map<std::string, std::string>> match_weights(
    const Parameters& parameters, const std::set<std::string>& held, const std::optional<Graph>& graph,
    absl::FunctionRef<std::optional<Shape>(const std::string&)> shape_of);

}  // namespace lazuli
