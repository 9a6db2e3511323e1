// Sizes that may be known only at run time.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace lazuli {

/// As a size: the number of samples. It is the free dimension that is called "batch".
inline constexpr int64_t kBatch = std::numeric_limits<int64_t>::min();

/// The size of an axis. It is a number, a free dimension, or an expression of those, such as `(height + 1) / 2`.
/// A free dimension has a name, and each run takes its size, from 0 up, from the inputs.
///
/// Expressions are kept in a normal form, so `2 * (a + 1)` equals `a + a + 2`. Division rounds down, and 0 / 0 is 0.
/// A result that overflows, divides anything else by 0, or whose text would have more than 1000 characters, is a number
/// too large for any shape.
class Dim {
 public:
  /// A number, kBatch, or a size that was read from a Shape.
  constexpr Dim(int64_t size = 0) : size_(size) {}  // NOLINT(google-explicit-constructor)
  /// The free dimension of that name.
  explicit Dim(std::string_view name);

  /// Whether it is a number.
  constexpr bool is_fixed() const { return size_ != kBatch && (size_ > kFirstCode || size_ <= 2 * kFirstCode); }
  /// The number. If it is not fixed, this is a negative code, which only shapes and the constructor understand.
  constexpr int64_t size() const { return size_; }
  /// Empty unless it is a free dimension by itself.
  std::string_view name() const;
  /// "length", "2 * length + 1". A name that is no identifier stands in single quotes.
  std::string to_string() const;

  /// Adds the free dimensions in it to `found`, unless they are there.
  void add_names_to(absl::InlinedVector<Dim, 4>& found) const;
  bool depends_on(Dim name) const;
  /// The same expression with `replace(name)` for each free dimension.
  Dim substituted(absl::FunctionRef<Dim(Dim name)> replace) const;

  /// It lies within these at all sizes. They need not be tight.
  double lower_bound() const;
  double upper_bound() const;
  /// Whether it has no quotient, minimum or maximum. Two such expressions that differ also differ at almost all sizes.
  bool is_polynomial() const;

  bool operator==(const Dim& other) const = default;
  friend Dim operator+(Dim a, Dim b);
  friend Dim operator-(Dim a, Dim b);
  friend Dim operator*(Dim a, Dim b);
  friend Dim operator/(Dim a, Dim b);
  friend Dim operator%(Dim a, Dim b) { return a - a / b * b; }
  friend Dim min(Dim a, Dim b);
  friend Dim max(Dim a, Dim b);

  /// Internal: the result of an overflow, or of a division by 0.
  static constexpr int64_t kUndefined = std::numeric_limits<int64_t>::max();
  /// Internal: the codes lie from this down to twice this. A number that is read from a file must be above it.
  static constexpr int64_t kFirstCode = -(int64_t{1} << 44);

 private:
  int64_t size_;
};

/// Whether `a` is less than `b` at all sizes.
inline bool is_less(Dim a, Dim b) {
  return a.is_fixed() && b.is_fixed() ? a.size() < b.size() : (b - a).lower_bound() > 0;
}

/// Internal: reads what to_string() writes. `find` gives what a name stands for, if anything.
absl::StatusOr<Dim> parse_dim(std::string_view text, absl::FunctionRef<std::optional<Dim>(std::string_view name)> find);

}  // namespace lazuli
