#include "lazuli/export_c/runtime.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <ranges>
#include <vector>

#include "lazuli/export_c/c_text.h"

namespace lazuli::export_c {
namespace {

// CMake makes these two strings from the files in runtime/.
constexpr std::string_view kMacros =
#include "export_c/macros.inc"
    ;
constexpr std::string_view kFunctions =
#include "export_c/functions.inc"
    ;

/// The definitions in functions.c.in, in their order. One with a $ in its name stands for several types.
std::vector<std::string> all_definitions() {
  std::vector<std::string> definitions;
  const std::string all(kFunctions);
  for (const absl::string_view text : absl::StrSplit(all, "\n\n")) {
    if (!absl::StrContains(text, '$')) {
      definitions.emplace_back(text);
      continue;
    }
    for (const DType dtype : {DType::kF32, DType::kF64, DType::kI32, DType::kI64}) {
      if (absl::StrContains(text, is_float(dtype) ? "$INT" : "$FLOAT")) continue;
      const char* const name = name_of(dtype);
      definitions.push_back(absl::StrReplaceAll(text, {{"$ANY", name},
                                                       {"$INT", name},
                                                       {"$FLOAT", name},
                                                       {"$T", c_type(dtype)},
                                                       {"$U", absl::StrCat("u", c_type(dtype))},
                                                       {"$f", dtype == DType::kF32 ? "f" : ""}}));
    }
  }
  return definitions;
}

/// "max_f32(", or nothing for a comment alone.
std::string call_of(const std::string& definition) {
  const size_t head = definition.find("INLINE ");
  if (head == std::string::npos) return "";
  const size_t end = definition.find('(', head) + 1;
  const size_t start = definition.rfind(' ', end - 1) + 1;
  return definition.substr(start, end - start);
}

}  // namespace

std::string runtime_for(std::string_view code) {
  // A function calls only those before it.
  std::string needed;
  const std::vector<std::string> definitions = all_definitions();
  for (const std::string& definition : std::views::reverse(definitions)) {
    const std::string call = call_of(definition);
    if (!call.empty() && (code.find(call) != std::string_view::npos || absl::StrContains(needed, call)))
      needed = absl::StrCat(absl::StripTrailingAsciiWhitespace(definition), "\n\n", needed);
  }
  return std::string(kMacros) + "\n" + needed;
}

}  // namespace lazuli::export_c
