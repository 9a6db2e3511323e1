// Filling in source text. Only numbers go into it, and never a user's names.
#pragma once

#include <absl/strings/str_cat.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>

#include "lazuli/backends/gpu/codegen/plugin_enums.h"

namespace lazuli::gpu {

/// What a placeholder stands for.
struct Filling {
  Filling(const char* name, std::string value) : placeholder(name), text(std::move(value)) {}
  Filling(const char* name, int64_t value) : placeholder(name), text(absl::StrCat(value)) {}

  const char* placeholder;
  std::string text;
};

/// Replaces each placeholder in `skeleton`. Where one is a prefix of another, the longer wins.
std::string fill(const char* skeleton, std::initializer_list<Filling> fillings);

const char* type_text(DType dtype);
/// A vector of four elements, or null for a type of 64 bits.
const char* vector_type_text(DType dtype);
/// A float is written as its bits, which is exact for every value, infinities and NaN included.
std::string constant_text(Exact value, DType dtype);

/// The spelling of an instruction whose operands are of this type. It has $a, $b and $c for those, $T for the type of
/// the result, and $U for its unsigned form.
const char* pattern_of(const lz_instruction& instruction, DType operands);
const char* pattern_of_cast(DType from, DType to);

/// What is known only at a launch stands in the text as a mark, such as @t5@ for the address of tensor 5. function.h
/// turns the marks into parameters.
enum class Mark : char {
  kNumber = 'n',   ///< A number that is another in the program for other sizes.
  kTensor = 't',   ///< A tensor's first byte.
  kSetting = 's',  ///< A number that depends on the batch size.
  kArray = 'a',    ///< The first byte of an array in scratch memory.
};

inline constexpr char kMarkEdge = '@';

inline std::string mark_text(Mark mark, int64_t number) {
  return std::string{kMarkEdge, static_cast<char>(mark)} + std::to_string(number) + kMarkEdge;
}

/// An extent, a stride or the like. 0 and 1 follow from the form of a kernel, so they never vary.
inline std::string size_text(int64_t number, bool varies) {
  return varies && number != 0 && number != 1 ? "(idx)" + mark_text(Mark::kNumber, number) : absl::StrCat(number);
}

}  // namespace lazuli::gpu
