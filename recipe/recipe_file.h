#pragma once

#include <string_view>

#include "lazuli/recipe/recipe.h"

namespace lazuli {

/// load_recipe for the text of a file in `folder`.
absl::StatusOr<Recipe> parse_recipe(std::string_view text, const std::filesystem::path& folder);

}  // namespace lazuli
