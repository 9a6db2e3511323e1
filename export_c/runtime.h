// The C that every exported file starts with: its macros, and the functions that kernels call.
#pragma once

#include <string>
#include <string_view>

namespace lazuli::export_c {

/// The macros, and of the functions only those that `code` needs.
std::string runtime_for(std::string_view code);

}  // namespace lazuli::export_c
