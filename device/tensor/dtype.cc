#include "lazuli/device/tensor/dtype.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"

namespace lazuli {

static_assert(std::ranges::all_of(kDTypes, [](const DTypeTraits& row) { return &traits_of(row.dtype) == &row; }),
              "The rows of kDTypes have to be in the order of DType.");

std::optional<DType> dtype_named(std::string_view name) {
  for (const DTypeTraits& row : kDTypes) {
    if (name == row.name) return row.dtype;
  }
  return std::nullopt;
}

std::string with_article(DType dtype) {
  const std::string name = name_of(dtype);
  return (name[0] == 'f' || name[0] == 'i' ? "an " : "a ") + name;
}

std::string dtype_names() {
  return absl::StrJoin(kDTypes, ", ", [](std::string* text, const DTypeTraits& row) { *text += row.name; });
}

std::string exact_text(Exact value, DType dtype) {
  if (!is_float(dtype) && value == std::trunc(value) && std::abs(value) <= 0x1p64) return formatted("%.0f", value);
  return widened(dtype) == DType::kF32 ? exact_text(static_cast<float>(value)) : exact_text(static_cast<double>(value));
}

}  // namespace lazuli
