// The pieces of source that skeletons are filled with. Only numbers go into them, and never a user's names.
//
// Shapes and strides are constants in the source. For max(x + bias, 0) over [batch, 10], the pieces are:
//
//     coordinates   const i64 c0 = (u64)point / 10;
//                   const i64 c1 = (u64)point / 1 % 10;
//     values        const float v0 = in0[c0 * 10 + c1 * 1];
//                   const float v1 = in1[c1 * 1];
//                   const float v2 = v0 + v1;
//                   const float v3 = FLOAT_FROM_BITS(0u /* 0 */);
//                   const float v4 = maximum_float(v2, v3);
//     store         out0[c0 * 10 + c1 * 1] = v4;
//
// In a kernel whose sizes vary, those numbers are marked, as in @10@, and source.h turns them into arguments.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>
#include <absl/strings/str_cat.h>

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <utility>

#include <algorithm>
#include "lazuli/backends/gpu/codegen/plugin_enums.h"

namespace lazuli::gpu {

using Axes = absl::InlinedVector<int, 4>;

inline constexpr char kVaryingMark = '@';

/// A number that may be another at other sizes of the program. 0 and 1 follow from the form of a kernel, and stay.
inline std::string number_text(int64_t number, bool varies) {
  const std::string mark(varies && number != 0 && number != 1 ? 1 : 0, kVaryingMark);
  return absl::StrCat(mark, number, mark);
}

/// A number of points, which may grow with the batch.
struct Count {
  int64_t factor = 1;
  bool batched = false;
  bool varies = false;

  int64_t at(int64_t batch) const { return batched ? factor * batch : factor; }
  std::string text() const {
    return absl::StrCat(batched ? "(batch * " : "", number_text(factor, varies), batched ? ")" : "");
  }
};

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
/// A float is written as its bits, which is exact for every value, infinities and NaN included.
std::string constant_text(Exact value, DType dtype);

/// In a kernel's source, its views are in0, in1, out0 and so on, the coordinates of a point are c0, c1 and so on, and
/// the values of its formula are v0, v1 and so on.
class KernelText {
 public:
  explicit KernelText(const lz_kernel& kernel) : kernel_(kernel) {}

  Axes axes_where(absl::FunctionRef<bool(int axis)> wanted) const;
  Axes all_axes() const;
  Count count(const Axes& axes) const;
  /// An extent, a stride or the like.
  std::string size(int64_t number) const { return number_text(number, kernel_.sizes_vary != 0); }
  /// The largest index that is in range.
  std::string last_index() const { return size(std::min<int64_t>(kernel_.index_limit - 1, INT32_MAX)); }
  /// Declares the coordinates along `axes` of the point whose row-major number is in the variable `number`.
  std::string coordinates(const Axes& axes, const char* number) const;

  /// The element at the current point. If `indexed`, the variable `index` times the index step is added to its place,
  /// and a narrow source is widened.
  std::string input(int which, bool indexed = false) const;
  std::string output(int which, bool indexed = false) const;
  /// A statement that overwrites the output or adds to it.
  std::string store(int which, const std::string& value) const;
  /// Declares `index`, and `present` for whether it is in range.
  std::string index() const;

  /// Declares the `wanted` values and what they depend on, except for row reductions, which have to be in scope
  /// already.
  std::string values(std::span<const int32_t> wanted) const;
  std::string results() const { return values({kernel_.results, static_cast<size_t>(kernel_.output_count)}); }
  std::string result(int output) const { return value(kernel_.results[output]); }
  static std::string value(int index) { return absl::StrCat("v", index); }

 private:
  std::string position(const lz_view& view, bool indexed) const;
  std::string constant(const lz_instruction& instruction) const;
  std::string expression(const lz_instruction& instruction) const;

  const lz_kernel& kernel_;
};

}  // namespace lazuli::gpu
