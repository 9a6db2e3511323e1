#include "lazuli/chess/nets/fixed_point.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "lazuli/base/status.h"

namespace lazuli::chess {
namespace {

absl::Status overflow() {
  return absl::OutOfRangeError("its integers overflow 64 bits. A fake_quantize before it would shift them down");
}

/// The whole number that `number` is, but for the rounding of a few operations on doubles.
std::optional<int64_t> whole_number(double number) {
  const bool is_whole = number > 0.5 && number < 0x1p62 && std::abs(number - std::round(number)) <= 1e-12 * number;
  return is_whole ? std::optional(std::llround(number)) : std::nullopt;
}

/// The numerator and the denominator of to / from.
absl::StatusOr<std::pair<int64_t, int64_t>> ratio_of(double to, double from) {
  if (const auto factor = whole_number(to / from)) return std::pair(*factor, int64_t{1});
  if (const auto divisor = whole_number(from / to)) return std::pair(int64_t{1}, *divisor);
  if (!whole_number(to) || !whole_number(from))
    return error(absl::StatusCode::kUnimplemented, "integers cannot go from a scale of %g to one of %g", from, to);
  const int64_t common = std::gcd(*whole_number(to), *whole_number(from));
  return std::pair(*whole_number(to) / common, *whole_number(from) / common);
}

int64_t divided(int64_t value, int64_t divisor, Rounding rounding) {
  const auto [quotient, remainder] = std::div(value, divisor);
  switch (rounding) {
    case Rounding::kTruncate:
      break;
    case Rounding::kFloor:
      return remainder < 0 ? quotient - 1 : quotient;
    case Rounding::kNearest: {
      const int64_t past_half = 2 * std::abs(remainder) - divisor;
      if (past_half > 0 || (past_half == 0 && quotient % 2 != 0)) return value < 0 ? quotient - 1 : quotient + 1;
    }
  }
  return quotient;
}

/// `combine(a, b, result)` returns whether it has overflowed.
absl::StatusOr<FixedPoint> combined(const FixedPoint& a, const FixedPoint& b, double scale, const auto& combine) {
  FixedPoint result = {std::vector<int64_t>(std::max(a.values.size(), b.values.size())), scale};
  for (size_t i = 0; i < result.values.size(); ++i) {
    const auto element = [&](const FixedPoint& x) { return x.values[x.values.size() == 1 ? 0 : i]; };
    if (combine(element(a), element(b), result.values[i])) return overflow();
  }
  return result;
}

}  // namespace

absl::StatusOr<FixedPoint> rescaled(FixedPoint x, double scale, Rounding rounding) {
  if (x.scale == scale) return x;
  LZ_ASSIGN_OR_RETURN(const auto ratio, ratio_of(scale, x.scale));
  for (int64_t& value : x.values) {
    if (__builtin_mul_overflow(value, ratio.first, &value)) return overflow();
    value = divided(value, ratio.second, rounding);
  }
  x.scale = scale;
  return x;
}

absl::StatusOr<FixedPoint> sum_of(FixedPoint a, FixedPoint b, int sign) {
  const double scale = std::min(a.scale, b.scale);
  LZ_ASSIGN_OR_RETURN(a, rescaled(std::move(a), scale, Rounding::kTruncate));
  LZ_ASSIGN_OR_RETURN(b, rescaled(std::move(b), scale, Rounding::kTruncate));
  return combined(a, b, scale, [sign](int64_t x, int64_t y, int64_t& sum) {
    return sign > 0 ? __builtin_add_overflow(x, y, &sum) : __builtin_sub_overflow(x, y, &sum);
  });
}

absl::StatusOr<FixedPoint> product_of(const FixedPoint& a, const FixedPoint& b) {
  return combined(a, b, a.scale * b.scale,
                  [](int64_t x, int64_t y, int64_t& product) { return __builtin_mul_overflow(x, y, &product); });
}

absl::StatusOr<FixedPoint> joined(std::vector<FixedPoint> parts) {
  FixedPoint all = {.scale = std::ranges::min_element(parts, {}, &FixedPoint::scale)->scale};
  for (FixedPoint& part : parts) {
    LZ_ASSIGN_OR_RETURN(part, rescaled(std::move(part), all.scale, Rounding::kTruncate));
    all.values.insert(all.values.end(), part.values.begin(), part.values.end());
  }
  return all;
}

FixedPoint clamped(FixedPoint x, double low, double high) {
  const auto bound = [&](double value) { return std::llround(std::clamp(value * x.scale, -0x1.fffp62, 0x1.fffp62)); };
  const int64_t least = bound(low);
  const int64_t greatest = bound(high);
  for (int64_t& value : x.values) value = std::clamp(value, least, greatest);
  return x;
}

FixedPoint part_of(const FixedPoint& x, int64_t begin, int64_t end) {
  return {{x.values.begin() + begin, x.values.begin() + end}, x.scale};
}

absl::StatusOr<FixedPoint> product_of(const FixedPoint& x, const FixedPointWeights& weights) {
  FixedPoint result = {std::vector<int64_t>(weights.columns), x.scale * weights.scale};
  for (size_t row = 0; row < x.values.size(); ++row) {
    if (x.values[row] == 0) continue;
    for (int64_t column = 0; column < weights.columns; ++column) {
      int64_t term = 0;
      int64_t& sum = result.values[column];
      if (__builtin_mul_overflow(x.values[row], weights.values[row * weights.columns + column], &term) ||
          __builtin_add_overflow(sum, term, &sum))
        return overflow();
    }
  }
  return result;
}

absl::StatusOr<FixedPoint> sum_of_rows(std::span<const int64_t> indices, const FixedPointWeights& table) {
  FixedPoint result = {std::vector<int64_t>(table.columns), table.scale};
  for (const int64_t row : indices) {
    if (row == -1) continue;
    if (row < 0 || row >= std::ssize(table.values) / table.columns) return invalid("the index %d is out of range", row);
    const std::span values = std::span(table.values).subspan(row * table.columns, table.columns);
    std::ranges::transform(result.values, values, result.values.begin(), std::plus());
  }
  return result;
}

}  // namespace lazuli::chess
